//! What is to be shown of a file.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::rc::Rc;

use amdgpu_loader::{
    CodeObject, Compression, Error, Feature, Kernel, KernelKind, Processor, Target, Variable,
};
use anyhow::{Result, bail, ensure};
use hip_rt::raw::{Occupancy, OccupancyLimit};
use kfd_ioctl::Chip;
use memmap2::Mmap;

use super::Arguments;
use super::file::{self, Part, Visitor};
use crate::images::{self, GpuCode};
use crate::names::demangled;
use crate::output::plain;

const USUAL_BLOCK_SIZE: u32 = 256;

/// Demangled names by symbol. Each target has the same kernels.
type Names = HashMap<String, Rc<str>>;

pub(super) struct Code {
    pub(super) target: Target,
    pub(super) version: u32,
    pub(super) size: usize,
    pub(super) compression: Option<&'static str>,
    pub(super) archive: Option<PathBuf>,
    /// The GPU that occupancy is for. There is none if the runtime drives no such GPU.
    pub(super) chip: Option<&'static Chip>,
    pub(super) kernels: Vec<Listed>,
    pub(super) variables: Vec<Variable>,
}

pub(super) struct Listed {
    pub(super) kernel: Kernel,
    pub(super) demangled: Rc<str>,
    pub(super) block_size: u32,
    pub(super) occupancy: Option<Occupancy>,
}

pub(super) struct Unread {
    pub(super) label: Option<String>,
    pub(super) error: Error,
}

struct Reader<'a, F> {
    file: &'a Mmap,
    arguments: &'a Arguments,
    show: F,
    names: Names,
    unread: Vec<Unread>,
    /// Every target in the file, chosen or not.
    targets: BTreeSet<String>,
    has_code: bool,
    has_shown: bool,
}

/// Gives `show` each chosen code object, and returns the parts that could not be read. It fails if
/// there is nothing to show.
pub(super) fn read(
    file: &Mmap,
    arguments: &Arguments,
    show: impl FnMut(Code),
) -> Result<Vec<Unread>> {
    ensure!(!file.is_empty(), "it is empty");
    let mut code = GpuCode::of(file, &arguments.file)?;
    let mut reader = Reader {
        file,
        arguments,
        show,
        names: Names::new(),
        unread: Vec::new(),
        targets: BTreeSet::new(),
        has_code: false,
        has_shown: false,
    };
    file::walk(&mut code, &mut reader);
    if !reader.has_code {
        let found = plain(&Vec::from_iter(reader.targets).join(", "));
        if let GpuCode::Split { archives, units } = &mut code {
            if let Some(gpu) = &arguments.gpu {
                archives.find(units[0], gpu)?;
            }
            let places = Vec::from_iter(archives.patterns());
            match reader.unread.pop() {
                Some(Unread { label, error }) => bail!("{}: {error}", label.unwrap_or_default()),
                None => bail!(
                    "its GPU code lies in archives, and none at {places:?} has it; install its \
                     device package, or name the archive in ROCM_KPACK_PATH"
                ),
            }
        }
        match (reader.unread.pop(), arguments.gpu) {
            (Some(unread), _) => bail!(unread.error),
            (None, Some(gpu)) if !found.is_empty() => bail!(
                "it has no code for {gpu}, only for {found}; compile with --offload-arch={}",
                gpu.processor()
            ),
            (None, _) => bail!(
                "it has no GPU code of its own; inspect the libraries that it loads, or the \
                 files that it reads its kernels from"
            ),
        }
    }
    match &arguments.kernel {
        Some(part) if !reader.has_shown => {
            bail!("no kernel's name contains {part:?}; leave out --kernel to list them all")
        }
        _ => Ok(reader.unread),
    }
}

impl<F> Reader<'_, F> {
    fn is_chosen(&self, target: Option<Target>) -> bool {
        match (self.arguments.gpu, target) {
            (Some(gpu), Some(target)) => can_run(gpu, target),
            (gpu, _) => gpu.is_none(),
        }
    }
}

impl<F: FnMut(Code)> Visitor for Reader<'_, F> {
    fn wants(&mut self, label: &str) -> bool {
        self.targets.insert(label.into());
        self.is_chosen(label.parse().ok())
    }

    fn visit(&mut self, part: Part) {
        match CodeObject::parse(part.bytes) {
            Ok(object) if self.is_chosen(Some(object.target())) => {
                let code = Code::new(&object, &part, self.arguments, &mut self.names);
                self.has_code = true;
                if self.arguments.kernel.is_none() || !code.kernels.is_empty() {
                    self.has_shown = true;
                    (self.show)(code);
                }
            }
            Ok(object) => drop(self.targets.insert(object.target().to_string())),
            // Another vendor's entry is never reported as corrupt.
            Err(Error::Invalid(_) | Error::Truncated(_)) if !part.is_for_amd => {}
            Err(error) => self.cannot_read(part.label, error),
        }
        images::release_pages(self.file);
    }

    fn cannot_read(&mut self, label: Option<&str>, error: Error) {
        let label = label.map(String::from);
        self.unread.push(Unread { label, error });
    }
}

/// Code of a kind that the runtime passes over is no failure, but corrupt code is.
pub(super) fn check_is_whole(unread: &[Unread]) -> Result<()> {
    let is_corrupt = |unread: &&Unread| !matches!(unread.error, Error::Unsupported(_));
    match unread.iter().find(is_corrupt) {
        Some(unread) => bail!("a part of it cannot be read: {}", unread.error),
        None => Ok(()),
    }
}

/// Whether `code` runs on `gpu`, with some setting of each feature that `gpu` leaves open.
fn can_run(gpu: Target, code: Target) -> bool {
    let or = |named, other| if named == Feature::Any { other } else { named };
    let device = gpu
        .with_xnack(or(gpu.xnack(), code.xnack()))
        .with_sramecc(or(gpu.sramecc(), code.sramecc()));
    code.runs_on(&device)
}

/// For a generic processor, the member with the fewest registers.
fn chip_of(processor: Processor) -> Option<&'static Chip> {
    let members = Processor::all().filter(|member| member.family() == Some(processor));
    let chips = members.chain([processor]);
    let chips = chips.filter_map(|processor| Chip::named(processor.name()));
    chips.min_by_key(|chip| chip.vector_register_bytes)
}

impl Code {
    fn new(object: &CodeObject, part: &Part, arguments: &Arguments, names: &mut Names) -> Self {
        let chip = chip_of(arguments.gpu.unwrap_or(object.target()).processor());
        let list = |kernel: &Kernel| {
            let demangled = names.entry(kernel.name.clone());
            let demangled =
                Rc::clone(demangled.or_insert_with_key(|it| self::demangled(it).into()));
            let is_in = |name: &str, part| name.to_lowercase().contains(part);
            let is_wanted = (arguments.kernel.as_deref())
                .is_none_or(|part| is_in(&demangled, part) || is_in(&kernel.name, part));
            let block_size = arguments.block.unwrap_or_else(|| usual_block_size(kernel));
            is_wanted.then(|| Listed {
                occupancy: chip.map(|chip| Occupancy::of(kernel, chip, block_size, arguments.lds)),
                kernel: kernel.clone(),
                demangled,
                block_size,
            })
        };
        Self {
            target: object.target(),
            version: object.version(),
            size: part.bytes.len(),
            compression: part.compression.map(|method| match method {
                Compression::Zlib => "zlib",
                Compression::Zstd => "zstd",
                _ => "compressed",
            }),
            archive: part.archive.map(PathBuf::from),
            chip,
            kernels: object.kernels().iter().filter_map(list).collect(),
            variables: object.variables().to_vec(),
        }
    }
}

impl Listed {
    pub(super) fn spills(&self) -> u64 {
        u64::from(self.kernel.vgpr_spill_count) + u64::from(self.kernel.sgpr_spill_count)
    }
}

fn usual_block_size(kernel: &Kernel) -> u32 {
    match kernel.required_workgroup_size {
        Some(sides) => sides.into_iter().fold(1, u32::saturating_mul),
        None => kernel.max_workgroup_size.min(USUAL_BLOCK_SIZE),
    }
}

pub(super) fn limit_name(limit: OccupancyLimit) -> &'static str {
    match limit {
        OccupancyLimit::WaveSlots => "wave slots",
        OccupancyLimit::VectorRegisters => "VGPRs",
        OccupancyLimit::ScalarRegisters => "SGPRs",
        OccupancyLimit::Lds => "LDS",
        OccupancyLimit::BlockSize => "block size",
        OccupancyLimit::Scratch => "scratch",
    }
}

/// As the metadata spells it.
pub(super) fn kernel_kind(kernel: &Kernel) -> &'static str {
    match kernel.kind {
        KernelKind::Normal => "normal",
        KernelKind::Init => "init",
        KernelKind::Fini => "fini",
    }
}
