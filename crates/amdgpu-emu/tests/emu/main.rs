//! The emulator against outside witnesses: the manual, the host's arithmetic and LLVM.

#[path = "../support/mod.rs"]
mod support;

mod decoder;
mod llvm;
mod programs;
mod random;
