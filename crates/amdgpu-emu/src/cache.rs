//! Decoded code.

use crate::Arch;

/// Decoded instructions by address: the GPU's instruction cache. Threads share it.
///
/// An instruction is fetched and decoded when a wave first reaches it. Later changes to its bytes
/// go unseen until [`invalidate`](Self::invalidate).
#[derive(Debug)]
pub struct CodeCache {
    arch: Arch,
}

impl CodeCache {
    /// An empty cache.
    pub fn new(arch: Arch) -> Self {
        Self { arch }
    }

    /// The instruction set that it decodes.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// Forgets all code. A group that is running notices at its next `run`.
    pub fn invalidate(&self) {}
}
