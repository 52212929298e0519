//! Dynamic relocations: the words that depend on where things are loaded.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use goblin::elf64::reloc::{Rela, r_sym, r_type};
use goblin::elf64::section_header::{SHN_ABS, SHN_UNDEF, SHT_REL, SHT_RELA};
use goblin::elf64::sym::{STB_WEAK, st_bind};

use crate::elf::{Elf, Symbol};
use crate::error::invalid;
use crate::layout::Layout;
use crate::source::records;
use crate::{Error, Result, limits};

const SHT_RELR: u32 = 19;

const R_AMDGPU_NONE: u32 = 0;
const R_AMDGPU_ABS32_LO: u32 = 1;
const R_AMDGPU_ABS32_HI: u32 = 2;
const R_AMDGPU_ABS64: u32 = 3;
const R_AMDGPU_ABS32: u32 = 6;
const R_AMDGPU_RELATIVE64: u32 = 13;

/// Which part of an address is written.
#[derive(Clone, Copy)]
enum Field {
    Whole64,
    Whole32,
    Low32,
    High32,
}

/// What an addend is added to.
#[derive(Clone, Copy)]
enum Origin {
    /// The place where ELF address 0 is loaded.
    Image,
    Zero,
    /// The undefined symbol with this index in `Relocations::imports`.
    Import(usize),
}

pub(crate) struct Relocation {
    /// From the start of the loaded image.
    pub offset: u64,
    field: Field,
    origin: Origin,
    addend: u64,
}

struct Import<'a> {
    name: &'a [u8],
    weak: bool,
}

pub(crate) struct Relocations<'a> {
    /// Ascending, disjoint, and each within one piece of the layout.
    pub entries: Vec<Relocation>,
    imports: Vec<Import<'a>>,
}

impl Relocation {
    pub(crate) fn width(&self) -> usize {
        match self.field {
            Field::Whole64 => 8,
            Field::Whole32 | Field::Low32 | Field::High32 => 4,
        }
    }

    /// The value to store, of which the first `width` bytes count.
    pub(crate) fn value(&self, image_origin: u64, imports: &[u64]) -> Result<[u8; 8]> {
        let address = self.addend.wrapping_add(match self.origin {
            Origin::Image => image_origin,
            Origin::Zero => 0,
            Origin::Import(index) => imports[index],
        });
        let value = match self.field {
            Field::Whole32 if address > u32::MAX.into() => {
                return Err(invalid!(
                    "address {address:#x} does not fit its R_AMDGPU_ABS32 relocation"
                ));
            }
            Field::Whole64 | Field::Whole32 | Field::Low32 => address,
            Field::High32 => address >> 32,
        };
        Ok(value.to_le_bytes())
    }
}

impl<'a> Relocations<'a> {
    pub(crate) fn read(elf: &Elf<'a>, layout: &Layout, symbols: &[Symbol<'a>]) -> Result<Self> {
        for kind in [SHT_REL, SHT_RELR] {
            if elf.loaded_sections(kind)?.iter().any(|s| !s.is_empty()) {
                return Err(invalid!(
                    "it has REL or RELR relocations; link with -z rela"
                ));
            }
        }
        let tables = elf.loaded_sections(SHT_RELA)?;
        let count: usize = tables.iter().map(|t| t.len() / size_of::<Rela>()).sum();
        limits::check("number of relocations", count as u64, limits::RELOCATIONS)?;

        let mut this = Self {
            entries: Vec::with_capacity(count),
            imports: Vec::new(),
        };
        let mut imported = HashMap::new();
        for rela in tables.into_iter().flat_map(records::<Rela>) {
            let kind = r_type(rela.r_info);
            let field = match kind {
                R_AMDGPU_NONE => continue,
                R_AMDGPU_ABS32_LO => Field::Low32,
                R_AMDGPU_ABS32_HI => Field::High32,
                R_AMDGPU_ABS32 => Field::Whole32,
                R_AMDGPU_ABS64 | R_AMDGPU_RELATIVE64 => Field::Whole64,
                _ => return Err(invalid!("relocation type {kind} is not a dynamic one")),
            };
            let (origin, value) = match kind {
                R_AMDGPU_RELATIVE64 => (Origin::Image, 0),
                _ => this.bind(r_sym(rela.r_info), symbols, &mut imported)?,
            };
            let relocation = Relocation {
                offset: rela.r_offset.wrapping_sub(layout.base),
                field,
                origin,
                addend: value.wrapping_add_signed(rela.r_addend),
            };
            if layout
                .stored(relocation.offset, relocation.width())
                .is_none()
            {
                return Err(invalid!("a relocation lies outside its segments"));
            }
            this.entries.push(relocation);
        }
        this.entries.sort_unstable_by_key(|entry| entry.offset);
        let overlap = |[a, b]: &[Relocation; 2]| a.offset + a.width() as u64 > b.offset;
        if this.entries.array_windows().any(overlap) {
            return Err(invalid!("its relocations overlap"));
        }
        Ok(this)
    }

    /// Where the symbol with this index lies: an origin, and a distance from it.
    fn bind(
        &mut self,
        index: u32,
        symbols: &[Symbol<'a>],
        imported: &mut HashMap<u32, usize>,
    ) -> Result<(Origin, u64)> {
        let Some(Symbol { name, entry }) = symbols.get(index as usize) else {
            return Err(invalid!(
                "a relocation names symbol {index}, which it lacks"
            ));
        };
        Ok(match u32::from(entry.st_shndx) {
            SHN_UNDEF if index == 0 => (Origin::Zero, 0),
            SHN_UNDEF => {
                let slot = imported.entry(index);
                if matches!(slot, Entry::Vacant(_)) {
                    let weak = st_bind(entry.st_info) == STB_WEAK;
                    self.imports.push(Import { name, weak });
                }
                (Origin::Import(*slot.or_insert(self.imports.len() - 1)), 0)
            }
            SHN_ABS => (Origin::Zero, entry.st_value),
            _ => (Origin::Image, entry.st_value),
        })
    }

    /// The address of each undefined symbol. A weak one that `resolve` does not know is null.
    pub(crate) fn resolve(&self, mut resolve: impl FnMut(&str) -> Option<u64>) -> Result<Vec<u64>> {
        let address = |import: &Import| {
            let name = String::from_utf8_lossy(import.name);
            resolve(&name)
                .or(import.weak.then_some(0))
                .ok_or_else(|| Error::UndefinedSymbol(name.into_owned()))
        };
        self.imports.iter().map(address).collect()
    }
}
