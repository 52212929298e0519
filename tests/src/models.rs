//! Which software GPUs a test runs on.

use std::env;

/// The models on which most tests run.
pub const MODELS: [&str; 5] = ["gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"];

/// Models whose instruction sets vary those of [`MODELS`]. Each runs a share of the clients.
pub const VARIANTS: [&str; 6] = ["gfx900", "gfx906", "gfx908", "gfx950", "gfx1010", "gfx1151"];

/// The models on which graphs are tested as PM4.
pub const PM4_MODELS: [&str; 4] = ["gfx1030", "gfx1100", "gfx1151", "gfx1201"];

/// The older of the tests' two releases of LLVM that knows a processor.
pub fn llvm_for(processor: &str) -> u32 {
    match processor {
        "gfx950" | "gfx1153" | "gfx9-4-generic" => 22,
        _ => 19,
    }
}

/// Those that `$BAREHIP_MODELS` lists with commas, or all of them if it says `all`.
pub fn chosen_models() -> Option<Vec<&'static str>> {
    let chosen = env::var("BAREHIP_MODELS").ok()?.to_lowercase();
    let (all, mut models) = ([&MODELS[..], &VARIANTS].concat(), Vec::new());
    for name in chosen.split(',').map(str::trim) {
        match all.iter().find(|&&model| model == name) {
            Some(model) => models.push(*model),
            None if name == "all" => models.extend(&all),
            None if name.is_empty() => {}
            None => panic!("BAREHIP_MODELS takes all, or some of {all:?}, and not {name}"),
        }
    }
    Some(models).filter(|models| !models.is_empty())
}

/// For a test that is too slow to run on every model: gfx90a, and a later one that its name picks.
pub fn models_for(name: &str) -> Vec<&'static str> {
    let later = &MODELS[1..];
    let sum: usize = name.bytes().map(usize::from).sum();
    chosen_models().unwrap_or_else(|| vec![MODELS[0], later[sum % later.len()]])
}

/// These meet what differs most between generations, so all of [`MODELS`] run them.
const ON_EACH_GENERATION: [&str; 2] = ["scratch_growth", "shuffles"];

/// The model that runs a client. The names are listed so that a new client moves no other.
#[rustfmt::skip]
fn model_of(client: &str) -> &'static str {
    match client {
        "grid_3d" | "integers" | "stencil" => "gfx900",
        "calls" | "device_printf" | "reduction" => "gfx906",
        "histogram" | "private_arrays" | "saxpy" => "gfx908",
        "atomics" | "everyday_calls" | "maths_float" | "pinned_memory" => "gfx942",
        "device_properties" | "dynamic_lds" | "variables" => "gfx950",
        "divergence" | "fills" | "scan" => "gfx1010",
        "bad_input" | "copies" | "streams" | "volumes" => "gfx1030",
        "events" | "half_packed" | "matrix_product" => "gfx1151",
        "blocking_calls" | "graphs" | "maths_double" | "null_stream" | "threads" => "gfx1201",
        _ => "gfx1100",
    }
}

/// A later model's share of the clients. If `$BAREHIP_MODELS` lists it, that is all of them.
pub fn clients_of(model: &str) -> Vec<String> {
    let runs_all = chosen_models().is_some_and(|models| models.contains(&model));
    let mut names = crate::client_names();
    let is_common = |name: &str| MODELS.contains(&model) && ON_EACH_GENERATION.contains(&name);
    names.retain(|name| runs_all || model_of(name) == model || is_common(name));
    names
}
