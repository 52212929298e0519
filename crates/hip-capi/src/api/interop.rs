//! What a Rust program needs to share its runtime with HIP libraries.
