//! The driver's files in sysfs. Zero bytes part the input into them, in the order of `FILES`.
#![no_main]

use std::ffi::{c_int, c_void};
use std::io::{self, ErrorKind};
use std::os::fd::RawFd;

use kfd_ioctl::{Driver, topology};

const FILES: [&str; 7] = [
    "0/gpu_id",
    "0/properties",
    "0/mem_banks/0/properties",
    "0/io_links/0/properties",
    "0/p2p_links/0/properties",
    "0/caches/0/properties",
    "0/mem_banks/1/properties",
];

struct Files(Vec<String>);

// SAFETY: no call that takes a pointer ever succeeds.
unsafe impl Driver for Files {
    fn read_to_string(&self, path: &str) -> io::Result<String> {
        let name = path.split_once("/nodes/").map(|(_, name)| name);
        let index = FILES.iter().position(|&file| Some(file) == name);
        index
            .and_then(|index| self.0.get(index).cloned())
            .ok_or(ErrorKind::NotFound.into())
    }

    fn open(&self, _: &str) -> io::Result<RawFd> {
        Err(ErrorKind::NotFound.into())
    }

    unsafe fn close(&self, _: RawFd) {}

    unsafe fn ioctl(&self, _: RawFd, _: u32, _: *mut c_void) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    unsafe fn mmap(
        &self,
        _: *mut c_void,
        _: usize,
        _: c_int,
        _: c_int,
        _: RawFd,
        _: u64,
    ) -> io::Result<*mut c_void> {
        Err(ErrorKind::Unsupported.into())
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let files = Files(
        String::from_utf8_lossy(input)
            .split('\0')
            .map(String::from)
            .collect(),
    );
    match topology::gpus(&files) {
        Ok(gpus) => {
            for gpu in gpus {
                gpu.read_l2_cache_size(&files);
                gpu.read_has_host_atomics(&files);
                gpu.read_link_to(&files, &gpu);
                kfd_ioctl::fuzz_save_area(&gpu);
            }
        }
        Err(error) => barehip_fuzz::check_is_text(&error.to_string()),
    }
});
