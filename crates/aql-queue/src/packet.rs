//! AQL packets, as the HSA specification and AMD's firmware lay them out.

use kfd_ioctl::GpuAddress;

/// How far a fence reaches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// No fence.
    None = 0,
    /// Other kernels of this GPU.
    Agent = 1,
    /// The host and other devices too.
    System = 2,
}

/// One kernel launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Dispatch {
    /// The address of the kernel's descriptor.
    pub kernel: u64,
    /// Work-items, not groups, in each dimension.
    pub grid: [u32; 3],
    /// Work-items of a group in each dimension.
    pub group: [u16; 3],
    /// Bytes of scratch memory for each work-item.
    pub private_size: u32,
    /// Bytes of LDS for each group, static and dynamic together.
    pub lds_size: u32,
    /// Whose earlier writes the kernel must see. Its own are released to the agent; a
    /// [`Marker`](crate::Marker) takes them further.
    pub acquire: Scope,
    /// Whether it waits for all earlier packets to finish. If not, it may run beside earlier
    /// kernels.
    pub in_order: bool,
}

const VENDOR: u64 = 0;
const INVALID: u64 = 1;
const KERNEL_DISPATCH: u64 = 2;
const BARRIER_AND: u64 = 3;
/// The packet starts only when all before it have finished.
const IN_ORDER: u64 = 1 << 8;

/// 64 bytes. The first word holds the header, and so publishes the rest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Packet(pub(crate) [u64; 8]);

impl Packet {
    /// A slot that holds no packet. Zeros would be a vendor packet.
    pub(crate) const EMPTY_HEADER: u64 = INVALID;

    #[inline(always)]
    pub(crate) fn dispatch(dispatch: &Dispatch, kernarg: GpuAddress) -> Self {
        const DIMENSIONS: u64 = 3;
        let [group_x, group_y, group_z] = dispatch.group.map(u64::from);
        let [grid_x, grid_y, grid_z] = dispatch.grid.map(u64::from);
        let overlap = if dispatch.in_order { 0 } else { IN_ORDER };
        let header = header(KERNEL_DISPATCH, dispatch.acquire, Scope::Agent) & !overlap;
        Self([
            header | DIMENSIONS << 16 | group_x << 32 | group_y << 48,
            group_z | grid_x << 32,
            grid_y | grid_z << 32,
            u64::from(dispatch.private_size) | u64::from(dispatch.lds_size) << 32,
            dispatch.kernel,
            kernarg.0,
            0,
            0,
        ])
    }

    /// Holds the queue until the signal `dependency` is zero.
    pub(crate) fn wait_for(dependency: GpuAddress, acquire: Scope) -> Self {
        let header = header(BARRIER_AND, acquire, Scope::None);
        Self([header, dependency.0, 0, 0, 0, 0, 0, 0])
    }

    /// As [`wait_for`](Self::wait_for), and then does the work of a [`marker`](Self::marker).
    pub(crate) fn marker_after(dependency: GpuAddress, completion: GpuAddress) -> Self {
        let mut packet = Self::marker(completion);
        packet.0[1] = dependency.0;
        packet
    }

    /// Makes all earlier work visible to the system, and then decrements the signal `completion`.
    pub(crate) fn marker(completion: GpuAddress) -> Self {
        Self::signal(completion, Scope::System, Scope::System)
    }

    /// As [`marker`](Self::marker), with these fences.
    pub(crate) fn signal(completion: GpuAddress, acquire: Scope, release: Scope) -> Self {
        let header = header(BARRIER_AND, acquire, release);
        Self([header, 0, 0, 0, 0, 0, 0, completion.0])
    }

    /// The same dispatch, in order, doing the work of a [`marker`](Self::marker) too.
    pub(crate) fn with_marker(mut self, completion: GpuAddress) -> Self {
        self.0[0] = self.0[0] & !0xffff | header(KERNEL_DISPATCH, Scope::System, Scope::System);
        self.0[7] = completion.0;
        self
    }

    /// The scratch bytes for each work-item of the packet with this `header`, and 0 if it is no dispatch.
    #[cfg(not(loom))]
    pub(crate) fn private_size(header: u64, fourth_word: impl FnOnce() -> u64) -> u64 {
        match header & 0xff {
            KERNEL_DISPATCH => fourth_word() & u64::from(u32::MAX),
            _ => 0,
        }
    }

    /// The descriptor of the kernel that it runs, if it is a dispatch. Like the next two, this goes
    /// by the body, since the command processor invalidates the header of a packet that it has
    /// begun.
    pub(crate) fn kernel(&self) -> Option<u64> {
        Some(self.0[4]).filter(|&address| address != 0)
    }

    /// The signal that it waits for, if it is a barrier.
    pub(crate) fn dependency(&self) -> Option<GpuAddress> {
        Some(self.0[1])
            .filter(|&signal| signal != 0 && self.0[2..7] == [0; 5])
            .map(GpuAddress)
    }

    pub(crate) fn completion(&self) -> Option<GpuAddress> {
        Some(self.0[7]).filter(|&it| it != 0).map(GpuAddress)
    }

    /// Whether it is a dispatch or a vendor packet.
    pub(crate) fn is_work(&self) -> bool {
        self.0[2] != 0
    }

    /// What [`dispatch`](Self::dispatch) made it from, if it is such a packet and has its header.
    pub(crate) fn as_dispatch(&self) -> Option<Dispatch> {
        let [first, second, third, sizes, ..] = self.0;
        let is_system = first >> 9 & 3 == Scope::System as u64;
        Some(Dispatch {
            kernel: self.kernel()?,
            grid: [second >> 32, third, third >> 32].map(|it| it as u32),
            group: [first >> 32, first >> 48, second].map(|it| it as u16),
            private_size: sizes as u32,
            lds_size: (sizes >> 32) as u32,
            acquire: if is_system {
                Scope::System
            } else {
                Scope::Agent
            },
            in_order: first & IN_ORDER != 0,
        })
    }

    /// The address of a dispatch's arguments.
    pub(crate) fn kernarg(&self) -> u64 {
        self.0[5]
    }

    /// Runs PM4 commands that dispatch kernels, after all earlier packets. They acquire for themselves.
    pub(crate) fn run_dispatches(commands: GpuAddress, words: u32) -> Self {
        let mut packet = Self::run_pm4(commands, words, GpuAddress::NULL);
        packet.0[0] |= header(VENDOR, Scope::None, Scope::Agent);
        packet
    }

    /// AMD's vendor packet that runs `words` words of PM4 commands at `commands`.
    pub(crate) fn run_pm4(commands: GpuAddress, words: u32, completion: GpuAddress) -> Self {
        const FORMAT_PM4: u64 = 1;
        const INDIRECT_BUFFER: u64 = 0xc002_3f00;
        const VALID: u64 = 1 << 23;
        const WORDS_LEFT_IN_PACKET: u64 = 10;
        Self([
            VENDOR | FORMAT_PM4 << 16 | INDIRECT_BUFFER << 32,
            commands.0,
            u64::from(words) | VALID | WORDS_LEFT_IN_PACKET << 32,
            0,
            0,
            0,
            0,
            completion.0,
        ])
    }
}

#[inline]
fn header(kind: u64, acquire: Scope, release: Scope) -> u64 {
    kind | IN_ORDER | (acquire as u64) << 9 | (release as u64) << 11
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(packet: Packet) -> Vec<u32> {
        let halves = packet.0.map(|word| [word as u32, (word >> 32) as u32]);
        halves.concat()
    }

    #[test]
    fn the_pm4_packet_has_the_words_that_rocm_sends() {
        let packet = words(Packet::run_pm4(
            GpuAddress(0x7f12_3456_7000),
            7,
            GpuAddress(0xabc0),
        ));
        let seen = [
            0x0001_0000,
            0xc002_3f00,
            0x3456_7000,
            0x7f12,
            0x0080_0007,
            0xa,
        ];
        assert_eq!(packet[..6], seen);
        assert_eq!(packet[14..], [0xabc0, 0]);
    }

    #[test]
    fn a_dispatch_is_laid_out_as_in_hsa_h() {
        let dispatch = Dispatch {
            kernel: 0x11_0000_0040,
            grid: [100, 200, 300],
            group: [4, 5, 6],
            private_size: 16,
            lds_size: 32,
            acquire: Scope::Agent,
            in_order: true,
        };
        let packet = words(Packet::dispatch(&dispatch, GpuAddress(0x22_0000_0080)));
        let head = [0x3_0b02, 0x5_0004, 6, 100, 200, 300, 16, 32];
        assert_eq!(packet[..8], head);
        assert_eq!(packet[8..], [0x40, 0x11, 0x80, 0x22, 0, 0, 0, 0]);

        let marked =
            words(Packet::dispatch(&dispatch, GpuAddress::NULL).with_marker(GpuAddress(0xabc0)));
        assert_eq!(
            (marked[0], marked[1], marked[14]),
            (0x3_1502, 0x5_0004, 0xabc0)
        );
        let in_order = false;
        let free = words(Packet::dispatch(
            &Dispatch {
                in_order,
                ..dispatch
            },
            GpuAddress::NULL,
        ));
        assert_eq!(free[0], 0x3_0a02);
    }
}
