//! What an image has for a device: machine code, or SPIR-V that must first be compiled.

use std::borrow::Cow;

use amdgpu_loader::Target;

use super::comgr::{Action, Comgr};
use super::linker;
use crate::base::{Error, Result, error};

/// The part of an image that suits a device.
#[derive(Debug)]
pub enum Choice<T> {
    /// A code object.
    Code(T),
    /// There is none, but one can be compiled.
    Spirv(Spirv),
}

impl<'a> Choice<Cow<'a, [u8]>> {
    /// The code object, which this may have to [compile](Spirv::compile).
    pub fn into_code(self) -> Result<Cow<'a, [u8]>> {
        match self {
            Self::Code(code) => Ok(code),
            Self::Spirv(spirv) => spirv.compile().map(Cow::Owned),
        }
    }
}

/// A whole program's SPIR-V, and the target that needs it.
///
/// Its methods take the dynamic loader's lock, which constructors hold while they call the runtime.
/// So their caller must hold no lock.
#[derive(Debug)]
pub struct Spirv {
    pub(super) module: Vec<u8>,
    pub(super) target: Target,
    /// What the image's machine code lacks.
    pub(super) lack: String,
}

impl Spirv {
    /// Fails unless a comgr that takes SPIR-V opens. It compiles nothing.
    pub fn check_compiler(&self) -> Result<()> {
        let number = Comgr::open().and_then(|comgr| comgr.number_of(Action::CompileSpirv));
        number.map(drop).map_err(|why| self.failure(&why))
    }

    /// Its code object, built with the options that it records.
    pub fn compile(&self) -> Result<Vec<u8>> {
        let code = linker::compile_spirv(&self.module, &self.target.to_string());
        code.map_err(|why| self.failure(&why))
    }

    fn failure(&self, why: &Error) -> Error {
        let lack = &self.lack;
        error!(
            NoCodeForGpu,
            "{lack}. Its SPIR-V could not be compiled: {why}"
        )
    }
}
