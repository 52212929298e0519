//! The driver, each GPU, and the variables: all that a runtime needs in order to open.

use std::io;
use std::sync::Arc;

use anyhow::Result;
use hip_rt::raw::{Variable, variables_in_force};
use hip_rt::{Device, Runtime};
use kfd_ioctl::topology::{self, GpuNode};
use kfd_ioctl::uapi::KFD_DEVICE;
use kfd_ioctl::{Chip, Driver, Error, Kfd};

use super::access::Surroundings;
use super::report::Report;

const KERNEL_LOG: &str = "`sudo dmesg | grep -i -e amdgpu -e kfd` says what the driver thinks";

pub(super) fn check_variables(report: &mut Report) {
    for Variable {
        name,
        value,
        problem,
        ..
    } in variables_in_force()
    {
        // A path may be private.
        let value = if ["_FILE", "_PATH"]
            .iter()
            .any(|it| name.to_ascii_uppercase().contains(it))
        {
            "a path".into()
        } else {
            format!("{value:?}")
        };
        let message = format!("{name} is {value}");
        match problem {
            // A variable that keeps the runtime from opening is reported separately.
            Some(fix) => report.warning("variables", message, fix),
            None => report.ok("variables", message),
        }
    }
}

/// Returns the devices that a program would get from `open`, which uses the same kind of driver.
pub(super) fn check(
    report: &mut Report,
    driver: Arc<dyn Driver>,
    open: impl FnOnce() -> Result<Runtime>,
) -> Vec<Device> {
    let nodes = topology::gpus(&*driver);
    let lists_gpus = nodes.as_ref().is_ok_and(|nodes| !nodes.is_empty());
    let kfd = Kfd::open(driver.clone());
    match &kfd {
        Ok(kfd) => report.ok(
            "driver",
            format!("{KFD_DEVICE} opens, and speaks version {}", kfd.version()),
        ),
        Err(Error::Version { found }) => report.problem(
            "driver",
            format!("{KFD_DEVICE} speaks version {found}, which is too old"),
            "use Linux 6.1 or later",
        ),
        Err(error) => match error.errno() {
            Some(errno) => {
                let error = io::Error::from_raw_os_error(errno);
                let (check, fix) = Surroundings::of(KFD_DEVICE, lists_gpus).explain(&error);
                report.problem(check, format!("cannot open {KFD_DEVICE}: {error}"), fix);
            }
            None => report.problem("driver", error, KERNEL_LOG),
        },
    }
    let has_driver = report.problems() == 0;
    match &nodes {
        Ok(_) if lists_gpus || !has_driver => {}
        Ok(_) => report.problem(
            "gpu",
            "the driver lists no GPU that this process may use",
            format!(
                "in a container or job, ask for one; otherwise, {KERNEL_LOG}\n\
                 if that is \"PCI rejects atomics\", update linux-firmware, or use a slot that the CPU serves itself"
            ),
        ),
        Err(error) => report.problem("driver", error, KERNEL_LOG),
    }
    let nodes = nodes.unwrap_or_default();
    let runtime = (has_driver && lists_gpus).then(open);
    let devices = Vec::from_iter(runtime.iter().flatten().flat_map(Runtime::devices));

    for node in &nodes {
        match devices
            .iter()
            .find(|device| device.properties().node == node.index)
        {
            Some(device) => check_device(report, device),
            None => check_unused(report, &*driver, node, !devices.is_empty()),
        }
    }
    if let (Ok(kfd), false) = (&kfd, devices.is_empty()) {
        super::needs::check(report, kfd, &nodes, &devices);
    }
    let is_explained = report.problems() > 0;
    match runtime {
        Some(Err(error)) if !is_explained => report.problem(
            "runtime",
            format!("no GPU can be used: {error:#}"),
            "correct or unset any variable that this names",
        ),
        Some(Ok(runtime)) => {
            for reason in runtime
                .left_out()
                .iter()
                .filter(|reason| reason.contains("_VISIBLE_") || reason.contains("_OVERRIDE_"))
            {
                report.warning("variables", reason, "unset the variable to use all GPUs");
            }
        }
        _ => {}
    }
    devices
}

fn check_device(report: &mut Report, device: &Device) {
    let (gpu, ordinal) = (device.properties(), device.ordinal());
    report.ok(
        "gpu",
        format!("GPU {ordinal} is supported: {}, {}", gpu.name, gpu.target),
    );
    let mebibytes = gpu.total_memory >> 20;
    if gpu.is_integrated {
        report.ok("bar", format!("GPU {ordinal} shares the host's memory"));
    } else if gpu.large_bar {
        report.ok(
            "bar",
            format!("the host can map all {mebibytes} MiB of GPU {ordinal}"),
        );
    } else {
        report.warning(
            "bar",
            format!("GPU {ordinal} has a small BAR: neither the host nor PCIe peers can map its {mebibytes} MiB"),
            "turn on Above 4G Decoding and Resizable BAR in the firmware's setup",
        );
    }
}

/// Says what is wrong with a GPU that the runtime does not offer. That is only a warning if it offers others.
fn check_unused(report: &mut Report, driver: &dyn Driver, node: &GpuNode, has_others: bool) {
    let mut add = |check, message: String, fix: String| match has_others {
        true => report.warning(check, message, fix),
        false => report.problem(check, message, fix),
    };
    let name = format!("the {} of node {}", node.processor(), node.index);
    if Chip::of(node).is_err() {
        add(
            "gpu",
            format!("{name} is not supported"),
            fix_for_unknown(node),
        );
    }
    let path = node.render_node();
    match driver.open(&path) {
        // SAFETY: the descriptor was opened here, and is not used again.
        Ok(fd) => unsafe { driver.close(fd) },
        Err(error) => {
            let (check, fix) = Surroundings::of(&path, true).explain(&error);
            add(
                check,
                format!("cannot open {path} for {name}: {error}"),
                fix,
            );
        }
    }
}

fn fix_for_unknown(node: &GpuNode) -> String {
    let ([major, minor, _], all) = (node.version(), Chip::all());
    match all
        .iter()
        .find(|chip| chip.gfx_target_version / 100 == node.gfx_target_version / 100)
    {
        Some(sibling) => format!(
            "it may run the code of {}: set HSA_OVERRIDE_GFX_VERSION={major}.{minor}.{}",
            sibling.name,
            sibling.gfx_target_version % 100
        ),
        None => format!(
            "use one of {}",
            Vec::from_iter(all.iter().map(|chip| chip.name)).join(", ")
        ),
    }
}
