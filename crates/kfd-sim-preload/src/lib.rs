//! Puts the software GPU under any program, with `LD_PRELOAD`.
//!
//! It answers for `/dev/kfd`, the render nodes and the GPUs' part of `/sys`, and passes all else to
//! the C library. The model starts when the program first touches one of those, as
//! [`kfd_sim::raw::start_for_program`] describes it.
//!
//! `open`, `ioctl` and `syscall` are variadic in C. On the 64-bit ABIs of Linux, an integer or pointer
//! arrives in the same place either way, so they are defined here with fixed arguments.
//!
//! It creates no files but the record and the findings. It sees only calls through the C library, by absolute path or
//! from one of its own folders that is open, and `chdir` cannot enter those. Open MPI and UCX may overwrite `mmap`.

/// Defines C functions that return what `$answer` gives, or if it is `None` pass the call on.
/// Each has a module of its name, whose `next` is the definition that it hides.
macro_rules! interpose {
    ($([$($name:ident),+] $parameters:tt -> $result:ty = $answer:expr;)*) => {
        $($(interpose!(@one $name $parameters -> $result = $answer);)+)*
    };
    (@one $name:ident ($($parameter:ident: $type:ty),*) -> $result:ty = $answer:expr) => {
        mod $name {
            #[allow(unused_imports)]
            use super::*;

            static NEXT: crate::NextSymbol = crate::NextSymbol::new(concat!(stringify!($name), "\0"));

            /// Looks the symbol up when the library loads. `dlsym` takes the dynamic loader's lock, and
            /// later on a thread could hold that lock while it waits for the caller.
            #[used]
            #[unsafe(link_section = ".init_array")]
            static AT_LOAD: extern "C" fn() = {
                extern "C" fn look_up() {
                    NEXT.address();
                }
                look_up
            };

            /// # Safety
            ///
            /// The arguments meet the requirements in the manual page of this C function.
            pub(super) unsafe fn next($($parameter: $type),*) -> $result {
                type Function = unsafe extern "C" fn($($type),*) -> $result;
                // SAFETY: the address is null or that of a C function with this signature, and the caller
                // supplies arguments that are valid for it.
                unsafe {
                    match std::mem::transmute::<*mut std::ffi::c_void, Option<Function>>(NEXT.address()) {
                        Some(next) => next($($parameter),*),
                        None => crate::to_c(Err(crate::errno(libc::ENOSYS))),
                    }
                }
            }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> $result {
            // SAFETY: the caller keeps the contract of the C function of this name, whose
            // signature this is.
            unsafe {
                let errno = *libc::__errno_location();
                let answer: Option<std::io::Result<$result>> = $answer;
                *libc::__errno_location() = errno;
                match answer {
                    Some(answer) => crate::to_c(answer),
                    None => $name::next($($parameter),*),
                }
            }
        }
    };
}

/// As [`interpose`], for functions that name a file. `$answer` is for a file of the model's. The
/// host answers for any other, by its own path if the model's links led there.
macro_rules! interpose_paths {
    ($([$($name:ident),+] $parameters:tt -> $result:ty =
        $path:ident in $place:expr => |$found:pat_param| $answer:expr;)*) => {
        $($(interpose_paths!(@one $name $parameters -> $result = $path in $place => |$found| $answer);)+)*
    };
    (@one $name:ident ($($parameter:ident: $type:ty),*) -> $result:ty =
        $path:ident in $place:expr => |$found:pat_param| $answer:expr) => {
        interpose!(@one $name ($($parameter: $type),*) -> $result =
            $place.route($path).map(|route| match route? {
                crate::route::Route::Model($found) => $answer,
                crate::route::Route::Host(moved) => {
                    let $path = moved.as_ptr();
                    crate::from_c($name::next($($parameter),*))
                }
            })
        );
    };
}

mod descriptors;
mod devices;
mod folders;
mod paths;
mod route;
mod searches;
mod status;

use std::ffi::{c_char, c_int, c_void};
use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use kfd_sim::SoftwareGpu;

/// Never dropped: the model's threads simply end with the process.
static MODEL: OnceLock<Option<SoftwareGpu>> = OnceLock::new();

/// The model, started if need be. With a bad configuration, there is no device.
fn model() -> io::Result<&'static SoftwareGpu> {
    let start = || {
        kfd_sim::raw::start_for_program()
            .inspect_err(|error| drop(writeln!(io::stderr(), "kfd-sim: {error}")))
            .ok()
    };
    MODEL.get_or_init(start).as_ref().ok_or(errno(libc::ENODEV))
}

fn errno(code: c_int) -> io::Error {
    io::Error::from_raw_os_error(code)
}

/// The next definition of a symbol that this library interposes, as `RTLD_NEXT` finds it.
struct NextSymbol {
    /// Ends with a zero.
    name: &'static str,
    address: AtomicPtr<c_void>,
}

impl NextSymbol {
    /// `__xstat` and its kin are kept for old programs, and only found by these versions.
    const OLD_VERSIONS: [&std::ffi::CStr; 3] = [c"GLIBC_2.2.5", c"GLIBC_2.4", c"GLIBC_2.17"];

    const fn new(name: &'static str) -> Self {
        let address = AtomicPtr::new(std::ptr::null_mut());
        Self { name, address }
    }

    fn address(&self) -> *mut c_void {
        // Relaxed: racing threads store the same address. No lock, so signal handlers and forked children
        // may come here.
        let mut address = self.address.load(Relaxed);
        if address.is_null() {
            let name = self.name.as_ptr().cast();
            // SAFETY: the strings are terminated.
            unsafe {
                address = libc::dlsym(libc::RTLD_NEXT, name);
                for version in Self::OLD_VERSIONS {
                    if address.is_null() {
                        address = libc::dlvsym(libc::RTLD_NEXT, name, version.as_ptr());
                        libc::dlerror();
                    }
                }
            }
            self.address.store(address, Relaxed);
        }
        address
    }
}

/// A C function's way of saying that it failed.
trait Failure: PartialEq {
    const FAILURE: Self;
}

impl Failure for c_int {
    const FAILURE: Self = -1;
}

impl Failure for i64 {
    const FAILURE: Self = -1;
}

impl Failure for isize {
    const FAILURE: Self = -1;
}

impl Failure for () {
    const FAILURE: Self = ();
}

impl Failure for *mut c_void {
    const FAILURE: Self = libc::MAP_FAILED;
}

macro_rules! null_is_failure {
    ($($type:ty),*) => {$(impl Failure for *mut $type { const FAILURE: Self = std::ptr::null_mut(); })*};
}
null_is_failure!(libc::FILE, libc::DIR, libc::dirent64, c_char);

fn to_c<T: Failure>(result: io::Result<T>) -> T {
    result.unwrap_or_else(|error| {
        // SAFETY: the C library gives each thread a valid `errno`.
        unsafe { *libc::__errno_location() = error.raw_os_error().unwrap_or(libc::EIO) };
        T::FAILURE
    })
}

fn from_c<T: Failure>(result: T) -> io::Result<T> {
    match result == T::FAILURE {
        true => Err(io::Error::last_os_error()),
        false => Ok(result),
    }
}
