//! A step's dense output, on the components of the state.
//!
//! With θ the fraction of the step, every method's dense output has the form
//! `y₀ + θ (y₁ - y₀) + θ (1 - θ) (F₀ + θ (F₁ + (1 - θ) (F₂ + θ (F₃ + ...))))`. The `F`s are its *terms*.

use foldwork::{Float, Val, list, lit, select};

use super::Field;
use super::interval::Interval;
use super::method::Trial;
use crate::floats::{Vector, constant};

pub(super) struct Dense<T> {
    pub t0: Val<T>,
    pub length: Val<T>,
    pub y0: Vector<T>,
    pub y1: Vector<T>,
    pub terms: Vec<Vector<T>>,
    /// How many of the terms count.
    pub term_count: Val<usize>,
}

impl<T: Float> Dense<T> {
    pub fn new(over: Interval<T>, y0: &[Val<T>], trial: &Trial<T>) -> Self {
        let (y0, y1, terms) = (y0.to_vec(), trial.y.clone(), trial.dense.clone());
        Self { t0: over.start, length: over.length, y0, y1, term_count: lit(terms.len()), terms }
    }

    /// The state at `t`. It is exact at both ends.
    pub fn at(&self, t: Val<T>) -> Vector<T> {
        let theta = (t - self.t0) / self.length;
        let rest = constant::<T>(1.0) - theta;
        let component = |(c, (&y0, &y1)): (usize, (&Val<T>, &Val<T>))| {
            // The count is baked, so the selects go, and with them the terms that a method does not have.
            let nested = |inner, (k, term): (usize, Val<T>)| {
                select(self.term_count.gt(lit(k + 1)), [theta, rest][k % 2].mul_add(inner, term), term)
            };
            let mut terms = self.terms.iter().map(|term| term[c]).enumerate().rev();
            let last = terms.next().map_or_else(|| constant(0.0), |(_, term)| term);
            let (nearer, from_there): (Val<T>, Val<T>) = select(theta.lt(rest), (y0, theta), (y1, -rest));
            (theta * rest).mul_add(terms.fold(last, nested), from_there.mul_add(y1 - y0, nearer))
        };
        self.y0.iter().zip(&self.y1).enumerate().map(component).collect()
    }

    /// The state at `t`, and its slope.
    pub fn sloped(&self, t: Val<T>) -> (Vector<T>, Vector<T>) {
        list::jvp(|t| self.at(t), &t, &constant(1.0))
    }

    /// An estimate of the error at `t`, from the *defect*: how far the slope is from the equation's. A stiff method's
    /// matrix turns that into a distance, and otherwise a third of the step does.
    pub fn error(&self, f: &Field<T>, trial: &Trial<T>, t: Val<T>) -> Vector<T> {
        let (y, slope) = self.sloped(t);
        let defect = f.at(t, &y).into_iter().zip(f.weighed(slope)).map(|(wanted, found)| wanted - found);
        match &trial.matrix {
            Some(matrix) => matrix.solve(defect.collect()),
            None => defect.map(|defect| defect * self.length * constant::<T>(1.0 / 3.0)).collect(),
        }
    }
}
