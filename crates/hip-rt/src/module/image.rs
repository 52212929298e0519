//! Code objects and bundles, before they are loaded.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;
use std::ptr::NonNull;

use crate::Result;
use crate::error::error;

/// The code object or bundle that starts at `start`, measured from its own headers.
///
/// # Safety
///
/// The memory is readable for as far as those headers say, and unchanged during `'a`.
pub unsafe fn image_at<'a>(start: NonNull<u8>) -> Result<&'a [u8]> {
    let read = |offset: u64, length| {
        // SAFETY: the loader asks only for what the bytes before have promised.
        unsafe { std::slice::from_raw_parts(start.as_ptr().wrapping_add(offset as usize), length) }
    };
    Ok(read(0, amdgpu_loader::image_size(read)?))
}

/// The contents of a file that should hold a code object or bundle.
pub fn read_image(path: &Path) -> Result<Vec<u8>> {
    let unreadable = |why: &dyn fmt::Display| error!(FileNotFound, "cannot read {path:?}: {why}");
    let facts = path.metadata().map_err(|why| unreadable(&why))?;
    // A pipe or a device might never end.
    if !facts.is_file() {
        return Err(unreadable(&"it is not a regular file"));
    }
    let (size, limit) = (facts.len(), amdgpu_loader::limits::IMAGE_SIZE);
    if size > limit {
        return Err(error!(
            InvalidImage,
            "{path:?} has {size} bytes, and the most that a GPU code image may have is {limit}"
        ));
    }
    std::fs::read(path).map_err(|why| unreadable(&why))
}

/// The code object in `image` that best suits `target`, such as `gfx90a:xnack-`. It is borrowed
/// unless the bundle is compressed.
pub fn code_for<'a>(image: &'a [u8], target: &str) -> Result<Cow<'a, [u8]>> {
    let target = (target.parse()).map_err(|why| error!(NoCodeForGpu, "{why}"))?;
    Ok(amdgpu_loader::select(image, &target)?)
}
