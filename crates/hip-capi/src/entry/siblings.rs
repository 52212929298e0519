//! One runtime for `libamdhip64.so` and `libhsa-runtime64.so.1`, which Linux's driver demands.
//!
//! Each library is a link of the same archive, and so has all the code of both interfaces. One of them is
//! the *host*, whose copy runs. The other's initialiser points its slots there, and none of its own code runs
//! again. The HSA library is the host only if no HIP library was mapped when it started. It then has a hidden
//! set of trampolines for each release, and takes the release of the HIP library that comes to join it.
//!
//! So a process that has only HIP loads no second file, and no call costs it more. Siblings find each other
//! by an ELF note, which works under any file name and under `RTLD_LOCAL`, and opens nothing. The loader runs
//! initialisers one at a time, and only once everything that is mapped has been relocated.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::{fmt, ptr, slice};

use hsa_capi::Report;

use super::trampolines::Library;
use crate::log;

// The types of our notes, as in `link/src/hsa.rs`.
const SERVES_HSA: u32 = 1;
const SERVES_HIP: u32 = 2;

/// What the linked HSA library says of itself.
#[repr(C)]
struct HsaLibrary {
    slots: *const AtomicUsize,
    slot_count: usize,
    hooked: hsa_capi::announce::Hooked,
    interface: u32,
}

/// Relaxed: only initialisers use it.
static IS_HSA_HOST: AtomicBool = AtomicBool::new(false);

/// Whether this is the HSA library, and it found no HIP library to join.
pub(crate) fn is_hsa_host() -> bool {
    IS_HSA_HOST.load(Ordering::Relaxed)
}

/// Has the HSA library serve this HIP library, if that is loaded and is the host.
pub(crate) fn join_hsa_library(own: &'static Library) -> bool {
    find(SERVES_HIP, own.interface).is_some_and(|serve| serve(ptr::from_ref(own).cast()))
}

/// The HSA library's initialiser.
#[unsafe(no_mangle)]
extern "C" fn barehip_load_hsa(own: &'static HsaLibrary, bodies: *const i32) {
    if !find(SERVES_HSA, own.interface).is_some_and(|serve| serve(ptr::from_ref(own).cast())) {
        IS_HSA_HOST.store(barehip_serve_hsa(own, bodies), Ordering::Relaxed);
    }
}

/// Runs in the host. `bodies` has an offset to its function for each of the guest's slots.
#[unsafe(no_mangle)]
extern "C" fn barehip_serve_hsa(guest: &'static HsaLibrary, bodies: *const i32) -> bool {
    for index in 0..guest.slot_count {
        // SAFETY: the two libraries have the same interface, so both tables have this many entries.
        let (slot, entry) = unsafe { (&*guest.slots.add(index), &*bodies.add(index)) };
        let body = (ptr::from_ref(entry).addr()).wrapping_add_signed(*entry as isize);
        // Relaxed: the loader orders a library's initialiser before its calls.
        slot.store(body, Ordering::Relaxed);
    }
    hsa_capi::connect(guest.hooked, report);
    true
}

fn report(kind: Report, line: fmt::Arguments<'_>) {
    let is_shown = match kind {
        Report::Failure => log::shows_errors(),
        Report::Notice => !log::is_silenced(),
    };
    if is_shown {
        log::write(line);
    }
}

/// Takes the guest's description, and returns whether it is now served.
type Serve = extern "C" fn(*const c_void) -> bool;

/// The function in the note of this `kind`, of the first loaded library that has one.
fn find(kind: u32, interface: u32) -> Option<Serve> {
    /// A note's sizes, type and name, and then the interface. An offset to the function follows.
    type Wanted = [u32; 6];
    struct Search(Wanted, Option<usize>);

    unsafe extern "C" fn visit(
        object: *mut libc::dl_phdr_info,
        _: usize,
        search: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes a mapped object, and passes on the pointer that it was given.
        let (object, Search(wanted, found)) = unsafe { (&*object, &mut *search.cast::<Search>()) };
        // SAFETY: the object has that many headers.
        let headers = unsafe { slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
        let is_mapped = |note: &libc::Elf64_Phdr| {
            headers.iter().any(|it| {
                it.p_type == libc::PT_LOAD
                    && it.p_flags & libc::PF_R != 0
                    && it.p_vaddr <= note.p_vaddr
                    && note.p_vaddr + note.p_filesz <= it.p_vaddr + it.p_filesz
            })
        };
        let notes = (headers.iter()).filter(|it| it.p_type == libc::PT_NOTE && it.p_vaddr % 4 == 0);
        for segment in notes.filter(|it| is_mapped(it)) {
            let start = object.dlpi_addr.wrapping_add(segment.p_vaddr) as usize;
            let (first, count) = (
                ptr::with_exposed_provenance(start),
                segment.p_filesz as usize / 4,
            );
            // SAFETY: the segment is aligned, and lies in one that is mapped and readable.
            let words: &[u32] = unsafe { slice::from_raw_parts(first, count) };
            if let Some([.., offset]) = words.windows(7).find(|it| it.starts_with(wanted)) {
                let place = ptr::from_ref(offset).addr();
                *found = Some(place.wrapping_add_signed(offset.cast_signed() as isize));
            }
        }
        found.is_some().into()
    }

    let name = [*b"bare", *b"hip\0"].map(u32::from_ne_bytes);
    let mut search = Search([8, 8, kind, name[0], name[1], interface], None);
    // SAFETY: `visit` takes its argument for a `Search`, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    // SAFETY: the linker made the offset lead to such a function, in a library that is never unloaded.
    (search.1).map(|address| unsafe { std::mem::transmute::<usize, Serve>(address) })
}
