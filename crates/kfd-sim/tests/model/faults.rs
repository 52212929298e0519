//! Memory faults, traps, and who gets to hear of them.

use std::sync::atomic::Ordering::SeqCst;

use kfd_ioctl::uapi::*;

use crate::client::*;

const NOT_PRESENT: [u64; 2] = [1, 0];
const READ_ONLY: [u64; 2] = [1 << 32, 0];
const NO_EXECUTE: [u64; 2] = [0, 1];

/// `provoke` returns the address that must fault.
#[track_caller]
fn expect_fault(failure: [u64; 2], provoke: impl Fn(&Client) -> u64) {
    let client = Client::bare("gfx90a,gfx90a", "").ready();
    let event = client.event(EVENT_MEMORY);
    let page = provoke(&client) & !(PAGE - 1);
    assert_eq!(
        client.wait(event, 60_000),
        Some([failure[0], failure[1], page, client.ids[0].into()])
    );
}

fn write_to(client: &Client, address: u64) -> u64 {
    Queue::new(client).start(Code::new(client).dispatch("one", 1, &[address]));
    address
}

#[test]
fn a_kernel_never_reaches_the_hosts_own_memory() {
    let private = anonymous(PAGE, READ_WRITE);
    expect_fault(NOT_PRESENT, |client| write_to(client, private + 8));
    assert_eq!(u32_at(private + 8).load(SeqCst), 0);
    expect_fault(NOT_PRESENT, |client| write_to(client, u64::MAX - 3));
}

#[test]
fn memory_mapped_only_to_another_gpu() {
    expect_fault(NOT_PRESENT, |client| {
        let buffer = client.allocate(0, PAGE, GTT).unwrap();
        client.map(&buffer, 1).unwrap();
        write_to(client, buffer.address)
    });
}

#[test]
fn an_overrun_of_a_buffer() {
    expect_fault(NOT_PRESENT, |client| {
        let buffer = client
            .allocate_at(0, anonymous(2 * PAGE, 0), PAGE, VRAM)
            .unwrap();
        client.map(&buffer, 0).unwrap();
        Queue::new(client).start(Code::new(client).dispatch("number", 1025, &[buffer.address, 0]));
        buffer.address + PAGE
    });
}

#[test]
fn a_write_to_read_only_memory() {
    expect_fault(READ_ONLY, |client| {
        write_to(client, client.buffer(PAGE, GTT & !WRITABLE).address)
    });
}

#[test]
fn user_memory_that_the_process_has_given_up() {
    expect_fault(NOT_PRESENT, |client| {
        let (queue, buffer) = (Queue::new(client), client.buffer(PAGE, USER));
        let packet = Code::new(client).dispatch("one", 1, &[buffer.address]);
        queue.run(packet);
        assert_eq!(buffer.get(0), 1);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        // SAFETY: the page is this test's own. Reserving it keeps other threads from taking it.
        unsafe {
            libc::mmap(
                buffer.address as *mut _,
                PAGE as usize,
                libc::PROT_NONE,
                flags,
                -1,
                0,
            )
        };
        queue.start(packet);
        buffer.address
    });
}

#[test]
fn code_rings_and_command_buffers_must_be_executable() {
    expect_fault(NO_EXECUTE, |client| {
        let code = Code::with_flags(client, GTT & !EXECUTABLE);
        Queue::new(client).start(code.dispatch("one", 1, &[0]));
        code.address("one")
    });
    expect_fault(NO_EXECUTE, |client| {
        let mut plan = Plan::new(client);
        plan.ring = client.buffer(PAGE, GTT & !EXECUTABLE);
        plan.arguments.ring_base_address = plan.ring.address;
        let queue = plan.create(client);
        queue.start(Packet::barrier());
        queue.plan.ring.address
    });
    expect_fault(NO_EXECUTE, |client| {
        let packet = Packet::pm4(client, &INVALIDATE_CACHES, GTT & !EXECUTABLE);
        Queue::new(client).start(packet);
        u64::from(packet.0[2]) | u64::from(packet.0[3]) << 32
    });
}

#[test]
fn signals_and_copies_fault_too() {
    expect_fault(NOT_PRESENT, |client| {
        Queue::new(client).submit(&[Packet::barrier().field(56, 0x7000)]);
        0x7000
    });
    expect_fault(NOT_PRESENT, |client| {
        Sdma::new(client)
            .unwrap()
            .submit(&Sdma::copy(client.event_page, 0x7000, 4));
        0x7000
    });
}

#[test]
fn a_fault_stops_every_queue_of_that_gpu_for_good() {
    let client = Client::bare("gfx90a,gfx90a", "").ready();
    let older = Queue::new(&client);
    write_to(&client, 0);
    client.expect_report("memory fault: 0x0 is not mapped");
    let stuck = [older, Queue::new(&client)].map(|queue| queue.start(Packet::barrier()));
    Queue::on_second_gpu(&client).run(Packet::barrier());
    linger();
    assert_eq!(stuck.map(Signal::value), [1, 1]);
}

#[test]
fn an_unknown_instruction_stops_the_queue_and_is_named() {
    let client = Client::new("");
    let (queue, code) = (Queue::new(&client), Code::new(&client));
    let done = queue.start(code.dispatch("illegal", 1, &[]));
    assert_eq!((queue.error(), done.value()), (1 << 3, 1));
    client.expect_report("0xffffffff");
    client.expect_report(&format!("pc {:#x}", code.address("illegal")));
}

#[test]
fn a_trap_is_stepped_over_unless_a_handler_reports_it() {
    let client = Client::new("");
    let (first, code, out) = (
        Queue::new(&client),
        Code::new(&client),
        client.buffer(PAGE, GTT),
    );
    first.run(code.dispatch("trap", 1, &[out.address]));
    assert_eq!(
        (out.get(0), client.wait(first.plan.error_event, 0)),
        (1, None)
    );
    client.expect_report("stepped over");

    client
        .ioctl(SetTrapHandler {
            tba_addr: code.address("trap_handler"),
            gpu_id: client.ids[0],
            ..Default::default()
        })
        .unwrap();
    let second = Queue::new(&client);
    let done = second.start(code.dispatch("trap", 1, &[out.address + 4]));
    assert_eq!((second.error(), done.value(), out.get(1)), (1 << 1, 1, 0));
}

#[test]
fn queue_errors_need_runtime_enable_and_a_header_that_the_cpu_can_read() {
    let client = Client::new("");
    let mut hidden = Plan::new(&client);
    hidden.arguments.ctx_save_restore_address =
        client.buffer(SAVE_AREA_MAPPING, VRAM & !PUBLIC).address;
    hidden.create(&client).start(Packet::new(9));
    eventually(|| client.has_reported("a queue error was lost"));

    let client = Client::bare("gfx90a", "").acquired();
    let queue = Queue::new(&client);
    queue.start(Packet::new(9));
    client.expect_report("queue error 20");
    assert_eq!(client.wait(queue.plan.error_event, 40), None);
}

#[test]
fn linux_6_1_leaves_them_to_the_inactive_signal() {
    let client = Client::new("linux-6.1");
    let (queue, inactive) = (Queue::new(&client), Signal::new(&client, 0));
    let event = inactive.connect(&client);
    queue.plan.control.set(48, &halves(inactive.0));
    queue.start(Packet::new(9));
    client.wait(event, 60_000).unwrap();
    assert_eq!(inactive.value(), 32);
}

#[test]
fn a_reset_stops_every_gpu_and_sets_every_hardware_exception_event() {
    let client = Client::bare("gfx90a,gfx90a", "").ready();
    let (other, queue) = (Queue::new(&client), Queue::on_second_gpu(&client));
    let (events, memory_event) = ([client.event(3), client.event(3)], client.event(8));
    let (gate, out) = (Gate::new(&client), client.buffer(PAGE, GTT));
    let arguments = [out.address, gate.0.address, gate.0.address];
    let running = queue.start(Code::new(&client).dispatch("gated_copy", 1, &arguments));
    gate.await_kernel();

    client.model.reset(1).unwrap();
    // A whole-GPU reset, for a hang, with memory lost.
    let data = [0, 1 | u64::from(client.ids[1]) << 32, 0, 0];
    assert_eq!(events.map(|event| client.wait(event, 0)), [Some(data); 2]);
    assert_eq!(client.wait(memory_event, 0), None);

    gate.open();
    let later = Queue::on_second_gpu(&client).start(Packet::barrier());
    let elsewhere = other.start(Packet::barrier());
    linger();
    assert_eq!((running.value(), later.value(), out.get(0)), (1, 1, 0));
    assert_eq!(elsewhere.value(), 1);
    client.expect_silence();
    let error = client.model.reset(2).unwrap_err();
    assert_eq!(error.raw_os_error(), Some(libc::ENODEV));
}

#[test]
fn linux_6_1_says_nothing_of_a_reset_but_that_it_happened() {
    let client = Client::new("linux-6.1");
    let mut list = [kfd_ioctl::uapi::EventData {
        event_id: client.event(3),
        payload: [7; 4],
        ..Default::default()
    }];
    std::thread::scope(|scope| {
        let sleeper = scope.spawn(|| client.wait_for(&mut list, false, 60_000));
        linger();
        client.model.reset(0).unwrap();
        assert_eq!(sleeper.join().unwrap(), Ok(true));
    });
    assert_eq!(list[0].payload, [7; 4]);
}
