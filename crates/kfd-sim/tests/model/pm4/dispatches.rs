//! Grids, LDS, scratch, traps and faults, and what is counted and recorded.

use kfd_ioctl::uapi::{DestroyQueue, SetTrapHandler};
use serde_json::{Value, json};

use super::*;
use crate::generations::{GFX90A, GFX942, MODELS};

fn models() -> impl Iterator<Item = Model> {
    (MODELS.into_iter().filter(|it| it.name != "gfx942")).chain([GFX90A])
}

#[test]
fn each_generation_runs_kernels_with_lds_in_both_wave_sizes() {
    for model in models() {
        on(model, "strict-ring,strict-flush", |bench| {
            let (numbers, reversed) = (bench.page(), bench.page());
            bench.run(&[
                bench.launch("number", 3, &[numbers.address, 5]).words(),
                bench.launch("reverse", 2, &[reversed.address]).words(),
                flush(),
            ]);
            assert_eq!(words(&numbers, 193), Vec::from_iter((5..197).chain([0])));
            let wanted = Vec::from_iter((0..64).rev().chain((64..128).rev()));
            assert_eq!(words(&reversed, 128), wanted);
            bench.expect(None);
        });
    }
}

#[test]
fn grids_have_partial_groups_and_may_start_anywhere() {
    // The initiator's bits, the packet's size, the partial groups, the start, and the box that is visited.
    let cases = [
        (4, [2, 3, 2], [9; 3], [1; 3], [0..8, 0..9, 0..14]),
        (4 | 2, [2, 3, 2], [1, 3, 2], [0; 3], [0..5, 0..9, 0..9]),
        (4 | 0x20, [7, 6, 15], [0; 3], [0; 3], [0..7, 0..6, 0..15]),
        (0, [3, 4, 2], [0; 3], [1, 2, 1], [4..12, 6..12, 7..14]),
        (2, [3, 4, 2], [2, 1, 7], [2, 0, 1], [8..10, 0..10, 7..14]),
        (4, [2, 0, 2], [0; 3], [0; 3], [0..0, 0..0, 0..0]),
    ];
    for model in RDNA {
        on(model, "", |bench| {
            for (bits, size, partial, start, [xs, ys, zs]) in cases.clone() {
                let visits = bench.client.buffer(4 * PAGE, GTT);
                let threads = [0, 1, 2].map(|axis| [4, 3, 7][axis] | partial[axis] << 16);
                let launch = bench.launch("positions", 0, &[visits.address]);
                let mut launch = launch.with(0x204, &start).with(0x207, &threads);
                (launch.size, launch.initiator) = (size, launch.initiator & !4 | bits);
                bench.run(&[launch.words(), flush()]);
                let is_in = |at: u32| {
                    xs.contains(&(at % 16))
                        && ys.contains(&(at / 16 % 16))
                        && zs.contains(&(at / 256))
                };
                let wanted = Vec::from_iter((0..4096).map(|at| u32::from(is_in(at))));
                assert!(words(&visits, 4096) == wanted, "{} {bits:#x}", model.name);
            }
            bench.expect(None);
        });
    }
}

#[test]
fn a_dispatch_that_hardware_cannot_start_stops_the_queue() {
    type Corrupt = fn(Launch) -> Launch;
    let cases: [(Corrupt, u32, &str); 7] = [
        (|it| it.with(0x207, &[0]), 21, "work-groups of [0, 1, 1]"),
        (|it| it.with(0x208, &[17]), 21, "work-groups of [64, 17, 1]"),
        (
            |it| Launch {
                initiator: it.initiator | 2,
                ..it
            },
            21,
            "partial work-groups of [0, 0, 0]",
        ),
        (
            |it| Launch {
                initiator: it.initiator & !1,
                ..it
            },
            23,
            "initiator",
        ),
        (
            |it| it.edit(0x213, |rsrc2| rsrc2 | 129 << 15),
            17,
            "66048 bytes of LDS",
        ),
        (
            |it| it.edit(0x213, |rsrc2| rsrc2 | 0x3e),
            18,
            "31 user SGPRs",
        ),
        (
            |it| it.edit(0x213, |rsrc2| rsrc2 | 0x40),
            22,
            "DYNAMIC_VGPR",
        ),
    ];
    for (corrupt, code, phrase) in cases {
        on(GFX1201, "", |bench| {
            bench.refuses(&[corrupt(bench.one()).words(), flush()], phrase);
            assert_eq!(bench.queue.error(), 1 << (code - 1));
        });
    }
    on(GFX942, "", |bench| {
        bench.refuses(&[bench.one().dispatch()], "not modelled")
    });
}

/// `spill` with `lane_bytes` of scratch for each lane, in four waves' slots on each shader engine.
fn spill(bench: &Bench, out: &Buffer, scratch: u64, lane_bytes: u32) -> Launch {
    let Model {
        lanes,
        scratch: [waves, granule, ..],
        descriptor,
        ..
    } = bench.model;
    let launch = bench.launch("spill", 16, &[out.address, 7]);
    let launch = launch.with(0x218, &[waves | (lanes * lane_bytes / granule) << 12]);
    let ([low, high], stride) = (halves(scratch), (1 + lanes / 32) << 21);
    match granule {
        256 => launch.with(0x210, &halves(scratch >> 8)),
        _ => launch.with(0x246, &[low, high]).with(
            0x240,
            &[low, high | descriptor[0], !0, descriptor[1] | stride],
        ),
    }
}

#[test]
fn scratch_comes_from_registers() {
    for model in models().filter(|it| it.name != "gfx90a") {
        on(model, "", |bench| {
            let bytes = model.scratch[3] * model.lanes * 256;
            let scratch = bench.client.buffer(bytes.into(), VRAM).address;
            let outs = [bench.page(), bench.page()];
            let [first, second] = outs
                .each_ref()
                .map(|out| spill(bench, out, scratch, 256).words());
            bench.pm4_queue().run(&[first, second, flush()]);
            for out in &outs {
                assert_eq!(
                    words(out, 1024),
                    Vec::from_iter((0..1024).map(|id| id * 100 + 7))
                );
            }
            bench.expect(None);
        });
    }
}

#[test]
fn scratch_that_is_missing_too_small_or_laid_out_twice() {
    type Case = fn(&dyn Fn(u32) -> Launch) -> Vec<Vec<u32>>;
    let cases: [(Case, &str); 6] = [
        (
            |spill| vec![spill(256).without(0x218).words()],
            "needs COMPUTE_TMPRING_SIZE",
        ),
        (
            |spill| vec![spill(256).without(0x211).words()],
            "needs COMPUTE_DISPATCH_SCRATCH_BASE_HI",
        ),
        (|spill| vec![spill(0).words()], "gives it none"),
        (|spill| vec![spill(64).words()], "less LDS or scratch"),
        (
            |spill| vec![spill(256).with(0x210, &[1, 0]).words()],
            "not all mapped",
        ),
        (
            |spill| vec![spill(256).words(), spill(192).words()],
            "another size of the same scratch",
        ),
    ];
    for (commands, phrase) in cases {
        on(GFX1100, "", |bench| {
            let scratch = bench.client.buffer(48 * PAGE, VRAM).address;
            let commands = commands(&|bytes| spill(bench, &bench.page(), scratch, bytes));
            bench.pm4_queue().submit(&commands);
            bench.expect(Some(phrase));
        });
    }
}

#[test]
fn a_wave_reaches_the_trap_handler_only_with_trap_present() {
    for is_present in [true, false] {
        on(GFX90A, "", |bench| {
            let handler = SetTrapHandler {
                tba_addr: bench.code.address("trap_handler"),
                gpu_id: bench.client.ids[0],
                ..Default::default()
            };
            bench.client.ioctl(handler).unwrap();
            let out = bench.page();
            let launch = bench.launch("trap", 1, &[out.address]);
            let launch = launch.edit(0x213, |rsrc2| rsrc2 & !0x40 | u32::from(is_present) << 6);
            let signal = bench.queue.start(bench.packet(&[launch.words(), flush()]));
            if is_present {
                assert_eq!((bench.queue.error(), signal.value(), out.get(0)), (2, 1, 0));
            } else {
                signal.wait();
                bench.expect(Some("with no trap handler"));
            }
            bench.expect(Some("kernel \"trap\""));
        });
    }
}

#[test]
fn a_fault_names_its_kernel_and_nothing_after_it_runs() {
    on(GFX1201, "", |bench| {
        let (event, out) = (bench.client.event(8), bench.page());
        let signal = bench.queue.start(bench.packet(&[
            bench.launch("two", 1, &[0x1000]).words(),
            flush(),
            write_data(out.address, &[1]),
        ]));
        assert_eq!(bench.client.wait(event, 60_000).unwrap()[2], 0x1000);
        bench.expect(Some("kernel \"two\""));
        assert_eq!((signal.value(), out.get(0)), (1, 0));
    });
}

#[test]
fn a_queue_is_suspended_and_destroyed_with_its_kernels_in_flight() {
    on(GFX1100, "", |bench| {
        let (queue, gate, out) = (bench.pm4_queue(), Gate::new(bench.client), bench.page());
        let launch = bench.launch(
            "gated_copy",
            1,
            &[out.address, gate.0.address, gate.0.address],
        );
        let commands = [launch.words(), release(0, out.address + 1024, 1)];
        queue.submit(&commands);
        gate.await_kernel();
        queue.queue.set_percentage(0);
        gate.open();
        linger();
        assert_eq!(out.get(0), 0);
        queue.queue.set_percentage(100);
        eventually(|| out.get(256) == 1);
        assert_eq!(out.get(0), 1);

        gate.0.set(0, &[0, 0]);
        out.set(0, &[0]);
        queue.submit(&commands);
        gate.await_kernel();
        let queue_id = queue.queue.plan.arguments.queue_id;
        (bench.client.ioctl(DestroyQueue {
            queue_id,
            ..Default::default()
        }))
        .unwrap();
        gate.open();
        bench.run(&[bench.one().words(), flush()]);
        assert_eq!(out.get(0), 0);
        bench.expect(None);
    });
}

#[test]
fn costs_and_registers_are_recorded_whether_or_not_kernels_run() {
    for (mode, written) in [("", 1), ("no-execute", 0)] {
        let file = tempfile::NamedTempFile::new().unwrap();
        on(
            GFX1100,
            &format!("{mode},record={}", file.path().display()),
            |bench| {
                let out = bench.page();
                let launch = bench.launch("one", 1, &[out.address]);
                let barrier = [flush(), acquire(GLV_INV | GL1_INV), acquire(0)].concat();
                bench.run(&[
                    launch.words(),
                    barrier,
                    launch.dispatch(),
                    flush(),
                    acquire(GL2_WB),
                ]);
                assert_eq!(out.get(0), written);
                bench.expect(None);
                let it = bench.client.model.counters();
                assert_eq!((it.packets, it.dispatches, it.pm4_dispatches), (1, 2, 2));
                assert_eq!(
                    (
                        it.pm4_commands,
                        it.pm4_words,
                        it.pm4_waits,
                        it.pm4_cache_actions
                    ),
                    (18, 71, 2, 2)
                );

                let text = std::fs::read_to_string(file.path()).unwrap();
                let entries = text
                    .lines()
                    .map(|line| serde_json::from_str::<Value>(line).unwrap());
                let entries = Vec::from_iter(entries.filter(|it| it["costs"].is_object()));
                let [first, second, total] = &entries[..] else {
                    panic!("{entries:?}");
                };
                assert_eq!(
                    (&first["kind"], &first["kernel"], &first["index"]),
                    (&json!("pm4_dispatch"), &json!("one"), &json!(0))
                );
                assert_eq!(
                    first["kernarg"],
                    format!("{:016x}", out.address.swap_bytes())
                );
                assert_eq!(
                    first["registers"]["COMPUTE_USER_DATA_1"],
                    launch.kernarg >> 32
                );
                assert_eq!(first["registers"]["COMPUTE_DISPATCH_INITIATOR"], 0x8005);
                assert_eq!(first["registers"].as_object().unwrap().len(), 15);
                assert_eq!(first["registers"], second["registers"]);
                assert_eq!(first["costs"]["register_writes"], 11);
                let between = json!({
                    "commands": 4, "words": 23, "dispatches": 1, "register_writes": 0, "waits": 1, "cache_actions": 1,
                    "caches": {"instruction": 0, "scalar": 0, "vector": 1, "gl1": 1, "l2_invalidate": 0, "l2_write_back": 0},
                });
                assert_eq!(second["costs"], between);
                assert_eq!(
                    (&total["kind"], &total["costs"]["words"]),
                    (&json!("pm4_costs"), &json!(71))
                );
                assert_eq!(total["costs"]["caches"]["l2_write_back"], 1);
            },
        );
    }
}
