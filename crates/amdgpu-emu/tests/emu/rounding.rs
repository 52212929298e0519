//! Each rounding mode, against a port of LLVM's software floats.

use amdgpu_emu::Stop;
use fastrand::Rng;
use rustc_apfloat::ieee::{Double, Half, Single};
use rustc_apfloat::{Float, FloatConvert, Round};

use crate::programs::awkward_float;
use crate::rig::{HIP_MODE, config, first, lane_pair, routines, set_lanes};

/// In the order of MODE's fields.
const MODES: [Round; 4] = [
    Round::NearestTiesToEven,
    Round::TowardPositive,
    Round::TowardNegative,
    Round::TowardZero,
];

fn check<Source: Float, Result: Float>(
    routine: &str,
    expected: impl Fn([Source; 3], Round) -> Result,
) {
    let (mut gpu, mut rng) = (routines(), Rng::with_seed(11));
    let fraction_bits = Source::PRECISION as u32 - 1;
    for (mode, round) in (0..).zip(MODES) {
        for _ in 0..100 {
            let sources = [(); 64].map(|()| {
                let mut bits = [(); 3].map(|()| {
                    awkward_float(
                        &mut rng,
                        Source::BITS as u32 - 1 - fraction_bits,
                        fraction_bits,
                    )
                });
                if rng.u8(..4) == 0 {
                    // An addend that nearly cancels the product.
                    let product = (Source::from_bits(bits[0].into())
                        * Source::from_bits(bits[1].into()))
                    .value;
                    bits[2] = (-product).to_bits() as u64 ^ rng.u64(..2);
                }
                bits
            });
            let mut group = gpu.group(routine, &config());
            // The field of the other precision holds another mode.
            let (single, other) = if Result::BITS == 32 {
                (mode, 3 - mode)
            } else {
                (3 - mode, mode)
            };
            first(&mut group).set_mode(HIP_MODE | single | other << 2);
            for (index, register) in [2, 4, 6].into_iter().enumerate() {
                set_lanes(first(&mut group), register, |lane| sources[lane][index]);
            }
            assert_eq!(gpu.run(&mut group), Stop::Finished);
            for (lane, bits) in sources.iter().enumerate() {
                let found = Result::from_bits(
                    (lane_pair(first(&mut group), 0, lane) & u64::MAX >> (64 - Result::BITS))
                        .into(),
                );
                let expected = expected(bits.map(|bits| Source::from_bits(bits.into())), round);
                let agree = if expected.is_nan() {
                    found.is_nan()
                } else {
                    found.bitwise_eq(expected)
                };
                assert!(
                    agree,
                    "{routine} {round:?} of {bits:#x?}: {:#x}, not {:#x}",
                    found.to_bits(),
                    expected.to_bits()
                );
            }
        }
    }
}

fn check_arithmetic<T: Float>() {
    check(&format!("add_f{}", T::BITS), |[a, b, _]: [T; 3], round| {
        a.add_r(b, round).value
    });
    check(&format!("mul_f{}", T::BITS), |[a, b, _]: [T; 3], round| {
        a.mul_r(b, round).value
    });
    check(&format!("fma_f{}", T::BITS), |[a, b, c]: [T; 3], round| {
        a.mul_add_r(b, c, round).value
    });
}

#[test]
fn arithmetic_follows_the_mode() {
    check_arithmetic::<Half>();
    check_arithmetic::<Single>();
    check_arithmetic::<Double>();
}

#[test]
fn narrowing_follows_the_mode() {
    check::<Single, Half>("narrow_f32", |[a, ..], round| {
        a.convert_r(round, &mut false).value
    });
    check::<Double, Single>("narrow_f64", |[a, ..], round| {
        a.convert_r(round, &mut false).value
    });
}

/// A program linked with `-ffast-math` starts every thread like this.
#[test]
#[cfg(target_arch = "x86_64")]
fn the_hosts_float_environment_is_neither_used_nor_changed() {
    const FLUSH_AND_ROUND_UP: u32 = 0x1F80 | 0x8040 | 0x4000;
    let (mut gpu, mut after) = (routines(), 0u32);
    let mut group = gpu.group("add_f32", &config());
    set_lanes(first(&mut group), 2, |lane| [1, 0x3F80_0000][lane % 2]);
    set_lanes(first(&mut group), 4, |_| 1);
    // SAFETY: this thread does no float arithmetic of its own until the default is back.
    unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &FLUSH_AND_ROUND_UP) };
    let stop = gpu.run(&mut group);
    // SAFETY: both pointers are to live words, and 0x1F80 is the default.
    unsafe {
        std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut after, in(reg) &0x1F80u32)
    };
    assert_eq!((stop, after), (Stop::Finished, FLUSH_AND_ROUND_UP));
    assert_eq!(first(&mut group).vgpr(0).unwrap()[..2], [2, 0x3F80_0000]);
}
