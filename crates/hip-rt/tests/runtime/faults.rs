use std::time::Duration;

use hip_rt::ErrorKind::*;
use hip_rt::{Event, LaunchConfig, StreamKind};

use crate::{Rig, assert_fails, launch, machines, one_gpu};

const WILD_ADDRESS: u64 = 0x1234_5678;

/// A rig whose null stream faults once `work` has had time to begin waiting.
fn fault_during(config: kfd_sim::Config, work: impl FnOnce(&Rig) -> hip_rt::Result<()>) {
    let mut rig = Rig::new(config);
    rig.expects_diagnostics = true;
    let gate = rig.gate(&rig.null);
    rig.run(&rig.null, "store", &[&WILD_ADDRESS, &0u32]);
    std::thread::scope(|scope| {
        scope.spawn(|| (std::thread::sleep(Duration::from_millis(100)), drop(gate)));
        assert_fails(work(&rig), IllegalAddress, &["0x12345000"]);
    });
    assert_fails(
        rig.device.allocate::<u8>(1),
        IllegalAddress,
        &["0x12345000"],
    );
    let next = launch(
        &rig.null,
        &rig.kernel("bounded"),
        LaunchConfig::new(1, 1),
        &[],
    );
    assert_fails(next, IllegalAddress, &[]);
}

#[test]
fn a_fault_ends_every_kind_of_wait_in_every_thread() {
    for config in machines() {
        fault_during(config, |rig| {
            let (event, follower) = (Event::new(), rig.device.create_stream(StreamKind::Blocking));
            rig.null.record(&event)?;
            rig.run(&follower, "bounded", &[]);
            std::thread::scope(|scope| {
                let waiters = [
                    scope.spawn(|| rig.null.synchronize()),
                    scope.spawn(|| event.synchronize()),
                    scope.spawn(|| follower.synchronize()),
                ];
                for waiter in waiters {
                    assert_fails(waiter.join().unwrap(), IllegalAddress, &[]);
                }
            });
            rig.device.synchronize()
        });
    }
}

#[test]
fn a_fault_ends_polling() {
    fault_during(one_gpu(), |rig| {
        while !rig.null.is_idle()? {}
        Ok(())
    });
    fault_during(one_gpu(), |rig| {
        let event = Event::new();
        rig.null.record(&event)?;
        while !event.is_reached()? {}
        Ok(())
    });
}

#[test]
fn a_fault_ends_launching_into_a_full_ring() {
    fault_during(one_gpu(), |rig| {
        let bounded = rig.kernel("bounded");
        (0..20_000).try_for_each(|_| launch(&rig.null, &bounded, LaunchConfig::new(1, 1), &[]))
    });
}

#[test]
fn a_reset_ends_a_wait_even_when_the_driver_gives_no_details() {
    for config in machines() {
        let mut rig = Rig::new(config);
        rig.expects_diagnostics = true;
        let _gate = rig.gate(&rig.null);
        std::thread::scope(|scope| {
            let waiter = scope.spawn(|| rig.null.synchronize());
            std::thread::sleep(Duration::from_millis(20));
            rig.gpu.reset(0).unwrap();
            assert_fails(waiter.join().unwrap(), LaunchFailure, &["reset the GPU"]);
        });
    }
}

#[test]
fn a_forked_child_gets_an_error_and_its_parent_goes_on() {
    let rig = Rig::new(one_gpu());
    let (bounded, config) = (rig.kernel("bounded"), LaunchConfig::new(1, 1));
    launch(&rig.null, &bounded, config, &[]).unwrap();
    // SAFETY: the child only makes calls that fail before they take a lock, and then exits.
    let status = unsafe {
        let child = libc::fork();
        if child == 0 {
            let results = [
                launch(&rig.null, &bounded, config, &[]),
                rig.null.synchronize(),
                rig.device.allocate_raw(1).map(drop),
            ];
            let refused = results
                .iter()
                .filter(|r| r.as_ref().is_err_and(|e| e.kind() == Forked));
            libc::_exit(refused.count() as i32);
        }
        let mut status = 0;
        libc::waitpid(child, &raw mut status, 0);
        status
    };
    assert_eq!(
        (libc::WIFEXITED(status), libc::WEXITSTATUS(status)),
        (true, 3)
    );
    assert_eq!(
        rig.null
            .download(&rig.null.upload(&[4u8]).unwrap())
            .unwrap(),
        [4]
    );
}
