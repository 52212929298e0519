//! Which software GPUs a test runs on.

use std::env;

/// The models that run whole programs.
pub const MODELS: [&str; 5] = ["gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"];

/// Those that `$BAREHIP_MODELS` lists with commas, or all of them if it says `all`.
pub fn chosen_models() -> Option<Vec<&'static str>> {
    let chosen = env::var("BAREHIP_MODELS").ok()?.to_lowercase();
    let names = chosen
        .split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty());
    let models = names.flat_map(
        |name| match MODELS.iter().position(|&model| model == name) {
            Some(index) => &MODELS[index..=index],
            None if name == "all" => &MODELS[..],
            None => panic!("BAREHIP_MODELS takes all, or some of {MODELS:?}, and not {name}"),
        },
    );
    Some(Vec::from_iter(models.copied())).filter(|models| !models.is_empty())
}

/// For a test that is too slow to run on every model: gfx90a, and a later one that its name picks.
pub fn models_for(name: &str) -> Vec<&'static str> {
    let later = &MODELS[1..];
    let sum: usize = name.bytes().map(usize::from).sum();
    chosen_models().unwrap_or_else(|| vec![MODELS[0], later[sum % later.len()]])
}

/// These meet what differs most between generations, so every model runs them.
const ON_EVERY_MODEL: [&str; 2] = ["scratch_growth", "shuffles"];

/// The model that runs a client. The names are listed so that a new client moves no other.
#[rustfmt::skip]
fn model_of(client: &str) -> &'static str {
    match client {
        "atomics" | "calls" | "device_properties" | "everyday_calls" | "histogram" | "maths_float"
        | "pinned_memory" | "saxpy" | "stencil" | "variables" => "gfx942",
        "bad_input" | "copies" | "divergence" | "fills" | "integers" | "matrix_product"
        | "private_arrays" | "scan" | "streams" | "volumes" => "gfx1030",
        "blocking_calls" | "events" | "graphs" | "half_packed" | "maths_double" | "null_stream"
        | "reduction" | "threads" => "gfx1201",
        _ => "gfx1100",
    }
}

/// A later model's share of the clients. If `$BAREHIP_MODELS` lists it, that is all of them.
pub fn clients_of(model: &str) -> Vec<String> {
    let runs_all = chosen_models().is_some_and(|models| models.contains(&model));
    let mut names = crate::client_names();
    names.retain(|name| runs_all || model_of(name) == model || ON_EVERY_MODEL.contains(&&**name));
    names
}
