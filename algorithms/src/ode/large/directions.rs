//! The stages of a step solve with one matrix for similar sides. So the directions that one has searched are kept, and often serve the
//! next at no cost. It is the generalised conjugate residual method (Eisenstat, Elman and Schultz, 1983), with a short memory.

use foldwork::{Array, Float, Prepared, Result, eval, zip};

use crate::floats::to_f64;

/// A preconditioner that needs more than these is left to BiCGStab.
const MOST: usize = 8;

/// Each with its product by the matrix. Those are orthonormal.
pub struct Directions<T>(pub Vec<[Array<T>; 2]>);

type Map<T> = Prepared<T, 1, T, 1>;

pub fn square<T: Float>(v: &Array<T>) -> Result<f64> {
    v.dot(v).get().map(to_f64)
}

impl<T: Float> Directions<T> {
    /// A solution and its residual, moved along the directions from the `first` on to where that is least.
    fn improved(&self, first: usize, start: [Array<T>; 2]) -> Result<[Array<T>; 2]> {
        self.0[first..].iter().try_fold(start, |[x, r], [direction, product]| {
            let share = product.dot(&r);
            let x = zip(x, direction).map(|(x, along)| along.mul_add(share.val(), x));
            eval([x, zip(r, product).map(|(r, along)| along.mul_add(-share.val(), r))])
        })
    }

    /// An `x` for which `matrix x` is near `b`. It searches until the residual's square seems to be within the `goal`, or until it is full.
    pub fn guess(&mut self, matrix: &Map<T>, preconditioner: &Map<T>, b: &Array<T>, goal: f64) -> Result<Array<T>> {
        let [mut x, mut r] = self.improved(0, [b.device().full(b.len(), T::of(0.0)), b.clone()])?;
        while self.0.len() < MOST && square(&r)? > goal {
            let wanted = preconditioner.apply(&r).store()?;
            let [direction, lack] = self.improved(0, [wanted.clone(), (-matrix.apply(&wanted)).store()?])?;
            let scale = T::of(square(&lack)?.sqrt().recip());
            if !scale.is_finite() || scale == T::of(0.0) {
                break;
            }
            self.0.push(eval([direction * scale, lack * -scale])?);
            [x, r] = self.improved(self.0.len() - 1, [x, r])?;
        }
        x.store()
    }
}
