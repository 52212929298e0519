//! Copies of pinned memory that go on while the host does other things.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytemuck::Pod;

use crate::base::{Result, error};
use crate::resource::{DeviceView, DeviceViewMut, Mode, PinnedBuffer, Use, UseRef};
use crate::stream::Stream;
use crate::submit::submit_ordered_copy;
use crate::sync::Wait;
use crate::transfer::{Direction, Memcpy};

/// A copy in flight, which owns its pinned buffer until it has ended. Await it, or call
/// [`wait`](Self::wait), to get the buffer back.
///
/// A borrow would not do, since `mem::forget` could end that early. Dropping it frees the buffer
/// behind the copy, and so does an error.
#[derive(Debug)]
#[must_use = "dropping it frees the pinned buffer"]
pub struct Transfer<T> {
    /// `None` once the future has given it back.
    buffer: Option<PinnedBuffer<T>>,
    end: Wait,
}

impl<T> Transfer<T> {
    /// Sleeps until the copy has ended, and gives the buffer back.
    pub fn wait(mut self) -> Result<PinnedBuffer<T>> {
        self.end.block()?;
        self.give_back()
    }

    fn give_back(&mut self) -> Result<PinnedBuffer<T>> {
        (self.buffer.take()).ok_or_else(|| {
            error!(
                IllegalState,
                "the transfer has given its buffer back already"
            )
        })
    }
}

impl<T> Unpin for Transfer<T> {}

impl<T> Future for Transfer<T> {
    type Output = Result<PinnedBuffer<T>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        ready!(Pin::new(&mut self.end).poll(context))?;
        Poll::Ready(self.give_back())
    }
}

impl Stream {
    /// Starts to copy `source` over `target`, which has the same length.
    #[doc(alias = "hipMemcpyHtoDAsync")]
    pub fn write_pinned<'a, T: Pod>(
        &self,
        target: impl Into<DeviceViewMut<'a, T>>,
        source: PinnedBuffer<T>,
    ) -> Result<Transfer<T>> {
        let target = target.into().0;
        self.transfer(target.used(Mode::Write), (source, Mode::Read), |host| {
            Memcpy::whole(self.locate(target)?, host, Direction::HostToDevice)
        })
    }

    /// Starts to copy `source` over `target`, which has the same length.
    #[doc(alias = "hipMemcpyDtoHAsync")]
    pub fn read_pinned<'a, T: Pod>(
        &self,
        source: impl Into<DeviceView<'a, T>>,
        target: PinnedBuffer<T>,
    ) -> Result<Transfer<T>> {
        let source = source.into();
        self.transfer(source.used(Mode::Read), (target, Mode::Write), |host| {
            Memcpy::whole(host, self.locate(source)?, Direction::DeviceToHost)
        })
    }

    fn transfer<T: Pod>(
        &self,
        view: UseRef<'_>,
        (buffer, mode): (PinnedBuffer<T>, Mode),
        describe: impl FnOnce((u64, usize)) -> Result<Memcpy>,
    ) -> Result<Transfer<T>> {
        self.check_runtime(&buffer.0.state.device, "pinned buffer")?;
        // A graph would repeat the copy after the buffer has gone back to the host.
        self.check_is_live()?;
        let copy = describe((buffer.as_ptr().addr() as u64, size_of_val(&*buffer)))?;
        // SAFETY: the host cannot reach the buffer before the copy is seen to have ended, and its
        // memory is only reused behind all work in flight.
        unsafe { submit_ordered_copy(self, &copy, [view, Use::whole(&buffer.0.state, mode)]) }?;
        Ok(Transfer {
            buffer: Some(buffer),
            end: self.finished(),
        })
    }
}
