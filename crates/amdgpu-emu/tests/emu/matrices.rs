//! Every MFMA against a plain product, with elements placed as AMD documents.

use amdgpu_emu::{Stop, Wave};
use fastrand::Rng;
use rustc_apfloat::Float;
use rustc_apfloat::ieee::Half;

use crate::rig::{config, first, routines, set_lanes};

/// The size and bits of a small integer, in a type as instruction names spell it.
fn encode(ty: &str, value: i32) -> (usize, u64) {
    match ty {
        "i8" => (8, (value as u8).into()),
        "i32" => (32, (value as u32).into()),
        "f16" => (16, Half::from_i128(value.into()).value.to_bits() as u64),
        "bf16" => (16, ((value as f32).to_bits() >> 16).into()),
        "f32" => (32, (value as f32).to_bits().into()),
        _ => (64, f64::from(value).to_bits()),
    }
}

/// Sets the `item`th element that `lane` holds in the registers from `base`.
fn put(wave: &mut Wave, base: usize, (item, lane): (usize, usize), (width, bits): (usize, u64)) {
    for bit in 0..width {
        let at = item * width + bit;
        let word = &mut wave.vgpr_mut(base + at / 32).unwrap()[lane];
        *word = *word & !(1 << (at % 32)) | ((bits >> bit) as u32 & 1) << (at % 32);
    }
}

/// The item and lane of element `(i, j)` of a block of C and D.
fn output_place(is_double: bool, size: usize, block: usize, i: usize, j: usize) -> (usize, usize) {
    match (is_double, size) {
        (true, 4) => (0, 16 * i + 4 * block + j),
        (true, _) => (i / 4, 16 * (i % 4) + j),
        (_, 4) => (i, 4 * block + j),
        (_, 16) => (4 * block + i % 4, 16 * (i / 4) + j),
        _ => (16 * block + 4 * (i / 8) + i % 4, 32 * (i / 4 % 2) + j),
    }
}

#[test]
fn every_shape_multiplies() {
    let (mut gpu, mut rng) = (routines(), Rng::with_seed(2));
    let source = include_str!("../../kernels/routines.s");
    let names: Vec<_> = source
        .lines()
        .filter_map(|line| line.strip_prefix("matrix ")?.split(',').next())
        .collect();
    assert_eq!(names.len(), 27);
    for name in names {
        // As in f32_32x32x4bf16_1k.
        let parts: Vec<_> = name.split(['_', 'x']).collect();
        let (depth, factor_type) = parts[3].split_at(parts[3].find(char::is_alphabetic).unwrap());
        let (sum_type, size, depth): (_, usize, usize) =
            (parts[0], parts[1].parse().unwrap(), depth.parse().unwrap());
        let per_lane = match factor_type {
            "f32" | "f64" => 1,
            "bf16" if !name.ends_with("_1k") => 2,
            _ => 4,
        };
        let blocks = 64 * per_lane / (size * depth);

        let [mut group, mut expected] = [(); 2].map(|()| gpu.group(name, &config()));
        for block in 0..blocks {
            let [a, b] = [0, 2].map(|base| {
                let values: Vec<_> = (0..size * depth).map(|_| rng.i32(-20..20)).collect();
                for (index, &value) in values.iter().enumerate() {
                    let (outer, k) = (index / depth, index % depth);
                    let lane = outer + size * (block + blocks * (k / per_lane));
                    put(
                        first(&mut group),
                        base,
                        (k % per_lane, lane),
                        encode(factor_type, value),
                    );
                }
                values
            });
            for (i, j) in (0..size * size).map(|index| (index / size, index % size)) {
                let (c, place) = (
                    rng.i32(-99..99),
                    output_place(sum_type == "f64", size, block, i, j),
                );
                let d = c
                    + (0..depth)
                        .map(|k| a[i * depth + k] * b[j * depth + k])
                        .sum::<i32>();
                put(first(&mut group), 32, place, encode(sum_type, c));
                put(first(&mut expected), 32, place, encode(sum_type, d));
            }
        }
        first(&mut group).set_exec(1);
        assert_eq!(gpu.run(&mut group), Stop::Finished);
        for index in 32..66 {
            assert_eq!(
                first(&mut group).vgpr(index),
                first(&mut expected).vgpr(index),
                "{name}, v{index}"
            );
        }
    }
}

#[test]
fn blocks_and_lanes_can_share_factors() {
    let mut gpu = routines();
    let mut group = gpu.group("shared_factors", &config());
    for base in [0, 2] {
        set_lanes(first(&mut group), base, |lane| {
            (lane as f32).to_bits().into()
        });
    }
    assert_eq!(gpu.run(&mut group), Stop::Finished);
    // Row 3 of block 6 takes A from block 5, so lane 23. Its column 1 takes B from lane 25 + 32.
    assert_eq!(
        f32::from_bits(first(&mut group).vgpr(35).unwrap()[25]),
        23.0 * 57.0 + 1.0
    );
}
