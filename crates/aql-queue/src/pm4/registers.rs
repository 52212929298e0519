//! The compute registers, and what a buffer has put in them so far.

use super::words;

// As `SET_SH_REG` numbers them. They are the same from gfx10.3 to gfx12.0.
const FIRST: usize = 0x200;
/// X, Y and Z, and then the same of `NUM_THREAD`.
pub(super) const START: usize = 0x204;
pub(super) const PGM: usize = 0x20c;
pub(super) const DISPATCH_SCRATCH_BASE: usize = 0x210;
pub(super) const PGM_RSRC1: usize = 0x212;
pub(super) const RESOURCE_LIMITS: usize = 0x215;
pub(super) const TMPRING_SIZE: usize = 0x218;
pub(super) const PGM_RSRC3: usize = 0x228;
pub(super) const USER_DATA: usize = 0x240;
pub(super) const USER_DATA_COUNT: usize = 16;

/// `None` for a register that may hold anything.
pub(super) struct Registers([Option<u32>; USER_DATA + USER_DATA_COUNT - FIRST]);

impl Registers {
    pub(super) fn unknown() -> Self {
        Self([None; _])
    }

    pub(super) fn forget(&mut self, register: usize) {
        self.0[register - FIRST] = None;
    }

    /// Adds the commands that give the registers from `first` these `values`, unless they have them.
    /// `written` gets each register that this writes, with the place of its value in `buffer`.
    #[inline]
    pub(super) fn set(
        &mut self,
        buffer: &mut Vec<u32>,
        (first, values): (usize, &[u32]),
        mut written: impl FnMut(usize, usize),
    ) {
        let known = &mut self.0[first - FIRST..][..values.len()];
        let mut next = 0;
        while next < values.len() {
            let differ = (next..values.len()).take_while(|&at| known[at] != Some(values[at]));
            let count = differ.count();
            if count > 0 {
                buffer.extend(words::set_registers(first + next, count));
            }
            for at in next..next + count {
                written(first + at, buffer.len());
                buffer.push(values[at]);
                known[at] = Some(values[at]);
            }
            next += count + 1;
        }
    }
}
