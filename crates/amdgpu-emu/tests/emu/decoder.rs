//! The decoder and the set of opcodes, against LLVM's.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use amdgpu_emu::{
    Arch, CodeCache, Event, EventKind, Stop, TrapCause, TrapHandler, WorkGroup, disassemble,
};
use amdgpu_loader::{bundles, fat_binary_section};
use fastrand::Rng;
use system_tests::{Hip, Program, client_names};

use crate::encodings::{base_of, candidates, own_candidates};
use crate::llvm::{Line, Target, assemble, assert_decoder_agrees, objdump, opcode, read_words};
use crate::rig::roomy_config;
use crate::support::{Ram, is_gfx9};

/// Checks the decoder on all of one chip's code of some programs or libraries.
fn check_code_in(arch: Arch, files: impl IntoIterator<Item = impl AsRef<Path>>) {
    let target = Target::of(arch, false);
    let mut lines = BTreeSet::new();
    for file in files {
        let (bytes, mut found) = (fs::read(&file).unwrap(), 0);
        // A program without kernels has no fat binary.
        let Some(section) = fat_binary_section(&bytes).unwrap() else {
            continue;
        };
        for bundle in bundles(section) {
            let read = bundle.unwrap().read_entries(
                |entry| entry.id.contains(arch.name()),
                |_, code| {
                    lines.extend(objdump(target, code));
                    found += 1;
                },
            );
            read.unwrap();
        }
        assert!(
            found > 0,
            "{} has no {arch:?} code",
            file.as_ref().display()
        );
    }
    assert_decoder_agrees(target, &Vec::from_iter(lines));
}

#[test]
#[ignore = "needs LLVM and rocRAND"]
fn agrees_with_llvm_on_rocrand() {
    for arch in [Arch::Gfx90a, Arch::Gfx1030] {
        check_code_in(arch, ["/usr/lib/x86_64-linux-gnu/librocrand.so"]);
    }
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
        let compile = |name: &String| Program::client(name, hip).flag(level).compile();
        programs.extend(system_tests::on_all_cores(&client_names(), compile));
    }
    check_code_in(Arch::Gfx90a, programs);
    for &arch in Arch::ALL {
        let clients = system_tests::clients_of(arch.name());
        if arch == Arch::Gfx90a || clients.is_empty() {
            continue;
        }
        let compile = |name: &String| {
            // As the tests of each model build it, so that it is compiled only once.
            Program::client(name, Hip::Seven)
                .targets(arch.name())
                .compile()
        };
        check_code_in(arch, system_tests::on_all_cores(&clients, compile));
    }
}

/// A scaled product has more words than a candidate.
#[test]
#[ignore = "needs LLVM"]
fn agrees_with_llvm_on_scaled_products() {
    let (target, mut texts) = (Target::of(Arch::Gfx950, false), Vec::new());
    let lasts = [7, 7, 5, 5, 3];
    for (shape, sums) in [("16x16x128", "v[20:23]"), ("32x32x64", "a[16:31]")] {
        for index in 0..25 {
            let (a, b, bit) = (index / 5, index % 5, |place: usize| index >> place & 1);
            let factors = format!("v[0:{}], a[8:{}]", lasts[a], 8 + lasts[b]);
            let bytes = format!(
                "op_sel:[{},{},0] op_sel_hi:[{},{},0]",
                bit(0),
                bit(1),
                bit(2),
                bit(3)
            );
            texts.push(format!(
                "v_mfma_scale_f32_{shape}_f8f6f4 {sums}, {factors}, {sums}, v40, v{index} {bytes} cbsz:{a} blgp:{b}"
            ));
        }
    }
    let lines = assemble(target, texts.iter().map(String::as_str));
    assert_decoder_agrees(
        target,
        &Vec::from_iter(lines.into_iter().map(Option::unwrap)),
    );
}

/// The instructions among the candidates that LLVM both reads and assembles.
fn known_to_llvm(target: Target, candidates: &[[u32; 3]]) -> Vec<Line> {
    let texts = read_words(target, candidates);
    assemble(target, texts.iter().map(String::as_str))
        .into_iter()
        .flatten()
        .collect()
}

/// The names and patterns with `*` in the table of what is not executed.
fn documented_refusals() -> Vec<&'static str> {
    let cells = include_str!("not_executed.md")
        .lines()
        .filter_map(|line| line.strip_prefix("| ")?.split('|').next());
    cells
        .flat_map(|cell| cell.split('`').skip(1).step_by(2))
        .collect()
}

fn matches(pattern: &str, opcode: &str) -> bool {
    match pattern.split_once('*') {
        None => pattern == opcode,
        Some((start, rest)) => opcode
            .strip_prefix(start)
            .is_some_and(|tail| (0..=tail.len()).any(|skip| matches(rest, &tail[skip..]))),
    }
}

fn is_documented(opcode: &str) -> bool {
    static PATTERNS: LazyLock<Vec<&str>> = LazyLock::new(documented_refusals);
    PATTERNS.iter().any(|pattern| matches(pattern, opcode))
}

fn is_refused(line: &Line) -> bool {
    is_documented(opcode(&line.text))
}

/// Runs one instruction in a wave that has every register and privilege.
fn step(target: Target, bytes: &[u8], ram: &mut Ram, prepare: impl FnOnce(&mut WorkGroup)) -> Stop {
    let mut config = roomy_config(target);
    config.global_sync = Some(Default::default());
    let mut group = WorkGroup::new(&config).unwrap();
    let handler = TrapHandler {
        code: ram.allocate(bytes.to_vec()),
        data: 0,
    };
    group.waves_mut()[0].enter_trap_handler(handler, TrapCause::Trap(1));
    prepare(&mut group);
    group.run(&CodeCache::new(target.arch), ram, 1)
}

/// Whether each opcode among `lines` is executed, which must be unless it is documented.
fn check_executed(target: Target, lines: &[Line]) {
    let mut executed = BTreeMap::<_, bool>::new();
    for line in lines
        .iter()
        .filter(|line| !is_left_out(line) || is_refused(line))
    {
        let known = executed.entry(opcode(&line.text)).or_default();
        *known = *known
            || match step(target, &line.bytes, &mut Ram::default(), |_| {}) {
                // Some refuse only an operand, such as an image that is not linear.
                Stop::Event(Event {
                    kind: EventKind::IllegalInstruction { instruction, .. },
                    ..
                }) => {
                    instruction.contains(", ")
                        || instruction.starts_with("s_barrier") && instruction.contains(' ')
                }
                _ => true,
            };
    }

    let wrong: Vec<_> = executed
        .iter()
        .filter(|(opcode, executed)| **executed == is_documented(opcode))
        .collect();
    assert!(
        wrong.is_empty(),
        "{target:?}: executed, or else listed as not executed: {wrong:?}"
    );

    // The other way round, so that an enumeration that misses opcodes cannot pass.
    let mut unknown = known_to_us(target);
    // The manuals have `v_dual_dot2acc_*`, which LLVM 19 knows only in part, and `v_swap_b16`, which came later.
    unknown.retain(|opcode| {
        !executed.contains_key(opcode.as_str())
            && !is_documented(opcode)
            && !opcode.starts_with("v_dual_dot2acc")
            && opcode != "v_swap_b16"
    });
    assert!(unknown.is_empty(), "{target:?}: LLVM knows no {unknown:?}");
    println!(
        "{target:?}: {} of {} opcodes are executed",
        executed.values().filter(|executed| **executed).count(),
        executed.len()
    );
}

/// LLVM accepts some operands that make no sense, which we refuse, and keeps some fields that
/// have no effect, which we drop.
fn is_meaningless(line: &Line) -> bool {
    let (text, opcode) = (&line.text, opcode(&line.text));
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
        "v_pk_fmac_f16_sdwa",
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
        _ if opcode.starts_with("v_wmma") => high.is_some() || low & 3 != 0,
        _ if opcode.starts_with("v_cvt_sr") => low & 3 != 0,
        _ if opcode.starts_with("v_cvt_pknorm") => low > 3,
        _ if opcode.starts_with("v_dot") => low > 0 || high.is_some(),
        _ if opcode.starts_with("v_ashr_pk") => low & 7 != 0,
        _ if opcode.starts_with("v_cvt_scalef32") => low & !selectors_of_conversion(opcode) != 0,
        _ if opcode.contains("_mix") => low & !high.unwrap_or(0) != 0,
        _ => false,
    };
    let is_negative_in_buffer =
        opcode.contains("buffer_") && (text.contains("offset:-") || text.contains(", -0x"));
    // LLVM 19 takes all eight bits for the register, and later ones take the top one for the half.
    let is_misread_half = opcode.starts_with("v_cvt_pk_f32")
        && text.contains("_e32")
        && line.bytes[0] >= 128
        && line.bytes[1] & 1 != 0;
    is_negative_in_buffer
        || is_misread_half
        || opcode.contains("_prefetch_") && opcode != "s_set_inst_prefetch_distance"
        || is_constant_result
        || is_odd_matrix
        || negates_integer
        || selects_half_of_a_word
        || idle_fields.iter().any(|field| text.contains(field))
}

/// The bits of `op_sel`, as LLVM lists them, that a scaled conversion's pseudo-code reads.
fn selectors_of_conversion(opcode: &str) -> u8 {
    let (rest, from) = opcode.rsplit_once('_').unwrap();
    let (is_pair, is_random) = (opcode.contains("_pk_"), opcode.contains("_sr_"));
    let to = &rest[rest.len() - 3..];
    match (from, to) {
        ("fp8" | "bf8", _) if is_pair => 0b1,
        ("fp8" | "bf8", "f16") => 0b111,
        ("fp8" | "bf8" | "fp4", _) => 0b11,
        (_, "fp4") => 0b1100,
        ("f32", _) if is_random => 0b1100,
        _ if is_random => 0b1101,
        ("f32", _) => 0b1000,
        _ => 0b100,
    }
}

/// The encodings and modifiers that the manual says are not decoded.
fn is_left_out(line: &Line) -> bool {
    let (text, opcode) = (&line.text, opcode(&line.text));
    let is_graphics = ["exp", "lds_", "ds_direct", "ds_param", "v_interp"]
        .iter()
        .any(|start| opcode.starts_with(start));
    is_graphics
        || opcode.contains("_format_") && text.ends_with(" lds")
        || text.ends_with(" gds") && !opcode.starts_with("ds_gws")
        || opcode.starts_with("v_movrel") && (text.contains("_dpp") || text.contains("_sdwa"))
        || [" tfe", " lwe", " r128", "_MSAA", "lds_direct"]
            .iter()
            .any(|word| text.contains(word))
}

/// `BAREHIP_DECODER_VARIANTS` sets how many random operands each opcode number gets, and adds the
/// waves of 64 lanes that Radeons have.
fn check_every_opcode(arch: Arch) {
    let asked = std::env::var("BAREHIP_DECODER_VARIANTS")
        .ok()
        .map(|count| count.parse().unwrap());
    for wide in [false, true]
        .into_iter()
        .take(if asked.is_none() || is_gfx9(arch) {
            1
        } else {
            2
        })
    {
        let target = Target::of(arch, wide);
        let words = match asked {
            Some(variants) => candidates(arch, variants),
            None if base_of(arch).is_none() => candidates(arch, 20),
            None => [candidates(arch, 0), own_candidates(arch, 20)].concat(),
        };
        let all = known_to_llvm(target, &words);
        let lines: Vec<_> = all
            .iter()
            .filter(|line| !is_meaningless(line) && !is_left_out(line) && !is_refused(line))
            .cloned()
            .collect();
        assert_decoder_agrees(target, &lines);
        if !wide {
            check_executed(target, &all);
        }
    }
}

macro_rules! every_opcode {
    ($($test:ident: $arch:ident),*) => {$(
        #[test]
        #[ignore = "needs LLVM"]
        fn $test() {
            check_every_opcode(Arch::$arch);
        }
    )*};
}

every_opcode! {
    every_opcode_of_gfx90a: Gfx90a, every_opcode_of_gfx942: Gfx942, every_opcode_of_gfx1030: Gfx1030,
    every_opcode_of_gfx1100: Gfx1100, every_opcode_of_gfx1201: Gfx1201, every_opcode_of_gfx900: Gfx900,
    on_demand_every_opcode_of_gfx906: Gfx906, every_opcode_of_gfx908: Gfx908, every_opcode_of_gfx950: Gfx950,
    every_opcode_of_gfx1010: Gfx1010, on_demand_every_opcode_of_gfx1012: Gfx1012, every_opcode_of_gfx1151: Gfx1151
}

/// The opcodes that the decoder finds among the plain candidates.
fn known_to_us(target: Target) -> BTreeSet<String> {
    let decode = |words: [u32; 3]| {
        disassemble(
            target.arch,
            target.lanes,
            words.map(u32::to_le_bytes).as_flattened(),
        )
        .ok()
    };
    candidates(target.arch, 0)
        .into_iter()
        .filter_map(decode)
        .map(|ours| opcode(&ours.text).into())
        .collect()
}

#[test]
fn the_manual_lists_only_opcodes_that_exist() {
    let known: Vec<_> = Arch::ALL
        .iter()
        .flat_map(|&arch| known_to_us(Target::of(arch, false)))
        .collect();
    for pattern in documented_refusals() {
        assert!(
            known.iter().any(|opcode| matches(pattern, opcode)),
            "there is no {pattern}"
        );
    }
}

#[test]
fn no_instruction_panics_whatever_its_operands_and_registers() {
    for &arch in Arch::ALL {
        run_random_words(arch);
    }
}

fn run_random_words(arch: Arch) {
    let mut rng = Rng::with_seed(5);
    let (mut all, is_variant) = (own_candidates(arch, 3), base_of(arch).is_some());
    all.extend((0..if is_variant { 500 } else { 5_000 }).map(|_| [(); 3].map(|()| rng.u32(..))));
    let mut ran = 0;
    for words in all {
        let bytes = words.map(u32::to_le_bytes);
        let target = Target::of(arch, rng.bool());
        if disassemble(arch, target.lanes, bytes.as_flattened()).is_err() {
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
        let stop = step(target, bytes.as_flattened(), &mut ram, |group| {
            let wave = &mut group.waves_mut()[0];
            wave.sgprs_mut().fill_with(&mut word);
            for index in 0..6 {
                let base = word();
                wave.vgpr_mut(index).unwrap().fill(base);
                wave.vgpr_mut(index).unwrap()[24..32].fill_with(&mut word);
            }
            wave.set_mode(mode);
            wave.set_exec(exec);
        });
        ran += usize::from(stop == Stop::Yielded);
    }
    let least = if is_variant { 100 } else { 10_000 };
    assert!(ran > least, "{arch:?}: only {ran} instructions ran");
}

/// The bytes are `llvm-mc`'s.
#[test]
fn a_negation_with_no_effect_is_still_printed() {
    let bytes = [0x00, 0x44, 0x16, 0xcc, 0x01, 0x05, 0x0e, 0x1c];
    let text = disassemble(Arch::Gfx1100, 32, &bytes).unwrap().text;
    assert_eq!(text, "v_dot4_i32_iu8 v0, v1, v2, v3 neg_hi:[0,0,1]");
}
