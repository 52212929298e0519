//! The built-in `printf` and `assert`.

use std::ffi::CString;

use hip_build::Build;
use hip_rt::LaunchConfig;

use crate::{AMDS, OTHERS, Setup, USUAL, again, load, part, passes, source};

const THREADS: usize = 100;

fn text() -> String {
    "abcdefghij".repeat(THREADS / 10)
}

fn line_of(thread: usize) -> Option<String> {
    (!thread.is_multiple_of(3)).then(|| format!("<{thread}:{}>", &text()[thread..]))
}

fn print(setup: Setup, flag: &str) {
    let module = load(Build::new(source("printing.hip")).flag(flag), setup);
    let (stream, config) = (
        module.device().default_stream(),
        LaunchConfig::new(1, THREADS as u32),
    );
    let text = stream
        .upload(CString::new(text()).unwrap().as_bytes_with_nul())
        .unwrap();
    let mut lengths = stream.zeros::<u32>(THREADS).unwrap();
    let [print, insist] = ["print", "insist"].map(|name| module.function(name).unwrap());
    // SAFETY: there is a letter and a length for each work-item.
    unsafe { stream.launch(&print, config, &[&text, &mut lengths]) }.unwrap();
    let length = |thread| line_of(thread).map_or(0, |line| line.len() as u32 + 1);
    assert_eq!(
        stream.download(&lengths).unwrap(),
        Vec::from_iter((0..THREADS).map(length))
    );
    for (most, holds) in [(99u32, true), (97, false)] {
        // SAFETY: it touches no memory.
        unsafe { stream.launch(&insist, config, &[&most]) }.unwrap();
        assert_eq!(stream.synchronize().is_ok(), holds);
    }
}

fn check(cases: &[(Setup, &str)]) {
    if let Some(index) = part() {
        let (setup, flag) = cases[index.parse::<usize>().unwrap()];
        return print(setup, flag);
    }
    let mut expected = Vec::from_iter((0..THREADS).filter_map(line_of));
    expected.push("< 3.14|-7  |fedcba9876543210|q|  5|%|abc|0x1234|1099511627776|1e+100>".into());
    expected.sort();
    for (index, case) in cases.iter().enumerate() {
        let (out, error) = passes(&mut again(&index.to_string()));
        // The test harness may have begun the first line.
        let mut lines = Vec::from_iter(out.lines().filter_map(|it| Some(&it[it.find('<')?..])));
        lines.sort();
        assert_eq!(lines, expected, "{case:?}");
        let complaint = "printing.hip:9: void insist(unsigned int): Device-side assertion `threadIdx.x <= most' failed.\n";
        assert!(error.contains(complaint), "{case:?}: {error}");
    }
}

#[test]
#[ignore = "needs clang-19 and clang-22"]
fn kernels_print_and_assert() {
    check(&[(USUAL[0], "-mcode-object-version=4"), (USUAL[1], "-O3")]);
}

#[test]
#[ignore = "needs clang-15, clang-19, clang-22 and ROCm"]
fn on_demand_kernels_print_and_assert_everywhere() {
    let others = OTHERS.into_iter().chain(AMDS).map(|setup| (setup, "-O3"));
    check(&Vec::from_iter(others.chain([(USUAL[0], "-O0")])));
}
