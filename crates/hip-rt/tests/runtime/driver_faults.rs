//! Calls to the driver that fail.
