//! `sliding_map` and its boundaries.

use foldwork::ErrorKind::InvalidArgument;
use foldwork::Result;
use foldwork::prelude::*;

use crate::support::*;

fn outside<const R: usize>(index: [Val<i64>; R]) -> Val<u32> {
    index.into_iter().fold(lit(0i64), |sum, i| sum * 100 + i).cast()
}

/// What plain Rust sees at `index`, which may lie outside.
fn cell<const R: usize>(xs: &[u32], shape: [usize; R], rules: [Boundary<u32, R>; R], mut index: [i64; R]) -> u32 {
    for axis in 0..R {
        let (i, len) = (&mut index[axis], shape[axis] as i64);
        match rules[axis] {
            Boundary::Periodic => *i = i.rem_euclid(len),
            Boundary::Clamp => *i = (*i).clamp(0, len - 1),
            Boundary::Mirror if len == 1 => *i = 0,
            Boundary::Mirror => (0..9).for_each(|_| *i = (len - 1) - ((len - 1) - i.abs()).abs()),
            _ => {}
        }
    }
    match (0..R).rfind(|&axis| !(0..shape[axis] as i64).contains(&index[axis])).map(|axis| (rules[axis], index[axis])) {
        None => xs[flat(index.map(|i| i as usize), shape)],
        Some((Boundary::Constant(value), _)) => value,
        Some((Boundary::Ends(before, after), i)) => [after, before][usize::from(i < 0)],
        Some(_) => index.into_iter().fold(0, |sum, i| sum * 100 + i) as u32,
    }
}

/// Hashes each window with the index of its centre.
fn check<const R: usize>(
    dev: &Device,
    shape: [usize; R],
    window: [usize; R],
    rules: [Boundary<u32, R>; R],
) -> Result<()> {
    let trim: [usize; R] = std::array::from_fn(|k| if matches!(rules[k], Boundary::Valid) { window[k] / 2 } else { 0 });
    let (full, xs) = (std::array::from_fn(|k| shape[k] + 2 * trim[k]), ordinary::<u32>(1, 400_000));
    let a = dev.array(&xs[..full.iter().product()])?.reshape(full);
    let got = a.sliding_map_slice(rules, window, |centre, cells| {
        centre.map(Val::cast::<u32>).iter().chain(cells).fold(lit(0u32), |sum, &x| sum * lit(31) + x)
    });
    let plain = |at: [usize; R]| {
        let centre: [usize; R] = std::array::from_fn(|k| at[k] + trim[k]);
        let moved = |offset: [usize; R]| std::array::from_fn(|k| (centre[k] + offset[k]) as i64 - window[k] as i64 / 2);
        let cells = indices(window).map(|offset| cell(&xs, full, rules, moved(offset)));
        centre.map(|i| i as u32).into_iter().chain(cells).fold(0u32, |sum, x| sum.wrapping_mul(31).wrapping_add(x))
    };
    assert_eq!(got.shape(), shape);
    assert_same(&got.to_vec()?, &indices(shape).map(plain).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn one_axis_has_every_boundary() {
    use Boundary::*;
    property(12, lengths(12), |dev, len| {
        let rules = [Periodic, Constant(7), Ends(8, 9), Clamp, Mirror, Function(&outside), Valid];
        rules.into_iter().try_for_each(|rule| check(dev, [len + 1], [7], [rule]))
    });
}

#[test]
fn two_axes_have_a_boundary_each() {
    use Boundary::*;
    property_with_low_limits(10, (1..40usize, 1..30usize, 1..5usize), |dev, (rows, width, factor)| {
        let shape = [rows, width * factor];
        check(dev, shape, [3, 3], [Periodic, Periodic])?;
        check(dev, shape, [5, 3], [Valid, Mirror])?;
        check(dev, shape, [3, 5], [Function(&outside), Ends(1, 2)])?;
        check(dev, shape, [1, 3], [Clamp, Valid])
    });
}

#[test]
fn three_axes_have_a_boundary_each() {
    use Boundary::*;
    property(10, (1..7usize, 1..14usize, 1..9usize, 3..5usize), |dev, (planes, rows, width, factor)| {
        check(dev, [planes, rows, width * factor], [3, 3, 3], [Constant(4), Periodic, Function(&outside)])?;
        check(dev, [planes, rows, width * factor], [3, 1, 1], [Valid, Clamp, Clamp])
    });
}

#[test]
fn a_large_grid_spans_many_tasks() {
    each_device(|dev| check(dev, [301, 1028], [3, 3], [Boundary::Periodic; 2]));
}

#[test]
fn windows_may_be_wider_than_the_data() {
    each_device(|dev| {
        let sums =
            |xs: &[i32]| dev.array(xs)?.sliding_map(Boundary::Periodic, |[a, b, c, d, e]| a + b + c + d + e).to_vec();
        assert_eq!((sums(&[1, 2])?, sums(&[])?), (vec![7, 8], vec![]));
        Ok(())
    });
}

#[test]
fn edge_cells_may_have_a_closure_of_their_own() {
    each_device(|dev| {
        let (shape, rules) = ([20, 24], [Boundary::Valid, Boundary::Periodic]);
        let grid = dev.indices(shape).map(|[i, j]| (i.cast::<f64>(), j.gt(3))).eval()?;
        let got = grid.sliding_map_else(
            rules,
            |[[_, n, _], [w, _, _], _]| (n.0, w.1),
            |[i, _], (x, flag)| (x + i.cast::<f64>(), !flag),
        );
        let plain = |[i, j]: [usize; 2]| {
            if i % 19 == 0 { (2.0 * i as f64, j <= 3) } else { (i as f64 - 1.0, (j + 23) % 24 > 3) }
        };
        assert_same(&got.to_vec()?, &indices(shape).map(plain).collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn cheap_maps_and_other_windows_share_the_pass() {
    each_device(|dev| {
        let (xs, n) = (ordinary::<f32>(1, 40 * 40), 40);
        let a = dev.array(&xs)?.reshape([n, n]);
        let across =
            (2.0 * &a).sliding_map_indexed(Boundary::Clamp, |[_, j], [[w, _, _, _, e]]| e - w + j.cast::<f32>());
        let down = a.sliding_map(Boundary::Clamp, |[[n], _, [s]]| s - n);
        let got = across * down + &a;
        assert_eq!(passes(dev, || got.eval())?, 1);
        let at = |i: usize, j: usize| xs[i.min(n - 1) * n + j.min(n - 1)];
        let plain = |[i, j]: [usize; 2]| {
            (2.0 * at(i, j + 2) - 2.0 * at(i, j.saturating_sub(2)) + j as f32)
                * (at(i + 1, j) - at(i.saturating_sub(1), j))
                + at(i, j)
        };
        assert_same(&got.to_vec()?, &indices([n, n]).map(plain).collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn a_costly_map_is_computed_once_and_a_fold_follows_in_the_same_pass() {
    each_device(|dev| {
        let a = dev.array(&ordinary::<f32>(1, 900))?.reshape([30, 30]);
        let total = |a: Array<f32, 2>| {
            a.sliding_map(Boundary::Mirror, |rows: [[_; 3]; 3]| rows.concat().into_iter().reduce(add).unwrap()).sum()
        };
        let got = total(a.map(costly));
        assert_eq!(passes(dev, || got.get())?, 2);
        assert_eq!(got.get()?, total(a.map(costly).eval()?).get()?);
        Ok(())
    });
}

#[test]
fn a_long_time_loop_has_flat_memory_and_one_kernel() {
    let step = |u: &Array<u32>| u.sliding_map(Boundary::Periodic, |[l, c, r]| l + 2 * c + r * 5);
    let start = ordinary::<u32>(1, 64);
    let plain = |u: Vec<u32>, _| {
        (0..64)
            .map(|i| u[(i + 63) % 64].wrapping_add(u[i] << 1).wrapping_add(u[(i + 1) % 64].wrapping_mul(5)))
            .collect()
    };
    let want = (0..10_000).fold(start.clone(), plain);
    each_device(|dev| {
        let lazy = (0..10_000).fold(dev.array(&start)?, |u, _| step(&u));
        assert_eq!(lazy.to_vec()?, want);
        drop(lazy);
        assert_eq!((0..10_000).try_fold(dev.array(&start)?, |u, _| step(&u).eval())?.to_vec()?, want);
        let stats = dev.stats();
        assert!(stats.launches == 20_000 && stats.compiles == 1 && stats.peak_bytes_in_use <= 3 * 256, "{stats:?}");
        Ok(())
    });
}

#[test]
fn a_bad_window_is_an_error() {
    on(&foldwork::device::cpu(), |dev| {
        let (a, clamp) = (dev.range(2), Boundary::Clamp);
        assert_fails_here(a.sliding_map(clamp, |[l, r]| l + r).to_vec(), InvalidArgument, "must be odd");
        assert_fails_here(a.sliding_map(Boundary::Valid, |[l, _, r]| l + r).to_vec(), InvalidArgument, "must fit");
        assert_fails_here(a.sliding_map_slice(clamp, 9999, |_, x| x[0]).to_vec(), InvalidArgument, "at most 4096");
        let deep = a.reshape([1, 1, 1, 2]).sliding_map_slice(Boundary::Clamp, [1; 4], |_, cells| cells[0]);
        assert_fails(deep.to_vec(), InvalidArgument, "three axes");
        Ok(())
    });
}
