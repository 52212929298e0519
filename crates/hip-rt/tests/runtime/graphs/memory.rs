//! Which of graphs' allocations share memory, and when that goes back.

use hip_rt::StreamKind::NonBlocking;
use hip_rt::raw::prelude::*;
use hip_rt::raw::{Action, GraphAllocation, Memcpy};
use hip_rt::{DeviceBuffer, ErrorKind, Executable, Graph, Node};

use super::{assert_finishes, replay};
use crate::{Rig, assert_fails, folded, one_recent_gpu};

const MIB: u64 = 1 << 20;

impl Rig {
    fn reserved(&self) -> u64 {
        self.device.graph_memory().reserved
    }

    /// Adds an allocation of `size` bytes, and returns it with its node.
    fn allocate_in(&self, graph: &Graph, size: u64, after: &[Node]) -> (GraphAllocation, Node) {
        let memory = GraphAllocation::new(&self.device, size as usize).unwrap();
        let node = graph.add(Action::Allocate(memory.clone()), after).unwrap();
        (memory, node)
    }

    /// Adds a temporary through whose first and last word `state` passes, and gets `value` folded in twice.
    fn pass_through(
        &self,
        graph: &Graph,
        state: u64,
        (size, value): (u64, u32),
        after: &[Node],
    ) -> Node {
        let (memory, mut last) = self.allocate_in(graph, size, after);
        let ends = [memory.address(), memory.address() + size - 4];
        for work in [
            Memcpy::linear(ends[0], state, 4).into(),
            self.work("fold", ends[0], value),
            Memcpy::linear(ends[1], ends[0], 4).into(),
            self.work("fold", ends[1], value),
            Memcpy::linear(state, ends[1], 4).into(),
            Action::Free(memory).into(),
        ] {
            last = graph.add(work, &[last]).unwrap();
        }
        last
    }

    fn with_temporary(&self, state: &DeviceBuffer<u32>, size: u64, value: u32) -> Executable {
        let graph = Graph::new(&self.device);
        self.pass_through(&graph, state.address(), (size, value), &[]);
        graph.instantiate().unwrap()
    }
}

fn twice(values: impl IntoIterator<Item = u32>) -> u32 {
    folded(values.into_iter().flat_map(|value| [value; 2]))
}

#[test]
fn temporaries_that_follow_each_other_share_memory_and_those_side_by_side_do_not() {
    for config in [
        one_recent_gpu(),
        one_recent_gpu().small_bar(true),
        one_recent_gpu().hostile(2),
    ] {
        let rig = Rig::new(config);
        let states = rig.null.upload(&[0u32; 2]).unwrap();
        let (graph, mut last) = (Graph::new(&rig.device), None);
        for step in [(8 * MIB, 1), (32 * MIB, 2), (4096, 3), (30 * MIB, 4)] {
            last = Some(rig.pass_through(&graph, states.address(), step, last.as_slice()));
        }
        let branches = [0, 4].map(|offset| {
            rig.pass_through(
                &graph,
                states.address() + offset,
                (20 * MIB, 5),
                last.as_slice(),
            )
        });
        rig.pass_through(&graph, states.address(), (40 * MIB, 6), &branches);
        let executable = graph.instantiate().unwrap();
        assert_eq!(rig.reserved(), 0);
        replay(&rig.null, &executable).unwrap();
        let expected = [twice(1..=6), twice([5])];
        assert_eq!(rig.null.download(&states).unwrap(), expected);
        assert_eq!(rig.reserved(), 40 * MIB);
    }
}

#[test]
fn graphs_of_one_stream_share_memory_and_trimming_gives_it_back() {
    let rig = Rig::new(one_recent_gpu());
    // The fill makes the stream's queue, whose memory is not the graphs'.
    let state = rig.null.zeros::<u32>(1).unwrap();
    let all = [1, 4, 2, 8, 6].map(|it| rig.with_temporary(&state, 16 * MIB * it, it as u32));
    let before = rig.gpu.holdings().unwrap().vram_bytes;
    for is_in_flight in [true, false] {
        rig.null.clear(state.view().assume_writable()).unwrap();
        let gate = is_in_flight.then(|| rig.gate(&rig.null));
        for executable in all.iter().chain(&all) {
            replay(&rig.null, executable).unwrap();
            if !is_in_flight {
                rig.null.synchronize().unwrap();
            }
        }
        assert_eq!(rig.reserved(), 128 * MIB);
        if is_in_flight {
            rig.device.trim_graph_memory().unwrap();
            assert_eq!(rig.reserved(), 128 * MIB);
        }
        drop(gate);
        let expected = twice([1, 4, 2, 8, 6].repeat(2));
        assert_eq!(rig.null.download(&state).unwrap(), [expected]);

        let ioctls = rig.gpu.counters().ioctls;
        all.iter().for_each(|it| replay(&rig.null, it).unwrap());
        assert_eq!(rig.gpu.counters().ioctls, ioctls);
        rig.null.synchronize().unwrap();
        rig.device.trim_graph_memory().unwrap();
        assert_eq!(rig.reserved(), 0);
        assert!(rig.gpu.holdings().unwrap().vram_bytes <= before);
    }
}

#[test]
fn graphs_that_run_at_once_have_memory_of_their_own() {
    let rig = Rig::new(one_recent_gpu());
    let [held, free] = [(); 2].map(|()| rig.device.create_stream(NonBlocking));
    let states = [(); 2].map(|()| rig.null.upload(&[0u32]).unwrap());
    let [one, other] = [0, 1].map(|it| rig.with_temporary(&states[it], 4 * MIB, 1 + it as u32));
    for executable in [&one, &other] {
        replay(&held, executable).unwrap();
    }
    held.synchronize().unwrap();
    assert_eq!(rig.reserved(), 4 * MIB);

    let gate = rig.gate(&held);
    replay(&held, &one).unwrap();
    replay(&free, &other).unwrap();
    assert_finishes(&free);
    assert_eq!(rig.reserved(), 8 * MIB);
    drop(gate);
    assert_eq!(held.download(&states[0]).unwrap(), [twice([1, 1])]);
    assert_eq!(free.download(&states[1]).unwrap(), [twice([2, 2])]);
}

#[test]
fn a_graph_that_changes_streams_in_flight_waits_for_the_memory_that_it_shares() {
    let rig = Rig::new(one_recent_gpu());
    let [first, second] = [(); 2].map(|()| rig.device.create_stream(NonBlocking));
    let state = rig.null.upload(&[0u32]).unwrap();
    let [one, other] = [1, 2].map(|value| rig.with_temporary(&state, 4 * MIB, value));
    let gate = rig.gate(&first);
    replay(&first, &one).unwrap();
    replay(&first, &other).unwrap();
    replay(&second, &one).unwrap();
    assert_eq!(rig.reserved(), 4 * MIB);
    drop(gate);
    assert_eq!(second.download(&state).unwrap(), [twice([1, 2, 1])]);
}

#[test]
fn what_graphs_leave_allocated_is_apart_until_it_is_freed() {
    let rig = Rig::new(one_recent_gpu());
    let outputs = [1, 2, 3].map(|value| {
        let graph = Graph::new(&rig.device);
        let (memory, node) = rig.allocate_in(&graph, 4 * MIB, &[]);
        let store = rig.work("store", memory.address(), value);
        graph.add(store, &[node]).unwrap();
        (graph.instantiate().unwrap(), memory.address())
    });
    let state = rig.null.upload(&[0u32]).unwrap();
    let read = |address: u64| {
        let copy = Graph::new(&rig.device);
        copy.add(Memcpy::linear(&state, address, 4), &[]).unwrap();
        rig.outcome(&copy.instantiate().unwrap(), &state)
    };
    replay(&rig.null, &outputs[0].0).unwrap();
    for (index, value) in [(1, 2), (2, 3), (1, 2)] {
        let (executable, address) = &outputs[index];
        replay(&rig.null, executable).unwrap();
        assert_eq!([read(outputs[0].1), read(*address)], [1, value]);
        assert_eq!(rig.reserved(), 8 * MIB);
        // SAFETY: the stream has waited for all work that uses it.
        unsafe { rig.null.free_raw(*address) }.unwrap();
        rig.null.synchronize().unwrap();
    }
    rig.device.trim_graph_memory().unwrap();
    assert_eq!((rig.reserved(), read(outputs[0].1)), (4 * MIB, 1));
}

#[test]
fn idle_graph_memory_gives_way_and_a_replay_without_room_changes_nothing() {
    let rig = Rig::new(one_recent_gpu().options("vram=1073741824").unwrap());
    let state = rig.null.upload(&[0u32]).unwrap();
    let executable = rig.with_temporary(&state, 600 * MIB, 1);
    assert_eq!(rig.outcome(&executable, &state), twice([1]));
    let other = rig.device.allocate::<u8>(600 << 20).unwrap();
    assert_fails(replay(&rig.null, &executable), ErrorKind::OutOfMemory, &[]);
    drop(other);
    assert_eq!(rig.outcome(&executable, &state), twice([1]));
}

#[test]
fn ended_graphs_leave_nothing_beside_a_kernel_that_never_ends() {
    let rig = Rig::new(one_recent_gpu());
    let [busy, stream] = [(); 2].map(|()| rig.device.create_stream(NonBlocking));
    let (state, mut held) = (stream.upload(&[0u32]).unwrap(), Vec::new());
    let _resident = rig.gate(&busy);
    for value in 0..20 {
        let graph = Graph::new(&rig.device);
        rig.pass_through(&graph, state.address(), (8 * MIB, value), &[]);
        let (output, _) = rig.allocate_in(&graph, 2 * MIB, &[]);
        replay(&stream, &graph.instantiate().unwrap()).unwrap();
        // SAFETY: nothing uses it.
        unsafe { stream.free_raw(output.address()) }.unwrap();
        drop((graph, output));
        stream.synchronize().unwrap();
        let holdings = rig.gpu.holdings().unwrap();
        held.push((holdings.vram_bytes, holdings.buffers, rig.reserved()));
    }
    assert_eq!((held[19], held[19].2), (held[1], 10 * MIB));
    assert_eq!(stream.download(&state).unwrap(), [twice(0..20)]);
}

#[test]
fn a_driver_that_cannot_map_memory_twice_still_reuses_it_within_a_capture() {
    let rig = Rig::new(crate::one_old_gpu());
    let (stream, pool) = (
        rig.device.create_stream(NonBlocking),
        rig.device.default_pool(),
    );
    let graph = stream.capture(|| {
        (0..4u32).try_for_each(|value| {
            let address = stream.allocate_raw(&pool, 8 << 20)?;
            rig.run(&stream, "store", &[&address, &value]);
            // SAFETY: only this stream used it.
            unsafe { stream.free_raw(address) }
        })
    });
    replay(&stream, &graph.as_ref().unwrap().instantiate().unwrap()).unwrap();
    assert_eq!(rig.reserved(), 8 * MIB);
    drop(graph);
    assert_eq!(rig.reserved(), 0);
}
