//! The linked library's exports, each a jump through a slot. `xtask/src/exports.rs` builds them.
//!
//! Pointing a slot at its gate's second half sends calls, with their arguments, to `barehip_watch`.

use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};

const GATE_SIZE: usize = 32;
/// The words of a call that are in registers: six integer ones, then two vector ones.
const REGISTER_WORDS: usize = 8;
/// More than any function has on the stack.
const STACK_WORDS: usize = 16;

/// What the linked library says of itself.
#[repr(C)]
pub(crate) struct Library {
    pub(crate) major: usize,
    /// The size of `hip_api_data_t`.
    pub(crate) record_size: usize,
    gates: usize,
    slots: *const AtomicUsize,
    /// A line for each gate: its name, and what `xtask/src/api/signatures.txt` says of it.
    lines: *const c_char,
}

// SAFETY: it points to constants and atomics, which last as long as the process.
unsafe impl Sync for Library {}

/// Empty where this crate is linked into a Rust program.
pub(crate) static LIBRARY: OnceLock<&Library> = OnceLock::new();

pub(crate) struct Gate {
    pub(crate) name: &'static str,
    /// Its `HIP_API_ID`. Tools see only the functions that have one.
    pub(crate) id: Option<u32>,
    pub(crate) parameters: Vec<Parameter>,
    /// What programs call.
    pub(crate) address: usize,
    /// Where the slot leads while nobody watches.
    pub(crate) body: usize,
    slot: &'static AtomicUsize,
}

pub(crate) struct Parameter {
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
    size: usize,
    /// Its place in `hip_api_data_t`.
    pub(crate) offset: usize,
    word: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Stream,
    Pointer,
    Float,
    Aggregate,
    Unsigned,
    Signed,
}

impl Parameter {
    fn parse(text: &'static str) -> Option<Self> {
        let mut fields = text.split(':');
        let name = fields.next()?;
        let kind = match fields.next()? {
            "s" => Kind::Stream,
            "f" => Kind::Float,
            "a" => Kind::Aggregate,
            "u" => Kind::Unsigned,
            "i" => Kind::Signed,
            _ => Kind::Pointer,
        };
        let mut number = || fields.next()?.parse().ok();
        Some(Self {
            name,
            kind,
            size: number()?,
            offset: number()?,
            word: number()?,
        })
    }
}

pub(crate) fn all() -> &'static [Gate] {
    static GATES: LazyLock<Vec<Gate>> =
        LazyLock::new(|| LIBRARY.get().map(|it| it.read()).unwrap_or_default());
    &GATES
}

pub(crate) fn named(name: &str) -> Option<&'static Gate> {
    all().iter().find(|gate| gate.name == name)
}

/// Whether [`all`] has been read, so that [`watch`] waits for nobody.
static WAS_WATCHED: AtomicBool = AtomicBool::new(false);

/// For a forked child, which must not take the watcher's lock.
pub(super) fn stop_watching() {
    // Acquire: pairs with the store in `watch`.
    if WAS_WATCHED.load(Ordering::Acquire) {
        watch(false);
    }
}

/// Starts or stops sending calls to `barehip_watch`.
pub(crate) fn watch(is_on: bool) {
    let gates = all();
    // Release: pairs with the load in `stop_watching`.
    WAS_WATCHED.store(true, Ordering::Release);
    for gate in gates.iter().filter(|gate| gate.id.is_some()) {
        let watched = gate.address + GATE_SIZE / 2;
        // Relaxed: either address is right at any time, and the watcher takes a lock.
        gate.slot
            .store(if is_on { watched } else { gate.body }, Ordering::Relaxed);
    }
}

impl Library {
    fn read(&self) -> Vec<Gate> {
        // SAFETY: the linker ended the text with a zero.
        let lines = unsafe { CStr::from_ptr(self.lines) }
            .to_str()
            .unwrap_or_default();
        let gate = |(index, line): (usize, &'static str)| {
            let mut fields = line.split(' ');
            // SAFETY: there is a slot for each line.
            let slot = unsafe { &*self.slots.add(index) };
            Gate {
                name: fields.next().unwrap_or_default(),
                id: fields.next().and_then(|id| id.parse().ok()),
                parameters: fields.filter_map(Parameter::parse).collect(),
                address: self.gates + index * GATE_SIZE,
                // Relaxed: no slot is written before this has returned.
                body: slot.load(Ordering::Relaxed),
                slot,
            }
        };
        lines.lines().enumerate().map(gate).collect()
    }
}

pub(crate) fn little_endian(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .rev()
        .fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// The arguments of one call.
pub(crate) struct Arguments {
    pub(crate) gate: &'static Gate,
    bytes: [[u8; 8]; REGISTER_WORDS + STACK_WORDS],
}

impl Arguments {
    /// # Safety
    ///
    /// `registers` and `stack` are those of a call with `gate`'s parameters.
    pub(crate) unsafe fn read(
        gate: &'static Gate,
        registers: *const [u8; 8],
        stack: *const [u8; 8],
    ) -> Self {
        let ends = gate
            .parameters
            .iter()
            .map(|it| it.word + it.size.div_ceil(8));
        let end = ends.max().unwrap_or(0);
        // SAFETY: all registers were saved, and the stack is read only as far as the parameters go.
        let bytes = std::array::from_fn(|word| unsafe {
            match word.checked_sub(REGISTER_WORDS) {
                None => registers.add(word).read(),
                Some(index) if word < end => stack.add(index).read(),
                Some(_) => [0; 8],
            }
        });
        Self { gate, bytes }
    }

    pub(crate) fn bytes(&self, parameter: &Parameter) -> &[u8] {
        &self.bytes[parameter.word..].as_flattened()[..parameter.size]
    }

    /// A parameter that is no aggregate, extended with zeros.
    pub(crate) fn number(&self, parameter: &Parameter) -> u64 {
        little_endian(self.bytes(parameter))
    }

    /// The first parameter that has one of these names.
    pub(crate) fn named(&self, names: &[&str]) -> Option<u64> {
        let found = self
            .gate
            .parameters
            .iter()
            .find(|it| names.contains(&it.name));
        found.map(|parameter| self.number(parameter))
    }

    /// Makes the call, and returns what is in the result's register.
    ///
    /// # Safety
    ///
    /// The function at `address` has the gate's parameters.
    pub(crate) unsafe fn pass_to(&self, address: usize) -> u64 {
        #[repr(C)]
        struct Stack([u64; STACK_WORDS]);
        type Function = extern "C" fn(u64, u64, u64, u64, u64, u64, f64, f64, Stack) -> u64;

        let [a, b, c, d, e, f, x, y, stack @ ..] = self.bytes.map(u64::from_ne_bytes);
        // SAFETY: each argument goes where it came in. The callee ignores the rest, which its caller removes.
        let function = unsafe { std::mem::transmute::<usize, Function>(address) };
        function(
            a,
            b,
            c,
            d,
            e,
            f,
            f64::from_bits(x),
            f64::from_bits(y),
            Stack(stack),
        )
    }
}
