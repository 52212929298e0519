//! The handles of graphs and nodes.
//!
//! A node's handle is its graph's number and its own index, so a graph needs no entry for each
//! node, and captured nodes have handles without anyone making them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use hip_rt::raw::WeakGraph;
use hip_rt::raw::prelude::*;
use hip_rt::{Graph, Node};
use parking_lot::Mutex;

use super::kernel::ArgumentView;
use crate::failure::{Result, failure};
use crate::foreign::List;
use crate::state::handles::{Handle, Kind};

const INDEX_BITS: u32 = Graph::MAX_NODES.ilog2();

/// A graph for which the program has been given a handle.
pub(super) struct Entry {
    /// `None` for a node's child graph, and for one that is still being captured.
    owned: Option<Graph>,
    graph: WeakGraph,
    /// What C was given pointers into: kernel nodes' arguments, and streams' dependencies.
    pub(super) arguments: HashMap<u32, ArgumentView>,
    pub(super) dependencies: HashMap<u64, Vec<Handle>>,
    /// Each live executable of the graph has a clone.
    pub(super) executables: Arc<()>,
}

/// The graphs that C knows, by the low 32 bits of their numbers.
static GRAPHS: Mutex<BTreeMap<u32, Entry>> = Mutex::new(BTreeMap::new());

/// Runs `work` on the entry of `graph`, which gets one if it has none.
pub(super) fn with_entry<T>(graph: &Graph, work: impl FnOnce(&mut Entry) -> T) -> T {
    let (mut graphs, key) = (GRAPHS.lock(), graph.id() as u32);
    if !graphs.contains_key(&key) && graphs.len().is_power_of_two() {
        graphs.retain(|_, entry| entry.graph.exists());
    }
    work(graphs.entry(key).or_insert_with(|| Entry {
        owned: None,
        graph: graph.downgrade(),
        arguments: HashMap::new(),
        dependencies: HashMap::new(),
        executables: Arc::default(),
    }))
}

/// A handle that lasts as long as something else keeps the graph.
pub(super) fn lend(graph: &Graph) -> Handle {
    with_entry(graph, |_| {
        Handle::numbered(Kind::Graph, graph.id() as u32 as usize)
    })
}

/// A handle that keeps the graph until it is destroyed.
pub(super) fn give(graph: &Graph) -> Handle {
    with_entry(graph, |entry| entry.owned = Some(graph.clone()));
    lend(graph)
}

pub(super) fn destroy(handle: Handle) -> Result {
    let graph = graph(handle).map_err(|failure| match handle {
        Handle::NULL => failure,
        _ => failure.recode(
            crate::abi::HipError::INVALID_VALUE,
            crate::abi::HipError::ILLEGAL_STATE,
        ),
    })?;
    with_entry(&graph, |entry| entry.owned.take()).ok_or_else(|| {
        failure!(
            ILLEGAL_STATE,
            "the graph belongs to a node or to a capture, and ends with that"
        )
    })?;
    GRAPHS.lock().remove(&(graph.id() as u32));
    Ok(())
}

fn find(key: usize) -> Option<Graph> {
    GRAPHS
        .lock()
        .get(&u32::try_from(key).ok()?)?
        .graph
        .upgrade()
}

pub(super) fn graph(handle: Handle) -> Result<Graph> {
    (handle.number(Kind::Graph).and_then(find)).ok_or_else(|| {
        failure!(
            INVALID_VALUE,
            "{:#x} is no graph, or no longer one",
            handle.0
        )
    })
}

pub(super) fn handle_of(node: Node) -> Handle {
    let number = (node.graph as u32 as usize) << INDEX_BITS | node.index as usize;
    Handle::numbered(Kind::Node, number)
}

/// The node that `handle` names, and its graph.
pub(super) fn node(handle: Handle) -> Result<(Graph, Node)> {
    let found = handle.number(Kind::Node).and_then(|number| {
        let (graph, index) = (
            find(number >> INDEX_BITS)?,
            (number % Graph::MAX_NODES) as u32,
        );
        let node = Node {
            graph: graph.id(),
            index,
        };
        Some((graph, node))
    });
    found.ok_or_else(|| {
        failure!(
            INVALID_VALUE,
            "{:#x} is no node, or no longer one",
            handle.0
        )
    })
}

/// The node that `handle` names, if its graph still has that.
#[inline]
pub(super) fn existing_node(handle: Handle) -> Result<Node> {
    // A graph that C owns can be asked under the lock, with no reference of our own.
    let owned = handle.number(Kind::Node).and_then(|number| {
        let graphs = GRAPHS.lock();
        let graph = graphs
            .get(&((number >> INDEX_BITS) as u32))?
            .owned
            .as_ref()?;
        let (id, index) = (graph.id(), (number % Graph::MAX_NODES) as u32);
        let node = Node { graph: id, index };
        graph.check_node(node).ok().map(|()| node)
    });
    owned.map(Ok).unwrap_or_else(|| {
        let (graph, node) = node(handle)?;
        graph.check_node(node)?;
        Ok(node)
    })
}

/// An array of node handles that C gives us.
#[repr(transparent)]
pub(super) struct Nodes(List<Handle>);

impl Nodes {
    pub(super) fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub(super) fn read(&self, count: usize) -> Result<Vec<Node>> {
        let handles = self.0.or_empty(count, "nodes")?.iter();
        handles.map(|&handle| Ok(node(handle)?.1)).collect()
    }
}

/// An array in which C wants node handles.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct NodesOut(*mut Handle);

impl NodesOut {
    pub(super) fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// Fills its `room` places with `nodes` and then nulls. Returns how many it took, or how many
    /// there are if it is null.
    pub(super) fn fill(self, room: usize, mut nodes: impl ExactSizeIterator<Item = Node>) -> usize {
        let count = nodes.len();
        if self.is_null() {
            return count;
        }
        for index in 0..room {
            // SAFETY: the C caller gave us `room` places.
            unsafe {
                self.0
                    .add(index)
                    .write_unaligned(nodes.next().map_or(Handle::NULL, handle_of))
            };
        }
        count.min(room)
    }
}
