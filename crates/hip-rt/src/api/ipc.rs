//! Buffers and events that processes share.

use bytemuck::Pod;

use crate::base::{Result, error};
use crate::device::Device;
use crate::ipc::IpcHandle;
use crate::raw::DeviceIpcExt;
use crate::resource::{BufferState, DeviceBuffer, Owned};
use crate::sync::{Event, EventExt};

impl<T: Pod> DeviceBuffer<T> {
    /// A handle for [`Device::open_buffer`] in another process of the same user. Send its 64 bytes in any way.
    ///
    /// If this buffer is dropped, the memory lasts until the other process drops its own. That process maps
    /// whole pages, which small buffers beside this one may share. Processes are not ordered by a buffer, as
    /// streams are, so use an [event](Device::create_interprocess_event):
    ///
    /// ```
    /// # let device = hip_rt::Runtime::with_driver(kfd_sim::SoftwareGpu::from_env()?)?.device(0)?;
    /// # let (stream, other_device) = (device.default_stream(), device.clone());
    /// # let other_stream = device.create_stream(hip_rt::StreamKind::NonBlocking);
    /// let (mut numbers, filled) = (device.allocate::<u32>(100)?, device.create_interprocess_event()?);
    /// stream.fill(&mut numbers, 7)?;
    /// stream.record(&filled)?;
    /// let message = [numbers.share()?.0, filled.share()?.0];
    ///
    /// // In the other process:
    /// let [memory, event] = message.map(hip_rt::IpcHandle);
    /// let theirs = other_device.open_buffer::<u32>(&memory)?;
    /// other_stream.wait_for(&other_device.open_event(&event)?)?;
    /// assert_eq!(other_stream.download(&theirs)?, [7; 100]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "hipIpcGetMemHandle")]
    pub fn share(&self) -> Result<IpcHandle> {
        if self.view().size() == 0 {
            return Err(error!(InvalidValue, "an empty buffer cannot be shared"));
        }
        self.0.state.allow_unknown_uses();
        self.device().allocator().share(self.0.state.address)
    }
}

impl Device {
    /// The memory that [`DeviceBuffer::share`] or C's `hipIpcGetMemHandle` made `handle` for, as a buffer of
    /// this device's. Dropping that closes it.
    #[doc(alias("hipIpcOpenMemHandle", "hipIpcCloseMemHandle"))]
    pub fn open_buffer<T: Pod>(&self, handle: &IpcHandle) -> Result<DeviceBuffer<T>> {
        let address = self.open_raw(handle)?;
        let size = (self.allocator().find(address)).map_or(0, |found| found.size as usize);
        let state = BufferState::of_allocation(self, address, size);
        let bytes = DeviceBuffer::<u8>(Owned::of(state.clone(), size));
        let len = bytes.view().cast::<T>()?.len();
        Ok(DeviceBuffer(Owned::of(state, len)))
    }

    /// An untimed event that can be [shared](Event::share). Every process that has it can record it and wait
    /// for it, but not in a capture.
    #[doc(alias = "hipEventInterprocess")]
    pub fn create_interprocess_event(&self) -> Result<Event> {
        self.create_shared_event().map(Event::from_shared)
    }

    /// The event that [`Event::share`] or C's `hipIpcGetEventHandle` made `handle` for. If a process ends
    /// before its record is reached, waits for that fail and do not hang.
    #[doc(alias = "hipIpcOpenEventHandle")]
    pub fn open_event(&self, handle: &IpcHandle) -> Result<Event> {
        self.open_shared_event(handle).map(Event::from_shared)
    }
}

impl Event {
    /// A handle for [`Device::open_event`] in another process, which is good while this event lives.
    /// [`DeviceBuffer::share`] has an example.
    #[doc(alias = "hipIpcGetEventHandle")]
    pub fn share(&self) -> Result<IpcHandle> {
        let shared = self.shared().ok_or_else(|| {
            error!(
                InvalidValue,
                "this event cannot be shared; make it with Device::create_interprocess_event"
            )
        });
        shared?.share()
    }
}
