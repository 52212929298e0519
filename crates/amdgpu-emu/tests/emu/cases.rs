//! The worked cases in `kernels/*_cases.s`. `kernels/cases.inc` describes their format.

use std::ffi::CStr;

use amdgpu_emu::{Event, EventKind, Stop};

use crate::rig::{config, first, lane_pair};
use crate::support::Gpu;

fn check(code_object: &[u8]) {
    let mut gpu = Gpu::load(code_object);
    gpu.ram
        .map(0x1000, (0..4096).map(|address| address as u8).collect());
    gpu.ram.map(0x10_0000, vec![0; 65536]);
    let mut config = config();
    (config.vgprs, config.accum_offset, config.lds_bytes) = (512, Some(256), 1024);
    let mut group = gpu.group("cases", &config);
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
        "of {checked} checks:\n{}",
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
