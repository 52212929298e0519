//! Images and formatted buffers. Descriptors are packed as ROCr's `resource_*.h` lay them out.

use amdgpu_emu::Arch::{self, Gfx90a, Gfx1030, Gfx1100, Gfx1201};
use fastrand::Rng;

use crate::support::Gpu;

const CODE_OBJECTS: [&[u8]; 4] = [
    include_bytes!("../../kernels/images.gfx90a.co"),
    include_bytes!("../../kernels/images.gfx1030.co"),
    include_bytes!("../../kernels/images.gfx1100.co"),
    include_bytes!("../../kernels/images.gfx1201.co"),
];

/// In the order of their types, from 8.
const SHAPES: [&str; 6] = ["1d", "2d", "3d", "cube", "1darray", "2darray"];

/// gfx9's data and number formats, then gfx10's format and that of later generations.
type Format = [u32; 4];
const FOUR_FLOATS: Format = [14, 7, 77, 63];

const BASE: u64 = 0x7712_3456_7800;
const IN_ORDER: u32 = 0o7654;

#[derive(Clone, Copy)]
struct Image {
    shape: &'static str,
    size: [u32; 3],
    levels: u32,
    format: Format,
    selectors: u32,
    /// In texels.
    pitch: u32,
}

impl Image {
    /// Of four floats, and at most 16 wide.
    fn new(shape: &'static str, size: [u32; 3], levels: u32) -> Self {
        Self {
            shape,
            size,
            levels,
            format: FOUR_FLOATS,
            selectors: IN_ORDER,
            pitch: 16,
        }
    }

    fn words(&self, arch: Arch) -> [u32; 8] {
        let ([width, height, depth], last) = (self.size.map(|size| size - 1), self.levels - 1);
        let kind = SHAPES
            .iter()
            .position(|shape| *shape == self.shape)
            .unwrap() as u32;
        // ROCr subtracts one from the height of zero that a 1D image has.
        let height = if arch == Gfx90a && self.shape.starts_with("1d") {
            0x3FFF
        } else {
            height
        };
        let (low, high, w3) = (
            (BASE >> 8) as u32,
            (BASE >> 40) as u32,
            self.selectors | (8 + kind) << 28,
        );
        let (w1, w2) = (high | width << 30, width >> 2 | height << 14);
        // As in Mesa, an image with levels has no pitch, and on gfx9 a slice's rows take its place.
        let rows = (0..self.levels).map(|level| self.size[1].div_ceil(1 << level));
        let pitch = match (last, arch) {
            (0, _) => self.pitch - 1,
            (_, Gfx90a) => rows.sum::<u32>() - 1,
            _ => 0,
        };
        let w4 = if kind < 2 { pitch } else { depth };
        let [data, number, gfx10, later] = self.format;
        match arch {
            Gfx90a => [
                low,
                high | data << 20 | number << 26,
                width | height << 14,
                w3 | last << 16,
                depth | pitch << 13,
                last << 28,
                0,
                0,
            ],
            Gfx1030 => [
                low,
                w1 | gfx10 << 20,
                w2,
                w3 | last << 16,
                w4,
                last << 4,
                0,
                0,
            ],
            Gfx1100 => [
                low,
                w1 | later << 20 | last << 16,
                w2,
                w3 | last << 16,
                w4,
                0,
                0,
                0,
            ],
            _ => [
                low,
                w1 | later << 17 | last << 12,
                w2,
                w3 | last << 15,
                w4,
                0,
                0,
                0,
            ],
        }
    }
}

const WRAP: u32 = 0;
const MIRROR: u32 = 1;
const CLAMP: u32 = 2;
const BORDER: u32 = 6;

fn sampler(mode: u32, normalised: bool, linear: bool, level_filter: u32) -> [u32; 4] {
    [
        (mode * 0o111) | u32::from(!normalised) << 15,
        // The highest level starts at bit 12, or on gfx12 at bit 13.
        0x7FF << 13,
        (u32::from(linear) * 5) << 20 | level_filter << 26,
        0,
    ]
}

/// A thread's address and data.
type Thread = ([u32; 4], [u32; 4]);

fn floats(values: [f32; 4]) -> [u32; 4] {
    values.map(f32::to_bits)
}

fn gpus() -> impl Iterator<Item = (Arch, Gpu)> {
    CODE_OBJECTS.into_iter().map(|code_object| {
        let mut gpu = Gpu::load(code_object);
        gpu.ram.map(BASE, vec![0; 1 << 16]);
        (gpu.code.arch(), gpu)
    })
}

/// Returns each thread's data.
fn run(
    gpu: &mut Gpu,
    kernel: &str,
    image: [u32; 8],
    sampler: [u32; 4],
    threads: &[Thread],
) -> Vec<[u32; 4]> {
    let (addresses, data): (Vec<_>, Vec<_>) = threads.iter().copied().unzip();
    let arguments = [
        &image[..],
        &sampler,
        addresses.as_flattened(),
        data.as_flattened(),
    ]
    .map(|words| {
        gpu.ram
            .allocate(words.iter().flat_map(|word| word.to_le_bytes()).collect())
    });
    gpu.launch(kernel, 1, threads.len() as u32, &arguments)
        .unwrap();
    let bytes = gpu.ram.bytes(arguments[3], 16 * threads.len()).unwrap();
    let words: Vec<_> = bytes
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(u32::from_le_bytes)
        .collect();
    words.as_chunks().0.to_vec()
}

/// Makes each texel its own column, row, slice and level.
fn paint(gpu: &mut Gpu, image: &Image) -> [u32; 8] {
    let mut threads = Vec::new();
    for level in 0..image.levels {
        let [width, height, depth] = image.size.map(|size| (size >> level).max(1));
        let depth = if image.shape == "3d" {
            depth
        } else {
            image.size[2]
        };
        for index in 0..width * height * depth {
            let texel @ [x, _, z, _] = [
                index % width,
                index / width % height,
                index / width / height,
                level,
            ];
            let at = if image.shape == "1darray" {
                [x, z, 0, level]
            } else {
                texel
            };
            threads.push((at, floats(texel.map(|value| value as f32))));
        }
    }
    let words = image.words(gpu.code.arch());
    run(
        gpu,
        &format!("store_{}", image.shape),
        words,
        [0; 4],
        &threads,
    );
    words
}

/// The pitches, and the offsets of slices and levels, are what ROCm 6.3's addrlib computes.
#[test]
fn texels_lie_where_addrlib_puts_them() {
    let pitched = Image {
        pitch: 48,
        ..Image::new("2d", [20, 5, 1], 1)
    };
    let layered = Image {
        pitch: 32,
        ..Image::new("2darray", [20, 5, 2], 1)
    };
    let chain = Image {
        levels: 3,
        ..layered
    };
    for (arch, mut gpu) in gpus() {
        // Rows of 320 bytes take 512, and on gfx12 384 within the same slices. Lower levels have 3 and 2 rows.
        let expected = match arch {
            Gfx90a => [768 + 48, 2560 + 512 + 48, 5120 + 2560 + 512 + 48, 512 + 48],
            Gfx1201 => [
                768 + 48,
                2560 + 384 + 48,
                3840 + 512 + 256 + 48,
                1280 + 384 + 48,
            ],
            _ => [
                768 + 48,
                2560 + 512 + 48,
                3840 + 512 + 256 + 48,
                1280 + 512 + 48,
            ],
        };
        let places = [
            (pitched, [3, 1, 0, 0]),
            (layered, [3, 1, 1, 0]),
            (chain, [3, 1, 1, 1]),
            (chain, [3, 1, 0, 0]),
        ];
        for ((image, at), offset) in places.into_iter().zip(expected) {
            gpu.ram.bytes(BASE, 1 << 16).unwrap().fill(0);
            // The other threads are just out of range.
            let outside = [
                [20, 0, 0, 0],
                [0, 5, 0, 0],
                [u32::MAX, 0, 0, 0],
                [0, 0, 0, 3],
            ];
            let threads: Vec<_> = outside
                .into_iter()
                .chain([at])
                .map(|at| (at, [1; 4]))
                .collect();
            run(
                &mut gpu,
                &format!("store_{}", image.shape),
                image.words(arch),
                [0; 4],
                &threads,
            );
            let memory = gpu.ram.bytes(BASE, 1 << 16).unwrap();
            let written: Vec<_> = (0..1 << 16).filter(|&at| memory[at] != 0).collect();
            assert_eq!(
                written,
                [0, 4, 8, 12].map(|word| offset + word),
                "{arch:?} {at:?}"
            );
            let loaded = run(
                &mut gpu,
                &format!("load_{}", image.shape),
                image.words(arch),
                [0; 4],
                &threads,
            );
            assert_eq!(loaded, [[0; 4], [0; 4], [0; 4], [0; 4], [1; 4]]);
        }
    }
}

/// The mean index that a filter reads along one axis, times the share that is not border, and
/// that share. This is texture fetching as CUDA's programming guide defines it.
fn filtered(mode: u32, linear: bool, position: f32, size: i32) -> (f32, f32) {
    let start = if linear {
        position - 0.5
    } else {
        position.floor()
    };
    let mut sums = (0.0, 0.0);
    for (step, weight) in [
        (0, 1.0 - (start - start.floor())),
        (1, start - start.floor()),
    ] {
        let index = start.floor() as i32 + step;
        let index = match mode {
            WRAP => index.rem_euclid(size),
            MIRROR if index.div_euclid(size) % 2 != 0 => size - 1 - index.rem_euclid(size),
            MIRROR => index.rem_euclid(size),
            CLAMP => index.clamp(0, size - 1),
            _ => index,
        };
        if (0..size).contains(&index) {
            sums = (sums.0 + weight * index as f32, sums.1 + weight);
        }
    }
    sums
}

#[test]
fn every_shape_samples_in_every_mode() {
    let mut rng = Rng::with_seed(4);
    for (arch, mut gpu) in gpus() {
        for (shape, size, axes) in [
            ("1d", [8, 1, 1], 1),
            ("2d", [8, 4, 1], 2),
            ("3d", [8, 4, 2], 3),
            ("1darray", [8, 1, 3], 1),
            ("2darray", [8, 4, 3], 2),
        ] {
            let image = paint(&mut gpu, &Image::new(shape, size, 1));
            for case in 0..16 {
                let (mode, linear, normalised) = (
                    [WRAP, MIRROR, CLAMP, BORDER][case / 4],
                    case & 1 != 0,
                    case & 2 != 0,
                );
                let (mut threads, mut expected) = (Vec::new(), Vec::new());
                for _ in 0..64 {
                    let (mut at, mut reads) = ([0.0; 4], [(0.0, 1.0); 3]);
                    for axis in 0..axes {
                        let position = rng.i32(-200..300) as f32 / 16.0;
                        at[axis] = position / if normalised { size[axis] as f32 } else { 1.0 };
                        reads[axis] = filtered(mode, linear, position, size[axis] as i32);
                    }
                    if shape.ends_with("array") {
                        at[axes] = rng.i32(-1..5) as f32 + 0.25;
                        reads[2].0 = at[axes].round().clamp(0.0, 2.0);
                    }
                    let [(x, x_share), (y, y_share), (z, z_share)] = reads;
                    threads.push((floats(at), [0; 4]));
                    expected.push(floats([
                        x * y_share * z_share,
                        y * x_share * z_share,
                        z * x_share * y_share,
                        0.0,
                    ]));
                }
                let found = run(
                    &mut gpu,
                    &format!("sample_{shape}"),
                    image,
                    sampler(mode, normalised, linear, 0),
                    &threads,
                );
                assert_eq!(found, expected, "{arch:?} {shape} {case}");
            }
        }
    }
}

/// Runs one thread, with floats for its address and data.
fn sample(
    gpu: &mut Gpu,
    kernel: &str,
    image: [u32; 8],
    sampler: [u32; 4],
    at: [f32; 4],
    data: [f32; 4],
) -> [f32; 4] {
    run(gpu, kernel, image, sampler, &[(floats(at), floats(data))])[0].map(f32::from_bits)
}

#[test]
fn cubes_have_six_faces_for_each_eight() {
    for (_, mut gpu) in gpus() {
        let image = paint(&mut gpu, &Image::new("cube", [4, 4, 12], 1));
        let found = sample(
            &mut gpu,
            "sample_cube",
            image,
            sampler(WRAP, true, false, 0),
            [0.3, 1.8, 11.0, 0.0],
            [0.0; 4],
        );
        assert_eq!(found, [1.0, 3.0, 9.0, 0.0]);
    }
}

#[test]
fn levels_are_given_or_follow_from_gradients() {
    for (arch, mut gpu) in gpus().skip(1) {
        let image = paint(&mut gpu, &Image::new("2d", [16, 8, 1], 4));
        for (kernel, level_filter, level, gradients, expected) in [
            ("sample_2d", 0, 2.0, [0.0; 4], [12.0, 2.0, 0.0, 0.0]),
            ("sample_2d", 1, 1.75, [0.0; 4], [3.0, 0.0, 0.0, 2.0]),
            ("sample_2d", 2, 0.25, [0.0; 4], [10.5, 1.75, 0.0, 0.25]),
            ("sample_2d", 2, 9.0, [0.0; 4], [1.0, 0.0, 0.0, 3.0]),
            (
                "sample_gradients",
                2,
                0.0,
                [0.125, 0.0, 0.0, 0.125],
                [6.0, 1.0, 0.0, 1.0],
            ),
            (
                "sample_half_gradients",
                2,
                0.0,
                [0.125, 0.0, 0.0, 0.5],
                [3.0, 0.0, 0.0, 2.0],
            ),
            ("gather_second", 0, 0.0, [0.0; 4], [2.0, 2.0, 1.0, 1.0]),
        ] {
            let found = sample(
                &mut gpu,
                kernel,
                image,
                sampler(CLAMP, true, false, level_filter),
                [0.76, 0.26, 0.0, level],
                gradients,
            );
            assert_eq!(found, expected, "{arch:?} {kernel} {level}");
        }
    }
}

#[test]
fn components_can_be_halves_or_left_out() {
    for (_, mut gpu) in gpus() {
        let image = paint(&mut gpu, &Image::new("2d", [8, 4, 1], 1));
        for (kernel, expected) in [
            ("load_halves", [5.0, 3.0, 0.0, 0.0]),
            ("load_two", [3.0, 0.0, 9.0, 9.0]),
        ] {
            assert_eq!(
                run(
                    &mut gpu,
                    kernel,
                    image,
                    [0; 4],
                    &[([5, 3, 0, 0], floats([9.0; 4]))]
                ),
                [floats(expected)]
            );
        }
    }
}

#[test]
fn formats_convert_both_ways_in_images_and_buffers() {
    let one = 1f32.to_bits();
    let signed = |values: [i32; 4]| values.map(|value| value as u32);
    // A format, its selectors, a texel's bytes, what they load as, and what else stores as them.
    #[rustfmt::skip]
    let cases: [(Format, u32, &[u8], _, _); 11] = [
        ([1, 0, 1, 1], 0o1004, &[51], floats([0.2, 0.0, 0.0, 1.0]), floats([0.201; 4])),
        ([10, 0, 56, 42], 0o7456, &[0, 51, 255, 255], floats([1.0, 0.2, 0.0, 1.0]), floats([7.0, 0.2, -1.0, 1.0])),
        ([3, 1, 15, 15], 0o1054, &[0x81, 127], floats([-1.0, 1.0, 0.0, 1.0]), floats([-3.0, 3.0, 0.0, 0.0])),
        ([10, 5, 61, 47], IN_ORDER, &[0x80, 127, 0xFF, 2], signed([-128, 127, -1, 2]), signed([-999, 999, -1, 2])),
        ([2, 4, 11, 11], 0o1004, &[0xFF, 0xFF], [65535, 0, 0, 1], [70000, 0, 0, 0]),
        ([2, 0, 7, 7], 0o1004, &[0x33, 0x33], floats([0.2, 0.0, 0.0, 1.0]), floats([0.2; 4])),
        ([5, 7, 29, 29], 0o1054, &[0, 0x3C, 0, 0xC1], floats([1.0, -2.5, 0.0, 1.0]), floats([1.0001, -2.5, 0.0, 0.0])),
        ([12, 5, 70, 56], IN_ORDER, &[1, 0, 0, 0x80, 3, 0, 4, 0], signed([1, -32768, 3, 4]), signed([1, -40000, 3, 4])),
        ([4, 7, 22, 22], 0o1004, &[1, 0, 0x80, 0xFF], [0xFF80_0001, 0, 0, one], [0xFF80_0001; 4]),
        ([11, 4, 62, 48], 0o1054, &[0xFF; 8], [u32::MAX, u32::MAX, 0, 1], [u32::MAX; 4]),
        ([4, 5, 21, 21], 0o1004, &[0, 0, 0, 0x80], [1 << 31, 0, 0, 1], [1 << 31; 4]),
    ];
    for (arch, mut gpu) in gpus() {
        for (format, selectors, bytes, loaded, stored) in cases {
            let image = Image {
                format,
                selectors,
                pitch: 256,
                ..Image::new("1d", [4, 1, 1], 1)
            };
            let code = match arch {
                Gfx90a => format[0] << 3 | format[1],
                Gfx1030 => format[2],
                _ => format[3],
            };
            let buffer = [
                BASE as u32,
                (BASE >> 32) as u32 | (bytes.len() as u32) << 16,
                4,
                selectors | code << 12,
                0,
                0,
                0,
                0,
            ];
            for (shape, words) in [("1d", image.words(arch)), ("buffer", buffer)] {
                gpu.ram.bytes(BASE, 256).unwrap().fill(0);
                run(
                    &mut gpu,
                    &format!("store_{shape}"),
                    words,
                    [0; 4],
                    &[([3, 0, 0, 0], stored), ([4, 0, 0, 0], stored)],
                );
                let memory = gpu
                    .ram
                    .bytes(BASE + 3 * bytes.len() as u64, 2 * bytes.len())
                    .unwrap();
                assert_eq!(
                    memory,
                    [bytes, &vec![0; bytes.len()]].concat(),
                    "{arch:?} {shape} {format:?}"
                );
                let found = run(
                    &mut gpu,
                    &format!("load_{shape}"),
                    words,
                    [0; 4],
                    &[([3, 0, 0, 0], [0; 4])],
                );
                assert_eq!(found, [loaded], "{arch:?} {shape} {format:?}");
            }
        }
    }
}

/// 188 of 255 is the sRGB value nearest to one half.
#[test]
fn srgb_colours_become_linear_and_alpha_does_not() {
    for (arch, mut gpu) in gpus() {
        let image = Image {
            format: [10, 9, 130, 66],
            ..Image::new("1d", [4, 1, 1], 1)
        };
        gpu.ram
            .bytes(BASE, 4)
            .unwrap()
            .copy_from_slice(&[188, 0, 255, 51]);
        let [red, rest @ ..] = sample(
            &mut gpu,
            "load_1d",
            image.words(arch),
            [0; 4],
            [0.0; 4],
            [0.0; 4],
        );
        assert!(
            (red - 0.5029).abs() < 1e-4 && rest == [0.0, 1.0, 0.2],
            "{red} {rest:?}"
        );
    }
}
