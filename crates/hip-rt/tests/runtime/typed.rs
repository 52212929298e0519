//! Typed buffers, futures and the rest of the Rust interface.
