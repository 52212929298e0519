//! Graphs as PM4.

use std::process::Command;
use std::sync::mpsc;

use hip_rt::GraphForm::{Aql, Pm4};
use hip_rt::StreamKind::NonBlocking;
use hip_rt::raw::{Action, Memcpy, Memset};
use hip_rt::{Arg, ErrorKind, Executable, Function, Graph, LaunchConfig, Stream, Work};
use kfd_sim::{Config, Counters};

use crate::graphs::replay;
use crate::{DEADLINE, GPU_VARIABLE, Rig, assert_fails, assert_finishes, counting, folded, gpus};

const CHIPS: [&str; 4] = ["gfx1030", "gfx1100", "gfx1151", "gfx1201"];

fn strict(chip: &str, more: &str) -> Config {
    let options = format!("strict-ring,strict-flush,evict,{more}");
    gpus(chip).options(&options).unwrap()
}

fn each_chip() -> impl Iterator<Item = Rig> {
    let rig = |(seed, chip)| Rig::new(strict(chip, "").hostile(seed));
    (1..).zip(CHIPS).map(rig)
}

fn one(function: &Function, arguments: &[&dyn Arg]) -> Work {
    Work::kernel(function, LaunchConfig::new(1, 1), arguments).unwrap()
}

impl Rig {
    fn in_turn(&self, all: impl IntoIterator<Item = Work>) -> Graph {
        let (graph, mut last) = (Graph::new(&self.device), None);
        for work in all {
            last = Some(graph.add(work, last.as_slice()).unwrap());
        }
        graph
    }

    /// Replays in the null stream, and gives the growth of what `pick` counts.
    fn cost<const N: usize>(
        &self,
        executable: &Executable,
        pick: impl Fn(Counters) -> [u64; N],
    ) -> [u64; N] {
        self.null.synchronize().unwrap();
        let before = pick(self.gpu.counters());
        replay(&self.null, executable).unwrap();
        self.null.synchronize().unwrap();
        let after = pick(self.gpu.counters());
        std::array::from_fn(|at| after[at] - before[at])
    }

    /// How many dispatches of a replay were PM4, and how many there were.
    fn share(&self, executable: &Executable) -> [u64; 2] {
        self.cost(executable, |it| [it.pm4_dispatches, it.dispatches])
    }

    fn kernel_of(&self, image: &[u8], name: &str) -> Function {
        let module = self.device.load_module(image).unwrap();
        module.function(name).unwrap()
    }
}

/// Runs the tests of graphs again, in a process whose default form is PM4.
fn graph_tests_pass(chip: &str, seed: usize) {
    let mut tests = Command::new(std::env::current_exe().unwrap());
    tests.arg("graphs::").env("BAREHIP_GRAPH_PM4", "1");
    tests.env(GPU_VARIABLE, chip);
    let output = (tests.env("KFD_SIM_OPTIONS", format!("hostile={seed}"))).output();
    let text = String::from_utf8(output.unwrap().stdout).unwrap();
    let has_passed = text.contains("test result: ok") && !text.contains(" 0 passed");
    assert!(has_passed, "{chip}: {text}");
}

#[test]
#[ignore = "slow"]
fn every_graph_test_passes() {
    graph_tests_pass("gfx1100", 1);
}

#[test]
#[ignore = "slow"]
fn on_demand_every_graph_test_passes_on_each_chip() {
    (2..)
        .zip(CHIPS)
        .for_each(|(seed, chip)| graph_tests_pass(chip, seed));
}

#[test]
fn a_replay_is_one_packet_whatever_the_length_and_a_kernel_is_four_commands() {
    let rig = Rig::new(strict("gfx1100", "no-execute"));
    let state = rig.device.allocate(1).unwrap();
    let [short, long] = [200, 2000].map(|length| {
        let executable = rig.chain(&state, 0..length).instantiate_as(Pm4).unwrap();
        rig.share(&executable);
        let allocations = counting::ALLOCATIONS.get();
        replay(&rig.null, &executable).unwrap();
        assert_eq!(counting::ALLOCATIONS.get(), allocations);
        assert_eq!(executable.fallbacks(), [""; 0]);
        rig.cost(&executable, |it| {
            let (waits, actions) = (it.pm4_waits, it.pm4_cache_actions);
            [
                it.packets,
                it.pm4_dispatches,
                waits,
                actions,
                it.pm4_commands,
            ]
        })
    });
    // The second packet is the wait's.
    assert_eq!(short[..4], [2, 200, 201, 200]);
    let more = [0, 1, 2, 3, 4].map(|at| long[at] - short[at]);
    assert_eq!(more, [0, 1800, 1800, 1800, 4 * 1800]);
}

#[test]
fn kernels_of_every_shape_and_copies_and_fills_are_pm4() {
    const WAVE64: &[u8] = include_bytes!("kernels/generations.wave64.bundle");
    const SHAPES: &[u8] = include_bytes!("kernels/shapes.bundle");
    for chip in ["gfx1030", "gfx1100", "gfx1201"] {
        let rig = Rig::new(strict(chip, "hostile=5"));
        let out = rig.null.upload(&[9u32; 4]).unwrap();
        let values = rig.null.upload(&Vec::from_iter(0..128u32)).unwrap();
        let (census, lds) = (rig.kernel_of(SHAPES, "census"), rig.kernel("last_lds_word"));
        let partial = LaunchConfig::covering((9, 7, 1), (8, 4, 2));
        let large = LaunchConfig::new(1, 1).with_dynamic_lds(40_004);
        let mirror = |image| {
            let (mirror, config) = (rig.kernel_of(image, "mirror"), LaunchConfig::new(2, 64));
            Work::kernel(&mirror, config, &[&values]).unwrap()
        };
        let graph = rig.in_turn([
            Memset::of(&out, 0).into(),
            Work::kernel(&census, partial, &[&out]).unwrap(),
            Work::kernel(&lds, large, &[&(out.address() + 8), &40_004u32]).unwrap(),
            mirror(WAVE64),
            Memcpy::linear(out.address() + 12, values.address() + 4 * 64, 4).into(),
            mirror(crate::generations::KERNELS),
        ]);
        let executable = graph.instantiate_as(Pm4).unwrap();
        // The first replay makes the queue take scratch memory.
        for share in [[4, 6], [6, 6]] {
            assert_eq!(rig.share(&executable), share, "{chip}");
            let wanted = [63, (64 + 1) * (16 + 9), 35, 127];
            assert_eq!(rig.null.download(&out).unwrap(), wanted, "{chip}");
            assert!(rig.null.download(&values).unwrap().into_iter().eq(0..128));
        }
    }
}

#[test]
fn a_kernel_finds_its_packet_and_its_queue_after_any_change() {
    for rig in each_chip() {
        let inputs = rig.kernel_of(include_bytes!("kernels/inputs.bundle"), "inputs");
        let out = rig.device.allocate::<u32>(9).unwrap();
        let work = |blocks: u32| {
            let config = LaunchConfig::new((blocks, 1, 1), (1, 1, 1)).with_dynamic_lds(8);
            Work::kernel(&inputs, config, &[&out]).unwrap()
        };
        let graph = rig.in_turn([work(1)]);
        let executable = graph.instantiate_as(Pm4).unwrap();
        let wanted = |blocks| [0x1_0001, 1, blocks, 1, 1, 0, 8, 1, 16_384];
        assert_eq!(rig.share(&executable), [1, 1]);
        assert_eq!(rig.null.download(&out).unwrap(), wanted(1));

        // The arguments move, and the replay is on another queue.
        let (gate, other) = (rig.gate(&rig.null), rig.device.create_stream(NonBlocking));
        replay(&rig.null, &executable).unwrap();
        executable.set_work(graph.nodes()[0], work(3)).unwrap();
        replay(&other, &executable).unwrap();
        drop(gate);
        assert_eq!(other.download(&out).unwrap(), wanted(3));
    }
}

#[test]
fn scratch_memory_is_the_queues_however_other_kernels_change_that() {
    // `private_sum` of suite.hip.
    let sums = |words: u32| Vec::from_iter((0..64).map(|seed| 16 * seed + words / 16 * 120));
    for rig in each_chip() {
        let [own, others] = [(); 2].map(|()| rig.device.allocate::<u32>(64).unwrap());
        let config = LaunchConfig::new(1, 64);
        let launch = |function| crate::launch(&rig.null, function, config, &[&others]).unwrap();
        let small = rig.kernel_of(crate::generations::KERNELS, "mirror");
        let (medium, large) = (rig.kernel("private_64"), rig.kernel("private_4096"));
        let graph = rig.in_turn([
            Memset::of(&own, 0).into(),
            Work::kernel(&medium, config, &[&own]).unwrap(),
        ]);
        let executable = graph.instantiate_as(Pm4).unwrap();
        let check = |as_pm4: u64| {
            assert_eq!(rig.share(&executable), [as_pm4, 2]);
            assert_eq!(executable.fallbacks().len() as u64, 2 - as_pm4);
            assert_eq!(rig.null.download(&own).unwrap(), sums(64));
        };
        // Too little, enough, given up for a loan, and back.
        launch(&small);
        check(1);
        assert!(executable.fallbacks()[0].contains("\"private_64\" goes as AQL: it needs scratch"));
        check(2);
        launch(&large);
        check(1);
        check(2);

        // The same, with the GPU far behind the host.
        let gate = rig.gate(&rig.null);
        for other in [&medium, &large, &medium] {
            replay(&rig.null, &executable).unwrap();
            launch(other);
        }
        replay(&rig.null, &executable).unwrap();
        drop(gate);
        assert_eq!(rig.null.download(&own).unwrap(), sums(64));
        assert_eq!(rig.null.download(&others).unwrap(), sums(64));
    }
}

#[test]
fn a_graph_in_layers_is_one_buffer_that_waits_only_between_them() {
    for rig in each_chip() {
        let cells = rig.null.upload(&[0u32; 12]).unwrap();
        let fold = |cell: u64, value| rig.work("fold", cells.address() + 4 * cell, value);
        let (graph, mut before) = (Graph::new(&rig.device), Vec::new());
        for (width, value) in [(12, 1), (1, 2), (3, 3), (2, 4)] {
            let layer = (0..width).map(|cell| graph.add(fold(cell, value), &before).unwrap());
            before = layer.collect();
            if width == 3 {
                before = vec![graph.add(Action::Empty, &before).unwrap()];
            }
        }
        let executable = graph.instantiate_as(Pm4).unwrap();
        // The first kernel after a load brings a cache action of its own.
        rig.run(&rig.null, "bounded", &[]);
        let costs = |it: Counters| [it.pm4_dispatches, it.pm4_waits, it.pm4_cache_actions];
        assert_eq!(rig.cost(&executable, costs), [18, 5, 4]);
        let wanted = [&[1, 2, 3, 4][..], &[1, 3, 4], &[1, 3], &[1]];
        let wanted = wanted.map(|values| folded(values.iter().copied()));
        assert_eq!(rig.null.download(&cells).unwrap()[..4], wanted);
    }
}

#[test]
fn kernels_of_one_layer_may_wait_for_each_other() {
    let rig = Rig::new(strict("gfx1100", "hostile=2"));
    let open = rig.kernel_of(include_bytes!("kernels/shapes.bundle"), "open_gate");
    let mut words = rig.device.allocate_pinned::<u32>(2).unwrap();
    let (flag, out) = (
        words.as_ptr().addr() as u64,
        words.as_ptr().addr() as u64 + 4,
    );
    // One that needs scratch memory may go as a packet, and so has a branch of its own.
    let waiters = [
        one(&rig.kernel("gate"), &[&flag]),
        one(&rig.kernel("private_gate"), &[&flag, &out]),
    ];
    for waiter in waiters {
        let graph = rig.in_turn([waiter]);
        graph.add(one(&open, &[&flag]), &[]).unwrap();
        words.fill(0);
        replay(&rig.null, &graph.instantiate_as(Pm4).unwrap()).unwrap();
        assert_finishes(&rig.null);
    }
}

#[test]
fn a_node_can_become_a_kernel_whose_code_lies_where_another_ran() {
    for rig in each_chip() {
        let state = rig.null.upload(&[0u32]).unwrap();
        let graph = rig.chain(&state, [1]);
        let executable = graph.instantiate_as(Pm4).unwrap();
        let stores = || rig.kernel_of(crate::faults::KERNELS, "stores");
        let folds = || rig.kernel_of(crate::suite(&rig.device), "fold");
        for value in 1..=2u32 {
            let config = LaunchConfig::new(2, 128);
            crate::launch(&rig.null, &stores(), config, &[&state]).unwrap();
            rig.null.synchronize().unwrap();
            let work = one(&folds(), &[&state, &value]);
            executable.set_work(graph.nodes()[0], work).unwrap();
            assert_eq!(rig.share(&executable), [1, 1]);
            assert_eq!(rig.null.download(&state).unwrap(), [folded([7, value])]);
        }
    }
}

#[test]
fn a_fault_names_the_kernel_that_ran_and_no_other() {
    for mut rig in each_chip() {
        rig.expects_diagnostics = true;
        let module = rig.device.load_module(crate::faults::KERNELS).unwrap();
        let state = rig.null.upload(&[0u32; 2]).unwrap();
        let graph_with = |name, address: u64| {
            let (kernel, config) = (module.function(name).unwrap(), LaunchConfig::new(2, 128));
            let culprit = Work::kernel(&kernel, config, &[&address]).unwrap();
            let store = rig.work("store", state.address(), 1);
            let graph = rig.in_turn([store, culprit, rig.fold(&state, 2)]);
            graph.instantiate_as(Pm4).unwrap()
        };
        let sound = graph_with("debug_trap", state.address() + 4);
        for (name, address, kind) in [
            ("aborts_in_one_wave", 0, ErrorKind::LaunchFailure),
            ("illegal_instruction", 0, ErrorKind::LaunchFailure),
            (
                "stores",
                crate::faults::WILD_ADDRESS,
                ErrorKind::IllegalAddress,
            ),
        ] {
            assert_eq!(rig.share(&sound), [3, 3]);
            assert_eq!(rig.null.download(&state).unwrap(), [folded([1, 2]), 42]);
            let outcome = replay(&rig.null, &graph_with(name, address));
            let named = format!("kernels in flight: {name:?}; ");
            assert_fails(
                outcome.and_then(|()| rig.null.synchronize()),
                kind,
                &[&named],
            );
            assert_eq!(rig.device.reset().is_ok(), kind == ErrorKind::LaunchFailure);
        }
    }
}

#[test]
fn a_fault_names_every_kernel_of_a_wide_layer_and_none_of_the_layer_before() {
    let mut rig = Rig::new(strict("gfx1100", ""));
    rig.expects_diagnostics = true;
    let cells = rig.null.upload(&[0u32; 20]).unwrap();
    // Each module has kernels of its own.
    let modules = [(); 20].map(|()| rig.device.load_module(crate::suite(&rig.device)).unwrap());
    let (graph, mut before) = (Graph::new(&rig.device), Vec::new());
    for (name, width) in [("fold", 20), ("store", 11)] {
        let add = |at: usize| {
            let (kernel, cell) = (modules[at].function(name), cells.address() + 4 * at as u64);
            let work = one(&kernel.unwrap(), &[&cell, &1u32]);
            graph.add(work, &before).unwrap()
        };
        let layer = Vec::from_iter((0..width).map(add));
        if name == "store" {
            let culprit = rig.kernel_of(crate::faults::KERNELS, "illegal_instruction");
            let work = Work::kernel(&culprit, LaunchConfig::new(2, 128), &[&0u64]);
            graph.add(work.unwrap(), &before).unwrap();
        }
        before = layer;
    }
    let outcome = replay(&rig.null, &graph.instantiate_as(Pm4).unwrap());
    let error = outcome.and_then(|()| rig.null.synchronize()).unwrap_err();
    let text = error.to_string();
    let names = [
        "\"illegal_instruction\"",
        "\"store\"",
        "\"fold\"",
        "and more",
    ];
    let counts = names.map(|it| text.matches(it).count());
    assert_eq!(counts, [1, 11, 0, 0], "{text}");
}

/// Fails if `work` waits for what it gives to `stream`.
fn while_held(stream: &Stream, work: impl FnOnce()) {
    let (open, opened) = mpsc::channel();
    let hold = move |_| _ = opened.recv_timeout(DEADLINE);
    stream.run_on_host(hold).unwrap();
    work();
    open.send(()).expect("the host waited for the GPU");
}

/// A ring holds four replays of so many kernels.
const QUARTER_RING: u32 = 4096;

#[test]
fn updates_run_as_far_ahead_of_the_gpu_as_with_aql_and_no_further() {
    let rig = Rig::new(strict("gfx1100", "no-execute"));
    let state = rig.device.allocate(1).unwrap();
    let graph = rig.chain(&state, 0..QUARTER_RING);
    let (executable, node) = (graph.instantiate_as(Pm4).unwrap(), graph.nodes()[0]);
    let step = |number: u32| {
        executable.set_work(node, rig.fold(&state, number)).unwrap();
        replay(&rig.null, &executable).unwrap();
    };
    while_held(&rig.null, || (1..=6).for_each(step));
    for number in 7..=9 {
        step(number);
        // Four superseded copies, the one that this step has superseded, and the new one.
        let finished = rig.gpu.counters().pm4_dispatches / u64::from(QUARTER_RING);
        assert!(u64::from(number) <= finished + 6, "{number}, {finished}");
    }
}

#[test]
fn with_no_memory_for_another_copy_a_replay_waits_for_the_old_one() {
    let rig = Rig::new(strict("gfx1100", "no-execute,vram=268435456"));
    let (state, add) = (
        rig.device.allocate::<u32>(1).unwrap(),
        rig.kernel("ends_of_block"),
    );
    let work = |value: u32| one(&add, &[&state, &[value; 4096]]);
    // 1 MiB of arguments.
    let graph = rig.in_turn(vec![work(0); 64]);
    let (executable, node) = (graph.instantiate_as(Pm4).unwrap(), graph.nodes()[0]);
    assert_eq!(rig.share(&executable), [64, 64]);
    let mut all_the_rest = Vec::new();
    for size in (16..28).rev().map(|bits| 1 << bits) {
        all_the_rest.extend(std::iter::from_fn(|| rig.device.allocate::<u8>(size).ok()));
    }
    for value in 1..=16 {
        executable.set_work(node, work(value)).unwrap();
        replay(&rig.null, &executable).unwrap();
    }
    rig.null.synchronize().unwrap();
    assert_eq!(rig.gpu.counters().pm4_dispatches, 17 * 64);
}

/// Two streams that each have a queue with scratch memory for `private_64`, which writes to `out`.
fn streams_with_scratch(rig: &Rig, out: &dyn Arg) -> [Stream; 2] {
    let streams = [(); 2].map(|()| rig.device.create_stream(NonBlocking));
    while_held(&streams[0], || {
        streams
            .iter()
            .for_each(|it| rig.run(it, "private_64", &[out]));
    });
    rig.device.synchronize().unwrap();
    streams
}

#[test]
fn streams_that_take_turns_with_a_scratch_kernel_take_no_new_copies() {
    let rig = Rig::new(strict("gfx1100", "no-execute"));
    let state = rig.device.allocate(1).unwrap();
    let streams = streams_with_scratch(&rig, &state);
    let graph = rig.chain(&state, 1..QUARTER_RING);
    let private = one(&rig.kernel("private_64"), &[&state]);
    (graph.add(private, &graph.nodes()[QUARTER_RING as usize - 2..])).unwrap();
    let executable = graph.instantiate_as(Pm4).unwrap();
    // Seven copies would have to wait for the first.
    while_held(&streams[0], || {
        for stream in streams.iter().cycle().take(7) {
            replay(stream, &executable).unwrap();
            assert_eq!(executable.fallbacks(), [""; 0]);
        }
    });
}

#[test]
fn a_change_reaches_the_commands_of_every_queue() {
    let rig = Rig::new(strict("gfx1201", "hostile=4"));
    let [out, sums] = [(); 2].map(|()| rig.null.upload(&[0u32; 16]).unwrap());
    let streams = streams_with_scratch(&rig, &sums);
    let inputs = rig.kernel_of(include_bytes!("kernels/inputs.bundle"), "inputs");
    let work = |blocks: u32| {
        let config = LaunchConfig::new(blocks, 1).with_dynamic_lds(8);
        Work::kernel(&inputs, config, &[&out]).unwrap()
    };
    let graph = rig.in_turn([work(1), one(&rig.kernel("private_64"), &[&sums])]);
    let executable = graph.instantiate_as(Pm4).unwrap();
    let before = rig.gpu.counters();
    for blocks in 1..=3 {
        executable.set_work(graph.nodes()[0], work(blocks)).unwrap();
        while_held(&streams[0], || {
            streams
                .iter()
                .for_each(|it| replay(it, &executable).unwrap());
        });
        assert_eq!(streams[1].download(&out).unwrap()[2], blocks);
    }
    assert_eq!(
        rig.gpu.counters().pm4_dispatches - before.pm4_dispatches,
        12
    );
}

#[test]
fn what_is_not_pm4_still_runs_and_has_its_reason() {
    for (chip, as_pm4, reason) in [
        ("gfx90a", 0, "it is a gfx90a"),
        ("gfx1100", 2, "\"misalignment\" goes as in a stream"),
    ] {
        let rig = Rig::new(strict(chip, ""));
        let state = rig.null.upload(&[0u32]).unwrap();
        let aligned = one(&rig.kernel("misalignment"), &[&state, &[5u32; 64]]);
        let graph = rig.in_turn([rig.fold(&state, 1), aligned, rig.fold(&state, 2)]);
        let executable = graph.instantiate_as(Pm4).unwrap();
        assert_eq!(rig.share(&executable), [as_pm4, 3]);
        assert_eq!(rig.null.download(&state).unwrap(), [folded([6, 2])]);
        let [only] = &executable.fallbacks()[..] else {
            panic!("{:?}", executable.fallbacks());
        };
        assert!(only.contains(reason), "{only}");

        let plain = graph.instantiate_as(Aql).unwrap();
        assert_eq!((rig.share(&plain), plain.fallbacks().len()), ([0, 3], 0));
    }
}
