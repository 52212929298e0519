//! The types of scalars and of buffers' elements, and numbers as users write them.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};

/// NumPy's kinds of number. The values are its letters for them.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub(super) enum Class {
    Bool = b'b',
    Signed = b'i',
    Unsigned = b'u',
    Float = b'f',
    Complex = b'c',
}
use Class::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Type {
    pub(super) class: Class,
    pub(super) size: usize,
}

/// Our name for each type, and its names in demangled C++ and in OpenCL.
const TYPES: [(&str, Class, usize, &[&str]); 14] = [
    ("bool", Bool, 1, &["bool"]),
    ("i8", Signed, 1, &["char", "signed char"]),
    ("i16", Signed, 2, &["short"]),
    ("i32", Signed, 4, &["int"]),
    ("i64", Signed, 8, &["long", "long long"]),
    ("u8", Unsigned, 1, &["unsigned char", "uchar"]),
    ("u16", Unsigned, 2, &["unsigned short", "ushort"]),
    ("u32", Unsigned, 4, &["unsigned int", "uint"]),
    (
        "u64",
        Unsigned,
        8,
        &["unsigned long", "unsigned long long", "ulong"],
    ),
    ("f16", Float, 2, &["_Float16", "__half", "half"]),
    ("f32", Float, 4, &["float"]),
    ("f64", Float, 8, &["double"]),
    ("c64", Complex, 8, &[]),
    ("c128", Complex, 16, &[]),
];

impl Type {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        TYPES
            .iter()
            .map(|&(_, class, size, _)| Self { class, size })
    }

    /// The type that a kernel's source calls `name`.
    pub(super) fn of_source(name: &str) -> Option<Self> {
        let words = name
            .split_whitespace()
            .filter(|word| !matches!(*word, "const" | "volatile"));
        let name = Vec::from_iter(words).join(" ");
        let found = TYPES.iter().find(|(.., names)| names.contains(&&*name));
        found.map(|&(_, class, size, _)| Self { class, size })
    }

    /// The type of this size that `text` has by its spelling, as in C: 2 is an integer and 2.0 a float.
    pub(super) fn by_spelling(text: &str, size: usize) -> Option<Self> {
        let class = match integer(text) {
            _ if truth(text).is_some() => Bool,
            Some(value) if size <= 8 && value >= 1 << (8 * size).saturating_sub(1) => Unsigned,
            Some(_) => Signed,
            None => Float,
        };
        Self::all().find(|known| *known == Self { class, size })
    }

    /// Whether the bits of one mean the same as those of the other, but for the sign.
    pub(super) fn is_like(self, other: Self) -> bool {
        let is_float = |of: Self| matches!(of.class, Float | Complex);
        self.size == other.size
            && (self.class == other.class || !is_float(self) && !is_float(other))
    }

    /// The bytes of the number that `text` spells, if this type can hold it.
    pub(super) fn encode(self, text: &str) -> Result<Vec<u8>> {
        let bits = 8 * self.size as u32;
        let value = match self.class {
            Bool => self.whole(text, truth(text).map(i128::from).or(integer(text)), 0, 1)?,
            Signed => self.whole(
                text,
                integer(text),
                -(1 << (bits - 1)),
                (1 << (bits - 1)) - 1,
            )?,
            Unsigned => self.whole(text, integer(text), 0, (1 << bits) - 1)?,
            Float => self.float(text)?.into(),
            Complex => bail!("write a complex number as its two parts, such as f32:1.5,-2"),
        };
        Ok(value.to_le_bytes()[..self.size].to_vec())
    }

    fn whole(self, text: &str, value: Option<i128>, least: i128, most: i128) -> Result<i128> {
        let value = value.filter(|value| (least..=most).contains(value));
        value.with_context(|| {
            format!("{self} takes a whole number from {least} to {most}, not {text:.40?}")
        })
    }

    fn float(self, text: &str) -> Result<u64> {
        let value: f64 = (text.parse().ok()).with_context(|| {
            format!("{self} takes a number such as 2, -0.5, 1e-3, inf or nan, not {text:.40?}")
        })?;
        let (bits, infinity) = match self.size {
            2 => (half_bits(value), 0x7c00),
            // Straight from the text, which rounds once.
            4 => (text.parse::<f32>()?.to_bits().into(), 0xff << 23),
            _ => (value.to_bits(), 0x7ff << 52),
        };
        let magnitude = bits & !(1 << (8 * self.size - 1));
        let significand = text.split(['e', 'E']).next().unwrap_or(text);
        let is_lost = significand.contains(|c| matches!(c, '1'..='9'))
            && (magnitude == infinity || magnitude == 0);
        ensure!(!is_lost, "{text:.40} is out of the range of {self}");
        Ok(bits)
    }
}

fn truth(text: &str) -> Option<bool> {
    text.to_ascii_lowercase().parse().ok()
}

/// A decimal or hexadecimal integer. One with too many digits becomes the greatest.
pub(super) fn integer(text: &str) -> Option<i128> {
    let digits = text
        .strip_prefix(['-', '+'])
        .unwrap_or(text)
        .to_ascii_lowercase();
    let (digits, radix) = digits
        .strip_prefix("0x")
        .map_or((&*digits, 10), |rest| (rest, 16));
    let is_number = !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix));
    let magnitude = is_number.then(|| i128::from_str_radix(digits, radix).unwrap_or(i128::MAX))?;
    Some(if text.starts_with('-') {
        -magnitude
    } else {
        magnitude
    })
}

/// The nearest half-precision number.
fn half_bits(value: f64) -> u64 {
    let sign = u64::from(value.is_sign_negative()) << 15;
    let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(-14, 16);
    // Its leading one, or a carry out of it, adds to the exponent.
    let significand = (value.abs() / 2f64.powi(exponent - 10))
        .round_ties_even()
        .min(2048.0) as u64;
    match value.is_nan() {
        true => sign | 0x7e00,
        false => sign | ((((exponent + 14) as u64) << 10) + significand).min(0x7c00),
    }
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = Self::all().find(|known| known.to_string().eq_ignore_ascii_case(text.trim()));
        found.ok_or_else(|| {
            anyhow!(
                "{text:.40?} is not a type; the types are {}",
                TYPES.map(|row| row.0).join(", ")
            )
        })
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = TYPES
            .iter()
            .find(|row| (row.1, row.2) == (self.class, self.size));
        f.write_str(row.map_or("?", |row| row.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bits(typed: &str) -> Option<u64> {
        let (name, text) = typed.split_once(':').unwrap();
        let bytes = name.parse::<Type>().unwrap().encode(text).ok()?;
        Some(
            bytes
                .iter()
                .rev()
                .fold(0, |bits, &byte| bits << 8 | u64::from(byte)),
        )
    }

    #[test]
    fn numbers_have_their_types_bits() {
        // The floats' bits are NumPy's.
        for (typed, expected) in [
            ("i8:-128", 0x80),
            ("I16:+7", 7),
            ("u32:0xFFFFFFFF", 0xffff_ffff),
            ("i64:-0x1", u64::MAX),
            ("bool:True", 1),
            ("f32:2", 0x4000_0000),
            ("f32:-inf", 0xff80_0000),
            ("f64:0.1", 0x3fb9_9999_9999_999a),
            ("f32:0e5", 0),
            ("f16:0.1", 0x2e66),
            ("f16:-65504", 0xfbff),
            ("f16:6e-8", 1),
            ("f16:2049", 0x6800),
            ("f16:2047.9", 0x6800),
            ("f16:inf", 0x7c00),
            ("f16:nan", 0x7e00),
        ] {
            assert_eq!(bits(typed), Some(expected), "{typed}");
        }
    }

    #[test]
    fn what_does_not_fit_is_refused() {
        let typed = "i8:128 u8:-1 u64:18446744073709551616 i32:1.5 i32: i32:--1 i32:0x bool:2 f32:1e39 f32:1e-46 \
                     f64:1e999 f16:65520 f32:1,5 c64:1 i64:999999999999999999999999999999999999999999";
        for typed in typed.split(' ') {
            assert_eq!(bits(typed), None, "{typed}");
        }
    }
}
