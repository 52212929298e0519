//! Why an image was refused.

use crate::Target;

/// The result of reading an image.
pub type Result<T> = std::result::Result<T, Error>;

/// Why an image was refused. Text taken from the image is escaped when displayed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bytes are junk, or contradict themselves.
    #[error("invalid GPU code image: {0}")]
    Invalid(String),
    /// The image ends before a part that it promises.
    #[error("truncated GPU code image: it ends before its {0} does; copy or build it again")]
    Truncated(&'static str),
    /// The image is of a known kind that cannot be loaded.
    #[error(transparent)]
    Unsupported(#[from] Unsupported),
    /// Nothing in the image runs on the device.
    #[error(
        "no code for this GPU: wanted {wanted}, found {}; compile with --offload-arch={}",
        list(found),
        wanted.processor()
    )]
    NoCodeForTarget {
        /// The device.
        wanted: Target,
        /// The targets in the image, each once.
        found: Vec<String>,
    },
    /// The code refers to a symbol that neither it nor the caller defines.
    #[error("undefined symbol {0:?}: link the device code that defines it (-fgpu-rdc)")]
    UndefinedSymbol(String),
    /// The image is past one of the [`limits`](crate::limits).
    #[error(
        "GPU code image is past a limit: its {what} is {value}, and the most allowed is {limit}; \
         if it is not corrupt, split its code over several images"
    )]
    LimitExceeded {
        /// What was measured.
        what: &'static str,
        /// What the image asks for.
        value: u64,
        /// The most that is accepted.
        limit: u64,
    },
    /// Text that should name a target does not.
    #[error("{0:?} is not a known GPU target; write one as gfx1100 or gfx90a:sramecc+:xnack-")]
    UnknownTarget(String),
    /// A [`SegmentAllocator`](crate::SegmentAllocator) did not give what it was asked for.
    #[error(
        "the allocator's segment at {address:#x} wraps around or is not aligned to {alignment}"
    )]
    MisplacedSegment {
        /// The segment's address.
        address: u64,
        /// The alignment that was asked for.
        alignment: u64,
    },
    /// The host could not supply a buffer of this many bytes.
    #[error("out of host memory for {0} bytes of GPU code")]
    OutOfMemory(u64),
}

/// A kind of file that is recognised but cannot be loaded. It displays with its remedy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unsupported {
    /// A code object older than version 3 or newer than version 6.
    #[error("code object version {0} is not supported; compile with -mcode-object-version=5")]
    CodeObjectVersion(u32),
    /// A compressed bundle whose header is newer than version 3.
    #[error("compressed bundle version {0} is not supported; compile without --offload-compress")]
    CompressedBundleVersion(u16),
    /// A kpack archive that is newer than version 1.
    #[error("kpack archive version {0} is not supported; use a build whose code is not split")]
    ArchiveVersion(u32),
    /// A kpack archive, which only the binaries that refer to it can be loaded from.
    #[error("this is a kpack archive, not one module; load the library whose code it holds")]
    Archive,
    /// Code for a processor missing from the table, by its number in `e_flags`.
    #[error("the code is for unknown AMD GPU {0:#x}; compile with this GPU's --offload-arch")]
    Processor(u8),
    /// AMD GPU code for a graphics driver, Mesa or PAL.
    #[error("the code is for a graphics driver, not HSA; compile for amdgcn-amd-amdhsa")]
    GraphicsAbi,
    /// HSAIL text or its binary form, BRIG.
    #[error("HSAIL and BRIG are not supported; compile the source with hipcc --genco")]
    Hsail,
    /// NVIDIA's PTX text.
    #[error("this is PTX, for NVIDIA GPUs; compile the source with hipcc --genco")]
    Ptx,
    /// NVIDIA's cubin or fatbin.
    #[error("this is a CUDA binary, for NVIDIA GPUs; compile the source with hipcc --genco")]
    CudaBinary,
    /// SPIR-V.
    #[error("this is SPIR-V, not machine code; compile with this GPU's --offload-arch")]
    SpirV,
    /// LLVM's intermediate code, as bitcode or as text.
    #[error(
        "this is LLVM bitcode or IR, not machine code; finish it with \
         clang --target=amdgcn-amd-amdhsa -mcpu=GPU, or compile without -emit-llvm and -fgpu-rdc"
    )]
    LlvmBitcode,
    /// HIP or CUDA source.
    #[error("this is source text, not machine code; compile it with hipcc --genco")]
    SourceText,
    /// Assembly text.
    #[error(
        "this is assembly text, not machine code; assemble it with \
         clang --target=amdgcn-amd-amdhsa -mcpu=GPU"
    )]
    AssemblyText,
    /// A relocatable AMD GPU object.
    #[error("this is an unlinked object; link it with ld.lld -shared")]
    UnlinkedObject,
    /// An ELF file for a CPU.
    #[error("this is a host ELF file, not GPU code; compile the kernels with hipcc --genco")]
    HostElf,
}

fn list(targets: &[String]) -> String {
    if targets.is_empty() {
        return "no AMD GPU code".into();
    }
    targets.join(", ").escape_debug().to_string()
}

/// An [`Error::Invalid`] with a formatted reason.
macro_rules! invalid {
    ($($reason:tt)*) => { $crate::Error::Invalid(format!($($reason)*)) };
}
pub(crate) use invalid;

/// Makes room for `more` bytes, where `Vec` alone would abort the process.
pub(crate) fn reserve(buffer: &mut Vec<u8>, more: u64) -> Result<()> {
    usize::try_from(more)
        .ok()
        .and_then(|more| buffer.try_reserve(more).ok())
        .ok_or(Error::OutOfMemory(more.saturating_add(buffer.len() as u64)))
}
