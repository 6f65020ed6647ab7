//! Folds and scans of many rows: along an axis, over segments and over runs of keys.

use foldwork::ErrorKind::{InvalidArgument, NotAssociative, ShapeMismatch};
use foldwork::prelude::*;
use proptest::prelude::*;
use proptest::sample::select as one_of;

use crate::support::*;

/// The positions of each line along the middle axis.
fn lines([outer, len, inner]: [usize; 3]) -> impl Iterator<Item = Vec<usize>> {
    indices([outer, inner]).map(move |[o, i]| (0..len).map(|k| (o * len + k) * inner + i).collect())
}

fn pick(xs: &[u64], positions: &[usize]) -> Vec<u64> {
    positions.iter().map(|&k| xs[k]).collect()
}

#[test]
fn each_row_is_folded_as_an_array_of_its_own() {
    // Each class of length is a kernel of its own.
    let widths = one_of(&[1, 3, 29, 31, 516, 1000, 1023, 16384, 20_004, 70_001]);
    property_with_low_limits(30, (any::<u64>(), 1..400usize, widths), |dev, (seed, rows, width)| {
        let rows = 2 + rows % (300_000 / width);
        let xs = ordinary::<u64>(seed, rows * width);
        let got = dev.array(&xs)?.reshape([rows, width]).fold_axis(1, 5, traced_hash).to_vec()?;
        assert_same(&got, &xs.chunks(width).map(|row| tree_fold(row, 5, hash)).collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn short_rows_are_folded_from_views_and_beside_a_stored_map() {
    each_quick_device(|dev| {
        for (rows, width) in [(3001, 2), (2500, 5), (701, 16), (333, 31), (300, 32), (130, 100), (70, 128)] {
            let xs = ordinary::<u64>(7, rows * width + 1);
            let (all, shape) = (dev.array(&xs)?, [rows, width]);
            let want = |xs: &[u64]| Vec::from_iter(xs.chunks(width).map(|row| tree_fold(row, 5, hash)));
            assert_same(&all.slice(1..).reshape(shape).fold_axis(1, 5, traced_hash).to_vec()?, &want(&xs[1..]));

            let bytes = all.slice(..rows * width).map(|x| x.cast::<u8>()).eval()?;
            let doubled = bytes.reshape(shape).map(|x| x.cast::<u64>() * 2);
            let (doubled, totals) = eval((&doubled, doubled.fold_axis::<1, _>(1, 5, traced_hash)))?;
            let plain = Vec::from_iter(xs[..rows * width].iter().map(|x| x % 256 * 2));
            assert_same(&doubled.to_vec()?, &plain);
            assert_same(&totals.to_vec()?, &want(&plain));
        }
        Ok(())
    });
}

#[test]
fn columns_are_folded_beside_operands_that_are_broadcast_along_any_axis() {
    each_quick_device(|dev| {
        for (shape, axis) in [([300, 8, 4], 0), ([3, 70, 12], 1), ([65, 3, 5], 0), ([4, 33, 7], 1)] {
            let xs = ordinary::<u64>(3, shape.iter().product());
            let all = dev.array(&xs)?.reshape(shape);
            let along = |k: usize| all.slice_at(k, dev.full([], 1), 1).eval().map(|part| part.broadcast(shape));
            let mixed = zip3(along(0)?, along(1)?, along(2)?).map(|(a, b, c)| a + b * 3 + c * 5);
            let plain = Vec::from_iter(indices(shape).map(|[i, j, k]| {
                let [a, b, c] = [[1, j, k], [i, 1, k], [i, j, 1]].map(|index| xs[flat(index, shape)]);
                a.wrapping_add(b.wrapping_mul(3)).wrapping_add(c.wrapping_mul(5))
            }));
            let sides = if axis == 0 { [1, shape[0], shape[1] * shape[2]] } else { shape };
            let want = Vec::from_iter(lines(sides).map(|line| tree_fold(&pick(&plain, &line), 5, hash)));
            assert_same(&mixed.fold_axis::<2, _>(axis, 5, traced_hash).to_vec()?, &want);
        }
        Ok(())
    });
}

#[test]
fn any_axis_is_folded_and_scanned() {
    let shapes = (1..4usize, one_of(&[3, 31, 32, 33, 1000, 1024, 1100]), 1..6usize);
    property(20, (any::<u64>(), shapes), |dev, (seed, (outer, len, inner))| {
        let (shape, xs) = ([outer, len, inner + 1], ordinary::<u64>(seed, outer * len * (inner + 1)));
        let a = dev.array(&xs)?.reshape(shape);
        let sums: Vec<_> = lines(shape).map(|line| tree_fold(&pick(&xs, &line), 5, hash)).collect();
        assert_same(&a.fold_axis(1, 5, traced_hash).to_vec()?, &sums);
        let scanned = a.scan_axis(1, 5, traced_hash).to_vec()?;
        lines(shape).for_each(|line| assert_same(&pick(&scanned, &line), &prefixes(&pick(&xs, &line), 5, hash)[1..]));
        Ok(())
    });
}

#[test]
fn rows_fuse_with_maps_and_with_each_other() {
    each_device(|dev| {
        let grid = dev.array(&ordinary::<f32>(1, 60_000))?.reshape([60, 1000]);
        let spread = grid.map(|x| x.abs()).fold_axis(1, 0.0, max) - grid.fold_axis(1, 0.0, add);
        assert_eq!(passes(dev, || spread.eval())?, 1);
        let plain = |row: &[f32]| row.iter().fold(0f32, |m, x| m.max(x.abs())) - tree_fold(row, 0.0, |a, b| a + b);
        assert_same(&spread.to_vec()?, &grid.to_vec()?.chunks(1000).map(plain).collect::<Vec<_>>());

        let before = dev.full([2, 3], 2).map(|x| x + 1).exclusive_scan_axis(1, 1, mul).map(|x| -x);
        assert_eq!((passes(dev, || before.eval())?, before.to_vec()?), (1, vec![-1, -3, -9, -1, -3, -9]));
        Ok(())
    });
}

#[test]
fn matvec_is_one_pass_of_row_folds() {
    property(10, (any::<u64>(), 1..40usize, one_of(&[5, 700, 1023, 20_000])), |dev, (seed, rows, width)| {
        let (matrix, x) = (ordinary::<f32>(seed, rows * width), ordinary::<f32>(!seed, width));
        let got = dev.array(&matrix)?.reshape([rows, width]).matvec(dev.array(&x)?);
        assert_eq!(passes(dev, || got.eval())?, 1);
        let dot =
            |row: &[f32]| tree_fold(&row.iter().zip(&x).map(|(a, b)| a * b).collect::<Vec<_>>(), 0.0, |a, b| a + b);
        assert_same(&got.to_vec()?, &matrix.chunks(width).map(dot).collect::<Vec<_>>());
        Ok(())
    });
}

/// Offsets of segments that are mostly short, and now and then very long.
fn uneven_offsets(seed: u64, segments: usize) -> Vec<usize> {
    let length = |(bits, power): (u16, u8)| usize::from(bits) >> if power < 12 { power % 6 } else { 9 + power % 8 };
    let lengths = ordinary(seed, segments).into_iter().map(length).chain([1024, 33_000]);
    prefixes(&lengths.collect::<Vec<_>>(), 0, |a, b| a + b)
}

#[test]
fn each_segment_is_folded_as_an_array_of_its_own() {
    property(8, (any::<u64>(), 0..150usize, 0..40usize), |dev, (seed, segments, skipped)| {
        let offsets: Vec<u32> = uneven_offsets(seed, segments).into_iter().map(|k| (k + skipped) as u32).collect();
        let xs = ordinary::<u64>(seed, offsets[offsets.len() - 1] as usize + skipped);
        let got = dev.array(&xs)?.fold_segments(dev.array(&offsets)?, 5, traced_hash).to_vec()?;
        let want: Vec<_> =
            offsets.windows(2).map(|at| tree_fold(&xs[at[0] as usize..at[1] as usize], 5, hash)).collect();
        assert_same(&got, &want);
        Ok(())
    });
}

#[test]
fn each_run_of_keys_is_folded_and_scanned() {
    property(5, (any::<u64>(), 0..150usize), |dev, (seed, segments)| {
        let mut offsets = uneven_offsets(seed, segments);
        offsets.dedup();
        let key = |run: usize| [(f32::NAN, 1u8), (0.0, 1), (0.0, 2)][run % 3];
        let keys: Vec<_> = offsets.windows(2).enumerate().flat_map(|(run, at)| vec![key(run); at[1] - at[0]]).collect();
        let xs = ordinary::<u64>(seed, keys.len());
        let (a, keys) = (dev.array(&xs)?, dev.array(&keys)?);
        let want: Vec<_> = offsets.windows(2).map(|at| prefixes(&xs[at[0]..at[1]], 5, hash)).collect();

        let (distinct, sums) = a.fold_runs(&keys, 5, traced_hash);
        assert_same(&distinct.to_vec()?, &(0..want.len()).map(key).collect::<Vec<_>>());
        assert_same(&sums.to_vec()?, &want.iter().map(|sums| sums[sums.len() - 1]).collect::<Vec<_>>());
        let inclusive: Vec<_> = want.iter().flat_map(|sums| sums[1..].to_vec()).collect();
        assert_same(&a.scan_by_key(&keys, 5, traced_hash).to_vec()?, &inclusive);
        let exclusive: Vec<_> = want.iter().flat_map(|sums| sums[..sums.len() - 1].to_vec()).collect();
        assert_same(&a.exclusive_scan_by_key(&keys, 5, traced_hash).to_vec()?, &exclusive);
        Ok(())
    });
}

#[test]
fn scratch_is_a_few_percent() {
    on(&imitation(|_| ()), |dev| {
        let (a, offsets) = (dev.array(&vec![1f32; 1 << 20])?, dev.array(&[0, 5, 1 << 20])?);
        assert!(peak_bytes(dev, || a.fold_segments(&offsets, 0.0, add).eval())? < (4 << 20) / 25);
        assert!(peak_bytes(dev, || a.reshape([1 << 14, 64]).fold_axis::<1, _>(0, 0.0, add).eval())? < (4 << 20) / 25);
        assert!(peak_bytes(dev, || a.reshape([64, 1 << 14]).scan_axis(1, 0.0, add).eval())? < (4 << 20) / 100 * 107);
        Ok(())
    });
}

#[test]
fn empty_rows_give_init() {
    each_device(|dev| {
        let none = dev.array::<i32>(&[])?;
        assert_eq!(none.reshape([3, 0]).fold_axis(1, 0, add).to_vec()?, [0, 0, 0]);
        assert_eq!(none.reshape([3, 0]).fold_axis(0, 7, add).shape(), [0]);
        assert!(none.reshape([0, 3]).scan_axis(0, 7, add).to_vec()?.is_empty());
        assert!(none.scan_by_key(&none, 7, add).to_vec()?.is_empty());
        assert!(none.fold_runs(&none, 7, add).1.to_vec()?.is_empty());
        assert_eq!(none.fold_segments(dev.array(&[0, 0, 0])?, 7, add).to_vec()?, [7, 7]);
        assert_eq!(dev.range(4).fold_axis(0, 0, add).get()?, 6);
        Ok(())
    });
}

#[test]
fn bad_axes_offsets_and_keys_are_errors() {
    each_device(|dev| {
        let (a, short) = (dev.array(&[1; 100])?, dev.array(&[1; 3])?);
        let grid = a.reshape([10, 10]);
        assert_fails_here(grid.fold_axis(2, 0, add).to_vec(), InvalidArgument, "no axis 2");
        assert_fails_here(grid.scan_axis(9, 0, add).to_vec(), InvalidArgument, "no axis 9");
        assert_fails_here(grid.fold_axis(0, 0, |a, b| a - b).to_vec(), NotAssociative, "counterexample");
        assert_fails_here(grid.matvec(&short).to_vec(), ShapeMismatch, "length 3");
        assert_fails_here(a.scan_by_key(&short, 0, add).to_vec(), ShapeMismatch, "[100] and [3]");
        assert_fails_here(a.fold_runs(&short, 0, add).1.to_vec(), ShapeMismatch, "[100] and [3]");
        for offsets in [&[][..], &[0, 90, 40, 100], &[0, 101], &[-1, 5], &[0, i64::MAX]] {
            let offsets = dev.array(offsets)?;
            assert_fails_here(a.fold_segments(&offsets, 0, add).to_vec(), InvalidArgument, "offsets");
        }
        Ok(())
    });
}
