//! The copy engine's packets and ring.

use crate::client::*;

#[test]
fn a_long_unaligned_copy_moves_exactly_its_bytes() {
    for options in ["", "hostile=1", "no-execute"] {
        let client = Client::new(options);
        let words = (5 << 20) / 4;
        let (from, to) = (client.buffer(5 << 20, USER), client.buffer(5 << 20, GTT));
        from.set(
            0,
            &(0..words)
                .map(|word| word | 0xff00_0000)
                .collect::<Vec<_>>(),
        );
        Sdma::new(&client).unwrap().run(&Sdma::copy(
            from.address + 5,
            to.address + 5,
            4 * words - 6,
        ));
        assert!((2..u64::from(words) - 1).all(|word| to.get(word) == from.get(word)));
        assert_eq!(
            [0, 1, u64::from(words) - 1].map(|word| to.get(word)),
            [0, 0xff00_0000, words - 1]
        );
    }
}

#[test]
fn fill_fence_add_and_timestamp() {
    let client = Client::new("");
    let out = client.buffer(PAGE, GTT);
    let packets = [
        Sdma::packet(0x8000_000b, out.address, &[9, 12 - 4]),
        Sdma::packet(5, out.address + 4, &[4]),
        Sdma::packet(0x5e00_000a, out.address + 16, &[!0, !0, 0, 0, 0]),
        Sdma::packet(0x20d, out.address + 32, &[]),
        vec![8, 0, 1 << 31, 0, 0, 0],
    ];
    Sdma::new(&client).unwrap().run(&packets.concat());
    assert_eq!(
        [0, 1, 2, 3, 4, 5].map(|word| out.get(word)),
        [9, 4, 9, 0, !0, !0]
    );
    assert_ne!(out.get(9), 0);
    assert_eq!(client.model.counters().sdma_packets, 5);
}

#[test]
fn a_rectangle_is_copied_between_pitches() {
    let client = Client::new("");
    let [from, to] = [(); 2].map(|()| client.buffer(PAGE, GTT));
    from.set(0, &(0..100).collect::<Vec<_>>());
    // Two by two words, from (3, 1) at a pitch of 10 to (0, 0) at a pitch of 3.
    let packet = [
        Sdma::packet(
            1 | 4 << 8 | 2 << 29,
            from.address,
            &[3 | 1 << 16, 9 << 13, 0],
        ),
        halves(to.address).into(),
        vec![0, 2 << 13, 0, 1 | 1 << 16, 0],
    ];
    Sdma::new(&client).unwrap().run(&packet.concat());
    assert_eq!(
        [0, 1, 2, 3, 4, 5].map(|word| to.get(word)),
        [13, 14, 0, 23, 24, 0]
    );
}

#[test]
fn a_poll_blocks_all_behind_it() {
    let client = Client::new("");
    let (sdma, cells) = (Sdma::new(&client).unwrap(), client.buffer(PAGE, GTT));
    let at_least_3 = Sdma::packet(
        0x8000_0008 + (5 << 28),
        cells.address,
        &[3, 0xff, 0x0fff_0004],
    );
    cells.set(0, &[0x102]);
    sdma.submit(&[at_least_3, Sdma::packet(5, cells.address + 4, &[1])].concat());
    linger();
    assert_eq!(cells.get(1), 0);
    cells.set(0, &[4]);
    sdma.drain();
    assert_eq!(cells.get(1), 1);
}

#[test]
fn the_ring_wraps_behind_padding() {
    let client = Client::new("");
    let sdma = Sdma::new(&client).unwrap();
    sdma.run(&[0; 1022]);
    sdma.run(&[0; 2]);
    assert_eq!(sdma.peek(client.event_page), u32::MAX);
    client.expect_silence();
}

#[test]
fn breaches_stop_the_engine() {
    type Breach = fn(&Sdma);
    let cases: [(Breach, _); 7] = [
        (|sdma| sdma.submit(&[0; 1024]), "the ring was filled"),
        (
            |sdma| sdma.submit(&[0x111, 0, 0xc3c0_0000, 0, 0]),
            "is unknown",
        ),
        (|sdma| sdma.submit(&[5, 0]), "past the write pointer"),
        (
            |sdma| sdma.submit(&Sdma::packet(0x20d, 8, &[])),
            "not aligned to 32",
        ),
        (
            |sdma| sdma.ring(sdma.write(&[0; 4]) - 1),
            "the doorbell holds 15",
        ),
        (
            |sdma| sdma.ring(sdma.write(&[0; 4]) / 4),
            "the doorbell holds 4",
        ),
        (
            |sdma| {
                sdma.run(&[0; 1022]);
                sdma.submit(&Sdma::copy(0, 0, 1));
            },
            "straddles",
        ),
    ];
    for (breach, report) in cases {
        let client = Client::new("");
        breach(&Sdma::new(&client).unwrap());
        client.expect_report(report);
    }
}
