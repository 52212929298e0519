//! The code store: it picks a device's code from an image, and puts that into GPU memory.

mod catalogue;
mod choice;
mod comgr;
mod image;
mod linker;
mod segment;
mod split;
mod store;

pub use choice::{Choice, Spirv};
pub use image::{code_for, image_at};
pub use linker::Linker;
pub(crate) use segment::Uploader;
pub use split::{archives_at, archives_of};
pub(crate) use store::{Code, CodeStore, Resolve};
