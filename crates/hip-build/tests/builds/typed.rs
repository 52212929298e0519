//! The typed functions. Those of `sources/typed.hip` are checked in, so that these tests can call them.
//! `tests/tests/outside.rs`, at the workspace's root, tries the calls that must not compile.

use std::fs;

use hip_build::Build;
use hip_rt::{DeviceBuffer, LaunchConfig, Result};

use crate::{AMDS, Setup, USUAL, bf16, device, f16, set_up, source};

mod generated {
    // The tests build the bundle themselves.
    const BUNDLE: &[u8] = &[];
    include!("sources/typed.generated");
}
use generated::{Kernels, nn_Either, nn_Op, nn_Shape, nn_Speed, nn_Tight};

/// Builds the bundle, and checks that the functions are still those that are checked in.
fn build(setup: Setup) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let build = set_up(Build::new(source("typed.hip")), setup)
        .target("gfx90a")
        .target("gfx1100");
    let bundle = build
        .output(folder.path().join("typed.bundle"))
        .compile()
        .unwrap();
    let text = fs::read_to_string(bundle.with_added_extension("rs")).unwrap();
    let (_, text) = text
        .split_once("include_bytes!(\"typed.bundle\");\n\n")
        .unwrap();
    if text != include_str!("sources/typed.generated") {
        let new = concat!(env!("CARGO_TARGET_TMPDIR"), "/typed.generated");
        fs::write(new, text).unwrap();
        panic!("with {setup:?} the functions differ; if {new} is right, check it in");
    }
    fs::read(bundle).unwrap()
}

#[test]
#[ignore = "needs clang-22"]
fn every_kind_of_argument_reaches_its_kernel() -> Result<()> {
    let device = device("gfx90a");
    let kernels = Kernels::from_module(device.load_module(&build(USUAL[1]))?)?;
    let (on, one) = (&device.default_stream(), LaunchConfig::new(1, 1));
    let out = &mut on.zeros::<f64>(10)?;
    let check = |out: &DeviceBuffer<f64>, expected: &[f64]| {
        assert_eq!(on.download(out).unwrap()[..expected.len()], *expected);
    };
    let real = on.upload(&[2.5f32])?;
    // SAFETY: each kernel writes at most ten numbers, and reads what is uploaded for it.
    unsafe {
        kernels.numbers(
            on,
            one,
            &mut *out,
            true,
            -2,
            65535,
            -4,
            1 << 40,
            -6,
            7.5,
            8.25,
        )?;
        check(
            out,
            &[1.0, -2.0, 65535.0, -4.0, 1099511627776.0, -6.0, 7.5, 8.25],
        );

        let (half, pair, bytes) = (
            f16(0x3e00),
            [f16(0), f16(0xc000)],
            on.upload(&[[1, 2, 3], [4, 5, 6]])?,
        );
        let (four, three) = ([0.0, 0.0, 0.0, 4.0], [0.0, 0.0, 3.0, 0.0]);
        kernels.vectors(
            on,
            one,
            &mut *out,
            half,
            bf16(0x4040),
            pair,
            four,
            three,
            &bytes,
        )?;
        check(out, &[1.5, 3.0, -2.0, 4.0, 3.0, 5.0]);

        let (short, flag, rows) = (
            on.upload(&[-9i16])?,
            on.upload(&[1])?,
            on.upload(&[[1, 2], [3, 4]])?,
        );
        kernels.pointers(on, one, &mut *out, &short, None, &flag, &rows, &real, None)?;
        check(out, &[-9.0, 1.0, 1.0, 3.0, 2.5]);

        let sides = [[0.0; 3], [0.0, 0.0, 6.0]];
        let shape = nn_Shape::new(65, sides, true, nn_Op::r#match, real.address(), -300);
        let tight = on.upload(&[nn_Tight::default(), nn_Tight::new(1, 77)])?;
        let either = nn_Either {
            bytes_0: 513i32.to_le_bytes(),
        };
        kernels.nn_records(
            on,
            one,
            &mut *out,
            nn_Op::Add,
            nn_Speed::FAST,
            shape,
            &tight,
            either,
        )?;
        check(
            out,
            &[
                -2.0,
                2147483648.0,
                65.0,
                6.0,
                1.0,
                -1.0,
                2.5,
                -300.0,
                77.0,
                513.0,
            ],
        );

        kernels.nn_scale_float_neg4(on, one, &mut *out, 1.5)?;
        check(out, &[-6.0]);
        kernels.fill_f64_i32(on, one, &mut *out, 3)?;
        check(out, &[3.0]);
        kernels.fill_f64_f32(on, one, &mut *out, 3.0)?;
        check(out, &[-3.0]);
        kernels.r#move(on, one, &mut *out, 1, 2, 3, 4)?;
        check(out, &[1.0, 2.0, 3.0, 4.0]);
        kernels.load_(on, one)?;
        let absent = kernels.only_on_one(on, one).unwrap_err();
        assert!(absent.to_string().contains("only_on_one"), "{absent}");
    }
    Ok(())
}

#[test]
#[ignore = "needs clang-15, clang-19 and ROCm"]
fn on_demand_other_compilers_and_amds_headers_give_the_same_functions() {
    for setup in [crate::OTHERS[0], USUAL[0], AMDS[0]] {
        build(setup);
    }
}
