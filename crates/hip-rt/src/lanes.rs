//! The few hardware queues that a device's streams share.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use aql_queue::{Context, Queue};
use kfd_ioctl::Gpu;
use parking_lot::Mutex;

use crate::Result;
use crate::error::error;
use crate::host_work::HostWorker;
use crate::stream::StreamKernels;

const COUNT_VARIABLE: &str = "GPU_MAX_HW_QUEUES";
const DEFAULT_COUNT: usize = 4;
const MAX_COUNT: usize = 128;

/// The lane of the null stream.
pub(crate) const NULL_LANE: usize = 0;

pub(crate) fn count_from_environment() -> Result<usize> {
    let value = std::env::var_os(COUNT_VARIABLE).unwrap_or_default();
    parse_count(&value.to_string_lossy())
}

fn parse_count(text: &str) -> Result<usize> {
    match text.trim() {
        "" => Ok(DEFAULT_COUNT),
        number => match number.parse::<usize>() {
            Ok(count @ 1..) => Ok(count.min(MAX_COUNT)),
            _ => Err(error!(
                InvalidValue,
                "{COUNT_VARIABLE} is {text:?}; give a whole number of at least 1, or unset it"
            )),
        },
    }
}

/// A place for a hardware queue, which costs tens of megabytes and so is made on first use.
///
/// Aligned so that launches on different lanes write to different cache lines.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Lane {
    queue: OnceLock<Arc<Queue>>,
    streams: AtomicUsize,
    /// The queue's position after the latest work of a blocking stream.
    pub(crate) blocking_work: AtomicU64,
    /// How much of `blocking_work` the null stream has been made to wait for.
    pub(crate) awaited_by_null: AtomicU64,
    /// How much of the null stream's work this lane has been made to wait for.
    pub(crate) null_awaited: AtomicU64,
    pub(crate) host_worker: HostWorker,
}

impl Lane {
    /// Its queue, if any work has needed one.
    #[inline]
    pub(crate) fn queue(&self) -> Option<&Arc<Queue>> {
        self.queue.get()
    }

    pub(crate) fn join(&self) {
        // Relaxed: see `Lanes::least_used`.
        self.streams.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn leave(&self) {
        // Relaxed: see `Lanes::least_used`.
        self.streams.fetch_sub(1, Ordering::Relaxed);
    }
}

pub(crate) struct Lanes {
    /// The streams' lanes, and then the runtime's own.
    lanes: Box<[Arc<Lane>]>,
    /// Whether the null stream can ever have had another lane to wait for.
    pub(crate) any_blocking_stream: AtomicBool,
    pub(crate) kernels: OnceLock<StreamKernels>,
    creating: Mutex<()>,
    context: Arc<Context>,
    gpu: Arc<Gpu>,
}

impl Lanes {
    pub(crate) fn new(context: &Arc<Context>, gpu: &Arc<Gpu>, count: usize) -> Self {
        let this = Self {
            lanes: (0..=count).map(|_| Arc::default()).collect(),
            any_blocking_stream: AtomicBool::new(false),
            kernels: OnceLock::new(),
            creating: Mutex::new(()),
            context: context.clone(),
            gpu: gpu.clone(),
        };
        this.get(NULL_LANE).join();
        this
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> &Arc<Lane> {
        &self.lanes[index]
    }

    /// The lanes that streams can have.
    pub(crate) fn shared(&self) -> &[Arc<Lane>] {
        &self.lanes[..self.private()]
    }

    /// The lanes other than the null stream's. The runtime's own never has blocking work.
    #[inline]
    pub(crate) fn beside_null(&self) -> impl Iterator<Item = &Arc<Lane>> {
        self.lanes.iter().skip(NULL_LANE + 1)
    }

    /// The lane of the runtime's own work, which must not wait behind a program's.
    pub(crate) fn private(&self) -> usize {
        self.lanes.len() - 1
    }

    /// The lane for a new stream. ROCm too deals its queues when streams are created, to the least
    /// used one, so streams that it runs side by side do not share a queue here.
    pub(crate) fn least_used(&self) -> usize {
        // Relaxed: a stale count only makes the deal less even.
        let streams = |&index: &usize| self.lanes[index].streams.load(Ordering::Relaxed);
        (0..self.private()).min_by_key(streams).unwrap_or(NULL_LANE)
    }

    #[cold]
    pub(crate) fn create_queue<'a>(&self, lane: &'a Lane) -> Result<&'a Arc<Queue>> {
        // A forked child may have inherited the lock from a thread that it does not have.
        self.context.check()?;
        let _one_at_a_time = self.creating.lock();
        if let Some(queue) = lane.queue() {
            return Ok(queue);
        }
        let queue = Arc::new(Queue::new(&self.context, &self.gpu)?);
        Ok(lane.queue.get_or_init(|| queue))
    }

    pub(crate) fn queues(&self) -> impl Iterator<Item = &Arc<Queue>> {
        self.lanes.iter().filter_map(|lane| lane.queue())
    }
}

/// A position in each of some queues.
#[derive(Clone, Default)]
pub(crate) struct Fence(Vec<(Arc<Queue>, u64)>);

impl Fence {
    pub(crate) fn at<'a>(positions: impl Iterator<Item = (&'a Arc<Queue>, u64)>) -> Self {
        let unfinished = positions.filter(|(queue, position)| !queue.has_passed(*position));
        Self(Vec::from_iter(
            unfinished.map(|(queue, position)| (queue.clone(), position)),
        ))
    }

    /// After all that was submitted to `queues` so far.
    pub(crate) fn after<'a>(queues: impl Iterator<Item = &'a Arc<Queue>>) -> Self {
        Self::at(queues.map(|queue| (queue, queue.position())))
    }

    /// Whether it is already known to be passed.
    pub(crate) fn has_passed(&self) -> bool {
        self.0.iter().all(|(queue, at)| queue.has_passed(*at))
    }

    /// Asks every queue, so that each comes to have an answer.
    pub(crate) fn query(&self) -> Result<bool> {
        let mut passed = true;
        for (queue, position) in &self.0 {
            passed &= queue.query(*position)?;
        }
        Ok(passed)
    }

    pub(crate) fn wait(&self) -> Result<()> {
        // Marks go out first: one sent later could land behind newer work, and wait for that too.
        if !self.query()? {
            for (queue, position) in &self.0 {
                queue.wait_through(*position)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::parse_count;

    #[test]
    fn the_queue_count_takes_what_people_type() {
        for (text, count) in [
            ("", 4),
            (" ", 4),
            ("1", 1),
            (" 8\r", 8),
            ("+2", 2),
            ("999", 128),
        ] {
            assert_eq!(parse_count(text).unwrap(), count, "{text:?}");
        }
        for text in ["0", "-1", "two", "1.5"] {
            let message = parse_count(text).unwrap_err().to_string();
            assert!(message.contains(&format!("GPU_MAX_HW_QUEUES is {text:?}")));
        }
    }
}
