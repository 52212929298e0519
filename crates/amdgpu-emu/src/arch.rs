//! The instruction sets.

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Arch {
    /// CDNA 2: the MI200 series.
    Gfx90a,
}

impl Arch {
    /// The instruction set of an LLVM processor name, such as `gfx90a`.
    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Gfx90a].into_iter().find(|arch| arch.name() == name)
    }

    /// The LLVM processor name.
    pub fn name(self) -> &'static str {
        "gfx90a"
    }
}
