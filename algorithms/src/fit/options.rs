//! What the optimisers over arrays share: their options, and the way from the user's arrays to one vector and back.

use std::panic::Location;

use foldwork::{Array, Error, Float, Result};

use super::parameters::{Bounds, Joined, split};
use super::{Minimum, Parameters};
use crate::blamed;
use crate::floats::bad_tolerance;

/// Where a descent over one vector has ended.
pub(super) type Descent<T> = Result<Minimum<T, Array<T>>>;

#[derive(Clone, Debug)]
pub(super) struct Options<T> {
    pub tolerance: f64,
    pub max_iterations: usize,
    pub bounds: Option<[Joined<T>; 2]>,
}

impl<T: Float> Options<T> {
    pub fn new(tolerance: f64) -> Self {
        Self { tolerance, max_iterations: 1000, bounds: None }
    }

    /// Checks them, and has `descend` go on from the nearest point to `start` that is within the bounds.
    #[track_caller]
    pub fn minimise<X: Parameters<T>>(
        &self,
        start: &X,
        descend: impl FnOnce(Bounds<T>, Array<T>) -> Descent<T>,
    ) -> Result<Minimum<T, X>> {
        if let Some(mistake) = bad_tolerance(self.tolerance) {
            return Err(Error::invalid_argument(mistake));
        }
        let (caller, (bounds, x)) = (Location::caller(), Bounds::checked(Joined::new(start), &self.bounds)?);
        let Minimum { x, loss, status, iterations } = descend(bounds, x).map_err(|error| blamed(error, caller))?;
        Ok(Minimum { x: split(start, &x), loss, status, iterations })
    }
}
