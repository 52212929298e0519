//! Loads, stores and atomics, apart from how their addresses are formed.

use super::float::{max, min};
use crate::AtomicWidth;
use crate::float::{Bf16, Env, F16, Float, Mode};
use crate::op::{Action, Op, Type, Value};

/// The part of a register that a load or store of less than a word uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Whole,
    Low,
    High,
}

#[derive(Clone, Copy)]
pub(crate) struct Atomic {
    pub(crate) width: AtomicWidth,
    /// One or two.
    pub(crate) operands: u8,
    /// From the old value and the operands to the new value.
    pub(crate) update: fn(&Env, u64, [u64; 2]) -> u64,
}

#[derive(Clone, Copy)]
pub(crate) enum Transfer {
    Load { bytes: u8, signed: bool, part: Part },
    Store { bytes: u8, part: Part },
    Atomic(Atomic),
}

impl Transfer {
    /// The size of what one lane accesses.
    pub(crate) fn bytes(self) -> u8 {
        match self {
            Self::Load { bytes, .. } | Self::Store { bytes, .. } => bytes,
            Self::Atomic(atomic) => atomic.width.bytes() as u8,
        }
    }

    pub(crate) fn dwords(self) -> u8 {
        self.bytes().div_ceil(4)
    }

    /// How many values of that size it takes from registers.
    pub(crate) fn operands(self) -> u8 {
        match self {
            Self::Load { .. } => 0,
            Self::Store { .. } => 1,
            Self::Atomic(atomic) => atomic.operands,
        }
    }
}

pub(crate) fn load(bytes: u8) -> Op {
    load_unsigned(bytes, Part::Whole)
}

pub(crate) fn load_unsigned(bytes: u8, part: Part) -> Op {
    Op::bare(Action::Transfer(Transfer::Load {
        bytes,
        signed: false,
        part,
    }))
}

pub(crate) fn load_signed(bytes: u8, part: Part) -> Op {
    Op::bare(Action::Transfer(Transfer::Load {
        bytes,
        signed: true,
        part,
    }))
}

pub(crate) fn store(bytes: u8) -> Op {
    Op::bare(Action::Transfer(Transfer::Store {
        bytes,
        part: Part::Whole,
    }))
}

pub(crate) fn store_high(bytes: u8) -> Op {
    Op::bare(Action::Transfer(Transfer::Store {
        bytes,
        part: Part::High,
    }))
}

/// Defines atomics as `name: Type, ... => |old, operands| expression;`, a name for each type.
macro_rules! atomics {
    (@one $env:ident $name:ident $ty:ty, |$old:ident, $($arg:ident),+| $body:expr) => {
        pub(crate) fn $name() -> Op {
            Op::bare(Action::Transfer(Transfer::Atomic(Atomic {
                width: if <$ty>::TYPE.dwords() == 2 { AtomicWidth::Bits64 } else { AtomicWidth::Bits32 },
                operands: [$(stringify!($arg)),+].len() as u8,
                update: |$env, $old, [$($arg,)+ ..]| {
                    let ($old, $($arg),+) = (<$ty>::from_raw($old), $(<$ty>::from_raw($arg)),+);
                    let _ = ($env, $old);
                    let new: $ty = $body;
                    new.raw()
                },
            })))
        }
    };
    ($env:ident; $($($name:ident: $ty:ty),+ => $update:tt;)*) => {
        $($(atomics!(@unwrap $env $name $ty, $update);)+)*
    };
    (@unwrap $env:ident $name:ident $ty:ty, ($($update:tt)*)) => { atomics!(@one $env $name $ty, $($update)*); };
}

atomics! { env;
    swap_b32: u32, swap_b64: u64 => (|old, a| a);
    add_u32: u32, add_u64: u64 => (|old, a| old.wrapping_add(a));
    sub_u32: u32, sub_u64: u64 => (|old, a| old.wrapping_sub(a));
    rsub_u32: u32, rsub_u64: u64 => (|old, a| a.wrapping_sub(old));
    cond_sub_u32: u32 => (|old, a| old.checked_sub(a).unwrap_or(old));
    sub_clamp_u32: u32 => (|old, a| old.saturating_sub(a));
    inc_u32: u32, inc_u64: u64 => (|old, limit| if old >= limit { 0 } else { old + 1 });
    dec_u32: u32, dec_u64: u64 => (|old, limit| if old == 0 || old > limit { limit } else { old - 1 });
    min_u32: u32, min_i32: i32, min_u64: u64, min_i64: i64 => (|old, a| old.min(a));
    max_u32: u32, max_i32: i32, max_u64: u64, max_i64: i64 => (|old, a| old.max(a));
    and_b32: u32, and_b64: u64 => (|old, a| old & a);
    or_b32: u32, or_b64: u64 => (|old, a| old | a);
    xor_b32: u32, xor_b64: u64 => (|old, a| old ^ a);
    mskor_b32: u32, mskor_b64: u64 => (|old, clear, set| old & !clear | set);
    wrap_b32: u32 => (|old, a, b| if old >= a { old - a } else { old.wrapping_add(b) });
    cmpswap_b32: u32, cmpswap_b64: u64, cmpswap_f32: f32, cmpswap_f64: f64 =>
        (|old, new, expected| if old == expected { new } else { old });
    cmpst_b32: u32, cmpst_b64: u64, cmpst_f32: f32, cmpst_f64: f64 =>
        (|old, expected, new| if old == expected { new } else { old });
    // Each word is replaced only if its new value has the top bit, which is not stored.
    condxchg32_b64: u64 => (|old, a| {
        let chosen = (a >> 31 & 0x1_0000_0001) * 0xFFFF_FFFF;
        old & !chosen | a & chosen & 0x7FFF_FFFF_7FFF_FFFF
    });
    min_f32: f32, min_f64: f64 => (|old, a| min(env, old, a));
    max_f32: f32, max_f64: f64 => (|old, a| max(env, old, a));
    // Atomic sums round to nearest in every mode. Only LDS honours the denormal mode.
    add_f32: f32 => (|old, a| add_in_mode(env.mode, old, a));
    add_f32_flushed: f32 => (|old, a| (old.flushed() + a.flushed()).flushed());
    add_f32_exact: f32, add_f64: f64 => (|old, a| old + a);
    pk_add_bf16: [Bf16; 2] => (|old, a| [0, 1].map(|i| Bf16::nearest(old[i].wide() + a[i].wide())));
    pk_add_f16: [F16; 2] => (|old, a| [0, 1].map(|i| F16::nearest(old[i].wide() + a[i].wide())));
}

fn add_in_mode(mode: Mode, a: f32, b: f32) -> f32 {
    let sum = if mode.flushes_sources(Type::F32) {
        a.flushed() + b.flushed()
    } else {
        a + b
    };
    if mode.flushes_results(Type::F32) {
        sum.flushed()
    } else {
        sum
    }
}
