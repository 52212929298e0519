//! What makes one dispatch wait for another.

use kfd_sim::FindingKind;

use super::*;

const RACE: &str = "with no wait between them";

/// A launch that writes a page, and one that copies it to the returned one.
fn pair(bench: &Bench) -> ([Vec<u32>; 2], Buffer) {
    let (middle, out) = (bench.page(), bench.page());
    let launches = [
        bench.launch("number", 2, &[middle.address, 1]),
        bench.launch("copy", 2, &[out.address, middle.address]),
    ];
    (launches.map(|it| it.words()), out)
}

#[test]
fn only_a_flush_or_a_wait_for_a_release_orders_dispatches() {
    type Between = fn(u64) -> Vec<Vec<u32>>;
    let cases: [(Between, bool); 6] = [
        (|_| vec![flush()], true),
        (
            |fence| vec![release(0, fence, 1), wait_until(fence, 1)],
            true,
        ),
        (|_| vec![], false),
        (|_| vec![acquire(GL2_WB | GL2_INV)], false),
        (|fence| vec![release(0, fence, 1)], false),
        // A fence that nobody has reset since the last replay.
        (
            |fence| vec![release(0, fence, 0), wait_until(fence, 0)],
            false,
        ),
    ];
    for (seed, (between, is_ordered)) in cases.into_iter().enumerate() {
        on(
            RDNA[seed % 3],
            &format!("sanitize=off,hostile={seed}"),
            |bench| {
                let ([first, second], out) = pair(bench);
                let between = between(bench.page().address).concat();
                bench.run(&[first, between, acquire(FIRST_LEVEL), second, flush()]);
                bench.expect((!is_ordered).then_some(RACE));
                assert!(!is_ordered || words(&out, 128) == Vec::from_iter(1..129));
            },
        );
    }
}

#[test]
fn dispatches_with_no_wait_between_them_run_together() {
    on(GFX1201, "", |bench| {
        let meet = bench.launch("meet", 1, &[bench.page().address, 3]);
        bench.run(&[meet.words(), meet.dispatch(), meet.dispatch(), flush()]);
        bench.expect(None);
    });
}

#[test]
fn the_hostile_schedule_runs_them_in_either_order() {
    on(GFX1100, "fast,sanitize=off,hostile=1", |bench| {
        let out = bench.page();
        let [one, two] = ["one", "two"].map(|name| bench.launch(name, 1, &[out.address]).words());
        let (packet, mut seen) = (bench.packet(&[one, two, flush()]), [false; 3]);
        eventually(|| {
            bench.queue.run(packet);
            seen[out.get(0) as usize] = true;
            seen == [false, true, true]
        });
    });
}

#[test]
fn any_byte_that_one_writes_and_another_uses_is_a_race() {
    // The first launch reads 256 bytes of one page and writes those of another. The last writes a word.
    for (page, offset, is_race) in [
        (0, 252, true),
        (1, 252, true),
        (0, 256, false),
        (1, 256, false),
    ] {
        on(GFX1030, "sanitize=off", |bench| {
            let pages = [bench.page().address, bench.page().address];
            bench.run(&[
                bench.launch("copy", 1, &pages).words(),
                bench
                    .launch("copy", 1, &[bench.page().address, pages[1]])
                    .words(),
                bench.launch("two", 1, &[pages[page] + offset]).words(),
                flush(),
            ]);
            let phrase = format!("(kernel \"two\") both use {:#x}", pages[page] + offset);
            bench.expect(is_race.then_some(&phrase));
        });
    }
}

#[test]
fn the_sanitizer_stops_at_a_race() {
    on(GFX1100, "sanitize=stop", |bench| {
        let ([first, second], _) = pair(bench);
        bench.queue.start(bench.packet(&[first, second, flush()]));
        assert_eq!(bench.queue.error(), 2);
        let findings = bench.client.model.findings();
        assert_eq!(
            (findings[0].kind, findings[0].kernel.as_deref()),
            (FindingKind::DispatchRace, Some("copy"))
        );
    });
}

#[test]
fn a_vendor_packet_must_wait_for_its_dispatches() {
    for mode in ["", "no-execute"] {
        on(GFX1100, mode, |bench| {
            bench.run(&[bench.one().words()]);
            bench.expect(Some("end with no wait for their last dispatch"));
        });
    }
}

#[test]
fn a_release_waits_for_the_kernel_and_the_processor_does_not() {
    on(GFX1100, "", |bench| {
        let (gate, marks) = (Gate::new(bench.client), bench.page());
        let arguments = [bench.page().address, bench.page().address, gate.0.address];
        bench.pm4_queue().run(&[
            bench.launch("gated_copy", 1, &arguments).words(),
            release(0, marks.address, 1),
            write_data(marks.address + 4, &[2]),
        ]);
        gate.await_kernel();
        assert_eq!(words(&marks, 2), [0, 2]);
        gate.open();
        eventually(|| marks.get(0) == 1);
        bench.expect(None);
    });
}

#[test]
fn a_flush_waits_for_the_aql_dispatches_before_it() {
    on(GFX1100, "", |bench| {
        let (gate, marks) = (Gate::new(bench.client), bench.page());
        let arguments = [bench.page().address, bench.page().address, gate.0.address];
        bench
            .queue
            .submit(&[bench.code.dispatch("gated_copy", 64, &arguments)]);
        let commands = [
            write_data(marks.address, &[1]),
            flush(),
            write_data(marks.address, &[2]),
        ];
        let signal = bench.queue.start(bench.packet(&commands).unordered());
        eventually(|| marks.get(0) != 0);
        linger();
        assert_eq!(marks.get(0), 1);
        gate.open();
        signal.wait();
        assert_eq!(marks.get(0), 2);
    });
}
