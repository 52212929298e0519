//! Which machine to model.

use std::io;
use std::path::PathBuf;

use crate::chip::{CHIPS, Chip};
use crate::failures::Rule;
use crate::host;
use crate::quirks::Quirks;

const MAX_GPUS: usize = 16;

/// The GPUs to model, and how.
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
         or fail=CALL:ERRNO, or a quirk that docs/software-gpu.md lists, with commas between them"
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

    /// Applies a comma-separated list of `fast`, `no-execute`, `small-bar`, `linux-6.1`, `strict-ring`,
    /// `strict-flush`, `vram=BYTES`, `hostile=SEED`, `record=FILE` and `sanitize=off|report|stop`, which stand for the methods
    /// below, and of `no-atomics`, `no-gws`, `no-hdp` and `no-sdma`, which each take away something
    /// that not all machines have. `linux-6.12` and `linux-7.3` choose those kernels' interfaces.
    /// With `pcie-peers`, GPUs that have no xGMI reach each other over
    /// PCIe. With `evict`, shared memory moves, and leaves behind each mapping that Linux would not mend.
    /// `driver=MAJOR.MINOR` changes only the version that the driver states, `findings=FILE` appends the
    /// sanitizer's findings to a file as JSON lines, `reset-at=N`
    /// resets GPU 0 once N kernels have started, and `fail=RULE`
    /// [makes calls fail](crate::SoftwareGpu::fail). `docs/software-gpu.md` lists the quirks of
    /// drivers and firmware, which are options too. Letter case, spaces
    /// around the parts and empty items do not count.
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
    /// for each packet are left out. The copy engine still copies.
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
    #[must_use]
    pub fn hostile(self, seed: u64) -> Self {
        Self {
            hostile: Some(seed),
            ..self
        }
    }

    /// Appends all that the model is given to `file`, as JSON lines.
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
