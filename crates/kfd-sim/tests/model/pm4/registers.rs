//! Registers that were never set, that are not the commands', or that contradict the kernel.

use super::*;

#[test]
fn each_register_that_a_dispatch_reads_must_have_been_set() {
    let cases = [
        (0x207, "NUM_THREAD_X"),
        (0x209, "NUM_THREAD_Z"),
        (0x20c, "PGM_LO"),
        (0x20d, "PGM_HI"),
        (0x212, "PGM_RSRC1"),
        (0x213, "PGM_RSRC2"),
        (0x215, "RESOURCE_LIMITS"),
        (0x228, "PGM_RSRC3"),
        (0x241, "USER_DATA_1"),
    ];
    for (register, name) in cases {
        on(GFX1100, "", |bench| {
            let phrase = format!("needs COMPUTE_{name}, which was never set");
            bench.refuses(&[bench.one().without(register).words(), flush()], &phrase);
        });
    }
    on(GFX1030, "no-execute", |bench| {
        let launch = Launch {
            initiator: 0x8001,
            ..bench.one()
        };
        bench.refuses(&[launch.words(), flush()], "needs COMPUTE_START_X");
    });
}

#[test]
fn registers_outlast_a_buffer_in_a_pm4_queue_and_not_a_vendor_packet() {
    on(GFX1100, "", |bench| {
        let (launch, queue) = (bench.one(), bench.pm4_queue());
        queue.run(&[indirect(bench.client, &[launch.words(), flush()], 0)]);
        queue.run(&[indirect(bench.client, &[launch.dispatch(), flush()], 0)]);
        bench.run(&[launch.words(), flush()]);
        bench.expect(None);
        bench.refuses(&[launch.dispatch(), flush()], "never set");
    });
}

/// As hipfire did, before its pull request 543.
#[test]
fn gfx12_has_a_cu_mask_where_a_wrong_map_puts_rsrc3() {
    on(GFX1201, "", |bench| {
        let launch = bench.one().without(0x228).with(0x223, &[0]);
        bench.queue.start(bench.packet(&[launch.words(), flush()]));
        eventually(|| bench.client.has_reported("needs COMPUTE_PGM_RSRC3"));
        bench.expect(Some(
            "COMPUTE_STATIC_THREAD_MGMT_SE8, which belongs to the queue",
        ));
    });
}

#[test]
fn registers_of_the_queue_or_of_another_chip_are_reported() {
    let cases = [
        (GFX1030, 0x216, "SE0, which belongs to the queue"),
        (GFX1201, 0x21a, "SE3, which belongs to the queue"),
        (GFX1100, 0x22d, "SE6, which belongs to the queue"),
        (GFX1100, 0x214, "VMID, which belongs to the queue"),
        (
            GFX1030,
            0x22d,
            "0x22d, which is no compute register of a gfx1030",
        ),
        (GFX1100, 0x223, "0x223, which is no compute register"),
        (GFX1100, 0xc, "0xc, which is no compute register"),
    ];
    for (model, register, phrase) in cases {
        on(model, "", |bench| {
            bench.pm4_queue().run(&[set(register, &[!0])]);
            bench.expect(Some(phrase));
        });
    }
}

#[test]
fn an_aql_queue_owns_its_scratch_registers() {
    // IREE writes zeros, and runs no kernel that has scratch.
    for (has_scratch, register, report) in [
        (false, 0x218, None),
        (false, 0x210, None),
        (
            true,
            0x218,
            Some("TMPRING_SIZE, which belongs to the queue"),
        ),
        (
            true,
            0x210,
            Some("SCRATCH_BASE_LO, which belongs to the queue"),
        ),
    ] {
        on(GFX1100, "", |bench| {
            if has_scratch {
                bench.model.install_scratch(bench.client, &bench.queue);
            }
            bench.run(&[set(register, &[0])]);
            bench.expect(report);
        });
    }
}

#[test]
fn registers_are_held_against_the_descriptor() {
    type Corrupt = fn(Launch) -> Launch;
    let cases: [(Corrupt, &str); 7] = [
        (
            |it| Launch { initiator: 5, ..it },
            "waves of 64, and its kernel was built for 32",
        ),
        (
            |it| it.edit(0x212, |rsrc1| rsrc1 ^ 1 << 29),
            "in COMPUTE_PGM_RSRC1",
        ),
        (
            |it| it.edit(0x213, |rsrc2| rsrc2 ^ 1 << 10),
            "in COMPUTE_PGM_RSRC2",
        ),
        (
            |it| it.edit(0x228, |rsrc3| rsrc3 ^ 0x10),
            "in COMPUTE_PGM_RSRC3",
        ),
        (|it| it.edit(0x213, |rsrc2| rsrc2 & 0x7fff), "less LDS"),
        (|it| it.edit(0x240, |low| low + 8), "not aligned to 16"),
        (
            |it| it.edit(0x212, |rsrc1| rsrc1 & !(1 << 20)),
            "leaves PRIV out",
        ),
    ];
    for (corrupt, phrase) in cases {
        on(GFX1100, "strict-ring", |bench| {
            let launch = bench.launch("reverse", 0, &[bench.page().address]);
            bench.run(&[corrupt(launch).words(), flush()]);
            bench.expect(Some(phrase));
        });
    }
}
