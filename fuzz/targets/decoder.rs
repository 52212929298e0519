//! One instruction, as each generation reads it.
#![no_main]

use amdgpu_emu::{Arch, disassemble};

libfuzzer_sys::fuzz_target!(|code: &[u8]| {
    for &arch in Arch::ALL {
        for lanes in [32, 64] {
            if let Ok(instruction) = disassemble(arch, lanes, code) {
                // Its length is all that it needs.
                assert_eq!(
                    disassemble(arch, lanes, &code[..instruction.bytes]),
                    Ok(instruction)
                );
            }
        }
    }
});
