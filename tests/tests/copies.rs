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

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn no_copy_costs_the_hardware_more_than_under_amds_runtime() {
    let program = Program::hip(&fixture("programs/copy_costs.hip"), Hip::Six).compile();
    let run = Run::on("gfx90a,gfx90a");
    let (amd, ours) = (
        steps(run.clone().amd_runtime(Hip::Six), &program),
        steps(run, &program),
    );
    assert_eq!((amd.len(), ours.len()), (29, 29));
    println!("{COLUMNS:?}");
    let mut dearer = Vec::new();
    for ((name, amd), (_, ours)) in amd.iter().zip(&ours) {
        println!("{name:42} AMD {amd:3?}, barehip {ours:3?}");
        assert!(ours[0] > 0, "{name} has no packets");
        if ours.iter().zip(amd).any(|(ours, amd)| ours > amd) {
            dearer.push(name);
        }
    }
    assert!(dearer.is_empty(), "{dearer:?}");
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
