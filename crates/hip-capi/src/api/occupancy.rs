//! How many blocks of a kernel a compute unit holds.

use std::num::NonZero;

use hip_rt::Function;

use super::function::find_function;
use crate::entry::export;
use crate::failure::{Result, invalid_value};
use crate::foreign::{Out, check_flags, int};

/// `hipOccupancyDisableCachingOverride`, which concerns a cache that AMD's GPUs do not have.
const KNOWN_FLAGS: u32 = 1;

fn blocks(count: Out<i32>, function: &Function, block_size: i32, lds: usize) -> Result {
    let Ok(block_size @ 1..) = u32::try_from(block_size) else {
        return invalid_value!("a block cannot have {block_size} work-items");
    };
    count.set(int(function.blocks_per_unit(block_size, lds)))
}

/// A limit that is not positive means none.
fn best(grid: Out<i32>, block: Out<i32>, function: &Function, lds: usize, limit: i32) -> Result {
    let (grid, block) = (grid.required()?, block.required()?);
    let limit = if limit > 0 {
        limit.cast_unsigned()
    } else {
        u32::MAX
    };
    let size = function.best_block_size(limit, lds).unwrap_or(0);
    grid.write(int(function.resident_blocks(size, lds)));
    block.set(int(size))
}

#[export]
fn hipOccupancyAvailableDynamicSMemPerBlock(
    bytes: Out<usize>,
    function: usize,
    blocks: i32,
    block_size: i32,
) -> Result {
    let (bytes, function) = (bytes.required()?, find_function(function)?);
    let counts = u32::try_from(blocks)
        .ok()
        .zip(u32::try_from(block_size).ok().and_then(NonZero::new));
    // As in ROCm, more blocks than a compute unit can hold count as all that it can.
    let spare = |(blocks, size): (u32, NonZero<u32>)| {
        let most = function.blocks_per_unit(size.get(), 0);
        function.spare_lds(blocks.min(most), size.get())
    };
    match counts.and_then(spare) {
        Some(spare) => bytes.set(spare as usize),
        None => {
            invalid_value!("a compute unit cannot hold {blocks} blocks of {block_size} work-items")
        }
    }
}

fn module_function(handle: usize) -> Result<Function> {
    match handle {
        0 => invalid_value!("the function is null"),
        _ => find_function(handle),
    }
}

/// Each question has a form for registered kernels and one for a module's, with and without flags.
macro_rules! occupancy {
    ($($plain:ident $($with_flags:ident)?: $find:ident, $answer:ident $parameters:tt;)*) => {$(
        occupancy!(@one $plain $find $answer $parameters);
        $(occupancy!(@one $with_flags $find $answer $parameters flags);)?
    )*};
    (@one $name:ident $find:ident $answer:ident ($($out:ident),* | $($input:ident: $type:ty),*) $($flags:ident)?) => {
        #[export]
        fn $name($($out: Out<i32>,)* function: usize, $($input: $type,)* $($flags: u32)?) -> Result {
            $(check_flags($flags, KNOWN_FLAGS)?;)?
            $answer($($out,)* &$find(function)?, $($input),*)
        }
    };
}

occupancy! {
    hipOccupancyMaxActiveBlocksPerMultiprocessor
    hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags:
        find_function, blocks (count | block_size: i32, lds: usize);
    hipModuleOccupancyMaxActiveBlocksPerMultiprocessor
    hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags:
        module_function, blocks (count | block_size: i32, lds: usize);
    hipOccupancyMaxPotentialBlockSize:
        find_function, best (grid, block | lds: usize, limit: i32);
    hipModuleOccupancyMaxPotentialBlockSize
    hipModuleOccupancyMaxPotentialBlockSizeWithFlags:
        module_function, best (grid, block | lds: usize, limit: i32);
}
