//! Managed memory, with its advice and prefetches.

use hip_rt::Placement;
use hip_rt::raw::prelude::*;
use hip_rt::raw::{Advice, Advised, Allocation, MemoryKind, Processor};

use super::memory::allocate;
use super::memory::arguments::{Untyped, device_at};
use crate::abi::mem_attach_flags;
use crate::abi::memory::{
    Location, advice, coherency, device_id, hip7, only_choice, range_attribute,
};
use crate::entry::export;
use crate::failure::{Result, invalid_value};
use crate::foreign::{List, Out, check_no_flags, int};
use crate::state::handles::Handle;
use crate::state::process::{device, process};
use crate::state::streams::with_stream;

#[export(capture = Immediate)]
fn hipMallocManaged(address: Out<u64>, size: usize, flags: u32) -> Result {
    if !matches!(flags, mem_attach_flags::GLOBAL | mem_attach_flags::HOST) {
        return invalid_value!("{flags:#x} is not hipMemAttachGlobal or Host");
    }
    if size == 0 {
        return invalid_value!("the size is zero");
    }
    allocate(address, Placement::Managed, size, 0)
}

fn processor(id: i32) -> Result<Processor> {
    match id {
        device_id::HOST => Ok(Processor::Host),
        _ => Ok(Processor::Device(device(id)?.ordinal())),
    }
}

fn id_of(processor: Option<Processor>) -> i32 {
    match processor {
        Some(Processor::Device(ordinal)) => int(ordinal),
        Some(Processor::Host) => device_id::HOST,
        None => device_id::INVALID,
    }
}

fn id_at(location: Location) -> Result<i32> {
    match location.kind {
        only_choice::LOCATION_DEVICE => Ok(location.id),
        hip7::LOCATION_HOST..=hip7::LOCATION_CURRENT_NODE => Ok(device_id::HOST),
        kind => invalid_value!("{kind} is no type of location"),
    }
}

/// The checks are in ROCm's order.
fn prefetch(address: u64, size: usize, place: i32, stream: Handle) -> Result {
    if address == 0 || size == 0 {
        return invalid_value!("the range is null or empty");
    }
    let place = match place {
        0.. => Processor::Device(place as usize),
        _ => processor(place)?,
    };
    with_stream(stream, |on| Ok(on.prefetch_raw(address, size, place)?))
}

#[export]
fn hipMemPrefetchAsync(address: u64, size: usize, place: i32, stream: Handle) -> Result {
    prefetch(address, size, place, stream)
}

#[export]
fn hipMemPrefetchAsync_v2(
    address: u64,
    size: usize,
    place: Location,
    flags: u32,
    stream: Handle,
) -> Result {
    check_no_flags(flags.into())?;
    prefetch(address, size, id_at(place)?, stream)
}

/// The ranges of a batch, once all are known to be good. `is_suited` is given a range's allocation, and whether all
/// GPUs reach pageable memory.
fn batch_ranges(
    addresses: &List<u64>,
    sizes: &List<usize>,
    count: usize,
    flags: u64,
    stream: Handle,
    is_suited: fn(Option<&Allocation>, bool) -> bool,
) -> Result<Vec<(u64, usize)>> {
    check_no_flags(flags)?;
    let ranges = std::iter::zip(
        addresses.at_least_one(count, "addresses")?,
        sizes.get(count, "sizes")?,
    );
    if stream == Handle::NULL {
        return invalid_value!("a batch cannot go to the null stream");
    }
    let runtime = with_stream(stream, |_| Ok(&process()?.runtime))?;
    let reach_pageable = runtime
        .devices()
        .all(|it| it.properties().reaches_pageable_memory);
    let check = |(&address, &size): (&u64, &usize)| {
        let found = runtime.allocation_at(address)?;
        let room = found.map_or(u64::MAX - address, |it| it.size - it.offset_of(address));
        match address != 0
            && (1..=room).contains(&(size as u64))
            && is_suited(found.as_ref(), reach_pageable)
        {
            true => Ok((address, size)),
            false => invalid_value!(
                "{size} bytes at {address:#x} are not in one allocation of managed memory"
            ),
        }
    };
    ranges.map(check).collect()
}

/// `places[i]` applies to the ranges from index `firsts[i]` up to `firsts[i + 1]`. A discard lets the runtime lose
/// the contents, and here they are kept.
#[export(capture = Immediate, also = hipMemDiscardAndPrefetchBatchAsync, also = hipDrvMemDiscardAndPrefetchBatchAsync)]
fn hipMemPrefetchBatchAsync(
    addresses: List<u64>,
    sizes: List<usize>,
    count: usize,
    places: List<Location>,
    firsts: List<usize>,
    place_count: usize,
    flags: u64,
    stream: Handle,
) -> Result {
    let migrates =
        |found: Option<&Allocation>, pageable| found.map_or(pageable, |it| it.is_managed);
    let ranges = batch_ranges(&addresses, &sizes, count, flags, stream, migrates)?;
    let places = places
        .at_least_one(place_count, "locations")?
        .iter()
        .map(|&place| {
            if place.kind == only_choice::LOCATION_DEVICE {
                device_at(place)?;
            }
            id_at(place)
        });
    let places = places.collect::<Result<Vec<_>>>()?;
    let firsts = firsts.get(place_count, "indices")?;
    if firsts[0] != 0 || !firsts.is_sorted_by(|a, b| a < b) || firsts[place_count - 1] >= count {
        return invalid_value!("the indices must rise from 0 and stay below {count}");
    }
    (ranges.into_iter().enumerate()).try_for_each(|(index, (address, size))| {
        let place = places[firsts.partition_point(|&first| first <= index) - 1];
        prefetch(address, size, place, stream)
    })
}

/// A discard lets the runtime lose the contents. The driver has no request for that, so they are kept.
#[export(capture = Immediate, also = hipDrvMemDiscardBatchAsync)]
fn hipMemDiscardBatchAsync(
    addresses: List<u64>,
    sizes: List<usize>,
    count: usize,
    flags: u64,
    stream: Handle,
) -> Result {
    let is_shared = |found: Option<&Allocation>, pageable| {
        pageable || found.is_some_and(|it| it.kind == MemoryKind::Pinned)
    };
    batch_ranges(&addresses, &sizes, count, flags, stream, is_shared).map(drop)
}

fn advise(address: u64, size: usize, what: u32, place: i32) -> Result {
    use advice::*;
    let place = || processor(place);
    let what = match what {
        SET_READ_MOSTLY | UNSET_READ_MOSTLY => Advice::ReadMostly(what == SET_READ_MOSTLY),
        SET_PREFERRED_LOCATION => Advice::PreferredPlace(Some(place()?)),
        UNSET_PREFERRED_LOCATION => place().map(|_| Advice::PreferredPlace(None))?,
        SET_ACCESSED_BY | UNSET_ACCESSED_BY => Advice::UsedBy(place()?, what == SET_ACCESSED_BY),
        SET_COARSE_GRAIN | UNSET_COARSE_GRAIN => {
            place().map(|_| Advice::CoarseGrained(what == SET_COARSE_GRAIN))?
        }
        _ => return invalid_value!("{what} is no hipMemoryAdvise"),
    };
    Ok(process()?.runtime.advise_raw(address, size, what)?)
}

#[export(capture = ImmediateIfStrict)]
fn hipMemAdvise(address: u64, size: usize, advice: u32, place: i32) -> Result {
    advise(address, size, advice, place)
}

#[export(capture = ImmediateIfStrict)]
fn hipMemAdvise_v2(address: u64, size: usize, advice: u32, place: Location) -> Result {
    advise(address, size, advice, id_at(place)?)
}

fn get_range_attribute(value: Untyped, room: usize, attribute: u32, advised: &Advised) -> Result {
    use range_attribute::*;
    const WORD: usize = size_of::<i32>();
    value.set(match (attribute, room) {
        (READ_MOSTLY, WORD) => advised.is_read_mostly.into(),
        (PREFERRED_LOCATION, WORD) => id_of(advised.preferred_place),
        (LAST_PREFETCH_LOCATION, WORD) => id_of(advised.last_prefetch),
        (COHERENCY_MODE, WORD) => match advised.is_coarse_grained {
            Some(true) => coherency::COARSE_GRAIN,
            Some(false) => coherency::FINE_GRAIN,
            None => coherency::INDETERMINATE,
        },
        (ACCESSED_BY, WORD..) if room.is_multiple_of(WORD) => {
            let user = |index| id_of(advised.users.get(index).copied());
            return (0..room / WORD).try_for_each(|index| value.set_element(index, user(index)));
        }
        _ => {
            return invalid_value!("there is no range attribute {attribute} of {room} bytes");
        }
    })
}

#[export]
fn hipMemRangeGetAttribute(
    value: Untyped,
    room: usize,
    attribute: u32,
    address: u64,
    size: usize,
) -> Result {
    let runtime = &process()?.runtime;
    let advised = runtime.advised_raw(address, size)?;
    let is_registered = |found: Allocation| found.kind == MemoryKind::Registered;
    if attribute != range_attribute::COHERENCY_MODE
        && !runtime.allocation_at(address)?.is_some_and(is_registered)
    {
        check_is_managed(address)?;
    }
    get_range_attribute(value, room, attribute, &advised)
}

fn check_is_managed(address: u64) -> Result {
    match process()?.runtime.allocation_at(address)? {
        Some(found) if found.is_managed => Ok(()),
        // The runtime has answered for the program's own memory, so the driver has shared virtual memory.
        None => Ok(()),
        _ => invalid_value!("{address:#x} is not managed memory"),
    }
}

#[export]
fn hipMemRangeGetAttributes(
    values: List<Untyped>,
    rooms: List<usize>,
    attributes: List<u32>,
    count: usize,
    address: u64,
    size: usize,
) -> Result {
    let values = values
        .at_least_one(count, "values")?
        .iter()
        .zip(rooms.get(count, "sizes")?);
    let advised = process()?.runtime.advised_raw(address, size)?;
    check_is_managed(address)?;
    (values.zip(attributes.get(count, "attributes")?)).try_for_each(
        |((&value, &room), &attribute)| get_range_attribute(value, room, attribute, &advised),
    )
}

/// The host and all streams can use managed memory at any time, which meets each of the flags.
#[export]
fn hipStreamAttachMemAsync(stream: Handle, address: u64, size: u64, flags: u32) -> Result {
    use mem_attach_flags::*;
    with_stream(stream, |_| Ok(()))?;
    if !matches!((flags, stream.0), (GLOBAL | HOST, _) | (SINGLE, 1..)) {
        return invalid_value!("{flags:#x} is no way to attach memory to this stream");
    }
    match process()?.runtime.allocation_at(address)? {
        Some(found) if found.kind != MemoryKind::Pinned || size == 0 || size == found.size => {
            Ok(())
        }
        _ => invalid_value!("{size} bytes at {address:#x} are not one whole allocation"),
    }
}
