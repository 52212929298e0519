//! A missing fence, invalidate or flush gives old data.

use crate::client::*;

/// A page of device memory that the host has set to zero.
fn cleared(client: &Client) -> Buffer {
    let buffer = client.buffer(PAGE, VRAM);
    buffer.set(0, &[0; 1024]);
    buffer
}

#[test]
fn the_host_the_copy_engine_and_a_peer_see_results_after_a_system_release() {
    let client = Client::bare("gfx90a,gfx90a", "").ready();
    let (queue, peer, code) = (
        Queue::new(&client),
        Queue::on_second_gpu(&client),
        Code::new(&client),
    );
    let (sdma, result, out) = (
        Sdma::new(&client).unwrap(),
        cleared(&client),
        client.buffer(PAGE, GTT),
    );
    let views = || {
        peer.run(
            code.dispatch("copy", 64, &[out.address, result.address])
                .fences(SYSTEM, SYSTEM),
        );
        [result.get(0), sdma.peek(result.address), out.get(0)]
    };
    queue.run(code.dispatch("number", 64, &[result.address, 7]));
    assert_eq!(views(), [0; 3]);
    queue.run(Packet::barrier().fences(SYSTEM, AGENT));
    assert_eq!(views(), [0; 3]);
    queue.run(Packet::barrier().fences(AGENT, SYSTEM));
    assert_eq!(views(), [7; 3]);
}

#[test]
fn a_kernels_own_fence_releases_too() {
    let client = Client::new("");
    let result = cleared(&client);
    Queue::new(&client).run(Code::new(&client).dispatch("publish", 1, &[result.address]));
    assert_eq!(result.get(0), 7);
}

#[test]
fn a_write_back_spares_the_bytes_beside_it() {
    let client = Client::new("");
    let (queue, result) = (Queue::new(&client), cleared(&client));
    queue.run(Code::new(&client).dispatch("copy", 1, &[result.address + 5, result.address + 16]));
    result.set(0, &[!0; 4]);
    queue.run(Packet::barrier().fences(AGENT, SYSTEM));
    assert_eq!(
        [0, 1, 2, 3].map(|word| result.get(word)),
        [!0, 0xff, !0xff, !0]
    );
}

#[test]
fn a_kernel_sees_new_data_in_lines_that_it_holds_after_a_system_acquire() {
    let client = Client::new("");
    let (queue, code, input, out) = (
        Queue::new(&client),
        Code::new(&client),
        cleared(&client),
        client.buffer(PAGE, GTT),
    );
    let read = |offset, acquire| {
        queue.run(
            code.dispatch("copy", 1, &[out.address, input.address + offset])
                .fences(acquire, AGENT),
        );
        out.get(0)
    };
    assert_eq!(read(0, AGENT), 0);
    input.set(0, &[5; 64]);
    assert_eq!(
        [read(0, AGENT), read(128, AGENT), read(0, SYSTEM)],
        [0, 5, 5]
    );
}

#[test]
fn replaced_code_runs_only_after_an_invalidate() {
    let client = Client::new("");
    let (queue, code, out) = (
        Queue::new(&client),
        Code::new(&client),
        client.buffer(PAGE, GTT),
    );
    let run = || {
        queue.run(
            code.dispatch("one", 1, &[out.address])
                .fences(SYSTEM, SYSTEM),
        );
        out.get(0)
    };
    assert_eq!(run(), 1);
    code.replace("one", "two");
    assert_eq!(run(), 1);
    client.expect_report("runs stale code");

    let reports = client.model.diagnostics().len();
    queue.run(Packet::pm4(&client, &INVALIDATE_CACHES, GTT));
    assert_eq!((run(), client.model.diagnostics().len()), (2, reports));
}

fn hdp_registers(client: &Client) -> Buffer {
    let registers = client.allocate(0, PAGE, MMIO).unwrap();
    client
        .mmap(registers.address, PAGE, client.kfd, registers.mmap_offset)
        .unwrap();
    registers
}

#[test]
fn an_upload_through_the_bar_needs_a_flush_or_a_system_acquire() {
    for (flush, acquire, reported) in [
        (true, AGENT, false),
        (false, SYSTEM, false),
        (false, AGENT, true),
    ] {
        let client = Client::new("hostile=1");
        let (queue, registers) = (Queue::new(&client), hdp_registers(&client));
        let packet =
            Code::with_flags(&client, VRAM).dispatch("one", 1, &[client.buffer(PAGE, GTT).address]);
        flush.then(|| registers.set(0, &[1]));
        queue.run(packet.fences(acquire, AGENT));
        assert_eq!(client.has_reported("no HDP flush"), reported);
    }
    let client = Client::new("hostile=1");
    let uploaded = client.buffer(PAGE, VRAM);
    uploaded.set(0, &[1]);
    Sdma::new(&client).unwrap().peek(uploaded.address);
    client.expect_report("no HDP flush");
}

#[test]
fn arguments_in_device_memory_need_an_hdp_flush() {
    let client = Client::new("hostile=1");
    let (queue, code) = (Queue::new(&client), Code::new(&client));
    let (kernarg, out) = (client.buffer(PAGE, COHERENT_VRAM), client.buffer(PAGE, GTT));
    let registers = hdp_registers(&client);
    let launch = |slot: u64, flush: bool| {
        kernarg.set(16 * slot, &halves(out.address));
        flush.then(|| registers.set(0, &[1]));
        queue.run(
            code.dispatch("one", 1, &[])
                .field(40, kernarg.address + 64 * slot),
        );
    };
    (0..4).for_each(|slot| launch(slot, true));
    client.expect_silence();
    launch(4, false);
    client.expect_report("no HDP flush");
}

#[test]
fn atomics_on_host_memory_need_a_link_that_carries_them() {
    let client = Client::new("no-atomics");
    let (queue, code, host) = (
        Queue::new(&client),
        Code::new(&client),
        client.buffer(PAGE, GTT),
    );
    queue.run(code.dispatch("meet", 64, &[cleared(&client).address, 1]));
    client.expect_silence();
    queue.run(code.dispatch("meet", 64, &[host.address, 1]));
    client.expect_report("an atomic operation on host memory");
    Sdma::new(&client)
        .unwrap()
        .submit(&Sdma::packet(0x5e00_000a, host.address, &[1, 0, 0, 0, 0]));
    eventually(|| client.has_reported("an atomic add to host memory"));
}
