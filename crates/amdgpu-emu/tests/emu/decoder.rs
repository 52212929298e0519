//! The decoder and the set of opcodes, against LLVM's.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use amdgpu_emu::{
    Arch, CodeCache, Event, EventKind, GroupConfig, Stop, TrapCause, TrapHandler, WorkGroup,
    disassemble,
};
use amdgpu_loader::{bundles, fat_binary_section};
use fastrand::Rng;
use system_tests::{Hip, Program, client_names};

use crate::llvm::{Line, assemble, assert_decoder_agrees, name, objdump, read_words};
use crate::support::Ram;

/// The distinct instructions in all gfx90a code of some programs or libraries.
fn instructions_in(files: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<Line> {
    let mut lines = BTreeSet::new();
    for file in files {
        let (bytes, mut found) = (fs::read(&file).unwrap(), 0);
        // A program without kernels has no fat binary.
        let Some(section) = fat_binary_section(&bytes).unwrap() else {
            continue;
        };
        for bundle in bundles(section) {
            for entry in bundle
                .unwrap()
                .entries()
                .filter(|entry| entry.id.contains("gfx90a"))
            {
                lines.extend(objdump(entry.bytes));
                found += 1;
            }
        }
        assert!(found > 0, "{} has no gfx90a code", file.as_ref().display());
    }
    lines.into_iter().collect()
}

#[test]
#[ignore = "needs LLVM and rocRAND"]
fn agrees_with_llvm_on_rocrand() {
    assert_decoder_agrees(&instructions_in([
        "/usr/lib/x86_64-linux-gnu/librocrand.so",
    ]));
}

#[test]
#[ignore = "needs LLVM, hipcc and ROCm"]
fn agrees_with_llvm_on_the_clients() {
    let mut programs = Vec::new();
    for (hip, level) in [
        (Hip::Five, "-O0"),
        (Hip::Five, "-O2"),
        (Hip::Six, "-O0"),
        (Hip::Six, "-O2"),
    ] {
        programs.extend(
            client_names()
                .iter()
                .map(|name| Program::client(name, hip).flag(level).compile()),
        );
    }
    assert_decoder_agrees(&instructions_in(programs));
}

/// Each encoding in the manual: its fixed bits, then its opcode's lowest bit and width. The
/// vector forms come again with SDWA and DPP, and some others with a bit that opcodes require.
const ENCODINGS: [(u32, u32, u32); 30] = [
    (0x8000_0000, 23, 7), // SOP2
    (0xB000_0000, 23, 5), // SOPK
    (0xBE80_0000, 8, 8),  // SOP1
    (0xBF00_0000, 16, 7), // SOPC
    (0xBF80_0000, 16, 7), // SOPP
    (0xC000_0000, 18, 8), // SMEM
    (0x0000_0000, 25, 6), // VOP2
    (0x0000_0100, 25, 6),
    (0x7E00_0000, 9, 8), // VOP1
    (0x7E00_0100, 9, 8),
    (0x7C00_0000, 17, 8), // VOPC
    (0x0000_00F9, 25, 6), // SDWA
    (0x7E00_00F9, 9, 8),
    (0x7C00_00F9, 17, 8),
    (0x0000_00FA, 25, 6), // DPP
    (0x7E00_00FA, 9, 8),
    (0xD000_0000, 16, 10), // VOP3
    (0xD380_0000, 16, 7),  // VOP3P
    (0xD380_4000, 16, 7),
    (0xD400_0000, 16, 2), // VINTRP
    (0xD800_0000, 17, 8), // DS
    (0xD801_0000, 17, 8),
    (0xDC00_0000, 18, 7), // FLAT, SCRATCH, GLOBAL
    (0xDC00_4000, 18, 7),
    (0xDC00_8000, 18, 7),
    (0xE000_0000, 18, 7), // MUBUF
    (0xE001_0000, 18, 7),
    (0xE800_0000, 15, 4), // MTBUF
    (0xF000_0100, 18, 7), // MIMG
    (0xF000_1300, 18, 7),
];

/// Second words that are valid with no sources, with one to three vector ones, as SDWA, and
/// with the descriptors of an image.
const PLAIN_OPERANDS: [u32; 7] = [
    0,
    0x100,
    0x1800_0100,
    0x0002_0100,
    0x0402_0100,
    0x0006_0600,
    0x0060_0400,
];

/// Every opcode number of every encoding, with plain operands and with `variants` random ones.
fn candidates(variants: usize) -> Vec<[u32; 2]> {
    let mut rng = Rng::with_seed(3);
    let mut candidates = Vec::new();
    for (fixed, low, width) in ENCODINGS {
        for first in (0..1 << width).map(|opcode| fixed | opcode << low) {
            candidates.extend(PLAIN_OPERANDS.map(|second| [first, second]));
            let free = (u32::MAX >> (fixed.leading_ones() + 1))
                & !(((1 << width) - 1) << low)
                & 0x03FF_FFFF;
            let free = if fixed & 0xF8 == 0xF8 {
                free & !0x1FF
            } else {
                free
            };
            // Most fields must be zero in most instructions, so few bits change at a time.
            let mut sparse = || (0..rng.u8(1..5)).fold(u32::MAX, |bits, _| bits & rng.u32(..));
            for variant in 0..variants {
                candidates.push([
                    first ^ sparse() & free,
                    PLAIN_OPERANDS[variant % PLAIN_OPERANDS.len()] ^ sparse(),
                ]);
            }
        }
    }
    candidates
}

/// The instructions among the candidates that LLVM both reads and assembles.
fn known_to_llvm(variants: usize) -> Vec<Line> {
    let texts = read_words(&candidates(variants));
    assemble(texts.iter().map(String::as_str))
        .into_iter()
        .flatten()
        .collect()
}

fn opcode(line: &Line) -> &str {
    let name = name(&line.text);
    ["_e32", "_e64", "_sdwa", "_dpp"]
        .iter()
        .find_map(|form| name.strip_suffix(form))
        .unwrap_or(name)
}

/// The names and `prefix*` patterns in the manual's table of what is not executed.
fn documented_refusals() -> Vec<&'static str> {
    let manual = include_str!("../../../../docs/instruction-set.md");
    let section = manual
        .split("\n## ")
        .find(|section| section.starts_with("What is not executed"))
        .unwrap();
    let cells = section
        .lines()
        .filter_map(|line| line.strip_prefix("| ")?.split('|').next());
    cells
        .flat_map(|cell| cell.split('`').skip(1).step_by(2))
        .collect()
}

fn matches(pattern: &str, opcode: &str) -> bool {
    pattern
        .strip_suffix('*')
        .map_or(pattern == opcode, |prefix| opcode.starts_with(prefix))
}

/// Runs one instruction in a wave that has every register and privilege.
fn step(bytes: &[u8], ram: &mut Ram, prepare: impl FnOnce(&mut WorkGroup)) -> Stop {
    let mut config = GroupConfig::new(Arch::Gfx90a);
    (config.vgprs, config.accum_offset, config.lds_bytes) = (512, Some(256), 1024);
    config.global_sync = Some(Default::default());
    let mut group = WorkGroup::new(&config).unwrap();
    let handler = TrapHandler {
        code: ram.allocate(bytes.to_vec()),
        data: 0,
    };
    group.waves_mut()[0].enter_trap_handler(handler, TrapCause::Trap(1));
    prepare(&mut group);
    group.run(&CodeCache::new(Arch::Gfx90a), ram, 1)
}

#[test]
#[ignore = "needs LLVM"]
fn every_opcode_that_llvm_knows_is_executed_or_documented() {
    let mut executed = BTreeMap::<_, bool>::new();
    let lines = known_to_llvm(20);
    for line in &lines {
        let stop = step(&line.bytes, &mut Ram::default(), |_| {});
        let is_illegal = matches!(
            stop,
            Stop::Event(Event {
                kind: EventKind::IllegalInstruction { .. },
                ..
            })
        );
        *executed.entry(opcode(line)).or_default() |= !is_illegal;
    }
    let refusals = documented_refusals();
    for (opcode, executed) in &executed {
        let documented = refusals.iter().any(|pattern| matches(pattern, opcode));
        assert_ne!(
            *executed, documented,
            "{opcode}: executed is {executed}, and so is listed as not executed"
        );
    }
    for pattern in refusals {
        assert!(
            executed.keys().any(|opcode| matches(pattern, opcode)),
            "LLVM knows no {pattern}"
        );
    }

    // The other way round, so that an enumeration that misses opcodes cannot pass.
    for words in candidates(0) {
        if let Ok(ours) = disassemble(Arch::Gfx90a, words.map(u32::to_le_bytes).as_flattened()) {
            let ours = Line {
                text: ours.text,
                bytes: Vec::new(),
            };
            assert!(
                executed.contains_key(opcode(&ours)),
                "LLVM knows no {}",
                ours.text
            );
        }
    }
    println!(
        "{} of {} opcodes are executed",
        executed.values().filter(|executed| **executed).count(),
        executed.len()
    );
}

/// LLVM accepts some operands that make no sense, which we refuse, and keeps some fields that
/// have no effect, which we drop.
fn is_meaningless(line: &Line) -> bool {
    let (text, opcode) = (&line.text, opcode(line));
    let is_constant_result = text
        .split(' ')
        .nth(1)
        .is_some_and(|result| result.starts_with("src_"));
    let is_odd_matrix = opcode.starts_with("v_mfma") && text.contains("src_");
    let negates_integer = text.contains("sext(") && !text.contains("_sdwa");
    let idle_fields = [
        "src_pops_exiting_wave_id",
        "s_endpgm ",
        "v_nop ",
        "offset:0x0",
    ];
    // The bits of `op_sel` or `op_sel_hi`, first operand lowest.
    let bits = |field: &str| {
        let list = text.split_once(field)?.1.split_once(']')?.0;
        Some(
            list.rsplit(',')
                .fold(0, |bits, bit| bits << 1 | u8::from(bit == "1")),
        )
    };
    let (low, high) = (bits("op_sel:[").unwrap_or(0), bits("op_sel_hi:["));
    let selects_half_of_a_word = match opcode {
        "v_dot2_f32_f16" | "v_dot2_i32_i16" | "v_dot2_u32_u16" => {
            low > 3 || high.is_some_and(|high| high < 4)
        }
        "v_mad_i32_i16" | "v_mad_u32_u16" | "v_pack_b32_f16" => low > 3,
        _ if opcode.starts_with("v_cvt_pknorm") => low > 3,
        _ if opcode.starts_with("v_dot") => low > 0 || high.is_some(),
        _ if opcode.starts_with("v_fma_mix") => low & !high.unwrap_or(0) != 0,
        _ => false,
    };
    is_constant_result
        || is_odd_matrix
        || negates_integer
        || selects_half_of_a_word
        || idle_fields.iter().any(|field| text.contains(field))
}

#[test]
#[ignore = "needs LLVM"]
fn agrees_with_llvm_on_every_opcode_with_random_operands() {
    let refusals = documented_refusals();
    let mut lines = known_to_llvm(100);
    lines.retain(|line| !is_meaningless(line));
    lines.retain(|line| {
        !refusals
            .iter()
            .any(|pattern| matches(pattern, opcode(line)))
    });
    assert_decoder_agrees(&lines);
}

#[test]
fn no_instruction_panics_whatever_its_operands_and_registers() {
    let mut rng = Rng::with_seed(5);
    let mut all = candidates(6);
    all.extend((0..20_000).map(|_| [rng.u32(..), rng.u32(..)]));
    let mut ran = 0;
    for words in all {
        let bytes = words.map(u32::to_le_bytes);
        if disassemble(Arch::Gfx90a, bytes.as_flattened()).is_err() {
            continue;
        }
        let mut ram = Ram::default();
        ram.map(0, vec![0xFF; 8192]);
        let (mode, exec) = (
            rng.u32(..) & !(u32::from(rng.u8(..8) > 0) << 28),
            rng.u64(..) | u64::from(rng.bool()).wrapping_neg(),
        );
        let edges = [
            0,
            0,
            0,
            1,
            4,
            31,
            32,
            64,
            0x7C00,
            0x8000,
            0x1_0000,
            0x2_0000,
            0x7F80_0000,
            0x7FFF_FFFF,
            1 << 31,
            u32::MAX,
        ];
        let mut word = || {
            if rng.u8(..4) == 0 {
                rng.u32(..)
            } else {
                edges[rng.usize(..edges.len())]
            }
        };
        let stop = step(bytes.as_flattened(), &mut ram, |group| {
            let wave = &mut group.waves_mut()[0];
            wave.sgprs_mut().fill_with(&mut word);
            for index in 0..6 {
                let base = word();
                wave.vgpr_mut(index).unwrap().fill(base);
                wave.vgpr_mut(index).unwrap()[56..].fill_with(&mut word);
            }
            wave.set_mode(mode);
            wave.set_exec(exec);
        });
        ran += usize::from(stop == Stop::Yielded);
    }
    assert!(ran > 10_000, "only {ran} instructions ran");
}
