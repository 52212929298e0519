//! The small steps. Each does one thing more than the step before it.

use std::ffi::CStr;

use anyhow::{Result, bail, ensure};

use super::hip::{Failure, Hip, Memory, Place, Stream};
use crate::test_gpu::Step;

const ILLEGAL_ADDRESS: i32 = 700;
const LAUNCH_FAILURE: i32 = 719;

pub(super) fn take(hip: &Hip, step: Step) -> Result<()> {
    match step {
        Step::Open => Ok(()),
        Step::Allocate => allocate(hip),
        Step::EmptyPacket => empty_packet(hip),
        Step::Kernel => squares(hip, c"squares"),
        Step::Scratch => squares(hip, c"squares_through_scratch"),
        Step::CopyEngine => copy_engine(hip),
        Step::Trap => fault(hip, c"trap", LAUNCH_FAILURE),
        Step::BadAddress => fault(hip, c"squares", ILLEGAL_ADDRESS),
        Step::Suite | Step::Benchmark | Step::Graphs => bail!("that step has processes of its own"),
    }
}

fn allocate(hip: &Hip) -> Result<()> {
    let device = hip.allocate(Place::Device, 1 << 18)?;
    let mut pinned = hip.allocate(Place::Pinned, 1 << 18)?;
    pinned.host().fill(1);
    hip.free(device)?;
    hip.free(pinned)
}

/// An event that has a time is a barrier packet with a signal.
fn empty_packet(hip: &Hip) -> Result<()> {
    let events = [hip.create_event()?, hip.create_event()?];
    for event in events {
        hip.record(Stream::NULL, event)?;
        hip.wait(event)?;
    }
    let apart = hip.microseconds_between(events)?;
    ensure!(
        (0.0..6e7).contains(&apart),
        "the packets' times are {apart} us apart"
    );
    Ok(())
}

fn run(hip: &Hip, name: &CStr, out: &Memory) -> Result<()> {
    let kernel = hip.kernel(&hip.load_kernels()?, name)?;
    hip.launch(Stream::NULL, kernel, [out, &Memory::NULL], 0)?;
    hip.synchronize(Stream::NULL)
}

/// The results go straight to pinned memory, so that no copy is needed yet.
fn squares(hip: &Hip, name: &CStr) -> Result<()> {
    let mut out = hip.allocate(Place::Pinned, 4096)?;
    out.host().fill(u32::MAX);
    run(hip, name, &out)?;
    for (item, &got) in (0u32..).zip(&*out.host()) {
        ensure!(
            got == item * item,
            "work-item {item} gave {got}, not {}",
            item * item
        );
    }
    Ok(())
}

fn copy_engine(hip: &Hip) -> Result<()> {
    let allocate = |place| hip.allocate(place, 2 << 20);
    let (mut sent, mut received) = (allocate(Place::Pinned)?, allocate(Place::Pinned)?);
    let device = allocate(Place::Device)?;
    fill_with_pattern(sent.host(), 1);
    received.host().fill(0);
    hip.copy(Stream::NULL, &device, &sent)?;
    hip.copy(Stream::NULL, &received, &device)?;
    compare(received.host(), sent.host())
}

fn fault(hip: &Hip, name: &CStr, wanted: i32) -> Result<()> {
    match run(hip, name, &Memory::NULL) {
        Ok(()) => bail!("the wait succeeded, and should have given {wanted}"),
        Err(error)
            if error
                .downcast_ref()
                .is_some_and(|it: &Failure| it.code == wanted) =>
        {
            Ok(())
        }
        Err(error) => Err(error.context(format!("{wanted} was wanted"))),
    }
}

/// Counts up from `first`, and starts again after a prime number of words, which no misplaced page can match.
pub(super) fn fill_with_pattern(words: &mut [u32], first: u32) {
    let period = Vec::from_iter((first..).take(words.len().min(65_521)));
    for part in words.chunks_mut(period.len()) {
        part.copy_from_slice(&period[..part.len()]);
    }
}

pub(super) fn compare(got: &[u32], wanted: &[u32]) -> Result<()> {
    if got != wanted {
        let index = got.iter().zip(wanted).take_while(|(a, b)| a == b).count();
        bail!("word {index} is {}, not {}", got[index], wanted[index]);
    }
    Ok(())
}
