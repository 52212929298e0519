//! The audit library of `barehip run`. glibc's loader asks it about every library that a process
//! loads (see `rtld-audit(7)`), and it answers with barehip's wherever AMD's was asked for.
//!
//! It is loaded into every process, so it has no C library, heap or thread-local storage, and
//! does not watch symbols. `cargo xtask dist` links it with the `audit` profile.
//!
//! A name with a version, such as a wheel's `libamdhip64-0f3a9c1e.so.7.2`, gets that release. A plain
//! `libamdhip64.so` gets the first of these: the release that the process has, that of the file if a path is
//! given, that of a loaded hipRTC, that of the file on the asker's run path or in `LD_LIBRARY_PATH`, 7 if
//! that is installed, and 6. `dladdr` and `/proc/self/maps` then give barehip's file, and not the one that
//! was asked for.

#![cfg_attr(not(test), no_std)]

mod elf;
#[cfg(panic = "abort")]
mod freestanding;
mod link_map;
mod names;
mod redirect;
mod static_tls;
mod system;

use core::ffi::{CStr, c_char, c_int, c_long, c_uint};

use link_map::LinkMap;
use redirect::Redirector;
use static_tls::StaticTls;
use system::Environment;

/// This library's file, which lies in the folder of those that it serves.
const OWN_NAME: &[u8] = b"/libbarehip_audit.so";

// From <link.h>.
const LA_SER_ORIG: c_uint = 1;
const LA_ACT_CONSISTENT: c_uint = 0;

struct Auditor {
    redirector: Redirector,
    /// None once the libraries that the program starts with are all loaded.
    static_tls: Option<StaticTls>,
}

/// # Safety
///
/// Only a hook may call this, and once. The loader calls hooks before there is a second thread, or under its lock.
unsafe fn auditor() -> &'static mut Auditor {
    static mut AUDITOR: Auditor = Auditor {
        redirector: Redirector::new(),
        static_tls: None,
    };
    let place = &raw mut AUDITOR;
    // SAFETY: by the condition above, there is no other reference.
    unsafe { &mut *place }
}

/// The library's `DT_INIT`, to which glibc gives the arguments of `main`.
#[unsafe(no_mangle)]
unsafe extern "C" fn barehip_audit_start(_: c_int, _: usize, environment: Environment) {
    // SAFETY: this runs once, before any other hook.
    let auditor = unsafe { auditor() };
    let mut auditors = names::entries(environment.get(b"LD_AUDIT").unwrap_or_default());
    if let Some(folder) = auditors.find_map(|path| path.strip_suffix(OWN_NAME)) {
        auditor.redirector.start(folder, environment);
    }
    auditor.static_tls = Some(StaticTls::new(environment));
}

/// The first version of the interface has all that is used here.
#[unsafe(no_mangle)]
extern "C" fn la_version(_: c_uint) -> c_uint {
    1
}

/// Called with the name that `asker` wants, and then with each path that the loader tries for it.
/// An object's cookie is its link map, since no hook changes it.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(
    name: *const c_char,
    asker: &&LinkMap,
    stage: c_uint,
) -> *const c_char {
    // SAFETY: this is a hook, and the loader's name is terminated.
    let (auditor, text) = unsafe { (auditor(), CStr::from_ptr(name).to_bytes()) };
    let answer = match stage {
        LA_SER_ORIG => auditor.redirector.requested(text, asker),
        _ => auditor.redirector.tried(text, asker),
    };
    answer.map_or(name, |path| path.as_ptr())
}

/// Called for each object once it is mapped, and before any of its code runs.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objopen(object: &LinkMap, _namespace: c_long, _cookie: usize) -> c_uint {
    // SAFETY: this is a hook.
    let auditor = unsafe { auditor() };
    if let Some(static_tls) = &mut auditor.static_tls {
        static_tls.make_room_for(object);
    }
    auditor.redirector.report_if_foreign(object);
    // No binding of a symbol is audited.
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn la_activity(_cookie: usize, activity: c_uint) {
    use core::sync::atomic::{AtomicBool, Ordering};
    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    // At exit this hook is called without the loader's lock, so only the first call touches the auditor.
    // Relaxed: that call comes before there is a second thread.
    if activity == LA_ACT_CONSISTENT && !HAS_STARTED.swap(true, Ordering::Relaxed) {
        // SAFETY: this is a hook.
        unsafe { auditor() }.static_tls = None;
    }
}
