//! What one thread's calls on a buffer do to another's.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Barrier, mpsc};
use std::thread::scope;
use std::time::Duration;

use hip_rt::{LaunchConfig, Stream};

use super::ordering::streams;
use crate::{DEADLINE, Rig, folded, launch, one_gpu};

#[test]
fn no_other_threads_work_comes_between_the_parts_of_a_using() {
    let rig = Rig::new(one_gpu());
    let ([own, other], one) = (streams(&rig), LaunchConfig::new(1, 1));
    for (stream, by_replay) in [(&other, true), (&own, true), (&other, false), (&own, false)] {
        let word = own.upload(&[0u32]).unwrap();
        let fold = || launch(stream, &rig.kernel("fold"), one, &[&word, &9u32]);
        let executable = stream.capture(fold).unwrap().instantiate().unwrap();
        // SAFETY: the kernel touches one word.
        let replay = |stream: &Stream| unsafe { stream.replay(&executable) };
        let (done, is_done) = mpsc::channel();
        let intrude = || {
            if by_replay { replay(stream) } else { fold() }.unwrap();
            done.send(()).unwrap();
        };
        scope(|scope| {
            let work = || {
                rig.run(&own, "fold", &[&word.address(), &1u32]);
                scope.spawn(intrude);
                // If that thread is slower than this, the test only shows less.
                assert!(is_done.recv_timeout(Duration::from_millis(30)).is_err());
                replay(&own).unwrap();
                rig.run(&own, "fold", &[&word.address(), &2u32]);
            };
            own.using(&[&word], work).unwrap();
        });
        assert_eq!(own.download(&word).unwrap(), [folded([1, 9, 2, 9])]);
    }
}

#[test]
fn threads_within_using_can_use_each_others_buffers() {
    let rig = Rig::new(one_gpu());
    let (words, both) = (
        [(); 2].map(|()| rig.null.upload(&[0u32]).unwrap()),
        Barrier::new(2),
    );
    let (rig, words, both) = (&rig, &words, &both);
    scope(|scope| {
        for (at, stream) in streams::<2>(rig).into_iter().enumerate() {
            scope.spawn(move || {
                let work = || {
                    both.wait();
                    rig.run(&stream, "store", &[&words[1 - at], &7u32]);
                    both.wait();
                };
                stream.using(&[&words[at]], work).unwrap();
            });
        }
    });
    for word in words {
        assert_eq!(rig.null.download(word).unwrap(), [7]);
    }
}

#[test]
fn a_panic_within_using_leaves_its_work_ordered_and_its_buffers_free() {
    let rig = Rig::new(one_gpu());
    let ([first, second], word) = (streams(&rig), rig.null.upload(&[0u32]).unwrap());
    let work = || {
        let gate = rig.gate(&first);
        rig.run(&first, "store", &[&word.address(), &5u32]);
        std::panic::resume_unwind(Box::new(gate))
    };
    let gate = scope(|scope| scope.spawn(|| first.using::<()>(&[&word], work)).join()).unwrap_err();
    rig.run(&second, "fold", &[&word, &1u32]);
    super::ordering::assert_waits(&rig, &second);
    drop(gate);
    assert_eq!(second.download(&word).unwrap(), [folded([5, 1])]);
}

#[test]
fn a_replay_that_waits_to_print_holds_up_no_other_thread() {
    let rig = Rig::new(one_gpu());
    let image = include_bytes!("../stress/kernels/services.buffered.gfx90a.co");
    let print = rig
        .device
        .load_module(image)
        .unwrap()
        .function("fold_and_print")
        .unwrap();
    let ([printer, other], mut words) = (streams(&rig), rig.null.upload(&[0u32; 2]).unwrap());
    let [mut begun, gate] = [(); 2].map(|()| rig.device.allocate_pinned::<u32>(1).unwrap());
    let (gate, (front, back)) = (crate::Gate(gate), words.view_mut().split_at(1).unwrap());
    let graph = printer.capture(|| {
        rig.run(&printer, "store", &[&begun, &1u32]);
        rig.run(&printer, "gate", &[&gate.0]);
        launch(&printer, &print, LaunchConfig::new(1, 1), &[&front, &3u32])
    });
    let executable = graph.unwrap().instantiate().unwrap();
    // SAFETY: the word is aligned, and the host only reads it atomically.
    let begun = unsafe { AtomicU32::from_ptr(begun.as_mut_ptr()) };
    let (done, is_done) = mpsc::channel();
    scope(|scope| {
        // SAFETY: each kernel touches one word.
        let replay = scope.spawn(|| unsafe { printer.replay(&executable) }.unwrap());
        while begun.load(Ordering::Acquire) == 0 && !replay.is_finished() {
            std::thread::sleep(Duration::from_millis(1));
        }
        scope.spawn(|| done.send(other.fill(back, 4)).unwrap());
        let filled = is_done.recv_timeout(DEADLINE);
        drop(gate);
        filled.unwrap().unwrap();
    });
    assert_eq!(other.download(&words).unwrap(), [3, 4]);
}
