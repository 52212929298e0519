//! AQL packets, signals and queues.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;

use kfd_ioctl::uapi::{CreateQueue, UpdateQueue};

use super::*;

pub(crate) const DISPATCH: u32 = 2;
pub(crate) const BARRIER_AND: u32 = 3;
pub(crate) const BARRIER: u32 = 1 << 8;
pub(crate) const NONE: u32 = 0;
pub(crate) const AGENT: u32 = 1;
pub(crate) const SYSTEM: u32 = 2;
pub(crate) const SLOTS: u64 = 64;
pub(crate) const SAVE_AREA_MAPPING: u64 = 0x3cb_1000;
pub(crate) const INVALIDATE_CACHES: [u32; 7] = [0xc005_5800, 0x2884_0000, !0, 0xff, 0, 0, 0];

#[derive(Clone, Copy)]
pub(crate) struct Packet(pub [u32; 16]);

impl Packet {
    pub(crate) fn new(first_word: u32) -> Self {
        Self([0; 16]).words(0, &[first_word])
    }

    pub(crate) fn barrier() -> Self {
        Self::new(BARRIER_AND | BARRIER)
    }

    pub(crate) fn pm4(client: &Client, commands: &[u32], flags: u32) -> Self {
        let buffer = client.buffer(PAGE, flags);
        buffer.set(0, commands);
        Self::new(1 << 16)
            .words(1, &[0xc002_3f00, 0, 0, commands.len() as u32 | 1 << 23, 10])
            .field(8, buffer.address)
    }

    pub(crate) fn words(mut self, first: usize, words: &[u32]) -> Self {
        self.0[first..][..words.len()].copy_from_slice(words);
        self
    }

    pub(crate) fn field(self, offset: usize, value: u64) -> Self {
        self.words(offset / 4, &halves(value))
    }

    pub(crate) fn fences(self, acquire: u32, release: u32) -> Self {
        self.words(0, &[self.0[0] & !0x1e00 | acquire << 9 | release << 11])
    }

    pub(crate) fn unordered(self) -> Self {
        self.words(0, &[self.0[0] & !BARRIER])
    }

    /// Where a vendor packet's commands are.
    pub(crate) fn commands(&self) -> u64 {
        u64::from(self.0[2]) | u64::from(self.0[3]) << 32
    }

    pub(crate) fn kernarg(&self) -> u64 {
        u64::from(self.0[10]) | u64::from(self.0[11]) << 32
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Signal(pub u64);

impl Signal {
    pub(crate) fn new(client: &Client, value: u32) -> Self {
        let buffer = client.buffer(PAGE, GTT);
        buffer.set(0, &[1, 0, value]);
        Self(buffer.address)
    }

    /// Gives it a mailbox, and returns the event.
    pub(crate) fn connect(self, client: &Client) -> u32 {
        let event = client.event(0);
        u64_at(self.0 + 16).store(client.event_page + 8 * u64::from(event), SeqCst);
        u32_at(self.0 + 24).store(event, SeqCst);
        event
    }

    pub(crate) fn value(self) -> u64 {
        u64_at(self.0 + 8).load(SeqCst)
    }

    pub(crate) fn store(self, value: u64) {
        u64_at(self.0 + 8).store(value, SeqCst);
    }

    #[track_caller]
    pub(crate) fn wait(self) {
        eventually(|| self.value() == 0);
    }
}

/// The buffers and arguments of a correct queue, for a test to corrupt.
pub(crate) struct Plan {
    pub arguments: CreateQueue,
    pub ring: Buffer,
    /// `amd_queue_t`.
    pub control: Buffer,
    pub eop: Buffer,
    pub save_area: Buffer,
    pub error_word: u64,
    pub error_event: u32,
}

impl Plan {
    pub(crate) fn new(client: &Client) -> Self {
        Self::with_save_area(client, [36_864, 63_508_480, SAVE_AREA_MAPPING as u32])
    }

    pub(crate) fn with_save_area(client: &Client, [stack, area, mapping]: [u32; 3]) -> Self {
        let [ring, control, eop, errors] = [(); 4].map(|()| client.buffer(PAGE, GTT));
        (0..SLOTS).for_each(|slot| ring.set(16 * slot, &[1]));
        control.set(16, &[0x1_0000, 0x2_0000, 103, 0x1f]);
        control.set(34, &[0x80]);
        control.set(45, &[0x2]);
        let save_area = client.buffer(mapping.into(), GTT);
        let error_event = client.event(0);
        save_area.set(6, &halves(errors.address));
        save_area.set(8, &[error_event]);
        let arguments = CreateQueue {
            ring_base_address: ring.address,
            ring_size: PAGE as u32,
            write_pointer_address: control.address + 56,
            read_pointer_address: control.address + 128,
            gpu_id: client.ids[0],
            queue_type: 2,
            queue_percentage: 100,
            queue_priority: 7,
            eop_buffer_address: eop.address,
            eop_buffer_size: PAGE,
            ctx_save_restore_address: save_area.address,
            ctx_save_restore_size: area,
            ctl_stack_size: stack,
            ..Default::default()
        };
        Self {
            arguments,
            ring,
            control,
            eop,
            save_area,
            error_word: errors.address,
            error_event,
        }
    }

    pub(crate) fn create(mut self, client: &Client) -> Queue<'_> {
        self.arguments = client.ioctl(self.arguments).unwrap();
        Queue {
            client,
            doorbell: client.doorbell(&self.arguments),
            plan: self,
            next: Cell::new(0),
        }
    }
}

pub(crate) struct Queue<'a> {
    client: &'a Client,
    pub plan: Plan,
    doorbell: u64,
    next: Cell<u64>,
}

impl<'a> Queue<'a> {
    pub(crate) fn new(client: &'a Client) -> Self {
        Plan::new(client).create(client)
    }

    pub(crate) fn on_second_gpu(client: &'a Client) -> Self {
        let mut plan = Plan::new(client);
        plan.arguments.gpu_id = client.ids[1];
        plan.create(client)
    }

    pub(crate) fn read_index(&self) -> u64 {
        u64_at(self.plan.arguments.read_pointer_address).load(SeqCst)
    }

    pub(crate) fn write_slot(&self, index: u64, packet: Packet) {
        self.plan.ring.set(index % SLOTS * 16 + 1, &packet.0[1..]);
        self.plan.ring.set(index % SLOTS * 16, &packet.0[..1]);
    }

    pub(crate) fn set_write_index(&self, index: u64) {
        self.next.set(index);
        u64_at(self.plan.arguments.write_pointer_address).store(index, SeqCst);
    }

    pub(crate) fn ring(&self, value: u64) {
        u64_at(self.doorbell).store(value, SeqCst);
    }

    /// Publishes packets with one ring of the doorbell.
    pub(crate) fn submit(&self, packets: &[Packet]) {
        let end = self.next.get() + packets.len() as u64;
        eventually(|| end <= self.read_index() + SLOTS);
        (self.next.get()..)
            .zip(packets)
            .for_each(|(index, &packet)| self.write_slot(index, packet));
        self.set_write_index(end);
        self.ring(end - 1);
    }

    pub(crate) fn start(&self, packet: Packet) -> Signal {
        let signal = Signal::new(self.client, 1);
        self.submit(&[packet.field(56, signal.0)]);
        signal
    }

    #[track_caller]
    pub(crate) fn run(&self, packet: Packet) {
        self.start(packet).wait();
    }

    /// Holds the queue up until the returned signal is zeroed, with `behind` already fetched.
    pub(crate) fn block(&self, behind: &[Packet]) -> Signal {
        let [fetched, gate] = [(); 2].map(|()| Signal::new(self.client, 1));
        self.submit(
            &[
                &[
                    Packet::barrier().field(56, fetched.0),
                    Packet::barrier().field(8, gate.0),
                ],
                behind,
            ]
            .concat(),
        );
        fetched.wait();
        gate
    }

    pub(crate) fn set_percentage(&self, queue_percentage: u32) {
        let CreateQueue {
            ring_base_address,
            ring_size,
            queue_id,
            queue_priority,
            ..
        } = self.plan.arguments;
        self.client
            .ioctl(UpdateQueue {
                ring_base_address,
                queue_id,
                ring_size,
                queue_percentage,
                queue_priority,
            })
            .unwrap();
    }

    /// Waits for the queue's error event, and returns the error word.
    #[track_caller]
    pub(crate) fn error(&self) -> u64 {
        self.client.wait(self.plan.error_event, 60_000).unwrap();
        u64_at(self.plan.error_word).load(SeqCst)
    }
}

/// What holds the kernels named `gated_*` back.
pub(crate) struct Gate(pub Buffer);

impl Gate {
    pub(crate) fn new(client: &Client) -> Self {
        Self(client.buffer(PAGE, GTT))
    }

    #[track_caller]
    pub(crate) fn await_kernel(&self) {
        eventually(|| self.0.get(0) == 1);
    }

    pub(crate) fn open(&self) {
        self.0.set(1, &[1]);
    }
}
