//! Gray and Scott's reaction and diffusion on a periodic grid, where a seed grows into a maze.

mod common;

use foldwork::prelude::*;

const DIFFUSION: [f32; 2] = [0.16, 0.08];
const FEED: f32 = 0.035;
const KILL: f32 = 0.06;

/// The two concentrations in each cell.
type Dish = Array<[f32; 2], 2>;

fn step(dish: &Dish) -> Dish {
    dish.sliding_map(Boundary::Periodic, |[[_, n, _], [w, c, e], [_, s, _]]| {
        let [du, dv] = [0, 1].map(|k| DIFFUSION[k] * (n[k] + s[k] + w[k] + e[k] - 4.0 * c[k]));
        let [u, v] = c;
        let reacted = u * v * v;
        [u + du - reacted + FEED * (1.0 - u), v + dv + reacted - (FEED + KILL) * v]
    })
}

fn main() -> std::process::ExitCode {
    common::main(|dev, options| {
        let (side, steps) = if options.quick { (48, 500) } else { (384, 12_000) };
        let dish = dev.indices([side, side]).map(|[y, x]| {
            let is_seed = y.abs_diff(side / 2).max(x.abs_diff(side / 2)).lt(side / 12);
            let [u, v]: [Val<f32>; 2] = select(is_seed, [0.5, 0.25], [1.0, 0.0]);
            [u, v + 0.02 * Rng::new(1, y * side + x, 0).uniform::<f32>()]
        });
        let dish = common::with_progress(evolve(steps, dish, |_, dish| step(&dish)))?;
        let v = dish.map(|[_, v]| v);
        println!("after {steps} steps, the stripes cover {} of {} cells", v.gt(0.2).count().get()?, v.len());
        options.save("gray_scott.png", |path| common::picture::heat_map(path, &v))
    })
}
