//! What a program or library on the host imports, exports and carries.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use goblin::elf::Elf;
use goblin::elf::header::{EI_CLASS, ELFCLASS64};
use goblin::elf::section_header::SHN_UNDEF;
use memmap2::Mmap;

use super::needed::{HIP_LIBRARY, HSA_LIBRARY};
use crate::images;

/// In our libraries, it names the exports that are not implemented. `hip-capi-link` writes it.
const STUBS_SECTION: &str = ".barehip.stubs";

pub(super) struct HostFile(Mmap);

fn text(name: &[u8]) -> String {
    String::from_utf8_lossy(name).into()
}

/// Libraries go on in lower case, as in `hipblasCreate` and `hipfftPlan1d`.
fn is_named_like_hips(name: &str) -> bool {
    let rest = name.trim_start_matches('_').strip_prefix("hip");
    rest.is_some_and(|rest| !rest.starts_with(char::is_lowercase))
}

impl HostFile {
    pub(super) fn open(path: &Path) -> Result<Self> {
        ensure!(path.is_file(), "it is not a regular file");
        let file = Self(images::map(path)?);
        ensure!(
            Elf::parse_header(&file.0).is_ok_and(|header| header.e_ident[EI_CLASS] == ELFCLASS64),
            "it is not a 64-bit ELF file"
        );
        Ok(file)
    }

    fn elf(&self) -> goblin::error::Result<Elf<'_>> {
        Elf::parse(&self.0)
    }

    /// The dynamic loader that a program asks for.
    pub(super) fn interpreter(&self) -> Option<PathBuf> {
        self.elf().ok()?.interpreter.map(PathBuf::from)
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Whether it calls `dlopen`.
    pub(super) fn opens_libraries(&self) -> bool {
        self.elf().is_ok_and(|elf| {
            let imports = (elf.dynsyms.iter()).filter(|it| it.st_shndx == SHN_UNDEF as usize);
            let mut names = imports.filter_map(|symbol| elf.dynstrtab.get_at(symbol.st_name));
            names.any(|name| matches!(name, "dlopen" | "dlmopen"))
        })
    }

    /// The folders of its `DT_RUNPATH` and `DT_RPATH`.
    pub(super) fn run_path(&self) -> Vec<String> {
        let lists = self.elf().map(|elf| [elf.runpaths, elf.rpaths].concat());
        let folders = lists.iter().flatten().flat_map(|list| list.split(':'));
        folders.map(String::from).collect()
    }

    /// A section's content, which is empty if there is no such section.
    pub(super) fn section(&self, name: &str) -> Result<&[u8]> {
        let elf = self.elf()?;
        let mut headers = elf.section_headers.iter();
        let header = headers.find(|header| elf.shdr_strtab.get_at(header.sh_name) == Some(name));
        let range = header.and_then(|header| header.file_range());
        (self.0.get(range.unwrap_or_default()))
            .with_context(|| format!("it ends before its section {name} does"))
    }

    /// Imports that may be HIP's, and whether their symbol versions make that certain.
    pub(super) fn hip_imports(&self) -> Result<Vec<(String, bool)>> {
        self.imports_from(HIP_LIBRARY, is_named_like_hips)
    }

    /// The same for HSA.
    pub(super) fn hsa_imports(&self) -> Result<Vec<(String, bool)>> {
        self.imports_from(HSA_LIBRARY, |name| name.starts_with("hsa_"))
    }

    fn imports_from(
        &self,
        stem: &str,
        is_named_so: fn(&str) -> bool,
    ) -> Result<Vec<(String, bool)>> {
        let elf = self.elf()?;
        let mut library_of_version = BTreeMap::new();
        for needed in elf.verneed.iter().flat_map(|section| section.iter()) {
            let library = elf.dynstrtab.get_at(needed.vn_file).unwrap_or_default();
            library_of_version.extend(needed.iter().map(|version| (version.vna_other, library)));
        }
        let symbols = elf.dynsyms.iter().enumerate();
        let undefined = symbols.filter(|(_, symbol)| symbol.st_shndx == SHN_UNDEF as usize);
        let imports = undefined.filter_map(|(index, symbol)| {
            let name = elf.dynstrtab.get_at(symbol.st_name)?;
            let version = elf.versym.as_ref().and_then(|table| table.get_at(index));
            let library = version.and_then(|version| library_of_version.get(&version.version()));
            let is_its = match library {
                Some(library) => library.starts_with(stem),
                None => is_named_so(name),
            };
            is_its.then(|| (name.into(), library.is_some()))
        });
        Ok(imports.collect())
    }

    pub(super) fn exports(&self) -> Result<BTreeSet<String>> {
        let elf = self.elf()?;
        let defined = (elf.dynsyms.iter()).filter(|symbol| symbol.st_shndx != SHN_UNDEF as usize);
        let names = defined.filter_map(|symbol| elf.dynstrtab.get_at(symbol.st_name));
        Ok(names.map(String::from).collect())
    }

    pub(super) fn stubs(&self) -> Result<BTreeSet<String>> {
        let list = self.section(STUBS_SECTION)?;
        ensure!(
            !list.is_empty(),
            "barehip's libraries are from another build; install them again"
        );
        Ok(list.split(|&byte| byte == 0).map(text).collect())
    }
}
