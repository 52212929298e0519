//! What a kernel's parameters are, from its metadata and its mangled name.

use std::fmt;

use amdgpu_loader::{ArgumentKind, Kernel};

use super::declared::Declared;
use crate::names::{demangled, short, split};
use crate::output::plain;

pub(super) struct Signature {
    /// Without its parameters and return type.
    pub(super) name: String,
    pub(super) parameters: Vec<Parameter>,
}

pub(super) struct Parameter {
    pub(super) offset: usize,
    pub(super) size: usize,
    pub(super) kind: ArgumentKind,
    name: Option<String>,
    /// As the source spells it. HIP's compilers keep none for `extern "C"` kernels.
    source_type: Option<String>,
    /// Whether its kernel has a C++ name, which states a type even where `source_type` is none.
    is_mangled: bool,
}

impl Signature {
    pub(super) fn of(kernel: &Kernel) -> Self {
        let whole = demangled(&kernel.name);
        // Empty structs take no room, and then types cannot be matched to arguments.
        let types = split(&whole).map(|(_, types)| types);
        let types = types.filter(|types| types.len() == kernel.explicit_arguments().count());
        let parameters = kernel
            .explicit_arguments()
            .enumerate()
            .map(|(index, argument)| Parameter {
                offset: argument.offset as usize,
                size: argument.size as usize,
                kind: argument.kind,
                name: argument.name.as_deref().map(String::from),
                source_type: (argument
                    .type_name
                    .as_deref()
                    .or(types.as_ref().map(|types| types[index])))
                .map(String::from),
                is_mangled: kernel.name.starts_with("_Z"),
            });
        Self {
            name: short(&whole).into(),
            parameters: parameters.collect(),
        }
    }
}

impl Parameter {
    /// None if the file does not name the type.
    pub(super) fn declared(&self) -> Option<Declared> {
        let Some(name) = &self.source_type else {
            return self.is_mangled.then_some(Declared::Unknown);
        };
        Some(match self.meaning_of(name) {
            Declared::Number(number) | Declared::Bytes(number) if number.size != self.size => {
                Declared::Unknown
            }
            declared => declared,
        })
    }

    pub(super) fn pointee(&self) -> Option<Declared> {
        Some(self.meaning_of(self.source_type.as_ref()?.rsplit_once(['*', '&'])?.0))
    }

    fn meaning_of(&self, name: &str) -> Declared {
        match self.is_mangled {
            true => Declared::in_cpp(name),
            false => Declared::of(name),
        }
    }

    pub(super) fn is_pointer(&self) -> bool {
        let is_spelled_so = self
            .source_type
            .as_ref()
            .is_some_and(|name| name.ends_with('*'));
        self.size == 8 && (self.kind == ArgumentKind::GlobalBuffer || is_spelled_so)
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.source_type {
            Some(name) => f.write_str(&plain(name)),
            None if self.is_pointer() => f.write_str("pointer"),
            None => write!(f, "{} bytes", self.size),
        }?;
        self.name
            .iter()
            .try_for_each(|name| write!(f, " {}", plain(name)))
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parameters = Vec::from_iter(self.parameters.iter().map(Parameter::to_string));
        write!(f, "{}({})", plain(&self.name), parameters.join(", "))
    }
}
