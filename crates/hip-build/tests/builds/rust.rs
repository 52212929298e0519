//! Kernels written in Rust.

use std::fs;

use hip_build::Build;
use hip_rt::{LaunchConfig, Result};

use crate::{again, assert_says, device, part, passes, source, toolchains};

#[test]
fn without_rust_src_the_error_says_how_to_get_it() {
    if part().is_none() {
        return drop(passes(
            again("child").env("RUST_SRC_PATH", "/no such folder"),
        ));
    }
    assert_says(
        Build::new(source("in_rust.rs")).to_bundle(),
        "rustup component add rust-src",
    );
}

#[test]
#[ignore = "needs rust-src"]
fn on_demand_kernels_in_rust_run_on_every_default_target() -> Result<()> {
    if part().is_none() {
        let library = toolchains().join("rust-src/lib/rustlib/src/rust/library");
        passes(again("child").env("RUST_SRC_PATH", library));
        return Ok(());
    }
    // `core` stays here between runs.
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("in-rust");
    let build = Build::new(source("in_rust.rs")).output(folder.join("good.bundle"));
    let bundle = fs::read(build.compile().unwrap()).unwrap();
    let functions = fs::read_to_string(folder.join("good.bundle.rs")).unwrap();
    let functions = Vec::from_iter(functions.split_whitespace()).join(" ");
    for expected in [
        "values: impl ::hip_rt::Pointer<f32>, count: usize, scale: impl ::hip_rt::Pointer<Scale>, finish: Finish, \
         total: impl ::hip_rt::PointerMut<f32>, blocks: impl ::hip_rt::PointerMut<u32>,",
        "pub struct Scale { pub by: f32, pub is_on: u8, pub bytes_5: [u8; 3], }",
        "pub const Root: Self = Self { value: 5 };",
    ] {
        assert!(functions.contains(expected), "{functions}");
    }
    for (chip, lanes) in [
        ("gfx90a", 64),
        ("gfx942", 64),
        ("gfx1030", 32),
        ("gfx1100", 32),
        ("gfx1201", 32),
    ] {
        run(&bundle, chip, lanes)?;
    }

    for (text, complaint) in [
        (
            "#[unsafe(no_mangle)] pub extern \"gpu-kernel\" fn k(_p: (u8, u32)) {}",
            "cannot take `_p` by value",
        ),
        ("pub fn k() {}", "has no kernel"),
        ("pub fn k() -> u8 { 1.0 }", "mismatched types"),
    ] {
        fs::write(folder.join("bad.rs"), text).unwrap();
        let bad = Build::new(folder.join("bad.rs")).output(folder.join("bad.bundle"));
        assert_says(bad.target("gfx90a").compile(), complaint);
    }
    assert_says(build.target("gfx9999").compile(), "does not know gfx9999");
    Ok(())
}

fn run(bundle: &[u8], chip: &str, lanes: u32) -> Result<()> {
    let device = device(chip);
    let (module, stream) = (device.load_module(bundle)?, device.default_stream());
    let squares = stream.upload(&Vec::from_iter((0..300).map(|n| (n * n) as f32)))?;
    let scale = stream.upload(&[2f32.to_bits(), 1])?;
    let (mut total, mut blocks) = (stream.zeros::<f32>(1)?, stream.zeros::<u32>(1)?);
    let mut config = LaunchConfig::new(3, 128);
    config.dynamic_lds = 128 * 4;
    let sum = module.function("sum")?;
    // SAFETY: the kernel stays within `count`.
    unsafe {
        stream.launch(
            &sum,
            config,
            &[&squares, &300usize, &scale, &5u8, &mut total, &mut blocks],
        )
    }?;
    assert_eq!(stream.download(&total)?, [299.0 * 300.0], "{chip}");
    assert_eq!(stream.download(&blocks)?, [9], "{chip}");

    let (wave, text) = (module.function("wave")?, stream.upload(b"abcdabcx")?);
    let (mut out, config) = (stream.zeros::<[u32; 4]>(64)?, LaunchConfig::new(1, 64));
    for (length, is_echo) in [(3usize, 1), (4, 0)] {
        // SAFETY: there is an element for each work-item.
        unsafe { stream.launch(&wave, config, &[&mut out, &text, &length]) }?;
        let expected = |own: u32| {
            [
                own / lanes * lanes + (own + 1) % lanes,
                lanes / 2,
                is_echo,
                (own % lanes).pow(2),
            ]
        };
        assert_eq!(
            stream.download(&out)?,
            Vec::from_iter((0..64).map(expected)),
            "{chip}"
        );
    }
    // SAFETY: the slice's own check stops it.
    unsafe { stream.launch(&wave, config, &[&mut out, &text, &9usize]) }?;
    assert!(stream.synchronize().is_err(), "a panic must trap on {chip}");
    Ok(())
}
