//! The built-in headers, apart from the maths functions and `printf`.

use std::collections::BTreeSet;

use hip_build::{Build, Headers};
use hip_rt::{LaunchConfig, Module};

use crate::{AMDS, OTHERS, Setup, USUAL, assert_says, load, set_up, source};

const THREADS: usize = 128;
const LINES: usize = 256;

fn check(setup: Setup) {
    let module = load(Build::new(source("language.hip")), setup);
    let stream = module.device().default_stream();
    let names = "integers spellings reals vectors pairs waves atomics".split(' ');
    for name in names.chain((setup.1 == Headers::Builtin).then_some("ours")) {
        let (kernel, config) = (
            module.function(name).unwrap(),
            LaunchConfig::new(1, THREADS as u32),
        );
        let mut failures = stream.zeros::<u8>(THREADS * LINES).unwrap();
        // SAFETY: each work-item has a byte for each line.
        unsafe { stream.launch(&kernel, config, &[&mut failures, &1i32]) }.unwrap();
        let failures = stream.download(&failures).unwrap();
        let failed = (0..failures.len()).filter(|&at| failures[at] != 0);
        let lines = BTreeSet::from_iter(failed.map(|at| at % LINES));
        assert!(lines.is_empty(), "lines {lines:?} with {setup:?}");
    }
    if setup.1 == Headers::Builtin {
        check_rounding(&module, "round_f16", 10);
        check_rounding(&module, "round_bf16", 7);
    }
}

/// A format of 16 bits, as IEEE 754 defines one: its positive numbers in order, and then where infinity would be.
struct Format(Vec<f64>);

impl Format {
    fn new(fraction_bits: i32) -> Self {
        let (one, bias) = (1 << fraction_bits, (1 << (14 - fraction_bits)) - 1);
        let value = |bits: i32| {
            let digits = if bits < one { bits } else { one + bits % one };
            f64::from(digits) * 2f64.powi((bits / one).max(1) - bias - fraction_bits)
        };
        Self((0..=0x8000 - one).map(value).collect())
    }

    fn value(&self, bits: u16) -> f64 {
        self.0[usize::from(bits & 0x7fff)] * if bits >> 15 == 1 { -1.0 } else { 1.0 }
    }

    fn nearest(&self, x: f64) -> u16 {
        let above = (self.0.partition_point(|&it| it <= x.abs())).min(self.0.len() - 1);
        let middle = (self.0[above - 1] + self.0[above]) / 2.0;
        let goes_up = x.abs() > middle || (x.abs() == middle && above % 2 == 0);
        (above - usize::from(!goes_up)) as u16 | u16::from(x.is_sign_negative()) << 15
    }
}

fn check_rounding(module: &Module, name: &str, fraction_bits: i32) {
    const COUNT: usize = 4096;
    let (format, mut random) = (Format::new(fraction_bits), fastrand::Rng::with_seed(1));
    let finite = format.0.len() as u16 - 1;
    let mut any = |_| random.u16(1..finite) | random.u16(..2) << 15;
    let [a, b] = [(); 2].map(|()| Vec::from_iter((0..COUNT).map(&mut any)));
    // Halfway between two neighbours, and a little to each side.
    let nudges = [1.0, 1.0 + 1e-12, 1.0 - 1e-12, 1.0 + 1e-6]
        .into_iter()
        .cycle();
    let halfway = |(&bits, nudge)| (format.value(bits) + format.value(bits + 1)) / 2.0 * nudge;
    let wide: Vec<f64> = a.iter().zip(nudges).map(halfway).collect();

    let stream = module.device().default_stream();
    let [on_a, on_b] = [&a, &b].map(|it| stream.upload(it).unwrap());
    let (on_wide, mut out) = (
        stream.upload(&wide).unwrap(),
        stream.zeros::<[u16; 6]>(COUNT).unwrap(),
    );
    let (kernel, config) = (
        module.function(name).unwrap(),
        LaunchConfig::new(COUNT as u32 / 64, 64),
    );
    // SAFETY: there is a work-item for each element.
    unsafe { stream.launch(&kernel, config, &[&on_a, &on_b, &on_wide, &mut out]) }.unwrap();
    for (at, found) in stream.download(&out).unwrap().into_iter().enumerate() {
        let (a, b, wide) = (format.value(a[at]), format.value(b[at]), wide[at]);
        let exact = [a + b, a - b, a * b, a / b, f64::from(wide as f32), wide];
        assert_eq!(
            found,
            exact.map(|x| format.nearest(x)),
            "{name} of {a:e}, {b:e} and {wide:e}"
        );
    }
}

#[test]
#[ignore = "needs clang-19, clang-22 and ROCm"]
fn the_built_in_headers_mean_what_amds_do() {
    USUAL.into_iter().chain([AMDS[0]]).for_each(check);
}

#[test]
#[ignore = "needs clang-15, clang-19, clang-22 and ROCm"]
fn on_demand_the_built_in_headers_suit_other_compilers_and_chips() {
    OTHERS.into_iter().chain([AMDS[1]]).for_each(check);
}

#[test]
#[ignore = "needs clang-19"]
fn the_built_in_headers_get_on_with_the_hosts_and_with_a_programs_own_functions() {
    let hosts = "#include <algorithm>\n#include <cassert>\n#include <cmath>\n#include <cstdio>\n#include <cstring>
        __global__ void k(float *x, double *y) {
          assert(x);
          *x = std::tanh(*x) + tanhf(*x) + std::pow(*x, 2.5f) + std::max(x[1], x[2]);
          *y = std::exp(*y) + exp(2);
          memcpy(x, y, 8), std::printf(\"%f\", *x);
        }";
    let own = "__device__ float expf(float x) { return 1 + x; }
        __device__ float __shfl_xor(float x, int) { return x; }
        template <class T> __device__ T min(T a, T b) { return a < b ? a : b; }
        __global__ void k(float *x) { *x = min(expf(*x), __shfl_xor(*x, 1)); }";
    for text in [hosts, own] {
        let build = set_up(Build::from_source(text), USUAL[0]);
        build.flag("-Wall").flag("-Werror").to_bundle().unwrap();
    }
}

/// Each supported clang.
const CLANGS: [Setup; 3] = [OTHERS[0], USUAL[0], USUAL[1]];

/// What a kernel `k(double *out, int one)` stores first, with one work-item.
fn result_of(build: Build, setup: Setup) -> f64 {
    let module = load(build, setup);
    let (kernel, stream) = (
        module.function("k").unwrap(),
        module.device().default_stream(),
    );
    let mut out = stream.zeros::<f64>(1).unwrap();
    // SAFETY: it writes one number.
    unsafe { stream.launch(&kernel, LaunchConfig::new(1, 1), &[&mut out, &1i32]) }.unwrap();
    stream.download(&out).unwrap()[0]
}

#[test]
#[ignore = "needs clang-19"]
fn a_programs_macros_may_have_plain_names() {
    let words =
        "COUNT STEP FIRST LAST POWER SCOPE INF LARGE MOST PLACE THIRD T2 Type Real Mask Pair";
    let capitals = ('A'..='Z')
        .map(String::from)
        .chain(words.split(' ').map(String::from));
    let text = r#"#include <hip/hip_bf16.h>
        #include <hip/hip_fp16.h>
        extern "C" __global__ void k(double *out, int one) { *out = N * one + width + n; }"#;
    let build = capitals.fold(Build::from_source(text), |it, name| {
        it.flag(format!("-D{name}=64"))
    });
    let build = build.flag("-Dwidth=2").flag("-D").flag("n=1");
    assert_eq!(result_of(build, USUAL[0]), 67.0);
}

#[test]
#[ignore = "needs clang-19"]
fn a_mask_of_32_bits_is_refused() {
    for name in ["any", "all", "ballot"] {
        let text = format!("__global__ void k(int *x) {{ *x = __{name}_sync(0xffffffff, *x); }}");
        let build = set_up(Build::from_source(text), USUAL[0]);
        assert_says(build.to_bundle(), "a mask has 64 bits");
    }
}

#[test]
#[ignore = "needs clang-15, clang-19 and clang-22"]
fn the_size_of_a_wave_is_a_constant() {
    for (compiler, headers, _) in CLANGS {
        for (chip, flag, lanes) in [
            ("gfx90a", "-O3", 64),
            ("gfx1030", "-O3", 32),
            ("gfx1030", "-mwavefrontsize64", 64),
        ] {
            let build = Build::from_source(format!("static_assert(warpSize == {lanes});"));
            set_up(build.flag(flag), (compiler, headers, chip))
                .to_bundle()
                .unwrap();
        }
    }
}

#[test]
#[ignore = "needs clang-19 and clang-22"]
fn maths_functions_take_integers_beside_the_hosts_header() {
    let text = r#"#include <math.h>
        extern "C" __global__ void k(double *out, int one) {
          int power;
          *out = log2(8 * one) + std::log10(100ul * one) + exp(one - 1) + std::cos(short(one - 1)) + pow(2 * one, 4) +
                 atan2(0, one) + fmod(7 * one, 4) + ldexp(one, 5) + frexp(4 * one, &power) + lround(one);
        }"#;
    for setup in USUAL {
        assert_eq!(result_of(Build::from_source(text), setup), 59.5);
    }
}

#[test]
#[ignore = "needs clang-15, clang-19 and clang-22"]
fn a_programs_own_templates_are_preferred() {
    let text = r#"template <class T> __device__ T abs(T) { return 1; }
        template <class A, class B> __device__ A max(A, B) { return 2; }
        template <class T> __device__ T log2(T) { return 4; }
        template <class T> __device__ T __ldg(const T *) { return 8; }
        template <class T> __device__ T __shfl_xor(T, int) { return 16; }
        template <class T> __device__ T __shfl(T, int, int = 64) { return 32; }
        template <class T> __device__ T atomicOr(T *, T) { return 64; }
        extern "C" __global__ void k(double *out, int one) {
          *out = abs(-9 * one) + max(one, 9u) + log2(one) + __ldg(&one) + __shfl_xor(one, 1) + __shfl(one, 0) + atomicOr(&one, 1);
        }"#;
    for setup in CLANGS {
        assert_eq!(result_of(Build::from_source(text), setup), 127.0);
    }
}
