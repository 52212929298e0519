use hip_rt::ErrorKind::*;
use hip_rt::raw::prelude::*;
use hip_rt::raw::{MemoryPool, PoolSettings};
use hip_rt::{Event, Stream, StreamKind};

use crate::{Rig, assert_fails, one_gpu};

fn free(stream: &Stream, address: u64) {
    // SAFETY: tests use an allocation only in the stream that frees it.
    unsafe { stream.free_raw(address) }.unwrap();
}

fn hoarding(rig: &Rig) -> MemoryPool {
    let pool = rig.device.create_pool(PoolSettings::default());
    pool.configure(|settings| settings.release_threshold = u64::MAX);
    pool
}

#[test]
fn a_held_stream_reuses_its_own_memory_and_another_queue_does_not() {
    let rig = Rig::new(one_gpu());
    let [stream, other] = [(); 2].map(|()| rig.device.create_stream(StreamKind::NonBlocking));
    let (pool, total) = (hoarding(&rig), rig.null.upload(&[0u32]).unwrap());
    rig.null.synchronize().unwrap();
    let gate = rig.gate(&stream);
    let mut addresses = Vec::from_iter((1..=100u32).map(|value| {
        let address = stream.allocate_raw(&pool, 1 << 20).unwrap();
        rig.run(&stream, "store", &[&address, &value]);
        rig.run(&stream, "axpy", &[&1f32, &address, &total, &1u32]);
        free(&stream, address);
        address
    }));
    addresses.dedup();
    assert_eq!((addresses.len(), pool.usage().peak_reserved), (1, 1 << 20));
    assert_ne!(other.allocate_raw(&pool, 1 << 20).unwrap(), addresses[0]);
    assert_ne!(rig.device.allocate_raw(1 << 20).unwrap(), addresses[0]);
    drop(gate);
    assert_eq!(stream.download(&total).unwrap(), [5050]);
    assert_eq!(other.allocate_raw(&pool, 1 << 20).unwrap(), addresses[0]);
}

#[test]
fn a_large_free_that_has_run_serves_another_stream_though_nobody_waited_for_it() {
    let rig = Rig::new(one_gpu());
    let [stream, other] = [(); 2].map(|()| rig.device.create_stream(StreamKind::NonBlocking));
    let pool = hoarding(&rig);
    let _gate = rig.gate(&other);
    let address = stream.allocate_raw(&pool, 32 << 20).unwrap();
    rig.run(&stream, "store", &[&address, &1u32]);
    free(&stream, address);
    // Packets run in order, so the free's marker is passed once a later kernel has started.
    let mut word = rig.device.allocate_pinned::<u32>(1).unwrap();
    let word = word.as_mut_ptr();
    rig.run(&stream, "store", &[&(word as u64), &1u32]);
    // SAFETY: the buffer is live, and the kernel writes the word at once.
    while unsafe { word.read_volatile() } == 0 {
        std::thread::yield_now();
    }
    assert_eq!(other.allocate_raw(&pool, 32 << 20).unwrap(), address);
}

#[test]
fn a_stream_that_inherits_memory_on_a_shared_queue_is_busy_until_that_is_free() {
    let rig = Rig::new(one_gpu());
    // There are four queues, so the fifth stream has to share one.
    let [heir, busy @ ..] = [(); 5].map(|()| rig.device.create_stream(StreamKind::NonBlocking));
    let (pool, _gates) = (hoarding(&rig), busy.each_ref().map(|it| rig.gate(it)));
    let addresses = busy
        .each_ref()
        .map(|it| it.allocate_raw(&pool, 100).unwrap());
    std::iter::zip(&busy, addresses).for_each(|(stream, address)| free(stream, address));
    assert!(addresses.contains(&heir.allocate_raw(&pool, 100).unwrap()));
    assert!(!heir.is_idle().unwrap());
}

#[test]
fn memory_goes_to_a_stream_that_has_waited_for_an_event_after_its_free() {
    for follows_events in [true, false] {
        let rig = Rig::new(one_gpu().hostile(1));
        let [first, heir, other] =
            [(); 3].map(|()| rig.device.create_stream(StreamKind::NonBlocking));
        let (pool, event) = (hoarding(&rig), Event::new());
        pool.configure(|settings| settings.follows_events = follows_events);
        let gate = rig.gate(&first);
        let [early, late] = [(); 2].map(|()| first.allocate_raw(&pool, 4).unwrap());
        rig.run(&first, "store", &[&early, &1u32]);
        free(&first, early);
        first.record(&event).unwrap();
        rig.run(&first, "store", &[&late, &1u32]);
        free(&first, late);
        heir.wait_for(&event).unwrap();

        let take = |stream: &Stream| stream.allocate_raw(&pool, 4).unwrap();
        assert!(![early, late].contains(&take(&other)));
        let inherited = take(&heir);
        assert_eq!(inherited == early, follows_events);
        assert!(![early, late].contains(&take(&heir)));
        rig.run(&heir, "store", &[&inherited, &2u32]);
        drop(gate);
        rig.device.synchronize().unwrap();
        assert_eq!(rig.word_for_kernels(inherited), 2);
    }
}

#[test]
fn a_wait_releases_down_to_the_threshold_and_a_trim_the_rest() {
    const SIZE: u64 = 40 << 20;
    let rig = Rig::new(one_gpu());
    let pool = rig.device.default_pool();
    pool.configure(|settings| settings.release_threshold = SIZE);
    let gate = rig.gate(&rig.null);
    let before = rig.gpu.counters().live_vram_bytes;
    let held = || {
        (
            pool.usage().reserved,
            rig.gpu.counters().live_vram_bytes - before,
        )
    };
    let addresses = [(); 3].map(|()| rig.null.allocate_raw(&pool, SIZE as usize).unwrap());
    addresses
        .into_iter()
        .for_each(|address| free(&rig.null, address));
    pool.trim(0).unwrap();
    assert_eq!(held(), (3 * SIZE, 3 * SIZE));
    drop(gate);
    rig.null.synchronize().unwrap();
    assert_eq!(held(), (SIZE, SIZE));
    pool.trim(0).unwrap();
    assert_eq!(held(), (0, 0));
}

#[test]
fn pools_give_way_when_memory_is_short_and_keep_to_their_limit() {
    let rig = Rig::new(one_gpu().vram_bytes(160 << 20));
    let pool = hoarding(&rig);
    let address = rig.null.allocate_raw(&pool, 100 << 20).unwrap();
    rig.run(&rig.null, "store", &[&address, &1u32]);
    free(&rig.null, address);
    drop(rig.device.allocate::<u8>(100 << 20).unwrap());
    assert_eq!(pool.usage().reserved, 0);

    pool.configure(|settings| settings.max_size = 1000);
    free(&rig.null, rig.null.allocate_raw(&pool, 300).unwrap());
    rig.null.allocate_raw(&pool, 900).unwrap();
    assert_eq!(pool.usage().reserved, 900);
    assert_fails(
        rig.null.allocate_raw(&pool, 101),
        OutOfMemory,
        &["limit of 1000"],
    );
}

#[test]
fn sizes_that_only_grow_do_not_pile_up_even_behind_unfinished_work() {
    for (step, is_held) in [(1 << 10, false), (1 << 20, false), (1 << 20, true)] {
        let rig = Rig::new(one_gpu());
        let (pool, _gate) = (hoarding(&rig), is_held.then(|| rig.gate(&rig.null)));
        let before = rig.gpu.counters().live_vram_bytes;
        for size in 1..=400 {
            free(
                &rig.null,
                rig.null.allocate_raw(&pool, size * step).unwrap(),
            );
        }
        let peak = 400 * step as u64;
        assert!(pool.usage().peak_reserved <= peak + peak / 4, "{pool:?}");
        // Kept one by one, they would take two hundred times the largest.
        assert!(rig.gpu.counters().live_vram_bytes - before <= 8 * peak);
    }
}

#[test]
fn a_warm_pool_splits_and_joins_without_the_driver_whether_or_not_its_stream_is_held() {
    const WHOLE: usize = 256 << 20;
    for is_held in [false, true] {
        let rig = Rig::new(one_gpu());
        drop(rig.gate(&rig.null));
        let (pool, _gate) = (hoarding(&rig), is_held.then(|| rig.gate(&rig.null)));
        let take = |size| rig.null.allocate_raw(&pool, size).unwrap();
        let whole = take(WHOLE);
        free(&rig.null, whole);
        let (before, mut random) = (rig.gpu.counters().live_buffers, fastrand::Rng::with_seed(1));
        for _ in 0..10 {
            let sizes = [(); 16].map(|()| random.usize(1..WHOLE / 16) >> random.u32(..20) | 1);
            let mut parts = sizes.map(|size| (take(size), size as u64));
            parts.sort_unstable();
            assert!(parts.windows(2).all(|it| it[0].0 + it[0].1 <= it[1].0));
            random.shuffle(&mut parts);
            parts.iter().for_each(|part| free(&rig.null, part.0));
            if !is_held {
                rig.null.synchronize().unwrap();
            }
            assert_eq!(take(WHOLE), whole);
            free(&rig.null, whole);
        }
        let usage = pool.usage();
        assert_eq!([usage.reserved, usage.peak_reserved], [WHOLE as u64; 2]);
        assert_eq!(rig.gpu.counters().live_buffers, before);
    }
}

#[test]
fn random_use_reserves_at_most_a_quarter_more_than_its_peak_and_never_overlaps() {
    for (seed, most_live, largest) in [
        (1, 8, 200 << 20),
        (6, 30, 64 << 20),
        (2, 100, 16 << 20),
        (3, 200, 9000),
    ] {
        let (rig, mut random) = (
            Rig::new(one_gpu().vram_bytes(4 << 30)),
            fastrand::Rng::with_seed(seed),
        );
        let (pool, before) = (hoarding(&rig), rig.gpu.counters().live_vram_bytes);
        let (mut live, mut taken) = (Vec::<(u64, u64)>::new(), 0);
        for round in 0..3000 {
            if live.len() < random.usize(1..=2 * most_live) {
                let size = random.u64(1..largest);
                let start = rig.null.allocate_raw(&pool, size as usize).unwrap();
                assert!(live.iter().all(|it| it.1 <= start || start + size <= it.0));
                live.push((start, start + size));
            } else {
                free(&rig.null, live.swap_remove(random.usize(..live.len())).0);
            }
            if round % 100 == 0 {
                rig.run(&rig.null, "axpy", &[&1f32, &0u64, &0u64, &0u32]);
            } else if round % 100 == 50 {
                rig.null.synchronize().unwrap();
            }
            taken = taken.max(rig.gpu.counters().live_vram_bytes - before);
        }
        let usage = pool.usage();
        // The driver also sees the heap's empty blocks, and what waits there for work or neighbours.
        assert!(taken <= usage.peak_used / 2 * 3 + (64 << 20), "{taken}");
        assert_eq!(usage.used, live.iter().map(|it| it.1 - it.0).sum::<u64>());
        assert!(
            usage.peak_reserved <= usage.peak_used / 4 * 5 + 4,
            "{usage:?}"
        );
    }
}

#[test]
fn what_a_pool_gives_back_of_a_block_serves_other_allocations() {
    let rig = Rig::new(one_gpu().vram_bytes(160 << 20));
    let pool = hoarding(&rig);
    free(&rig.null, rig.null.allocate_raw(&pool, 120 << 20).unwrap());
    let small = rig.null.allocate_raw(&pool, 1 << 20).unwrap();
    rig.null.synchronize().unwrap();
    let before = rig.device.free_memory().unwrap();
    pool.trim(0).unwrap();
    assert_eq!(pool.usage().reserved, 1 << 20);
    assert_eq!(rig.device.free_memory().unwrap(), before + (119 << 20));
    drop(rig.device.allocate::<u8>(100 << 20).unwrap());
    free(&rig.null, small);
    rig.device.allocate::<u8>(130 << 20).unwrap();
}

#[test]
fn a_dropped_pool_gives_back_what_it_kept_and_its_buffers_stay() {
    let rig = Rig::new(one_gpu());
    rig.null.synchronize().unwrap();
    let pool = hoarding(&rig);
    pool.make_current();
    let [kept, freed] = [(); 2].map(|()| rig.null.allocate::<u32>(10 << 20).unwrap());
    rig.run(&rig.null, "store", &[&kept, &3u32]);
    rig.null.free(freed).unwrap();
    rig.device.default_pool().make_current();
    drop(pool);
    assert_eq!(rig.word_for_kernels(kept.address()), 3);
    let before = rig.gpu.counters().live_vram_bytes;
    drop(kept);
    rig.device.synchronize().unwrap();
    assert_eq!(before - rig.gpu.counters().live_vram_bytes, 80 << 20);
}
