//! The few services of the host that the model is built on.

use std::ffi::{CStr, c_int, c_void};
use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use crate::memory::PAGE;

/// Locks are the standard library's because they keep no global state for `fork` to break.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn errno(code: c_int) -> io::Error {
    io::Error::from_raw_os_error(code)
}

/// Fails with `code` unless `condition` holds.
pub(crate) fn require(condition: bool, code: c_int) -> io::Result<()> {
    if condition { Ok(()) } else { Err(errno(code)) }
}

pub(crate) fn memfd(name: &CStr) -> io::Result<File> {
    // SAFETY: `name` is a terminated string.
    match unsafe { libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING) }
    {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        fd => Ok(unsafe { File::from_raw_fd(fd) }),
    }
}

fn sysconf(name: c_int) -> u64 {
    // SAFETY: no pointers are involved.
    unsafe { libc::sysconf(name) }.max(1).cast_unsigned()
}

pub(crate) fn online_cpus() -> u64 {
    sysconf(libc::_SC_NPROCESSORS_ONLN)
}

pub(crate) fn memory_bytes() -> u64 {
    sysconf(libc::_SC_PHYS_PAGES) * sysconf(libc::_SC_PAGESIZE)
}

pub(crate) fn nanoseconds(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is valid for writing.
    unsafe { libc::clock_gettime(clock, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Whether every page of a range of this process's address space is mapped.
pub(crate) fn is_mapped(address: u64, length: u64) -> bool {
    let start = address & !(PAGE - 1);
    let Some(length) = length.checked_add(address - start) else {
        return false;
    };
    // SAFETY: an asynchronous `msync` only looks the range up.
    unsafe { libc::msync(start as *mut c_void, length as usize, libc::MS_ASYNC) == 0 }
}

/// Whether this process may read, or write, the page that holds `address`.
pub(crate) fn may_access(address: u64, write: bool) -> bool {
    let advice = if write {
        libc::MADV_POPULATE_WRITE
    } else {
        libc::MADV_POPULATE_READ
    };
    // SAFETY: this advice faults pages in, and changes no contents.
    let populate = |length| unsafe {
        libc::madvise((address & !(PAGE - 1)) as *mut c_void, length, advice) == 0
    };
    // An empty range fails only on a kernel too old to know the advice.
    populate(1) || (!populate(0) && is_mapped(address, 1))
}

/// Starts a thread that takes none of the program's signals, as a device would not.
pub(crate) fn spawn(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    // SAFETY: both sets are plain data, filled before they are read, and the caller's mask is
    // put back. The new thread inherits the mask that stands meanwhile.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const all, &raw mut before);
        let thread = std::thread::Builder::new().name(name.into()).spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, std::ptr::null_mut());
        thread
    }
}

/// Writes to standard error without the library's lock, which `fork` may have left taken.
pub(crate) fn write_stderr(text: &str) {
    // SAFETY: the pointer and length are those of `text`.
    unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
}
