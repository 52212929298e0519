//! Copies to and from the caller's memory that fail with `EFAULT`, as the kernel's do.

use std::io;

use crate::host::{self, require};
use crate::memory::PAGE;

fn check(address: u64, bytes: usize, write: bool) -> io::Result<()> {
    if bytes == 0 {
        return Ok(());
    }
    let last = address
        .checked_add(bytes as u64 - 1)
        .ok_or(host::errno(libc::EFAULT))?;
    let allowed = |page| host::may_access(page * PAGE, write);
    require((address / PAGE..=last / PAGE).all(allowed), libc::EFAULT)
}

/// `T` must be made of integers alone.
pub(crate) fn read<T: Copy>(address: u64, count: usize) -> io::Result<Vec<T>> {
    check(address, count * size_of::<T>(), false)?;
    // SAFETY: the range is readable, and the caller of the ioctl lent it for this.
    let item = |index| unsafe { (address as *const T).add(index).read_unaligned() };
    Ok((0..count).map(item).collect())
}

pub(crate) fn write<T: Copy>(address: u64, items: &[T]) -> io::Result<()> {
    check(address, size_of_val(items), true)?;
    for (index, &item) in items.iter().enumerate() {
        // SAFETY: the range is writable, and the caller of the ioctl lent it for this.
        unsafe { (address as *mut T).add(index).write_unaligned(item) };
    }
    Ok(())
}
