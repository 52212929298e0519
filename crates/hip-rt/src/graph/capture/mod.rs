//! Streams whose work becomes the nodes of a graph.

mod buffers;
mod events;
mod rules;
mod submissions;

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::ThreadId;

use super::memory::GraphAllocation;
use super::nodes::{Graph, GraphExt, Node};
use super::work::Work;
use crate::base::{Error, Result, SpinMutex, error, rank};
use crate::device::{Device, StreamCapture};
use crate::stream::{Membership, Sink, Stream};
use buffers::Buffers;
pub(crate) use buffers::capture_temporary;
pub(crate) use events::{capture_record, capture_wait};
use rules::Restriction;
pub(crate) use rules::check_unsafe_call;
pub use rules::{CaptureMode, UnsafeCall};
pub(super) use submissions::capture_tasks;
pub(crate) use submissions::{capture_allocation, capture_free, capture_launch, capture_work};

/// The most nodes that a capture makes room for at its start.
const MOST_EXPECTED: usize = 1 << 14;

/// What a capturing stream tells of its capture.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct CaptureInfo {
    /// A number that no other capture has.
    pub id: u64,
    /// The graph so far, to which nodes can also be added by hand.
    pub graph: Graph,
    /// The nodes that the stream's next work will wait for.
    pub dependencies: Vec<Node>,
    /// Whether an error has invalidated it, so that it can only be ended.
    pub is_invalidated: bool,
}

pub(super) struct Capture {
    id: u64,
    pub(super) mode: CaptureMode,
    thread: ThreadId,
    /// `None` once it has ended. Events and streams may refer to it for long after that.
    state: SpinMutex<Option<State>, { rank::CAPTURE }>,
    /// Whether `state` is `None`. Relaxed: work that races with the end finds out under that lock.
    has_ended: AtomicBool,
}

struct State {
    graph: Graph,
    /// The streams in the capture. The first began it.
    members: Vec<Member>,
    /// What each member forbids on its device.
    restrictions: Vec<Restriction>,
    /// Dependencies that the program replaced, which no stream has to join.
    dismissed: Vec<Node>,
    buffers: Buffers,
    invalidated_by: Option<Error>,
}

#[derive(Default)]
struct Member {
    dependencies: Vec<Node>,
    /// Memory that was freed before all its later work, which can therefore have it again.
    freed: Vec<GraphAllocation>,
}

impl StreamCapture for Capture {
    fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::Relaxed)
    }

    fn has_blocking_stream_of(&self, device: &Device) -> bool {
        self.restricts(|it| it.is_blocking && it.device == *device)
    }

    fn invalidate(&self, cause: Error) -> Error {
        if let Some(state) = &mut *self.state.lock() {
            state.invalidated_by.get_or_insert_with(|| cause.clone());
        }
        cause
    }

    fn abort(&self) {
        self.end();
    }
}

impl Capture {
    /// The capture behind a hook that a stream, an event or the runtime holds.
    fn of(hook: &Arc<dyn StreamCapture>) -> Arc<Self> {
        let any: Arc<dyn Any + Send + Sync> = hook.clone();
        any.downcast().expect("no other type implements the hook")
    }

    /// As [`of`](Self::of), with no call and no count.
    #[inline(always)]
    fn behind(hook: &Arc<dyn StreamCapture>) -> &Self {
        debug_assert!((&**hook as &dyn Any).is::<Self>());
        // SAFETY: no other type implements the hook.
        unsafe { &*Arc::as_ptr(hook).cast() }
    }

    pub(super) fn is_this_threads(&self) -> bool {
        self.thread == std::thread::current().id()
    }

    /// Whether `is_meant` holds for any of its streams.
    fn restricts(&self, is_meant: impl Fn(&Restriction) -> bool) -> bool {
        (self.state.lock().as_ref()).is_some_and(|state| state.restrictions.iter().any(is_meant))
    }

    fn with<T>(&self, work: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let mut state = self.state.lock();
        let state = state.as_mut().ok_or_else(not_capturing)?;
        state.check()?;
        work(state)
    }

    fn end(&self) -> Option<State> {
        let state = self.state.lock().take()?;
        self.has_ended.store(true, Ordering::Relaxed);
        let runtime = state.graph.device().runtime();
        (runtime.0.captures).change(|all| all.retain(|other| !std::ptr::addr_eq(&**other, self)));
        Some(state)
    }
}

pub(crate) fn not_capturing() -> Error {
    error!(
        IllegalState,
        "the stream is not capturing a graph; begin a capture first"
    )
}

impl State {
    #[inline(always)]
    fn check(&self) -> Result<()> {
        (self.invalidated_by.as_ref()).map_or(Ok(()), |cause| {
            Err(error!(
                CaptureInvalidated,
                "the capture was invalidated earlier, and must be ended and begun again: {cause}"
            ))
        })
    }

    fn join(&mut self, stream: &Stream) -> usize {
        self.restrictions.push(Restriction::of(stream));
        self.members.push(Member::default());
        self.members.len() - 1
    }

    fn add(&mut self, member: usize, work: Work) -> Result<()> {
        if work.uses().is_empty() {
            return self.append(member, work);
        }
        self.await_uses(member, work.uses());
        self.append(member, work.clone())?;
        self.note_uses(member, work.uses());
        self.count_references(work.uses());
        Ok(())
    }

    fn append(&mut self, member: usize, work: Work) -> Result<()> {
        let dependencies = &mut self.members[member].dependencies;
        let node = self.graph.add(work, dependencies)?;
        dependencies.clear();
        dependencies.push(node);
        Ok(())
    }

    fn depend_on(&mut self, member: usize, nodes: &[Node]) {
        let dependencies = &mut self.members[member].dependencies;
        dependencies.extend(nodes);
        dependencies.sort_by_key(|node| node.index);
        dependencies.dedup();
    }

    /// Whether the first stream's next work would come after that of all others.
    fn is_joined(&self) -> bool {
        let Some((first, others @ [_, ..])) = self.members.split_first() else {
            return true;
        };
        let contents = self.graph.contents();
        let mut is_ahead = vec![false; contents.nodes.len()];
        let ends = first.dependencies.iter().chain(&self.dismissed);
        let mut pending = Vec::from_iter(ends.map(|node| node.index as usize));
        while let Some(index) = pending.pop() {
            if !std::mem::replace(&mut is_ahead[index], true) {
                let before = contents.nodes[index].iter().flat_map(|entry| &entry.before);
                pending.extend(before.map(|&from| from as usize));
            }
        }
        let mut loose = others.iter().flat_map(|other| &other.dependencies);
        loose.all(|node| is_ahead[node.index as usize])
    }
}

/// The graph of what `work` submits to this stream, and to those that wait for its events.
pub(crate) fn capture_closure<T>(
    stream: &Stream,
    work: impl FnOnce() -> Result<T>,
) -> Result<(Graph, T)> {
    /// Ends the capture even if `work` panics.
    struct End<'a>(&'a Stream, Arc<Capture>);
    impl Drop for End<'_> {
        fn drop(&mut self) {
            self.1.end();
            self.0.is_capturing();
        }
    }
    begin_capture(stream, &Graph::new(stream.device()), CaptureMode::Relaxed)?;
    let _end = End(stream, membership(stream)?.0);
    let value = work()?;
    Ok((end_capture(stream)?, value))
}

/// Adds the stream's later work to `graph`, until `end_capture`.
pub(crate) fn begin_capture(stream: &Stream, graph: &Graph, mode: CaptureMode) -> Result<()> {
    static BEGUN: AtomicU64 = AtomicU64::new(1);
    stream.check_runtime(graph.device(), "graph")?;
    if stream.kind().is_none() {
        return Err(error!(
            CaptureUnsupported,
            "the null stream cannot capture; create a stream for that"
        ));
    }
    let runtime = &stream.device().runtime.0;
    runtime.context.check()?;
    stream.capture.with(|sink| {
        if sink.is_some() {
            return Err(error!(
                IllegalState,
                "the stream is capturing already; end that capture first"
            ));
        }
        let mut state = State {
            graph: graph.clone(),
            members: Vec::new(),
            dismissed: Vec::new(),
            restrictions: Vec::new(),
            buffers: Buffers::default(),
            invalidated_by: None,
        };
        let member = state.join(stream);
        // Engines capture much the same at each step.
        let expected = stream.capture.last_size.load(Ordering::Relaxed);
        graph.contents().nodes.reserve(expected.min(MOST_EXPECTED));
        let capture = Arc::new(Capture {
            // Relaxed: only uniqueness matters.
            id: BEGUN.fetch_add(1, Ordering::Relaxed),
            mode,
            thread: std::thread::current().id(),
            state: SpinMutex::new(Some(state)),
            has_ended: AtomicBool::new(false),
        });
        runtime.captures.change(|all| all.push(capture.clone()));
        *sink = Some(Sink::Capture(Membership { capture, member }));
        Ok(())
    })
}

/// Ends the capture that this stream began, for all streams that have joined it.
pub(crate) fn end_capture(stream: &Stream) -> Result<Graph> {
    let (capture, member) = membership(stream)?;
    if member != 0 {
        return Err(error!(
            CaptureUnmatched,
            "the capture must be ended in the stream that began it"
        ));
    }
    if capture.mode != CaptureMode::Relaxed && !capture.is_this_threads() {
        return Err(error!(
            CaptureWrongThread,
            "the capture must be ended by the thread that began it, unless it is relaxed"
        ));
    }
    let state = capture.end().ok_or_else(not_capturing)?;
    state.check()?;
    if !state.is_joined() {
        return Err(error!(
            CaptureUnjoined,
            "another stream has captured work that this one does not wait for; record an event there and wait for it here"
        ));
    }
    let nodes = &mut state.graph.contents().nodes;
    nodes.shrink_to(2 * nodes.len());
    (stream.capture.last_size).store(nodes.len(), Ordering::Relaxed);
    Ok(state.graph.clone())
}

/// Its capture, if it is in one.
pub(crate) fn capture_info(stream: &Stream) -> Option<CaptureInfo> {
    let (capture, member) = membership(stream).ok()?;
    let state = capture.state.lock();
    let state = state.as_ref()?;
    Some(CaptureInfo {
        id: capture.id,
        graph: state.graph.clone(),
        dependencies: state.members[member].dependencies.clone(),
        is_invalidated: state.invalidated_by.is_some(),
    })
}

/// Makes its next captured work wait for `nodes` too, or for them alone if `replace` is set.
pub(crate) fn capture_after(stream: &Stream, nodes: &[Node], replace: bool) -> Result<()> {
    with_capture(stream, |state, member| {
        for &node in nodes {
            state.graph.check_node(node)?;
        }
        if replace {
            let old = std::mem::take(&mut state.members[member]);
            state.dismissed.extend(old.dependencies);
        }
        state.depend_on(member, nodes);
        Ok(())
    })
}

pub(super) fn membership(stream: &Stream) -> Result<(Arc<Capture>, usize)> {
    stream.capture.with(|sink| match sink {
        Some(Sink::Capture(own)) => Ok((Capture::of(&own.capture), own.member)),
        _ => Err(not_capturing()),
    })
}

fn with_capture<T>(
    stream: &Stream,
    work: impl FnOnce(&mut State, usize) -> Result<T>,
) -> Result<T> {
    let (capture, member) = membership(stream)?;
    capture.with(|state| work(state, member))
}
