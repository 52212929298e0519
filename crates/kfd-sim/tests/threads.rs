//! The model's threads. This test is alone in its process, so that it can count them.

use std::time::Duration;

#[allow(dead_code, unused_imports)]
#[path = "model/client/mod.rs"]
mod client;

use client::*;

/// One file of each of the model's threads, from `/proc`.
fn of_each_thread(file: &str) -> Vec<String> {
    let read =
        |task: &std::fs::DirEntry, file| std::fs::read_to_string(task.path().join(file)).ok();
    let tasks = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    let ours =
        tasks.filter(|task| read(task, "comm").is_some_and(|name| name.starts_with("kfd-sim")));
    ours.filter_map(|task| read(&task, file)).collect()
}

fn times_slept() -> u64 {
    let count = |status: &String| {
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        line.unwrap().trim().parse::<u64>().unwrap()
    };
    of_each_thread("status").iter().map(count).sum()
}

#[test]
fn there_is_a_thread_for_each_core_which_sleeps_when_idle_and_ends_with_the_model() {
    let client = Client::new("");
    assert_eq!(of_each_thread("comm").len(), 0);
    let (queue, code, out) = (
        Queue::new(&client),
        Code::new(&client),
        client.buffer(4 << 20, GTT),
    );
    queue.run(code.dispatch("number", 1 << 20, &[out.address, 0]));
    let cores = std::thread::available_parallelism().unwrap().get();
    eventually(|| of_each_thread("comm").len() == cores);

    // Each sleep lasts 10 ms by now, so however late this thread runs, they are few but not none.
    std::thread::sleep(Duration::from_millis(200));
    let (start, before) = (std::time::Instant::now(), times_slept());
    eventually(|| times_slept() >= before + 20);
    assert!(start.elapsed() >= Duration::from_millis(150));

    let gate = Gate::new(&client);
    queue.start(code.dispatch(
        "gated_copy",
        64,
        &[out.address, out.address, gate.0.address],
    ));
    gate.await_kernel();
    drop(client);
    eventually(|| of_each_thread("comm").is_empty());
}
