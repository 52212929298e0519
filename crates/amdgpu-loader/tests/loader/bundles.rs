use std::borrow::Cow;

use amdgpu_loader::{CodeObject, Compression, Error, bundles, image_size, select};

use crate::support::*;

fn chosen(image: &[u8], device: &str) -> String {
    let code = select(image, &target(device)).unwrap();
    CodeObject::parse(&code).unwrap().target().to_string()
}

#[test]
fn the_closest_target_wins() {
    assert_eq!(chosen(BUNDLE, "gfx90a:sramecc+:xnack-"), "gfx90a:xnack-");
    assert_eq!(chosen(BUNDLE, "gfx90a:sramecc-:xnack+"), "gfx90a:xnack+");
    assert_eq!(chosen(BUNDLE, "gfx1101"), "gfx1101");
    assert_eq!(chosen(BUNDLE, "gfx1100"), "gfx11-generic");
    assert_eq!(chosen(ZSTD_BUNDLE, "gfx1030"), "gfx1030");
    assert_eq!(
        chosen(V3_BUNDLE, "gfx906:sramecc-:xnack+"),
        "gfx906:sramecc-:xnack+"
    );
    assert_eq!(chosen(V6, "gfx1151"), "gfx11-generic");
}

#[test]
fn joined_bundles_compete_in_any_order() {
    let any = compress(1, Compression::Zlib, &bundle(&[(GFX90A_ID, V5)]));
    let mut parts = [&any[..], BUNDLE, ZSTD_BUNDLE];
    for padding in [&[][..], &[0], &[0; 4096]] {
        parts.rotate_left(1);
        let joined = [&parts.join(padding), padding].concat();
        assert_eq!(
            chosen(&joined, "gfx90a:sramecc+:xnack-"),
            "gfx90a:sramecc+:xnack-"
        );
        assert_eq!(chosen(&joined, "gfx90a:sramecc-:xnack-"), "gfx90a:xnack-");
        assert_eq!(chosen(&joined, "gfx1100"), "gfx1100");
        assert_eq!(bundles(&joined).map(Result::unwrap).count(), 3);
        assert_eq!(strict_size(&joined), Ok(parts[0].len()));
    }
}

#[test]
fn nothing_after_a_perfect_match_is_unpacked() {
    let joined = [ZSTD_BUNDLE, b"CCOB, but broken"].concat();
    assert_eq!(chosen(&joined, "gfx1100"), "gfx1100");
    assert_eq!(
        bundles(&joined).map(|b| b.is_ok()).collect::<Vec<_>>(),
        [true, false]
    );
}

#[test]
fn no_match_lists_the_targets_wanted_and_found() {
    let twice = [
        BUNDLE,
        BUNDLE,
        &bundle(&[("hipv4-amdgcn-amd-amdhsa--gfx9\n", V5)]),
    ]
    .concat();
    let error = select(&twice, &target("gfx1032")).unwrap_err();
    assert_eq!(
        error.to_string(),
        "no code for this GPU: wanted gfx1032, found gfx11-generic, gfx1101, gfx90a:xnack+, \
         gfx90a:xnack-, gfx9\\n; compile with --offload-arch=gfx1032"
    );
    let (wanted, found) = (gfx90a(), vec!["gfx11-generic".to_owned()]);
    let expected = Err(Error::NoCodeForTarget { wanted, found });
    assert_eq!(select(V6, &wanted), expected);
    assert_eq!(select(&bundle(&[(GFX90A_ID, V6)]), &wanted), expected);
}

#[test]
fn old_identifiers_leave_the_features_to_the_code() {
    let image = bundle(&[
        ("hip-amdgcn-amd-amdhsa-gfx90a", V3),
        ("hcc-amdgcn-amd-amdhsa--gfx90a", V4),
    ]);
    assert!(select(&image, &target("gfx90a:sramecc+:xnack+")).unwrap() == V3);
    assert!(select(&image, &gfx90a()).unwrap() == V4);
}

#[test]
fn a_plain_bundle_is_borrowed_and_measured_from_its_directory_alone() {
    let code = select(BUNDLE, &gfx90a()).unwrap();
    assert!(matches!(code, Cow::Borrowed(code) if BUNDLE.as_ptr_range().contains(&code.as_ptr())));
    let directory = &BUNDLE[..find(BUNDLE, b"\x7fELF")];
    assert_eq!(strict_size(directory), Ok(BUNDLE.len()));
}

#[test]
fn every_header_version_and_method_is_unpacked_and_measured() {
    // Holds both magics, and enough noise and zeros for several blocks of each kind.
    let mut filler = vec![0; 420_000];
    fastrand::Rng::with_seed(1).fill(&mut filler[..140_000]);
    let filler = patched(&filler, 99, b"CCOB\x02\0\x01\0__CLANG_OFFLOAD_BUNDLE__");
    let plain = bundle(&[("host-x86_64-unknown-linux-gnu", &filler), (GFX90A_ID, V5)]);
    for (method, image) in all_compressions(&plain) {
        assert_eq!(strict_size(&image), Ok(image.len()));
        let joined = [&image, ZSTD_BUNDLE].concat();
        let found: Vec<_> = bundles(&joined).map(Result::unwrap).collect();
        assert_eq!((found.len(), found[0].compression()), (2, Some(method)));
        let read = contents(&found[0]);
        assert!(read.iter().map(|(_, bytes)| &bytes[..]).eq([&filler, V5]));
    }
}

#[test]
fn a_directory_of_any_length_is_found_in_a_stream() {
    let mut entries = vec![("openmp-nvptx64-nvidia-cuda--sm_80", &b"x"[..]); 4000];
    entries.push((GFX90A_ID, V5));
    let image = compress(3, Compression::Zstd, &bundle(&entries));
    assert!(select(&image, &gfx90a()).unwrap() == V5);
}

#[test]
fn clangs_zstd_frame_is_measured_without_a_stated_size() {
    let plain_size = u64_at(ZSTD_BUNDLE, 8) as usize >> 32;
    let image = wrap_stream(1, Compression::Zstd, plain_size, &ZSTD_BUNDLE[24..]);
    assert_eq!(strict_size(&image), Ok(image.len()));
    assert_eq!(chosen(&image, "gfx1030"), "gfx1030");
}

#[test]
fn images_are_measured_without_reading_past_their_end() {
    for image in CODE_OBJECTS
        .into_iter()
        .chain([BUNDLE, V3_BUNDLE, ZSTD_BUNDLE])
    {
        assert_eq!(strict_size(image), Ok(image.len()));
    }
}

#[test]
fn a_section_after_the_section_table_counts_toward_the_size() {
    let symbol_table = section_header(V5, 2);
    let moved = patched(V5, symbol_table + 24, &V5.len().to_le_bytes());
    assert_eq!(
        strict_size(&moved),
        Ok(V5.len() + u64_at(V5, symbol_table + 32) as usize)
    );
}

#[test]
fn junk_is_refused_at_its_first_wrong_byte() {
    for junk in [
        &b"\0"[..],
        b"x",
        b"\x7fEL\0",
        b"CCO\0",
        b"__CLANG_\0",
        b"//\0",
    ] {
        assert!(
            matches!(strict_size(junk), Err(Error::Invalid(_))),
            "{junk:?}"
        );
    }
    assert_eq!(
        image_size(|_, _| &[]),
        Err(Error::Truncated("magic number"))
    );
}
