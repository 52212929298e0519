//! The libraries that barehip stands in for, and the names that they go by.

/// The symbol version that all of barehip's libraries define, and none of AMD's.
pub(crate) const OUR_NODE: &[u8] = b"barehip_1";

pub(crate) struct Library {
    /// What comes before `.so`.
    pub(crate) stem: &'static [u8],
    /// The release of a request that implies none.
    pub(crate) default_release: u32,
    /// The first symbol version of each release, newest first, for a file whose soname has no number.
    pub(crate) version_nodes: &'static [(&'static [u8], u32)],
    /// A library that is installed beside it with the same major version, and that ours may open.
    pub(crate) companion: Option<&'static [u8]>,
    /// Where an installed prefix keeps ours, if not in the folder of libraries itself.
    pub(crate) installed_below: Option<&'static [u8]>,
}

pub(crate) static LIBRARIES: [Library; 2] = [HIP, HSA];

pub(crate) const HSA: Library = Library {
    stem: b"libhsa-runtime64",
    default_release: 1,
    version_nodes: &[(b"ROCR_1", 1)],
    companion: None,
    installed_below: Some(b"/barehip/hsa/"),
};

pub(crate) const HIP: Library = Library {
    stem: b"libamdhip64",
    default_release: 6,
    version_nodes: &[(b"hip_6.5", 7), (b"hip_6.0", 6), (b"hip_4.2", 5)],
    companion: Some(b"libhiprtc"),
    installed_below: None,
};

/// If `path` is a name of the library `stem`, the major version that it states, if any.
///
/// That covers `STEM.so`, `STEM.so.7`, `STEM.so.7.2.70204`, and the `STEM-1a2b3c4d.so.7.2` of Python's wheels.
pub(crate) fn version_in(path: &[u8], stem: &[u8]) -> Option<Option<u32>> {
    let mut rest = split(path).1.strip_prefix(stem)?;
    while let Some(hashed) = rest.strip_prefix(b"-") {
        let digits = hashed.iter().take_while(|byte| byte.is_ascii_hexdigit());
        rest = &hashed[Some(digits.count()).filter(|&count| count >= 8)?..];
    }
    match rest.strip_prefix(b".so")? {
        [] => Some(None),
        [b'.', version @ ..] => number(version.split(|&byte| byte == b'.').next()?).map(Some),
        _ => None,
    }
}

pub(crate) fn number(digits: &[u8]) -> Option<u32> {
    str::from_utf8(digits).ok()?.parse().ok()
}

/// A path's folder, if it has one, and its file name.
pub(crate) fn split(path: &[u8]) -> (Option<&[u8]>, &[u8]) {
    match path.iter().rposition(|&byte| byte == b'/') {
        Some(slash) => (Some(&path[..slash]), &path[slash + 1..]),
        None => (None, path),
    }
}

/// The entries of a list such as `LD_LIBRARY_PATH`.
pub(crate) fn entries(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == b':')
        .filter(|entry| !entry.is_empty())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_librarys_own_names_are_taken_for_it() {
        for (path, expected) in [
            ("libamdhip64.so", Some(None)),
            ("./libamdhip64.so.5", Some(Some(5))),
            ("/opt/rocm/lib/libamdhip64.so.7.2.70204", Some(Some(7))),
            ("libamdhip64.so.6.3.42134-9a63ab0", Some(Some(6))),
            ("libamdhip64-0f3a9c1e.so.6.4.60401", Some(Some(6))),
            ("libamdhip64-0f3a9c1e-77b0c2d4.so", Some(None)),
            ("libamdhip64-wrapper.so", None),
            ("libamdhip64-face.so", None),
            ("libamdhip64_stub.so.7", None),
            ("libamdhip64.so.debug", None),
            ("libamdhip64.sox", None),
            ("/libamdhip64.so.7/libm.so.6", None),
        ] {
            let found = super::version_in(path.as_bytes(), b"libamdhip64");
            assert_eq!(found, expected, "{path}");
        }
    }
}
