//! Puts code objects into GPU memory.

use std::borrow::Cow;
use std::sync::atomic::Ordering;

use amdgpu_loader::{CodeObject, Loaded, Segment as _, SegmentAllocator, Staged};
use kfd_ioctl::{HdpFlush, Memory, PAGE_SIZE};

use crate::error::error;
use crate::memory::{Heap, Piece};
use crate::runtime::gfx_override;
use crate::transfer::{Extent, Pitched};
use crate::{Device, Error, Result};

/// Gives the address of a symbol that code leaves undefined.
type Resolve<'a> = &'a mut dyn FnMut(&str) -> Option<u64>;

/// A device's memory for code and its variables.
pub(crate) struct CodeMemory {
    pub(crate) heap: Heap,
    /// Present exactly when the host can write to `heap`.
    flush: Option<HdpFlush>,
}

/// How bytes reach a segment.
#[derive(Clone, Copy)]
enum Route {
    /// Stores through the PCI window onto device memory.
    Window,
    /// The copy kernel, from pinned memory.
    CopyKernel,
    /// Stores to host memory. The copy kernel itself lives there when there is no window.
    Host,
}

/// Loaded code. Dropping it frees the memory, for reuse after all work that is then in flight.
pub(crate) struct Segment {
    piece: Option<Piece>,
    address: u64,
    route: Route,
    device: Device,
}

/// A loaded code object's symbols, and its memory.
pub(crate) enum Code {
    Direct(Loaded<Segment>),
    Staged(Loaded<Staged<Segment>>),
}

impl Device {
    fn code_memory(&self) -> &CodeMemory {
        self.state.code.get_or_init(|| {
            let gpu = &self.state.gpu;
            let flush = gpu
                .node()
                .large_bar
                .then(|| HdpFlush::new(gpu).ok())
                .flatten();
            let memory = match flush {
                Some(_) => Memory::DeviceVisible,
                None => Memory::Device,
            };
            let heap = Heap::new(memory, gpu, &[]);
            CodeMemory { heap, flush }
        })
    }

    fn window_or(&self, fallback: Route) -> Route {
        match self.code_memory().flush {
            Some(_) => Route::Window,
            None => fallback,
        }
    }

    /// Loads the part of `image` that suits this device.
    pub(crate) fn load_code(&self, image: &[u8], resolve: Resolve) -> Result<Code> {
        self.check()?;
        let elf = self.select(image)?;
        if self.code_memory().flush.is_some() {
            let mut allocator = Allocator(self, Route::Window);
            self.load_with(&elf, &mut allocator, resolve)
                .map(Code::Direct)
        } else {
            let mut allocator = Staged::new(Allocator(self, Route::CopyKernel));
            self.load_with(&elf, &mut allocator, resolve)
                .map(Code::Staged)
        }
    }

    /// Loads the runtime's own code, whatever the device passes for, without running any kernel.
    pub(crate) fn load_code_directly(&self, image: &[u8]) -> Result<Loaded<Segment>> {
        let route = self.window_or(Route::Host);
        let target = match self.state.gpu.chip().borrows_kernels_of {
            Some(lender) => lender.parse()?,
            None => self.state.target,
        };
        let elf = amdgpu_loader::select(image, &target)?;
        self.load_with(&elf, &mut Allocator(self, route), &mut |_| None)
    }

    /// Zeroed device memory, ready for the next dispatch. It takes the route that code does, which
    /// needs no queue where the host can reach the memory.
    pub(crate) fn zeroed_segment(&self, size: u64) -> Result<Segment> {
        let route = self.window_or(Route::CopyKernel);
        let mut segment = Allocator(self, route).allocate(size, PAGE_SIZE as u64)?;
        segment.zero(0, size)?;
        segment.freeze()?;
        Ok(segment)
    }

    /// A copy of `bytes` for kernels to read, aligned to 64 bytes and ready for the next dispatch.
    pub(crate) fn constant_segment(&self, bytes: &[u8]) -> Result<Segment> {
        let route = self.window_or(Route::Host);
        let mut segment = Allocator(self, route).allocate(bytes.len() as u64, 64)?;
        segment.copy(0, bytes)?;
        segment.freeze()?;
        Ok(segment)
    }

    /// Pinned host memory of `size` bytes, which begins with `start`.
    pub(crate) fn host_segment(&self, size: u64, start: &[u8]) -> Result<Segment> {
        let mut segment =
            Allocator(self, Route::Host).allocate(size.max(start.len() as u64), 64)?;
        segment.copy(0, start)?;
        Ok(segment)
    }

    /// The code for the processor that this device passes for, or else for its own.
    #[doc(hidden)]
    pub fn select<'a>(&self, image: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        use amdgpu_loader::{Error::NoCodeForTarget, select};
        let own = &self.state.target;
        let chosen = match self.state.passes_for.map(|other| select(image, &other)) {
            None | Some(Err(NoCodeForTarget { .. })) => select(image, own),
            Some(chosen) => chosen,
        };
        chosen.map_err(|error| match &error {
            NoCodeForTarget { found, .. } => {
                let advice = gfx_override::advice(self.state.gpu.chip(), found);
                error!(NoCodeForGpu, "{error}{advice}")
            }
            _ => error.into(),
        })
    }

    fn load_with<A>(
        &self,
        elf: &[u8],
        allocator: &mut A,
        resolve: Resolve,
    ) -> Result<Loaded<A::Segment>>
    where
        A: SegmentAllocator<Segment: amdgpu_loader::Segment<Error = Error>>,
    {
        let object = CodeObject::parse(elf)?;
        self.learn_printf_formats(object.printf_entries());
        // No wave can run before this, and a device that runs none needs no handler.
        self.install_trap_handler()?;
        let loaded = object.load(allocator, resolve)?;
        self.note_loaded(elf, &loaded);
        Ok(loaded)
    }

    fn heap_for(&self, route: Route) -> &Heap {
        match route {
            Route::Window | Route::CopyKernel => &self.code_memory().heap,
            Route::Host => &self.runtime.0.host_heap,
        }
    }
}

struct Allocator<'a>(&'a Device, Route);

impl SegmentAllocator for Allocator<'_> {
    type Segment = Segment;

    fn allocate(&mut self, size: u64, alignment: u64) -> Result<Segment> {
        let Self(device, route) = *self;
        let piece = device
            .heap_for(route)
            .allocate(size.saturating_add(alignment))?;
        Ok(Segment {
            piece: Some(piece),
            address: piece.address.next_multiple_of(alignment),
            route,
            device: device.clone(),
        })
    }
}

impl Segment {
    /// Leaves the memory allocated for as long as the device exists, and returns its address.
    pub(crate) fn keep(mut self) -> u64 {
        self.piece = None;
        self.address
    }

    fn host(&self, offset: u64) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut((self.address + offset) as usize)
    }
}

impl amdgpu_loader::Segment for Segment {
    type Error = Error;

    fn address(&self) -> u64 {
        self.address
    }

    fn copy(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        if let Route::CopyKernel = self.route {
            let target = Pitched::linear(self.address + offset);
            let source = Pitched::linear(bytes.as_ptr().expose_provenance() as u64);
            let stream = self.device.private_stream();
            // SAFETY: the loader writes only within the segment, and `bytes` is readable.
            unsafe { stream.stage_to_device(target, source, Extent::linear(bytes.len())) }?;
            return stream.synchronize();
        }
        // SAFETY: the loader writes only within the segment, which the host has mapped.
        unsafe {
            self.host(offset)
                .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        };
        Ok(())
    }

    fn zero(&mut self, offset: u64, length: u64) -> Result<()> {
        if let Route::CopyKernel = self.route {
            let target = Pitched::linear(self.address + offset);
            let stream = self.device.private_stream();
            // SAFETY: the loader writes only within the segment.
            unsafe { stream.run_fill(target, 0, Extent::linear(length as usize)) }?;
            return stream.synchronize();
        }
        // SAFETY: the loader writes only within the segment, which the host has mapped.
        unsafe { self.host(offset).write_bytes(0, length as usize) };
        Ok(())
    }

    /// Nothing waits here: each queue invalidates the caches ahead of its next dispatch.
    fn freeze(&mut self) -> Result<()> {
        if let Some(flush) = &self.device.code_memory().flush {
            flush.flush();
        }
        // Release: pairs with the load in `Stream::dispatch`, so that a queue which takes this
        // version for done has invalidated after the upload.
        self.device
            .state
            .code_version
            .fetch_add(1, Ordering::Release);
        Ok(())
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        let device = &self.device;
        if let Some(piece) = self.piece
            && !device.runtime.0.context.is_forked()
        {
            device.note_unloaded(self.address);
            let in_flight = device.work_in_flight();
            device.heap_for(self.route).free(piece, in_flight);
        }
    }
}
