//! The trampolines through which programs enter a library.
//!
//! Each export is 32 bytes. The first half jumps through a slot, which leads to hip-capi's function
//! or to a stub. The second half sends the call to the watcher, and the slot leads there while a tool
//! wants to see calls. hip-capi's `entry/trampolines.rs` reads the tables that are written here.

use std::collections::BTreeSet;
use std::fmt::Write;

use crate::abi::{ABIS, Abi, Target, plain_name, target};
use crate::signatures::{self, FIRST_STACK_WORD};

/// The function that runs when the library loads.
pub const INITIALISER: &str = "barehip_initialise";

const REGISTERS: [&str; 6] = ["%rdi", "%rsi", "%rdx", "%rcx", "%r8", "%r9"];

/// Functions that are written here. Compilers before clang 15 convert the host's half-precision
/// numbers through them.
const IN_ASSEMBLY: [(&str, &str); 2] = [
    (
        "__gnu_h2f_ieee",
        "vmovd %edi, %xmm0; vcvtph2ps %xmm0, %xmm0; ret",
    ),
    (
        "__gnu_f2h_ieee",
        "vcvtps2ph $0, %xmm0, %xmm0; vpextrw $0, %xmm0, %eax; ret",
    ),
];

/// What a stub does first. `__hipGetPCH` returns no code, so its caller can tell only by a null header of size 0.
fn before_stub(name: &str) -> &'static str {
    match name {
        "__hipGetPCH" => {
            "test %rdi, %rdi; jz 2f; movq $0, (%rdi); 2: test %rsi, %rsi; jz 2f; movl $0, (%rsi); 2: "
        }
        _ => "",
    }
}

/// Saves a call's registers as words, and calls the watcher. The trampoline's index is in r11.
const WATCH: &str = "
watch: .cfi_startproc
    sub $72, %rsp; .cfi_adjust_cfa_offset 72
    mov %rdi, (%rsp); mov %rsi, 8(%rsp); mov %rdx, 16(%rsp); mov %rcx, 24(%rsp)
    mov %r8, 32(%rsp); mov %r9, 40(%rsp); movq %xmm0, 48(%rsp); movq %xmm1, 56(%rsp)
    mov %r11, %rdi; mov %rsp, %rsi; lea 80(%rsp), %rdx
    call barehip_watch
    add $72, %rsp; .cfi_adjust_cfa_offset -72
    ret; .cfi_endproc
";

/// The name that hip-capi's function is given, so that its trampoline can have the real one.
pub(crate) fn body(name: &str) -> String {
    format!("{name}.body")
}

/// The symbol under which `#[export]` leaves a function's properties for the watcher.
fn properties(name: &str) -> String {
    format!("{name}.properties")
}

fn in_assembly(name: &str) -> Option<&'static str> {
    let found = IN_ASSEMBLY.iter().find(|(known, _)| *known == name);
    found.map(|(_, code)| *code)
}

/// The global symbols of hip-capi's archive.
#[derive(Clone, Debug, Default)]
pub struct Archive(pub BTreeSet<String>);

impl Archive {
    /// Whether the export `symbol` leads to more than a stub.
    pub fn implements(&self, symbol: &str) -> bool {
        let (Target::Function(name) | Target::PerThread(name)) = target(symbol);
        self.0.contains(name) || in_assembly(name).is_some()
    }

    /// Each function's old and new name. The archive needs the new ones before it is linked.
    pub fn renames(&self) -> impl Iterator<Item = (&str, String)> {
        let symbols = ABIS.iter().flat_map(|abi| abi.symbols());
        let names: BTreeSet<_> = symbols.map(|(symbol, _)| plain_name(symbol)).collect();
        let defined = names.into_iter().filter(|name| self.0.contains(*name));
        defined.map(|name| (name, body(name)))
    }

    /// The source of one library's trampolines and tables. `barehip doctor` reads its list of stubs.
    pub fn assembly(&self, abi: Abi) -> String {
        self.trampolines(abi, true) + &self.hsa_host()
    }

    /// Unless they are exported, only the library's table has a global name: `library_7` for HIP 7.
    pub(crate) fn trampolines(&self, abi: Abi, is_exported: bool) -> String {
        let global = if is_exported { ".globl" } else { ".local" };
        let symbols = Vec::from_iter(abi.symbols().into_iter().map(|(symbol, _)| symbol));
        let index_of = |name| symbols.iter().position(|&symbol| symbol == name);
        let [mut entries, mut code, mut slots] = [const { String::new() }; 3];
        let [mut lines, mut records, mut stubs] = [const { String::new() }; 3];
        for (index, &symbol) in symbols.iter().enumerate() {
            writeln!(
                entries,
                ".balign 32; {global} {symbol}; .type {symbol}, @function; .size {symbol}, 32
                 {symbol}: jmp *slots+8*{index}(%rip)
                 .balign 16; .Lwatched{index}: mov ${index}, %r11d; jmp watch"
            )
            .unwrap();
            let mut label_of = |own: &str| {
                writeln!(code, ".Lown{index}: {own}").unwrap();
                format!(".Lown{index}")
            };
            let mut line = signatures::of(abi, symbol).unwrap_or_default().to_owned();
            let destination = match target(symbol) {
                _ if !self.implements(symbol) => {
                    writeln!(stubs, ".asciz \"{symbol}\"").unwrap();
                    let name = plain_name(symbol);
                    let first = before_stub(name);
                    label_of(&format!(
                        "{first}lea 1f(%rip), %rdi; jmp barehip_unimplemented; 1: .asciz \"{name}\""
                    ))
                }
                // Through the function's own trampoline, so that tools see the call.
                Target::Function(name) if name != symbol && index_of(name).is_some() => name.into(),
                Target::Function(name) => in_assembly(name).map_or_else(|| body(name), label_of),
                Target::PerThread(name) => {
                    line = format!("@{}", index_of(name).expect("a variant has its function"));
                    let watched = || format!(".Lwatched{index}");
                    replace_null_stream(abi, name).map_or_else(watched, |own| label_of(&own))
                }
            };
            writeln!(slots, ".quad {destination}").unwrap();
            writeln!(lines, ".ascii \"{symbol} {line}\\n\"").unwrap();
            // Offsets, since addresses would each cost a relocation when the library loads.
            match properties(symbol) {
                record if self.0.contains(&record) => writeln!(records, ".long {record} - ."),
                _ => writeln!(records, ".long 0"),
            }
            .unwrap();
        }
        let on_error = index_of("__hipOnError")
            .map_or("0".into(), |index| format!(".Ltrampolines+32*{index}"));
        let (major, record_size) = (abi.major, signatures::record_size(abi));
        let interface = self.interface();
        format!(
            ".section .note.GNU-stack, \"\", @progbits
             .text; .balign 32; .cfi_startproc
             .Ltrampolines: {entries} {code}
             {global} {INITIALISER}; {INITIALISER}: lea library_{major}(%rip), %rdi; jmp barehip_load
             .cfi_endproc {WATCH}
             .section .rodata; .balign 4; properties: {records} lines: {lines} .byte 0
             .section .barehip.stubs, \"\", @progbits; .byte 0; {stubs}
             .data; .balign 8; slots: {slots}
             .globl library_{major}; library_{major}: .quad {major}, {record_size}, .Ltrampolines, slots
             .quad properties, lines, {on_error}, {interface}\n"
        )
    }
}

/// Code that calls `function` with `hipStreamPerThread`, 2, in place of the null stream, 0.
/// `hipStreamLegacy` stays what it says. There is none for a function that takes no stream.
fn replace_null_stream(abi: Abi, function: &str) -> Option<String> {
    let signature = signatures::of(abi, function).expect("a variant's function has a signature");
    let word = signatures::stream_word(signature)?;
    let stream = match word.checked_sub(FIRST_STACK_WORD) {
        Some(slot) => format!("{}(%rsp)", 8 + 8 * slot),
        None => REGISTERS[word].into(),
    };
    Some(format!(
        "cmpq $0, {stream}; jne {function}; movq $2, {stream}; jmp {function}"
    ))
}
