//! MFMA and WMMA against a plain product, with elements placed as AMD documents.

use std::collections::BTreeSet;

use amdgpu_emu::{Arch, GroupConfig, Stop, Wave};
use fastrand::Rng;
use rustc_apfloat::Float;
use rustc_apfloat::ieee::{Float8E4M3FN, Float8E5M2, Half};

use crate::rig::{config, first, later_routines, routines, set_lanes};
use crate::support::Gpu;

/// The size and bits of a small integer, in a type as instruction names spell it.
fn encode(ty: &str, value: i32) -> (usize, u64) {
    match ty {
        "iu4" => (4, value as u64 & 0xF),
        "fp8" => (
            8,
            Float8E4M3FN::from_i128(value.into()).value.to_bits() as u64,
        ),
        "bf8" => (
            8,
            Float8E5M2::from_i128(value.into()).value.to_bits() as u64,
        ),
        // The low bits of the fraction must not count.
        "xf32" if value != 0 => (32, u64::from((value as f32).to_bits()) | 0x1FFF),
        "xf32" => (32, 0),
        "i8" | "iu8" => (8, (value as u8).into()),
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

/// One instruction's matrices, and where it keeps them.
#[derive(Clone, Copy)]
struct Product<'a> {
    name: &'a str,
    factor_types: [&'a str; 2],
    sum_type: &'a str,
    size: usize,
    depth: usize,
    blocks: usize,
    /// The first registers of A and B.
    bases: [usize; 2],
    /// The items and lanes of a block's row of A or column of B, at a depth.
    factor_places: &'a dyn Fn(usize, usize, usize) -> Vec<(usize, usize)>,
    /// The item and lane of a block's row and column of C and D.
    sum_place: &'a dyn Fn(usize, usize, usize) -> (usize, usize),
}

impl Product<'_> {
    fn check(&self, gpu: &mut Gpu, config: &GroupConfig) {
        let (
            Self {
                name, size, depth, ..
            },
            mut rng,
        ) = (*self, Rng::with_seed(2));
        // Every value must be exact in the narrowest type.
        let is_narrow = self
            .factor_types
            .iter()
            .any(|ty| ["iu4", "fp8", "bf8"].contains(ty))
            || self.sum_type.ends_with("16");
        let limit = if is_narrow { 3 } else { 20 };
        let [mut group, mut expected] = [(); 2].map(|()| gpu.group(name, config));
        for block in 0..self.blocks {
            let [a, b] = [0, 1].map(|which| {
                let (values, ty): (Vec<_>, _) = (
                    (0..size * depth).map(|_| rng.i32(-limit..=limit)).collect(),
                    self.factor_types[which],
                );
                // gfx942's 8-bit floats have a bias that is one more.
                let scale = if config.arch == Arch::Gfx942 && ["fp8", "bf8"].contains(&ty) {
                    2
                } else {
                    1
                };
                for (index, &value) in values.iter().enumerate() {
                    for place in (self.factor_places)(block, index / depth, index % depth) {
                        put(
                            first(&mut group),
                            self.bases[which],
                            place,
                            encode(ty, scale * value),
                        );
                    }
                }
                values
            });
            for (i, j) in (0..size * size).map(|index| (index / size, index % size)) {
                let (c, place) = (rng.i32(-99..99), (self.sum_place)(block, i, j));
                let d = c
                    + (0..depth)
                        .map(|k| a[i * depth + k] * b[j * depth + k])
                        .sum::<i32>();
                put(first(&mut group), 32, place, encode(self.sum_type, c));
                put(first(&mut expected), 32, place, encode(self.sum_type, d));
            }
        }
        first(&mut group).set_exec(1);
        assert_eq!(gpu.run(&mut group), Stop::Finished);
        for index in 32..66 {
            assert_eq!(
                first(&mut group).vgpr(index),
                first(&mut expected).vgpr(index),
                "{:?}, {} lanes, {name}, v{index}",
                config.arch,
                config.lanes
            );
        }
    }
}

#[test]
fn every_shape_of_gfx90a_multiplies() {
    let (mut gpu, source) = (routines(), include_str!("../../kernels/routines.s"));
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
        let product = Product {
            name,
            factor_types: [factor_type; 2],
            sum_type,
            size,
            depth,
            blocks,
            bases: [0, 2],
            factor_places: &|block, outer, k| {
                vec![(
                    k % per_lane,
                    outer + size * (block + blocks * (k / per_lane)),
                )]
            },
            sum_place: &|block, i, j| output_place(sum_type == "f64", size, block, i, j),
        };
        product.check(&mut gpu, &config());
    }
}

#[test]
fn the_shapes_of_later_generations_multiply() {
    let source = include_str!("../../kernels/generations.s");
    let names: BTreeSet<_> = source
        .lines()
        .filter_map(|line| line.trim().strip_prefix("product ")?.split(',').next())
        .collect();
    let mut checked = 0;
    for (arch, lanes) in [
        (Arch::Gfx942, 64),
        (Arch::Gfx1100, 32),
        (Arch::Gfx1100, 64),
        (Arch::Gfx1201, 32),
        (Arch::Gfx1201, 64),
    ] {
        let (mut gpu, mut config) = (later_routines(arch), GroupConfig::new(arch));
        config.lanes = lanes as u32;
        for &name in &names {
            if gpu.module.variable(name).is_none() {
                continue;
            }
            // As in mfma_f32_32x32x4_2b_f16.
            let parts: Vec<_> = name.split('_').collect();
            let extents: Vec<usize> = parts[2]
                .split('x')
                .map(|size| size.parse().unwrap())
                .collect();
            let blocks = parts[3]
                .strip_suffix('b')
                .map_or(1, |blocks| blocks.parse().unwrap());
            let (sum_type, size, depth, types) = (
                parts[1],
                extents[0],
                extents[2],
                &parts[if blocks > 1 { 4 } else { 3 }..],
            );
            let per_lane =
                (size * depth * blocks / lanes).max(if types[0] == "iu4" { 8 } else { 1 });
            let product = Product {
                name,
                factor_types: [types[0], types[types.len() - 1]],
                sum_type,
                size,
                depth,
                blocks,
                bases: [0, 8],
                factor_places: &|block, outer, k| match arch {
                    Arch::Gfx1100 => (outer..lanes).step_by(16).map(|lane| (k, lane)).collect(),
                    _ => vec![(
                        k % per_lane,
                        outer + size * (block + blocks * (k / per_lane)),
                    )],
                },
                sum_place: &|block, i, j| match (arch, lanes) {
                    (Arch::Gfx942, _) => output_place(sum_type == "f64", size, block, i, j),
                    // The routines put 16-bit sums in the high halves.
                    (Arch::Gfx1100, _) if sum_type.ends_with("16") => {
                        ((16 * i + j) / lanes * 2 + 1, (16 * i + j) % lanes)
                    }
                    (Arch::Gfx1100, _) => ((16 * i + j) / lanes, (16 * i + j) % lanes),
                    (_, 32) => (i % 8, 16 * (i / 8) + j),
                    _ => (i % 4, 32 * (i / 4 % 2) + 16 * (i / 8) + j),
                },
            };
            product.check(&mut gpu, &config);
            checked += 1;
        }
    }
    assert_eq!(checked, 13 + 2 * (6 + 8));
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
