//! The linked libraries: what they export and need, and a C program running on them.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use system_tests::{Hip, Program, Run, barehip, dist, finish, fixture};
use xtask::abi::{ABIS, Abi, EXTENSION_NODE};

fn inspect(tool: &str, flags: &[&str], library: &Path) -> String {
    finish(
        Command::new(tool)
            .args(flags)
            .arg(library)
            .env("LC_ALL", "C"),
    )
    .succeeded()
    .stdout
}

/// The values of one tag of the dynamic section, such as `NEEDED`.
fn dynamic_entries(library: &Path, tag: &str) -> Vec<String> {
    let listing = inspect("readelf", &["--dynamic"], library);
    let lines = listing
        .lines()
        .filter(|line| line.contains(&format!("({tag})")));
    lines
        .map(|line| line.split(['[', ']']).nth(1).unwrap().into())
        .collect()
}

/// The defined symbols of one of nm's types: `T` for functions, as `name@@node`, or `A` for version nodes.
fn defined(library: &Path, kind: &str) -> BTreeSet<String> {
    let listing = inspect("nm", &["--dynamic", "--defined-only"], library);
    listing
        .lines()
        .filter_map(|line| Some(line.split_once(&format!(" {kind} "))?.1.into()))
        .collect()
}

fn table(abi: Abi) -> BTreeSet<String> {
    abi.symbols()
        .iter()
        .map(|(name, node)| format!("{name}@@{node}"))
        .collect()
}

fn module_launch(abi: Abi) -> std::path::PathBuf {
    Program::c(&fixture("programs/module_launch.c"))
        .link(dist().hip_library(abi))
        .compile()
}

#[test]
fn a_c_program_runs_a_kernel_through_each_abi() {
    let results: String = (0..192).map(|i| format!(" {}", i * i + 7)).collect();
    for abi in ABIS {
        for (gpus, count) in [("gfx90a", 1), ("gfx90a,gfx90a", 2)] {
            let mut command = Run::on(gpus).command(module_launch(abi));
            let outcome = finish(command.arg(fixture("kernels/squares.gfx90a.co"))).succeeded();
            assert_eq!(
                outcome.stdout,
                format!("HIP {}, {count} GPUs:{results}\n", abi.major)
            );
            assert_eq!(outcome.stderr, "");
        }
    }
}

#[test]
fn without_a_gpu_there_is_no_device() {
    if Path::new("/dev/kfd").exists() {
        return eprintln!("this machine has AMD's driver, so its absence cannot be tested");
    }
    for abi in ABIS {
        let mut command = barehip();
        command
            .arg("run")
            .arg(module_launch(abi))
            .arg(fixture("kernels/squares.gfx90a.co"));
        // Only the preloaded model reads this. It must not conjure a GPU.
        command.env("KFD_SIM_GPUS", "gfx90a");
        let outcome = finish(&mut command);
        assert_eq!(
            outcome.stdout, "hipGetDeviceCount(&count): hipErrorNoDevice\n",
            "{outcome}"
        );
        assert_eq!(outcome.status.code(), Some(100));
    }
}

#[test]
fn each_library_has_amds_soname_and_needs_only_the_c_runtime() {
    for abi in ABIS {
        let library = dist().hip_library(abi);
        assert_eq!(
            dynamic_entries(&library, "SONAME"),
            [format!("libamdhip64.so.{}", abi.major)]
        );
        for needed in dynamic_entries(&library, "NEEDED") {
            let c_runtime = [
                "libc.so",
                "libm.so",
                "ld-linux",
                "libpthread.so",
                "libdl.so",
                "librt.so",
            ];
            assert!(
                c_runtime.iter().any(|name| needed.starts_with(name)),
                "{needed}"
            );
        }
        assert!(inspect("readelf", &["--dynamic"], &library).contains("NODELETE"));
        assert!(!inspect("readelf", &["--sections"], &library).contains(".debug_info"));
    }
    assert_eq!(
        dist().lib().join("libamdhip64.so").read_link().unwrap(),
        Path::new("libamdhip64.so.6")
    );
}

#[test]
fn each_library_has_every_version_node_and_exports_nothing_stray() {
    let five = "hip_4.2 hip_4.3 hip_4.4 hip_4.5 hip_5.0 hip_5.1 hip_5.2 hip_5.3 hip_5.5 hip_5.6";
    for (abi, nodes) in [
        (Abi::HIP_5, five.into()),
        (
            Abi::HIP_6,
            format!("{five} hip_6.0 hip_6.1 hip_6.2 hip_6.4"),
        ),
        (
            Abi::HIP_7,
            format!(
                "{five} hip_6.0 hip_6.1 hip_6.2 hip_6.4 hip_6.5 hip_7.1 hip_7.2 hip_profiler_ext hip_7.14"
            ),
        ),
    ] {
        let library = dist().hip_library(abi);
        assert_eq!(
            defined(&library, "A"),
            nodes
                .split(' ')
                .chain([EXTENSION_NODE])
                .map(String::from)
                .collect()
        );

        let functions = defined(&library, "T");
        assert!(functions.contains("__hipRegisterFatBinary@@hip_4.2"));
        assert_eq!(
            functions.contains("hipGetDevicePropertiesR0600@@hip_6.0"),
            abi.major >= 6
        );
        assert_eq!(functions, table(abi));
    }
}

#[test]
fn the_software_gpu_is_not_in_the_hip_libraries() {
    let holds = |library: &Path, text: &str| {
        let bytes = std::fs::read(library).unwrap();
        String::from_utf8_lossy(&bytes).contains(text)
    };
    // As the symbol table spells the two crates. The first assertion shows that the search can find them.
    for marker in ["kfd_sim", "amdgpu_emu"] {
        assert!(holds(&dist().software_gpu(), marker), "{marker}");
        for abi in ABIS {
            assert!(!holds(&dist().hip_library(abi), marker), "{marker}");
        }
    }
}

#[test]
fn the_hsa_library_has_amds_soname_and_node_and_exports_none_of_hip() {
    let library = dist().hsa_library();
    assert_eq!(
        dynamic_entries(&library, "SONAME"),
        ["libhsa-runtime64.so.1"]
    );
    let hips = dynamic_entries(&dist().hip_library(Abi::HIP_7), "NEEDED");
    assert_eq!(dynamic_entries(&library, "NEEDED"), hips);
    assert!(inspect("readelf", &["--dynamic"], &library).contains("NODELETE"));
    assert_eq!(
        defined(&library, "A"),
        ["ROCR_1", EXTENSION_NODE].map(String::from).into()
    );
    let table = xtask::hsa::functions().map(|name| format!("{name}@@ROCR_1"));
    assert_eq!(defined(&library, "T"), table.collect());
}

#[test]
#[ignore = "needs each release of ROCm"]
fn the_hsa_library_exports_all_that_amds_do() {
    for hip in [Hip::Five, Hip::Six, Hip::Seven] {
        let amds = hip.amd_lib().join(xtask::hsa::SONAME);
        for kind in ["T", "B"] {
            let missing = &defined(&amds, kind) - &defined(&dist().hsa_library(), kind);
            assert_eq!(missing, BTreeSet::new(), "{hip:?}");
        }
    }
}

#[test]
#[ignore = "needs each release of ROCm"]
fn the_version_table_agrees_with_amds_libraries() {
    let [five, six, seven] = [Hip::Five, Hip::Six, Hip::Seven]
        .map(|hip| &defined(&hip.amd_library(), "T") | &defined(&hip.amd_library(), "W"));
    assert_eq!(&six - &table(Abi::HIP_6), BTreeSet::new());
    assert_eq!(&seven - &table(Abi::HIP_7), BTreeSet::new());
    // Ours also serves HIP 5.3 to 5.7, whose additions Debian's 5.2 lacks and 6.3 still has.
    let ours = table(Abi::HIP_5);
    assert_eq!(&five - &ours, BTreeSet::new());
    let extra = &(&ours - &five) - &six;
    assert!(
        extra.iter().all(|name| name.ends_with(EXTENSION_NODE)),
        "{extra:?}"
    );
}
