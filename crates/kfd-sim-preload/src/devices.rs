//! Calls on open devices.

use std::ffi::{CString, c_char, c_int, c_ulong, c_void};

use kfd_ioctl::Driver;
use kfd_sim::SoftwareGpu;

/// The model, if `fd` is one of its devices.
fn owner(fd: c_int) -> Option<&'static SoftwareGpu> {
    let model = crate::MODEL.get()?.as_ref()?;
    (fd >= 0 && SoftwareGpu::device_path(fd).is_some()).then_some(model)
}

interpose! {
    [ioctl](fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int =
        matches!((request >> 8) as u8, b'K' | b'd').then(|| owner(fd)).flatten()
            .map(|model| model.ioctl(fd, request as u32, argument).map(|()| 0));

    [mmap, mmap64](address: *mut c_void, length: usize, protection: c_int, flags: c_int, fd: c_int, offset: i64) -> *mut c_void =
        (flags & libc::MAP_ANONYMOUS == 0).then(|| owner(fd)).flatten()
            .map(|model| model.mmap(address, length, protection, flags, fd, offset.cast_unsigned()));

    // libdrm measures a dma-buf by seeking to its end and back, and ours must keep its position.
    [lseek, lseek64](fd: c_int, offset: i64, whence: c_int) -> i64 =
        crate::MODEL.get().filter(|_| offset == 0 && matches!(whence, libc::SEEK_END | libc::SEEK_SET))
            .and_then(|_| SoftwareGpu::dma_buf_size(fd))
            .map(|size| Ok(if whence == libc::SEEK_END { size.cast_signed() } else { 0 }));
}

/// libdrm tells GPUs apart by this name, which it would look up by device number in `/sys`.
#[unsafe(no_mangle)]
unsafe extern "C" fn drmGetPrimaryDeviceNameFromFd(fd: c_int) -> *mut c_char {
    let name = SoftwareGpu::device_path(fd).and_then(|path| CString::new(path).ok());
    // SAFETY: the strings are terminated, and the signature is libdrm's.
    unsafe {
        if let Some(name) = name {
            return libc::strdup(name.as_ptr());
        }
        // By handle, since a libdrm that came with `dlopen` is not in the global scope.
        let library = libc::dlopen(c"libdrm.so.2".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if library.is_null() {
            return std::ptr::null_mut();
        }
        let real = libc::dlsym(library, c"drmGetPrimaryDeviceNameFromFd".as_ptr());
        let real = std::mem::transmute::<
            *mut c_void,
            Option<unsafe extern "C" fn(c_int) -> *mut c_char>,
        >(real);
        let name = real.map_or(std::ptr::null_mut(), |real| real(fd));
        libc::dlclose(library);
        name
    }
}
