//! Copies and fills.

mod kernels;
mod shape;
mod staging;
mod typed;

pub(crate) use kernels::Kernels;
use shape::copy_on_host;
pub(crate) use shape::{Extent, Pitched};

use crate::error::error;
use crate::memory::{Allocation, MemoryKind};
use crate::{Result, Stream};

/// What the crate's root exports.
pub(crate) mod public {}

pub(crate) mod raw {
    pub use super::shape::{Extent, Pitched};
    pub use super::{Completion, Copy, Fill};
}

/// What a device keeps for copies, besides their kernels.
#[derive(Default)]
pub(crate) struct Engines {}

/// All that describes one copy.
#[derive(Debug, Clone)]
pub struct Copy {
    pub(crate) target: Pitched,
    pub(crate) source: Pitched,
    pub(crate) extent: Extent,
}

/// All that describes one fill.
#[derive(Debug, Clone)]
pub struct Fill {
    pub(crate) target: Pitched,
    pub(crate) pattern: [u8; 4],
    pub(crate) extent: Extent,
}

impl Copy {
    /// Refuses what running it would refuse for its ranges.
    pub(crate) fn check(&self, stream: &Stream) -> Result<()> {
        if !self.extent.is_empty() {
            stream.resolve(self.target, self.extent, "target")?;
            stream.resolve(self.source, self.extent, "source")?;
        }
        Ok(())
    }

    /// # Safety
    ///
    /// As for [`Stream::copy_raw`].
    pub(crate) unsafe fn run(&self, stream: &Stream) -> Result<()> {
        // SAFETY: the caller's terms are the same.
        unsafe { stream.copy_raw(self.target, self.source, self.extent, Completion::InStream) }
    }
}

impl Fill {
    /// Refuses what running it would refuse for its range.
    pub(crate) fn check(&self, stream: &Stream) -> Result<()> {
        if !self.extent.is_empty() {
            stream.resolve(self.target, self.extent, "target")?;
        }
        Ok(())
    }

    /// # Safety
    ///
    /// As for [`Stream::fill_raw`].
    pub(crate) unsafe fn run(&self, stream: &Stream) -> Result<()> {
        // SAFETY: the caller's terms are the same.
        unsafe { stream.fill_raw(self.target, self.pattern, self.extent, Completion::InStream) }
    }
}

/// Bytes of host memory through which a copy between two devices passes at a time.
const BOUNCE_LIMIT: usize = 8 << 20;

/// How far a copy or fill has come when its call returns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Completion {
    /// It has its place in the stream, as with `hipMemcpyAsync`. Any pageable memory has already
    /// been read or written.
    InStream,
    /// As with HIP 6's `hipMemcpy` and `hipMemset`: it has finished, unless it is a copy within
    /// a device or a fill from the start of a device allocation.
    Blocking,
    /// It has finished.
    Finished,
}

/// One end of a transfer.
#[derive(Clone, Copy)]
struct End {
    /// As kernels name it, if any device can reach it.
    on_device: Pitched,
    on_host: Pitched,
    allocation: Option<Allocation>,
}

impl End {
    fn is_pageable(&self) -> bool {
        self.allocation.is_none()
    }

    /// The device whose memory it is.
    fn device(&self) -> Option<usize> {
        let allocation = self.allocation?;
        (allocation.kind == MemoryKind::Device).then_some(allocation.device)
    }
}

impl Stream {
    /// Copies between any two kinds of memory, which are told from the addresses.
    ///
    /// # Safety
    ///
    /// Host memory that the runtime does not know is valid for the copy. The host leaves pinned
    /// and registered memory alone until the copy has finished.
    pub unsafe fn copy_raw(
        &self,
        target: Pitched,
        source: Pitched,
        extent: Extent,
        completion: Completion,
    ) -> Result<()> {
        self.device().runtime.0.context.check()?;
        if extent.is_empty() {
            return Ok(());
        }
        if self.is_capturing() && completion == Completion::InStream {
            // SAFETY: the caller's terms are the same.
            return unsafe {
                self.capture_copy(Copy {
                    target,
                    source,
                    extent,
                })
            };
        }
        let target = self.resolve(target, extent, "target")?;
        let source = self.resolve(source, extent, "source")?;
        let here = self.device().ordinal();
        let owners = [target.device(), source.device()];
        if owners.iter().flatten().any(|&owner| owner != here) {
            // SAFETY: the caller's terms are the same.
            return unsafe { self.copy_elsewhere(target, source, extent) };
        }

        // SAFETY: known ranges were checked, and the caller vouches for the others.
        unsafe {
            if owners == [None; 2] && (target.is_pageable() || source.is_pageable()) {
                self.synchronize()?;
                copy_on_host(target.on_host, source.on_host, extent);
            } else if source.is_pageable() {
                self.stage_to_device(target.on_device, source.on_host, extent)?;
            } else if target.is_pageable() {
                self.stage_to_host(target.on_host, source.on_device, extent)?;
            } else {
                self.run_copy(target.on_device, source.on_device, extent)?;
            }
        }
        self.complete(completion, owners.contains(&None))
    }

    /// Repeats `pattern` along each row of device, pinned or registered memory.
    ///
    /// # Safety
    ///
    /// The host leaves the memory alone until the fill has finished.
    pub unsafe fn fill_raw(
        &self,
        target: Pitched,
        pattern: [u8; 4],
        extent: Extent,
        completion: Completion,
    ) -> Result<()> {
        self.device().runtime.0.context.check()?;
        if extent.is_empty() {
            return Ok(());
        }
        if self.is_capturing() && completion == Completion::InStream {
            // SAFETY: the caller's terms are the same.
            return unsafe {
                self.capture_fill(Fill {
                    target,
                    pattern,
                    extent,
                })
            };
        }
        let end = self.resolve(target, extent, "target")?;
        if end.is_pageable() {
            return Err(error!(
                InvalidValue,
                "cannot fill {:#x}: it is not device, pinned or registered memory", target.address
            ));
        }
        if let Some(owner) = end
            .device()
            .filter(|&owner| owner != self.device().ordinal())
        {
            let stream = self.continue_on(owner)?;
            // SAFETY: the caller's terms are the same.
            return unsafe { stream.fill_raw(target, pattern, extent, Completion::Finished) };
        }
        // SAFETY: the range was checked.
        unsafe { self.run_fill(end.on_device, u32::from_le_bytes(pattern), extent) }?;
        let is_from_start = end
            .allocation
            .is_some_and(|whole| whole.address == target.address);
        self.complete(completion, end.device().is_none() || !is_from_start)
    }

    fn complete(&self, completion: Completion, is_awaited: bool) -> Result<()> {
        match completion {
            Completion::Finished => self.synchronize(),
            Completion::Blocking if is_awaited => self.synchronize(),
            _ => Ok(()),
        }
    }

    fn resolve(&self, range: Pitched, extent: Extent, role: &str) -> Result<End> {
        let Pitched { address, pitch } = range;
        let refuse = |why: std::fmt::Arguments<'_>| {
            Err(error!(InvalidValue, "the {role} at {address:#x} {why}"))
        };
        if extent.rows > 1 && pitch < extent.width {
            let width = extent.width;
            return refuse(format_args!(
                "has a pitch of {pitch}, less than its width of {width}"
            ));
        }
        let span = extent
            .span(pitch)
            .filter(|&span| address.checked_add(span).is_some());
        let (Some(span), 1..) = (span, address) else {
            return refuse(format_args!(
                "is null, or runs past the end of the address space"
            ));
        };

        let runtime = &self.device().runtime;
        let allocation = runtime.0.registry.find(address);
        let (on_device, on_host) = match allocation {
            None if runtime.holds(address) => {
                return refuse(format_args!(
                    "was freed, or lies past the end of its allocation"
                ));
            }
            None => (address, address),
            Some(known) => {
                let (offset, size) = (known.offset_of(address), known.size);
                if span > size.saturating_sub(offset) {
                    return refuse(format_args!(
                        "needs {span} bytes from offset {offset} of an allocation of {size}"
                    ));
                }
                (known.device_address + offset, known.address + offset)
            }
        };
        let at = |address| Pitched { address, pitch };
        Ok(End {
            on_device: at(on_device),
            on_host: at(on_host),
            allocation,
        })
    }

    /// Waits for this stream, and returns another device's null stream to go on with.
    fn continue_on(&self, device: usize) -> Result<Self> {
        self.synchronize()?;
        Ok(self.device().runtime.device(device)?.default_stream())
    }

    /// A device reaches only its own memory, so each end is served by its owner, and the host waits.
    ///
    /// # Safety
    ///
    /// As for [`copy_raw`](Self::copy_raw).
    unsafe fn copy_elsewhere(&self, target: End, source: End, extent: Extent) -> Result<()> {
        let here = self.device().ordinal();
        let writer = self.continue_on(target.device().or(source.device()).unwrap_or(here))?;
        let (to, from) = (target.on_host, source.on_host);
        let Some(owner) = source
            .device()
            .filter(|&owner| owner != writer.device().ordinal())
        else {
            // SAFETY: the caller's terms are the same.
            return unsafe { writer.copy_raw(to, from, extent, Completion::Finished) };
        };
        let reader = self.continue_on(owner)?;
        let bounce = self
            .device()
            .allocate_pinned::<u8>(extent.bytes().min(BOUNCE_LIMIT))?;
        for tile in extent.tiles(BOUNCE_LIMIT) {
            let through = tile
                .extent
                .packed_at(bounce.as_ptr().expose_provenance() as u64);
            // SAFETY: the tile is inside both ranges and fits `bounce`, which the host never reads.
            unsafe {
                reader.copy_raw(through, from.at(&tile), tile.extent, Completion::Finished)?;
                writer.copy_raw(to.at(&tile), through, tile.extent, Completion::Finished)?;
            }
        }
        Ok(())
    }
}
