//! Lloyd's k-means: a sequential argmin inside a parallel map, and then a fold by key.

mod common;

use common::picture::{Chart, chart};
use common::{Outcome, timed};
use foldwork::prelude::*;
use plotters::prelude::*;

const CLUSTERS: usize = 8;
const MAX_ROUNDS: usize = 100;

type Point = [f32; 2];

fn main() -> std::process::ExitCode {
    common::main(|dev, options| {
        let n = if options.quick { 1 << 12 } else { 1 << 22 };
        let points = blobs(dev, n).eval()?;
        let (centres, spreads) = timed(&format!("{CLUSTERS} means of {n} points"), || kmeans(&points))?;
        let spreads = spreads.to_vec()?;
        let (first, last) = (spreads[0], spreads[spreads.len() - 1]);
        println!("  {} rounds took the mean squared distance from {first:.4} to {last:.4}", spreads.len());

        let shown = points.slice(..n.min(4096)).map(|point| (point, nearest(&centres, point))).to_vec()?;
        let centres = centres.to_vec()?;
        options.save("kmeans.png", |path| {
            chart(path, [("x", -9.0..10.0), ("y", -5.0..5.0)], |chart| plot(chart, &shown, &centres))
        })
    })
}

fn squared_distance([x, y]: [Val<f32>; 2], [u, v]: [Val<f32>; 2]) -> Val<f32> {
    (x - u) * (x - u) + (y - v) * (y - v)
}

fn nearest(centres: &Array<Point>, point: [Val<f32>; 2]) -> Val<usize> {
    centres.seq().map(|centre| squared_distance(point, centre)).argmin()
}

/// The centres, and the mean squared distance to them before each round. The first points are the first centres.
fn kmeans(points: &Array<Point>) -> foldwork::Result<(Array<Point>, Array<f32>)> {
    let start = (points.slice(..CLUSTERS), points.device().full(MAX_ROUNDS, 0.0));
    let ((centres, spreads), rounds) = evolve_until(MAX_ROUNDS, start, |round, (centres, spreads)| {
        let labels = points.map(|point| nearest(&centres, point));
        let spread = zip(points, &labels).map(|(point, label)| squared_distance(point, centres.at(label))).mean();
        let (sums, counts) = points.fold_by_key(&labels, CLUSTERS, [0.0; 2], add);
        let moved = zip3(sums, counts, &centres)
            .map(|(sum, count, old)| select(count.gt(0), sum.map(|part| part / count.cast::<f32>()), old));
        let is_settled = zip(&centres, &moved).map(|(old, new)| squared_distance(old, new).lt(1e-10)).all();
        ((moved, spreads.with_slice_at(0, round, spread.reshape(1))), is_settled)
    });
    eval((centres, spreads.slice(..rounds.get()?)))
}

/// Gaussian blobs along a spiral, drawn from an evenly spread sequence.
fn blobs(dev: &Device, n: usize) -> Array<Point> {
    dev.range(n).map(|i| {
        let [u, v] =
            [0.754_877_666_246_692_7, 0.569_840_290_998_053_2].map(|step| (0.5 + i.cast::<f64>() * step).fract());
        let (radius, angle) = (0.45 * (-2.0 * (1.0 - u).ln()).sqrt(), std::f64::consts::TAU * v);
        let turn = 0.9 * (i / 2 % CLUSTERS).cast::<f64>();
        let reach = 1.5 + 0.4 * turn;
        [reach * turn.cos() + radius * angle.cos(), reach * turn.sin() + radius * angle.sin()].map(Val::cast::<f32>)
    })
}

fn plot(chart: &mut Chart, points: &[(Point, usize)], centres: &[Point]) -> Outcome {
    let place = |[x, y]: Point| (x.into(), y.into());
    chart.draw_series(
        points.iter().map(|&(point, label)| Circle::new(place(point), 2, Palette99::pick(label).filled())),
    )?;
    chart.draw_series(centres.iter().map(|&centre| Cross::new(place(centre), 7, BLACK.stroke_width(3))))?;
    Ok(())
}
