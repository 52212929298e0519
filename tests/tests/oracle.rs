//! The programs in `oracle/` print the same on AMD's runtime and on ours, over the same software GPUs.
//!
//! `BAREHIP_ORACLE=copies,streams:priorities` runs one file, and one section of another.
//! With HIP 7 each file runs on gfx90a and one other model, or on those of `BAREHIP_MODELS`. Older releases run on gfx90a.
//! With `--nocapture`, a chosen file's output on AMD's runtime is shown too.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::{env, fs};

use system_tests::{
    Hip, MODELS, Outcome, PM4_MODELS, Program, Run, chosen_models, dist, finish, fixture,
    models_for, names_in, on_all_cores,
};
use xtask::abi::{ABIS, Abi, EXTENSION_NODE, plain_name};
use xtask::api::{oracle_sources, words};
use xtask::peer;

const CHOICE: &str = "BAREHIP_ORACLE";
/// The line by which a file asks to be compared with ROCm 5.2 as well.
const ALSO_HIP_5: &str = "// oracle: also HIP 5";
const ONLY_HIP_7: &str = "// oracle: only HIP 7";
const PROGRESS: &str = "reached line ";
const UNLISTED: &str = "-> NOT AS LISTED";

/// What is wrong with one runtime's run, whatever the other's was.
fn faults(runtime: &str, outcome: &Outcome, source: &str) -> String {
    let mut report = String::new();
    let (progress, messages): (Vec<_>, Vec<_>) =
        (outcome.stderr.lines()).partition(|line| line.starts_with(PROGRESS));
    if !outcome.status.success() || !outcome.stdout.ends_with("end\n") {
        let ending = match outcome.status.signal() {
            Some(libc::SIGALRM) => "hung".into(),
            _ => format!("stopped ({})", outcome.status),
        };
        let number = progress.last().map(|line| &line[PROGRESS.len()..]);
        let number: usize = number.and_then(|text| text.parse().ok()).unwrap_or(1);
        let line = source.lines().nth(number - 1).unwrap_or_default().trim();
        writeln!(
            report,
            "{runtime} {ending} at or after line {number}: {line}"
        )
        .unwrap();
    } else if !outcome.stdout.starts_with(&format!("runtime: {runtime}\n")) {
        writeln!(report, "the program did not run on {runtime}").unwrap();
    } else if !outcome.stdout.contains("\nsection ") {
        writeln!(report, "no section ran on {runtime}").unwrap();
    }
    // AMD's runtime talks about bad arguments. Ours, and the model under it, must stay quiet.
    if runtime == "barehip" || !report.is_empty() {
        // A stub says its name, and code for another GPU its remedy. Their codes are compared like any other.
        for message in messages
            .iter()
            .filter(|line| !line.ends_with("is not implemented"))
            .filter(|line| !line.starts_with("barehip: no code for this GPU"))
        {
            writeln!(report, "{runtime} wrote: {message}").unwrap();
        }
    }
    for line in (outcome.stdout.lines()).filter(|line| line.contains(UNLISTED)) {
        writeln!(report, "on {runtime}, line {line}").unwrap();
    }
    report
}

/// The lines that differ, up to where the two programs part ways.
fn differences(amds: &str, ours: &str) -> String {
    let mut report = String::new();
    for (amds, ours) in amds.lines().zip(ours.lines()).skip(1) {
        if amds == ours || amds.contains(UNLISTED) || ours.contains(UNLISTED) {
            continue;
        }
        match (amds.split_once(" -> "), ours.split_once(" -> ")) {
            (Some((step, amds)), Some((same, ours))) if step == same => {
                writeln!(report, "line {step}\n    AMD {amds}, barehip {ours}").unwrap();
            }
            _ => {
                return report
                    + &format!("they part ways:\n    AMD     {amds}\n    barehip {ours}\n");
            }
        }
    }
    report
}

/// `ours` makes the run on our runtime from one that has the GPUs and options of AMD's.
fn compare(
    (path, source, section): (&Path, &str, Option<&str>),
    (hip, model): (Hip, &str),
    ours: fn(Run) -> Run,
) -> String {
    let run = Run::on(&format!("{model},{model}")).options("pcie-peers");
    let program = Program::hip(path, hip)
        .sharing_headers()
        .targets(model)
        .flag(format!("-DMODEL=\"{model}\""))
        .flag("-O1")
        .flag("-w");
    // The host's code only makes calls, and compiles much faster unoptimised.
    let program = program.flag("-Xarch_host").flag("--optimize=0");
    let program = match source.contains("#include <hsa/") {
        // Not among the flags, so that it shares the other files' precompiled headers.
        true => (program.link(format!("-I{}", peer::hsa_headers().display())))
            .link("-Xlinker")
            .link(peer::hsa_library()),
        false => program,
    };
    let program = program.link("-ldl").link("-lpthread").compile();
    let [amds, ours] = [run.clone().amd_runtime(hip), ours(run)]
        .map(|run| finish(run.command(&program).args(section)));
    if env::var_os(CHOICE).is_some() && env::args().any(|word| word == "--nocapture") {
        print!("{}", amds.stdout);
    }
    differences(&amds.stdout, &ours.stdout)
        + &faults("AMD", &amds, source)
        + &faults("barehip", &ours, source)
}

/// Whether a model has what a file is about. `textures.rs` and hip-rt's tests cover the refusals.
fn has_subject(model: &str, file: &str) -> bool {
    match file {
        "arrays" | "array_copies" | "textures" => model != "gfx942",
        _ => true,
    }
}

#[test]
#[ignore = "needs hipcc, clang-19 and ROCm"]
fn both_runtimes_print_the_same() {
    let failed = on_all_cores(&names_in("oracle", CHOICE), |choice| {
        let mut failed = Vec::new();
        let mut parts = choice.split(':');
        let (name, section) = (parts.next().unwrap(), parts.next());
        let path = fixture(&format!("oracle/{name}.hip"));
        let source = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{name}: {error}"));
        let mut models = match name {
            // A grid's barrier is in memory on some generations, and in hardware on others.
            "cooperative" => chosen_models().unwrap_or(MODELS.into()),
            _ => models_for(name),
        };
        models.retain(|model| has_subject(model, name));
        let mut runs = Vec::from_iter(models.iter().map(|&model| (Hip::Seven, model)));
        if models.contains(&"gfx90a") && !source.contains(ONLY_HIP_7) {
            runs.push((Hip::Six, "gfx90a"));
            runs.extend(source.contains(ALSO_HIP_5).then_some((Hip::Five, "gfx90a")));
        }
        for (hip, model) in runs {
            let report = compare((&path, &source, section), (hip, model), |run| run);
            if !report.is_empty() {
                let run = format!("{name}.hip with HIP {} on {model}", hip.abi().major);
                eprintln!("== {run}\n{report}");
                failed.push(run);
            }
        }
        failed
    })
    .concat();
    assert!(failed.is_empty(), "the runtimes disagree on {failed:?}");
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn on_demand_graphs_as_pm4_print_what_amds_do() {
    let ours = |run: Run| run.options("pcie-peers,hostile=5").with_pm4_graphs();
    let mut report = String::new();
    for name in names_in("oracle", CHOICE) {
        let path = fixture(&format!("oracle/{name}.hip"));
        let source = fs::read_to_string(&path).unwrap();
        if source.contains("hipGraphLaunch") {
            for model in chosen_models().unwrap_or(PM4_MODELS.into()) {
                match compare((&path, &source, None), (Hip::Seven, model), ours) {
                    none if none.is_empty() => {}
                    found => writeln!(report, "== {name}.hip on {model}\n{found}").unwrap(),
                }
            }
        }
    }
    assert!(report.is_empty(), "{report}");
}

/// What we implement of the names that AMD added after 7.2.4.
const AFTER_ROCM_7_2: &str = "hipGetProcAddress_spt hipKernelGetAttribute hipKernelGetFunction hipKernelGetParamInfo \
    hipKernelSetAttribute hipLibraryGetGlobal hipLibraryGetManaged hipLibraryGetModule hipMemGetMemPool \
    hipMemPrefetchBatchAsync hipMemSetMemPool hipDevResourceGenerateDesc hipDevSmResourceSplit \
    hipDevSmResourceSplitByCount hipDeviceGetDevResource hipDeviceGetExecutionCtx hipExecutionCtxDestroy \
    hipExecutionCtxGetDevResource hipExecutionCtxGetDevice hipExecutionCtxGetId hipExecutionCtxRecordEvent \
    hipExecutionCtxStreamCreate hipExecutionCtxSynchronize hipExecutionCtxWaitEvent hipGreenCtxCreate \
    hipStreamGetDevResource hipProfilerDisableExt hipProfilerEnableExt hipProfilerGetRecordsExt \
    hipProfilerRegisterChunkCallbackExt hipDrvMemDiscardAndPrefetchBatchAsync hipDrvMemDiscardBatchAsync \
    hipMemDiscardAndPrefetchBatchAsync hipMemDiscardBatchAsync hipExtDisableLogging hipExtEnableLogging \
    hipExtSetLoggingParams hipMipmappedArrayGetMemoryRequirements hipOccupancyMaxActiveClusters \
    hipOccupancyMaxPotentialClusterSize";

/// Why no program here can call a function that we implement, if there is a reason.
fn exception(name: &str) -> Option<&'static str> {
    let is_in = |abi: Abi| {
        let mut amds = (abi.symbols().into_iter()).filter(|&(_, node)| node != EXTENSION_NODE);
        amds.any(|(symbol, _)| plain_name(symbol) == name)
    };
    match name {
        _ if !ABIS.into_iter().any(is_in) => Some("it is our own"),
        _ if AFTER_ROCM_7_2.split_whitespace().any(|later| later == name) => {
            Some("no runtime here has it")
        }
        "hipLaunchKernelGGLImpl" => Some("no header declares it"),
        _ if name.starts_with("__hip") || name.starts_with("__gnu") => {
            Some("the compiler calls it")
        }
        _ if name.starts_with("hiprtc") => Some("it is forwarded to AMD's own"),
        _ => None,
    }
}

#[test]
fn every_function_that_we_implement_is_compared() {
    let sources = oracle_sources().unwrap();
    let named: BTreeSet<_> = sources.values().flat_map(|source| words(source)).collect();
    // HIP's headers turn plain names into those with a suffix.
    let is_named = |name: &str| match name.strip_suffix("_spt") {
        Some(plain) if words(&sources["per_thread"]).any(|word| word == plain) => true,
        _ => named.contains(name) || named.contains(name.trim_end_matches("R0600")),
    };
    let symbols = ABIS.iter().flat_map(|abi| abi.symbols());
    let names: BTreeSet<_> = symbols.map(|(symbol, _)| plain_name(symbol)).collect();
    let mut missing = Vec::from_iter(names);
    missing.retain(|name| dist().implements(name) && !is_named(name) && exception(name).is_none());
    let hsa = dist().hsa_functions();
    assert!(hsa.len() > 100, "{hsa:?}");
    // The functions on a signal's value come in each memory order, and a macro there adds those.
    let orders = [
        "_relaxed",
        "_acquire",
        "_release",
        "_scacq_screl",
        "_acq_rel",
        "_scacquire",
        "_screlease",
    ];
    let is_ordered = |name: &str| {
        let mut stems = orders.iter().filter_map(|order| name.strip_suffix(order));
        stems.any(|stem| sources["hsa"].contains(&format!("IN_EACH_ORDER({stem},")))
    };
    missing.extend(
        hsa.into_iter()
            .filter(|name| !named.contains(name) && !is_ordered(name)),
    );
    assert!(
        missing.is_empty(),
        "no program in oracle/ calls {missing:?}"
    );
}

#[test]
fn a_changed_result_and_a_parting_of_ways_are_reported() {
    let amds = "runtime: AMD\n3: f() -> 1\n4: g() -> 2\n5: h() -> 3\n6: i() -> 4\n";
    let ours = "runtime: barehip\n3: f() -> 1\n4: g() -> 7\n6: i() -> 4\nend\n";
    assert_eq!(differences(amds, amds), "");
    assert_eq!(
        differences(amds, ours),
        "line 4: g()\n    AMD 2, barehip 7\n\
         they part ways:\n    AMD     5: h() -> 3\n    barehip 6: i() -> 4\n"
    );
}
