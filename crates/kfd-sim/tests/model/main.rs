//! The model, driven by a raw client that can break any rule on purpose.
//!
//! Sizes, offsets and words are written out as figures, from Linux's and ROCr's headers and from
//! what AMD's runtime was seen to send, and not taken from the model.

mod client;

mod coherence;
mod configuration;
mod copy_engine;
mod events;
mod execution;
mod faults;
mod gem;
mod generations;
mod junk;
mod memory;
mod pm4;
mod protocol;
mod queue_creation;
mod scratch;
mod set_up;
mod svm;
