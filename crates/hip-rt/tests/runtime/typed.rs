//! Views, safe copies and futures.

mod futures;
mod memory;
mod ordering;
mod temporaries;
mod threads;

use hip_rt::ErrorKind::*;
use hip_rt::{LaunchConfig, Runtime, StreamKind};
use kfd_sim::SoftwareGpu;

use crate::{Rig, SUITE, assert_fails, launch, machines, one_gpu};

#[test]
fn views_confine_kernels_copies_and_fills() {
    for machine in machines() {
        let rig = Rig::new(machine);
        let stream = &rig.null;
        let x = stream.upload(&[1.0f32, 2.0, 3.0, 4.0]).unwrap();
        let mut y = stream.zeros::<f32>(8).unwrap();
        let (mut front, mut back) = y.view_mut().split_at(3).unwrap();
        stream.fill(&mut front, 9.0).unwrap();
        stream
            .clear(front.reborrow().slice(1..=1).unwrap())
            .unwrap();
        stream
            .write(back.reborrow().slice(4..).unwrap(), &[7.0])
            .unwrap();
        stream
            .copy(
                back.reborrow().slice(..1).unwrap(),
                front.view().slice(2..).unwrap(),
            )
            .unwrap();
        let (from, to) = (x.slice(2..).unwrap(), back.slice(1..3).unwrap());
        let config = LaunchConfig::for_elements(2);
        launch(
            stream,
            &rig.kernel("axpy"),
            config,
            &[&10f32, &from, &to, &2u32],
        )
        .unwrap();
        assert_eq!(stream.download(&to).unwrap(), [30.0, 40.0]);
        assert_eq!(
            stream.download(&y).unwrap(),
            [9.0, 0.0, 9.0, 9.0, 30.0, 40.0, 0.0, 7.0]
        );
    }
}

#[test]
fn ranges_and_casts_are_checked() {
    let rig = Rig::new(one_gpu());
    let words = rig.null.upload(&[0x0403_0201u32, 0x0807_0605]).unwrap();
    assert_fails(words.slice(..3), InvalidValue, &["0..3", "2 elements"]);
    assert_fails(words.slice(3..), InvalidValue, &["3..2"]);
    assert_fails(words.slice(..=usize::MAX), InvalidValue, &["2 elements"]);
    assert_fails(words.view().split_at(3), InvalidValue, &["0..3"]);
    assert_eq!(
        rig.null.download(words.slice(2..).unwrap()).unwrap(),
        [0u32; 0]
    );

    let bytes = words.view().cast::<u8>().unwrap();
    let halves = bytes.slice(2..6).unwrap().cast::<u16>().unwrap();
    assert_eq!(rig.null.download(halves).unwrap(), [0x0403, 0x0605]);
    assert_fails(
        bytes.slice(1..3).unwrap().cast::<u16>(),
        InvalidValue,
        &["u16"],
    );
    assert_fails(
        bytes.slice(..3).unwrap().cast::<u16>(),
        InvalidValue,
        &["3 bytes"],
    );
    assert_eq!(*rig.device.allocate_pinned::<u64>(0).unwrap(), [0u64; 0]);
}

#[test]
fn elements_of_any_size_are_filled_at_any_offset() {
    fn check<const SIZE: usize>(rig: &Rig, value: [u8; SIZE])
    where
        [u8; SIZE]: hip_rt::Pod,
    {
        for (offset, count) in [(0, 0), (0, 1), (1, 5), (4, 67)] {
            let mut wanted = vec![0xee; offset + SIZE * count + 3];
            let mut buffer = rig.null.upload(&wanted).unwrap();
            let range = offset..offset + SIZE * count;
            let part = buffer.slice_mut(range.clone()).unwrap().cast().unwrap();
            rig.null.fill(part, value).unwrap();
            wanted[range].copy_from_slice(&value.repeat(count));
            assert_eq!(rig.null.download(&buffer).unwrap(), wanted, "{value:?}");
        }
    }
    let rig = Rig::new(one_gpu().hostile(1));
    check(&rig, [1]);
    check(&rig, [1, 2]);
    check(&rig, [1, 2, 3]);
    check(&rig, [1, 2, 3, 4]);
    check(&rig, [1, 2, 3, 4, 5, 6]);
    check(&rig, 0.1f64.to_le_bytes());
    check(&rig, [1, 2, 3, 4, 1, 2, 3, 4]);
}

#[test]
fn a_count_of_elements_never_wraps() {
    let grid = |count| LaunchConfig::for_elements(count).grid.x;
    assert_eq!([0, 256, 257].map(grid), [1, 1, 2]);
    let rig = Rig::new(one_gpu());
    let (word, config) = (
        rig.null.zeros::<u32>(1).unwrap(),
        LaunchConfig::for_elements((1 << 40) + 1),
    );
    assert!(launch(&rig.null, &rig.kernel("store"), config, &[&word, &1u32]).is_err());
}

#[test]
fn a_peers_buffer_is_an_argument_once_access_is_enabled() {
    let gpus = SoftwareGpu::new(crate::machine("gfx90a,gfx90a")).unwrap();
    let runtime = Runtime::with_driver(gpus).unwrap();
    let [near, far] = [0, 1].map(|ordinal| runtime.device(ordinal).unwrap());
    let store = near.load_module(SUITE).unwrap().function("store").unwrap();
    let (stream, words) = (
        near.default_stream(),
        far.default_stream().upload(&[1u32, 2]).unwrap(),
    );
    let second = words.slice(1..).unwrap();
    let run = || launch(&stream, &store, LaunchConfig::new(1, 1), &[&second, &5u32]);
    assert_fails(run(), InvalidDevice, &["enable_peer_access"]);
    near.enable_peer_access(&far).unwrap();
    run().unwrap();
    assert_eq!(stream.download(&words).unwrap(), [1, 5]);
}

#[test]
fn a_transfer_keeps_its_buffer_from_the_host_until_it_has_ended() {
    let rig = Rig::new(one_gpu());
    let stream = rig.device.create_stream(StreamKind::NonBlocking);
    let mut words = stream.zeros::<u32>(4).unwrap();
    let pinned = || rig.device.allocate_pinned::<u32>(4).unwrap();
    let mut source = pinned();
    source.copy_from_slice(&[1, 2, 3, 4]);

    let gate = rig.gate(&stream);
    drop(stream.write_pinned(&mut words, source).unwrap());
    drop(stream.read_pinned(&words, pinned()).unwrap());
    let back = stream.read_pinned(&words, pinned()).unwrap();
    // These would get the dropped buffers' memory, were that free.
    let bystanders = [pinned(), pinned()];
    drop(gate);
    assert_eq!(*back.wait().unwrap(), [1, 2, 3, 4]);
    assert!(bystanders.iter().all(|buffer| **buffer == [0; 4]));

    let mut slice = pinned();
    stream
        .read(words.slice(2..).unwrap(), &mut slice[1..3])
        .unwrap();
    assert_eq!(*slice, [0, 3, 4, 0]);
    let short = words.slice(1..).unwrap();
    assert_fails(
        stream.read_pinned(short, pinned()),
        InvalidValue,
        &["sizes differ"],
    );
    let captured = stream.capture(|| stream.read_pinned(&words, pinned()).map(drop));
    assert_fails(captured, CaptureUnsupported, &["capturing"]);
}

#[test]
fn a_capture_ends_when_its_closure_fails_or_panics() {
    let rig = Rig::new(one_gpu());
    let stream = rig.device.create_stream(StreamKind::NonBlocking);
    let mut word = stream.upload(&[1u32]).unwrap();
    let failed = stream.capture(|| stream.clear(&mut word).and(word.slice(..2).map(drop)));
    assert_fails(failed, InvalidValue, &["0..2"]);
    let panics = std::panic::AssertUnwindSafe(|| {
        stream.capture(|| stream.clear(&mut word).map(|()| panic!("on purpose")))
    });
    assert!(std::panic::catch_unwind(panics).is_err());
    assert!(!stream.is_capturing());
    assert_eq!(stream.download(&word).unwrap(), [1]);
}

#[test]
fn public_types_cross_threads_and_print() {
    use hip_rt::*;
    fn check<T: Send + Sync + std::fmt::Debug>() {}
    check::<(
        Runtime,
        Device,
        Stream,
        Event,
        Module,
        Function,
        Global,
        Error,
    )>();
    check::<(
        DeviceBuffer<u8>,
        DeviceView<u8>,
        DeviceViewMut<u8>,
        PinnedBuffer<u8>,
    )>();
    check::<(
        Wait,
        Transfer<u8>,
        Graph,
        Executable,
        Work,
        Batch,
        Array,
        Texture,
        Surface,
    )>();
}
