//! The loader beside LLVM's own tools, on our images and on a real library.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use amdgpu_loader::{
    ArgumentKind, CodeObject, HostAllocator, Kernel, Processor, bundles, fat_binary_section, select,
};

use crate::support::*;

const ROCRAND: &str = "/usr/lib/x86_64-linux-gnu/librocrand.so";

/// Runs a tool in a folder where `input` is the file `in`. Gives what it wrote to `out`, if it
/// did, else what it printed.
fn run(command: &str, input: &[u8]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in"), input).unwrap();
    let mut words = command.split(' ');
    let mut tool = Command::new(words.next().unwrap());
    let output = tool.args(words).current_dir(&folder).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {command}: {error}"));
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command}: {errors}");
    fs::read(folder.path().join("out")).unwrap_or(output.stdout)
}

fn text(command: &str, input: &[u8]) -> String {
    String::from_utf8(run(command, input)).unwrap()
}

#[test]
#[ignore = "needs clang-19"]
fn what_clang_makes_on_the_way_is_refused_by_name() {
    use amdgpu_loader::Unsupported::*;
    const AMD: &str = "--target=amdgcn-amd-amdhsa -mcpu=gfx90a";
    for (target, flags, kind) in [
        (AMD, "-c", UnlinkedObject),
        (AMD, "-c -emit-llvm", LlvmBitcode),
        (AMD, "-S -emit-llvm", LlvmBitcode),
        (AMD, "-S", AssemblyText),
        ("--target=nvptx64-nvidia-cuda -march=sm_80", "-S", Ptx),
        ("--target=x86_64-linux-gnu", "-c", HostElf),
        ("--target=i386-linux-gnu", "-c", HostElf),
    ] {
        let command = format!("clang-19 {target} {flags} -nogpulib -xc in -o out");
        let made = run(&command, b"void nothing(void) {}");
        assert_eq!(select(&made, &gfx90a()), Err(kind.into()), "{command}");
    }
}

/// Each kernel's `key: value` lines in llvm-readelf's YAML, by the kernel's name.
fn metadata_lines(elf: &[u8]) -> BTreeMap<String, Vec<String>> {
    let yaml = text("llvm-readelf-19 --notes in", elf);
    let kernel = |block: &str| {
        let name = block
            .lines()
            .find_map(|line| line.strip_prefix("    .name:"))?;
        let pairs = block.lines().filter_map(|line| line.split_once(':'));
        let lines =
            pairs.map(|(key, value)| format!("{}: {}", key.trim_matches([' ', '-']), value.trim()));
        Some((name.trim().to_owned(), lines.collect()))
    };
    yaml.split("\n  - .")
        .skip(1)
        .filter_map(|block| kernel(&format!(".{block}")))
        .collect()
}

fn check_kernel(kernel: &Kernel, theirs: &[String]) {
    let values = |key: &str| -> Vec<&str> {
        let lines = theirs.iter();
        lines
            .filter_map(|line| line.strip_prefix(key)?.strip_prefix(": "))
            .collect()
    };
    for (key, ours) in [
        (".kernarg_segment_size", kernel.kernarg_size),
        (".kernarg_segment_align", kernel.kernarg_alignment),
        (".group_segment_fixed_size", kernel.descriptor.lds_size),
        (
            ".private_segment_fixed_size",
            kernel.descriptor.private_size,
        ),
        (".wavefront_size", kernel.wave_size),
        (".sgpr_count", kernel.sgpr_count),
        (".vgpr_count", kernel.vgpr_count),
        (".agpr_count", kernel.agpr_count),
        (".sgpr_spill_count", kernel.sgpr_spill_count),
        (".vgpr_spill_count", kernel.vgpr_spill_count),
        (".max_flat_workgroup_size", kernel.max_workgroup_size),
    ] {
        let theirs = values(key).first().map_or(0, |v| v.parse().unwrap());
        assert_eq!(ours, theirs, "{key} of {}", kernel.name);
    }
    let arguments = || kernel.arguments.iter();
    assert_eq!(
        values(".offset"),
        arguments()
            .map(|a| a.offset.to_string())
            .collect::<Vec<_>>()
    );
    assert_eq!(
        values(".size"),
        arguments().map(|a| a.size.to_string()).collect::<Vec<_>>()
    );
    for (argument, kind) in arguments().zip(values(".value_kind")) {
        match argument.kind {
            ArgumentKind::Hidden(hidden) => assert_eq!(hidden.name(), kind),
            other => assert_eq!(format!("{other:?}").to_lowercase(), kind.replace('_', "")),
        }
    }
}

/// Compares all kernels and symbols, and returns the number of kernels.
fn check_against_readelf(elf: &[u8]) -> usize {
    let object = CodeObject::parse(elf).unwrap();
    let theirs = metadata_lines(elf);
    assert!(object.kernels().iter().map(|k| &k.name).eq(theirs.keys()));

    let (mut objects, mut functions) = (BTreeMap::new(), BTreeMap::new());
    let symbols = text("llvm-readelf-19 --dyn-syms in", elf);
    for line in symbols.lines() {
        if let [_, value, size, kind @ ("OBJECT" | "FUNC"), _, _, _, name] =
            line.split_whitespace().collect::<Vec<_>>()[..]
        {
            let table = if kind == "FUNC" {
                &mut functions
            } else {
                &mut objects
            };
            table.insert(
                name,
                (
                    u64::from_str_radix(value, 16).unwrap(),
                    size.parse().unwrap(),
                ),
            );
        }
    }
    for kernel in object.kernels() {
        check_kernel(kernel, &theirs[&kernel.name]);
        assert_eq!(
            objects.remove(&*kernel.symbol),
            Some((kernel.descriptor_offset, 64))
        );
        let entry = kernel
            .descriptor_offset
            .wrapping_add_signed(kernel.descriptor.entry_offset);
        assert_eq!(entry, functions[&*kernel.name].0);
    }
    let variables = object
        .variables()
        .iter()
        .map(|v| (&*v.name, (v.offset, v.size)));
    assert_eq!(variables.collect::<BTreeMap<_, _>>(), objects);
    theirs.len()
}

fn unbundle(image: &[u8], id: &str) -> Vec<u8> {
    let flags = "--unbundle --type=o --input=in --output=out";
    run(
        &format!("clang-offload-bundler-19 {flags} --targets={id}"),
        image,
    )
}

#[test]
#[ignore = "needs llvm-19"]
fn our_code_objects_read_as_llvm_readelf_reads_them() {
    assert_eq!(CODE_OBJECTS.map(check_against_readelf), [3, 3, 3, 3, 4, 0]);
}

#[test]
#[ignore = "needs llvm-19 and lld-19"]
fn descriptor_fields_are_those_given_to_the_assembler() {
    let source = "
        .text
        .p2align 8
        k: s_endpgm
        .rodata
        .p2align 6
        .globl k
        .amdhsa_kernel k
          .amdhsa_next_free_vgpr 24
          .amdhsa_next_free_sgpr 16
          .amdhsa_accum_offset 12
          .amdhsa_group_segment_fixed_size 512
          .amdhsa_kernarg_size 64
          .amdhsa_user_sgpr_kernarg_segment_ptr 1
          .amdhsa_user_sgpr_kernarg_preload_length 3
          .amdhsa_user_sgpr_kernarg_preload_offset 5
        .end_amdhsa_kernel
        .amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {.name: k, .symbol: k.kd, .kernarg_segment_size: 64, .kernarg_segment_align: 8,
     .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .wavefront_size: 64,
     .sgpr_count: 16, .vgpr_count: 24, .max_flat_workgroup_size: 64}
.end_amdgpu_metadata
    ";
    let elf = run("ld.lld-19 -shared in -o out", &assemble("gfx942", source));
    let object = CodeObject::parse(&elf).unwrap();
    let kernel = object.kernel("k").unwrap();
    let descriptor = kernel.descriptor;
    assert_eq!(
        (
            descriptor.kernarg_preload_length,
            descriptor.kernarg_preload_offset
        ),
        (3, 5)
    );
    assert_eq!(descriptor.rsrc1 & 0x3f, 24 / 8 - 1);
    assert_eq!(descriptor.rsrc2 >> 1 & 0x1f, 2 + 3);
    assert_eq!(descriptor.rsrc3, 12 / 4 - 1);
    assert_eq!(descriptor.code_properties, 1 << 3);
    assert_eq!(kernel.lds_size, 512, "the metadata claims too little");
}

fn assemble(processor: &str, source: &str) -> Vec<u8> {
    let flags = "-triple=amdgcn-amd-amdhsa --amdhsa-code-object-version=6 -filetype=obj";
    run(
        &format!("llvm-mc-19 {flags} -mcpu={processor} in -o out"),
        source.as_bytes(),
    )
}

#[test]
#[ignore = "needs llvm-19"]
fn the_processor_table_agrees_with_llvm() {
    let newer_than_llvm_19 = ["gfx950", "gfx1153", "gfx1154", "gfx9-4-generic"];
    for processor in Processor::all().filter(|p| !newer_than_llvm_19.contains(&p.name())) {
        let flags = &assemble(processor.name(), "")[48..52];
        let image = patched(V6, 48, flags);
        assert_eq!(
            CodeObject::parse(&image).unwrap().target().processor(),
            processor
        );
        let supported = (flags[1] & 3 != 0, flags[1] & 12 != 0);
        assert_eq!(
            (processor.supports_xnack(), processor.supports_sramecc()),
            supported,
            "{processor}"
        );
    }
}

#[test]
#[ignore = "needs clang-tools-19"]
fn entries_are_those_that_clang_offload_bundler_extracts() {
    let plain = bundle(&[("host-x86_64-unknown-linux-gnu-", &[]), (GFX90A_ID, V5)]);
    let built = all_compressions(&plain).into_iter().map(|(_, image)| image);
    // LLVM 19 knows the compressed header up to version 2.
    let built = built.filter(|image| image[4] <= 2);
    for image in built.chain([BUNDLE.to_vec(), ZSTD_BUNDLE.to_vec()]) {
        let bundle = bundles(&image).next().unwrap().unwrap();
        let listed = text(
            "clang-offload-bundler-19 --list --type=o --input=in",
            &image,
        );
        assert_eq!(listed.lines().count(), bundle.entries().len());
        for (id, bytes) in contents(&bundle).iter().filter(|it| it.0.contains("--gfx")) {
            assert!(listed.lines().any(|listed| listed == id));
            assert!(*bytes == unbundle(&image, id), "{id}");
        }
    }
}

#[test]
#[ignore = "needs llvm-19, clang-tools-19 and librocrand-dev"]
fn every_code_object_of_rocrand_loads() {
    let library = fs::read(ROCRAND).expect("install librocrand-dev");
    let section = fat_binary_section(&library).unwrap().unwrap();
    assert!(section == run("llvm-objcopy-19 -O binary -j .hip_fatbin in out", &library));
    let selected = select(section, &gfx90a()).unwrap();
    assert!(selected == unbundle(section, "hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-"));

    let mut kernels = 0;
    for bundle in bundles(section).map(Result::unwrap) {
        let check = |entry: amdgpu_loader::Entry, bytes: &[u8]| {
            let object = CodeObject::parse(bytes).unwrap();
            assert_eq!(Some(object.target()), entry.target());
            assert_eq!(strict_size(bytes), Ok(bytes.len()));
            object.load(&mut HostAllocator, |_| None).unwrap();
            kernels += check_against_readelf(bytes);
        };
        (bundle.read_entries(|entry| entry.target_id().is_some(), check)).unwrap();
    }
    assert_eq!(kernels, 7 * 80);
}
