//! Everyday array work, beyond what is held to NumPy: accuracy, errors, fusion and gradients.

use foldwork::prelude::*;
use foldwork::{ErrorKind, Result};

use crate::support::{
    assert_fails, assert_fails_here, assert_same, awkward, each_quick_device, indices, ordinary, own_cpu, passes,
};

#[test]
fn a_reduction_along_an_axis_has_the_bits_of_its_line() -> Result<()> {
    let (dev, shape) = (own_cpu(), [3, 37, 5]);
    let offset = Vec::from_iter(ordinary::<f32>(1, 555).into_iter().map(|x| x + 1e6));
    for (cells, axis) in [offset, awkward::<f32>(2, 555)].iter().flat_map(|cells| (0..3).map(move |axis| (cells, axis)))
    {
        let x = dev.array(cells)?.reshape(shape);
        let others = Vec::from_iter((0..3).filter(|&k| k != axis));
        let line = |[i, j]: [usize; 2]| x.index_axis(others[1], j).index_axis(others[0], i);
        let lines = Vec::from_iter(indices([shape[others[0]], shape[others[1]]]).map(line));
        macro_rules! compare {
            ($($along:ident $whole:ident $(($arg:expr))?,)*) => {$(
                let want = lines.iter().map(|line| line.$whole($($arg)?).get()).collect::<Result<Vec<_>>>()?;
                assert_same(&x.$along(axis $(, $arg)?).to_vec()?, &want);
            )*};
        }
        compare!(sum_axis sum, mean_axis mean, variance_axis variance, min_axis min, max_axis max, norm_axis norm,);
        compare!(argmin_axis argmin, argmax_axis argmax, median_axis median,);
        compare!(min_axis_by_key min_by_key(Val::abs), max_axis_by_key max_by_key(Val::abs),);
    }
    Ok(())
}

#[test]
fn quantiles_of_long_lines_and_of_extreme_numbers() {
    each_quick_device(|dev| {
        let shuffled = dev.range(2 * 40_001).map(|k| (k * 7919 % 40_001).cast::<i32>() - 20_000).reshape([2, 40_001]);
        let want = [-20_000.0, -20_000.0, 0.0, 0.0, 19_999.5, 19_999.5];
        let found = shuffled.quantiles_axis(1, &[0.0, 0.5, 1.0 - 0.5 / 40_000.0]).to_vec()?;
        assert!(found.iter().zip(want).all(|(found, want)| (found - want).abs() < 1e-9), "{found:?}");
        let extreme = dev.array(&[f32::MAX, f32::MIN, f32::INFINITY, f32::INFINITY, f32::NEG_INFINITY])?;
        assert_eq!(
            extreme.quantiles(&[0.125, 0.25, 0.375, 0.5, 0.875]).to_vec()?,
            [-f32::INFINITY, f32::MIN, 0.0, f32::MAX, f32::INFINITY]
        );
        Ok(())
    });
}

#[test]
fn a_margin_holds_what_a_window_sees() -> Result<()> {
    let x = own_cpu().range(12).cast::<i64>().reshape([3, 4]);
    let beyond = |[y, x]: [Val<i64>; 2]| 100 * y + x;
    let kinds =
        [Boundary::Periodic, Boundary::Clamp, Boundary::Mirror, Boundary::Ends(-1, -2), Boundary::Function(&beyond)];
    let mixed = |_, cells: &[Val<i64>]| cells.iter().fold(lit(0), |sum: Val<i64>, &cell| sum * 31 + cell);
    for boundaries in indices([kinds.len(); 2]).map(|pair| pair.map(|k| kinds[k])) {
        let padded = x.pad(boundaries, [[4, 4], [2, 2]]).sliding_map_slice(Boundary::Valid, [9, 5], mixed);
        assert_eq!(padded.to_vec()?, x.sliding_map_slice(boundaries, [9, 5], mixed).to_vec()?, "{boundaries:?}");
    }
    Ok(())
}

#[test]
#[rustfmt::skip]
fn mistakes_name_their_line_and_their_remedy() {
    use ErrorKind::{IndexOutOfBounds, InvalidArgument, ShapeMismatch};
    let dev = own_cpu();
    let (x, column, row) = (dev.full([2, 3], 1.0), dev.full([2, 1], 1.0), dev.full([1, 3], 1.0));
    assert_fails_here((&column - &x).to_vec(), ShapeMismatch, "put the larger array on the left");
    assert_fails_here((&column * &row).to_vec(), ShapeMismatch, "only the right operand stretches");
    assert_fails_here((&x - x.sum_axis(1)).to_vec(), ShapeMismatch, "`reshape` the right one");
    assert_fails_here(zip(&x, &row).to_vec(), ShapeMismatch, "element by element");
    assert_fails_here(row.gt(0.0).select(&x, 0.0).to_vec(), ShapeMismatch, "element by element");
    assert_fails_here(x.variance_axis(2).to_vec(), InvalidArgument, "no axis 2");
    assert_fails_here(x.argmax_axis(2).to_vec(), InvalidArgument, "no axis 2");
    assert_fails_here(x.median_axis(2).to_vec(), InvalidArgument, "no axis 2");
    assert_fails_here(x.roll(2, 1).to_vec(), InvalidArgument, "no axis 2");
    assert_fails_here(x.diff(2).to_vec(), InvalidArgument, "no axis 2");
    assert_fails_here(x.compress(2, dev.full(2, true)).to_vec(), InvalidArgument, "no axis 2");
    assert_fails_here(stack(3, [&x, &x]).to_vec(), InvalidArgument, "no axis 3");
    assert_fails_here(stack(0, [&x, &row]).to_vec(), ShapeMismatch, "[1, 3]");
    assert_fails_here(x.slice((..0, ..)).max_axis(0).to_vec(), InvalidArgument, "empty axis 0");
    assert_fails_here(x.quantiles(&[0.5, 95.0]).to_vec(), InvalidArgument, "from 0 to 1, and one is 95");
    assert_fails_here(x.quantiles(&[f64::NAN]).to_vec(), InvalidArgument, "from 0 to 1");
    assert_fails_here(x.row(2).to_vec(), IndexOutOfBounds, "position 2");
    assert_fails_here(x.take(0, dev.range(3)).to_vec(), IndexOutOfBounds, "length of 2");
    assert_fails_here(x.compress(0, dev.full(3, true)).to_vec(), ShapeMismatch, "a mask of length 3");
    assert_fails_here(x.pad(Boundary::Valid, [[0, 0], [1, 0]]).to_vec(), InvalidArgument, "axis 1");
    assert_fails_here(x.pad(Boundary::Clamp, [[usize::MAX, 1], [0, 0]]).to_vec(), InvalidArgument, "more elements");
    let falling = dev.linspace(1.0, 0.0, 4);
    assert_fails_here(falling.searchsorted(&x).to_vec(), InvalidArgument, "`sort` it first");
    assert_fails_here(x.map(|x| falling.searchsorted(x)).to_vec(), InvalidArgument, "`sort` it first");
    assert_fails((&x - dev.full(3, 1.0).slice(..9)).to_vec(), IndexOutOfBounds, "0..9");
}

#[test]
fn a_table_is_standardised_in_two_passes() {
    each_quick_device(|dev| {
        let x = dev.array(&ordinary::<f32>(1, 9001 * 50))?.reshape([9001, 50]);
        let z = (&x - x.mean_axis(0)) / x.variance_axis(0).sqrt();
        assert_eq!(passes(dev, || z.eval())?, 2);
        assert_same(&x.variance_axis(0).to_vec()?, &x.to_device(&own_cpu())?.variance_axis(0).to_vec()?);
        assert!((z.variance_axis(0) - 1.0).abs().maximum(z.mean_axis(0).abs()).max().get()? < 1e-5);
        Ok(())
    });
}

#[test]
fn each_has_the_gradient_of_its_differences() -> Result<()> {
    type Table = Array<f64, 2>;
    let dev = own_cpu();
    let cells = Vec::from_iter((0..20).map(|k| f64::from(k * k + 1).sin()));
    let operations: [&dyn Fn(&Table) -> Table; 11] = [
        &|x| (x - x.mean_axis(0)) / x.variance_axis(0).sqrt(),
        &|x| x / x.norm_axis(1).reshape([4, 1]) * x.max_axis(0) - x.dot_axis(0, x),
        &|x| x.quantiles_axis(0, &[0.1, 0.5, 1.0]),
        &|x| x.quantiles_axis(1, &[0.3, 0.5]),
        &|x| x.gt(0.0).select(x.clamp(0.2, 0.8), x.row(1)).minimum(x.row(2) + 0.1),
        &|x| x.take(1, dev.array(&[4, 0, 4]).unwrap()),
        &|x| x.compress(0, x.column(0).gt(0.0)),
        &|x| stack(1, [x.row(3), x.min_axis(0), x.row(3)]),
        &|x| x.pad([Boundary::Mirror, Boundary::Constant(1.0)], [[5, 1], [1, 2]]),
        &|x| x.roll(1, 7).diff(0),
        &|x| x.sort_axis(1) * x.max_axis_by_key(0, Val::abs),
    ];
    for (number, operation) in operations.into_iter().enumerate() {
        let loss = |x: &Table| operation(x).enumerate().map(|(k, y)| (y + k.cast::<f64>()).sin()).sum();
        let at = |k: usize, step: f64| {
            dev.array(&cells).map(|x| x.enumerate().map(|(j, x)| x + j.eq(k).cast::<f64>() * step).reshape([4, 5]))
        };
        for (k, slope) in value_and_grad(loss, &at(0, 0.0)?).1.to_vec()?.into_iter().enumerate() {
            let want = (loss(&at(k, 1e-6)?) - loss(&at(k, -1e-6)?)).get()? / 2e-6;
            assert!((slope - want).abs() < 1e-7, "operation {number} by element {k}: {slope} {want}");
        }
    }
    Ok(())
}
