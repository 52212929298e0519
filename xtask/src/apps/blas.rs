//! rocBLAS and hipBLASLt, whose matrix products are assembly that was validated on real GPUs.
//!
//! On gfx90a, `--sanitize` finds a real missing wait in some of rocBLAS 6.4's kernels for double precision. They clear their
//! accumulators with loads from LDS, and when `alpha` is zero they skip the loop that holds the wait for those loads.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::gtest::GoogleTest;
use super::sample::numbers;
use super::stage::Stage;
use super::{App, CHIPS, suite};
use crate::root::Root;

pub(super) const ROCBLAS_6: App = App {
    name: "rocblas-6.4",
    root: Root::Rocm6,
    packages: &["librocblas4-tests", "librocblas4-bench", CPU_BLAS],
    is_quick: true,
    check: |stage| rocblas(stage, "librocblas4"),
};

pub(super) const ROCBLAS_7: App = App {
    name: "rocblas-7.2",
    root: Root::Rocm7,
    packages: &["librocblas5-tests", "librocblas5-bench", CPU_BLAS],
    is_quick: false,
    check: |stage| rocblas(stage, "librocblas5"),
};

pub(super) const HIPBLASLT: App = App {
    name: "hipblaslt",
    root: Root::Rocm7,
    packages: &["libhipblaslt1-tests", "libhipblaslt1-bench", CPU_BLAS],
    is_quick: false,
    check: |stage| {
        let library = Library {
            package: "libhipblaslt1",
            name: "hipblaslt",
            is_light: is_light_for_hipblaslt,
            bench: "-m 48 -n 40 -k 32 --precision f16_r --verify --iters 1 --cold_iters 0",
        };
        library.check(stage)
    },
};

/// The tests' reference.
pub(super) const CPU_BLAS: &str = "libopenblas0-pthread";

/// How many tests of a library run, over all chips together.
const TESTS: usize = 5000;
/// And with `--quick`, on each.
const QUICK_TESTS: usize = 100;

/// How many records are drawn for each test that is wanted. Many are too large, or for other chips.
const RECORDS_PER_TEST: usize = 10;

fn rocblas(stage: &Stage, package: &str) -> Result<()> {
    let library = Library {
        package,
        name: "rocblas",
        is_light: is_light_for_rocblas,
        bench: "-f gemm -r s -m 97 -n 80 -k 72 --verify 1 --iters 1 --cold_iters 0",
    };
    library.check(stage)
}

struct Library<'a> {
    package: &'a str,
    name: &'a str,
    is_light: fn(&str, &str) -> bool,
    /// The arguments of its bench program.
    bench: &'a str,
}

impl Library<'_> {
    fn check(&self, stage: &Stage) -> Result<()> {
        let (package, name) = (self.package, self.name);
        let files = stage.root.files(package)?;
        let has_code = |chip: &&str| files.iter().any(|file| file.contains(chip));
        let chips = Vec::from_iter(CHIPS.into_iter().filter(has_code));
        ensure!(
            !chips.is_empty(),
            "{package} has code for none of {CHIPS:?}"
        );
        let data = stage.root.files(&format!("{package}-tests-data"))?;
        let data = data.iter().find(|file| file.ends_with("_gtest.data"));
        let data = stage.outside(data.context("the tests' data is missing")?);

        let count = stage.size(TESTS.div_ceil(chips.len()), QUICK_TESTS);
        let program = format!("/usr/libexec/rocm/{package}-tests/{name}-test");
        let bench = format!("/usr/libexec/rocm/{package}-bench/{name}-bench");
        for chip in chips.into_iter().filter(|chip| stage.wants(chip)) {
            let drawn = stage.home().join(format!("{chip}.data"));
            let mut random = suite::random(stage, chip);
            // The same whatever `--tests` says, since the tests' names depend on which are drawn.
            let records = draw_records(&data, count * RECORDS_PER_TEST, &mut random)?;
            fs::write(&drawn, records)?;
            let tests = GoogleTest {
                arguments: vec!["--data".into(), drawn.into()],
                variables: &[("GTEST_LISTENER", "PASS_LINE_IN_LOG")],
                ..GoogleTest::new(&program, self.is_light)
            };
            suite::check(stage, &format!("{name}-test"), chip, &tests, count);
            let what = format!("{name}-bench on {chip}");
            stage.record(&what, self.bench(stage, chip, &bench));
        }
        Ok(())
    }

    /// The program prints a table of one row, with the distance from the CPU's result.
    fn bench(&self, stage: &Stage, chip: &str, program: &str) -> Result<String> {
        let mut bench = stage.on_gpu(chip, program);
        bench.args(self.bench.split(' '));
        let output = stage.finish(bench)?.stdout();
        let mut table = output
            .lines()
            .skip_while(|line| !line.contains("norm_error"));
        let (titles, row) = (table.next().zip(table.next())).context("it printed no table")?;
        let mut cells = titles.split(',').zip(row.split(','));
        let error = cells.find(|(title, _)| title.contains("norm_error"));
        let error: f64 = error.context("its row is short")?.1.trim().parse()?;
        ensure!(error < 1e-3, "its relative error is {error}");
        Ok(format!("a relative error of {error}"))
    }
}

/// A file of the tests' arguments, with `count` of the records of another. The whole takes minutes to read.
///
/// It begins with the library's name, one record that shows the layout, and the name again in the other letter case.
fn draw_records(path: &Path, count: usize, random: &mut fastrand::Rng) -> Result<Vec<u8>> {
    let file = File::open(path)?;
    let mut drawn = Vec::new();
    (&file).take(1 << 16).read_to_end(&mut drawn)?;
    let name = drawn.split_inclusive(|&byte| byte == 0).next();
    let name = name.context("the tests' data is empty")?;
    let mut later = drawn[name.len()..].windows(name.len());
    let size = later.position(|bytes| bytes.eq_ignore_ascii_case(name));
    let size = size.with_context(|| format!("{} has an unknown format", path.display()))?;
    let start = size + 2 * name.len();
    drawn.truncate(start);

    let records = (file.metadata()?.len() as usize - start) / size;
    let mut chosen = random.choose_multiple(0..records, count);
    chosen.sort();
    let mut record = vec![0; size];
    for index in chosen {
        file.read_exact_at(&mut record, (start + index * size) as u64)?;
        drawn.extend(&record);
    }
    Ok(drawn)
}

/// The parameters read as `{ function: "gemm", M: 7, N: 2, ...`, and leave out a size that is the default.
fn is_light_for_rocblas(name: &str, parameters: &str) -> bool {
    let value = |key: &str| {
        let (_, rest) = parameters.split_once(&format!(" {key}: "))?;
        numbers(rest).next().map(|value| value.max(1.0))
    };
    let sizes = ["M", "N", "K"].map(value);
    let side = sizes.into_iter().flatten().fold(1.0, f64::max);
    // A square matrix has one size, so the largest stands for those that an operation lacks.
    let [m, n, k] = sizes.map(|size| size.unwrap_or(side));
    let work = match name.split(['.', '/']).nth(2).unwrap_or_default() {
        "blas1" | "blas1_ex" => n * 10.0,
        "blas2" | "blas2_tensile" => m * n * 4.0,
        _ => m * n * k,
    };
    // The listing cuts the parameters short, but the name has them all, with the size of a batch last.
    let batch = numbers(name).last().filter(|_| name.contains("batched"));
    let is_large = numbers(name).any(|number| number > 4e4);
    let left_out = ["known_bug", "stress", "multi_gpu", "HMM", "ostream"];
    work * batch.unwrap_or(1.0).max(1.0) <= 3e6
        && !is_large
        && !left_out.iter().any(|word| name.contains(word))
}

/// A product's name has its transpositions and then its sizes, as in `..._NT_129_128_64_...`.
fn is_light_for_hipblaslt(name: &str, parameters: &str) -> bool {
    if !name.contains("matmul_test") {
        return !parameters.contains("object") && numbers(parameters).all(|size| size < 200.0);
    }
    let is_transposition = |word: &&str| word.len() == 2 && word.chars().all(|c| "NTC".contains(c));
    let words = Vec::from_iter(name.split('_'));
    let after = words.rsplit(is_transposition).next().unwrap_or_default();
    let work: f64 = after.iter().take(3).copied().flat_map(numbers).product();
    // These go through every kernel that the library has.
    let tries_all = ["all_solutions", "AlgoIndex", "FindAllAlgo"];
    work <= 2.2e6 && !tries_all.iter().any(|word| name.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drawn_records_are_whole_and_follow_the_header() {
        let header = b"libBLAS\0....LIBblas\0";
        let file = tempfile::NamedTempFile::new().unwrap();
        let records = (0..50).flat_map(|index| [index; 4]);
        fs::write(&file, Vec::from_iter(header.iter().copied().chain(records))).unwrap();
        let drawn = draw_records(file.path(), 7, &mut fastrand::Rng::with_seed(1)).unwrap();
        let records = drawn.strip_prefix(header).unwrap();
        assert_eq!(records.len(), 28);
        assert!(records.chunks(4).all(|record| record == [record[0]; 4]));
        assert!(records.chunks(4).is_sorted_by(|a, b| a < b));
    }
}
