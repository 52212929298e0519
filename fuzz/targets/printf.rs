//! What a kernel's `printf` sends the host: a format with its arguments, the buffer of such calls,
//! and the pieces in which a hostcall brings one.
#![no_main]

#[allow(dead_code, reason = "only its reader is wanted")]
#[path = "../../crates/hip-rt/src/services/messages.rs"]
mod messages;

mod hostcall {
    pub(crate) type Request = [u64; 8];
}

libfuzzer_sys::fuzz_target!(|call: &[u8]| {
    hip_rt::fuzz_printf(call);
    let mut messages = messages::Messages::default();
    for piece in call.chunks_exact(size_of::<hostcall::Request>()) {
        messages.receive(bytemuck::pod_read_unaligned(piece), |message| {
            assert!(message.len() < call.len());
            0
        });
    }
});
