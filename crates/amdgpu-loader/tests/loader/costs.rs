//! The memory that a refusal costs. Unpacking's time follows its memory, so this bounds both.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use amdgpu_loader::{Compression, Error, limits, select};

use crate::bad_input::open;
use crate::support::*;

thread_local!(static HELD_AND_MOST: Cell<(isize, isize)> = const { Cell::new((0, 0)) });

struct Counting;

fn count(change: isize) {
    let (held, most) = HELD_AND_MOST.get();
    HELD_AND_MOST.set((held + change, most.max(held + change)));
}

// SAFETY: all requests go to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size().cast_signed());
        // SAFETY: `GlobalAlloc::alloc` requires a layout of non-zero size, as `System` does.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-layout.size().cast_signed());
        // SAFETY: `alloc` got `pointer` from `System`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

pub(crate) fn most_bytes_held<T>(work: impl FnOnce() -> T) -> (T, isize) {
    HELD_AND_MOST.set((0, 0));
    (work(), HELD_AND_MOST.get().1)
}

const MIB: usize = 1 << 20;
const GIB: usize = 1 << 30;

/// A zstd frame of `size` zeros, in blocks of one repeated byte. `header` follows its magic.
pub(crate) fn zstd_zeros(header: &[u8], size: usize) -> Vec<u8> {
    let blocks = [2, 0, 0x10, 0].repeat((size >> 17) - 1);
    [b"\x28\xb5\x2f\xfd", header, &blocks, &[3, 0, 0x10, 0]].concat()
}

/// The start of a zlib stream of `size` zeros: in fixed codes, a zero and then copies of 258.
fn zlib_zeros(size: usize) -> Vec<u8> {
    let bits = format!("110{}{}", "00110000", "1100010100000".repeat(16));
    let byte = |bits: &[u8]| bits.iter().rev().fold(0, |byte, bit| byte << 1 | bit & 1);
    let bytes = Vec::from_iter(bits.as_bytes().chunks(8).map(byte));
    [
        &[0x78, 1],
        &bytes[..13],
        &bytes[13..26].repeat(size / 258 / 8),
    ]
    .concat()
}

#[test]
fn a_bomb_is_refused_without_being_unpacked() {
    use Compression::{Zlib, Zstd};
    // The frame states no size, and has a window of 128 MiB.
    let zstd = |size| zstd_zeros(&[0, 17 << 3], size);
    let stating =
        |stated: usize, size| zstd_zeros(&[&[0xe0][..], &stated.to_le_bytes()].concat(), size);
    for (version, method, stated, stream) in [
        (1, Zlib, MIB, zlib_zeros(GIB)),
        (1, Zstd, 3 * GIB, zstd(9 * GIB)),
        (2, Zstd, MIB, zstd(9 * GIB)),
        (3, Zstd, 8 * GIB, zstd(9 * GIB)),
        (3, Zstd, 8 * GIB, zstd(7 * GIB)),
        (3, Zstd, GIB, stating(9 * GIB, GIB)),
    ] {
        let image = wrap_stream(version, method, stated, &stream);
        let (result, held) = most_bytes_held(|| open(&image));
        let message = result.unwrap_err().to_string();
        assert!(
            message.contains(&format!("does not hold the {stated} bytes")),
            "{message}"
        );
        assert!(held < 4 << 20, "{method:?}, {stated}: {held} bytes");
    }

    let honest = wrap_stream(3, Zstd, 9 * GIB, &zstd(9 * GIB));
    let (result, held) = most_bytes_held(|| open(&honest));
    assert!(matches!(
        result,
        Err(Error::LimitExceeded {
            limit: limits::DECOMPRESSED_SIZE,
            ..
        })
    ));
    assert!(held < 1 << 20);

    // Those whose sizes are true, and within that limit.
    for (method, size, stream, reason) in [
        (Zstd, 3 * GIB, zstd(3 * GIB), "for so short a stream"),
        (
            Zlib,
            GIB,
            zlib_zeros(GIB)[..1 << 20].into(),
            "for so short a stream",
        ),
        (
            Zstd,
            200 * MIB,
            stating(200 * MIB, 200 * MIB),
            "holds no bundle",
        ),
        (Zlib, GIB, zlib_zeros(GIB), "holds no bundle"),
    ] {
        let image = wrap_stream(3, method, size, &stream);
        let (result, held) = most_bytes_held(|| open(&image));
        let message = result.unwrap_err().to_string();
        assert!(
            message.contains(reason) && held < 1 << 20,
            "{message}: {held}"
        );
    }
}

/// A bundle of `V5` between other GPUs' zeros, in a zstd frame with a window of `1 << window_log` bytes.
fn among_zeros(before: usize, after: usize, window_log: u8) -> Vec<u8> {
    let other = "hipv4-amdgcn-amd-amdhsa--gfx1100";
    let zeros = vec![0; before.max(after)];
    let plain = bundle(&[
        (other, &zeros[..before]),
        (GFX90A_ID, V5),
        (other, &zeros[..after]),
    ]);
    let mut frame = vec![0x28, 0xb5, 0x2f, 0xfd, 0, (window_log - 10) << 3];
    for block in plain.chunks(100_000) {
        let is_zeros = *block == zeros[..block.len()];
        frame.extend(&(block.len() << 3 | usize::from(is_zeros) << 1).to_le_bytes()[..3]);
        frame.extend(if is_zeros { &[0] } else { block });
    }
    frame.extend([1, 0, 0]);
    wrap_stream(3, Compression::Zstd, plain.len(), &frame)
}

#[test]
fn unpacking_holds_one_window_and_ends_with_the_wanted_code() {
    for (before, after, window_log, most) in [
        (0, 32 * MIB, 27, MIB),
        (3 * MIB, 32 * MIB, 27, 5 * MIB),
        (32 * MIB, 32 * MIB, 20, 2 * MIB),
        (32 * MIB, 0, 20, 2 * MIB),
    ] {
        let image = among_zeros(before, after, window_log);
        let (code, held) = most_bytes_held(|| select(&image, &gfx90a()).unwrap());
        assert!(code == V5);
        assert!(
            (V5.len()..most).contains(&held.cast_unsigned()),
            "{before}: {held}"
        );
    }
}
