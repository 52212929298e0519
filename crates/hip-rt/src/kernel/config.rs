//! The shape of a launch.

use std::array::from_fn;

use easy_ext::ext;

/// A size in three dimensions. It converts from a number, a pair or a triple.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[doc(alias = "dim3")]
pub struct Dim3 {
    /// The width, along which neighbours share a wave.
    pub x: u32,
    /// The height.
    pub y: u32,
    /// The depth.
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
    ///
    /// A device runs such launches one after another, and their streams' priorities and masks do not apply.
    pub cooperative: bool,
    /// Whether the kernel may start before the stream's earlier kernels have finished.
    ///
    /// It still waits for events, host functions and copy engines. A kernel with scratch memory stays in
    /// order.
    pub any_order: bool,
    /// The work-items that the last block lacks, in each dimension.
    pub(crate) missing: [u32; 3],
    /// Whether a kernel that does not say whether it suits a partial block is given one.
    pub(crate) trusts_kernel: bool,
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
            any_order: false,
            missing: [0; 3],
            trusts_kernel: false,
        }
    }

    /// At least one work-item for each of `count` elements, in blocks of 256. The kernel must skip
    /// those past the end.
    #[inline]
    pub fn for_elements(count: usize) -> Self {
        const BLOCK: u32 = 256;
        // The launch refuses a grid that is too large, where a cast would run only part of it.
        let blocks = u32::try_from(count.div_ceil(BLOCK as usize)).unwrap_or(u32::MAX);
        Self::new(blocks.max(1), BLOCK)
    }

    /// Exactly `items` work-items, in blocks of `block`. The last block of each dimension may be
    /// smaller, which only kernels that were compiled with `-fno-offload-uniform-block` accept.
    ///
    /// `blockDim` is then smaller in that block too, so `blockIdx.x * blockDim.x` is not where the
    /// block starts. For a kernel that finds its element that way, use [`for_elements`](Self::for_elements).
    pub fn covering(items: impl Into<Dim3>, block: impl Into<Dim3>) -> Self {
        let (items, block) = (items.into().sides(), block.into());
        let sides = block.sides().map(|side| side.max(1));
        let [x, y, z] = from_fn(|at| items[at].div_ceil(sides[at]));
        Self {
            missing: from_fn(|at| (sides[at] - items[at] % sides[at]) % sides[at]),
            ..Self::new((x, y, z), block)
        }
    }

    /// Whether it is nothing but a grid of whole blocks.
    #[inline(always)]
    pub(super) fn is_plain(&self) -> bool {
        !self.cooperative && self.missing[0] | self.missing[1] | self.missing[2] == 0
    }

    /// The grid as the hardware and the kernel count it. The launch must have been checked.
    #[inline(always)]
    pub(super) fn shape(&self) -> [Side; 3] {
        let side = |blocks: u32, size: u32, missing: u32| match (blocks, missing) {
            (_, 0) => Side {
                whole_blocks: blocks,
                block: size,
                rest: 0,
            },
            // A grid that is smaller than a block is one smaller block.
            (1, _) => Side {
                whole_blocks: 1,
                block: size - missing,
                rest: 0,
            },
            _ => Side {
                whole_blocks: blocks - 1,
                block: size,
                rest: size - missing,
            },
        };
        [
            side(self.grid.x, self.block.x, self.missing[0]),
            side(self.grid.y, self.block.y, self.missing[1]),
            side(self.grid.z, self.block.z, self.missing[2]),
        ]
    }

    /// The same, with `bytes` of dynamic LDS.
    #[inline]
    #[must_use]
    pub fn with_dynamic_lds(mut self, bytes: usize) -> Self {
        self.dynamic_lds = bytes;
        self
    }

    /// The blocks of a grid, and the work-items of a block.
    pub(crate) fn counts(&self) -> (u64, u32) {
        let blocks = self.grid.sides().map(u64::from);
        let blocks = blocks.into_iter().fold(1, u64::saturating_mul);
        (blocks, self.block.sides().iter().product())
    }
}

/// The grids of `hipExtModuleLaunchKernel`.
#[ext(LaunchConfigExt)]
impl LaunchConfig {
    /// As [`covering`](LaunchConfig::covering), but only a kernel that is marked as uniform refuses a partial
    /// block. That is `hipExtModuleLaunchKernel`'s rule, on which libraries with older code objects rely.
    #[doc(alias = "hipExtModuleLaunchKernel")]
    pub fn covering_raw(items: impl Into<Dim3>, block: impl Into<Dim3>) -> Self {
        Self {
            trusts_kernel: true,
            ..Self::covering(items, block)
        }
    }
}

/// One dimension of a grid.
#[derive(Clone, Copy)]
pub(super) struct Side {
    pub(super) whole_blocks: u32,
    pub(super) block: u32,
    /// Work-items after the whole blocks.
    pub(super) rest: u32,
}

impl Side {
    #[inline(always)]
    pub(super) fn items(self) -> u32 {
        self.whole_blocks * self.block + self.rest
    }
}
