//! What profilers and tracers call.
