//! `libhsa-runtime64.so.1` shares one runtime with each `libamdhip64.so`. The oracle has its single functions.

use std::path::{Path, PathBuf};
use std::process::Command;

use system_tests::{Program, Run, barehip, dist, finish, fixture};
use xtask::abi::{ABIS, Abi};

const STARTS: [&str; 4] = [
    "hsa_first",
    "hsa_loaded_first",
    "hip_first",
    "hip_loaded_first",
];
const TWO: &str = "gfx90a,gfx90a";

fn program() -> Program {
    Program::c(&fixture("programs/hsa/sharing.c")).link("-ldl")
}

fn arguments(case: &str, abi: Abi) -> [PathBuf; 3] {
    let code = fixture("kernels/squares.gfx90a.co");
    [case.into(), abi.major.to_string().into(), code]
}

fn case(run: &Run, name: &str) -> Command {
    let mut command = run.command(program().compile());
    command.args(arguments(name, Abi::HIP_7));
    command
}

#[track_caller]
fn assert_passes(command: &mut Command) {
    let outcome = finish(command);
    assert_eq!(
        (&*outcome.stdout, &*outcome.stderr),
        ("ok\n", ""),
        "{outcome}"
    );
}

#[test]
fn either_library_may_be_opened_or_started_first() {
    let program = program().compile();
    for abi in ABIS {
        for start in STARTS {
            assert_passes(
                Run::on("gfx90a")
                    .command(&program)
                    .args(arguments(start, abi)),
            );
        }
    }
}

#[test]
fn either_library_may_be_linked_first_or_alone_with_no_launcher() {
    let (hip, hsa) = (dist().hip_library(Abi::HIP_5), dist().hsa_library());
    for libraries in [vec![&hip, &hsa], vec![&hsa, &hip], vec![&hsa], vec![&hip]] {
        let linked = program().link("-Wl,--no-as-needed");
        let linked = libraries.into_iter().fold(linked, Program::link).compile();
        for start in ["hsa_first", "hip_first"] {
            let mut command = Command::new(&linked);
            command.env("LD_LIBRARY_PATH", dist().lib());
            command.env("LD_PRELOAD", dist().software_gpu());
            command.env("KFD_SIM_GPUS", "gfx90a");
            assert_passes(command.args(arguments(start, Abi::HIP_5)));
        }
    }
}

#[test]
fn a_trace_has_the_calls_of_a_hip_library_that_came_second() {
    let mut command = case(&Run::on("gfx90a"), "hsa_first");
    let log = finish(command.env("AMD_LOG_LEVEL", "3")).succeeded().stderr;
    assert!(log.contains("hipModuleLaunchKernel"), "{log}");
}

#[test]
fn the_last_shut_down_frees_all_and_either_can_start_again() {
    assert_passes(&mut case(&Run::on("gfx90a"), "shut_down"));
}

#[test]
fn a_child_starts_afresh_unless_its_parent_has_used_the_gpu() {
    assert_passes(&mut case(&Run::on("gfx90a"), "forks"));
}

#[test]
fn hips_variables_hide_gpus_from_hip_and_rocrs_from_both() {
    const HIP: &str = "HIP_VISIBLE_DEVICES";
    const ROCR: &str = "ROCR_VISIBLE_DEVICES";
    for (variables, buses) in [
        (&[][..], "03 07 0b | 03 | 07 | 0b"),
        (&[(HIP, "1")], "03 07 0b | 07"),
        (&[("CUDA_VISIBLE_DEVICES", "2,0")], "03 07 0b | 0b | 03"),
        (&[(ROCR, "2,1")], "0b 07 | 0b | 07"),
        (&[(ROCR, "2,1"), (HIP, "1")], "0b 07 | 07"),
        (&[(HIP, "-1")], "03 07 0b"),
        // The program sets HIP's variable after `hsa_init`.
        (&[("LATER", "2")], "03 07 0b | 0b"),
    ] {
        let mut command = case(&Run::on("gfx90a,gfx1100,gfx90a"), "buses");
        let outcome = finish(command.envs(variables.iter().copied()));
        assert_eq!(outcome.stdout, format!("{buses} ok\n"), "{outcome}");
        assert!(!outcome.stderr.contains("kfd-sim"), "{outcome}");
    }
}

#[test]
fn copies_reach_every_gpu_whether_it_is_hidden_or_has_no_link() {
    for visible in ["0,1", "0"] {
        assert_passes(case(&Run::on(TWO), "two_gpus").env("HIP_VISIBLE_DEVICES", visible));
        let mut unlinked = case(&Run::on("gfx90a,gfx1100").options("small-bar"), "two_gpus");
        assert_passes(unlinked.envs([("HIP_VISIBLE_DEVICES", visible), ("UNLINKED", "1")]));
    }
}

#[test]
fn another_process_attaches_memory_of_a_gpu_that_its_hip_does_not_see() {
    for gpus in [TWO, "gfx90a,gfx1100"] {
        assert_passes(&mut case(&Run::on(gpus), "processes"));
    }
}

#[test]
fn copies_and_locks_leave_the_programs_streams_captures_and_memory_alone() {
    for options in ["", "small-bar", "hostile=1"] {
        assert_passes(&mut case(
            &Run::on("gfx90a").options(options),
            "independence",
        ));
    }
    for variable in [("HSA_XNACK", "1"), ("HSA_USE_SVM", "0")] {
        assert_passes(case(&Run::on("gfx90a"), "independence").envs([variable]));
    }
}

#[test]
fn a_copy_sees_what_the_host_stored_through_the_bar() {
    for gpu in ["gfx90a", "gfx1100"] {
        assert_passes(&mut case(&Run::on(gpu), "host_stores"));
    }
}

#[test]
fn a_kernel_on_another_stream_sees_what_the_host_stored_after_a_wait() {
    for name in ["stores_to_pinned", "stores_to_device"] {
        assert_passes(&mut case(&Run::on("gfx90a"), name));
    }
}

#[test]
fn a_range_that_is_rounded_out_to_pages_can_be_exported() {
    assert_passes(&mut case(&Run::on("gfx90a"), "exports"));
}

#[test]
fn virtual_memory_knows_its_reservation_its_pool_and_the_hosts_access() {
    assert_passes(&mut case(&Run::on("gfx90a"), "virtual_memory"));
}

#[test]
fn hip_reports_no_flags_for_hsas_memory() {
    assert_passes(&mut case(&Run::on("gfx90a"), "flags"));
}

#[test]
fn whoever_hooks_hsas_allocations_sees_hips() {
    let program = program().flag("-DINTERPOSES").link("-rdynamic").compile();
    let mut command = Run::on("gfx90a").command(program);
    assert_passes(command.args(arguments("hooks", Abi::HIP_7)));
}

#[test]
fn a_stub_says_so_once_and_the_log_has_the_cause_of_a_failure() {
    let run = |level: Option<&str>| {
        let mut command = case(&Run::on("gfx90a"), "stubs");
        command.envs(level.map(|level| ("AMD_LOG_LEVEL", level)));
        finish(&mut command).succeeded().stderr
    };
    let notice = run(None);
    assert!(
        notice.starts_with("barehip: hsa_queue_create is not implemented"),
        "{notice}"
    );
    assert_eq!(notice.lines().count(), 1);
    assert_eq!(run(Some("0")), "");
    let cause = "barehip: HSA_STATUS_ERROR_INVALID_ALLOCATION in hsa_amd_memory_pool_free: \
                 0x40 is not the start of a live allocation\n";
    assert_eq!(run(Some("1")), notice + cause);
}

/// UCX starts HSA in every MPI program, on machines with no GPU too.
#[test]
fn with_no_driver_the_start_fails_quietly() {
    if Path::new("/dev/kfd").exists() {
        return eprintln!("this machine has AMD's driver, so its absence cannot be tested");
    }
    let mut command = barehip();
    command.arg("run").arg(program().compile());
    assert_passes(command.args(arguments("no_driver", Abi::HIP_7)));
}
