//! The layout of the program's kernel arguments, as LLVM reads it from the code object.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::process::Command;

use system_tests::finish;

#[derive(Clone, Default)]
pub(crate) struct Kernel {
    pub(crate) name: String,
    pub(crate) alignment: u64,
    /// Each argument's kind and bytes. The bytes between them are never read.
    pub(crate) arguments: Vec<(String, Range<usize>)>,
}

#[derive(Clone)]
pub(crate) struct Kernels(BTreeMap<String, Kernel>);

impl Kernels {
    pub(crate) fn of(code_object: &Path) -> Self {
        let mut readelf = Command::new("llvm-readelf-19");
        let notes = finish(readelf.arg("--notes").arg(code_object)).succeeded();
        let mut kernels = BTreeMap::new();
        let mut kernel = Kernel::default();
        let (mut offset, mut size) = (0, 0);
        // Keys come in alphabetical order, so `.value_kind` ends an argument and `.symbol` a kernel.
        for line in notes.stdout.lines() {
            let line = line.trim_start_matches([' ', '-']);
            match line.split_once(':').map(|(key, value)| (key, value.trim())) {
                Some((".offset", value)) => offset = value.parse().unwrap(),
                Some((".size", value)) => size = value.parse::<usize>().unwrap(),
                Some((".value_kind", "hidden_none")) => {}
                Some((".value_kind", kind)) => {
                    kernel.arguments.push((kind.into(), offset..offset + size));
                }
                Some((".kernarg_segment_align", value)) => {
                    kernel.alignment = value.parse().unwrap();
                }
                Some((".symbol", symbol)) => {
                    kernel.name = symbol.strip_suffix(".kd").unwrap().into();
                    kernels.insert(kernel.name.clone(), std::mem::take(&mut kernel));
                }
                _ => {}
            }
        }
        assert!(!kernels.is_empty(), "{notes}");
        Self(kernels)
    }

    /// The kernel whose name opens these arguments. The runtimes' own kernels have none.
    pub(crate) fn named_in(&self, kernarg: &[u8]) -> Option<&Kernel> {
        let name = kernarg.split(|&byte| byte == 0).next()?;
        self.0.get(str::from_utf8(name).ok()?)
    }
}
