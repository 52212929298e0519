//! A wave's trap or exception becomes an error that stays, under the drivers of Linux 6.1 and 6.12.

use hip_rt::{Device, ErrorKind, LaunchConfig, Result, Runtime};
use kfd_sim::{Config, SoftwareGpu};

const KERNELS: &[u8] = include_bytes!("kernels/traps.bundle");
const MACHINES: [(&str, &str); 9] = [
    ("gfx90a", ""),
    ("gfx90a", "linux-6.1"),
    ("gfx90a", "small-bar,hostile=3"),
    ("gfx942", ""),
    ("gfx1030", ""),
    ("gfx1030", "linux-6.1"),
    ("gfx1100", ""),
    ("gfx1100", "linux-6.1"),
    ("gfx1201", ""),
];

/// The second of two GPUs, so that a handler on the first alone would not do.
fn device((chip, options): (&str, &str)) -> Device {
    let config = Config::new(&format!("gfx90a,{chip}"))
        .unwrap()
        .options(options);
    let gpu = SoftwareGpu::new(config.unwrap()).unwrap();
    Runtime::with_driver(gpu).unwrap().device(1).unwrap()
}

fn run(device: &Device, kernel: &str) -> Result<Vec<u32>> {
    let function = device.load_module(KERNELS)?.function(kernel)?;
    let stream = device.default_stream();
    let out = stream.upload(&[0u32])?;
    // SAFETY: the kernels write at most one word of `out`.
    unsafe { stream.launch(&function, LaunchConfig::new(2, 128), &[&out]) }?;
    stream.download(&out)
}

#[test]
fn each_fatal_cause_is_named_and_stays() {
    for machine in MACHINES {
        for (kernel, cause) in [
            ("aborts", "a kernel trapped or aborted"),
            ("aborts_in_one_wave", "a kernel trapped or aborted"),
            ("unknown_trap", "a kernel trapped or aborted"),
            ("illegal_instruction", "a kernel hit an illegal instruction"),
            ("misaligned_atomic", "a wave's memory violation"),
        ] {
            let device = device(machine);
            let first = run(&device, kernel).unwrap_err();
            assert_eq!(first.kind(), ErrorKind::LaunchFailure, "{kernel}: {first}");
            assert!(
                first.to_string().contains(cause),
                "{machine:?}, {kernel}: {first}"
            );
            let later = device.synchronize().unwrap_err();
            assert_eq!(later.to_string(), first.to_string());
        }
    }
}

#[test]
fn a_debug_trap_is_stepped_over_and_changes_nothing() {
    for machine in MACHINES {
        assert_eq!(run(&device(machine), "debug_trap").unwrap(), [42]);
    }
}
