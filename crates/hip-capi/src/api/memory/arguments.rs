//! Arguments that the functions for pools, managed and virtual memory have in common.

use std::ffi::c_void;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;

use hip_rt::Device;
use hip_rt::raw::Access;

use crate::abi::HipError;
use crate::abi::memory::{Location, access, only_choice};
use crate::failure::{Result, invalid_value};
use crate::foreign::{choose, required};
use crate::state::process::device;

/// No program's data lies below this address, nor at a negative one.
const LOWEST_POINTER: isize = 0x40_0000;

/// A pointer to a value whose type another argument decides. Only C makes one.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Untyped(Option<NonNull<c_void>>);

impl Untyped {
    fn typed<T>(self) -> Result<NonNull<T>> {
        required(self.0.map(NonNull::cast), "the value")
    }

    pub(crate) fn check(self) -> Result {
        self.check_as("the value")
    }

    /// Refuses null, and calls it the pointer to `what`.
    pub(crate) fn check_as(self, what: &str) -> Result {
        required(self.0, what).map(drop)
    }

    pub(crate) fn get<T: Copy>(self) -> Result<T> {
        // SAFETY: the C caller gave us a value of the type that its other arguments call for.
        Ok(unsafe { self.typed()?.read_unaligned() })
    }

    pub(crate) fn set<T>(self, value: T) -> Result {
        self.set_element(0, value)
    }

    pub(crate) fn set_element<T>(self, index: usize, value: T) -> Result {
        // SAFETY: the C caller gave us room for what its other arguments call for.
        unsafe { self.typed::<T>()?.add(index).write_unaligned(value) };
        Ok(())
    }

    /// A file descriptor, in the pointer itself or behind it: HIP's releases and functions differ.
    pub(crate) fn descriptor(&self) -> Result<BorrowedFd<'_>> {
        let number = match self.typed::<u8>()?.addr().get().cast_signed() {
            number @ ..LOWEST_POINTER => number as i32,
            // An export writes an `int`. If that went into a wider variable, the upper half is whatever it was.
            number if is_open(number as i32) => number as i32,
            _ => self.get()?,
        };
        // SAFETY: the C caller keeps the descriptor open for the call, within which `self` lives.
        unsafe { borrow_descriptor(number) }
    }
}

fn is_open(number: i32) -> bool {
    // SAFETY: this request takes no pointer, and any number will do.
    unsafe { libc::fcntl(number, libc::F_GETFD) >= 0 }
}

/// # Safety
///
/// Nothing closes the descriptor during `'a`.
pub(crate) unsafe fn borrow_descriptor<'a>(number: i32) -> Result<BorrowedFd<'a>> {
    match number {
        // SAFETY: the number is not -1, and only goes to system calls, which refuse one that is not open.
        0.. => Ok(unsafe { BorrowedFd::borrow_raw(number) }),
        _ => invalid_value!("{number} is no file descriptor"),
    }
}

/// The device that a location names. As in ROCm, an unknown one is an invalid value.
pub(crate) fn device_at(location: Location) -> Result<&'static Device> {
    match location.kind {
        only_choice::LOCATION_DEVICE => device(location.id)
            .map_err(|f| f.recode(HipError::INVALID_DEVICE, HipError::INVALID_VALUE)),
        kind => invalid_value!("a location of type {kind} is no device"),
    }
}

pub(crate) fn access_of(flags: u32) -> Result<Access> {
    let choices = [
        (access::NONE, Access::None),
        (access::READ, Access::Read),
        (access::READ_WRITE, Access::ReadWrite),
    ];
    choose(flags, "hipMemAccessFlags", &choices)
}
