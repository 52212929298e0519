//! HIP 7's lists of copies. They run in order, and those before a refused one are made.

use hip_rt::raw::prelude::*;
use hip_rt::raw::{Memcpy, Place};

use super::{in_array, in_bytes, unit};
use crate::abi::HipError;
use crate::abi::Position;
use crate::abi::transfers::{BatchCopy3d, BatchOperand, CopyAttributes, batch, memcpy_flags};
use crate::api::copy::Submission;
use crate::entry::export;
use crate::failure::{Result, failure, invalid_value};
use crate::foreign::{List, Out, check_flags, check_no_flags, choose};
use crate::state::handles::Handle;
use crate::state::streams::with_stream;

/// The flags that only say which engine should do the copy.
const HINTS: u32 = memcpy_flags::PREFER_OVERLAP | memcpy_flags::PREFER_COPY_ENGINE;

/// A source that the caller may reuse on return is only safe once its copy has finished.
fn submission(stream: Handle, source_order: i32) -> Result<Submission> {
    let choices = [
        (batch::READ_IN_STREAM, Submission::of(stream)),
        (batch::READ_DURING_CALL, Submission::finished(stream)),
        (batch::READ_ANY_TIME, Submission::of(stream)),
    ];
    choose(source_order, "hipMemcpySrcAccessOrder", &choices)
}

fn is_swap(flags: u32) -> Result<bool> {
    use memcpy_flags::{INDIRECT, SWAP};
    // A swap is never indirect.
    let is_swap = flags & SWAP != 0;
    check_flags(flags, HINTS | if is_swap { SWAP } else { INDIRECT })?;
    // ROCm has indirect copies only on gfx1250.
    match flags & INDIRECT {
        0 => Ok(is_swap),
        indirect => Err(failure!(
            NOT_SUPPORTED,
            "the flags {indirect:#x} ask for an indirect copy; pass the buffers' own addresses"
        )),
    }
}

fn swap(Submission(stream, completion): Submission, one: u64, other: u64, size: usize) -> Result {
    with_stream(stream, |stream| {
        // SAFETY: in HIP the caller leaves the memory alone until the swap has finished.
        Ok(unsafe { stream.swap_raw(one, other, size, completion) }?)
    })
}

/// Runs `batch`, which updates the index of its current copy. A failure writes that index to `failed_at`.
fn run(failed_at: Out<usize>, stream: Handle, batch: impl FnOnce(&mut usize) -> Result) -> Result {
    with_stream(stream, |_| Ok(()))
        .map_err(|f| f.recode(HipError::CONTEXT_IS_DESTROYED, HipError::INVALID_HANDLE))?;
    let mut index = usize::MAX;
    let result = batch(&mut index);
    failed_at.set_if_wanted(if result.is_ok() { usize::MAX } else { index });
    result
}

/// Each entry of `attributes` holds from the copy that `starts` names, until the next entry's.
#[export]
fn hipMemcpyBatchAsync(
    targets: List<u64>,
    sources: List<u64>,
    sizes: List<usize>,
    count: usize,
    attributes: List<CopyAttributes>,
    starts: List<usize>,
    attribute_count: usize,
    failed_at: Out<usize>,
    stream: Handle,
) -> Result {
    let batch = |index: &mut usize| {
        let (targets, sources, sizes) = (
            targets.at_least_one(count, "targets")?,
            sources.at_least_one(count, "sources")?,
            sizes.at_least_one(count, "sizes")?,
        );
        let attributes = attributes.or_empty(attribute_count, "attributes")?;
        let starts = starts.or_empty(attribute_count, "indices")?;
        let is_in_order = starts.first().is_none_or(|&first| first == 0)
            && starts.is_sorted_by(|earlier, later| earlier < later)
            && starts.last().is_none_or(|&last| last < count);
        if !is_in_order {
            return invalid_value!(
                "the attributes' indices must start at 0, rise, and stay below {count}"
            );
        }
        // All attributes are checked before the first copy is made.
        let ways = attributes.iter().zip(starts).map(|(given, &start)| {
            *index = start;
            Ok((
                submission(stream, given.source_order)?,
                is_swap(given.flags)?,
            ))
        });
        let ways = ways.collect::<Result<Vec<_>>>()?;
        (0..count).try_for_each(|at| {
            *index = at;
            let way = ways[..starts.partition_point(|&start| start <= at)].last();
            match way.copied().unwrap_or((Submission::of(stream), false)) {
                (submission, true) => swap(submission, targets[at], sources[at], sizes[at]),
                (submission, false) => {
                    submission.copy(&Memcpy::linear(targets[at], sources[at], sizes[at]))
                }
            }
        })
    };
    run(failed_at, stream, batch)
}

/// A pointer's rows have `row_length` elements of `unit` bytes, or else the copy's `width`.
fn place(operand: &BatchOperand, unit: usize, width: usize) -> Result<Place> {
    match (operand.kind, operand.words) {
        (batch::ARRAY, [array, x, y, z]) => in_array(array, Position { x, y, z }),
        (batch::POINTER, [address, row_length, rows, _]) => {
            let row_length = if row_length == 0 { width } else { row_length };
            Ok(Place::pitched(
                address as u64,
                row_length.saturating_mul(unit),
                rows,
            ))
        }
        (kind, _) => invalid_value!("{kind} is no hipMemcpy3DOperandType"),
    }
}

#[export]
fn hipMemcpy3DBatchAsync(
    count: usize,
    copies: List<BatchCopy3d>,
    failed_at: Out<usize>,
    flags: u64,
    stream: Handle,
) -> Result {
    let batch = |index: &mut usize| {
        check_no_flags(flags)?;
        (copies.at_least_one(count, "copies")?.iter().enumerate()).try_for_each(|(at, copy)| {
            *index = at;
            check_flags(copy.flags, HINTS)?;
            let ends = |unit| -> Result<_> {
                let end = |operand| place(operand, unit, copy.extent.width);
                Ok((end(&copy.target)?, end(&copy.source)?))
            };
            let unit = ends(1).and_then(|(target, source)| unit(&target, &source))?;
            let (target, source) = ends(unit)?;
            submission(stream, copy.source_order)?.copy(&Memcpy::new(
                target,
                source,
                in_bytes(copy.extent, unit),
            ))
        })
    };
    run(failed_at, stream, batch)
}
