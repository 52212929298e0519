//! Loading code objects on one device.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use amdgpu_loader::{CodeObject, Loaded, Segment as _, SegmentAllocator, Staged};
use kfd_ioctl::{HdpFlush, PAGE_SIZE};

use super::catalogue::Catalogue;
use super::choice::{Choice, Spirv};
use super::linker;
use super::segment::{Segment, Segments, Uploader, WritePath};
use crate::base::{self, Agent, Error, Result, error};
use crate::memory::Allocator;
use crate::queue::QueuePool;
use crate::services::Services;

/// What the device library's allocator takes for its own records. All zeros is an empty heap.
const HEAP_RECORDS_SIZE: u64 = 128 << 10;

/// Gives the address of a symbol that code leaves undefined.
pub(crate) type Resolve<'a> = &'a mut dyn FnMut(&str) -> Option<u64>;

/// A loaded code object's symbols, and its memory.
pub(crate) enum Code {
    Direct(Loaded<Segment>),
    Staged(Loaded<Staged<Segment>>),
}

pub(crate) struct CodeStore {
    pub(crate) catalogue: Catalogue,
    /// What flushes the host's stores, if it can write to device memory. It is made on first use.
    flush: OnceLock<Option<HdpFlush>>,
    heap_records: OnceLock<u64>,
    services: Arc<Services>,
    pub(crate) queue_pool: Arc<QueuePool>,
    pub(super) allocator: Arc<Allocator>,
    pub(super) agent: Agent,
}

impl CodeStore {
    pub(crate) fn new(
        queue_pool: &Arc<QueuePool>,
        allocator: &Arc<Allocator>,
        services: &Arc<Services>,
    ) -> Self {
        Self {
            catalogue: Catalogue::default(),
            flush: OnceLock::new(),
            heap_records: OnceLock::new(),
            services: services.clone(),
            queue_pool: queue_pool.clone(),
            allocator: allocator.clone(),
            agent: queue_pool.agent.clone(),
        }
    }

    pub(crate) fn flush(&self) -> Option<&HdpFlush> {
        let gpu = &self.agent.gpu;
        let find = || gpu.node().large_bar.then(|| HdpFlush::new(gpu).ok())?;
        self.flush.get_or_init(find).as_ref()
    }

    /// Segments that the host writes through the BAR if it can, and else by `fallback`.
    fn segments(self: &Arc<Self>, fallback: WritePath) -> Segments<'_> {
        Segments(self, self.flush().map_or(fallback, |_| WritePath::Bar))
    }

    /// Loads the part of `image` that suits this device.
    pub(crate) fn load(
        self: &Arc<Self>,
        image: &[u8],
        uploader: Arc<dyn Uploader>,
        resolve: Resolve,
    ) -> Result<Code> {
        self.agent.check()?;
        let elf = self.select(image)?.into_code()?;
        let mut segments = self.segments(WritePath::CopyKernel(uploader));
        match self.flush() {
            Some(_) => self
                .load_with(&elf, &mut segments, resolve)
                .map(Code::Direct),
            None => self
                .load_with(&elf, &mut Staged::new(segments), resolve)
                .map(Code::Staged),
        }
    }

    /// Loads the runtime's own code, whatever `HSA_OVERRIDE_GFX_VERSION` says, without running any kernel.
    pub(crate) fn load_built_in(self: &Arc<Self>, image: &[u8]) -> Result<Loaded<Segment>> {
        let elf = amdgpu_loader::select(image, &self.agent.target)?;
        self.load_with(&elf, &mut self.segments(WritePath::Host), &mut |_| None)
    }

    /// The address of the zeroed records that device `malloc` keeps, for all modules of the device.
    pub(crate) fn heap_records(self: &Arc<Self>, uploader: Arc<dyn Uploader>) -> Result<u64> {
        if let Some(&address) = self.heap_records.get() {
            return Ok(address);
        }
        let mut segments = self.segments(WritePath::CopyKernel(uploader));
        let mut segment = segments.allocate(HEAP_RECORDS_SIZE, PAGE_SIZE as u64)?;
        segment.zero(0, HEAP_RECORDS_SIZE)?;
        segment.freeze()?;
        // Of two threads that get here, the loser's memory is freed.
        Ok(*self.heap_records.get_or_init(|| segment.keep()))
    }

    /// The code for the target from `HSA_OVERRIDE_GFX_VERSION`, or else for the chip's own.
    pub(crate) fn select<'a>(&self, image: &'a [u8]) -> Result<Choice<Cow<'a, [u8]>>> {
        use amdgpu_loader::{Error::NoCodeForTarget, select};
        let own = &self.agent.target;
        let preferred = self.agent.override_target;
        let chosen = match preferred.map(|other| select(image, &other)) {
            None | Some(Err(NoCodeForTarget { .. })) => select(image, own),
            Some(chosen) => chosen,
        };
        chosen.map(Choice::Code).or_else(|error| match &error {
            NoCodeForTarget { found, .. } => {
                let Some(module) = linker::spirv_in(image)? else {
                    let advice = base::gfx_override_advice(self.agent.gpu.chip(), found);
                    return Err(error!(NoCodeForGpu, "{error}{advice}"));
                };
                Ok(Choice::Spirv(Spirv {
                    module,
                    target: *own,
                    lack: error.to_string(),
                }))
            }
            _ => Err(error.into()),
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
        self.services.learn_printf_formats(object.printf_entries());
        // No wave can run before this, and a device that runs none needs no handler.
        self.services.install_trap_handler()?;
        let loaded = object.load(allocator, resolve)?;
        self.note_loaded(elf, &loaded);
        Ok(loaded)
    }
}
