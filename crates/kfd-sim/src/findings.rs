//! What the sanitizer has found on one machine.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::host::lock;
use crate::record::Recorder;

/// How many unmapped buffers are remembered, to tell a use after free from a wild address.
const MOST_FREED: usize = 16_384;

/// A kind of bug. [`Sanitize`](crate::Sanitize) says what orders two accesses, and what counts as a use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FindingKind {
    /// Two waves access a byte of LDS with no barrier between them, and one changes it.
    ///
    /// Atomics may race among themselves, and a wave may store the value that is there.
    LdsRace,
    /// Two waves of a launch access a byte of global memory with nothing to order them, and one changes it.
    ///
    /// Atomics may race. So may stores of one value from every wave, reads of it back, and `if (!*found) *found = true`.
    GlobalRace,
    /// A value from LDS that nobody wrote is used.
    UnwrittenLds,
    /// A value from device memory that nobody wrote is used.
    ///
    /// An atomic that computes from it counts too. A copy of it is allowed, and is unwritten itself.
    UnwrittenMemory,
    /// A value from scratch that the work-item did not write is used.
    UnwrittenScratch,
    /// An access past the end of LDS.
    ///
    /// It is a write past the launch's LDS, or a use of what was read there. A whole wave may read zeros at `0xF00000`,
    /// as rocBLAS does to clear registers.
    LdsOutOfBounds,
    /// An access past the end of a work-item's scratch.
    ///
    /// It is a write there, or a use of what was read there.
    ScratchOutOfBounds,
    /// An access outside every allocation.
    GlobalOutOfBounds,
    /// An access to memory that is mapped no longer.
    UseAfterFree,
    /// A work-group's work-items do not reach a barrier alike.
    ///
    /// Waves meet at different barrier instructions, or work-items go round a barrier to an access or a barrier that the
    /// others reach after it. Work-items may return early, since hardware leaves them out of the barrier.
    DivergentBarrier,
    /// A register is read before the wait for its load.
    MissingWait,
    /// Two PM4 dispatches access a byte with no wait between them, and one changes it.
    DispatchRace,
}

impl FindingKind {
    /// Its name in reports, what it is, and the usual remedy.
    fn words(self) -> [&'static str; 3] {
        match self {
            Self::LdsRace => [
                "lds-race",
                "two waves race in LDS",
                "put a barrier between the accesses",
            ],
            Self::GlobalRace => [
                "global-race",
                "two waves race in global memory",
                "give each a place of its own, use atomics, or order them with a barrier or another launch",
            ],
            Self::UnwrittenLds => [
                "unwritten-lds",
                "a use of LDS that nobody wrote",
                "write it first, and then pass a barrier",
            ],
            Self::UnwrittenMemory => [
                "unwritten-memory",
                "a use of device memory that nobody wrote",
                "fill it or copy to it first",
            ],
            Self::UnwrittenScratch => [
                "unwritten-scratch",
                "a use of scratch that nobody wrote",
                "initialise the local variable or array",
            ],
            Self::LdsOutOfBounds => [
                "lds-out-of-bounds",
                "an access past the end of LDS",
                "mend the index, or launch with more dynamic LDS",
            ],
            Self::ScratchOutOfBounds => [
                "scratch-out-of-bounds",
                "an access past the end of scratch",
                "mend the index into a private array, or raise the stack size",
            ],
            Self::GlobalOutOfBounds => [
                "global-out-of-bounds",
                "an access outside every allocation",
                "mend the index or the pointer",
            ],
            Self::UseAfterFree => [
                "use-after-free",
                "an access to memory that was freed",
                "free it only after its last use",
            ],
            Self::DivergentBarrier => [
                "divergent-barrier",
                "work-items do not reach a barrier alike",
                "move it out of the branch or loop in which they differ",
            ],
            Self::MissingWait => [
                "missing-wait",
                "a register is read before its load has been waited for",
                "add an s_waitcnt, or lower its count",
            ],
            Self::DispatchRace => [
                "dispatch-race",
                "two overlapping dispatches race in global memory",
                "make one wait for the other, as an edge between their nodes in a graph does",
            ],
        }
    }
}

/// A bug in a kernel.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What kind of bug it is.
    pub kind: FindingKind,
    /// The kernel's symbol, if its code object has one.
    pub kernel: Option<String>,
    /// The address in LDS or in global memory, where one is known.
    pub address: Option<u64>,
    /// The one or two instructions that make it, in the order in which they ran. A race of dispatches has none.
    pub sites: Vec<Site>,
}

/// One execution of an instruction.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Site {
    /// `load`, `store`, `atomic`, `access` (one that faulted), `use`, `barrier` or `bypass`.
    pub action: &'static str,
    /// The work-group.
    pub group: [u32; 3],
    /// The work-item, or for an instruction of a whole wave one of its own.
    pub item: [u32; 3],
    /// The address in the code object, which `llvm-objdump -d` and `llvm-addr2line` take, or in memory if no code
    /// object is found.
    pub offset: u64,
    /// The instruction's text.
    pub instruction: Option<String>,
    /// The file and line, and those at which it was inlined.
    pub source: Option<String>,
}

impl Finding {
    /// The finding as one line of JSON.
    ///
    /// Its members, and those of each [`Site`] in `sites`, have the names of the fields, with `null` for `None`. `kind` is
    /// the [`FindingKind`] as reports spell it, such as `lds-race` or `use-after-free`.
    ///
    /// ```text
    /// {"kind": "lds-race", "kernel": "reverse", "address": 256, "sites": [
    ///   {"action": "load", "group": [0, 0, 0], "item": [63, 0, 0], "offset": 41540,
    ///    "instruction": "ds_read_b32 v2, v2", "source": "./reverse.hip:4"}, …]}
    /// ```
    ///
    /// With `--sanitize --json`, `barehip run` prints an object with a list of these, as `findings`, on the last line of
    /// standard error. If there are any, `barehip launch` prints `kernel` and `findings` in place of its usual report.
    pub fn to_json(&self) -> String {
        self.value().to_string()
    }

    fn value(&self) -> Value {
        let sites = self.sites.iter().map(|site| {
            json!({
                "action": site.action, "group": site.group, "item": site.item, "offset": site.offset,
                "instruction": site.instruction, "source": site.source,
            })
        });
        json!({
            "kind": self.kind.words()[0], "kernel": self.kernel, "address": self.address,
            "sites": Vec::from_iter(sites),
        })
    }

    /// Unrolling makes many instructions of one line, so lines count where they are known.
    fn place(&self) -> Place {
        let sites = self.sites.iter().filter(|site| site.action != "use");
        let name = |site: &Site| site.source.clone().ok_or(site.offset);
        let mut sites = Vec::from_iter(sites.map(name));
        sites.sort();
        (self.kind, self.kernel.clone(), sites)
    }
}

type Place = (FindingKind, Option<String>, Vec<Result<String, u64>>);

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [name, what, remedy] = self.kind.words();
        write!(f, "{name}: {what}")?;
        if let Some(address) = self.address {
            write!(f, " at {address:#x}")?;
        }
        if let Some(kernel) = &self.kernel {
            write!(f, ", in kernel {kernel:?}")?;
        }
        write!(f, "; {remedy}")?;
        for site in &self.sites {
            write!(
                f,
                "\n    {} by work-item {:?} of work-group {:?}, at {:#x}",
                site.action, site.item, site.group, site.offset
            )?;
            if let Some(instruction) = &site.instruction {
                write!(f, ": `{instruction}`")?;
            }
            if let Some(source) = &site.source {
                write!(f, ", from {source}")?;
            }
        }
        Ok(())
    }
}

pub(crate) struct Findings {
    state: Mutex<State>,
    file: Recorder,
}

#[derive(Default)]
struct State {
    all: Vec<Finding>,
    /// The index in `all` of each place.
    places: HashMap<Place, usize>,
    /// The same by instructions, which saves reading debug information at each launch.
    instructions: HashMap<(FindingKind, Option<String>, [u64; 2]), usize>,
    /// Those that have stopped a GPU, and that its runtime has not asked for yet, each after the GPU's index.
    untold: Vec<(usize, usize)>,
    freed: VecDeque<Range<u64>>,
}

impl Findings {
    pub(crate) fn new(file: Option<&Path>) -> io::Result<Self> {
        Ok(Self {
            state: Mutex::default(),
            file: Recorder::new(file)?,
        })
    }

    /// Adds what `describe` gives, and passes it to `tell`, unless its place is known. No caller returns before that.
    /// `stops` is the GPU that the bug makes fail, if it does.
    pub(crate) fn add(
        &self,
        instructions: (FindingKind, Option<String>, [u64; 2]),
        stops: Option<usize>,
        describe: impl FnOnce() -> Finding,
        tell: impl FnOnce(&Finding),
    ) {
        let state = &mut *lock(&self.state);
        let index = *state.instructions.entry(instructions).or_insert_with(|| {
            let finding = describe();
            *state.places.entry(finding.place()).or_insert_with(|| {
                self.file.write(|| finding.value());
                tell(&finding);
                state.all.push(finding);
                state.all.len() - 1
            })
        });
        if let Some(gpu) = stops.filter(|&gpu| !state.untold.contains(&(gpu, index))) {
            state.untold.push((gpu, index));
        }
    }

    /// The findings that have stopped a GPU since the last call, each on lines of its own.
    pub(crate) fn explain(&self, gpu: usize) -> Option<String> {
        let state = &mut *lock(&self.state);
        let own = state.untold.extract_if(.., |it| it.0 == gpu);
        let texts =
            Vec::from_iter(own.map(|it| format!("the sanitizer found {}", state.all[it.1])));
        (!texts.is_empty()).then(|| texts.join("\n"))
    }

    pub(crate) fn all(&self) -> Vec<Finding> {
        lock(&self.state).all.clone()
    }

    pub(crate) fn note_unmapped(&self, range: Range<u64>) {
        let freed = &mut lock(&self.state).freed;
        if freed.len() == MOST_FREED {
            freed.pop_front();
        }
        freed.push_back(range);
    }

    pub(crate) fn was_unmapped(&self, address: u64) -> bool {
        (lock(&self.state).freed.iter()).any(|range| range.contains(&address))
    }
}
