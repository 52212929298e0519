//! Making signals, waiting for them, and handlers.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use hip_rt::raw::hsa;

use crate::abi::signal_flags;
use crate::entry::export;
use crate::failure::{Result, failure};
use crate::foreign::{List, Out, nonzero, required};
use crate::state::signal::{Condition, Signal, handle_of, wait};
use crate::state::system::System;
use crate::state::watcher::Task;

fn create(system: &'static System, value: i64, consumers: &[u64], flags: u64) -> Result<u64> {
    let has = |flag: u32| flags & u64::from(flag) != 0;
    if flags & !u64::from(signal_flags::GPU_ONLY | signal_flags::IPC) != 0 {
        return Err(failure!(
            INVALID_ARGUMENT,
            "{flags:#x} has unknown attributes"
        ));
    } else if (1..consumers.len()).any(|at| consumers[..at].contains(&consumers[at])) {
        return Err(failure!(INVALID_ARGUMENT, "an agent is listed twice"));
    }
    let is_cpu = |agent: &u64| system.agent(*agent).is_ok_and(|it| it.gpu().is_none());
    let is_for_gpus = !consumers.is_empty() && !consumers.iter().any(is_cpu);
    let signal = match has(signal_flags::IPC) {
        true => Signal::in_page(hsa::shareable_page()?)?,
        false => Signal::new(value, has(signal_flags::GPU_ONLY) || is_for_gpus),
    };
    signal.value().store(value, SeqCst);
    Ok(system.signals.add(signal))
}

#[export]
fn hsa_signal_create(
    system: &'static System,
    value: i64,
    count: u32,
    consumers: List<u64>,
    signal: Out<u64>,
) -> Result {
    let consumers = consumers.items(count as usize, "the list of agents")?;
    signal.required()?.set(create(system, value, consumers, 0)?)
}

#[export]
fn hsa_amd_signal_create(
    system: &'static System,
    value: i64,
    count: u32,
    consumers: List<u64>,
    flags: u64,
    signal: Out<u64>,
) -> Result {
    // With any attribute, HSA ignores the consumers.
    let count = if flags == 0 { count as usize } else { 0 };
    signal.required()?.set(create(
        system,
        value,
        consumers.items(count, "the list of agents")?,
        flags,
    )?)
}

#[export]
fn hsa_signal_destroy(system: &System, signal: u64) -> Result {
    system.signals.remove(signal)
}

/// The address is the host's alone.
#[export]
fn hsa_amd_signal_value_pointer(system: &System, signal: u64, address: Out<*mut i64>) -> Result {
    let (address, signal) = (address.required()?, system.signals.get(signal)?);
    if !signal.is_for_polling {
        return Err(failure!(
            INVALID_ARGUMENT,
            "make the signal with HSA_AMD_SIGNAL_AMD_GPU_ONLY"
        ));
    }
    // The change wakes any sleeper, which then polls.
    signal.change(|_| signal.changes_unseen.store(true, SeqCst));
    address.set(signal.value().as_ptr())
}

/// The end of a wait of this many ticks of the system's clock.
pub(super) fn deadline(timeout: u64) -> Option<Instant> {
    (timeout != u64::MAX).then(|| Instant::now().checked_add(Duration::from_nanos(timeout)))?
}

/// The signals of a wait, each with its place in the caller's lists. As in ROCr, what is no signal is passed over.
struct Awaited(Vec<(usize, Arc<Signal>, Condition)>);

impl Awaited {
    fn read(
        count: u32,
        signals: List<u64>,
        conditions: List<u32>,
        values: List<i64>,
    ) -> Result<Self> {
        let (system, count) = (System::started()?, count as usize);
        let signals = signals.items(count, "the list of signals")?.iter();
        let signals = signals.map(|&handle| system.signals.get(handle).ok());
        Self::of(signals.collect(), conditions, values)
    }

    fn of(
        signals: Vec<Option<Arc<Signal>>>,
        conditions: List<u32>,
        values: List<i64>,
    ) -> Result<Self> {
        let conditions = conditions.items(signals.len(), "the list of conditions")?;
        let values = values.items(signals.len(), "the list of values")?;
        let entry = |(at, signal): (usize, Option<_>)| {
            Some((at, signal?, Condition(conditions[at], values[at])))
        };
        Ok(Self(
            signals.into_iter().enumerate().filter_map(entry).collect(),
        ))
    }

    /// The place and the value of the first that meets its condition.
    fn any(&self, timeout: u64) -> Option<(usize, i64)> {
        self.0.first()?;
        wait(deadline(timeout), || {
            let mut must_poll = false;
            for (at, signal, condition) in &self.0 {
                match condition.check(signal) {
                    Ok(value) => return Ok((*at, value)),
                    Err(changes_unseen) => must_poll |= changes_unseen,
                }
            }
            Err(must_poll)
        })
    }

    /// Waits until each has met its condition, at whatever time, and notes the value that did.
    fn all(&mut self, timeout: u64, values: &mut [i64]) -> Option<()> {
        wait(deadline(timeout), || {
            let mut must_poll = false;
            self.0
                .retain(|(at, signal, condition)| match condition.check(signal) {
                    Ok(value) => (values[*at] = value, false).1,
                    Err(changes_unseen) => (must_poll |= changes_unseen, true).1,
                });
            self.0.is_empty().then_some(()).ok_or(must_poll)
        })
    }
}

#[export]
fn hsa_amd_signal_wait_any(
    count: u32,
    signals: List<u64>,
    conditions: List<u32>,
    values: List<i64>,
    timeout: u64,
    _hint: u32,
    met_by: Out<i64>,
) -> u32 {
    let awaited = Awaited::read(count, signals, conditions, values).ok();
    let Some((at, value)) = awaited.and_then(|it| it.any(timeout)) else {
        return u32::MAX;
    };
    met_by.set_if_wanted(value);
    at as u32
}

#[export]
fn hsa_amd_signal_wait_all(
    count: u32,
    signals: List<u64>,
    conditions: List<u32>,
    values: List<i64>,
    timeout: u64,
    _hint: u32,
    met_by: *mut i64,
) -> u32 {
    let Ok(mut awaited) = Awaited::read(count, signals, conditions, values) else {
        return u32::MAX;
    };
    let mut seen = vec![0; count as usize];
    let outcome = awaited.all(timeout, &mut seen);
    if !met_by.is_null() {
        // SAFETY: by HSA's contract there is room for a value of each signal.
        unsafe { met_by.copy_from(seen.as_ptr(), seen.len()) };
    }
    outcome.map_or(u32::MAX, |()| 0)
}

#[export]
fn hsa_signal_group_create(
    system: &'static System,
    count: u32,
    signals: List<u64>,
    consumer_count: u32,
    consumers: List<u64>,
    group: Out<u64>,
) -> Result {
    let signals = signals.items(
        nonzero(count, "the count of signals")? as usize,
        "the list of signals",
    )?;
    let signals = system.signals.all_of(signals)?;
    system.agents_in(consumers.items(consumer_count as usize, "the list of agents")?)?;
    group.required()?.set(system.signals.add_group(signals))
}

#[export]
fn hsa_signal_group_destroy(system: &System, group: u64) -> Result {
    system.signals.remove_group(group)
}

fn wait_for_group(
    group: &[Arc<Signal>],
    conditions: List<u32>,
    values: List<i64>,
    signal: Out<u64>,
    value: Out<i64>,
) -> Result {
    let (signal, value) = (signal.required()?, value.required()?);
    let awaited = Awaited::of(
        group.iter().cloned().map(Some).collect(),
        conditions,
        values,
    )?;
    let (at, met_by) = awaited
        .any(u64::MAX)
        .expect("a group has a signal, and the wait no limit");
    signal.write(handle_of(&group[at]));
    value.set(met_by)
}

#[export]
fn hsa_signal_group_wait_any_relaxed(
    system: &System,
    group: u64,
    conditions: List<u32>,
    values: List<i64>,
    _hint: u32,
    signal: Out<u64>,
    value: Out<i64>,
) -> Result {
    wait_for_group(
        &system.signals.group(group)?,
        conditions,
        values,
        signal,
        value,
    )
}

#[export]
fn hsa_signal_group_wait_any_scacquire(
    system: &System,
    group: u64,
    conditions: List<u32>,
    values: List<i64>,
    _hint: u32,
    signal: Out<u64>,
    value: Out<i64>,
) -> Result {
    wait_for_group(
        &system.signals.group(group)?,
        conditions,
        values,
        signal,
        value,
    )
}

#[export]
fn hsa_amd_signal_async_handler(
    system: &'static System,
    signal: u64,
    condition: u32,
    value: i64,
    handler: Option<extern "C" fn(i64, usize) -> bool>,
    data: usize,
) -> Result {
    let (handler, signal) = (
        required(handler, "the handler")?,
        system.signals.get(signal)?,
    );
    let condition = Some(Condition(condition, value)).filter(|it| it.is_known());
    let condition = condition.ok_or_else(|| failure!(INVALID_ARGUMENT, "that is no condition"))?;
    (system.handlers).add(Task::new(vec![(signal, condition)], move |value| {
        handler(value, data)
    }))
}

#[export]
fn hsa_amd_async_function(
    system: &'static System,
    function: Option<extern "C" fn(usize)>,
    data: usize,
) -> Result {
    let function = required(function, "the function")?;
    system.handlers.add(Task::new(Vec::new(), move |_| {
        function(data);
        false
    }))
}
