//! The typed arguments of a launch from Rust.

use bytemuck::Pod;

use crate::base::{Result, error};
use crate::device::Device;
use crate::kernel::Plan;
use crate::resource::{DeviceBuffer, DeviceView, DeviceViewMut, PinnedBuffer};

/// What can be passed to a kernel: any [`Pod`] value, or a buffer or view for a pointer.
///
/// A `#[repr(C)]` struct is one once it implements `Pod`. A slice or `Vec` of the host's is none.
#[diagnostic::on_unimplemented(
    note = "a kernel takes `Pod` values, buffers and views; `Stream::upload` makes a buffer of a slice"
)]
pub trait Arg: sealed::Bytes {}

pub(crate) mod sealed {
    pub trait Bytes {
        /// The bytes that the kernel gets, and the only device where they mean anything.
        fn bytes(&self) -> (&[u8], Option<&crate::device::Device>);
    }
}

impl<T: sealed::Bytes> Arg for T {}

impl<T: Pod> sealed::Bytes for T {
    fn bytes(&self) -> (&[u8], Option<&Device>) {
        (bytemuck::bytes_of(self), None)
    }
}

impl<T> sealed::Bytes for DeviceBuffer<T> {
    fn bytes(&self) -> (&[u8], Option<&Device>) {
        (self.address_bytes(), Some(self.device()))
    }
}

impl<T> sealed::Bytes for DeviceView<'_, T> {
    fn bytes(&self) -> (&[u8], Option<&Device>) {
        (self.address_bytes(), Some(self.device()))
    }
}

impl<T> sealed::Bytes for DeviceViewMut<'_, T> {
    fn bytes(&self) -> (&[u8], Option<&Device>) {
        (self.address_bytes(), Some(self.device()))
    }
}

impl<T> sealed::Bytes for PinnedBuffer<T> {
    fn bytes(&self) -> (&[u8], Option<&Device>) {
        (self.address_bytes(), None)
    }
}

impl Plan {
    #[inline]
    pub(crate) fn check_typed(&self, arguments: &[&dyn Arg], device: &Device) -> Result<()> {
        if arguments.len() != self.parameters.len() {
            return Err(self.wrong_count(arguments.len()));
        }
        for (index, (argument, parameter)) in arguments.iter().zip(&self.parameters).enumerate() {
            let (bytes, owner) = argument.bytes();
            if bytes.len() != parameter.size as usize {
                return Err(error!(
                    InvalidValue,
                    "{} of kernel {:?} takes {} bytes, and {} were given",
                    self.describe(index),
                    self.kernel.name,
                    parameter.size,
                    bytes.len()
                ));
            }
            if let Some(owner) = owner.filter(|&owner| owner != device)
                && !device
                    .memory()
                    .has_peer_access_at(&owner.memory(), bytemuck::pod_read_unaligned(bytes))?
            {
                return Err(error!(
                    InvalidDevice,
                    "{} of kernel {:?} is a buffer of device {}, which the stream's device \
                     cannot reach; copy it over first, or call enable_peer_access",
                    self.describe(index),
                    self.kernel.name,
                    owner.ordinal()
                ));
            }
        }
        Ok(())
    }
}
