//! The exports that hip-capi does not define itself, in assembly, which needs no signatures.

use std::fmt::Write;

use crate::abi::{Abi, plain_name};

/// The function that runs when the library loads.
pub(crate) const INITIALISER: &str = "barehip_initialise";

/// An initialiser, C++ names for C functions, and a stub for every other name that is not `defined`.
pub(crate) fn assembly(abi: Abi, defined: &[&str]) -> String {
    let mut text = String::from(".section .note.GNU-stack,\"\",@progbits\n.text\n");
    let mut function = |name: &str, body: String| {
        writeln!(
            text,
            ".globl {name}\n.type {name},@function\n{name}: {body}"
        )
        .unwrap();
    };
    function(
        INITIALISER,
        format!("mov ${}, %edi; jmp barehip_select_abi", abi.major),
    );
    for (symbol, _) in abi.symbols() {
        let name = plain_name(symbol);
        if !defined.contains(&symbol) {
            let body = match defined.contains(&name) {
                true => format!("jmp {name}"),
                false => {
                    format!("lea 1f(%rip), %rdi; jmp barehip_unimplemented; 1: .asciz \"{name}\"")
                }
            };
            function(symbol, body);
        }
    }
    text
}
