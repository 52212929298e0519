//! Environment variables, as people type them.
