//! What is measured, and the target for each figure.

/// What a number counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unit {
    Nanoseconds,
    Bytes,
    Count,
    Times,
    Percent,
}

#[derive(Clone, Copy)]
pub(super) enum Target {
    /// ROCm's figure is at least this many times ours.
    Better(f64),
    /// Barehip is no more than this.
    AtMost(f64),
}

/// Which process measures a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Session {
    /// Both runtimes, with packets retired and not executed.
    Calls,
    /// As `Calls`, with our graphs as PM4, on a model that takes that.
    Pm4,
    /// Both runtimes, with the model really working. These take seconds, so there are few rounds.
    Working,
    /// Barehip alone, in a process for each scene.
    Growth,
    /// No process: a property of the library's file.
    File,
}

pub(super) struct Row {
    /// Its name for `--only`, in JSON and in the C program's output.
    pub(super) key: &'static str,
    pub(super) title: &'static str,
    pub(super) unit: Unit,
    pub(super) target: Target,
    pub(super) session: Session,
    /// What the C program is asked for.
    pub(super) scene: &'static str,
    pub(super) floor: Option<&'static str>,
    /// The row whose figure for ROCm it is set against.
    pub(super) rival: &'static str,
}

const fn row(key: &'static str, title: &'static str, unit: Unit, target: Target) -> Row {
    Row {
        key,
        title,
        unit,
        target,
        session: Session::Calls,
        scene: key,
        floor: None,
        rival: key,
    }
}

const fn call(key: &'static str, title: &'static str, times: f64) -> Row {
    row(key, title, Nanoseconds, Better(times))
}

impl Row {
    const fn over(self, floor: &'static str) -> Self {
        let floor = Some(floor);
        Self { floor, ..self }
    }

    const fn in_pm4_beside(self, rival: &'static str) -> Self {
        Self {
            session: Pm4,
            rival,
            ..self
        }
    }

    const fn during(self, session: Session, scene: &'static str) -> Self {
        Self {
            session,
            scene,
            ..self
        }
    }
}

use Session::*;
use Target::*;
use Unit::*;

const KIB: f64 = 1024.0;
/// For work whose time is the model's, which either runtime may win by chance.
const TIE: f64 = 0.9;

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    call("launch", "`hipModuleLaunchKernel`", 20.0).over("floor:launch"),
    call("chevrons", "`<<<>>>`", 20.0).over("floor:launch"),
    call("synchronise", "Launch and synchronise", 2.0).over("floor:synchronise"),
    call("graph", "Replay a graph of 200 kernels", 8.0).over("floor:graph"),
    call("update", "Set the arguments of 200 kernels, and replay", 30.0),
    call("recapture", "Capture 200 kernels, update from them, and replay", 30.0),
    call("pm4-graph", "As PM4 (gfx1100): replay 200 kernels", 50.0).in_pm4_beside("graph"),
    call("pm4-long-graph", "As PM4: replay 2,000, beside ROCm's 200", 50.0).in_pm4_beside("graph"),
    call("pm4-recapture", "As PM4: capture 200, update, and replay", 30.0).in_pm4_beside("recapture"),
    call("capture", "Capture 200 kernels, and destroy the graph", 10.0),
    call("tiny-upload", "Upload 4 pageable bytes and synchronise", 8.0),
    call("start", "`dlopen` to first kernel finished", 30.0),
    row("ioctls", "ioctls by then", Count, AtMost(50.0)),
    row("resident", "Resident memory by then", Bytes, Better(20.0)),
    call("record", "Launch and record an event", 10.0),
    call("malloc", "`hipMalloc` and `hipFree`, 64 KiB", 10.0),
    call("module", "Load a module, get a kernel, unload", 10.0),
    call("stream", "Create and destroy a stream", 10.0),
    call("small-copy", "Asynchronous pinned copy, 4 KiB", 10.0),
    row("threads", "A launch's CPU time, two threads ÷ one", Times, AtMost(1.5)),
    call("upload", "Pageable copy to the device, 256 MiB", TIE).during(Working, "copies"),
    call("download", "Pageable copy from the device, 256 MiB", TIE).during(Working, "copies"),
    row("size", "Stripped `libamdhip64.so`", Bytes, AtMost(4e6)).during(File, ""),
    row("idle", "Share of a core when idle", Percent, AtMost(1.0)).during(Working, "idle"),
    row("wait", "Share of a core in a one-second wait", Percent, AtMost(5.0)).during(Working, "wait"),
    // The code object of 1 MiB that is used, and the directory beside it.
    row("library", "Read of a 500 MB library, to use one kernel", Bytes, AtMost(1088.0 * KIB)).during(Growth, "library"),
    row("leak", "Memory gained in ten million launches", Bytes, AtMost(64.0 * KIB)).during(Growth, "leak"),
];

/// A way in which a program grows.
pub(super) struct Scene {
    pub(super) key: &'static str,
    pub(super) title: &'static str,
    /// The keys and titles of its costs.
    pub(super) costs: &'static [(&'static str, &'static str)],
}

/// From 100 to 100,000, a logarithmic cost grows this many times.
pub(super) const MOST_GROWTH: f64 = 2.5;

const COSTS: &[(&str, &str)] = &[
    ("register", "Register a kernel"),
    ("launch", "Launch"),
    ("null", "Launch on the null stream"),
    ("lookup", "Look up a pointer"),
    ("free", "Free and allocate"),
];

#[rustfmt::skip]
pub(super) const SCENES: &[Scene] = &[
    Scene { key: "allocations", title: "100 to 100,000 allocations", costs: COSTS.split_at(1).1 },
    Scene { key: "kernels", title: "10 to 10,000 kernels", costs: COSTS },
    Scene { key: "streams", title: "1 to 1,000 streams", costs: COSTS.split_at(1).1 },
    Scene { key: "nodes", title: "1,000 to 100,000 nodes", costs: &[("instantiate", "Instantiate a graph, for each node")] },
];
