//! The forms in which callers give a kernel its arguments.

use std::ffi::c_void;

use bytemuck::Pod;

use super::Plan;
use super::plan::Parameter;
use crate::error::error;
use crate::{Device, DeviceBuffer, Error, PinnedBuffer, Result};

/// What can be passed to a kernel: any plain value, or a buffer for a pointer.
pub trait Arg: sealed::Bytes {}

mod sealed {
    pub trait Bytes {
        /// The bytes that the kernel gets, and the only device where they mean anything.
        fn bytes(&self) -> (&[u8], Option<&crate::Device>);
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

impl<T> sealed::Bytes for PinnedBuffer<T> {
    fn bytes(&self) -> (&[u8], Option<&Device>) {
        (self.address_bytes(), None)
    }
}

/// A kernel's arguments as C passes them.
#[derive(Debug, Clone, Copy)]
pub enum Arguments<'a> {
    /// An array with a pointer to each argument. It may be null if the kernel takes none.
    Pointers(*const *const c_void),
    /// The arguments, already at the kernel's offsets.
    Packed(&'a [u8]),
}

impl Plan {
    #[inline]
    pub(super) fn check_typed(&self, arguments: &[&dyn Arg], device: &Device) -> Result<()> {
        if arguments.len() != self.parameters.len() {
            return Err(self.wrong_count(arguments.len()));
        }
        for (index, (argument, parameter)) in arguments.iter().zip(&self.parameters).enumerate() {
            let (bytes, home) = argument.bytes();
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
            if let Some(home) = home.filter(|&home| home != device) {
                return Err(error!(
                    InvalidDevice,
                    "{} of kernel {:?} is a buffer of device {}, which the stream's device \
                     cannot reach; copy it over first",
                    self.describe(index),
                    self.kernel.name,
                    home.ordinal()
                ));
            }
        }
        Ok(())
    }

    #[cold]
    pub(super) fn wrong_count(&self, given: usize) -> Error {
        let wanted = self.parameters.len();
        let verdict = if given < wanted {
            "missing"
        } else {
            "one too many"
        };
        error!(
            InvalidValue,
            "kernel {:?} takes {wanted} arguments, and {given} were given: {} is {verdict}",
            self.kernel.name,
            self.describe(given.min(wanted))
        )
    }

    /// Copies each parameter from where `source` says that it is, which must not be null.
    ///
    /// # Safety
    ///
    /// `kernarg` is writable for the kernel's argument size, and each source is readable for its
    /// parameter's size.
    #[inline]
    pub(super) unsafe fn gather(
        &self,
        kernarg: *mut u8,
        source: impl Fn(usize) -> *const u8,
    ) -> Result<()> {
        for (index, &Parameter { offset, size }) in self.parameters.iter().enumerate() {
            let from = source(index);
            if from.is_null() {
                return Err(self.null_argument(index));
            }
            // SAFETY: the loader found each parameter to be in range.
            unsafe {
                let to = kernarg.add(offset as usize);
                match size {
                    4 | 8 => copy_word(to, from, size),
                    _ => to.copy_from_nonoverlapping(from, size as usize),
                }
            }
        }
        Ok(())
    }

    #[cold]
    fn null_argument(&self, index: usize) -> Error {
        let (argument, name) = (self.describe(index), &self.kernel.name);
        error!(
            InvalidValue,
            "the pointer to {argument} of kernel {name:?} is null"
        )
    }
}

/// Copies 4 or 8 bytes, as nearly all arguments have. A call to `memcpy` would cost far more.
///
/// # Safety
///
/// As for [`std::ptr::copy_nonoverlapping`].
#[inline(always)]
pub(super) unsafe fn copy_word(to: *mut u8, from: *const u8, size: u32) {
    // SAFETY: the caller's terms are the same.
    unsafe {
        match size {
            8 => to
                .cast::<u64>()
                .write_unaligned(from.cast::<u64>().read_unaligned()),
            _ => to
                .cast::<u32>()
                .write_unaligned(from.cast::<u32>().read_unaligned()),
        }
    }
}
