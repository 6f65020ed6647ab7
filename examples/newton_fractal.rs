//! Where Newton's method for z⁵ = 1 goes from each point of the plane. The colour is the root, and slow points are dark.

mod common;

use common::picture::image;
use common::timed;
use foldwork::prelude::*;

fn main() -> std::process::ExitCode {
    common::main(|dev, options| {
        let side = if options.quick { 128 } else { 1536 };
        let starts = dev.indices([side, side]).map(|index| {
            let [im, re] = index.map(|i| (i.cast::<f32>() + 0.5) * (3.0 / side as f32) - 1.5);
            ComplexVal::new(re, im)
        });
        let roots =
            timed(&format!("{side}² searches"), || starts.map(|z| newton(z, |z| z * z * z * z * z - 1.0f32)).eval())?;
        println!("  {} found no root", roots.map(|root| !root.status.is_ok()).count().get()?);

        let pixels = roots.map(|root| {
            let light = select::<Val<f32>>(root.status.is_ok(), (-0.04 * root.iterations.cast::<f32>()).exp(), 0.0);
            [0.0f32, 2.1, 4.2].map(|phase| (light * (160.0 + 120.0 * (root.x.arg() + phase).cos())).cast::<u8>())
        });
        options.save("newton_fractal.png", |path| image(path, &pixels))
    })
}
