//! What can be asked of a stream, and set on it.

use hip_rt::{Priority, Stream, StreamKind, WaitPolicy};

use crate::abi::launches::{launch_attribute, sync_policy};
use crate::abi::{HipError, stream_flags};
use crate::entry::{export, quietly};
use crate::failure::{Result, failure};
use crate::foreign::{Out, choose, int, required};
use crate::state::handles::Handle;
use crate::state::process::current_device;
use crate::state::streams::{STREAMS, with_any_stream};

const POLICIES: [(i32, WaitPolicy); 4] = [
    (sync_policy::AUTO, WaitPolicy::Auto),
    (sync_policy::SPIN, WaitPolicy::Spin),
    (sync_policy::YIELD, WaitPolicy::Yield),
    (sync_policy::BLOCKING_SYNC, WaitPolicy::Block),
];

/// In HIP a smaller number is a higher priority.
fn number(priority: Priority) -> i32 {
    match priority {
        Priority::High => -1,
        Priority::Normal => 0,
        Priority::Low => 1,
    }
}

#[export]
fn hipDeviceGetStreamPriorityRange(least: Out<i32>, greatest: Out<i32>) -> Result {
    current_device()?;
    least.set_if_wanted(number(Priority::Low));
    greatest.set_if_wanted(number(Priority::High));
    Ok(())
}

#[export]
fn hipStreamGetPriority(stream: Handle, priority: Out<i32>) -> Result {
    let priority = priority.required()?;
    with_any_stream(stream, |stream| priority.set(number(stream.priority())))
}

#[export]
fn hipStreamGetFlags(stream: Handle, flags: Out<u32>) -> Result {
    let flags = flags.required()?;
    flags.set(match with_any_stream(stream, |stream| Ok(stream.kind()))? {
        Some(StreamKind::NonBlocking) => stream_flags::NON_BLOCKING,
        None if stream == Handle::NULL => {
            return Err(failure!(INVALID_VALUE, "the null stream has no flags"));
        }
        _ => stream_flags::DEFAULT,
    })
}

#[export]
fn hipStreamGetDevice(stream: Handle, device: Out<i32>) -> Result {
    let device = device.required()?;
    with_any_stream(stream, |stream| device.set(int(stream.device().ordinal())))
}

/// Returns -1 for a stream that does not exist.
#[export]
fn hipGetStreamDeviceId(stream: Handle) -> i32 {
    let mut ordinal = -1;
    quietly(THIS, || {
        ordinal = with_any_stream(stream, |stream| Ok(int(stream.device().ordinal())))?;
        Ok(())
    });
    ordinal
}

/// As [`with_any_stream`], with the code that HIP 7's new calls have for an unknown stream.
fn with_known<T>(stream: Handle, work: impl FnOnce(&Stream) -> Result<T>) -> Result<T> {
    with_any_stream(stream, work)
        .map_err(|f| f.recode(HipError::CONTEXT_IS_DESTROYED, HipError::INVALID_HANDLE))
}

#[export]
fn hipStreamGetId(stream: Handle, id: Out<u64>) -> Result {
    let id = id.required()?;
    with_known(stream, |stream| id.set(stream.id()))
}

#[export]
fn hipExtStreamCreateWithCUMask(stream: Out<Handle>, words: u32, mask: *const u32) -> Result {
    let no_place = |failure: crate::failure::Failure| {
        failure.recode(HipError::INVALID_VALUE, HipError::INVALID_HANDLE)
    };
    let stream = stream.required().map_err(no_place)?;
    if words == 0 || mask.is_null() {
        return Err(failure!(INVALID_VALUE, "the mask is null or empty"));
    }
    // SAFETY: the mask is not null, and so has `words` words.
    let mask = unsafe { std::slice::from_raw_parts(mask, words as usize) };
    let created = current_device()?.create_stream_on_units(StreamKind::Blocking, mask)?;
    stream.set(STREAMS.objects().insert(created)?)
}

#[export]
fn hipExtStreamGetCUMask(stream: Handle, words: u32, mask: *mut u32) -> Result {
    let units = with_any_stream(stream, |stream| Ok(stream.compute_units()))?;
    if mask.is_null() || (words as usize) < units.len() {
        return Err(failure!(
            INVALID_VALUE,
            "the mask needs room for {} words",
            units.len()
        ));
    }
    // SAFETY: the mask has room for `words` words, which is at least as many as are copied.
    unsafe { mask.copy_from_nonoverlapping(units.as_ptr(), units.len()) };
    Ok(())
}

/// Both attributes are an `int` at the start of HIP's union.
#[export]
fn hipStreamGetAttribute(stream: Handle, which: i32, value: Out<i32>) -> Result {
    let value = value.required()?;
    with_known(stream, |stream| match which {
        launch_attribute::PRIORITY => value.set(number(stream.priority())),
        launch_attribute::SYNCHRONIZATION_POLICY => {
            let known = POLICIES
                .iter()
                .find(|known| known.1 == stream.wait_policy());
            value.set(known.map_or(sync_policy::AUTO, |known| known.0))
        }
        _ => Err(failure!(
            INVALID_VALUE,
            "{which} is no attribute of a stream"
        )),
    })
}

#[export(capture = ImmediateIfStrict)]
fn hipStreamSetAttribute(stream: Handle, which: i32, value: Option<&i32>) -> Result {
    with_known(stream, |stream| {
        let settable = [(launch_attribute::SYNCHRONIZATION_POLICY, ())];
        choose(which, "attribute that can be set on a stream", &settable)?;
        let policy = *required(value, "the value")?;
        stream.set_wait_policy(choose(policy, "hipSynchronizationPolicy", &POLICIES)?);
        Ok(())
    })
}

#[export]
fn hipStreamCopyAttributes(target: Handle, source: Handle) -> Result {
    let policy = with_known(source, |source| Ok(source.wait_policy()))?;
    with_known(target, |target| {
        target.set_wait_policy(policy);
        Ok(())
    })
}
