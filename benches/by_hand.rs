//! Dormand-Prince in plain Rust, with the stages written out. Its PI controller takes the same rough powers as Foldwork's.

use std::array::from_fn;
use std::f32::consts::LN_2;

use foldwork::Float;

/// Within 0.008.
fn rough_log2(x: f32) -> f32 {
    let fraction = f32::from_bits(x.to_bits() & 0x007f_ffff | 1f32.to_bits()) - 1.0;
    (fraction - fraction * fraction) * 0.3466 + (x.to_bits() as i32 as f32 / (1 << 23) as f32 - 127.0)
}

#[inline(always)]
fn sum<T: Float, const N: usize, const K: usize>(terms: [(f64, [T; N]); K], c: usize) -> T {
    terms[1..].iter().fold(T::of(terms[0].0) * terms[0].1[c], |sum, (weight, k)| sum + T::of(*weight) * k[c])
}

#[inline(always)]
fn stage<T: Float, const N: usize, const K: usize>(y: [T; N], h: T, terms: [(f64, [T; N]); K]) -> [T; N] {
    from_fn(|c| y[c] + h * sum(terms, c))
}

/// The state at the time `end`, from `y` at 0 and a first step of `h`, and the number of attempts.
pub fn dormand_prince<T: Float + Into<f64>, const N: usize>(
    mut y: [T; N],
    [end, mut h, tolerance]: [T; 3],
    slope: impl Fn([T; N]) -> [T; N],
) -> ([T; N], u32) {
    const LEAST_MEMORY: f32 = -26.575_424;
    let larger = |a: T, b: T| if a > b { a } else { b };
    let (mut t, mut k1, mut memory, mut attempts) = (T::of(0.0), slope(y), LEAST_MEMORY, 0);
    while t < end && attempts < 100_000 {
        let is_last = h >= end - t;
        if is_last {
            h = end - t;
        }
        let k2 = slope(stage(y, h, [(1. / 5., k1)]));
        let k3 = slope(stage(y, h, [(3. / 40., k1), (9. / 40., k2)]));
        let k4 = slope(stage(y, h, [(44. / 45., k1), (-56. / 15., k2), (32. / 9., k3)]));
        let row = [(19372. / 6561., k1), (-25360. / 2187., k2), (64448. / 6561., k3), (-212. / 729., k4)];
        let k5 = slope(stage(y, h, row));
        let row =
            [(9017. / 3168., k1), (-355. / 33., k2), (46732. / 5247., k3), (49. / 176., k4), (-5103. / 18656., k5)];
        let k6 = slope(stage(y, h, row));
        let row = [(35. / 384., k1), (500. / 1113., k3), (125. / 192., k4), (-2187. / 6784., k5), (11. / 84., k6)];
        let next = stage(y, h, row);
        let k7 = slope(next);
        let row = [
            (71. / 57600., k1),
            (-71. / 16695., k3),
            (71. / 1920., k4),
            (-17253. / 339200., k5),
            (22. / 525., k6),
            (-1. / 40., k7),
        ];
        let mut squares = T::of(0.0);
        for c in 0..N {
            let ratio = h * sum(row, c) / (tolerance + tolerance * larger(y[c].abs(), next[c].abs()));
            squares += ratio * ratio;
        }
        // The step grows by 0.9 err^-0.14 err_prev^0.08. These are logarithms of its fourth root.
        let mean_square = squares.into() as f32 * (1.0 / N as f32);
        let log_error = rough_log2(mean_square);
        let mut x = log_error * (-0.14 * LN_2 / 8.0) - 0.105_360_515 / 4.0;
        if mean_square <= 1.0 {
            x += memory * (0.08 * LN_2 / 8.0);
            (t, y, k1, memory) = (if is_last { end } else { t + h }, next, k7, log_error.max(LEAST_MEMORY));
        }
        let root = (((x * (1.0 / 6.0) + 0.5) * x + 1.0) * x + 1.0).clamp(0.668_740_3, 1.778_279_4);
        h *= T::of(f64::from((root * root) * (root * root)));
        attempts += 1;
    }
    (y, attempts)
}
