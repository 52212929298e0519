//! The image encodings.

use super::layouts::{self, NO};
use super::memory::RESIDENCY;
use super::operand::vector_register;
use super::{Decoded, Decoder};
use crate::Unit;
use crate::image::{Dim, ImageFields, Verb};
use crate::instruction::{Form, Operand, Undecodable, slot};
use crate::op::{Action, Opcode};

impl Decoder<'_, '_> {
    /// MIMG, or gfx12's VIMAGE and VSAMPLE.
    pub(super) fn image(&mut self, opcode: &'static Opcode) -> Decoded {
        let has_sampler = matches!(opcode.op.action, Action::Image(op) if op.has_sampler());
        let layout = layouts::image(self.arch, has_sampler);
        // Until gfx12, further words may each name four more address registers.
        let further = match self.major {
            10 => self.word(0)?.bits(2, 1),
            11 => self.word(0)?.bits(0, 0),
            _ => 0,
        } as usize;
        self.word(layout.words + further - 1)?;
        let Action::Image(op) = opcode.op.action else {
            return Ok(self.start(opcode, Form::Scalar));
        };
        let fields = self.fields(layout.words)?;
        if layout.residency.iter().any(|&at| fields.bit(at)) {
            return Err(RESIDENCY);
        }
        let dim = (layout.dim != NO).then(|| Dim::from_code(fields.unsigned((layout.dim, 3))));
        if dim == Some(None) || fields.bit(layout.short_descriptor) {
            return Err(Undecodable::Invalid(
                "multisampled images and short descriptors (r128) are not modelled",
            ));
        }
        let mut named: Vec<_> = layout
            .addresses
            .iter()
            .map(|&low| fields.byte(low) as u8)
            .collect();
        for index in 0..further {
            named.extend(self.word(2 + index)?.0.to_le_bytes());
        }
        let last = named.len() - 1;
        let image = ImageFields {
            addresses: std::array::from_fn(|index| {
                u16::from(named[index.min(last)]) + index.saturating_sub(last) as u16
            }),
            named: named.len() as u8,
            dim: dim.flatten(),
            layered: fields.bit(layout.layered),
            components: fields.unsigned((layout.components, 4)) as u8,
            unnormalised: fields.bit(layout.unnormalised),
            half_addresses: fields.bit(layout.half_addresses),
            half_data: fields.bit(layout.half_data),
            access: self.access(opcode, Unit::Vector, fields, layout.cache),
        };
        let mut inst = self.start(opcode, Form::Image(image));
        let count = if op.verb == Verb::Gather {
            4
        } else {
            image.components.count_ones().max(1) as u8
        };
        let place = vector_register(fields.byte(layout.data), fields.bit(layout.accumulator));
        let data = Operand::words(place, count.div_ceil(1 + u8::from(image.half_data)));
        *(if op.verb == Verb::Store {
            &mut inst.sources[slot::DATA]
        } else {
            &mut inst.result
        }) = data;
        let descriptor = |low| self.scalar_register(4 * fields.unsigned((low, 5)));
        inst.sources[slot::BASE] = Operand::words(descriptor(layout.descriptor)?, 8);
        if has_sampler {
            inst.sources[slot::SAMPLER] = Operand::words(descriptor(layout.sampler)?, 4);
        }
        Ok(inst)
    }
}
