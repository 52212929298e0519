use core::sync::atomic::{AtomicU32, Ordering};

use hip_kernel::*;

pub struct Scale {
    pub is_on: bool,
    pub by: f32,
}

#[repr(u8)]
#[derive(PartialEq)]
pub enum Finish {
    Plain,
    Root = 5,
}

/// Adds up `values`. It needs a float of shared memory for each work-item.
#[unsafe(no_mangle)]
pub unsafe extern "gpu-kernel" fn sum(values: *const f32, count: usize, scale: &Scale, finish: Finish, total: *mut f32, blocks: &AtomicU32) {
    let (partial, own, at) = (shared::<f32>(), thread_idx().x as usize, global_idx());
    unsafe {
        let value = if at < count { *values.add(at) } else { 0.0 };
        (*partial)[own] = if finish == Finish::Root { value.sqrt() } else { value };
        let mut half = block_dim().x as usize / 2;
        while half > 0 {
            sync_threads();
            if own < half {
                (*partial)[own] += (*partial)[own + half];
            }
            half /= 2;
        }
        if own == 0 {
            atomic_add_f32(total, (*partial)[0] * if scale.is_on { scale.by } else { 1.0 });
            blocks.fetch_add(grid_dim().x, Ordering::Relaxed);
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "gpu-kernel" fn wave(out: *mut [u32; 4], text: &[u8; 8], length: usize) {
    let is_echo = text[..length] == text[4..][..length];
    let power = (lane_id() as f32).ln().mul_add(2.0, 1e-4).exp().floor();
    let found = [shuffle(thread_idx().x, lane_id() + 1), ballot(lane_id() % 2 == 0).count_ones(), is_echo.into(), power as u32];
    unsafe { *out.add(global_idx()) = found };
}
