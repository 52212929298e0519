//! Decodes and executes AMD GPU machine code on the CPU.
//!
//! It is the inside of `kfd-sim`, and its interface may change in any release.
//!
//! The crate knows nothing of drivers, queues or kernel descriptors. Its caller
//!
//! 1. implements [`Memory`], through which every access of a wave goes;
//! 2. keeps one [`CodeCache`] for each GPU, as its instruction cache;
//! 3. makes a [`WorkGroup`] and gives each [`Wave`] its initial registers;
//! 4. calls [`WorkGroup::run`] until it returns [`Stop::Finished`].
//!
//! A work-group is `Send` and can be suspended between any two instructions,
//! so many can share one thread, or be spread over several.
//!
//! # What is executed
//!
//! The meanings come from AMD's ISA manuals, from LLVM, and from AMD's simulator, rocjitsu. None has been compared with a
//! real GPU. [`Arch`] lists the instruction sets. Their scalar, vector, matrix, memory, LDS and image instructions run,
//! with their modifiers, apart from the opcodes in this crate's `tests/emu/not_executed.md`.
//!
//! Rounding, denormals, `IEEE`, `DX10_CLAMP` and `FP16_OVFL` follow the MODE register, whatever floating-point environment
//! the host has. Registers and LDS start as [`POISON`], and not zero. A wave enters a trap handler with the registers that
//! Linux's first-level handler for its generation leaves.
//!
//! Nothing is skipped. An opcode that is not executed stops its wave with its name and address, and so do these:
//!
//! - Bytes that are no instruction, and the encodings for exports, interpolation and parameter loads.
//! - The modifiers `tfe`, `lwe` and `r128`, `gds` outside global wave sync, and DPP or SDWA on `v_movrel*`.
//! - The operands `lds_direct` and `src_pops_exiting_wave_id`, and a register beyond those that the kernel asks for.
//! - A format that is larger than the element of its swizzled buffer.
//! - A hardware register other than MODE, STATUS, TRAPSTS, HW_ID, HW_ID1, HW_ID2, XCC_ID, GPR_ALLOC, LDS_ALLOC, IB_STS,
//!   SH_MEM_BASES, the scratch base, SHADER_CYCLES, STATE_PRIV, EXCP_FLAG_PRIV, EXCP_FLAG_USER, TRAP_CTRL and SCHED_MODE.
//!
//! ## Cache bits
//!
//! Each access reaches [`Memory`] with the [`Scope`] that its bits amount to. An atomic has at least device scope, except
//! on gfx1201, where it has the scope that it names.
//!
//! | Chip | Device scope | System scope | Writes L2 back | Invalidates L2 | Invalidates the first level |
//! |---|---|---|---|---|---|
//! | gfx900 to gfx908 | `glc` | | | | `buffer_wbinvl1*` |
//! | gfx90a | `glc` | | `buffer_wbl2` | `buffer_invl2` | `buffer_wbinvl1*` |
//! | gfx942, gfx950 | `sc1` | `sc0 sc1`, or `sc1` on an atomic | `buffer_wbl2 sc1` | `buffer_inv sc0 sc1` | `buffer_inv sc1` |
//! | gfx10 | `glc`, with `dlc` on a vector load | | | | `*_gl1_inv` |
//! | gfx11 | `glc` | | | | `*_gl1_inv` |
//! | gfx1201 | `SCOPE_DEV` | `SCOPE_SYS` | `global_wb` at system scope | `global_inv` at system scope | `global_inv` from device scope on |
//!
//! ## Buffers
//!
//! A load out of range gives zero, and a store or an atomic is dropped. Each word is checked apart, except in atomics and
//! formatted accesses. Nothing is in range of a descriptor whose format is zero, unless it has `ADD_TID_ENABLE`.
//!
//! | Chip | When | In range |
//! |---|---|---|
//! | gfx9 | `ADD_TID_ENABLE` without `idxen` | Everything |
//! | | `idxen` with a stride | An index below `NUM_RECORDS` |
//! | | Otherwise | A word that ends within `NUM_RECORDS` bytes, counting the scalar offset |
//! | From gfx10 on | `OOB_SELECT` 0 | An index below `NUM_RECORDS`, and a word that ends within the stride. On gfx10 it need only start there. |
//! | | `OOB_SELECT` 1 | An index below `NUM_RECORDS` |
//! | | `OOB_SELECT` 2 | Everything, unless `NUM_RECORDS` is zero |
//! | | `OOB_SELECT` 3 | A word that ends within `NUM_RECORDS` bytes, counting the scalar offset. A swizzled buffer with a stride is checked by index and stride. |
//!
//! The gfx9 manuals leave out the scalar offset, but rocBLAS relies on it, and rocjitsu records that hardware counts it.
//!
//! ## Images
//!
//! gfx942 and gfx950 have no image instructions, and gfx90a samples only level zero and cannot gather. Images of one to
//! three dimensions, arrays and cubes are modelled, each with levels. Their channels have 8, 16 or 32 bits. Samplers have
//! all eight address modes, the three fixed border colours, and point and linear filters. Any other format, an anisotropic
//! filter, a table of border colours, or a pitch for an image with levels stops the wave.
//!
//! # Where hardware differs
//!
//! - Every access completes at once, so only the [`Sanitizer`] notices a missing `s_waitcnt` or `s_wait_*`. A missing
//!   `s_delay_alu` or `s_nop` goes unnoticed, and so does dual issue that breaks the rules for register banks.
//! - Reciprocals, roots, `exp`, `log`, `sin` and `cos` are computed in double precision and rounded. Hardware approximates
//!   them, so its last bits can differ. So can those of 8- and 16-bit dot and matrix products and of filtered texels, whose
//!   sums are rounded once here.
//! - Arithmetic exceptions follow IEEE 754, but only in a wave that has enabled some, and only for lane-wise operations
//!   with one floating-point result. Packed, matrix and compare instructions raise none, and transcendentals are never
//!   inexact.
//! - The payload of a new NaN is the host's. A NaN converts to the largest FP4, FP6 or BF6, on which the manual is silent.
//! - `v_cvt_sr_*` adds its random bits below the last place and cuts off the rest. The manuals' pseudo-code rounds that sum
//!   to nearest, which would be biased.
//! - Address watches never hit. HW_ID2, IB_STS and SCHED_MODE read as zero.
//! - `global_load_tr_b64` orders its lanes as hipBLASLt's kernels expect. They have waves of 32, so the order in a wave of
//!   64 is inferred. That of `ds_read_b64_tr_b4` is inferred from the forms for 8 and 16 bits, and `ds_read_b96_tr_b6`
//!   follows rocjitsu. A disabled lane gives a transposing load poison.
//! - A 64-bit atomic on scratch is a memory violation.
//! - A linear image lies in memory as AMD's addrlib lays it out. A tiled one is stored row after row instead, so only image
//!   instructions read it correctly. A descriptor's own `MIN_LOD` and its compression fields are ignored.
//! - A filter stops at the edge of a cube's face, where hardware goes on to the next face. Positions and filter weights
//!   have 8 fractional bits.

mod arch;
mod barrier;
mod cache;
mod decode;
mod exec;
mod float;

mod group;
mod gws;
mod host;
mod image;
mod instruction;
mod lowered;
mod memory;
mod op;
mod opcodes;
mod ops;
mod row;
mod sanitizer;
mod simd;
mod stop;
mod text;
mod wave;

pub use arch::Arch;
pub use cache::CodeCache;
pub use group::{ConfigError, GroupConfig, WorkGroup};
pub use gws::GlobalWaveSync;
pub use memory::{
    Access, Allocation, AtomicWidth, CacheControl, Clock, Fault, FaultKind, Memory, Page, Scope,
    Span, Unit,
};
pub use sanitizer::{Bounds, Bug, Finding, Sanitizer, Site, Verb, Written};
pub use simd::VectorUnit;
pub use stop::{Event, EventKind, Stop};
pub use text::{Disassembly, disassemble};
pub use wave::{POISON, TrapCause, TrapHandler, Wave};
