//! Memory that a graph copies or fills, and that the program may unregister or unmap and still replay it.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::Branch;
use crate::graph::work::Work;
use crate::memory::{Allocation, MemoryKind};

/// An address that the device of a branch may cease to reach, and what lay there.
#[derive(Clone, Copy)]
struct Loan {
    branch: usize,
    address: u64,
    allocation: Allocation,
}

#[derive(Default)]
pub(super) struct Loans {
    by_task: BTreeMap<usize, SmallVec<[Loan; 2]>>,
    /// One for each branch and allocation, however many tasks share it. `None` after a change.
    distinct: Option<Vec<Loan>>,
}

impl Loans {
    pub(super) fn note(&mut self, task: usize, work: &Work, branch: usize, branches: &[Branch]) {
        let allocator = branches[branch].device().allocator();
        let loan_at = |address| {
            let is_lent = |it: &Allocation| it.is_mapped || it.kind == MemoryKind::Registered;
            Some(Loan {
                branch,
                address,
                allocation: allocator.find(address).filter(is_lent)?,
            })
        };
        let loans = SmallVec::from_iter(work.addresses().filter_map(loan_at));
        if !loans.is_empty() {
            self.by_task.insert(task, loans);
        } else if self.by_task.remove(&task).is_none() {
            return;
        }
        self.distinct = None;
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.by_task.is_empty()
    }

    /// Whether all are reached as they were when they were noted.
    #[inline]
    pub(super) fn still_hold(&mut self, branches: &[Branch]) -> bool {
        let distinct = self.distinct.get_or_insert_with(|| {
            let mut all = Vec::from_iter(self.by_task.values().flatten().copied());
            all.sort_unstable_by_key(|it| (it.branch, it.allocation.address));
            all.dedup_by_key(|it| (it.branch, it.allocation));
            all
        });
        distinct.iter().all(|loan| {
            let (device, then) = (branches[loan.branch].device(), &loan.allocation);
            device.allocator().find(loan.address).as_ref() == Some(then)
                && device.memory().map_for_access(then).unwrap_or(false)
        })
    }
}
