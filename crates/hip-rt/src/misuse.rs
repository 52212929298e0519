//! Mistakes that do not compile. Each stands below a similar example that does.
//!
//! A view cannot outlive its buffer:
//!
//! ```
//! # fn example(stream: &hip_rt::Stream, x: hip_rt::DeviceBuffer<f32>) -> hip_rt::Result<()> {
//! let view = x.slice(..4)?;
//! stream.download(view)?;
//! drop(x);
//! # Ok(()) }
//! ```
//! ```compile_fail,E0505
//! # fn example(stream: &hip_rt::Stream, x: hip_rt::DeviceBuffer<f32>) -> hip_rt::Result<()> {
//! let view = x.slice(..4)?;
//! drop(x);
//! stream.download(view)?;
//! # Ok(()) }
//! ```
//!
//! A shared view is no target:
//!
//! ```
//! # fn example(stream: &hip_rt::Stream, mut x: hip_rt::DeviceBuffer<f32>) -> hip_rt::Result<()> {
//! stream.fill(x.slice_mut(..4)?, 1.0)?;
//! # Ok(()) }
//! ```
//! ```compile_fail,E0277
//! # fn example(stream: &hip_rt::Stream, mut x: hip_rt::DeviceBuffer<f32>) -> hip_rt::Result<()> {
//! stream.fill(x.slice(..4)?, 1.0)?;
//! # Ok(()) }
//! ```
//!
//! Nor is a shared buffer:
//!
//! ```
//! # fn example(stream: &hip_rt::Stream, mut x: hip_rt::DeviceBuffer<f32>) -> hip_rt::Result<()> {
//! stream.clear(&mut x)?;
//! # Ok(()) }
//! ```
//! ```compile_fail,E0277
//! # fn example(stream: &hip_rt::Stream, mut x: hip_rt::DeviceBuffer<f32>) -> hip_rt::Result<()> {
//! stream.clear(&x)?;
//! # Ok(()) }
//! ```
//!
//! The ends of a copy cannot overlap:
//!
//! ```
//! # fn example(stream: &hip_rt::Stream, mut x: hip_rt::DeviceBuffer<f32>) -> hip_rt::Result<()> {
//! let (front, back) = x.view_mut().split_at(4)?;
//! stream.copy(front, &back)?;
//! # Ok(()) }
//! ```
//! ```compile_fail,E0502
//! # fn example(stream: &hip_rt::Stream, mut x: hip_rt::DeviceBuffer<f32>) -> hip_rt::Result<()> {
//! let (front, middle) = (x.slice_mut(..4)?, x.slice(2..6)?);
//! stream.copy(front, &middle)?;
//! # Ok(()) }
//! ```
//!
//! Nor can their types differ, without a cast:
//!
//! ```
//! # fn example(stream: &hip_rt::Stream, mut x: hip_rt::DeviceBuffer<f32>) -> hip_rt::Result<()> {
//! stream.write(x.view_mut().cast()?, &[1u32])?;
//! # Ok(()) }
//! ```
//! ```compile_fail,E0308
//! # fn example(stream: &hip_rt::Stream, mut x: hip_rt::DeviceBuffer<f32>) -> hip_rt::Result<()> {
//! stream.write(x.view_mut(), &[1u32])?;
//! # Ok(()) }
//! ```
//!
//! A device may leave any bytes, so an element must be valid for all:
//!
//! ```
//! # fn example(stream: &hip_rt::Stream) -> hip_rt::Result<()> {
//! stream.upload(&[1u8])?;
//! # Ok(()) }
//! ```
//! ```compile_fail,E0277
//! # fn example(stream: &hip_rt::Stream) -> hip_rt::Result<()> {
//! stream.upload(&[true])?;
//! # Ok(()) }
//! ```
//!
//! A kernel cannot be given the host's own memory:
//!
//! ```
//! # fn example(stream: &hip_rt::Stream, f: &hip_rt::Function, config: hip_rt::LaunchConfig) -> hip_rt::Result<()> {
//! unsafe { stream.launch(f, config, &[&stream.upload(&[1.0f32])?]) }
//! # }
//! ```
//! ```compile_fail,E0277
//! # fn example(stream: &hip_rt::Stream, f: &hip_rt::Function, config: hip_rt::LaunchConfig) -> hip_rt::Result<()> {
//! unsafe { stream.launch(f, config, &[&vec![1.0f32]]) }
//! # }
//! ```
//!
//! The host cannot touch pinned memory while it is copied:
//!
//! ```
//! # fn example(stream: &hip_rt::Stream, x: hip_rt::DeviceBuffer<f32>, pinned: hip_rt::PinnedBuffer<f32>) -> hip_rt::Result<f32> {
//! let pinned = stream.read_pinned(&x, pinned)?.wait()?;
//! Ok(pinned[0])
//! # }
//! ```
//! ```compile_fail,E0382
//! # fn example(stream: &hip_rt::Stream, x: hip_rt::DeviceBuffer<f32>, pinned: hip_rt::PinnedBuffer<f32>) -> hip_rt::Result<f32> {
//! std::mem::forget(stream.read_pinned(&x, pinned)?);
//! Ok(pinned[0])
//! # }
//! ```
//!
//! A host function may run after its caller has returned, and so cannot borrow from it:
//!
//! ```
//! # fn example(stream: &hip_rt::Stream, name: String) -> hip_rt::Result<()> {
//! stream.run_on_host(move |_| println!("{name}"))
//! # }
//! ```
//! ```compile_fail,E0373
//! # fn example(stream: &hip_rt::Stream, name: String) -> hip_rt::Result<()> {
//! stream.run_on_host(|_| println!("{name}"))
//! # }
//! ```
//!
//! A buffer that was given back to its pool is gone:
//!
//! ```
//! # fn example(stream: &hip_rt::Stream, mut x: hip_rt::DeviceBuffer<f32>) -> hip_rt::Result<()> {
//! stream.clear(&mut x)?;
//! stream.free(x)?;
//! # Ok(()) }
//! ```
//! ```compile_fail,E0382
//! # fn example(stream: &hip_rt::Stream, mut x: hip_rt::DeviceBuffer<f32>) -> hip_rt::Result<()> {
//! stream.free(x)?;
//! stream.clear(&mut x)?;
//! # Ok(()) }
//! ```
//!
//! A view of a capture's temporary cannot leave the capture, though the buffer can:
//!
//! ```
//! # fn example(stream: &hip_rt::Stream) -> hip_rt::Result<()> {
//! stream.capture_with(|| stream.zeros::<f32>(4))?;
//! # Ok(()) }
//! ```
//! ```compile_fail,E0515
//! # fn example(stream: &hip_rt::Stream) -> hip_rt::Result<()> {
//! stream.capture_with(|| Ok(stream.zeros::<f32>(4)?.view()))?;
//! # Ok(()) }
//! ```
//!
//! # Typed kernels
//!
//! For `scale(const __half *x, float *y, int count)`, `hip-build` generates a function with these
//! parameters, after its [`Launcher`](crate::Launcher) and its shape:
//!
//! ```
//! # use half::{bf16, f16};
//! fn scale(x: impl hip_rt::Pointer<f16>, y: impl hip_rt::PointerMut<f32>, count: i32) {}
//! # fn example(x: hip_rt::DeviceBuffer<f16>, mut y: hip_rt::DeviceBuffer<f32>) -> hip_rt::Result<()> {
//! scale(&x, &mut y, 4);
//! scale(x.slice(4..)?, y.slice_mut(4..)?, 4);
//! scale(None, None, 0);
//! scale(Some(x.view()), Some(y.view_mut()), 4);
//! # Ok(()) }
//! ```
//!
//! A float is no `int`:
//!
//! ```compile_fail,E0308
//! # use half::{bf16, f16};
//! # fn scale(x: impl hip_rt::Pointer<f16>, y: impl hip_rt::PointerMut<f32>, count: i32) {}
//! # fn example(x: hip_rt::DeviceBuffer<f16>, mut y: hip_rt::DeviceBuffer<f32>) -> hip_rt::Result<()> {
//! scale(&x, &mut y, 4.0);
//! # Ok(()) }
//! ```
//!
//! Nor will another type of element do, even of the same size:
//!
//! ```compile_fail,E0277
//! # use half::{bf16, f16};
//! # fn scale(x: impl hip_rt::Pointer<f16>, y: impl hip_rt::PointerMut<f32>, count: i32) {}
//! # fn example(x: hip_rt::DeviceBuffer<f16>, mut y: hip_rt::DeviceBuffer<f32>) -> hip_rt::Result<()> {
//! scale(x.view().cast::<bf16>()?, &mut y, 4);
//! # Ok(()) }
//! ```
//!
//! A pointer that the kernel may write needs an exclusive borrow:
//!
//! ```compile_fail,E0277
//! # use half::{bf16, f16};
//! # fn scale(x: impl hip_rt::Pointer<f16>, y: impl hip_rt::PointerMut<f32>, count: i32) {}
//! # fn example(x: hip_rt::DeviceBuffer<f16>, mut y: hip_rt::DeviceBuffer<f32>) -> hip_rt::Result<()> {
//! scale(&x, &y, 4);
//! # Ok(()) }
//! ```
//!
//! That holds for an optional one too:
//!
//! ```compile_fail,E0277
//! # use half::{bf16, f16};
//! # fn scale(x: impl hip_rt::Pointer<f16>, y: impl hip_rt::PointerMut<f32>, count: i32) {}
//! # fn example(x: hip_rt::DeviceBuffer<f16>, mut y: hip_rt::DeviceBuffer<f32>) -> hip_rt::Result<()> {
//! scale(&x, Some(y.view()), 4);
//! # Ok(()) }
//! ```
//!
//! So a kernel's output cannot also be its input:
//!
//! ```compile_fail,E0502
//! # use half::{bf16, f16};
//! # fn scale(x: impl hip_rt::Pointer<f16>, y: impl hip_rt::PointerMut<f32>, count: i32) {}
//! # fn example(x: hip_rt::DeviceBuffer<f16>, mut y: hip_rt::DeviceBuffer<f32>) -> hip_rt::Result<()> {
//! scale(y.view().cast::<f16>()?, &mut y, 4);
//! # Ok(()) }
//! ```
//!
//! And a number is no pointer:
//!
//! ```compile_fail,E0277
//! # use half::{bf16, f16};
//! # fn scale(x: impl hip_rt::Pointer<f16>, y: impl hip_rt::PointerMut<f32>, count: i32) {}
//! # fn example(x: hip_rt::DeviceBuffer<f16>, mut y: hip_rt::DeviceBuffer<f32>) -> hip_rt::Result<()> {
//! scale(x.address(), &mut y, 4);
//! # Ok(()) }
//! ```
