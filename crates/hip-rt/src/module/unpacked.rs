//! Code from a compressed bundle or an archive, unpacked once for all the devices of one target.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::Arc;

use crate::base::{Mutex, Result, rank};
use crate::code::Choice;
use crate::device::Device;

/// The code that was unpacked from one image, with the number of each device that has yet to ask for it.
#[derive(Debug, Default)]
pub struct Unpacked(Mutex<Vec<(usize, Arc<Vec<u8>>)>, { rank::FAT_BINARY }>);

/// A code object, in its image or out of it.
#[derive(Debug)]
pub enum UnpackedCode<'a> {
    /// The image was not compressed.
    InPlace(&'a [u8]),
    /// Other devices may have it too.
    Shared(Arc<Vec<u8>>),
}

impl Deref for UnpackedCode<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::InPlace(code) => code,
            Self::Shared(code) => code,
        }
    }
}

impl Unpacked {
    /// The code object for `device`. `select` picks it, always from the same image, and is called
    /// only if it was not unpacked already. It runs under a lock, so SPIR-V is passed on for the caller to compile.
    pub fn code_for<'a>(
        &self,
        device: &Device,
        select: impl FnOnce() -> Result<Choice<Cow<'a, [u8]>>>,
    ) -> Result<Choice<UnpackedCode<'a>>> {
        let mut kept = self.0.lock();
        if let Some(at) = kept.iter().position(|it| it.0 == device.ordinal()) {
            return Ok(Choice::Code(UnpackedCode::Shared(kept.swap_remove(at).1)));
        }
        let code = match select()? {
            Choice::Spirv(spirv) => return Ok(Choice::Spirv(spirv)),
            Choice::Code(Cow::Borrowed(code)) => {
                return Ok(Choice::Code(UnpackedCode::InPlace(code)));
            }
            Choice::Code(Cow::Owned(code)) => Arc::new(code),
        };
        let targets = |it: &Device| (it.state.agent.target, it.state.agent.override_target);
        for other in device.runtime().devices() {
            let is_kept = kept.iter().any(|it| it.0 == other.ordinal());
            if other.ordinal() != device.ordinal() && targets(&other) == targets(device) && !is_kept
            {
                kept.push((other.ordinal(), code.clone()));
            }
        }
        Ok(Choice::Code(UnpackedCode::Shared(code)))
    }
}
