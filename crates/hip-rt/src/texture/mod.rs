//! Arrays, and the textures and surfaces through which kernels use them.

mod array;
mod descriptor;
mod format;
mod layout;
mod objects;
mod sampling;
mod shape;

pub use array::Array;
pub use format::{Channel, Format};
use kfd_ioctl::Generation;
pub use objects::{Surface, Texels, Texture, View};
pub use sampling::{AddressMode, Filter, Sampling};
pub use shape::ArrayShape;

use crate::error::error;
use crate::{Device, Result};

/// The image hardware wants an image's start, and each of its rows, at a multiple of this.
pub const TEXTURE_ALIGNMENT: usize = 256;

impl Device {
    /// Whether it has arrays, textures and surfaces.
    pub fn has_images(&self) -> bool {
        self.state.gpu.chip().family.has_images
    }

    fn image_generation(&self) -> Result<Generation> {
        let chip = self.state.gpu.chip();
        (self.has_images().then_some(chip.family.generation)).ok_or_else(|| {
            error!(
                NotSupported,
                "{} has no arrays, textures or surfaces", chip.name
            )
        })
    }
}
