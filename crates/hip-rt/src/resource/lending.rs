//! The buffers that this thread has named to the [`Stream::using`](crate::Stream::using) calls that it is in.

use std::cell::RefCell;

/// The [`Use::key`](super::Use::key) of each.
type Keys = RefCell<Vec<usize>>;

thread_local!(static LENT: Keys = const { RefCell::new(Vec::new()) });

/// Runs `work` with more buffers lent.
pub(crate) fn lend<T>(keys: impl Iterator<Item = usize>, work: impl FnOnce() -> T) -> T {
    struct Restore(usize);
    impl Drop for Restore {
        fn drop(&mut self) {
            with_lent(|lent| lent.truncate(self.0));
        }
    }
    let _restore = Restore(with_lent(|lent| lent.len()));
    with_lent(|lent| lent.extend(keys));
    work()
}

pub(super) fn is_lent(key: usize) -> bool {
    with_lent(|lent| lent.contains(&key))
}

pub(crate) fn is_any_lent() -> bool {
    with_lent(|lent| !lent.is_empty())
}

/// A thread that is ending has lent nothing.
fn with_lent<T: Default>(work: impl FnOnce(&mut Vec<usize>) -> T) -> T {
    (LENT.try_with(|lent| work(&mut lent.borrow_mut()))).unwrap_or_default()
}
