//! The typed arguments of a launch from Rust.

#![allow(private_interfaces, reason = "the trait that has them is sealed")]

use std::sync::Arc;

use bytemuck::Pod;

use crate::base::{Result, error};
use crate::device::Device;
use crate::kernel::Plan;
use crate::resource::{DeviceBuffer, DeviceView, DeviceViewMut, Mode, PinnedBuffer, Use, UseRef};

/// What can be passed to a kernel: any [`Pod`] value, a buffer or view for a pointer, or a texture or surface.
///
/// A `#[repr(C)]` struct is one once it implements `Pod`. A slice or `Vec` of the host's is none.
///
/// | Argument | For the [order between streams](crate::Stream), the kernel |
/// |---|---|
/// | [`DeviceView`], [`Texture`](crate::Texture) | Reads it |
/// | [`DeviceViewMut`], [`Surface`](crate::Surface) | Writes it |
/// | [`DeviceBuffer`] | Writes it, since `&` and `&mut` look the same here. Pass `&buffer.view()` to let readers overlap. |
/// | [`PinnedBuffer`] | Is not ordered by it, so that it can hold flags for the host and other kernels |
/// | [Coherent memory](Device::allocate_in), or an [unordered](DeviceView::unordered) view | Is not ordered by it either |
/// | [`PointerArg`](crate::PointerArg) | Does what its signature says |
#[diagnostic::on_unimplemented(
    note = "a kernel takes `Pod` values, buffers and views; `Stream::upload` makes a buffer of a slice"
)]
pub trait Arg: sealed::Bytes {}

pub(crate) mod sealed {
    use std::mem::MaybeUninit;
    use std::ptr::NonNull;

    use crate::device::Device;
    use crate::resource::{LogPlace, UseRef};

    pub trait Bytes {
        /// The bytes that the kernel gets, and the only device where they mean anything.
        fn bytes(&self) -> (&[u8], Option<&Device>);

        /// What the kernel does with the buffer that those point to.
        #[inline(always)]
        fn usage(&self) -> Option<UseRef<'_>> {
            None
        }

        /// Where its bytes lie, if there are `size` of them and they are `device`'s own. It then also
        /// writes where the fast path logs its use.
        #[inline(always)]
        fn prepare<'a>(
            &'a self,
            size: u32,
            device: &Device,
            place: &mut MaybeUninit<Option<LogPlace<'a>>>,
        ) -> Option<NonNull<u8>> {
            let (bytes, owner) = self.bytes();
            place.write(
                self.usage()
                    .and_then(|it| it.buffer.history.place_for(it.access)),
            );
            (bytes.len() == size as usize && owner.is_none_or(|owner| owner == device))
                .then_some(NonNull::from(bytes).cast())
        }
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

    #[inline(always)]
    fn usage(&self) -> Option<UseRef<'_>> {
        Some(self.used(Mode::Write))
    }
}

impl<T> sealed::Bytes for DeviceView<'_, T> {
    fn bytes(&self) -> (&[u8], Option<&Device>) {
        (self.address_bytes(), Some(self.device()))
    }

    #[inline(always)]
    fn usage(&self) -> Option<UseRef<'_>> {
        Some(self.used(Mode::Read))
    }
}

impl<T> sealed::Bytes for DeviceViewMut<'_, T> {
    fn bytes(&self) -> (&[u8], Option<&Device>) {
        self.0.bytes()
    }

    #[inline(always)]
    fn usage(&self) -> Option<UseRef<'_>> {
        Some(self.0.used(Mode::Write))
    }
}

impl<T> sealed::Bytes for PinnedBuffer<T> {
    fn bytes(&self) -> (&[u8], Option<&Device>) {
        (self.address_bytes(), None)
    }

    #[inline(always)]
    fn usage(&self) -> Option<UseRef<'_>> {
        Some(Use::whole(&self.0.state, Mode::Unordered))
    }
}

/// Whether `device`'s kernels can use the memory at `address`, which is another device's.
#[cold]
fn reaches(device: &Device, owner: &Device, address: u64) -> Result<bool> {
    if !Arc::ptr_eq(&device.runtime.0, &owner.runtime.0) {
        return Ok(false);
    }
    let pool = owner.allocator().pool_at(address)?;
    Ok(pool.is_some_and(|pool| pool.has_peer(device.ordinal()))
        || (device.memory()).has_peer_access_at(&owner.memory(), address)?)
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
                && !reaches(device, owner, bytemuck::pod_read_unaligned(bytes))?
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
