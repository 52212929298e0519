//! Which machine to model.

use std::io;
use std::path::PathBuf;

use crate::chip::{CHIPS, Chip};
use crate::failures::Rule;
use crate::host;
use crate::quirks::Quirks;

const MAX_GPUS: usize = 16;

/// The GPUs to model, and how.
///
/// A machine has 1 to 16 GPUs, each named after a chip that barehip supports. Each is a model of one product, as in these
/// examples. `gfx803` stands for a GPU that runtimes do not know: it is listed, and refuses every queue.
///
/// | Name | Product | Compute units | Memory |
/// |---|---|---|---|
/// | `gfx90a` | Instinct MI210 | 104 | 64 GiB |
/// | `gfx942` | Instinct MI300X, in 8 XCCs | 304 | 192 GiB |
/// | `mi300a` | Instinct MI300A, a gfx942 APU in 6 XCCs | 228 | Half of the host's |
/// | `gfx950` | Instinct MI355X, in 8 XCCs, with less memory | 256 | 192 GiB |
/// | `gfx1030` | Radeon RX 6900 XT | 80 | 16 GiB |
/// | `gfx1100` | Radeon RX 7900 XTX | 96 | 24 GiB |
/// | `gfx1151` | Radeon 8060S, in a Ryzen AI Max | 40 | Half of the host's |
/// | `gfx1201` | Radeon RX 9070 XT | 64 | 16 GiB |
///
/// By default the BAR is large, and Instinct GPUs of one chip are joined by xGMI. No others can map each other's memory.
#[derive(Debug, Clone)]
pub struct Config {
    pub(crate) chips: Vec<&'static Chip>,
    pub(crate) execute: bool,
    pub(crate) fast: bool,
    pub(crate) small_bar: bool,
    pub(crate) linux_6_1: bool,
    linux_7_3: bool,
    pcie_peers: bool,
    pub(crate) strict_ring: bool,
    pub(crate) strict_flush: bool,
    /// Shared memory is evicted whenever that would do harm.
    pub(crate) evict: bool,
    pub(crate) hostile: Option<u64>,
    pub(crate) record: Option<PathBuf>,
    /// `None` until the user chooses.
    sanitize: Option<Sanitize>,
    pub(crate) findings: Option<PathBuf>,
    pub(crate) lacks: Lacks,
    pub(crate) quirks: Quirks,
    pub(crate) reset_at: Option<u64>,
    pub(crate) failures: Vec<Rule>,
    /// Overrides the version that GET_VERSION reports.
    pub(crate) stated_version: Option<(u32, u32)>,
    vram_bytes: Option<u64>,
}

/// What the software GPU does about bugs in kernels.
///
/// [`FindingKind`](crate::FindingKind) lists the bugs, and [`Finding::to_json`](crate::Finding::to_json) has their JSON. Source lines need `-g`
/// or `-gline-tables-only`. An access that faults on hardware still faults here.
///
/// # Order
///
/// Races are found from what orders the accesses, so it does not matter which wave ran first, nor whether the result
/// came out wrong.
///
/// | Between | An access is ordered after an earlier one by |
/// |---|---|
/// | Waves, in LDS | A barrier; a loop in which the later wave waits for a flag; an atomic swap by both, as for a lock |
/// | Waves of one work-group, in global memory | A barrier; an acquire; an atomic or volatile read |
/// | Work-groups | An acquire of agent scope by the later one, such as `__threadfence()`. An atomic or volatile read by it also does, if the earlier access was no store or was followed by `__threadfence()`. |
///
/// # Uses
///
/// Correct kernels load what nobody wrote, to copy padding or to select it away, and compilers load ahead of a test of
/// the index. So such a value is followed through registers, LDS and scratch, lane by lane. It is used when it, or
/// something computed from it, decides a branch, is stored to global memory, goes into an atomic there, or is an address
/// there. The finding names the load and that use.
///
/// # Limits
///
/// The model sees only the driver's buffers, from which a runtime cuts many allocations. barehip's runtime therefore takes
/// its `exact` checking mode under the sanitizer, unless `BAREHIP_CHECK_MEMORY` is set. Without that mode, as on AMD's
/// runtime, an overrun or a use after free goes unseen while it stays within a buffer, and reallocated memory counts as
/// written.
///
/// | Kind | Not found |
/// |---|---|
/// | Races | Those within one wave, or between AQL launches; those that an unrelated lock, fence or atomic read happens to separate |
/// | Races in global memory | A load that races only with atomics; volatile accesses on gfx942 and gfx1201; image and typed accesses; accesses with about 60 MiB of stores between them, which fill the 256 MiB of records |
/// | Unwritten values | Those that pass through DPP, a matrix instruction, or a mask or integer product with a written register; a load of which some bytes are written; scratch that an earlier call wrote; host memory; the rest of a page that the program's own host code wrote before any GPU touched it |
/// | Bounds | One array of LDS or scratch running into the next; what the checking mode does not cover |
/// | Waits | Those for stores, images, 16-bit halves and loads into LDS; the hazards that need `s_nop` or `s_delay_alu` |
///
/// Correct code can be reported in these cases:
///
/// - It has relaxed atomics that compile to plain instructions, and that nothing else shows to be atomic. Those are stores
///   of different values that the kernel never reads atomically, except on gfx942 and gfx1201, and loads of work-group
///   scope outside a waiting loop or at `-O0`.
/// - It has a race that it tolerates, such as a load that may see either value.
/// - It computes on padding that nobody wrote, and stores the result to more padding.
/// - Its waves are meant to meet at different barrier instructions, or the compiler has joined a store before an early
///   `return` with one after the barrier.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sanitize {
    /// It does not look for them.
    Off,
    /// It reports each, and goes on.
    Report,
    /// A kernel that has one stops as if it had trapped, and the runtime's error describes it.
    Stop,
}

/// Features that the modelled machine lacks.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Lacks {
    pub pcie_atomics: bool,
    pub gws: bool,
    pub hdp_flush: bool,
    /// No SDMA queue can be created, as when other processes hold them all.
    pub sdma_queues: bool,
}

/// Why a list of GPUs or options was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// A name that is not one of the modelled GPUs.
    #[error("no software GPU is named {0:?}; put commas between names; the known ones are: {known}", known = known_names())]
    UnknownGpu(String),
    /// No GPU, or too many.
    #[error("name 1 to {MAX_GPUS} software GPUs, not {0}; the known ones are: {known}", known = known_names())]
    GpuCount(usize),
    /// An option that is unknown.
    #[error(
        "{0:?} is not an option of the software GPU; use fast, no-execute, small-bar, \
         linux-6.1, linux-6.12, linux-7.3, pcie-peers, \
         no-atomics, no-gws, no-hdp, no-sdma, strict-ring, strict-flush, evict, vram=BYTES, \
         hostile=SEED, record=FILE, sanitize=MODE, findings=FILE, reset-at=N, driver=MAJOR.MINOR \
         or fail=CALL:ERRNO, or a quirk that kfd-sim's quirks.rs lists, with commas between them"
    )]
    BadOption(String),
    /// A known option whose value is missing, unwanted or malformed.
    #[error("the software GPU cannot take {option:?}; {remedy}")]
    #[non_exhaustive]
    BadValue {
        /// The option, as it was written.
        option: String,
        /// What to write.
        remedy: String,
    },
}

impl From<ConfigError> for io::Error {
    fn from(error: ConfigError) -> Self {
        Self::new(io::ErrorKind::InvalidInput, error)
    }
}

fn known_names() -> String {
    let names: Vec<_> = CHIPS.iter().map(|chip| chip.name).collect();
    names.join(", ")
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
}

impl Config {
    /// One GPU for each name in a comma-separated list, such as `"gfx90a,gfx90a"`.
    pub fn new(gpus: &str) -> Result<Self, ConfigError> {
        let find = |name: &str| {
            let chip = CHIPS
                .iter()
                .find(|chip| chip.name.eq_ignore_ascii_case(name));
            chip.ok_or_else(|| ConfigError::UnknownGpu(name.into()))
        };
        let chips = items(gpus).map(find).collect::<Result<Vec<_>, _>>()?;
        if !(1..=MAX_GPUS).contains(&chips.len()) {
            return Err(ConfigError::GpuCount(chips.len()));
        }
        Ok(Self {
            chips,
            execute: true,
            fast: false,
            small_bar: false,
            linux_6_1: false,
            linux_7_3: true,
            pcie_peers: false,
            strict_ring: false,
            strict_flush: false,
            evict: false,
            hostile: None,
            record: None,
            sanitize: None,
            findings: None,
            lacks: Lacks::default(),
            quirks: Quirks::default(),
            reset_at: None,
            failures: Vec::new(),
            stated_version: None,
            vram_bytes: None,
        })
    }

    /// The GPUs in `KFD_SIM_GPUS` (one gfx90a if it is unset or blank), with the
    /// [options](Self::options) in `KFD_SIM_OPTIONS`.
    pub fn from_env() -> Result<Self, ConfigError> {
        let variable = |name| {
            let value = std::env::var_os(name).unwrap_or_default();
            value.to_string_lossy().into_owned()
        };
        let gpus = variable("KFD_SIM_GPUS");
        let gpus = if gpus.trim().is_empty() {
            CHIPS[0].name
        } else {
            &gpus
        };
        Self::new(gpus)?.options(&variable("KFD_SIM_OPTIONS"))
    }

    /// Applies a comma-separated list of options. Letter case, spaces around the parts and empty items do not count.
    ///
    /// | Option | Effect |
    /// |---|---|
    /// | `fast`, `no-execute`, `small-bar`, `strict-ring`, `strict-flush`, `vram=BYTES`, `hostile=SEED`, `record=FILE` | Each stands for one of the methods below. |
    /// | `sanitize=MODE` | [`Sanitize`], as `off`, `report` or `stop` |
    /// | `findings=FILE` | The sanitizer's findings are appended to the file, as lines of JSON. |
    /// | `linux-7.3` | KFD 1.23, with shared virtual memory. This is the default. Of the three `linux-` options, the last one given counts. |
    /// | `linux-6.12` | KFD 1.17, built without shared virtual memory, and with no cooperative launch on gfx12 |
    /// | `linux-6.1` | KFD 1.11. It also lacks RUNTIME_ENABLE, dma-buf export, event ages and the driver's checks of queue buffers. It is refused for gfx942, gfx950, gfx115x and gfx12. |
    /// | `driver=MAJOR.MINOR` | Only the version that the driver states changes. |
    /// | `no-atomics`, `no-gws`, `no-hdp`, `no-sdma` | PCIe carries no atomics, there is no global wave sync, there is no MMIO_REMAP page, or every queue of the copy engines is taken. |
    /// | `pcie-peers` | GPUs with no xGMI between them can map each other's memory, if the BAR is large. |
    /// | `evict` | Shared memory is evicted whenever that does harm. A render node's mapping then names other pages, unless the compute driver has the memory too and has not freed it. |
    /// | `reset-at=N` | GPU 0 is [reset](crate::SoftwareGpu::reset) once N kernels have started. |
    /// | `fail=RULE` | [Calls fail](crate::SoftwareGpu::fail). It may be repeated. |
    ///
    /// The quirks of drivers and firmware are options too. This crate's `src/quirks.rs` lists them.
    pub fn options(self, options: &str) -> Result<Self, ConfigError> {
        items(options).try_fold(self, Self::option)
    }

    fn option(mut self, option: &str) -> Result<Self, ConfigError> {
        let (name, value) = option.split_once('=').unwrap_or((option, ""));
        let (name, value) = (name.trim().to_ascii_lowercase(), value.trim());
        let bad = |form: &str| ConfigError::BadValue {
            option: option.into(),
            remedy: format!("write {name}{form}"),
        };
        let number = || value.parse().map_err(|_| bad("=N, with N in decimal"));
        match name.as_str() {
            "vram" => self.vram_bytes = Some(number()?),
            "hostile" => self.hostile = Some(number()?),
            "reset-at" => self.reset_at = Some(number()?),
            "record" | "findings" if value.is_empty() => return Err(bad("=FILE")),
            "record" => self.record = Some(value.into()),
            "findings" => self.findings = Some(value.into()),
            "sanitize" => {
                self.sanitize = Some(match &*value.to_ascii_lowercase() {
                    "off" => Sanitize::Off,
                    "report" => Sanitize::Report,
                    "stop" => Sanitize::Stop,
                    _ => return Err(bad("=off, =report or =stop")),
                })
            }
            "fail" => self.failures.push(value.parse()?),
            "driver" => {
                let parts = value.split_once('.').unwrap_or_default();
                let version = parts.0.parse().ok().zip(parts.1.parse().ok());
                self.stated_version = Some(version.ok_or_else(|| bad("=MAJOR.MINOR"))?);
            }
            _ => {
                self = (self.switch(&name)).ok_or_else(|| ConfigError::BadOption(option.into()))?;
                if !value.is_empty() {
                    return Err(bad(" with no value, or leave it out"));
                }
            }
        }
        Ok(self)
    }

    fn switch(self, name: &str) -> Option<Self> {
        Some(match name {
            "fast" => self.fast(true),
            "no-execute" => self.execute(false),
            "small-bar" => self.small_bar(true),
            "linux-6.1" => self.linux_6_1(true),
            "linux-6.12" | "linux-7.3" => Self {
                linux_6_1: false,
                linux_7_3: name == "linux-7.3",
                ..self
            },
            "pcie-peers" => Self {
                pcie_peers: true,
                ..self
            },
            "strict-ring" => self.strict_ring(true),
            "strict-flush" => self.strict_flush(true),
            "evict" => Self {
                evict: true,
                ..self
            },
            "no-atomics" => self.lacking(|lacks| &mut lacks.pcie_atomics),
            "no-gws" => self.lacking(|lacks| &mut lacks.gws),
            "no-hdp" => self.lacking(|lacks| &mut lacks.hdp_flush),
            "no-sdma" => self.lacking(|lacks| &mut lacks.sdma_queues),
            _ => Self {
                quirks: self.quirks.with(name)?,
                ..self
            },
        })
    }

    /// With `false`, packets retire without running their kernels, and the checks that cost time
    /// for each packet are left out. The copy engine still copies, and PM4's commands still run and have their
    /// registers checked. Doorbells lie a cache line apart, since real ones are not cached.
    #[must_use]
    pub fn execute(self, execute: bool) -> Self {
        Self { execute, ..self }
    }

    /// Leaves out the caches and the host data path, so a missing fence or flush goes unnoticed.
    #[must_use]
    pub fn fast(self, fast: bool) -> Self {
        Self { fast, ..self }
    }

    /// Hides device memory from the host, and from other GPUs.
    #[must_use]
    pub fn small_bar(self, small_bar: bool) -> Self {
        Self { small_bar, ..self }
    }

    /// Offers the interface of Linux 6.1 (KFD 1.11) in place of a later one.
    #[must_use]
    pub fn linux_6_1(self, linux_6_1: bool) -> Self {
        Self { linux_6_1, ..self }
    }

    /// Holds AQL queues to a discipline that AMD's runtime does not keep: the write index covers
    /// only written packets, and each doorbell names the last of them.
    #[must_use]
    pub fn strict_ring(self, strict_ring: bool) -> Self {
        Self {
            strict_ring,
            ..self
        }
    }

    /// Reports the host's unflushed writes to device memory under any schedule, and does not take
    /// a system-scope acquire for a flush, as ROCm 5 does. On gfx12, also reports a dispatch with
    /// no system-scope acquire, which ROCm 6.3 leaves out (a vendor packet's buffer needs one at its start and
    /// after each wait), and wrong flags on uncached memory or a copy
    /// engine's fence. On Vega and gfx908, reports a copy engine's poll that has to wait.
    #[must_use]
    pub fn strict_flush(self, strict_flush: bool) -> Self {
        Self {
            strict_flush,
            ..self
        }
    }

    /// Sets the memory of each GPU.
    #[must_use]
    pub fn vram_bytes(self, bytes: u64) -> Self {
        Self {
            vram_bytes: Some(bytes),
            ..self
        }
    }

    /// Delays and reorders all that hardware may, by choices drawn from `seed`.
    ///
    /// The model then delays packets and kernels, fetches packets before their doorbell, lets the read index lag, starts
    /// work-groups out of order, varies time slices and raises spurious interrupts. It fails some waits with `EINTR`, except
    /// in a process that has a PM4 queue and no `strict-ring`. The seed does not fix the host's timing, so a failure may
    /// take several runs to repeat.
    ///
    /// By default, a wave that has read LDS lets the other waves of its work-group catch up before it writes there, since
    /// waves on hardware leave a barrier together. Under this schedule it runs ahead, which shows a missing barrier
    /// between one wave's read and another's write.
    #[must_use]
    pub fn hostile(self, seed: u64) -> Self {
        Self {
            hostile: Some(seed),
            ..self
        }
    }

    /// Appends all that the model is given to `file`, as JSON lines. This crate's `src/record.rs` has the format.
    #[must_use]
    pub fn record(self, file: impl Into<PathBuf>) -> Self {
        Self {
            record: Some(file.into()),
            ..self
        }
    }

    /// Looks for races, unwritten values, stray accesses, divergent barriers and missing waits in kernels.
    /// The default is [`Sanitize::Stop`], or with [`fast`](Self::fast) [`Sanitize::Off`].
    #[must_use]
    pub fn sanitize(self, sanitize: Sanitize) -> Self {
        let sanitize = Some(sanitize);
        Self { sanitize, ..self }
    }

    /// Turns the sanitizer off, unless a mode has been chosen.
    pub(crate) fn sanitize_on_request(self) -> Self {
        let chosen = self.sanitize;
        self.sanitize(chosen.unwrap_or(Sanitize::Off))
    }

    pub(crate) fn sanitizing(&self) -> Sanitize {
        self.sanitize.unwrap_or(match self.fast {
            true => Sanitize::Off,
            false => Sanitize::Stop,
        })
    }

    fn lacking(mut self, feature: fn(&mut Lacks) -> &mut bool) -> Self {
        *feature(&mut self.lacks) = true;
        self
    }

    pub(crate) fn is_linux_7_3(&self) -> bool {
        self.linux_7_3 && !self.linux_6_1
    }

    /// The older kernels stand for those that were built without `CONFIG_HSA_AMD_SVM` too.
    pub(crate) fn has_svm(&self) -> bool {
        self.is_linux_7_3()
    }

    pub(crate) fn has_svm_on(&self, gpu: usize) -> bool {
        self.has_svm() && self.chips[gpu].major() >= 9
    }

    /// `kfd_gws_init`
    pub(crate) fn gws_barriers(&self, chip: &Chip) -> u32 {
        match chip.major() {
            _ if self.lacks.gws => 0,
            12.. if self.is_linux_7_3() => 64,
            _ => chip.gws_barriers,
        }
    }

    pub(crate) fn vram_of(&self, gpu: usize) -> u64 {
        // Linux gives an APU the GTT limit, half of the host's memory.
        (self.vram_bytes.or(self.chips[gpu].vram_bytes)).unwrap_or_else(|| host::memory_bytes() / 2)
    }

    /// Whether two GPUs can map each other's memory.
    pub(crate) fn linked(&self, a: usize, b: usize) -> bool {
        self.have_xgmi(a, b) || a != b && self.pcie_peers && !self.small_bar
    }

    pub(crate) fn have_xgmi(&self, a: usize, b: usize) -> bool {
        a != b
            && !self.small_bar
            && std::ptr::eq(self.chips[a], self.chips[b])
            && self.chips[a].sdma_xgmi_engines > 0
    }
}
