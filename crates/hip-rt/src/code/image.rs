//! Code objects and bundles, before they are loaded.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::ptr::NonNull;

use memmap2::MmapMut;

use super::store::CodeStore;
use crate::base::{Result, error};

/// The code object or bundle that starts at `start`, measured from its own headers.
///
/// # Safety
///
/// The memory is readable for as far as those headers say, and unchanged during `'a`.
pub unsafe fn image_at<'a>(start: NonNull<u8>) -> Result<&'a [u8]> {
    // SAFETY: the loader asks only for ranges that the headers which it has read declare.
    let read = |offset, length| unsafe { bytes_at(start, offset, length) };
    Ok(read(0, amdgpu_loader::image_size(read)?))
}

/// # Safety
///
/// Those bytes are readable, and unchanged during `'a`.
pub(super) unsafe fn bytes_at<'a>(start: NonNull<u8>, offset: u64, length: usize) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(start.as_ptr().wrapping_add(offset as usize), length) }
}

/// Enough for the directory of any real bundle.
const HEAD_SIZE: usize = 64 << 10;

impl CodeStore {
    /// The code object or bundle in a file.
    pub(crate) fn read_image(&self, path: &Path) -> Result<MmapMut> {
        let unreadable = |why: io::Error| error!(FileNotFound, "cannot read {path:?}: {why}");
        let facts = path.metadata().map_err(unreadable)?;
        // A pipe or a device might never end.
        if !facts.is_file() {
            return Err(unreadable(io::Error::other("it is not a regular file")));
        }
        let (size, limit) = (facts.len(), amdgpu_loader::limits::IMAGE_SIZE);
        if size > limit {
            return Err(error!(
                InvalidImage,
                "{path:?} has {size} bytes, and the most that a GPU code image may have is {limit}"
            ));
        }
        let file = File::open(path).map_err(unreadable)?;
        let mut image = MmapMut::map_anon(size as usize)
            .map_err(|_| error!(OutOfMemory, "no room for an image of {size} bytes"))?;
        let head = &mut image[..HEAD_SIZE.min(size as usize)];
        file.read_exact_at(head, 0).map_err(unreadable)?;
        if size <= HEAD_SIZE as u64 {
            return Ok(image);
        }
        // A large file of the wrong kind, or past a limit, is not worth reading.
        match amdgpu_loader::image_size(|at, _| head.get(at as usize..).unwrap_or_default()) {
            Ok(_) | Err(amdgpu_loader::Error::Truncated(_)) => {}
            Err(refusal) => return Err(refusal.into()),
        }
        let agent = &self.agent;
        let targets = Vec::from_iter(agent.override_target.into_iter().chain([agent.target]));
        let mut parts = amdgpu_loader::parts_to_read(head, &targets);
        parts.sort_by_key(|part| part.start);
        // Parts may overlap, and no byte is read twice.
        let mut done = HEAD_SIZE as u64;
        for part in parts {
            let (start, end) = (part.start.max(done), part.end.min(size));
            if start < end {
                let bytes = &mut image[start as usize..end as usize];
                file.read_exact_at(bytes, start).map_err(unreadable)?;
                done = end;
            }
        }
        Ok(image)
    }
}

/// The code object in `image` that best suits `target`, such as `gfx90a:xnack-`. It is borrowed
/// unless the bundle is compressed.
pub fn code_for<'a>(image: &'a [u8], target: &str) -> Result<Cow<'a, [u8]>> {
    let target = (target.parse()).map_err(|why| error!(NoCodeForGpu, "{why}"))?;
    Ok(amdgpu_loader::select(image, &target)?)
}
