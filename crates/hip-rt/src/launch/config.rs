/// A size in three dimensions. It converts from a number, a pair or a triple.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Dim3 {
    pub x: u32,
    pub y: u32,
    pub z: u32,
}

impl From<u32> for Dim3 {
    #[inline]
    fn from(x: u32) -> Self {
        Self { x, y: 1, z: 1 }
    }
}

impl From<(u32, u32)> for Dim3 {
    #[inline]
    fn from((x, y): (u32, u32)) -> Self {
        Self { x, y, z: 1 }
    }
}

impl From<(u32, u32, u32)> for Dim3 {
    #[inline]
    fn from((x, y, z): (u32, u32, u32)) -> Self {
        Self { x, y, z }
    }
}

impl Dim3 {
    #[inline]
    pub(crate) fn sides(self) -> [u32; 3] {
        [self.x, self.y, self.z]
    }
}

impl std::fmt::Display for Dim3 {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "({}, {}, {})", self.x, self.y, self.z)
    }
}

/// The shape of a launch: what stands in `<<<grid, block, dynamic_lds>>>`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct LaunchConfig {
    /// Blocks in the grid.
    pub grid: Dim3,
    /// Work-items in each block.
    pub block: Dim3,
    /// Bytes of LDS (shared memory) for each block, beyond what the kernel declares.
    pub dynamic_lds: usize,
    /// Whether all blocks are resident at once, and may wait for each other with `grid.sync()`.
    pub cooperative: bool,
}

impl LaunchConfig {
    /// `grid` blocks of `block` work-items, with no dynamic LDS.
    #[inline]
    pub fn new(grid: impl Into<Dim3>, block: impl Into<Dim3>) -> Self {
        Self {
            grid: grid.into(),
            block: block.into(),
            dynamic_lds: 0,
            cooperative: false,
        }
    }

    /// The same, with `bytes` of dynamic LDS.
    #[inline]
    #[must_use]
    pub fn with_dynamic_lds(mut self, bytes: usize) -> Self {
        self.dynamic_lds = bytes;
        self
    }
}
