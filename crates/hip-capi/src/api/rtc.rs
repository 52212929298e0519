//! hipRTC, which AMD's library also exports until HIP 7. It is a compiler, so we forward to an installed one.

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::OnceLock;

use crate::abi::tools::rtc_result::INTERNAL_ERROR;
use crate::entry::export;
use crate::log;
use crate::state::release::release;

const MISSING: &CStr = c"hipRTC is not installed: put ROCm's libhiprtc.so on LD_LIBRARY_PATH";

/// The installed library, which is sought once. The search takes the dynamic loader's lock, which constructors
/// hold while they call this, so no thread waits for another's search.
fn library() -> Option<usize> {
    static HIPRTC: OnceLock<Option<usize>> = OnceLock::new();
    if let Some(&known) = HIPRTC.get() {
        return known;
    }
    let names = [release().major, 6, 7, 5].map(|major| format!("libhiprtc.so.{major}\0"));
    let mut names = names.iter().map(String::as_str).chain(["libhiprtc.so\0"]);
    let found = names.find_map(|name| {
        // SAFETY: the name is terminated, and the library is never closed.
        let library = unsafe { libc::dlopen(name.as_ptr().cast(), libc::RTLD_NOW) };
        (!library.is_null()).then(|| library.expose_provenance())
    });
    if HIPRTC.set(found).is_ok() && found.is_none() && !log::is_silenced() {
        log::write(format_args!("{}", MISSING.to_string_lossy()));
    }
    found
}

/// hipRTC's function of this name.
fn find(name: &str) -> Option<*mut c_void> {
    let library = std::ptr::with_exposed_provenance_mut(library()?);
    // SAFETY: the library is open, and the name is terminated.
    let function = unsafe { libc::dlsym(library, CString::new(name).ok()?.as_ptr()) };
    (!function.is_null()).then_some(function)
}

/// Defines each function with its number of parameters, all of which are integers or pointers.
macro_rules! forward {
    ($result:ty = $otherwise:expr; $($name:ident($($parameter:ident),*);)*) => {$(
        #[export]
        fn $name($($parameter: usize),*) -> $result {
            type Function = extern "C" fn($($parameter: usize),*) -> $result;
            find(stringify!($name)).map_or($otherwise, |function| {
                // SAFETY: hipRTC's function of this name has these parameters and this result.
                let function = unsafe { std::mem::transmute::<*mut c_void, Function>(function) };
                function($($parameter),*)
            })
        }
    )*};
}

forward! { *const c_char = MISSING.as_ptr();
    hiprtcGetErrorString(result);
}

forward! { i32 = INTERNAL_ERROR;
    hiprtcVersion(major, minor);
    hiprtcCreateProgram(program, source, name, count, headers, header_names);
    hiprtcDestroyProgram(program);
    hiprtcAddNameExpression(program, expression);
    hiprtcCompileProgram(program, count, options);
    hiprtcGetLoweredName(program, expression, name);
    hiprtcGetProgramLog(program, log);
    hiprtcGetProgramLogSize(program, size);
    hiprtcGetCode(program, code);
    hiprtcGetCodeSize(program, size);
    hiprtcGetBitcode(program, code);
    hiprtcGetBitcodeSize(program, size);
    hiprtcLinkCreate(count, options, values, link);
    hiprtcLinkAddFile(link, kind, path, count, options, values);
    hiprtcLinkAddData(link, kind, image, size, name, count, options, values);
    hiprtcLinkComplete(link, code, size);
    hiprtcLinkDestroy(link);
}
