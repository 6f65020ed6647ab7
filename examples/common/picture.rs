//! Grids as pictures.

use std::fs::File;
use std::io::BufWriter;
use std::path::Path;

use foldwork::prelude::*;

use super::Outcome;

/// Writes a PNG with a pixel for each cell: red above zero and blue below, at full strength where the magnitude is
/// greatest.
pub fn heat_map(path: &Path, grid: &Array<f32, 2>) -> Outcome {
    let peak = grid.abs().max();
    let pixels = grid.map(|cell| {
        let level = cell / peak.val().max(f32::MIN_POSITIVE);
        [level.min(0.0), -level.abs(), -level.max(0.0)].map(|fade| (255.0 * (1.0 + fade)).cast::<u8>())
    });
    let [height, width] = grid.shape();
    let mut encoder = png::Encoder::new(BufWriter::new(File::create(path)?), width.try_into()?, height.try_into()?);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels.to_vec()?.as_flattened())?;
    Ok(writer.finish()?)
}
