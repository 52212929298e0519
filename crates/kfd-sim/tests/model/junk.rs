//! Seeded junk may stop a queue, but must never upset the model itself.

use kfd_ioctl::uapi::DestroyQueue;

use crate::client::*;
use crate::generations::{GFX1030, GFX1100, GFX1201};

/// Values near the edges of fields, and of `address`.
fn word(rng: &mut fastrand::Rng, address: u64) -> u32 {
    let [low, high] = halves(address);
    let choices = [
        0,
        1,
        64,
        !0,
        !63,
        1 << rng.u32(..32),
        low,
        low + 4092,
        high,
        rng.u32(..),
    ];
    choices[rng.usize(..choices.len())]
}

#[test]
fn spoiled_packets_descriptors_and_queue_words() {
    for seed in 0..150 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let client = Client::new("");
        let (queue, code, out) = (
            Queue::new(&client),
            Code::new(&client),
            client.buffer(PAGE, VRAM),
        );
        let done = Signal::new(&client, 1);
        let mut packet = code
            .dispatch("reverse", 256, &[out.address])
            .field(56, done.0);
        let descriptor = (code.address("reverse.kd") - code.buffer.address) / 4;
        for _ in 0..2 {
            let value = word(&mut rng, out.address);
            match rng.u8(..5) {
                0 | 1 => packet.0[rng.usize(1..14)] = value,
                2 | 3 => code.buffer.set(descriptor + rng.u64(..16), &[value]),
                _ => queue.plan.control.set(rng.u64(35..50), &[value]),
            }
        }
        queue.submit(&[packet]);
        // A huge grid goes on until its queue is destroyed.
        eventually(|| client.model.counters().packets > 0 || client.has_reported(""));
        std::thread::sleep(std::time::Duration::from_millis(1));
        client
            .ioctl(DestroyQueue {
                queue_id: queue.plan.arguments.queue_id,
                pad: 0,
            })
            .unwrap();
        assert!(!client.has_reported("panicked"), "seed {seed}");
    }
}

#[test]
fn spoiled_pm4_commands() {
    for seed in 0..150 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let model = [GFX1030, GFX1100, GFX1201][seed as usize % 3];
        let client = model.client("");
        let (code, out) = (model.code(&client), client.buffer(PAGE, VRAM).address);
        let launch = pm4::Launch::new(&code, model.name, "reverse", 2, &[out]);
        let mut words = [
            pm4::acquire(pm4::FIRST_LEVEL),
            pm4::write_data(out, &[1]),
            pm4::indirect(&client, &[pm4::flush()], 0),
            launch
                .with(0x218, &[0x1004])
                .with(0x210, &halves(out >> 8))
                .words(),
            pm4::release(0, out, 2),
            pm4::wait_until(out, 2),
        ]
        .concat();
        for _ in 0..2 {
            // A spoiled header mostly just ends the run.
            let places = (0..words.len()).filter(|&at| words[at] >> 30 != 3 || seed % 8 == 0);
            let place = rng.choice(Vec::from_iter(places)).unwrap();
            words[place] = word(&mut rng, out);
        }
        let queue = model.queue(&client);
        queue.submit(&[Packet::pm4(&client, &words, GTT)]);
        eventually(|| client.model.counters().packets > 0);
        std::thread::sleep(std::time::Duration::from_millis(1));
        client.ioctl(DestroyQueue::default()).unwrap();
        assert!(!client.has_reported("panicked"), "seed {seed}");
    }
}

#[test]
fn random_copy_engine_packets() {
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let client = Client::new("");
        let address = client.buffer(PAGE, VRAM).address;
        let headers = [
            1,
            1 | 4 << 8 | rng.u32(..8) << 29,
            5,
            6,
            0x8000_0008,
            0x5e00_000a,
            0x8000_000b,
            0x20d,
        ];
        let rest: Vec<_> = (0..10).map(|_| word(&mut rng, address)).collect();
        let target = address + rng.u64(..PAGE / 4) * 4;
        let sdma = Sdma::new(&client).unwrap();
        sdma.submit(&Sdma::packet(
            headers[rng.usize(..headers.len())],
            target,
            &rest,
        ));
        eventually(|| client.model.counters().sdma_packets > 0 || client.has_reported(""));
        // It waits for the pass that is under way.
        client.ioctl(DestroyQueue::default()).unwrap();
        assert!(!client.has_reported("panicked"), "seed {seed}");
    }
}
