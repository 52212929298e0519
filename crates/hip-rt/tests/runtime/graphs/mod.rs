//! Graphs, capture and batches.

mod branches;
mod memory;
mod updates;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, mpsc};

use hip_rt::StreamKind::{Blocking, NonBlocking};
use hip_rt::raw::prelude::*;
use hip_rt::raw::{Action, CaptureMode, Completion, GraphAllocation, Memcpy, Memset};
use hip_rt::{
    DeviceBuffer, ErrorKind, Event, Executable, Graph, LaunchConfig, Mismatch, Stream, Work,
};

use crate::{
    DEADLINE, Rig, assert_fails, assert_finishes, counting, folded, machines, one_gpu, suite,
    two_gpus,
};

pub(crate) fn replay(stream: &Stream, executable: &Executable) -> hip_rt::Result<()> {
    // SAFETY: each test keeps its buffers until it has waited for its replays.
    unsafe { stream.replay(executable) }
}

/// Whether these tests were asked to run with graphs as PM4.
fn is_pm4() -> bool {
    let is_asked = hip_rt::raw::switch_variable("BAREHIP_GRAPH_PM4").unwrap();
    is_asked == Some(true) && crate::chip() != "gfx90a"
}

/// The kinds of the packets that replay a chain of so many kernels, and of a wait for them.
fn packets_of_chain(kernels: usize) -> Vec<&'static str> {
    let mut kinds = if is_pm4() {
        vec!["pm4"]
    } else {
        vec!["dispatch"; kernels]
    };
    kinds.push("barrier_and");
    kinds
}

/// A packet in the model's record.
#[derive(Debug, PartialEq)]
struct Packet {
    kind: String,
    queue: String,
    /// Whether it has the barrier bit.
    waits: bool,
    fences: [String; 2],
}

/// A rig whose GPU keeps a record.
struct Traced {
    rig: Rig,
    record: PathBuf,
}

impl Traced {
    fn new() -> Self {
        let (process, thread) = (std::process::id(), std::thread::current().id());
        let record = std::env::temp_dir().join(format!("barehip-graph-{process}-{thread:?}"));
        let option = format!("record={}", record.display());
        let rig = Rig::new(one_gpu().options(&option).unwrap());
        Self { rig, record }
    }

    /// The packets of `work` and of a wait for the null stream, which has run a kernel before.
    fn packets_of(&self, work: impl FnOnce()) -> Vec<Packet> {
        let (rig, text) = (&self.rig, || std::fs::read_to_string(&self.record).unwrap());
        rig.run(&rig.null, "bounded", &[]);
        rig.null.record(&Event::new()).unwrap();
        rig.null.synchronize().unwrap();
        let start = text().len();
        work();
        rig.null.synchronize().unwrap();
        let field = |line: &str, name: &str| {
            let (_, rest) = line.split_once(&format!("\"{name}\":")).unwrap();
            let value = rest.split([',', '}']).next().unwrap();
            value.trim_matches([' ', '"']).to_owned()
        };
        let text = text();
        let packets = (text[start..].lines()).filter(|line| field(line, "kind") == "packet");
        Vec::from_iter(packets.map(|line| Packet {
            kind: field(line, "type"),
            queue: field(line, "queue"),
            waits: matches!(&*field(line, "barrier"), "true" | "1"),
            fences: ["acquire", "release"].map(|side| field(line, side)),
        }))
    }
}

impl Drop for Traced {
    fn drop(&mut self) {
        std::fs::remove_file(&self.record).unwrap();
    }
}

impl Rig {
    pub(crate) fn work(&self, name: &str, address: u64, value: u32) -> Work {
        Work::kernel(
            &self.kernel(name),
            LaunchConfig::new(1, 1),
            &[&address, &value],
        )
        .unwrap()
    }

    pub(crate) fn fold(&self, state: &DeviceBuffer<u32>, value: u32) -> Work {
        self.work("fold", state.address(), value)
    }

    /// A graph that folds `values` in turn.
    pub(crate) fn chain(
        &self,
        state: &DeviceBuffer<u32>,
        values: impl IntoIterator<Item = u32>,
    ) -> Graph {
        let (graph, mut last) = (Graph::new(&self.device), None);
        for value in values {
            last = Some(graph.add(self.fold(state, value), last.as_slice()).unwrap());
        }
        graph
    }

    /// What one replay makes of a state of zero.
    fn outcome(&self, executable: &Executable, state: &DeviceBuffer<u32>) -> u32 {
        self.null.clear(state.view().assume_writable()).unwrap();
        replay(&self.null, executable).unwrap();
        self.null.download(state).unwrap()[0]
    }
}

#[test]
fn captured_work_runs_at_each_replay_and_not_before() {
    for config in machines() {
        let rig = Rig::new(config);
        let stream = rig.device.create_stream(NonBlocking);
        let (mut state, mut copy) = (
            stream.upload(&[9u32]).unwrap(),
            stream.upload(&[0u32]).unwrap(),
        );
        let graph = stream.capture(|| {
            stream.fill(&mut state, 5)?;
            rig.run(&stream, "fold", &[&state, &1u32]);
            rig.run(&stream, "fold", &[&state, &2u32]);
            stream.copy(&mut copy, &state)
        });
        let executable = graph.unwrap().instantiate().unwrap();
        assert_eq!(stream.download(&state).unwrap(), [9]);
        for _ in 0..2 {
            stream.clear(&mut copy).unwrap();
            replay(&stream, &executable).unwrap();
            assert_eq!(stream.download(&copy).unwrap(), [folded([5, 1, 2])]);
        }
    }
}

#[test]
fn random_graphs_keep_their_edges_under_a_hostile_schedule() {
    const NODES: usize = 40;
    for seed in 0..6 {
        let (rig, mut random) = (
            Rig::new(one_gpu().hostile(seed)),
            fastrand::Rng::with_seed(seed),
        );
        // Each node adds its dependencies' cells to its own, in a chain of kernels inside a child.
        let cells = rig.null.upload(&[1.0f32; NODES]).unwrap();
        let cell = |index: usize| cells.address() + 4 * index as u64;
        let (graph, mut expected) = (Graph::new(&rig.device), [1.0f32; NODES]);
        let mut order = Vec::from_iter(0..NODES);
        random.shuffle(&mut order);
        let sources = Vec::from_iter((0..NODES).map(|index| {
            let mut sources = Vec::from_iter((0..index.min(2)).map(|_| random.usize(..index)));
            sources.dedup();
            expected[index] += sources.iter().map(|&source| expected[source]).sum::<f32>();
            sources
        }));
        let mut nodes = vec![None; NODES];
        for index in order {
            let (child, mut last) = (Graph::new(&rig.device), None);
            for &source in &sources[index] {
                let (add, one) = (rig.kernel("axpy"), LaunchConfig::new(1, 1));
                let work = Work::kernel(&add, one, &[&1.0f32, &cell(source), &cell(index), &1u32]);
                last = Some(child.add(work.unwrap(), last.as_slice()).unwrap());
            }
            nodes[index] = Some(graph.add(Action::Child(child), &[]).unwrap());
        }
        for (index, sources) in sources.iter().enumerate() {
            let edges = sources
                .iter()
                .map(|&source| (nodes[source].unwrap(), nodes[index].unwrap()));
            graph.add_edges(&Vec::from_iter(edges)).unwrap();
        }
        replay(&rig.null, &graph.instantiate().unwrap()).unwrap();
        assert_eq!(rig.null.download(&cells).unwrap(), expected, "seed {seed}");
    }
}

#[test]
fn a_replay_is_its_kernels_packets_and_allocates_nothing() {
    let rig = Rig::new(one_gpu().options("no-execute").unwrap());
    let state = rig.device.allocate(1).unwrap();
    let executable = rig.chain(&state, 0..200).instantiate().unwrap();
    replay(&rig.null, &executable).unwrap();
    rig.null.synchronize().unwrap();
    let (before, allocations) = (rig.gpu.counters(), counting::ALLOCATIONS.get());
    replay(&rig.null, &executable).unwrap();
    assert_eq!(counting::ALLOCATIONS.get(), allocations);
    rig.null.synchronize().unwrap();
    let after = rig.gpu.counters();
    assert_eq!(
        (
            after.dispatches - before.dispatches,
            after.packets - before.packets
        ),
        (200, packets_of_chain(200).len() as u64)
    );
}

#[test]
fn a_graph_longer_than_the_ring_runs_whole() {
    let rig = Rig::new(one_gpu().options("no-execute").unwrap());
    let state = rig.device.allocate(1).unwrap();
    let executable = rig.chain(&state, 0..20_000).instantiate().unwrap();
    for _ in 0..3 {
        replay(&rig.null, &executable).unwrap();
    }
    rig.null.synchronize().unwrap();
    assert_eq!(rig.gpu.counters().dispatches, 60_000);
}

#[test]
fn a_capture_follows_events_into_other_streams_and_back() {
    let rig = Rig::new(one_gpu().hostile(3));
    let [main, side] = [Blocking, NonBlocking].map(|kind| rig.device.create_stream(kind));
    let buffers = [(); 2].map(|()| rig.null.upload(&[0u32]).unwrap());
    let [state, other] = buffers.each_ref().map(|it| it.view().unordered());
    let event = Event::new();
    let fork = || {
        rig.run(&main, "fold", &[&state, &1u32]);
        main.record(&event)?;
        side.wait_for(&event)?;
        side.copy(other.assume_writable(), state)?;
        rig.run(&side, "fold", &[&other, &2u32]);
        side.record(&event)
    };
    assert_fails(
        main.capture(fork),
        ErrorKind::CaptureUnjoined,
        &["wait for it"],
    );
    assert!(!main.is_capturing() && !side.is_capturing());

    let graph = main.capture(|| {
        fork()?;
        main.wait_for(&event)?;
        main.copy(state.assume_writable(), other)
    });
    let graph = graph.unwrap();
    let edges = Vec::from_iter(
        graph
            .edges()
            .iter()
            .map(|(from, to)| (from.index, to.index)),
    );
    assert_eq!(edges, [(0, 1), (0, 3), (1, 2), (2, 3)]);
    assert_eq!(
        rig.outcome(&graph.instantiate().unwrap(), &buffers[0]),
        folded([1, 2])
    );
    rig.run(&side, "store", &[&other, &7u32]);
    assert_eq!(side.download(other).unwrap(), [7]);
}

#[test]
fn a_wait_invalidates_a_capture_and_the_stream_works_afterwards() {
    let rig = Rig::new(one_gpu());
    let stream = rig.device.create_stream(NonBlocking);
    let mut state = stream.upload(&[4u32]).unwrap();
    stream
        .begin_capture(&Graph::new(&rig.device), CaptureMode::Global)
        .unwrap();
    assert_fails(
        stream.download(&state),
        ErrorKind::CaptureUnsupported,
        &["end the capture"],
    );
    assert_fails(
        stream.clear(&mut state),
        ErrorKind::CaptureInvalidated,
        &["cannot hold this call"],
    );
    let from_elsewhere =
        std::thread::scope(|scope| scope.spawn(|| stream.end_capture()).join().unwrap());
    assert_fails(from_elsewhere, ErrorKind::CaptureWrongThread, &[]);
    assert_fails(stream.end_capture(), ErrorKind::CaptureInvalidated, &[]);
    assert_eq!(stream.download(&state).unwrap(), [4]);

    let panicking = std::panic::AssertUnwindSafe(|| stream.capture(|| panic!("on purpose")));
    assert!(std::panic::catch_unwind(panicking).is_err());
    assert!(!rig.device.runtime().is_capturing());
    stream
        .begin_capture(&Graph::new(&rig.device), CaptureMode::Global)
        .unwrap();
    drop(stream);
    assert!(!rig.device.runtime().is_capturing());
}

#[test]
fn a_capture_that_waits_for_outside_work_makes_its_replay_wait() {
    let rig = Rig::new(one_gpu());
    let [outside, stream] = [(); 2].map(|()| rig.device.create_stream(NonBlocking));
    let (state, event) = (rig.null.upload(&[0u32]).unwrap(), Event::new());
    let state = state.view().unordered();
    let gate = rig.gate(&outside);
    rig.run(&outside, "fold", &[&state, &1u32]);
    outside.record(&event).unwrap();
    let graph = stream.capture(|| {
        stream
            .wait_for(&event)
            .map(|()| rig.run(&stream, "fold", &[&state, &2u32]))
    });
    replay(&stream, &graph.unwrap().instantiate().unwrap()).unwrap();
    drop(gate);
    assert_eq!(stream.download(state).unwrap(), [folded([1, 2])]);
}

#[test]
fn host_work_and_pageable_copies_happen_anew_at_each_replay() {
    let rig = Rig::new(one_gpu());
    let (state, seen) = (
        rig.device.allocate::<u32>(1).unwrap(),
        Arc::new(AtomicU32::new(0)),
    );
    let [input, output] = [(); 2].map(|()| Arc::new(AtomicU32::new(0)));
    let address = |word: &AtomicU32| word.as_ptr().expose_provenance() as u64;
    let (finished, (result, sum)) = (Arc::new(Event::new()), (output.clone(), seen.clone()));
    let look = move || _ = sum.fetch_add(result.load(Ordering::SeqCst), Ordering::SeqCst);
    let (graph, mut last) = (Graph::new(&rig.device), None);
    for work in [
        Memcpy::linear(&state, address(&input), 4).into(),
        rig.fold(&state, 1),
        Memcpy::linear(address(&output), &state, 4).into(),
        Action::Host(Arc::new(look)).into(),
        Action::Record(finished.clone()).into(),
    ] {
        last = Some(graph.add(work, last.as_slice()).unwrap());
    }
    let executable = graph.instantiate().unwrap();
    for value in [3, 4] {
        input.store(value, Ordering::SeqCst);
        replay(&rig.null, &executable).unwrap();
        finished.synchronize().unwrap();
    }
    assert_eq!(seen.load(Ordering::SeqCst), folded([3, 1]) + folded([4, 1]));
}

#[test]
fn a_pageable_copy_sees_what_a_host_node_before_it_wrote() {
    let rig = Rig::new(one_gpu());
    let (state, word) = (
        rig.device.allocate::<u32>(1).unwrap(),
        Arc::new(AtomicU32::new(0)),
    );
    let copy = Memcpy::linear(&state, word.as_ptr().expose_provenance() as u64, 4);
    let graph = Graph::new(&rig.device);
    let write = move || {
        std::thread::sleep(std::time::Duration::from_millis(20));
        word.store(5, Ordering::SeqCst);
    };
    let host = graph.add(Action::Host(Arc::new(write)), &[]).unwrap();
    graph.add(copy, &[host]).unwrap();
    assert_eq!(rig.outcome(&graph.instantiate().unwrap(), &state), 5);
}

#[test]
fn a_change_reaches_later_replays_and_not_those_in_flight() {
    for config in machines() {
        let rig = Rig::new(config);
        let state = rig.null.upload(&[0u32]).unwrap();
        let graph = rig.chain(&state, [1, 2]);
        let (executable, nodes) = (graph.instantiate().unwrap(), graph.nodes());
        let gate = rig.gate(&rig.null);
        replay(&rig.null, &executable).unwrap();
        executable.set_work(nodes[1], rig.fold(&state, 3)).unwrap();
        replay(&rig.null, &executable).unwrap();
        executable
            .update(&rig.chain(&state, [4, 5]))
            .unwrap()
            .unwrap();
        executable.set_enabled(nodes[0], false).unwrap();
        replay(&rig.null, &executable).unwrap();
        drop((executable, gate));
        assert_eq!(
            rig.null.download(&state).unwrap(),
            [folded([1, 2, 1, 3, 5])]
        );
    }
}

#[test]
fn a_refused_change_leaves_all_as_it_was() {
    let rig = Rig::new(one_gpu());
    let state = rig.device.allocate(1).unwrap();
    let graph = rig.chain(&state, [1, 2]);
    let (executable, nodes) = (graph.instantiate().unwrap(), graph.nodes());
    let update = |graph: &Graph| executable.update(graph).unwrap().unwrap_err();
    assert_eq!(update(&rig.chain(&state, [7])), Mismatch::NodeCount);
    let other = rig.chain(&state, [7]);
    let loose = other.add(rig.fold(&state, 8), &[]).unwrap();
    assert_eq!(update(&other), Mismatch::Dependencies(loose));
    other.remove(loose).unwrap();
    let fill = Memset::of(&state, 0);
    let odd = other.add(fill.clone(), &other.nodes()).unwrap();
    assert_eq!(update(&other), Mismatch::Kind(odd));
    assert_fails(
        executable.set_work(nodes[0], fill),
        ErrorKind::InvalidValue,
        &["kernel node"],
    );
    assert_eq!(rig.outcome(&executable, &state), folded([1, 2]));

    let (back, known) = ((nodes[1], nodes[0]), (nodes[0], nodes[1]));
    assert_fails(
        graph.add_edges(&[back, known]),
        ErrorKind::InvalidValue,
        &["exists already"],
    );
    assert_eq!(graph.edges(), [known]);
    graph.add_edges(&[back]).unwrap();
    assert_fails(graph.instantiate(), ErrorKind::InvalidValue, &["cycle"]);
}

#[test]
fn a_child_is_a_copy_that_can_be_replaced_and_nesting_has_a_limit() {
    let rig = Rig::new(one_gpu());
    let state = rig.device.allocate(1).unwrap();
    let (graph, child) = (rig.chain(&state, [1]), rig.chain(&state, [2, 3]));
    let inner = graph
        .add(Action::Child(child.clone()), &graph.nodes())
        .unwrap();
    graph.add(rig.fold(&state, 4), &[inner]).unwrap();
    child.remove(child.nodes()[0]).unwrap();
    let executable = graph.instantiate().unwrap();
    assert_eq!(rig.outcome(&executable, &state), folded([1, 2, 3, 4]));
    assert_fails(
        executable.set_work(inner, Action::Child(child)),
        ErrorKind::InvalidValue,
        &["number of nodes"],
    );
    (executable.set_work(inner, Action::Child(rig.chain(&state, [5, 6])))).unwrap();
    assert_eq!(rig.outcome(&executable, &state), folded([1, 5, 6, 4]));

    let wrap = |inner: Graph, _| {
        let outer = Graph::new(&rig.device);
        outer.add(Action::Child(inner), &[]).map(|_| outer)
    };
    let deepest = (0..64).try_fold(Graph::new(&rig.device), wrap).unwrap();
    assert_fails(wrap(deepest, 0), ErrorKind::InvalidValue, &["64 deep"]);
}

#[test]
fn replays_of_one_executable_take_turns_across_streams() {
    let rig = Rig::new(one_gpu());
    let [first, second, third] = [(); 3].map(|()| rig.device.create_stream(NonBlocking));
    let state = rig.null.upload(&[0u32]).unwrap();
    let graph = rig.chain(&state, [1]);
    let executable = graph.instantiate().unwrap();
    let gate = rig.gate(&first);
    rig.run(&first, "fold", &[&state, &7u32]);
    replay(&first, &executable).unwrap();
    // One that submits nothing still hands the turn on.
    executable.set_enabled(graph.nodes()[0], false).unwrap();
    replay(&second, &executable).unwrap();
    executable.set_enabled(graph.nodes()[0], true).unwrap();
    replay(&third, &executable).unwrap();
    drop(gate);
    assert_eq!(third.download(&state).unwrap(), [folded([7, 1, 1])]);
}

#[test]
fn a_graph_runs_another_devices_kernel_in_its_turn() {
    let rig = Rig::new(two_gpus());
    let other = rig.device.runtime().device(1).unwrap();
    let far_fold = other
        .load_module(suite(&other))
        .unwrap()
        .function("fold")
        .unwrap();
    let state = rig.device.allocate_pinned::<u32>(1).unwrap();
    let (graph, mut last) = (Graph::new(&rig.device), None);
    for (value, fold) in [
        (1u32, rig.kernel("fold")),
        (2, far_fold),
        (3, rig.kernel("fold")),
    ] {
        let work = Work::kernel(&fold, LaunchConfig::new(1, 1), &[&state, &value]).unwrap();
        last = Some(graph.add(work, last.as_slice()).unwrap());
    }
    let executable = graph.instantiate().unwrap();
    for stream in [&rig.null, &other.default_stream()] {
        replay(stream, &executable).unwrap();
        stream.synchronize().unwrap();
    }
    assert_eq!(state[0], folded([1, 2, 3, 1, 2, 3]));
}

#[test]
fn memory_that_a_graph_leaves_allocated_must_be_freed_and_outlives_it() {
    let rig = Rig::new(crate::one_recent_gpu());
    let (graph, memory) = (
        Graph::new(&rig.device),
        GraphAllocation::new(&rig.device, 4096).unwrap(),
    );
    let (address, runtime) = (memory.address(), rig.device.runtime());
    let allocate = graph.add(Action::Allocate(memory), &[]).unwrap();
    graph
        .add(rig.work("store", address, 6), &[allocate])
        .unwrap();
    assert_fails(graph.duplicate(), ErrorKind::NotSupported, &["allocates"]);
    let executable = graph.instantiate().unwrap();
    let usage = || {
        (
            rig.device.graph_memory().used,
            rig.device.graph_memory().reserved,
        )
    };
    assert_eq!(usage(), (0, 0));

    replay(&rig.null, &executable).unwrap();
    assert_eq!(usage(), (4096, 4096));
    assert_fails(
        replay(&rig.null, &executable),
        ErrorKind::InvalidValue,
        &["was not freed"],
    );
    // SAFETY: the host has no view of it.
    let free = || unsafe { runtime.free_raw(address) };
    free().unwrap();
    replay(&rig.null, &executable).unwrap();
    executable.free_on_replay();
    replay(&rig.null, &executable).unwrap();
    drop((graph, executable));
    assert!(runtime.allocation_at(address).unwrap().is_some());
    free().unwrap();
    rig.device.trim_graph_memory().unwrap();
    assert_eq!(
        (usage(), runtime.allocation_at(address).unwrap()),
        ((0, 0), None)
    );
}

#[test]
fn a_captured_allocation_has_its_pools_access_and_can_be_freed_before_any_replay() {
    let rig = Rig::new(two_gpus());
    let (peer, pool) = (
        rig.device.runtime().device(1).unwrap(),
        rig.device.default_pool(),
    );
    pool.grant_access(&peer).unwrap();
    let (stream, mut address) = (rig.device.create_stream(NonBlocking), 0);
    let graph = stream.capture(|| stream.allocate_raw(&pool, 4).map(|made| address = made));
    let executable = graph.unwrap().instantiate().unwrap();
    // SAFETY: nothing uses the memory.
    unsafe { stream.free_raw(address) }.unwrap();
    replay(&stream, &executable).unwrap();
    let (store, there) = (
        peer.load_module(suite(&peer))
            .unwrap()
            .function("store")
            .unwrap(),
        peer.default_stream(),
    );
    crate::launch(&there, &store, LaunchConfig::new(1, 1), &[&address, &7u32]).unwrap();
    there.synchronize().unwrap();
    let mut word = 0u32;
    let target = (&raw mut word).expose_provenance() as u64;
    // SAFETY: both ranges hold four bytes, and `word` outlives the wait.
    unsafe { stream.memcpy_raw(&Memcpy::linear(target, address, 4), Completion::InStream) }
        .unwrap();
    stream.synchronize().unwrap();
    assert_eq!(word, 7);
}

#[test]
fn a_retained_object_outlives_the_replays_in_flight() {
    let rig = Rig::new(one_gpu());
    let state = rig.null.upload(&[0u32]).unwrap();
    let (graph, (alive, end)) = (rig.chain(&state, [1]), mpsc::channel::<()>());
    graph.retain(Arc::new(alive), 1);
    let stream = rig.device.create_stream(NonBlocking);
    let outer = stream.capture(|| replay(&stream, &graph.duplicate()?.instantiate()?));
    let gate = rig.gate(&rig.null);
    replay(&rig.null, &outer.unwrap().instantiate().unwrap()).unwrap();
    drop(graph);
    assert_eq!(end.try_recv(), Err(mpsc::TryRecvError::Empty));
    drop(gate);
    assert!(end.recv().is_err());
}

#[test]
fn a_batch_reaches_the_gpu_only_when_it_is_submitted() {
    for config in machines() {
        let rig = Rig::new(config);
        let (state, fold) = (rig.null.upload(&[0u32]).unwrap(), rig.kernel("fold"));
        let mut batch = rig.null.batch().unwrap();
        for round in [0..40u32, 40..50] {
            let before = rig.null.download(&state).unwrap();
            for value in round.clone() {
                // SAFETY: the kernel touches one word of `state`, which outlives the batch.
                unsafe { batch.launch(&fold, LaunchConfig::new(1, 1), &[&state, &value]) }.unwrap();
            }
            // SAFETY: it is refused.
            let refused = unsafe { batch.launch(&fold, LaunchConfig::new(0, 1), &[&state, &0u32]) };
            assert_fails(refused, ErrorKind::InvalidConfiguration, &[]);
            assert_eq!(rig.null.download(&state).unwrap(), before);
            batch.submit().unwrap();
            assert_eq!(rig.null.download(&state).unwrap(), [folded(0..round.end)]);
        }
    }
}

#[test]
fn a_batch_of_more_arguments_than_the_queue_holds_loses_none() {
    let rig = Rig::new(one_gpu());
    let (state, add) = (
        rig.null.upload(&[0u32]).unwrap(),
        rig.kernel("ends_of_block"),
    );
    let mut batch = rig.null.batch().unwrap();
    for value in 0..300u32 {
        // SAFETY: the kernel touches one word of `state`, which outlives the batch.
        unsafe { batch.launch(&add, LaunchConfig::new(1, 1), &[&state, &[value; 4096]]) }.unwrap();
    }
    batch.submit().unwrap();
    assert_eq!(rig.null.download(&state).unwrap(), [299 * 300]);
}
