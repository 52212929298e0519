//! A loaded code object, as it lies in GPU memory with its ELF header and dynamic symbols.

use goblin::elf64::dynamic::{DT_STRTAB, DT_SYMTAB, Dyn};
use goblin::elf64::header::{ELFMAG, EM_AMDGPU, Header};
use goblin::elf64::program_header::{PT_DYNAMIC, ProgramHeader};
use goblin::elf64::sym::{STT_OBJECT, Sym};
use plain::Plain;

use crate::memory::{AddressSpace, Intent};

/// Loaders align an image at least as they must a kernel's entry.
const ALIGNMENT: u64 = 256;
/// How far before a descriptor its image may start.
const SEARCHED_BYTES: u64 = 1 << 28;
const LONGEST_NAME: u64 = 4096;
const MOST_DYNAMIC_ENTRIES: usize = 64;

pub(super) struct Image<'a> {
    space: &'a AddressSpace,
    pub base: u64,
}

/// At most `length` bytes.
pub(super) fn bytes_at(space: &AddressSpace, address: u64, length: u64) -> Option<Vec<u8>> {
    let window = space.window_up_to(address, length, Intent::Read).ok()?;
    Some(window.to_vec())
}

impl<'a> Image<'a> {
    /// The one that holds the kernel descriptor or the code at `address`.
    pub(super) fn holding(space: &'a AddressSpace, address: u64) -> Option<Self> {
        let lowest =
            (space.buffer_at(address)?.address).max(address.saturating_sub(SEARCHED_BYTES));
        let bases = (lowest / ALIGNMENT..=address / ALIGNMENT).rev();
        let mut images = bases.map(|unit| Self {
            space,
            base: unit * ALIGNMENT,
        });
        images.find(|image| {
            image.read::<Header>(0).is_some_and(|header| {
                header.e_ident.starts_with(ELFMAG) && header.e_machine == EM_AMDGPU
            })
        })
    }

    fn read<T: Plain + Default>(&self, offset: u64) -> Option<T> {
        let address = self.base.checked_add(offset)?;
        let bytes = bytes_at(self.space, address, size_of::<T>() as u64)?;
        let mut value = T::default();
        value.copy_from_bytes(&bytes).ok().map(|()| value)
    }

    fn table<T: Plain + Default>(&self, offset: u64) -> impl Iterator<Item = T> {
        let offsets = (offset..u64::MAX).step_by(size_of::<T>());
        offsets.map_while(|offset| self.read(offset))
    }

    /// The dynamic symbols, and the offset of their names.
    fn symbols(&self) -> Option<(impl Iterator<Item = Sym>, u64)> {
        let header = self.read::<Header>(0)?;
        let dynamic = (self.table::<ProgramHeader>(header.e_phoff))
            .take(header.e_phnum.into())
            .find(|segment| segment.p_type == PT_DYNAMIC)?;
        let tagged = |tag: u64| {
            let entries = self.table::<Dyn>(dynamic.p_vaddr);
            let mut entries = entries.take(MOST_DYNAMIC_ENTRIES);
            let entry = entries.find(|entry| entry.d_tag == tag)?;
            Some(entry.d_val)
        };
        let (symbols, names) = (tagged(DT_SYMTAB)?, tagged(DT_STRTAB)?);
        // Only hash tables lie between the two, and what is read of those matches no descriptor.
        let count = names.checked_sub(symbols)? as usize / size_of::<Sym>();
        Some((self.table::<Sym>(symbols).take(count), names))
    }

    /// The addresses of the objects that have a kernel descriptor's size.
    pub(super) fn descriptors(&self) -> impl Iterator<Item = u64> {
        let all = self.symbols().into_iter().flat_map(|(all, _)| all);
        all.filter(|symbol| symbol.st_size == 64 && symbol.st_info & 0xf == STT_OBJECT)
            .map(|symbol| self.base.wrapping_add(symbol.st_value))
    }

    /// The name of the kernel whose descriptor is at `address`.
    pub(super) fn kernel_name(&self, address: u64) -> Option<String> {
        let (all, names) = self.symbols()?;
        let mut here = all.filter(|symbol| symbol.st_value == address - self.base);
        here.find_map(|symbol| {
            let name = (self.base.checked_add(names)?).checked_add(symbol.st_name.into())?;
            let bytes = bytes_at(self.space, name, LONGEST_NAME)?;
            let name = bytes
                .split(|&byte| byte == 0)
                .next()?
                .strip_suffix(b".kd")?;
            Some(String::from_utf8_lossy(name).into_owned())
        })
    }
}
