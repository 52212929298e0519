//! The other ROCm libraries, each by a sample of its own tests.

use super::gtest::GoogleTest;
use super::sample::numbers;
use super::stage::Stage;
use super::{App, blas, suite};
use crate::root::Root;

const fn library(
    name: &'static str,
    packages: &'static [&'static str],
    check: fn(&Stage) -> anyhow::Result<()>,
) -> App {
    App {
        name,
        root: Root::Rocm7,
        packages,
        is_quick: false,
        check,
    }
}

const CHIPS: [&str; 5] = ["gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"];

fn on_each_chip(stage: &Stage, chips: &[&str], what: &str, tests: &GoogleTest, count: usize) {
    for chip in chips {
        suite::check(stage, what, chip, tests, stage.size(count, count / 5));
    }
}

pub(super) const ROCFFT: App = library("rocfft", &["librocfft0-tests"], |stage| {
    let is_light = |_: &str, parameters: &str| {
        let size = parameters
            .split_once("isize: ")
            .and_then(|(_, rest)| numbers(rest).next());
        size.is_some_and(|size| size <= 20_000.0)
    };
    let tests = GoogleTest {
        // The seed picks some of the tests, which must be the same in the listing and in the run.
        arguments: vec!["--seed".into(), stage.options.seed.to_string().into()],
        listed: "*vs_fftw*",
        ..GoogleTest::new("/usr/libexec/rocm/librocfft0-tests/rocfft-test", is_light)
    };
    on_each_chip(stage, &CHIPS, "rocfft-test", &tests, 10);
    Ok(())
});

/// `POTRF` and the routines that use it have a race of rocSOLVER's own, in `potf2_simple`. Every wave reads a diagonal element
/// from LDS, and one work-item overwrites it with its square root, with no barrier between. Waves on hardware leave the previous
/// barrier together, which hides that. Under the hostile schedule, `checkin_lapack/POTRF.__float/12` and `/13` fail.
pub(super) const ROCSOLVER: App = library(
    "rocsolver",
    &["librocsolver0-tests", blas::CPU_BLAS],
    |stage| {
        let is_light = |_: &str, parameters: &str| numbers(parameters).all(|size| size <= 100.0);
        let tests = GoogleTest {
            listed: "checkin*",
            ..GoogleTest::new(
                "/usr/libexec/rocm/librocsolver0-tests/rocsolver-test",
                is_light,
            )
        };
        on_each_chip(stage, &CHIPS, "rocsolver-test", &tests, 100);
        Ok(())
    },
);

pub(super) const ROCWMMA: App = library("rocwmma", &["librocwmma-tests-validate"], |stage| {
    let program = "/usr/libexec/rocm/librocwmma-tests/gemm_PGR0_LB0_MP0_SB_NC-validate";
    // The listing leaves out the sizes. Tests go through seven of them in turn, and the first three are small.
    let is_light =
        |name: &str, _: &str| numbers(name).last().is_some_and(|index| index % 7.0 < 3.0);
    let tests = GoogleTest::new(program, is_light);
    // gfx1030 has no matrix instructions.
    let chips = Vec::from_iter(CHIPS.into_iter().filter(|&chip| chip != "gfx1030"));
    on_each_chip(stage, &chips, "its matrix products", &tests, 20);
    Ok(())
});

/// MIOpen compiles its kernels as it runs, with headers that its package does not depend on.
const MIOPEN_PACKAGES: &[&str] = &["libmiopen1-tests", "libstdc++-16-dev", "librocrand-dev"];

pub(super) const MIOPEN: App = library("miopen", MIOPEN_PACKAGES, |stage| {
    // The parameters give each tensor's sizes in braces. Those of some tests are only a dump of bytes.
    let is_light = |_: &str, parameters: &str| {
        let lists = parameters
            .split('{')
            .skip(1)
            .filter_map(|rest| rest.split('}').next());
        let tensors = lists.map(|sizes| numbers(sizes).product::<f64>());
        let largest = tensors.reduce(f64::max);
        largest.is_some_and(|size| size <= 20_000.0) && !parameters.contains("byte object")
    };
    let tests = GoogleTest {
        // Debian leaves out the sources of MIOpen's assembly kernels.
        variables: &[("MIOPEN_DEBUG_GCN_ASM_KERNELS", "0")],
        listed: "Smoke/GPU_*-*Asm*:*Wino*",
        ..GoogleTest::new("/usr/libexec/rocm/libmiopen1-tests/miopen_gtest", is_light)
    };
    on_each_chip(stage, &CHIPS, "miopen_gtest", &tests, 10);
    Ok(())
});

pub(super) const RCCL: App = library("rccl", &["librccl1-tests"], |stage| {
    let tests = GoogleTest {
        variables: &[
            ("NCCL_SOCKET_IFNAME", "lo"),
            ("NCCL_IB_DISABLE", "1"),
            ("UT_MIN_GPUS", "2"),
        ],
        listed: "All*:Broadcast.*:Gather.*:Reduce*:Scatter.*:SendRecv.*",
        ..GoogleTest::new("/usr/libexec/rocm/librccl1-tests/rccl-UnitTests", |_, _| {
            true
        })
    };
    suite::check(
        stage,
        "rccl-UnitTests",
        "gfx90a,gfx90a",
        &tests,
        stage.size(8, 2),
    );
    Ok(())
});
