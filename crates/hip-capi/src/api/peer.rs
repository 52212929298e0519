//! One device's access to another's memory.
