//! Arrays: texels in a device's memory, with or without smaller levels.

mod format;
mod layout;
mod shape;

use std::fmt;
use std::sync::Arc;

use easy_ext::ext;
use kfd_ioctl::Generation;

use super::buffer::DeviceBuffer;
use super::state::BufferState;
use crate::base::{Extent, Result, error};
use crate::device::Device;
pub use format::{Channel, Format};
use layout::Layout;
pub use shape::ArrayShape;

/// An array of texels in a device's memory. Clones are cheap, and refer to the same array.
///
/// It may be dropped while the device uses it: the memory is kept until that work has finished.
#[derive(Clone)]
#[doc(alias("hipArray_t", "hipMipmappedArray_t"))]
pub struct Array {
    pub(crate) storage: Arc<ArrayMemory>,
    /// The one level of a mipmap that it stands for, or `None` for them all.
    level: Option<u32>,
}

pub(crate) struct ArrayMemory {
    pub(crate) memory: DeviceBuffer<u8>,
    pub(crate) format: Format,
    pub(crate) shape: ArrayShape,
    pub(crate) layout: Layout,
}

impl Device {
    /// Allocates an array, which holds leftovers until it is written.
    #[doc(alias("hipMallocArray", "hipMalloc3DArray"))]
    pub fn allocate_array(&self, format: Format, shape: ArrayShape) -> Result<Array> {
        self.allocate_mipmap(format, shape, 1)
    }

    /// As [`allocate_array`](Self::allocate_array), with `levels` levels, each half the size of the
    /// one before. A texture sees them all, a copy the first, and [`Array::level`] gives the others.
    #[doc(alias = "hipMallocMipmappedArray")]
    pub fn allocate_mipmap(&self, format: Format, shape: ArrayShape, levels: u32) -> Result<Array> {
        let generation = self.image_generation()?;
        shape.check(levels)?;
        let layout = Layout::new(generation, format, shape, levels);
        let storage = Arc::new(ArrayMemory {
            memory: self.allocate(layout.slice_pitch * shape.size()[2])?,
            format,
            shape,
            layout,
        });
        Ok(Array {
            storage,
            level: None,
        })
    }

    pub(crate) fn image_generation(&self) -> Result<Generation> {
        let chip = self.gpu().chip();
        (chip.family.has_images.then_some(chip.family.generation)).ok_or_else(|| {
            error!(
                NotSupported,
                "{} has no arrays, textures or surfaces", chip.name
            )
        })
    }
}

impl Array {
    /// The device that holds it.
    pub fn device(&self) -> &Device {
        self.storage.memory.device()
    }

    /// What each texel holds.
    pub fn format(&self) -> Format {
        self.storage.format
    }

    /// Its dimensions.
    pub fn shape(&self) -> ArrayShape {
        self.storage.shape.at_level(self.first_level())
    }

    /// How many levels it has.
    pub fn levels(&self) -> u32 {
        self.level.map_or(self.storage.layout.levels(), |_| 1)
    }

    /// One of its levels, as an array that shares its memory.
    #[doc(alias = "hipGetMipmappedArrayLevel")]
    pub fn level(&self, level: u32) -> Result<Self> {
        let levels = self.levels();
        if level >= levels {
            return Err(error!(
                InvalidValue,
                "an array of {levels} levels has no level {level}"
            ));
        }
        Ok(Self {
            storage: self.storage.clone(),
            level: Some(self.first_level() + level),
        })
    }

    pub(crate) fn state(&self) -> &Arc<BufferState> {
        &self.storage.memory.0.state
    }

    pub(crate) fn first_level(&self) -> u32 {
        self.level.unwrap_or(0)
    }

    /// Bytes from one row to the next, and from one slice to the next.
    pub(crate) fn pitches(&self) -> (usize, usize) {
        let layout = &self.storage.layout;
        (layout.level(self.first_level()).pitch, layout.slice_pitch)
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

/// Where an array's bytes lie.
#[ext(ArrayExt)]
impl Array {
    /// What a copy of all of it covers.
    pub fn extent(&self) -> Extent {
        let [texels, rows, slices] = self.shape().size();
        Extent {
            width: texels * self.format().size(),
            rows,
            slices,
        }
    }

    /// The bytes of device memory that it takes, with all levels of its mipmap.
    pub fn memory_size(&self) -> usize {
        self.storage.layout.slice_pitch * self.storage.shape.size()[2]
    }

    /// The address of its first texel, in kernels.
    pub fn address(&self) -> u64 {
        self.storage.memory.address() + self.storage.layout.level(self.first_level()).offset as u64
    }
}

impl PartialEq for Array {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.storage, &other.storage) && self.level == other.level
    }
}

impl Eq for Array {}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shape, format) = (self.shape(), self.format());
        write!(f, "Array({shape:?} of {format:?} at {:#x})", self.address())
    }
}

/// The image hardware wants an image's start, and each of its rows, at a multiple of this.
pub const TEXTURE_ALIGNMENT: usize = 256;
