//! Programs that fork, exit, take signals, run short or misuse handles, on the linked library.

use std::process::Command;

use system_tests::{Program, Run, dist, finish, fixture};
use xtask::abi::Abi;

const ONE_GPU: &str = "gfx90a";
const TWO_GPUS: &str = "gfx90a,gfx90a";

/// The command for `programs/hosts/FILE.c` and one of its scenarios, named as `FILE/SCENARIO`.
fn command(run: &Run, scenario: &str) -> Command {
    let (file, scenario) = scenario.split_once('/').unwrap();
    let program = Program::c(&fixture(&format!("programs/hosts/{file}.c")))
        .flag("-Wno-unused-function")
        .flag("-pthread")
        .link(dist().hip_library(Abi::HIP_7))
        .link("-ldl");
    let mut command = run.command(program.compile());
    // Freed memory is then spoiled at once.
    command.env("MALLOC_PERTURB_", "165");
    command.current_dir(fixture("")).arg(scenario);
    command
}

#[track_caller]
fn passes(command: &mut Command) {
    let outcome = finish(command).succeeded();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("done\n", ""));
}

#[track_caller]
fn check(gpus: &str, scenario: &str) {
    passes(&mut command(&Run::on(gpus), scenario));
}

/// For a scenario in which opening the GPU fails, of which each process tells its user.
#[track_caller]
fn check_without_gpu(gpus: &str, scenario: &str) {
    let outcome = finish(&mut command(&Run::on(gpus), scenario)).succeeded();
    assert_eq!(outcome.stdout, "done\n");
    let is_remedy = |line: &str| line.starts_with("barehip: no usable GPU: ");
    assert!(
        is_remedy(&outcome.stderr) && outcome.stderr.lines().all(is_remedy),
        "{outcome}"
    );
}

#[test]
fn a_child_forked_before_the_first_use_has_the_gpu_too() {
    check(ONE_GPU, "lifetime/fork_first");
    check_without_gpu(ONE_GPU, "lifetime/fork_after_finding_no_device");
}

#[test]
fn a_child_forked_later_is_refused_at_once_and_its_parent_goes_on() {
    check(ONE_GPU, "lifetime/fork_with_work_in_flight");
    check(ONE_GPU, "lifetime/fork_among_busy_threads");
}

#[test]
fn a_dying_thread_can_call_from_each_kind_of_destructor() {
    check(ONE_GPU, "lifetime/dying_thread");
}

/// `BAREHIP_EXIT_RUNS` sets how many times the program runs.
#[test]
fn programs_that_call_from_destructors_and_leave_work_in_flight_exit_cleanly() {
    let runs = std::env::var("BAREHIP_EXIT_RUNS").unwrap_or_else(|_| "200".into());
    passes(command(&Run::on(ONE_GPU), "lifetime/destructors").env("RUNS", runs));
}

#[test]
fn an_endless_kernel_does_not_keep_its_process_from_exiting() {
    check(ONE_GPU, "lifetime/exit_during_an_endless_kernel");
}

#[test]
fn closing_and_opening_the_library_costs_no_thread_or_descriptor() {
    let program = Program::c(&fixture("programs/hosts/reload.c")).link("-ldl");
    let mut command = Run::on(ONE_GPU).command(program.compile());
    command.current_dir(fixture(""));
    let outcome = finish(command.arg(dist().hip_library(Abi::HIP_7))).succeeded();
    assert_eq!(outcome.stdout, "0 more threads, 0 more descriptors\n");
}

#[test]
fn an_idle_process_sleeps() {
    check(ONE_GPU, "waiting/idle");
    check(TWO_GPUS, "waiting/idle");
}

#[test]
fn a_long_wait_sleeps_even_after_ten_thousand_events() {
    check(ONE_GPU, "waiting/long_wait");
}

#[test]
fn signals_do_not_cut_a_wait_short() {
    // Linux's answer to a signal without SA_RESTART, which the model gives only on demand.
    let run = Run::on(ONE_GPU).options("fail=wait_events:EINTR:1+2");
    let scenario = "waiting/signals_during_a_wait";
    passes(&mut command(&run, scenario));
}

#[test]
fn helper_threads_take_no_signals_but_those_of_their_own_faults() {
    check(ONE_GPU, "waiting/signals_and_helpers");
}

/// What two calls of `hipGetDeviceCount` find, if `options` alter a machine with two GPUs.
fn listings(options: &str) -> [String; 2] {
    let run = Run::on(TWO_GPUS).options(options);
    let outcome = finish(&mut command(&run, "limits/list")).succeeded();
    let mut lines = outcome.stdout.lines();
    [(); 2].map(|()| lines.next().unwrap().to_owned())
}

#[test]
fn a_container_with_one_render_node_uses_that_gpu() {
    let [both, _] = listings("");
    let (first, second) = both.split_once("][").unwrap();
    for (rule, left) in [
        ("renderD128:ENOENT", format!("0 [{second}")),
        ("renderD128:EPERM", format!("0 [{second}")),
        ("renderD129:EACCES", format!("{first}]")),
    ] {
        assert_eq!(listings(&format!("fail=/dev/dri/{rule}")), [&*left; 2]);
    }
}

#[test]
fn a_closed_device_is_named_with_its_error_and_remedy_and_is_tried_again() {
    let [both, _] = listings("");
    for (errno, words) in [
        ("EACCES", ["Permission denied", "gid 44"]),
        ("ENOENT", ["No such file", "amdgpu module"]),
        ("ENOMEM", ["Cannot allocate memory", "host's memory"]),
    ] {
        let render_nodes = format!("/dev/dri/renderD128:{errno},fail=/dev/dri/renderD129:{errno}");
        for rule in [format!("/dev/kfd:{errno}"), render_nodes] {
            let [line, _] = listings(&format!("fail={rule}"));
            let path = rule.split(':').next().unwrap();
            let is_clear = words.iter().all(|word| line.contains(word)) && line.contains(path);
            assert!(line.starts_with("100 ") && is_clear, "{line}");
        }
    }
    let [refused, granted] = listings("fail=/dev/kfd:ENOENT:1");
    assert!(refused.starts_with("100 ") && granted == both, "{granted}");
}

#[test]
fn an_opening_that_ran_short_at_any_step_is_taken_up_again() {
    check_without_gpu(TWO_GPUS, "limits/each_step_of_opening_fails");
}

#[test]
fn running_out_of_descriptors_is_an_error_that_passes() {
    check_without_gpu(TWO_GPUS, "limits/no_descriptors");
}

#[test]
fn running_out_of_address_space_is_an_error_that_passes() {
    check(ONE_GPU, "limits/little_address_space");
}

#[test]
fn running_out_of_threads_is_an_error_that_passes() {
    check(ONE_GPU, "limits/no_threads");
}

#[test]
fn absurd_sizes_are_errors_and_not_aborts() {
    check(ONE_GPU, "limits/absurd_sizes");
}

#[test]
fn another_runtime_in_the_process_is_named_as_the_cause() {
    check_without_gpu(TWO_GPUS, "limits/another_runtime");
}

#[test]
fn stale_foreign_and_twice_freed_handles_of_every_kind_are_errors() {
    check(ONE_GPU, "handles/bad_handles");
}
