//! The standard library's primitives, or loom's when it checks this crate.

#[cfg(loom)]
pub(crate) use loom::sync::{Arc, Condvar, Mutex, MutexGuard, atomic};
#[cfg(not(loom))]
pub(crate) use std::sync::{Arc, Condvar, Mutex, MutexGuard, atomic};

/// Nothing here panics with its data half changed, so poison carries no news.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Lets others run, less eagerly with each `round`.
#[cfg(not(loom))]
pub(crate) fn back_off(round: u32) {
    match round {
        0..200 => std::hint::spin_loop(),
        200..250 => std::thread::yield_now(),
        _ => std::thread::sleep(std::time::Duration::from_micros(50)),
    }
}

#[cfg(loom)]
pub(crate) fn back_off(_round: u32) {
    loom::thread::yield_now();
}
