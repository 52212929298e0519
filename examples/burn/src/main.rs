//! Trains a network of two layers with Burn's ROCm back end, and prints the loss before each step.
//!
//! Nothing here knows of barehip: `barehip run -- burn-example` puts it under CubeCL's `libamdhip64`.
//! `xtask/apps/burn_reference.py` trains the same network in NumPy.

use burn::backend::{Autodiff, Rocm};
use burn::module::Param;
use burn::nn::Linear;
use burn::nn::loss::{MseLoss, Reduction};
use burn::optim::{GradientsParams, Optimizer, SgdConfig};
use burn::prelude::*;
use burn::tensor::activation::tanh;

const SAMPLES: usize = 32;
const INPUTS: usize = 4;
const HIDDEN: usize = 16;
const STEPS: usize = 20;
const LEARNING_RATE: f64 = 0.1;

#[derive(Module, Debug)]
struct Network<B: Backend> {
    hidden: Linear<B>,
    output: Linear<B>,
}

impl<B: Backend> Network<B> {
    fn forward(&self, inputs: Tensor<B, 2>) -> Tensor<B, 2> {
        self.output.forward(tanh(self.hidden.forward(inputs)))
    }
}

/// Numbers that look random, and that the reference can make too.
fn scattered<B: Backend>(rows: usize, columns: usize, device: &B::Device) -> Tensor<B, 2> {
    let values = (0..rows * columns).map(|at| ((at * at + rows) as f64).sin() as f32 / 2.0);
    Tensor::from_data(TensorData::new(values.collect(), [rows, columns]), device)
}

fn layer<B: Backend>(inputs: usize, outputs: usize, device: &B::Device) -> Linear<B> {
    Linear {
        weight: Param::from_tensor(scattered(inputs, outputs, device)),
        bias: Some(Param::from_tensor(Tensor::zeros([outputs], device))),
    }
}

fn main() {
    type Gpu = Autodiff<Rocm>;
    let device = Default::default();
    let inputs = scattered::<Gpu>(SAMPLES, INPUTS, &device);
    let targets = inputs.clone().sum_dim(1).sin();
    let mut network = Network::<Gpu> {
        hidden: layer(INPUTS, HIDDEN, &device),
        output: layer(HIDDEN, 1, &device),
    };
    let mut optimizer = SgdConfig::new().init();
    for _ in 0..STEPS {
        let outputs = network.forward(inputs.clone());
        let loss = MseLoss::new().forward(outputs, targets.clone(), Reduction::Mean);
        println!("{}", loss.clone().into_scalar());
        let gradients = GradientsParams::from_grads(loss.backward(), &network);
        network = optimizer.step(LEARNING_RATE, network, gradients);
    }
}
