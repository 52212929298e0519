//! The loader through its public interface.

mod archives;
mod bad_input;
mod bundles;
mod costs;
mod kernels;
mod loading;
mod references;
mod support;
mod targets;
