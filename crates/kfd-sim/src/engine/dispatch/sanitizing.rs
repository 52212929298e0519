//! Turns what the emulator's sanitizer and the page table notice into findings.

use std::sync::atomic::Ordering::SeqCst;

use amdgpu_emu::{Bug, EventKind, FaultKind, Verb};

use super::Dispatch;
use super::traps::TrapContext;
use crate::config::Sanitize;
use crate::engine::image::Image;
use crate::engine::queue_state::QueueFailure;
use crate::findings::{Finding, FindingKind, Site};
use crate::gpu::LDS_APERTURE;
use crate::machine::Machine;
use crate::memory::{AddressSpace, PAGE};

/// The action of an instruction that the hardware refused.
const FAULTED: &str = "access";

/// A [`Site`] before its instruction is looked up.
#[derive(Clone, Copy)]
struct Actor {
    action: &'static str,
    group: [u32; 3],
    item: [u32; 3],
    pc: u64,
}

fn kind_of(bug: Bug) -> FindingKind {
    match bug {
        Bug::LdsRace => FindingKind::LdsRace,
        Bug::GlobalRace => FindingKind::GlobalRace,
        Bug::UnwrittenLds => FindingKind::UnwrittenLds,
        Bug::UnwrittenMemory => FindingKind::UnwrittenMemory,
        Bug::UnwrittenScratch => FindingKind::UnwrittenScratch,
        Bug::GlobalOutOfBounds => FindingKind::GlobalOutOfBounds,
        Bug::LdsOutOfBounds => FindingKind::LdsOutOfBounds,
        Bug::ScratchOutOfBounds => FindingKind::ScratchOutOfBounds,
        Bug::DivergentBarrier => FindingKind::DivergentBarrier,
        Bug::MissingWait => FindingKind::MissingWait,
    }
}

impl Dispatch {
    /// Reports what the sanitizer has found since the last call.
    pub(super) fn collect_findings(&self, machine: &Machine, space: &AddressSpace) {
        let Some(sanitizer) = self.kernel.sanitizer() else {
            return;
        };
        for found in sanitizer.take_findings() {
            let sites = found.earlier.into_iter().chain([found.site]);
            let actors = Vec::from_iter(sites.map(|site| self.actor(site)));
            let what = (kind_of(found.bug), found.address);
            self.add_finding(machine, space, what, found.place(), &actors);
        }
    }

    /// Reports an access that the hardware itself refuses for its address.
    pub(super) fn note_stray_access(&self, trap: &TrapContext) {
        let TrapContext {
            machine,
            space,
            resident,
            event,
        } = trap;
        if self.kernel.sanitizer().is_none() {
            return;
        }
        let (kind, address) = match event.kind {
            EventKind::MemoryFault { fault, .. } if fault.kind == FaultKind::NotPresent => (
                self.kind_of_fault(machine, space, fault.address),
                fault.address,
            ),
            EventKind::MemoryViolation { address }
                if (u64::from(self.kernel.lds_bytes())..1 << 32)
                    .contains(&address.wrapping_sub(LDS_APERTURE)) =>
            {
                (FindingKind::LdsOutOfBounds, address - LDS_APERTURE)
            }
            _ => return,
        };
        let first = resident.group.waves()[event.wave].exec().trailing_zeros() % 64;
        let lane = event.kind.lane().map_or(first, u32::from);
        let actor = Actor {
            action: FAULTED,
            group: resident.id,
            item: self.kernel.work_item(resident.id, event.wave as u32, lane),
            pc: event.pc,
        };
        let what = (kind, Some(address));
        self.add_finding(machine, space, what, [event.pc; 2], &[actor]);
    }

    fn kind_of_fault(&self, machine: &Machine, space: &AddressSpace, address: u64) -> FindingKind {
        // The addresses beside a buffer may have been another's, so an overrun is likelier there.
        let neighbour = (space.buffer_at(address.wrapping_sub(PAGE)))
            .or_else(|| space.buffer_at(address.wrapping_add(PAGE)));
        let scratch = (self.kernel.scratch_address()).and_then(|start| space.buffer_at(start));
        match (neighbour, scratch) {
            (Some(it), Some(scratch)) if it.address == scratch.address => {
                FindingKind::ScratchOutOfBounds
            }
            (None, _) if machine.findings.was_unmapped(address) => FindingKind::UseAfterFree,
            _ => FindingKind::GlobalOutOfBounds,
        }
    }

    /// Stops the queue as a trap would, if the kernel has a bug and that is to be an error. It might never end.
    pub(super) fn fails_for_findings(&self, machine: &Machine, space: &AddressSpace) -> bool {
        let fails = machine.config.sanitizing() == Sanitize::Stop && self.has_findings.load(SeqCst);
        if fails {
            (self.queue).stop(machine, space, QueueFailure::found_by_sanitizer(), "");
        }
        fails
    }

    fn actor(&self, site: amdgpu_emu::Site) -> Actor {
        let group = self.kernel.group_numbered(site.group);
        Actor {
            action: match site.verb {
                Verb::Load => "load",
                Verb::Store => "store",
                Verb::Atomic => "atomic",
                Verb::Use => "use",
                Verb::Barrier => "barrier",
                Verb::Bypass => "bypass",
            },
            group,
            item: (self.kernel).work_item(group, site.wave.into(), site.lane.into()),
            pc: site.pc,
        }
    }

    fn add_finding(
        &self,
        machine: &Machine,
        space: &AddressSpace,
        (kind, address): (FindingKind, Option<u64>),
        pcs: [u64; 2],
        actors: &[Actor],
    ) {
        let descriptor = self.kernel.descriptor_address();
        let image = Image::holding(space, descriptor);
        let kernel = image.as_ref().and_then(|it| it.kernel_name(descriptor));
        let offset = |pc: u64| pc.wrapping_sub(image.as_ref().map_or(0, |it| it.base));
        let site = |actor: &Actor| Site {
            action: actor.action,
            group: actor.group,
            item: actor.item,
            offset: offset(actor.pc),
            instruction: self.instruction_at(machine, space, actor.pc),
            source: self.source_of(machine, space, actor.pc),
        };
        let describe = || Finding {
            kind,
            kernel: kernel.clone(),
            address,
            sites: actors.iter().map(site).collect(),
        };
        let tell = |finding: &Finding| {
            // A fault is an error and a diagnostic already.
            if actors[0].action != FAULTED || machine.config.sanitizing() == Sanitize::Report {
                self.queue.report(machine, &finding.to_string());
            }
        };
        let stops = (machine.config.sanitizing() == Sanitize::Stop).then_some(self.queue.gpu);
        (machine.findings).add(
            (kind, kernel.clone(), pcs.map(offset)),
            stops,
            describe,
            tell,
        );
        // Only now, so that the finding is there when another thread stops the queue for it.
        self.has_findings.store(true, SeqCst);
    }
}
