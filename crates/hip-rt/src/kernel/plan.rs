//! All that a launch needs to know of its kernel, worked out once.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use amdgpu_loader::{Argument, ArgumentKind, Kernel, LoadedKernel};
use aql_queue::{Dispatch, KERNARG_ALIGNMENT, Scope, pm4};

use super::config::LaunchConfig;
use super::hidden::HiddenArguments;
use super::occupancy::Residency;
use crate::base::{Result, error};
use crate::queue::QueuePool;

/// The place of one of the caller's arguments.
#[derive(Clone, Copy)]
pub(crate) struct Parameter {
    pub(crate) offset: u32,
    pub(crate) size: u32,
}

/// What a plan adds for the fast path, which only an ordinary kernel takes: one whose hidden arguments
/// have their usual layout, with no dynamic stack, and no demands of shape or alignment.
#[derive(Default)]
pub(crate) struct FastPath {
    /// The block limit, which is 0 for a kernel that is not ordinary, so that no launch of it fits.
    pub(super) max_block_size: u32,
    /// Whether each parameter has 4 or 8 bytes.
    pub(crate) has_only_words: bool,
    pub(crate) scratch_per_wave: u64,
    /// The bytes before the hidden arguments.
    pub(crate) packed_size: u32,
}

impl FastPath {
    fn of(plan: &Plan) -> Option<Self> {
        let kernel = &plan.kernel;
        let packed_size = plan.hidden.start().unwrap_or(plan.kernarg_size);
        let is_ordinary = plan.kernarg_slack == 0
            && plan.parameters_end <= packed_size
            && plan.hidden.are_all_common()
            && !kernel.uses_dynamic_stack
            && kernel.required_workgroup_size.is_none();
        is_ordinary.then(|| Self {
            max_block_size: plan.max_block_size,
            has_only_words: plan.parameters.iter().all(|p| matches!(p.size, 4 | 8)),
            scratch_per_wave: u64::from(kernel.private_size) * u64::from(kernel.wave_size),
            packed_size,
        })
    }
}

/// A loaded kernel, as a launch needs it.
pub(crate) struct Plan {
    pub(super) descriptor: u64,
    /// The queue pool of the kernel's device.
    pub(super) queue_pool: Arc<QueuePool>,
    pub(crate) parameters: Box<[Parameter]>,
    /// Where the last parameter ends.
    pub(crate) parameters_end: u32,
    pub(crate) hidden: HiddenArguments,
    pub(crate) kernarg_size: u32,
    /// Spare bytes for aligning the arguments, if they need more than `KERNARG_ALIGNMENT`.
    pub(crate) kernarg_slack: u32,
    pub(crate) max_block_size: u32,
    pub(crate) max_dynamic_lds: AtomicU32,
    pub(crate) fast_path: FastPath,
    acquire: Scope,
    pub(crate) residency: Residency,
    pub(crate) kernel: Kernel,
}

impl Plan {
    /// `heap` gives the address of device `malloc`'s records, if the kernel needs them.
    pub(crate) fn new(
        loaded: LoadedKernel<'_>,
        queue_pool: &Arc<QueuePool>,
        heap: &dyn Fn() -> Result<u64>,
    ) -> Result<Self> {
        let agent = &queue_pool.agent;
        let (kernel, properties) = (loaded.kernel, &agent.properties);
        let name = &kernel.name;
        let is_plain = |kind| matches!(kind, ArgumentKind::ByValue | ArgumentKind::GlobalBuffer);
        if let Some(odd) = kernel.explicit_arguments().find(|a| !is_plain(a.kind)) {
            return Err(error!(
                NotSupported,
                "kernel {name:?} takes an OpenCL argument ({:?}), which HIP cannot pass", odd.kind
            ));
        }
        let spare_lds = properties
            .lds_size
            .checked_sub(kernel.lds_size)
            .ok_or_else(|| {
                error!(
                    InvalidImage,
                    "kernel {name:?} declares {} bytes of LDS, and the device has {}",
                    kernel.lds_size,
                    properties.lds_size
                )
            })?;
        let parameters: Box<[_]> = (kernel.explicit_arguments())
            .map(|&Argument { offset, size, .. }| Parameter { offset, size })
            .collect();
        let residency = Residency::of(kernel, &agent.gpu);
        let mut plan = Self {
            descriptor: loaded.descriptor_address,
            queue_pool: queue_pool.clone(),
            parameters_end: parameters
                .iter()
                .map(|p| p.offset + p.size)
                .max()
                .unwrap_or(0),
            parameters,
            hidden: HiddenArguments::new(kernel, &agent.gpu, heap)?,
            kernarg_size: kernel.kernarg_size.max(kernel.descriptor.kernarg_size),
            kernarg_slack: kernel.kernarg_alignment.saturating_sub(KERNARG_ALIGNMENT),
            max_block_size: (kernel.max_workgroup_size.min(properties.max_block_size))
                .min(residency.waves_per_unit.saturating_mul(kernel.wave_size)),
            max_dynamic_lds: AtomicU32::new(spare_lds),
            fast_path: FastPath::default(),
            // Most GPUs do not cache host memory, and other outside writes arrive behind a system-scope fence.
            acquire: match agent.gpu.chip().family.needs_system_acquire {
                true => Scope::System,
                false => Scope::Agent,
            },
            residency,
            kernel: kernel.clone(),
        };
        if !agent.settings.launches_block {
            plan.fast_path = FastPath::of(&plan).unwrap_or_default();
        }
        Ok(plan)
    }

    /// Whether its launches use buffered `printf`, and so must be waited for.
    pub(crate) fn has_printf_buffer(&self) -> bool {
        self.hidden.printf_buffer.is_some()
    }

    /// Bytes of scratch memory for each work-item of a launch.
    #[inline]
    pub(crate) fn private_size(&self) -> u32 {
        let stack_size = &self.queue_pool.agent.stack_size;
        match self.kernel.uses_dynamic_stack {
            // Relaxed: the value stands alone.
            true => (self.kernel.private_size).max(stack_size.load(Ordering::Relaxed)),
            false => self.kernel.private_size,
        }
    }

    /// The packet of a launch that was checked.
    #[inline(always)]
    pub(crate) fn packet(&self, config: &LaunchConfig, private_size: u32) -> Dispatch {
        let [x, y, z] = config.shape();
        Dispatch {
            kernel: self.descriptor,
            grid: [x.items(), y.items(), z.items()],
            group: [x.block as u16, y.block as u16, z.block as u16],
            lds_size: self.kernel.lds_size + config.dynamic_lds as u32,
            private_size,
            acquire: self.acquire,
            // The queue may exchange its scratch memory at this packet, and running kernels lose theirs.
            in_order: !config.any_order || config.cooperative || private_size > 0,
        }
    }

    /// What PM4 commands need of its descriptor.
    pub(crate) fn pm4(&self) -> pm4::Kernel {
        let descriptor = &self.kernel.descriptor;
        pm4::Kernel {
            entry: self.descriptor.wrapping_add_signed(descriptor.entry_offset),
            resources: [descriptor.rsrc1, descriptor.rsrc2, descriptor.rsrc3],
            properties: descriptor.code_properties,
            preloads_arguments: descriptor.kernarg_preload_length > 0,
            kernarg_size: self.kernarg_size,
        }
    }

    #[inline]
    pub(crate) fn max_dynamic_lds(&self) -> u32 {
        // Relaxed: the value stands alone.
        self.max_dynamic_lds.load(Ordering::Relaxed)
    }

    /// Checks that `size` bytes of arguments, packed by the caller, hold every parameter.
    #[inline]
    pub(crate) fn check_packed_size(&self, size: usize) -> Result<()> {
        if size >= self.parameters_end as usize {
            return Ok(());
        }
        let is_cut = |parameter: &Parameter| (parameter.offset + parameter.size) as usize > size;
        Err(error!(
            InvalidValue,
            "kernel {:?} takes {} bytes of arguments, and {size} were given: {} is missing",
            self.kernel.name,
            self.parameters_end,
            self.describe(self.parameters.iter().position(is_cut).unwrap_or(0))
        ))
    }

    /// Names a parameter as well as the metadata allows: "argument 2 (float scale)".
    pub(crate) fn describe(&self, index: usize) -> String {
        let number = index + 1;
        let Some(argument) = self.kernel.explicit_arguments().nth(index) else {
            return format!("argument {number}");
        };
        let fallback = match argument.kind {
            ArgumentKind::GlobalBuffer => "a pointer",
            _ => "a value",
        };
        let words = [&argument.type_name, &argument.name].map(Option::as_deref);
        match Vec::from_iter(words.into_iter().flatten()).join(" ") {
            unnamed if unnamed.is_empty() => format!("argument {number} ({fallback})"),
            declared => format!("argument {number} ({})", declared.escape_debug()),
        }
    }
}
