//! The rule of each operation on arrays.

use foldwork::fft::{fft, irfft, rfft};
use foldwork::interpolate::Table;
use foldwork::sparse::Csr;

use super::*;

type Pair = (Val<f64>, Val<f64>);

fn affine((a, b): Pair, (c, d): Pair) -> Pair {
    (a * c, b * c + d)
}

fn pairs(x: &Array<f64>) -> Array<(f64, f64)> {
    x.chunks().map(|[a, b]| (a, b))
}

fn unpaired<const R: usize>(pairs: Array<(f64, f64), R>) -> Array<f64> {
    flat(pairs.map(|(a, b)| [a, b])).flatten()
}

fn keys(x: &Array<f64>, len: usize, bins: usize) -> Array<usize> {
    x.device().range(len).map(|k| k * k % bins)
}

#[test]
fn views_and_updates() {
    let cube = |x: &Array<f64>| x.sin().reshape([2, 3, 4]);
    check_everywhere(24, &|x| flat(cube(x).permute([2, 0, 1]).reverse(1).slice((every(2, 1..), .., 1..))));
    check(24, &|x| flat(cube(x).slice((1.., .., 2..3)).broadcast([2, 5, 3, 7])));
    check(24, &|x| flat(cube(x).transpose().reverse(0)));
    check(24, &|x| x.slice(5..6).concatenate(0, x.slice(..0)));
    check(24, &|x| flat(cube(x).concatenate(1, cube(&x.exp()).slice((.., 1.., ..)))));
    check(24, &|x| flat(cube(x).with_slice((.., 1..2, every(2, ..)), x.slice(..4).exp().reshape([2, 1, 2]))));
    check(24, &|x| flat(cube(x).chunks_axis(1).map(|[a, b, _]| [a * b, b]).flatten_axis(0)));
    check(24, &|x| flat(cube(x).slice_at(1, x.device().full([], 1), 2)));
    check(24, &|x| flat(cube(x).with_slice_at(2, x.device().full([], 1), x.slice(..12).reshape([2, 3, 2]))));
    check(6, &|x| {
        let (a, rest) = zip(x.exp(), zip(keys(x, 6, 4), x)).reverse(0).unzip();
        a * rest.map(|(k, b)| b * k.cast::<f64>())
    });
}

#[test]
fn folds_with_any_operator() {
    check_everywhere(24, &|x| unpaired(pairs(x).reshape([3, 4]).fold_axis::<1, _>(0, (1.0, 0.5), affine)));
    check(70, &|x| flat(zip4(x.sum(), x.min(), x.variance(), x.norm()).map(|(a, b, c, d)| [a, b, c, d])).flatten());
    check(24, &|x| flat::<_, 1>(x.reshape([2, 3, 4]).fold_axes([0, 2], 1.0, mul)));
    check(24, &|x| flat::<_, 2>(x.reshape([2, 3, 4]).fold_axis(1, 0.7, max)));
    check(9, &|x| flat(pairs(&x.slice(1..)).max_by_key(|(key, _)| key).map(|(_, b)| b)));
    check(9, &|x| flat(x.fold(0.0, assume_associative(|a: Val<f64>, b| a + b + x.at(3) * a * b))));
    // The greatest, and the sum of exponentials below it.
    check_everywhere(9, &|x| {
        let merge = |(m, s): Pair, (n, t): Pair| (m.max(n), s * (m - m.max(n)).exp() + t * (n - m.max(n)).exp());
        unpaired(x.map(|x| (x, lit(1.0))).fold((0.0, 0.0), merge))
    });
    let offsets = |x: &Array<f64>| x.device().array(&[1u32, 4, 4, 9, 10]).unwrap();
    check(12, &|x| x.exp().fold_segments(offsets(x), 0.0, add).concatenate(0, x.fold_segments(offsets(x), 9.0, min)));
    check(24, &|x| unpaired(pairs(x).fold_segments(offsets(x), (1.0, 0.0), affine)));
    check(12, &|x| x.fold_runs(x.device().range(12) / 5, 1.0, mul).1);
}

#[test]
fn scans_with_any_operator() {
    check_everywhere(80, &|x| pairs(x).scan((1.0, 0.5), affine).unzip().1);
    check(24, &|x| unpaired(pairs(x).reshape([4, 3]).exclusive_scan_axis(0, (0.5, 0.5), affine)));
    check(24, &|x| {
        flat(x.reshape([2, 12]).exclusive_scan_axis(1, 0.0, add) * x.reshape([2, 12]).scan_axis(0, 1.0, add))
    });
    check(24, &|x| x.scan(0.0, max) + x.exclusive_scan(1.0, mul));
    check(24, &|x| {
        x.scan_by_key(x.device().range(24) / 7, 1.0, mul) + x.exclusive_scan_by_key(keys(x, 24, 2), 0.0, add)
    });
    check(9, &|x| x.scan(0.0, assume_associative(|a: Val<f64>, b| a + b + x.at(3) * a * b)));
    check(16, &|x| {
        let product = |[a, b, c, d]: [Val<f64>; 4], [e, f, g, h]: [Val<f64>; 4]| {
            [a * e + b * g, a * f + b * h, c * e + d * g, c * f + d * h]
        };
        x.chunks().scan([1.0, 0.0, 0.0, 1.0], product).map(|matrix| matrix[1])
    });
}

#[test]
fn gathers_scatters_filters_and_sorts() {
    check_everywhere(9, &|x| x.exp().gather(keys(x, 20, 9)));
    check(20, &|x| x.slice(..7).scatter_add(keys(x, 20, 7), x.exp()));
    check(20, &|x| {
        x.slice(..7).scatter(keys(x, 20, 7), x.exp(), add) + (x.slice(..7) * 2.0).scatter(keys(x, 20, 7), x.exp(), max)
    });
    check(20, &|x| unpaired(pairs(&x.slice(..10)).scatter(keys(x, 10, 5), pairs(&x.sin()), affine)));
    check(20, &|x| x.slice(..7).with_indices(keys(x, 20, 7), x.exp()));
    check(20, &|x| x.filter(|x| x.gt(0.6)).map(|x| x * x).exp());
    check(20, &|x| x.sort() * x.sort_by(|a, b| a.gt(b)).exp());
    check(20, &|x| unpaired(pairs(x).sort_by_key(|(key, _)| key)));
    check(20, &|x| flat(x.reshape([4, 5]).sort_axis(0).top_k(2)).concatenate(0, x.select_nth(0, &[3, 3, 11])));
}

#[test]
fn reads_of_captured_arrays() {
    let each = |x: &Array<f64>, count: usize, f: &dyn Fn(Val<usize>) -> Val<f64>| x.device().range(count).map(f);
    check(12, &|x| x.map(|y| (0..12).map(|k| (x.at(k) * y).sin()).sum::<Val<f64>>() * x.sum().val()));
    check(12, &|x| each(x, 30, &|k| cond((k % 3).eq(0), || x.at(k / 3) * x.at(0), || x.at_or(k - 5, 1.0).exp())));
    check(12, &|x| x.map(|y| Seq::<Val<u32>>::range(0, 5).fold(y, |y: Val<f64>, _| (y * x.at(2) + x.at(7)).sin())));
    // All pairs, whose loop is swapped.
    check_everywhere(70, &|x| {
        let points = pairs(&x.exp());
        points.map(|(a, b)| {
            points
                .seq()
                .enumerate()
                .filter(|(k, _)| (k % 4).ne(0))
                .map(|(_, (c, d))| (a * d - b * c).sin())
                .sum()
                .powi(2)
        })
    });
    check(12, &|x| x.map(|y| Seq::<Val<usize>>::range(3, 9).map(|k| x.at(k) * y * x.at(1)).sum()));
    // Loops whose reads are listed.
    check_everywhere(12, &|x| each(x, 12, &|k| x.seq_range(k / 2, k).fold(1.0, |p: Val<f64>, y| p * y + 0.1)));
    check(3000, &|x| each(x, 3, &|k| x.seq_range(k * 100, 3000).map(|y| x.at((y * 100.0).cast::<usize>()) * y).sum()));
    check(12, &|x| flat(x.unfold(4, |y| maybe(y.lt(3.0), || (y * x.at(5), y * 1.7))).items));
}

#[test]
fn windows_with_every_boundary() {
    let beyond = |[i, j]: [Val<i64>; 2]| (i * 3 + j).cast::<f64>();
    let boundaries = [
        Boundary::Periodic,
        Boundary::Clamp,
        Boundary::Mirror,
        Boundary::Valid,
        Boundary::Ends(0.5, 2.0),
        Boundary::Function(&beyond),
    ];
    for (k, &first) in boundaries.iter().enumerate() {
        let edges = [first, boundaries[(k + 1) % 6]];
        let grid = |x: &Array<f64>| x.exp().reshape([4, 6]);
        check(24, &|x| {
            flat(grid(x).sliding_map(edges, |[[a, _, n, _, _], [w, _, c, e, _], [_, _, s, _, b]]| {
                2.0 * n - s + w - 3.0 * e + c + a - b
            }))
        });
        check(24, &|x| {
            flat(grid(x).sliding_map_indexed(edges, |[i, j], [[a, n, _], [w, c, e], [_, s, _]]| {
                (n + s + a) * c * (i + 2 * j).cast::<f64>() + w * e
            }))
        });
        check(24, &|x| {
            flat(grid(x).sliding_map_else(
                edges,
                |[[_, n, _], [w, c, _], [_, _, b]]| n * w + c - b,
                |[i, _], c| c * c * i.cast::<f64>(),
            ))
        });
        let tangled =
            |_, cells: &[Val<f64>]| cells.iter().fold(lit(0.3), |sum: Val<f64>, &cell| (sum * cell * 0.3).sin() + 0.2);
        check(24, &|x| flat(grid(x).sliding_map_slice(edges, [3, 5], tangled)));
        check(24, &|x| {
            flat(grid(x).sliding_map(edges, |[[_, n, _], [w, c, _], [_, _, _]]| n * x.at(3) + w * c * x.at(4)))
        });
    }
    check_everywhere(9, &|x| x.sliding_map(Boundary::Clamp, |[l, c, r]| l * c - r));
    for boundary in [Boundary::Periodic, Boundary::Clamp, Boundary::Mirror] {
        check(2, &|x| x.sliding_map(boundary, |[a, b, c, d, e, f, g]| a + b * c - d * e + f * g));
        check(3, &|x| x.sliding_map(boundary, |[a, b, c, d, e]| a + 2.0 * b + 4.0 * c + 8.0 * d + 16.0 * e));
    }
    check(9, &|x| {
        x.sliding_map(Boundary::Function(&|[i]| x.at(i.abs().cast::<usize>() % 4) * 2.0), |[l, c, r]| l * c - r)
    });
    check(48, &|x| {
        type Cell = (Val<f64>, Val<usize>);
        let volume = zip(x, keys(x, 48, 5)).reshape([3, 4, 4]);
        flat(volume.sliding_map(Boundary::Mirror, |w: [[[Cell; 3]; 3]; 3]| {
            w[0][1][2].0 * w[1][1][1].1.cast::<f64>() + w[2][0][1].0
        }))
    });
    check(81, &|x| flat(foldwork::stencil::convolve(&x.reshape([9, 9]), Boundary::Clamp, &signed(5, 49), [7, 7])));
}

#[test]
fn products() {
    check_everywhere(24, &|x| flat(x.reshape([2, 3, 4]).matmul(x.exp().slice(..16).reshape([2, 4, 2]))));
    check(24, &|x| x.reshape([6, 4]).matvec(x.slice(..4).exp()));
    check(24, &|x| flat(x.reshape([4, 6]).contract(x.exp().reshape([6, 4]), 9.0, |best, a, b| best.min(a + b))));
    let stacks = |x: &Array<f64>| (x.reshape([2, 3, 4]), x.exp().slice(..16).reshape([2, 4, 2]));
    check_everywhere(24, &|x| flat(stacks(x).0.contract(stacks(x).1, 0.5, |sum, a, b| sum + (a - b).powi(2).sqrt())));
    check_everywhere(24, &|x| flat(stacks(x).0.contract(stacks(x).1, 2.5, |best, a, b| (a * b).max(best))));
    check(24, &|x| flat(stacks(x).0.contract(stacks(x).1, 0.5, |sum, a, b| (sum * a + b).sin())));
    check(24, &|x| flat(stacks(x).0.contract(stacks(x).1, 0.5, |sum, a, b| sum - a * b * x.at(2))));
    check(24, &|x| {
        let pairs = pairs(x).reshape([3, 4]);
        flat(pairs.contract(pairs.transpose(), 0.0, |sum, (a, b), (c, d)| (a * d).mul_add(b - c, sum)))
    });
    check(24, &|x| flat::<_, 2>(x.reshape([2, 3, 4]).tensordot([0, 2], x.sin().reshape([4, 2, 3]), [1, 0])));
}

#[test]
fn transforms_tables_and_sparse_products() {
    let parts = |z: Array<Complex<f64>>| z.map(|z| [z.re, z.im]).flatten();
    check(24, &|x| parts(fft(&x.chunks().map(|[re, im]| ComplexVal::new(re, im)), ..)));
    check(17, &|x| irfft(&rfft(x, ..).map(|z| z * z), .., 17));
    for (count, table) in
        [2, 3, 4, 9].into_iter().flat_map(|count| [Table::linear, Table::cubic].map(|table| (count, table)))
    {
        let (dev, xs) =
            (device::cpu(), Vec::from_iter((0..count).map(|k| f64::from(k * k + k) / f64::from(count * count))));
        let through = |x: &Array<f64>| {
            let table = table(x.device(), &xs, &xs).unwrap().with_values(&x.slice(..xs.len()).exp()).unwrap();
            x.map(|x| table.at(x - 0.3))
        };
        check(9, &through);
        let x = dev.array(&numbers(1, 9)).unwrap();
        let fitted = table(&dev, &xs, &x.slice(..xs.len()).exp().to_vec().unwrap()).unwrap();
        assert_close(&through(&x).to_vec().unwrap(), &x.map(|x| fitted.at(x - 0.3)).to_vec().unwrap(), 1e-14);
    }
    let entries =
        (0..4).flat_map(|row| (0..[3, 0, 40, 300][row]).map(move |k| (row, (row + k * 7) % 310, 1.0 + k as f64)));
    let matrix = Csr::from_triplets([4, 310], entries).unwrap();
    let by_values = |values: &Array<f64>| matrix.pattern(values.device()).unwrap().with_values(values).unwrap();
    check(343, &|x| &by_values(&x.sin()) * x.slice(..310).exp());
    let (dev, values) = (device::cpu(), Vec::from_iter(matrix.triplets().map(|entry| entry.2)));
    let products = [by_values(&dev.array(&values).unwrap()), matrix.upload(&dev).unwrap()];
    let [got, want] = products.map(|matrix| (&matrix * dev.array(&signed(1, 310)).unwrap()).to_vec().unwrap());
    assert_same(&got, &want);
}
