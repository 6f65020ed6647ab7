//! Three filters on a noisy image. The picture has it at the top left, then Gaussian, 7×7 median and Fourier.

#[path = "../common/mod.rs"]
mod common;

use std::path::{Path, PathBuf};

use common::picture::image;
use common::{Outcome, timed};
use foldwork::fft::{irfft, rfft};
use foldwork::prelude::*;
use foldwork::stencil::{convolve, median_filter};

/// Grey levels from 0 to 1.
type Image = Array<f32, 2>;

#[derive(clap::Args)]
struct Own {
    /// A PNG or JPEG file to filter, in grey [default: a generated image]
    #[arg(long, value_name = "FILE")]
    image: Option<PathBuf>,
}

fn read(dev: &Device, path: &Path) -> Outcome<Image> {
    let decode = || image::ImageReader::open(path)?.with_guessed_format()?.decode();
    let grey = decode().map_err(|error| format!("cannot read {}: {error}", path.display()))?.to_luma32f();
    Ok(dev.array(grey.as_raw())?.reshape([grey.height() as usize, grey.width() as usize]))
}

/// A disc and a chequered band on gentle waves.
fn scene(dev: &Device, side: usize) -> Image {
    dev.indices([side, side]).map(|index| {
        let [y, x] = index.map(|i| i.cast::<f32>() / side as f32);
        let square = ((8.0 * x).cast::<u32>() + (8.0 * y).cast::<u32>()) % 2;
        let ground = select::<Val<f32>>(y.ge(0.75), 0.2 + 0.6 * square.cast::<f32>(), 0.4 + 0.2 * (20.0 * x * y).sin());
        select((x - 0.5).hypot(y - 0.38).lt(0.22), 0.85, ground)
    })
}

/// Adds grain everywhere, and turns one pixel in twenty black or white.
fn spoiled(clean: &Image) -> Image {
    clean.enumerate().map(|(i, level)| {
        let mut rng = Rng::new(1, i, 0);
        select(rng.uniform::<f32>().lt(0.05), rng.integer(0, 2).cast::<f32>(), level + 0.1 * rng.normal::<f32>())
    })
}

fn gaussian(noisy: &Image) -> Image {
    let bell: Vec<f32> = (-6..=6).map(|k| (-(k * k) as f32 / 8.0).exp()).collect();
    let weights: Vec<f32> = bell.iter().map(|weight| weight / bell.iter().sum::<f32>()).collect();
    convolve(&convolve(noisy, Boundary::Mirror, &weights, [1, 13]), Boundary::Mirror, &weights, [13, 1])
}

/// A Butterworth filter, which keeps the frequencies below a twelfth of a cycle for each pixel.
fn low_pass(noisy: &Image) -> Image {
    let ([height, width], spectrum) = (noisy.shape(), rfft(noisy, ..));
    let kept = zip(&spectrum, noisy.device().indices(spectrum.shape())).map(|(z, [i, j])| {
        let frequency = (i.min(height - i).cast::<f32>() / height as f32).hypot(j.cast::<f32>() / width as f32);
        z / (1.0 + (12.0 * frequency).powi(4))
    });
    irfft(&kept, .., width)
}

fn main() -> std::process::ExitCode {
    common::main_with(|dev, options, own: Own| {
        let clean = scene(dev, if options.quick { 32 } else { 384 });
        let noisy = own.image.as_ref().map_or_else(|| Ok(spoiled(&clean)), |path| read(dev, path))?.eval()?;
        let gaussian = timed("Gaussian", || gaussian(&noisy).eval())?;
        let median = timed("median", || median_filter(&noisy, Boundary::Mirror, [7, 7]).eval())?;
        let fourier = timed("Fourier", || low_pass(&noisy).eval())?;
        if own.image.is_none() {
            let errors = eval(Vec::from(
                [&noisy, &gaussian, &median, &fourier].map(|image| (image - &clean).powi(2).mean().sqrt()),
            ))?;
            let errors = errors.iter().map(Array::get).collect::<Result<Vec<_>, _>>()?;
            println!("the root mean square errors of the four are {errors:.3?}");
        }
        let all = noisy.concatenate(1, gaussian).concatenate(0, median.concatenate(1, fourier));
        options.save("denoise.png", |path| image(path, &all.map(|level| [(255.0 * level).round().cast::<u8>(); 3])))
    })
}
