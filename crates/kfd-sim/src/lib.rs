//! A software AMD GPU: a strict model of Linux's compute driver, the command processor and the
//! copy engine, which runs kernels with [`amdgpu_emu`].
//!
//! [`SoftwareGpu`] stands where the kernel does, as a [`kfd_ioctl::Driver`]. What Linux would
//! refuse, it refuses. What hardware leaves undefined gives wrong data or a
//! [diagnostic](SoftwareGpu::diagnostics).
//!
//! ```
//! use kfd_ioctl::{Driver, uapi::TOPOLOGY};
//! use kfd_sim::{Config, SoftwareGpu};
//!
//! let gpu = SoftwareGpu::new(Config::new("gfx90a")?.small_bar(true))?;
//! let properties = gpu.read_to_string(&format!("{TOPOLOGY}/nodes/1/properties"))?;
//! assert!(properties.contains("gfx_target_version 90010"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! This page has the rules for runtimes. [`Sanitize`] has those for kernels, [`Config`] the machines and their options,
//! and [`amdgpu_emu`] the instruction set. The model has never been compared with a real GPU.
//!
//! # What is modelled
//!
//! | Part | Modelled | Left out |
//! |---|---|---|
//! | Driver | The topology; VRAM, GTT, user pointers, doorbells, MMIO and dma-buf; shared virtual memory and retried faults; AQL, PM4 and SDMA queues; events; trap handlers; global wave sync; queue errors, memory faults and reset | The debugger (`EPERM`); checkpoints, second contexts, the profiler, SMI events and wave state (`ENOSYS`); the pause of an eviction; the loss of memory's contents in a reset; signals that cut a wait short, for which `fail=wait_events:EINTR` stands in |
//! | `/sys` | Each GPU as a PCI device on its own root port, the first at `0000:03:00.0`, with its identity, link, memory, clocks and blocks | Sensors, `gpu_metrics`, the list of processes, and writing |
//! | Render node | The queries with which libdrm opens and describes a device; PRIME import and export; GEM_CLOSE, GEM_VA, GEM_MMAP, GEM_METADATA and GEM_OP's description | Graphics and the other GEM calls (`EINVAL`); TLBs |
//! | Command processor | AQL's dispatch, barrier-AND, barrier-OR and barrier-value packets; [PM4](#pm4); signals and timestamps; scratch on demand, with its asynchronous reclaim on gfx942 and gfx950; argument preload; suspending with waves in flight | A processor for each XCC; alternate scratch; writing the context-save area |
//! | Copy engine | Linear and rectangular copies, fill, fence, poll, add, trap, timestamp and HDP flush; from gfx10 on, cache control | Tiled copies; plain writes |
//! | Caches | A write-back L2 with 64-byte lines, for memory that is neither coherent nor uncached; the instruction cache | Old data in first-level caches, and gfx12's caching of coherent host memory. Reports stand in for both. |
//!
//! - Masks of compute units and priorities are checked, and have no effect.
//! - L2 goes by virtual address, holds at most 8 MiB, and is one for all XCCs.
//! - The used memory in `/sys` is this process's alone. The host's own GPUs are hidden from `class/drm`, and so is any
//!   device at a modelled address.
//! - An imported buffer keeps its pages until the exporter's model ends.
//! - A migration moves no bytes and takes no device memory. With retried faults, a kernel's stray store can land
//!   anywhere in the process, as on hardware.
//! - The model does not see `munmap`. It marks a shared range's anonymous pages with `MADV_RANDOM`, and ends the range
//!   when it finds the mark gone.
//! - An idle model polls its doorbells every 10 ms, and any ioctl wakes it. Timestamps are the host's clock, at the
//!   GPU's tick rate.
//! - A forked child gets `EBADF` on the descriptors that it inherits, and a fresh model when it opens the device again.
//!
//! # What it catches
//!
//! A report is a line on standard error that starts with `kfd-sim:`. That of a wave names its kernel, work-item,
//! instruction and source line.
//!
//! | Mistake | What happens |
//! |---|---|
//! | A queue buffer is part of a larger one, or has the wrong size. From gfx11 on, a write pointer is in another GPU's buffer. | `EINVAL`, and a report |
//! | A buffer of a live queue is unmapped. | `EBUSY`; with `linux-6.1`, a report |
//! | A queue has a bad `amd_queue_t`, or no end-of-pipe buffer (which gfx942 and gfx950 do not need). | The queue stops, with a report. |
//! | Memory is not mapped to this GPU, or is written though read-only. A ring, PM4 buffer or code is not executable. | The wave runs its trap handler, and a memory event follows. Every queue of that GPU stops for good. |
//! | A packet is bad, or asks for too much LDS. An instruction is unknown. A cache command or the initial registers are another generation's. | A queue error. It reaches the process only after RUNTIME_ENABLE and through a readable save-area header, or else through the inactive signal. |
//! | A queue that has not had ALLOC_QUEUE_GWS runs `ds_gws_*`. | An illegal instruction |
//! | A wave stores past the end of its stack. | A report |
//! | A wave traps with no handler. | The trap is stepped over, with a report. On gfx110x with Linux 6.12 or later, `s_trap 2` is always stepped over, in silence. |
//! | A packet changes after its header, or its slot, arguments or code are reused before the dispatch ends. | A report |
//! | A doorbell is past the write index, or the ring is overrun. | The queue stops, with a report. |
//! | The write index covers an unwritten slot, or a doorbell is missing or too low. | A report after a second. Threads may ring out of order, so a doorbell that is low only now and then passes. |
//! | The same happens with `strict-ring`, or an index or doorbell goes back. | A report at once. A low doorbell that arrives in the same poll as its write index looks like a ring still to come, so it gets a second. |
//! | `amd_queue_t` is edited while the firmware holds its copy, which it takes at the first packet after creation, a resume or a scratch stall. | The queue stops, with a report. The profiling bit is exempt, and has no effect until the next copy. |
//! | Scratch is too small and there is no inactive signal, or its words disagree or are another generation's. | The queue stops, with a report. |
//! | Code changes with no invalidation by PM4. | The old code runs. A change within 2 KiB of the entry is reported, even after the kernel's own `s_icache_inv`. On gfx9 the command acts only on its range. |
//! | A barrier bit is missing, or staging memory is reused on the read index, which passes a running dispatch. | Wrong data |
//! | The host, the copy engine or a peer reads with no system-scope release before, or writes with no system-scope acquire after. | Old data, for the first 8 MiB of pages touched since the last such fence. A kernel that runs for long has its lines evicted. |
//! | A kernel loads what an earlier one stored, with no release or no acquire of at least agent scope between them. | A report. A fence on any queue of the GPU will do, and `glc` loads and atomics need none. The first 4 MiB stored are watched; for a missing acquire, only in memory that L2 caches. |
//! | The GPU reads what the host wrote to device memory with no HDP flush. | With `hostile` or `strict-flush`, a report, [within limits](#unflushed-host-writes) |
//! | A program relies on fresh device memory being zero. | It holds `0xFFDEADBF`. |
//! | A copy engine's packet straddles the ring's end, its ring is full, or its doorbell is not the write pointer. On gfx900, a submission is under 256 bytes. | The queue stops, with a report. |
//! | An interrupt comes with no write to the mailbox. | Nobody wakes. |
//!
//! tinygrad works on hardware though it leaves the apertures out of `amd_queue_t` and aligns arguments to only 8 bytes.
//! So gfx942, gfx950, gfx11 and gfx12 allow both, except with `strict-ring`. tinygrad also grows scratch in a live AQL
//! queue, which the model refuses.
//!
//! ## PM4
//!
//! PM4 runs in AQL's vendor packet and in PM4 queues. The commands are NOP, SET_SH_REG, DISPATCH_DIRECT, EVENT_WRITE
//! (only CS_PARTIAL_FLUSH), ACQUIRE_MEM, RELEASE_MEM, WAIT_REG_MEM, WAIT_REG_MEM64, WRITE_DATA, COPY_DATA, PRED_EXEC and
//! INDIRECT_BUFFER, chained or nested once. Any other is a queue error, and so is a dispatch on a GPU with several XCCs.
//! These rules are checked:
//!
//! - A dispatch must have set every register that it uses, or the queue stops. Each vendor packet starts with none set.
//!   Chained and nested buffers keep them, and a PM4 queue keeps them for good.
//! - Commands must not write the queue's own registers, such as VMID and the masks of compute units. In an AQL queue,
//!   TMPRING_SIZE and DISPATCH_SCRATCH_BASE may be given only the values in `amd_queue_t`.
//! - The wave size, PGM_RSRC1 to PGM_RSRC3, LDS and scratch must agree with the kernel's descriptor. This is checked
//!   only if the code object was loaded with its ELF header.
//! - AQL's firmware sets TRAP_PRESENT, but commands must do so themselves, or traps are stepped over. gfx12 has
//!   DYNAMIC_VGPR in that bit, and refuses it. `strict-ring` reports a missing PRIV bit on gfx110x, and a nested buffer,
//!   since RADV never nests them on a compute queue.
//! - Only CS_PARTIAL_FLUSH orders dispatches, or a RELEASE_MEM and then a WAIT_REG_MEM that really waits for it. So that
//!   fence must be reset for each replay. A byte that one unordered dispatch stores and another accesses is reported,
//!   whichever ran first. A vendor packet's buffer must end with its dispatches waited for.
//! - To load what an earlier dispatch or a command wrote, a kernel needs an invalidation after the wait: GLV_INV for
//!   vector loads, GLK_INV for scalar ones, and on gfx10 and gfx11 also GL1_INV. L2 needs no action between kernels.
//! - Arguments that the host changes at an address that was used before need GLK_INV and GL1_INV, and GL2_INV if L2
//!   caches them. Changed code needs GLI_INV. With `strict-flush` on gfx12, a buffer's first dispatch needs GL2_INV.
//! - GL2_WB must come before the copy engine reads a kernel's stores, and before an interrupt that announces stores to
//!   host memory. Without it the host's own read gets old data, with no report.
//! - In the vendor packet's header, an agent-scope acquire counts as GLV_INV, GLK_INV and GL1_INV, and a system-scope
//!   one as GL2_INV too. A system-scope release counts as GL2_WB.
//! - Commands must not change between their fetch and their buffer's end, except for a NOP's payload. A buffer in host
//!   memory is fetched with its packet, which may be long before it runs.
//!
//! A dispatch is compared with the last 64 that it overlaps, and only with those of its own PM4 queue or vendor packet.
//! Each set of addresses holds 65,536 pieces. Of the host's writes, only those to arguments, commands and code are
//! reported. `fast` leaves out the checks of caches and races.
//!
//! ## Unflushed host writes
//!
//! The model cannot see the host's stores. At each HDP flush it copies the device memory that the host has mapped, and
//! compares with that copy the bytes that the GPU then reads. These writes go unseen:
//!
//! - One between a flush and the GPU's next work, since the model only then notices the flush.
//! - One that a system-scope acquire follows. That counts as a flush because ROCm 5 relies on it, except with
//!   `strict-flush`.
//! - One that a `glc` load meets, and those before it, since a kernel may wait for a flag in that way.
//! - One on an APU, whose memory needs no flush.
//! - One to a page that the GPU is writing too, or to a buffer that is exported or that a peer has written.
//! - Those past the copy's limits, which are 2 MiB of touched pages in a buffer and 4 MiB in all, smallest buffers first.
//!   Kernel arguments, and buffers that have had no flush since the host mapped them, are checked past those limits.
//!
//! On hardware, reading the last byte back also flushes. The model cannot see that, so test such a client with `no-hdp`.
//! AMD's runtime flushes kernel arguments in that way on gfx942, so there a buffer that has held any is not watched.
//! ROCm 7.2 flushes code so too, and needs `no-hdp` under the hostile schedule.
//!
//! # What it cannot show
//!
//! - What the command processor's firmware does. All that the model says of it is inferred from its clients.
//! - Write combining, PCIe ordering, the first-level caches, coherence between XCCs, and the snooping by which a real
//!   GPU may forgive a missing fence.
//! - Which reason the driver gives in a memory event. The model gives the true one, but Linux 6.12 never reports
//!   no-execute on gfx9.
//! - How a gfx11 or gfx12 wave reports an exception after it has given its registers back, and whether gfx12's handler
//!   restores a wave's scheduling mode after a debug trap.
//! - Preemption, the moving of evicted memory, other processes on the GPU, recovery from a hang, and any timing.
#![warn(missing_debug_implementations)]

mod chip;
mod config;
mod driver;
mod engine;
mod events;
mod failures;
mod findings;
mod gpu;
mod host;
mod machine;
mod memory;
mod quirks;
pub mod raw;
mod record;
mod report;
mod svm;
mod sysfs;
mod topology;

use std::ffi::{c_int, c_void};
use std::io;
use std::os::fd::RawFd;
use std::sync::Arc;

pub use config::{Config, ConfigError, Sanitize};
pub use driver::Holdings;
use driver::{Contexts, DeviceFile};
use failures::Call;
pub use findings::{Finding, FindingKind, Site};
use host::errno;
use kfd_ioctl::uapi::KFD_DEVICE;
pub use report::Counters;
use sysfs::Entry;

const RENDER_NODE: &str = "/dev/dri/renderD";

/// A machine with software GPUs. Clones share it, and dropping the last one ends its threads.
#[derive(Clone)]
pub struct SoftwareGpu(Arc<Contexts>);

impl SoftwareGpu {
    /// Starts a machine that shares nothing with any other.
    pub fn new(config: Config) -> io::Result<Self> {
        if let Some(chip) =
            (config.chips.iter()).find(|chip| config.linux_6_1 && !chip.is_in_linux_6_1)
        {
            let problem = format!("Linux 6.1 cannot drive a {chip:?}; leave out linux-6.1");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, problem));
        }
        Contexts::new(config).map(|contexts| Self(Arc::new(contexts)))
    }

    /// Starts the machine that `KFD_SIM_GPUS` and `KFD_SIM_OPTIONS` [describe](Config::from_env):
    /// by default, one gfx90a.
    pub fn from_env() -> io::Result<Self> {
        Self::new(Config::from_env()?)
    }

    /// Makes calls fail from now on, as the option `fail=` does from the start.
    ///
    /// The rule `CALL:ERRNO` fails every such call before it has any effect. With `:N`, `:N-M`, `:N+` or `:N+STEP` after
    /// it, only those of them fail, counted from 1 in each process. With a `STEP` above 1 they are counted in each
    /// thread, so `:1+2` fails every first try and no second one. Several rules can be in force.
    ///
    /// | `CALL` | What fails |
    /// |---|---|
    /// | `any`, `open`, `ioctl`, `mmap` | All calls, or all of one kind. The topology stays readable. |
    /// | `/dev/kfd`, `/dev/dri/renderD128` | Opening that device. The second GPU's is `renderD129`. |
    /// | `create_queue`, `wait_events`, … | That request of `kfd_ioctl.h` |
    /// | `drm` | Any ioctl of a render node |
    /// | `page-tables` | The wait that ends a mapping or an unmapping. The work is done, and `n_success` says so. |
    ///
    /// `ERRNO` is `EACCES`, `EAGAIN`, `EBADF`, `EBUSY`, `EFAULT`, `EINTR`, `EINVAL`, `EIO`, `EMFILE`, `ENFILE`, `ENODEV`,
    /// `ENOENT`, `ENOMEM`, `ENOSPC`, `ENXIO`, `EPERM` or `ETIME`.
    ///
    /// ```
    /// use kfd_ioctl::Driver;
    ///
    /// let gpu = kfd_sim::SoftwareGpu::new(kfd_sim::Config::new("gfx90a")?)?;
    /// gpu.fail("open:EMFILE:1")?;
    /// assert!(gpu.open("/dev/kfd").is_err() && gpu.open("/dev/kfd").is_ok());
    /// assert_eq!(gpu.stop_failing(), ["/dev/kfd"]);
    /// assert_eq!(gpu.holdings()?.descriptors, 1);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn fail(&self, rule: &str) -> io::Result<()> {
        self.0.current_or_new()?.failures.add(rule.parse()?);
        Ok(())
    }

    /// Ends all rules of [`fail`](Self::fail), and names the first thousand calls that they failed.
    pub fn stop_failing(&self) -> Vec<String> {
        let context = self.0.current();
        context.map_or_else(Vec::new, |context| context.failures.clear())
    }

    /// What this process holds now. It reads `/proc/self`, which can fail.
    pub fn holdings(&self) -> io::Result<Holdings> {
        self.0.current_or_new()?.holdings()
    }

    /// How much this process has asked of the model.
    pub fn counters(&self) -> Counters {
        self.0
            .current()
            .map(|context| context.machine.counters.read())
            .unwrap_or_default()
    }

    /// The first hundred rule breaches, faults and stops. Each also went to standard error.
    pub fn diagnostics(&self) -> Vec<String> {
        self.0
            .current()
            .map(|context| context.machine.diagnostics.all())
            .unwrap_or_default()
    }

    /// The bugs that [the sanitizer](Config::sanitize) has found, one for each place in the code.
    pub fn findings(&self) -> Vec<Finding> {
        self.0
            .current()
            .map(|context| context.machine.findings.all())
            .unwrap_or_default()
    }

    /// Resets the GPU at `index`, counted from 0, as the driver does after a hang. The queues of all
    /// GPUs stop for good, and every hardware-exception event is set. It is no breach, so it is not among
    /// the diagnostics. With `linux-6.1`, the event's data is not filled in. Fails with `ENODEV` if there is no such GPU.
    pub fn reset(&self, index: usize) -> io::Result<()> {
        let machine = &self.0.current_or_new()?.machine;
        machine.reset(machine.gpus.get(index).ok_or(errno(libc::ENODEV))?);
        Ok(())
    }

    /// The GPU, counted from 0, that the shared page at `address` last migrated to, or `None` for the
    /// host. The model does not see the host touch a page, which in Linux brings it back.
    pub fn place_of(&self, address: u64) -> Option<usize> {
        host::lock(&self.0.current()?.machine.svm).place_of(address)
    }

    fn look_up(&self, path: &str) -> io::Result<Entry> {
        raw::resolve(self, path, true)?.1.ok_or(errno(libc::ENOENT))
    }
}

fn device_path(gpu: Option<usize>) -> String {
    gpu.map_or(KFD_DEVICE.into(), |gpu| {
        format!("{RENDER_NODE}{}", topology::render_minor(gpu))
    })
}

impl std::fmt::Debug for SoftwareGpu {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("SoftwareGpu").field(&self.0.config).finish()
    }
}

// SAFETY: `mmap` makes a real mapping of the length asked for, and `ioctl` writes only what the
// request of the same number does in Linux.
unsafe impl kfd_ioctl::Driver for SoftwareGpu {
    fn read_to_string(&self, path: &str) -> io::Result<String> {
        match self.look_up(path)? {
            Entry::File(bytes) => String::from_utf8(bytes).map_err(|_| errno(libc::EILSEQ)),
            Entry::Folder(_) | Entry::SharedFolder(_) => Err(errno(libc::EISDIR)),
            Entry::Link(_) | Entry::Device(..) => Err(errno(libc::EINVAL)),
        }
    }

    fn open(&self, path: &str) -> io::Result<RawFd> {
        let mut devices = (0..self.0.config.chips.len()).map(Some).chain([None]);
        let gpu = devices
            .find(|&gpu| device_path(gpu) == path)
            .ok_or(errno(libc::ENOENT))?;
        let context = self.0.current_or_new()?;
        context.failures.check(Call::Open(path))?;
        DeviceFile::open(context.id, gpu)
    }

    fn checks_accesses(&self) -> bool {
        self.0.config.sanitizing() != Sanitize::Off && self.0.config.execute
    }

    fn explain_fault(&self, gpu_id: u32) -> Option<String> {
        let machine = &self.0.current()?.machine;
        (machine.findings).explain(machine.gpus.iter().position(|gpu| gpu.id == gpu_id)?)
    }

    unsafe fn close(&self, fd: RawFd) {
        // SAFETY: the caller gives the descriptor up. As in Linux, the process's state stays.
        unsafe { libc::close(fd) };
    }

    unsafe fn ioctl(&self, fd: RawFd, request: u32, argument: *mut c_void) -> io::Result<()> {
        let (context, file) = self.0.owner_of(fd)?;
        // SAFETY: `Driver::ioctl` requires that `argument` is null or has the size that `request` encodes.
        unsafe { context.ioctl(file, request, argument) }
    }

    unsafe fn mmap(
        &self,
        address: *mut c_void,
        length: usize,
        protection: c_int,
        flags: c_int,
        fd: RawFd,
        offset: u64,
    ) -> io::Result<*mut c_void> {
        let (context, file) = self.0.owner_of(fd)?;
        // SAFETY: the caller owns any range that this replaces.
        unsafe { context.mmap(address, length, protection, flags, file, offset) }
    }
}
