//! Random models that are long enough to be shared, cut into pieces, and differentiated by elimination.

use foldwork::extend::{Subroutine, sparse_jacobian};
use foldwork::prelude::*;
use foldwork::{Result, device, list};
use proptest::prelude::*;

use crate::support::{assert_same, cramped, cut_short, property_on};

type V = Val<f64>;
/// An operation, and where it finds its operands among the values so far.
type Line = (u8, usize, usize);

fn lines(count: std::ops::Range<usize>) -> impl Strategy<Value = Vec<Line>> {
    proptest::collection::vec((0..12u8, 0..1000usize, 0..1000usize), count)
}

/// As many results as `x` has numbers. Every line reaches one.
fn model(lines: &[Line], x: Vec<V>) -> Vec<V> {
    let (n, mut values) = (x.len(), x);
    for &(operation, first, second) in lines {
        let [a, b] = [values[first % values.len()], values[values.len() - 1 - second % n]];
        values.push(match operation {
            0 | 1 => (a + b) * lit(0.5),
            2 => (a * b).sin(),
            3 => a / b.mul_add(b, lit(1.0)),
            4 => a.max(b * lit(0.75)),
            5 => select(a.lt(lit(0.3)), b.cos(), a - b),
            6 => cond(b.gt(lit(0.1)), || b.sqrt(), || a.tanh()),
            7 => values[..n].iter().copied().sum::<V>() * lit(0.1),
            8 if first % 4 == 0 => Seq::<Val<u32>>::range(0, 3).fold(a, |sum: V, _| (sum * b).cos()),
            9 => b.abs(),
            _ => -a,
        });
    }
    (0..n).map(|k| values[n + k..].iter().step_by(n).copied().sum::<V>().sin()).collect()
}

fn points(dev: &Device, n: usize) -> Array<f64, 2> {
    dev.indices([5, n]).map(|[row, k]| (row * 31 + k * k + 1).cast::<f64>().sin()).store().unwrap()
}

#[test]
fn a_sparse_jacobian_is_the_full_one() {
    let taken = std::cell::Cell::new(0);
    property_on(vec![device::cpu()], 60, (2..24usize, lines(30..200)), |dev, (n, lines)| {
        let (points, f) = (points(dev, n), |x| model(&lines, x));
        let (errors, _) = dev.range(5).map_lists(n * n, |row| {
            let (x, mut own) = (points.list_at(row), vec![vec![lit(0.0); 2 * n + 200]; 2 * n + 200]);
            let full = list::jacobian(f, &x);
            let Some(columns) = sparse_jacobian(f, &x) else { return (vec![val(0.0); n * n], ()) };
            taken.set(taken.get() + 1);
            for (j, column) in columns.iter().enumerate() {
                column.iter().for_each(|&(i, entry)| own[i][j] = entry);
            }
            // The hubs are eliminated, each into all the others.
            for hub in (n..columns.len()).rev() {
                for (i, j) in (0..hub).flat_map(|i| (0..hub).map(move |j| (i, j))) {
                    own[i][j] = own[i][j] + own[i][hub] * own[hub][j];
                }
            }
            (
                (0..n * n)
                    .map(|k| (own[k / n][k % n] - full[k / n][k % n]) / (full[k / n][k % n].abs() + 1.0))
                    .collect(),
                (),
            )
        });
        assert!(errors.to_vec()?.iter().all(|error| error.abs() < 1e-11));
        Ok(())
    });
    assert!(taken.get() >= 50);
}

#[test]
fn shared_and_cut_code_has_the_bits_of_copies() {
    let devices = cramped().into_iter().chain(cut_short()).collect();
    property_on(devices, 2, (3..9usize, lines(450..500)), |dev, (n, lines)| {
        let run = |dev: &Device, shares: bool| -> Result<Vec<f64>> {
            let points = points(dev, n);
            let (found, _) = dev.range(5).map_lists(n, |row| {
                let x = points.list_at(row);
                let own = Subroutine::new(&x, |x| model(&lines, x));
                let f = |x: &Vec<V>| if shares { own.call(x) } else { own.inlined(x) };
                (Seq::<Val<usize>>::range(0, row).fold_list(&f(&x), |x, _| f(&f(&x))), ())
            });
            found.to_vec()
        };
        assert_same(&run(dev, true)?, &run(&device::cpu(), false)?);
        Ok(())
    });
}
