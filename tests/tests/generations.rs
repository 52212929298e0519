//! Whole programs on the models other than gfx90a.

use std::process::Command;

use serde_json::Value;
use system_tests::{Hip, MODELS, Program, Run, barehip, clients_of, finish, fixture, llvm_for};

/// Runs a model's share of the clients on both runtimes.
fn check_clients(model: &str) {
    let mut failed = Vec::new();
    for name in &clients_of(model) {
        let program = Program::client(name, Hip::Seven).targets(model).compile();
        for (runtime, run) in [
            ("ours", Run::on(model)),
            ("AMD's", Run::on(model).amd_runtime(Hip::Seven)),
        ] {
            if let Err(outcome) = run.check_client(&program, Hip::Seven) {
                eprintln!("{name}: {outcome}");
                failed.push(format!("{name} on {runtime}"));
            }
        }
    }
    assert!(failed.is_empty(), "{model}: {failed:?}");
}

macro_rules! clients {
    ($($test:ident: $model:literal),*) => {$(
        #[test]
        #[ignore = "needs clang and ROCm"]
        fn $test() {
            check_clients($model);
        }
    )*};
}

clients! {
    clients_on_gfx900: "gfx900", clients_on_gfx906: "gfx906", clients_on_gfx908: "gfx908",
    clients_on_gfx942: "gfx942", clients_on_gfx950: "gfx950", clients_on_gfx1010: "gfx1010",
    clients_on_gfx1030: "gfx1030", clients_on_gfx1100: "gfx1100", clients_on_gfx1151: "gfx1151",
    clients_on_gfx1201: "gfx1201"
}

#[test]
#[ignore = "needs clang-22 and ROCm"]
fn on_demand_small_floats_convert_as_on_the_host() {
    let program = Program::hip(&fixture("programs/small_floats.hip"), Hip::Seven);
    let program = program.targets("gfx950").compile();
    if let Err(outcome) = Run::on("gfx950").check_client(&program, Hip::Seven) {
        panic!("{outcome}");
    }
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn each_chip_has_the_attributes_that_amds_runtime_reports() {
    let program = Program::hip(&fixture("programs/attributes.hip"), Hip::Seven);
    let chips = ["gfx906", "gfx1010", "gfx1102", "gfx1103"];
    let gpus = [&MODELS[..], &chips].concat().join(",");
    let program = program.targets(&gpus).compile();
    let runs = [Run::on(&gpus).amd_runtime(Hip::Seven), Run::on(&gpus)];
    let [amd, ours] = runs.map(|run| run.program(&program).succeeded().stdout);
    let lines = amd.lines().zip(ours.lines());
    let differences = Vec::from_iter(lines.filter(|(amd, ours)| amd != ours));
    assert!(amd.contains("gfx1102 WarpSize 32") && amd.lines().count() == ours.lines().count());
    assert!(differences.is_empty(), "AMD's and ours: {differences:#?}");
}

/// The waves that fit on a SIMD unit for each kernel of `registers.hip`: by LLVM's count, and by ours.
fn waves_by_registers(chip: &str, lanes: u32) -> [Vec<u64>; 2] {
    let object = tempfile::NamedTempFile::new().unwrap();
    let mut clang = Command::new(format!("clang-{}", llvm_for(chip)));
    clang.args("-O2 -xhip -nogpulib -nogpuinc --cuda-device-only -c".split(' '));
    clang.arg("-Rpass-analysis=kernel-resource-usage");
    clang.arg(format!("--offload-arch={chip}"));
    clang.args((lanes == 64).then_some("-mwavefrontsize64"));
    clang.arg(fixture("programs/registers.hip"));
    let remarks = finish(clang.arg("-o").arg(object.path()))
        .succeeded()
        .stderr;
    let counts = remarks.split("Occupancy [waves/SIMD]: ").skip(1);
    // LLVM counts all of a SIMD unit's slots. As in ROCm, we take 32 waves for a compute unit.
    let most = if chip.starts_with("gfx9") { 8 } else { 16 };
    let llvms = counts.map(|rest| most.min(rest.split(' ').next().unwrap().parse().unwrap()));

    let mut inspect = barehip();
    inspect.args(["inspect", "--json", "--block", &lanes.to_string()]);
    let report = finish(inspect.arg(object.path())).succeeded().stdout;
    let report: Value = serde_json::from_str(&report).unwrap();
    let mut kernels = Vec::from_iter(report["code_objects"][0]["kernels"].as_array().unwrap());
    kernels.sort_by_key(|kernel| kernel["vgprs"].as_u64());
    let waves = |kernel: &Value| kernel["occupancy"]["waves_per_simd"].as_u64().unwrap();
    [llvms.collect(), kernels.into_iter().map(waves).collect()]
}

#[test]
#[ignore = "needs clang-19"]
fn each_chip_has_the_registers_that_llvm_counts_on() {
    let chips = "gfx900 gfx906 gfx908 gfx90a gfx90c gfx942 gfx950 gfx1010 gfx1011 gfx1012 gfx1013 \
        gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036 gfx1100 gfx1101 gfx1102 gfx1103 \
        gfx1150 gfx1151 gfx1152 gfx1153 gfx1200 gfx1201";
    for chip in chips.split(' ') {
        for lanes in [64]
            .into_iter()
            .chain(chip.starts_with("gfx1").then_some(32))
        {
            let [llvms, ours] = waves_by_registers(chip, lanes);
            assert_eq!((16, ours), (llvms.len(), llvms), "{chip}, {lanes} lanes");
        }
    }
}

#[test]
#[ignore = "slow without optimisation"]
fn the_demo_is_right_on_each_model() {
    for model in MODELS {
        let outcome = finish(barehip().args(["demo", "--sim", model, "--picture", "/dev/null"]));
        let outcome = outcome.succeeded();
        assert_eq!(
            outcome.stdout.matches("matches the CPU").count(),
            3,
            "{outcome}"
        );
        assert_eq!(outcome.stderr, "");
    }
}
