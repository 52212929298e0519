//! Clusters of blocks. Only gfx1250 has them, so here each block is one by itself.

use super::function::find_function;
use crate::abi::function_attribute::*;
use crate::abi::launches::KernelConfig;
use crate::abi::{Dim3, HipError};
use crate::entry::export;
use crate::failure::{Failure, Result, failure, invalid_value};
use crate::foreign::{Out, required};

pub(super) const ONE_BLOCK: Dim3 = Dim3 { x: 1, y: 1, z: 1 };

pub(super) fn check_cluster(Dim3 { x, y, z }: Dim3) -> Result {
    match (x, y, z) {
        (1, 1, 1) => Ok(()),
        _ => Err(failure!(
            INVALID_CONFIGURATION,
            "the GPU has no clusters of ({x}, {y}, {z}) blocks; ask for (1, 1, 1)"
        )),
    }
}

fn no_clusters() -> Failure {
    Failure::new(
        HipError::INVALID_CLUSTER_SIZE,
        format_args!("the GPU has no clusters of blocks"),
    )
}

/// Takes the values of a kernel's attribute that a cluster of one block meets. None of them has an effect.
pub(super) fn check_attribute(which: i32, value: i32) -> Result {
    match (which, value) {
        (CLUSTER_MUST_BE_SET..=LARGE_CLUSTERS_ALLOWED, 0 | 1) | (CLUSTER_POLICY, 0..=2) => Ok(()),
        (CLUSTER_WIDTH..=CLUSTER_DEPTH, 2..) => Err(no_clusters()),
        _ => invalid_value!("attribute {which} cannot be set to {value}"),
    }
}

/// As in ROCm, a GPU with no clusters refuses every size.
#[export]
fn hipOccupancyMaxActiveClusters(
    count: Out<i32>,
    function: usize,
    config: Option<&KernelConfig>,
) -> Result {
    find_function(function)?;
    required(config, "the configuration")?;
    count.set(0).and(Err(no_clusters()))
}

/// As in ROCm, the size 0 is no error for a launch whose LDS does not fit.
#[export]
fn hipOccupancyMaxPotentialClusterSize(
    size: Out<i32>,
    function: usize,
    config: Option<&KernelConfig>,
) -> Result {
    size.set(0)?;
    let (function, config) = (
        find_function(function)?,
        required(config, "the configuration")?,
    );
    let lds = config
        .dynamic_lds
        .saturating_add(function.attributes().static_lds as usize);
    match lds > function.device().properties().lds_size as usize {
        true => Ok(()),
        false => Err(no_clusters()),
    }
}
