//! Indirect buffers, and the commands that wait for memory and write it.

use std::sync::atomic::Ordering::SeqCst;

use super::*;

const CHANGED: &str = "changed while its buffer was in flight";

#[test]
fn a_call_returns_and_a_chain_does_not() {
    for (options, report) in [("", None), ("strict-ring", Some("calls another"))] {
        on(GFX1100, options, |bench| {
            let (marks, out) = (bench.page(), bench.page());
            let mark = |word: u64| write_data(marks.address + 4 * word, &[1]);
            let launch = bench.launch("number", 1, &[out.address, 1]);
            let longer = Launch {
                size: [2, 1, 1],
                ..launch.clone()
            };
            let last = indirect(bench.client, &[mark(1), longer.dispatch(), flush()], CHAIN);
            let called = indirect(bench.client, &[mark(0), last, mark(2)], 0);
            bench.run(&[launch.words(), flush(), called, vec![0xffff_1000], mark(3)]);
            assert_eq!((words(&marks, 4), out.get(127)), (vec![1, 1, 0, 1], 128));
            bench.expect(report);
        });
    }
}

#[test]
fn malformed_commands_are_queue_errors() {
    type Case = fn(&Client) -> Vec<u32>;
    let cases: [(Case, &str); 8] = [
        (
            |it| indirect(it, &[indirect(it, &[flush()], 0)], 0),
            "nested three deep",
        ),
        (|_| command(0x3f, &[&[0, 0, 2]]), "0xc0023f00"),
        (|_| vec![0xc000_4600, 0x007], "0xc0004600"),
        (|_| vec![0xc002_7600, 0x207], "wrong length"),
        (|_| vec![0, 0], "0x00000000"),
        (|_| acquire(1 << 13), "0xc0065800"),
        (|_| release(0, 2, 0), "0xc0064900"),
        (|_| command(0x37, &[&[0, 0x2e16, 0, 1]]), "0xc0033700"),
    ];
    for (commands, phrase) in cases {
        on(GFX1100, "", |bench| {
            bench.refuses(&[commands(bench.client)], phrase);
            assert_eq!(bench.queue.error(), 1 << 22);
        });
    }
}

#[test]
fn an_endless_chain_holds_up_no_other_queue() {
    on(GFX1100, "", |bench| {
        let buffer = bench.page();
        let jump = |flags: u32| command(0x3f, &[&halves(buffer.address), &[4 | 1 << 23 | flags]]);
        buffer.set(0, &jump(CHAIN));
        bench.pm4_queue().submit(&[jump(0)]);
        eventually(|| bench.client.model.counters().pm4_commands > 1);
        bench.run(&[bench.one().words(), flush()]);
        bench.expect(None);
    });
}

#[test]
fn a_buffer_must_not_change_in_flight_but_for_a_nops_payload() {
    // Words 5 to 7 have run, 8 and 9 are a NOP, and word 19 is still to run.
    for (word, report) in [(7, Some(CHANGED)), (9, None), (19, Some(CHANGED))] {
        on(GFX1100, "", |bench| {
            let flag = bench.page();
            let commands = [
                write_data(flag.address + 4, &[1]),
                set(0x207, &[1]),
                vec![0xc000_1000, 0],
                wait_until(flag.address, 1),
                set(0x208, &[1]),
            ];
            let packet = bench.packet(&commands);
            let signal = bench.queue.start(packet);
            eventually(|| bench.client.model.counters().pm4_commands == 3);
            u32_at(packet.commands() + 4 * word).store(9, SeqCst);
            flag.set(0, &[1]);
            signal.wait();
            bench.expect(report);
        });
    }
}

#[test]
fn a_buffer_is_in_flight_from_its_packets_fetch_until_it_signals() {
    on(GFX1100, "", |bench| {
        let (marks, flag) = (bench.page(), bench.page());
        let packet = bench.packet(&[write_data(marks.address, &[1]), wait_until(flag.address, 1)]);
        let signal = bench.queue.start(packet);
        eventually(|| marks.get(0) == 1);
        u32_at(packet.commands() + 16).store(2, SeqCst);
        flag.set(0, &[1]);
        signal.wait();
        bench.expect(None);

        let gate = bench.queue.block(&[packet]);
        u32_at(packet.commands() + 16).store(3, SeqCst);
        gate.store(0);
        bench.queue.run(Packet::barrier());
        assert_eq!(marks.get(0), 2);
        bench.expect(Some(CHANGED));
    });
}

#[test]
fn memory_is_written_copied_and_waited_for() {
    on(GFX1201, "", |bench| {
        let page = bench.page();
        let at = |word: u64| halves(page.address + 4 * word);
        let signal = bench.queue.start(bench.packet(&[
            write_data(page.address, &[1, 2, 3]),
            command(0x40, &[&[0x1_0502], &at(0), &at(4)]),
            command(0x40, &[&[0x205, 7, 8], &at(6)]),
            command(0x40, &[&[0x1_0509, 0, 0], &at(10)]),
            // At least 2 << 32.
            command(0x93, &[&[0x15], &at(12), &[0, 2, !0, !0, 4]]),
        ]));
        eventually(|| page.get(11) != 0);
        page.set(12, &[!0, 1]);
        linger();
        assert_eq!(
            (signal.value(), words(&page, 8)),
            (1, vec![1, 2, 3, 0, 1, 2, 7, 0])
        );
        page.set(13, &[2]);
        signal.wait();
        bench.expect(None);
    });
}
