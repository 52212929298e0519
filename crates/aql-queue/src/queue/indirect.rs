//! Submitting indirect buffers in the place of their packets.

use kfd_ioctl::GpuAddress;

use super::{Needs, Queue};
use crate::packet::Packet;
use crate::pm4::Commands;
use crate::{InstalledScratch, Marker, Packets, Result, SequenceNumber};

impl Queue {
    /// The scratch memory that the firmware is sure to have at the queue's next packet, if that is enough
    /// for all of `packets`. Only an AQL dispatch makes it take any, and a loan makes it give that up.
    #[inline]
    pub fn installed_scratch(&self, packets: &Packets) -> Option<InstalledScratch> {
        let needed = packets.scratch_per_wave();
        if needed == 0 || !self.hardware.is_healthy() {
            return None;
        }
        let known = self.producer.lock().installed_scratch;
        let installed = known.or_else(|| {
            let mut producer = self.lock_and_reap();
            // With the kept memory installed and no loan to come, no submitted packet can stall.
            if producer.loans_from.is_none() {
                producer.installed_scratch = self.hardware.installed_scratch();
            }
            producer.installed_scratch
        });
        installed.filter(|it| u64::from(it.per_wave) >= needed)
    }

    /// As [`submit_packets`](Self::submit_packets), with one packet for each buffer of `commands`, whose
    /// copy lies at `address`. A buffer whose scratch memory the queue has since given up goes as its packets.
    ///
    /// # Safety
    ///
    /// As for `submit_packets`, whose promises hold for the copy too. `commands` are up to date with
    /// `packets` and this queue.
    #[inline]
    pub unsafe fn submit_commands(
        &self,
        (packets, commands, address): (&Packets, &Commands, GpuAddress),
        code_version: u64,
        tells_end: bool,
        record: impl Fn(SequenceNumber),
    ) -> Result<Option<Marker>> {
        let (pieces, mut end) = (commands.pieces(), None);
        let needs = Needs {
            code_version,
            ..Needs::default()
        };
        for (index, piece) in pieces.iter().enumerate() {
            let tells_end = tells_end && index + 1 == pieces.len();
            if let Some(words) = &piece.words {
                let producer = &mut *self.reserve(needs)?.producer;
                if piece.scratch.is_none() || piece.scratch == producer.installed_scratch {
                    let start = address + size_of::<u32>() as u64 * words.start as u64;
                    let packet = Packet::run_dispatches(start, words.len() as u32);
                    end = self.push_last(producer, packet, tells_end);
                    record(producer.ring.sequence_number());
                    continue;
                }
            }
            let own = (packets, piece.packets.clone());
            // SAFETY: the caller's promises are the same.
            end = unsafe { self.submit_some(own, code_version, tells_end, &record) }?;
        }
        Ok(end)
    }
}
