//! Derivative rules. Each derivative is a function with a rule again, so none sees how a value is pieced together.

use foldwork::extend::custom_jvp;
use foldwork::{Float, Val, cond, jvp};

use crate::floats::{constant, is_known_zero};

/// A product in which a zero `change` stays zero against an infinite `slope`. Core's chain rule gives that.
pub fn times<T: Float>(change: Val<T>, slope: Val<T>) -> Val<T> {
    jvp::<Val<T>, Val<T>, _>(|t| t * slope, constant::<T>(0.0), change).1
}

/// `f(x)`, whose derivative is `slope(x, f(x))`.
pub fn with_slope<T: Float>(
    x: Val<T>,
    f: impl Fn(Val<T>) -> Val<T> + Copy + 'static,
    slope: impl Fn(Val<T>, Val<T>) -> Val<T> + Copy + 'static,
) -> Val<T> {
    let rule = move |x, dx| {
        let y = with_slope(x, f, slope);
        (y, times(dx, slope(x, y)))
    };
    custom_jvp(f, rule, x)
}

/// A function of some shapes and then a point.
type Function<T, const N: usize> = fn([Val<T>; N]) -> Val<T>;

/// A distribution function. Its derivatives by the shapes have no closed form, so they follow its computation.
#[derive(Clone, Copy)]
pub struct Distribution<T, const N: usize> {
    pub is_defined: fn([Val<T>; N]) -> Val<bool>,
    /// It needs derivatives only by the shapes.
    pub probability: Function<T, N>,
    /// The derivative by the point.
    pub density: Function<T, N>,
}

impl<T: Float, const N: usize> Distribution<T, N> {
    pub fn at(self, arguments: [Val<T>; N]) -> Val<T> {
        self.partial(Vec::new(), arguments)
    }

    /// The derivative by each of the arguments `by`, which are sorted.
    fn partial(self, by: Vec<usize>, arguments: [Val<T>; N]) -> Val<T> {
        let (f, rest) = match by.split_last() {
            Some((&last, rest)) if last == N - 1 => (self.density, rest.to_vec()),
            _ => (self.probability, by.clone()),
        };
        let value = |at| cond((self.is_defined)(at), || forward(f, &rest, at), || constant::<T>(f64::NAN));
        let rule = move |at, changes: [Val<T>; N]| {
            let term = |k: usize| {
                let mut further = [&by[..], &[k]].concat();
                further.sort_unstable();
                times(changes[k], self.partial(further, at))
            };
            (self.partial(by.clone(), at), (0..N).filter(|&k| !is_known_zero(changes[k])).map(term).sum())
        };
        custom_jvp(value, rule, arguments)
    }
}

/// The derivative of `f` by each of the arguments `by`, in forward mode.
fn forward<T: Float, const N: usize>(f: Function<T, N>, by: &[usize], at: [Val<T>; N]) -> Val<T> {
    let Some((&first, rest)) = by.split_first() else { return f(at) };
    let direction: [Val<T>; N] = std::array::from_fn(|k| constant(f64::from(k == first)));
    jvp::<[Val<T>; N], Val<T>, _>(|at| forward(f, rest, at), at, direction).1
}
