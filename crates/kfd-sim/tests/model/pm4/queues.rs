//! The ring of a PM4 queue.

use kfd_ioctl::uapi::EventData;

use super::*;

#[test]
fn commands_go_round_the_ring() {
    for options in ["", "hostile=3"] {
        on(GFX1201, options, |bench| {
            let (queue, count) = (bench.pm4_queue(), bench.page());
            let launch = bench.launch("meet", 1, &[count.address, 0]);
            for _ in 0..60 {
                queue.run(&[launch.words(), flush()]);
            }
            assert_eq!(count.get(0), 60);
            bench.expect(None);
        });
    }
}

#[test]
fn the_doorbell_is_the_write_pointer_and_the_ring_is_never_full() {
    for (written, rung, phrase) in [
        (2, 3, "the doorbell holds 3"),
        (1024, 1024, "has caught up with the read pointer"),
        (2, 0, "announced only 0 words"),
    ] {
        on(GFX1100, "", |bench| {
            let queue = bench.pm4_queue().queue;
            queue.set_write_index(written);
            queue.ring(rung);
            bench.expect(Some(phrase));
        });
    }
}

#[test]
fn it_needs_the_buffers_that_an_aql_queue_does() {
    on(GFX1100, "", |bench| {
        let mut plan = bench.model.plan(bench.client);
        (plan.arguments.queue_type, plan.arguments.ctl_stack_size) = (0, 0);
        assert_eq!(bench.client.errno(plan.arguments), libc::EINVAL);
    });
    on(GFX1100, "", |bench| {
        let mut plan = bench.model.plan(bench.client);
        plan.arguments.eop_buffer_address = 0;
        Pm4Queue::new(bench.client, plan).submit(&[flush()]);
        bench.expect(Some("no end-of-pipe buffer"));
    });
}

#[test]
fn only_a_strict_hostile_schedule_interrupts_the_waits_of_its_process() {
    for (options, is_interrupted) in [("hostile=1", false), ("hostile=1,strict-ring", true)] {
        on(GFX1100, options, |bench| {
            let (_queue, event_id) = (bench.pm4_queue(), bench.client.event(0));
            let wait = || {
                let mut list = [EventData {
                    event_id,
                    ..Default::default()
                }];
                bench.client.wait_for(&mut list, false, 1)
            };
            assert_eq!((0..100).any(|_| wait() == Err(libc::EINTR)), is_interrupted);
        });
    }
}
