//! kpack archives, and the references that split binaries hold.
#![no_main]

use amdgpu_loader::kpack::{Archive, Reference};
use barehip_fuzz::check_is_text;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let read = Reference::read(|offset, _| bytes.get(offset as usize..).unwrap_or_default());
    if let Ok(reference) = read {
        assert_eq!(Reference::parse(bytes), Ok(reference));
    }
    let mut archive = match Archive::open(std::io::Cursor::new(bytes)) {
        Ok(archive) => archive,
        Err(error) => return check_is_text(&error.to_string()),
    };
    for member in archive.members().to_vec().iter().take(8) {
        std::hint::black_box((member.origin(), member.target()));
        if let Err(error) = archive.read(member) {
            check_is_text(&error.to_string());
        }
    }
});
