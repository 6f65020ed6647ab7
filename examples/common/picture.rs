//! Charts, and grids as pictures.

use std::ops::Range;
use std::path::Path;

use foldwork::prelude::*;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::register_font;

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
    save(path, pixels.to_vec()?.as_flattened(), [width.try_into()?, height.try_into()?])
}

/// Writes a PNG whose pixels have three bytes each.
pub fn save(path: &Path, rgb: &[u8], [width, height]: [u32; 2]) -> Outcome {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width, height);
    encoder.set_color(png::ColorType::Rgb);
    encoder.write_header()?.write_image_data(rgb)?;
    Ok(std::fs::write(path, file)?)
}

pub type Chart<'a, 'b> = ChartContext<'a, BitMapBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

/// Writes a PNG of a chart whose two axes have these names and ranges, and whose content `draw` adds.
pub fn chart(path: &Path, [x, y]: [(&str, Range<f64>); 2], draw: impl FnOnce(&mut Chart) -> Outcome) -> Outcome {
    const SIZE: [u32; 2] = [900, 500];
    register_font("sans-serif", FontStyle::Normal, dejavu::sans::regular()).map_err(|_| "the font is damaged")?;
    let mut rgb = vec![u8::MAX; (3 * SIZE[0] * SIZE[1]) as usize];
    {
        let picture = BitMapBackend::with_buffer(&mut rgb, SIZE.into()).into_drawing_area();
        let mut builder = ChartBuilder::on(&picture);
        let mut chart = builder.margin(15).x_label_area_size(45).y_label_area_size(60).build_cartesian_2d(x.1, y.1)?;
        chart.configure_mesh().max_light_lines(0).label_style(("sans-serif", 16)).x_desc(x.0).y_desc(y.0).draw()?;
        draw(&mut chart)?;
    }
    save(path, &rgb, SIZE)
}

/// Draws a dot at each of `points` that lies within the axes.
pub fn dots(chart: &mut Chart, points: impl IntoIterator<Item = (f64, f64)>, colour: impl Color) -> Outcome {
    let (xs, ys) = (chart.x_range(), chart.y_range());
    let shown = points.into_iter().filter(|(x, y)| (xs.start..=xs.end).contains(x) && (ys.start..=ys.end).contains(y));
    chart.draw_series(shown.map(|point| Circle::new(point, 1, colour.filled())))?;
    Ok(())
}

/// Draws a large dot at each of `points`.
pub fn marks(chart: &mut Chart, points: impl IntoIterator<Item = (f64, f64)>, colour: impl Color) -> Outcome {
    chart.draw_series(points.into_iter().map(|point| Circle::new(point, 4, colour.filled())))?;
    Ok(())
}
