//! Where a code object's bytes go in memory.

use goblin::elf64::program_header::{PF_X, PT_LOAD};

use crate::elf::Elf;
use crate::error::invalid;
use crate::source::Source;
use crate::{Result, limits};

/// The alignment that the hardware needs of a kernel's first instruction.
pub(crate) const CODE_ALIGNMENT: u64 = 256;

/// The stored bytes of one ELF segment. All memory outside the pieces is zero.
pub(crate) struct Piece<'a> {
    /// From the start of the loaded image.
    pub offset: u64,
    pub bytes: &'a [u8],
    pub executable: bool,
}

/// All of a code object's segments, as one allocation: code reaches data by relative addresses.
pub(crate) struct Layout<'a> {
    /// The ELF address that lies at offset 0.
    pub base: u64,
    pub size: u64,
    pub alignment: u64,
    /// Ascending and disjoint.
    pub pieces: Vec<Piece<'a>>,
}

impl<'a> Layout<'a> {
    pub(crate) fn read(elf: &Elf<'a>) -> Result<Self> {
        let mut segments: Vec<_> = elf.segments().filter(|s| s.p_type == PT_LOAD).collect();
        segments.retain(|segment| segment.p_memsz != 0);
        limits::check(
            "number of segments",
            segments.len() as u64,
            limits::SEGMENTS,
        )?;
        segments.sort_by_key(|segment| segment.p_vaddr);
        let Some(first) = segments.first() else {
            return Err(invalid!("it has no loadable segment"));
        };
        let alignments = segments.iter().map(|segment| segment.p_align);
        let alignment = alignments.fold(CODE_ALIGNMENT, u64::max);
        limits::check("segment alignment", alignment, limits::ALIGNMENT)?;
        if !alignment.is_power_of_two() {
            return Err(invalid!(
                "its alignment, {alignment}, is not a power of two"
            ));
        }
        let base = first.p_vaddr & !(alignment - 1);
        let (mut size, mut stored) = (0, 0);
        let mut pieces = Vec::with_capacity(segments.len());
        for segment in segments {
            let offset = segment.p_vaddr - base;
            let bytes = { elf.bytes }.bytes(segment.p_offset, segment.p_filesz, "segment")?;
            stored += bytes.len();
            if offset < size || stored > elf.bytes.len() {
                return Err(invalid!("its segments overlap"));
            }
            if segment.p_filesz > segment.p_memsz {
                return Err(invalid!("a segment stores more bytes than it occupies"));
            }
            size = offset.saturating_add(segment.p_memsz);
            limits::check("size in memory", size, limits::LOADED_SIZE)?;
            pieces.push(Piece {
                offset,
                bytes,
                executable: segment.p_flags & PF_X != 0,
            });
        }
        Ok(Self {
            base,
            size,
            alignment,
            pieces,
        })
    }

    /// The offset of an ELF address, if `length` bytes there lie inside the image.
    pub(crate) fn offset_of(&self, address: u64, length: u64) -> Option<u64> {
        let offset = address.checked_sub(self.base)?;
        (offset.checked_add(length)? <= self.size).then_some(offset)
    }

    /// The piece that stores `length` bytes at `offset`, and those bytes.
    pub(crate) fn stored(&self, offset: u64, length: usize) -> Option<(&Piece<'a>, &'a [u8])> {
        let after = self.pieces.partition_point(|piece| piece.offset <= offset);
        let piece = &self.pieces[after.checked_sub(1)?];
        let start = usize::try_from(offset - piece.offset).ok()?;
        Some((piece, piece.bytes.get(start..)?.get(..length)?))
    }
}
