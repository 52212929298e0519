//! The ELF container: its header, tables, symbols and notes.
//!
//! The records are goblin's, read one table at a time. `Elf::parse` needs the image's length, which a C caller does
//! not give, and reads every table before any limit can be checked.

use std::ffi::CStr;

use goblin::container::{Container, Ctx, Endian};
use goblin::elf::note::{Nhdr32, NoteDataIterator};
use goblin::elf64::header::{
    EI_ABIVERSION, EI_CLASS, EI_DATA, EI_OSABI, ELFCLASS64, ELFDATA2LSB, EM_AMDGPU, EM_CUDA,
    ET_DYN, ET_REL, Header,
};
use goblin::elf64::program_header::ProgramHeader;
use goblin::elf64::section_header::{
    SHF_ALLOC, SHN_XINDEX, SHT_DYNSYM, SHT_NOBITS, SHT_NOTE, SHT_NULL, SectionHeader,
};
use goblin::elf64::sym::Sym;

use crate::error::invalid;
use crate::format::{Format, identify};
use crate::source::{Source, end_of, records};
use crate::{Error, Result, Target, Unsupported, limits};

const HEADER: &str = "ELF header";
const EM_HSAIL: u16 = 0xaf5a;
const EM_HSAIL_64: u16 = 0xaf5b;
const ELFOSABI_AMDGPU_HSA: u8 = 64;
const NT_AMDGPU_METADATA: u32 = 32;

/// The header of a loadable code object.
pub(crate) struct Identity {
    header: Header,
    pub version: u32,
}

impl Identity {
    /// Reads the header, and refuses by name any file that is not a loadable code object.
    pub(crate) fn read<'a>(source: &mut impl Source<'a>) -> Result<Self> {
        if identify(source)? != Format::Elf {
            return Err(invalid!("a bundle stands where a code object should"));
        }
        // These fields lie at the same offsets in every class of ELF, some of which are shorter.
        match source.record(18, HEADER)? {
            EM_AMDGPU => {}
            EM_CUDA => return Err(Unsupported::CudaBinary.into()),
            EM_HSAIL | EM_HSAIL_64 => return Err(Unsupported::Hsail.into()),
            _ => return Err(Unsupported::HostElf.into()),
        }
        if source.record::<u8>(EI_OSABI as u64, HEADER)? != ELFOSABI_AMDGPU_HSA {
            return Err(Unsupported::GraphicsAbi.into());
        }
        let header = read_header(source)?;
        let version = u32::from(header.e_ident[EI_ABIVERSION]) + 2;
        if !(3..=6).contains(&version) {
            return Err(Unsupported::CodeObjectVersion(version).into());
        }
        match header.e_type {
            ET_DYN => Ok(Self { header, version }),
            ET_REL => Err(Unsupported::UnlinkedObject.into()),
            other => Err(invalid!("its ELF type is {other}; link it with -shared")),
        }
    }

    pub(crate) fn target(&self) -> Result<Target> {
        Target::from_elf_flags(self.header.e_flags, self.version)
    }

    pub(crate) fn open<'a>(&self, bytes: &'a [u8]) -> Result<Elf<'a>> {
        let tables = Tables::read(&mut { bytes }, &self.header)?;
        Ok(Elf { bytes, tables })
    }
}

fn read_header<'a>(source: &mut impl Source<'a>) -> Result<Header> {
    let ident = source.bytes(0, 16, HEADER)?;
    if ident[EI_CLASS] != ELFCLASS64 || ident[EI_DATA] != ELFDATA2LSB {
        return Err(invalid!("it is not a 64-bit little-endian ELF file"));
    }
    source.record(0, HEADER)
}

/// The target of a code object, from its header alone.
pub(crate) fn target_of(mut bytes: &[u8]) -> Result<Target> {
    Identity::read(&mut bytes)?.target()
}

/// The size of a code object: the furthest end of any table, section or segment.
pub(crate) fn size<'a>(source: &mut impl Source<'a>) -> Result<u64> {
    let header = Identity::read(source)?.header;
    let tables = Tables::read(source, &header)?;
    let sections = records::<SectionHeader>(tables.sections)
        .filter(|section| !matches!(section.sh_type, SHT_NULL | SHT_NOBITS))
        .map(|section| (section.sh_offset, section.sh_size));
    let segments = records::<ProgramHeader>(tables.segments)
        .map(|segment| (segment.p_offset, segment.p_filesz));
    let headers = [
        (header.e_shoff, tables.sections.len() as u64),
        (header.e_phoff, tables.segments.len() as u64),
    ];
    let mut parts = sections.chain(segments).chain(headers);
    parts.try_fold(
        size_of::<Header>() as u64,
        |size, (offset, length)| match length {
            0 => Ok(size),
            _ => Ok(size.max(end_of(offset, length)?)),
        },
    )
}

struct Tables<'a> {
    sections: &'a [u8],
    segments: &'a [u8],
}

impl<'a> Tables<'a> {
    fn read(source: &mut impl Source<'a>, header: &Header) -> Result<Self> {
        const SECTION: u64 = size_of::<SectionHeader>() as u64;
        const SEGMENT: u64 = size_of::<ProgramHeader>() as u64;
        const TABLE: &str = "section table";
        if header.e_shoff == 0 {
            return Err(invalid!("it has no section table; do not strip that"));
        }
        if u64::from(header.e_shentsize) != SECTION
            || (header.e_phnum != 0 && u64::from(header.e_phentsize) != SEGMENT)
        {
            return Err(invalid!("its ELF tables have entries of the wrong size"));
        }
        let section_count = match header.e_shnum {
            // A count too large for the header stands in the first section.
            0 => {
                source
                    .record::<SectionHeader>(header.e_shoff, TABLE)?
                    .sh_size
            }
            count => count.into(),
        };
        limits::check("number of sections", section_count, limits::SECTIONS)?;
        let segment_bytes = u64::from(header.e_phnum) * SEGMENT;
        Ok(Self {
            segments: source.bytes(header.e_phoff, segment_bytes, "program header table")?,
            sections: source.bytes(header.e_shoff, section_count * SECTION, TABLE)?,
        })
    }
}

/// An ELF file whose tables are known to be present.
pub(crate) struct Elf<'a> {
    pub bytes: &'a [u8],
    tables: Tables<'a>,
}

/// A dynamic symbol with its name.
pub(crate) struct Symbol<'a> {
    pub name: &'a [u8],
    pub entry: Sym,
}

impl<'a> Elf<'a> {
    pub(crate) fn segments(&self) -> impl Iterator<Item = ProgramHeader> {
        records(self.tables.segments)
    }

    fn sections(&self) -> impl Iterator<Item = SectionHeader> {
        records(self.tables.sections)
    }

    fn section(&self, index: u32) -> Result<SectionHeader> {
        let offset = u64::from(index) * size_of::<SectionHeader>() as u64;
        { self.tables.sections }
            .record(offset, "section table")
            .map_err(|_| invalid!("it refers to section {index}, which it lacks"))
    }

    fn content(&self, section: &SectionHeader) -> Result<&'a [u8]> {
        { self.bytes }.bytes(section.sh_offset, section.sh_size, "section content")
    }

    /// The content of the section called `name`, which includes its terminating zero.
    fn section_named(&self, name: &[u8]) -> Result<Option<&'a [u8]>> {
        let names_index = match u32::from(read_header(&mut { self.bytes })?.e_shstrndx) {
            SHN_XINDEX => self.section(0)?.sh_link,
            index => index,
        };
        let names = self.content(&self.section(names_index)?)?;
        let found = self.sections().find(|section| {
            let own = names.get(section.sh_name as usize..).unwrap_or_default();
            section.sh_type != SHT_NOBITS && own.starts_with(name)
        });
        found.map(|section| self.content(&section)).transpose()
    }

    /// The major version of the newest clang named in `.comment`. Device libraries may be from an older one.
    pub(crate) fn clang_version(&self) -> Option<u32> {
        let comments = self.section_named(b".comment\0").ok()??;
        let versions = comments.split(|&byte| byte == 0).filter_map(|comment| {
            let (_, version) = str::from_utf8(comment).ok()?.split_once("clang version ")?;
            version.split('.').next()?.parse().ok()
        });
        versions.max()
    }

    /// The content of each section of this type that is part of the loaded image.
    pub(crate) fn loaded_sections(&self, kind: u32) -> Result<Vec<&'a [u8]>> {
        let loaded = |section: &SectionHeader| section.sh_flags & u64::from(SHF_ALLOC) != 0;
        self.contents(|section| section.sh_type == kind && loaded(section))
    }

    fn contents(&self, wanted: impl Fn(&SectionHeader) -> bool) -> Result<Vec<&'a [u8]>> {
        let sections = self.sections().filter(wanted);
        let contents: Vec<_> = sections.map(|s| self.content(&s)).collect::<Result<_>>()?;
        // Otherwise a small file could have the same bytes parsed a million times.
        if contents.iter().map(|bytes| bytes.len()).sum::<usize>() > self.bytes.len() {
            return Err(invalid!("its sections overlap"));
        }
        Ok(contents)
    }

    pub(crate) fn dynamic_symbols(&self) -> Result<Vec<Symbol<'a>>> {
        let Some(table) = self.sections().find(|s| s.sh_type == SHT_DYNSYM) else {
            return Err(invalid!("it has no dynamic symbols; link it with -shared"));
        };
        let count = table.sh_size / size_of::<Sym>() as u64;
        limits::check("number of symbols", count, limits::SYMBOLS)?;
        let names = self.content(&self.section(table.sh_link)?)?;
        // Names may share their tails, but not so much that reading them is quadratic.
        let mut budget = 16 * self.bytes.len();
        let with_name = |entry: Sym| {
            let name = names.get(entry.st_name as usize..).unwrap_or_default();
            let name = CStr::from_bytes_until_nul(name)
                .map_err(|_| invalid!("a symbol's name lies outside its string table"))?
                .to_bytes();
            budget = budget
                .checked_sub(name.len())
                .ok_or_else(|| invalid!("its symbols' names overlap"))?;
            Ok(Symbol { name, entry })
        };
        records(self.content(&table)?).map(with_name).collect()
    }

    /// Gives `visit` each metadata note. Linking several objects leaves one from each.
    pub(crate) fn metadata_notes(
        &self,
        mut visit: impl FnMut(&'a [u8]) -> Result<()>,
    ) -> Result<()> {
        for data in self.contents(|section| section.sh_type == SHT_NOTE)? {
            let notes = NoteDataIterator {
                data,
                // Padding too short for a note's header may follow the last note.
                size: data.len().saturating_sub(size_of::<Nhdr32>() - 1),
                offset: 0,
                ctx: (4, Ctx::new(Container::Big, Endian::Little)),
            };
            for note in notes {
                let note = note.map_err(|_| Error::Truncated("note"))?;
                if note.n_type == NT_AMDGPU_METADATA && note.name == "AMDGPU" {
                    visit(note.desc)?;
                }
            }
        }
        Ok(())
    }
}

/// The `.hip_fatbin` section of a host program or library, for [`bundles`](crate::bundles) to
/// walk. `None` if the file has none.
pub fn fat_binary_section(host_elf: &[u8]) -> Result<Option<&[u8]>> {
    host_section(host_elf, b".hip_fatbin\0")
}

/// The content of a host file's section. `name` includes its terminating zero.
pub(crate) fn host_section<'a>(mut host_elf: &'a [u8], name: &[u8]) -> Result<Option<&'a [u8]>> {
    if identify(&mut host_elf)? != Format::Elf {
        return Ok(None);
    }
    let header = read_header(&mut host_elf)?;
    let tables = Tables::read(&mut host_elf, &header)?;
    let elf = Elf {
        bytes: host_elf,
        tables,
    };
    elf.section_named(name)
}
