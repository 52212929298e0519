//! Streams that use one buffer wait for each other, and only then.
//!
//! A gate holds the first stream. So a second that should wait cannot finish, one that should not must, and
//! a call that made the host wait would never return.

use hip_rt::{Arg, DeviceBuffer, DeviceView, Event, LaunchConfig, PointerArg, Stream, StreamKind};

use crate::counting::ALLOCATIONS;
use crate::{Rig, SUITE, assert_finishes, folded, launch, one_gpu, two_gpus};

pub(super) fn streams<const N: usize>(rig: &Rig) -> [Stream; N] {
    [(); N].map(|()| rig.device.create_stream(StreamKind::NonBlocking))
}

/// The null stream's kernel gives `stream` the time to finish, if nothing holds it.
#[track_caller]
pub(super) fn assert_waits(rig: &Rig, stream: &Stream) {
    stream.is_idle().unwrap();
    rig.run(&rig.null, "bounded", &[]);
    rig.null.synchronize().unwrap();
    assert!(!stream.is_idle().unwrap(), "the stream did not wait");
}

/// Adds the first of `x` to the first of `y`.
fn add(rig: &Rig, stream: &Stream, x: DeviceView<'_, f32>, y: &mut DeviceBuffer<f32>) {
    let (x, y) = (&x, &y);
    let (x, y) = (PointerArg::reading::<f32>(x), PointerArg::writing::<f32>(y));
    rig.run(stream, "axpy", &[&1f32, &x, &y, &1u32]);
}

type Write = fn(&Rig, &Stream, &mut DeviceBuffer<u32>, u32);

/// Every kind of work that can set a word with no wait.
const WRITES: [Write; 8] = [
    |rig, stream, word, value| rig.run(stream, "store", &[word, &value]),
    |rig, stream, word, value| rig.run(stream, "store", &[&word.slice_mut(..1).unwrap(), &value]),
    |_, stream, word, value| stream.fill(word, value).unwrap(),
    |rig, stream, word, value| {
        let source = rig.null.upload(&[value; 2]).unwrap();
        stream.copy(word, &source).unwrap();
    },
    |rig, stream, word, value| {
        let mut source = rig.device.allocate_pinned(2).unwrap();
        source.fill(value);
        drop(stream.write_pinned(word, source).unwrap());
    },
    |rig, stream, word, value| {
        let (mut batch, one) = (stream.batch().unwrap(), LaunchConfig::new(1, 1));
        // SAFETY: the kernel sets one word.
        unsafe { batch.launch(&rig.kernel("store"), one, &[word, &value]) }.unwrap();
        batch.submit().unwrap();
    },
    |_, stream, word, value| {
        let graph = stream.capture(|| stream.fill(word, value)).unwrap();
        // SAFETY: the graph is one fill.
        unsafe { stream.replay(&graph.instantiate().unwrap()) }.unwrap();
    },
    |rig, stream, word, value| {
        let store = || rig.run(stream, "store", &[&word.address(), &value]);
        stream.using(&[&*word], store).unwrap();
    },
];

#[test]
fn every_kind_of_work_waits_for_another_streams_write_and_is_waited_for() {
    let rig = Rig::new(one_gpu());
    let [first, second] = streams(&rig);
    for write in WRITES {
        let mut word = first.zeros::<u32>(2).unwrap();
        let gate = rig.gate(&first);
        write(&rig, &first, &mut word, 5);
        rig.run(&second, "fold", &[&word, &1u32]);
        assert_waits(&rig, &second);
        drop(gate);
        assert_eq!(first.download(&word).unwrap()[0], folded([5, 1]));

        // This launch is on the fast path.
        let gate = rig.gate(&first);
        rig.run(&first, "fold", &[&word, &2u32]);
        write(&rig, &second, &mut word, 7);
        assert_waits(&rig, &second);
        drop(gate);
        assert_eq!(first.download(&word).unwrap()[0], 7);
    }
}

#[test]
fn readers_overlap_and_a_writer_waits_for_each() {
    let rig = Rig::new(one_gpu());
    let [slow, quick, writer] = streams(&rig);
    let mut x = rig.null.upload(&[3f32]).unwrap();
    let [mut late, mut early] = [(); 2].map(|()| rig.null.upload(&[0f32]).unwrap());

    let gate = rig.gate(&slow);
    add(&rig, &slow, x.view(), &mut late);
    add(&rig, &quick, x.view(), &mut early);
    rig.run(&quick, "axpy", &[&1f32, &x.view(), &early, &1u32]);
    assert_eq!(quick.download(&early).unwrap(), [6.0]);
    assert_eq!(quick.download(&x).unwrap(), [3.0]);

    // Neither the last reader's stream nor a third may write yet.
    rig.run(&quick, "store", &[&mut x, &100f32]);
    writer.fill(&mut x, 200.0).unwrap();
    assert_waits(&rig, &quick);
    assert_waits(&rig, &writer);
    drop(gate);
    assert_eq!(rig.null.download(&late).unwrap(), [3.0]);
    assert_eq!(rig.null.download(&x).unwrap(), [200.0]);
}

#[test]
fn a_second_reader_waits_for_the_write_and_not_for_the_first_reader() {
    let rig = Rig::new(one_gpu());
    let [writer, slow, quick] = streams(&rig);
    let [mut x, mut late, mut early] = [(); 3].map(|()| rig.null.upload(&[0f32]).unwrap());
    let (writers_gate, slow_gate) = (rig.gate(&writer), rig.gate(&slow));
    writer.fill(&mut x, 4.0).unwrap();
    add(&rig, &slow, x.view(), &mut late);
    add(&rig, &quick, x.view(), &mut early);
    assert_waits(&rig, &quick);
    drop(writers_gate);
    assert_finishes(&quick);
    drop(slow_gate);
    for sum in [early, late] {
        assert_eq!(rig.null.download(&sum).unwrap(), [4.0]);
    }
}

#[test]
fn disjoint_views_overlap_and_others_wait() {
    let rig = Rig::new(one_gpu());
    let [even, odd] = streams(&rig);
    let mut words = even.upload(&[0u32; 8]).unwrap();
    let mut fold = |stream, at: usize, value: u32| {
        rig.run(
            stream,
            "fold",
            &[&words.slice_mut(at..=at).unwrap(), &value],
        );
    };
    let gate = rig.gate(&even);
    for (stream, start) in [(&even, 0), (&odd, 1)] {
        (start..8).step_by(2).for_each(|at| fold(stream, at, 1));
    }
    assert_finishes(&odd);
    fold(&odd, 4, 2);
    assert_waits(&rig, &odd);
    drop(gate);
    let expected = [1, 1, 1, 1, folded([1, 2]), 1, 1, 1];
    assert_eq!(odd.download(&words).unwrap(), expected);
}

#[test]
fn no_view_is_forgotten_among_many() {
    let rig = Rig::new(one_gpu());
    let [first, second] = streams(&rig);
    for (by_kernel, at) in [(true, 0), (true, 77), (true, 99), (false, 1), (false, 20)] {
        let mut words = first.upload(&[0u32; 101]).unwrap();
        let gate = rig.gate(&first);
        for at in 0..100 {
            let word = words.slice_mut(at..=at).unwrap();
            match by_kernel {
                true => rig.run(&first, "store", &[&word, &5u32]),
                false => first.fill(word, 5).unwrap(),
            }
        }
        second.fill(words.slice_mut(100..).unwrap(), 9).unwrap();
        assert_finishes(&second);
        rig.run(
            &second,
            "fold",
            &[&words.slice_mut(at..=at).unwrap(), &1u32],
        );
        assert_waits(&rig, &second);
        drop(gate);
        assert_eq!(second.download(&words).unwrap()[at], folded([5, 1]));
    }
}

#[test]
fn a_wait_ends_at_an_event_and_finished_work_needs_none() {
    let rig = Rig::new(one_gpu());
    let [first, second] = streams(&rig);
    let mut word = first.zeros::<u32>(1).unwrap();
    for by_event in [false, true] {
        first.fill(&mut word, 5).unwrap();
        match by_event {
            true => first.record(&Event::new()).unwrap(),
            false => first.synchronize().unwrap(),
        }
        let _gate = rig.gate(&first);
        rig.run(&second, "fold", &[&word, &1u32]);
        assert_finishes(&second);
        assert_eq!(second.download(&word).unwrap(), [folded([5, 1])]);
    }
}

#[test]
fn kernels_can_signal_each_other_by_pinned_memory_or_an_unordered_view() {
    let rig = Rig::new(one_gpu());
    let [waiter, setter] = streams(&rig);
    let pinned = rig.device.allocate_pinned::<u32>(1).unwrap();
    let mut on_device = rig.null.upload(&[0u32]).unwrap();
    for flag in [&pinned as &dyn Arg, &on_device.view_mut().unordered()] {
        rig.run(&waiter, "gate", &[flag]);
        rig.run(&setter, "store", &[flag, &1u32]);
        assert_finishes(&setter);
        assert_finishes(&waiter);
    }
}

#[test]
fn a_running_kernel_gets_its_flag_in_coherent_memory_or_by_a_shared_view() {
    use hip_rt::Placement::*;
    let rig = Rig::new(one_gpu());
    let [waiter, setter] = streams(&rig);
    for placement in [FineGrained, Uncached, Managed, Pinned, Device] {
        let mut flag = rig.device.allocate_in::<u32>(placement, 1).unwrap();
        for way in 0..3 {
            waiter.write(&mut flag, &[0]).unwrap();
            rig.run(&waiter, "gate", &[&flag]);
            let target = match placement {
                Device => flag.view().assume_writable(),
                _ => flag.view_mut(),
            };
            match way {
                0 => rig.run(&setter, "store", &[&target, &1u32]),
                1 => setter.fill(target, 1).unwrap(),
                _ => setter.write(target, &[1]).unwrap(),
            }
            assert_finishes(&setter);
            assert_finishes(&waiter);
        }
    }
}

#[test]
fn coherent_memory_and_shared_views_can_be_ordered() {
    let rig = Rig::new(one_gpu());
    let [first, second] = streams(&rig);
    let word = rig
        .device
        .allocate_in::<u32>(hip_rt::Placement::FineGrained, 1)
        .unwrap();
    let shared = || word.view().assume_writable().ordered();
    let gate = rig.gate(&first);
    first.fill(shared(), 5).unwrap();
    rig.run(&second, "fold", &[&shared(), &1u32]);
    assert_waits(&rig, &second);
    drop(gate);
    assert_eq!(first.download(&shared()).unwrap(), [folded([5, 1])]);
}

#[test]
fn a_wait_for_a_value_does_not_hold_up_the_words_writer() {
    use hip_rt::raw::prelude::*;
    let rig = Rig::new(one_gpu());
    let [waiter, setter] = streams(&rig);
    let mut flag = waiter.zeros::<u32>(1).unwrap();
    // SAFETY: the word outlives the wait.
    unsafe { waiter.wait_for_value(flag.address(), hip_rt::raw::Comparison::Equal, 1u32, !0) }
        .unwrap();
    setter.fill(&mut flag, 1).unwrap();
    assert_finishes(&waiter);
}

#[test]
fn a_read_that_nobody_waits_for_is_still_seen_to_pass() {
    let rig = Rig::new(one_gpu());
    let [owner, reader] = streams(&rig);
    let [mut x, mut once, mut often] = [1f32, 0.0, 0.0].map(|it| owner.upload(&[it]).unwrap());
    add(&rig, &reader, x.view(), &mut once);
    (0..100).for_each(|_| add(&rig, &owner, x.view(), &mut often));
    // Unless the read was marked by now, a write has to wait for this too.
    let _gate = rig.gate(&reader);
    owner.fill(&mut x, 2.0).unwrap();
    assert_finishes(&owner);
    assert_eq!(owner.download(&once).unwrap(), [1.0]);
}

#[test]
fn another_device_waits_too() {
    let rig = Rig::new(two_gpus());
    let far = rig.device.runtime().device(1).unwrap();
    far.enable_peer_access(&rig.device).unwrap();
    let fold = far.load_module(SUITE).unwrap().function("fold").unwrap();
    let ([near], there) = (streams(&rig), far.default_stream());
    let (mut word, mut copy) = (near.zeros::<u32>(1).unwrap(), there.zeros(1).unwrap());

    let gate = rig.gate(&near);
    near.fill(&mut word, 5).unwrap();
    launch(&there, &fold, LaunchConfig::new(1, 1), &[&word, &1u32]).unwrap();
    there.copy(&mut copy, &word).unwrap();
    rig.run(&near, "fold", &[&word, &2u32]);
    assert_waits(&rig, &there);
    drop(gate);
    assert_eq!(near.download(&copy).unwrap(), [folded([5, 1])]);
    assert_eq!(there.download(&word).unwrap(), [folded([5, 1, 2])]);
}

/// More streams than queues, so that they also move between those.
#[test]
fn threads_that_share_a_buffer_lose_no_update() {
    let rig = Rig::new(one_gpu().hostile(3));
    let (one, sum) = (rig.null.upload(&[1f32]), rig.null.zeros::<f32>(1));
    let (one, sum, rig) = (&one.unwrap(), &sum.unwrap(), &rig);
    std::thread::scope(|scope| {
        for stream in streams::<6>(rig) {
            let add = move || rig.run(&stream, "axpy", &[&1f32, &one.view(), sum, &1u32]);
            scope.spawn(move || (0..40).for_each(|_| add()));
        }
    });
    assert_eq!(rig.null.download(sum).unwrap(), [240.0]);
}

#[test]
fn a_capture_that_forks_gets_the_edges_that_its_buffers_need_and_no_more() {
    let rig = Rig::new(one_gpu());
    let [main, side] = streams(&rig);
    let [a, b] = [(); 2].map(|()| main.upload(&[0u32]).unwrap());
    let (fork, join) = (Event::new(), Event::new());
    let graph = main.capture(|| {
        rig.run(&main, "store", &[&b, &1u32]);
        main.record(&fork)?;
        side.wait_for(&fork)?;
        rig.run(&main, "store", &[&a, &2u32]);
        rig.run(&side, "fold", &[&b, &3u32]);
        rig.run(&side, "fold", &[&a, &4u32]);
        rig.run(&side, "fold", &[&b, &5u32]);
        side.record(&join)?;
        main.wait_for(&join)
    });
    let graph = graph.unwrap();
    let edges = graph.edges().into_iter();
    let edges = Vec::from_iter(edges.map(|(from, to)| (from.index, to.index)));
    assert_eq!(edges, [(0, 1), (0, 2), (1, 3), (2, 3), (3, 4)]);
    // SAFETY: each kernel touches one word.
    unsafe { main.replay(&graph.instantiate().unwrap()) }.unwrap();
    assert_eq!(side.download(&a).unwrap(), [folded([2, 4])]);
    assert_eq!(side.download(&b).unwrap(), [folded([1, 3, 5])]);
}

#[test]
fn a_replay_is_ordered_by_the_buffers_of_its_latest_update() {
    let rig = Rig::new(one_gpu());
    let [first, second] = streams(&rig);
    let [old, mut new] = [(); 2].map(|()| first.upload(&[0u32]).unwrap());
    let [graph, update] = [&old, &new].map(|word| {
        let fold = || {
            launch(
                &second,
                &rig.kernel("fold"),
                LaunchConfig::new(1, 1),
                &[word, &1u32],
            )
        };
        second.capture(fold).unwrap()
    });
    let executable = graph.instantiate().unwrap();
    executable.update(&update).unwrap().unwrap();
    let gate = rig.gate(&first);
    first.fill(&mut new, 5).unwrap();
    // SAFETY: the kernel touches one word.
    unsafe { second.replay(&executable) }.unwrap();
    assert_waits(&rig, &second);
    drop(gate);
    assert_eq!(first.download(&new).unwrap(), [folded([5, 1])]);
}

#[test]
fn ordering_allocates_nothing_on_one_stream() {
    let rig = Rig::new(one_gpu());
    let ([stream], store) = (streams(&rig), rig.kernel("store"));
    let mut words = rig.null.zeros::<u32>(64).unwrap();
    let mut round = || {
        for at in 0..64 {
            let word = words.slice_mut(at..=at).unwrap();
            launch(&stream, &store, LaunchConfig::new(1, 1), &[&word, &1u32]).unwrap();
        }
    };
    round();
    let before = ALLOCATIONS.get();
    round();
    assert_eq!(ALLOCATIONS.get(), before);
}
