//! HIP 7's lists of copies. They run in order, and those before a refused one are made.

use hip_rt::raw::Completion;
use hip_rt::{Memcpy, Place};

use super::{in_array, in_bytes, unit};
use crate::abi::transfers::{BatchCopy3d, BatchOperand, CopyAttributes, batch};
use crate::abi::{HipError, Position};
use crate::api::copy::Turn;
use crate::call::{Result, call, failure};
use crate::foreign::{List, Out, check_no_flags};
use crate::handles::Handle;

/// A source that the caller may reuse on return is only safe once its copy has finished.
fn turn(stream: Handle, source_order: i32) -> Result<Turn> {
    match source_order {
        batch::READ_IN_STREAM | batch::READ_ANY_TIME => Ok(Turn::of(stream)),
        batch::READ_DURING_CALL => Ok(Turn(stream, Completion::Finished)),
        _ => Err(failure!(
            INVALID_VALUE,
            "{source_order} is no hipMemcpySrcAccessOrder"
        )),
    }
}

/// Runs a batch, which keeps the index of the copy that it is at, and reports that if it fails.
fn run(failed_at: Out<usize>, batch: impl FnOnce(&mut usize) -> Result) -> Result {
    let mut index = usize::MAX;
    let result = batch(&mut index);
    failed_at.set_if_wanted(if result.is_ok() { usize::MAX } else { index });
    result
}

/// Each entry of `attributes` holds from the copy that `starts` names, until the next entry's.
#[unsafe(no_mangle)]
extern "C" fn hipMemcpyBatchAsync(
    targets: List<u64>,
    sources: List<u64>,
    sizes: List<usize>,
    count: usize,
    attributes: List<CopyAttributes>,
    starts: List<usize>,
    attribute_count: usize,
    failed_at: Out<usize>,
    stream: Handle,
) -> HipError {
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
            return Err(failure!(
                INVALID_VALUE,
                "the attributes' indices must start at 0, rise, and stay below {count}"
            ));
        }
        (0..count).try_for_each(|at| {
            *index = at;
            let applied = attributes[..starts.partition_point(|&start| start <= at)].last();
            let order = applied.map_or(batch::READ_IN_STREAM, |applied| applied.source_order);
            turn(stream, order)?.copy(&Memcpy::linear(targets[at], sources[at], sizes[at]))
        })
    };
    call("hipMemcpyBatchAsync", || run(failed_at, batch))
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
        (kind, _) => Err(failure!(
            INVALID_VALUE,
            "{kind} is no hipMemcpy3DOperandType"
        )),
    }
}

#[unsafe(no_mangle)]
extern "C" fn hipMemcpy3DBatchAsync(
    count: usize,
    copies: List<BatchCopy3d>,
    failed_at: Out<usize>,
    flags: u64,
    stream: Handle,
) -> HipError {
    let batch = |index: &mut usize| {
        check_no_flags(flags)?;
        (copies.at_least_one(count, "copies")?.iter().enumerate()).try_for_each(|(at, copy)| {
            *index = at;
            let ends = |unit| -> Result<_> {
                let end = |operand| place(operand, unit, copy.extent.width);
                Ok((end(&copy.target)?, end(&copy.source)?))
            };
            let unit = ends(1).and_then(|(target, source)| unit(&target, &source))?;
            let (target, source) = ends(unit)?;
            turn(stream, copy.source_order)?.copy(&Memcpy::new(
                target,
                source,
                in_bytes(copy.extent, unit),
            ))
        })
    };
    call("hipMemcpy3DBatchAsync", || run(failed_at, batch))
}
