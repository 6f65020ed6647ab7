//! Charts, and grids as pictures.

use std::fs::File;
use std::io::BufWriter;
use std::ops::Range;
use std::path::Path;

use foldwork::prelude::*;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use super::Outcome;

/// Writes a PNG with a pixel for each cell: red above zero and blue below, at full strength where the magnitude is
/// greatest.
pub fn heat_map(path: &Path, grid: &Array<f32, 2>) -> Outcome {
    let peak = grid.abs().max();
    let pixels = grid.map(|cell| {
        let level = cell / peak.val().max(f32::MIN_POSITIVE);
        [level.min(0.0), -level.abs(), -level.max(0.0)].map(|fade| (255.0 * (1.0 + fade)).cast::<u8>())
    });
    image(path, &pixels)
}

/// Writes a PNG of red, green and blue `pixels`.
pub fn image(path: &Path, pixels: &Array<[u8; 3], 2>) -> Outcome {
    let [height, width] = pixels.shape();
    let mut encoder = png::Encoder::new(BufWriter::new(File::create(path)?), width.try_into()?, height.try_into()?);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels.to_vec()?.as_flattened())?;
    Ok(writer.finish()?)
}

pub type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

/// Writes an SVG of a chart whose two axes have these names and ranges, and whose content `draw` adds.
pub fn chart(path: &Path, [x, y]: [(&str, Range<f64>); 2], draw: impl FnOnce(&mut Chart) -> Outcome) -> Outcome {
    let picture = SVGBackend::new(path, (900, 500)).into_drawing_area();
    picture.fill(&WHITE)?;
    let mut builder = ChartBuilder::on(&picture);
    let mut chart = builder.margin(15).x_label_area_size(40).y_label_area_size(50).build_cartesian_2d(x.1, y.1)?;
    chart.configure_mesh().max_light_lines(0).x_desc(x.0).y_desc(y.0).draw()?;
    draw(&mut chart)?;
    Ok(picture.present()?)
}

/// Draws a dot at each of `points`.
pub fn dots(chart: &mut Chart, points: impl IntoIterator<Item = (f64, f64)>, colour: impl Color) -> Outcome {
    chart.draw_series(points.into_iter().map(|point| Circle::new(point, 1, colour.filled())))?;
    Ok(())
}
