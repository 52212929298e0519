//! Formats one call of `printf`: a format string, and then its arguments in 8-byte words. Strings
//! are inline, ended by a zero and padded to whole words.
//!
//! The C library formats numbers, so that results are C's own. It never sees the kernel's format
//! string, only conversions that were rebuilt here from checked parts.
//!
//! `%n` takes its argument and stores nothing. `%ls` and `%lc` are treated as `%s` and `%c`. A numbered
//! conversion such as `%1$d` stays as written, and a null string is printed as an empty one.

use std::ffi::{c_char, c_int};

#[cfg(test)]
mod tests;

/// For a width, and for a number's precision. C promises 4,095.
const MAX_FIELD: u64 = 65_536;
const MAX_TEXT: usize = 1 << 20;
const FLAGS: &[u8] = b"-+ #0'";

/// The call breaks a limit. The text holds what came before.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct TooLong;

/// Appends the call's text. A conversion that is unknown or lacks its argument stays as written.
pub(super) fn format(call: &[u8], text: &mut Vec<u8>) -> Result<(), TooLong> {
    let mut arguments = PrintfArguments(call);
    let mut rest = arguments.string().unwrap_or_default();
    while !rest.is_empty() {
        let (start, before) = (rest, text.len());
        let literal = take_while(&mut rest, |byte| byte != b'%');
        if !literal.is_empty() {
            text.extend_from_slice(literal);
        } else {
            match Conversion::read(&mut rest, &mut arguments) {
                Some((conversion, value)) => conversion.write(value, text)?,
                None => text.extend_from_slice(&start[..start.len() - rest.len()]),
            }
        }
        if text.len() > MAX_TEXT {
            text.truncate(before);
            return Err(TooLong);
        }
    }
    Ok(())
}

struct PrintfArguments<'a>(&'a [u8]);

impl<'a> PrintfArguments<'a> {
    fn word(&mut self) -> Option<u64> {
        let (word, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(u64::from_le_bytes(*word))
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let all = self.0;
        let string = all.split(|&byte| byte == 0).next()?;
        self.0 = (all.get((string.len() + 1).next_multiple_of(8)..)).unwrap_or_default();
        (!all.is_empty()).then_some(string)
    }
}

enum Value<'a> {
    Nothing,
    Text(&'a [u8]),
    Character(u8),
    Integer(u64),
    Pointer(u64),
    Float(f64),
}

#[derive(Default)]
struct Conversion {
    /// Whether each of `FLAGS` is there.
    flags: [bool; FLAGS.len()],
    width: u64,
    precision: Option<u64>,
    letter: u8,
}

impl Conversion {
    /// Reads from a `%` up to its letter, and takes the arguments that this asks for.
    fn read<'a>(
        rest: &mut &[u8],
        arguments: &mut PrintfArguments<'a>,
    ) -> Option<(Self, Value<'a>)> {
        let mut this = Self::default();
        skip(rest, b'%');
        if skip(rest, b'%') {
            return Some((this, Value::Character(b'%')));
        }
        let flags = take_while(rest, |byte| FLAGS.contains(&byte));
        this.flags = std::array::from_fn(|index| flags.contains(&FLAGS[index]));
        let width = number(rest, arguments)?;
        this.flags[0] |= width < 0;
        this.width = width.unsigned_abs();
        if skip(rest, b'.') {
            // A negative precision counts as none.
            this.precision = number(rest, arguments)?.try_into().ok();
        }
        let unused_bits = match take_while(rest, |byte| b"hljztL".contains(&byte)) {
            b"hh" => 56,
            b"h" => 48,
            b"" => 32,
            b"l" | b"ll" | b"j" | b"z" | b"t" | b"L" => 0,
            _ => return None,
        };
        this.letter = *rest.split_off_first()?;
        let value = match this.letter {
            b'd' | b'i' => {
                let signed = (arguments.word()? << unused_bits).cast_signed() >> unused_bits;
                Value::Integer(signed.cast_unsigned())
            }
            b'o' | b'u' | b'x' | b'X' => {
                Value::Integer(arguments.word()? << unused_bits >> unused_bits)
            }
            // A device's long double is a double.
            b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G' => {
                Value::Float(f64::from_bits(arguments.word()?))
            }
            b'c' => Value::Character(arguments.word()? as u8),
            b's' => Value::Text(arguments.string()?),
            b'p' => Value::Pointer(arguments.word()?),
            b'n' => arguments.word().map(|_| Value::Nothing)?,
            _ => return None,
        };
        Some((this, value))
    }

    fn write(&self, value: Value<'_>, text: &mut Vec<u8>) -> Result<(), TooLong> {
        if self.width > MAX_FIELD {
            return Err(TooLong);
        }
        /// Has the C library format a value of the type that the letter takes after `$length`.
        macro_rules! by_c {
            ($length:literal, $value:expr) => {{
                let (format, width, precision) = self.for_c($length)?;
                let format = format.as_ptr().cast();
                // SAFETY: `append` gives room for `size` bytes, and the format takes two ints and
                // then this value.
                append(text, |at, size| unsafe {
                    libc::snprintf(at, size, format, width, precision, $value)
                })?
            }};
        }
        match value {
            Value::Nothing => {}
            Value::Character(byte) => self.pad(&[byte], text),
            Value::Text(string) => {
                let shown = self.precision.unwrap_or(u64::MAX).min(string.len() as u64);
                self.pad(&string[..shown as usize], text);
            }
            Value::Integer(bits) => by_c!(b"ll", bits),
            Value::Pointer(address) => {
                by_c!(b"", std::ptr::without_provenance::<u8>(address as usize))
            }
            Value::Float(number) => by_c!(b"", number),
        }
        Ok(())
    }

    fn pad(&self, field: &[u8], text: &mut Vec<u8>) {
        let spaces = (self.width as usize).saturating_sub(field.len());
        let [left_justified, ..] = self.flags;
        let before = if left_justified { 0 } else { spaces };
        text.resize(text.len() + before, b' ');
        text.extend_from_slice(field);
        text.resize(text.len() + spaces - before, b' ');
    }

    /// A C string of the form `%+*.*lld`, and the values of its two stars.
    fn for_c(&self, length: &[u8]) -> Result<(Vec<u8>, c_int, c_int), TooLong> {
        let precision = match self.precision {
            None => -1,
            Some(digits @ ..=MAX_FIELD) => digits as c_int,
            Some(_) => return Err(TooLong),
        };
        let flags = std::iter::zip(FLAGS, self.flags).filter_map(|(flag, on)| on.then_some(flag));
        let mut format = vec![b'%'];
        format.extend(flags.chain(b"*.*").chain(length).chain(&[self.letter, 0]));
        Ok((format, self.width as c_int, precision))
    }
}

/// Appends what `snprintf` writes, asking again if it needs more room.
fn append(
    text: &mut Vec<u8>,
    snprintf: impl Fn(*mut c_char, usize) -> c_int,
) -> Result<(), TooLong> {
    let (start, mut room) = (text.len(), 64);
    loop {
        text.resize(start + room, 0);
        let length = usize::try_from(snprintf(text[start..].as_mut_ptr().cast(), room));
        text.truncate(start + length.unwrap_or(0));
        match length.map_err(|_| TooLong)? {
            length if length < room => return Ok(()),
            length => room = length + 1,
        }
    }
}

/// A star's argument, or digits, of which none means zero.
fn number(rest: &mut &[u8], arguments: &mut PrintfArguments<'_>) -> Option<i64> {
    if skip(rest, b'*') {
        return Some((arguments.word()? as i32).into());
    }
    let digits = take_while(rest, |byte| byte.is_ascii_digit());
    let push = |sum: i64, digit: &u8| sum.saturating_mul(10).saturating_add((digit - b'0').into());
    Some(digits.iter().fold(0, push))
}

fn skip(rest: &mut &[u8], byte: u8) -> bool {
    rest.strip_prefix(&[byte])
        .map(|after| *rest = after)
        .is_some()
}

fn take_while<'a>(rest: &mut &'a [u8], belongs: impl Fn(u8) -> bool) -> &'a [u8] {
    let count = rest.iter().take_while(|&&byte| belongs(byte)).count();
    let (taken, after) = rest.split_at(count);
    *rest = after;
    taken
}
