//! The driver's description of the machine, from sysfs.

mod details;

use std::io::ErrorKind;

use crate::{Driver, Error, Result, uapi};
pub use details::{Cache, LinkDetails, NodeDetails, cpus};

/// Far more than any machine has; it only bounds the search.
const MAX_NODES: u32 = 4096;

const HEAP_VISIBLE_VRAM: u64 = 1;
const HEAP_PRIVATE_VRAM: u64 = 2;
const CAPABILITY_SRAM_ECC: u64 = 1 << 26;
const CAPABILITY_SVM: u64 = 1 << 27;
const CAPABILITY_COHERENT_HOST_ACCESS: u64 = 1 << 28;
const LINK_XGMI: u64 = 11;
const NO_ATOMICS_32_OR_64: u64 = 4 | 8;

/// A direct path from one GPU to the memory of another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Link {
    /// Whether it is xGMI, and not PCIe.
    pub is_xgmi: bool,
    /// The distance that the driver gives it: 15 for each xGMI hop, 20 for each PCIe hop.
    pub weight: u32,
    /// Whether atomic operations cross it.
    pub has_atomics: bool,
    /// A bit for each copy engine that the driver recommends for it, or 0.
    pub recommended_engines: u32,
}

/// One GPU of the topology. Counts are for the whole GPU, over all its XCCs.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(test, derive(Default))]
#[non_exhaustive]
pub struct GpuNode {
    /// The number of its folder under `nodes/`.
    pub index: u32,
    /// Its name in ioctls.
    pub gpu_id: u32,
    /// Major × 10,000 + minor × 100 + stepping: 90010 is gfx90a.
    pub gfx_target_version: u32,
    /// The number in `/dev/dri/renderD…`.
    pub render_minor: u32,
    /// Compute units.
    pub compute_units: u32,
    /// SIMD units in each compute unit.
    pub simds_per_unit: u32,
    /// Waves that can be resident on each SIMD unit.
    pub waves_per_simd: u32,
    /// Waves of one compute unit that can use scratch memory at once.
    pub scratch_waves_per_unit: u32,
    /// Work-items in a wave, by default.
    pub wave_size: u32,
    /// Shader engines.
    pub shader_engines: u32,
    /// Chiplets with a command processor of their own.
    pub xccs: u32,
    /// Global wave sync resources, with which a cooperative grid synchronises.
    pub gws_count: u32,
    /// Copy engines that face other GPUs.
    pub xgmi_engines: u32,
    /// Bytes of LDS that a work-group can have.
    pub lds_size: u32,
    /// Bytes of device memory.
    pub vram_size: u64,
    /// Whether the host can map all device memory.
    pub large_bar: bool,
    /// Whether xGMI joins it to other GPUs.
    pub is_in_hive: bool,
    /// Width of the memory bus, in bits.
    pub memory_bus_width: u32,
    /// Peak memory clock, in MHz.
    pub memory_clock_mhz: u32,
    /// Peak engine clock, in MHz.
    pub engine_clock_mhz: u32,
    /// Whether on-chip memory has error correction (sramecc), which code must be built for.
    pub sram_ecc: bool,
    /// Whether the driver offers shared virtual memory on it.
    pub has_svm: bool,
    /// Whether xGMI joins it to the CPU, which then uses its memory as coherently as its own.
    pub is_coherent_with_host: bool,
    /// The silicon's revision.
    pub asic_revision: u32,
    /// PCI device id.
    pub device_id: u32,
    /// PCI domain.
    pub pci_domain: u32,
    /// PCI bus << 8 | device << 3 | function.
    pub pci_location: u32,
    /// A serial number, or 0.
    pub unique_id: u64,
    /// Control stack and context-save sizes, where the driver states them.
    pub(crate) stated_save_sizes: Option<(u32, u32)>,
    cache_count: u32,
}

/// Lists the GPUs that this process may see, in the driver's order.
pub fn gpus(driver: &dyn Driver) -> Result<Vec<GpuNode>> {
    let mut gpus = Vec::new();
    for index in 0..MAX_NODES {
        let path = node_path(index, "gpu_id");
        let text = match driver.read_to_string(&path) {
            Ok(text) => text,
            Err(error) if error.kind() == ErrorKind::NotFound => break,
            // A device cgroup hides the GPUs that it does not grant in this way.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => continue,
            Err(error) => return Err(malformed(&path, error.to_string())),
        };
        match text.trim().parse() {
            Ok(0) => {}
            Ok(gpu_id) => gpus.push(GpuNode::read(driver, index, gpu_id)?),
            Err(_) => return Err(malformed(&path, format!("{text:?} is not a number"))),
        }
    }
    Ok(gpus)
}

impl GpuNode {
    fn read(driver: &dyn Driver, index: u32, gpu_id: u32) -> Result<Self> {
        let node = Properties::read(driver, node_path(index, "properties"))?;
        let mut vram = None;
        for bank in 0..node.small("mem_banks_count") {
            let path = node_path(index, &format!("mem_banks/{bank}/properties"));
            let bank = Properties::read(driver, path)?;
            if matches!(bank.get("heap_type"), HEAP_VISIBLE_VRAM | HEAP_PRIVATE_VRAM) {
                vram = Some(bank);
                break;
            }
        }
        let vram = vram.unwrap_or_default();
        let simds_per_unit = node.positive("simd_per_cu")?;
        let stated = (node.small("ctl_stack_size"), node.small("cwsr_size"));
        let at_least_one = |count: u32| count.max(1);
        Ok(Self {
            index,
            gpu_id,
            gfx_target_version: node.small("gfx_target_version"),
            render_minor: node.small("drm_render_minor"),
            compute_units: at_least_one(node.positive("simd_count")? / simds_per_unit),
            simds_per_unit,
            waves_per_simd: node.positive("max_waves_per_simd")?,
            scratch_waves_per_unit: node.positive("max_slots_scratch_cu")?,
            wave_size: node.positive("wave_front_size")?,
            shader_engines: at_least_one(
                node.positive("array_count")? / node.positive("simd_arrays_per_engine")?,
            ),
            // Linux 6.1 has no such property.
            xccs: at_least_one(node.small("num_xcc")),
            gws_count: node.small("num_gws"),
            xgmi_engines: node.small("num_sdma_xgmi_engines"),
            lds_size: node.small("lds_size_in_kb").saturating_mul(1024),
            vram_size: vram.get("size_in_bytes"),
            large_bar: vram.get("heap_type") == HEAP_VISIBLE_VRAM,
            is_in_hive: node.get("hive_id") != 0,
            memory_bus_width: vram.small("width"),
            memory_clock_mhz: vram.small("mem_clk_max"),
            engine_clock_mhz: node.small("max_engine_clk_fcompute"),
            sram_ecc: node.get("capability") & CAPABILITY_SRAM_ECC != 0,
            has_svm: node.get("capability") & CAPABILITY_SVM != 0,
            is_coherent_with_host: node.get("capability") & CAPABILITY_COHERENT_HOST_ACCESS != 0,
            asic_revision: node.small("capability") >> 22 & 0xf,
            device_id: node.small("device_id"),
            pci_domain: node.small("domain"),
            pci_location: node.small("location_id"),
            unique_id: node.get("unique_id"),
            stated_save_sizes: (stated.0 != 0 && stated.1 != 0).then_some(stated),
            cache_count: node.small("caches_count"),
        })
    }

    /// The processor's major version, minor version and stepping.
    pub fn version(&self) -> [u32; 3] {
        let version = self.gfx_target_version;
        [version / 10_000, version / 100 % 100, version % 100]
    }

    /// The processor's name in LLVM, such as `gfx90a`.
    pub fn processor(&self) -> String {
        let [major, minor, stepping] = self.version();
        format!("gfx{major}{minor:x}{stepping:x}")
    }

    /// The render node's path.
    pub fn render_node(&self) -> String {
        format!("/dev/dri/renderD{}", self.render_minor)
    }

    /// Whether this process may open the render node. Nothing is acquired.
    pub fn can_open(&self, driver: &dyn Driver) -> bool {
        // SAFETY: the descriptor was opened here, and is not used again.
        let close = |fd| unsafe { driver.close(fd) };
        driver.open(&self.render_node()).map(close).is_ok()
    }

    /// A GPU's first link is the one to its CPU.
    fn read_link_to_cpu(&self, driver: &dyn Driver) -> Properties {
        Properties::read(driver, node_path(self.index, "io_links/0/properties")).unwrap_or_default()
    }

    /// Whether its atomic operations reach host memory, unless the driver says that they do not.
    pub fn read_has_host_atomics(&self, driver: &dyn Driver) -> bool {
        self.read_link_to_cpu(driver).get("flags") & NO_ATOMICS_32_OR_64 == 0
    }

    /// The node of the CPU that it is attached to. The topology lists the host's NUMA nodes first.
    pub fn read_cpu_node(&self, driver: &dyn Driver) -> u32 {
        self.read_link_to_cpu(driver).small("node_to")
    }

    /// Its link to `peer`, if it can map the memory of that GPU.
    pub fn read_link_to(&self, driver: &dyn Driver, peer: &Self) -> Option<Link> {
        let is_absent = |error: &std::io::Error| error.kind() == ErrorKind::NotFound;
        let mut links = ["io_links", "p2p_links"].into_iter().flat_map(|folder| {
            (0..MAX_NODES)
                .map(move |link| node_path(self.index, &format!("{folder}/{link}/properties")))
                .map(|path| (driver.read_to_string(&path), path))
                // A link to a GPU that a cgroup hides cannot be read, but later ones can.
                .take_while(|(text, _)| !text.as_ref().is_err_and(is_absent))
                .filter_map(|(text, path)| text.ok().map(|text| Properties { path, text }))
        });
        let link = links.find(|link| link.small("node_to") == peer.index)?;
        Some(Link {
            is_xgmi: link.get("type") == LINK_XGMI,
            weight: link.small("weight"),
            has_atomics: link.get("flags") & NO_ATOMICS_32_OR_64 == 0,
            recommended_engines: link.small("recommended_sdma_engine_id_mask"),
        })
    }

    /// Bytes of level 2 cache, or 0 if none is listed. It may read many files, so it is not a
    /// field.
    pub fn read_l2_cache_size(&self, driver: &dyn Driver) -> u64 {
        // Shared caches come last, after one entry for each compute unit's own.
        (0..self.cache_count)
            .rev()
            .map(|cache| node_path(self.index, &format!("caches/{cache}/properties")))
            .map_while(|path| Properties::read(driver, path).ok())
            .find(|cache| cache.get("level") == 2)
            .map_or(0, |cache| cache.get("size").saturating_mul(1024))
    }
}

fn node_path(index: u32, file: &str) -> String {
    format!("{}/nodes/{index}/{file}", uapi::TOPOLOGY)
}

fn malformed(path: &str, problem: String) -> Error {
    Error::Topology {
        path: path.to_owned(),
        problem,
    }
}

/// A file of `name value` lines.
#[derive(Default)]
struct Properties {
    path: String,
    text: String,
}

impl Properties {
    fn read(driver: &dyn Driver, path: String) -> Result<Self> {
        match driver.read_to_string(&path) {
            Ok(text) => Ok(Self { path, text }),
            Err(error) => Err(malformed(&path, error.to_string())),
        }
    }

    /// The value, or 0 where this version of the driver has none.
    fn get(&self, name: &str) -> u64 {
        self.text
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))
            .and_then(|value| value.trim().parse().ok())
            .unwrap_or(0)
    }

    fn small(&self, name: &str) -> u32 {
        u32::try_from(self.get(name)).unwrap_or(0)
    }

    /// A count that sizes are computed from, and so must be present and sane.
    fn positive(&self, name: &str) -> Result<u32> {
        match self.small(name) {
            count @ 1..=0xffff => Ok(count),
            _ => Err(malformed(
                &self.path,
                format!("`{name}` is missing, or not between 1 and 65535"),
            )),
        }
    }
}
