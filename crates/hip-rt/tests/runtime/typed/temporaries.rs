//! Graphs and batches keep alive what they use.
//!
//! The sanitizer is on, so work on freed memory is an error.

use hip_rt::raw::prelude::*;
use hip_rt::{
    ArrayShape, AsWork, Channel, Format, Graph, LaunchConfig, Launcher, Sampling, Stream,
    StreamKind, Texels, View,
};
use kfd_sim::Config;

use crate::{Rig, SUITE, folded, launch, one_gpu, place_of};

fn sanitized() -> (Rig, Stream) {
    let rig = Rig::new(Config::new("gfx90a").unwrap());
    let stream = rig.device.create_stream(StreamKind::NonBlocking);
    (rig, stream)
}

fn replay(stream: &Stream, graph: Graph, times: usize) {
    let executable = graph.instantiate().unwrap();
    drop(graph);
    for _ in 0..times {
        // SAFETY: the tests' kernels stay within their buffers.
        unsafe { stream.replay(&executable) }.unwrap();
    }
}

#[test]
fn a_replay_sets_its_temporaries_anew_and_overwrites_no_other_buffer() {
    let rig = Rig::new(one_gpu());
    let stream = rig.device.create_stream(StreamKind::NonBlocking);
    let captured = stream.capture_with(|| {
        let (state, mut result) = (stream.upload(&[5u32])?, stream.zeros::<u32>(1)?);
        let (mut plain, mut pooled) = (rig.device.allocate(1)?, stream.allocate(1)?);
        rig.run(&stream, "fold", &[&state, &1u32]);
        stream.copy(&mut plain, &state)?;
        stream.copy(&mut pooled, &plain)?;
        stream.copy(&mut result, &pooled)?;
        stream.free(pooled)?;
        Ok(result)
    });
    let (graph, result) = captured.unwrap();
    let mut others = Vec::from_iter((0..8).map(|_| stream.upload(&[9u32]).unwrap()));
    others.push(stream.allocate(1).unwrap());
    stream.fill(&mut others[8], 9).unwrap();
    replay(&stream, graph, 3);
    assert_eq!(stream.download(&result).unwrap(), [folded([5, 1])]);
    for other in others {
        assert_eq!(stream.download(&other).unwrap(), [9]);
    }
}

#[test]
fn temporaries_that_are_done_with_share_memory_and_no_others_do() {
    let (rig, stream) = sanitized();
    let mut results = stream.zeros::<u32>(20).unwrap();
    let mut places = std::collections::HashSet::new();
    let captured = stream.capture_with(|| {
        let held = stream.upload(&[100u32])?;
        for at in 0..10 {
            let (set, mut unset) = (stream.upload(&[at as u32])?, stream.allocate(1)?);
            places.extend([place_of(&set), place_of(&unset)]);
            rig.run(&stream, "fold", &[&set, &1u32]);
            stream.copy(&mut unset, &set)?;
            stream.copy(results.slice_mut(2 * at..=2 * at)?, &unset)?;
            stream.copy(results.slice_mut(2 * at + 1..=2 * at + 1)?, &held)?;
            stream.free(unset)?;
        }
        stream.fill(&mut stream.allocate::<u32>(1)?, 1)?;
        stream.allocate::<u32>(1)
    });
    let (graph, mut state) = captured.unwrap();
    assert_eq!(places.len(), 2);
    stream.fill(&mut state, 77).unwrap();
    replay(&stream, graph, 2);
    let expected = (0..10).flat_map(|at| [folded([at, 1]), 100]);
    assert_eq!(stream.download(&results).unwrap(), Vec::from_iter(expected));
    assert_eq!(stream.download(&state).unwrap(), [77]);
}

#[test]
fn temporaries_share_memory_if_their_addresses_were_asked_for_within_using() {
    let (rig, stream) = sanitized();
    let sum = stream.zeros::<f32>(1).unwrap();
    for (is_named, expected) in [(true, 1), (false, 4)] {
        let mut places = std::collections::HashSet::new();
        let graph = stream.capture(|| {
            (1..=4u8).try_for_each(|value| {
                let x = stream.upload(&[f32::from(value)])?;
                places.insert(place_of(&x));
                let add = || {
                    rig.run(
                        &stream,
                        "axpy",
                        &[&1f32, &x.address(), &sum.address(), &1u32],
                    )
                };
                stream.using(&[&sum, if is_named { &x } else { &sum }], add)
            })
        });
        assert_eq!(places.len(), expected);
        replay(&stream, graph.unwrap(), 1);
    }
    assert_eq!(stream.download(&sum).unwrap(), [20.0]);
}

#[test]
fn unordered_work_of_another_branch_waits_for_the_earlier_temporary() {
    let (rig, main) = sanitized();
    let (side, event) = (
        rig.device.create_stream(StreamKind::NonBlocking),
        hip_rt::Event::new(),
    );
    let mut seen = main.zeros::<u32>(1).unwrap();
    let graph = main.capture(|| {
        main.record(&event)?;
        side.wait_for(&event)?;
        let mut old = main.allocate::<u32>(1)?;
        let address = place_of(&old);
        main.fill(&mut old, 5)?;
        main.copy(&mut seen, &old)?;
        main.free(old)?;
        let mut new = main.allocate::<u32>(1)?;
        assert_eq!(place_of(&new), address);
        side.fill(new.view_mut().unordered(), 6)?;
        side.record(&event)?;
        main.wait_for(&event)
    });
    let edges = graph.unwrap().edges().into_iter();
    let edges = Vec::from_iter(edges.map(|(from, to)| (from.index, to.index)));
    assert_eq!(edges, [(0, 1), (1, 2)]);
}

#[test]
fn a_graph_within_another_keeps_what_was_named_to_using() {
    let (rig, stream) = sanitized();
    let word = stream.upload(&[0u32]).unwrap();
    let address = place_of(&word);
    let store = || rig.run(&stream, "store", &[&address, &7u32]);
    let inner = stream.capture(|| stream.using(&[&word], store));
    let inner = inner.unwrap().instantiate().unwrap();
    // SAFETY: the kernel touches one word.
    let outer = stream.capture(|| unsafe { stream.replay(&inner) }).unwrap();
    drop((inner, word));
    assert!((rig.device.runtime().allocation_at(address).unwrap()).is_some());
    replay(&stream, outer, 1);
    stream.synchronize().unwrap();
}

#[test]
fn every_copy_of_a_graph_keeps_a_buffer_and_the_last_frees_it() {
    let (rig, stream) = sanitized();
    let is_live = |address| (rig.device.runtime().allocation_at(address).unwrap()).is_some();
    for by_address in [false, true] {
        let word = stream.upload(&[0u32]).unwrap();
        let address = word.address();
        let fold = rig
            .device
            .load_module(SUITE)
            .unwrap()
            .function("fold")
            .unwrap();
        let (pointer, one) = (
            if by_address {
                &address as _
            } else {
                &word as _
            },
            LaunchConfig::new(1, 1),
        );
        // SAFETY: the kernel touches one word.
        let work = unsafe { Launcher::launch(AsWork, &fold, one, &[pointer, &1u32]) };
        let graph = Graph::new(&rig.device);
        graph.add(work.unwrap(), &[]).unwrap();
        drop((word, fold));

        let inner = graph.duplicate().unwrap().instantiate().unwrap();
        // SAFETY: the kernel touches one word.
        let outer = stream.capture(|| unsafe { stream.replay(&inner) }).unwrap();
        drop((graph, inner));
        assert!(is_live(address));
        replay(&stream, outer, 1);
        assert!(!is_live(address));
        stream.synchronize().unwrap();
    }
}

#[test]
fn a_graph_keeps_a_texture_and_its_texels() {
    let (rig, stream) = sanitized();
    let examples = include_bytes!("../../../examples/kernels/examples.bundle");
    let halve = (rig.device.load_module(examples).unwrap().function("halve")).unwrap();
    let (format, texels) = (Format::new(Channel::F32, 1).unwrap(), [1f32, 2.0, 3.0, 4.0]);
    for (is_array, by_handle) in [(true, false), (true, true), (false, false)] {
        let (mut rows, pitch) = rig.device.allocate_pitched::<f32>(2, 2).unwrap();
        let source = if is_array {
            let array = (rig.device.allocate_array(format, ArrayShape::Plane(2, 2))).unwrap();
            stream.write_array(&array, &texels).unwrap();
            Texels::Array(array, View::default())
        } else {
            stream.fill(&mut rows, 4.0).unwrap();
            Texels::Pitched {
                address: rows.address(),
                format,
                width: 2,
                height: 2,
                pitch: 4 * pitch,
            }
        };
        let texture = (rig.device.create_texture(&source, &Sampling::default())).unwrap();
        let captured = stream.capture_with(|| {
            let (out, handle) = (stream.zeros::<f32>(1)?, texture.handle());
            let texture = if by_handle {
                &handle as _
            } else {
                &texture as _
            };
            launch(&stream, &halve, LaunchConfig::new(1, 1), &[texture, &out]).map(|()| out)
        });
        let (graph, out) = captured.unwrap();
        drop((texture, source, rows));
        replay(&stream, graph, 1);
        assert_eq!(stream.download(&out).unwrap(), [4.0]);
    }
}

#[test]
fn a_batch_keeps_its_buffers() {
    let (rig, stream) = sanitized();
    let (mut batch, one) = (stream.batch().unwrap(), LaunchConfig::new(1, 1));
    let sum = stream.zeros::<f32>(1).unwrap();
    for value in [1f32, 2.0, 3.0] {
        let x = stream.upload(&[value]).unwrap();
        // SAFETY: the kernel touches one float of each buffer.
        unsafe { batch.launch(&rig.kernel("axpy"), one, &[&1f32, &x, &sum, &1u32]) }.unwrap();
    }
    batch.submit().unwrap();
    assert_eq!(stream.download(&sum).unwrap(), [6.0]);
}
