//! Memory beside a kernel that never ends, on the same GPU or another.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, Ordering};

use hip_rt::ErrorKind::*;
use hip_rt::raw::prelude::*;
use hip_rt::raw::{Access, Completion, Memcpy};
use hip_rt::{Event, Placement, Stream, StreamKind};

use crate::{Gate, Rig, SUITE, assert_fails, one_recent_gpu, two_recent_gpus};

const MIB: usize = 1 << 20;

impl Rig {
    fn resident(&self) -> (Gate, Stream) {
        let stream = self.device.create_stream(StreamKind::NonBlocking);
        (self.gate(&stream), stream)
    }

    fn map_new(&self, address: u64) {
        let memory = self.device.create_physical(Placement::Device, MIB, 0);
        (self.device.runtime().map_raw(address, &memory.unwrap())).unwrap();
        (self.device.set_access_raw(address, MIB, Access::ReadWrite)).unwrap();
    }

    fn register(&self, words: &[AtomicU32]) -> u64 {
        let (start, size) = (NonNull::from(words).cast(), size_of_val(words));
        // SAFETY: each test keeps its words until the GPUs are done with them.
        unsafe { self.device.register_raw(start, size, 0) }.unwrap()
    }
}

fn words(count: usize) -> Vec<AtomicU32> {
    Vec::from_iter((0..count).map(|_| AtomicU32::new(0)))
}

type Step = fn(&Rig);

/// The ways to take memory, use it in the null stream and give it back, none of which waits for a device.
const STEPS: [(&str, Step); 9] = [
    ("device", |rig| {
        let buffer = rig.device.allocate::<u8>(40 * MIB).unwrap();
        rig.run(&rig.null, "store", &[&buffer, &1u32]);
    }),
    ("pinned", |rig| {
        let buffer = rig.device.allocate_pinned::<u8>(40 * MIB).unwrap();
        rig.run(&rig.null, "store", &[&buffer, &1u32]);
    }),
    ("pool", |rig| {
        let buffer = rig.null.allocate::<u8>(40 * MIB).unwrap();
        rig.run(&rig.null, "store", &[&buffer, &1u32]);
    }),
    ("staging", |rig| {
        let (target, source) = (rig.device.allocate::<u8>(MIB).unwrap(), vec![1u8; MIB]);
        let from = source.as_ptr().expose_provenance() as u64;
        let copy = Memcpy::linear(target.address(), from, MIB);
        // SAFETY: the source has that size, and is read before the call returns.
        unsafe { rig.null.memcpy_raw(&copy, Completion::InStream) }.unwrap();
    }),
    ("code", |rig| {
        drop([(); 3].map(|()| rig.device.load_module(SUITE).unwrap()))
    }),
    ("destructors", |rig| {
        let image = include_bytes!("../kernels/lifetime.gfx90a.co");
        // SAFETY: its constructors and destructors touch only its variables.
        drop(unsafe { rig.device.load_module_raw(image) }.unwrap());
    }),
    ("registration", |rig| {
        let words = words(3000);
        let address = rig.register(&words);
        rig.run(&rig.null, "store", &[&address, &7u32]);
        rig.device.runtime().unregister_raw(address).unwrap();
        assert_eq!(words[0].load(Ordering::Relaxed), 7);
    }),
    ("mapping", |rig| {
        let runtime = rig.device.runtime();
        let start = runtime.reserve_raw(MIB, 0, 0).unwrap();
        for _ in 0..2 {
            rig.map_new(start);
            rig.run(&rig.null, "store", &[&start, &1u32]);
            rig.device.set_access_raw(start, MIB, Access::Read).unwrap();
            // SAFETY: no later work uses the range until it is mapped again.
            unsafe { runtime.unmap_raw(start, MIB) }.unwrap();
        }
        runtime.unreserve_raw(start, MIB).unwrap();
    }),
    ("shared event", |rig| {
        drop(rig.device.create_shared_event().unwrap())
    }),
];

#[test]
fn every_kind_of_memory_comes_back_beside_a_resident_kernel() {
    for is_on_peer in [false, true] {
        let rig = Rig::new(two_recent_gpus());
        let peer = rig.second();
        peer.device.enable_peer_access(&rig.device).unwrap();
        // These are held for good, and so stand at the front of every quarantine.
        let older = (
            rig.device.allocate::<u8>(1),
            rig.device.allocate_pinned::<u8>(1),
        );
        let (_gate, resident) = if is_on_peer { &peer } else { &rig }.resident();
        drop(older);
        for (name, step) in STEPS {
            let buffers_after = |rounds| {
                for _ in 0..rounds {
                    step(&rig);
                    rig.null.synchronize().unwrap();
                }
                rig.gpu.counters().live_buffers
            };
            let warm = buffers_after(2);
            assert_eq!(buffers_after(6), warm, "{name}, on a peer: {is_on_peer}");
        }
        assert!(!resident.is_idle().unwrap());
    }
}

#[test]
fn asking_after_a_resident_kernel_does_not_make_it_hold_newer_memory() {
    let rig = Rig::new(one_recent_gpu().vram_bytes(128 << 20));
    let (_gate, resident) = rig.resident();
    let buffer = rig.device.allocate::<u8>(100 * MIB).unwrap();
    assert!(!resident.is_idle().unwrap());
    resident.record(&Event::new()).unwrap();
    drop(buffer);
    rig.device.allocate::<u8>(100 * MIB).unwrap();
}

#[test]
fn another_gpus_kernel_holds_older_memory_only_if_that_is_mapped_there() {
    for has_access in [false, true] {
        let rig = Rig::new(two_recent_gpus().vram_bytes(128 << 20));
        let peer = rig.second();
        if has_access {
            peer.device.enable_peer_access(&rig.device).unwrap();
        }
        let address = rig.device.allocate_raw(100 * MIB).unwrap();
        let _resident = peer.resident();
        // SAFETY: nothing uses it.
        unsafe { rig.device.runtime().free_raw(address) }.unwrap();
        assert_eq!(rig.device.allocate::<u8>(100 * MIB).is_err(), has_access);
    }
}

#[test]
fn memory_that_a_resident_kernel_holds_is_an_error_until_that_ends() {
    let rig = Rig::new(one_recent_gpu().vram_bytes(256 << 20));
    let pool = rig.device.default_pool();
    let plain = rig.device.allocate::<u8>(100 * MIB).unwrap();
    let pooled = rig.null.allocate_raw(&pool, 100 * MIB).unwrap();
    rig.null.synchronize().unwrap();
    let (gate, resident) = rig.resident();
    drop(plain);
    // SAFETY: no other stream has used it.
    unsafe { resident.free_raw(pooled) }.unwrap();
    // Only the first waits to see whether the kernel moves, or this would take a minute.
    for _ in 0..60 {
        let words = ["unfinished kernels"];
        assert_fails(rig.device.allocate_raw(100 * MIB), OutOfMemory, &words);
        assert_fails(rig.null.allocate_raw(&pool, 100 * MIB), OutOfMemory, &words);
    }
    drop(gate);
    resident.synchronize().unwrap();
    rig.device.allocate::<u8>(200 * MIB).unwrap();
}

#[test]
fn a_dropped_buffer_is_held_by_the_earlier_work_whose_memory_it_inherited() {
    let rig = Rig::new(one_recent_gpu());
    let (gate, stream) = rig.resident();
    let allocate = |stream: &Stream| stream.allocate::<u32>(1).unwrap();
    let first = allocate(&stream);
    let address = crate::place_of(&first);
    rig.run(&stream, "store", &[&first, &0xbad_u32]);
    stream.free(first).unwrap();
    assert_eq!(allocate(&stream).address(), address);
    assert_ne!(allocate(&rig.null).address(), address);
    assert_ne!(rig.device.allocate_raw(4).unwrap(), address);
    drop(gate);
}

#[test]
fn ranges_that_are_given_up_under_stalled_work_stay_mapped_for_it() {
    let rig = Rig::new(two_recent_gpus());
    let (peer, runtime) = (rig.second(), rig.device.runtime());
    let (words, start) = (words(3000), runtime.reserve_raw(MIB, 0, 0).unwrap());
    let host = rig.register(&words);
    rig.map_new(start);
    (peer.device.set_access_raw(start, MIB, Access::ReadWrite)).unwrap();
    let (gate, stalled) = peer.resident();
    for address in [start, host, host + 6000] {
        peer.run(&stalled, "store", &[&address, &7u32]);
    }
    let before = rig.gpu.counters().live_vram_bytes;
    runtime.unregister_raw(host).unwrap();
    // SAFETY: no later work uses the range until it is mapped again.
    unsafe { runtime.unmap_raw(start, MIB) }.unwrap();
    assert_eq!(rig.gpu.counters().live_vram_bytes, before);

    assert_eq!(rig.register(&words), host);
    runtime.unregister_raw(host).unwrap();
    assert_eq!(rig.register(&words), host);
    drop(gate);
    // The new mapping has to wait, or the stalled kernel would write to it.
    rig.map_new(start);
    assert_ne!(rig.word_for_kernels(start), 7);
    stalled.synchronize().unwrap();
    runtime.unregister_raw(host).unwrap();
    assert_eq!(
        [0, 1500].map(|at| words[at].load(Ordering::Relaxed)),
        [7; 2]
    );
}

#[test]
fn unregistered_memory_stays_mapped_until_another_gpus_stalled_work_has_used_it() {
    let rig = Rig::new(two_recent_gpus());
    let (peer, words) = (rig.second(), words(3000));
    let (gate, stalled) = peer.resident();
    let before = rig.gpu.counters().live_buffers;
    let host = rig.register(&words);
    peer.run(&stalled, "store", &[&(host + 6000), &7u32]);
    rig.device.runtime().unregister_raw(host).unwrap();
    drop(gate);
    stalled.synchronize().unwrap();
    assert_eq!(words[1500].load(Ordering::Relaxed), 7);
    assert_eq!(rig.gpu.counters().live_buffers, before);
}
