//! Asking what a device is.

use hip_rt::Device;

use crate::abi::transfers::ChannelFormat;
use crate::abi::{DevicePropertiesR0000, DevicePropertiesR0600, Uuid};
use crate::api::properties;
use crate::entry::export;
use crate::failure::{Result, failure};
use crate::foreign::{Out, Text, int, required};
use crate::state::process::{device, process};

/// HIP 6 keeps this name for HIP 5's layout, and its header renames the call.
#[export(name = "hipGetDeviceProperties", also = hipGetDevicePropertiesR0000)]
fn hipGetDeviceProperties(out: Out<DevicePropertiesR0000>, ordinal: i32) -> Result {
    out.set(properties::old_layout(device(ordinal)?))
}

#[export(name = "hipGetDeviceProperties")]
fn hipGetDevicePropertiesR0600(out: Out<DevicePropertiesR0600>, ordinal: i32) -> Result {
    out.set(properties::new_layout(device(ordinal)?))
}

/// The first device that has at least as much as is wanted of everything, or else device 0.
fn choose<P>(
    wanted: Option<&P>,
    layout: fn(&Device) -> P,
    amounts: fn(&P) -> [i64; 14],
) -> Result<i32> {
    let wanted = wanted.ok_or_else(|| failure!(INVALID_VALUE, "the properties are null"))?;
    let is_enough = |device: &Device| {
        std::iter::zip(amounts(&layout(device)), amounts(wanted)).all(|(has, wants)| has >= wants)
    };
    let found = process()?.runtime.devices().find(is_enough);
    Ok(found.map_or(0, |device| int(device.ordinal())))
}

/// The fields that ROCm chooses by, in either layout.
macro_rules! amounts {
    () => {
        amounts!(
            major minor total_global_mem shared_mem_per_block max_threads_per_block total_const_mem
            multiprocessor_count max_threads_per_multiprocessor memory_clock_rate memory_bus_width
            l2_cache_size regs_per_block max_shared_memory_per_multiprocessor warp_size
        )
    };
    ($($field:ident)*) => { |p| [$(p.$field as i64),*] };
}

#[export(name = "hipChooseDevice", also = hipChooseDeviceR0000)]
fn hipChooseDevice(out: Out<i32>, wanted: Option<&DevicePropertiesR0000>) -> Result {
    out.set(choose(wanted, properties::old_layout, amounts!())?)
}

#[export(name = "hipChooseDevice")]
fn hipChooseDeviceR0600(out: Out<i32>, wanted: Option<&DevicePropertiesR0600>) -> Result {
    out.set(choose(wanted, properties::new_layout, amounts!())?)
}

#[export]
fn hipDeviceGetAttribute(out: Out<i32>, which: i32, ordinal: i32) -> Result {
    use crate::abi::device_attribute::{HDP_MEM_FLUSH_CNTL, HDP_REG_FLUSH_CNTL};
    let (out, device) = (out.required()?, device(ordinal)?);
    match which {
        // SAFETY: the caller gave us a place for the attribute, and these two are pointers. No
        // register is offered to programs.
        HDP_MEM_FLUSH_CNTL | HDP_REG_FLUSH_CNTL => unsafe { out.cast::<usize>() }.set(0),
        _ => out.set(properties::attribute(device, which)?),
    }
}

#[export]
fn hipDeviceGetName(name: Out<u8>, size: i32, ordinal: i32) -> Result {
    name.set_text(size, device(ordinal)?.properties().name)
        .map(drop)
}

#[export]
fn hipDeviceGetPCIBusId(id: Out<u8>, size: i32, ordinal: i32) -> Result {
    let text = device(ordinal)?.properties().pci_bus_id();
    let fits = id.set_text(size, &text)?;
    fits.then_some(())
        .ok_or_else(|| failure!(INVALID_VALUE, "{text} does not fit in {size} bytes"))
}

#[export]
fn hipDeviceGetByPCIBusId(ordinal: Out<i32>, id: Text) -> Result {
    let id = id.get("PCI address")?.to_string_lossy();
    ordinal.set(int(process()?.runtime.device_at(&id)?.ordinal()))
}

#[export]
fn hipDeviceGetUuid(uuid: Out<Uuid>, ordinal: i32) -> Result {
    uuid.set(properties::uuid(device(ordinal)?))
}

#[export]
fn hipDeviceTotalMem(bytes: Out<u64>, ordinal: i32) -> Result {
    bytes.set(device(ordinal)?.properties().total_memory)
}

#[export]
fn hipDeviceComputeCapability(major: Out<u32>, minor: Out<u32>, ordinal: i32) -> Result {
    let version = device(ordinal)?.properties().version;
    major.set(version[0]).and(minor.set(version[1]))
}

#[export]
fn hipDeviceGetTexture1DLinearMaxWidth(
    width: Out<usize>,
    format: Option<&ChannelFormat>,
    ordinal: i32,
) -> Result {
    let (width, format) = (width.required()?, required(format, "the format")?);
    let bytes = properties::new_layout(device(ordinal)?).max_texture_1d_linear;
    let bits: i64 = [format.x, format.y, format.z, format.w]
        .map(i64::from)
        .iter()
        .sum();
    match bits / 8 {
        texel @ 1.. => width.set((i64::from(bytes) / texel) as usize),
        _ => Err(failure!(
            INVALID_VALUE,
            "a texel of {bits} bits has no byte"
        )),
    }
}
