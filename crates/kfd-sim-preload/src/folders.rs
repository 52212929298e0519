//! Listings of the topology's folders.
//!
//! Each is a real `DIR` on the root folder, so calls that are not replaced here do no harm.

use std::ffi::{c_char, c_int, c_void};
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};

use libc::{DIR, dirent64};

use crate::model;
use crate::paths::claimed;

struct Listing {
    stream: usize,
    entries: Vec<dirent64>,
    next: usize,
}

static LISTINGS: Mutex<Vec<Listing>> = Mutex::new(Vec::new());
/// Spares other folders the lock, which `fork` could leave taken.
static OPEN: AtomicUsize = AtomicUsize::new(0);

fn listings() -> MutexGuard<'static, Vec<Listing>> {
    LISTINGS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn open(path: &str) -> io::Result<*mut DIR> {
    let model = model()?;
    let entry = |name: String| {
        let is_folder = name.starts_with('.') || model.read_dir(&format!("{path}/{name}")).is_ok();
        dirent64 {
            d_ino: 1,
            d_off: 0,
            d_reclen: size_of::<dirent64>() as u16,
            d_type: if is_folder {
                libc::DT_DIR
            } else {
                libc::DT_REG
            },
            d_name: std::array::from_fn(|at| {
                name.as_bytes().get(at).map_or(0, |&byte| byte as c_char)
            }),
        }
    };
    let entries = [".", ".."]
        .map(String::from)
        .into_iter()
        .chain(model.read_dir(path)?)
        .map(entry)
        .collect();
    // SAFETY: the path is a terminated string.
    let stream = unsafe { libc::opendir(c"/".as_ptr()) };
    if stream.is_null() {
        return Err(io::Error::last_os_error());
    }
    listings().push(Listing {
        stream: stream as usize,
        entries,
        next: 0,
    });
    OPEN.fetch_add(1, SeqCst);
    Ok(stream)
}

fn with_listing<T>(
    stream: *mut DIR,
    action: impl FnOnce(&mut Vec<Listing>, usize) -> T,
) -> Option<T> {
    let mut all = (OPEN.load(SeqCst) > 0).then(listings)?;
    let index = all
        .iter()
        .position(|listing| listing.stream == stream as usize)?;
    Some(action(&mut all, index))
}

fn read(stream: *mut DIR) -> Option<io::Result<*mut dirent64>> {
    with_listing(stream, |all, index| {
        let Listing { entries, next, .. } = &mut all[index];
        *next += 1;
        Ok(entries
            .get_mut(*next - 1)
            .map_or(std::ptr::null_mut(), std::ptr::from_mut))
    })
}

/// Leaves the real stream for the C library to close.
fn forget(stream: *mut DIR) -> Option<io::Result<c_int>> {
    with_listing(stream, |all, index| {
        all.swap_remove(index);
        OPEN.fetch_sub(1, SeqCst);
    });
    None
}

interpose! {
    [opendir](path: *const c_char) -> *mut DIR = claimed(path).map(open);
    [readdir, readdir64](stream: *mut DIR) -> *mut dirent64 = read(stream);
    [closedir](stream: *mut DIR) -> c_int = forget(stream);
}
