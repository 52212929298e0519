//! New streams, and what is fixed when one is made.

use std::sync::atomic::Ordering;

use easy_ext::ext;
use kfd_ioctl::Priority;

use super::Stream;
use super::capture_state::CaptureState;
use crate::base::Result;
use crate::device::Device;
use crate::queue::{StreamKind, StreamOrder};

/// A stream's id is its device's ordinal, and below that its number on the device.
const NUMBER_BITS: u32 = 48;

impl Device {
    /// The device's null stream, which waits for all blocking streams as they wait for it.
    #[doc(alias = "hipStreamLegacy")]
    pub fn default_stream(&self) -> Stream {
        self.stream(StreamOrder::null(&self.state.queue_pool, None))
    }

    /// The null stream, for part of the work of another device's stream. A capture on this device does
    /// not refuse it.
    pub(crate) fn borrow_default_stream(&self) -> Stream {
        let mut stream = self.default_stream();
        stream.is_borrowed = true;
        stream
    }

    /// A new stream.
    #[doc(alias("hipStreamCreate", "hipStreamCreateWithFlags"))]
    pub fn create_stream(&self, kind: StreamKind) -> Stream {
        self.create_stream_with_priority(kind, Priority::Normal)
    }

    /// A new stream, whose work goes to hardware queues of that priority.
    #[doc(alias = "hipStreamCreateWithPriority")]
    pub fn create_stream_with_priority(&self, kind: StreamKind, priority: Priority) -> Stream {
        self.new_stream(StreamOrder::new(&self.state.queue_pool, kind, priority))
    }

    /// A new stream with a hardware queue of its own, whose kernels run only on the compute units
    /// whose bits are set in `mask`, counted from bit 0 of word 0. A mask that names no unit of the
    /// device names all.
    #[doc(alias = "hipExtStreamCreateWithCUMask")]
    pub fn create_stream_on_units(&self, kind: StreamKind, mask: &[u32]) -> Result<Stream> {
        self.create_stream_on_units_with_priority(kind, Priority::Normal, mask)
    }

    /// As [`create_stream_on_units`](Self::create_stream_on_units), with a priority.
    #[doc(alias = "hipExecutionCtxStreamCreate")]
    pub fn create_stream_on_units_with_priority(
        &self,
        kind: StreamKind,
        priority: Priority,
        mask: &[u32],
    ) -> Result<Stream> {
        let mut units = self.all_units();
        let words = || mask.iter().chain(std::iter::repeat(&0));
        if units.iter().zip(words()).any(|(all, word)| all & word != 0) {
            units
                .iter_mut()
                .zip(words())
                .for_each(|(all, word)| *all &= word);
        }
        // Where HIP counts pairs of units, the driver has a bit for each of the two.
        let width = self.gpu().chip().family.units_per_processor as usize;
        let is_set = |bit: usize| units[bit / width / 32] >> (bit / width % 32) & 1 != 0;
        let for_driver = bits(self.gpu().node().compute_units as usize, is_set);

        let order = StreamOrder::masked(&self.state.queue_pool, kind, priority, &for_driver)?;
        let mut stream = self.new_stream(order);
        stream.compute_units = units;
        Ok(stream)
    }

    pub(super) fn all_units(&self) -> Box<[u32]> {
        let gpu = self.gpu();
        let count = gpu
            .node()
            .compute_units
            .div_ceil(gpu.chip().family.units_per_processor);
        bits(count as usize, |_| true)
    }

    /// A stream that no work of the program's can hold up.
    pub(crate) fn private_stream(&self) -> Stream {
        self.stream(StreamOrder::private(&self.state.queue_pool))
    }

    fn new_stream(&self, order: StreamOrder) -> Stream {
        let mut stream = self.stream(order);
        // Relaxed: the numbers only have to differ.
        stream.id |= self.state.streams_created.fetch_add(1, Ordering::Relaxed) + 1;
        stream
    }

    fn stream(&self, order: StreamOrder) -> Stream {
        Stream {
            capture: CaptureState::default(),
            order,
            sides: Default::default(),
            is_borrowed: false,
            device: self.clone(),
            id: (self.ordinal() as u64) << NUMBER_BITS,
            compute_units: Box::default(),
        }
    }
}

/// The null stream on its own.
#[ext(NullStreamExt)]
impl Device {
    /// The null stream without its ties to blocking streams, for waiting on its own work alone.
    pub fn default_stream_alone(&self) -> Stream {
        let kind = Some(StreamKind::NonBlocking);
        self.stream(StreamOrder::null(&self.state.queue_pool, kind))
    }
}

fn bits(count: usize, is_set: impl Fn(usize) -> bool) -> Box<[u32]> {
    let mut words = vec![0; count.div_ceil(32)];
    for bit in (0..count).filter(|&bit| is_set(bit)) {
        words[bit / 32] |= 1 << (bit % 32);
    }
    words.into()
}
