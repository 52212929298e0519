use kfd_ioctl::{Chip, GpuAddress};

use super::{Commands, Kernel, Refusal, Target};
use crate::{Dispatch, InstalledScratch, Packets, Scope};

const TRACE: GpuAddress = GpuAddress(0x55_0000_1000);
const ARGUMENTS: u64 = 0x7f00_1000_0000;
/// Takes the address of its arguments, in waves of 32.
const KERNEL: Kernel = Kernel {
    entry: 0x7f12_3456_7800,
    resources: [0x60af_0001, 0x84, 0x10],
    properties: 0x408,
    preloads_arguments: false,
    kernarg_size: 16,
};
const DISPATCH: Dispatch = Dispatch {
    kernel: 0x7f12_3456_0040,
    grid: [256, 6, 1],
    group: [64, 2, 1],
    private_size: 0,
    lds_size: 513,
    acquire: Scope::Agent,
    in_order: true,
};
/// RADV's, for a shader that reads what another wrote.
const BARRIER: [u32; 10] = [
    0xc000_4600,
    0x407,
    0xc006_5800,
    0,
    !0,
    0xff_ffff,
    0,
    0,
    0xa,
    0x380,
];

struct Run {
    packets: Packets,
    kernels: Vec<Kernel>,
    commands: Commands,
    base: u64,
}

impl Run {
    fn new(chip: &str, launches: impl IntoIterator<Item = (Dispatch, Kernel)>) -> Self {
        let (mut packets, mut kernels) = (Packets::default(), Vec::new());
        for (index, (dispatch, kernel)) in (0..).zip(launches) {
            let scratch = u64::from(dispatch.private_size) * 32;
            packets.push(&dispatch, GpuAddress(ARGUMENTS + 128 * index), scratch);
            if !dispatch.in_order {
                packets.clear_last_barrier_bit();
            }
            kernels.push(kernel);
        }
        Self {
            packets,
            kernels,
            commands: Commands::new(Chip::named(chip).unwrap(), TRACE).unwrap(),
            base: ARGUMENTS,
        }
    }

    fn words(&mut self, target: Target) -> Vec<u32> {
        let arguments = self.base..self.base + 128 * self.kernels.len() as u64;
        (self.commands).update((&self.packets, arguments), |at| &self.kernels[at], target);
        self.commands.words().to_vec()
    }

    fn move_to(&mut self, base: u64) {
        self.packets.move_arguments(base.wrapping_sub(self.base));
        self.base = base;
    }
}

#[test]
fn a_chain_has_the_words_of_radv_and_iree_and_repeats_no_register() {
    let beside = Dispatch {
        in_order: false,
        grid: [100, 6, 1],
        ..DISPATCH
    };
    let launches = [DISPATCH, DISPATCH, beside].map(|it| (it, KERNEL));
    let wanted = [
        &BARRIER[..],
        &[0xc004_3700, 0x500, 0x1000, 0x55, 0x3456_0040, 0x7f12],
        &[0xc006_7602, 0x204, 0, 0, 0, 64, 2, 1],
        &[0xc002_7602, 0x20c, 0x1234_5678, 0x7f],
        // PRIV; two units of LDS, and TRAP_PRESENT.
        &[0xc002_7602, 0x212, 0x60bf_0001, 0x1_00c4],
        &[0xc001_7602, 0x228, 0x10],
        &[0xc001_7602, 0x215, 0],
        &[0xc002_7602, 0x240, 0x1000_0000, 0x7f00],
        &[0xc003_1502, 4, 3, 1, 0x8005],
        &BARRIER,
        &[0xc001_7602, 0x240, 0x1000_0080],
        &[0xc003_1502, 4, 3, 1, 0x8005],
        &[0xc001_7602, 0x240, 0x1000_0100],
        // ROCr's initiator, for a grid in work-items.
        &[0xc003_1502, 100, 6, 1, 0x8025],
        &BARRIER[..2],
        &[0xc004_3700, 0x500, 0x1000, 0x55, 0, 0],
    ];
    let words = Run::new("gfx1100", launches).words(Target::default());
    assert_eq!(words, wanted.concat());
}

#[test]
fn each_wait_is_followed_by_the_acquire_of_its_own_dispatch() {
    let scopes = [Scope::Agent, Scope::System, Scope::System, Scope::Agent];
    let launches = scopes.map(|acquire| {
        (
            Dispatch {
                acquire,
                ..DISPATCH
            },
            KERNEL,
        )
    });
    let words = Run::new("gfx1201", launches).words(Target::default());
    let barriers = words.windows(10).filter(|it| it[..9] == BARRIER[..9]);
    // GL2_INV and GL2_WB.
    let on_l2 = Vec::from_iter(barriers.map(|it| it[9] & 0xc000));
    assert_eq!(on_l2, [0, 0xc000, 0xc000, 0]);
}

#[test]
fn commands_that_follow_a_change_are_those_made_after_it() {
    // The packet's address of one kernel lies in the register that has the next one's arguments.
    let reads_packet = Kernel {
        properties: 0x40a,
        resources: [0, 0x88, 0],
        ..KERNEL
    };
    let launches = [reads_packet, KERNEL, reads_packet].map(|it| (DISPATCH, it));
    let mut run = Run::new("gfx1201", launches);
    // Near by, across a multiple of 4 GiB, and back.
    for base in [ARGUMENTS, ARGUMENTS - 4096, (1 << 40) - 128, ARGUMENTS] {
        let mut fresh = Run::new("gfx1201", launches);
        run.move_to(base);
        fresh.move_to(base);
        assert_eq!(run.words(Target::default()), fresh.words(Target::default()));
    }

    let mut old = DISPATCH;
    let (grid, lds_size) = ([65, 1, 9], 4096);
    let other_grid = Dispatch { grid, ..old };
    for (new, is_in_place) in [(other_grid, true), (Dispatch { lds_size, ..old }, false)] {
        run.commands.take_changes();
        run.packets.replace(1, &new);
        run.commands.replace(1, (&old, &KERNEL), (&new, &KERNEL));
        let mut fresh = Run::new("gfx1201", [launches[0], (new, KERNEL), launches[2]]);
        assert_eq!(run.words(Target::default()), fresh.words(Target::default()));
        assert_eq!(run.commands.take_changes().unwrap().len() == 5, is_in_place);
        old = new;
    }
}

#[test]
fn what_cannot_be_pm4_stays_packets_between_buffers() {
    let private = Dispatch {
        private_size: 16,
        ..DISPATCH
    };
    let preloads = Kernel {
        preloads_arguments: true,
        ..KERNEL
    };
    let unknown = Kernel {
        properties: 0x488,
        ..KERNEL
    };
    let kernels = [KERNEL, preloads, unknown, KERNEL, KERNEL];
    let dispatches = [DISPATCH, DISPATCH, DISPATCH, private, DISPATCH];
    let mut run = Run::new("gfx1030", dispatches.into_iter().zip(kernels));
    let scratch = InstalledScratch {
        per_wave: 1024,
        ring_size: 0x1a00,
        descriptor: [0; 4],
        address: 0,
    };
    let always = [Refusal::Preload, Refusal::Descriptor];
    for (scratch, more, middle) in [
        (None, Some(Refusal::Scratch), 1..4),
        (Some(scratch), None, 1..3),
    ] {
        run.words(Target { queue: 0, scratch });
        let pieces = run.commands.pieces().iter();
        let pieces = Vec::from_iter(pieces.map(|it| (it.packets.clone(), it.words.is_some())));
        let last = middle.end..5;
        assert_eq!(pieces, [(0..1, true), (middle, false), (last, true)]);
        let reasons = run.commands.refusals().map(|(_, why)| why);
        assert!(reasons.eq(always.into_iter().chain(more)));
    }
}

#[test]
fn a_run_too_long_for_one_buffer_takes_two_that_each_stand_alone() {
    let mut run = Run::new("gfx1151", vec![(DISPATCH, KERNEL); 60_000]);
    let words = run.words(Target::default());
    let [first, second] = run.commands.pieces() else {
        panic!("18 words for each kernel make two buffers");
    };
    assert_eq!(first.packets.end, second.packets.start);
    assert_eq!(second.packets.end, 60_000);
    let [first, second] = [first, second].map(|it| it.words.clone().unwrap());
    assert!(first.len() <= 0xf_ffff && second.start % 64 == 0);
    // All up to the address of the arguments, and the last wait.
    assert_eq!(words[first.start..][..40], words[second.start..][..40]);
    assert_eq!(words[first.end - 8..][..2], BARRIER[..2]);
}
