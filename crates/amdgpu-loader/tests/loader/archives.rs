//! kpack archives, and the search for them.

use std::fs;
use std::io::Cursor;
use std::path::Path;

use amdgpu_loader::kpack::{Archive, Overrides, Reference, Search, SearchError};
use amdgpu_loader::{CodeObject, Compression, Error, Unsupported, limits};
use rmp::encode::{write_array_len, write_map_len, write_str, write_uint};

use crate::costs::{most_bytes_held, zstd_zeros};
use crate::support::*;

/// AMD's `rocm_kpack` wrote these, from `pointers.s` and `opencl.cl` as the units of `lib/libsample.so`.
const BY_AMD: [&[u8]; 2] = [
    include_bytes!("../archives/zstd.kpack"),
    include_bytes!("../archives/none.kpack"),
];

/// An archive of these keys, targets and stored bytes. With a `plain_size`, each is a zstd frame.
fn archive(members: &[(&str, &str, &[u8])], plain_size: Option<usize>) -> Vec<u8> {
    let (mut data, mut table) = (vec![0; 64], Vec::new());
    let numbers = |table: &mut Vec<u8>, fields: &[(&str, usize)]| {
        for &(key, value) in fields {
            write_str(table, key).unwrap();
            write_uint(table, value as u64).unwrap();
        }
    };
    write_map_len(&mut table, 5).unwrap();
    write_str(&mut table, "compression_scheme").unwrap();
    write_str(&mut table, plain_size.map_or("none", |_| "zstd-per-kernel")).unwrap();
    data.extend((members.len() as u32).to_le_bytes());
    write_str(&mut table, "blobs").unwrap();
    write_array_len(&mut table, members.len() as u32).unwrap();
    for (.., bytes) in members {
        data.extend((bytes.len() as u32).to_le_bytes());
        write_map_len(&mut table, 2).unwrap();
        numbers(&mut table, &[("offset", data.len()), ("size", bytes.len())]);
        data.extend(*bytes);
    }
    numbers(
        &mut table,
        &[("zstd_offset", 64), ("zstd_size", data.len() - 64)],
    );
    write_str(&mut table, "toc").unwrap();
    write_map_len(&mut table, members.len() as u32).unwrap();
    for (ordinal, (key, target, bytes)) in members.iter().enumerate() {
        write_str(&mut table, key).unwrap();
        write_map_len(&mut table, 1).unwrap();
        write_str(&mut table, target).unwrap();
        write_map_len(&mut table, 2).unwrap();
        let size = plain_size.unwrap_or(bytes.len());
        numbers(&mut table, &[("ordinal", ordinal), ("original_size", size)]);
    }
    let header = [&b"KPAK\x01\0\0\0"[..], &data.len().to_le_bytes()].concat();
    [patched(&data, 0, &header), table].concat()
}

fn read_all(bytes: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    let mut archive = Archive::open(Cursor::new(bytes))?;
    let members = archive.members().to_vec();
    members.iter().rev().map(|it| archive.read(it)).collect()
}

fn reference(path: &str) -> Vec<u8> {
    let mut map = b"\x83\xa3new\x91\xc0\xabkernel_name\xa3lib\xb2kpack_search_paths\x91".to_vec();
    write_str(&mut map, path).unwrap();
    map
}

fn search(folder: &Path, overrides: Overrides) -> Search {
    let reference = Reference::parse(&reference("../@GFXARCH@.kpack")).unwrap();
    Search::new(reference, Some(&folder.join("lib")), overrides)
}

#[test]
fn both_schemes_are_read_as_amds_tool_writes_them() {
    for (bytes, compression) in BY_AMD.into_iter().zip([Some(Compression::Zstd), None]) {
        let archive = Archive::open(Cursor::new(bytes)).unwrap();
        assert_eq!(archive.compression(), compression);
        let listed = archive
            .members()
            .iter()
            .map(|it| (it.origin(), it.target_id()));
        assert!(listed.eq([0, 1].map(|unit| (("lib/libsample.so", Some(unit)), "gfx90a"))));
        let code = read_all(bytes).unwrap();
        let has_kernels = |code: &Vec<u8>| !CodeObject::parse(code).unwrap().kernels().is_empty();
        assert!(has_kernels(&code[0]) && code == read_all(BY_AMD[1]).unwrap());
        assert!(
            CodeObject::parse(&code[1])
                .unwrap()
                .variable("to_imported")
                .is_some()
        );
    }
}

#[test]
fn a_reference_is_read_to_its_last_byte_and_no_further() {
    let map = reference("a_@GFXARCH@.kpack");
    let read = Reference::read(|offset, length| &map[offset as usize..][..length]).unwrap();
    assert_eq!(
        (&*read.name, &*read.search_paths[0]),
        ("lib", "a_@GFXARCH@.kpack")
    );
    for junk in [&map[..map.len() - 1], b"\x80", b"\xc1", &[0x91; 99]] {
        assert!(Reference::read(|offset, _| &junk[offset as usize..]).is_err());
    }
}

/// The order is that of AMD's `for_each_compatible_target`.
#[test]
fn the_most_exact_target_wins_and_the_family_comes_last() {
    let folder = tempfile::tempdir().unwrap();
    let device = target("gfx942:sramecc+:xnack-");
    // The low byte of `e_flags` is the processor.
    let code = patched(V5, 48, &[0x4c]);
    let order = [
        "gfx942:sramecc+:xnack-",
        "gfx942:sramecc+",
        "gfx942:xnack-",
        "gfx942",
        "gfx9-4-generic:xnack-",
        "gfx9-4-generic",
    ];
    let path = |name: &str| folder.path().join(format!("{name}.kpack"));
    for name in order.iter().chain(&["gfx942:xnack+"]) {
        fs::write(path(name), archive(&[("lib#0", name, &code)], None)).unwrap();
    }
    for name in order {
        let found = search(folder.path(), Overrides::default()).find(0, &device);
        assert!(found == Ok((path(name), code.clone())), "{name}");
        fs::remove_file(path(name)).unwrap();
    }
    let paths = vec![path("gfx942")];
    assert_eq!(
        search(folder.path(), Overrides::default()).find(0, &device),
        Err(SearchError::NoArchive {
            wanted: device,
            paths
        })
    );
}

#[test]
fn archives_that_do_not_serve_are_passed_over_and_named_if_none_does() {
    let folder = tempfile::tempdir().unwrap();
    let save = |name: &str, bytes: &[u8]| {
        fs::write(folder.path().join(name), bytes).unwrap();
        folder.path().join(name)
    };
    let own = [("lib#0", "gfx90a", V5), ("lib#1", "gfx90a", V4)];
    let own = save("gfx90a.kpack", &archive(&own, None));
    let others = [
        ("other#0", "gfx90a:xnack-", V4),
        ("lib#0", "gfx90a:xnack-", V6),
    ];
    save("gfx90a:xnack-.kpack", &archive(&others, None));
    let given = save("given", &archive(&[("lib#0", "gfx90a", OPENCL)], None));
    let junk = save("junk", b"KPAK\x02\0\0\0");
    let find = |unit, only: &[&Path], first: &[&Path]| {
        let [only, first] = [only, first].map(|paths| paths.iter().map(Into::into).collect());
        let found = search(folder.path(), Overrides { only, first }).find(unit, &gfx90a());
        found.map(|(_, code)| code)
    };
    assert!(find(0, &[], &[]).unwrap() == V5);
    assert!(find(0, &[], &[&junk, &given]).unwrap() == OPENCL);
    assert!(find(1, &[], &[&junk, &given]).unwrap() == V4);
    let error = find(1, &[&given], &[&own]).unwrap_err().to_string();
    assert!(
        error.contains("\"lib#1\" for gfx90a:") && error.contains("given"),
        "{error}"
    );
    let (path, error) = (junk.clone(), Unsupported::ArchiveVersion(2).into());
    assert_eq!(
        find(2, &[], &[&junk]),
        Err(SearchError::Unreadable { path, error })
    );
    let error = find(0, &[folder.path()], &[]).unwrap_err().to_string();
    assert!(error.contains("not a regular file"), "{error}");
}

#[test]
fn an_archive_past_a_limit_is_refused_without_being_unpacked() {
    let bomb = |size| {
        archive(
            &[("lib#0", "gfx90a", &zstd_zeros(&[0, 17 << 3], size))],
            Some(size),
        )
    };
    let ordinal = find(BY_AMD[0], b"ordinal") + 7;
    let far = [
        &BY_AMD[0][..ordinal],
        b"\xce\0\x10\0\0",
        &BY_AMD[0][ordinal + 1..],
    ]
    .concat();
    let long = [BY_AMD[0], &vec![0; limits::ARCHIVE_TABLE_SIZE as usize]].concat();
    for (bytes, reason) in [
        (bomb(3 << 30), "for so short a stream"),
        (bomb(9 << 30), "decompressed size is"),
        (bomb(200 << 20), "neither a code object"),
        (far, "number of archive entries"),
        (long, "table's size"),
    ] {
        let (result, held) = most_bytes_held(|| read_all(&bytes));
        let message = result.unwrap_err().to_string();
        assert!(
            message.contains(reason) && held < 2 << 20,
            "{message}: {held}"
        );
    }
}

#[test]
fn a_damaged_archive_is_refused_or_gives_some_bytes() {
    let mut random = fastrand::Rng::with_seed(0x4b50);
    let mut refused = 0;
    for original in BY_AMD {
        for length in (0..original.len()).rev().step_by(13) {
            assert!(read_all(&original[..length]).is_err(), "{length}");
        }
        for _ in 0..300 {
            let table = u64_at(original, 8) as usize..original.len();
            let part = random.choice([0..80, table]).unwrap();
            let damaged = patched(original, random.usize(part), &[random.u8(..)]);
            refused += usize::from(read_all(&damaged).is_err());
        }
    }
    assert!(refused > 100, "{refused}");
}
