//! Writes kernels' text to C's streams, where it keeps its order with the program's own.

use super::format::format;
use super::messages::FAILED;

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
    static mut stderr: *mut libc::FILE;
}

/// Standard output and standard error, by the number that starts a message.
fn streams() -> [*mut libc::FILE; 2] {
    // SAFETY: the C library sets both before any code of ours runs.
    unsafe { [stdout, stderr] }
}

#[derive(Default)]
pub(super) struct Console {
    text: Vec<u8>,
    unflushed: [bool; 2],
}

impl Console {
    /// Prints a message in one piece, and returns what `printf` does.
    pub(super) fn print(&mut self, message: &[u8]) -> i32 {
        let Some((stream, call)) = message.split_first_chunk() else {
            return FAILED;
        };
        let stream @ (0 | 1) = usize::from_le_bytes(*stream) else {
            return FAILED;
        };
        let text = &mut self.text;
        text.clear();
        let formatted = format(call, text);
        self.unflushed[stream] = true;
        // SAFETY: the bytes are readable, and the C library locks the stream.
        let written =
            unsafe { libc::fwrite(text.as_ptr().cast(), 1, text.len(), streams()[stream]) };
        match formatted {
            // The limit on the text's length keeps it in range.
            Ok(()) if written == text.len() => written as i32,
            _ => FAILED,
        }
    }

    pub(super) fn flush(&mut self) {
        for (stream, unflushed) in streams()
            .into_iter()
            .zip(std::mem::take(&mut self.unflushed))
        {
            if unflushed {
                // SAFETY: the C library locks the stream, and notes a failure in it.
                unsafe { libc::fflush(stream) };
            }
        }
    }
}
