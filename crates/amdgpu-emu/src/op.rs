//! What an operation is, apart from any encoding.

use crate::exec::{Context, Step};
use crate::float::{Env, F16};
use crate::instruction::Instruction;
use crate::ops::matrix::Shape;
use crate::ops::transfer::Transfer;
use crate::row::Row;

/// What an operand holds. It decides the operand's size, how constants widen, and which
/// modifiers and denormal modes apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    B16,
    F16,
    B32,
    F32,
    B64,
    I64,
    F64,
    B16x2,
    F16x2,
    B128,
    /// One bit for each lane, in scalar registers.
    Mask,
}

impl Type {
    pub(crate) fn dwords(self) -> u8 {
        match self {
            Self::B64 | Self::I64 | Self::F64 | Self::Mask => 2,
            Self::B128 => 4,
            _ => 1,
        }
    }

    #[inline(always)]
    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    #[inline(always)]
    pub(crate) fn is_half(self) -> bool {
        matches!(self, Self::B16 | Self::F16)
    }

    #[inline(always)]
    pub(crate) fn is_pair(self) -> bool {
        matches!(self, Self::B16x2 | Self::F16x2)
    }
}

/// A Rust type that stands for an operand's [`Type`].
pub(crate) trait Value: Copy {
    const TYPE: Type;
    fn from_raw(bits: u64) -> Self;
    /// The bits, zero-extended.
    fn raw(self) -> u64;
}

macro_rules! values {
    ($($rust:ty: $ty:ident, |$bits:ident| $from:expr, |$value:ident| $to:expr;)*) => {$(
        impl Value for $rust {
            const TYPE: Type = Type::$ty;
            #[inline(always)]
            fn from_raw($bits: u64) -> Self { $from }
            #[inline(always)]
            fn raw(self) -> u64 { let $value = self; $to }
        }
    )*};
}

values! {
    u16: B16, |bits| bits as u16, |value| value.into();
    i16: B16, |bits| bits as i16, |value| (value as u16).into();
    u32: B32, |bits| bits as u32, |value| value.into();
    i32: B32, |bits| bits as i32, |value| (value as u32).into();
    u64: B64, |bits| bits, |value| value;
    i64: I64, |bits| bits as i64, |value| value as u64;
    F16: F16, |bits| F16(bits as u16), |value| value.0.into();
    f32: F32, |bits| f32::from_bits(bits as u32), |value| value.to_bits().into();
    f64: F64, |bits| f64::from_bits(bits), |value| value.to_bits();
    bool: Mask, |bits| bits as u32 != 0, |value| value.into();
}

impl<T: Value> Value for [T; 2] {
    const TYPE: Type = if matches!(T::TYPE, Type::F16) {
        Type::F16x2
    } else {
        Type::B16x2
    };

    #[inline(always)]
    fn from_raw(bits: u64) -> Self {
        [T::from_raw(bits), T::from_raw(bits >> 16)]
    }

    #[inline(always)]
    fn raw(self) -> u64 {
        self[0].raw() | self[1].raw() << 16
    }
}

/// What an operation gives: a value, a flag, both or neither.
pub(crate) trait Outcome {
    const RESULT: Option<Type>;
    const FLAG: bool;
    fn split(self) -> (u64, bool);
}

impl<T: Value> Outcome for T {
    const FLAG: bool = matches!(T::TYPE, Type::Mask);
    const RESULT: Option<Type> = if Self::FLAG { None } else { Some(T::TYPE) };

    #[inline(always)]
    fn split(self) -> (u64, bool) {
        (self.raw(), self.raw() != 0)
    }
}

impl<T: Value> Outcome for (T, bool) {
    const FLAG: bool = true;
    const RESULT: Option<Type> = Some(T::TYPE);

    #[inline(always)]
    fn split(self) -> (u64, bool) {
        (self.0.raw(), self.1)
    }
}

/// The most sources that an instruction has.
pub(crate) const SOURCES: usize = 4;

/// The low and high words of each source.
pub(crate) type Inputs<'a> = [[&'a Row; 2]; SOURCES];

/// The low and high words of a result, and its flag as all ones or zero.
#[derive(Debug)]
pub(crate) struct Outputs {
    pub(crate) value: [Row; 2],
    pub(crate) flag: Row,
}

/// An operation in which no lane sees another.
#[derive(Clone, Copy)]
pub(crate) struct LaneOp {
    /// Every lane, in the default modes. Needs [`has_vector_unit`](crate::host::has_vector_unit).
    pub(crate) all: unsafe fn(&Env, &Inputs, &mut Outputs),
    /// One lane, in any mode.
    pub(crate) one: fn(&Env, [u64; SOURCES]) -> (u64, bool),
    /// Denormal sources arrive as they are, whatever the mode.
    pub(crate) sees_denormals: bool,
    /// For a comparison, see [`Env::condition`].
    pub(crate) condition: u8,
}

/// How an operation is carried out.
#[derive(Clone, Copy)]
pub(crate) enum Action {
    /// From two sources and SCC to a result, and to SCC if the operation has a flag.
    Scalar(fn([u64; 2], bool) -> (u64, bool)),
    Lanes(LaneOp),
    Transfer(Transfer),
    Matrix(Shape),
    /// Anything else: it reads and writes the wave itself.
    Special(fn(&mut Context, &Instruction) -> Step),
    /// It changes nothing that is modelled.
    Nothing,
    /// Known by name and not executed, for this reason.
    Refused(&'static str),
}

/// An operation's operands and meaning.
#[derive(Clone, Copy)]
pub(crate) struct Op {
    pub(crate) result: Option<Type>,
    /// It sets SCC, or a bit for each lane.
    pub(crate) flag: bool,
    pub(crate) sources: &'static [Type],
    pub(crate) action: Action,
}

impl Op {
    pub(crate) fn returning<T: Outcome>(sources: &'static [Type], action: Action) -> Self {
        Self {
            result: T::RESULT,
            flag: T::FLAG,
            sources,
            action,
        }
    }

    /// An operation whose operands, if any, follow from its action.
    pub(crate) fn bare(action: Action) -> Self {
        Self {
            result: None,
            flag: false,
            sources: &[],
            action,
        }
    }

    pub(crate) fn seeing_denormals(mut self) -> Self {
        if let Action::Lanes(op) = &mut self.action {
            op.sees_denormals = true;
        }
        self
    }

    pub(crate) fn with_condition(mut self, condition: u8) -> Self {
        if let Action::Lanes(op) = &mut self.action {
            op.condition = condition;
        }
        self
    }
}

bitflags::bitflags! {
    /// How one opcode applies its operation.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Traits: u32 {
        /// The destination is also the last source.
        const ACCUMULATES = 1;
        /// The second source is a literal.
        const LITERAL_FACTOR = 1 << 1;
        /// The third source is a literal.
        const LITERAL_ADDEND = 1 << 2;
        /// A 16-bit result leaves the register's other half alone.
        const KEEPS_HALF = 1 << 3;
        /// A 16-bit result goes to the high half.
        const HIGH_HALF = 1 << 4;
        /// The operation runs twice, on low and high elements.
        const PACKED = 1 << 5;
        /// Each source of a single-precision operation may be a half.
        const MIXED = 1 << 6;
        /// The flag goes to EXEC too.
        const WRITES_EXEC = 1 << 7;
        const ACCUMULATOR_SOURCE = 1 << 8;
        const ACCUMULATOR_RESULT = 1 << 9;
        const SCALAR_RESULT = 1 << 10;
        /// The last source is a field of the instruction, zero-extended.
        const UNSIGNED_IMMEDIATE = 1 << 11;
        /// The first source is a literal.
        const LITERAL_VALUE = 1 << 12;
        /// Assembly names the sources last to first.
        const REVERSED = 1 << 13;
        /// An LDS atomic that returns the old value.
        const RETURNS = 1 << 14;
        /// Two LDS accesses, at offsets that count elements.
        const PAIRED = 1 << 15;
        /// Those offsets count 64 elements.
        const STRIDE_64 = 1 << 16;
        /// The LDS address comes from M0 and the lane's number.
        const LANE_ADDRESSED = 1 << 17;
        /// It acts on the global wave sync unit.
        const GLOBAL_SYNC = 1 << 18;
        /// A scalar access through a buffer descriptor.
        const BUFFER = 1 << 19;
        /// A scalar access whose offset register counts 64 bytes.
        const SCRATCH = 1 << 20;
    }
}

/// One row of an encoding table.
pub(crate) struct Opcode {
    pub(crate) name: String,
    pub(crate) op: Op,
    pub(crate) traits: Traits,
}

/// The opcodes of one encoding, by number.
#[derive(Default)]
pub(crate) struct Table(Vec<Option<Opcode>>);

impl Table {
    pub(crate) fn add(&mut self, number: usize, name: impl Into<String>, op: Op, traits: Traits) {
        if self.0.len() <= number {
            self.0.resize_with(number + 1, || None);
        }
        self.0[number] = Some(Opcode {
            name: name.into(),
            op,
            traits,
        });
    }

    pub(crate) fn get(&self, number: u32) -> Option<&Opcode> {
        self.0.get(number as usize)?.as_ref()
    }

    /// Adds the rows of `family`, with `prefix` before each name.
    pub(crate) fn include(&mut self, first: usize, prefix: &str, family: Table, traits: Traits) {
        for (number, row) in family.0.into_iter().enumerate() {
            if let Some(row) = row {
                self.add(
                    first + number,
                    format!("{prefix}{}", row.name),
                    row.op,
                    row.traits | traits,
                );
            }
        }
    }
}

/// A [`Table`] from rows of `number name`, then `[TRAITS]` if any, then `= operation` unless the
/// operation has the opcode's name.
macro_rules! table {
    (@op $name:ident) => { $name() };
    (@op $name:ident $op:expr) => { $op };
    ($($number:literal $name:ident $([$($trait:ident)|+])? $(= $op:expr)?,)*) => {{
        let mut table = $crate::op::Table::default();
        $(table.add(
            $number,
            stringify!($name),
            $crate::op::table!(@op $name $($op)?),
            $crate::op::Traits::empty() $($(.union($crate::op::Traits::$trait))+)?,
        );)*
        table
    }};
}
pub(crate) use table;
