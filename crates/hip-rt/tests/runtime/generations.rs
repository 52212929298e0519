//! The runtime on each generation of GPU.
