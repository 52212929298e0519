//! The protocol with the copy engine.
