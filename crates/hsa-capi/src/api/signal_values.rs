//! Reading, changing and waiting for one signal. Every memory order that HSA names gets the strongest.
//!
//! These have no status to fail with, and take no lock. A null signal reads as zero, and ignores changes.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;

use super::signal::deadline;
use crate::state::signal::{Condition, Signal, wait};

fn with_signal<T: Default>(handle: u64, work: impl FnOnce(&Signal) -> T) -> T {
    // SAFETY: by HSA's contract the signal exists throughout the call.
    unsafe { Signal::from_handle(handle) }
        .map(work)
        .unwrap_or_default()
}

fn change<T: Default>(handle: u64, change: impl FnOnce(&AtomicI64) -> T) -> T {
    with_signal(handle, |signal| signal.change(change))
}

/// Exports one function as `hsa_signal_VERB_ORDER`, for each of the orders.
macro_rules! in_orders {
    ([$($order:ident)*] $verb:ident $function:tt) => {$(
        in_orders!(@one concat!("hsa_signal_", stringify!($verb), "_", stringify!($order), ".body"), $function);
    )*};
    (@one $symbol:expr, { $($function:tt)* }) => {
        const _: () = {
            #[unsafe(export_name = $symbol)]
            extern "C" $($function)*
        };
    };
    ($verb:ident $function:tt) => {
        in_orders!([relaxed acquire release acq_rel scacquire screlease scacq_screl] $verb $function);
    };
}

in_orders!([relaxed acquire scacquire] load {
    fn load(signal: u64) -> i64 {
        with_signal(signal, |it| it.value().load(SeqCst))
    }
});

in_orders!([relaxed acquire scacquire] wait {
    fn wait_for(signal: u64, condition: u32, value: i64, timeout: u64, _hint: u32) -> i64 {
        with_signal(signal, |it| {
            let met_by = wait(deadline(timeout), || Condition(condition, value).check(it));
            met_by.unwrap_or_else(|| it.value().load(SeqCst))
        })
    }
});

in_orders!([relaxed release screlease] store {
    fn store(signal: u64, value: i64) {
        change(signal, |it| it.store(value, SeqCst));
    }
});

in_orders!([relaxed screlease] silent_store {
    fn silent_store(signal: u64, value: i64) {
        with_signal(signal, |it| it.value().store(value, SeqCst));
    }
});

in_orders!(exchange {
    fn exchange(signal: u64, value: i64) -> i64 {
        change(signal, |it| it.swap(value, SeqCst))
    }
});

in_orders!(cas {
    fn compare_and_swap(signal: u64, expected: i64, value: i64) -> i64 {
        change(signal, |it| it.compare_exchange(expected, value, SeqCst, SeqCst).unwrap_or_else(|seen| seen))
    }
});

macro_rules! arithmetic {
    ($($verb:ident = $method:ident),*) => {$(
        in_orders!($verb {
            fn $verb(signal: u64, value: i64) {
                change(signal, |it| it.$method(value, SeqCst));
            }
        });
    )*};
}

arithmetic!(
    add = fetch_add,
    subtract = fetch_sub,
    and = fetch_and,
    or = fetch_or,
    xor = fetch_xor
);
