//! Stands in for the GPU's memory and the driver while loom checks the code above them.

use std::collections::HashMap;
use std::ptr::NonNull;

use kfd_ioctl::GpuAddress;
use loom::cell::UnsafeCell;

use crate::host_stores::Owed;
use crate::packet::Packet;
use crate::scratch_demand::ScratchDemand;
use crate::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering};
use crate::sync::{Condvar, Mutex, lock};
use crate::{Error, Result};

/// Small enough for a few packets to wrap and fill both rings. Kernels that take arguments fill
/// theirs first.
pub(crate) const SLOTS: u64 = 12;
pub(crate) const RANGE_COMMANDS: usize = 1;
pub(crate) const KERNARG_BYTES: u64 = 256;
pub(crate) const KERNARG_LINE: u64 = 64;

/// What the host and the command processor share. Plain data is in loom's cells, which report
/// any access that the atomics do not order.
pub(crate) struct Shared {
    pub(crate) headers: [AtomicU64; SLOTS as usize],
    pub(crate) bodies: [UnsafeCell<Packet>; SLOTS as usize],
    pub(crate) write_index: AtomicU64,
    pub(crate) read_index: AtomicU64,
    /// One more than was rung.
    doorbell: Mutex<u64>,
    rung: Condvar,
    pub(crate) kernarg: [UnsafeCell<u64>; KERNARG_BYTES as usize / 64],
    pub(crate) faulted: AtomicBool,
    /// Only a directory, and so outside loom's view.
    signals: std::sync::Mutex<HashMap<u64, std::sync::Arc<AtomicI64>>>,
    owed: Owed,
    event: Mutex<bool>,
    event_set: Condvar,
}

// SAFETY: loom itself checks every access to the cells.
unsafe impl Sync for Shared {}

impl Shared {
    /// The kernarg ring's address. Tests reach it only through [`Self::arguments`].
    const KERNARG_ADDRESS: usize = 0x1000;

    pub(crate) fn new() -> std::sync::Arc<Self> {
        std::sync::Arc::new(Self {
            headers: std::array::from_fn(|_| AtomicU64::new(Packet::EMPTY_HEADER)),
            bodies: std::array::from_fn(|_| UnsafeCell::new(Packet([0; 8]))),
            write_index: AtomicU64::new(0),
            read_index: AtomicU64::new(0),
            doorbell: Mutex::new(0),
            rung: Condvar::new(),
            kernarg: std::array::from_fn(|_| UnsafeCell::new(0)),
            faulted: AtomicBool::new(false),
            signals: std::sync::Mutex::default(),
            owed: Owed::new(),
            event: Mutex::new(false),
            event_set: Condvar::new(),
        })
    }

    pub(crate) fn arguments(&self, address: usize) -> &UnsafeCell<u64> {
        &self.kernarg[(address - Self::KERNARG_ADDRESS) / 64]
    }

    pub(crate) fn await_doorbell(&self, packet: u64) {
        let mut rung = lock(&self.doorbell);
        while *rung <= packet {
            rung = self.rung.wait(rung).unwrap();
        }
    }

    pub(crate) fn signal(&self, handle: u64) -> std::sync::Arc<AtomicI64> {
        self.signals.lock().unwrap()[&handle].clone()
    }

    /// Decrements a signal and interrupts.
    pub(crate) fn complete(&self, handle: u64) {
        assert_eq!(self.signal(handle).fetch_sub(1, Ordering::Release), 1);
        self.interrupt();
    }

    pub(crate) fn interrupt(&self) {
        *lock(&self.event) = true;
        self.event_set.notify_all();
    }
}

pub(crate) struct Hardware(pub(crate) std::sync::Arc<Shared>);

impl Hardware {
    pub(crate) fn descriptor_address(&self) -> u64 {
        0
    }

    pub(crate) unsafe fn write_body(&self, slot: usize, packet: &Packet) {
        // SAFETY: loom reports it if anyone else may be using the cell.
        self.0.bodies[slot].with_mut(|body| unsafe { *body = *packet });
    }

    pub(crate) fn lock_slot_reuse(&self) -> impl Sized {}

    pub(crate) fn header(&self, slot: usize) -> &AtomicU64 {
        &self.0.headers[slot]
    }

    pub(crate) fn write_index(&self) -> &AtomicU64 {
        &self.0.write_index
    }

    pub(crate) fn read_index(&self) -> &AtomicU64 {
        &self.0.read_index
    }

    pub(crate) fn ring_doorbell(&self, last_packet: u64) {
        let before = std::mem::replace(&mut *lock(&self.0.doorbell), last_packet + 1);
        assert!(before <= last_packet, "doorbell values only grow");
        self.0.rung.notify_one();
    }

    pub(crate) fn kernarg(&self, offset: usize) -> NonNull<u8> {
        NonNull::without_provenance((Shared::KERNARG_ADDRESS + offset).try_into().unwrap())
    }

    pub(crate) fn flush_kernarg(&self) {}

    pub(crate) fn owed(&self) -> &Owed {
        &self.0.owed
    }

    pub(crate) fn flush_host_stores(&self) {}

    pub(crate) fn prefetch(&self, _header: &AtomicU64, _kernarg: *const u8) {}

    pub(crate) unsafe fn invalidate_code(
        &self,
        _seen: u64,
        wanted: u64,
        _place: Option<usize>,
    ) -> (Packet, u64) {
        (
            Packet::run_pm4(GpuAddress::NULL, 0, GpuAddress::NULL),
            wanted,
        )
    }

    pub(crate) fn new_signal(&self, interrupts: bool) -> Result<SignalMemory> {
        let value = std::sync::Arc::new(AtomicI64::new(0));
        let end_time = AtomicU64::new(0);
        let mut signals = self.0.signals.lock().unwrap();
        let handle = signals.len() as u64 + 1;
        signals.insert(handle, value.clone());
        Ok(SignalMemory {
            handle,
            value,
            end_time,
            interrupts,
        })
    }

    pub(crate) fn provide_scratch(&self, demand: &ScratchDemand) -> Result<Option<u64>> {
        Ok(Some(demand.per_wave))
    }

    pub(crate) fn end_loans(&self) {}

    pub(crate) fn is_healthy(&self) -> bool {
        true
    }

    pub(crate) fn check(&self) -> Result<()> {
        Ok(())
    }

    pub(crate) fn recoveries(&self) -> u64 {
        0
    }

    pub(crate) fn check_since(&self, _: u64) -> Result<()> {
        Ok(())
    }

    pub(crate) fn poll_faults(&self) -> Result<()> {
        Ok(())
    }

    pub(crate) fn spin_until(&self, _done: impl Fn() -> bool) -> bool {
        false
    }

    pub(crate) fn spin(&self, _done: impl Fn() -> bool, _yields: bool) -> Result<()> {
        unreachable!("no test here spins")
    }

    pub(crate) fn nap(&self, _start: std::time::Instant) -> Result<()> {
        unreachable!("every marker interrupts here")
    }

    pub(crate) fn wake(&self) {
        self.0.interrupt();
    }

    /// The event of Linux 6.1, which its first waiter clears. It has no time limit here, so a
    /// lost wake-up is a deadlock.
    pub(crate) fn sleep(&self) -> Result<()> {
        let mut set = lock(&self.0.event);
        loop {
            if self.0.faulted.load(Ordering::Relaxed) {
                return Err(Error::Forked);
            }
            if std::mem::take(&mut *set) {
                return Ok(());
            }
            set = self.0.event_set.wait(set).unwrap();
        }
    }
}

pub(crate) struct SignalMemory {
    handle: u64,
    value: std::sync::Arc<AtomicI64>,
    end_time: AtomicU64,
    interrupts: bool,
}

impl SignalMemory {
    pub(crate) fn interrupts(&self) -> bool {
        self.interrupts
    }

    pub(crate) fn address(&self) -> GpuAddress {
        GpuAddress(self.handle)
    }

    pub(crate) fn value(&self) -> &AtomicI64 {
        &self.value
    }

    pub(crate) fn end_time(&self) -> &AtomicU64 {
        &self.end_time
    }
}
