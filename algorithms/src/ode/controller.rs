//! PI step-size control: `h' = s h err^(-α) err_prev^β`, with `β = 0.4/k` and `α = 1/k - 0.75β` for order `k`.
//!
//! A step size needs few digits, so the powers are taken through rough `f32` logarithms. They are made of exact
//! operations, so every device still takes the same steps.

use std::f32::consts::LN_2;

use foldwork::{Float, Val, lit, select};

use super::Solver;
use super::interval::{Interval, feasible};

/// The natural logarithm of the safety factor `s`, which is 0.9.
const LN_SAFETY: f32 = -0.105_360_515;
/// The fourth roots of 1/5 and 10, the least and the greatest factor by which a step changes.
const ROOT_OF_GROWTH: [f32; 2] = [0.668_740_3, 1.778_279_4];
/// `err_prev` is at least 1e-4, and starts there. This is the base-2 logarithm of its square.
const LEAST_MEMORY: f32 = -26.575_424;

/// What the controller remembers: the base-2 logarithm of the square of `err_prev`.
pub(super) type Memory = Val<f32>;

pub(super) fn first_memory() -> Memory {
    lit(LEAST_MEMORY)
}

/// The memory of a run whose step has settled, where the error is about 0.17.
pub(super) fn settled_memory() -> Memory {
    lit(-5.0)
}

pub(super) struct Verdict {
    pub accept: Val<bool>,
    /// The next step over this one.
    pub growth: Val<f32>,
    pub memory: Memory,
}

/// Judges a step by the square of its error norm. A NaN counts as a huge error.
pub(super) fn judge(order: u32, mean_square: Val<f32>, memory: Memory) -> Verdict {
    let beta = 0.4 / order as f32;
    let alpha = 1.0 / order as f32 - 0.75 * beta;
    // Turns the base-2 logarithm of a square into the natural logarithm of a fourth root.
    let unit = LN_2 / 8.0;

    let accept = mean_square.le(lit(1.0));
    let log_error = rough_log2(mean_square.min(lit(f32::MAX)));
    let integral = log_error.mul_add(lit(-alpha * unit), lit(LN_SAFETY / 4.0));
    let log_root: Val<f32> = select(accept, memory.mul_add(lit(beta * unit), integral), integral);
    let root = rough_exp(log_root).max(lit(ROOT_OF_GROWTH[0])).min(lit(ROOT_OF_GROWTH[1]));
    let square = root * root;
    Verdict { accept, growth: square * square, memory: select(accept, log_error.max(lit(LEAST_MEMORY)), memory) }
}

impl<T: Float> Solver<T> {
    /// The signed step that opens the span, for a wish of this `length`.
    pub(super) fn opening_step(&self, length: Val<T>, t0: Val<T>, t1: Val<T>) -> Val<T> {
        let length = self.min_step.map_or(length, |shortest| length.max(shortest));
        if self.fixed_step.is_some() { length.copysign(t1 - t0) } else { self.bounded(feasible(length, t0, t1)) }
    }

    /// The signed step to try after one of `h` went `over` an interval, and whether the run must end for want of a
    /// shorter one.
    pub(super) fn next_step(&self, h: Val<T>, over: Interval<T>, verdict: &Verdict) -> (Val<T>, Val<bool>) {
        let scaled = select::<Val<T>>(over.is_last, over.length, h) * verdict.growth.cast::<T>();
        // A step that was cut short and succeeded says nothing against the length that it would have had.
        let next = self.bounded(select(over.is_last & verdict.accept, h, scaled));
        self.min_step.map_or((next, lit(false)), |shortest| {
            (next.abs().max(shortest).copysign(next), !verdict.accept & h.abs().min(over.length.abs()).le(shortest))
        })
    }

    fn bounded(&self, h: Val<T>) -> Val<T> {
        self.max_step.map_or(h, |longest| h.clamp(-longest, longest))
    }
}

/// Within 0.008 for a positive, normal `x`. The bits of a float, read as a number, are its logarithm with the
/// fraction `f` in place of `log2(1 + f)`, and a parabola makes up the difference.
fn rough_log2(x: Val<f32>) -> Val<f32> {
    let bits = x.to_bits();
    let fraction = Val::<f32>::from_bits((bits & lit(0x007f_ffff)) | lit(1f32.to_bits())) - lit(1.0);
    let linear = bits.cast::<i32>().cast::<f32>().mul_add(lit(1.0 / (1 << 23) as f32), lit(-127.0));
    fraction.mul_add(-fraction, fraction).mul_add(lit(0.3466), linear)
}

/// The cubic Taylor polynomial. It rises everywhere, and is within 0.3% between the logarithms of the growth's roots.
fn rough_exp(x: Val<f32>) -> Val<f32> {
    x.mul_add(lit(1.0 / 6.0), lit(0.5)).mul_add(x, lit(1.0)).mul_add(x, lit(1.0))
}
