//! Packets that are built once and submitted many times.
