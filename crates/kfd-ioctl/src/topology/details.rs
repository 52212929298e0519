//! What HSA reports of any node, a CPU's too. Running kernels needs none of it.

use super::{MAX_NODES, Properties, node_path};
use crate::{Driver, Result};

const HEAP_SYSTEM: u64 = 0;
const CACHE_INSTRUCTIONS: u64 = 2;
const LINK_FLAGS_VALID: u64 = 1;
const LINK_NON_COHERENT: u64 = 2;
const LINK_NO_ATOMICS_32: u64 = 4;
const LINK_NO_ATOMICS_64: u64 = 8;
const LINK_NO_PEER_DMA: u64 = 16;

/// One node of the topology. What its kind of processor lacks is zero.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct NodeDetails {
    /// The number of its folder under `nodes/`.
    pub index: u32,
    /// The CPU's hardware threads.
    pub cpu_cores: u32,
    /// The CPU's peak clock, in MHz.
    pub cpu_clock_mhz: u32,
    /// Bytes of host memory.
    pub host_memory: u64,
    /// The version of the command processor's firmware.
    pub firmware: u32,
    /// The version of the copy engines' firmware.
    pub sdma_firmware: u32,
    /// Copy engines that face the host.
    pub sdma_engines: u32,
    /// Shader arrays in each shader engine.
    pub arrays_per_engine: u32,
    /// Addresses that a debugger can watch at once.
    pub watch_points: u32,
    /// The group of GPUs that xGMI joins it to.
    pub hive_id: u64,
    /// Its links, over which it can reach other nodes' memory.
    pub links: Vec<LinkDetails>,
    cache_count: u32,
}

/// A path to the memory of another node.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct LinkDetails {
    /// The other node.
    pub to: u32,
    /// A `CRAT_IOLINK_TYPE`.
    pub kind: u32,
    /// The distance that the driver gives it.
    pub weight: u32,
    /// The least and the most latency, in nanoseconds.
    pub latency: [u32; 2],
    /// The least and the most bandwidth, in MB/s.
    pub bandwidth: [u32; 2],
    /// Whether atomic operations of 32 bits, and of 64, cross it.
    pub has_atomics: [bool; 2],
    /// Whether caches stay coherent across it.
    pub is_coherent: bool,
    /// A bit for each copy engine that the driver recommends for it, or 0.
    pub recommended_engines: u32,
}

/// One instance of a data cache.
#[derive(Debug, Clone, Copy)]
pub struct Cache {
    /// Counted from 1.
    pub level: u32,
    /// Its size in KiB.
    pub kib: u32,
    /// Bytes in a line.
    pub line_size: u32,
}

/// Lists the host's NUMA nodes that have processors, in the driver's order.
pub fn cpus(driver: &dyn Driver) -> Result<Vec<NodeDetails>> {
    // The topology lists them first, and a cgroup hides none of them.
    let is_cpu = |index: &u32| {
        let gpu_id = driver.read_to_string(&node_path(*index, "gpu_id"));
        gpu_id.is_ok_and(|text| text.trim() == "0")
    };
    let nodes = (0..MAX_NODES).take_while(is_cpu);
    let mut all: Vec<_> = (nodes.map(|it| NodeDetails::read(driver, it))).collect::<Result<_>>()?;
    all.retain(|node| node.cpu_cores > 0);
    Ok(all)
}

/// The first `count` entries of one of a node's folders. Those that a cgroup hides are left out.
fn entries<'a>(
    driver: &'a dyn Driver,
    index: u32,
    folder: &'a str,
    count: u32,
) -> impl Iterator<Item = Properties> + 'a {
    let path = move |entry| node_path(index, &format!("{folder}/{entry}/properties"));
    (0..count.min(MAX_NODES)).filter_map(move |entry| Properties::read(driver, path(entry)).ok())
}

impl NodeDetails {
    /// Reads the node with this number.
    pub fn read(driver: &dyn Driver, index: u32) -> Result<Self> {
        let node = Properties::read(driver, node_path(index, "properties"))?;
        let listed = |folder| {
            let count = node.small(&format!("{folder}_count"));
            entries(driver, index, folder, count)
        };
        let banks = listed("mem_banks").filter(|bank| bank.get("heap_type") == HEAP_SYSTEM);
        let links = listed("io_links").chain(listed("p2p_links"));
        Ok(Self {
            index,
            cpu_cores: node.small("cpu_cores_count"),
            cpu_clock_mhz: node.small("max_engine_clk_ccompute"),
            host_memory: (banks.map(|bank| bank.get("size_in_bytes"))).fold(0, u64::saturating_add),
            firmware: node.small("fw_version"),
            sdma_firmware: node.small("sdma_fw_version"),
            sdma_engines: node.small("num_sdma_engines"),
            arrays_per_engine: node.small("simd_arrays_per_engine"),
            watch_points: 1 << (node.get("capability") >> 8 & 0xf),
            hive_id: node.get("hive_id"),
            links: links.filter_map(|it| LinkDetails::of(&it)).collect(),
            cache_count: node.small("caches_count"),
        })
    }

    /// A GPU's data caches. There is a file for each compute unit's, so this is not a field.
    pub fn read_caches(&self, driver: &dyn Driver) -> Vec<Cache> {
        entries(driver, self.index, "caches", self.cache_count)
            .filter(|cache| cache.get("type") & CACHE_INSTRUCTIONS == 0)
            .map(|cache| Cache {
                level: cache.small("level"),
                kib: cache.small("size"),
                line_size: cache.small("cache_line_size"),
            })
            .collect()
    }
}

impl LinkDetails {
    fn of(link: &Properties) -> Option<Self> {
        let flags = Some(link.get("flags")).filter(|flags| flags & LINK_FLAGS_VALID != 0);
        let lacks = |flag| flags.unwrap_or(0) & flag == 0;
        lacks(LINK_NO_PEER_DMA).then(|| Self {
            to: link.small("node_to"),
            kind: link.small("type"),
            weight: link.small("weight"),
            latency: ["min_latency", "max_latency"].map(|name| link.small(name)),
            bandwidth: ["min_bandwidth", "max_bandwidth"].map(|name| link.small(name)),
            has_atomics: [LINK_NO_ATOMICS_32, LINK_NO_ATOMICS_64].map(lacks),
            is_coherent: lacks(LINK_NON_COHERENT),
            recommended_engines: link.small("recommended_sdma_engine_id_mask"),
        })
    }
}
