//! The built-in maths functions, held to the bounds in the crate's documentation.

use std::f64::consts::FRAC_PI_2;
use std::fs::{self, File};
use std::process::Command;

use fastrand::Rng;
use hip_build::Build;
use hip_rt::LaunchConfig;

use crate::{AMDS, OTHERS, Setup, USUAL, load, set_up, source};

const BINARY: [&str; 8] = [
    "pow", "atan2", "hypot", "fmod", "fdim", "fmin", "fmax", "copysign",
];

/// Each function, with its bound.
fn documented() -> Vec<(&'static str, f64)> {
    let rows = include_str!("../../src/lib.rs").lines().filter_map(|line| {
        let (bound, names) = line.strip_prefix("//! | ")?.split_once(" | ")?;
        let bound = bound.parse().ok()?;
        Some(
            names
                .split('`')
                .skip(1)
                .step_by(2)
                .map(move |name| (name, bound)),
        )
    });
    let all = Vec::from_iter(rows.flatten());
    assert_eq!(all.len(), 40);
    all
}

/// The kernels `sin32` and `sin64`, and so on. Both take doubles.
fn kernels() -> Build {
    let kernel = |name: &str, bits, suffix, real| {
        let y = if BINARY.contains(&name) {
            format!(", {real}(row[1])")
        } else {
            String::new()
        };
        format!(
            "extern \"C\" __global__ void {name}{bits}(double *rows) {{
               double *row = rows + 3 * (blockIdx.x * 64 + threadIdx.x);
               row[2] = {name}{suffix}({real}(row[0]){y});
             }}\n"
        )
    };
    let both = |(name, _)| kernel(name, 32, "f", "float") + &kernel(name, 64, "", "double");
    Build::from_source(String::from_iter(documented().into_iter().map(both)))
}

/// Each pair of special values, and then random ones where the functions change their ways.
fn inputs(bits: u32, count: usize) -> Vec<[f64; 3]> {
    let (most, least, limit) = match bits {
        32 => (f32::MAX.into(), f32::from_bits(1).into(), 105.0),
        _ => (f64::MAX, f64::from_bits(1), 750.0),
    };
    // The last two are the float and the double that are nearest to a multiple of pi/2.
    let hardest = [
        16367173.0 * 2f64.powi(72),
        6381956970095103.0 * 2f64.powi(797),
    ];
    let special = [
        0.0,
        least,
        0.5,
        1.0,
        2.0,
        2.5,
        3.0,
        1000.0,
        most,
        f64::INFINITY,
        f64::NAN,
    ];
    let special = Vec::from_iter(special.into_iter().chain(hardest).flat_map(|x| [x, -x]));
    let pairs = special
        .iter()
        .flat_map(|&x| special.iter().map(move |&y| [x, y]));

    let mut random = Rng::with_seed(bits.into());
    let any = |random: &mut Rng| {
        let signed = 2.0 * random.f64() - 1.0;
        match random.u8(..8) {
            0 => signed * (limit * (2.0 * random.f64() - 1.0)).exp(),
            1 => signed * (25.0 * (2.0 * random.f64() - 1.0)).exp(),
            2 => 1.0 + signed * (-20.0 * random.f64()).exp(),
            3 => f64::from(random.i32(-50_000..50_000)) * FRAC_PI_2,
            4 => signed * limit,
            5 => signed * 30.0,
            6 => signed * 4.0,
            _ => signed,
        }
    };
    let others = std::iter::repeat_with(|| {
        let x = any(&mut random);
        // So that a power is often large, and yet finite.
        let large = (2.0 * random.f64() - 1.0) * limit / x.abs().ln();
        [
            x,
            [any(&mut random), large, large.round()][random.usize(..3)],
        ]
    });
    let narrow = |x: f64| if bits == 32 { f64::from(x as f32) } else { x };
    let row = |[x, y]: [f64; 2]| [narrow(x), narrow(y), 0.0];
    pairs.chain(others).take(count).map(row).collect()
}

fn check(setup: Setup, count: usize) {
    let folder = tempfile::tempdir().unwrap();
    let (judge, results) = (folder.path().join("ulps"), folder.path().join("results"));
    let mut cc = Command::new("cc");
    cc.arg(source("ulps.c"))
        .args(["-lm", "-ldl", "-o"])
        .arg(&judge);
    assert!(cc.status().unwrap().success());

    let module = load(kernels(), setup);
    let (stream, mut failures) = (module.device().default_stream(), String::new());
    for bits in [32, 64] {
        let inputs = stream.upload(&inputs(bits, count)).unwrap();
        let mut rows = stream.zeros::<[f64; 3]>(count).unwrap();
        for (name, bound) in documented() {
            let kernel = module.function(&format!("{name}{bits}")).unwrap();
            stream.copy(&mut rows, &inputs).unwrap();
            let config = LaunchConfig::new(count as u32 / 64, 64);
            // SAFETY: there is a work-item for each row.
            unsafe { stream.launch(&kernel, config, &[&mut rows]) }.unwrap();
            let bytes = stream.download(rows.view().cast::<u8>().unwrap()).unwrap();
            fs::write(&results, bytes).unwrap();
            let mut ulps = Command::new(&judge);
            ulps.args([name, &bits.to_string()])
                .stdin(File::open(&results).unwrap());
            let worst = String::from_utf8(ulps.output().unwrap().stdout).unwrap();
            let line = format!("{name} in {bits} bits: {worst}\n");
            print!("{line}");
            if worst.split(' ').next().unwrap().parse::<f64>().unwrap() > bound {
                failures += &line;
            }
        }
    }
    assert!(failures.is_empty(), "with {setup:?}:\n{failures}");
}

#[test]
#[ignore = "needs clang-22"]
fn the_maths_functions_keep_their_bounds() {
    check(USUAL[1], 2048);
}

#[test]
#[ignore = "needs clang-15, clang-19, clang-22 and ROCm"]
fn on_demand_the_maths_functions_keep_their_bounds_everywhere() {
    set_up(kernels(), AMDS[0]).to_bundle().unwrap();
    OTHERS.into_iter().for_each(|setup| check(setup, 2048));
    check(USUAL[0], 1 << 17);
}
