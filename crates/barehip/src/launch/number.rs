//! The types of scalars and of buffers' elements, and numbers as users write them.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use half::{bf16, f16};

/// NumPy's kinds of number. The values are its letters for them.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub(super) enum Class {
    Bool = b'b',
    Signed = b'i',
    Unsigned = b'u',
    Float = b'f',
    Complex = b'c',
    /// NumPy has no bfloat16. The packages that add one save it as two opaque bytes.
    BrainFloat = b'V',
}
use Class::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Type {
    pub(super) class: Class,
    pub(super) size: usize,
}

/// Our name for each type.
const TYPES: [(&str, Class, usize); 15] = [
    ("bool", Bool, 1),
    ("i8", Signed, 1),
    ("i16", Signed, 2),
    ("i32", Signed, 4),
    ("i64", Signed, 8),
    ("u8", Unsigned, 1),
    ("u16", Unsigned, 2),
    ("u32", Unsigned, 4),
    ("u64", Unsigned, 8),
    ("f16", Float, 2),
    ("bf16", BrainFloat, 2),
    ("f32", Float, 4),
    ("f64", Float, 8),
    ("c64", Complex, 8),
    ("c128", Complex, 16),
];

impl Type {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        TYPES.iter().map(|&(_, class, size)| Self { class, size })
    }

    /// The type of this size that `text` has by its spelling, as in C: 2 is an integer and 2.0 a float.
    /// No spelling tells f16 from bf16.
    pub(super) fn by_spelling(text: &str, size: usize) -> Option<Self> {
        let class = match integer(text) {
            _ if truth(text).is_some() => Bool,
            Some(value) if size <= 8 && value >= 1 << (8 * size).saturating_sub(1) => Unsigned,
            Some(_) => Signed,
            None if size == 2 => return None,
            None => Float,
        };
        Self::all().find(|known| *known == Self { class, size })
    }

    /// Whether both types have one representation, apart from signedness.
    pub(super) fn is_like(self, other: Self) -> bool {
        let is_float = |of: Self| matches!(of.class, Float | BrainFloat | Complex);
        self.size == other.size
            && (self.class == other.class || !is_float(self) && !is_float(other))
    }

    /// The index of the first number whose value changes when read as `reader`, which [is
    /// like](Self::is_like) this type.
    pub(super) fn first_misread(self, reader: Self, numbers: &[u8]) -> Option<usize> {
        let mut top_bytes = numbers.chunks_exact(self.size).map(|it| it[self.size - 1]);
        match (self.class, reader.class) {
            (Signed | Unsigned, Bool) => top_bytes.position(|byte| byte > 1),
            (Signed, Unsigned) | (Unsigned, Signed) => top_bytes.position(|byte| byte >= 0x80),
            _ => None,
        }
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
            Float | BrainFloat => self.float(text)?.into(),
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
        let is_hexadecimal = text.contains(['x', 'X']);
        let whole = integer(text).filter(|value| is_hexadecimal && value.abs() < i128::MAX);
        let decimal = whole.map(|value| value.to_string());
        let text = decimal.as_deref().unwrap_or(text);
        let value: f64 = (text.parse().ok()).with_context(|| {
            format!("{self} takes a number such as 2, -0.5, 1e-3, inf or nan, not {text:.40?}")
        })?;
        let (bits, infinity) = match self.size {
            2 if self.class == BrainFloat => (
                bf16::from_f32(round_to_odd(value)).to_bits().into(),
                0xff << 7,
            ),
            2 => (
                f16::from_f32(round_to_odd(value)).to_bits().into(),
                0x1f << 10,
            ),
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

/// `value` as a float whose last bit is set if any bits were lost. Rounding that to 16 bits gives the
/// nearest value, whereas `half`'s own conversions from a double round twice.
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    match value.partial_cmp(&nearest.into()) {
        _ if nearest.to_bits() & 1 == 1 => nearest,
        Some(Ordering::Less) => nearest.next_down(),
        Some(Ordering::Greater) => nearest.next_up(),
        _ => nearest,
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
            ("f32:-0x10", 0xc180_0000),
            ("f32:-inf", 0xff80_0000),
            ("f64:0.1", 0x3fb9_9999_9999_999a),
            ("f32:0e5", 0),
            ("f16:0.1", 0x2e66),
            ("f16:-65504", 0xfbff),
            ("f16:6e-8", 1),
            ("f16:2049", 0x6800),
            ("f16:2047.9", 0x6800),
            ("f16:2049.0000001", 0x6801),
            ("f16:inf", 0x7c00),
            ("f16:nan", 0x7e00),
            // A bfloat16 is the upper half of a float, rounded to even.
            ("bf16:2", 0x4000),
            ("bf16:0.1", 0x3dcd),
            ("bf16:257", 0x4380),
            ("bf16:257.0000001", 0x4381),
            ("bf16:259", 0x4382),
            ("bf16:-3.39e38", 0xff7f),
            ("bf16:1e-40", 1),
            ("bf16:-inf", 0xff80),
            ("bf16:nan", 0x7fc0),
        ] {
            assert_eq!(bits(typed), Some(expected), "{typed}");
        }
    }

    #[test]
    fn what_does_not_fit_is_refused() {
        let typed = "i8:128 u8:-1 u64:18446744073709551616 i32:1.5 i32: i32:--1 i32:0x bool:2 f32:1e39 f32:1e-46 \
                     f64:1e999 f16:65520 bf16:3.4e38 bf16:1e-41 f32:1,5 c64:1 i64:999999999999999999999999999999999999999999";
        for typed in typed.split(' ') {
            assert_eq!(bits(typed), None, "{typed}");
        }
    }
}
