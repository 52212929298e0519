//! Graphs.

#[allow(dead_code)]
pub(crate) fn refuse_during_capture(_: &str) -> crate::call::Result {
    Ok(())
}
