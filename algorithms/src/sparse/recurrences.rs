//! One iteration of each Krylov method, as a function of arrays. Its scalars stay on the device.

use foldwork::{Array, Float, Val, select, zip, zip3};

use super::units::Normalised;
use crate::floats::constant;
use crate::random::Rng;

/// The vectors and the scalars that a method carries. The first are the iterate and the square of its residual's length.
pub type Carried<T> = (Vec<Array<T>>, Vec<Array<T, 0>>);

/// What an iteration carries on, and the vectors and the scalars that it uses more than once on the way.
pub type Next<T> = [Carried<T>; 2];

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    ConjugateGradients,
    BiCgStab,
}

/// `y + factor x`, where `factor` reads scalars on the device.
pub fn advanced<T: Float>(y: &Array<T>, factor: impl Fn() -> Val<T>, x: &Array<T>) -> Array<T> {
    zip(y, x).map(|(y, x)| x.mul_add(factor(), y))
}

impl Method {
    /// What it starts from at zero, where the residual is `r`. Each `attempt` has a number of its own.
    pub fn start<T: Float>(self, r: Array<T>, zero: &Array<T>, one: &Array<T, 0>, attempt: u64) -> Carried<T> {
        let (square, zero, one) = (r.dot(&r), || zero.clone(), || one.clone());
        match self {
            Self::ConjugateGradients => (vec![zero(), r, zero()], vec![square, one()]),
            Self::BiCgStab => {
                // With the residual itself for a shadow, many plain systems break down. A random one hardly ever does.
                let shadow = r.enumerate().map(|(i, _)| Rng::new(attempt, i, 0).uniform::<T>() - constant::<T>(0.5));
                (vec![zero(), r, zero(), zero(), shadow], vec![square, one(), one(), one()])
            }
        }
    }

    pub fn next<T: Float>(self, system: &Normalised<T>, (vectors, scalars): &Carried<T>) -> Next<T> {
        match (self, &vectors[..], &scalars[..]) {
            (Self::ConjugateGradients, [x, r, p], [square, rho]) => {
                conjugate_gradients(system, [x, r, p], [square, rho])
            }
            (Self::BiCgStab, [x, r, p, v, shadow], [_, rho, alpha, omega]) => {
                bicgstab(system, [x, r, p, v, shadow], [rho, alpha, omega])
            }
            _ => unreachable!("a method carries what it starts from"),
        }
    }
}

fn conjugate_gradients<T: Float>(
    system: &Normalised<T>,
    [x, r, p]: [&Array<T>; 3],
    [square, rho]: [&Array<T, 0>; 2],
) -> Next<T> {
    let z = system.preconditioned(r);
    let next_rho = if system.has_preconditioner() { r.dot(&z) } else { square.clone() };
    let p = advanced(&z, || next_rho.val() / rho.val(), p);
    let q = system.times(&p);
    let alpha = &next_rho / p.dot(&q);
    let (x, r) = (advanced(x, || alpha.val(), &p), advanced(r, || -alpha.val(), &q));
    let square = r.dot(&r);
    [(vec![x, r, p], vec![square, next_rho]), (vec![z, q], vec![alpha])]
}

fn bicgstab<T: Float>(
    system: &Normalised<T>,
    [x, r, p, v, shadow]: [&Array<T>; 5],
    [rho, alpha, omega]: [&Array<T, 0>; 3],
) -> Next<T> {
    let next_rho = shadow.dot(r);
    let beta = (&next_rho / rho) * (alpha / omega);
    let p = advanced(r, || beta.val(), &advanced(p, || -omega.val(), v));
    let y = system.preconditioned(&p);
    let v = system.times(&y);
    let alpha = &next_rho / shadow.dot(&v);
    let s = advanced(r, || -alpha.val(), &v);
    let z = system.preconditioned(&s);
    let t = system.times(&z);
    // The first half of the step may leave nothing to do.
    let omega = zip(t.dot(&s), t.norm()).map(|(ts, t)| select::<Val<T>>(t.eq(constant::<T>(0.0)), t, ts / t / t));
    let x = zip3(x, &y, &z).map(|(x, y, z)| z.mul_add(omega.val(), y.mul_add(alpha.val(), x)));
    let r = advanced(&s, || -omega.val(), &t);
    let square = r.dot(&r);
    [(vec![x, r, p, v, shadow.clone()], vec![square, next_rho, alpha, omega]), (vec![y, s, z, t], vec![beta])]
}
