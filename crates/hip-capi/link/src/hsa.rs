//! `libhsa-runtime64.so.1`: its exports, and the tables through which it and a `libamdhip64.so` share one
//! runtime. hip-capi's `entry/siblings.rs` reads those, and says how they are used.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::abi::{ABIS, EXTENSION_NODE};
use crate::trampolines::{Archive, body};

/// The library's file name, by which programs ask for it.
pub const SONAME: &str = "libhsa-runtime64.so.1";
/// Where an installed prefix has it, below `lib`. There it hides AMD's from no program that did not ask.
pub const INSTALLED_FOLDER: &str = "barehip/hsa";
/// AMD's one version node.
pub const NODE: &str = "ROCR_1";
/// The one export that is no function: an `r_debug`. Ours lists no code.
pub const VARIABLE: &str = "_amdgpu_r_debug";
/// The function that runs when the library loads.
pub const INITIALISER: &str = "barehip_initialise_hsa";

/// What stubs jump to, with their name. It has the first slot.
const UNIMPLEMENTED: &str = "barehip_hsa_unimplemented";
/// The functions through which HIP announces its memory, in the order of hsa-capi's `announce::Hook`.
const HOOKED: [&str; 4] = [
    "hsa_amd_memory_pool_allocate",
    "hsa_amd_memory_pool_free",
    "hsa_amd_vmem_map",
    "hsa_amd_vmem_unmap",
];

// The types of our ELF notes.
const SERVES_HSA: u32 = 1;
const SERVES_HIP: u32 = 2;

/// The functions that the library exports.
pub fn functions() -> impl Iterator<Item = &'static str> {
    let lines = include_str!("hsa_exports.txt").lines();
    (lines.filter(|line| !line.starts_with('#'))).flat_map(str::split_whitespace)
}

/// A linker script that exports [`functions`] and [`VARIABLE`], and hides the rest.
pub fn version_script() -> String {
    let names = String::from_iter(functions().map(|name| format!(" {name};")));
    format!("{NODE} {{ global: {VARIABLE};{names} }};\n{EXTENSION_NODE} {{ local: *; }};\n")
}

impl Archive {
    /// The HSA functions that are more than stubs.
    pub fn hsa_functions(&self) -> Vec<&'static str> {
        Vec::from_iter(functions().filter(|name| self.0.contains(&body(name))))
    }

    /// A number that two libraries share only if their tables have the same order.
    pub(crate) fn interface(&self) -> u32 {
        let mut hasher = DefaultHasher::new();
        let hip = ABIS.map(|abi| abi.symbols());
        (env!("CARGO_PKG_VERSION"), hip, self.hsa_functions()).hash(&mut hasher);
        hasher.finish() as u32
    }

    /// A note that leads a sibling to `function`, which gets `table` after the sibling's own argument.
    fn note(&self, kind: u32, function: &str, table: &str) -> String {
        let interface = self.interface();
        format!(
            ".section .text.hsa_serve, \"ax\", @progbits
             .Lserve: lea {table}(%rip), %rsi; jmp {function}
             .section .note.barehip, \"a\", @note; .balign 4
             .long 8, 8, {kind}; .asciz \"barehip\"; .long {interface}, .Lserve - .\n"
        )
    }

    /// Where each slot of the HSA library leads, as offsets, which cost no relocation.
    fn hsa_bodies(&self) -> String {
        let bodies = self.hsa_functions().into_iter().map(body);
        let offsets = String::from_iter(bodies.map(|body| format!(".long {body} - .\n")));
        format!(
            ".section .rodata.hsa_bodies, \"a\", @progbits; .balign 4
             hsa_bodies: .long {UNIMPLEMENTED} - .\n{offsets}"
        )
    }

    /// What a HIP library needs in order to serve the HSA library.
    pub(crate) fn hsa_host(&self) -> String {
        self.hsa_bodies() + &self.note(SERVES_HSA, "barehip_serve_hsa", "hsa_bodies")
    }

    /// The sources of the HSA library: its exports, and then a hidden copy of each HIP release's.
    pub fn hsa_assembly(&self) -> Vec<String> {
        let implemented = self.hsa_functions();
        let mut code = String::new();
        for name in functions() {
            let jump = match implemented.iter().position(|it| *it == name) {
                Some(index) => format!("jmp *slots+8*{}(%rip)", index + 1),
                None => format!("lea 1f(%rip), %rdi; jmp *slots(%rip); 1: .asciz \"{name}\""),
            };
            writeln!(
                code,
                ".balign 16; .globl {name}; .type {name}, @function
                 {name}: .L{name}: {jump}; .size {name}, . - {name}"
            )
            .unwrap();
        }
        // Given a hook's number, this returns what the loader or a patcher has put in that function's place.
        code += "hooked:\n";
        for (number, name) in HOOKED.iter().enumerate() {
            writeln!(
                code,
                "cmp ${number}, %edi; jne 1f; mov {name}@GOTPCREL(%rip), %rax; lea .L{name}(%rip), %rcx; jmp 2f; 1:"
            )
            .unwrap();
        }
        code += "2: cmp %rax, %rcx; jne 3f; xor %eax, %eax; 3: ret\n";

        let slots = String::from_iter(implemented.iter().map(|it| format!(", {}", body(it))));
        let libraries = ABIS.map(|abi| format!("library_{}", abi.major)).join(", ");
        let (count, interface) = (implemented.len() + 1, self.interface());
        let stubs = functions().filter(|name| !implemented.contains(name));
        let stubs = String::from_iter(stubs.map(|name| format!(".asciz \"{name}\"\n")));
        let own = format!(
            ".section .note.GNU-stack, \"\", @progbits
             .text; .cfi_startproc; {code}
             .globl {INITIALISER}
             {INITIALISER}: lea library(%rip), %rdi; lea hsa_bodies(%rip), %rsi; jmp barehip_load_hsa
             .cfi_endproc
             .bss; .balign 8; .globl {VARIABLE}; .type {VARIABLE}, @object; .size {VARIABLE}, 40
             {VARIABLE}: .zero 40
             .section .barehip.stubs, \"\", @progbits; .byte 0; {stubs}
             .data; .balign 8; slots: .quad {UNIMPLEMENTED}{slots}
             library: .quad slots, {count}, hooked, {interface}
             hip_libraries: .quad {libraries}\n"
        );
        let note = self.note(SERVES_HIP, "barehip_serve_hip", "hip_libraries");
        let hip = ABIS.map(|abi| self.trampolines(abi, false));
        Vec::from_iter([own + &self.hsa_bodies() + &note].into_iter().chain(hip))
    }
}
