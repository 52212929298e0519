//! Sets of compute units, and splitting them. A resource holds its own mask, so none needs to be remembered.

use std::sync::atomic::{AtomicU32, Ordering};

use hip_rt::Device;
use parking_lot::Mutex;

use crate::abi::resources::{
    DeviceResource, GroupParameters, UnitsResource, resource_type, split_flags,
};
use crate::entry::export;
use crate::failure::{Result, failure, invalid_value};
use crate::foreign::{List, Out, check_flags, int, required};
use crate::state::handles::{Handle, Kind};
use crate::state::process::device;
use crate::state::streams::with_any_stream;

/// Some of a device's multiprocessors. On Radeons each is two compute units, and HIP counts the units here.
#[derive(Clone, PartialEq)]
pub(super) struct Units {
    pub(super) device: &'static Device,
    /// Their bits in a mask, rising.
    processors: Vec<usize>,
}

pub(super) fn check_type(kind: i32) -> Result {
    match kind {
        resource_type::UNITS => Ok(()),
        _ => Err(failure!(
            INVALID_RESOURCE_TYPE,
            "a resource of type {kind} is not hipDevResourceTypeSm, the only one"
        )),
    }
}

impl Units {
    pub(super) fn all_of(device: &'static Device) -> Self {
        let gpu = device.properties();
        let count = gpu.compute_units / gpu.units_per_processor;
        Self {
            device,
            processors: (0..count as usize).collect(),
        }
    }

    fn of_mask(device: &'static Device, mask: &[u32]) -> Self {
        let mut units = Self::all_of(device);
        let is_set = |bit: &usize| {
            mask.get(bit / 32)
                .is_some_and(|word| word >> (bit % 32) & 1 != 0)
        };
        units.processors.retain(is_set);
        units
    }

    fn of_resource(resource: &DeviceResource) -> Result<Self> {
        check_type(resource.kind)?;
        let units = Self::of_mask(device(resource.device.wrapping_sub(1))?, &resource.mask);
        let (stated, count) = (resource.units.count, units.count());
        if stated != count || count == 0 {
            return Err(failure!(
                INVALID_RESOURCE_CONFIGURATION,
                "the resource says that it has {stated} compute units, and has {count}; pass it as HIP gave it"
            ));
        }
        Ok(units)
    }

    /// The compute units of one multiprocessor.
    fn width(&self) -> u32 {
        self.device.properties().units_per_processor
    }

    fn count(&self) -> u32 {
        self.processors.len() as u32 * self.width()
    }

    pub(super) fn mask(&self) -> Vec<u32> {
        let mut mask = vec![0; self.processors.last().map_or(0, |last| last / 32 + 1)];
        (self.processors.iter()).for_each(|bit| mask[bit / 32] |= 1 << (bit % 32));
        mask
    }

    /// Takes its first `count` compute units away. The driver deals neighbouring bits to different engines, so
    /// each part is spread evenly.
    fn take(&mut self, count: u32) -> Self {
        let processors = self
            .processors
            .drain(..(count / self.width()) as usize)
            .collect();
        Self {
            device: self.device,
            processors,
        }
    }

    /// With no units, it is a resource of no type.
    pub(super) fn resource(&self, split: u32) -> DeviceResource {
        let mut resource = DeviceResource::default();
        if !self.processors.is_empty() {
            let (count, alignment) = (self.count(), self.width());
            resource.kind = resource_type::UNITS;
            (resource.device, resource.split) = (int(self.device.ordinal() + 1), split);
            std::iter::zip(&mut resource.mask, self.mask()).for_each(|(word, own)| *word = own);
            resource.units = UnitsResource {
                count,
                least: alignment,
                alignment,
                flags: 0,
            };
        }
        resource
    }
}

#[export]
fn hipDeviceGetDevResource(ordinal: i32, resource: Out<DeviceResource>, kind: i32) -> Result {
    let resource = resource.required()?;
    check_type(kind)?;
    resource.set(Units::all_of(device(ordinal)?).resource(0))
}

#[export]
fn hipStreamGetDevResource(stream: Handle, resource: Out<DeviceResource>, kind: i32) -> Result {
    use crate::abi::HipError;
    let resource = resource.required()?;
    check_type(kind)?;
    let units = with_any_stream(stream, |stream| {
        Ok(Units::of_mask(
            device(int(stream.device().ordinal()))?,
            &stream.compute_units(),
        ))
    });
    let units =
        units.map_err(|f| f.recode(HipError::CONTEXT_IS_DESTROYED, HipError::INVALID_HANDLE))?;
    resource.set(units.resource(0))
}

/// Writes a resource for each of `groups`, whose counts fit in `units`, and one for what is left.
///
/// # Safety
///
/// `results` is null, or has a place for each group.
unsafe fn deal(
    mut units: Units,
    groups: &[UnitsResource],
    results: *mut DeviceResource,
    rest: Out<DeviceResource>,
) {
    /// Relaxed: it only has to be different each time.
    static SPLITS: AtomicU32 = AtomicU32::new(1);
    let split = SPLITS.fetch_add(1, Ordering::Relaxed);
    for (index, &group) in groups.iter().enumerate() {
        let resource = DeviceResource {
            units: group,
            ..units.take(group.count).resource(split)
        };
        if !results.is_null() {
            // SAFETY: there is a place for each group.
            unsafe { results.add(index).write_unaligned(resource) };
        }
    }
    rest.set_if_wanted(units.resource(split));
}

/// Reads a resource that may also be the place for a result.
fn read(input: &List<DeviceResource>) -> Result<(Units, u32)> {
    let resource = input.get(1, "resources")?[0];
    let units = Units::of_resource(&resource)?;
    let alignment = resource
        .units
        .alignment
        .clamp(1, units.count())
        .next_multiple_of(units.width());
    Ok((units, alignment))
}

#[export]
fn hipDevSmResourceSplitByCount(
    results: *mut DeviceResource,
    count: Option<&mut u32>,
    input: List<DeviceResource>,
    rest: Out<DeviceResource>,
    flags: u32,
    least: u32,
) -> Result {
    let (count, (units, alignment)) = (required(count, "the number of groups")?, read(&input)?);
    check_flags(
        flags,
        split_flags::IGNORE_COSCHEDULING | split_flags::LARGEST_CLUSTERS,
    )?;
    if flags & split_flags::IGNORE_COSCHEDULING != 0 {
        return Err(failure!(
            NOT_SUPPORTED,
            "a multiprocessor's units cannot be parted; leave that flag out"
        ));
    }
    let size = least
        .max(1)
        .checked_next_multiple_of(alignment)
        .unwrap_or(u32::MAX);
    let possible = units.count() / size;
    if results.is_null() {
        *count = possible;
        return Ok(());
    }
    *count = possible.min(*count);
    let group = UnitsResource {
        count: size,
        least: alignment,
        alignment,
        flags: 0,
    };
    // SAFETY: the C caller gave us at least `count` places.
    unsafe { deal(units, &vec![group; *count as usize], results, rest) };
    Ok(())
}

/// Fills in a group's defaults. A count of 0 asks for all of the `left` units that suit the group.
fn settle(
    group: &mut GroupParameters,
    alignment: u32,
    width: u32,
    left: u32,
) -> Result<UnitsResource> {
    check_flags(group.flags, split_flags::BACKFILL)?;
    let or = |given: u32, default: u32| if given == 0 { default } else { given };
    group.alignment = or(group.alignment, alignment);
    group.preferred_alignment = or(group.preferred_alignment, group.alignment);
    let step = if group.flags == split_flags::BACKFILL {
        width
    } else {
        group.alignment
    };
    group.count = or(group.count, left / step * step);
    let GroupParameters {
        count,
        alignment,
        flags,
        ..
    } = *group;
    if !(alignment..=left).contains(&count)
        || !count.is_multiple_of(step)
        || !count.is_multiple_of(width)
    {
        return Err(failure!(
            INVALID_RESOURCE_CONFIGURATION,
            "a group of {count} compute units must have from {alignment} to the {left} that are left, in steps of {}",
            step.max(width)
        ));
    }
    Ok(UnitsResource {
        count,
        least: alignment,
        alignment,
        flags,
    })
}

#[export]
fn hipDevSmResourceSplit(
    results: *mut DeviceResource,
    count: u32,
    input: List<DeviceResource>,
    rest: Out<DeviceResource>,
    flags: u32,
    groups: *mut GroupParameters,
) -> Result {
    if groups.is_null() {
        return invalid_value!("the list of groups is null");
    }
    let (units, alignment) = read(&input)?;
    check_flags(flags, 0)?;
    let mut left = units.count();
    let settled = (0..count as usize).map(|index| {
        // SAFETY: the C caller gave us `count` groups.
        let group = settle(
            unsafe { &mut *groups.add(index) },
            alignment,
            units.width(),
            left,
        )?;
        left -= group.count;
        Ok(group)
    });
    let settled = settled.collect::<Result<Vec<_>>>()?;
    // SAFETY: the C caller gave us null or `count` places.
    unsafe { deal(units, &settled, results, rest) };
    Ok(())
}

/// What each `hipDevResourceDesc_t` names. HIP has no call that destroys one, so equal ones share a handle.
static DESCRIPTIONS: Mutex<Vec<Units>> = Mutex::new(Vec::new());

pub(super) fn described_by(handle: Handle) -> Result<Units> {
    let found = (handle.number(Kind::Description))
        .and_then(|index| DESCRIPTIONS.lock().get(index).cloned());
    found.ok_or_else(|| {
        failure!(
            INVALID_VALUE,
            "{:#x} is no description of resources",
            handle.0
        )
    })
}

#[export]
fn hipDevResourceGenerateDesc(
    description: Out<Handle>,
    resources: List<DeviceResource>,
    count: u32,
) -> Result {
    let description = description.required()?;
    let resources = resources.at_least_one(count as usize, "resources")?;
    let parts = resources
        .iter()
        .map(Units::of_resource)
        .collect::<Result<Vec<_>>>()?;
    let origin = |it: &DeviceResource| (it.device, it.split, it.units.alignment);
    if resources
        .iter()
        .any(|it| origin(it) != origin(&resources[0]))
    {
        return Err(failure!(
            INVALID_RESOURCE_CONFIGURATION,
            "the resources must come from one split, and have one alignment"
        ));
    }
    let mut units = Units::all_of(parts[0].device);
    (units.processors).retain(|bit| parts.iter().any(|part| part.processors.contains(bit)));
    let mut all = DESCRIPTIONS.lock();
    let index = all
        .iter()
        .position(|known| *known == units)
        .unwrap_or_else(|| {
            all.push(units);
            all.len() - 1
        });
    description.set(Handle::numbered(Kind::Description, index))
}
