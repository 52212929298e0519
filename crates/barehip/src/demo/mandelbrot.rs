//! The demo's picture. The GPU follows each pixel's orbit; the CPU checks it and picks the colour.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use hip_rt::{LaunchConfig, Module};

use super::{TILE, compare};
use crate::destination::Destination;

const WIDTH: u32 = 50 * TILE;
const HEIGHT: u32 = 40 * TILE;
const STEP_LIMIT: u32 = 128;
const PIXEL: f32 = 1.0 / 256.0;
const LEFT: f32 = -2.25;
const TOP: f32 = PIXEL * (HEIGHT - 1) as f32 / 2.0;

/// From orbits that escape at once to those that nearly stay.
const PALETTE: [[f32; 3]; 6] = [
    [6.0, 10.0, 38.0],
    [16.0, 52.0, 120.0],
    [60.0, 150.0, 205.0],
    [240.0, 248.0, 245.0],
    [255.0, 176.0, 40.0],
    [150.0, 40.0, 20.0],
];

/// The steps that an orbit took to escape, and its squared distance from the origin then.
type Escape = (u32, f32);

pub(super) fn draw(module: &Module, file: &Path) -> Result<String> {
    let device = module.device();
    let pixels = (WIDTH * HEIGHT) as usize;
    let (steps, distances) = (
        device.allocate::<u32>(pixels)?,
        device.allocate::<f32>(pixels)?,
    );
    let stream = device.default_stream();
    let kernel = module.function("mandelbrot")?;
    let config = LaunchConfig::new((WIDTH / TILE, HEIGHT / TILE), (TILE, TILE));
    // SAFETY: each work-item writes its own pixel of the two buffers.
    unsafe {
        stream.launch(
            &kernel,
            config,
            &[&steps, &distances, &WIDTH, &LEFT, &TOP, &PIXEL, &STEP_LIMIT],
        )
    }?;

    let escapes: Vec<Escape> = stream
        .download(&steps)?
        .into_iter()
        .zip(stream.download(&distances)?)
        .collect();
    compare(&escapes, |pixel| {
        escape(pixel as u32 % WIDTH, pixel as u32 / WIDTH)
    })?;
    let rgb: Vec<u8> = escapes.into_iter().flat_map(colour).collect();
    let destination = Destination::check(file).context("choose another place with --picture")?;
    destination.stage(|out| write_png(out, &rgb))?.commit()?;
    Ok(format!(
        "{WIDTH} x {HEIGHT} pixels, saved as {}",
        file.display()
    ))
}

fn escape(column: u32, row: u32) -> Escape {
    let (real, imaginary) = (LEFT + column as f32 * PIXEL, TOP - row as f32 * PIXEL);
    let (mut x, mut y, mut steps) = (0.0f32, 0.0f32, 0);
    while steps < STEP_LIMIT && x * x + y * y < 256.0 {
        (x, y) = (x * x - y * y + real, 2.0 * x * y + imaginary);
        steps += 1;
    }
    (steps, x * x + y * y)
}

fn colour((steps, distance): Escape) -> [u8; 3] {
    if steps == STEP_LIMIT {
        return [0; 3];
    }
    // How far the last step overshot gives a fraction of a step, which hides the bands between counts.
    let smooth = steps as f32 + 1.0 - distance.log2().log2();
    let last = PALETTE.len() - 1;
    let shade = (smooth / STEP_LIMIT as f32).max(0.0).powf(0.6) * last as f32;
    let index = (shade as usize).min(last - 1);
    let (from, to) = (PALETTE[index], PALETTE[index + 1]);
    std::array::from_fn(|i| (from[i] + (to[i] - from[i]) * (shade - index as f32)) as u8)
}

fn write_png(out: &mut dyn Write, rgb: &[u8]) -> io::Result<()> {
    let mut encoder = png::Encoder::new(out, WIDTH, HEIGHT);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(rgb)?;
    Ok(writer.finish()?)
}
