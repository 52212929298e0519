//! Compiles kernels for AMD GPUs, and writes a typed Rust function for each. HIP needs only clang and
//! lld, with no ROCm.
//!
//! ```no_run
//! // build.rs
//! fn main() -> Result<(), hip_build::Error> {
//!     hip_build::compile("src/add.hip")
//! }
//! ```
//!
//! That writes the offload bundle `$OUT_DIR/add.bundle`, and beside it `add.bundle.rs`:
//!
//! ```ignore
//! mod add {
//!     include!(concat!(env!("OUT_DIR"), "/add.bundle.rs"));
//! }
//!
//! // __global__ void add(const float *a, const float *b, float *sum, size_t count)
//! let kernels = add::Kernels::load(&device)?;
//! // SAFETY: the kernel stays within `count` elements of each buffer.
//! unsafe { kernels.add(&stream, config, &a, &b, &mut sum, 1000) }?;
//! ```
//!
//! [`Build`] has the options, and [`compile_source`] compiles at run time. Cargo builds again when the
//! source, a header or one of these variables changes.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `HIP_BUILD_COMPILER` | The compiler for HIP | Of every `hipcc`, `amdclang++` and clang in `$ROCM_PATH/bin`, on `PATH` and in `/opt/rocm/bin`, the one that knows the most targets; of equals AMD's, then the newest. If that fails, one with the other headers is tried. |
//! | `HIP_BUILD_TARGETS` | Such as `gfx90a,gfx1100`. It overrides [`Build::target`] in `build.rs`. | This machine's GPUs, gfx90a, gfx942, gfx1030, gfx1100 and gfx1201, less those that the compiler does not know |
//! | `HIP_BUILD_HEADERS` | `rocm` or `builtin`. It overrides [`Build::headers`]. | `rocm` for `hipcc` and `amdclang++`, else `builtin` |
//! | `RUST_SRC_PATH` | The `library` folder of `rust-src`, for kernels in Rust | The toolchain's own |
//!
//! # Typed functions
//!
//! The types come from the compiler's debug information, so typedefs, macros and templates mean what
//! they mean to it.
//!
//! | Parameter | In Rust |
//! |---|---|
//! | A number, `size_t`, `bool` | The same number, `usize`, `bool`. In memory a `bool` is a `u8`. |
//! | `const T *` | `impl hip_rt::Pointer<T>`: `&buffer`, a view, or `None` |
//! | `T *` | `impl hip_rt::PointerMut<T>`: `&mut buffer`, a mutable view, or `None` |
//! | `void *` | The same, of any element |
//! | `__half`, `__hip_bfloat16` | `half::f16`, `half::bf16`. Your crate depends on `half`, with its feature `bytemuck`. |
//! | `float4`, `__half2` | `[f32; 4]`, `[half::f16; 2]` |
//! | `enum Op` | A struct with a constant for each enumerator, as in `Op::Add` |
//! | `struct Shape` | A struct of the same layout, made by `Shape::new`. A pointer in it is a `u64`; unions, bit-fields and padding are bytes. |
//! | `hipTextureObject_t`, `hipSurfaceObject_t` | `&hip_rt::Texture`, `&hip_rt::Surface` |
//!
//! `nn::scale<float, 4>` is named `nn_scale_float_4`, and `nn::Shape` is `nn_Shape`. Overloads get
//! their parameters' types, as in `fill_f32_i32`. A Rust keyword is written `r#move`, and a name that is
//! taken, such as `load`, gets an underscore at its end. A template needs an explicit instance.
//!
//! # The built-in headers
//!
//! They are `<hip/hip_runtime.h>`, which a source need not include, `<hip/hip_fp16.h>` and
//! `<hip/hip_bf16.h>`. They hold a part of what AMD's do, for waves of 32 and of 64: vector types,
//! half and bfloat16 with their pairs, integer intrinsics, atomics, barriers, shuffles, votes, `printf`,
//! `assert` and the functions below. Textures, cooperative groups, `malloc` and the gamma and Bessel
//! functions need [`Headers::Rocm`]. `warpSize` is a constant. The mask of a `_sync` shuffle or vote must
//! have 64 bits, as `~0ull` does.
//!
//! Each function has a `float` and a `double` form, with C's results for zeros, infinities and NaNs. The
//! bounds are in units in the last place, as tested against the C library's `long double` functions. They do not hold
//! with `-ffast-math`, nor for `__expf` and its kin, which are the GPU's own approximations.
//!
//! | Error | Functions |
//! |---|---|
//! | 0 | `fabs` `floor` `ceil` `trunc` `round` `rint` `nearbyint` `fmod` `fmin` `fmax` `copysign` |
//! | 0.5 | `fdim`, and fma, ldexp, frexp and modf |
//! | 1 | `sqrt` `cbrt` `exp` `exp2` `exp10` `log2` `log10` `pow` |
//! | 2 | `rsqrt` `hypot` `expm1` `log` `log1p` `sin` `cos` `sinh` `cosh` `erf` |
//! | 3 | `tan` `asin` `acos` `atan` `atan2` `tanh` `asinh` `acosh` `atanh` |
//! | 5 | `erfc` |
//!
//! # Kernels in Rust
//!
//! **This is unstable.** It sets `RUSTC_BOOTSTRAP=1` to use nightly features of a tier 3 target,
//! `amdgcn-amd-amdhsa`. It works with Rust 1.95, and any other release may break it.
//!
//! A source whose name ends in `.rs` is the root of a `no_std` crate, which can use `core` and
//! `hip_kernel`, and no other crate. It needs `rustup component add rust-src`, and no clang. The first
//! build compiles `core`, once for all targets.
//!
//! ```ignore
//! #[unsafe(no_mangle)]
//! pub unsafe extern "gpu-kernel" fn double(values: *mut f32, count: usize) {
//!     let at = hip_kernel::global_idx();
//!     if at < count {
//!         unsafe { *values.add(at) *= 2.0 };
//!     }
//! }
//! ```
//!
//! Parameters are numbers, `bool`, enums without fields, and thin pointers or references. A panic traps,
//! with no message, and a kernel that can panic needs a little scratch memory. Mark a function that waits at a barrier `#[inline(always)]`, since Rust cannot yet
//! tell LLVM that a call must not be duplicated.
//!
//! | In `hip_kernel` | Gives |
//! |---|---|
//! | `thread_idx`, `block_idx`, `block_dim`, `grid_dim`, `global_idx` | The work-item's place |
//! | `sync_threads` | A barrier for the block |
//! | `shared::<T>()` | The block's shared memory, as a `*mut [T]` of the launch's `dynamic_lds` bytes |
//! | `atomic_add_f32` | What `core::sync::atomic`, which works too, lacks |
//! | `warp_size`, `lane_id`, `ballot`, `shuffle` | The wave |
//! | `Float` | `sqrt`, `exp`, `ln`, `floor` and `mul_add` for `f32` |

#![forbid(unsafe_code)]

mod bindings;
mod builder;
mod bundle;
mod clang;
mod compiler;
mod dependencies;
mod headers;
mod job;
mod rustc;
mod targets;

use std::ffi::OsString;
use std::path::Path;
use std::{env, fmt};

pub use builder::Build;
pub use headers::Headers;

/// Compiles `source`, such as `src/add.hip`, to `$OUT_DIR/add.bundle`, and writes its typed functions
/// to `$OUT_DIR/add.bundle.rs`.
pub fn compile(source: impl AsRef<Path>) -> Result<(), Error> {
    Build::new(source).compile().map(drop)
}

/// Compiles HIP text at run time, to a bundle for `Device::load_module`.
///
/// ```no_run
/// # let device = hip_rt::Runtime::open()?.device(0)?;
/// let text = r#"extern "C" __global__ void count(int *out) { out[threadIdx.x] = threadIdx.x; }"#;
/// let bundle = hip_build::compile_source(text, &device.properties().target)?;
/// let count = device.load_module(&bundle)?.function("count")?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias("hiprtcCompileProgram", "nvrtc"))]
pub fn compile_source(text: &str, target: &str) -> Result<Vec<u8>, Error> {
    Build::from_source(text).target(target).to_bundle()
}

/// Why there is no bundle, with the compiler's own words if it ran.
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// As `Display`, since this is what a failing `main` prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// Cargo builds again when one of these changes.
const VARIABLES: [&str; 5] = [
    "HIP_BUILD_COMPILER",
    "HIP_BUILD_HEADERS",
    "HIP_BUILD_TARGETS",
    "ROCM_PATH",
    "RUST_SRC_PATH",
];

/// A variable that is set and not empty.
fn variable(name: &str) -> Option<OsString> {
    debug_assert!(VARIABLES.contains(&name));
    env::var_os(name).filter(|value| !value.is_empty())
}
