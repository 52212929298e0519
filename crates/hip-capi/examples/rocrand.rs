//! rocRAND fills a hip-rt buffer on a hip-rt stream, in one runtime.
//!
//! `barehip run --sim gfx90a -- target/debug/examples/rocrand`

use std::error::Error;
use std::ffi::{CStr, c_void};

use hip_capi::interop;
use hip_rt::StreamKind;

const PHILOX: i32 = 404;
/// Philox 4x32-10's published answer for a counter and a key of zero.
const EXPECTED: [u32; 4] = [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8];

/// Calls a function of rocRAND that takes integers and pointers. It is opened here, and not
/// linked, so that the example builds without it.
///
/// # Safety
///
/// The arguments are right for the function. Spare ones are ignored.
unsafe fn rocrand(name: &CStr, [a, b, c]: [u64; 3]) -> Result<(), String> {
    // SAFETY: the names are terminated, a missing symbol becomes `None`, and the caller answers for the rest.
    let status = unsafe {
        let library = libc::dlopen(c"librocrand.so.1".as_ptr(), libc::RTLD_NOW);
        let function: Option<extern "C" fn(u64, u64, u64) -> i32> =
            std::mem::transmute::<*mut c_void, _>(libc::dlsym(library, name.as_ptr()));
        function.ok_or("rocRAND is not installed")?(a, b, c)
    };
    (status == 0)
        .then_some(())
        .ok_or(format!("{name:?} failed with {status}"))
}

fn main() -> Result<(), Box<dyn Error>> {
    let device = interop::runtime()?.device(0)?;
    let mut numbers = device.allocate::<u32>(1024)?;
    let handle = interop::stream_into_raw(device.create_stream(StreamKind::NonBlocking))?;
    interop::with_stream(handle, |stream| stream.fill(&mut numbers, 7))??;

    // SAFETY: no other thread has the handle.
    let stream = unsafe { interop::stream_from_raw(handle) }?;
    assert!(interop::with_stream(handle, |_| ()).is_err());

    // A stream that stays Rust's can be lent, and the buffer then orders the library's work.
    interop::check_exports()?;
    let mut generator = 0;
    // SAFETY: these are the functions' arguments, and the buffer has room for four numbers.
    interop::call(&stream, &[&numbers], |handle| unsafe {
        rocrand(
            c"rocrand_create_generator",
            [(&raw mut generator) as u64, PHILOX as u64, 0],
        )?;
        rocrand(c"rocrand_set_stream", [generator, handle as u64, 0])?;
        rocrand(c"rocrand_set_seed", [generator, 0, 0])?;
        rocrand(c"rocrand_generate", [generator, numbers.address(), 4])
    })??;

    let filled = device.default_stream().download(&numbers)?;
    assert_eq!((&filled[..4], filled[4]), (&EXPECTED[..], 7));
    println!("rocRAND wrote {:08x?}", &filled[..4]);
    Ok(())
}
