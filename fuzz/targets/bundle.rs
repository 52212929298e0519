//! Offload bundles, alone and joined.
#![no_main]

libfuzzer_sys::fuzz_target!(|image: &[u8]| barehip_fuzz::walk(image));
