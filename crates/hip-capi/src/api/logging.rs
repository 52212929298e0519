//! The program's own control of the log, which overrides `AMD_LOG_LEVEL` and `AMD_LOG_MASK`.

use parking_lot::Mutex;

use crate::entry::export;
use crate::failure::Result;
use crate::{log, tools};

/// The level and the mask that `hipExtEnableLogging` puts in force.
static WANTED: Mutex<[u64; 2]> = Mutex::new([0; 2]);

fn choose([level, mask]: [u64; 2]) -> Result {
    // The tools decide anew whether calls are watched.
    tools::change(|_| log::choose(level, mask));
    Ok(())
}

/// The size limits ROCm's buffer for the log. Here each line is written at once.
#[export]
fn hipExtSetLoggingParams(level: u64, _size: u64, mask: u64) -> Result {
    *WANTED.lock() = [level, mask];
    Ok(())
}

#[export]
fn hipExtEnableLogging() -> Result {
    let wanted = *WANTED.lock();
    choose(wanted)
}

#[export]
fn hipExtDisableLogging() -> Result {
    choose([0; 2])
}
