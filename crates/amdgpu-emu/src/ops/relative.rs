//! Moves to and from registers that M0 chooses.

use crate::exec::{Context, Step};
use crate::instruction::{Instruction, Operand, Place, Word};
use crate::wave::Wave;

special_ops! { cx, inst;
    s_movrels_b32(B32) -> B32 = move_relative(cx, inst, [Some(cx.wave.m0()), None]);
    s_movrels_b64(B64) -> B64 = move_relative(cx, inst, [Some(cx.wave.m0()), None]);
    s_movreld_b32(B32) -> B32 = move_relative(cx, inst, [None, Some(cx.wave.m0())]);
    s_movreld_b64(B64) -> B64 = move_relative(cx, inst, [None, Some(cx.wave.m0())]);
    s_movrelsd_2_b32(B32) -> B32 = move_relative(cx, inst, two_distances(cx.wave));
    v_movrels_b32(B32) -> B32 = move_relative(cx, inst, [Some(cx.wave.m0()), None]);
    v_movreld_b32(B32) -> B32 = move_relative(cx, inst, [None, Some(cx.wave.m0())]);
    v_movrelsd_b32(B32) -> B32 = move_relative(cx, inst, [Some(cx.wave.m0()); 2]);
    v_movrelsd_2_b32(B32) -> B32 = move_relative(cx, inst, two_distances(cx.wave));
    v_swaprel_b32(B32) -> B32 = {
        let [source, result] = operands(cx.wave, inst, two_distances(cx.wave));
        cx.swap(&source, &result)
    };
}

/// How far the source and the destination lie past the registers that the instruction names.
type Distances = [Option<u32>; 2];

fn two_distances(wave: &Wave) -> Distances {
    [0, 16].map(|low| Some(Word(wave.m0()).bits(low + 9, low)))
}

/// Out of range, hardware reads the first register and writes nothing: compilers may index speculatively.
fn operands(wave: &Wave, inst: &Instruction, [from, to]: Distances) -> [Operand; 2] {
    let moved = |operand: Operand, distance: Option<u32>, otherwise: Place| {
        let Some(distance) = distance else {
            return operand;
        };
        let index = |first: u16, count: u16| {
            let index = u64::from(first) + u64::from(distance);
            (index + u64::from(operand.dwords) <= count.into()).then_some(index as u16)
        };
        let place = match operand.place {
            Place::Scalar(first) => {
                index(first.into(), wave.has.scalar).map(|index| Place::Scalar(index as u8))
            }
            Place::Vector(first) => index(first, wave.has.vector).map(Place::Vector),
            _ => None,
        };
        Operand {
            place: place.unwrap_or(otherwise),
            ..operand
        }
    };
    let first = match inst.sources[0].place {
        Place::Vector(_) => Place::Vector(0),
        _ => Place::Scalar(0),
    };
    [
        moved(inst.sources[0], from, first),
        moved(inst.result, to, Place::None),
    ]
}

fn move_relative(cx: &mut Context, inst: &Instruction, distances: Distances) -> Step {
    let [source, result] = operands(cx.wave, inst, distances);
    if let Place::Vector(_) = result.place {
        cx.wave
            .write_rows(&result, &[cx.row(&source, 0)], cx.wave.exec());
    } else {
        cx.wave.write_scalar(&result, cx.scalar(&source));
    }
    Ok(())
}
