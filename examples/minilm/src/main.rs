//! Prints the embedding of each sentence by the model sentence-transformers/all-MiniLM-L6-v2.
//!
//! ```text
//! hf download sentence-transformers/all-MiniLM-L6-v2 model.safetensors vocab.txt --local-dir model
//! cargo build
//! barehip run --sim gfx1100 -- target/debug/minilm model "A cat sleeps."
//! ```

mod model;
mod tokens;

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};

fn main() -> Result<()> {
    let mut arguments = env::args().skip(1);
    let folder = PathBuf::from(
        arguments
            .next()
            .context("usage: minilm FOLDER SENTENCE...")?,
    );
    let read = |name| {
        fs::read(folder.join(name)).with_context(|| format!("cannot read {name} in {folder:?}"))
    };
    let vocabulary = tokens::Vocabulary::new(&String::from_utf8(read("vocab.txt")?)?);
    let device = hip_rt::Runtime::open()?.device(0)?;
    let mut model = model::Model::new(&device, &read("model.safetensors")?)?;
    for sentence in arguments {
        let embedding = model.embed(&vocabulary.tokens(&sentence)?)?;
        println!(
            "{}",
            Vec::from_iter(embedding.iter().map(f32::to_string)).join(" ")
        );
    }
    Ok(())
}
