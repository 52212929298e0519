//! Pools, pitched copies, growing buffers and IPC, through the safe interface.

use hip_rt::{CopyShape, ErrorKind, Event, IpcHandle, LaunchConfig, PoolSettings, StreamKind};

use crate::{
    Rig, SUITE, assert_all_is_given_back, assert_fails, folded, launch, one_gpu, one_recent_gpu,
    place_of, two_gpus,
};

#[test]
fn a_pools_memory_is_reused_at_once_and_behind_every_stream_that_had_it() {
    let rig = Rig::new(one_gpu());
    let [owner, reader, writer] =
        [(); 3].map(|()| rig.device.create_stream(StreamKind::NonBlocking));
    let (mut old, mut seen) = (owner.allocate::<u32>(1).unwrap(), owner.zeros(1).unwrap());
    let address = place_of(&old);
    owner.fill(&mut old, 5).unwrap();
    let gate = rig.gate(&reader);
    reader.copy(&mut seen, &old).unwrap();
    owner.free(old).unwrap();

    let mut new = owner.allocate::<u32>(1).unwrap();
    assert_eq!(place_of(&new), address);
    writer.fill(&mut new, 6).unwrap();
    rig.null.upload(&[0; 100_000]).unwrap();
    assert!(!writer.is_idle().unwrap());
    drop(gate);
    assert_eq!(owner.download(&seen).unwrap(), [5]);
    assert_eq!(owner.download(&new).unwrap(), [6]);
}

#[test]
fn memory_that_work_has_by_its_address_is_reused_at_once_only_if_that_was_within_using() {
    let rig = Rig::new(one_gpu());
    let [owner, other] = [(); 2].map(|()| rig.device.create_stream(StreamKind::NonBlocking));
    for way in ["launch", "replay", "using"] {
        let old = owner.allocate::<u32>(1).unwrap();
        let (address, gate) = (place_of(&old), rig.gate(&other));
        let store = || {
            launch(
                &other,
                &rig.kernel("store"),
                LaunchConfig::new(1, 1),
                &[&old.address(), &0xbad_u32],
            )
        };
        match way {
            "launch" => store(),
            // SAFETY: the kernel sets one word.
            "replay" => unsafe {
                other.replay(&other.capture(store).unwrap().instantiate().unwrap())
            },
            _ => other.using(&[&old], store).unwrap(),
        }
        .unwrap();
        owner.free(old).unwrap();
        let mut new = owner.allocate::<u32>(1).unwrap();
        assert_eq!(place_of(&new) == address, way == "using", "{way}");
        owner.fill(&mut new, 6).unwrap();
        drop(gate);
        rig.device.synchronize().unwrap();
        assert_eq!(owner.download(&new).unwrap(), [6], "{way}");
    }
}

#[test]
fn unordered_work_waits_for_the_memorys_earlier_buffer_and_no_longer() {
    let rig = Rig::new(one_gpu());
    let [owner, writer] = [(); 2].map(|()| rig.device.create_stream(StreamKind::NonBlocking));
    for way in ["fill", "launch", "replay"] {
        let (mut old, mut seen) = (owner.allocate::<u32>(1).unwrap(), owner.zeros(1).unwrap());
        let address = place_of(&old);
        owner.fill(&mut old, 5).unwrap();
        let gate = rig.gate(&owner);
        owner.copy(&mut seen, &old).unwrap();
        owner.clear(&mut old).unwrap();
        owner.free(old).unwrap();

        let new = owner.allocate::<u32>(1).unwrap();
        assert_eq!(place_of(&new), address);
        let flag = || new.view().assume_writable();
        rig.run(&owner, "gate", &[&flag()]);
        // The writer's queue is then ready for the fast path.
        rig.run(&writer, "bounded", &[]);
        let fill = || writer.fill(flag(), 6);
        match way {
            "fill" => fill().unwrap(),
            "launch" => rig.run(&writer, "store", &[&flag(), &6u32]),
            // SAFETY: the graph is one fill.
            _ => unsafe { writer.replay(&writer.capture(fill).unwrap().instantiate().unwrap()) }
                .unwrap(),
        }
        super::ordering::assert_waits(&rig, &writer);
        drop(gate);
        crate::assert_finishes(&owner);
        assert_eq!(owner.download(&seen).unwrap(), [5], "{way}");
        writer.synchronize().unwrap();
    }
}

#[test]
fn a_pool_has_its_limit_and_its_peers() {
    let rig = Rig::new(two_gpus());
    let mut settings = PoolSettings::default();
    settings.max_size = 4 << 20;
    let pool = rig.device.create_pool(settings);
    assert_fails(
        rig.null.allocate_from::<u8>(&pool, 5 << 20),
        ErrorKind::OutOfMemory,
        &[],
    );

    let far = rig.device.runtime().device(1).unwrap();
    let store = far.load_module(SUITE).unwrap().function("store").unwrap();
    let (word, there) = (
        rig.null.allocate_from::<u32>(&pool, 1).unwrap(),
        far.default_stream(),
    );
    let store = || launch(&there, &store, LaunchConfig::new(1, 1), &[&word, &7u32]);
    assert_fails(store(), ErrorKind::InvalidDevice, &["cannot reach"]);
    pool.grant_access(&far).unwrap();
    store().unwrap();
    assert_eq!(rig.null.download(&word).unwrap(), [7]);
    drop(word);
    assert_eq!(pool.usage().used, 0);
}

#[test]
fn pitched_copies_move_their_box_and_nothing_else() {
    let rig = Rig::new(one_gpu());
    let (stream, mut random) = (&rig.null, fastrand::Rng::with_seed(1));
    for round in 0..24 {
        let [width, rows, slices] = [(); 3].map(|()| random.usize(round.min(1)..5));
        let [to, from] = [(); 2].map(|()| (width + random.usize(..3), rows + random.usize(..3)));
        let shape = CopyShape::volume(width, rows, slices)
            .target_pitch(to.0)
            .target_rows(to.1);
        let shape = shape.source_pitch(from.0).source_rows(from.1);
        let cells =
            (0..width * rows * slices).map(|n| [n % width, n / width % rows, n / width / rows]);
        let place = |(pitch, rows), [x, y, z]: [usize; 3]| (z * rows + y) * pitch + x;
        let len = |end| {
            cells
                .clone()
                .map(|at| place(end, at) + 1)
                .max()
                .unwrap_or(0)
        };
        let source = Vec::from_iter((0..len(from) as u16).map(|n| [n; 3]));
        let blank = vec![[u16::MAX; 3]; len(to)];
        let mut expected = blank.clone();
        (cells.clone()).for_each(|at| expected[place(to, at)] = source[place(from, at)]);

        let on_device = stream.upload(&source).unwrap();
        let [mut copied, mut written] = [(); 2].map(|()| stream.upload(&blank).unwrap());
        let (mut read, mut pinned) = (blank.clone(), rig.device.allocate_pinned(len(to)).unwrap());
        pinned.copy_from_slice(&blank);
        stream.copy_pitched(&mut copied, &on_device, shape).unwrap();
        stream.write_pitched(&mut written, &source, shape).unwrap();
        stream.read_pitched(&on_device, &mut read, shape).unwrap();
        stream.read_pitched(&on_device, &mut pinned, shape).unwrap();
        let [copied, written] = [copied, written].map(|it| stream.download(&it).unwrap());
        for result in [copied, written, read, pinned.to_vec()] {
            assert_eq!(result, expected, "{shape:?}");
        }
    }
}

#[test]
fn a_pitched_copy_that_does_not_fit_is_refused() {
    let rig = Rig::new(one_gpu());
    let (mut rows, pitch) = rig.device.allocate_pitched::<[f32; 3]>(5, 2).unwrap();
    assert_eq!((pitch * 12, rows.len()), (768, 128));
    let plane = CopyShape::plane(5, 2);
    for (shape, words) in [
        (
            plane.target_pitch(124),
            "129 elements into the target, which has 128",
        ),
        (
            plane.source_pitch(6),
            "11 elements into the source, which has 10",
        ),
        (plane.target_pitch(usize::MAX), "into the target"),
        (plane.target_pitch(4), "a pitch of 4"),
        (plane.source_rows(1), "1 rows in a slice"),
    ] {
        let written = rig.null.write_pitched(&mut rows, &[[0.0; 3]; 10], shape);
        assert_fails(written, ErrorKind::InvalidValue, &[words]);
    }
    let huge = rig.device.allocate_pitched::<u32>(usize::MAX, 2);
    assert_fails(huge, ErrorKind::OutOfMemory, &[]);
}

#[test]
fn a_buffer_grows_in_place_under_a_kernel_and_may_be_dropped_there() {
    const LEN: usize = 3 << 18;
    let rig = Rig::new(one_recent_gpu());
    let mut words = rig.device.reserve::<u32>(1 << 36).unwrap();
    assert!(rig.null.download(&words).unwrap().is_empty());
    let (address, mut ends) = (words.address(), rig.null.zeros::<u32>(2).unwrap());
    words.grow(1).unwrap();

    let gate = rig.gate(&rig.null);
    rig.null.fill(&mut words, 5).unwrap();
    words.grow(LEN).unwrap();
    words.grow(2).unwrap();
    assert_eq!((words.len(), words.address()), (LEN, address));
    rig.run(&rig.null, "fold", &[&words, &1u32]);
    rig.null
        .fill(words.slice_mut(LEN - 1..).unwrap(), 6)
        .unwrap();
    let both = CopyShape::plane(1, 2).source_pitch(LEN - 1);
    rig.null.copy_pitched(&mut ends, &words, both).unwrap();
    assert_fails(
        words.grow((1 << 36) + 1),
        ErrorKind::InvalidValue,
        &["capacity"],
    );
    assert_fails(ends.grow(3), ErrorKind::InvalidValue, &["reserve"]);
    let held = || rig.gpu.holdings().unwrap().vram_bytes;
    let before = held();
    drop(words);
    assert_eq!(held(), before);
    drop(gate);
    assert_eq!(rig.null.download(&ends).unwrap(), [folded([5, 1]), 6]);
    rig.device.synchronize().unwrap();
    assert!(held() <= before - (4 << 20));

    let gpu = rig.gpu.clone();
    drop((ends, rig));
    assert_all_is_given_back(&gpu);
}

#[test]
fn shared_memory_outlasts_its_owner_and_bad_handles_are_refused() {
    let rig = Rig::new(one_recent_gpu());
    let (device, other) = (
        &rig.device,
        rig.device.create_stream(StreamKind::NonBlocking),
    );
    let (mut words, filled) = (
        device.allocate::<u32>(3).unwrap(),
        device.create_interprocess_event().unwrap(),
    );
    let (memory, event) = (words.share().unwrap(), filled.share().unwrap());
    let (opened, awaited) = (
        device.open_buffer::<u32>(&memory).unwrap(),
        device.open_event(&event).unwrap(),
    );
    let invalid = ErrorKind::InvalidValue;
    assert_fails(device.open_buffer::<u64>(&memory), invalid, &["12 bytes"]);
    assert_fails(
        device.open_buffer::<u8>(&event),
        invalid,
        &["no memory handle"],
    );
    assert_fails(
        device.open_event(&IpcHandle([0; 64])),
        invalid,
        &["no event handle"],
    );
    assert_fails(
        Event::new().share(),
        invalid,
        &["create_interprocess_event"],
    );
    assert_fails(
        device.allocate::<u32>(0).unwrap().share(),
        invalid,
        &["empty"],
    );

    let gate = rig.gate(&rig.null);
    rig.null.fill(&mut words, 7).unwrap();
    rig.null.record(&filled).unwrap();
    other.wait_for(&awaited).unwrap();
    drop(words);
    assert!(!other.is_idle().unwrap());
    drop(gate);
    rig.null.synchronize().unwrap();
    let _next = rig.null.upload(&[0u32; 3]).unwrap();
    assert_eq!(other.download(&opened).unwrap(), [7; 3]);
}
