//! Steps that copy, fill and sample.

use hip_rt::raw::Completion::{Blocking, Finished, InStream};
use hip_rt::raw::prelude::*;
use hip_rt::raw::{Completion, Direction, Extent, Memcpy, Memset, Place};
use hip_rt::{
    ArrayShape, Channel, DeviceBuffer, Format, Placement, Result, Sampling, Texels, View,
};

use super::Worker;

impl Worker {
    /// On this device, on the other, or on the host.
    fn buffer_anywhere(&mut self, len: usize) -> Result<DeviceBuffer<u32>> {
        match self.random.u32(0..3) {
            0 => self.device().allocate(len),
            1 => self.other_site().device.allocate(len),
            _ => self.device().allocate_in(Placement::Pinned, len),
        }
    }

    fn completion(&mut self) -> Completion {
        self.pick(&[InStream, InStream, Blocking, Finished])
    }

    fn copy(&mut self, copy: Memcpy) -> Result<()> {
        let completion = self.completion();
        // SAFETY: each end is a buffer of the runtime's, or a vector of the copy's size.
        unsafe { self.stream.memcpy_raw(&copy, completion) }
    }

    /// The lengths reach each way of copying: in arguments, staged, by an engine, and in place.
    pub(super) fn copy_pageable(&mut self) -> Result<()> {
        let len = self.length(18);
        let (words, buffer) = (self.words(len), self.buffer_anywhere(len)?);
        let source = words.as_ptr().expose_provenance() as u64;
        self.copy(Memcpy::linear(&buffer, source, 4 * len))?;
        assert!(self.stream.download(&buffer)? == words);
        Ok(())
    }

    pub(super) fn copy_between_buffers(&mut self) -> Result<()> {
        let len = self.length(15);
        let words = self.words(len);
        let first = self.stream.upload(&words)?;
        let [second, third] = [self.buffer_anywhere(len)?, self.buffer_anywhere(len)?];
        let last = self.device().allocate(len)?;
        for [source, target] in [[&first, &second], [&second, &third], [&third, &last]] {
            let direction = self.pick(&[Direction::Any, Direction::DeviceToDeviceByEngine]);
            self.copy(Memcpy::between(target, source)?.going(direction))?;
        }
        self.fold_words(last.address(), &words)
    }

    /// Spreads rows out, and packs them again.
    pub(super) fn copy_rows(&mut self) -> Result<()> {
        let [width, rows, slices] = [40, 5, 3].map(|most| self.random.usize(1..most));
        let (len, width) = (width * rows * slices, 4 * width);
        let [first, last] = [
            self.device().allocate::<u32>(len)?,
            self.device().allocate(len)?,
        ];
        let (words, wide) = (
            self.write_and_fold(first.address(), len)?,
            self.buffer_anywhere(2 * len)?,
        );
        let extent = Extent {
            width,
            rows,
            slices,
        };
        let at = |buffer: &DeviceBuffer<u32>, pitch| Place::pitched(buffer.address(), pitch, rows);
        self.copy(Memcpy::new(at(&wide, 2 * width), at(&first, width), extent))?;
        self.copy(Memcpy::new(at(&last, width), at(&wide, 2 * width), extent))?;
        self.fold_words(last.address(), &words)
    }

    pub(super) fn fill(&mut self) -> Result<()> {
        let (len, value) = (self.length(11), self.random.u32(..));
        let (buffer, extent) = (self.buffer_anywhere(len)?, Extent::linear(4 * len));
        let (fill, word) = self.pick(&[
            (
                Memset::new(&buffer, value as u8, extent),
                (value & 0xff) * 0x0101_0101,
            ),
            (
                Memset::new(&buffer, value as u16, extent),
                (value & 0xffff) * 0x1_0001,
            ),
            (Memset::new(&buffer, value, extent), value),
        ]);
        let completion = self.completion();
        // SAFETY: the host has no view of the buffer.
        unsafe { self.stream.memset_raw(&fill, completion) }?;
        assert!(self.stream.download(&buffer)? == vec![word; len]);
        Ok(())
    }

    /// The texture and its array go while the kernel is in flight.
    pub(super) fn sample_texture(&mut self) -> Result<()> {
        let [width, height] = [70, 9].map(|most| self.random.usize(1..most));
        let (device, texels) = (self.device(), self.words(width * height));
        let format = Format::new(Channel::U32, 1)?;
        let array = device.allocate_array(format, ArrayShape::Plane(width, height))?;
        self.stream.write_array(&array, &texels)?;
        let whole = Texels::Array(array, View::default());
        let texture = device.create_texture(&whole, &Sampling::default())?;
        let (x, y) = (self.random.usize(..width), self.random.usize(..height));
        self.expect([texels[y * width + x]]);
        let (handle, x, y) = (texture.handle(), x as u32, y as u32);
        self.run("fold_texel", &[&self.state(), &handle, &x, &y])
    }
}
