//! C's pointers.

use std::ffi::c_void;
use std::ptr::NonNull;

use crate::abi::Status;
use crate::failure::{Failure, Result, failure};

/// Where the caller wants a result, or null.
#[repr(transparent)]
pub(crate) struct Out<T>(Option<NonNull<T>>);

/// An [`Out`] that is not null.
pub(crate) struct Place<T>(NonNull<T>);

/// Where an attribute's value goes. The attribute gives its type.
pub(crate) type Value = Place<c_void>;

impl<T> Out<T> {
    pub(crate) fn required(self) -> Result<Place<T>> {
        required(self.wanted(), "the place for the result")
    }

    pub(crate) fn wanted(self) -> Option<Place<T>> {
        self.0.map(Place)
    }

    pub(crate) fn set(self, value: T) -> Result {
        self.required()?.set(value)
    }

    pub(crate) fn set_if_wanted(self, value: T) {
        self.wanted().inspect(|place| place.write(value));
    }
}

impl<T> Place<T> {
    pub(crate) fn write(&self, value: T) {
        // SAFETY: by HSA's contract the caller has room for the result there.
        unsafe { self.0.write_unaligned(value) };
    }

    pub(crate) fn set(&self, value: T) -> Result {
        self.write(value);
        Ok(())
    }
}

impl Value {
    /// `value` has the type that HSA's headers give the attribute.
    pub(crate) fn put<V>(&self, value: V) -> Result {
        Place(self.0.cast()).set(value)
    }

    /// Writes `size` bytes: the text, cut to fit, and then at least one zero.
    pub(crate) fn put_text(&self, text: &str, size: usize) -> Result {
        let mut bytes = vec![0; size];
        let length = text.len().min(size - 1);
        bytes[..length].copy_from_slice(&text.as_bytes()[..length]);
        // SAFETY: by HSA's contract the caller has room for that many.
        unsafe { bytes.as_ptr().copy_to(self.0.as_ptr().cast(), size) };
        Ok(())
    }
}

/// The first of some values that the caller gives, or null.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct List<T>(Option<NonNull<T>>);

impl<T> List<T> {
    pub(crate) fn is_null(&self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn items(&self, count: usize, what: &str) -> Result<&[T]> {
        if count == 0 {
            return Ok(&[]);
        }
        // SAFETY: by HSA's contract the caller has that many there, throughout the call.
        Ok(unsafe { std::slice::from_raw_parts(required(self.0, what)?.as_ptr(), count) })
    }

    /// As [`items`](Self::items), where an empty list must be null.
    pub(crate) fn exactly(&self, count: usize, what: &str) -> Result<&[T]> {
        match count == 0 && !self.is_null() {
            true => Err(failure!(
                INVALID_ARGUMENT,
                "{what} is given, with a count of 0"
            )),
            false => self.items(count, what),
        }
    }
}

pub(crate) fn required<T>(pointer: Option<T>, what: &str) -> Result<T> {
    pointer.ok_or_else(|| failure!(INVALID_ARGUMENT, "{what} is null"))
}

/// An address or a size that may not be zero.
pub(crate) fn nonzero<T: Default + PartialEq>(number: T, what: &str) -> Result<T> {
    match number == T::default() {
        true => Err(failure!(INVALID_ARGUMENT, "{what} is zero")),
        false => Ok(number),
    }
}

pub(crate) fn unknown_attribute(attribute: u32) -> Result {
    Err(failure!(
        INVALID_ARGUMENT,
        "{attribute:#x} is no attribute of that"
    ))
}

/// A callback of an iteration, which gets a handle and the caller's own word.
pub(crate) type Visitor = Option<extern "C" fn(u64, usize) -> Status>;

/// Calls `visitor` with each handle, until it gives another status than success.
pub(crate) fn visit(
    handles: impl IntoIterator<Item = u64>,
    visitor: Visitor,
    data: usize,
) -> Result {
    let visitor = required(visitor, "the callback")?;
    (handles.into_iter()).try_for_each(|handle| match visitor(handle, data) {
        Status::SUCCESS => Ok(()),
        status => Err(Failure {
            status,
            message: None,
        }),
    })
}
