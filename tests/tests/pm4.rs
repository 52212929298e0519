//! Graphs as PM4, through the C library and beside tinygrad.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};
use system_tests::{Hip, Outcome, PM4_MODELS, Program, Run, chosen_models, dist, finish, fixture};
use xtask::bench::{PER_KERNEL, per_kernel};
use xtask::clients::tinygrad;

const LAUNCHES: [&str; 4] = [
    "grid 2,3,1 8,4,1",
    "lds 1,1,1 32,1,1",
    "scratch 1,1,1 64,1,1",
    "packet 1,1,1 96,1,1",
];

static REPLAY: LazyLock<PathBuf> = LazyLock::new(|| {
    let program = Program::c(&fixture("programs/replay_launches.c"));
    program
        .link(dist().lib().join("libamdhip64.so.6"))
        .compile()
});

fn code(chip: &str) -> PathBuf {
    fixture(&format!("kernels/forms.{chip}.co"))
}

fn ours(chip: &str, options: &str) -> Command {
    let mut command = Run::on(chip)
        .options(options)
        .with_pm4_graphs()
        .command(&*REPLAY);
    command.arg(code(chip)).args(LAUNCHES);
    command
}

/// What the kernels of forms.hip leave.
fn assert_is_right(outcome: &Outcome) {
    let grid = |at: u32| at / 32 + at % 8;
    let lds = |at| if at < 32 { 3 * grid(at ^ 1) } else { grid(at) };
    let wanted = (0..192).map(|at| lds(at) + u32::from(at < 64) + 96 * u32::from(at < 96));
    let printed: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(printed, json!({"out": Vec::from_iter(wanted)}), "{outcome}");
}

type Registers = BTreeMap<String, u64>;

/// At each of the last four PM4 dispatches of a program that gets these options for the model.
fn registers(command: impl Fn(&str) -> Command) -> Vec<Registers> {
    let record = tempfile::NamedTempFile::new().unwrap();
    let outcome = finish(&mut command(&format!("record={}", record.path().display()))).succeeded();
    assert_is_right(&outcome);
    assert_eq!(outcome.stderr, "");
    let text = std::fs::read_to_string(record).unwrap();
    let lines = text.lines().filter(|it| it.contains("\"pm4_dispatch\""));
    let mut all = Vec::from_iter(lines.map(|line| {
        let entry: Value = serde_json::from_str(line).unwrap();
        let named = entry["registers"].as_object().unwrap().iter();
        Registers::from_iter(
            named.map(|(name, it)| (name["COMPUTE_".len()..].into(), it.as_u64().unwrap())),
        )
    }));
    all.split_off(all.len() - LAUNCHES.len())
}

/// Why a register of ours may differ from tinygrad's, if it differs in the one way that this allows.
fn reason(
    (chip, kernel): (&str, &str),
    register: &str,
    values: [Option<u64>; 2],
) -> Option<&'static str> {
    const PRIV: u64 = 1 << 20;
    const TRAP_PRESENT: u64 = 1 << 6;
    let is_scratch = register == "TMPRING_SIZE" || register.starts_with("DISPATCH_SCRATCH_BASE_");
    Some(match (register, values) {
        ("PGM_LO", [Some(_), Some(_)])
        | ("PGM_HI" | "USER_DATA_0" | "USER_DATA_1", [Some(_), Some(_)]) => ADDRESS,
        ("USER_DATA_2" | "USER_DATA_3", [Some(_), Some(_)]) if kernel == "packet" => ADDRESS,
        ("PGM_RSRC1", [Some(ours), Some(theirs)]) if chip == "gfx1151" && ours | PRIV == theirs => {
            "tinygrad sets PRIV on all of gfx11. kfdtest sets it on gfx11.0 alone, and LLVM makes up for \
             the traps that it loses only there."
        }
        ("PGM_RSRC2", [Some(ours), Some(theirs)])
            if chip != "gfx1201" && ours == theirs | TRAP_PRESENT =>
        {
            "tinygrad has no trap handler. Before gfx12 a wave needs TRAP_PRESENT to reach ours."
        }
        ("RESTART_X" | "RESTART_Y" | "RESTART_Z", [None, Some(0)]) => {
            "They are for resuming a preempted dispatch. RADV, hipfire and ROCr's translator leave them too."
        }
        ("PERFCOUNT_ENABLE" | "PIPELINESTAT_ENABLE", [None, Some(0)]) => {
            "They are a profiler's, and follow NUM_THREAD_Z. hipfire and ROCr's translator leave them too."
        }
        (_, [_, Some(_)]) if is_scratch && kernel != "scratch" => {
            "We set scratch memory only for a kernel that has any, since the registers are the queue's."
        }
        ("DISPATCH_SCRATCH_BASE_LO" | "DISPATCH_SCRATCH_BASE_HI", [Some(_), Some(_)]) => ADDRESS,
        // The low 12 bits count the waves.
        ("TMPRING_SIZE", [Some(ours), Some(theirs)])
            if ours & 0xfff == theirs & 0xfff && ours < theirs =>
        {
            "tinygrad gives each wave room for 64 lanes and at least 128 bytes, and we only what it needs."
        }
        _ => return None,
    })
}

const ADDRESS: &str = "It holds an address, which the right results vouch for.";

fn compare_with_tinygrad(chip: &str) {
    let ours = registers(|options| ours(chip, options));
    let theirs = registers(|options| {
        let mut python = tinygrad(dist(), chip, options);
        python.args([fixture("programs/tinygrad_launch.py"), code(chip)]);
        for (launch, out) in LAUNCHES.iter().zip(["out:768", "out", "out", "out"]) {
            python.args(["--launch", &format!("{launch} {out}")]);
        }
        python
    });
    let (mut unexplained, mut same) = (Vec::new(), BTreeSet::new());
    for ((launch, ours), theirs) in LAUNCHES.iter().zip(&ours).zip(&theirs) {
        let kernel = launch.split(' ').next().unwrap();
        for register in BTreeSet::from_iter(ours.keys().chain(theirs.keys())) {
            let values = [ours, theirs].map(|it| it.get(register).copied());
            if values[0] == values[1] {
                same.insert(register.as_str());
            } else if reason((chip, kernel), register, values).is_none() {
                unexplained.push(format!("{kernel}: {register} is {values:x?}"));
            }
        }
    }
    assert!(
        unexplained.is_empty(),
        "{chip}, ours and tinygrad's: {unexplained:#?}"
    );
    let compared = [
        "DIM_Y",
        "DISPATCH_INITIATOR",
        "NUM_THREAD_Y",
        "PGM_RSRC3",
        "RESOURCE_LIMITS",
    ];
    assert!(compared.iter().all(|it| same.contains(it)), "{same:?}");
}

#[test]
#[ignore = "needs Python, LLVM 19 and tinygrad"]
fn each_register_is_tinygrads_or_has_a_reason() {
    compare_with_tinygrad("gfx1201");
}

#[test]
#[ignore = "needs Python, LLVM 19 and tinygrad"]
fn on_demand_each_register_on_gfx11_is_tinygrads_or_has_a_reason() {
    ["gfx1100", "gfx1151"]
        .into_iter()
        .for_each(compare_with_tinygrad);
}

#[test]
#[ignore = "needs ROCm, Python, LLVM 19 and tinygrad"]
fn on_demand_a_kernel_costs_the_command_processor_no_more_than_in_tinygrad() {
    let rows = Vec::from_iter(per_kernel(dist()).unwrap().into_iter().map(|it| it.1));
    println!("{rows:?}");
    let (&[same, mixed], []) = rows.as_chunks() else {
        panic!("there are two chains in three forms");
    };
    // Another kernel takes more words, for its registers.
    assert!(mixed[1][2] > same[1][2], "{rows:?}");
    for [aql, ours, theirs] in [same, mixed] {
        assert_eq!((aql[0], ours[0]), (Some(1.0), Some(1.0 / 200.0)));
        for (at, kind) in PER_KERNEL.iter().enumerate().skip(1) {
            // Our buffer also waits once at its start, for the AQL dispatches before it.
            let at_start = f64::from(*kind == "Waits");
            let [own, limit] = [ours, theirs].map(|it| (200.0 * it[at].unwrap()).round());
            assert!(own <= limit + at_start, "{kind}: {ours:?}, {theirs:?}");
        }
    }
}

#[test]
fn the_log_says_once_what_went_as_aql_and_why() {
    let outcome = finish(ours("gfx1100", "").env("AMD_LOG_LEVEL", "2")).succeeded();
    assert_is_right(&outcome);
    let line =
        "barehip: BAREHIP_GRAPH_PM4: kernel \"scratch\" goes as AQL: it needs scratch memory";
    assert!(outcome.stderr.starts_with(line), "{outcome}");
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
}

fn check_program(program: Program, hip: Hip, chip: &str) {
    let run = Run::on(&format!("{chip},{chip}")).options("hostile=3");
    let program = program.targets(chip).compile();
    if let Err(outcome) = run.with_pm4_graphs().check_client(&program, hip) {
        panic!("on {chip}: {outcome}");
    }
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn the_client_of_graphs_is_right() {
    check_program(Program::client("graphs", Hip::Seven), Hip::Seven, "gfx1201");
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn on_demand_every_program_with_graphs_is_right_on_each_chip() {
    for chip in chosen_models().unwrap_or(PM4_MODELS.into()) {
        check_program(Program::client("graphs", Hip::Seven), Hip::Seven, chip);
        for (name, hip) in [
            ("copy_forms", Hip::Seven),
            ("host_functions", Hip::Six),
            ("host_memory", Hip::Six),
        ] {
            let source = fixture(&format!("programs/{name}.hip"));
            check_program(Program::hip(&source, hip), hip, chip);
        }
    }
}
