//! The transform of a few numbers inside a closure, unrolled.

use foldwork::{ComplexVal, Float, Val, lit};

use super::roots::{known_root, product, quarter_turn, root};
use crate::floats::constant;

type Values<T> = Vec<ComplexVal<T>>;

/// `z exp(-2πi k/n)`, for a `k` and an `n` that are baked.
fn turned<T: Float>(z: ComplexVal<T>, k: usize, n: usize) -> ComplexVal<T> {
    if (4 * k).is_multiple_of(n) {
        return (0..4 * k / n).fold(z, |z, _| quarter_turn(z));
    }
    let [re, im] = known_root(k, n).map(constant::<T>);
    product(z, ComplexVal::new(re, im))
}

/// The sum written out, for an odd length. Inputs `j` and `n - j` share their cosines and their sines.
fn direct<T: Float>(x: &[ComplexVal<T>]) -> Values<T> {
    let n = x.len();
    let pairs: Vec<_> = (1..=n / 2).map(|j| (x[j] + x[n - j], quarter_turn(x[n - j] - x[j]))).collect();
    let mut y = vec![pairs.iter().fold(x[0], |sum, pair| sum + pair.0); n];
    let onto = |sum: ComplexVal<T>, z: ComplexVal<T>, factor: Val<T>| {
        ComplexVal::new(z.re.mul_add(factor, sum.re), z.im.mul_add(factor, sum.im))
    };
    for k in 1..=n / 2 {
        let root = |j: usize| known_root((j + 1) * k % n, n).map(constant::<T>);
        let even = (0..n / 2).fold(x[0], |sum, j| onto(sum, pairs[j].0, root(j)[0]));
        let odd = (1..n / 2).fold(pairs[0].1 * root(0)[1], |sum, j| onto(sum, pairs[j].1, root(j)[1]));
        (y[k], y[n - k]) = (even + odd, even - odd);
    }
    y
}

/// The forward transform, by Cooley and Tukey's splitting down to primes.
pub fn transform<T: Float>(x: &[ComplexVal<T>]) -> Values<T> {
    let n = x.len();
    let Some(ways) = [4, 2, 3, 5].into_iter().find(|&ways| ways < n && n.is_multiple_of(ways)) else {
        return if n == 2 { vec![x[0] + x[1], x[0] - x[1]] } else { direct(x) };
    };
    let part = |first: usize| transform(&x[first..].iter().step_by(ways).copied().collect::<Values<T>>());
    let (parts, mut y): (Vec<_>, _) = ((0..ways).map(part).collect(), x.to_vec());
    for k in 0..n / ways {
        let column: Values<T> = (0..ways).map(|r| turned(parts[r][k], r * k, n)).collect();
        y[k..].iter_mut().step_by(n / ways).zip(transform(&column)).for_each(|(to, z)| *to = z);
    }
    y
}

/// For some limits, the fewest numbers that give each up to the limit, alone or as the sum or the difference of two.
const BASES: [(usize, &[usize]); 6] = [
    (2, &[1]),
    (6, &[2, 3]),
    (10, &[3, 4, 5]),
    (16, &[3, 6, 7, 8]),
    (24, &[4, 8, 10, 11, 13]),
    (32, &[4, 8, 12, 14, 15, 17]),
];

/// Each `x[r]` times `exp(-2πi r k/n)`. A factor is the product of at most two roots, which bounds its error.
pub fn twiddled<T: Float>(x: &[ComplexVal<T>], k: Val<usize>, n: usize) -> Values<T> {
    let (_, basis) = BASES.into_iter().find(|&(limit, _)| x.len() - 1 <= limit).expect("a radix is at most 32");
    let roots = Vec::from_iter(basis.iter().map(|&r| root::<T>(k * lit(r), n)));
    let of = |r: usize| basis.iter().position(|&known| known == r).map(|position| roots[position]);
    let with = |r: usize, (&a, &first): (&usize, &ComplexVal<T>)| {
        of(r.abs_diff(a)).map(|second| product(first, if a < r { second } else { second.conj() }))
    };
    let factor = |r: usize| of(r).or_else(|| basis.iter().zip(&roots).rev().find_map(|first| with(r, first)));
    let each = |(r, &z): (usize, _)| if r == 0 { z } else { product(z, factor(r).expect("the basis reaches it")) };
    x.iter().enumerate().map(each).collect()
}
