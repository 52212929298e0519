//! Loading rocBLAS, and the functions that this crate calls.

use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;

use hip_capi::interop;
use libloading::Library;

use crate::Error;

/// Those of ROCm 7 and 6.
const FILES: [&str; 2] = ["librocblas.so.5", "librocblas.so.4"];

type Handle = *mut c_void;

/// Each matrix is an address, a type, a leading dimension and a stride.
#[rustfmt::skip]
type GemmStridedBatchedEx = unsafe extern "C" fn(
    handle: Handle, transpose_a: i32, transpose_b: i32, m: i32, n: i32, k: i32,
    alpha: *const c_void,
    a: u64, i32, i32, i64,
    b: u64, i32, i32, i64,
    beta: *const c_void,
    c: u64, i32, i32, i64,
    d: u64, i32, i32, i64,
    batch_count: i32, compute_type: i32, algorithm: i32, solution: i32, flags: u32,
) -> i32;

pub(crate) struct RocBlas {
    pub(crate) create_handle: unsafe extern "C" fn(*mut Handle) -> i32,
    pub(crate) destroy_handle: unsafe extern "C" fn(Handle) -> i32,
    pub(crate) set_stream: unsafe extern "C" fn(Handle, *mut c_void) -> i32,
    pub(crate) set_workspace: unsafe extern "C" fn(Handle, u64, usize) -> i32,
    pub(crate) gemm: GemmStridedBatchedEx,
    status_to_string: extern "C" fn(i32) -> *const c_char,
    pub(crate) file: Library,
}

impl RocBlas {
    /// It is never unloaded, since graphs may hold its kernels.
    pub(crate) fn load() -> Result<&'static Self, Error> {
        static LOADED: OnceLock<RocBlas> = OnceLock::new();
        if let Some(loaded) = LOADED.get() {
            return Ok(loaded);
        }
        interop::check_exports()?;
        let mut failures = Vec::new();
        let file = FILES.into_iter().find_map(|name| {
            // SAFETY: rocBLAS's constructors only register its kernels.
            let opened = unsafe { Library::new(name) };
            opened.map_err(|why| failures.push(why.to_string())).ok()
        });
        let file = file.ok_or_else(|| Error::Load(failures.join("; ")))?;
        // SAFETY: each field has the type that rocBLAS declares for its function.
        let loaded = unsafe {
            Self {
                create_handle: function(&file, "rocblas_create_handle")?,
                destroy_handle: function(&file, "rocblas_destroy_handle")?,
                set_stream: function(&file, "rocblas_set_stream")?,
                set_workspace: function(&file, "rocblas_set_workspace")?,
                gemm: function(&file, "rocblas_gemm_strided_batched_ex")?,
                status_to_string: function(&file, "rocblas_status_to_string")?,
                file,
            }
        };
        Ok(LOADED.get_or_init(|| loaded))
    }

    pub(crate) fn check(&self, status: i32) -> Result<(), Error> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: rocBLAS returns a static string for any number.
        let name = unsafe { CStr::from_ptr((self.status_to_string)(status)) };
        Err(Error::Status(status, name.to_string_lossy().into()))
    }
}

/// # Safety
///
/// `F` is the type of a pointer to the function.
pub(crate) unsafe fn function<F: Copy>(file: &Library, name: &str) -> Result<F, Error> {
    // SAFETY: the caller knows the function's type.
    let symbol = unsafe { file.get::<F>(name.as_bytes()) };
    Ok(*symbol.map_err(|why| Error::Load(why.to_string()))?)
}
