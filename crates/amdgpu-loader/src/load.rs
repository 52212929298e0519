//! Places a code object in memory.

use std::fmt;
use std::sync::Arc;

use crate::code_object::Contents;
use crate::{CodeObject, Error, Kernel, Segment, SegmentAllocator, Target, Variable};

/// A code object in memory. It owns its segment, and borrows nothing from the file.
pub struct Loaded<S> {
    segment: S,
    address: u64,
    size: u64,
    contents: Arc<Contents>,
}

/// A kernel of a [`Loaded`] code object.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LoadedKernel<'a> {
    /// What the code object says of it.
    pub kernel: &'a Kernel,
    /// What a dispatch packet gives as its kernel object.
    pub descriptor_address: u64,
}

/// A variable of a [`Loaded`] code object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoadedVariable<'a> {
    /// Its symbol.
    pub name: &'a str,
    /// Its device address.
    pub address: u64,
    /// Its size in bytes, which may be 0.
    pub size: u64,
}

impl CodeObject<'_> {
    /// Allocates one segment, writes the relocated image to it, and freezes it.
    ///
    /// `resolve` gives the address of each undefined symbol, and is asked before anything is
    /// allocated. Every byte of the segment is then written exactly once, in ascending order.
    pub fn load<A: SegmentAllocator>(
        &self,
        allocator: &mut A,
        resolve: impl FnMut(&str) -> Option<u64>,
    ) -> Result<Loaded<A::Segment>, <A::Segment as Segment>::Error> {
        let imports = self.relocations.resolve(resolve)?;
        let (size, alignment) = (self.layout.size, self.layout.alignment);
        let mut segment = allocator.allocate(size, alignment)?;
        let address = segment.address();
        if !address.is_multiple_of(alignment) || address.checked_add(size).is_none() {
            return Err(Error::MisplacedSegment { address, alignment }.into());
        }
        self.write(&mut segment, &imports)?;
        segment.freeze()?;
        Ok(Loaded {
            segment,
            address,
            size,
            contents: Arc::clone(&self.contents),
        })
    }

    fn write<S: Segment>(&self, segment: &mut S, imports: &[u64]) -> Result<(), S::Error> {
        let image_origin = segment.address().wrapping_sub(self.layout.base);
        let mut relocations = self.relocations.entries.iter().peekable();
        let mut output = Output { segment, at: 0 };
        for piece in &self.layout.pieces {
            output.zero_until(piece.offset)?;
            let end = piece.offset + piece.bytes.len() as u64;
            let mut rest = piece.bytes;
            while let Some(relocation) = relocations.next_if(|next| next.offset < end) {
                let (before, patched) = rest.split_at((relocation.offset - output.at) as usize);
                output.copy(before)?;
                output.copy(&relocation.value(image_origin, imports)?[..relocation.width()])?;
                rest = &patched[relocation.width()..];
            }
            output.copy(rest)?;
        }
        output.zero_until(self.layout.size)
    }
}

/// Fills a segment from front to back.
struct Output<'a, S> {
    segment: &'a mut S,
    at: u64,
}

impl<S: Segment> Output<'_, S> {
    fn copy(&mut self, bytes: &[u8]) -> Result<(), S::Error> {
        if !bytes.is_empty() {
            self.segment.copy(self.at, bytes)?;
            self.at += bytes.len() as u64;
        }
        Ok(())
    }

    fn zero_until(&mut self, end: u64) -> Result<(), S::Error> {
        if end > self.at {
            self.segment.zero(self.at, end - self.at)?;
            self.at = end;
        }
        Ok(())
    }
}

impl<S> Loaded<S> {
    /// The memory that holds it.
    pub fn segment(&self) -> &S {
        &self.segment
    }

    /// Gives up the kernels and variables, and keeps the memory.
    pub fn into_segment(self) -> S {
        self.segment
    }

    /// The device address of its first byte.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Its size in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The code object version: 3 to 6.
    pub fn version(&self) -> u32 {
        self.contents.version
    }

    /// What it was compiled for.
    pub fn target(&self) -> Target {
        self.contents.target
    }

    /// The kernel with this name.
    pub fn kernel(&self, name: &str) -> Option<LoadedKernel<'_>> {
        self.contents.kernel(name).map(|k| self.place_kernel(k))
    }

    /// Its kernels, sorted by name.
    pub fn kernels(&self) -> impl ExactSizeIterator<Item = LoadedKernel<'_>> {
        self.contents.kernels.iter().map(|k| self.place_kernel(k))
    }

    /// The variable with this name.
    pub fn variable(&self, name: &str) -> Option<LoadedVariable<'_>> {
        self.contents.variable(name).map(|v| self.place_variable(v))
    }

    /// Its variables, sorted by name.
    pub fn variables(&self) -> impl ExactSizeIterator<Item = LoadedVariable<'_>> {
        let variables = self.contents.variables.iter();
        variables.map(|v| self.place_variable(v))
    }

    fn place_kernel<'a>(&self, kernel: &'a Kernel) -> LoadedKernel<'a> {
        LoadedKernel {
            kernel,
            descriptor_address: self.address + kernel.descriptor_offset,
        }
    }

    fn place_variable<'a>(&self, variable: &'a Variable) -> LoadedVariable<'a> {
        LoadedVariable {
            name: &variable.name,
            address: self.address + variable.offset,
            size: variable.size,
        }
    }
}

impl<S> fmt::Debug for Loaded<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loaded")
            .field("target", &self.target())
            .field("address", &format_args!("{:#x}", self.address))
            .field("size", &self.size)
            .finish_non_exhaustive()
    }
}
