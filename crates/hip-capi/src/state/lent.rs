//! Streams of a Rust program's that have a handle for the length of one call on this thread.

use std::cell::Cell;
use std::ptr::NonNull;

use hip_rt::Stream;

use super::handles::{Handle, Kind};

/// A stream's handle is the same each time, so that a library may keep it from one call to the next.
fn handle_of(stream: &Stream) -> Handle {
    Handle::numbered(Kind::LentStream, stream.id() as usize)
}

/// It lies on the stack of [`lend`], and is in the thread's list until it is dropped.
struct Loan {
    stream: NonNull<Stream>,
    outer: *const Loan,
}

thread_local!(static INNERMOST: Cell<*const Loan> = const { Cell::new(std::ptr::null()) });

impl Drop for Loan {
    fn drop(&mut self) {
        INNERMOST.set(self.outer);
    }
}

pub(crate) fn lend<T>(stream: &Stream, work: impl FnOnce(Handle) -> T) -> T {
    let loan = Loan {
        stream: stream.into(),
        outer: INNERMOST.get(),
    };
    INNERMOST.set(&raw const loan);
    work(handle_of(stream))
}

/// The stream that is lent as `handle`. It outlasts the current C call.
#[cold]
pub(super) fn lent(handle: Handle) -> Option<NonNull<Stream>> {
    // SAFETY: each loan in the list is on this thread's stack, and borrows its stream.
    unsafe {
        let mut loans = std::iter::successors(INNERMOST.get().as_ref(), |it| it.outer.as_ref());
        Some(
            loans
                .find(|it| handle_of(it.stream.as_ref()) == handle)?
                .stream,
        )
    }
}
