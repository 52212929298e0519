//! What a `hipMemAllocationProp` asks for, and the locations that it and access rights can name.

use std::path::Path;

use hip_rt::raw::PhysicalMemory;
use hip_rt::raw::prelude::*;
use hip_rt::{Device, Placement};

use crate::abi::memory::{
    AllocationProperties, AllocationPropertiesHip5, Location, hip7, only_choice,
};
use crate::api::memory::arguments::{Untyped, device_at};
use crate::failure::{Result, invalid_value};
use crate::foreign::int;
use crate::state::process::{current_device, device, process};
use crate::state::release::release;

/// Whether `location` is the host or one of its NUMA nodes. A node must exist.
pub(super) fn is_host(location: Location) -> Result<bool> {
    let Location { kind, id } = location;
    let is_host = (hip7::LOCATION_HOST..=hip7::LOCATION_CURRENT_NODE).contains(&kind);
    if !is_host || !release().has_later_memory_choices {
        return Ok(false);
    }
    // Linux without NUMA lists no node, and has node 0.
    if kind == hip7::LOCATION_NODE
        && id != 0
        && device_on_node(id)?.is_none()
        && !Path::new(&format!("/sys/devices/system/node/node{id}")).exists()
    {
        return invalid_value!("the host has no NUMA node {id}");
    }
    Ok(true)
}

/// A device on that node, which is the current one if that is.
fn device_on_node(node: i32) -> Result<Option<&'static Device>> {
    let others = (0..int(process()?.device_count())).flat_map(device);
    let mut devices = std::iter::once(current_device()?).chain(others);
    Ok(devices.find(|device| int(device.numa_node()) == node))
}

fn current_node() -> i32 {
    let mut node = 0u32;
    // SAFETY: Linux writes only the node. nix has no call that gives it.
    unsafe { libc::syscall(libc::SYS_getcpu, 0usize, &raw mut node, 0usize) };
    int(node)
}

/// Memory keeps this as its tag, since a program can ask for it after releasing its handle.
#[derive(Clone, Copy)]
pub(super) struct Wish {
    pub(super) location: Location,
    pub(super) handle_type: u32,
    is_uncached: bool,
    /// `allocFlags.gpuDirectRDMACapable`, which all of this memory is.
    is_for_rdma: bool,
}

impl Wish {
    pub(super) fn read(properties: Untyped) -> Result<Self> {
        let (kind, location, handle_type, is_for_rdma) = if release().has_old_structs {
            let old: AllocationPropertiesHip5 = properties.get()?;
            (old.allocation_type, old.location, old.handle_type, false)
        } else {
            let new: AllocationProperties = properties.get()?;
            (
                new.allocation_type,
                new.location,
                new.handle_type,
                new.flags[1] != 0,
            )
        };
        let is_uncached = match kind {
            only_choice::ALLOCATION_PINNED => false,
            hip7::ALLOCATION_UNCACHED => true,
            other => return invalid_value!("{other} is not hipMemAllocationTypePinned"),
        };
        Ok(Self {
            location,
            handle_type,
            is_uncached,
            is_for_rdma,
        })
    }

    pub(super) fn write(self, properties: Untyped) -> Result {
        let Self {
            location,
            handle_type,
            ..
        } = self;
        let allocation_type = match self.is_uncached {
            true => hip7::ALLOCATION_UNCACHED,
            false => only_choice::ALLOCATION_PINNED,
        };
        if release().has_old_structs {
            return properties.set(AllocationPropertiesHip5 {
                allocation_type,
                handle_type,
                location,
                ..Default::default()
            });
        }
        let flags = [0, self.is_for_rdma.into(), 0, 0];
        properties.set(AllocationProperties {
            allocation_type,
            handle_type,
            location,
            flags,
            ..Default::default()
        })
    }

    /// The device that allocates it, and the kind of memory. The driver takes host memory from the device's node.
    pub(super) fn source(self) -> Result<(&'static Device, Placement)> {
        if !is_host(self.location)? {
            let placement = if self.is_uncached {
                Placement::Uncached
            } else {
                Placement::Device
            };
            return Ok((device_at(self.location)?, placement));
        }
        let near = match self.location.kind {
            hip7::LOCATION_NODE => device_on_node(self.location.id)?,
            hip7::LOCATION_CURRENT_NODE => device_on_node(current_node())?,
            _ => None,
        };
        Ok((near.map_or_else(current_device, Ok)?, Placement::Pinned))
    }

    /// The type of handle is the low byte, so a tag that is only that stands for imported memory.
    pub(super) fn tag(self) -> u32 {
        let Location { kind, id } = self.location;
        let flags = u8::from(self.is_uncached) << 4 | u8::from(self.is_for_rdma) << 5;
        let [low, high] = (id as u16).to_le_bytes();
        u32::from_le_bytes([self.handle_type as u8, kind as u8 | flags, low, high])
    }

    pub(super) fn of(memory: &PhysicalMemory) -> Self {
        let [handle_type, flags, low, high] = memory.tag().to_le_bytes();
        let (kind, id) = match (flags & 0xf, memory.is_on_host()) {
            (_, false) => (only_choice::LOCATION_DEVICE, int(memory.device().ordinal())),
            (0, true) => (hip7::LOCATION_HOST, 0),
            (kind, true) => (kind.into(), i16::from_le_bytes([low, high]).into()),
        };
        Self {
            location: Location { kind, id },
            handle_type: handle_type.into(),
            is_uncached: flags & 1 << 4 != 0,
            is_for_rdma: flags & 1 << 5 != 0,
        }
    }
}
