//! What a kernel written in Rust needs beyond `core`. It is compiled for the GPU, with the kernels.

#![no_std]
#![allow(internal_features)]
#![feature(core_intrinsics, gpu_intrinsics, link_llvm_intrinsics, stdarch_amdgpu)]

use core::arch::amdgpu;
use core::sync::atomic::{AtomicU32, Ordering, fence};
use core::{intrinsics, ptr};

unsafe extern "C" {
    #[link_name = "llvm.amdgcn.is.shared"]
    safe fn is_shared(address: *const u8) -> bool;
}

/// A size or a place, in three dimensions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Dim3 {
    pub x: u32,
    pub y: u32,
    pub z: u32,
}

/// The start of HSA's `hsa_kernel_dispatch_packet_t`.
#[repr(C)]
struct Dispatch {
    header: u32,
    workgroup_size: [u16; 4],
    grid_size: [u32; 3],
    private_segment_size: u32,
    group_segment_size: u32,
}

#[inline(always)]
fn dispatch() -> &'static Dispatch {
    // SAFETY: the packet is there, and does not change, until the kernel has ended.
    unsafe { &*intrinsics::gpu::amdgpu_dispatch_ptr().cast() }
}

/// HIP's `threadIdx`.
#[inline(always)]
pub fn thread_idx() -> Dim3 {
    Dim3 {
        x: amdgpu::workitem_id_x(),
        y: amdgpu::workitem_id_y(),
        z: amdgpu::workitem_id_z(),
    }
}

/// HIP's `blockIdx`.
#[inline(always)]
pub fn block_idx() -> Dim3 {
    Dim3 {
        x: amdgpu::workgroup_id_x(),
        y: amdgpu::workgroup_id_y(),
        z: amdgpu::workgroup_id_z(),
    }
}

/// HIP's `blockDim`.
#[inline(always)]
pub fn block_dim() -> Dim3 {
    let [x, y, z, _] = dispatch().workgroup_size.map(u32::from);
    Dim3 { x, y, z }
}

/// HIP's `gridDim`.
#[inline(always)]
pub fn grid_dim() -> Dim3 {
    let ([x, y, z], block) = (dispatch().grid_size, block_dim());
    // `max` spares the kernel a panic that cannot happen.
    Dim3 {
        x: x.div_ceil(block.x.max(1)),
        y: y.div_ceil(block.y.max(1)),
        z: z.div_ceil(block.z.max(1)),
    }
}

/// The work-item's place along x in the whole grid.
#[inline(always)]
pub fn global_idx() -> usize {
    block_idx().x as usize * block_dim().x as usize + thread_idx().x as usize
}

/// HIP's `__syncthreads`. Every work-item of the block must reach the same call.
#[inline(always)]
pub fn sync_threads() {
    // Release: pairs with the acquire of each other work-item. Rust has no fence narrower than the system.
    fence(Ordering::Release);
    amdgpu::s_barrier();
    fence(Ordering::Acquire);
}

/// The block's shared memory: as many elements as fit in the launch's `dynamic_lds`. They start unwritten.
#[inline(always)]
pub fn shared<T>() -> *mut [T] {
    // Rust cannot name that address space, but it has a window among ordinary addresses, which starts at a
    // multiple of 2^48 that the driver chooses. Linux chooses the first.
    let mut start = ptr::with_exposed_provenance_mut::<u8>(1 << 48);
    while !is_shared(start) {
        start = start.wrapping_add(1 << 48);
    }
    let count = dispatch().group_segment_size as usize / size_of::<T>();
    ptr::slice_from_raw_parts_mut(start.cast(), count)
}

/// HIP's `atomicAdd` for a float, which `core::sync::atomic` lacks. It is relaxed, and returns the old value.
///
/// # Safety
///
/// As for `AtomicU32::from_ptr`.
#[inline(always)]
pub unsafe fn atomic_add_f32(at: *mut f32, value: f32) -> f32 {
    // SAFETY: the caller's promise.
    let bits = unsafe { AtomicU32::from_ptr(at.cast()) };
    let add = |old| (f32::from_bits(old) + value).to_bits();
    f32::from_bits(bits.update(Ordering::Relaxed, Ordering::Relaxed, add))
}

/// HIP's `warpSize`: 32 or 64.
#[inline(always)]
pub fn warp_size() -> u32 {
    amdgpu::wavefrontsize()
}

/// HIP's `__lane_id`.
#[inline(always)]
pub fn lane_id() -> u32 {
    amdgpu::mbcnt_hi(!0, amdgpu::mbcnt_lo(!0, 0))
}

/// HIP's `__ballot`.
#[inline(always)]
pub fn ballot(predicate: bool) -> u64 {
    amdgpu::ballot(predicate)
}

/// HIP's `__shfl`: the `value` of another lane of the wave.
#[inline(always)]
pub fn shuffle(value: u32, lane: u32) -> u32 {
    // SAFETY: it touches no memory, and any lane's value is a valid number.
    unsafe { amdgpu::ds_bpermute(lane % warp_size() * 4, value) }
}

/// The methods of `f32` that only `std` has and that the GPU has instructions for.
pub trait Float {
    fn sqrt(self) -> Self;
    fn exp(self) -> Self;
    fn ln(self) -> Self;
    fn floor(self) -> Self;
    fn mul_add(self, by: Self, add: Self) -> Self;
}

impl Float for f32 {
    #[inline(always)]
    fn sqrt(self) -> f32 {
        intrinsics::sqrtf32(self)
    }

    #[inline(always)]
    fn exp(self) -> f32 {
        intrinsics::expf32(self)
    }

    #[inline(always)]
    fn ln(self) -> f32 {
        intrinsics::logf32(self)
    }

    #[inline(always)]
    fn floor(self) -> f32 {
        intrinsics::floorf32(self)
    }

    #[inline(always)]
    fn mul_add(self, by: f32, add: f32) -> f32 {
        intrinsics::fmaf32(self, by, add)
    }
}

/// What `core` calls to compare slices.
#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(a: *const u8, b: *const u8, count: usize) -> i32 {
    // SAFETY: both have `count` bytes.
    let difference = |at| unsafe { i32::from(*a.add(at)) - i32::from(*b.add(at)) };
    (0..count).map(difference).find(|&it| it != 0).unwrap_or(0)
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    hip_kernel_trap()
}

/// It stays a function of its own, since for gfx11 LLVM 22 fails to compile what follows a trap.
#[inline(never)]
#[unsafe(no_mangle)]
fn hip_kernel_trap() -> ! {
    intrinsics::abort()
}
