//! What follows the magic number of a compressed bundle: its header, and a zlib or zstd stream.
#![no_main]

libfuzzer_sys::fuzz_target!(|rest: &[u8]| barehip_fuzz::walk(&[b"CCOB", rest].concat()));
