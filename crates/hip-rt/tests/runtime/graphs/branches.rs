//! That a graph's branches run as their streams did.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use hip_rt::StreamKind::NonBlocking;
use hip_rt::raw::prelude::*;
use hip_rt::raw::{Action, Comparison, Completion, Memcpy};
use hip_rt::{Event, Graph, LaunchConfig, PinnedBuffer, Result, Stream, Work};

use super::{Packet, Traced, assert_finishes, is_pm4, packets_of_chain, replay};
use crate::{Rig, folded, machines, one_gpu};

/// Makes `stream` wait for the work of `leader`.
fn follow(stream: &Stream, leader: &Stream) -> Result<()> {
    let event = Event::new();
    leader.record(&event)?;
    stream.wait_for(&event)
}

/// The graph of `work` on `main` and `count` more streams, which start together and are joined at the end.
fn forked(rig: &Rig, count: usize, work: impl FnOnce(&Stream, &[Stream]) -> Result<()>) -> Graph {
    let main = rig.device.create_stream(NonBlocking);
    let sides = Vec::from_iter((0..count).map(|_| rig.device.create_stream(NonBlocking)));
    let graph = main.capture(|| {
        sides.iter().try_for_each(|side| follow(side, &main))?;
        work(&main, &sides)?;
        sides.iter().try_for_each(|side| follow(&main, side))
    });
    graph.unwrap()
}

fn address(words: &PinnedBuffer<u32>, index: usize) -> u64 {
    (words.as_ptr().addr() + 4 * index) as u64
}

#[test]
fn a_kernel_can_wait_for_a_later_one_of_another_branch() {
    for config in machines() {
        let rig = Rig::new(config);
        let mut flags = rig.device.allocate_pinned::<u32>(4).unwrap();
        let flag = [0, 1, 2, 3].map(|index| address(&flags, index));
        // Each branch opens the one that was captured before it, but only after another kernel.
        let graph = forked(&rig, 3, |main, sides| {
            for (index, stream) in sides.iter().chain([main]).enumerate() {
                match index {
                    3 => rig.run(stream, "bounded", &[]),
                    _ => rig.run(stream, "gate", &[&flag[index + 1]]),
                }
                rig.run(stream, "store", &[&flag[index], &1u32]);
            }
            Ok(())
        });
        let (direct, stream) = (graph.instantiate().unwrap(), &rig.null);
        let outer = forked(&rig, 0, |main, _| replay(main, &direct));
        let parent = Graph::new(&rig.device);
        parent.add(Action::Child(graph), &[]).unwrap();
        let [captured, nested] = [outer, parent].map(|it| it.instantiate().unwrap());
        for executable in [&direct, &direct, &captured, &nested] {
            flags.fill(0);
            replay(stream, executable).unwrap();
            assert_finishes(stream);
            assert_eq!(*flags, [1; 4]);
        }
    }
}

#[test]
fn a_producer_runs_ahead_of_its_consumer() {
    let rig = Rig::new(one_gpu());
    let (flag, state) = (
        rig.device.allocate_pinned::<u32>(1).unwrap(),
        rig.null.upload(&[0u32]).unwrap(),
    );
    let graph = forked(&rig, 1, |consumer, producer| {
        for step in 0..12u32 {
            rig.run(&producer[0], "store", &[&flag, &u32::from(step == 11)]);
            follow(consumer, &producer[0])?;
            rig.run(consumer, "gate", &[&flag]);
            rig.run(consumer, "fold", &[&state, &step]);
        }
        Ok(())
    });
    replay(&rig.null, &graph.instantiate().unwrap()).unwrap();
    assert_finishes(&rig.null);
    assert_eq!(rig.null.download(&state).unwrap(), [folded(0..12)]);
}

#[test]
fn a_chain_through_many_streams_is_its_kernels_on_one_queue() {
    let traced = Traced::new();
    let rig = &traced.rig;
    let state = rig.null.upload(&[0u32]).unwrap();
    let state = state.view().unordered();
    let graph = forked(rig, 5, |main, sides| {
        for (value, side) in (0u32..).zip(sides) {
            follow(side, main)?;
            rig.run(side, "fold", &[&state, &value]);
            follow(main, side)?;
        }
        Ok(())
    });
    let executable = graph.instantiate().unwrap();
    let packets = traced.packets_of(|| replay(&rig.null, &executable).unwrap());
    let kinds = Vec::from_iter(packets.iter().map(|it| &*it.kind));
    assert_eq!(kinds, packets_of_chain(5));
    assert!(packets.iter().all(|it| it.queue == packets[0].queue));
    assert_eq!(rig.null.download(state).unwrap(), [folded(0..5)]);
}

#[test]
fn branches_beyond_the_queues_overlap_unless_they_need_scratch() {
    let traced = Traced::new();
    let rig = &traced.rig;
    let cells = rig.device.allocate::<u32>(12).unwrap();
    let private = Work::kernel(
        &rig.kernel("private_64"),
        LaunchConfig::new(1, 1),
        &[&cells],
    );
    let graph = Graph::new(&rig.device);
    for index in 0..12 {
        let store = rig.work("store", cells.address() + 4 * index, 1);
        graph.add(store, &[]).unwrap();
    }
    graph.add(private.unwrap(), &[]).unwrap();
    let executable = graph.instantiate().unwrap();
    let packets = traced.packets_of(|| replay(&rig.null, &executable).unwrap());
    let dispatches = Vec::from_iter(packets.iter().filter(|it| it.kind == "dispatch"));
    let waits = dispatches.iter().filter(|it: &&&Packet| it.waits).count();
    // The first of each of the four branches, and the one with scratch memory.
    // As PM4, the others are one buffer for each branch, which waits at its start and at its end.
    let wanted = if is_pm4() { (1, 1, 8) } else { (13, 5, 0) };
    let pm4_waits = rig.gpu.counters().pm4_waits;
    assert_eq!((dispatches.len(), waits, pm4_waits), wanted);
}

#[test]
fn waits_for_values_and_host_functions_hold_only_their_own_branches() {
    const WAITERS: usize = 6;
    let rig = Rig::new(one_gpu());
    let mut words = rig.device.allocate_pinned::<u32>(1 + WAITERS).unwrap();
    let word = Vec::from_iter((0..=WAITERS).map(|index| address(&words, index)));
    // SAFETY: the words outlive the replays.
    let graph = forked(&rig, WAITERS, |main, sides| unsafe {
        for (side, &own) in sides.iter().zip(&word[1..]) {
            side.wait_for_value(word[0], Comparison::Equal, 7u32, !0)?;
            side.add_value(own, 2u32)?;
        }
        rig.run(main, "bounded", &[]);
        main.write_value(word[0], 7u32)
    });
    let (open, opened) = mpsc::channel::<()>();
    let (opened, host) = (Mutex::new(opened), Graph::new(&rig.device));
    let wait = move || opened.lock().unwrap().recv().unwrap();
    host.add(Action::Host(Arc::new(wait)), &[]).unwrap();
    let values = host.add(Action::Child(graph), &[]).unwrap();
    let send = move || open.send(()).unwrap();
    host.add(Action::Host(Arc::new(send)), &[values]).unwrap();

    let executable = host.instantiate().unwrap();
    rig.device.synchronize().unwrap();
    assert_eq!(*words, [0; 1 + WAITERS]);
    for round in 1..=2 {
        words[0] = 0;
        replay(&rig.null, &executable).unwrap();
        assert_finishes(&rig.null);
        assert_eq!(words[1..], [2 * round; WAITERS]);
    }
}

#[test]
fn a_copy_that_holds_the_host_comes_after_the_other_branches() {
    let rig = Rig::new(one_gpu());
    let (flag, state) = (
        rig.device.allocate_pinned::<u32>(1).unwrap(),
        rig.null.upload(&[3u32]).unwrap(),
    );
    let seen = AtomicU32::new(0);
    let copy = Memcpy::linear(seen.as_ptr().expose_provenance() as u64, &state, 4);
    let graph = forked(&rig, 1, |main, sides| {
        rig.run(&sides[0], "gate", &[&flag]);
        // SAFETY: `seen` outlives the replay.
        unsafe { sides[0].memcpy_raw(&copy, Completion::InStream) }?;
        rig.run(main, "store", &[&flag, &1u32]);
        Ok(())
    });
    replay(&rig.null, &graph.instantiate().unwrap()).unwrap();
    assert_finishes(&rig.null);
    assert_eq!(seen.load(Ordering::SeqCst), 3);
}

#[test]
fn all_branches_come_between_the_streams_earlier_and_later_work() {
    for seed in 0..4 {
        let rig = Rig::new(one_gpu().hostile(seed));
        let states = rig.null.upload(&[0u32; 3]).unwrap();
        let state = |index: u64| states.address() + 4 * index;
        let graph = Graph::new(&rig.device);
        for index in 0..3 {
            graph.add(rig.work("fold", state(index), 2), &[]).unwrap();
        }
        let executable = graph.instantiate().unwrap();
        let fold_all =
            |value: u32| (0..3).for_each(|it| rig.run(&rig.null, "fold", &[&state(it), &value]));
        let gate = rig.gate(&rig.null);
        fold_all(1);
        replay(&rig.null, &executable).unwrap();
        fold_all(3);
        replay(&rig.null, &executable).unwrap();
        drop(gate);
        let expected = [folded([1, 2, 3, 2]); 3];
        assert_eq!(rig.null.download(&states).unwrap(), expected);
    }
}

#[test]
fn a_replay_does_not_wait_for_what_came_after_the_one_before() {
    let rig = Rig::new(one_gpu());
    let [first, second] = [(); 2].map(|()| rig.device.create_stream(NonBlocking));
    let state = rig.null.upload(&[0u32]).unwrap();
    let executable = rig.chain(&state, [1, 2]).instantiate().unwrap();
    let start = rig.gate(&first);
    replay(&first, &executable).unwrap();
    let _resident = rig.gate(&first);
    replay(&second, &executable).unwrap();
    drop(start);
    assert_finishes(&second);
    assert_eq!(second.download(&state).unwrap(), [folded([1, 2, 1, 2])]);
}
