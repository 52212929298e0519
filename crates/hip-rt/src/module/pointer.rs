//! What a kernel's typed function takes for a pointer.

#![allow(private_interfaces, reason = "the trait that has them is sealed")]

use std::fmt;

use bytemuck::Pod;

use super::arg::sealed::Bytes;
use crate::device::Device;
use crate::resource::{DeviceBuffer, DeviceView, DeviceViewMut, Mode, PinnedBuffer, Use, UseRef};

/// What a kernel can take for a `const T *`: a buffer or view of `T`, or `None` for a null pointer.
#[diagnostic::on_unimplemented(
    message = "the kernel takes a `const {T} *` here, and `{Self}` is none",
    note = "pass `&buffer` or a view with elements of that type, or `None`; `cast` changes a view's type"
)]
pub trait Pointer<T>: sealed::Points {}

/// What a kernel can take for a `T *`: an exclusive borrow of a buffer or view of `T`, or `None` for a
/// null pointer.
#[diagnostic::on_unimplemented(
    message = "the kernel takes a `{T} *` here, which it may write, and `{Self}` is none",
    note = "pass `&mut buffer` or a `DeviceViewMut` with elements of that type, or `None`"
)]
pub trait PointerMut<T>: sealed::Points {}

/// The element of a `void *`, for which a buffer of any type will do.
#[derive(Debug)]
pub enum Void {}

/// A pointer as an [`Arg`](crate::Arg), for the functions that `hip-build` generates.
#[derive(Clone, Copy)]
pub struct PointerArg<'a> {
    address: u64,
    device: Option<&'a Device>,
    usage: Option<UseRef<'a>>,
}

impl<'a> PointerArg<'a> {
    const NULL: Self = Self {
        address: 0,
        device: None,
        usage: None,
    };

    /// A pointer through which the kernel only reads.
    #[inline]
    pub fn reading<T>(pointer: &'a impl Pointer<T>) -> Self {
        pointer.pointer(false)
    }

    /// A pointer through which the kernel may write.
    #[inline]
    pub fn writing<T>(pointer: &'a impl PointerMut<T>) -> Self {
        pointer.pointer(true)
    }

    #[inline]
    fn new(memory: &'a impl Bytes, usage: UseRef<'a>) -> Self {
        let (bytes, device) = memory.bytes();
        Self {
            address: bytemuck::pod_read_unaligned(bytes),
            device,
            usage: Some(usage),
        }
    }
}

impl Bytes for PointerArg<'_> {
    #[inline]
    fn bytes(&self) -> (&[u8], Option<&Device>) {
        (bytemuck::bytes_of(&self.address), self.device)
    }

    #[inline(always)]
    fn usage(&self) -> Option<UseRef<'_>> {
        self.usage
    }
}

impl fmt::Debug for PointerArg<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PointerArg({:#x})", self.address)
    }
}

mod sealed {
    pub trait Points {
        fn pointer(&self, writes: bool) -> super::PointerArg<'_>;
    }
}

use sealed::Points;

#[inline]
fn mode(writes: bool) -> Mode {
    if writes { Mode::Write } else { Mode::Read }
}

impl<T> Points for DeviceBuffer<T> {
    #[inline]
    fn pointer(&self, writes: bool) -> PointerArg<'_> {
        PointerArg::new(self, self.used(mode(writes)))
    }
}

impl<T> Points for PinnedBuffer<T> {
    #[inline]
    fn pointer(&self, writes: bool) -> PointerArg<'_> {
        PointerArg::new(self, Use::whole(&self.0.state, mode(writes)))
    }
}

impl<T> Points for DeviceView<'_, T> {
    #[inline]
    fn pointer(&self, writes: bool) -> PointerArg<'_> {
        PointerArg::new(self, self.used(mode(writes)))
    }
}

impl<T> Points for DeviceViewMut<'_, T> {
    #[inline]
    fn pointer(&self, writes: bool) -> PointerArg<'_> {
        self.0.pointer(writes)
    }
}

impl<P: Points> Points for &P {
    #[inline]
    fn pointer(&self, writes: bool) -> PointerArg<'_> {
        (**self).pointer(writes)
    }
}

impl<P: Points> Points for &mut P {
    #[inline]
    fn pointer(&self, writes: bool) -> PointerArg<'_> {
        (**self).pointer(writes)
    }
}

impl<P: Points> Points for Option<P> {
    #[inline]
    fn pointer(&self, writes: bool) -> PointerArg<'_> {
        (self.as_ref()).map_or(PointerArg::NULL, |it| it.pointer(writes))
    }
}

macro_rules! accept {
    ($kind:ident: $($given:ty),*) => {$(
        impl<T: Pod> $kind<T> for $given {}
        impl<T: Pod> $kind<Void> for $given {}
    )*};
}

accept!(Pointer: &DeviceBuffer<T>, &PinnedBuffer<T>, DeviceView<'_, T>, &DeviceView<'_, T>, &DeviceViewMut<'_, T>);
accept!(Pointer: &mut DeviceBuffer<T>, &mut PinnedBuffer<T>, DeviceViewMut<'_, T>, &mut DeviceViewMut<'_, T>);
accept!(PointerMut: &mut DeviceBuffer<T>, &mut PinnedBuffer<T>, DeviceViewMut<'_, T>, &mut DeviceViewMut<'_, T>);

// Each pointer takes only one kind of `Option`, so that a bare `None` needs no type.
impl<T: Pod> Pointer<T> for Option<DeviceView<'_, T>> {}
impl Pointer<Void> for Option<DeviceView<'_, u8>> {}
impl<T: Pod> PointerMut<T> for Option<DeviceViewMut<'_, T>> {}
impl PointerMut<Void> for Option<DeviceViewMut<'_, u8>> {}
