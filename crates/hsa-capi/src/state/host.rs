//! What the driver does not say of the CPU.

use std::fs;

use kfd_ioctl::topology::Cache;

/// The processor's product name, or nothing if Linux does not give it.
pub(crate) fn cpu_name() -> String {
    let text = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let mut lines = text.lines().filter(|line| line.starts_with("model name"));
    let name = lines.next().and_then(|line| line.split_once(':'));
    name.map_or("", |(_, name)| name.trim()).into()
}

/// The data caches of a NUMA node's processors. As in ROCr, those that also hold instructions are left out.
pub(crate) fn cpu_caches(node: u32) -> Vec<Cache> {
    let entries = fs::read_dir(format!("/sys/devices/system/node/node{node}"));
    let names = (entries.into_iter().flatten().flatten()).map(|entry| entry.file_name());
    let cpus = names.filter_map(|name| name.to_str()?.strip_prefix("cpu")?.parse().ok());
    let mut cpus: Vec<u32> = cpus.collect();
    cpus.sort_unstable();

    let mut caches = Vec::new();
    for cpu in cpus {
        for index in 0.. {
            let folder = format!("/sys/devices/system/cpu/cpu{cpu}/cache/index{index}");
            let read = |file| fs::read_to_string(format!("{folder}/{file}")).ok();
            let number = |file| -> Option<u32> {
                read(file)?
                    .split(|it: char| !it.is_ascii_digit())
                    .next()?
                    .parse()
                    .ok()
            };
            let Some(kind) = read("type") else { break };
            // A shared cache is listed for each processor that has it.
            if kind.trim() == "Data" && number("shared_cpu_list") == Some(cpu) {
                let [level, kib, line_size] =
                    ["level", "size", "coherency_line_size"].map(|file| number(file).unwrap_or(0));
                caches.push(Cache {
                    level,
                    kib,
                    line_size,
                });
            }
        }
    }
    caches
}
