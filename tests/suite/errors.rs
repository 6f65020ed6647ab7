//! Bad input gives an error that names the cause and the line, and the device stays usable.

use foldwork::ErrorKind::*;
use foldwork::prelude::*;

use crate::support::{assert_fails, assert_fails_here, each_device, imitation, on};

#[test]
fn shapes_must_agree() {
    each_device(|dev| {
        let (a, b) = (dev.array(&[1.0, 2.0, 3.0])?, dev.array(&[1.0, 2.0])?);
        assert_fails_here(zip(&a, &b).map(|(x, y)| x * y).sum().get(), ShapeMismatch, "[3] and [2]");
        assert_fails_here((&a + &b).to_vec(), ShapeMismatch, "[3] and [2]");
        assert_fails_here(a.dot(&b).get(), ShapeMismatch, "[3] and [2]");
        assert_fails_here((a.reshape([1, 3]) * a.reshape([3, 1])).eval(), ShapeMismatch, "[1, 3] and [3, 1]");
        assert_fails_here(a.reshape([2, 2]).to_vec(), ShapeMismatch, "[2, 2]");
        assert_fails_here(dev.full([1 << 40, 1 << 40], 0u8).to_vec(), InvalidArgument, "more elements");
        assert_eq!(a.sum().get()?, 6.0);
        Ok(())
    });
}

#[test]
fn devices_must_agree() {
    let other = imitation(|description| description.name = "other".into());
    each_device(|dev| {
        let (a, b) = (dev.array(&[1])?, other.array(&[2])?);
        assert_fails_here((&a + &b).to_vec(), MixedDevices, "other");
        assert_fails_here(a.map(|x| x + b.at(0)).to_vec(), MixedDevices, dev.name());
        assert_fails(eval((&a, &b)), MixedDevices, "two devices");
        Ok(())
    });
}

#[test]
fn an_index_out_of_bounds_is_an_error() {
    each_device(|dev| {
        let (a, empty) = (dev.array(&[1, 2, 3, 4, 5, 6])?, dev.array::<i32>(&[])?);
        let (few, grid) = (dev.range(4), a.reshape([2, 3]));
        assert_fails_here(few.map(|i| a.at(i * 2)).to_vec(), IndexOutOfBounds, "length of 6");
        assert_fails_here(few.map(|i| a.at(i - 1)).sum().get(), IndexOutOfBounds, "length of 6");
        assert_fails_here(few.map(|i| empty.at(i)).to_vec(), IndexOutOfBounds, "length of 0");
        assert_fails_here(few.map(|i| grid.at([val(0), i])).to_vec(), IndexOutOfBounds, "length of 3");
        assert_fails_here(few.map(|i| val([1, 2]).at(i)).to_vec(), IndexOutOfBounds, "length of 2");
        // An array that is computed in place has bounds too, even if it never looks at the index.
        assert_fails_here(few.map(|i| few.at(i + 1)).to_vec(), IndexOutOfBounds, "length of 4");
        assert_fails_here(few.map(|i| dev.full(2, 7).at(i)).to_vec(), IndexOutOfBounds, "length of 2");
        assert_eq!(dev.range(3).map(|i| a.at(i * 2)).to_vec()?, [1, 3, 5]);
        Ok(())
    });
}

#[test]
fn integer_division_by_zero_is_an_error_unless_guarded() {
    each_device(|dev| {
        let (a, b) = (dev.array(&[6, 7])?, dev.array(&[3, 0])?);
        assert_fails_here((&a / &b).to_vec(), DivisionByZero, "division by zero");
        assert_fails_here((&a % 0).to_vec(), DivisionByZero, "division by zero");
        assert_fails_here(a.map(|x| x / lit(0)).to_vec(), DivisionByZero, "division by zero");
        assert_fails_here(b.map(|y| select::<Val<i32>>(y.ne(0), 6 / y, 0)).to_vec(), DivisionByZero, "`cond`");
        assert_eq!(zip(&a, &b).map(|(x, y)| cond(y.ne(0), || x / y, || -1)).to_vec()?, [2, -1]);
        Ok(())
    });
}

#[test]
fn a_cached_plan_blames_the_current_line() {
    each_device(|dev| {
        let zero = dev.array(&[0])?;
        assert_fails_here(zero.map(|x| 1 / x).to_vec(), DivisionByZero, "zero");
        assert_fails_here(zero.map(|x| 1 / x).to_vec(), DivisionByZero, "zero");
        assert_eq!(dev.stats().compiles, 1);
        Ok(())
    });
}

#[test]
fn a_fault_is_never_forgotten_and_never_spreads() {
    each_device(|dev| {
        let (a, b) = (dev.array(&[6, 7])?, dev.array(&[3, 0])?);
        let (failed, deferred) = (&a / &b, (&a / &b).store()?);
        for _ in 0..2 {
            assert_fails(failed.to_vec(), DivisionByZero, "zero");
            assert_eq!((&b / &a).to_vec()?, [0, 0]);
            assert_fails((&deferred + 1).store()?.to_vec(), DivisionByZero, "zero");
        }
        Ok(())
    });
}

#[test]
fn f64_on_a_device_without_it_is_an_error() {
    on(&imitation(|description| description.has_f64 = false), |dev| {
        assert_fails_here(dev.array(&[(1, 1f64)]), Unsupported, "no f64");
        assert_fails_here(dev.range(3).map(|i| i.cast::<f64>().cast::<f32>()).to_vec(), Unsupported, "no f64");
        let solver = Solver::<f32>::new(Method::Tsit5);
        let ends = dev.linspace(1f32, 2.0, 2).map(|k| solver.solve(1.0, 0.0, 1.0, |_t, y| -k * y).y.powf(k).sin());
        assert!((ends.variance().get()? - 0.0291).abs() < 1e-4);
        Ok(())
    });
}

#[test]
fn a_buffer_may_have_the_largest_size_and_no_more() {
    on(&imitation(|description| description.largest_buffer = 100_001), |dev| {
        assert_eq!(dev.full(100_001, 1u8).to_vec()?, vec![1; 100_001]);
        assert_fails_here(dev.full(100_002, 1u8).eval(), OutOfMemory, "its largest buffer is 100001 bytes");
        Ok(())
    });
}

#[test]
fn running_out_of_memory_is_an_error() {
    each_device(|dev| {
        let kept = dev.array(&[1, 2, 3])?;
        assert_fails_here(dev.range(1 << 45).eval(), OutOfMemory, "out of memory");
        assert_fails_here(dev.range(isize::MAX as usize).to_vec(), OutOfMemory, "out of memory");
        assert_eq!((kept * 2).to_vec()?, [2, 4, 6]);
        Ok(())
    });
}
