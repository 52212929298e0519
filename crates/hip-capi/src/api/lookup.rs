//! Functions by name.

use crate::abi::HipError;
use crate::call::{call, failure};
use crate::foreign::Text;

/// Where the linked library sends each function that this crate lacks.
#[unsafe(no_mangle)]
extern "C" fn barehip_unimplemented(name: Text) -> HipError {
    let name = name.get("name").unwrap_or_default().to_string_lossy();
    call(&name, || {
        Err(failure!(
            NOT_SUPPORTED,
            "barehip does not implement this function"
        ))
    })
}
