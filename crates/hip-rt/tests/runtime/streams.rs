use std::time::{Duration, Instant};

use hip_rt::ErrorKind::*;
use hip_rt::StreamKind::{Blocking, NonBlocking};
use hip_rt::raw::prelude::*;
use hip_rt::{Event, Stream};

use crate::{Rig, SUITE, assert_fails, folded, one_gpu};

/// Gives work that is wrongly free to run the time to do so.
fn assert_held(stream: &Stream) {
    for _ in 0..10 {
        assert!(!stream.is_idle().unwrap());
        std::thread::sleep(Duration::from_millis(3));
    }
}

#[test]
fn the_null_stream_and_blocking_streams_take_turns() {
    for seed in 0..4 {
        let rig = Rig::new(one_gpu().hostile(seed));
        // More streams than queues, so that one shares the null stream's.
        let streams = [(); 5].map(|()| rig.device.create_stream(Blocking));
        let state = rig.null.upload(&[0u32]).unwrap();
        let state = state.view().unordered();
        let gate = rig.gate(&streams[0]);
        for value in 0..20u32 {
            let turn = &streams[value as usize / 2 % 5];
            rig.run(
                if value % 2 == 0 { turn } else { &rig.null },
                "fold",
                &[&state, &value],
            );
        }
        assert_held(&rig.null);
        drop(gate);
        assert_eq!(rig.null.download(state).unwrap(), [folded(0..20)]);
    }
}

#[test]
fn the_null_stream_answers_for_blocking_streams_only() {
    let rig = Rig::new(one_gpu());
    let [blocking, free] = [Blocking, NonBlocking].map(|kind| rig.device.create_stream(kind));
    let _held_throughout = rig.gate(&free);
    let gate = rig.gate(&blocking);
    assert_held(&rig.null);
    drop(gate);
    rig.null.synchronize().unwrap();
    assert!(blocking.is_idle().unwrap());
    assert_held(&free);
}

#[test]
fn a_non_blocking_stream_passes_a_held_null_stream() {
    let rig = Rig::new(one_gpu());
    let _gate = rig.gate(&rig.null);
    let free = rig.device.create_stream(NonBlocking);
    assert_eq!(free.download(&free.upload(&[7u32]).unwrap()).unwrap(), [7]);
    assert_held(&rig.null);
}

#[test]
fn a_module_loads_while_every_queue_is_held() {
    for config in [one_gpu(), one_gpu().small_bar(true)] {
        let rig = Rig::new(config);
        let streams = [(); 4].map(|()| rig.device.create_stream(NonBlocking));
        let gates = streams.each_ref().map(|stream| rig.gate(stream));
        let table = rig
            .device
            .load_module(SUITE)
            .unwrap()
            .global("table")
            .unwrap();
        drop(gates);
        let mut values = [0u32; 4];
        rig.null.read_global(&table, &mut values).unwrap();
        assert_eq!(values, [1, 2, 3, 4]);
    }
}

#[test]
fn streams_cost_no_queue_until_used_and_share_four() {
    let rig = Rig::new(one_gpu());
    let streams = [(); 32].map(|()| rig.device.create_stream(NonBlocking));
    for stream in &streams {
        stream.synchronize().unwrap();
    }
    assert_eq!(rig.gpu.counters().queues_created, 0);
    for stream in &streams {
        rig.run(stream, "bounded", &[]);
    }
    assert_eq!(rig.gpu.counters().queues_created, 4);
}

#[test]
fn waiting_again_for_finished_work_sends_nothing() {
    let rig = Rig::new(one_gpu());
    let event = Event::new();
    rig.run(&rig.null, "bounded", &[]);
    rig.null.record(&event).unwrap();
    event.synchronize().unwrap();
    assert!(rig.null.is_idle().unwrap());
    rig.null.synchronize().unwrap();
    rig.device.synchronize().unwrap();
    assert_eq!(rig.gpu.counters().barriers, 1);
}

#[test]
fn an_event_orders_streams_within_and_across_devices() {
    let rig = Rig::new(crate::machine("gfx90a,gfx90a").hostile(3));
    let other = rig.device.runtime().device(1).unwrap();
    let state = rig.device.allocate_pinned::<u32>(1).unwrap();
    let streams =
        [&rig.device, &rig.device, &other].map(|device| device.create_stream(NonBlocking));
    let folds = [&rig.module, &rig.module, &other.load_module(SUITE).unwrap()]
        .map(|module| module.function("fold").unwrap());

    // One event, recorded again and again while earlier waits for it are still pending.
    let (gate, event) = (rig.gate(&streams[0]), Event::new());
    for value in 0..12u32 {
        let turn = value as usize % 3;
        streams[turn].wait_for(&event).unwrap();
        let config = hip_rt::LaunchConfig::new(1, 1);
        crate::launch(&streams[turn], &folds[turn], config, &[&state, &value]).unwrap();
        streams[turn].record(&event).unwrap();
    }
    assert!(!event.is_reached().unwrap());
    drop(gate);
    event.synchronize().unwrap();
    assert_eq!(state[0], folded(0..12));
}

#[test]
fn a_waiting_thread_does_not_stop_another_from_using_its_stream() {
    let rig = Rig::new(one_gpu());
    let gate = rig.gate(&rig.null);
    std::thread::scope(|scope| {
        let waiters = [(); 3].map(|()| scope.spawn(|| rig.null.synchronize()));
        assert_held(&rig.null);
        rig.null.record(&Event::new()).unwrap();
        rig.run(&rig.null, "bounded", &[]);
        assert!(waiters.iter().all(|waiter| !waiter.is_finished()));
        drop(gate);
        for waiter in waiters {
            waiter.join().unwrap().unwrap();
        }
    });
}

#[test]
fn events_measure_the_time_between_them() {
    let rig = Rig::new(one_gpu());
    let (start, end) = (Event::new(), Event::new());
    assert!(start.is_reached().unwrap());
    assert_fails(
        end.milliseconds_since(&start),
        NotRecorded,
        &["never recorded"],
    );

    let outer = Instant::now();
    rig.null.record(&start).unwrap();
    start.synchronize().unwrap();
    let inner = Instant::now();
    let gate = rig.gate(&rig.null);
    rig.null.record(&end).unwrap();
    assert_held(&rig.null);
    assert_fails(end.milliseconds_since(&start), NotReady, &["synchronize"]);
    let at_least = inner.elapsed().as_secs_f64() * 1000.0;
    drop(gate);
    end.synchronize().unwrap();
    let at_most = outer.elapsed().as_secs_f64() * 1000.0;

    // The bounds hold on any machine, however slow: the host saw both ends pass.
    let measured = end.milliseconds_since(&start).unwrap();
    assert!(
        (at_least..at_most).contains(&measured),
        "{at_least} {measured} {at_most}"
    );
    assert_eq!(start.milliseconds_since(&end).unwrap(), -measured);
}

#[test]
fn ten_thousand_events_share_a_few_of_the_drivers() {
    let rig = Rig::new(one_gpu());
    let events = Vec::from_iter((0..10_000).map(|_| Event::new()));
    events
        .iter()
        .for_each(|event| rig.null.record(event).unwrap());
    events[9999].synchronize().unwrap();
    assert!(events[9999].milliseconds_since(&events[0]).unwrap() > 0.0);
    assert!(rig.gpu.counters().live_events < 10);
}

#[test]
fn host_functions_take_their_turn_and_a_panic_does_not_stop_the_stream() {
    let rig = Rig::new(one_gpu().hostile(4));
    let state = rig.device.allocate_pinned::<u32>(1).unwrap();
    let address = state.as_ptr().expose_provenance();
    let gate = rig.gate(&rig.null);
    rig.null.run_on_host(|_| panic!("on purpose")).unwrap();
    for value in (0..20u32).step_by(2) {
        rig.run(&rig.null, "fold", &[&state, &value]);
        let fold = move |reached: hip_rt::Result<()>| {
            reached.unwrap();
            let state = std::ptr::with_exposed_provenance_mut::<u32>(address);
            // SAFETY: the buffer outlives the stream's work, none of which runs meanwhile.
            unsafe { *state = (*state).wrapping_mul(31).wrapping_add(value + 1) };
        };
        rig.null.run_on_host(fold).unwrap();
    }
    drop(gate);
    rig.null.synchronize().unwrap();
    assert_eq!(state[0], folded(0..20));
}

#[test]
fn a_stream_waits_for_a_word_that_another_writes() {
    use hip_rt::raw::Comparison::*;
    const HIGH: u64 = 1 << 40;
    let rig = Rig::new(one_gpu().hostile(5));
    let [waiter, writer] = [(); 2].map(|()| rig.device.create_stream(NonBlocking));
    let mut word = rig.device.allocate_pinned::<u64>(1).unwrap();
    let address = word.as_ptr().addr() as u64;
    // The comparison, its value and mask, a word that fails it, and one that passes.
    for (comparison, value, mask, failing, passing) in [
        (AtLeast, HIGH, !0, HIGH - 1, u64::MAX),
        (Equal, 0x20, 0xf0, 0x32, HIGH | 0x2f),
        (AnySet, 0b110, 0b011, 0b101, 0b010),
        (AnyClear, 0b001, 0b011, 0b010, 0b101),
    ] {
        word[0] = failing;
        // SAFETY: the word outlives both streams' work.
        unsafe { waiter.wait_for_value(address, comparison, value, mask) }.unwrap();
        assert_held(&waiter);
        // SAFETY: the word outlives both streams' work.
        unsafe { writer.write_value(address, passing) }.unwrap();
        waiter.synchronize().unwrap();
        writer.synchronize().unwrap();
        assert_eq!(word[0], passing);
    }

    word[0] = HIGH;
    // SAFETY: as above, and the last call is refused.
    unsafe {
        writer.write_value(address, 7u32).unwrap();
        waiter.wait_for_value(address, Equal, 7u32, !0).unwrap();
        assert_fails(
            writer.write_value(address + 4, 7u64),
            InvalidValue,
            &["aligned"],
        );
    }
    rig.device.synchronize().unwrap();
    assert_eq!(word[0], HIGH | 7);
}

#[test]
fn each_priority_has_its_own_queues_and_masked_queues_are_reused() {
    use hip_rt::Priority::*;
    let rig = Rig::new(one_gpu());
    let state = rig.null.upload(&[0u32]).unwrap();
    let state = state.view().unordered();
    let streams = [High, Low].map(|priority| {
        [(); 6].map(|()| rig.device.create_stream_with_priority(Blocking, priority))
    });
    for (value, stream) in (0u32..).zip(streams.as_flattened()) {
        rig.run(stream, "fold", &[&state, &(2 * value)]);
        rig.run(&rig.null, "fold", &[&state, &(2 * value + 1)]);
    }
    assert_eq!(rig.null.download(state).unwrap(), [folded(0..24)]);
    assert_eq!(rig.gpu.counters().queues_created, 9);

    for unit in 0..5 {
        let masked = rig
            .device
            .create_stream_on_units(Blocking, &[1 << unit])
            .unwrap();
        rig.run(&masked, "bounded", &[]);
        masked.synchronize().unwrap();
        assert_eq!(*masked.compute_units(), [1 << unit, 0, 0, 0]);
    }
    assert_eq!(rig.gpu.counters().queues_created, 10);
}
