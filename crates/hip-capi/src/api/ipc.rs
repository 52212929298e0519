//! Handles that processes share.
