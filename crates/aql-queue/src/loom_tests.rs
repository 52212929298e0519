//! The shipped queue under loom: `RUSTFLAGS="--cfg loom" cargo test -p aql-queue --lib loom`.
//!
//! Only the memory and the driver beneath the queue are replaced. A test fails if any of these is taken away:
//!
//! - For the ring: the lock's acquire or release, the release of a header or of the write index, and the read
//!   index or its acquire.
//! - For signals: the acquire of a completion, the release of a host barrier, either side of the finished
//!   sequence number, and keeping a signal for a waiter or for another queue's barrier.
//! - For arguments: the wait for the kernel that had their memory.
//! - For sleepers: waking the others, and letting only one into the driver.
//!
//! loom tries up to two preemptions, or one where a ring wraps. It cannot see the store fence before a
//! doorbell, a GPU's caches, or anything else in `hardware`, such as the answers to stalls for scratch
//! memory.

use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::thread;

use crate::hardware::{Hardware, SLOTS, Shared};
use crate::packet::Packet;
use crate::sync::atomic::Ordering;
use crate::{Dispatch, Needs, Packets, Queue, Scope, SequenceNumber};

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
        let queue = Queue::with_hardware(Hardware(shared.clone()), SequenceNumber::ZERO).unwrap();
        test(shared, Arc::new(queue));
    });
}

/// The LDS size tells the processor whether the kernel has an argument.
fn dispatch(number: u64, kernarg_size: u32) -> Dispatch {
    Dispatch {
        kernel: number,
        grid: [1; 3],
        group: [1; 3],
        private_size: 0,
        lds_size: kernarg_size,
        acquire: Scope::Agent,
        in_order: true,
    }
}

/// Launches a kernel whose one argument, if it has any, is its own number.
fn launch(shared: &Shared, queue: &Queue, number: u64, kernarg_size: u32) {
    let needs = Needs {
        kernarg_size,
        ..Needs::default()
    };
    let slot = queue
        .reserve_single(needs, &dispatch(number, kernarg_size))
        .unwrap();
    if kernarg_size > 0 {
        let argument = shared.arguments(slot.kernarg().addr().get());
        // SAFETY: loom reports it if the kernel that had this memory may still read it.
        argument.with_mut(|argument| unsafe { *argument = number });
    }
    // SAFETY: no GPU is behind this queue.
    unsafe { slot.dispatch_single(&dispatch(number, kernarg_size), |_| ()) };
}

/// Plain memory, which only the queue's protocol orders.
#[derive(Default)]
struct Word(UnsafeCell<u32>);

// SAFETY: loom itself checks every access to the cell.
unsafe impl Sync for Word {}

impl Word {
    fn get(&self) -> u32 {
        // SAFETY: loom reports it if a write is not ordered with this.
        self.0.with(|word| unsafe { *word })
    }

    fn set(&self, value: u32) {
        // SAFETY: loom reports it if any other access is not ordered with this.
        self.0.with_mut(|word| unsafe { *word = value });
    }
}

/// A command processor.
struct Processor<'a> {
    shared: &'a Shared,
    next: u64,
    read_index: u64,
    ran: Vec<u64>,
    /// Whether it keeps slots until it is told, and does not give each back before its packet runs.
    is_late: bool,
}

impl<'a> Processor<'a> {
    fn new(shared: &'a Shared) -> Self {
        Self {
            shared,
            next: 0,
            read_index: 0,
            ran: Vec::new(),
            is_late: false,
        }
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
        let [header, _, _, sizes, kernel, kernarg, _, signal] = self.packet(self.next);
        self.next += 1;
        if !self.is_late {
            self.give_slots_back();
        }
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

    fn packet(&self, index: u64) -> [u64; 8] {
        let body = &self.shared.bodies[(index % SLOTS) as usize];
        // SAFETY: loom reports it if a producer may be writing the slot.
        body.with(|body| unsafe { *body }).0
    }

    /// The processor may read the slots up to this moment.
    fn give_slots_back(&mut self) {
        for index in std::mem::replace(&mut self.read_index, self.next)..self.next {
            self.packet(index);
            let header = &self.shared.headers[(index % SLOTS) as usize];
            header.store(Packet::EMPTY_HEADER, Ordering::Relaxed);
        }
        (self.shared.read_index).store(self.next, Ordering::Release);
    }

    /// Waits until the next packet, a barrier, finds its signal zero. That is one of `owner`'s.
    fn pass_barrier(&mut self, owner: &Shared) {
        self.shared.await_doorbell(self.next);
        let signal = owner.signal(self.packet(self.next)[1]);
        while signal.load(Ordering::Acquire) != 0 {
            thread::yield_now();
        }
        self.poll();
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
    check(|shared, queue| {
        let results = Arc::new(<[Word; 2]>::default());
        let sleepers = [0, 1].map(|index| {
            let (marker, results) = (queue.mark().unwrap(), results.clone());
            spawn(&shared, &queue, move |_, queue| {
                queue.wait(&marker).unwrap();
                results[index].get()
            })
        });
        let mut processor = Processor::new(&shared);
        for result in &*results {
            result.set(7);
            processor.step();
        }
        assert_eq!(sleepers.map(|sleeper| sleeper.join().unwrap()), [7, 7]);
    });
}

#[test]
fn a_signal_is_not_armed_again_under_its_waiter() {
    check(|shared, queue| {
        let marker = queue.mark().unwrap();
        let waiter = spawn(&shared, &queue, move |_, queue| queue.wait(&marker).is_ok());
        Processor::new(&shared).step();
        // This one never completes: a waiter that took it for its own would sleep for ever.
        assert!(!queue.mark().unwrap().is_reached());
        assert!(waiter.join().unwrap());
    });
}

#[test]
fn a_dispatch_that_carries_its_marker_wakes_its_waiter() {
    check(|shared, queue| {
        let gpu = spawn(&shared, &queue, |shared, _| {
            Processor::run_kernels(shared, 2)
        });
        for number in 1..=2 {
            queue.attach_marker_to_next_dispatch();
            launch(&shared, &queue, number, 64);
            queue.wait_through(SequenceNumber(number)).unwrap();
        }
        assert_eq!(
            (gpu.join().unwrap(), queue.sequence_number().0),
            (vec![1, 2], 2)
        );
    });
}

#[test]
fn a_fault_wakes_every_sleeper() {
    check(|shared, queue| {
        let marker = queue.mark().unwrap();
        let sleepers = [marker.clone(), marker].map(|marker| {
            spawn(&shared, &queue, move |_, queue| {
                queue.wait(&marker).is_err()
            })
        });
        shared.faulted.store(true, Ordering::Relaxed);
        shared.interrupt();
        assert_eq!(sleepers.map(|sleeper| sleeper.join().unwrap()), [true; 2]);
    });
}

#[test]
fn a_slot_is_reused_only_after_the_read_index_though_its_signal_came_first() {
    check_within(1, |shared, queue| {
        let markers = Vec::from_iter((1..SLOTS).map(|_| queue.mark().unwrap()));
        let gpu = spawn(&shared, &queue, |shared, _| {
            let mut processor = Processor::new(shared);
            processor.is_late = true;
            (1..SLOTS).for_each(|_| processor.step());
            processor.give_slots_back();
        });
        queue.wait(markers.last().unwrap()).unwrap();
        // The second of these takes the first slot again.
        queue.mark().and_then(|_| queue.mark()).unwrap();
        gpu.join().unwrap();
    });
}

#[test]
fn packets_that_share_a_doorbell_stay_together_beside_another_producer() {
    check(|shared, queue| {
        let other = spawn(&shared, &queue, |shared, queue| launch(shared, queue, 3, 0));
        let mut packets = Packets::default();
        for number in [1, 2] {
            packets.push(&dispatch(number, 0), kfd_ioctl::GpuAddress(0), 0);
        }
        // SAFETY: no GPU is behind this queue.
        unsafe { queue.submit_packets(&packets, 0, false, |_| ()) }.unwrap();
        let ran = Processor::run_kernels(&shared, 3);
        other.join().unwrap();
        assert!(ran == [1, 2, 3] || ran == [3, 1, 2], "{ran:?}");
    });
}

#[test]
fn what_one_thread_saw_finished_another_can_read() {
    check(|shared, queue| {
        let (marker, result) = (queue.mark().unwrap(), Arc::<Word>::default());
        let theirs = result.clone();
        let observer = spawn(&shared, &queue, move |_, queue| {
            queue.has_passed(SequenceNumber(1)).then(|| theirs.get())
        });
        result.set(7);
        Processor::new(&shared).step();
        queue.wait(&marker).unwrap();
        assert!(matches!(observer.join().unwrap(), None | Some(7)));
    });
}

#[test]
fn the_end_of_a_host_barrier_publishes_the_hosts_work() {
    check(|shared, queue| {
        let ((barrier, _), result) = (queue.host_barrier().unwrap(), Arc::<Word>::default());
        let theirs = result.clone();
        let gpu = spawn(&shared, &queue, move |shared, _| {
            Processor::new(shared).pass_barrier(shared);
            theirs.get()
        });
        result.set(7);
        drop(barrier);
        assert_eq!(gpu.join().unwrap(), 7);
    });
}

#[test]
fn a_signal_is_not_armed_again_under_another_queues_barrier() {
    check(|shared, queue| {
        let other = Shared::new();
        let follower =
            Arc::new(Queue::with_hardware(Hardware(other.clone()), SequenceNumber::ZERO).unwrap());
        (follower.wait_on_device(&queue.mark().unwrap(), Scope::None)).unwrap();
        let owner = shared.clone();
        let gpu = spawn(&other, &follower, move |other, _| {
            Processor::new(other).pass_barrier(&owner);
        });
        Processor::new(&shared).step();
        // This one never completes: a barrier that took it for its own would wait for ever.
        assert!(!queue.mark().unwrap().is_reached());
        gpu.join().unwrap();
    });
}
