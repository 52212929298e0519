//! Memory and events that processes share.
