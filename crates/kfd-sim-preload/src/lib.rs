//! Puts the software GPU under any program, with `LD_PRELOAD`.
//!
//! It answers for `/dev/kfd`, the render nodes and the driver's topology, and passes all else to
//! the C library. The model starts when the program first touches one of those, as
//! [`SoftwareGpu::from_env`] describes it.
//!
//! `open` and `ioctl` are variadic in C. On the 64-bit ABIs of Linux, an integer or pointer
//! arrives in the same register either way, so they are defined here with fixed arguments.

/// The definition that this library's own hides, as a function pointer of the given type.
macro_rules! next {
    ($name:ident: $type:ty) => {{
        use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
        // No lock, so that signal handlers and forked children may come here. Racers store the same.
        static ADDRESS: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
        if ADDRESS.load(Relaxed).is_null() {
            let name = concat!(stringify!($name), "\0");
            ADDRESS.store(libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()), Relaxed);
        }
        std::mem::transmute::<*mut c_void, Option<$type>>(ADDRESS.load(Relaxed))
    }};
}

/// Defines C functions that return what `$answer` gives, or if it is `None` pass the call on.
macro_rules! interpose {
    ($([$($name:ident),+] $parameters:tt -> $result:ty = $answer:expr;)*) => {
        $($(interpose!(@one $name $parameters -> $result = $answer);)+)*
    };
    (@one $name:ident ($($parameter:ident: $type:ty),*) -> $result:ty = $answer:expr) => {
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
                    None => match next!($name: unsafe extern "C" fn($($type),*) -> $result) {
                        Some(next) => next($($parameter),*),
                        None => crate::to_c(Err(std::io::Error::from_raw_os_error(libc::ENOSYS))),
                    },
                }
            }
        }
    };
}

mod devices;
mod folders;
mod paths;

use std::ffi::{c_int, c_void};
use std::io::{self, Write};
use std::sync::OnceLock;

use kfd_sim::SoftwareGpu;

/// Never dropped: the model's threads simply end with the process.
static MODEL: OnceLock<Option<SoftwareGpu>> = OnceLock::new();

/// The model, started if need be. With a bad configuration, there is no device.
fn model() -> io::Result<&'static SoftwareGpu> {
    let start = || {
        SoftwareGpu::from_env()
            .inspect_err(|error| drop(writeln!(io::stderr(), "kfd-sim: {error}")))
            .ok()
    };
    MODEL
        .get_or_init(start)
        .as_ref()
        .ok_or(io::Error::from_raw_os_error(libc::ENODEV))
}

/// A C function's way of saying that it failed.
trait Failure {
    const FAILURE: Self;
}

impl Failure for c_int {
    const FAILURE: Self = -1;
}

impl Failure for i64 {
    const FAILURE: Self = -1;
}

impl Failure for *mut c_void {
    const FAILURE: Self = libc::MAP_FAILED;
}

macro_rules! null_is_failure {
    ($($type:ty),*) => {$(impl Failure for *mut $type { const FAILURE: Self = std::ptr::null_mut(); })*};
}
null_is_failure!(libc::FILE, libc::DIR, libc::dirent64);

fn to_c<T: Failure>(result: io::Result<T>) -> T {
    result.unwrap_or_else(|error| {
        // SAFETY: the C library gives each thread a valid `errno`.
        unsafe { *libc::__errno_location() = error.raw_os_error().unwrap_or(libc::EIO) };
        T::FAILURE
    })
}
