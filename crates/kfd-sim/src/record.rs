//! The record of what the model is given, as JSON lines. `docs/software-gpu.md` has the format.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use kfd_ioctl::uapi::LAYOUTS;
use serde_json::{Map, Value};

pub(crate) struct Recorder(Option<File>);

impl Recorder {
    pub(crate) fn new(path: Option<&Path>) -> io::Result<Self> {
        let open = |path: &Path| {
            File::options()
                .create(true)
                .append(true)
                .open(path)
                .map_err(|error| {
                    io::Error::new(
                        error.kind(),
                        format!("cannot record to {}: {error}", path.display()),
                    )
                })
        };
        path.map(open).transpose().map(Self)
    }

    pub(crate) fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// One write to a line, so that threads and processes do not interleave.
    pub(crate) fn write(&self, entry: impl FnOnce() -> Value) {
        if let Some(mut file) = self.0.as_ref()
            && let Err(error) = file.write_all(format!("{}\n", entry()).as_bytes())
        {
            crate::host::write_stderr(&format!("kfd-sim: the record lost a line: {error}\n"));
        }
    }
}

/// Fields given by name, offset and size, as numbers.
pub(crate) fn fields(layout: &[(&str, usize, usize)], bytes: &[u8]) -> Value {
    let field = |&(name, offset, size): &(&str, usize, usize)| {
        let mut number = [0; 8];
        number
            .get_mut(..size)?
            .copy_from_slice(bytes.get(offset..offset + size)?);
        Some((name.to_owned(), Value::from(u64::from_le_bytes(number))))
    };
    layout
        .iter()
        .filter_map(field)
        .collect::<Map<_, _>>()
        .into()
}

/// The fields of one of the driver's structs, by its name in C.
pub(crate) fn c_struct(c_name: &str, bytes: &[u8]) -> Value {
    let layout = LAYOUTS.iter().find(|layout| layout.c_name == c_name);
    layout.map_or(Value::Null, |layout| fields(layout.fields, bytes))
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
