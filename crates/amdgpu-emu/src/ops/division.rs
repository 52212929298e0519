//! The helpers with which compilers build exact division and trigonometric range reduction.
//!
//! Read literally, the manual's pseudo-code for division does not divide. Three points follow
//! from what the sequence must compute: a huge denominator is scaled down, `div_fmas` undoes the
//! scaling in whichever direction it went, and `div_fixup` finds overflow in the quotient.

use crate::float::soft::{Exact, Rounding};
use crate::float::{Env, F16, Float, power_of_two};
use crate::op::Type;

lane_ops! { env;
    v_div_scale_f32(a: f32, denominator: f32, numerator: f32) -> (f32, bool) = scale(env, a, denominator, numerator);
    v_div_scale_f64(a: f64, denominator: f64, numerator: f64) -> (f64, bool) = scale(env, a, denominator, numerator);
    v_div_fmas_f32(a: f32, b: f32, quotient: f32, scaled: bool) -> f32 = unscale(env, a, b, quotient, scaled);
    v_div_fmas_f64(a: f64, b: f64, quotient: f64, scaled: bool) -> f64 = unscale(env, a, b, quotient, scaled);
    v_div_fixup_f16(quotient: F16, denominator: F16, numerator: F16) -> F16 = fix_up(env, quotient, denominator, numerator);
    v_div_fixup_f32(quotient: f32, denominator: f32, numerator: f32) -> f32 = fix_up(env, quotient, denominator, numerator);
    v_div_fixup_f64(quotient: f64, denominator: f64, numerator: f64) -> f64 = fix_up(env, quotient, denominator, numerator);
    v_trig_preop_f64(a: f64, segment: u32) -> f64 = two_over_pi_segment(a, segment);
}

/// The power of two by which operands are scaled, the gap in exponents from which a quotient
/// counts as huge, and the biased exponent up to which a numerator counts as tiny.
fn thresholds<T: Float>() -> (i32, i32, i32) {
    if T::TYPE == Type::F32 {
        (64, 96, 23)
    } else {
        (128, 768, 53)
    }
}

fn invalid<T: Float>() -> T {
    T::from_raw(T::FORMAT.sign() | T::FORMAT.infinity()).quieted()
}

/// Scales `a`, which is one of the other two, and says whether that changes the quotient.
#[inline(always)]
fn scale<T: Float>(env: &Env, a: T, denominator: T, numerator: T) -> (T, bool) {
    let (step, huge_gap, tiny) = thresholds::<T>();
    let smallest_normal = power_of_two(1 - T::FORMAT.bias());
    let (d, n) = (denominator.wide().abs(), numerator.wide().abs());
    let (tiny_reciprocal, tiny_quotient) = (d > smallest_normal.recip(), n / d < smallest_normal);
    let only = |which: T, power: i32| (if a.wide() == which.wide() { power } else { 0 }, true);
    let (power, changes_quotient) = if d == 0.0 || n == 0.0 {
        return (invalid(), false);
    } else if numerator.biased_exponent() - denominator.biased_exponent() >= huge_gap {
        only(denominator, step)
    } else if denominator.biased_exponent() == 0 {
        (step, false)
    } else if tiny_reciprocal && tiny_quotient {
        only(denominator, -step)
    } else if tiny_reciprocal {
        (-step, false)
    } else if tiny_quotient {
        only(numerator, step)
    } else {
        (
            if numerator.biased_exponent() <= tiny {
                step
            } else {
                0
            },
            false,
        )
    };
    (env.ldexp(a, power), changes_quotient)
}

#[inline(always)]
fn unscale<T: Float>(env: &Env, a: T, b: T, quotient: T, scaled: bool) -> T {
    if !scaled {
        return env.fma(a, b, quotient);
    }
    let step = thresholds::<T>().0;
    env.scaled_fma(
        a,
        b,
        quotient,
        if quotient.biased_exponent() > T::FORMAT.bias() {
            step
        } else {
            -step
        },
    )
}

#[inline(always)]
fn fix_up<T: Float>(env: &Env, quotient: T, denominator: T, numerator: T) -> T {
    let sign = (denominator.raw() ^ numerator.raw()) & T::FORMAT.sign();
    let signed = |magnitude: u64| T::from_raw(sign | magnitude);
    let out_of_range = |power: i32| env.ldexp(signed(T::nearest(1.0).raw()), power);
    let (d, n, infinity) = (
        denominator.magnitude(),
        numerator.magnitude(),
        T::FORMAT.infinity(),
    );
    let underflow_gap = -T::FORMAT.bias() - T::FORMAT.fraction_bits as i32;
    if numerator.nan() {
        numerator.quieted()
    } else if denominator.nan() {
        denominator.quieted()
    } else if d == n && (d == 0 || d == infinity) {
        invalid()
    } else if d == 0 || n == infinity {
        signed(infinity)
    } else if d == infinity || n == 0 {
        signed(0)
    } else if numerator.biased_exponent() - denominator.biased_exponent() < underflow_gap {
        out_of_range(i32::MIN)
    } else if quotient.magnitude() >= infinity {
        out_of_range(i32::MAX)
    } else {
        signed(quotient.magnitude())
    }
}

/// The first 1,201 bits of 2/pi after the binary point.
#[rustfmt::skip]
const TWO_OVER_PI: [u64; 19] = [
    0xA2F9_836E_4E44_1529, 0xFC27_57D1_F534_DDC0, 0xDB62_9599_3C43_9041, 0xFE51_63AB_DEBB_C561,
    0xB724_6E3A_424D_D2E0, 0x0649_2EEA_09D1_921C, 0xFE1D_EB1C_B129_A73E, 0xE882_35F5_2EBB_4484,
    0xE99C_7026_B45F_7E41, 0x3991_D639_8353_39F4, 0x9C84_5F8B_BDF9_283B, 0x1FF8_97FF_DE05_980F,
    0xEF2F_118B_5A0A_6D1F, 0x6D36_7ECF_27CB_09B7, 0x4F46_3F66_9E5F_EA2D, 0x7527_BAC7_EBE5_F17B,
    0x3D07_39F7_8A52_92EA, 0x6BFB_5FB1_1F8D_5D08, 0x5603_3046_FC7B_0000,
];

/// 53 bits of 2/pi, starting where they first matter to the fraction of `a * 2/pi`.
fn two_over_pi_segment(a: f64, segment: u32) -> f64 {
    let skipped = 53 * (segment & 31) as i32 + (a.biased_exponent() - 1077).max(0);
    let word = |index: i32| u128::from(TWO_OVER_PI.get(index as usize).copied().unwrap_or(0));
    let window = word(skipped / 64) << 64 | word(skipped / 64 + 1);
    let exact = Exact {
        negative: false,
        significand: window << (skipped % 64) >> (128 - 53),
        exponent: -53 - skipped + if a.biased_exponent() >= 1968 { 128 } else { 0 },
    };
    f64::from_bits(exact.round(f64::FORMAT, Rounding::TOWARD_ZERO))
}
