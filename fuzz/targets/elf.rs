//! Code objects, through to relocation; and host files, as far as their fat binary.
#![no_main]

libfuzzer_sys::fuzz_target!(|elf: &[u8]| {
    barehip_fuzz::walk(elf);
    barehip_fuzz::load(elf);
    let _ = amdgpu_loader::fat_binary_section(elf);
});
