//! What changes to an executable cost, and what they keep.

use std::ptr::NonNull;
use std::sync::{Arc, mpsc};
use std::thread::ThreadId;

use hip_rt::StreamKind::NonBlocking;
use hip_rt::raw::prelude::*;
use hip_rt::raw::{Arguments, Memcpy, Memset};
use hip_rt::{Graph, LaunchConfig, Work};

use super::{DEADLINE, Traced, assert_finishes, packets_of_chain, replay};
use crate::{Rig, counting, folded, launch, machines, one_gpu, suite, two_gpus};

#[test]
fn an_update_adds_no_packet_and_no_fence() {
    let traced = Traced::new();
    let rig = &traced.rig;
    let state = rig.null.upload(&[0u32]).unwrap();
    let graph = rig.chain(&state, 0..5);
    let executable = graph.instantiate().unwrap();
    let plain = traced.packets_of(|| replay(&rig.null, &executable).unwrap());
    let updated = traced.packets_of(|| {
        executable
            .update(&rig.chain(&state, 5..10))
            .unwrap()
            .unwrap();
        (executable.set_work(graph.nodes()[4], rig.fold(&state, 99))).unwrap();
        replay(&rig.null, &executable).unwrap();
    });
    assert_eq!((plain.len(), &updated), (packets_of_chain(5).len(), &plain));
    let expected = folded((0..9).chain([99]));
    assert_eq!(rig.null.download(&state).unwrap(), [expected]);
}

#[test]
fn new_arguments_take_no_allocation_and_no_call_of_the_driver() {
    let rig = Rig::new(one_gpu().options("no-execute").unwrap());
    let (state, fold) = (rig.device.allocate(1).unwrap(), rig.kernel("fold"));
    let graph = rig.chain(&state, 0..200);
    let (executable, nodes) = (graph.instantiate().unwrap(), graph.nodes());
    let step = |value: u32| {
        let other = rig.chain(&state, value..value + 200);
        let mut packed = [0; 12];
        packed[..8].copy_from_slice(&state.address().to_ne_bytes());
        packed[8..].copy_from_slice(&value.to_ne_bytes());
        rig.null.synchronize().unwrap();
        let costs = || (counting::ALLOCATIONS.get(), rig.gpu.counters().ioctls);
        let before = costs();
        executable.update(&other).unwrap().unwrap();
        for &node in &nodes {
            let (one, arguments) = (LaunchConfig::new(1, 1), Arguments::Packed(&packed));
            // SAFETY: there are no pointers to follow.
            unsafe { executable.set_launch(node, &fold, one, arguments) }.unwrap();
        }
        replay(&rig.null, &executable).unwrap();
        costs() == before
    };
    step(1000);
    assert!(step(2000));
}

/// Each node stores into its own cells, by a kernel of any shape, a copy or a fill.
#[test]
fn random_changes_all_arrive_whether_or_not_a_replay_is_in_flight() {
    const NODES: usize = 6;
    for (seed, config) in (0..).zip(machines()) {
        let (rig, mut random) = (Rig::new(config), fastrand::Rng::with_seed(seed));
        let numbers = rig.null.upload(&[0, 1, 2, 3, 4, 5, 6, 7u32]).unwrap();
        let cells = rig.null.upload(&[0u32; NODES * 16]).unwrap();
        // The work of a node, and what it leaves in which of its cells.
        let choose = |random: &mut fastrand::Rng, node: usize| -> (Work, (usize, u32)) {
            let (target, value) = (cells.address() + 64 * node as u64, random.u32(1..8));
            let work = match node % 3 {
                0 if random.bool() => {
                    let config = LaunchConfig::new(value, 1).with_dynamic_lds(4);
                    Work::kernel(&rig.kernel("hidden"), config, &[&target]).unwrap()
                }
                0 => rig.work("store", target, value),
                1 => Memcpy::linear(target, numbers.address() + 4 * u64::from(value), 4).into(),
                _ => Memset::new(target, value, hip_rt::raw::Extent::linear(4)).into(),
            };
            (work, (16 * node, value))
        };
        let mut chosen = Vec::from_iter((0..NODES).map(|node| choose(&mut random, node)));
        let graph_of = |chosen: &[(Work, _)]| {
            let (graph, mut last) = (Graph::new(&rig.device), None);
            for (work, _) in chosen {
                last = Some(graph.add(work.clone(), last.as_slice()).unwrap());
            }
            graph
        };
        let graph = graph_of(&chosen);
        let executable = graph.instantiate().unwrap();
        for round in 0..12 {
            let in_flight = random.bool().then(|| rig.gate(&rig.null));
            for _ in 0..2 {
                let node = random.usize(..NODES);
                chosen[node] = choose(&mut random, node);
                match random.bool() {
                    true => executable.update(&graph_of(&chosen)).unwrap().unwrap(),
                    false => {
                        (executable.set_work(graph.nodes()[node], chosen[node].0.clone())).unwrap()
                    }
                }
                replay(&rig.null, &executable).unwrap();
            }
            drop(in_flight);
            let seen = rig.null.download(&cells).unwrap();
            for (_, (cell, value)) in &chosen {
                assert_eq!(
                    seen[*cell], *value,
                    "seed {seed}, round {round}, cell {cell}"
                );
            }
        }
    }
}

#[test]
fn graphs_come_and_go_in_flat_memory_beside_kernels_that_never_end() {
    let rig = Rig::new(two_gpus());
    let other = rig.device.runtime().device(1).unwrap();
    let [busy, stream] = [(); 2].map(|()| rig.device.create_stream(NonBlocking));
    let (state, add) = (stream.upload(&[0u32]).unwrap(), rig.kernel("ends_of_block"));
    let resident = rig.gate(&busy);
    let far_gate = other
        .load_module(suite(&other))
        .unwrap()
        .function("gate")
        .unwrap();
    let one = LaunchConfig::new(1, 1);
    launch(&other.default_stream(), &far_gate, one, &[&resident.0]).unwrap();

    // Each has 64 KiB of arguments, so a hundred that were kept would fill several blocks.
    let graph_of = |value: u32| {
        let launch = |_| launch(&stream, &add, one, &[&state, &[value; 4096]]);
        stream.capture(|| (0..4).try_for_each(launch)).unwrap()
    };
    let (lasting, mut held) = (graph_of(0).instantiate().unwrap(), Vec::new());
    for value in 1..=100 {
        let graph = graph_of(value);
        replay(&stream, &lasting).unwrap();
        lasting.update(&graph).unwrap().unwrap();
        replay(&stream, &lasting).unwrap();
        replay(&stream, &graph.instantiate().unwrap()).unwrap();
        stream.synchronize().unwrap();
        held.push(rig.gpu.holdings().unwrap().vram_bytes);
    }
    assert_eq!(held[99], held[0]);
    assert_eq!(stream.download(&state).unwrap(), [8 * (3 * 5050 - 100)]);
    drop(resident);
    other.synchronize().unwrap();
}

#[test]
fn a_graph_copies_host_memory_that_was_unregistered_or_registered_again() {
    let rig = Rig::new(one_gpu());
    let (state, runtime) = (rig.null.upload(&[0u32]).unwrap(), rig.device.runtime());
    let mut pages = memmap2::MmapMut::map_anon(8192).unwrap();
    let start = NonNull::new(pages.as_mut_ptr()).unwrap();
    let address = start.as_ptr().expose_provenance() as u64;
    // SAFETY: the pages stay mapped until they are unregistered.
    let register = || unsafe { rig.device.register_raw(start, 8192, 0) }.unwrap();
    register();
    let graph = Graph::new(&rig.device);
    let up = graph.add(Memcpy::linear(&state, address, 4), &[]).unwrap();
    let fold = graph.add(rig.fold(&state, 1), &[up]).unwrap();
    (graph.add(Memcpy::linear(address + 4096, &state, 4), &[fold])).unwrap();
    let early = graph.instantiate().unwrap();
    let mut check = |executable: &_, value: u8| {
        pages[0] = value;
        replay(&rig.null, executable).unwrap();
        rig.null.synchronize().unwrap();
        assert_eq!(u32::from(pages[4096]), folded([value.into(), 1]));
    };
    check(&early, 1);
    runtime.unregister_raw(address).unwrap();
    check(&early, 2);
    check(&graph.instantiate().unwrap(), 3);
    register();
    check(&early, 4);
    runtime.unregister_raw(address).unwrap();
}

#[test]
fn a_kernel_gets_the_hostcall_buffer_of_whichever_queue_replays_it() {
    let rig = Rig::new(one_gpu());
    let image: &[u8] = match crate::is_rdna(&rig.device) {
        true => include_bytes!("../../kernels/hostcalls.rdna.bundle"),
        false => include_bytes!("../../kernels/hostcalls.gfx90a.co"),
    };
    let call = rig
        .device
        .load_module(image)
        .unwrap()
        .function("call")
        .unwrap();
    let (answer, one) = (rig.null.upload(&[0u64]).unwrap(), LaunchConfig::new(1, 1));
    let graph = Graph::new(&rig.device);
    let work = Work::kernel(&call, one, &[&answer, &0u64, &0u64, &0u32, &0u32]).unwrap();
    graph.add(work, &[]).unwrap();
    let executable = graph.instantiate().unwrap();

    let allocated = |stream: &hip_rt::Stream| {
        const MALLOC: u32 = 3;
        let work = Work::kernel(&call, one, &[&answer, &0u64, &4096u64, &MALLOC, &0u32]);
        executable
            .set_work(graph.nodes()[0], work.unwrap())
            .unwrap();
        replay(stream, &executable).unwrap();
        assert_finishes(stream);
        stream.download(&answer).unwrap()[0]
    };
    let other = rig.device.create_stream(NonBlocking);
    let first = allocated(&rig.null);
    let gate = rig.gate(&rig.null);
    let second = allocated(&other);
    drop(gate);
    assert!(first != 0 && second != 0 && first != second);
}

#[test]
fn the_user_objects_of_many_executables_end_on_one_thread() {
    struct Object(mpsc::Sender<ThreadId>);
    impl Drop for Object {
        fn drop(&mut self) {
            self.0.send(std::thread::current().id()).unwrap();
        }
    }
    let rig = Rig::new(one_gpu());
    let (state, (sender, ends)) = (rig.null.upload(&[0u32]).unwrap(), mpsc::channel());
    let start = rig.gate(&rig.null);
    for value in 0..50 {
        let graph = rig.chain(&state, [value]);
        graph.retain(Arc::new(Object(sender.clone())), 1);
        replay(&rig.null, &graph.instantiate().unwrap()).unwrap();
    }
    let _resident = rig.gate(&rig.null);
    assert_eq!(ends.try_recv(), Err(mpsc::TryRecvError::Empty));
    drop(start);
    let threads = Vec::from_iter((0..50).map(|_| ends.recv_timeout(DEADLINE).unwrap()));
    assert_eq!(threads, [threads[0]; 50]);
}
