//! Reading a file into device memory and writing one from it, as AMD's hipFile asks. Only `hipGetProcAddress`
//! gives these two. The bytes pass through host memory.

use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::os::unix::fs::FileExt;

use hip_rt::StreamKind;
use hip_rt::raw::prelude::*;
use hip_rt::raw::{Completion, Memcpy};

use crate::abi::HipError;
use crate::entry::{Properties, call};
use crate::failure::{Result, failure};
use crate::foreign::{Out, int};
use crate::state::process::{device, process};

const STEP: usize = 4 << 20;
/// What a file that was opened with `O_DIRECT` may need of a buffer's address.
const ALIGNMENT: usize = 4096;

type Function = extern "C" fn(u64, u64, u64, i64, Out<u64>, Out<i32>) -> HipError;

pub(super) fn named(name: &str) -> Option<usize> {
    let function: Function = match name {
        "hipAmdFileRead" => entry::<false>,
        "hipAmdFileWrite" => entry::<true>,
        _ => return None,
    };
    Some(function as usize)
}

/// `handle` is a union that starts with the descriptor. `status` gets 0, or the negative of an `errno`.
extern "C" fn entry<const WRITES: bool>(
    handle: u64,
    address: u64,
    size: u64,
    offset: i64,
    copied: Out<u64>,
    status: Out<i32>,
) -> HipError {
    let name = if WRITES {
        "hipAmdFileWrite"
    } else {
        "hipAmdFileRead"
    };
    call(Properties::named(name), || {
        let mut done = 0;
        let result = transfer(WRITES, (handle as i32, offset), (address, size), &mut done);
        copied.set_if_wanted(done);
        status.set_if_wanted(match &result {
            Ok(Ok(())) => 0,
            Ok(Err(why)) => -why.raw_os_error().unwrap_or(libc::EIO),
            Err(_) => -libc::EINVAL,
        });
        result?.map_err(|why| failure!(UNKNOWN, "after {done} bytes: {why}"))
    })
}

/// The inner result is the file's. A read stops at the file's end.
fn transfer(
    writes: bool,
    (fd, offset): (i32, i64),
    (address, size): (u64, u64),
    done: &mut u64,
) -> Result<io::Result<()>> {
    let found = process()?.runtime.allocation_at(address)?;
    let found =
        found.filter(|it| size <= it.size - it.offset_of(address) && fd >= 0 && offset >= 0);
    let found = found.ok_or_else(|| {
        failure!(INVALID_VALUE, "{size} bytes at {address:#x} must be in one allocation, and the descriptor and the offset not negative")
    })?;
    let stream = device(int(found.device))?.create_stream(StreamKind::NonBlocking);
    // SAFETY: the descriptor is the caller's for the call, and is not closed here.
    let file = ManuallyDrop::new(unsafe { File::from_raw_fd(fd) });
    let mut room = vec![0u8; STEP.min(size as usize) + ALIGNMENT];
    let start = room.as_ptr().align_offset(ALIGNMENT);
    while *done < size {
        let part = &mut room[start..][..STEP.min((size - *done) as usize)];
        let (on_device, at) = (address + *done, offset as u64 + *done);
        let copy = |to: u64, from: u64, size| {
            // SAFETY: the host's end is `part`, and the copy has finished when this returns.
            unsafe { stream.memcpy_raw(&Memcpy::linear(to, from, size), Completion::Finished) }
        };
        let moved = match writes {
            true => {
                copy(
                    part.as_mut_ptr().expose_provenance() as u64,
                    on_device,
                    part.len(),
                )?;
                file.write_at(part, at)
            }
            false => file.read_at(part, at),
        };
        match moved {
            Ok(0) => break,
            Ok(bytes) => {
                if !writes {
                    copy(on_device, part.as_ptr().expose_provenance() as u64, bytes)?;
                }
                *done += bytes as u64;
                // Direct I/O would refuse the next read, from the unaligned end of the file.
                if !writes && !bytes.is_multiple_of(512) {
                    break;
                }
            }
            Err(why) if why.kind() == io::ErrorKind::Interrupted => {}
            Err(why) => return Ok(Err(why)),
        }
    }
    Ok(Ok(()))
}
