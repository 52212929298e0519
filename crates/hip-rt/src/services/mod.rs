//! What running kernels need from the host.

mod trap;

use parking_lot::Mutex;

/// One device's services. Each starts at its first use.
#[derive(Default)]
pub(crate) struct Services {
    has_trap_handler: Mutex<bool>,
}
