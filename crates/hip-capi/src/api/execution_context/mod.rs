//! Execution contexts: groups of streams that share a set of compute units. Those that a program makes are
//! called green, and each device has a primary one with all its units.

mod resource;

use std::collections::BTreeMap;
use std::sync::Arc;

use hip_rt::raw::prelude::*;
use hip_rt::{Event, Stream, StreamKind};
use parking_lot::Mutex;

use super::event::EVENTS;
use super::stream::{kind_of, priority_of};
use crate::abi::HipError;
use crate::abi::resources::DeviceResource;
use crate::entry::export;
use crate::failure::{Result, failure, invalid_value};
use crate::foreign::{Out, check_flags, int};
use crate::state::handles::{Handle, Kind, Object, Table};
use crate::state::process::device;
use crate::state::reset::Resettable;
use crate::state::streams::{STREAMS, detach};
use resource::{Units, check_type, described_by};

struct Context {
    units: Units,
    is_primary: bool,
    /// Some may have been destroyed. `None` once the context is.
    streams: Mutex<Option<Vec<Handle>>>,
    /// Waits for every event that the context has, so that a later stream can follow it.
    gate: Stream,
    /// The end of the gate's waits.
    opened: Event,
}

impl Object for Context {
    const KIND: Kind = Kind::ExecutionContext;
}

static TABLE: Table<Context> = Table::new();
static CONTEXTS: Resettable<&Table<Context>> = Resettable::new(&TABLE, |table, device| {
    table.remove_where(|context| context.units.device == device && !context.is_primary);
});

fn create(units: Units, is_primary: bool) -> Result<Handle> {
    CONTEXTS.objects().insert(Context {
        is_primary,
        streams: Mutex::new(Some(Vec::new())),
        gate: units.device.create_stream(StreamKind::NonBlocking),
        opened: Event::new().untimed(),
        units,
    })
}

fn find(handle: Handle) -> Result<Arc<Context>> {
    (TABLE.get(handle)).map_err(|f| f.recode(HipError::INVALID_HANDLE, HipError::INVALID_VALUE))
}

impl Context {
    /// Its streams. As in CUDA, a call on them all invalidates their captures, and fails if there is one.
    fn live_streams(&self) -> Result<Vec<Arc<Stream>>> {
        let handles = self.streams.lock().clone().unwrap_or_default();
        let streams = Vec::from_iter(handles.into_iter().flat_map(|it| STREAMS.objects().get(it)));
        if streams.iter().any(|stream| stream.is_capturing()) {
            streams
                .iter()
                .for_each(|stream| stream.invalidate_capture());
            return Err(failure!(
                STREAM_CAPTURE_UNSUPPORTED,
                "one of the context's streams is capturing; end the capture first"
            ));
        }
        Ok(streams)
    }
}

#[export]
fn hipGreenCtxCreate(
    context: Out<Handle>,
    description: Handle,
    ordinal: i32,
    flags: u32,
) -> Result {
    let (context, units) = (context.required()?, described_by(description)?);
    check_flags(flags, 0)?;
    if units.device != device(ordinal)? {
        let own = units.device.ordinal();
        return Err(failure!(
            INVALID_DEVICE,
            "the resources are of device {own}, not {ordinal}"
        ));
    }
    context.set(create(units, false)?)
}

#[export]
fn hipDeviceGetExecutionCtx(context: Out<Handle>, ordinal: i32) -> Result {
    static PRIMARY: Mutex<BTreeMap<i32, Handle>> = Mutex::new(BTreeMap::new());
    let (context, device) = (context.required()?, device(ordinal)?);
    let mut all = PRIMARY.lock();
    if let Some(&known) = all.get(&ordinal) {
        return context.set(known);
    }
    let handle = create(Units::all_of(device), true)?;
    all.insert(ordinal, handle);
    context.set(handle)
}

/// Its streams finish their work, and take no more.
#[export]
fn hipExecutionCtxDestroy(handle: Handle) -> Result {
    let context = find(handle)?;
    if context.is_primary {
        return invalid_value!("a device's own execution context cannot be destroyed");
    }
    TABLE.remove(handle)?;
    let streams = context.streams.lock().take();
    streams.into_iter().flatten().for_each(detach);
    Ok(())
}

#[export]
fn hipExecutionCtxStreamCreate(
    stream: Out<Handle>,
    context: Handle,
    flags: u32,
    priority: i32,
) -> Result {
    let (place, context) = (stream.required()?, find(context)?);
    let (kind, priority, units) = (kind_of(flags)?, priority_of(priority), &context.units);
    // Only a stream with a mask needs a hardware queue to itself.
    let stream = match *units == Units::all_of(units.device) {
        true => units.device.create_stream_with_priority(kind, priority),
        false => {
            units
                .device
                .create_stream_on_units_with_priority(kind, priority, &units.mask())?
        }
    };
    if !context.opened.is_reached()? {
        stream.wait_for(&context.opened)?;
    }
    let mut streams = context.streams.lock();
    let streams = streams
        .as_mut()
        .ok_or_else(|| failure!(INVALID_VALUE, "the execution context no longer exists"))?;
    streams.retain(|&known| STREAMS.objects().get(known).is_ok());
    place.set(*streams.push_mut(STREAMS.objects().insert(stream)?))
}

#[export]
fn hipExecutionCtxGetDevResource(
    context: Handle,
    resource: Out<DeviceResource>,
    kind: i32,
) -> Result {
    let (context, resource) = (find(context)?, resource.required()?);
    check_type(kind)?;
    resource.set(context.units.resource(0))
}

#[export]
fn hipExecutionCtxGetDevice(ordinal: Out<i32>, context: Handle) -> Result {
    ordinal.set(int(find(context)?.units.device.ordinal()))
}

/// No handle is given out twice, so it serves as the number.
#[export]
fn hipExecutionCtxGetId(context: Handle, id: Out<u64>) -> Result {
    find(context).and_then(|_| id.set(context.0))
}

#[export(waits)]
fn hipExecutionCtxSynchronize(context: Handle) -> Result {
    let streams = find(context)?.live_streams()?;
    Ok(streams.iter().try_for_each(|stream| stream.synchronize())?)
}

/// A stream of its own gathers the others, so that none of them has to wait for another.
#[export]
fn hipExecutionCtxRecordEvent(context: Handle, event: Handle) -> Result {
    let (context, event) = (find(context)?, EVENTS.get(event)?);
    let device = context.units.device;
    if event.device != device.ordinal() {
        let (own, other) = (event.device, device.ordinal());
        return Err(failure!(
            INVALID_HANDLE,
            "the event was made on device {own}, and the context on device {other}"
        ));
    }
    let streams = context.live_streams()?;
    if let [only] = &streams[..] {
        return Ok(only.record(&event.event)?);
    }
    let (gatherer, end) = (
        device.create_stream(StreamKind::NonBlocking),
        Event::new().untimed(),
    );
    for stream in streams {
        stream.record(&end)?;
        gatherer.wait_for(&end)?;
    }
    Ok(gatherer.record(&event.event)?)
}

#[export]
fn hipExecutionCtxWaitEvent(context: Handle, event: Handle) -> Result {
    let (context, event) = (find(context)?, EVENTS.get(event)?);
    // This also refuses an event of a capture, which the streams must not join.
    if event.event.is_reached()? {
        return Ok(());
    }
    context.gate.wait_for(&event.event)?;
    context.gate.record(&context.opened)?;
    let streams = context.live_streams()?;
    Ok(streams
        .iter()
        .try_for_each(|stream| stream.wait_for(&event.event))?)
}
