//! Textures and surfaces: descriptors in pinned memory, whose address a kernel is given.

#![allow(private_interfaces, reason = "the trait that has them is sealed")]

use std::ops::RangeInclusive;
use std::sync::Arc;

use kfd_ioctl::Generation;

use super::descriptor::{IMAGE_WORDS, Image, Reading};
use super::sampling::{Filter, Sampling};
use crate::base::{Extent, Result, error};
use crate::device::Device;
use crate::module::Bytes;
use crate::resource::{
    Array, ArrayExt, ArrayShape, BufferState, Format, Mode, PinnedBuffer, TEXTURE_ALIGNMENT, Use,
    UseRef,
};
use crate::transfer::{self, Place};

/// HIP's headers look for the sampler straight after the image, and give it eight words.
const OBJECT_WORDS: usize = IMAGE_WORDS + 8;
/// These come first, so that a handle is not the start of an allocation, which `hipFree` would take.
const LEAD_WORDS: usize = 64;

/// What a texture reads. Addresses and pitches are multiples of [`TEXTURE_ALIGNMENT`].
#[derive(Debug, Clone)]
#[non_exhaustive]
#[doc(alias = "hipResourceDesc")]
pub enum Texels {
    /// Memory that kernels fetch from by index. The texture keeps it alive if it is a buffer's.
    Linear {
        /// Where the first texel lies.
        address: u64,

        /// What each texel holds.
        format: Format,

        /// The size of all texels.
        bytes: usize,
    },
    /// Rows of texels. The texture keeps them alive if they are a buffer's.
    Pitched {
        /// Where the first row starts.
        address: u64,

        /// What each texel holds.
        format: Format,

        /// Texels in a row.
        width: usize,

        /// The number of rows.
        height: usize,

        /// Bytes from one row to the next.
        pitch: usize,
    },
    /// An array with all its levels, or a part of it, which the texture keeps alive.
    Array(Array, View),
}

/// How much of an array a texture sees, and as what. The default is all of it, as it is.
#[derive(Debug, Clone, Default)]
#[doc(alias = "hipResourceViewDesc")]
pub struct View {
    /// Another format with texels of the same size.
    pub format: Option<Format>,
    /// Some of its levels.
    pub levels: Option<RangeInclusive<u32>>,
    /// Some of its layers, or of its cubes' faces, in whole cubes.
    pub layers: Option<RangeInclusive<u32>>,
}

/// A `hipTextureObject_t`, and an [`Arg`](crate::Arg) for one. It may be dropped while kernels use it.
#[derive(Debug)]
#[doc(alias = "hipTextureObject_t")]
pub struct Texture(Object);

/// A `hipSurfaceObject_t`, and an [`Arg`](crate::Arg) for one. It may be dropped while kernels use it.
#[derive(Debug)]
#[doc(alias = "hipSurfaceObject_t")]
pub struct Surface(Object);

#[derive(Debug)]
struct Object {
    words: PinnedBuffer<u32>,
    handle: u64,
}

impl Object {
    fn new(device: &Device, parts: &[&[u32]], texels: Option<Arc<BufferState>>) -> Result<Self> {
        let mut words = device.allocate_pinned(LEAD_WORDS + OBJECT_WORDS)?;
        let filled = parts.concat();
        words[LEAD_WORDS..][..filled.len()].copy_from_slice(&filled);
        if let Some(texels) = texels {
            // A graph finds the descriptor by its handle, and so keeps these too.
            words.0.state.texels.get_or_init(|| texels);
        }
        let handle = words[LEAD_WORDS..].as_ptr().expose_provenance() as u64;
        Ok(Self { words, handle })
    }

    fn texels_used(&self, mode: Mode) -> Option<UseRef<'_>> {
        Some(Use::whole(self.words.0.state.texels.get()?, mode))
    }
}

impl Bytes for Texture {
    fn bytes(&self) -> (&[u8], Option<&Device>) {
        self.0.handle.bytes()
    }

    fn usage(&self) -> Option<UseRef<'_>> {
        self.0.texels_used(Mode::Read)
    }
}

impl Bytes for Surface {
    fn bytes(&self) -> (&[u8], Option<&Device>) {
        self.0.handle.bytes()
    }

    fn usage(&self) -> Option<UseRef<'_>> {
        self.0.texels_used(Mode::Write)
    }
}

impl Texture {
    /// What a kernel takes for it.
    pub fn handle(&self) -> u64 {
        self.0.handle
    }
}

impl Surface {
    /// What a kernel takes for it.
    pub fn handle(&self) -> u64 {
        self.0.handle
    }
}

/// `part`, if it lies within `count` things, or else all of them.
fn within(part: Option<RangeInclusive<u32>>, count: u32, what: &str) -> Result<(u32, u32)> {
    let (first, last) = part.map_or((0, count - 1), RangeInclusive::into_inner);
    if first > last || last >= count {
        return Err(error!(
            InvalidValue,
            "{what} {first} to {last} are not among the array's {count}"
        ));
    }
    Ok((first, last))
}

impl Array {
    fn image(&self, user: &Device, view: &View, sampling: &Sampling) -> Result<Image> {
        transfer::map_texels(user, &self.into(), self.extent())?;
        let (whole, format) = (&*self.storage, view.format.unwrap_or(self.format()));
        if format.size() != whole.format.size() {
            return Err(error!(
                InvalidValue,
                "{format:?} has another size than the array's {:?}", whole.format
            ));
        }
        let (first, last) = within(view.levels.clone(), self.levels(), "levels")?;
        let layers = whole.shape.size()[2] as u32;
        let (first_layer, last_layer) = within(view.layers.clone(), layers, "layers")?;
        let shape = match last_layer - first_layer + 1 {
            all if all == layers => Some(whole.shape),
            some => whole.shape.with_layers(some as usize),
        };
        Ok(Image {
            address: whole.memory.address()
                + u64::from(first_layer) * whole.layout.slice_pitch as u64,
            reading: Reading::new(format, sampling)?,
            shape: shape.ok_or_else(|| {
                error!(
                    InvalidValue,
                    "{:?} cannot be cut to those layers", whole.shape
                )
            })?,
            pitch: whole.layout.level(0).pitch,
            slice_pitch: whole.layout.slice_pitch,
            last_level: whole.layout.levels() - 1,
            levels: self.first_level() + first..=self.first_level() + last,
        })
    }
}

impl Device {
    /// Makes a texture for this device's kernels.
    #[doc(alias = "hipCreateTextureObject")]
    pub fn create_texture(&self, texels: &Texels, sampling: &Sampling) -> Result<Texture> {
        let generation = self.image_generation()?;
        let memory = match *texels {
            Texels::Linear { address, .. } | Texels::Pitched { address, .. } => {
                BufferState::exposed_at(self, std::iter::once(address)).next()
            }
            Texels::Array(ref array, _) => Some(array.state().clone()),
        };
        let image = match *texels {
            Texels::Linear {
                address,
                format,
                bytes,
            } => {
                let address = self.map_aligned(address, 0, Extent::linear(bytes.max(1)))?;
                let buffer = Reading::new(format, sampling)?.buffer(
                    generation,
                    address,
                    bytes / format.size(),
                )?;
                return Object::new(self, &[&buffer], memory).map(Texture);
            }
            Texels::Pitched {
                address,
                format,
                width,
                height,
                pitch,
            } => {
                let shape = ArrayShape::Plane(width, height);
                shape.check(1)?;
                check_pitch(generation, pitch, width * format.size(), format)?;
                Image {
                    address: self.map_aligned(
                        address,
                        pitch,
                        Extent::plane(width * format.size(), height),
                    )?,
                    reading: Reading::new(format, sampling)?,
                    shape,
                    pitch,
                    slice_pitch: pitch * height,
                    last_level: 0,
                    levels: 0..=0,
                }
            }
            Texels::Array(ref array, ref view) => array.image(self, view, sampling)?,
        };
        let chip = self.gpu().chip();
        if sampling.filter == Filter::Linear && !image.shape.is_flat() && !chip.filters_volumes {
            return Err(error!(
                NotSupported,
                "{} filters only 1D and 2D textures with no layers", chip.name
            ));
        }
        let has_levels = image.levels.start() != image.levels.end();
        let sampler = sampling.descriptor(generation, image.shape.axes(), has_levels);
        Object::new(self, &[&image.descriptor(generation), &sampler], memory).map(Texture)
    }

    /// Makes a surface, through which this device's kernels read and write `array`.
    #[doc(alias = "hipCreateSurfaceObject")]
    pub fn create_surface(&self, array: &Array) -> Result<Surface> {
        let generation = self.image_generation()?;
        let image = array.image(self, &View::default(), &Sampling::default())?;
        Object::new(
            self,
            &[&image.descriptor(generation)],
            Some(array.state().clone()),
        )
        .map(Surface)
    }

    /// The address in kernels of linear or pitched texels.
    fn map_aligned(&self, address: u64, pitch: usize, extent: Extent) -> Result<u64> {
        let in_kernels = transfer::map_texels(self, &Place::pitched(address, pitch, 0), extent)?;
        if !in_kernels.is_multiple_of(TEXTURE_ALIGNMENT as u64) {
            return Err(error!(
                InvalidValue,
                "a texture cannot start at {address:#x}: it is no multiple of {TEXTURE_ALIGNMENT}"
            ));
        }
        Ok(in_kernels)
    }
}

fn check_pitch(generation: Generation, pitch: usize, row: usize, format: Format) -> Result<()> {
    let most = match generation {
        // It has no field for the pitch.
        Generation::Gfx10_1 => row.next_multiple_of(TEXTURE_ALIGNMENT),
        Generation::Gfx10_3 | Generation::Gfx11 => format.size() << 14,
        _ => format.size() << 16,
    };
    if !pitch.is_multiple_of(TEXTURE_ALIGNMENT) || !(row..=most).contains(&pitch) {
        return Err(error!(
            InvalidValue,
            "this texture's pitch must be a multiple of {TEXTURE_ALIGNMENT} from {row} to {most}, and not {pitch}"
        ));
    }
    Ok(())
}
