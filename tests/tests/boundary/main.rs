//! Runs one program on AMD's runtime and on ours, and compares what each hands the hardware.
//!
//! `differences.md` says what is compared, and holds the list of what may differ.

mod facts;
mod kernels;
mod list;
mod memory;
mod packets;
mod record;
mod set_up;

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use serde_json::{Value, json};
use system_tests::{Hip, Outcome, Program, Run, VARIANTS, dist, finish, fixture};

use crate::facts::Difference;
use crate::kernels::Kernels;
use crate::list::List;

const HIP: Hip = Hip::Seven;

static GFX90A: LazyLock<Records> = LazyLock::new(|| Records::make("gfx90a"));

/// Has `launch` run a program on AMD's runtime or ours, which must succeed in silence.
fn record_of(
    gpu: &str,
    amd: Option<Hip>,
    launch: impl FnOnce(Run, &Path) -> Outcome,
) -> (Outcome, Vec<Value>) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let run = amd.into_iter().fold(Run::on(gpu), Run::amd_runtime);
    let run = run.options(&format!("record={}", file.path().display()));
    let outcome = launch(run, file.path());
    let is_silent = (outcome.stderr.lines()).all(|line| HIP.is_debug_warning(line));
    assert!(
        outcome.status.success() && is_silent,
        "{gpu}, {amd:?}: {outcome}"
    );
    let text = fs::read_to_string(file.path()).unwrap();
    let entries = text.lines().map(|line| serde_json::from_str(line).unwrap());
    (outcome, entries.collect())
}

#[derive(Clone)]
struct Records {
    amd: Vec<Value>,
    ours: Vec<Value>,
    kernels: Kernels,
    gpu: &'static str,
}

impl Records {
    fn make(gpu: &'static str) -> Self {
        Self::of_version(5, gpu)
    }

    /// With this version of the code object's format.
    fn of_version(version: u32, gpu: &'static str) -> Self {
        let source = Program::hip(&fixture("tests/boundary/steps.hip"), HIP).targets(gpu);
        let source = source.flag(format!("-mcode-object-version={version}"));
        let program = source.compile();
        let code_object = (source.flag("--cuda-device-only"))
            .flag("--no-gpu-bundle-output")
            .flag("-c")
            .compile();
        let record = |amd, library: std::path::PathBuf| {
            let (outcome, record) = record_of(gpu, amd, |run, file| {
                finish(run.command(&program).arg(file).arg(&code_object))
            });
            let loaded = outcome.stdout.trim_end().strip_prefix("ok: steps, on ");
            let loaded = loaded.and_then(|path| fs::canonicalize(path).ok());
            assert_eq!(loaded, Some(library.canonicalize().unwrap()), "{outcome}");
            record
        };
        Self {
            amd: record(Some(HIP), HIP.amd_library()),
            ours: record(None, dist().hip_library(HIP.abi())),
            gpu,
            kernels: Kernels::of(&code_object),
        }
    }

    fn differences(&self) -> Vec<Difference> {
        let read = |record| record::read(record, &self.kernels);
        facts::compare(&read(&self.amd), &read(&self.ours))
    }

    fn complaints(&self) -> Vec<String> {
        List::of(self.gpu).check(&self.differences())
    }

    #[track_caller]
    fn assert_only_listed_differences(&self) {
        let complaints = self.complaints();
        assert!(
            complaints.is_empty(),
            "the records and tests/tests/boundary/differences.md disagree:\n{}",
            complaints.join("\n")
        );
    }
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn only_the_listed_differences_on_gfx90a() {
    GFX90A.assert_only_listed_differences();
}

/// HIP 5's compiler makes this version, whose hidden arguments are others.
#[test]
#[ignore = "needs clang-19 and ROCm"]
fn only_the_listed_differences_with_code_object_4() {
    let differences = Records::of_version(4, "gfx90a").differences();
    assert_eq!(List::of("gfx90a").unlisted(&differences), [""; 0]);
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn only_the_listed_differences_on_gfx942() {
    Records::make("gfx942").assert_only_listed_differences();
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn only_the_listed_differences_on_gfx1030() {
    Records::make("gfx1030").assert_only_listed_differences();
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn only_the_listed_differences_on_gfx1100() {
    Records::make("gfx1100").assert_only_listed_differences();
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn only_the_listed_differences_on_gfx1201() {
    Records::make("gfx1201").assert_only_listed_differences();
}

#[test]
#[ignore = "needs clang and ROCm"]
fn on_demand_only_the_listed_differences_on_the_variants() {
    let unlisted = VARIANTS.map(|gpu| {
        (
            gpu,
            List::of(gpu).unlisted(&Records::make(gpu).differences()),
        )
    });
    assert!(
        unlisted.iter().all(|(_, lines)| lines.is_empty()),
        "{unlisted:#?}"
    );
}

/// The first entry from the start of `step` on that has `member`.
fn entry_with<'a>(record: &'a mut [Value], step: &str, member: &str) -> &'a mut Value {
    let start = record.iter().position(|entry| entry["name"] == step);
    let mut entries = record[start.unwrap()..].iter_mut();
    let entry = entries.find(|entry| entry.pointer(member).is_some());
    entry.unwrap_or_else(|| panic!("nothing after {step} has {member}"))
}

#[track_caller]
fn assert_caught(complaint: &str, alter: impl FnOnce(&mut Vec<Value>)) {
    let mut records = GFX90A.clone();
    let is_there = |records: &Records| {
        let complaints = records.complaints();
        complaints.iter().any(|line| line.starts_with(complaint))
    };
    assert!(!is_there(&records), "{complaint}: even when unaltered");
    alter(&mut records.ours);
    assert!(is_there(&records), "{complaint}: not caught");
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn one_flipped_bit_is_caught() {
    #[rustfmt::skip]
    let flips = [
        ("GET_VERSION", "/in/default_policy", 0, "ioctl/SET_MEMORY_POLICY/default_policy"),
        ("GET_VERSION", "/out/flags", 25, "memory/event page/UNCACHED"),
        ("GET_VERSION", "/in/ctl_stack_size", 12, "queue/ctl_stack_size"),
        ("GET_VERSION", "/fields/max_wave_id", 3, "amd_queue_t/max_wave_id"),
        ("GET_VERSION", "/save_area/debug_size", 6, "save area/debug_size"),
        ("module", "/commands/1", 29, "invalidate/commands"),
        ("3D grid", "/fields/grid_size_z", 0, "3D grid/dispatch 1/grid_size_z"),
        ("1D grid", "/acquire", 0, "1D grid/dispatch 1/acquire"),
        ("1D grid", "/fields/kernarg_address", 2, "1D grid/dispatch 1/kernarg misalignment"),
        ("dynamic LDS", "/fields/group_segment_size", 8, "dynamic LDS/dispatch 1/group_segment_size"),
        ("event", "/signal/event_mailbox_ptr", 50, "event/barrier 1/signal/interrupt"),
        ("private array", "/fields/compute_tmpring_size", 12, "private array/scratch/WAVESIZE"),
        ("private array", "/fields/scratch_resource_descriptor_0", 12, "private array/scratch/descriptor base"),
        ("larger stack", "/fields/compute_tmpring_size", 3, "larger stack/scratch/WAVES"),
        // A listed field may hold only its listed value.
        ("larger stack", "/fields/scratch_backing_memory_byte_size", 3, "larger stack/scratch/size"),
    ];
    for (step, member, bit, place) in flips {
        assert_caught(&format!("not listed: {place}:"), |record| {
            let value = entry_with(record, step, member).pointer_mut(member);
            let value = value.unwrap();
            *value = json!(value.as_u64().unwrap() ^ 1 << bit);
        });
    }
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn a_wrong_hidden_argument_and_a_missing_packet_are_caught() {
    assert_caught(
        "not listed: 3D grid/dispatch 1/hidden_block_count_x:",
        |record| {
            let kernarg = &mut entry_with(record, "3D grid", "/kernarg")["kernarg"];
            let mut hex = kernarg.as_str().unwrap().to_owned();
            // It follows 24 bytes of the kernel's own arguments.
            hex.replace_range(48..50, "63");
            *kernarg = hex.into();
        },
    );
    assert_caught("not listed: module/packets:", |record| {
        record.retain(|entry| entry["type"] != "pm4");
    });
    assert_caught("not listed: two streams/packets:", |record| {
        record.retain(|entry| entry["fields"]["dep_signal_0"].as_u64().unwrap_or(0) == 0);
    });
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn a_listed_difference_that_is_gone_is_caught() {
    assert_caught(
        "no longer occurs: ioctl/SET_MEMORY_POLICY/alternate_aperture_base:",
        |record| {
            let policy = entry_with(record, "GET_VERSION", "/in/alternate_aperture_base");
            policy["in"]["alternate_aperture_base"] = json!(0x20_0000);
        },
    );
}
