//! Arrays. Their layout is linear: rows of texels at a pitch that the image hardware takes.

use std::fmt;
use std::sync::Arc;

use super::Format;
use crate::error::error;
use crate::{Device, DeviceBuffer, Extent, Result};

/// The image hardware wants each row at a multiple of this.
const PITCH_ALIGNMENT: usize = 256;
/// The most texels along each side, as in ROCm.
const LIMITS: [usize; 3] = [16_384, 16_384, 8192];

/// The dimensions of an array, in texels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ArrayShape {
    /// A width.
    Line(usize),
    /// A width and a height.
    Plane(usize, usize),
    /// A width, a height and a depth.
    Volume(usize, usize, usize),
    /// A width and a number of layers.
    LayeredLine(usize, usize),
    /// A width, a height and a number of layers.
    LayeredPlane(usize, usize, usize),
}

impl ArrayShape {
    /// Texels in a row, rows in a slice, and slices or layers.
    pub fn size(self) -> [usize; 3] {
        match self {
            Self::Line(width) => [width, 1, 1],
            Self::Plane(width, height) => [width, height, 1],
            Self::LayeredLine(width, layers) => [width, 1, layers],
            Self::Volume(width, height, depth) | Self::LayeredPlane(width, height, depth) => {
                [width, height, depth]
            }
        }
    }
}

/// Texels in a device's memory. Clones are cheap, and refer to the same ones.
///
/// It may be dropped while the device uses it: the memory is kept until that work has finished.
#[derive(Clone)]
pub struct Array(Arc<Texels>);

struct Texels {
    memory: DeviceBuffer<u8>,
    format: Format,
    shape: ArrayShape,
    pitch: usize,
}

impl Device {
    /// Allocates an array, which holds leftovers until it is written.
    pub fn allocate_array(&self, format: Format, shape: ArrayShape) -> Result<Array> {
        let size @ [width, rows, slices] = shape.size();
        if (size.iter().zip(LIMITS)).any(|(side, limit)| !(1..=limit).contains(side)) {
            return Err(error!(
                InvalidValue,
                "cannot make the array {shape:?}: its sides must be from 1 to {LIMITS:?}"
            ));
        }
        let pitch = (width * format.size()).next_multiple_of(PITCH_ALIGNMENT);
        Ok(Array(Arc::new(Texels {
            memory: self.allocate(pitch * rows * slices)?,
            format,
            shape,
            pitch,
        })))
    }
}

impl Array {
    /// The device that holds it.
    pub fn device(&self) -> &Device {
        self.0.memory.device()
    }

    /// What each texel holds.
    pub fn format(&self) -> Format {
        self.0.format
    }

    /// Its dimensions.
    pub fn shape(&self) -> ArrayShape {
        self.0.shape
    }

    /// What a copy of all of it covers.
    pub fn extent(&self) -> Extent {
        let [texels, rows, slices] = self.size();
        Extent {
            width: texels * self.format().size(),
            rows,
            slices,
        }
    }

    /// The address of its first texel, in kernels.
    pub fn address(&self) -> u64 {
        self.0.memory.address()
    }

    pub(crate) fn size(&self) -> [usize; 3] {
        self.0.shape.size()
    }

    pub(crate) fn pitch(&self) -> usize {
        self.0.pitch
    }

    /// Refuses a box that is not all inside the array, or a `user` of another runtime.
    pub(crate) fn check_box(
        &self,
        user: &Device,
        origin: [usize; 3],
        extent: Extent,
        role: &str,
    ) -> Result<()> {
        if !Arc::ptr_eq(&user.runtime.0, &self.device().runtime.0) {
            return Err(error!(
                InvalidDevice,
                "the {role} array belongs to another runtime than the stream"
            ));
        }
        let sides = |of: Extent| [of.width, of.rows, of.slices];
        let (wanted, whole) = (sides(extent), sides(self.extent()));
        if (0..3).any(|side| origin[side].saturating_add(wanted[side]) > whole[side]) {
            return Err(error!(
                InvalidValue,
                "{wanted:?} bytes, rows and slices from {origin:?} run past the {role} array's {whole:?}"
            ));
        }
        Ok(())
    }
}

impl PartialEq for Array {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Array {}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shape, format) = (self.shape(), self.format());
        write!(f, "Array({shape:?} of {format:?} at {:#x})", self.address())
    }
}
