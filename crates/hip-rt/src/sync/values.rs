//! Order by words in memory, which the host, other devices and other processes can share.

use crate::base::{Result, error};
use crate::launch;
use crate::resource::BufferState;
use crate::stream::Stream;

/// What a word in memory must be, against a value and under a mask, for a wait to end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    /// `word & mask >= value`, without sign.
    AtLeast = 0,
    /// `word & mask == value`
    Equal = 1,
    /// `word & mask & value != 0`
    AnySet = 2,
    /// `!(word | value) & mask != 0`
    AnyClear = 3,
}

/// A word that a stream can write or wait for: `u32` or `u64`.
pub trait Word: Into<u64> + sealed::Sealed {}

impl Word for u32 {}
impl Word for u64 {}

mod sealed {
    pub trait Sealed {}
    impl Sealed for u32 {}
    impl Sealed for u64 {}
}

/// A change of a word in memory, or a wait for one.
#[derive(Debug, Clone, Copy)]
pub struct ValueOperation {
    address: u64,
    /// Of the word, in bytes.
    size: u64,
    value: u64,
    verb: Verb,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Verb {
    Write,
    Add,
    /// With its mask.
    Wait(Comparison, u64),
}

impl ValueOperation {
    /// Stores `value` at the device's `address`.
    pub fn write<W: Word>(address: u64, value: W) -> Self {
        Self::new(Verb::Write, address, value)
    }

    /// Adds `value` to the word, which wraps.
    pub fn add<W: Word>(address: u64, value: W) -> Self {
        Self::new(Verb::Add, address, value)
    }

    /// Waits until the word passes its comparison with `value`.
    pub fn wait<W: Word>(address: u64, comparison: Comparison, value: W, mask: W) -> Self {
        Self::new(Verb::Wait(comparison, mask.into()), address, value)
    }

    /// `address` is the device's.
    pub(crate) fn new<W: Word>(verb: Verb, address: u64, value: W) -> Self {
        Self {
            address,
            size: size_of::<W>() as u64,
            value: value.into(),
            verb,
        }
    }

    pub(crate) fn is_wait(&self) -> bool {
        matches!(self.verb, Verb::Wait(..))
    }

    pub(crate) fn check(&self) -> Result<()> {
        let Self { address, size, .. } = *self;
        if address == 0 || !address.is_multiple_of(size) {
            return Err(error!(
                InvalidValue,
                "{address:#x} is not the aligned address of a word of {size} bytes"
            ));
        }
        Ok(())
    }

    /// A change comes after the stream's work is visible to the whole system. A wait holds the stream's
    /// later work until the word passes its comparison.
    ///
    /// # Safety
    ///
    /// The device may use the word until then.
    pub(crate) unsafe fn submit(&self, stream: &Stream) -> Result<()> {
        self.check()?;
        let Self { address, value, .. } = *self;
        let (kernels, is_wide) = (stream.device().state.kernels.stream()?, self.size / 8);
        let queue = stream.begin_work()?;
        // SAFETY: the word is aligned, and the device may use it until the kernel has run.
        let run =
            |plan, words: &[u64]| unsafe { launch::dispatch_one_work_item(stream, plan, words) };
        let plan = match self.verb {
            Verb::Write => &kernels.write_value,
            Verb::Add => &kernels.add_value,
            Verb::Wait(comparison, mask) => {
                // Buffers may order the word's writer after this stream's earlier work. It must find a marker
                // for that ahead of the wait.
                if BufferState::exposed_at(stream.device(), std::iter::once(address))
                    .next()
                    .is_some()
                {
                    queue.marker_covering(stream.order.end())?;
                }
                let (_hold, how) = (queue.into_hold()?, is_wide | (comparison as u64) << 32);
                return run(&kernels.wait_value, &[address, value, mask, how]);
            }
        };
        queue.marker_covering(queue.sequence_number())?;
        run(plan, &[address, value, is_wide])
    }
}
