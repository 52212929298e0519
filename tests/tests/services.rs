//! What a program sees of device `printf`, `assert` and `abort`, from both compilers.

use system_tests::{Hip, MODELS, Outcome, Program, Run, finish, fixture, models_for};

const SUCCESS: &str = "hipSuccess hipSuccess 7\n";
const FAILURE: &str = "hipErrorLaunchFailure hipErrorLaunchFailure 7\n";

/// Runs `programs/services.hip` as each toolchain builds it, on the kernel of its time.
fn each_outcome(mode: &str) -> impl Iterator<Item = Outcome> {
    let builds = [
        (Hip::Five, "-O2", "linux-6.1"),
        (Hip::Six, "-O2", ""),
        (Hip::Six, "-O2", "hostile=1"),
        (Hip::Six, "-O0", "small-bar"),
    ];
    let on_gfx90a = builds.map(|(hip, level, options)| ("gfx90a", hip, level, options));
    let on_the_others = MODELS[1..]
        .iter()
        .map(|&model| (model, Hip::Six, "-O2", ""));
    (on_gfx90a.into_iter().chain(on_the_others))
        .map(move |(model, hip, level, options)| run(mode, model, hip, level, options))
}

fn run(mode: &str, model: &str, hip: Hip, level: &str, options: &str) -> Outcome {
    let program = Program::hip(&fixture("programs/services.hip"), hip)
        .targets(model)
        .flag(level);
    let run = Run::on(model).options(options);
    finish(run.command(program.compile()).arg(mode)).succeeded()
}

#[test]
#[ignore = "needs hipcc, clang-19 and ROCm"]
fn output_is_the_hosts_own_in_order_and_flushed_by_a_synchronise() {
    for (host, device) in each_outcome("host").zip(each_outcome("strings")) {
        assert_eq!(host.stdout.lines().count(), 2);
        assert_eq!(device.stdout, format!("before\n{}{SUCCESS}", host.stdout));
        assert_eq!(device.stderr, "");
    }
}

#[test]
#[ignore = "needs hipcc, clang-19 and ROCm"]
fn hostile_formats_do_no_harm() {
    for outcome in each_outcome("hostile") {
        let expected = format!("before\nn: 1\nmissing: 2 %s %f\nwide: -1\n{SUCCESS}");
        assert_eq!(outcome.stdout, expected);
    }
}

#[test]
#[ignore = "needs hipcc, clang-19 and ROCm"]
fn a_failed_assertion_is_printed_and_fails_later_calls() {
    for outcome in each_outcome("assert-fails") {
        assert_eq!(outcome.stdout, FAILURE);
        let message = "void asserts(int): Device-side assertion `threadIdx.x != limit' failed.\n";
        assert!(outcome.stderr.starts_with("services.hip:"), "{outcome}");
        assert_eq!(outcome.stderr.matches(message).count(), 1, "{outcome}");
    }
    for outcome in each_outcome("assert-holds") {
        assert_eq!((&*outcome.stdout, &*outcome.stderr), (SUCCESS, ""));
    }
}

#[test]
#[ignore = "needs hipcc, clang-19 and ROCm"]
fn abort_keeps_earlier_output_and_fails_later_calls() {
    for outcome in each_outcome("abort") {
        assert_eq!(outcome.stdout, format!("before\nlast words\n{FAILURE}"));
    }
}

#[test]
#[ignore = "needs hipcc, clang-19 and ROCm"]
fn a_process_exits_while_its_kernel_prints() {
    for outcome in each_outcome("chatter") {
        assert!(outcome.stdout.starts_with("more\n"));
        assert_eq!(outcome.stderr, "");
    }
}

#[test]
#[ignore = "needs hipcc, clang-19 and ROCm"]
fn a_forked_child_exits_and_repeats_no_output() {
    for (alone, forking) in each_outcome("strings").zip(each_outcome("fork")) {
        assert_eq!(forking.stdout, alone.stdout);
    }
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn without_pcie_atomics_only_a_kernel_that_calls_fails() {
    assert_eq!(
        run("assert-holds", "gfx90a", Hip::Six, "-O0", "no-atomics").stdout,
        SUCCESS
    );
    let outcome = run("strings", "gfx90a", Hip::Six, "-O0", "no-atomics");
    assert_eq!(
        outcome.stdout,
        "hipErrorIllegalAddress hipErrorIllegalAddress 7\n"
    );
}

#[test]
#[ignore = "needs clang-19 and ROCm"]
fn buffered_output_is_the_hosts_own() {
    for model in models_for("buffered") {
        let program = Program::hip(&fixture("programs/services.hip"), Hip::Six).targets(model);
        let program = program.flag("-mprintf-kind=buffered").compile();
        let output = |mode| finish(Run::on(model).command(&program).arg(mode)).succeeded();
        let (host, device) = (output("host").stdout, output("twice"));
        assert_eq!(
            device.stdout,
            format!("before\n{host}{host}variable 5\n{SUCCESS}")
        );
        assert_eq!(device.stderr, "");
        let failed = output("abort").stdout;
        assert_eq!(failed, format!("before\nlast words\n{FAILURE}"));
    }
}
