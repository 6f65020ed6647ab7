//! One large system, whose state is a whole array. Either the host runs the time loop and reads one verdict for each attempt, or
//! the loop runs on the device.

mod directions;
mod events;
mod stiff;
mod system;
mod trajectory;

use std::panic::Location;

use foldwork::{Array, Components, Element, Error, Float, Result};
use system::System;
pub use trajectory::ArrayTrajectory;

use super::{Solution, Solver};
use crate::blamed;

impl<T: Float> Solver<T> {
    /// Integrates one large system, as the method of lines gives, from `y0` at `t0` to `t1`. Call it outside closures.
    ///
    /// `f` builds the slope of the whole array, and each stage fuses with it. A stiff method also differentiates it, and solves
    /// by BiCGStab with those products. The method cannot be `Verlet`. To go on from the result, give its `next_step` to [`first_step`](Self::first_step).
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let rod = foldwork::device::best()?.array(&[0.0, 3.0, 0.0])?;
    /// let heat = |_t, u: &Array<f64>| u.sliding_map(Boundary::Periodic, |[l, c, r]| l - 2.0 * c + r);
    /// let end = Solver::new(Method::Tsit5).solve_array(&rod, 0.0, 10.0, heat)?;
    /// assert!(end.status.is_ok() && (end.y.max().get()? - 1.0).abs() < 1e-4);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn solve_array<E: Element<Val: Components<T>>, const R: usize>(
        &self,
        y0: &Array<E, R>,
        t0: T,
        t1: T,
        f: impl Fn(T, &Array<E, R>) -> Array<E, R>,
    ) -> Result<Solution<T, Array<E, R>>> {
        self.array_trajectory(y0, t0, t1, f).end()
    }

    /// [`solve_array`](Self::solve_array) as one loop on the device, with the same bits. `f` gets the time as an array, and is
    /// traced as the step of an [`evolve`](foldwork::evolve) is. So the host does not wait for each step. The method must be an explicit
    /// Runge-Kutta one.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let rod = foldwork::device::best()?.array(&[0.0f32, 3.0, 0.0])?;
    /// let heated = |t: &Array<f32, 0>, u: &Array<f32>| u.sliding_map(Boundary::Periodic, |[l, c, r]| l - 2.0 * c + r + t.val());
    /// let end = Solver::new(Method::Tsit5).evolve_array(&rod, 0.0, 4.0, heated)?;
    /// assert!(end.status.is_ok() && (end.y.max().get()? - 9.0).abs() < 1e-2);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn evolve_array<E: Element<Val: Components<T>>, const R: usize>(
        &self,
        y0: &Array<E, R>,
        t0: T,
        t1: T,
        f: impl Fn(&Array<T, 0>, &Array<E, R>) -> Array<E, R>,
    ) -> Result<Solution<T, Array<E, R>>> {
        if let Some(mistake) = self.mistake([t0, t1]) {
            return Err(Error::invalid_argument(mistake));
        }
        let Some(tableau) = self.method.tableau() else {
            let method = self.method;
            return Err(Error::invalid_argument(format!(
                "a loop on the device needs an explicit Runge-Kutta method, not {method:?}"
            )));
        };
        let (on_host, caller) = (|t, y: &Array<E, R>| f(&y.device().full([], t), y), Location::caller());
        let system = System { solver: self, dev: y0.device(), f: &on_host, preconditioner: None, span: [t0, t1] };
        let end = system.start(y0).and_then(|start| system.run_on_device(tableau, start, &f));
        end.map(|([y, _], end)| end.so_far.with(y)).map_err(|error| blamed(error, caller))
    }
}
