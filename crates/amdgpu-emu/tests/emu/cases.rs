//! The worked cases in `kernels/*_cases.s`. `kernels/cases.inc` describes their format.
//!
//! They cover all of gfx90a, where other chips differ from it, and buffers on each generation. The language model that wrote
//! the emulator worked out their results from the manuals, so they are weaker evidence than the other tests.

use std::ffi::CStr;

use amdgpu_emu::{Event, EventKind, Stop};

use crate::llvm::Target;
use crate::rig::{first, lane_pair, roomy_config};
use crate::support::{Gpu, has_architected_scratch};

fn check(code_object: &[u8]) {
    check_in_wave(code_object, false);
}

fn check_in_wave(code_object: &[u8], wide: bool) {
    let mut gpu = Gpu::load(code_object);
    gpu.ram
        .map(0x1000, (0..4096).map(|address| address as u8).collect());
    gpu.ram.map(0x10_0000, vec![0; 65536]);
    let arch = gpu.code.arch();
    let mut config = roomy_config(Target::of(arch, wide));
    config.xcc_id = 3;
    let mut group = gpu.group("cases", &config);
    if has_architected_scratch(arch) {
        first(&mut group).set_scratch_base(0x10_0000);
    }
    first(&mut group)
        .vgpr_mut(255)
        .unwrap()
        .iter_mut()
        .zip(0..)
        .for_each(|(slot, lane)| *slot = lane);

    let (mut checked, mut wrong) = (0, Vec::new());
    loop {
        let pc = match gpu.run(&mut group) {
            Stop::Finished => break,
            Stop::Event(Event {
                kind: EventKind::Trap { id: 7 },
                pc,
                ..
            }) => pc,
            stop => panic!("{stop:x?} after {checked} checks"),
        };
        let offset = (pc - gpu.module.address()) as usize;
        let record = &gpu.module.segment().bytes()[offset + 4..];
        let [file, index, words, lane] = [0, 1, 2, 3].map(|at| usize::from(record[at]));
        let expected = u64::from_le_bytes(record[4..12].try_into().unwrap());
        let text = CStr::from_bytes_until_nul(&record[12..]).unwrap();

        let wave = first(&mut group);
        let pair = match file {
            0 => u64::from(wave.sgprs()[index]) | u64::from(wave.sgprs()[index + 1]) << 32,
            _ => lane_pair(wave, index, lane),
        };
        let found = pair & u64::MAX >> (64 - 32 * words);
        if found != expected {
            wrong.push(format!(
                "{text:?} at {offset:#x}: {found:#x}, not {expected:#x}"
            ));
        }
        wave.set_pc((pc + 16 + text.count_bytes() as u64 + 1).next_multiple_of(4));
        checked += 1;
    }
    assert!(
        checked > 0 && wrong.is_empty(),
        "{arch:?}, of {checked} checks:\n{}",
        wrong.join("\n")
    );
}

#[test]
fn scalar_operations() {
    check(include_bytes!("../../kernels/scalar_cases.gfx90a.co"));
}

#[test]
fn vector_operations() {
    check(include_bytes!("../../kernels/vector_cases.gfx90a.co"));
}

#[test]
fn moves_between_lanes() {
    check(include_bytes!("../../kernels/lane_cases.gfx90a.co"));
}

#[test]
fn memory_operations() {
    check(include_bytes!("../../kernels/memory_cases.gfx90a.co"));
}

#[test]
fn buffers_and_halves_on_each_chip() {
    check(include_bytes!("../../kernels/buffer_cases.gfx90a.co"));
    check(include_bytes!("../../kernels/buffer_cases.gfx942.co"));
    check(include_bytes!("../../kernels/buffer_cases.gfx1030.co"));
    check(include_bytes!("../../kernels/buffer_cases.gfx1100.co"));
    check(include_bytes!("../../kernels/buffer_cases.gfx1201.co"));
}

#[test]
fn what_gfx942_adds() {
    check(include_bytes!("../../kernels/mi300_cases.gfx942.co"));
}

#[test]
fn what_gfx950_adds() {
    check(include_bytes!("../../kernels/mi350_cases.gfx950.co"));
}

#[test]
fn where_variants_differ() {
    check(include_bytes!("../../kernels/variant_cases.gfx900.co"));
    check(include_bytes!("../../kernels/variant_cases.gfx908.co"));
    check(include_bytes!("../../kernels/variant_cases.gfx1010.co"));
    check(include_bytes!("../../kernels/variant_cases.gfx1151.co"));
}

#[test]
fn what_radeons_add() {
    check(include_bytes!("../../kernels/radeon_cases.gfx1030.co"));
    check(include_bytes!("../../kernels/radeon_cases.gfx1100.co"));
    check(include_bytes!("../../kernels/radeon_cases.gfx1201.co"));
    check_in_wave(
        include_bytes!("../../kernels/radeon_cases.wave64.gfx1100.co"),
        true,
    );
    check_in_wave(
        include_bytes!("../../kernels/radeon_cases.wave64.gfx1201.co"),
        true,
    );
}
