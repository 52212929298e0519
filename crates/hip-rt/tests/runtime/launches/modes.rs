//! Launches beyond the plain one, and what each costs the GPU.

use hip_rt::ErrorKind::*;
use hip_rt::StreamKind::NonBlocking;
use hip_rt::raw::Arguments;
use hip_rt::raw::prelude::*;
use hip_rt::{Arg, Event, Function, LaunchConfig};

use crate::{Rig, assert_fails, folded, launch, one_gpu};

fn shape_kernel(rig: &Rig, name: &str) -> Function {
    let module = rig
        .device
        .load_module(include_bytes!("../kernels/shapes.bundle"));
    module.unwrap().function(name).unwrap()
}

/// The packets, signals and system-scope fences that `work` gives the GPU, which it must wait for.
fn cost(rig: &Rig, work: impl FnOnce()) -> [u64; 3] {
    let count = || {
        let counters = rig.gpu.counters();
        [counters.packets, counters.signals, counters.system_fences]
    };
    let before = count();
    work();
    let after = count();
    std::array::from_fn(|at| after[at] - before[at])
}

#[test]
fn arguments_of_any_size_arrive_by_both_paths() {
    let rig = Rig::new(one_gpu());
    let (kernel, one) = (shape_kernel(&rig, "odd_sizes"), LaunchConfig::new(1, 1));
    let out = rig.device.allocate::<u32>(1).unwrap();
    // The first launch makes its queue, and the later ones take the fast path.
    for last in [10_000u32, 20_000] {
        let (three, five) = ([3u8, 0, 40], [500, 0, 0, 0, last]);
        launch(
            &rig.null,
            &kernel,
            one,
            &[&out, &1u8, &2000u16, &three, &five],
        )
        .unwrap();
        assert_eq!(rig.null.download(&out).unwrap(), [2544 + last]);
    }
    let mut packed = [0u8; 36];
    packed[..8].copy_from_slice(&out.address().to_le_bytes());
    (packed[8], packed[32]) = (1, 6);
    // SAFETY: the kernel writes one word of `out`.
    let launch = |bytes| unsafe { rig.null.launch_raw(&kernel, one, Arguments::Packed(bytes)) };
    launch(&packed).unwrap();
    assert_fails(launch(&packed[..35]), InvalidValue, &["argument 5"]);
    assert_eq!(rig.null.download(&out).unwrap(), [7]);

    // SAFETY: the kernel writes only the buffer whose address the bytes start with.
    let launch = |bytes| unsafe { rig.null.launch_raw(&kernel, one, Arguments::Leading(bytes)) };
    launch(&packed[..9]).unwrap();
    assert_fails(launch(&[]), InvalidValue, &["argument 1"]);
    assert_eq!(rig.null.download(&out).unwrap(), [1]);
    // SAFETY: there are no pointers to follow.
    let kept = unsafe { kernel.pack_raw(Arguments::Leading(&packed[..9])) }.unwrap();
    assert_eq!((&kept[..9], &kept[9..]), (&packed[..9], &[0; 27][..]));
}

#[test]
fn a_last_block_may_be_partial_unless_the_kernel_forbids_it() {
    let rig = Rig::new(one_gpu());
    let census = shape_kernel(&rig, "census");
    // Each work-item adds its block's size, so the second sum is that of the blocks' squares.
    for (items, wanted) in [
        ((20, 1, 1), [20, 2 * 64 + 16]),
        ((9, 7, 1), [63, (64 + 1) * (16 + 9)]),
        ((3, 4, 1), [12, 144]),
    ] {
        let out = rig.null.upload(&[0u32; 2]).unwrap();
        launch(
            &rig.null,
            &census,
            LaunchConfig::covering(items, (8, 4, 2)),
            &[&out],
        )
        .unwrap();
        assert_eq!(rig.null.download(&out).unwrap(), wanted);
    }
    let uniform = |items| {
        launch(
            &rig.null,
            &rig.kernel("bounded"),
            LaunchConfig::covering(items, 64),
            &[],
        )
    };
    uniform(128).unwrap();
    uniform(10).unwrap();
    assert_fails(uniform(100), InvalidValue, &["-fno-offload-uniform-block"]);
    assert_fails(uniform(0), InvalidConfiguration, &["at least 1"]);
}

#[test]
fn code_that_does_not_say_gets_a_partial_block_only_by_hips_rule() {
    let rig = Rig::new(one_gpu());
    for image in [
        &include_bytes!("../kernels/unmarked.v4.gfx90a.co")[..],
        include_bytes!("../kernels/unmarked.v5.gfx90a.co"),
    ] {
        let module = rig.device.load_module(image).unwrap();
        let (count, total) = (
            module.function("count").unwrap(),
            rig.null.upload(&[0u32]).unwrap(),
        );
        let run = |config| launch(&rig.null, &count, config, &[&total]);
        assert_fails(
            run(LaunchConfig::covering(100, 64)),
            InvalidValue,
            &["round them up"],
        );
        run(LaunchConfig::covering(128, 64)).unwrap();
        run(LaunchConfig::covering(10, 64)).unwrap();
        run(LaunchConfig::covering_raw(100, 64)).unwrap();
        assert_eq!(rig.null.download(&total).unwrap(), [128 + 10 + 100]);
    }
}

#[test]
fn a_kernel_in_any_order_runs_beside_the_one_before() {
    let rig = Rig::new(one_gpu().hostile(2));
    let opener = shape_kernel(&rig, "open_gate");
    let gate = rig.gate(&rig.null);
    let mut config = LaunchConfig::new(1, 1);
    config.any_order = true;
    launch(&rig.null, &opener, config, &[&gate.0]).unwrap();
    rig.null.synchronize().unwrap();
    assert_eq!(gate.0[0], 1);
}

#[test]
fn a_cooperative_grid_is_resident_and_takes_its_turn() {
    let rig = Rig::new(one_gpu().hostile(1));
    let (meet, stream) = (
        shape_kernel(&rig, "meet"),
        rig.device.create_stream(NonBlocking),
    );
    let arrived = stream.upload(&[1000u32]).unwrap();
    let arrived = arrived.view().unordered();
    let cooperative = |blocks: u32| {
        let mut config = LaunchConfig::new(blocks, 1).with_dynamic_lds(65_536);
        config.cooperative = true;
        launch(&stream, &meet, config, &[&arrived, &blocks])
    };
    // One block's LDS fills each of an MI210's 104 compute units.
    assert_eq!(meet.resident_blocks(1, 65_536), 104);
    assert_fails(
        cooperative(105),
        CooperativeLaunchTooLarge,
        &["105 blocks", "104"],
    );

    let gate = rig.gate(&stream);
    rig.run(&stream, "store", &[&arrived, &0u32]);
    cooperative(104).unwrap();
    rig.run(&stream, "fold", &[&arrived, &5u32]);
    drop(gate);
    assert_eq!(stream.download(arrived).unwrap(), [folded([104, 5])]);
}

#[test]
fn a_stop_event_rides_on_its_kernel() {
    let rig = Rig::new(one_gpu().hostile(1));
    let (kernel, stop) = (rig.kernel("bounded"), Event::new());
    let launch_and_wait = || {
        let (config, none) = (LaunchConfig::new(1, 1), Arguments::Packed(&[]));
        // SAFETY: the kernel does nothing.
        unsafe {
            rig.null
                .launch_raw_between(&kernel, config, none, None, Some(&stop))
        }
        .unwrap();
        stop.synchronize().unwrap();
        rig.null.synchronize().unwrap();
    };
    launch_and_wait();
    let first = stop.ticks().unwrap();
    assert_eq!(cost(&rig, launch_and_wait), [1, 1, 2]);
    assert!(stop.ticks().unwrap() > first);
}

#[test]
fn an_events_traits_decide_its_packet() {
    let rig = Rig::new(one_gpu());
    let twice = |event: Event| {
        rig.run(&rig.null, "bounded", &[]);
        rig.null.synchronize().unwrap();
        cost(&rig, || {
            rig.run(&rig.null, "bounded", &[]);
            rig.null.record(&event).unwrap();
            rig.null.record(&event).unwrap();
            event.synchronize().unwrap();
            assert!(event.is_reached().unwrap());
        })
    };
    assert_eq!(twice(Event::new().sleeping()), [3, 2, 4]);
    assert_eq!(twice(Event::new().untimed()), [2, 1, 2]);
    assert_eq!(twice(Event::new().without_system_fence()), [3, 2, 0]);
}

#[test]
fn a_kernel_that_is_always_waited_for_comes_to_carry_its_own_marker() {
    let rig = Rig::new(one_gpu().hostile(3));
    let state = rig.device.allocate_pinned::<u32>(1).unwrap();
    let round = |launches: u32| {
        cost(&rig, || {
            (0..launches).for_each(|_| rig.run(&rig.null, "store", &[&state, &launches]));
            rig.null.synchronize().unwrap();
            assert_eq!(state[0], launches);
        })
    };
    let rounds_until_it_does = || (0..100).position(|_| round(1) == [1, 1, 2]).unwrap();
    round(2);
    assert_eq!(rounds_until_it_does(), 16);
    assert_eq!(round(1), [1, 1, 2]);
    // A wrong guess costs one marker and the next kernel's acquire, and makes the next guess wait
    // twice as long.
    assert_eq!(round(5), [6, 2, 5]);
    assert_eq!(round(5), [6, 1, 2]);
    assert_eq!(rounds_until_it_does(), 32);
}

#[test]
fn occupancy_is_positive_exactly_when_a_launch_is_accepted() {
    let rig = Rig::new(one_gpu().execute(false));
    let mut random = fastrand::Rng::with_seed(5);
    let (out, word) = (rig.device.allocate::<u32>(1).unwrap(), 0u32);
    let (bounded, with_lds) = (rig.kernel("bounded"), rig.kernel("last_lds_word"));
    let (lowered, registers) = (rig.kernel("store"), shape_kernel(&rig, "many_registers"));
    lowered.set_max_dynamic_lds(62_000).unwrap();
    let kernels: [(_, &[&dyn Arg]); 4] = [
        (&bounded, &[]),
        (&with_lds, &[&out, &word]),
        (&lowered, &[&out, &word]),
        (&registers, &[]),
    ];
    for (kernel, arguments) in kernels {
        for _ in 0..500 {
            let block = random.u32(0..1200) >> random.u32(0..4);
            let lds = random.usize(60_000..70_000);
            let config = LaunchConfig::new(1, block).with_dynamic_lds(lds);
            let is_accepted = launch(&rig.null, kernel, config, arguments).is_ok();
            assert_eq!(
                kernel.blocks_per_unit(block, lds) > 0,
                is_accepted,
                "{kernel:?} {block} {lds}"
            );
        }
    }
    assert_eq!(bounded.best_block_size(u32::MAX, 0), Some(128));
    assert_eq!(bounded.best_block_size(100, 0), Some(64));
    assert_eq!(bounded.best_block_size(100, 65_537), None);
    // Each of four SIMD units has 512 registers for a lane, and a wave takes 208.
    assert_eq!(registers.blocks_per_unit(64, 0), 8);
    assert_eq!(with_lds.spare_lds(4, 64), Some(16_384 - 1024));
    assert_eq!(registers.spare_lds(9, 64), None);
}
