//! A run's PM4 commands, for each of the queues that have lately replayed it.
//!
//! Commands differ between queues only if a kernel needs scratch memory or the queue's address.

use aql_queue::Trace;
use aql_queue::pm4::{Commands, Target};
use kfd_ioctl::GpuAddress;

use super::InFlight;
use super::resident::Resident;
use crate::base::Result;
use crate::device::Device;
use crate::stream::Recording;

/// Twice the default number of queues, since each may also be met without its scratch memory.
const MOST_KEPT: usize = 8;

struct Encoding {
    target: Target,
    commands: Commands,
    /// The GPU's copy of them.
    copy: Resident,
    /// For layers with more different kernels than the branch's trace can name.
    traces: Vec<Trace>,
}

/// Its owner must [`release`](Self::release) it.
pub(super) struct Encodings {
    /// The most recently used comes first.
    all: Vec<Encoding>,
    trace: GpuAddress,
}

impl Encodings {
    pub(super) fn new(trace: GpuAddress) -> Self {
        let all = Vec::new();
        Self { all, trace }
    }

    /// The commands that were last prepared, with the address of their copy if they have any words.
    #[inline]
    pub(super) fn current(&self) -> Option<(&Commands, Option<GpuAddress>)> {
        (self.all.first()).map(|it| (&it.commands, it.copy.address()))
    }

    pub(super) fn commands(&mut self) -> impl Iterator<Item = &mut Commands> {
        self.all.iter_mut().map(|it| &mut it.commands)
    }

    /// Makes those for `target` the current ones. With too many, it takes over the least recently used.
    fn choose(&mut self, device: &Device, target: Target) -> &mut Encoding {
        let known = self.all.iter().position(|it| it.target == target);
        if known.is_none() && self.all.len() < MOST_KEPT {
            let commands = Commands::new(device.gpu().chip(), self.trace);
            self.all.reserve_exact(1);
            self.all.push(Encoding {
                target,
                commands: commands.expect("only a chip that takes PM4 has a trace"),
                copy: Resident::default(),
                traces: Vec::new(),
            });
        }
        let place = known.unwrap_or(self.all.len() - 1);
        self.all[..=place].rotate_right(1);
        self.all[0].target = target;
        &mut self.all[0]
    }

    /// Brings the GPU's copy of the commands for `target` up to date with `recording`.
    pub(super) fn prepare(
        &mut self,
        (device, in_flight): (&Device, &InFlight),
        recording: &Recording,
        target: Target,
    ) -> Result<()> {
        let Encoding {
            commands,
            copy,
            traces,
            ..
        } = self.choose(device, target);
        recording.update_commands(commands, target);
        for _ in 0..commands.missing_traces() {
            let trace = device.state.agent.health.new_trace()?;
            commands.add_trace(trace.address());
            traces.push(trace);
        }
        recording.update_commands(commands, target);
        let changes = commands.take_changes();
        let bytes = bytemuck::cast_slice(commands.words());
        if bytes.is_empty() || changes.is_none() && copy.address().is_some() {
            return Ok(());
        }
        let changes = changes.map(|words| 4 * words.start..4 * words.end);
        copy.upload((device, in_flight), bytes.len(), changes.as_slice(), |_| {
            bytes
        })
    }

    pub(super) fn release(&mut self, device: &Device, in_flight: &InFlight) {
        (self.all.iter_mut()).for_each(|it| it.copy.release(device, in_flight));
    }
}
