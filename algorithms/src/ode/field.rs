//! A function of the time and the state, on their components: the right-hand side, or a part of an event.

use std::rc::Rc;

use foldwork::extend::Subroutine;
use foldwork::{Components, Float, IntoVal, Val, list};

use super::mass::Mass;
use crate::compiled::compiled_once;
use crate::floats::{Vector, constant, width};
use crate::lu::Matrix;

/// A time and a state.
type Point<T> = (Val<T>, Vector<T>);

pub(super) type Function<'a, T> = dyn Fn(Val<T>, &[Val<T>]) -> Vector<T> + 'a;

#[derive(Clone)]
pub(super) struct Field<T> {
    function: Rc<Subroutine<Point<T>, Vector<T>>>,
    /// The matrix that a right-hand side is the slope times, unless that is the identity.
    pub mass: Option<Rc<Mass<T>>>,
}

impl<T: Float> Field<T> {
    #[track_caller]
    pub fn new<Y: Components<T>, V: Components<T>, R: IntoVal<V>>(f: impl Fn(Val<T>, Y) -> R) -> Self {
        Self::of_lists(width::<Y>(), &|t, y| f(t, Y::from_components(y)).into_val().components())
    }

    /// For states of `len` components.
    #[track_caller]
    pub fn of_lists(len: usize, f: &Function<T>) -> Self {
        compiled_once!(|len: usize, f: &Function<T>| -> Field<T> {
            let zero = constant(0.0);
            Field { function: Rc::new(Subroutine::new(&(zero, vec![zero; len]), |(t, y)| f(t, &y))), mass: None }
        })
    }

    pub fn with_mass(self, mass: Option<Rc<Mass<T>>>) -> Self {
        Self { mass, ..self }
    }

    pub fn at(&self, t: Val<T>, y: &[Val<T>]) -> Vector<T> {
        self.function.call(&(t, y.to_vec()))
    }

    /// The same, for a Jacobian to look into.
    pub fn inlined(&self, t: Val<T>, y: &[Val<T>]) -> Vector<T> {
        self.function.inlined(&(t, y.to_vec()))
    }

    /// The value at a time and a state, and its derivative in the direction of another such pair.
    pub fn jvp(&self, at: (Val<T>, &[Val<T>]), direction: (Val<T>, &[Val<T>])) -> (Vector<T>, Vector<T>) {
        let [at, direction] = [at, direction].map(|(t, y)| (t, y.to_vec()));
        list::jvp(|(t, y)| self.at(t, &y), &at, &direction)
    }

    pub fn change(&self, at: (Val<T>, &[Val<T>]), direction: (Val<T>, &[Val<T>])) -> Vector<T> {
        self.jvp(at, direction).1
    }

    /// `entry` of each derivative by the state.
    pub fn jacobian(&self, t: Val<T>, y: &[Val<T>], entry: &dyn Fn(Val<T>) -> Val<T>) -> Matrix<T> {
        Matrix::jacobian(&|y| self.inlined(t, y), y, entry)
    }

    /// The mass matrix times a `slope`.
    pub fn weighed(&self, slope: Vector<T>) -> Vector<T> {
        self.mass.as_ref().map(|mass| mass.times(&slope)).unwrap_or(slope)
    }

    /// The slope that these `values` of the right-hand side give, in each component that [has its own](Self::has_slope).
    pub fn unweighed(&self, values: &[Val<T>]) -> Vector<T> {
        self.mass.as_ref().map_or_else(|| values.to_vec(), |mass| mass.undone(values))
    }

    /// Whether component `c` has a slope that no constraint changes.
    pub fn has_slope(&self, c: usize) -> bool {
        self.mass.as_ref().is_none_or(|mass| mass.is_differential(c))
    }

    /// The field that gives the whole slope of a state of `len` components.
    pub fn explicit(&self, len: usize) -> Self {
        self.mass.as_ref().map_or_else(|| self.clone(), |mass| Self::of_lists(len, &|t, y| mass.slope(self, t, y)))
    }
}
