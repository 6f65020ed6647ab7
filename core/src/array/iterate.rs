//! Time loops over whole arrays, which keep a record of each step on the device.

use std::panic::Location;

use super::read::store;
use super::shape::{OneLessAxis, Slice};
use super::{Array, Arrays};
use crate::{Element, Error, ErrorKind, Result, eval};

/// A loop that may stop early first makes room for this many records, and doubles that as needed.
const FIRST_ROOM: usize = 256;

/// Runs `step` on `state`, which is an array or a tuple of them, `steps` times. `step` gets the number of the step
/// and the state, and returns the next state and a record. Returns the last state, and the records stacked along a new
/// first axis. A loop that keeps no record is a plain `for` around [`store`]. Unless the step needs host code,
/// [`evolve_recording`](crate::evolve_recording) is quicker.
///
/// Each step is started without waiting for the one before, and memory stays flat. So a fault in any step may show
/// only some steps later. Arrays that every step reads are best [`eval`](Array::eval)uated first.
///
/// ```
/// # use foldwork::prelude::*;
/// let heat = foldwork::device::best()?.array(&[0.0f32, 8.0, 0.0])?;
/// let (heat, totals) = iterate(2, heat, |_step, u| {
///     let next = u.sliding_map(Boundary::Constant(0.0), |[l, c, r]| 0.25 * (l + r) + 0.5 * c);
///     (next.clone(), next.sum())
/// })?;
/// assert_eq!((heat.to_vec()?, totals.to_vec()?), (vec![2.0, 3.0, 2.0], vec![8.0, 7.0]));
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn iterate<S: Arrays<Owned = S>, T: Element, const R: usize, const N: usize>(
    steps: usize,
    state: S,
    mut step: impl FnMut(usize, S) -> (S, Array<T, R>),
) -> Result<(S, Array<T, N>)>
where
    [usize; R]: OneLessAxis<N>,
{
    run(steps, steps, state, |number, state| {
        let (state, record) = step(number, state);
        (state, record, None)
    })
}

/// [`iterate`], until `step` also returns true or `max_steps` have run. The first axis of the records tells how many
/// did. It waits for each step's verdict.
///
/// ```
/// # use foldwork::prelude::*;
/// let (x, halves) = iterate_until(100, foldwork::device::cpu().full([], 8.0), |_step, x| {
///     let half = x / 2.0;
///     (half.clone(), half.clone(), half.le(1.0))
/// })?;
/// assert_eq!((x.get()?, halves.to_vec()?), (1.0, vec![4.0, 2.0, 1.0]));
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn iterate_until<S: Arrays<Owned = S>, T: Element, const R: usize, const N: usize>(
    max_steps: usize,
    state: S,
    mut step: impl FnMut(usize, S) -> (S, Array<T, R>, Array<bool, 0>),
) -> Result<(S, Array<T, N>)>
where
    [usize; R]: OneLessAxis<N>,
{
    run(max_steps, max_steps.min(FIRST_ROOM), state, |number, state| {
        let (state, record, is_done) = step(number, state);
        (state, record, Some(is_done))
    })
}

#[track_caller]
fn run<S: Arrays<Owned = S>, T: Element, const R: usize, const N: usize>(
    max_steps: usize,
    room: usize,
    mut state: S,
    mut step: impl FnMut(usize, S) -> (S, Array<T, R>, Option<Array<bool, 0>>),
) -> Result<(S, Array<T, N>)> {
    let caller = Location::caller();
    let (mut records, mut taken): (Option<Array<T, N>>, _) = (None, 0);
    let steps = |range| {
        std::array::from_fn::<Slice, N, _>(
            |axis| if axis == 0 { Slice::from(Clone::clone(&range)) } else { (..).into() },
        )
    };
    while taken < max_steps {
        let (next, record, is_done) = step(taken, state);
        state = next;
        let _ = store((&state, &record, is_done.as_slice()))?;

        let stacked = |count| std::array::from_fn(|axis| if axis == 0 { count } else { record.shape()[axis - 1] });
        let blank = |count| record.device().full(stacked(count), T::zeroed_element()).blaming(caller);
        let stack = match records {
            None => blank(room),
            Some(full) if full.shape()[0] == taken => full.concatenate(0, blank(taken)),
            Some(stack) => stack,
        };
        records = Some(stack.with_slice(steps(taken..taken + 1), record.reshape(stacked(1))).store()?);
        taken += 1;
        if is_done.map_or(Ok(false), |is_done| is_done.get_for(0, caller))? {
            break;
        }
    }
    let records = match records {
        Some(records) if records.shape()[0] == taken => records,
        Some(records) => records.slice(steps(0..taken)),
        None => {
            let no_state = || Error::new(ErrorKind::InvalidArgument, super::evolve::NO_STATE).at(caller);
            super::read::nodes_of(&state).first().ok_or_else(no_state)?.device.full([0; N], T::zeroed_element())
        }
    };
    eval((state, records))
}
