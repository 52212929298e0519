//! rocBLAS on hip-rt's buffers and streams.
//!
//! ```no_run
//! use hip_blas::{Blas, Gemm};
//!
//! let stream = hip_blas::runtime()?.device(0)?.default_stream();
//! let blas = Blas::new(&stream)?;
//! let (a, b) = (stream.upload(&[1.0f32, 2.0, 3.0, 4.0])?, stream.upload(&[10.0, 1.0])?);
//! let mut c = stream.allocate(2)?;
//! blas.gemm(Gemm::new(2, 1, 2), &a, &b, &mut c)?;
//! assert_eq!(stream.download(&c)?, [12.0, 34.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! rocBLAS 4 or 5 is loaded at run time, so nothing of ROCm is needed to build. Its HIP calls must come to
//! this program's runtime, which takes two things:
//!
//! - The program's `build.rs` prints `cargo::rustc-link-arg=-rdynamic`.
//! - The program uses [`runtime`] in place of `Runtime::open`. `barehip run --sim` gives that a software GPU.
//!
//! A call is ordered against other streams by its buffers, as a launch is, and a capture can hold it.
//! [`Blas::call`] does the same for the rest of rocBLAS, and [`hip_capi::interop::call`] for other libraries.

mod gemm;
mod library;

use std::borrow::Borrow;
use std::ffi::c_void;
use std::fmt;

use hip_capi::interop;
use hip_rt::{Arg, DeviceBuffer, Stream};

pub use gemm::{Element, Gemm};
pub use interop::runtime;
use library::RocBlas;

/// What rocBLAS gives a handle by itself, on most GPUs.
const WORKSPACE_BYTES: usize = 32 << 20;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// rocBLAS could not be loaded, or lacks a function.
    #[error("cannot load rocBLAS; install it, or add its folder to LD_LIBRARY_PATH: {0}")]
    Load(String),
    /// A matrix does not fit its buffer, or rocBLAS's limits, or is on another device.
    #[error("{0}")]
    Operand(String),
    /// rocBLAS refused the call, with this `rocblas_status` and its name.
    #[error("rocBLAS failed with {1}")]
    Status(i32, String),
    /// The program does not share its runtime with HIP libraries.
    #[error(transparent)]
    Interop(#[from] interop::Error),
    /// The runtime failed.
    #[error(transparent)]
    Runtime(#[from] hip_rt::Error),
}

/// A rocBLAS handle for one stream, which it owns or borrows.
#[doc(alias("rocblas_handle", "hipblasHandle_t"))]
pub struct Blas<S: Borrow<Stream> = Stream> {
    stream: S,
    library: &'static RocBlas,
    handle: *mut c_void,
    /// It is a buffer of ours, so that graphs keep it alive and their replays take turns with it.
    workspace: DeviceBuffer<u8>,
}

// SAFETY: a handle belongs to no thread, and each call sets the thread's device.
unsafe impl<S: Borrow<Stream> + Send> Send for Blas<S> {}

impl<S: Borrow<Stream>> Blas<S> {
    /// A handle whose work goes to `stream`, which is of [`runtime`].
    #[doc(alias("rocblas_create_handle", "rocblas_set_stream"))]
    pub fn new(stream: S) -> Result<Self, Error> {
        let mut blas = Self {
            library: RocBlas::load()?,
            handle: std::ptr::null_mut(),
            workspace: stream.borrow().device().allocate(WORKSPACE_BYTES)?,
            stream,
        };
        let (library, handle) = (blas.library, &mut blas.handle);
        let workspace = blas.workspace.address();
        // SAFETY: these are rocBLAS's signatures. The workspace outlives the handle, and each call that
        // can use the stream lends it again.
        interop::call(blas.stream.borrow(), &[], |stream| unsafe {
            library.check((library.create_handle)(handle))?;
            library.check((library.set_workspace)(*handle, workspace, WORKSPACE_BYTES))?;
            library.check((library.set_stream)(*handle, stream))
        })??;
        Ok(blas)
    }

    /// The stream that its work goes to.
    pub fn stream(&self) -> &Stream {
        self.stream.borrow()
    }

    /// The function of rocBLAS's with this name, for [`call`](Self::call).
    ///
    /// # Safety
    ///
    /// `F` is the type of a pointer to that function.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, Error> {
        // SAFETY: the caller knows the function's type.
        unsafe { library::function(&self.library.file, name) }
    }

    /// Gives `work` the `rocblas_handle`, and checks the status that it returns. What it submits is ordered
    /// as one launch with these `buffers`.
    pub fn call(
        &self,
        buffers: &[&dyn Arg],
        work: impl FnOnce(*mut c_void) -> i32,
    ) -> Result<(), Error> {
        let buffers = [buffers, &[&self.workspace]].concat();
        let status = interop::call(self.stream(), &buffers, |_| work(self.handle))?;
        self.library.check(status)
    }
}

impl<S: Borrow<Stream>> Drop for Blas<S> {
    fn drop(&mut self) {
        // SAFETY: the handle is null or live, and is not used again.
        let destroy = |_| unsafe { (self.library.destroy_handle)(self.handle) };
        let _ = interop::call(self.stream(), &[], destroy);
    }
}

impl<S: Borrow<Stream>> fmt::Debug for Blas<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Blas").field(self.stream()).finish()
    }
}
