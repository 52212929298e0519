//! A typed Rust function for each kernel, from the debug information of the compiler that built it.

mod ir;
mod names;
mod text;
mod types;

use std::collections::{BTreeMap, BTreeSet};

use crate::Error;
use ir::{Ir, Node};
use names::Names;
use types::{Definitions, Parameter, Translator, TypeNames};

/// What Rust would take for a pattern, were a parameter so named.
const PATTERNS: &str = "BUNDLE None Some Ok Err";

#[derive(PartialEq)]
struct Signature {
    /// As the source would name it.
    name: String,
    parameters: Vec<(String, Parameter)>,
    definitions: Definitions,
}

struct Kernel<'a> {
    symbol: &'a str,
    method: String,
    signature: &'a Signature,
    /// Whether every target has it.
    is_everywhere: bool,
}

/// The text to include for `bundle`, which is a file's name, from each target's description.
///
/// Nothing here fails a build, since the bundle is of use without it.
pub(crate) fn generate(
    bundle: &str,
    descriptions: &[Result<String, Error>],
    warnings: &mut BTreeSet<String>,
) -> String {
    let mut type_names = TypeNames::new();
    let mut found = BTreeMap::<String, Vec<_>>::new();
    for description in descriptions {
        let ir = match description {
            Ok(text) => Ir::new(text),
            Err(error) => return format!("::core::compile_error!({:?});\n", error.0),
        };
        for (symbol, node) in ir.kernels() {
            let signature = signature(symbol, node, &mut type_names);
            found.entry(symbol.into()).or_default().push(signature);
        }
    }
    let mut kernels = Vec::new();
    for (symbol, each) in &found {
        let why_not = match &each[0] {
            Ok(signature) if each.iter().all(|other| *other == each[0]) => {
                kernels.push(Kernel {
                    symbol,
                    method: String::new(),
                    signature,
                    is_everywhere: each.len() == descriptions.len(),
                });
                continue;
            }
            Ok(_) => "its parameters differ between targets",
            Err(why) => why,
        };
        warnings.insert(format!("kernel {symbol} has no typed function: {why_not}"));
    }
    name_methods(&mut kernels);
    text::of(bundle, &kernels)
}

fn signature(symbol: &str, node: Option<Node>, names: &mut TypeNames) -> Result<Signature, String> {
    let node = node.ok_or("it has no debug information")?;
    let definitions = Definitions::new();
    let mut translator = Translator { names, definitions };
    let mut taken = Names::besides(&format!("on config {PATTERNS}"));
    let mut parameters = Vec::new();
    for (index, (name, kind)) in node.parameters().into_iter().enumerate() {
        let name = if name.is_empty() {
            format!("argument_{index}")
        } else {
            name
        };
        let parameter = translator.parameter(kind);
        let parameter = parameter.ok_or_else(|| format!("Rust has no type for `{name}`"))?;
        parameters.push((taken.claim(&name), parameter));
    }
    Ok(Signature {
        name: match symbol.starts_with("_Z") {
            true => node.scope() + &node.name(),
            false => symbol.into(),
        },
        parameters,
        definitions: translator.definitions,
    })
}

fn name_methods(kernels: &mut [Kernel]) {
    let all = Vec::from_iter(kernels.iter().map(|kernel| &kernel.signature.name));
    // A name that needs no change is served first.
    kernels.sort_by_key(|it| {
        let name = &it.signature.name;
        (names::flatten(name) != *name, name)
    });
    let mut taken = Names::besides("load from_module module clone");
    for kernel in kernels {
        let mut wanted = kernel.signature.name.clone();
        if all.iter().filter(|name| ***name == wanted).count() > 1 {
            for (_, parameter) in &kernel.signature.parameters {
                wanted = format!("{wanted} {}", text::short_name(parameter));
            }
        }
        kernel.method = taken.claim(&wanted);
    }
}

/// Refuses what rustc would pass otherwise than a launch does: by address, in pieces or not at all.
pub(crate) fn check_rust_kernels(description: &str) -> Result<(), Error> {
    let ir = Ir::new(description);
    for (symbol, node) in ir.kernels() {
        for (name, kind) in node.into_iter().flat_map(Node::parameters) {
            let is_scalar =
                ["", "enumeration_type"].contains(&kind.tag()) || types::is_pointer(kind);
            if !is_scalar || kind.bytes("size") == 0 {
                return Err(Error(format!(
                    "kernel `{symbol}` cannot take `{name}` by value: rustc passes only numbers, enums \
                     without fields and thin pointers to a kernel; take a pointer to it, or its parts"
                )));
            }
        }
    }
    match ir.kernels().next() {
        Some(_) => Ok(()),
        None => Err(Error(
            "the source has no kernel; one is `#[unsafe(no_mangle)] pub extern \"gpu-kernel\" fn`"
                .into(),
        )),
    }
}
