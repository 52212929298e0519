//! What a kernel's `printf` sends the host: a format with its arguments, and the buffer of such calls.
#![no_main]

libfuzzer_sys::fuzz_target!(|call: &[u8]| hip_rt::fuzz_printf(call));
