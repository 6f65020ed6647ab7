//! A matrix product as a nested fold and as a tiled contraction, and shortest paths by the same contraction.

mod common;

use common::picture::heat_map;
use common::{Options, Outcome, timed};
use foldwork::prelude::*;

fn main() -> std::process::ExitCode {
    common::main(|dev, options| {
        let (n, side) = match (options.quick, dev.is_gpu()) {
            (true, _) => (96, 12),
            (false, false) => (768, 36),
            (false, true) => (4096, 64),
        };
        products(dev, n)?;
        shortest_paths(dev, options, side)
    })
}

fn products(dev: &Device, n: usize) -> Outcome {
    let cells = dev.indices([n, n]);
    let (a, b) = eval((
        cells.map(|[i, j]| (i + 2 * j).cast::<f32>().sin()),
        cells.map(|[i, j]| (3 * i + j).cast::<f32>().cos()),
    ))?;
    let naive = timed(&format!("{n}³ by a fold for each cell"), || {
        let cell = |[i, j]: [Val<usize>; 2]| -> Val<f32> {
            Seq::<Val<usize>>::range(0, n).fold(0.0, |sum, k| a.at([i, k]).mul_add(b.at([k, j]), sum))
        };
        cells.map(cell).eval()
    })?;
    let tiled = timed(&format!("{n}³ by contract"), || a.contract(&b, 0.0f32, |sum, x, y| x.mul_add(y, sum)).eval())?;
    // Both add in index order.
    println!("  cells that differ: {}", zip(naive, tiled).map(|(x, y)| x.ne(y)).count().get()?);
    Ok(())
}

/// The distances between all the squares of a board that has a wall with a gap at the bottom. Each min-plus squaring
/// doubles the number of moves that a path may have.
fn shortest_paths(dev: &Device, options: &Options, side: usize) -> Outcome {
    let (squares, far) = (side * side, f32::INFINITY);
    let moves = dev.indices([squares, squares]).map(|ends| {
        let [(y, x), (v, u)] = ends.map(|square| (square / side, square % side));
        let is_wall = |y: Val<usize>, x: Val<usize>| x.eq(side / 2) & y.lt(side * 3 / 4);
        let length = (y.cast::<f32>() - v.cast::<f32>()).hypot(x.cast::<f32>() - u.cast::<f32>());
        select(length.lt(1.5) & !is_wall(y, x) & !is_wall(v, u), length, far)
    });
    let (distances, _) = timed(&format!("all shortest paths between {squares} squares"), || {
        eval(evolve_until(squares.ilog2() as usize + 1, moves.clone(), |_, known| {
            let longer = known.contract(&known, far, |best, first, second| best.min(first + second));
            let gain = zip(&known, &longer).map(|(old, new)| select(new.lt(old), old - new, 0.0)).max();
            (longer, gain.lt(1e-3))
        }))
    })?;
    let from_corner = distances.slice((..1, ..)).reshape([side, side]);
    println!("  from one top corner to the other is {:.3}", from_corner.to_vec()?[side - 1]);
    let zoom = 512 / side;
    let picture = dev.indices([side * zoom; 2]).map(|[y, x]| from_corner.at([y / zoom, x / zoom]));
    options.save("distances.png", |path| heat_map(path, &picture.map(|d| select(d.lt(far), d, -(side as f32)))))
}
