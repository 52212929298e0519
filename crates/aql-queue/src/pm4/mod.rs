//! Prebuilt dispatches as PM4 commands, which the command processor runs from an *indirect buffer*.
//!
//! For an AQL dispatch the firmware reads the packet and the kernel's descriptor, sets every register,
//! waits and acts on the caches. [`Commands`] does that work once, on the host. A buffer runs from one
//! vendor packet of the AQL queue, and so keeps the queue's order, signals, priority and compute units.
//!
//! ```text
//! CS_PARTIAL_FLUSH, ACQUIRE_MEM   at the start, and before each dispatch that must wait
//! WRITE_DATA                      all kernels that now start, if they are others than before
//! SET_SH_REG ...                  what differs from the dispatch before
//! DISPATCH_DIRECT
//! ...
//! CS_PARTIAL_FLUSH, WRITE_DATA    nothing runs any more
//! ```
//!
//! # Sources
//!
//! None of this has run on a GPU. Each choice is that of software that does:
//!
//! | Source | Files |
//! |---|---|
//! | IREE | `hal/drivers/amdgpu/`: `pm4_command_buffer.c`, `util/pm4_{barrier.h,dispatch.c,emitter.h}` |
//! | RADV | Mesa's `src/amd/vulkan/radv_cs.c`, `src/amd/common/ac_cmdbuf.c` |
//! | ROCr | `AqlQueue::ExecutePM4`; its translator from AQL for WSL, `wddm/{cmd_util,queue}.cpp`; kfdtest's `Dispatch.cpp` |
//! | tinygrad | `runtime/ops_amd.py` |
//! | hipfire | `crates/redline-rocr/src/pm4{,_gfx10,_gfx10_scratch}.rs`, `crates/railgun/src/plan.rs`, and its pull request 543 |
//! | Linux | `gc_{10_3,11_0,12_0}_0_offset.h` |
//!
//! | Matter | What is done, and after whom |
//! |---|---|
//! | The vendor packet | ROCr's words, with the barrier bit as in IREE and tinygrad. A buffer has at most 2^20 - 1 words, and a longer run takes several. |
//! | Its fences | A buffer does not rely on them. It begins with its own acquire, as hipfire's do, and ends with a wait, as IREE's do: the packet's signal follows the last command, not the last wave. |
//! | Between dependent kernels | A wait, and then the acquire that the dispatch's own packet asks for. Before gfx12 that is RADV's barrier: the scalar and vector caches and GL1 are invalidated. They write through to L2, which all kernels share. IREE invalidates instructions too, which a queue here does once after code is loaded. |
//! | L2 | It is written back and invalidated where AQL has system scope for another's sake: at a fence, and on gfx12 after every wait. There clr gives each dispatch a system-scope acquire (`rocvirtual.cpp`, ROCm/rocm-systems#966), and hipfire needed one in the middle of a buffer on gfx1201 (its issue 594). RADV, IREE and tinygrad do without. |
//! | New arguments | The acquire at the start drops the old ones from the scalar cache. |
//! | Registers | The first dispatch of a buffer sets all that it needs, since AQL dispatches lie between buffers. hipfire found them kept across preemption. The masks of compute units are the queue's, and are never written. |
//! | Trap handler | `TRAP_PRESENT` is set before gfx12, as in kfdtest. The firmware would do that. |
//! | `PRIV` | Set on gfx1100 to gfx1103, as in kfdtest. tinygrad and hipfire set it on all of gfx11, but it makes `s_trap 2` do nothing, which LLVM makes up for only on those four. |
//! | Partial groups | The grid is then given in work-items, as ROCr's translator always does. |
//! | User SGPRs | As in ROCr's translator: the dispatch id is 0. The dispatch pointer is to a copy of the packet, as in tinygrad. |
//! | Scratch memory | It is the queue's. Nobody says when the firmware writes its registers, so a buffer writes only the values that the firmware has itself, and leaves nothing changed for later AQL packets. It writes them for each dispatch, since hipfire saw gfx1100 hang otherwise. |

mod commands;
mod encoder;
mod kernel;
mod registers;
#[cfg(test)]
mod tests;
mod words;

pub use commands::{Commands, Target};
pub use kernel::{Kernel, Refusal};

/// How many kernels one trace names.
pub(crate) const TRACED_KERNELS: usize = 8;
