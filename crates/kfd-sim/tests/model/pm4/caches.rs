//! The cache actions that one dispatch needs after another, and the host after both.

use std::sync::atomic::Ordering::SeqCst;

use super::*;
use crate::generations::GFX90A;

/// Host memory that L2 caches.
const CACHED_GTT: u32 = 0xd000_0002;

#[test]
fn a_vector_load_needs_the_vector_caches_invalidated() {
    for model in RDNA {
        let gl1 = (model.name != "gfx1201").then_some("no GL1_INV");
        for (actions, report) in [
            (GLV_INV | GL1_INV, None),
            (GLV_INV, gl1),
            (GLK_INV | GL1_INV | GL2_INV | GL2_WB, Some("no GLV_INV")),
        ] {
            on(model, "", |bench| {
                let (middle, out) = (bench.client.buffer(PAGE, VRAM).address, bench.page());
                bench.run(&[
                    bench.launch("number", 1, &[middle, 1]).words(),
                    flush(),
                    acquire(actions),
                    bench.launch("copy", 1, &[out.address, middle]).words(),
                    flush(),
                ]);
                assert_eq!(out.get(63), 64);
                bench.expect(report);
            });
        }
    }
}

#[test]
fn a_scalar_load_needs_the_scalar_cache_invalidated() {
    let at_end = |gcr| move |fence| [release(gcr, fence, 1), wait_until(fence, 1)].concat();
    let after_flush = |words: Vec<u32>| move |_| [flush(), words.clone()].concat();
    let gfx9 = |actions| after_flush(command(0x58, &[&[actions, !0, 0xff, 0, 0, 10]]));
    type Between<'a> = &'a dyn Fn(u64) -> Vec<u32>;
    let cases: [(Model, Between, Option<&str>); 9] = [
        (GFX1100, &after_flush(acquire(GLK_INV | GL1_INV)), None),
        (GFX1100, &after_flush(acquire(GLK_INV)), Some("no GL1_INV")),
        (GFX1201, &after_flush(acquire(GLK_INV)), None),
        (GFX1201, &after_flush(acquire(GLV_INV)), Some("no GLK_INV")),
        (GFX1100, &at_end(0x4000_c000), None),
        (GFX1100, &at_end(0xc000), Some("no GLK_INV")),
        (GFX1030, &at_end(0x4000_c000), Some("no GLK_INV")),
        (GFX90A, &gfx9(1 << 27), None),
        (GFX90A, &gfx9(1 << 22), Some("no GLK_INV")),
    ];
    for (model, between, report) in cases {
        on(model, "", |bench| {
            let out = bench.page();
            let second = bench.launch("number", 1, &[out.address, 0]);
            let first = bench.launch("two", 1, &[second.kernarg + 8]);
            bench.run(&[
                first.words(),
                between(bench.page().address),
                second.words(),
                flush(),
            ]);
            assert_eq!(out.get(1), 3);
            bench.expect(report);
        });
    }
}

#[test]
fn an_invalidate_counts_only_after_the_wait_and_within_its_range() {
    type Between = fn(u64) -> Vec<Vec<u32>>;
    fn ranged(base: u64) -> Vec<u32> {
        command(
            0x58,
            &[&[0, 1, 0], &halves(base >> 8), &[10, FIRST_LEVEL | 2 << 2]],
        )
    }
    let cases: [(Between, Option<&str>); 4] = [
        (|_| vec![acquire(FIRST_LEVEL), flush()], Some("no GLV_INV")),
        (|at| vec![flush(), ranged(at)], None),
        (|at| vec![flush(), ranged(at + 256)], Some("no GLV_INV")),
        (
            |at| vec![flush(), acquire(FIRST_LEVEL), write_data(at + 8, &[1])],
            Some("no GLV_INV"),
        ),
    ];
    for (between, report) in cases {
        on(GFX1100, "", |bench| {
            let middle = bench.page().address;
            bench.run(&[
                bench.launch("number", 1, &[middle, 1]).words(),
                between(middle).concat(),
                bench
                    .launch("copy", 1, &[bench.page().address, middle])
                    .words(),
                flush(),
            ]);
            bench.expect(report);
        });
    }
}

#[test]
fn aql_and_pm4_dispatches_need_the_same_of_each_other() {
    for (is_pm4_first, fence, actions, report) in [
        (false, AGENT, 0, None),
        (false, NONE, GLV_INV | GL1_INV, None),
        (false, NONE, GLK_INV | GL1_INV, Some("no GLV_INV")),
        (false, NONE, 0, Some("no GLV_INV")),
        (true, AGENT, 0, None),
        (true, NONE, FIRST_LEVEL, None),
        (true, NONE, GLK_INV, Some("no agent-scope acquire")),
    ] {
        on(GFX1100, "", |bench| {
            let (middle, out) = (bench.client.buffer(PAGE, VRAM).address, bench.page());
            let (writer, reader) = ([middle, 1], [out.address, middle]);
            let (first, second) = if is_pm4_first {
                let commands = [
                    bench.launch("number", 1, &writer).words(),
                    flush(),
                    acquire(actions),
                ];
                (
                    bench.bare(&commands),
                    bench.code.dispatch("copy", 64, &reader),
                )
            } else {
                let commands = [
                    acquire(actions),
                    bench.launch("copy", 1, &reader).words(),
                    flush(),
                ];
                (
                    bench.code.dispatch("number", 64, &writer),
                    bench.bare(&commands),
                )
            };
            bench.queue.run(first);
            bench.queue.run(second.fences(fence, AGENT));
            assert_eq!(out.get(63), 64);
            bench.expect(report);
        });
    }
}

#[test]
fn arguments_that_are_patched_in_place_need_the_caches_invalidated() {
    for (flags, actions, report) in [
        (GTT, GLK_INV | GL1_INV, None),
        (GTT, GLV_INV | GL1_INV, Some("with no GLK_INV since")),
        (VRAM, FIRST_LEVEL, Some("with no GL2_INV since")),
        (VRAM, FIRST_LEVEL | GL2_INV, None),
    ] {
        on(GFX1100, "", |bench| {
            let (arguments, out) = (bench.client.buffer(PAGE, flags), bench.page());
            let launch = bench
                .launch("number", 1, &[])
                .with(0x240, &halves(arguments.address));
            for first in [1, 2] {
                arguments.set(0, [halves(out.address), [first, 0]].as_flattened());
                bench
                    .queue
                    .run(bench.bare(&[acquire(actions), launch.words(), flush()]));
            }
            assert!(report.is_some() || out.get(0) == 2);
            bench.expect(report);
        });
    }
}

#[test]
fn arguments_must_not_change_under_a_kernel() {
    on(GFX1100, "", |bench| {
        let gate = Gate::new(bench.client);
        let launch = bench.launch(
            "gated_copy",
            1,
            &[bench.page().address, bench.page().address, gate.0.address],
        );
        let signal = bench.queue.start(bench.packet(&[launch.words(), flush()]));
        gate.await_kernel();
        u64_at(launch.kernarg + 8).store(gate.0.address, SeqCst);
        gate.open();
        signal.wait();
        bench.expect(Some("reused before PM4 dispatch 0 of packet 0 finished"));
    });
}

#[test]
fn changed_code_needs_the_instruction_cache_invalidated() {
    for (actions, value, report) in [
        (GLI_INV, 2, None),
        (FIRST_LEVEL | GL2_INV, 1, Some("runs stale code")),
    ] {
        on(GFX1201, "", |bench| {
            let out = bench.page();
            let commands = [
                acquire(actions),
                bench.launch("one", 1, &[out.address]).words(),
                flush(),
            ];
            bench.run(&commands);
            bench.code.replace("one", "two");
            bench.run(&commands);
            assert_eq!(out.get(0), value);
            bench.expect(report);
        });
    }
}

#[test]
fn the_host_sees_stores_only_after_a_write_back() {
    for (gcr, value, report) in [(1 << 21, 1, None), (1 << 20, 0, Some("is still in L2"))] {
        on(GFX1030, "", |bench| {
            let (out, event) = (bench.client.buffer(PAGE, CACHED_GTT), bench.client.event(0));
            let mut wake = release(gcr, bench.client.event_page + 8 * u64::from(event), event);
            (wake[2], wake[7]) = (wake[2] | 2 << 24, event);
            bench
                .pm4_queue()
                .submit(&[bench.launch("one", 1, &[out.address]).words(), wake]);
            bench.client.wait(event, 60_000).unwrap();
            assert_eq!(out.get(0), value);
            bench.expect(report);
        });
    }
}

#[test]
fn so_does_the_copy_engine() {
    for (actions, report) in [(GL2_WB, None), (FIRST_LEVEL, Some("the copy engine reads"))] {
        on(GFX1100, "", |bench| {
            let middle = bench.client.buffer(PAGE, VRAM).address;
            let commands = [
                bench.launch("one", 1, &[middle]).words(),
                flush(),
                acquire(actions),
            ];
            bench.queue.run(bench.bare(&commands));
            let seen = Sdma::new(bench.client).unwrap().peek(middle);
            assert_eq!(seen, if report.is_none() { 1 } else { POISON });
            bench.expect(report);
        });
    }
}

#[test]
fn gfx12_needs_a_system_acquire_before_a_buffers_first_dispatch() {
    for (fence, actions, report) in [
        (SYSTEM, 0, None),
        (AGENT, GL2_INV, None),
        (AGENT, FIRST_LEVEL, Some("may miss the host's writes")),
    ] {
        on(GFX1201, "strict-flush", |bench| {
            let packet = bench.bare(&[acquire(actions), bench.one().words(), flush()]);
            bench.queue.run(packet.fences(fence, NONE));
            bench.expect(report);
        });
    }
}

#[test]
fn gfx12_needs_another_after_each_wait_in_a_buffer() {
    type Between = fn(u64) -> Vec<Vec<u32>>;
    const MISSING: Option<&str> = Some("dispatch 1 of packet 0 has no system-scope acquire");
    let cases: [(Between, Option<&str>); 6] = [
        (|_| vec![], None),
        (|_| vec![flush(), acquire(GL2_INV), flush()], None),
        (|_| vec![flush(), acquire(FIRST_LEVEL)], MISSING),
        (|_| vec![acquire(GL2_INV), flush()], MISSING),
        (|at| vec![release(1 << 20, at, 1), wait_until(at, 1)], None),
        (|at| vec![release(0, at, 1), wait_until(at, 1)], MISSING),
    ];
    for (between, report) in cases {
        on(GFX1201, "strict-flush", |bench| {
            let one = || bench.launch("one", 1, &[bench.page().address]).words();
            let between = between(bench.page().address).concat();
            let packet = bench.bare(&[flush(), one(), between, one(), flush()]);
            bench.queue.run(packet.fences(SYSTEM, NONE));
            bench.expect(report);
        });
    }
}

#[test]
fn from_gfx12_on_the_processor_goes_past_l2() {
    for (model, value, report) in [
        (GFX1100, 1, None),
        (GFX1201, 0, Some("past which a gfx12 fetches")),
    ] {
        on(model, "", |bench| {
            // A kernel writes the payload of a NOP, and the processor copies it and runs the NOP.
            let (nop, out) = (bench.client.buffer(PAGE, VRAM), bench.page());
            nop.set(0, &[0xc000_1000, 0]);
            bench.run(&[
                bench.launch("one", 1, &[nop.address + 4]).words(),
                flush(),
                command(
                    0x40,
                    &[&[0x502], &halves(nop.address + 4), &halves(out.address)],
                ),
                command(0x3f, &[&halves(nop.address), &[2 | 1 << 23 | CHAIN]]),
            ]);
            assert_eq!(out.get(0), value);
            bench.expect(report);
        });
    }
}
