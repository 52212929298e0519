//! Events, and the interrupts that set them.

use kfd_ioctl::uapi::*;
use libc::{EFAULT, EINTR, EINVAL, EIO, ENOSPC, EPERM};

use crate::client::*;

fn entry(event_id: u32, age: u64) -> EventData {
    EventData {
        event_id,
        payload: [age, 0, 0, 0],
        ..Default::default()
    }
}

#[test]
fn the_event_page_is_32_kib_of_gtt_given_once_and_kept() {
    let client = Client::bare("gfx90a", "").acquired();
    let give = |page: Buffer| {
        client.errno(CreateEvent {
            event_page_offset: page.handle,
            ..Default::default()
        })
    };
    let pages = [(7, GTT), (8, USER), (8, VRAM), (8, GTT), (8, GTT)]
        .map(|(pages, flags)| client.allocate(0, pages * PAGE, flags).unwrap());
    assert_eq!(pages.map(give), [EINVAL, EINVAL, EINVAL, 0, EINVAL]);
    assert_eq!(pages[3].get(8191), u32::MAX);
    assert_eq!(client.free(&pages[3]), Err(EPERM));
}

#[test]
fn there_are_4095_signal_events() {
    let client = Client::new("");
    assert!((2..4096).all(|id| client.event(EVENT_SIGNAL) == id));
    assert_eq!(client.errno(CreateEvent::default()), ENOSPC);
    assert_eq!(client.event(EVENT_MEMORY), 1 << 30);
    client
        .ioctl(DestroyEvent {
            event_id: 100,
            pad: 0,
        })
        .unwrap();
    assert_eq!(client.event(EVENT_SIGNAL), 100);
    assert_eq!(client.model.counters().live_events, 4096);
}

#[test]
fn a_wait_takes_one_setting_of_any_or_all() {
    let client = Client::new("");
    let [first, second] = [client.event(0), client.event(0)];
    let set = |event_id| client.ioctl(SetEvent { event_id, pad: 0 }).map(drop);
    let wait = |all| client.wait_for(&mut [entry(first, 0), entry(second, 0)], all, 1);
    set(second).unwrap();
    assert_eq!([wait(false), wait(false)], [Ok(true), Ok(false)]);
    set(first).unwrap();
    assert_eq!(wait(true), Ok(false));
    set(first).and(set(second)).unwrap();
    assert_eq!(wait(true), Ok(true));
    set(first).unwrap();
    client
        .ioctl(ResetEvent {
            event_id: first,
            pad: 0,
        })
        .unwrap();
    assert_eq!(wait(false), Ok(false));

    assert_eq!(set(client.event(EVENT_MEMORY)), Err(EINVAL));
    assert_eq!(client.wait_for(&mut [entry(999, 0)], false, 0), Err(EINVAL));
    assert_eq!(
        client.errno(WaitEvents {
            events_ptr: 8,
            num_events: 1,
            ..Default::default()
        }),
        EFAULT
    );
}

#[test]
fn only_an_age_shows_a_setting_that_another_waiter_took() {
    for (options, seen, age) in [("", true, 2), ("linux-6.1", false, 1)] {
        let client = Client::new(options);
        let event_id = client.event(0);
        client.ioctl(SetEvent { event_id, pad: 0 }).unwrap();
        assert!(client.wait(event_id, 0).is_some() && client.wait(event_id, 0).is_none());
        let mut list = [entry(event_id, 1)];
        assert_eq!(
            (client.wait_for(&mut list, false, 0), list[0].payload[0]),
            (Ok(seen), age)
        );
    }
}

#[test]
fn destroying_an_event_fails_its_waiters() {
    let client = Client::new("");
    let event_id = client.event(0);
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| client.wait_for(&mut [entry(event_id, 0)], false, u32::MAX));
        linger();
        client.ioctl(DestroyEvent { event_id, pad: 0 }).unwrap();
        // The second, if the waiter came late.
        assert!(matches!(waiter.join().unwrap(), Err(EIO | EINVAL)));
    });
}

#[test]
fn a_completion_wakes_a_sleeper_only_through_a_mailbox() {
    let client = Client::new("");
    let (queue, signal) = (Queue::new(&client), Signal::new(&client, 2));
    let event = signal.connect(&client);
    queue.submit(&[Packet::barrier().field(56, signal.0)]);
    assert!(client.wait(event, 60_000).is_some());
    assert_eq!(signal.value(), 1);

    let sdma = Sdma::new(&client).unwrap();
    sdma.run(&[6, event]);
    assert!(client.wait(event, 0).is_none());
    sdma.run(
        &[
            Sdma::packet(5, client.event_page + 8 * u64::from(event), &[event]),
            vec![6, event],
        ]
        .concat(),
    );
    assert!(client.wait(event, 0).is_some());
}

#[test]
fn a_hostile_schedule_interrupts_waits_and_raises_spurious_interrupts() {
    let client = Client::new("hostile=1");
    let (queue, signal) = (Queue::new(&client), Signal::new(&client, 50));
    let event = signal.connect(&client);
    queue.submit(&[Packet::barrier().field(56, signal.0); 50]);
    signal.wait();
    assert!(client.model.counters().interrupts > 50);
    assert!((0..200).any(|_| client.wait_for(&mut [entry(event, 1)], false, 1) == Err(EINTR)));
}
