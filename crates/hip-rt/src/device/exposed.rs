//! The buffers whose addresses a Rust program has asked for.
//!
//! Such an address can reach a kernel as a plain number, alone or in a struct. A graph looks each word of
//! its arguments up here, and keeps alive what it finds.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use crate::base::Mutex;

/// The type of a buffer's state belongs to a higher layer.
type Buffer = dyn Any + Send + Sync;

/// Each buffer's size and state, by its address.
#[derive(Default)]
pub(crate) struct ExposedBuffers(Mutex<BTreeMap<u64, (usize, Weak<Buffer>)>>);

impl ExposedBuffers {
    pub(crate) fn insert(&self, address: u64, size: usize, buffer: Weak<Buffer>) {
        self.0.lock().insert(address, (size, buffer));
    }

    /// Leaves another buffer that has taken over the address.
    pub(crate) fn remove(&self, address: u64, buffer: &dyn Any) {
        let mut all = self.0.lock();
        if (all.get(&address)).is_some_and(|(_, known)| std::ptr::addr_eq(known.as_ptr(), buffer)) {
            all.remove(&address);
        }
    }

    /// The buffer that each of `addresses` lies in, if any.
    pub(crate) fn find(&self, addresses: impl Iterator<Item = u64>) -> Vec<Arc<Buffer>> {
        let all = self.0.lock();
        Vec::from_iter(addresses.filter_map(|address| {
            let (start, (size, buffer)) = all.range(..=address).next_back()?;
            (address - start < *size as u64).then(|| buffer.upgrade())?
        }))
    }
}
