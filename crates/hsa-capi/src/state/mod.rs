//! What lasts between calls. Each lock here but `System::turn` is a leaf: no other is taken under it, and no
//! callback runs.

pub(crate) mod agent;
pub(crate) mod copy;
pub(crate) mod host;
pub(crate) mod locks;
pub(crate) mod memory;
pub(crate) mod notes;
pub(crate) mod pool;
pub(crate) mod signal;
pub(crate) mod system;
pub(crate) mod watcher;

/// What a handle names. It is in the handle's top bits, so a stray word is refused and never followed.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Agent = 1,
    Pool,
    Cache,
    Isa,
    Wavefront,
    SignalGroup,
}

impl Kind {
    const fn tag(self) -> u64 {
        (0x4800 + self as u64) << 48
    }

    pub(crate) fn handle(self, number: u64) -> u64 {
        self.tag() | number
    }

    pub(crate) fn number(self, handle: u64) -> Option<u64> {
        Some(handle ^ self.tag()).filter(|number| number >> 48 == 0)
    }
}
