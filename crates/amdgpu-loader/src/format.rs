//! Tells what an image is from its first bytes, and how long it is.

use crate::error::invalid;
use crate::source::{Reader, Source};
use crate::{Error, Result, Unsupported, bundle, compression, elf, kpack};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Elf,
    Bundle,
    CompressedBundle,
}

const MAGICS: &[(&[u8], std::result::Result<Format, Unsupported>)] = &[
    (b"\x7fELF", Ok(Format::Elf)),
    (bundle::MAGIC, Ok(Format::Bundle)),
    (b"CCOB", Ok(Format::CompressedBundle)),
    (kpack::MAGIC, Err(Unsupported::Archive)),
    (b"BC\xc0\xde", Err(Unsupported::LlvmBitcode)),
    (b"\xde\xc0\x17\x0b", Err(Unsupported::LlvmBitcode)),
    (b"HSA BRIG", Err(Unsupported::Hsail)),
    (b"; ModuleID", Err(Unsupported::LlvmBitcode)),
    (b"module &", Err(Unsupported::Hsail)),
    (b".version", Err(Unsupported::Ptx)),
    (b"#include", Err(Unsupported::SourceText)),
    (b"extern \"C\"", Err(Unsupported::SourceText)),
    (b"__global__", Err(Unsupported::SourceText)),
    (b".text", Err(Unsupported::AssemblyText)),
    (b".amdgcn_target", Err(Unsupported::AssemblyText)),
    (b"\x50\xed\x55\xba", Err(Unsupported::CudaBinary)),
    (b"\x03\x02\x23\x07", Err(Unsupported::SpirV)),
];

/// The most bytes of spaces and comments that are passed over to name a kind of text.
const MAX_PREAMBLE: u64 = 16 << 10;

/// Reads a byte at a time, and only while the bytes so far begin something known: junk may be a
/// short string at the end of a page.
pub(crate) fn identify<'a>(source: &mut impl Source<'a>) -> Result<Format> {
    let start = match magic_at(source, 0)? {
        Magic::Known(format) => return Ok(format?),
        Magic::Unknown(start) => start,
    };
    if let Some(at) = after_preamble(source).filter(|&at| at > 0)
        && let Ok(Magic::Known(Err(kind))) = magic_at(source, at)
    {
        return Err(kind.into());
    }
    Err(invalid!(
        "it starts with \"{}\", so it is neither a code object nor an offload bundle; make one \
         with hipcc --genco",
        start.escape_ascii()
    ))
}

enum Magic<'a> {
    Known(std::result::Result<Format, Unsupported>),
    /// The bytes, up to the first that fits none.
    Unknown(&'a [u8]),
}

fn magic_at<'a>(source: &mut impl Source<'a>, at: u64) -> Result<Magic<'a>> {
    let mut length = 1;
    loop {
        let start = source.bytes(at, length, "magic number")?;
        match MAGICS.iter().find(|(magic, _)| magic.starts_with(start)) {
            Some(&(magic, format)) if magic == start => return Ok(Magic::Known(format)),
            Some(_) => length += 1,
            None => return Ok(Magic::Unknown(start)),
        }
    }
}

/// Where a text's first word stands, after its byte-order mark, spaces and comments. A zero ends it.
fn after_preamble<'a>(source: &mut impl Source<'a>) -> Option<u64> {
    let mut byte = |at: u64| {
        let byte = (at < MAX_PREAMBLE).then(|| source.fetch(at, 1).first().copied());
        byte.flatten().filter(|&byte| byte != 0)
    };
    let has_bom = (0..)
        .zip("\u{feff}".bytes())
        .all(|(at, mark)| byte(at) == Some(mark));
    let mut at = if has_bom { 3 } else { 0 };
    loop {
        match byte(at)? {
            b'/' if byte(at + 1)? == b'/' => {
                while byte(at)? != b'\n' {
                    at += 1;
                }
            }
            b'/' if byte(at + 1)? == b'*' => {
                at += 2;
                while byte(at)? != b'*' || byte(at + 1)? != b'/' {
                    at += 1;
                }
                at += 2;
            }
            space if space.is_ascii_whitespace() => at += 1,
            _ => return Some(at),
        }
    }
}

/// The size of the code object, bundle or compressed bundle that `read` gives access to.
///
/// `read(offset, length)` returns those bytes of the image, or fewer if it knows that the image
/// ends sooner. It is asked only for bytes that what it returned before has promised, so it may
/// read through a bare pointer. Of several joined bundles, the first is measured.
///
/// A truncated image cannot be told from a whole one through a bare pointer.
pub fn image_size<'a>(read: impl FnMut(u64, usize) -> &'a [u8]) -> Result<usize> {
    let source = &mut Reader(read);
    let size = match identify(source)? {
        Format::Elf => elf::size(source)?,
        Format::Bundle => bundle::Directory::read(source)?.size,
        Format::CompressedBundle => compression::Header::read(source)?.total_size,
    };
    usize::try_from(size).map_err(|_| Error::OutOfMemory(size))
}
