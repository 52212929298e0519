//! What the hardware pays for each kind of copy, beside AMD's runtime, and the forms that the oracle lacks.

use std::fs;
use std::path::Path;

use serde_json::Value;
use system_tests::{Hip, Program, Run, finish, fixture, models_for};

const COLUMNS: [&str; 4] = ["packets", "signals", "interrupts", "system fences"];
type Counts = [usize; COLUMNS.len()];

/// What one line of the record costs. The copy engine signals with a fence or an add, and fills
/// a mailbox with one more fence before each trap.
fn cost(entry: &Value) -> [isize; COLUMNS.len()] {
    let is_set = |value: &Value| isize::from(value.as_u64().unwrap_or(0) != 0);
    let is_system = |fence: &str| isize::from(entry[fence] == 2);
    match (entry["kind"].as_str(), entry["type"].as_str()) {
        (Some("packet"), _) => [
            1,
            is_set(&entry["completion_signal"]),
            is_set(&entry["signal"]["event_mailbox_ptr"]),
            is_system("acquire") + is_system("release"),
        ],
        (Some("sdma"), Some("fence" | "add")) => [1, 1, 0, 0],
        (Some("sdma"), Some("trap")) => [1, -1, 1, 0],
        (Some("sdma"), _) => [1, 0, 0, 0],
        _ => [0; 4],
    }
}

fn steps(run: Run, program: &Path) -> Vec<(String, Counts)> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let run = run.options(&format!("record={}", file.path().display()));
    finish(run.command(program).arg(file.path())).succeeded();
    let text = fs::read_to_string(file.path()).unwrap();
    let record =
        Vec::<Value>::from_iter(text.lines().map(|line| serde_json::from_str(line).unwrap()));
    let step = |part: &[Value]| {
        let start = part.iter().position(|entry| entry["kind"] == "step")?;
        let sum = |column: usize| {
            part[start..]
                .iter()
                .map(|entry| cost(entry)[column])
                .sum::<isize>()
        };
        let counts = std::array::from_fn(|column| sum(column).try_into().unwrap());
        Some((part[start]["name"].as_str()?.to_owned(), counts))
    };
    record
        .split(|entry| entry["kind"] == "step_end")
        .filter_map(step)
        .collect()
}

/// Our counts for the steps that are known to cost more than AMD's.
///
/// ROCm waits on a copy engine's own signal. Our copy ends in the stream's queue, whose fence lets every stream's kernels see
/// the data, and that costs two more packets. After 16 copies in a row that were each waited for, a copy carries its own
/// marker, which saves one.
fn known_counts(step: &str) -> Option<Counts> {
    let (work, size) = step.rsplit_once(", ").unwrap();
    Some(match (work, size) {
        ("rows with gaps", _) => [2, 1, 0, 2],
        (_, "4 KiB") if work.starts_with("blocking") => [2, 1, 0, 2],
        (_, "4 KiB") | ("device to device" | "fill", _) | ("device to peer", "256 KiB") => {
            return None;
        }
        // By now the null stream's wait is predicted, and the copy carries its marker.
        ("blocking, device to pageable", "4096 KiB") => [4, 2, 0, 2],
        ("eight in a row", _) => [33, 9, 0, 2],
        ("in, kernel, out", _) => [12, 4, 0, 4],
        _ => [5, 2, 0, 2],
    })
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn only_the_known_copies_cost_the_hardware_more_than_under_amds_runtime() {
    let program = Program::hip(&fixture("programs/copy_costs.hip"), Hip::Seven).compile();
    let run = Run::on("gfx90a,gfx90a");
    let (amd, ours) = (
        steps(run.clone().amd_runtime(Hip::Seven), &program),
        steps(run, &program),
    );
    assert_eq!((amd.len(), ours.len()), (29, 29));
    println!("{COLUMNS:?}");
    let mut unexpected = Vec::new();
    for ((name, amd), (_, ours)) in amd.iter().zip(&ours) {
        println!("{name:42} AMD {amd:3?}, barehip {ours:3?}");
        assert!(ours[0] > 0, "{name} has no packets");
        let is_dearer = ours.iter().zip(amd).any(|(ours, most)| ours > most);
        if is_dearer.then_some(*ours) != known_counts(name) {
            unexpected.push(name);
        }
    }
    assert!(unexpected.is_empty(), "{unexpected:?}");
}

#[test]
#[ignore = "needs hipcc, clang-19 and HIP 7's headers"]
fn the_forms_of_hip_5_and_hip_7_copy_what_they_name() {
    let sevens = models_for("copy_forms")
        .into_iter()
        .map(|model| (Hip::Seven, model));
    for (hip, model) in sevens.chain([(Hip::Five, "gfx90a")]) {
        let program = Program::hip(&fixture("programs/copy_forms.hip"), hip)
            .targets(model)
            .compile();
        if let Err(outcome) = Run::on(&format!("{model},{model}")).check_client(&program, hip) {
            panic!("with {hip:?}: {outcome}");
        }
    }
}
