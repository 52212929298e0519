//! What a piece of work is called in a trace.

use crate::base::Extent;
use crate::device::Device;
use crate::transfer::{Direction, Memcpy, Memset};

pub(crate) struct Label {
    /// The record's kind.
    pub(super) kind: &'static str,
    /// What stands for the call, in a Rust program.
    pub(super) call: &'static str,
    pub(super) name: String,
    pub(super) bytes: u64,
}

impl Label {
    fn new(kind: &'static str, call: &'static str, name: &str) -> Self {
        Self {
            kind,
            call,
            name: name.into(),
            bytes: 0,
        }
    }

    pub(crate) fn kernel(name: &str) -> Self {
        Self::new("kernel", "launch", name)
    }

    pub(crate) fn replay() -> Self {
        Self::new("graph", "replay", "Graph")
    }

    /// Its kernels go to the GPU as one run of packets.
    pub(crate) fn batch() -> Self {
        Self::new("transfer", "submit", "Batch")
    }

    pub(crate) fn fill(fill: &Memset) -> Option<Self> {
        Self::new("transfer", "fill", "FillBuffer").sized(fill.extent)
    }

    /// A copy within the host has none. The names are those of AMD's profilers.
    pub(crate) fn copy(copy: &Memcpy, device: &Device) -> Option<Self> {
        let direction = match copy.direction {
            Direction::Any => copy.actual_direction(device).ok()?,
            stated => stated,
        };
        let way = match direction {
            Direction::HostToHost => return None,
            Direction::HostToDevice => "HostToDevice",
            Direction::DeviceToHost => "DeviceToHost",
            _ => "DeviceToDevice",
        };
        let is_linear = copy.extent == Extent::linear(copy.extent.width);
        let name = format!("Copy{way}{}", if is_linear { "" } else { "2D" });
        Self::new("transfer", "copy", &name).sized(copy.extent)
    }

    /// Empty work has no label.
    fn sized(self, extent: Extent) -> Option<Self> {
        let bytes = (extent.width.checked_mul(extent.rows)?).checked_mul(extent.slices)? as u64;
        (bytes > 0).then_some(Self { bytes, ..self })
    }
}
