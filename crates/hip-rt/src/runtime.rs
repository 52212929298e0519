use std::fmt;
use std::sync::{Arc, OnceLock};

use aql_queue::Context;
use kfd_ioctl::{Driver, Gpu, Kfd, Linux, Memory, topology};

use crate::device::DeviceState;
use crate::error::error;
use crate::lanes::{self, Fence};
use crate::memory::{Heap, Registry};
use crate::{Device, Result};

/// The GPUs of a process. Clones are cheap, and refer to the same runtime.
#[derive(Clone)]
pub struct Runtime(pub(crate) Arc<RuntimeState>);

pub(crate) struct RuntimeState {
    /// First, so that queues stop before any memory goes.
    pub(crate) devices: Vec<Arc<DeviceState>>,
    /// Pinned host memory, which every device can reach.
    pub(crate) host_heap: Heap,
    pub(crate) registry: Registry,
    #[allow(dead_code)]
    pub(crate) memory: crate::memory::RuntimeMemory,
    pub(crate) context: Arc<Context>,
}

impl Runtime {
    /// Opens the machine's real GPUs. It never falls back to a software GPU.
    ///
    /// Linux gives a process one go at the driver, so every call returns the first one's result.
    pub fn open() -> Result<Self> {
        static REAL: OnceLock<Result<Runtime>> = OnceLock::new();
        REAL.get_or_init(|| Self::with_driver(Linux)).clone()
    }

    /// Opens the GPUs behind `driver`. Those that cannot be used are left out, unless all are.
    pub fn with_driver(driver: impl Driver) -> Result<Self> {
        let queues_per_device = lanes::count_from_environment()?;
        let kfd = Kfd::open(Arc::new(driver))?;
        let mut gpus = Vec::new();
        let mut refusals = Vec::new();
        for node in topology::gpus(kfd.driver())? {
            match Gpu::acquire(&kfd, node) {
                Ok(gpu) => gpus.push(gpu),
                Err(refusal) => refusals.push(refusal.to_string()),
            }
        }
        let Some((first, others)) = gpus.split_first() else {
            if refusals.is_empty() {
                refusals.push("the driver lists no GPU that this process may use".to_owned());
            }
            refusals.dedup();
            return Err(error!(NoDevice, "{}", refusals.join("; ")));
        };

        let context = Context::new(first, others)?;
        let xnack = kfd.xnack_enabled()?;
        let devices = gpus.iter().enumerate().map(|(ordinal, gpu)| {
            DeviceState::new(ordinal, gpu, &context, xnack, queues_per_device).map(Arc::new)
        });
        Ok(Self(Arc::new(RuntimeState {
            devices: devices.collect::<Result<_>>()?,
            host_heap: Heap::new(Memory::HostPages, first, others),
            registry: Registry::default(),
            memory: Default::default(),
            context,
        })))
    }

    /// Its devices, of which there is at least one.
    pub fn devices(&self) -> impl ExactSizeIterator<Item = Device> + '_ {
        self.0.devices.iter().map(|state| Device {
            state: state.clone(),
            runtime: self.clone(),
        })
    }

    /// The device with this number, counted from 0.
    pub fn device(&self, ordinal: usize) -> Result<Device> {
        self.devices().nth(ordinal).ok_or_else(|| {
            let last = self.0.devices.len() - 1;
            error!(
                InvalidDevice,
                "there is no device {ordinal}; the devices are 0 to {last}"
            )
        })
    }

    /// All work that any queue may still be doing.
    pub(crate) fn work_in_flight(&self) -> Fence {
        Fence::after(
            self.0
                .devices
                .iter()
                .flat_map(|device| device.lanes.queues()),
        )
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.devices()).finish()
    }
}
