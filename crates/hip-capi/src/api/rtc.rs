//! Compiling at run time.
