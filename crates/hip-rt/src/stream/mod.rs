//! A stream: its order on a hardware queue, and its capture state.

mod capture_state;
mod creation;
mod ordering;
mod recorder;
mod sides;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use kfd_ioctl::Priority;

use crate::base::{Result, error};
use crate::device::{Device, WaitPolicy};
use crate::queue::{HardwareQueue, Lease, StreamKind, StreamOrder};
use capture_state::CaptureState;
pub(crate) use capture_state::{Membership, Sink};
pub use creation::NullStreamExt;
pub(crate) use ordering::{
    UnlessHeld, holding, inherit, ordered, ordered_despite_holds, try_ordered,
};
pub(crate) use recorder::{Recorder, Recording, cannot_record};
use sides::SideStreams;

/// A sequence of work on one device.
///
/// Streams are ordered by their buffers. Work that reads a buffer or view waits for other streams' earlier
/// work that writes any of it, and work that writes waits for their reads too. That holds across threads and
/// devices, for launches, copies, batches and replays, and the host never waits for it.
///
/// ```
/// # let device = hip_rt::Runtime::with_driver(kfd_sim::SoftwareGpu::from_env()?)?.device(0)?;
/// let [one, other] = [(); 2].map(|()| device.create_stream(hip_rt::StreamKind::NonBlocking));
/// let mut numbers = device.allocate::<u32>(1000)?;
/// one.fill(&mut numbers, 7)?;
/// assert_eq!(other.download(&numbers)?, [7; 1000]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Such a wait may also cover what the first stream was given since, up to its next [event](Self::record).
/// Kernels that must run together on one buffer need [coherent memory](Device::allocate_in), or an
/// [unordered](crate::DeviceView::unordered) view.
///
/// Streams are cheap: one takes a hardware queue only while it has work. When more have work than there
/// are queues (`GPU_MAX_HW_QUEUES`, 4 by default), some take turns. Work goes on after its stream is dropped.
#[doc(alias = "hipStream_t")]
pub struct Stream {
    pub(crate) capture: CaptureState,
    pub(crate) order: StreamOrder,
    pub(crate) sides: SideStreams,
    /// Whether it is a null stream that does part of the work of another device's stream.
    is_borrowed: bool,
    device: Device,
    id: u64,
    /// Empty if it may use all compute units.
    compute_units: Box<[u32]>,
}

impl Stream {
    /// The device that it runs on.
    #[inline]
    #[doc(alias = "hipStreamGetDevice")]
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// How it is ordered against the null stream, or `None` if it is that stream.
    #[doc(alias = "hipStreamGetFlags")]
    pub fn kind(&self) -> Option<StreamKind> {
        self.order.kind()
    }

    /// Waits for its work so far. The null stream also waits for all blocking streams.
    #[doc(alias = "hipStreamSynchronize")]
    pub fn synchronize(&self) -> Result<()> {
        self.check_is_live()?;
        self.order.wait(self.wait_policy().mode())?;
        self.device.memory().reclaim_memory();
        self.check_shared_events()
    }

    /// How threads wait for it. At first that is `Auto`, which leaves it to its device.
    pub fn wait_policy(&self) -> WaitPolicy {
        use WaitPolicy::*;
        // Relaxed: the value stands alone.
        let number = self.order.wait_policy().load(Ordering::Relaxed);
        let mut others = [Spin, Yield, Block].into_iter();
        others
            .find(|&policy| policy as u8 == number)
            .unwrap_or(Auto)
    }

    /// Sets [`wait_policy`](Self::wait_policy).
    pub fn set_wait_policy(&self, policy: WaitPolicy) {
        // Relaxed: the value stands alone.
        (self.order.wait_policy()).store(policy as u8, Ordering::Relaxed);
    }

    /// Whether [`synchronize`](Self::synchronize) has nothing left to wait for. It never waits.
    #[doc(alias = "hipStreamQuery")]
    pub fn is_idle(&self) -> Result<bool> {
        self.check_is_live()?;
        let is_idle = self.order.query()?;
        if is_idle {
            self.check_shared_events()?;
        }
        Ok(is_idle)
    }

    pub(crate) fn check_runtime(&self, other: &Device, what: &str) -> Result<()> {
        if Arc::ptr_eq(&self.device.runtime.0, &other.runtime.0) {
            return Ok(());
        }
        Err(error!(
            InvalidDevice,
            "the {what} belongs to another runtime than the stream"
        ))
    }

    /// The queue for the stream's next work, after the barriers that the null stream's rules need.
    /// The stream stays there for as long as the lease does.
    #[inline]
    pub(crate) fn begin_work(&self) -> Result<Lease<'_>> {
        self.check_takes_work()?;
        self.order.lease()
    }

    /// As [`StreamOrder::ready_queue`], for a stream that is not capturing.
    #[inline(always)]
    pub(crate) fn ready_queue(&self) -> Option<&HardwareQueue> {
        self.order
            .ready_queue()
            .filter(|_| !self.capture.is_active())
    }

    /// Fails, once, if the stream went on because a process whose event it waited for had ended.
    #[inline]
    fn check_shared_events(&self) -> Result<()> {
        let watch = &self.device.runtime.0.sharing.watch;
        watch.check_stream(self.device.ordinal(), self.id)
    }

    /// A number that no other stream of its runtime has had.
    #[doc(alias = "hipStreamGetId")]
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The priority of its hardware queues.
    #[doc(alias = "hipStreamGetPriority")]
    pub fn priority(&self) -> Priority {
        self.order.priority()
    }

    /// The compute units that it may use, as [`Device::create_stream_on_units`] takes them.
    #[doc(alias = "hipExtStreamGetCUMask")]
    pub fn compute_units(&self) -> Box<[u32]> {
        match &*self.compute_units {
            [] => self.device.all_units(),
            mask => mask.into(),
        }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream")
            .field("device", &self.device)
            .field("kind", &self.kind())
            .finish()
    }
}
