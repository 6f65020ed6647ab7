//! Fourier transforms, against `rustfft`.

use std::ops::Range;

use foldwork::ErrorKind::InvalidArgument;
use foldwork::fft::*;
use foldwork::prelude::*;
use foldwork::{Float, Result, device};
use rustfft::FftPlanner;

use crate::support::*;

type C = Complex<f64>;

fn reference<const R: usize>(mut data: Vec<C>, shape: [usize; R], axes: Range<usize>) -> Vec<C> {
    for axis in axes {
        let (plan, stride) =
            (FftPlanner::new().plan_fft_forward(shape[axis]), shape[axis + 1..].iter().product::<usize>());
        for start in (0..data.len()).filter(|start| start / stride % shape[axis] == 0) {
            let mut line: Vec<C> = (0..shape[axis]).map(|k| data[start + k * stride]).collect();
            plan.process(&mut line);
            line.into_iter().enumerate().for_each(|(k, z)| data[start + k * stride] = z);
        }
    }
    data
}

fn widened<T: Float + Into<f64>>(data: &[Complex<T>]) -> Vec<C> {
    data.iter().map(|z| C::new(z.re.into(), z.im.into())).collect()
}

/// Asserts that the relative error in the Euclidean norm is at most six times the epsilon of `T`.
#[track_caller]
fn assert_close<T: Float + Into<f64>>(got: &[Complex<T>], want: &[C], what: impl std::fmt::Debug) {
    let epsilon = if size_of::<T>() == 4 { f32::EPSILON.into() } else { f64::EPSILON };
    let error: f64 = widened(got).iter().zip(want).map(|(got, want)| (got - want).norm_sqr()).sum();
    let error = (error / want.iter().map(C::norm_sqr).sum::<f64>()).sqrt() / epsilon;
    assert!(got.len() == want.len() && error <= 6.0, "{what:?} is off by {error} epsilons");
}

/// Checks all four transforms, and returns what the forward ones give.
fn check<T: Float + Into<f64>, const R: usize>(
    dev: &Device,
    shape: [usize; R],
    axes: Range<usize>,
) -> Result<Vec<Complex<T>>> {
    let (host, last) = (ordinary::<Complex<T>>(1, shape.iter().product()), axes.end - 1);
    let x = dev.array(&host)?.reshape(shape);
    let spectrum = fft(&x, axes.clone());
    assert_close(&spectrum.to_vec()?, &reference(widened(&host), shape, axes.clone()), ("fft", shape));
    assert_close(&ifft(&spectrum, axes.clone()).to_vec()?, &widened(&host), ("ifft", shape));

    let reals: Vec<C> = host.iter().map(|z| C::from(z.re.into())).collect();
    let whole = indices(shape).zip(reference(reals.clone(), shape, axes.clone()));
    let half = rfft(&x.map(|z| z.re), axes.clone());
    let want: Vec<C> = whole.filter(|(index, _)| index[last] <= shape[last] / 2).map(|(_, z)| z).collect();
    assert_close(&half.to_vec()?, &want, ("rfft", shape));
    let back = irfft(&half, axes, shape[last]).to_vec()?;
    assert_close(
        &back.into_iter().map(|re| Complex::new(re, T::of(0.0))).collect::<Vec<_>>(),
        &reals,
        ("irfft", shape),
    );
    Ok([spectrum.to_vec()?, half.to_vec()?].concat())
}

#[test]
fn every_length_matches_rustfft() {
    on(&device::cpu(), |dev| {
        (1..=66).chain([121, 169, 210, 625, 1000, 1009, 1024, 4097, 30030, 1 << 16]).try_for_each(|n| {
            check::<f32, 2>(dev, [2, n], 1..2).and_then(|_| check::<f64, 1>(dev, [n], 0..1)).map(drop)
        })
    });
}

#[test]
fn every_run_of_axes_matches_rustfft() {
    on(&device::cpu(), |dev| {
        let runs = || (0..3).flat_map(|start| (start + 1..=3).map(move |end| start..end));
        let shapes = [[4, 6, 64], [34, 1, 5], [3, 40, 17]];
        shapes.into_iter().try_for_each(|shape| runs().try_for_each(|axes| check::<f64, 3>(dev, shape, axes).map(drop)))
    });
}

#[test]
fn a_transform_has_the_same_bits_everywhere_and_fuses() {
    let transform = |dev: &Device| {
        let x = dev.array(&ordinary::<Complex<f32>>(1, 67 * 96))?.reshape([67, 96]);
        let power = fft(&x.map(|z| z * 2.0f32), 1..).map(|z| z.norm_sqr());
        assert_eq!(passes(dev, || power.eval())?, if dev.kind() == foldwork::DeviceKind::Cpu { 2 } else { 1 });
        power.to_vec()
    };
    let want = transform(&own_cpu()).unwrap();
    each_device(|dev| transform(dev).map(|found| assert_same(&found, &want)));
}

#[test]
#[ignore = "slow to compile"]
fn every_kind_of_pass_has_the_same_bits_on_a_gpu() {
    let all = |dev: &Device| -> Result<_> {
        let single = [check::<f32, 2>(dev, [65, 1024], 1..2)?, check::<f32, 3>(dev, [5, 17, 50], 0..3)?];
        Ok((single.concat(), check::<f64, 1>(dev, [16 * 1001], 0..1)?))
    };
    let want = all(&device::cpu()).unwrap();
    for dev in devices().iter().filter(|dev| dev.is_gpu()) {
        let found = all(dev).unwrap();
        assert_same(&found.0, &want.0);
        assert_same(&found.1, &want.1);
    }
}

#[test]
fn a_prepared_transform_computes_its_chirp_once() {
    on(&own_cpu(), |dev| {
        let x = dev.array(&ordinary::<Complex<f64>>(1, 101))?;
        let plan = x.prepare(|x| fft(x, ..));
        assert_same(&plan.apply(&x).to_vec()?, &fft(&x, ..).to_vec()?);
        assert!(passes(dev, || plan.apply(&x).eval())? + 2 <= passes(dev, || fft(&x, ..).eval())?);
        Ok(())
    });
}

#[test]
fn bad_axes_and_lengths_are_errors() {
    let x = device::cpu().full([0, 4], Complex::new(1.0, 0.0));
    assert_eq!(irfft(&rfft(&x.map(|z| z.re), 1..), 1.., 4).eval().unwrap().shape(), [0, 4]);
    assert_fails_here(fft(&x, 1..3).to_vec(), InvalidArgument, "not 1..3");
    assert_fails_here(ifft(&x, 2..).to_vec(), InvalidArgument, "not 2..2");
    assert_fails_here(fft(&x, ..).to_vec(), InvalidArgument, "lengths [0, 4]");
    assert_fails_here(irfft(&x, 1.., 8).to_vec(), InvalidArgument, "4 frequencies");
}

#[test]
fn an_inverse_neither_overflows_nor_underflows_on_its_way() -> foldwork::Result<()> {
    let dev = foldwork::device::cpu();
    for (n, height) in [64, 60, 17].into_iter().flat_map(|n| [(n, 5e37f32), (n, 1e-37)]) {
        // A flat spectrum is that of an impulse of the same height.
        let flat = |len: usize| dev.full(len, Complex::new(height, 0.0));
        for found in [ifft(&flat(n), ..).map(|z| z.re), irfft(&flat(n / 2 + 1), .., n)] {
            let found = found.to_vec()?;
            let is_right = |k: usize| (found[k] / height - f32::from(k == 0)).abs() < 1e-5;
            assert!((0..n).all(is_right), "{found:?}");
        }
    }
    Ok(())
}
