//! What the targets that read images share.
//!
//! A finding is a panic, an overflow, a control character in a message, or 10 s or 1 GiB for one input. No corpus is committed.
//!
//! ```text
//! fuzz/seed
//! cargo fuzz run --sanitizer none elf -- -max_total_time=600 -timeout=10 -rss_limit_mb=1024
//! ```

use amdgpu_loader::{CodeObject, HostAllocator, bundles, image_size, parts_to_read, select};

/// Larger ones are within the limits, and would only spend the fuzzer's time on zeros.
const MOST_LOADED: u64 = 4 << 20;

/// Reads an image in every way that the runtime does, short of parsing its code objects.
pub fn walk(image: &[u8]) {
    let size = image_size(|offset, length| {
        let rest = image.get(offset as usize..).unwrap_or_default();
        &rest[..length.min(rest.len())]
    });
    assert_ne!(size, Ok(0));
    for bundle in bundles(image).flatten() {
        let _ = bundle.read_entries(
            |entry| entry.target().is_some(),
            |entry, content| assert_eq!(content.len() as u64, entry.size),
        );
    }
    let devices = ["gfx90a:sramecc+:xnack-", "gfx1100"].map(|name| name.parse().unwrap());
    parts_to_read(image, &devices);
    if let Err(error) = select(image, &devices[0]) {
        check_is_text(&error.to_string());
    }
}

/// Parses, loads and relocates a code object.
pub fn load(elf: &[u8]) {
    let code = match CodeObject::parse(elf) {
        Ok(code) if code.loaded_size() <= MOST_LOADED => code,
        Ok(_) => return,
        Err(error) => return check_is_text(&error.to_string()),
    };
    let Ok(loaded) = code.load(&mut HostAllocator, |_| Some(0x1000)) else {
        return;
    };
    let segment = loaded.address()..=loaded.address() + loaded.size();
    for kernel in loaded.kernels() {
        assert!(segment.contains(&(kernel.descriptor_address + 64)));
    }
    for variable in loaded.variables() {
        assert!(segment.contains(&(variable.address + variable.size)));
    }
}

/// A message may quote the image, but must not pass its control characters to a terminal.
pub fn check_is_text(message: &str) {
    assert!(!message.contains(char::is_control), "{message:?}");
}
