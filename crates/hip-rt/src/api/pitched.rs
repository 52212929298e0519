//! Copies of rectangles and boxes.

use bytemuck::Pod;

use super::transfers::span_of;
use crate::base::{Extent, Result, error};
use crate::raw::StreamExt;
use crate::resource::{DeviceView, DeviceViewMut, Mode};
use crate::stream::Stream;
use crate::submit::{await_use, submit_ordered_copy};
use crate::transfer::{Completion, Direction, Memcpy, Place};

/// The size of a rectangle or box to copy, and how each end lays it out. All is counted in elements.
///
/// The copy starts at the first element of each end, so slice a view to start elsewhere. An end has no gaps
/// unless it is given a pitch.
///
/// ```
/// # let device = hip_rt::Runtime::with_driver(kfd_sim::SoftwareGpu::from_env()?)?.device(0)?;
/// # let stream = device.default_stream();
/// use hip_rt::CopyShape;
///
/// let (mut image, pitch) = device.allocate_pitched::<u8>(3, 3)?;
/// let pixels = [1, 2, 3, 4, 5, 6, 7, 8, 9];
/// stream.write_pitched(&mut image, &pixels, CopyShape::plane(3, 3).target_pitch(pitch))?;
///
/// let (mut corner, shape) = ([0; 4], CopyShape::plane(2, 2).source_pitch(pitch));
/// stream.read_pitched(image.slice(pitch + 1..)?, &mut corner, shape)?;
/// assert_eq!(corner, [5, 6, 8, 9]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
#[doc(alias("hipExtent", "hipPitchedPtr"))]
pub struct CopyShape {
    size: [usize; 3],
    target: Layout,
    source: Layout,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Layout {
    pitch: usize,
    rows: usize,
}

impl CopyShape {
    /// `rows` rows of `width` elements.
    pub fn plane(width: usize, rows: usize) -> Self {
        Self::volume(width, rows, 1)
    }

    /// `slices` such planes.
    pub fn volume(width: usize, rows: usize, slices: usize) -> Self {
        let packed = Layout { pitch: width, rows };
        Self {
            size: [width, rows, slices],
            target: packed,
            source: packed,
        }
    }

    /// With the target's rows this many elements apart.
    pub fn target_pitch(mut self, elements: usize) -> Self {
        self.target.pitch = elements;
        self
    }

    /// With the source's rows this many elements apart.
    pub fn source_pitch(mut self, elements: usize) -> Self {
        self.source.pitch = elements;
        self
    }

    /// With the target's slices this many rows apart.
    pub fn target_rows(mut self, rows: usize) -> Self {
        self.target.rows = rows;
        self
    }

    /// With the source's slices this many rows apart.
    pub fn source_rows(mut self, rows: usize) -> Self {
        self.source.rows = rows;
        self
    }

    /// How many elements the copy reaches into the target and the source, which have these lengths.
    fn reach(self, target: usize, source: usize) -> Result<[usize; 2]> {
        Ok([
            self.reach_into(self.target, target, "target")?,
            self.reach_into(self.source, source, "source")?,
        ])
    }

    fn reach_into(self, layout: Layout, len: usize, role: &str) -> Result<usize> {
        let [width, rows, slices] = self.size;
        if layout.pitch < width || layout.rows < rows {
            return Err(error!(
                InvalidValue,
                "the {role} has a pitch of {} and {} rows in a slice, which is less than the copy's \
                 width of {width} and its {rows} rows",
                layout.pitch,
                layout.rows
            ));
        } else if self.size.contains(&0) {
            return Ok(0);
        }
        let last_row = ((slices - 1).saturating_mul(layout.rows)).saturating_add(rows - 1);
        match last_row.saturating_mul(layout.pitch).saturating_add(width) {
            reach if reach <= len => Ok(reach),
            reach => Err(error!(
                InvalidValue,
                "the copy reaches {reach} elements into the {role}, which has {len}"
            )),
        }
    }

    /// The copy between two addresses, once [`reach`](Self::reach) has passed it.
    fn between<T>(self, target: u64, source: u64, direction: Direction) -> Memcpy {
        let bytes = |elements: usize| elements.saturating_mul(size_of::<T>());
        let place = |address, it: Layout| Place::pitched(address, bytes(it.pitch), it.rows);
        let [width, rows, slices] = self.size;
        let extent = Extent {
            width: bytes(width),
            rows,
            slices,
        };
        let (target, source) = (place(target, self.target), place(source, self.source));
        Memcpy::new(target, source, extent).going(direction)
    }
}

impl Stream {
    /// As [`copy`](Self::copy), for a [rectangle or box](CopyShape). The host does not wait.
    #[doc(alias("hipMemcpy2DAsync", "hipMemcpy3DAsync"))]
    pub fn copy_pitched<'a, 'b, T: Pod>(
        &self,
        target: impl Into<DeviceViewMut<'a, T>>,
        source: impl Into<DeviceView<'b, T>>,
        shape: CopyShape,
    ) -> Result<()> {
        let (target, source) = (target.into(), source.into());
        let [written, read] = shape.reach(target.len(), source.len())?;
        let (target, source) = (target.view().slice(..written)?, source.slice(..read)?);
        let (to, from) = (self.locate(target)?.0, self.locate(source)?.0);
        let copy = shape.between::<T>(to, from, Direction::DeviceToDevice);
        let uses = [target.used(Mode::Write), source.used(Mode::Read)];
        // SAFETY: the copy lies within the views, into which the host has no reference.
        unsafe { submit_ordered_copy(self, &copy, uses) }
    }

    /// As [`write`](Self::write), for a [rectangle or box](CopyShape). It waits for the copy.
    #[doc(alias("hipMemcpy2D", "hipMemcpy3D"))]
    pub fn write_pitched<'a, T: Pod>(
        &self,
        target: impl Into<DeviceViewMut<'a, T>>,
        values: &[T],
        shape: CopyShape,
    ) -> Result<()> {
        let target = target.into();
        let [written, _] = shape.reach(target.len(), values.len())?;
        let target = target.view().slice(..written)?;
        let (to, from) = (self.locate(target)?.0, span_of(values).0);
        await_use(self, target.used(Mode::Write))?;
        let copy = shape.between::<T>(to, from, Direction::HostToDevice);
        // SAFETY: the copy lies within both ends, and `values` is borrowed until it has ended.
        unsafe { self.memcpy_raw(&copy, Completion::Finished) }
    }

    /// As [`read`](Self::read), for a [rectangle or box](CopyShape). It waits for the copy.
    #[doc(alias("hipMemcpy2D", "hipMemcpy3D"))]
    pub fn read_pitched<'a, T: Pod>(
        &self,
        source: impl Into<DeviceView<'a, T>>,
        values: &mut [T],
        shape: CopyShape,
    ) -> Result<()> {
        let source = source.into();
        let [written, read] = shape.reach(values.len(), source.len())?;
        let source = source.slice(..read)?;
        let (from, _) = self.locate(source)?;
        await_use(self, source.used(Mode::Read))?;
        self.read_into(bytemuck::cast_slice_mut(&mut values[..written]), |host| {
            Ok(shape.between::<T>(host.0, from, Direction::DeviceToHost))
        })
    }
}
