//! The streams that run the other branches of the graphs that one stream replays.

use std::sync::Arc;

use super::Stream;
use crate::base::{Mutex, Result, rank};
use crate::device::Device;
use crate::queue::StreamKind;

/// One stream's replays take turns, so all its graphs share these, and each keeps its hardware queue
/// from one replay to the next.
#[derive(Default)]
pub(crate) struct SideStreams(Mutex<Vec<Arc<Stream>>, { rank::CAPTURE_STATE }>);

impl SideStreams {
    /// The stream with this `number` among those of `device`. Numbers are asked for in rising order. It has
    /// the priority of `main`, and on the same device its compute units.
    pub(crate) fn get(&self, main: &Stream, device: &Device, number: usize) -> Result<Arc<Stream>> {
        let mut all = self.0.lock();
        if let Some(side) = all.iter().filter(|it| it.device() == device).nth(number) {
            return Ok(side.clone());
        }
        let kind = StreamKind::NonBlocking;
        let side = match main.compute_units.is_empty() || device != main.device() {
            true => device.create_stream_with_priority(kind, main.priority()),
            false => device.create_stream_on_units_with_priority(
                kind,
                main.priority(),
                &main.compute_units,
            )?,
        };
        Ok(all.push_mut(Arc::new(side)).clone())
    }
}
