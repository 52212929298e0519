//! Memory that moves between processes and addresses, through the C interface.

use std::process::Command;

use system_tests::{Hip, MODELS, Program, Run, dist, finish, fixture, models_for};
use xtask::abi::Abi;

/// Two of one model, which reach each other's memory.
fn pair(model: &str, options: &str) -> Run {
    Run::on(&format!("{model},{model}")).options(&format!("pcie-peers,{options}"))
}

#[test]
fn handles_mappings_and_advice_have_their_effects() {
    let program = Program::c(&fixture("programs/shared_memory.c"))
        .link(dist().hip_library(Abi::HIP_7))
        .compile();
    for model in MODELS {
        let mut command = pair(model, "").command(&program);
        let outcome = finish(command.arg(fixture("kernels/probes.bundle"))).succeeded();
        assert_eq!(
            (&*outcome.stdout, &*outcome.stderr),
            ("done\n", ""),
            "{model}"
        );
    }
}

#[test]
fn a_peer_that_is_killed_leaves_no_wait_hanging_and_no_memory_held() {
    let program = Program::c(&fixture("programs/dying_peers.c"))
        .flag("-Wno-unused-function")
        .link(dist().hip_library(Abi::HIP_7))
        .compile();
    let waits = ["event", "event query", "stream", "stream query", "device"];
    for model in ["gfx90a", "gfx1100"] {
        for case in ["exporter", "importer"].into_iter().chain(waits) {
            let outcome = finish(Run::on(model).command(&program).arg(case)).succeeded();
            let output = (&*outcome.stdout, &*outcome.stderr);
            assert_eq!(output, ("done\n", ""), "{model}: {case}");
        }
    }
}

/// What the example prints for the same plate, worked out on the CPU.
fn checksum_of_plate() -> u32 {
    const WIDTH: usize = 128;
    const HEIGHT: usize = 96;
    let cells = || (1..=HEIGHT).flat_map(|y| (1..=WIDTH).map(move |x| (x, y)));
    let mut plate = vec![[0f32; WIDTH + 2]; HEIGHT + 2];
    cells().for_each(|(x, y)| plate[y][x] = (((x - 1) * 7 + (y - 1) * 13) % 101) as f32);
    for _ in 0..40 {
        let now = plate.clone();
        for (x, y) in cells() {
            plate[y][x] = (now[y][x - 1] + now[y][x + 1] + now[y - 1][x] + now[y + 1][x]) / 4.0;
        }
    }
    cells().fold(0, |sum, (x, y)| {
        sum.wrapping_mul(31).wrapping_add(plate[y][x].to_bits())
    })
}

#[test]
#[ignore = "needs clang-19, ROCm and Open MPI"]
fn the_halo_exchange_gives_one_answer_however_it_is_divided() {
    models_for("halo").into_iter().for_each(check_halo_exchange);
}

fn check_halo_exchange(model: &str) {
    let mpi_flags = |which| finish(Command::new("mpicc").arg(which)).succeeded().stdout;
    let source = fixture("../examples/halo_exchange/halo_exchange.hip");
    let mut program = Program::hip(&source, Hip::Six).targets(model);
    program = (mpi_flags("--showme:compile").split_whitespace()).fold(program, Program::flag);
    program = (mpi_flags("--showme:link").split_whitespace()).fold(program, Program::link);
    let (program, checksum) = (program.compile(), checksum_of_plate());

    for (ranks, options, argument, by_ipc) in [
        (1, "", None, 0),
        (2, "", None, 2),
        (2, "", Some("--no-ipc"), 0),
        (3, "hostile=1", None, 4),
    ] {
        let rank = pair(model, options).command(&program);
        let mut mpirun = Command::new("mpirun");
        mpirun.args("--allow-run-as-root --oversubscribe --bind-to none".split(' '));
        mpirun.args("--mca pml ob1 --mca btl self,vader -np".split(' '));
        mpirun.arg(ranks.to_string()).arg(rank.get_program());
        mpirun.args(rank.get_args()).args(argument);
        for (name, value) in rank.get_envs() {
            match value {
                Some(value) => mpirun.env(name, value),
                None => mpirun.env_remove(name),
            };
        }
        let outcome = finish(&mut mpirun).succeeded();
        let wanted = format!("ranks: {ranks}, halos by IPC: {by_ipc}, checksum: {checksum:08x}\n");
        assert_eq!(outcome.stdout, wanted, "{outcome}");
        assert!(!outcome.stderr.contains("kfd-sim:"), "{outcome}");
    }
}
