//! Reads AMD GPU code objects and the offload bundles that carry them, and loads them into any
//! memory. It needs no device.
//!
//! 1. [`image_size`] measures an image known only by its address.
//! 2. [`select`] picks the code object that suits a [`Target`]; [`bundles`] walks them all.
//!    [`kpack`] finds the code of a binary that keeps it in archives.
//! 3. [`CodeObject::parse`] reads and checks its kernels and variables.
//! 4. [`CodeObject::load`] places and relocates it through a [`SegmentAllocator`].
//!
//! ```no_run
//! use amdgpu_loader::{CodeObject, HostAllocator, select};
//!
//! let image = std::fs::read("saxpy.hipfb")?;
//! let elf = select(&image, &"gfx90a:sramecc+:xnack-".parse()?)?;
//! let loaded = CodeObject::parse(&elf)?.load(&mut HostAllocator, |_| None)?;
//! let saxpy = loaded.kernel("saxpy").ok_or("no such kernel")?;
//! println!("{} bytes of arguments", saxpy.kernel.kernarg_size);
//! println!("descriptor at {:#x}", saxpy.descriptor_address);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! No input makes it panic, and it refuses whatever exceeds its [`limits`].

#![forbid(unsafe_code)]

mod bundle;
mod code_object;
mod compression;
mod elf;
mod error;
mod format;
mod kernel;
pub mod kpack;
mod layout;
pub mod limits;
mod load;
mod metadata;
mod msgpack;
mod processor;
mod relocation;
mod segment;
mod select;
mod source;
mod target;

pub use bundle::{Bundle, Entry, bundles};
pub use code_object::{CodeObject, Variable};
pub use compression::Compression;
pub use elf::fat_binary_section;
pub use error::{Error, Result, Unsupported};
pub use format::image_size;
pub use kernel::{Argument, ArgumentKind, Descriptor, Hidden, Kernel, KernelKind};
pub use load::{Loaded, LoadedKernel, LoadedVariable};
pub use processor::Processor;
pub use segment::{HostAllocator, HostSegment, Segment, SegmentAllocator, Staged};
pub use select::{parts_to_read, select};
pub use target::{Feature, Target};

/// The kernels of one metadata note, for `fuzz/`.
#[cfg(fuzzing)]
pub fn fuzz_metadata(note: &[u8]) -> Result<Vec<Kernel>> {
    let mut metadata = metadata::Metadata::default();
    metadata.add_note(note).map(|()| metadata.kernels)
}
