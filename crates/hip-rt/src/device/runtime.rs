//! The runtime: the devices of a process, and what they share.
//!
//! A runtime is a value, so that each test can have its own. Only what belongs to the whole process is
//! static, such as the runtime on the real driver and the numbers of graphs.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use aql_queue::Context;
use easy_ext::ext;
use kfd_ioctl::Driver;

use super::captures::Captures;
use super::exposed::ExposedBuffers;
use super::faults::DeviceFaultHandler;
use super::opening::{Choice, HIDDEN, Opening, VISIBLE, open_once, without_hips_lists};
use super::{Device, DeviceState};
use crate::base::{
    Agent, Checking, ErrorKind, Mutex, Result, Settings, error, from_environment, is_traced,
};
use crate::ipc::Sharing;
use crate::memory::Allocator;
use crate::queue::{PendingHostFunctions, QueuePool};

/// The GPUs of a process. Clones are cheap, and refer to the same runtime.
///
/// Its devices, streams and buffers keep it alive. Dropping the last of them gives up unfinished
/// work without waiting, except for [`open`](Self::open)'s runtime, which lasts as the process does.
#[derive(Clone)]
pub struct Runtime(pub(crate) Arc<RuntimeState>);

pub(crate) struct RuntimeState {
    pub(crate) devices: Vec<Arc<DeviceState>>,
    pub(crate) allocator: Arc<Allocator>,
    pub(crate) sharing: Arc<Sharing>,
    pub(crate) captures: Captures,
    pub(crate) exposed: ExposedBuffers,
    pub(crate) host_functions: Arc<PendingHostFunctions>,
    /// Each cooperative launch that is put off has a clone, until it has run.
    pub(crate) deferred_grids: Arc<()>,
    /// The hook for tracing, whose type belongs to the layer that calls it.
    pub(crate) observer: Mutex<Option<Box<dyn Any + Send>>>,
    pub(crate) context: Arc<Context>,
    /// Why the machine's other GPUs are not among `devices`.
    left_out: Vec<String>,
}

impl Drop for RuntimeState {
    /// Sync points and helper threads share the queues, so no order of fields would stop all work before
    /// its code and memory go.
    fn drop(&mut self) {
        if self.context.is_forked() {
            return;
        }
        self.context.close();
        for device in &self.devices {
            device.give_up_work(&self.sharing);
        }
    }
}

impl Runtime {
    /// Opens the machine's real GPUs. It never falls back to a software GPU.
    ///
    /// KFD allows one context for each process, so every call returns the same runtime. After
    /// a failure, the next call tries again.
    ///
    /// It fails if another runtime, such as AMD's HIP, HSA or OpenCL, already has a GPU in this process. A
    /// child that is forked afterwards gets `ErrorKind::Forked`. If its parent had other threads in the
    /// runtime, it should only `exec` or `_exit`, since dropping a value can take a lock.
    #[doc(alias = "hipInit")]
    pub fn open() -> Result<Self> {
        open_once(&VISIBLE, |opening| match HIDDEN.get() {
            None => Self::finish(opening, from_environment, None),
            Some(_) => Err(error!(
                NoDevice,
                "HIP's variables hid every GPU when HSA took them; set HIP_VISIBLE_DEVICES before that"
            )),
        })
    }

    /// Opens the GPUs behind `driver`. Those that cannot be used are left out, unless all are.
    ///
    /// It reads the environment variables in `docs/commands.md`, such as `HIP_VISIBLE_DEVICES`.
    pub fn with_driver(driver: impl Driver) -> Result<Self> {
        Self::with_variables(driver, from_environment)
    }

    /// With a `first` runtime, it takes the GPUs that that one has left.
    fn finish(
        opening: &mut Opening,
        variables: impl Fn(&str) -> Option<String>,
        first: Option<&Self>,
    ) -> Result<Self> {
        let settings = Settings::read(&variables)?;
        let (choice, context) = match first {
            None => opening.finish(&variables, &settings),
            Some(first) => opening.finish_beside(&first.0.context, &variables, &settings),
        }?;
        let Choice {
            gpus,
            overrides,
            left_out,
        } = choice;
        let xnack = opening.xnack(gpus[0].kfd(), &settings)?;
        let queue_pools = gpus.iter().enumerate().map(|(ordinal, gpu)| {
            let agent = Agent::new(ordinal, gpu, &context, xnack, settings, overrides[ordinal])?;
            let pool = QueuePool::new(&agent);
            pool.set_slow_path_only(is_traced());
            Ok(Arc::new(pool))
        });
        let queue_pools = queue_pools.collect::<Result<Vec<_>>>()?;
        let sharing = Arc::<Sharing>::default();
        let allocator = Allocator::new(&queue_pools, &sharing);
        let devices = queue_pools
            .iter()
            .map(|it| Arc::new(DeviceState::new(it, &allocator)));
        let runtime = Self(Arc::new(RuntimeState {
            devices: devices.collect(),
            allocator,
            sharing,
            captures: Captures::default(),
            host_functions: Arc::default(),
            deferred_grids: Arc::default(),
            observer: Mutex::default(),
            exposed: ExposedBuffers::default(),
            context,
            left_out,
        }));
        let handler = DeviceFaultHandler(Arc::downgrade(&runtime.0));
        runtime.0.context.set_fault_handler(handler);
        let usual = (gpus[0].kfd().driver().checks_accesses()).then_some(Checking::Exact);
        if let Some(edge) = settings
            .checking
            .or(usual)
            .filter(|&it| it != Checking::Off)
        {
            runtime.0.allocator.guard(edge)?;
        }
        opening.has_runtime = true;
        Ok(runtime)
    }

    /// Its devices, of which there is at least one.
    #[doc(alias = "hipGetDeviceCount")]
    pub fn devices(&self) -> impl ExactSizeIterator<Item = Device> + '_ {
        (0..self.0.devices.len()).map(|ordinal| self.known_device(ordinal))
    }

    /// Why each of the machine's other GPUs is not among them: it is hidden, or cannot be used.
    pub fn left_out(&self) -> &[String] {
        &self.0.left_out
    }

    /// The device with this number, counted from 0.
    #[doc(alias("hipDeviceGet", "hipSetDevice"))]
    pub fn device(&self, ordinal: usize) -> Result<Device> {
        self.devices().nth(ordinal).ok_or_else(|| {
            let last = self.0.devices.len() - 1;
            let why = String::from_iter(self.0.left_out.iter().map(|why| format!("; {why}")));
            error!(
                InvalidDevice,
                "there is no device {ordinal}; the devices are 0 to {last}{why}"
            )
        })
    }

    /// The device at this PCI address, written as `0000:03:00.0`. The domain and the function may
    /// be left out.
    #[doc(alias = "hipDeviceGetByPCIBusId")]
    pub fn device_at(&self, pci_address: &str) -> Result<Device> {
        let (place, function) = pci_address.split_once('.').unwrap_or((pci_address, "0"));
        let fields = place.split(':').chain([function]);
        let numbers = fields.map(|field| u32::from_str_radix(field.trim_ascii(), 16).ok());
        let wanted = match numbers.collect::<Option<Vec<_>>>().as_deref() {
            Some(&[domain, bus, slot, function]) => Some([domain, bus, slot, function]),
            Some(&[bus, slot, function]) => Some([0, bus, slot, function]),
            _ => None,
        };
        let is_there = |device: &Device| Some(device.properties().pci_address) == wanted;
        self.devices().find(is_there).ok_or_else(|| {
            let all = Vec::from_iter(self.devices().map(|d| d.properties().pci_bus_id()));
            error!(
                InvalidValue,
                "no device is at {pci_address:.40?}; they are at {all:?}"
            )
        })
    }

    /// The device with a number that came from the runtime itself.
    pub(crate) fn known_device(&self, ordinal: usize) -> Device {
        Device {
            state: self.0.devices[ordinal].clone(),
            runtime: self.clone(),
        }
    }

    /// Makes a kernel fault if it reads or writes even one byte past a later allocation, or uses one
    /// after its free. `BAREHIP_CHECK_MEMORY=1` does the same from the start.
    ///
    /// Each allocation then ends where its pages do, so it is only as aligned as its size. Allocating
    /// and freeing call the driver every time. It cannot be turned off again.
    ///
    /// It covers device, pinned, managed and pool memory, up to 64 KiB past the end, and the host faults
    /// there too. A stray access before the start is caught only from the previous page on. Memory that is
    /// freed with work in flight is unmapped at the first wait or allocation after that work, and a use
    /// before then is missed. It does not cover a pitch's padding, LDS, scratch memory, variables, registered
    /// memory or what a kernel has from `malloc`.
    pub fn catch_overruns(&self) -> Result<()> {
        self.0.allocator.guard(Checking::End)
    }

    /// As [`catch_overruns`](Self::catch_overruns) and in its place, for the bytes before an
    /// allocation. Each then starts on a page. `BAREHIP_CHECK_MEMORY=underruns` does the same.
    pub fn catch_underruns(&self) -> Result<()> {
        self.0.allocator.guard(Checking::Start)
    }
}

/// Opens the runtime of the GPUs that `ROCR_VISIBLE_DEVICES` leaves and HIP's own variables hide. That
/// opens HIP's too, whose GPUs must be known first.
pub fn open_hidden() -> Result<Runtime> {
    if let Err(error) = Runtime::open()
        && error.kind() != ErrorKind::NoDevice
    {
        return Err(error);
    }
    open_once(&HIDDEN, |opening| {
        let variables = without_hips_lists(&from_environment);
        Runtime::finish(opening, variables, VISIBLE.get())
    })
}

/// Opening a runtime with given variables, and its state.
#[ext(RuntimeExt)]
impl Runtime {
    /// As [`with_driver`](Runtime::with_driver), with `variables` to give their text in
    /// place of the environment.
    pub fn with_variables(
        driver: impl Driver,
        variables: impl Fn(&str) -> Option<String>,
    ) -> Result<Runtime> {
        Self::finish(&mut Opening::new(driver), variables, None)
    }

    /// Whether this process is a fork of the one that opened it, so that every call fails.
    pub fn is_forked(&self) -> bool {
        self.0.context.is_forked()
    }

    /// Whether any stream is capturing.
    pub fn is_capturing(&self) -> bool {
        self.0.captures.is_any()
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.devices()).finish()
    }
}
