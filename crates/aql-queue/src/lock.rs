//! The lock around a queue's producer side.
//!
//! A launch holds it for a few dozen stores. Rare upkeep holds it while allocating, and others then
//! sleep; nothing holds it while waiting for the GPU. Unlike a mutex it is released with a plain
//! store, which halves the atomic operations of a launch.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};

use crate::sync::atomic::{AtomicBool, Ordering};
use crate::sync::back_off;

/// Aligned so that it shares no cache line, nor pair of lines, with what waiters read.
#[repr(align(128))]
pub(crate) struct SpinLock<T> {
    locked: AtomicBool,
    value: UnsafeCell<T>,
    /// Shows loom each access to `value`.
    #[cfg(loom)]
    witness: loom::cell::UnsafeCell<()>,
}

// SAFETY: `locked` lets one thread at a time reach the value.
unsafe impl<T: Send> Sync for SpinLock<T> {}

impl<T> SpinLock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self {
            locked: AtomicBool::new(false),
            value: UnsafeCell::new(value),
            #[cfg(loom)]
            witness: loom::cell::UnsafeCell::new(()),
        }
    }

    #[inline]
    pub(crate) fn lock(&self) -> Guard<'_, T> {
        self.try_lock().unwrap_or_else(|| self.lock_contended())
    }

    #[inline]
    pub(crate) fn try_lock(&self) -> Option<Guard<'_, T>> {
        // Acquire: pairs with the store in `Guard::drop`.
        (self.locked)
            .compare_exchange(false, true, Ordering::Acquire, Ordering::Relaxed)
            .ok()?;
        #[cfg(loom)]
        self.witness.with_mut(|_| ());
        Some(Guard(self))
    }

    #[cold]
    fn lock_contended(&self) -> Guard<'_, T> {
        let mut round = 0u32;
        loop {
            // Relaxed: only a hint of when to try, which leaves the cache line shared meanwhile.
            if !self.locked.load(Ordering::Relaxed)
                && let Some(guard) = self.try_lock()
            {
                return guard;
            }
            back_off(round);
            round = round.saturating_add(1);
        }
    }
}

pub(crate) struct Guard<'a, T>(&'a SpinLock<T>);

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the guard holds the lock.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the guard holds the lock, and is borrowed mutably.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        #[cfg(loom)]
        self.0.witness.with_mut(|_| ());
        // Release: pairs with the exchange in `try_lock`.
        self.0.locked.store(false, Ordering::Release);
    }
}
