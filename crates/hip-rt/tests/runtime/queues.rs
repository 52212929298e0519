//! Which hardware queue a stream's work gets, and that a blocked stream holds up no other.

use std::sync::{Arc, Barrier, mpsc};

use hip_rt::StreamKind::{Blocking, NonBlocking};
use hip_rt::raw::Comparison::AtLeast;
use hip_rt::raw::prelude::*;
use hip_rt::{Event, LaunchConfig, PinnedBuffer, Stream};

use crate::{DEADLINE, Rig, assert_finishes, folded, launch, one_gpu, two_gpus};

/// `GPU_MAX_HW_QUEUES`, by default.
const QUEUES: usize = 4;

fn streams(rig: &Rig, count: usize) -> Vec<Stream> {
    Vec::from_iter((0..count).map(|_| rig.device.create_stream(NonBlocking)))
}

/// A word that streams wait for and write. Declare it before them, and wait for them.
struct Word(PinnedBuffer<u32>);

impl Word {
    fn new(rig: &Rig) -> Self {
        Self(rig.device.allocate_pinned(1).unwrap())
    }

    fn wait(&self, stream: &Stream, value: u32) {
        // SAFETY: a buffer's memory outlives the work in flight.
        unsafe { stream.wait_for_value(self.0.as_ptr().addr() as u64, AtLeast, value, !0) }
            .unwrap();
    }

    fn write(&self, stream: &Stream, value: u32) {
        // SAFETY: a buffer's memory outlives the work in flight.
        unsafe { stream.write_value(self.0.as_ptr().addr() as u64, value) }.unwrap();
    }
}

#[test]
fn any_two_of_many_streams_run_side_by_side() {
    let rig = Rig::new(one_gpu());
    let all = streams(&rig, 32);
    for other in all[1..].iter().chain([&rig.null]) {
        let gate = rig.gate(&all[0]);
        rig.run(other, "bounded", &[]);
        assert_finishes(other);
        drop(gate);
        all[0].synchronize().unwrap();
    }
    assert_eq!(rig.gpu.counters().queues_created, QUEUES as u64);
}

#[test]
fn streams_that_had_to_share_part_again() {
    let rig = Rig::new(one_gpu());
    let all = streams(&rig, 2 * QUEUES);
    drop(Vec::from_iter(all.iter().map(|stream| rig.gate(stream))));
    for busy in all.windows(QUEUES) {
        rig.device.synchronize().unwrap();
        let _gates = Vec::from_iter(busy[1..].iter().map(|stream| rig.gate(stream)));
        rig.run(&busy[0], "bounded", &[]);
        assert_finishes(&busy[0]);
    }
    assert_eq!(rig.gpu.counters().queues_created, QUEUES as u64);
}

#[test]
fn streams_keep_clear_of_a_kernel_that_never_ends() {
    let rig = Rig::new(one_gpu());
    let all = streams(&rig, 12);
    let _resident = rig.gate(&all[0]);
    // Nobody waits between the launches, so no queue is known to be idle.
    for stream in all[1..].iter().cycle().take(200) {
        rig.run(stream, "bounded", &[]);
    }
    all[1..].iter().for_each(assert_finishes);
}

#[test]
fn a_stream_that_moves_stays_in_order() {
    let rig = Rig::new(one_gpu().hostile(7));
    let (word, all) = (Word::new(&rig), streams(&rig, 2 * QUEUES));
    let states = Vec::from_iter(all.iter().map(|it| it.upload(&[0u32]).unwrap()));
    let gates = Vec::from_iter(all.iter().map(|stream| rig.gate(stream)));
    // Each wait sends the other streams of its queue away, with their work unfinished.
    for (value, waiter) in (0u32..).zip(&all) {
        for (stream, state) in all.iter().zip(&states) {
            rig.run(stream, "fold", &[&state.view().unordered(), &value]);
        }
        word.wait(waiter, 1);
    }
    word.write(&rig.null, 1);
    drop(gates);
    for (stream, state) in all.iter().zip(&states) {
        assert_finishes(stream);
        assert_eq!(
            stream.download(state.view().unordered()).unwrap(),
            [folded(0..8)]
        );
    }
}

#[test]
fn each_of_many_waiting_streams_is_released_by_a_later_one() {
    let rig = Rig::new(one_gpu());
    let (word, all) = (Word::new(&rig), streams(&rig, 3 * QUEUES));
    for (value, stream) in (1u32..=12).rev().zip(&all) {
        word.wait(stream, value);
        word.write(stream, value + 1);
    }
    word.write(&rig.null, 1);
    all.iter().for_each(assert_finishes);
    assert_eq!(word.0[0], 13);
}

#[test]
fn a_wait_holds_up_no_stream_that_shared_its_queue() {
    let rig = Rig::new(one_gpu());
    let (word, all) = (Word::new(&rig), streams(&rig, 2 * QUEUES));
    for (value, waiter) in (1u32..).zip(&all) {
        let gates = Vec::from_iter(all.iter().map(|stream| rig.gate(stream)));
        word.wait(waiter, value);
        let others = || all.iter().filter(|it| it.id() != waiter.id());
        others().skip(3).for_each(|it| rig.run(it, "bounded", &[]));
        drop(gates);
        others().for_each(assert_finishes);
        assert!(!waiter.is_idle().unwrap());
        word.write(&rig.null, value);
        assert_finishes(waiter);
    }
}

#[test]
fn streams_that_wait_for_a_blocked_one_hold_up_no_other() {
    let rig = Rig::new(two_gpus());
    let other = rig.device.runtime().device(1).unwrap();
    let (word, event) = (Word::new(&rig), Event::new());
    let first = other.create_stream(NonBlocking);
    word.wait(&first, 1);
    first.record(&event).unwrap();
    // A chain by events, then the null stream, and the blocking streams that wait for that.
    let chain = streams(&rig, 2 * QUEUES);
    for stream in chain.iter().chain([&rig.null]) {
        stream.wait_for(&event).unwrap();
        stream.record(&event).unwrap();
    }
    let blocking = [(); 2 * QUEUES].map(|()| rig.device.create_stream(Blocking));
    blocking.iter().for_each(|it| rig.run(it, "bounded", &[]));
    assert!(!event.is_reached().unwrap());
    word.write(&rig.device.create_stream(NonBlocking), 1);
    blocking.iter().for_each(assert_finishes);
    assert!(event.is_reached().unwrap());
}

#[test]
fn a_blocked_streams_cooperative_launch_lets_those_of_others_pass() {
    let rig = Rig::new(one_gpu().hostile(9));
    let (word, all) = (Word::new(&rig), streams(&rig, 2));
    let state = all[0].upload(&[0u32]).unwrap();
    all[0].synchronize().unwrap();
    let mut config = LaunchConfig::new(1, 1);
    config.cooperative = true;
    // The last launch is to come first.
    let state = state.view().unordered();
    let fold = |stream, value: u32| launch(stream, &rig.kernel("fold"), config, &[&state, &value]);
    word.wait(&all[0], 1);
    rig.run(&all[0], "fold", &[&state, &2u32]);
    fold(&all[0], 3).unwrap();
    fold(&all[0], 4).unwrap();
    rig.run(&all[0], "fold", &[&state, &5u32]);
    fold(&all[1], 1).unwrap();
    word.write(&all[1], 1);
    assert_finishes(&all[0]);
    assert_eq!(all[0].download(state).unwrap(), [folded(1..=5)]);
}

#[test]
fn host_functions_of_different_streams_can_wait_for_each_other() {
    let rig = Rig::new(one_gpu());
    let all = streams(&rig, 3 * QUEUES);
    let (meeting, (met, news)) = (Arc::new(Barrier::new(all.len())), mpsc::channel());
    for stream in &all {
        let (meeting, met) = (meeting.clone(), met.clone());
        let meet = move |_| met.send(meeting.wait()).unwrap();
        stream.run_on_host(meet).unwrap();
    }
    for _ in &all {
        news.recv_timeout(DEADLINE).unwrap();
    }
}

#[test]
fn blocked_streams_take_a_bounded_number_of_queues_and_leave_one_free() {
    let rig = Rig::new(one_gpu());
    let (word, event, all) = (Word::new(&rig), Event::new(), streams(&rig, 100));
    word.wait(&all[0], 1);
    all[0].record(&event).unwrap();
    all[1..].iter().for_each(|it| it.wait_for(&event).unwrap());
    word.write(&rig.null, 1);
    all.iter().for_each(assert_finishes);
    assert!(rig.gpu.counters().queues_created <= 64 + QUEUES as u64);
}

#[test]
fn threads_share_a_stream_that_others_keep_moving() {
    const ROUNDS: u32 = 150;
    let rig = Rig::new(one_gpu().hostile(8));
    let (shared, all) = (rig.device.create_stream(NonBlocking), streams(&rig, 6));
    let state = shared.upload(&[0u32]).unwrap();
    let state = state.view().unordered();
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                for round in 0..ROUNDS {
                    rig.run(&shared, "fold", &[&state, &1u32]);
                    if round % 3 == 0 {
                        shared.synchronize().unwrap();
                    }
                }
            });
        }
        for (round, stream) in (0..ROUNDS).zip(all.iter().cycle()) {
            rig.run(stream, "bounded", &[]);
            if round % 7 == 0 {
                stream.run_on_host(drop).unwrap();
            }
        }
    });
    let expected = folded([1; 2 * ROUNDS as usize]);
    assert_eq!(shared.download(state).unwrap(), [expected]);
}
