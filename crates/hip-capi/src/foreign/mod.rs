//! Pointer arguments. Only C makes values of these types, and by HIP's contract each is null or
//! valid, which is why their methods are safe.

mod flags;

use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::ptr::NonNull;

use parking_lot::Mutex;

use crate::failure::{Result, failure, invalid_value};
pub(crate) use flags::{check_flags, check_no_flags, choose};

/// Where a function puts a result.
#[repr(transparent)]
pub(crate) struct Out<T>(*mut T);

/// An [`Out`] that is not null.
pub(crate) struct Place<T>(NonNull<T>);

impl<T> Out<T> {
    /// Checks that the pointer is not null. Call this before work whose result would otherwise be lost.
    #[inline]
    pub(crate) fn required(self) -> Result<Place<T>> {
        let place = NonNull::new(self.0).map(Place);
        place.ok_or_else(|| failure!(INVALID_VALUE, "the pointer for its result is null"))
    }

    #[inline]
    pub(crate) fn set(self, value: T) -> Result {
        self.required()?.set(value)
    }

    pub(crate) fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// For a result that callers may leave out.
    pub(crate) fn set_if_wanted(self, value: T) {
        if let Some(place) = NonNull::new(self.0) {
            Place(place).write(value);
        }
    }
}

impl<T> Place<T> {
    #[inline]
    pub(crate) fn write(&self, value: T) {
        // SAFETY: the C caller gave us this place for a `T`.
        unsafe { self.0.write_unaligned(value) };
    }

    /// # Safety
    ///
    /// The C caller gave us room for a `U` here.
    pub(crate) unsafe fn cast<U>(self) -> Place<U> {
        Place(self.0.cast())
    }

    /// Writes a function's last result.
    #[inline]
    pub(crate) fn set(self, value: T) -> Result {
        self.write(value);
        Ok(())
    }
}

impl Out<u8> {
    /// Writes as much of `text` as fits in `size` bytes, with its terminator. Returns whether all did.
    pub(crate) fn set_text(self, size: i32, text: &str) -> Result<bool> {
        let place = self.required()?.0.as_ptr();
        let Ok(size @ 1..) = usize::try_from(size) else {
            return invalid_value!("a buffer of {size} bytes holds no text");
        };
        let length = text.len().min(size - 1);
        // SAFETY: the C caller gave us `size` bytes.
        unsafe {
            place.copy_from_nonoverlapping(text.as_ptr(), length);
            place.add(length).write(0);
        }
        Ok(length == text.len())
    }
}

/// A terminated string.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Text(*const c_char);

impl Text {
    /// The string, which C keeps for the call. Registered names stay until they are unregistered.
    pub(crate) fn get(&self, what: &str) -> Result<&CStr> {
        if self.0.is_null() {
            return invalid_value!("the {what} is null");
        }
        // SAFETY: the C caller gave us a terminated string.
        Ok(unsafe { CStr::from_ptr(self.0) })
    }

    /// The name of something to look up, which must not be empty.
    pub(crate) fn name(&self) -> Result<Cow<'_, str>> {
        match self.get("name")? {
            name if name.is_empty() => invalid_value!("the name is empty"),
            name => Ok(name.to_string_lossy()),
        }
    }
}

/// An array whose length is another argument.
#[repr(transparent)]
pub(crate) struct List<T>(*const T);

impl<T> List<T> {
    /// # Safety
    ///
    /// `start` is a member of a struct that C gave us, and the result is given the length that belongs to it.
    pub(crate) unsafe fn of_member(start: *const T) -> Self {
        Self(start)
    }

    pub(crate) fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub(crate) fn get(&self, length: usize, what: &str) -> Result<&[T]> {
        if self.is_null() || !self.0.is_aligned() || length > isize::MAX as usize / size_of::<T>() {
            return invalid_value!("the list of {length} {what} is null, misaligned or too long");
        }
        // SAFETY: the list is aligned and not null, and so by HIP's contract has `length` elements.
        Ok(unsafe { std::slice::from_raw_parts(self.0, length) })
    }

    /// For a list that may be null when it is empty.
    pub(crate) fn or_empty(&self, length: usize, what: &str) -> Result<&[T]> {
        match length {
            0 => Ok(&[]),
            _ => self.get(length, what),
        }
    }

    pub(crate) fn at_least_one(&self, length: usize, what: &str) -> Result<&[T]> {
        match length {
            0 => invalid_value!("the list of {what} is empty"),
            _ => self.get(length, what),
        }
    }
}

/// Our copy of a list, which C is given a pointer to and may write through.
pub(crate) struct LentList<T>(Mutex<Box<[T]>>);

impl<T: Copy> LentList<T> {
    pub(crate) fn new(items: &[T]) -> Self {
        Self(Mutex::new(items.into()))
    }

    /// Its start, which is null if it is empty, and its length. The start lasts as long as the list.
    pub(crate) fn parts(&self) -> (*mut T, usize) {
        match &mut **self.0.lock() {
            [] => (std::ptr::null_mut(), 0),
            items => (items.as_mut_ptr(), items.len()),
        }
    }
}

/// What a pointer that must not be null leads to.
pub(crate) fn required<T>(pointer: Option<T>, what: &str) -> Result<T> {
    pointer.ok_or_else(|| failure!(INVALID_VALUE, "the pointer to {what} is null"))
}

/// A count as C's `int`, which stops at its largest value.
pub(crate) fn int(value: impl TryInto<i32>) -> i32 {
    value.try_into().unwrap_or(i32::MAX)
}
