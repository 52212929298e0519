//! Environment variables, read in one way.
