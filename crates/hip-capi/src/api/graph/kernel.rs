//! Kernel nodes.

use std::cell::Cell;
use std::num::NonZero;

use hip_rt::raw::prelude::*;
use hip_rt::raw::{Action, Arguments, PackedArguments};
use hip_rt::{Function, LaunchConfig, Work};

use super::executable::node_in;
use super::handles;
use super::queries::{other_kind, work_of};
use crate::abi::Dim3;
use crate::abi::graphs::{
    AccessPolicyWindow, KernelNodeParameters, access_property, kernel_attribute,
};
use crate::api::cluster::{ONE_BLOCK, check_cluster};
use crate::api::function::find_function;
use crate::api::launch::{arguments, refusal};
use crate::entry::export;
use crate::failure::{Result, failure};
use crate::foreign::{Out, required};
use crate::state::handles::Handle;
use crate::state::release::release;

/// Hints, which are kept and have no effect: nodes run at their stream's priority, and no cache has windows.
#[derive(Clone, Copy, Default)]
struct Hints {
    priority: i32,
    /// The number that made it cooperative, which programs expect back.
    cooperative: Option<NonZero<i32>>,
    window: AccessPolicyWindow,
}

fn parts(work: &Work) -> Result<(&Function, LaunchConfig, &PackedArguments)> {
    match work.action() {
        Action::Kernel(function, config, arguments) => Ok((function, *config, arguments)),
        _ => Err(other_kind("kernel")),
    }
}

fn hints(work: &Work) -> Hints {
    work.note().copied().unwrap_or_default()
}

/// The launch that `parameters` describe.
#[inline(always)]
fn launch_of(
    parameters: Option<&KernelNodeParameters>,
) -> Result<(Function, LaunchConfig, Arguments<'_>)> {
    let given = required(parameters, "the kernel's parameters")?;
    if given.function == 0 {
        return Err(failure!(INVALID_VALUE, "the kernel is null"));
    }
    let function = find_function(given.function)?;
    let (Dim3 { x, y, z }, block) = (given.grid, given.block);
    let config = LaunchConfig::new((x, y, z), (block.x, block.y, block.z))
        .with_dynamic_lds(given.dynamic_lds as usize);
    let (pointers, extra) = (
        given.arguments.cast_const().cast(),
        given.extra.cast_const(),
    );
    // SAFETY: the C caller gave us null or a list for `extra`.
    Ok((function, config, unsafe { arguments(pointers, extra) }?))
}

/// The work that `parameters` describe. It keeps the attributes of the `old` that it replaces.
pub(super) fn kernel_work(
    parameters: Option<&KernelNodeParameters>,
    old: Option<&Work>,
) -> Result<Work> {
    let (function, mut config, arguments) = launch_of(parameters)?;
    config.cooperative = old
        .map(parts)
        .transpose()?
        .is_some_and(|old| old.1.cooperative);
    // SAFETY: the C caller gave us the kernel's arguments in one of the two ways.
    let packed = unsafe { function.pack_raw(arguments) }?;
    let work = Work::from(Action::Kernel(function, config, packed));
    Ok(match old.and_then(|old| old.note::<Hints>()) {
        Some(&hints) => work.with_note(hints),
        None => work,
    })
}

#[export]
fn hipGraphExecKernelNodeSetParams(
    executable: Handle,
    node: Handle,
    parameters: Option<&KernelNodeParameters>,
) -> Result {
    let (known, node) = node_in(executable, node)?;
    let (function, config, arguments) = launch_of(parameters)?;
    // SAFETY: the C caller gave us the kernel's arguments in one of the two ways.
    unsafe { (known.executable).set_launch(node, &function, config, arguments) }.map_err(refusal)
}

/// A node's arguments as C reads them. Programs write to both arrays and hand them back, again and
/// again, so they stay where they are for as long as they are large enough.
#[derive(Default)]
pub(super) struct ArgumentView {
    values: Box<[Cell<u128>]>,
    pointers: Box<[Cell<usize>]>,
}

impl ArgumentView {
    fn show(&mut self, function: &Function, packed: &[u8]) -> *mut usize {
        let (offsets, words) = (
            function.parameter_offsets(),
            packed.chunks(size_of::<u128>()),
        );
        if words.len() > self.values.len() || offsets.len() > self.pointers.len() {
            self.values = words.clone().map(|_| Cell::default()).collect();
            self.pointers = vec![Cell::default(); offsets.len()].into();
        }
        for (value, bytes) in self.values.iter().zip(words) {
            let mut word = [0; size_of::<u128>()];
            word[..bytes.len()].copy_from_slice(bytes);
            value.set(u128::from_ne_bytes(word));
        }
        for (pointer, offset) in self.pointers.iter().zip(offsets) {
            pointer.set(self.values.as_ptr().expose_provenance() + offset);
        }
        self.pointers.first().map_or(std::ptr::null_mut(), |_| {
            self.pointers.as_ptr().cast_mut().cast()
        })
    }
}

#[export]
fn hipGraphKernelNodeGetParams(node: Handle, parameters: Out<KernelNodeParameters>) -> Result {
    let (parameters, (graph, node)) = (parameters.required()?, handles::node(node)?);
    let work = graph.work(node)?;
    let (function, config, packed) = parts(&work)?;
    let sides = |hip_rt::Dim3 { x, y, z }| Dim3 { x, y, z };
    parameters.set(KernelNodeParameters {
        block: sides(config.block),
        extra: std::ptr::null_mut(),
        function: crate::state::fat_binary::name_in_c(function).unwrap_or(0),
        grid: sides(config.grid),
        arguments: handles::with_entry(&graph, |entry| {
            (entry.arguments.entry(node.index).or_default()).show(function, packed)
        }),
        dynamic_lds: config.dynamic_lds as u32,
    })
}

fn change_attributes(node: Handle, change: impl FnOnce(&mut bool, &mut Hints) -> Result) -> Result {
    let (graph, node) = handles::node(node)?;
    let old = graph.work(node)?;
    let ((function, mut config, packed), mut hints) = (parts(&old)?, hints(&old));
    change(&mut config.cooperative, &mut hints)?;
    let work = Work::from(Action::Kernel(function.clone(), config, packed.clone()));
    Ok(graph.set_work(node, work.with_note(hints))?)
}

fn no_attribute(which: i32) -> crate::failure::Failure {
    failure!(INVALID_VALUE, "{which} is no attribute of a kernel node")
}

/// `hipKernelNodeAttrValue`, as far as these attributes use it.
#[repr(C)]
union Value {
    window: AccessPolicyWindow,
    number: i32,
    cluster: Dim3,
}

#[export]
fn hipGraphKernelNodeSetAttribute(node: Handle, which: i32, value: Option<&Value>) -> Result {
    let value = required(value, "the value")?;
    change_attributes(node, |cooperative, hints| {
        // SAFETY: `which` says which field the C caller filled, and any bits are valid in each.
        unsafe {
            match which {
                kernel_attribute::COOPERATIVE => {
                    hints.cooperative = NonZero::new(value.number);
                    *cooperative = hints.cooperative.is_some();
                }
                kernel_attribute::PRIORITY => hints.priority = value.number,
                kernel_attribute::ACCESS_POLICY_WINDOW => hints.window = checked(value.window)?,
                kernel_attribute::CLUSTER_DIMENSION if release().has_later_attributes => {
                    check_cluster(value.cluster)?
                }
                _ => return Err(no_attribute(which)),
            }
        }
        Ok(())
    })
}

fn checked(window: AccessPolicyWindow) -> Result<AccessPolicyWindow> {
    let is_valid = window.size == 0
        && (0.0..=1.0).contains(&f32::from_bits(window.hit_ratio))
        && window.on_miss != access_property::PERSISTING;
    is_valid.then_some(window).ok_or_else(|| {
        failure!(
            INVALID_VALUE,
            "an access window has 0 bytes here, a hit ratio of 0 to 1, and no persisting misses"
        )
    })
}

#[export]
fn hipGraphKernelNodeGetAttribute(node: Handle, which: i32, value: Option<&mut Value>) -> Result {
    let (value, work) = (required(value, "the value")?, work_of(node)?);
    let (config, hints) = (parts(&work)?.1, hints(&work));
    match which {
        kernel_attribute::COOPERATIVE => {
            value.number = (hints.cooperative).map_or(config.cooperative.into(), NonZero::get)
        }
        kernel_attribute::PRIORITY => value.number = hints.priority,
        kernel_attribute::ACCESS_POLICY_WINDOW => value.window = hints.window,
        kernel_attribute::CLUSTER_DIMENSION if release().has_later_attributes => {
            value.cluster = ONE_BLOCK
        }
        _ => return Err(no_attribute(which)),
    }
    Ok(())
}

#[export]
fn hipGraphKernelNodeCopyAttributes(source: Handle, target: Handle) -> Result {
    let source = work_of(source)?;
    change_attributes(target, |cooperative, own| {
        (*cooperative, *own) = (parts(&source)?.1.cooperative, hints(&source));
        Ok(())
    })
}
