//! The network, as one graph that is captured once and replayed for each sentence.

use anyhow::{Result, ensure};
use half::f16;
use hip_rt::{Device, DeviceBuffer, Executable, LaunchConfig, Stream, StreamKind};
use safetensors::{Dtype, SafeTensors};

mod bert {
    include!(concat!(env!("OUT_DIR"), "/bert.bundle.rs"));
}
use bert::{Activation, Kernels, Sentence};

// The first four are as in `bert.hip`.
const BLOCK: u32 = 64;
const WIDTH: usize = 384;
const HEAD: usize = 32;
const MOST_TOKENS: usize = 64;
const INNER_WIDTH: usize = 1536;
const LAYERS: usize = 6;
const WORDS: usize = 30_522;

type Tensor = DeviceBuffer<f16>;

/// What a linear layer or a normalisation has learnt.
struct Affine {
    weight: Tensor,
    bias: Tensor,
}

struct Layer {
    query: Affine,
    key: Affine,
    value: Affine,
    attention_output: Affine,
    attention_norm: Affine,
    widen: Affine,
    narrow: Affine,
    norm: Affine,
}

struct Weights {
    words: Tensor,
    positions: Tensor,
    segments: Tensor,
    norm: Affine,
    layers: Vec<Layer>,
}

impl Weights {
    /// It checks each shape, which the kernels take on trust.
    fn upload(stream: &Stream, file: &[u8]) -> Result<Self> {
        let file = SafeTensors::deserialize(file)?;
        let tensor = |name: &str, shape: &[usize]| -> Result<Tensor> {
            let found = file.tensor(name)?;
            ensure!(
                found.dtype() == Dtype::F32 && found.shape() == shape,
                "{name} is not {shape:?} floats"
            );
            let floats = found
                .data()
                .as_chunks()
                .0
                .iter()
                .map(|&bytes| f32::from_le_bytes(bytes));
            Ok(stream.upload(&Vec::from_iter(floats.map(f16::from_f32)))?)
        };
        let affine = |name: &str, shape: &[usize]| -> Result<Affine> {
            Ok(Affine {
                weight: tensor(&format!("{name}.weight"), shape)?,
                bias: tensor(&format!("{name}.bias"), &shape[..1])?,
            })
        };
        let layer = |index| {
            let part =
                |name, shape: &[usize]| affine(&format!("encoder.layer.{index}.{name}"), shape);
            Ok(Layer {
                query: part("attention.self.query", &[WIDTH, WIDTH])?,
                key: part("attention.self.key", &[WIDTH, WIDTH])?,
                value: part("attention.self.value", &[WIDTH, WIDTH])?,
                attention_output: part("attention.output.dense", &[WIDTH, WIDTH])?,
                attention_norm: part("attention.output.LayerNorm", &[WIDTH])?,
                widen: part("intermediate.dense", &[INNER_WIDTH, WIDTH])?,
                narrow: part("output.dense", &[WIDTH, INNER_WIDTH])?,
                norm: part("output.LayerNorm", &[WIDTH])?,
            })
        };
        Ok(Self {
            words: tensor("embeddings.word_embeddings.weight", &[WORDS, WIDTH])?,
            positions: tensor("embeddings.position_embeddings.weight", &[512, WIDTH])?,
            segments: tensor("embeddings.token_type_embeddings.weight", &[2, WIDTH])?,
            norm: affine("embeddings.LayerNorm", &[WIDTH])?,
            layers: (0..LAYERS).map(layer).collect::<Result<_>>()?,
        })
    }
}

pub struct Model {
    stream: Stream,
    /// It keeps the weights and the temporaries alive.
    graph: Executable,
    sentence: DeviceBuffer<Sentence>,
    embedding: DeviceBuffer<f32>,
}

impl Model {
    pub fn new(device: &Device, safetensors: &[u8]) -> Result<Self> {
        let (kernels, stream) = (
            Kernels::load(device)?,
            device.create_stream(StreamKind::NonBlocking),
        );
        let (weights, sentence) = (Weights::upload(&stream, safetensors)?, stream.zeros(1)?);
        let (graph, embedding) =
            stream.capture_with(|| forward(&kernels, &stream, &weights, &sentence))?;
        Ok(Self {
            graph: graph.instantiate()?,
            stream,
            sentence,
            embedding,
        })
    }

    pub fn embed(&mut self, tokens: &[u32]) -> Result<Vec<f32>> {
        ensure!(
            tokens.len() <= MOST_TOKENS,
            "a sentence may have {MOST_TOKENS} tokens at most"
        );
        ensure!(
            tokens.iter().all(|&token| token < WORDS as u32),
            "the vocabulary is not this model's"
        );
        let mut sentence = Sentence::new(tokens.len() as u32, [0; MOST_TOKENS]);
        sentence.tokens[..tokens.len()].copy_from_slice(tokens);
        self.stream.write(&mut self.sentence, &[sentence])?;
        // SAFETY: the sentence is within the limits that `forward` relies on.
        unsafe { self.stream.replay(&self.graph) }?;
        Ok(self.stream.download(&self.embedding)?)
    }
}

// SAFETY, for each launch: activations have a row for each of MOST_TOKENS, and the weights' shapes were checked.
fn forward(
    kernels: &Kernels,
    stream: &Stream,
    weights: &Weights,
    sentence: &DeviceBuffer<Sentence>,
) -> hip_rt::Result<DeviceBuffer<f32>> {
    let rows = |width: usize| stream.zeros::<f16>(MOST_TOKENS * width);
    let each_token = LaunchConfig::new(MOST_TOKENS as u32, BLOCK);
    let each_head = LaunchConfig::new((MOST_TOKENS as u32, (WIDTH / HEAD) as u32), BLOCK);
    let linear = |x: &Tensor, Affine { weight, bias }: &Affine, activation| {
        let (mut y, inputs) = (rows(bias.len())?, (weight.len() / bias.len()) as i32);
        let each_output = LaunchConfig::new(bias.len() as u32, BLOCK);
        unsafe {
            kernels.linear(
                stream,
                each_output,
                sentence,
                x,
                inputs,
                weight,
                bias,
                activation,
                &mut y,
            )
        }?;
        hip_rt::Result::Ok(y)
    };
    let plain = |x: &Tensor, layer| linear(x, layer, Activation::Identity);
    let add = |change: Tensor, Affine { weight, bias }: &Affine, x: &mut Tensor| unsafe {
        kernels.add_and_normalize(stream, each_token, sentence, &change, weight, bias, x)
    };

    let Weights {
        words,
        positions,
        segments,
        norm,
        layers,
    } = weights;
    let mut x = rows(WIDTH)?;
    unsafe {
        kernels.embed(
            stream,
            each_token,
            sentence,
            words,
            positions,
            segments,
            &norm.weight,
            &norm.bias,
            &mut x,
        )
    }?;
    for layer in layers {
        let (queries, keys, values) = (
            plain(&x, &layer.query)?,
            plain(&x, &layer.key)?,
            plain(&x, &layer.value)?,
        );
        let mut mixed = rows(WIDTH)?;
        unsafe {
            kernels.attend(
                stream, each_head, sentence, &queries, &keys, &values, &mut mixed,
            )
        }?;
        add(
            plain(&mixed, &layer.attention_output)?,
            &layer.attention_norm,
            &mut x,
        )?;
        let wide = linear(&x, &layer.widen, Activation::Gelu)?;
        add(plain(&wide, &layer.narrow)?, &layer.norm, &mut x)?;
    }
    let mut embedding = stream.zeros(WIDTH)?;
    unsafe {
        kernels.pool(
            stream,
            LaunchConfig::new(1, BLOCK),
            sentence,
            &x,
            &mut embedding,
        )
    }?;
    Ok(embedding)
}
