//! The linked library's exports. `link/src/trampolines.rs` generates them, and the tables read here.
//!
//! Each export is a trampoline that jumps through a slot. The slot normally leads to the function's
//! body. Pointing it at the trampoline's second half sends calls, with their arguments, to `barehip_watch`.

use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};

use super::Properties;
use crate::abi::tools::ErrorInfo;

const TRAMPOLINE_SIZE: usize = 32;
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
    trampolines: usize,
    slots: *const AtomicUsize,
    /// For each trampoline, the offset from its entry to its function's properties, or 0 for the defaults.
    properties: *const i32,
    /// A line for each trampoline. It has the name, and then what `link/src/signatures.txt` says of the
    /// function or, for a per-thread variant, `@` and the index of its function.
    lines: *const c_char,
    /// The export `__hipOnError`, if the release has it.
    pub(super) on_error: Option<extern "C" fn(&ErrorInfo)>,
    /// Libraries that agree in this can serve each other: see `siblings`.
    pub(crate) interface: u32,
}

// SAFETY: its pointers lead to constants and atomics, which last as long as the process.
unsafe impl Sync for Library {}

/// Empty where this crate is linked into a Rust program.
pub(crate) static LIBRARY: OnceLock<&Library> = OnceLock::new();

pub(crate) struct Trampoline {
    pub(crate) name: &'static str,
    /// Its `HIP_API_ID`. Tools see only the functions that have one.
    pub(crate) id: Option<u32>,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) properties: Properties<'static>,
    /// For a per-thread variant, the index of its function.
    pub(crate) variant_of: Option<usize>,
    /// What programs call.
    pub(crate) address: usize,
    /// Where the slot leads while no tool watches.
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

pub(crate) fn all() -> &'static [Trampoline] {
    static TRAMPOLINES: LazyLock<Vec<Trampoline>> =
        LazyLock::new(|| LIBRARY.get().map(|it| it.read()).unwrap_or_default());
    &TRAMPOLINES
}

pub(crate) fn named(name: &str) -> Option<&'static Trampoline> {
    all().iter().find(|trampoline| trampoline.name == name)
}

/// Starts or stops sending calls to `barehip_watch`. [`all`] is read first, so a watched call never waits for that.
pub(crate) fn watch(is_on: bool) {
    for trampoline in all().iter().filter(|it| it.id.is_some()) {
        let watched = trampoline.address + TRAMPOLINE_SIZE / 2;
        // Relaxed: either address is right at any time, and the watcher takes a lock.
        trampoline.slot.store(
            if is_on { watched } else { trampoline.body },
            Ordering::Relaxed,
        );
    }
}

impl Library {
    /// Sends each call that enters this library to the same export of `host`, which has the same release.
    pub(crate) fn forward_to(&self, host: &Self) {
        // SAFETY: the linker ended the text with a zero.
        let lines = unsafe { CStr::from_ptr(self.lines) }.to_bytes();
        for index in 0..lines.iter().filter(|&&byte| byte == b'\n').count() {
            // SAFETY: there is a slot for each line.
            let slot = unsafe { &*self.slots.add(index) };
            // Relaxed: the loader orders a library's initialiser before its calls.
            slot.store(
                host.trampolines + index * TRAMPOLINE_SIZE,
                Ordering::Relaxed,
            );
        }
    }

    fn read(&self) -> Vec<Trampoline> {
        // SAFETY: the linker ended the text with a zero.
        let lines = unsafe { CStr::from_ptr(self.lines) }
            .to_str()
            .unwrap_or_default();
        let trampoline = |(index, line): (usize, &'static str)| {
            let mut fields = line.split(' ');
            // SAFETY: both tables have an entry for each line, and the linker made each offset that is not 0
            // lead to a static that `#[export]` defined.
            let (slot, properties) = unsafe {
                let entry = self.properties.add(index);
                let declared = entry.byte_offset(*entry as isize).cast::<Properties>();
                (&*self.slots.add(index), (*entry != 0).then(|| *declared))
            };
            let [name, number] = [(); 2].map(|()| fields.next().unwrap_or_default());
            Trampoline {
                name,
                id: number.parse().ok(),
                properties: properties.unwrap_or(Properties::named(name)),
                variant_of: number.strip_prefix('@').and_then(|it| it.parse().ok()),
                parameters: fields.filter_map(Parameter::parse).collect(),
                address: self.trampolines + index * TRAMPOLINE_SIZE,
                // Relaxed: no slot is written before this has returned.
                body: slot.load(Ordering::Relaxed),
                slot,
            }
        };
        lines.lines().enumerate().map(trampoline).collect()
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
    pub(crate) trampoline: &'static Trampoline,
    bytes: [[u8; 8]; REGISTER_WORDS + STACK_WORDS],
}

impl Arguments {
    /// # Safety
    ///
    /// `registers` and `stack` are those of a call with `trampoline`'s parameters.
    pub(crate) unsafe fn read(
        trampoline: &'static Trampoline,
        registers: *const [u8; 8],
        stack: *const [u8; 8],
    ) -> Self {
        let ends = trampoline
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
        Self { trampoline, bytes }
    }

    pub(crate) fn bytes(&self, parameter: &Parameter) -> &[u8] {
        &self.bytes[parameter.word..].as_flattened()[..parameter.size]
    }

    /// A parameter that is no aggregate, extended with zeros.
    pub(crate) fn number(&self, parameter: &Parameter) -> u64 {
        little_endian(self.bytes(parameter))
    }

    /// The argument of type `hipStream_t`, or the null stream if there is none.
    pub(crate) fn stream(&self) -> u64 {
        let mut parameters = self.trampoline.parameters.iter();
        let found = parameters.find(|it| it.kind == Kind::Stream);
        found.map_or(0, |parameter| self.number(parameter))
    }

    /// Makes the call, and returns what is in the result's register.
    ///
    /// # Safety
    ///
    /// The function at `address` has the trampoline's parameters.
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
