//! A copy-engine queue.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;

use kfd_ioctl::uapi::CreateQueue;

use super::*;

pub(crate) struct Sdma<'a> {
    client: &'a Client,
    ring: Buffer,
    pointers: Buffer,
    doorbell: u64,
    written: Cell<u64>,
}

impl<'a> Sdma<'a> {
    /// With a ring of one page.
    pub(crate) fn new(client: &'a Client) -> Sys<Self> {
        let [ring, pointers] = [(); 2].map(|()| client.buffer(PAGE, GTT));
        let created = client.ioctl(CreateQueue {
            ring_base_address: ring.address,
            ring_size: PAGE as u32,
            write_pointer_address: pointers.address,
            read_pointer_address: pointers.address + 8,
            gpu_id: client.ids[0],
            queue_type: 1,
            queue_percentage: 100,
            ..Default::default()
        })?;
        Ok(Self {
            client,
            ring,
            pointers,
            doorbell: client.doorbell(&created),
            written: Cell::new(0),
        })
    }

    pub(crate) fn copy(from: u64, to: u64, bytes: u32) -> Vec<u32> {
        [&[1, bytes - 1, 0][..], &halves(from), &halves(to)].concat()
    }

    /// A packet whose header is followed by an address.
    pub(crate) fn packet(header: u32, address: u64, rest: &[u32]) -> Vec<u32> {
        [&[header][..], &halves(address), rest].concat()
    }

    /// Writes words and moves the write pointer, which it returns.
    pub(crate) fn write(&self, words: &[u32]) -> u64 {
        for &word in words {
            self.ring.set(self.written.get() % PAGE / 4, &[word]);
            self.written.set(self.written.get() + 4);
        }
        u64_at(self.pointers.address).store(self.written.get(), SeqCst);
        self.written.get()
    }

    pub(crate) fn ring(&self, value: u64) {
        u64_at(self.doorbell).store(value, SeqCst);
    }

    pub(crate) fn submit(&self, words: &[u32]) {
        self.ring(self.write(words));
    }

    #[track_caller]
    pub(crate) fn drain(&self) {
        eventually(|| u64_at(self.pointers.address + 8).load(SeqCst) == self.written.get());
    }

    #[track_caller]
    pub(crate) fn run(&self, words: &[u32]) {
        self.submit(words);
        self.drain();
    }

    /// One word, as the copy engine sees it.
    pub(crate) fn peek(&self, address: u64) -> u32 {
        let out = self.client.buffer(PAGE, GTT);
        self.run(&Self::copy(address, out.address, 4));
        out.get(0)
    }
}
