//! Compiled kernels, against the same computation on the host.

use fastrand::Rng;

use crate::support::{Gpu, PROGRAMS, matrix_product};

const UNOPTIMISED: &[u8] = include_bytes!("../../kernels/programs.O0.gfx90a.co");
const FLUSHING: &[u8] = include_bytes!("../../kernels/programs.flush.gfx90a.co");

fn optimised() -> impl Iterator<Item = &'static [u8]> {
    PROGRAMS.into_iter().map(|(_, code_object)| code_object)
}

#[test]
fn a_tiled_product_is_right_at_either_level_of_optimisation() {
    for code_object in optimised().chain([UNOPTIMISED]) {
        matrix_product(code_object, 48, |launch| launch());
    }
}

#[test]
fn one_flat_access_reaches_three_spaces_under_divergent_recursion() {
    for code_object in optimised().chain([UNOPTIMISED]) {
        let mut gpu = Gpu::load(code_object);
        let out = gpu.ram.allocate(vec![0; 12 * 100]);
        gpu.launch("three_spaces", 1, 100, &[out]).unwrap();
        for (thread, bytes) in gpu.ram.bytes(out, 12 * 100).unwrap().chunks(12).enumerate() {
            let mut expected = [1u32, 2, 3];
            expected[thread % 3] += 10 * [0, 1, 1, 2, 3, 5, 8, 13, 21, 34][thread % 10];
            assert_eq!(
                bytes,
                expected.map(u32::to_le_bytes).as_flattened(),
                "thread {thread}"
            );
        }
    }
}

/// A float of any exponent, but often at an end of the range, and often with few bits set or clear.
pub(crate) fn awkward_float(rng: &mut Rng, exponent_bits: u32, fraction_bits: u32) -> u64 {
    let top = (1 << exponent_bits) - 1;
    let exponent = match rng.u8(..8) {
        0 => 0,
        1 => rng.u64(..4),
        2 => top - rng.u64(..4),
        3 | 4 => top / 2 - 4 + rng.u64(..9),
        _ => rng.u64(..=top),
    };
    let fraction = match rng.u8(..6) {
        0 => 0,
        1 => rng.u64(..) >> rng.u32(..64),
        2 => !(rng.u64(..) >> rng.u32(..64)),
        3 => rng.u64(..) << rng.u32(..fraction_bits),
        _ => rng.u64(..),
    };
    (rng.u64(..2) << exponent_bits | exponent) << fraction_bits
        | fraction & ((1 << fraction_bits) - 1)
}

/// Runs a kernel that replaces pairs of `N`-byte values, and checks each against `expected`.
fn check_pairs<const N: usize>(
    code_object: &[u8],
    kernel: &str,
    value: impl Fn(&mut Rng) -> u64,
    expected: impl Fn([u64; 2]) -> [u64; 2],
    canonical: impl Fn(u64) -> u64,
) {
    const GROUPS: usize = 800;
    let mut rng = Rng::with_seed(7);
    let values: Vec<_> = (0..512 * GROUPS).map(|_| value(&mut rng)).collect();
    let mut gpu = Gpu::load(code_object);
    let at = gpu.ram.allocate(
        values
            .iter()
            .flat_map(|value| value.to_le_bytes().into_iter().take(N))
            .collect(),
    );
    gpu.launch(kernel, GROUPS as u32, 256, &[at]).unwrap();
    let results = gpu.ram.bytes(at, N * values.len()).unwrap().chunks(N);
    let results: Vec<_> = results
        .map(|bytes| {
            bytes
                .iter()
                .rfold(0, |value, &byte| value << 8 | u64::from(byte))
        })
        .collect();
    for (pair, result) in values.as_chunks().0.iter().zip(results.as_chunks::<2>().0) {
        assert_eq!(
            result.map(&canonical),
            expected(*pair).map(&canonical),
            "{kernel} of {pair:#x?}"
        );
    }
}

fn check_floats(code_object: &[u8], flush: fn(f32) -> f32) {
    let float = |bits: u64| f32::from_bits(bits as u32);
    let expected = |pair: [u64; 2]| {
        let [a, b] = pair.map(float).map(flush);
        [a.sqrt(), flush(a / b)].map(|result| result.to_bits().into())
    };
    let canonical = |bits| if float(bits).is_nan() { u64::MAX } else { bits };
    check_pairs::<4>(
        code_object,
        "divide_floats",
        |rng| awkward_float(rng, 8, 23),
        expected,
        canonical,
    );
}

#[test]
fn float_division_and_roots_are_correctly_rounded() {
    for code_object in optimised() {
        check_floats(code_object, |value| value);
    }
}

#[test]
fn the_descriptor_can_flush_denormals() {
    check_floats(FLUSHING, |value| {
        if value.is_subnormal() {
            0f32.copysign(value)
        } else {
            value
        }
    });
}

#[test]
fn double_division_and_roots_are_correctly_rounded() {
    let expected = |pair: [u64; 2]| {
        let [a, b] = pair.map(f64::from_bits);
        [a.sqrt(), a / b].map(f64::to_bits)
    };
    let canonical = |bits| {
        if f64::from_bits(bits).is_nan() {
            u64::MAX
        } else {
            bits
        }
    };
    for code_object in optimised() {
        check_pairs::<8>(
            code_object,
            "divide_doubles",
            |rng| awkward_float(rng, 11, 52),
            expected,
            canonical,
        );
    }
}

#[test]
fn integer_division_is_exact() {
    let expected = |[a, b]: [u64; 2]| [a / (b | 1), (a as u32 % (b as u32 | 1)).into()];
    for code_object in optimised() {
        check_pairs::<8>(
            code_object,
            "divide_integers",
            |rng| rng.u64(..) >> rng.u32(..64),
            expected,
            |bits| bits,
        );
    }
}
