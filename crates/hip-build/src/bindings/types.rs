//! Rust's type for each that a kernel takes.

use std::collections::{BTreeMap, HashMap};

use super::ir::Node;
use super::names::Names;

const PRIMITIVES: &str = "bool f32 f64 i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize";
const F16: &str = "::half::f16";
const BF16: &str = "::half::bf16";

/// A type as it lies in memory. All are `Pod`.
#[derive(Clone, PartialEq)]
pub(super) struct Value {
    pub(super) rust: String,
    size: usize,
    /// That of the Rust type, which may be less than C++'s.
    alignment: usize,
    /// Whether a kernel in Rust can write it through a shared reference, as it can an atomic.
    has_cell: bool,
}

#[derive(PartialEq)]
pub(super) enum Parameter {
    Value(Value),
    Bool,
    /// `to` is `None` if it can be anything.
    Pointer {
        to: Option<Value>,
        writes: bool,
    },
    /// The name of hip-rt's type.
    Handle(&'static str),
}

#[derive(PartialEq)]
pub(super) enum Definition {
    Enum {
        number: String,
        constants: Vec<(String, i128)>,
    },
    Struct {
        fields: Vec<Field>,
        is_packed: bool,
    },
}

#[derive(PartialEq)]
pub(super) struct Field {
    pub(super) name: String,
    pub(super) rust: String,
    pub(super) kind: FieldKind,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FieldKind {
    Value,
    Bool,
    /// Padding, or what Rust has no field for.
    Bytes,
}

/// Types by their Rust names, each with its name in the source.
pub(super) type Definitions = BTreeMap<String, (String, Definition)>;

/// The names of one bundle's types, which are the same for all its targets.
pub(super) struct TypeNames {
    names: Names,
    given: HashMap<String, String>,
}

impl TypeNames {
    pub(super) fn new() -> Self {
        Self {
            names: Names::besides(&format!("Kernels L {PRIMITIVES}")),
            given: HashMap::new(),
        }
    }
}

/// Translates the parameters of one kernel, and gathers the definitions that they need.
pub(super) struct Translator<'a> {
    pub(super) names: &'a mut TypeNames,
    pub(super) definitions: Definitions,
}

/// A type without its typedefs and qualifiers.
struct Bare<'a> {
    /// `None` is `void`.
    node: Option<Node<'a>>,
    is_const: bool,
    /// The innermost one, which names a type that has no name of its own.
    typedef: Option<Node<'a>>,
    is_pointer_sized: bool,
}

fn strip(mut node: Option<Node<'_>>) -> Bare<'_> {
    let (mut is_const, mut typedef, mut is_pointer_sized) = (false, None, false);
    while let Some(outer) = node {
        match outer.tag() {
            "const_type" => is_const = true,
            "typedef" => {
                let sizes = ["size_t", "ssize_t", "ptrdiff_t", "intptr_t", "uintptr_t"];
                is_pointer_sized |= sizes.contains(&&*outer.name());
                typedef = Some(outer);
            }
            "volatile_type" | "restrict_type" | "atomic_type" => {}
            "array_type" => {
                is_const |= strip(outer.child("baseType")).is_const;
                break;
            }
            _ => break,
        }
        node = outer.child("baseType");
    }
    Bare {
        node,
        is_const,
        typedef,
        is_pointer_sized,
    }
}

pub(super) fn is_pointer(node: Node) -> bool {
    ["pointer_type", "reference_type", "rvalue_reference_type"].contains(&node.tag())
}

fn is_bool(node: Option<Node>) -> bool {
    (strip(node).node).is_some_and(|node| node.word("encoding") == "DW_ATE_boolean")
}

impl Value {
    fn plain(rust: impl Into<String>, size: usize) -> Self {
        Self {
            rust: rust.into(),
            size,
            alignment: size,
            has_cell: false,
        }
    }

    fn times(self, count: usize) -> Self {
        Self {
            rust: format!("[{}; {count}]", self.rust),
            size: self.size * count,
            ..self
        }
    }

    /// As many as fill `size` bytes.
    fn filling(self, size: usize) -> Option<Self> {
        let count = size.checked_div(self.size)?;
        Some(self.times(count))
    }
}

fn number(node: Node, is_pointer_sized: bool) -> Option<Value> {
    let (name, size) = (node.name(), node.bytes("size"));
    let letter = match node.word("encoding").trim_start_matches("DW_ATE_") {
        "float" if name == "__bf16" => return Some(Value::plain(BF16, 2)),
        "float" if size == 2 => return Some(Value::plain(F16, 2)),
        "float" if size <= 8 => 'f',
        "signed" | "signed_char" => 'i',
        "unsigned" | "unsigned_char" | "boolean" | "UTF" => 'u',
        _ => return None,
    };
    let rust = match is_pointer_sized || name == "usize" || name == "isize" {
        true => format!("{letter}size"),
        false => format!("{letter}{}", size * 8),
    };
    (size.is_power_of_two() && size <= 16).then(|| Value::plain(rust, size))
}

impl Translator<'_> {
    pub(super) fn parameter(&mut self, node: Node) -> Option<Parameter> {
        let bare = strip(Some(node)).node?;
        if is_bool(Some(bare)) {
            return Some(Parameter::Bool);
        } else if !is_pointer(bare) {
            return self.value(Some(node)).map(Parameter::Value);
        }
        let pointee = strip(bare.child("baseType"));
        let to = match pointee.node.map(Node::name).as_deref() {
            Some("__hip_texture") => return Some(Parameter::Handle("Texture")),
            Some("__hip_surface") => return Some(Parameter::Handle("Surface")),
            Some("c_void") => None,
            _ => self.value(bare.child("baseType")),
        };
        // Only rustc names its pointers, and that is where it says which can be written.
        let writes = match &*bare.name() {
            "" => !pointee.is_const,
            name => name[1..].starts_with("mut ") || to.as_ref().is_some_and(|it| it.has_cell),
        };
        Some(Parameter::Pointer { to, writes })
    }

    fn value(&mut self, node: Option<Node>) -> Option<Value> {
        let bare = strip(node);
        let node = bare.node?;
        match node.tag() {
            "" | "base_type" => number(node, bare.is_pointer_sized),
            "array_type" => self.array(node),
            "enumeration_type" => self.enumeration(node, bare.typedef),
            "structure_type" | "class_type" | "union_type" => match self.well_known(node) {
                Some(value) => Some(value),
                None => self.structure(node, bare.typedef),
            },
            _ => is_pointer(node).then(|| Value::plain("u64", 8)),
        }
    }

    fn array(&mut self, node: Node) -> Option<Value> {
        let element = self.value(node.child("baseType"))?;
        // One of three elements takes the room of four.
        if node.has_flag("DIFlagVector") {
            return element.filling(node.bytes("size"));
        }
        let sides = Vec::from_iter(node.list("elements"));
        let wrap = |inner: Value, side: &Node| Some(inner.times(side.word("count").parse().ok()?));
        sides.iter().rev().try_fold(element, wrap)
    }

    /// The classes of HIP's headers, whether AMD's or ours, and Rust's cells.
    fn well_known(&mut self, node: Node) -> Option<Value> {
        let name = node.scope() + &node.name();
        let (f16, bf16) = (Value::plain(F16, 2), Value::plain(BF16, 2));
        match name.split('<').next()? {
            "__half" => Some(f16),
            "__half2" => Some(f16.times(2)),
            "__hip_bfloat16" | "hip_bfloat16" => Some(bf16),
            "__hip_bfloat162" => Some(bf16.times(2)),
            "HIP_vector_type" => {
                let element = self.value(node.list("templateParams").next()?.child("type"))?;
                element.filling(node.bytes("size"))
            }
            name if name.starts_with("core::cell::")
                || name.starts_with("core::sync::atomic::") =>
            {
                let inner = self.value(node.list("elements").next()?.child("baseType"))?;
                let has_cell = true;
                (inner.size == node.bytes("size")).then_some(Value { has_cell, ..inner })
            }
            _ => None,
        }
    }

    fn enumeration(&mut self, node: Node, typedef: Option<Node>) -> Option<Value> {
        let number = self.value(node.child("baseType"))?;
        let (mut names, unused) = (Names::besides(""), 128 - 8 * number.size);
        let constant = |it: Node| {
            let bits = it.word("value").parse::<i128>().ok()? << unused;
            let value = match number.rust.starts_with('i') {
                true => bits >> unused,
                false => (bits.cast_unsigned() >> unused).cast_signed(),
            };
            Some((names.claim(&it.name()), value))
        };
        let definition = Definition::Enum {
            constants: node.list("elements").filter_map(constant).collect(),
            number: number.rust.clone(),
        };
        let rust = self.define(node, typedef, definition);
        Some(Value { rust, ..number })
    }

    fn structure(&mut self, node: Node, typedef: Option<Node>) -> Option<Value> {
        let size = node.bytes("size");
        if size == 0 || node.has_flag("DIFlagFwdDecl") {
            return None;
        }
        let mut members = Vec::new();
        self.gather_members(node, 0, &mut members);
        members.sort_by_key(|member| member.offset);
        let alignment = members
            .iter()
            .map(|it| it.value.alignment)
            .max()
            .unwrap_or(1);
        let is_packed = !size.is_multiple_of(alignment)
            || (members.iter()).any(|it| !it.offset.is_multiple_of(it.value.alignment));
        let has_cell = members.iter().any(|it| it.value.has_cell);
        let fields = fields(members, size);
        Some(Value {
            rust: self.define(node, typedef, Definition::Struct { fields, is_packed }),
            size,
            alignment: if is_packed { 1 } else { alignment },
            has_cell,
        })
    }

    /// Takes in those of base classes and of nameless structs too.
    fn gather_members(&mut self, node: Node, start: usize, members: &mut Vec<Member>) {
        for element in node.list("elements").filter(|_| node.tag() != "union_type") {
            let (name, kind) = (element.name(), element.child("baseType"));
            let offset = start + element.bytes("offset");
            let unplaced = ["DIFlagStaticMember", "DIFlagBitField", "DIFlagVirtual"];
            if !["member", "inheritance"].contains(&element.tag())
                || unplaced.iter().any(|flag| element.has_flag(flag))
            {
                continue;
            }
            if !name.is_empty() {
                let is_bool = is_bool(kind);
                members.extend(self.value(kind).map(|value| Member {
                    name,
                    offset,
                    value,
                    is_bool,
                }));
            } else if let Some(inner) = strip(kind).node {
                self.gather_members(inner, offset, members);
            }
        }
    }

    fn define(&mut self, node: Node, typedef: Option<Node>, definition: Definition) -> String {
        let named = typedef.filter(|_| node.name().is_empty()).unwrap_or(node);
        let root = format!("{}::", crate::rustc::CRATE);
        let mut source_name = (named.scope() + &named.name()).replace(&root, "");
        let identity = node.word("identifier");
        let key = match named.name().is_empty() {
            true => {
                source_name += "unnamed";
                if identity.is_empty() {
                    node.id()
                } else {
                    identity
                }
            }
            false => &source_name,
        };
        let TypeNames { names, given } = &mut *self.names;
        let rust = given
            .entry(key.into())
            .or_insert_with(|| names.claim(&source_name));
        self.definitions
            .insert(rust.clone(), (source_name, definition));
        rust.clone()
    }
}

struct Member {
    name: String,
    offset: usize,
    value: Value,
    is_bool: bool,
}

/// Fields for these members, and for every byte between them.
fn fields(members: Vec<Member>, size: usize) -> Vec<Field> {
    let mut names = Names::besides(super::PATTERNS);
    let gap = |names: &mut Names, from: usize, to: usize| {
        (from < to).then(|| Field {
            name: names.claim(&format!("bytes_{from}")),
            rust: format!("[u8; {}]", to - from),
            kind: FieldKind::Bytes,
        })
    };
    let (mut fields, mut end) = (Vec::new(), 0);
    for member in members {
        // An empty member may share its place.
        if member.offset < end {
            continue;
        }
        fields.extend(gap(&mut names, end, member.offset));
        end = member.offset + member.value.size;
        fields.push(Field {
            name: names.claim(&member.name),
            rust: member.value.rust,
            kind: if member.is_bool {
                FieldKind::Bool
            } else {
                FieldKind::Value
            },
        });
    }
    fields.extend(gap(&mut names, end, size));
    fields
}
