//! Calls that name a device, or a file of the topology.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::unix::fs::FileExt;

use kfd_ioctl::Driver;
use kfd_sim::SoftwareGpu;

use crate::model;

/// The path, if it is the model's to answer for.
///
/// # Safety
///
/// `path` is null or a terminated string that outlives the result.
pub(crate) unsafe fn claimed<'a>(path: *const c_char) -> Option<&'a str> {
    // SAFETY: passed on to the caller.
    let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?;
    path.to_str()
        .ok()
        .filter(|path| SoftwareGpu::claims_path(path))
}

fn is_device(path: &str) -> bool {
    path.starts_with("/dev/")
}

fn open_file(path: &str, flags: c_int) -> io::Result<File> {
    // SAFETY: each descriptor is new, so nothing else owns it; `fcntl` takes no pointers here.
    unsafe {
        let file = if is_device(path) {
            File::from_raw_fd(model()?.open(path)?)
        } else if flags & (libc::O_ACCMODE | libc::O_DIRECTORY) == libc::O_RDONLY
            && model()?.read_dir(path).is_ok()
        {
            // A folder can be held open, but is only listed by its path. Reads of this fail.
            File::options().write(true).open("/dev/null")?
        } else {
            let text = model()?.read_to_string(path)?;
            if flags & libc::O_ACCMODE != libc::O_RDONLY {
                return Err(io::Error::from_raw_os_error(libc::EACCES));
            }
            let file = match libc::memfd_create(c"kfd-sim topology".as_ptr(), libc::MFD_CLOEXEC) {
                -1 => return Err(io::Error::last_os_error()),
                fd => File::from_raw_fd(fd),
            };
            file.write_all_at(text.as_bytes(), 0)?;
            file
        };
        if flags & libc::O_CLOEXEC == 0 {
            libc::fcntl(file.as_raw_fd(), libc::F_SETFD, 0);
        }
        Ok(file)
    }
}

fn open_fd(path: &str, flags: c_int) -> io::Result<c_int> {
    open_file(path, flags).map(File::into_raw_fd)
}

/// # Safety
///
/// `mode` is a terminated string.
unsafe fn open_stream(path: &str, mode: *const c_char) -> io::Result<*mut libc::FILE> {
    // SAFETY: passed on to the caller.
    let letters = unsafe { CStr::from_ptr(mode) }.to_bytes();
    let reads_only = letters.starts_with(b"r") && !letters.contains(&b'+');
    let file = open_file(
        path,
        libc::O_CLOEXEC
            | if reads_only {
                libc::O_RDONLY
            } else {
                libc::O_RDWR
            },
    )?;
    // SAFETY: as above; the stream takes the descriptor over.
    let stream = unsafe { libc::fdopen(file.as_raw_fd(), mode) };
    if stream.is_null() {
        return Err(io::Error::last_os_error());
    }
    let _ = file.into_raw_fd();
    Ok(stream)
}

/// Debian's `video`, which owns every path here.
const GROUP: u32 = 44;

/// The type and permissions of a path.
fn file_mode(path: &str) -> io::Result<u32> {
    if model()?.read_dir(path).is_ok() {
        return Ok(libc::S_IFDIR | 0o555);
    }
    match open_file(path, libc::O_CLOEXEC) {
        Ok(_) if is_device(path) => Ok(libc::S_IFCHR | 0o666),
        Ok(_) => Ok(libc::S_IFREG | 0o444),
        // Only its group may open it, and this process is not in that.
        Err(error) if error.raw_os_error() == Some(libc::EACCES) => Ok(libc::S_IFCHR | 0o660),
        Err(error) => Err(error),
    }
}

fn check_access(path: &str, wanted: c_int) -> io::Result<c_int> {
    match wanted.cast_unsigned() & !file_mode(path)? & 0o7 {
        0 => Ok(0),
        _ => Err(io::Error::from_raw_os_error(libc::EACCES)),
    }
}

/// # Safety
///
/// `status` is valid for writing.
unsafe fn describe(path: &str, status: *mut libc::stat64) -> io::Result<c_int> {
    let mode = file_mode(path)?;
    // SAFETY: passed on to the caller; the struct is all integers.
    unsafe {
        status.write_bytes(0, 1);
        ((*status).st_mode, (*status).st_nlink, (*status).st_gid) = (mode, 1, GROUP);
    }
    Ok(0)
}

/// # Safety
///
/// `status` is valid for writing.
unsafe fn describe_extended(path: &str, status: *mut libc::statx) -> io::Result<c_int> {
    let mode = file_mode(path)?;
    // SAFETY: passed on to the caller; the struct is all integers.
    unsafe {
        status.write_bytes(0, 1);
        ((*status).stx_mask, (*status).stx_mode, (*status).stx_nlink) =
            (libc::STATX_BASIC_STATS, mode as u16, 1);
        (*status).stx_gid = GROUP;
    }
    Ok(0)
}

interpose! {
    [open, open64](path: *const c_char, flags: c_int, mode: c_uint) -> c_int =
        claimed(path).map(|path| open_fd(path, flags));
    [__open_2, __open64_2](path: *const c_char, flags: c_int) -> c_int =
        claimed(path).map(|path| open_fd(path, flags));
    [openat, openat64](folder: c_int, path: *const c_char, flags: c_int, mode: c_uint) -> c_int =
        claimed(path).map(|path| open_fd(path, flags));
    [fopen, fopen64](path: *const c_char, mode: *const c_char) -> *mut libc::FILE =
        claimed(path).map(|path| open_stream(path, mode));
    [access](path: *const c_char, wanted: c_int) -> c_int =
        claimed(path).map(|path| check_access(path, wanted));
    [faccessat](folder: c_int, path: *const c_char, wanted: c_int, flags: c_int) -> c_int =
        claimed(path).map(|path| check_access(path, wanted));
    [stat, stat64, lstat, lstat64](path: *const c_char, status: *mut libc::stat64) -> c_int =
        claimed(path).map(|path| describe(path, status));
    [statx](folder: c_int, path: *const c_char, flags: c_int, mask: c_uint, status: *mut libc::statx) -> c_int =
        claimed(path).map(|path| describe_extended(path, status));
}
