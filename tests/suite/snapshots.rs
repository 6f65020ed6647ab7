//! The printed graph and plan of each operation, so that a change to either shows in review.

use foldwork::prelude::*;
use foldwork::{Result, device};
use foldwork_core::internal::print_graph;

use crate::support::emulated;

/// The graph of `array`, and its plan without the source lines.
fn printed<T: Element, const R: usize>(array: Array<T, R>) -> Result<String> {
    let plan: Vec<_> =
        array.explain()?.lines().map(|line| line.split(" from tests").next().unwrap().to_owned()).collect();
    Ok(format!("{}{}\n", print_graph(&array)?, plan.join("\n")))
}

/// Each under its own text.
macro_rules! assert_snapshots {
    ($name:literal: $($array:expr),* $(,)?) => {
        let cases = [$(format!("== {}\n{}", stringify!($array).split_whitespace().collect::<Vec<_>>().join(" "), printed($array)?)),*];
        // Without cargo, as in a bundle, `insta` would look for the folder in the wrong place.
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/suite/snapshots");
        insta::with_settings!({ snapshot_path => folder, omit_expression => true, prepend_module_to_snapshot => false }, {
            insta::assert_snapshot!($name, cases.join("\n"));
        });
    };
}

#[test]
fn views_and_moves() -> Result<()> {
    let dev = emulated();
    let (a, row) = (dev.array(&[1f32; 48])?.reshape([6, 8]), dev.array(&[1f32; 8])?);
    assert_snapshots!("moves":
        a.slice((1.., every(2, ..))).transpose().reverse(0),
        (&a - row.broadcast([6, 8])).exp().transpose().slice((2.., ..)),
        a.transpose().reshape([4, 12]).slice((.., 1..)),
        a.concatenate(1, &a),
        (&a * 2.0).with_slice((..1, ..), row.reshape([1, 8])),
        row.chunks::<2>().map(|[x, y]| [x + y, x - y]).flatten(),
        zip(&row, dev.range(8)).unzip().1,
        row.gather(dev.range(3)),
        a.sliding_map([Boundary::Valid, Boundary::Constant(0.0)], |[[_, n, _], [w, _, e], _]| n + w + e),
    );
    Ok(())
}

#[test]
fn folds_sorts_and_products() -> Result<()> {
    let dev = emulated();
    let (line, keys) = (dev.array(&[1f32; 4096])?, dev.array(&[0usize; 4096])?);
    let a = line.reshape([64, 64]);
    assert_snapshots!("composites":
        &a / a.fold_axis(1, 0.0, add).reshape([64, 1]).broadcast([64, 64]),
        a.fold_axis(0, 0.0, max),
        a.exclusive_scan_axis(1, 0.0, add),
        line.fold_segments(keys.slice(..3), 0.0, add),
        dev.full(9, 0).scatter(&keys, dev.full(4096, 1), add),
        dev.full(9, 0.0).scatter(&keys, &line, add),
        dev.full(9, 0.0).with_indices(&keys, &line),
        keys.bincount(9),
        line.sort_by_key(|x| x.cast::<u16>()),
        keys.slice(..4).sort_by(|x, y| x.lt(y)),
        a.matmul(a.transpose()).sqrt(),
        dev.full([2, 1 << 15], 1f32).matmul(dev.full([1 << 15, 2], 1f32)),
        keys.unfold(3, |n| maybe(n.gt(0), || (n, n / 2))).lengths,
    );
    Ok(())
}

#[test]
fn loops() -> Result<()> {
    let dev = emulated();
    let (grid, line) = (dev.array(&[1f32; 1 << 18])?.reshape([512, 512]), dev.array(&[1f32; 64])?);
    assert_snapshots!("loops":
        evolve(9, grid.clone(), |_, u| u.sliding_map(Boundary::Clamp, |[[_, n, _], [w, _, e], [_, s, _]]| n + w + e + s)),
        evolve(9, grid.clone(), |k, u| u.clone().with_slice_at(1, k, u.slice_at(0, k, 1).transpose())),
        evolve_until(9, line.clone(), |_, x| (&x / x.sum().broadcast(64), x.max().lt(0.5))).0,
    );
    Ok(())
}

#[test]
fn a_plan_follows_the_abilities_of_its_device() -> Result<()> {
    let exchanged = |dev: Device| -> Result<Array<f32, 2>> {
        let spread = dev.array(&[1f32; 256])?.chunks::<8>().map(|parts| parts.map(|x| x + parts[0])).flatten();
        Ok(spread.reshape([32, 8]).chunks_axis::<8>(0).map(|parts| parts.map(|x| x * parts[7])).flatten_axis(0))
    };
    assert_snapshots!("abilities": exchanged(emulated())?, exchanged(device::cpu())?);
    Ok(())
}
