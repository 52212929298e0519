//! A status with its message, and where messages go.

use std::fmt;
use std::sync::OnceLock;

use hip_rt::ErrorKind;

use crate::abi::Status;

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

pub(crate) struct Failure {
    pub(crate) status: Status,
    /// A callback's status has none.
    pub(crate) message: Option<String>,
}

/// A [`Failure`] with the named status and a formatted message.
macro_rules! failure {
    ($status:ident, $($message:tt)*) => {
        $crate::failure::Failure {
            status: $crate::abi::Status::$status,
            message: Some(format!($($message)*)),
        }
    };
}
pub(crate) use failure;

impl From<hip_rt::Error> for Failure {
    fn from(error: hip_rt::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::InvalidValue | ErrorKind::InvalidHandle => Status::INVALID_ARGUMENT,
            ErrorKind::InvalidDevice => Status::INVALID_AGENT,
            ErrorKind::NoDevice | ErrorKind::OutOfMemory | ErrorKind::PeerAccessUnsupported => {
                Status::OUT_OF_RESOURCES
            }
            ErrorKind::NotSupported => Status::NOT_SUPPORTED,
            ErrorKind::IllegalAddress => Status::MEMORY_FAULT,
            ErrorKind::LaunchFailure => Status::EXCEPTION,
            ErrorKind::Forked => Status::NOT_INITIALIZED,
            _ => Status::ERROR,
        };
        let message = Some(error.to_string());
        Self { status, message }
    }
}

impl From<kfd_ioctl::Error> for Failure {
    fn from(error: kfd_ioctl::Error) -> Self {
        hip_rt::Error::from(error).into()
    }
}

impl Failure {
    /// The same failure, with `new` for its status if that was `old`.
    pub(crate) fn recode(self, old: Status, new: Status) -> Self {
        let status = if self.status == old { new } else { self.status };
        Self { status, ..self }
    }
}

/// Why a line is written.
#[derive(Clone, Copy)]
pub enum Report {
    /// A call has failed, and its caller knows. Only a log shows it.
    Failure,
    /// The user should know of this, and the program cannot tell them.
    Notice,
}

pub(crate) static REPORT: OnceLock<fn(Report, fmt::Arguments<'_>)> = OnceLock::new();

pub(crate) fn report(kind: Report, line: fmt::Arguments<'_>) {
    REPORT.get().inspect(|report| report(kind, line));
}
