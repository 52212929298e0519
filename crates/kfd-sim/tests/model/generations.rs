//! What differs on the chips after gfx90a.

use kfd_ioctl::uapi::{AllocQueueGws, CreateQueue};
use kfd_sim::{Config, SoftwareGpu};
use libc::{EINVAL, ENODEV, ENOSYS};

use crate::client::*;

macro_rules! image {
    ($name:literal) => {
        include_bytes!(concat!("kernels/kernels.", $name, ".co"))
    };
}

#[derive(Clone, Copy)]
pub(crate) struct Model {
    pub name: &'static str,
    image: &'static [u8],
    pub lanes: u32,
    /// The control stack, one XCC's area, and the whole mapping.
    save_area: [u32; 3],
    /// WAVES, the unit of WAVESIZE, the waves of an XCC, and those of the GPU.
    pub scratch: [u32; 4],
    pub descriptor: [u32; 2],
    invalidate: &'static [u32],
}

pub(crate) const GFX942: Model = Model {
    name: "gfx942",
    image: image!("gfx942"),
    lanes: 64,
    save_area: [0x3000, 0x162_1000, 0xb16_7000],
    scratch: [4, 1024, 4, 32],
    descriptor: [1 << 31, 0x00ea_4fac],
    invalidate: &INVALIDATE_CACHES,
};
pub(crate) const GFX90A: Model = Model {
    name: "gfx90a",
    image: image!("gfx90a"),
    save_area: [36_864, 63_508_480, SAVE_AREA_MAPPING as u32],
    scratch: [16, 1024, 16, 16],
    ..GFX942
};
pub(crate) const GFX1030: Model = Model {
    name: "gfx1030",
    image: image!("gfx1030"),
    lanes: 32,
    save_area: [28_672, 27_881_472, 27_963_392],
    scratch: [16, 1024, 16, 16],
    descriptor: [1 << 31, 0x2181_4fac],
    invalidate: &[0xc006_5800, 0, !0, 0xff, 0, 0, 0, 0x4381],
};
pub(crate) const GFX1100: Model = Model {
    name: "gfx1100",
    image: image!("gfx1100"),
    save_area: [0xa000, 0x2be_a000, 0x2c0_2000],
    scratch: [4, 256, 24, 24],
    descriptor: [1 << 30, 0x2081_4fac],
    ..GFX1030
};
pub(crate) const GFX1201: Model = Model {
    name: "gfx1201",
    image: image!("gfx1201"),
    save_area: [0x7000, 0x1d4_7000, 0x1d5_7000],
    scratch: [4, 256, 16, 16],
    ..GFX1100
};
#[rustfmt::skip]
pub(crate) const MODELS: [Model; 7] = [
    GFX942, GFX1030, GFX1100, GFX1201,
    Model { image: image!("preload.gfx942"), ..GFX942 },
    Model { image: image!("wave64.gfx1030"), lanes: 64, ..GFX1030 },
    Model { image: image!("wave64.gfx1100"), lanes: 64, ..GFX1100 },
];

const LANE_BYTES: u32 = 256;

impl Model {
    pub(crate) fn client(&self, options: &str) -> Client {
        Client::bare(self.name, options).ready()
    }

    pub(crate) fn plan(&self, client: &Client) -> Plan {
        Plan::with_save_area(client, self.save_area)
    }

    pub(crate) fn queue<'a>(&self, client: &'a Client) -> Queue<'a> {
        self.plan(client).create(client)
    }

    pub(crate) fn code<'a>(&self, client: &'a Client) -> Code<'a> {
        Code::load(client, self.image, GTT)
    }

    /// Fills in the words as ROCr does, with not a byte to spare.
    pub(crate) fn install_scratch(&self, client: &Client, queue: &Queue) {
        let [counted, granule, of_xcc, of_gpu] = self.scratch;
        let wave = self.lanes * LANE_BYTES;
        let [low, high] = halves(client.buffer((wave * of_gpu).into(), VRAM).address);
        let [flag, format] = self.descriptor;
        let (tmpring, size) = (counted | (wave / granule) << 12, wave * of_xcc);
        let words = [
            tmpring,
            low,
            high | flag,
            size,
            format,
            low,
            high,
            size,
            0,
            wave / 64,
        ];
        queue.plan.control.set(35, &words);
    }
}

#[test]
fn save_areas_have_each_chips_sizes() {
    for model in [GFX942, GFX1030, GFX1100, GFX1201] {
        let client = model.client("");
        let [stack, area, mapping] = model.save_area;
        let errno = |sizes| client.errno(Plan::with_save_area(&client, sizes).arguments);
        assert_eq!(errno([stack, area, mapping]), 0, "{}", model.name);
        assert_eq!(errno([stack + 4096, area, mapping]), EINVAL);
        assert_eq!(errno([stack, area - 4096, mapping]), EINVAL);
        assert_eq!(errno([stack, area, mapping - 4096]), EINVAL);
    }
}

#[test]
fn waves_start_with_the_registers_that_llvm_expects() {
    for model in MODELS {
        let client = model.client("hostile=1");
        let (queue, code) = (model.queue(&client), model.code(&client));
        let out = client.buffer(4 * PAGE, GTT);
        let positions = code.dispatch("positions", 0, &[out.address]);
        queue.run(positions.words(1, &[4 | 3 << 16, 7, 13, 8, 16]));
        for point in 0..4096 {
            let visits = u32::from(point % 16 < 13 && point / 16 % 16 < 8);
            assert_eq!(out.get(point), visits, "{}: {point}", model.name);
        }
        queue.run(code.dispatch("number", 200, &[out.address, 40]));
        assert!((0..200).all(|item| out.get(item.into()) == item + 40));
        client.expect_silence();
    }
}

#[test]
fn the_firmware_asks_for_scratch_by_wave_size_and_gives_each_wave_its_own() {
    for model in MODELS {
        let client = model.client("");
        let (queue, inactive) = (model.queue(&client), Signal::new(&client, 0));
        queue.plan.control.set(48, &halves(inactive.0));
        let out = client.buffer(4 * PAGE, GTT);
        let done = queue.start(
            model
                .code(&client)
                .dispatch("spill", 4096, &[out.address, 9]),
        );
        eventually(|| inactive.value() != 0);
        assert_eq!(inactive.value(), if model.lanes == 32 { 0x400 } else { 1 });
        model.install_scratch(&client, &queue);
        inactive.store(0);
        done.wait();
        let is_right = |item: u32| out.get(item.into()) == item * 100 + 9;
        assert!((0..4096).all(is_right), "{}", model.name);
        client.expect_silence();
    }
}

/// The steps are those of ROCr's `AsyncReclaimMainScratch`, and the words `amd_queue_v2_t`'s.
#[test]
fn scratch_is_taken_back_from_a_running_queue_on_gfx942() {
    let client = GFX942.client("");
    let (queue, code) = (GFX942.queue(&client), GFX942.code(&client));
    let (inactive, gate) = (Signal::new(&client, 0), Gate::new(&client));
    let (control, data) = (queue.plan.control, client.buffer(PAGE, GTT).address);
    control.set(10, &[2]);
    control.set(46, [[!0; 2], halves(inactive.0)].as_flattened());
    GFX942.install_scratch(&client, &queue);
    queue.run(Packet::barrier());
    let gated = code.dispatch("gated_copy", 64, &[data, data, gate.0.address]);
    queue.start(gated.words(6, &[16]));
    gate.await_kernel();

    queue.set_percentage(0);
    assert_eq!(
        [10, 64, 64 + 4 * 7].map(|word| control.get(word)),
        [3, 1, 1]
    );
    control.set(46, &[1, 0]);
    queue.set_percentage(100);
    linger();
    assert_eq!(queue.read_index(), 1);
    gate.open();
    eventually(|| queue.read_index() == 2);
    control.set(35, &[0; 10]);

    queue.run(Packet::barrier());
    let done = queue.start(code.dispatch("spill", 64, &[data, 9]));
    eventually(|| inactive.value() == 1);
    GFX942.install_scratch(&client, &queue);
    control.set(46, &[!0; 2]);
    inactive.store(0);
    done.wait();
    client.expect_silence();
}

#[test]
fn scratch_as_another_generation_has_it_stops_the_queue() {
    #[rustfmt::skip]
    let mistakes = [
        (Model { scratch: [32, 1024, 32, 32], ..GFX942 }, "not all mapped"),
        (Model { descriptor: GFX942.descriptor, ..GFX1030 }, "flags or format"),
        (Model { descriptor: GFX1030.descriptor, ..GFX1100 }, "flags or format"),
        (Model { scratch: [4, 1024, 24, 24], ..GFX1100 }, "WAVESIZE is less"),
        (Model { scratch: [16, 256, 16, 16], ..GFX1201 }, "descriptor's size"),
    ];
    for (model, report) in mistakes {
        let client = model.client("");
        let queue = model.queue(&client);
        model.install_scratch(&client, &queue);
        queue.start(model.code(&client).dispatch("spill", 64, &[0, 0]));
        client.expect_report(report);
    }
}

#[test]
fn each_generation_takes_only_its_own_cache_command() {
    for (model, other) in [(GFX942, GFX1100), (GFX1030, GFX942), (GFX1201, GFX942)] {
        let client = model.client("");
        let (queue, code) = (model.queue(&client), model.code(&client));
        let out = client.buffer(PAGE, GTT);
        queue.run(code.dispatch("one", 1, &[out.address]));
        code.replace("one", "two");
        queue.run(Packet::pm4(&client, model.invalidate, GTT));
        queue.run(code.dispatch("one", 1, &[out.address]));
        assert_eq!(out.get(0), 2);
        client.expect_silence();
        queue.start(Packet::pm4(&client, other.invalidate, GTT));
        assert_eq!(queue.error(), 1 << 22);
    }
}

#[test]
fn code_that_wants_a_scratch_descriptor_is_refused_where_scratch_is_architected() {
    let client = GFX942.client("");
    let queue = GFX942.queue(&client);
    queue.start(Code::new(&client).dispatch("one", 1, &[0]));
    client.expect_report("initial registers that a gfx942 does not set");
}

#[test]
fn only_gfx942_needs_no_end_of_pipe_buffer() {
    let run = |model: Model, check: fn(&Client, Signal)| {
        let client = model.client("");
        let mut plan = model.plan(&client);
        (
            plan.arguments.eop_buffer_address,
            plan.arguments.eop_buffer_size,
        ) = (0, 0);
        check(&client, plan.create(&client).start(Packet::barrier()));
    };
    run(GFX942, |_, done| done.wait());
    run(GFX1100, |client, _| client.expect_report("no end-of-pipe"));
}

#[test]
fn from_gfx11_on_the_write_pointer_is_in_the_gpus_own_buffer() {
    for (model, errno) in [(GFX1030, 0), (GFX1100, EINVAL)] {
        let client = Client::bare(&[model.name; 2].join(","), "").ready();
        let on_second = CreateQueue {
            gpu_id: client.ids[1],
            ..model.plan(&client).arguments
        };
        assert_eq!(client.errno(on_second), errno);
    }
}

#[test]
fn gfx12_wants_a_system_scope_acquire_on_each_dispatch() {
    let client = GFX1201.client("strict-flush");
    let (queue, out) = (GFX1201.queue(&client), client.buffer(PAGE, GTT));
    let dispatch = GFX1201.code(&client).dispatch("one", 1, &[out.address]);
    queue.run(dispatch.fences(SYSTEM, AGENT));
    client.expect_silence();
    queue.run(dispatch);
    client.expect_report("packet 1 has no system-scope acquire");
}

#[test]
fn global_wave_sync_is_a_unit_a_flag_or_absent() {
    for (model, options, errno) in [
        (GFX1030, "", 0),
        (GFX942, "", 0),
        (GFX1100, "", 0),
        (GFX1201, "", 0),
        (GFX1201, "linux-6.12", ENODEV),
    ] {
        let client = model.client(options);
        let queue = model.queue(&client);
        let request = AllocQueueGws {
            queue_id: queue.plan.arguments.queue_id,
            num_gws: 1,
            ..Default::default()
        };
        assert_eq!(client.errno(request), errno);
        if model.name == "gfx1030" {
            let (code, counts) = (model.code(&client), client.buffer(PAGE, GTT));
            queue.run(code.dispatch("expect_groups", 1, &[20]));
            queue.run(code.dispatch("meet_at_barrier", 20 * 64, &[counts.address, 20]));
            assert!((0..=20).all(|word| counts.get(word) == 20));
        }
    }
}

#[test]
fn gfx11_steps_over_an_abort_trap() {
    let client = GFX1100.client("");
    let out = client.buffer(PAGE, GTT);
    (GFX1100.queue(&client)).run(GFX1100.code(&client).dispatch("trap", 1, &[out.address]));
    assert_eq!(out.get(0), 1);
    client.expect_silence();
}

#[test]
fn from_gfx10_on_the_copy_engine_can_write_l2_back() {
    const WRITE_BACK: [u32; 5] = [0x111, 0, 0x8040_0000, 0, 0];
    let client = GFX1030.client("");
    let (out, engine) = (client.buffer(PAGE, VRAM), Sdma::new(&client).unwrap());
    (GFX1030.queue(&client)).run(GFX1030.code(&client).dispatch("two", 1, &[out.address]));
    assert_eq!(engine.peek(out.address), POISON);
    engine.run(&WRITE_BACK);
    assert_eq!(engine.peek(out.address), 2);

    let client = GFX942.client("");
    Sdma::new(&client).unwrap().submit(&WRITE_BACK);
    client.expect_report("is unknown");
}

#[test]
fn gfx12_keeps_a_rectangles_pitch_in_other_bits() {
    let client = GFX1201.client("");
    let [from, to] = [(); 2].map(|()| client.buffer(PAGE, GTT));
    from.set(0, &Vec::from_iter(0..100));
    let source = Sdma::packet(
        1 | 4 << 8 | 2 << 29,
        from.address,
        &[3 | 1 << 16, 9 << 16, 0],
    );
    let rest = [0, 1 << 16, 0, 1 | 1 << 16, 0];
    (Sdma::new(&client).unwrap()).run(&[&source[..], &halves(to.address), &rest].concat());
    assert_eq!([0, 1, 2, 3].map(|word| to.get(word)), [13, 14, 23, 24]);
}

#[test]
fn vegas_copy_engine_needs_64_words_at_a_time() {
    let client = Client::bare("gfx900", "").ready();
    let engine = Sdma::new(&client).unwrap();
    engine.run(&[0; 64]);
    engine.submit(&[0; 63]);
    client.expect_report("at least 256 bytes");
}

#[test]
fn only_gpus_of_one_hive_map_each_others_memory() {
    for gpus in ["gfx1100,gfx1100", "gfx90a,gfx942"] {
        let client = Client::bare(gpus, "").acquired();
        let buffer = client.allocate(0, PAGE, VRAM).unwrap();
        assert_eq!(client.map(&buffer, 1), Err(EINVAL));
    }
}

#[test]
fn chips_too_old_for_the_model_or_too_new_for_the_driver_are_refused() {
    let client = Client::bare("gfx803", "").ready();
    assert_eq!(client.errno(Plan::new(&client).arguments), ENOSYS);
    let refusal = SoftwareGpu::new(Config::new("gfx1201").unwrap().linux_6_1(true));
    assert!(
        refusal
            .unwrap_err()
            .to_string()
            .contains("cannot drive a gfx1201")
    );
}

#[test]
fn pm4_waits_for_a_word_and_then_signals() {
    let client = GFX1100.client("");
    let (words, event) = (client.buffer(PAGE, GTT), client.event(0));
    let wait = [
        &[0xc005_3c00, 0x15][..],
        &halves(words.address),
        &[3, !0, 4],
    ]
    .concat();
    let release = |control, address, value| {
        [
            &[0xc006_4900, 0x514, control][..],
            &halves(address),
            &[value, 0, event],
        ]
        .concat()
    };
    let mailbox = client.event_page + 8 * u64::from(event);
    let commands = [
        wait,
        release(1 << 29, words.address + 4, 9),
        release(1 << 29 | 2 << 24, mailbox, event),
    ];
    let queue = GFX1100.queue(&client);
    queue.start(Packet::pm4(&client, &commands.concat(), GTT));
    let behind = queue.start(Packet::barrier().unordered());
    words.set(0, &[2]);
    linger();
    assert_eq!((words.get(1), behind.value()), (0, 1));
    words.set(0, &[4]);
    client.wait(event, 60_000).unwrap();
    assert_eq!(words.get(1), 9);
    behind.wait();
    client.expect_silence();
}
