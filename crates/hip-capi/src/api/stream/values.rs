//! Streams and graphs that write words in memory, and wait for them.

use hip_rt::raw::prelude::*;
use hip_rt::raw::{Action, Comparison, ValueOperation};
use hip_rt::{Stream, Work};

use crate::abi::graphs::BatchNodeParameters;
use crate::abi::launches::memory_operation::*;
use crate::abi::launches::{MemoryOperation, wait_value_flags, write_value_flags};
use crate::api::context::context_of;
use crate::entry::export;
use crate::failure::{Result, failure, invalid_value};
use crate::foreign::{LentList, List, check_flags, choose, int, required};
use crate::state::handles::Handle;
use crate::state::process::process;
use crate::state::release::release;
use crate::state::streams::with_stream;

/// The most operations in a batch, by HIP's documentation.
const MAX_BATCH: u32 = 256;

/// What a node was made of.
struct Batch {
    context: u64,
    operations: LentList<MemoryOperation>,
}

/// The device address of the word of `size` bytes at `address`.
fn locate(address: u64, size: u64) -> Result<u64> {
    let found = process()?.runtime.allocation_at(address)?;
    found
        .map(|allocation| (allocation.offset_of(address), allocation))
        .filter(|(offset, allocation)| {
            offset + size <= allocation.size && address.is_multiple_of(size)
        })
        .map(|(offset, allocation)| allocation.device_address.0 + offset)
        .ok_or_else(|| {
            failure!(
                INVALID_VALUE,
                "{address:#x} is not an aligned word of {size} bytes in memory that HIP knows"
            )
        })
}

fn comparison(flags: u32) -> Result<Comparison> {
    let choices = [
        (wait_value_flags::AT_LEAST, Comparison::AtLeast),
        (wait_value_flags::EQUAL, Comparison::Equal),
        (wait_value_flags::AND, Comparison::AnySet),
        (wait_value_flags::NOR, Comparison::AnyClear),
    ];
    choose(flags, "comparison", &choices)
}

#[derive(Clone, Copy)]
enum Change {
    Store,
    Increment,
    Decrement,
}

fn change(flags: u32) -> Result<Change> {
    if !release().write_value_has_flags {
        return Ok(Change::Store);
    }
    let choices = [
        (write_value_flags::DEFAULT, Change::Store),
        (write_value_flags::INCREMENT, Change::Increment),
        (write_value_flags::DECREMENT, Change::Decrement),
    ];
    choose(flags, "way to write a value", &choices)
}

/// Only a wait uses the `mask`.
fn convert(entry: &MemoryOperation, mask: u64) -> Result<ValueOperation> {
    let &MemoryOperation {
        operation,
        address,
        value: [low, high],
        flags,
        ..
    } = entry;
    macro_rules! of_word {
        ($word:ty, $value:expr) => {{
            let (address, value) = (locate(address, size_of::<$word>() as u64)?, $value);
            match operation {
                WAIT_32 | WAIT_64 => {
                    ValueOperation::wait(address, comparison(flags)?, value, mask as $word)
                }
                _ => match change(flags)? {
                    Change::Store => ValueOperation::write(address, value),
                    Change::Increment => ValueOperation::add(address, value),
                    Change::Decrement => ValueOperation::add(address, value.wrapping_neg()),
                },
            }
        }};
    }
    match operation {
        WAIT_32 | WRITE_32 => Ok(of_word!(u32, low)),
        WAIT_64 | WRITE_64 => Ok(of_word!(u64, u64::from(low) | u64::from(high) << 32)),
        _ => invalid_value!("operation {operation} is neither a wait nor a write"),
    }
}

/// All operations are checked before any is submitted.
fn work_of(list: &[MemoryOperation], mask: u64) -> Result<Work> {
    let operations = list.iter().map(|entry| convert(entry, mask));
    Ok(Action::Value(operations.collect::<Result<_>>()?).into())
}

fn as_node(work: Work, context: u64, list: &[MemoryOperation]) -> Work {
    let operations = LentList::new(list);
    work.with_note(Batch {
        context,
        operations,
    })
}

fn submit(stream: &Stream, list: &[MemoryOperation], mask: u64) -> Result {
    let mut work = work_of(list, mask)?;
    // A batch's struct has no mask.
    if mask == u64::MAX && stream.is_capturing() {
        work = as_node(work, context_of(int(stream.device().ordinal()))?.0, list);
    }
    // SAFETY: each word is in an allocation, and freeing that waits for the stream.
    Ok(unsafe { stream.perform(&work) }?)
}

macro_rules! for_words {
    ($($word:ty: $write:ident = $write_code:ident, $wait:ident = $wait_code:ident;)*) => {$(
        #[export]
        fn $write(stream: Handle, address: u64, value: $word, flags: u32) -> Result {
            let entry = MemoryOperation::new($write_code, address, value.into(), flags);
            with_stream(stream, |stream| submit(stream, &[entry], u64::MAX))
        }

        #[export]
        fn $wait(stream: Handle, address: u64, value: $word, flags: u32, mask: $word) -> Result {
            let entry = MemoryOperation::new($wait_code, address, value.into(), flags);
            with_stream(stream, |stream| submit(stream, &[entry], !u64::from(!mask)))
        }
    )*};
}

for_words! {
    u32: hipStreamWriteValue32 = WRITE_32, hipStreamWaitValue32 = WAIT_32;
    u64: hipStreamWriteValue64 = WRITE_64, hipStreamWaitValue64 = WAIT_64;
}

fn read_batch(list: &List<MemoryOperation>, count: u32, flags: u32) -> Result<&[MemoryOperation]> {
    check_flags(flags, 0)?;
    if list.is_null() || !(1..=MAX_BATCH).contains(&count) {
        return invalid_value!("give a list of 1 to {MAX_BATCH} operations");
    }
    list.get(count as usize, "operations")
}

#[export]
fn hipStreamBatchMemOp(
    stream: Handle,
    count: u32,
    list: List<MemoryOperation>,
    flags: u32,
) -> Result {
    let list = read_batch(&list, count, flags)?;
    with_stream(stream, |stream| submit(stream, list, u64::MAX))
}

pub(crate) fn batch_work(parameters: Option<&BatchNodeParameters>) -> Result<Work> {
    let given = required(parameters, "the parameters")?;
    if given.context == 0 {
        return invalid_value!("the context is null");
    }
    // SAFETY: the list is the C caller's, and has `count` operations.
    let list = unsafe { List::of_member(given.operations) };
    let list = read_batch(&list, given.count, given.flags)?;
    Ok(as_node(work_of(list, u64::MAX)?, given.context, list))
}

/// Undoes [`batch_work`]. The list lasts until the node is changed or destroyed.
pub(crate) fn batch_parameters(work: &Work) -> Result<BatchNodeParameters> {
    let batch = work.note::<Batch>().ok_or_else(|| {
        failure!(NOT_SUPPORTED, "hipBatchMemOpNodeParams cannot describe a wait with a mask; capture it again to change it")
    })?;
    let (operations, count) = batch.operations.parts();
    Ok(BatchNodeParameters {
        context: batch.context,
        count: count as u32,
        operations,
        flags: 0,
    })
}
