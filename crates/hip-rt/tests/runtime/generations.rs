//! The runtime on each generation of GPU.

use hip_rt::StreamKind::NonBlocking;
use hip_rt::raw::prelude::*;
use hip_rt::raw::{Completion, Memcpy};
use hip_rt::{Device, ErrorKind, Event, LaunchConfig, Runtime};
use kfd_ioctl::Chip;
use kfd_sim::{Config, SoftwareGpu};

use crate::{assert_fails, launch};

pub(crate) const KERNELS: &[u8] = include_bytes!("kernels/generations.bundle");
/// For gfx1030, gfx1100 and gfx1201 alone.
const WAVE64: &[u8] = include_bytes!("kernels/generations.wave64.bundle");
const MODELS: [&str; 5] = ["gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"];

/// Runs `test` on a machine, in which the model must then have found nothing wrong.
pub(crate) fn on<T>(
    gpus: &str,
    options: &str,
    test: impl FnOnce(&Runtime, &SoftwareGpu) -> T,
) -> T {
    let config = Config::new(gpus)
        .unwrap()
        .strict_ring(true)
        .strict_flush(true);
    let gpu = SoftwareGpu::new(config.options(options).unwrap()).unwrap();
    let result = test(&Runtime::with_driver(gpu.clone()).unwrap(), &gpu);
    assert_eq!(gpu.diagnostics(), [""; 0], "{gpus}");
    result
}

/// Whether the `mirror` kernel of `image` gives the right result.
pub(crate) fn mirrors(device: &Device, image: &[u8]) -> bool {
    let mirror = device
        .load_module(image)
        .unwrap()
        .function("mirror")
        .unwrap();
    let stream = device.default_stream();
    let values = stream.upload(&Vec::from_iter(0..6400u32)).unwrap();
    launch(&stream, &mirror, LaunchConfig::new(100, 64), &[&values]).unwrap();
    stream.download(&values).unwrap() == Vec::from_iter((0..6400).map(|value| value ^ 63))
}

#[test]
fn every_chip_runs_a_kernel_with_scratch() {
    for chip in Chip::all() {
        on(chip.name, "", |runtime, _| {
            let device = runtime.device(0).unwrap();
            assert!(device.properties().target.starts_with(chip.name));
            assert!(mirrors(&device, KERNELS), "{}", chip.name);
        });
    }
}

#[test]
fn each_model_is_right_with_a_small_bar_a_hostile_schedule_and_an_older_driver() {
    let older = ["gfx1030", "gfx1100"].map(|model| (model, "linux-6.1"));
    let awkward = MODELS.map(|model| (model, "small-bar,hostile=4"));
    for (model, options) in older.into_iter().chain(awkward) {
        let is_right = on(model, options, |runtime, _| {
            mirrors(&runtime.device(0).unwrap(), KERNELS)
        });
        assert!(is_right, "{model}, {options}");
    }
}

#[test]
fn waves_of_both_sizes_share_a_queues_scratch() {
    for model in ["gfx1030", "gfx1100", "gfx1201"] {
        on(model, "", |runtime, _| {
            let device = runtime.device(0).unwrap();
            for image in [KERNELS, WAVE64, KERNELS] {
                assert!(mirrors(&device, image), "{model}");
            }
        });
    }
}

/// Nothing but a system-scope acquire drops the lines that the first kernel left in L2.
#[test]
fn a_kernel_sees_an_engines_copy_in_its_own_stream_and_behind_an_unfenced_event() {
    const COUNT: u32 = 16 << 10;
    for model in MODELS {
        on(model, "", |runtime, gpu| {
            let device = runtime.device(0).unwrap();
            let mirror = device.load_module(KERNELS).unwrap().function("mirror");
            let (mirror, config) = (mirror.unwrap(), LaunchConfig::new(1, 64));
            let [writer, other] = [(); 2].map(|()| device.create_stream(NonBlocking));
            let mut fresh = device.allocate_pinned::<u32>(COUNT as usize).unwrap();
            fresh.copy_from_slice(&Vec::from_iter(0..COUNT));
            for reader in [&writer, &other] {
                let values = reader.upload(&vec![0u32; fresh.len()]).unwrap();
                let address = values.address();
                let values = values.view().unordered();
                launch(reader, &mirror, config, &[&values]).unwrap();
                device.synchronize().unwrap();

                let before = gpu.counters().sdma_packets;
                launch(&writer, &mirror, config, &[&values]).unwrap();
                let copy = Memcpy::linear(address, &fresh, 4 * fresh.len());
                // SAFETY: both buffers are that long, and outlive the download.
                unsafe { writer.memcpy_raw(&copy, Completion::InStream) }.unwrap();
                if std::ptr::eq(reader, &other) {
                    let copied = Event::new().without_system_fence();
                    writer.record(&copied).unwrap();
                    reader.wait_for(&copied).unwrap();
                }
                launch(reader, &mirror, config, &[&values]).unwrap();
                reader.synchronize().unwrap();
                assert!(gpu.counters().sdma_packets > before, "{model}");
                let found = reader.download(values).unwrap();
                assert_eq!(found[..64], Vec::from_iter((0..64).rev()), "{model}");
            }
        });
    }
}

/// Otherwise a cooperative grid of the size that occupancy gives would never meet. The units are Mesa's and LLVM's.
#[test]
fn a_blocks_lds_counts_in_whole_units() {
    for (model, bytes, blocks, spare) in [
        ("gfx90a", 13_000, 4, 16_384),
        ("gfx950", 32_768, 4, 40_960),
        ("gfx1100", 12_800, 9, 14_336),
    ] {
        on(model, "", |runtime, _| {
            let module = runtime.device(0).unwrap().load_module(KERNELS).unwrap();
            let kernel = module.function("is_exact").unwrap();
            assert_eq!(kernel.blocks_per_unit(64, bytes), blocks, "{model}");
            assert_eq!(kernel.spare_lds(blocks, 64), Some(spare), "{model}");
        });
    }
}

/// A compute unit has 64 KiB of LDS, and a work-group processor two of those.
#[test]
fn blocks_share_all_the_lds_of_their_multiprocessor() {
    for (model, kib) in MODELS.into_iter().zip([64, 64, 128, 128, 128]) {
        on(model, "", |runtime, _| {
            let module = runtime.device(0).unwrap().load_module(KERNELS).unwrap();
            let kernel = module.function("is_exact").unwrap();
            let quarter = kib * 1024 / 4;
            assert_eq!(kernel.spare_lds(4, 64), Some(quarter), "{model}");
            let fitting = [0, 1].map(|more| kernel.blocks_per_unit(64, quarter as usize + more));
            assert_eq!(fitting, [4, 3], "{model}");
        });
    }
}

#[test]
fn exact_code_wins_over_generic() {
    for (chip, expected) in [("gfx1100", 0), ("gfx1101", 1)] {
        on(chip, "", |runtime, _| {
            let device = runtime.device(0).unwrap();
            let kernel = device.load_module(KERNELS).unwrap().function("is_exact");
            let stream = device.default_stream();
            let out = stream.upload(&[7u32]).unwrap();
            launch(&stream, &kernel.unwrap(), LaunchConfig::new(1, 1), &[&out]).unwrap();
            assert_eq!(stream.download(&out).unwrap(), [expected]);
        });
    }
}

#[test]
fn different_gpus_work_side_by_side_and_an_unknown_one_is_named_and_left_out() {
    on(&format!("gfx803,{}", MODELS.join(",")), "", |runtime, _| {
        let [skipped] = runtime.left_out() else {
            panic!("{:?}", runtime.left_out());
        };
        assert!(skipped.contains("gfx803"), "{skipped}");
        assert_eq!(runtime.devices().len(), MODELS.len());
        std::thread::scope(|scope| {
            for (device, model) in runtime.devices().zip(MODELS) {
                assert!(device.properties().target.starts_with(model));
                scope.spawn(move || assert!(mirrors(&device, KERNELS), "{model}"));
            }
        });
    });
}

#[test]
fn a_warm_launch_is_one_packet_with_no_call_or_signal_on_each_model() {
    for model in MODELS {
        on(model, "", |runtime, gpu| {
            let device = runtime.device(0).unwrap();
            let kernel = device
                .load_module(KERNELS)
                .unwrap()
                .function("is_exact")
                .unwrap();
            let (stream, out) = (device.default_stream(), device.allocate::<u32>(1).unwrap());
            let run = |count| {
                let before = gpu.counters();
                for _ in 0..count {
                    launch(&stream, &kernel, LaunchConfig::new(1, 1), &[&out]).unwrap();
                }
                let ioctls = gpu.counters().ioctls - before.ioctls;
                stream.synchronize().unwrap();
                let after = gpu.counters();
                [
                    ioctls,
                    after.packets - before.packets,
                    after.signals - before.signals,
                ]
            };
            run(1);
            // The wait adds a packet with a signal.
            assert_eq!(run(50), [0, 51, 1], "{model}");
        });
    }
}

#[test]
fn only_siblings_run_each_others_code() {
    let chip = |name| Chip::named(name).unwrap();
    for (own, other, is_sibling, runs_its_code) in [
        ("gfx1031", "gfx1030", true, true),
        ("gfx1103", "gfx1100", true, true),
        ("gfx1151", "gfx1100", true, true),
        ("gfx90c", "gfx900", true, true),
        ("gfx1100", "gfx1150", true, false),
        ("gfx1010", "gfx1011", true, false),
        ("gfx950", "gfx942", true, false),
        ("gfx90a", "gfx908", false, false),
        ("gfx1010", "gfx1030", false, false),
        ("gfx1201", "gfx1100", false, false),
    ] {
        let (own, other) = (chip(own), chip(other));
        let found = (own.is_sibling_of(other), own.runs_code_of(other));
        assert_eq!(
            found,
            (is_sibling, runs_its_code),
            "{} as {}",
            own.name,
            other.name
        );
    }
}

#[test]
fn the_error_names_the_override_that_works_and_one_across_generations_is_refused() {
    let open = |chip, version: Option<&str>| {
        let gpu = SoftwareGpu::new(Config::new(chip).unwrap()).unwrap();
        let variable = |name: &str| version.filter(|_| name == "HSA_OVERRIDE_GFX_VERSION");
        Runtime::with_variables(gpu, |name| variable(name).map(Into::into))?.device(0)
    };
    let refusal = |chip| {
        open(chip, None)
            .unwrap()
            .load_module(WAVE64)
            .unwrap_err()
            .to_string()
    };
    for (chip, version) in [
        ("gfx1035", "10.3.0"),
        ("gfx1103", "11.0.0"),
        ("gfx1200", "12.0.1"),
    ] {
        assert!(refusal(chip).contains(&format!("HSA_OVERRIDE_GFX_VERSION={version}")));
        assert!(mirrors(&open(chip, Some(version)).unwrap(), WAVE64));
    }
    assert!(!refusal("gfx1010").contains("OVERRIDE"));
    assert_fails(
        open("gfx1010", Some("10.3.0")),
        ErrorKind::NoDevice,
        &["gfx1010", "gfx1030"],
    );
}
