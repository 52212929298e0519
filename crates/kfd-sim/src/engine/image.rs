//! A loaded code object, as it lies in GPU memory with its ELF header and dynamic symbols.

use object::LittleEndian as LE;
use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, Sym64};
use object::pod::{Pod, from_bytes};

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
    /// The one that holds the kernel descriptor at `address`.
    pub(super) fn holding(space: &'a AddressSpace, address: u64) -> Option<Self> {
        let lowest =
            (space.buffer_at(address)?.address).max(address.saturating_sub(SEARCHED_BYTES));
        let bases = (lowest / ALIGNMENT..=address / ALIGNMENT).rev();
        let mut images = bases.map(|unit| Self {
            space,
            base: unit * ALIGNMENT,
        });
        images.find(|image| {
            image.read::<FileHeader64<LE>>(0).is_some_and(|header| {
                header.e_ident.magic == elf::ELFMAG && header.e_machine.get(LE) == elf::EM_AMDGPU
            })
        })
    }

    fn read<T: Pod>(&self, offset: u64) -> Option<T> {
        let address = self.base.checked_add(offset)?;
        let bytes = bytes_at(self.space, address, size_of::<T>() as u64)?;
        from_bytes(&bytes).ok().map(|(value, _)| *value)
    }

    fn table<T: Pod>(&self, offset: u64) -> impl Iterator<Item = T> {
        let offsets = (offset..u64::MAX).step_by(size_of::<T>());
        offsets.map_while(|offset| self.read(offset))
    }

    /// The name of the kernel whose descriptor is at `address`.
    pub(super) fn kernel_name(&self, address: u64) -> Option<String> {
        let header = self.read::<FileHeader64<LE>>(0)?;
        let dynamic = (self.table::<ProgramHeader64<LE>>(header.e_phoff.get(LE)))
            .take(header.e_phnum.get(LE).into())
            .find(|segment| segment.p_type.get(LE) == elf::PT_DYNAMIC)?;
        let tagged = |tag: u32| {
            let entries = self.table::<Dyn64<LE>>(dynamic.p_vaddr.get(LE));
            let mut entries = entries.take(MOST_DYNAMIC_ENTRIES);
            let entry = entries.find(|entry| entry.d_tag.get(LE) == u64::from(tag))?;
            Some(entry.d_val.get(LE))
        };
        let (symbols, names) = (tagged(elf::DT_SYMTAB)?, tagged(elf::DT_STRTAB)?);
        // Only hash tables lie between the two, and what is read of those matches no descriptor.
        let count = names.checked_sub(symbols)? as usize / size_of::<Sym64<LE>>();
        let all = self.table::<Sym64<LE>>(symbols).take(count);
        let mut here = all.filter(|symbol| symbol.st_value.get(LE) == address - self.base);
        here.find_map(|symbol| {
            let name =
                (self.base.checked_add(names)?).checked_add(symbol.st_name.get(LE).into())?;
            let bytes = bytes_at(self.space, name, LONGEST_NAME)?;
            let name = bytes
                .split(|&byte| byte == 0)
                .next()?
                .strip_suffix(b".kd")?;
            Some(String::from_utf8_lossy(name).into_owned())
        })
    }
}
