//! What each operation means. Nothing here knows how an instruction is encoded.

/// Defines lane-wise operations as `name(source: Type, ...) -> Outcome = expression;`. The name
/// before the first is that of the [`Env`](crate::float::Env) in each expression.
macro_rules! lane_ops {
    ($env:ident; $($name:ident($($arg:ident: $ty:ty),*) -> $out:ty = $body:expr;)*) => {$(
        pub(crate) fn $name() -> $crate::op::Op {
            use $crate::float::Env;
            use $crate::op::{Action, Inputs, LaneOp, Op, Outcome, Outputs, SOURCES, Value};

            #[inline(always)]
            fn one($env: &Env, sources: [u64; SOURCES]) -> (u64, bool) {
                let _ = $env;
                let [$($arg,)* ..] = sources;
                $(let $arg = <$ty>::from_raw($arg);)*
                let outcome: $out = $body;
                outcome.split()
            }
            $crate::host::for_vector_unit! {
                fn all(env: &Env, inputs: &Inputs, outputs: &mut Outputs, lanes: usize) {
                    $crate::ops::each_lane::<$out>(env, inputs, outputs, lanes, one)
                }
            }
            let op = LaneOp { all, one, sees_denormals: false, variant: 0 };
            Op::returning::<$out>(&[$(<$ty>::TYPE),*], Action::Lanes(op))
        }
    )*};
}

/// Defines operations that work on the wave itself, as `name(Type, ...) -> Type = expression;`.
/// The names before the first are those of the context and the instruction.
macro_rules! special_ops {
    (@result) => { None };
    (@result $ty:ident) => { Some($crate::op::Type::$ty) };
    ($context:ident, $instruction:ident; $($name:ident($($ty:ident),*) $(-> $out:ident)? = $body:expr;)*) => {$(
        pub(crate) fn $name() -> $crate::op::Op {
            $crate::op::Op {
                result: special_ops!(@result $($out)?),
                flag: false,
                sources: &[$($crate::op::Type::$ty),*],
                action: $crate::op::Action::Special(|$context, $instruction| {
                    let _ = (&$context, $instruction);
                    $body
                }),
            }
        }
    )*};
}

pub(crate) mod caches;
pub(crate) mod control;
pub(crate) mod convert;
pub(crate) mod cross_lane;
pub(crate) mod division;
pub(crate) mod float;
pub(crate) mod integer;
pub(crate) mod matrix;
pub(crate) mod registers;
pub(crate) mod relative;
pub(crate) mod scalar;
pub(crate) mod transfer;

use crate::float::Env;
use crate::op::{Inputs, Outcome, Outputs, SOURCES, Type};
use crate::row::{LANES, join};

/// The sources of one lane.
#[inline(always)]
pub(crate) fn lane_sources(inputs: &Inputs, lane: usize) -> [u64; SOURCES] {
    let [a, b, c, d] = inputs;
    [
        join(a[0][lane], a[1][lane]),
        join(b[0][lane], b[1][lane]),
        join(c[0][lane], c[1][lane]),
        join(d[0][lane], d[1][lane]),
    ]
}

/// The loop that the compiler vectorises, once for each operation.
#[inline(always)]
fn each_lane<T: Outcome>(
    env: &Env,
    inputs: &Inputs,
    outputs: &mut Outputs,
    lanes: usize,
    one: impl Fn(&Env, [u64; SOURCES]) -> (u64, bool),
) {
    for lane in 0..if lanes == LANES { LANES } else { LANES / 2 } {
        let (value, flag) = one(&env.default_for(lane), lane_sources(inputs, lane));
        if T::RESULT.is_some() {
            outputs.value[0][lane] = value as u32;
        }
        if matches!(T::RESULT, Some(Type::B64 | Type::I64 | Type::F64)) {
            outputs.value[1][lane] = (value >> 32) as u32;
        }
        if T::FLAG {
            outputs.flag[lane] = u32::from(flag).wrapping_neg();
        }
    }
}
