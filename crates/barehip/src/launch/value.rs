//! One argument from the command line, checked against its parameter.
//!
//! A parameter's type comes from OpenCL's metadata or from a C++ kernel's mangled name. A number or a vector
//! takes only its own type, and nothing out of its range. A struct, enum or typedef takes a value that states
//! its type, such as `i32:2`. There is no argument for OpenCL's images, samplers or pointers to LDS, nor for
//! a pointer inside a struct.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use amdgpu_loader::ArgumentKind;
use anyhow::{Context, Result, bail, ensure};
use hip_rt::raw::tidy;

use super::declared::Declared;
use super::format::Format;
use super::npy::Layout;
use super::number::{Class, Type, integer};
use super::signature::Parameter;
use crate::destination::Destination;
use crate::images::read_file;

const BUFFER_FORMS: &str = "in:FILE, inout:FILE, out:TYPE:SHAPE:FILE, zeros:TYPE:SHAPE or null";
const SMALL_FLOAT: &str = "its floats have at most 8 bits, in an encoding that `launch` does not convert to; give their bits, as u8";

pub(super) struct Value {
    /// How the text was understood.
    pub(super) description: String,
    pub(super) content: Content,
}

pub(super) enum Content {
    Bytes(Vec<u8>),
    Buffer(Buffer),
}

pub(super) struct Buffer {
    pub(super) size: usize,
    /// `None` for a buffer that starts as zeros.
    pub(super) data: Option<Vec<u8>>,
    pub(super) output: Option<Output>,
}

pub(super) struct Output {
    pub(super) file: PathBuf,
    pub(super) destination: Destination,
    /// What comes before the data: nothing, in a raw file.
    pub(super) header: Vec<u8>,
}

/// The text before the first colon, and the bytes after it, which may be a file's name.
fn field(text: &[u8]) -> (String, &[u8]) {
    let end = text
        .iter()
        .position(|&byte| byte == b':')
        .unwrap_or(text.len());
    let word = String::from_utf8_lossy(&text[..end])
        .trim()
        .to_ascii_lowercase();
    (word, text.get(end + 1..).unwrap_or_default())
}

/// Whole numbers with commas or `x` between them, such as a shape or a grid.
pub(super) fn sides(text: &str) -> Option<Vec<usize>> {
    let text = tidy(text);
    // 0x10 would be 0 by 10.
    let is_ambiguous = text.to_ascii_lowercase().starts_with("0x");
    let parts = text.split([',', 'x', 'X']);
    parts
        .map(|part| part.trim().parse().ok().filter(|_| !is_ambiguous))
        .collect()
}

impl Value {
    pub(super) fn parse(text: &OsStr, parameter: &Parameter) -> Result<Self> {
        ensure!(
            matches!(
                parameter.kind,
                ArgumentKind::ByValue | ArgumentKind::GlobalBuffer
            ),
            "`launch` cannot supply OpenCL's images, samplers, pipes, queues or pointers to LDS"
        );
        let (word, rest) = field(text.as_bytes());
        let is_buffer = matches!(&*word, "in" | "inout" | "out" | "zeros" | "null");
        match (is_buffer, parameter.is_pointer()) {
            (false, true) => bail!("it is a pointer, so write {BUFFER_FORMS}"),
            (false, false) => scalar(&text.to_string_lossy(), parameter),
            (true, false) => bail!("it is no pointer, so write a number"),
            (true, true) if word == "null" => Ok(Self {
                description: word,
                content: Content::Bytes(vec![0; 8]),
            }),
            (true, true) => buffer(&word, rest, parameter),
        }
    }
}

fn scalar(text: &str, parameter: &Parameter) -> Result<Value> {
    let (size, declared, text) = (parameter.size, parameter.declared(), tidy(text));
    let (bytes, description) = match text.split_once(':') {
        Some((word, digits)) if word.trim().eq_ignore_ascii_case("bytes") => {
            (hexadecimal(digits.trim())?, format!("{size} bytes"))
        }
        Some((name, list)) => {
            let (given, list): (Type, _) = (name.parse()?, list.trim());
            let numbers = list.split(',').map(|number| given.encode(number.trim()));
            let bytes = numbers.collect::<Result<Vec<_>>>()?.concat();
            match declared {
                Some(
                    Declared::Number(wanted) | Declared::Bytes(wanted) | Declared::Several(wanted),
                ) => {
                    ensure!(
                        wanted.is_like(given),
                        "it is {wanted}, not {given}; write {wanted}:{list}"
                    );
                    let misread = given.first_misread(wanted, &bytes);
                    ensure!(
                        misread.is_none(),
                        "it is {wanted}, which cannot hold {list}"
                    );
                }
                Some(Declared::SmallFloat) => ensure!(given.size == 1, SMALL_FLOAT),
                Some(Declared::Unknown) | None => {}
            }
            (bytes, format!("{given} {list}"))
        }
        None => {
            let (chosen, remark) = match declared {
                Some(Declared::Number(wanted) | Declared::Bytes(wanted)) => (wanted, ""),
                Some(Declared::Several(component)) => {
                    bail!("it has several numbers; write a list such as {component}:1,2")
                }
                Some(Declared::SmallFloat) => bail!(SMALL_FLOAT),
                Some(Declared::Unknown) => {
                    bail!("its type is not one that `launch` knows; {}", forms(size))
                }
                None => {
                    let spelled = Type::by_spelling(text, size);
                    let unclear =
                        || format!("the file does not say which type it is; {}", forms(size));
                    (spelled.with_context(unclear)?, " (typed by its spelling)")
                }
            };
            (chosen.encode(text)?, format!("{chosen} {text}{remark}"))
        }
    };
    ensure!(
        bytes.len() == size,
        "it takes {size} bytes, and that gives {}",
        bytes.len()
    );
    Ok(Value {
        description,
        content: Content::Bytes(bytes),
    })
}

/// The ways to write a value of `size` bytes.
fn forms(size: usize) -> String {
    let types = Type::all().filter(|it| it.size == size && it.class != Class::Complex);
    let typed = String::from_iter(types.map(|it| format!("{it}:NUMBER, ")));
    format!("write {typed}a list such as i16:1,2,3, or bytes:HEX")
}

fn hexadecimal(digits: &str) -> Result<Vec<u8>> {
    let byte = |pair: &[u8]| {
        Some(
            integer(&format!("0x{}", str::from_utf8(pair).ok()?)).filter(|_| pair.len() == 2)?
                as u8,
        )
    };
    let bytes: Option<_> = digits.as_bytes().chunks(2).map(byte).collect();
    bytes.context("write two hexadecimal digits for each byte, in the order of memory")
}

fn buffer(mode: &str, rest: &[u8], parameter: &Parameter) -> Result<Value> {
    let is_read = matches!(mode, "in" | "inout");
    let (stated, name) = if is_read {
        (None, rest)
    } else {
        stated_layout(rest).map(|(layout, name)| (Some(layout), name))?
    };
    ensure!(name.is_empty() == (mode == "zeros"), "write {BUFFER_FORMS}");
    let (format, file) = Format::by_name(name)?;

    let (layout, header, data) = match stated {
        Some(layout) => {
            let header = if format == Format::Npy {
                layout.header()
            } else {
                Vec::new()
            };
            (Some(layout), header, None)
        }
        None => {
            let mut data = read_file(file)?;
            let is_npy = format.is_npy(&data)?;
            let (layout, start) = is_npy.then(|| Layout::read(&data)).transpose()?.unzip();
            let header = data.drain(..start.unwrap_or(0)).collect();
            (layout, header, Some(data))
        }
    };
    let size = layout
        .as_ref()
        .map_or_else(|| Ok(data.as_ref().map_or(0, Vec::len)), Layout::size)?;
    let element = layout.as_ref().map(|layout| layout.element);
    match parameter.pointee() {
        Some(Declared::Number(wanted) | Declared::Several(wanted)) => {
            check_elements(wanted, element, data.as_deref().unwrap_or_default())?;
        }
        Some(Declared::SmallFloat) => ensure!(element.is_none_or(|it| it.size == 1), SMALL_FLOAT),
        Some(Declared::Bytes(_) | Declared::Unknown) | None => {}
    }

    let what = layout.map_or_else(
        || format!("{size} bytes"),
        |layout| format!("{} {:?}", layout.element, layout.shape),
    );
    let description = match mode {
        "in" => format!("{what} from {file:?}"),
        "inout" => format!("{what} from and to {file:?}"),
        "out" => format!("{what} to {file:?}"),
        _ => format!("{what} of zeros"),
    };
    let destination = mode
        .ends_with("out")
        .then(|| Destination::check(file))
        .transpose()?;
    let output = destination.map(|destination| Output {
        file: file.into(),
        destination,
        header,
    });
    Ok(Value {
        description,
        content: Content::Buffer(Buffer { size, data, output }),
    })
}

/// Reads `TYPE:SHAPE`, and returns what follows.
fn stated_layout(text: &[u8]) -> Result<(Layout, &[u8])> {
    let (element, rest) = field(text);
    let (shape, rest) = field(rest);
    let form = "write it as out:f32:4x256:FILE, or zeros:f32:1024";
    let element = element.parse().context(form)?;
    let shape = sides(&shape).with_context(|| format!("{shape:.40?} is not a shape; {form}"))?;
    Ok((Layout { element, shape }, rest))
}

/// `given` is the array's type, which raw `data` lacks.
fn check_elements(wanted: Type, given: Option<Type>, data: &[u8]) -> Result<()> {
    let Some(given) = given else {
        let size = data.len();
        ensure!(
            size.is_multiple_of(wanted.size),
            "it points to {wanted}, and {size} bytes are no whole number of those"
        );
        return Ok(());
    };
    let is_its_pairs = (given.class, wanted.class) == (Class::Complex, Class::Float)
        && given.size == 2 * wanted.size;
    let remedy = match wanted.class {
        Class::BrainFloat => {
            "convert it with astype(ml_dtypes.bfloat16), or if it has the bits already, view('V2')"
        }
        _ => "convert it, as with NumPy's astype",
    };
    ensure!(
        wanted.is_like(given) || is_its_pairs,
        "it points to {wanted}, but the array holds {given}; {remedy}"
    );
    match given.first_misread(wanted, data) {
        Some(index) => {
            bail!("it points to {wanted}, which cannot hold the array's element {index}; {remedy}")
        }
        None => Ok(()),
    }
}
