//! The fast way to execute: each basic block is lowered once to steps that have no operand to decode.
//!
//! A block is lowered for one [`Setting`], so the registers' places, their limits and the modes are
//! known by then. A step works in place on the wave's registers, with a few temporaries after them.
//! What has no steps of its own, or meets a rare case, goes to the interpreter in [`exec`](crate::exec),
//! which is also the reference that the steps are tested against.
//!
//! No code is generated. The interpreter keeps images, scratch, swizzled buffers, atomics, sparse and 4 by 4 matrices,
//! rounding modes other than the default, and x86 hosts with no AVX2.

mod addresses;
mod block;
mod constants;
mod control;
mod global;
mod handler;
mod lanes;
mod lds;
mod matrix;
mod pages;
mod rows;
mod run;
mod scalar;
mod sites;
mod step;
mod transfer;

pub(crate) use block::{Block, Setting};
pub(crate) use handler::{each_lane, each_lane_widened, each_pair};
pub(crate) use pages::LentPages;
pub(crate) use run::run;
pub(crate) use scalar::compute_scalar;
pub(crate) use step::{Handler, Next, Step, handlers};

/// How many temporary rows follow a wave's registers: two for each source, and four for a result.
pub(crate) const TEMPORARIES: usize = 10;
