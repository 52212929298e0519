//! A graph as text for Graphviz.

use std::fmt::Write;

use super::nodes::{Graph, Node};
use super::work::{Action, Work, WorkExt};
use crate::transfer::{Direction, Memcpy, Place};

impl Graph {
    /// Its nodes and edges in Graphviz's DOT language, with each child graph as a cluster.
    #[doc(alias = "hipGraphDebugDotPrint")]
    pub fn to_dot(&self) -> String {
        let mut text = String::from("digraph dot {\n");
        self.write_cluster(&mut text);
        text + "}\n"
    }

    fn write_cluster(&self, text: &mut String) {
        let name = |Node { graph, index }| format!("graph_{graph}_node_{index}");
        let contents = self.contents().clone();
        // Writing to a string cannot fail.
        let _ = writeln!(
            text,
            "subgraph cluster_{0} {{\nlabel=\"graph {0}\";",
            self.id()
        );
        for (index, entry) in contents.entries() {
            let (node, label) = (name(self.node(index)), label_of(&entry.work));
            if let Action::Child(child) = entry.work.action() {
                child.write_cluster(text);
            }
            let _ = writeln!(text, "{node} [shape=box, label=\"{}\"];", quoted(&label));
            for &from in &entry.before {
                let _ = writeln!(text, "{} -> {node};", name(self.node(from)));
            }
        }
        text.push_str("}\n");
    }
}

/// Each label starts with the word that ROCm and CUDA have for that kind of node, which scripts search for.
fn label_of(work: &Work) -> String {
    match work.action() {
        Action::Empty => "EMPTY".into(),
        Action::Kernel(function, config, _) => {
            let (name, grid, block) = (function.name(), config.grid, config.block);
            format!("KERNEL {name}<<<{grid}, {block}>>>")
        }
        Action::Copy(copy) => format!("MEMCPY {}", way_of(copy)),
        Action::Fill(_) => "MEMSET".into(),
        Action::Host(_) => "HOST".into(),
        Action::Child(child) => format!("graph {}", child.id()),
        Action::Record(_) => "EVENT_RECORD".into(),
        Action::Wait(_) => "EVENT_WAIT".into(),
        Action::Allocate(it) => format!("MEM_ALLOC {} bytes at {:#x}", it.size(), it.address()),
        Action::Free(it) => format!("MEM_FREE {} bytes at {:#x}", it.size(), it.address()),
        Action::Value(_) => "BATCH_MEM_OP".into(),
    }
}

/// A copy's declared direction, such as `HtoD`. `A` is an array, and `U` memory of any kind.
fn way_of(copy: &Memcpy) -> String {
    let (from, to) = match copy.direction {
        Direction::HostToHost => ('H', 'H'),
        Direction::HostToDevice => ('H', 'D'),
        Direction::DeviceToHost => ('D', 'H'),
        Direction::DeviceToDevice | Direction::DeviceToDeviceByEngine => ('D', 'D'),
        Direction::Any => ('U', 'U'),
    };
    let letter = |end: &Place, declared| end.array().map_or(declared, |_| 'A');
    format!(
        "{}to{}",
        letter(&copy.source, from),
        letter(&copy.target, to)
    )
}

/// A kernel's name can hold anything, and must stay text within its quotes.
fn quoted(label: &str) -> String {
    let escaped = label.replace('\\', "\\\\").replace('"', "\\\"");
    escaped.replace('&', "&amp;").replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_cannot_leave_its_quotes() {
        assert_eq!(super::quoted("a\"];\nb\\&lt;"), r#"a\"]; b\\&amp;lt;"#);
    }
}
