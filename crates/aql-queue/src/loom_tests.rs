//! The shipped queue under loom: `RUSTFLAGS="--cfg loom" cargo test -p aql-queue --lib loom`.

use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::thread;

use crate::hardware::{Hardware, SLOTS, Shared};
use crate::packet::Packet;
use crate::sync::atomic::Ordering;
use crate::{Dispatch, Needs, Queue, Scope};

fn check(test: impl Fn(Arc<Shared>, Arc<Queue>) + Send + Sync + 'static) {
    check_within(2, test);
}

/// `LOOM_MAX_PREEMPTIONS` overrides the bound.
fn check_within(
    preemptions: usize,
    test: impl Fn(Arc<Shared>, Arc<Queue>) + Send + Sync + 'static,
) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(preemptions);
    model.max_branches = 10_000;
    model.check(move || {
        let shared = Shared::new();
        let queue = Queue::over(Hardware(shared.clone())).unwrap();
        test(shared, Arc::new(queue));
    });
}

/// Launches a kernel whose one argument, if it has any, is its own number.
fn launch(shared: &Shared, queue: &Queue, number: u64, kernarg_size: u32) {
    let needs = Needs {
        kernarg_size,
        ..Needs::default()
    };
    let slot = queue.reserve_alone(needs).unwrap();
    if kernarg_size > 0 {
        let argument = shared.arguments(slot.kernarg().addr().get());
        // SAFETY: loom reports it if the kernel that had this memory may still read it.
        argument.with_mut(|argument| unsafe { *argument = number });
    }
    let dispatch = Dispatch {
        kernel: number,
        grid: [1; 3],
        group: [1; 3],
        private_size: 0,
        lds_size: kernarg_size,
        acquire: Scope::Agent,
        in_order: true,
    };
    // SAFETY: no GPU is behind this queue.
    unsafe { slot.dispatch_alone(&dispatch, |_| ()) };
}

/// A command processor that frees each slot before it runs the packet.
struct Processor<'a> {
    shared: &'a Shared,
    next: u64,
    ran: Vec<u64>,
}

impl<'a> Processor<'a> {
    fn new(shared: &'a Shared) -> Self {
        let (next, ran) = (0, Vec::new());
        Self { shared, next, ran }
    }

    fn step(&mut self) {
        self.shared.await_doorbell(self.next);
        self.poll();
    }

    /// Takes a packet by its header alone, as firmware that is already awake may.
    fn poll(&mut self) {
        let shared = self.shared;
        let slot = (self.next % SLOTS) as usize;
        let covered = shared.write_index.load(Ordering::Acquire) > self.next;
        while shared.headers[slot].load(Ordering::Acquire) == Packet::EMPTY_HEADER {
            assert!(!covered, "the write index covers an unwritten slot");
            thread::yield_now();
        }
        // SAFETY: loom reports it if a producer may be writing the slot.
        let Packet(words) = shared.bodies[slot].with(|body| unsafe { *body });
        shared.headers[slot].store(Packet::EMPTY_HEADER, Ordering::Relaxed);
        self.next += 1;
        shared.read_index.store(self.next, Ordering::Release);

        let [header, _, _, sizes, kernel, kernarg, _, signal] = words;
        if header & 0xff == 2 {
            if sizes != 0 {
                let argument = shared.arguments(kernarg as usize);
                // SAFETY: loom reports it if a producer may be reusing the memory.
                assert_eq!(argument.with(|argument| unsafe { *argument }), kernel);
            }
            self.ran.push(kernel);
        }
        if signal != 0 {
            shared.complete(signal);
        }
    }

    fn run_kernels(shared: &'a Shared, count: usize) -> Vec<u64> {
        let mut processor = Self::new(shared);
        while processor.ran.len() < count {
            processor.step();
        }
        processor.ran
    }
}

fn spawn<T: 'static>(
    shared: &Arc<Shared>,
    queue: &Arc<Queue>,
    work: impl FnOnce(&Shared, &Queue) -> T + 'static,
) -> thread::JoinHandle<T> {
    let (shared, queue) = (shared.clone(), queue.clone());
    thread::spawn(move || work(&shared, &queue))
}

#[test]
fn two_producers_each_get_a_whole_slot() {
    check(|shared, queue| {
        let other = spawn(&shared, &queue, |shared, queue| launch(shared, queue, 1, 0));
        launch(&shared, &queue, 2, 0);
        let mut ran = Processor::run_kernels(&shared, 2);
        other.join().unwrap();
        ran.sort_unstable();
        assert_eq!(ran, [1, 2]);
    });
}

#[test]
fn the_header_alone_publishes_a_packet_and_its_arguments() {
    check(|shared, queue| {
        let producer = spawn(&shared, &queue, |shared, queue| {
            launch(shared, queue, 1, 64)
        });
        let mut processor = Processor::new(&shared);
        processor.poll();
        producer.join().unwrap();
        assert_eq!(processor.ran, [1]);
    });
}

#[test]
fn a_full_ring_holds_its_producer_back_and_wraps() {
    check_within(1, |shared, queue| {
        let gpu = spawn(&shared, &queue, |shared, _| {
            Processor::run_kernels(shared, SLOTS as usize + 1)
        });
        for number in 0..=SLOTS {
            launch(&shared, &queue, number, 0);
        }
        assert_eq!(gpu.join().unwrap(), Vec::from_iter(0..=SLOTS));
    });
}

#[test]
fn arguments_are_reused_only_after_their_kernel() {
    check_within(1, |shared, queue| {
        let gpu = spawn(&shared, &queue, |shared, _| {
            Processor::run_kernels(shared, 5)
        });
        for number in 1..=5 {
            launch(&shared, &queue, number, 64);
        }
        assert_eq!(gpu.join().unwrap(), [1, 2, 3, 4, 5]);
    });
}

#[test]
fn two_sleepers_both_wake_and_see_the_results() {
    struct Results([UnsafeCell<u32>; 2]);
    // SAFETY: loom itself checks every access to the cells.
    unsafe impl Sync for Results {}

    check(|shared, queue| {
        let results = Arc::new(Results([0, 0].map(UnsafeCell::new)));
        let sleepers = [0, 1].map(|index| {
            let (mark, results) = (queue.mark().unwrap(), results.clone());
            spawn(&shared, &queue, move |_, queue| {
                queue.wait(&mark).unwrap();
                // SAFETY: loom reports it if the wait did not order this after the write.
                results.0[index].with(|result| unsafe { *result })
            })
        });
        let mut processor = Processor::new(&shared);
        for result in &results.0 {
            // SAFETY: as above.
            result.with_mut(|result| unsafe { *result = 7 });
            processor.step();
        }
        assert_eq!(sleepers.map(|sleeper| sleeper.join().unwrap()), [7, 7]);
    });
}

#[test]
fn a_signal_is_not_armed_again_under_its_waiter() {
    check(|shared, queue| {
        let mark = queue.mark().unwrap();
        let waiter = spawn(&shared, &queue, move |_, queue| queue.wait(&mark).is_ok());
        Processor::new(&shared).step();
        // This one never completes: a waiter that took it for its own would sleep for ever.
        assert!(!queue.mark().unwrap().is_reached());
        assert!(waiter.join().unwrap());
    });
}

#[test]
fn a_dispatch_that_carries_its_mark_wakes_its_waiter() {
    check(|shared, queue| {
        let gpu = spawn(&shared, &queue, |shared, _| {
            Processor::run_kernels(shared, 2)
        });
        for number in 1..=2 {
            queue.mark_next_dispatch();
            launch(&shared, &queue, number, 64);
            queue.wait_through(number).unwrap();
        }
        assert_eq!((gpu.join().unwrap(), queue.position()), (vec![1, 2], 2));
    });
}

#[test]
fn a_fault_wakes_every_sleeper() {
    check(|shared, queue| {
        let mark = queue.mark().unwrap();
        let sleepers = [mark.clone(), mark]
            .map(|mark| spawn(&shared, &queue, move |_, queue| queue.wait(&mark).is_err()));
        shared.faulted.store(true, Ordering::Relaxed);
        shared.interrupt();
        assert_eq!(sleepers.map(|sleeper| sleeper.join().unwrap()), [true; 2]);
    });
}
