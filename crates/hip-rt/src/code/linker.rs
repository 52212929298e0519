//! Making a code object of SPIR-V or LLVM bitcode.

use std::ffi::CString;

use super::comgr::{Action, Comgr};
use crate::base::{Result, error};

/// How the identifier of a bundle's SPIR-V ends.
const SPIRV_ENTRY: &str = "-amdgcnspirv";
const SPIRV_MAGIC: [u8; 4] = 0x0723_0203u32.to_le_bytes();

/// Gathers code that is not yet compiled, and has an installed comgr make one code object of it.
#[derive(Debug, Clone, Default)]
#[doc(alias = "hipLinkState_t")]
pub struct Linker {
    spirv: Vec<Vec<u8>>,
    bitcode: Vec<Vec<u8>>,
    options: Vec<CString>,
}

impl Linker {
    /// One with these options for the compiler, such as `-O2`.
    #[doc(alias = "hipLinkCreate")]
    pub fn new(options: Vec<CString>) -> Self {
        Self {
            options,
            ..Self::default()
        }
    }

    /// Adds a module of SPIR-V, or a bundle that has one.
    #[doc(alias = "hipLinkAddData")]
    pub fn add_spirv(&mut self, image: &[u8]) -> Result<()> {
        let module = match image.starts_with(&SPIRV_MAGIC) {
            true => Some(image.to_vec()),
            false => spirv_in(image)?,
        };
        let module = module.ok_or_else(|| {
            error!(
                InvalidImage,
                "the image has no SPIR-V; build it with --offload-arch=amdgcnspirv"
            )
        })?;
        self.spirv.push(module);
        Ok(())
    }

    /// Adds a module of LLVM bitcode.
    pub fn add_bitcode(&mut self, module: &[u8]) {
        self.bitcode.push(module.to_vec());
    }

    /// The code object for `target`, which is as in [`Properties::target`](crate::Properties::target).
    #[doc(alias = "hipLinkComplete")]
    pub fn link(&self, target: &str) -> Result<Vec<u8>> {
        if self.spirv.is_empty() && self.bitcode.is_empty() {
            return Err(error!(
                InvalidValue,
                "there is nothing to link; add code first"
            ));
        }
        let (comgr, isa) = (Comgr::open()?, isa_of(target)?);
        let translated = match self.spirv.is_empty() {
            true => Vec::new(),
            false => comgr.run(Action::TranslateSpirv, &isa, &[], &self.spirv)?,
        };
        let modules = Vec::from_iter(self.bitcode.iter().chain(&translated));
        let whole = comgr.run(Action::LinkBitcode, &isa, &[], &modules)?;
        let options = [&[c"-O3".to_owned()], &self.options[..]].concat();
        let objects = comgr.run(Action::Generate, &isa, &options, &whole)?;
        Ok(comgr
            .run(Action::LinkExecutable, &isa, &[], &objects)?
            .concat())
    }
}

fn isa_of(target: &str) -> Result<CString> {
    CString::new(format!("amdgcn-amd-amdhsa--{target}"))
        .map_err(|_| error!(InvalidValue, "{target:?} is no target"))
}

/// The SPIR-V in an image, if there is any. Only bundles can have it.
pub(super) fn spirv_in(image: &[u8]) -> Result<Option<Vec<u8>>> {
    if image.starts_with(b"\x7fELF") {
        return Ok(None);
    }
    let mut module = None;
    for bundle in amdgpu_loader::bundles(image) {
        let keep = |_: amdgpu_loader::Entry, bytes: &[u8]| module = Some(bytes.to_vec());
        bundle?.read_entries(|entry| entry.id.ends_with(SPIRV_ENTRY), keep)?;
    }
    Ok(module)
}

/// The code object of a whole program's SPIR-V, built with the options that it records.
pub(super) fn compile_spirv(module: &[u8], target: &str) -> Result<Vec<u8>> {
    let (comgr, isa) = (Comgr::open()?, isa_of(target)?);
    let objects = comgr.run(Action::CompileSpirv, &isa, &[], &[module])?;
    Ok(comgr
        .run(Action::LinkExecutable, &isa, &[], &objects)?
        .concat())
}
