//! Correct use gives correct results, on either schedule.

use std::sync::atomic::Ordering::SeqCst;

use kfd_ioctl::uapi::{AllocQueueGws, DestroyQueue, GetClockCounters};

use crate::client::*;

fn on_each_schedule(test: impl Fn(&Client, &Queue, &Code)) {
    for options in ["", "hostile=1", "hostile=2"] {
        let client = Client::new(options);
        test(&client, &Queue::new(&client), &Code::new(&client));
        client.expect_silence();
    }
}

#[test]
fn every_work_item_runs_once_in_partial_groups_too() {
    on_each_schedule(|client, queue, code| {
        let visits = client.buffer(4 * PAGE, GTT);
        queue.run(
            code.dispatch("positions", 0, &[visits.address])
                .words(1, &[4 | 3 << 16, 7, 13, 8, 16]),
        );
        for point in 0..4096 {
            assert_eq!(
                visits.get(point),
                u32::from(point % 16 < 13 && point / 16 % 16 < 8),
                "{point}"
            );
        }
    });
}

#[test]
fn a_dispatch_larger_than_the_cache_reaches_memory() {
    on_each_schedule(|client, queue, code| {
        let items = (9 << 20) / 4;
        let out = client.buffer(9 << 20, VRAM);
        queue.run(
            code.dispatch("number", items, &[out.address, 3])
                .fences(AGENT, SYSTEM),
        );
        assert!((0..items).all(|item| out.get(item.into()) == item + 3));
    });
}

#[test]
fn arguments_are_preloaded_for_kernels_that_ask() {
    let client = Client::new("");
    let (code, out) = (Code::preloading(&client), client.buffer(PAGE, GTT));
    assert_ne!(u32_at(code.address("number.kd") + 56).load(SeqCst) >> 16, 0);
    Queue::new(&client).run(code.dispatch("number", 128, &[out.address, 40]));
    assert_eq!(out.get(127), 167);
    client.expect_silence();
}

#[test]
fn lds_is_each_groups_own() {
    on_each_schedule(|client, queue, code| {
        let out = client.buffer(PAGE, GTT);
        queue.run(code.dispatch("reverse", 1024, &[out.address]));
        assert!((0..1024).all(|item| out.get(item.into()) == item ^ 63));
    });
}

#[test]
fn packets_run_in_order_round_the_ring() {
    on_each_schedule(|client, queue, code| {
        let cells = client.buffer(200 * 256, VRAM);
        queue.submit(&[code.dispatch("number", 64, &[cells.address, 1000])]);
        for step in 1..200 {
            queue.submit(&[code.dispatch(
                "copy",
                64,
                &[cells.address + 256 * step, cells.address + 256 * (step - 1)],
            )]);
        }
        queue.run(Packet::barrier().fences(SYSTEM, SYSTEM));
        assert_eq!(cells.get(199 * 64 + 5), 1005);
        let counters = client.model.counters();
        assert_eq!(
            [
                counters.packets,
                counters.dispatches,
                counters.barriers,
                counters.signals,
                counters.system_fences
            ],
            [201, 200, 1, 1, 2]
        );
        eventually(|| queue.read_index() == 201);
    });
}

#[test]
fn work_groups_can_wait_for_each_other() {
    on_each_schedule(|client, queue, code| {
        let count = client.buffer(PAGE, GTT);
        queue.run(code.dispatch("meet", 500 * 64, &[count.address, 500]));
        assert_eq!(count.get(0), 500);
    });
}

#[test]
fn groups_past_the_gpus_capacity_wait_for_a_place() {
    let client = Client::new("");
    let count = client.buffer(PAGE, GTT);
    let all_the_lds = Code::new(&client)
        .dispatch("meet", 105 * 64, &[count.address, 105])
        .words(7, &[65536]);
    Queue::new(&client).start(all_the_lds);
    eventually(|| count.get(0) >= 104);
    linger();
    assert_eq!(count.get(0), 104);
}

#[test]
fn a_kernel_can_wait_for_the_host_even_in_cached_memory() {
    on_each_schedule(|client, queue, code| {
        let (data, gate) = (client.buffer(PAGE, GTT), Gate(client.buffer(PAGE, VRAM)));
        gate.0.set(0, &[0, 0]);
        let done = queue.start(code.dispatch(
            "gated_copy",
            64,
            &[data.address, data.address, gate.0.address],
        ));
        gate.await_kernel();
        gate.open();
        done.wait();
    });
}

#[test]
fn barriers_wait_for_their_signals() {
    on_each_schedule(|client, queue, _| {
        let [a, b, c] = [1, 1, 0x13].map(|value| Signal::new(client, value));
        let at_least_5 = Packet::new(2 << 16)
            .field(8, c.0)
            .field(16, 5)
            .field(24, 0xf)
            .words(8, &[3]);
        let packets = [
            Packet::new(5).field(8, a.0).field(40, b.0),
            Packet::barrier().field(8, a.0).field(40, b.0),
            at_least_5,
        ];
        let waits = packets.map(|packet| queue.start(packet));
        for (wait, (signal, value)) in waits.into_iter().zip([(b, 0), (a, 0), (c, 5)]) {
            linger();
            assert_eq!(wait.value(), 1);
            signal.store(value);
            wait.wait();
        }
    });
}

#[test]
fn profiling_stamps_signals_with_the_gpus_clock() {
    let client = Client::new("");
    let ticks = || {
        client
            .ioctl(GetClockCounters {
                gpu_id: client.ids[0],
                ..Default::default()
            })
            .unwrap()
            .gpu_clock_counter
    };
    let stamps = |properties| {
        let queue = Queue::new(&client);
        queue.plan.control.set(45, &[properties]);
        let signal =
            queue.start(Code::new(&client).dispatch("one", 1, &[client.buffer(PAGE, GTT).address]));
        signal.wait();
        [32, 40].map(|offset| u64_at(signal.0 + offset).load(SeqCst))
    };
    assert_eq!(stamps(0x2), [0, 0]);
    let (before, [start, end], after) = (ticks(), stamps(0xa), ticks());
    assert!(before <= start && start < end && end <= after);
}

#[test]
fn a_suspended_queue_freezes_its_waves_and_a_destroyed_one_loses_them() {
    let client = Client::new("");
    let (code, data) = (Code::new(&client), client.buffer(PAGE, GTT));
    let [(suspended, resumed), (destroyed, lost)] = [(); 2].map(|()| {
        let (queue, gate) = (Queue::new(&client), Gate::new(&client));
        let done = queue.start(code.dispatch(
            "gated_copy",
            64,
            &[data.address, data.address, gate.0.address],
        ));
        gate.await_kernel();
        queue.set_percentage(0);
        gate.open();
        (queue, done)
    });
    client
        .ioctl(DestroyQueue {
            queue_id: destroyed.plan.arguments.queue_id,
            pad: 0,
        })
        .unwrap();
    linger();
    assert_eq!(resumed.value(), 1);
    suspended.set_percentage(100);
    resumed.wait();
    assert_eq!(lost.value(), 1);
}

#[test]
fn the_benchmark_device_retires_packets_without_running_them() {
    let client = Client::new("no-execute");
    let (queue, out) = (Queue::new(&client), client.buffer(PAGE, GTT));
    let packet = Code::new(&client).dispatch("one", 1, &[out.address]);
    (0..10).for_each(|_| queue.submit(&[packet; 50]));
    queue.run(packet);
    assert_eq!((client.model.counters().dispatches, out.get(0)), (501, 0));
}

#[test]
fn instructions_are_counted_once_for_each_wave() {
    let client = Client::new("");
    let (queue, code) = (Queue::new(&client), Code::new(&client));
    // A kernel of `s_nop 0` and `s_endpgm`.
    let entry = (code.address("one") - code.buffer.address) / 4;
    code.buffer.set(entry, &[0xbf80_0000, 0xbf81_0000]);
    queue.run(code.dispatch("one", 5 * 64, &[]));
    assert_eq!(client.model.counters().wave_instructions, 10);
}

#[test]
fn only_the_queue_that_was_given_global_wave_sync_can_use_it() {
    on_each_schedule(|client, queue, code| {
        let request = AllocQueueGws {
            queue_id: queue.plan.arguments.queue_id,
            num_gws: 1,
            ..Default::default()
        };
        client.ioctl(request).unwrap();
        let counts = client.buffer(PAGE, GTT);
        queue.run(code.dispatch("expect_groups", 1, &[300]));
        queue.run(code.dispatch("meet_at_barrier", 300 * 64, &[counts.address, 300]));
        assert!((0..=300).all(|word| counts.get(word) == 300));
    });
    let client = Client::new("");
    Queue::new(&client).start(Code::new(&client).dispatch("expect_groups", 1, &[300]));
    client.expect_report("the queue has no global wave sync");
}
