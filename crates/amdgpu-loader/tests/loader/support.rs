//! Checked-in images, builders for more, and a segment that records what it is told.

use amdgpu_loader::{
    Bundle, Compression, Entry, Error, Segment, SegmentAllocator, Target, image_size,
};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

pub(crate) const V2: &[u8] = include_bytes!("../../kernels/targets.v2.gfx900.co");
pub(crate) const V3: &[u8] = include_bytes!("../../kernels/sample.v3.gfx90a.co");
pub(crate) const V4: &[u8] = include_bytes!("../../kernels/sample.v4.gfx90a.co");
pub(crate) const V5: &[u8] = include_bytes!("../../kernels/sample.v5.gfx90a.co");
pub(crate) const V6: &[u8] = include_bytes!("../../kernels/sample.v6.gfx11-generic.co");
pub(crate) const OPENCL: &[u8] = include_bytes!("../../kernels/opencl.gfx90a.co");
pub(crate) const POINTERS: &[u8] = include_bytes!("../../kernels/pointers.gfx90a.co");
pub(crate) const BUNDLE: &[u8] = include_bytes!("../../kernels/targets.bundle");
pub(crate) const V3_BUNDLE: &[u8] = include_bytes!("../../kernels/targets.v3.bundle");
pub(crate) const ZSTD_BUNDLE: &[u8] = include_bytes!("../../kernels/targets.zstd.bundle");

pub(crate) const CODE_OBJECTS: [&[u8]; 6] = [V3, V4, V5, V6, OPENCL, POINTERS];
pub(crate) const GFX90A_ID: &str = "hipv4-amdgcn-amd-amdhsa--gfx90a";

pub(crate) fn target(text: &str) -> Target {
    text.parse().unwrap()
}

pub(crate) fn gfx90a() -> Target {
    target("gfx90a:sramecc+:xnack-")
}

/// `image_size`, failing the test if it asks for a byte past the end.
pub(crate) fn strict_size(image: &[u8]) -> Result<usize, Error> {
    image_size(|offset, length| &image[offset as usize..][..length])
}

/// `image_size`, with short reads past the end.
pub(crate) fn lenient_size(image: &[u8]) -> Result<usize, Error> {
    image_size(|offset, _| image.get(offset as usize..).unwrap_or_default())
}

pub(crate) fn bundle(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut bytes = b"__CLANG_OFFLOAD_BUNDLE__".to_vec();
    bytes.extend(entries.len().to_le_bytes());
    let mut offset = 32 + entries.iter().map(|(id, _)| 24 + id.len()).sum::<usize>();
    for (id, content) in entries {
        for field in [offset, content.len(), id.len()] {
            bytes.extend(field.to_le_bytes());
        }
        bytes.extend(id.as_bytes());
        offset += content.len();
    }
    bytes.extend(entries.iter().flat_map(|(_, content)| *content));
    bytes
}

/// The identifier and content of each entry that is not empty.
pub(crate) fn contents(bundle: &Bundle) -> Vec<(String, Vec<u8>)> {
    let mut all = Vec::new();
    let keep = |entry: Entry, bytes: &[u8]| all.push((entry.id.into(), bytes.into()));
    bundle.read_entries(|_| true, keep).unwrap();
    all
}

pub(crate) fn compress(version: u16, method: Compression, plain: &[u8]) -> Vec<u8> {
    let stream = match method {
        Compression::Zlib => miniz_oxide::deflate::compress_to_vec_zlib(plain, 1),
        _ => compress_to_vec(plain, CompressionLevel::Fastest),
    };
    wrap_stream(version, method, plain.len(), &stream)
}

pub(crate) fn wrap_stream(
    version: u16,
    method: Compression,
    plain: usize,
    stream: &[u8],
) -> Vec<u8> {
    let method = u16::from(method == Compression::Zstd);
    let mut bytes = [&b"CCOB"[..], &version.to_le_bytes(), &method.to_le_bytes()].concat();
    match version {
        1 => bytes.extend((plain as u32).to_le_bytes()),
        2 => bytes.extend(
            [24 + stream.len(), plain]
                .map(|n| (n as u32).to_le_bytes())
                .concat(),
        ),
        _ => bytes.extend([32 + stream.len(), plain].map(usize::to_le_bytes).concat()),
    }
    bytes.extend([0; 8]);
    bytes.extend(stream);
    bytes
}

/// `plain` under every header version, with each method.
pub(crate) fn all_compressions(plain: &[u8]) -> Vec<(Compression, Vec<u8>)> {
    let methods = [Compression::Zlib, Compression::Zstd].into_iter();
    methods
        .flat_map(|method| (1..=3).map(move |version| (method, compress(version, method, plain))))
        .collect()
}

pub(crate) fn find(bytes: &[u8], pattern: &[u8]) -> usize {
    let found = bytes.windows(pattern.len()).position(|w| w == pattern);
    found.unwrap_or_else(|| panic!("no {} in the image", pattern.escape_ascii()))
}

pub(crate) fn patched(image: &[u8], offset: usize, bytes: &[u8]) -> Vec<u8> {
    let mut image = image.to_vec();
    image[offset..][..bytes.len()].copy_from_slice(bytes);
    image
}

pub(crate) fn u64_at(bytes: &[u8], offset: usize) -> u64 {
    u64::from_le_bytes(*bytes[offset..].first_chunk().unwrap())
}

/// Where the header of the first section of this type lies.
pub(crate) fn section_header(elf: &[u8], kind: u32) -> usize {
    let mut headers = (u64_at(elf, 0x28) as usize..elf.len()).step_by(64);
    let found = headers.find(|at| elf[at + 4..at + 8] == kind.to_le_bytes());
    found.unwrap()
}

/// Where the relocation of `to_imported`, whose addend is 0x10, lies in `POINTERS`.
pub(crate) fn imported_relocation() -> usize {
    let table = u64_at(POINTERS, section_header(POINTERS, 4) + 24) as usize;
    let mut entries = (table..).step_by(24);
    entries
        .find(|at| u64_at(POINTERS, at + 16) == 0x10)
        .unwrap()
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Call {
    Copy(u64, Vec<u8>),
    Zero(u64, u64),
    Freeze,
}

#[derive(Debug, PartialEq)]
pub(crate) enum DeviceError {
    Loader(Error),
    Full,
}

impl From<Error> for DeviceError {
    fn from(error: Error) -> Self {
        Self::Loader(error)
    }
}

/// Allocates at this address; 0 stands for a full device.
pub(crate) struct Device(pub u64);

/// Checks that each byte is written once, in order, before the freeze.
pub(crate) struct Recording {
    address: u64,
    size: u64,
    written: u64,
    pub calls: Vec<Call>,
}

impl Recording {
    fn record(&mut self, offset: u64, length: u64, call: Call) -> Result<(), DeviceError> {
        assert_eq!(offset, self.written);
        assert_ne!(self.calls.last(), Some(&Call::Freeze));
        self.written += length;
        self.calls.push(call);
        Ok(())
    }

    pub(crate) fn image(&self) -> Vec<u8> {
        let mut image = Vec::new();
        for call in &self.calls {
            match call {
                Call::Copy(_, bytes) => image.extend(bytes),
                Call::Zero(_, length) => image.extend(vec![0; *length as usize]),
                Call::Freeze => {}
            }
        }
        image
    }
}

impl SegmentAllocator for Device {
    type Segment = Recording;

    fn allocate(&mut self, size: u64, _: u64) -> Result<Recording, DeviceError> {
        if self.0 == 0 {
            return Err(DeviceError::Full);
        }
        Ok(Recording {
            address: self.0,
            size,
            written: 0,
            calls: Vec::new(),
        })
    }
}

impl Segment for Recording {
    type Error = DeviceError;

    fn address(&self) -> u64 {
        self.address
    }

    fn copy(&mut self, offset: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        self.record(
            offset,
            bytes.len() as u64,
            Call::Copy(offset, bytes.to_vec()),
        )
    }

    fn zero(&mut self, offset: u64, length: u64) -> Result<(), DeviceError> {
        self.record(offset, length, Call::Zero(offset, length))
    }

    fn freeze(&mut self) -> Result<(), DeviceError> {
        self.record(self.size, 0, Call::Freeze)
    }
}
