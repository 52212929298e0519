//! Textures and surfaces, through which kernels use arrays and other memory.
//!
//! The system test `textures` compares the descriptors bit by bit with those of AMD's runtime, but for an
//! array's address and swizzle mode, and checks the reads against the CPU. That runtime has no cubemaps,
//! mipmaps or views of some layers on Linux. The fields for those were read from Mesa's `ac_descriptors.c`
//! and `ac_surface.c`. AMD's device library is little tried on them, and mirrors a cube's negative faces.
//!
//! As in ROCm, an index past the end of linear memory is not sure to read as zero.

mod descriptor;
mod objects;
mod sampling;

pub use objects::{Surface, Texels, Texture, View};
pub use sampling::{AddressMode, Filter, Sampling};
