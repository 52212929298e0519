//! What every C call does around its work: catch panics, and keep the last error.

use std::fmt;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use crate::abi::HipError;
use crate::thread;

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

/// HIP's code for a failure, and the detail that the code loses. There is none for "not ready",
/// which programs poll for.
#[derive(Clone)]
pub(crate) struct Failure {
    pub(crate) code: HipError,
    /// A thin pointer, so that a result fits in two registers.
    #[expect(clippy::box_collection)]
    message: Option<Box<String>>,
}

impl Failure {
    pub(crate) const NOT_READY: Self = Self {
        code: HipError::NOT_READY,
        message: None,
    };

    #[cold]
    pub(crate) fn new(code: HipError, message: fmt::Arguments<'_>) -> Self {
        let message = Some(Box::new(message.to_string()));
        Self { code, message }
    }

    /// The same failure under another code, where a function's documentation asks for that.
    pub(crate) fn recode(mut self, from: HipError, to: HipError) -> Self {
        if self.code == from {
            self.code = to;
        }
        self
    }
}

/// A [`Failure`] with the named code and a formatted message.
macro_rules! failure {
    ($code:ident, $($message:tt)*) => {
        $crate::call::Failure::new($crate::abi::HipError::$code, format_args!($($message)*))
    };
}
pub(crate) use failure;

/// Runs the body of the C function `name`. As in HIP 5 and 6, its code becomes the thread's last
/// error even if it is success.
#[inline(always)]
pub(crate) fn call(name: &str, body: impl FnOnce() -> Result) -> HipError {
    let code = quietly(name, body);
    thread::set_last_error(code);
    code
}

/// As [`call`], for functions that return no code and so leave the last error alone.
#[inline(always)]
pub(crate) fn quietly(name: &str, body: impl FnOnce() -> Result) -> HipError {
    // Locks do not poison and shared state is changed in single steps, so later calls still work.
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => HipError::SUCCESS,
        Ok(Err(failure)) => report(name, failure),
        Err(_) => report(
            name,
            failure!(UNKNOWN, "barehip has a bug; please report the panic"),
        ),
    }
}

#[cold]
fn report(name: &str, failure: Failure) -> HipError {
    static LOG_ERRORS: LazyLock<bool> = LazyLock::new(|| {
        let level = std::env::var("AMD_LOG_LEVEL").unwrap_or_default();
        // Whoever sets it to a word wants to see something too.
        level
            .trim()
            .parse()
            .map_or(!level.trim().is_empty(), |level: i64| level > 0)
    });
    if let Some(message) = failure.message {
        let line = format!("{name}: {message}");
        if *LOG_ERRORS {
            let code = failure.code.name().to_string_lossy();
            // One write, so that threads do not mix their lines. A closed stream is no failure.
            let _ = std::io::stderr().write_all(format!("barehip: {code} in {line}\n").as_bytes());
        }
        thread::with(|state| state.set_message(&line));
    }
    failure.code
}
