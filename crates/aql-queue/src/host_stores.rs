//! What a GPU's queues owe the host, which may store to any memory once it has seen work finish.
//!
//! ROCm ends every wait with a barrier that acquires at system scope, and so leaves no old line in the L2 cache
//! that all queues share. Our barrier markers do the same. A marker that a kernel carries acquires too early, so
//! once the host has seen it reached, the next dispatch of every queue acquires.
//!
//! Stores through the BAR can also wait in the host data path. ROCm flushes that only together with kernel
//! arguments in device memory. In a process that [expects such stores](expect_stores_through_bar), each queue's
//! first dispatch after any marker flushes it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crossbeam_utils::CachePadded;

/// Relaxed: it matters only to calls that the program has ordered after the store.
static EXPECTS_STORES_THROUGH_BAR: AtomicBool = AtomicBool::new(false);

const ONE_ACQUIRE: u64 = 1;
const ONE_FLUSH: u64 = 1 << 32;

/// Says that the process may store to device memory by itself from now on. Follow it with
/// `Health::owe_flush` for each GPU that has queues already.
pub fn expect_stores_through_bar() {
    EXPECTS_STORES_THROUGH_BAR.store(true, Ordering::Relaxed);
}

fn expects_stores() -> bool {
    EXPECTS_STORES_THROUGH_BAR.load(Ordering::Relaxed)
}

/// How many acquires and flushes were ever owed. One word holds both, so that a warm launch makes one comparison.
///
/// Relaxed throughout: a count grows before its queue's `finished` is released, and the program orders its
/// stores and its launch after the wait that acquired that.
pub(crate) struct Owed(CachePadded<AtomicU64>);

/// The value of [`Owed`] that one queue has caught up with.
#[derive(Default)]
pub(crate) struct Paid(u64);

impl Owed {
    /// A new queue owes a flush, since stores can come before any work.
    pub(crate) const fn new() -> Self {
        Self(CachePadded::new(AtomicU64::new(ONE_FLUSH)))
    }

    #[inline(always)]
    pub(crate) fn is_settled(&self, paid: &Paid) -> bool {
        self.0.load(Ordering::Relaxed) == paid.0
    }

    pub(crate) fn add_flush(&self) {
        self.0.fetch_add(ONE_FLUSH, Ordering::Relaxed);
    }

    /// The host has seen a marker of the queue that has `paid`.
    #[inline]
    pub(crate) fn note_marker(&self, is_on_kernel: bool, paid: &mut Paid) {
        if is_on_kernel {
            self.0.fetch_add(ONE_ACQUIRE, Ordering::Relaxed);
            // That queue has had its own acquire pending since it submitted the kernel.
            paid.0 = paid.0.wrapping_add(ONE_ACQUIRE);
        }
        if expects_stores() {
            self.add_flush();
        }
    }

    /// Calls `flush` if one is owed, and returns whether an acquire is.
    #[inline]
    pub(crate) fn settle(&self, paid: &mut Paid, flush: impl FnOnce()) -> bool {
        let now = self.0.load(Ordering::Relaxed);
        let due = now.wrapping_sub(std::mem::replace(&mut paid.0, now));
        if due >= ONE_FLUSH && expects_stores() {
            flush();
        }
        !due.is_multiple_of(ONE_FLUSH)
    }
}
