//! Reads the kernels and the debug information out of LLVM's text, which clang and rustc both write.
//!
//! ```text
//! define amdgpu_kernel void @fill(ptr %0) #0 !dbg !5 {
//! !5 = distinct !DISubprogram(name: "fill", type: !6)
//! !6 = !DISubroutineType(types: !7)
//! !7 = !{null, !8}
//! ```

use std::collections::HashMap;

pub(super) struct Ir<'a> {
    /// Each kernel's symbol, and the name of its `DISubprogram`.
    kernels: Vec<(String, &'a str)>,
    /// What follows `=`, by what precedes it.
    nodes: HashMap<&'a str, &'a str>,
    /// Parameters' names, by their function and their number from 1.
    parameters: HashMap<(&'a str, &'a str), &'a str>,
}

#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    ir: &'a Ir<'a>,
    id: &'a str,
    text: &'a str,
}

impl<'a> Ir<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        let nodes = text.lines().filter(|line| line.starts_with('!'));
        let nodes = HashMap::from_iter(nodes.filter_map(|line| line.split_once(" = ")));
        let parameter = |text: &&'a str| {
            let place = (field(text, "scope")?, field(text, "arg")?);
            Some((place, field(text, "name")?))
        };
        let variables = nodes.values().filter(|it| it.contains("!DILocalVariable("));
        Self {
            kernels: text.lines().filter_map(kernel_defined_by).collect(),
            parameters: variables.filter_map(parameter).collect(),
            nodes,
        }
    }

    fn node(&'a self, id: &'a str) -> Option<Node<'a>> {
        let text = self.nodes.get(id)?;
        Some(Node { ir: self, id, text })
    }

    /// Each kernel's symbol, and its description unless it was compiled with none.
    pub(super) fn kernels(&'a self) -> impl Iterator<Item = (&'a str, Option<Node<'a>>)> {
        (self.kernels.iter()).map(|(symbol, id)| (&**symbol, self.node(id)))
    }
}

fn kernel_defined_by(line: &str) -> Option<(String, &str)> {
    let (linkage, rest) = line
        .strip_prefix("define")?
        .split_once(" amdgpu_kernel void @")?;
    let id = rest.rsplit_once("!dbg ").map_or("", |(_, id)| id);
    let symbol = unquote(rest.split_once('(')?.0);
    (!linkage.contains("internal")).then_some((symbol, id.split(' ').next()?))
}

/// Splits what is within a node's brackets at its own commas.
fn items(text: &str) -> impl Iterator<Item = &str> {
    let inner = text.split_once(['(', '{']).map_or("", |(_, rest)| rest);
    let inner = inner.strip_suffix([')', '}']).unwrap_or(inner);
    let (mut depth, mut is_quoted) = (0, false);
    let is_separator = move |letter| {
        match letter {
            '"' => is_quoted = !is_quoted,
            '(' | '{' if !is_quoted => depth += 1,
            ')' | '}' if !is_quoted => depth -= 1,
            _ => {}
        }
        letter == ',' && depth == 0 && !is_quoted
    };
    (inner.split(is_separator).map(str::trim)).filter(|item| !item.is_empty())
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    items(text).find_map(|item| item.strip_prefix(name)?.strip_prefix(": "))
}

/// A byte that is not plain ASCII is a backslash and two hexadecimal digits.
fn unquote(text: &str) -> String {
    let mut parts = text.trim_matches('"').split('\\');
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        let (digits, rest) = part.split_at_checked(2).unwrap_or(("", part));
        bytes.extend(u8::from_str_radix(digits, 16));
        bytes.extend(rest.bytes());
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

impl<'a> Node<'a> {
    pub(super) fn id(self) -> &'a str {
        self.id
    }

    /// A field as it is written, or nothing.
    pub(super) fn word(self, name: &str) -> &'a str {
        field(self.text, name).unwrap_or_default()
    }

    /// Such as `pointer_type`. That of a number is empty.
    pub(super) fn tag(self) -> &'a str {
        self.word("tag").trim_start_matches("DW_TAG_")
    }

    pub(super) fn has_flag(self, flag: &str) -> bool {
        self.word("flags").split(" | ").any(|it| it == flag)
    }

    pub(super) fn name(self) -> String {
        unquote(self.word("name"))
    }

    /// A size or an offset. LLVM counts them in bits, and leaves out a zero.
    pub(super) fn bytes(self, name: &str) -> usize {
        self.word(name).parse().map_or(0, |bits: usize| bits / 8)
    }

    pub(super) fn child(self, name: &str) -> Option<Self> {
        self.ir.node(self.word(name))
    }

    /// The nodes of the list in a field, without any `null`.
    pub(super) fn list(self, name: &str) -> impl Iterator<Item = Self> + use<'a> {
        let list = self.child(name).map_or("", |list| list.text);
        items(list).filter_map(|id| self.ir.node(id))
    }

    /// The namespaces, classes and functions around it, each followed by `::`.
    pub(super) fn scope(self) -> String {
        match self.child("scope") {
            Some(scope) if scope.name().is_empty() => scope.scope(),
            Some(scope) => format!("{}{}::", scope.scope(), scope.name()),
            None => String::new(),
        }
    }

    /// Of a function: each parameter's name, which may be empty, and its type.
    pub(super) fn parameters(self) -> Vec<(String, Self)> {
        // The first is the result's, which for a kernel is `null`.
        let types = self
            .child("type")
            .into_iter()
            .flat_map(|it| it.list("types"));
        let named = |(kind, number): (Self, usize)| {
            let name = self
                .ir
                .parameters
                .get(&(self.id, &*number.to_string()))
                .copied();
            (name.map(unquote).unwrap_or_default(), kind)
        };
        types.zip(1..).map(named).collect()
    }
}
