//! The smallest client that can run a kernel.

mod aql;
mod code;
pub(crate) mod pm4;
mod sdma;

use std::ffi::c_void;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

pub(crate) use aql::*;
pub(crate) use code::Code;
use kfd_ioctl::Driver;
use kfd_ioctl::uapi::*;
use kfd_sim::{Config, SoftwareGpu};
pub(crate) use sdma::Sdma;

pub(crate) const PAGE: u64 = 4096;
pub(crate) const WRITABLE: u32 = 1 << 31;
pub(crate) const EXECUTABLE: u32 = 1 << 30;
pub(crate) const PUBLIC: u32 = 1 << 29;
/// Coherent host memory.
pub(crate) const GTT: u32 = 0xd600_0002;
pub(crate) const USER: u32 = 0xd600_0004;
pub(crate) const VRAM: u32 = 0xf000_0001;
pub(crate) const COHERENT_VRAM: u32 = 0xf400_0001;
pub(crate) const MMIO: u32 = 0x9400_0010;
pub(crate) const POISON: u32 = 0xffde_adbf;
pub(crate) const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;

/// An outcome, with the error number.
pub(crate) type Sys<T = ()> = Result<T, i32>;

/// The limit only turns a hang into a failure.
#[track_caller]
pub(crate) fn eventually(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "waited in vain");
        std::thread::sleep(Duration::from_micros(100));
    }
}

/// Gives the model time to do something that it must not.
pub(crate) fn linger() {
    std::thread::sleep(Duration::from_millis(40));
}

pub(crate) fn anonymous(size: u64, protection: i32) -> u64 {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: the kernel picks the address.
    let address = unsafe {
        libc::mmap(
            std::ptr::null_mut(),
            size as usize,
            protection,
            flags,
            -1,
            0,
        )
    };
    assert_ne!(address, libc::MAP_FAILED);
    address as u64
}

pub(crate) fn u32_at(address: u64) -> &'static AtomicU32 {
    // SAFETY: the tests pass aligned addresses of mappings that they keep.
    unsafe { AtomicU32::from_ptr(address as *mut u32) }
}

pub(crate) fn u64_at(address: u64) -> &'static AtomicU64 {
    // SAFETY: the tests pass aligned addresses of mappings that they keep.
    unsafe { AtomicU64::from_ptr(address as *mut u64) }
}

pub(crate) fn halves(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Buffer {
    pub address: u64,
    pub handle: u64,
    pub mmap_offset: u64,
}

impl Buffer {
    pub(crate) fn get(&self, word: u64) -> u32 {
        u32_at(self.address + 4 * word).load(SeqCst)
    }

    pub(crate) fn set(&self, first_word: u64, values: &[u32]) {
        for (word, &value) in (first_word..).zip(values) {
            u32_at(self.address + 4 * word).store(value, SeqCst);
        }
    }
}

pub(crate) struct Client {
    pub model: SoftwareGpu,
    pub kfd: RawFd,
    pub render: Vec<RawFd>,
    pub ids: Vec<u32>,
    pub event_page: u64,
}

impl Client {
    /// The devices are open, and no more.
    pub(crate) fn bare(gpus: &str, options: &str) -> Self {
        // These tests starve kernels of what they need on purpose, and expect what hardware would do.
        let config = Config::new(gpus).unwrap().sanitize(kfd_sim::Sanitize::Off);
        Self::over(SoftwareGpu::new(config.options(options).unwrap()).unwrap())
    }

    pub(crate) fn over(model: SoftwareGpu) -> Self {
        let gpus = 1..kfd_sim::raw::read_dir(&model, &format!("{TOPOLOGY}/nodes"))
            .unwrap()
            .len();
        let id = |node| {
            model
                .read_to_string(&format!("{TOPOLOGY}/nodes/{node}/gpu_id"))
                .unwrap()
                .trim()
                .parse::<u32>()
                .unwrap()
        };
        let open = |node| {
            model
                .open(&format!("/dev/dri/renderD{}", 127 + node))
                .unwrap()
        };
        let (ids, render) = gpus
            .map(|node| (id(node), open(node)))
            .unzip::<_, _, Vec<u32>, _>();
        Self {
            kfd: model.open("/dev/kfd").unwrap(),
            model,
            render,
            ids,
            event_page: 0,
        }
    }

    pub(crate) fn acquired(self) -> Self {
        for (&fd, &gpu_id) in self.render.iter().zip(&self.ids) {
            self.ioctl(AcquireVm {
                drm_fd: fd as u32,
                gpu_id,
            })
            .unwrap();
        }
        self
    }

    /// Ready for queues: with an event page, and queue errors on where the driver has them.
    pub(crate) fn ready(self) -> Self {
        let mut client = self.acquired();
        let _ = client.ioctl(RuntimeEnable {
            mode_mask: 1,
            ..Default::default()
        });
        let page = client.buffer(8 * PAGE, GTT);
        client
            .ioctl(CreateEvent {
                event_page_offset: page.handle,
                ..Default::default()
            })
            .unwrap();
        client.event_page = page.address;
        client
    }

    pub(crate) fn new(options: &str) -> Self {
        Self::bare("gfx90a", options).ready()
    }

    pub(crate) fn raw_ioctl<T>(&self, fd: RawFd, request: u32, arguments: &mut T) -> Sys {
        // SAFETY: the tests pass structs of the request's size, and the model checks inner pointers.
        let result = unsafe {
            self.model
                .ioctl(fd, request, std::ptr::from_mut(arguments).cast())
        };
        result.map_err(|error| error.raw_os_error().unwrap())
    }

    pub(crate) fn ioctl<T: Request>(&self, mut arguments: T) -> Sys<T> {
        self.raw_ioctl(self.kfd, T::NUMBER, &mut arguments)
            .map(|()| arguments)
    }

    /// The error number of an ioctl, or 0.
    pub(crate) fn errno<T: Request>(&self, arguments: T) -> i32 {
        self.ioctl(arguments).err().unwrap_or(0)
    }

    /// At `address`, which the caller reserved, or anywhere if that is 0.
    pub(crate) fn mmap(&self, address: u64, length: u64, fd: RawFd, offset: u64) -> Sys<u64> {
        let flags = libc::MAP_SHARED | if address == 0 { 0 } else { libc::MAP_FIXED };
        // SAFETY: a fixed address is one of the test's own reservations.
        let mapped = unsafe {
            self.model.mmap(
                address as *mut c_void,
                length as usize,
                READ_WRITE,
                flags,
                fd,
                offset,
            )
        };
        mapped
            .map(|address| address as u64)
            .map_err(|error| error.raw_os_error().unwrap())
    }

    pub(crate) fn allocate_at(
        &self,
        gpu: usize,
        address: u64,
        size: u64,
        flags: u32,
    ) -> Sys<Buffer> {
        let given = AllocMemoryOfGpu {
            va_addr: address,
            size,
            mmap_offset: address,
            gpu_id: self.ids[gpu],
            flags,
            handle: 0,
        };
        self.ioctl(given).map(|made| Buffer {
            address,
            handle: made.handle,
            mmap_offset: made.mmap_offset,
        })
    }

    /// Visible to the host where it can be, and to no GPU yet.
    pub(crate) fn allocate(&self, gpu: usize, size: u64, flags: u32) -> Sys<Buffer> {
        let protection = if flags & 4 != 0 {
            READ_WRITE
        } else {
            libc::PROT_NONE
        };
        let buffer = self.allocate_at(gpu, anonymous(size.max(1), protection), size, flags)?;
        if flags & (PUBLIC | 2) != 0 {
            self.mmap(buffer.address, size, self.render[gpu], buffer.mmap_offset)?;
        }
        Ok(buffer)
    }

    pub(crate) fn map(&self, buffer: &Buffer, gpu: usize) -> Sys {
        let device_ids_array_ptr = std::ptr::from_ref(&self.ids[gpu]) as u64;
        self.ioctl(MapMemoryToGpu {
            handle: buffer.handle,
            device_ids_array_ptr,
            n_devices: 1,
            n_success: 0,
        })
        .map(drop)
    }

    pub(crate) fn unmap(&self, buffer: &Buffer, gpu: usize) -> Sys {
        let device_ids_array_ptr = std::ptr::from_ref(&self.ids[gpu]) as u64;
        self.ioctl(UnmapMemoryFromGpu {
            handle: buffer.handle,
            device_ids_array_ptr,
            n_devices: 1,
            n_success: 0,
        })
        .map(drop)
    }

    pub(crate) fn free(&self, buffer: &Buffer) -> Sys {
        self.ioctl(FreeMemoryOfGpu {
            handle: buffer.handle,
        })
        .map(drop)
    }

    /// On the first GPU, and mapped to all.
    pub(crate) fn buffer(&self, size: u64, flags: u32) -> Buffer {
        let buffer = self.allocate(0, size, flags).unwrap();
        (0..self.ids.len()).for_each(|gpu| self.map(&buffer, gpu).unwrap());
        buffer
    }

    /// A dma-buf's descriptor.
    pub(crate) fn export(&self, buffer: &Buffer) -> Sys<u32> {
        let exported = self.ioctl(ExportDmabuf {
            handle: buffer.handle,
            ..Default::default()
        });
        exported.map(|answer| answer.dmabuf_fd)
    }

    /// The request that would give the first GPU a dma-buf of `size` bytes, at a new address.
    pub(crate) fn import_request(&self, dmabuf_fd: u32, size: u64) -> ImportDmabuf {
        ImportDmabuf {
            va_addr: anonymous(size, 0),
            handle: 0,
            gpu_id: self.ids[0],
            dmabuf_fd,
        }
    }

    pub(crate) fn event(&self, event_type: u32) -> u32 {
        self.ioctl(CreateEvent {
            event_type,
            auto_reset: 1,
            ..Default::default()
        })
        .unwrap()
        .event_id
    }

    /// Whether the wait was satisfied.
    pub(crate) fn wait_for(&self, list: &mut [EventData], all: bool, timeout: u32) -> Sys<bool> {
        let events_ptr = list.as_mut_ptr() as u64;
        let wait = WaitEvents {
            events_ptr,
            num_events: list.len() as u32,
            wait_for_all: all.into(),
            timeout,
            wait_result: 9,
        };
        self.ioctl(wait).map(|done| done.wait_result == 0)
    }

    /// The event's data, unless the wait timed out.
    pub(crate) fn wait(&self, event_id: u32, timeout: u32) -> Option<[u64; 4]> {
        let mut list = [EventData {
            event_id,
            ..Default::default()
        }];
        self.wait_for(&mut list, false, timeout)
            .unwrap()
            .then_some(list[0].payload)
    }

    pub(crate) fn doorbell(&self, created: &CreateQueue) -> u64 {
        self.mmap(0, 8192, self.kfd, created.doorbell_offset & !0x1fff)
            .unwrap()
            + (created.doorbell_offset & 0x1fff)
    }

    pub(crate) fn has_reported(&self, phrase: &str) -> bool {
        self.model
            .diagnostics()
            .iter()
            .any(|line| line.contains(phrase))
    }

    #[track_caller]
    pub(crate) fn expect_report(&self, phrase: &str) {
        eventually(|| !self.model.diagnostics().is_empty());
        assert!(
            self.has_reported(phrase),
            "no {phrase:?} in {:?}",
            self.model.diagnostics()
        );
    }

    #[track_caller]
    pub(crate) fn expect_silence(&self) {
        assert_eq!(self.model.diagnostics(), [""; 0]);
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        for &fd in self.render.iter().chain([&self.kfd]) {
            // SAFETY: the descriptors are this client's own.
            unsafe { self.model.close(fd) };
        }
    }
}
