//! Time loops whose step is traced once, and so is a node of the graph.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::panic::Location;
use std::sync::Arc;

use super::read::{Root, nodes_of};
use super::shape::OneLessAxis;
use super::{Array, Arrays, Origin};
use crate::error::{Caller, blame};
use crate::graph::Axes;
use crate::ir::Ty;
use crate::runtime::{self, Count, Faults, Node, StandIns};
use crate::scalar::Types;
use crate::{Element, Error, ErrorKind, Result, lit, val};

/// Applies `step` to `state`, which is an array or a tuple of them, `steps` times. `step` also gets the step's number.
///
/// `step` runs once, now, on arrays that have no data. So it cannot read or filter them, and the host numbers that it
/// uses are the same in every step. It may use any other operation, other arrays and other loops. It must keep each array's
/// shape. The result is lazy, and a fault in it names the line and the step.
///
/// **Law.** It has the bits of a `for` loop around [`store`](crate::store).
///
/// **Cost.** The host traces and plans one step, and a new count compiles nothing. What is the same in every step is computed
/// once. Windows and maps over one grid run several steps in each pass through memory. [`Array::explain`] says how it runs.
///
/// ```
/// # use foldwork::prelude::*;
/// let heat = foldwork::device::best()?.array(&[0.0f32, 8.0, 0.0])?;
/// let heat = evolve(2, heat, |_step, u| u.sliding_map(Boundary::Constant(0.0), |[l, c, r]| 0.25 * (l + r) + 0.5 * c));
/// assert_eq!(heat.to_vec()?, [2.0, 3.0, 2.0]);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn evolve<S: Arrays<Owned = S>>(steps: usize, state: S, step: impl FnOnce(&Array<usize, 0>, S) -> S) -> S {
    traced(Count::plain(steps), state, |number, state| (step(number, state), None), Location::caller()).0
}

/// [`evolve`] for an algorithm, whose own lines would tell its user nothing.
#[doc(hidden)]
#[track_caller]
pub fn evolve_for_caller<S: Arrays<Owned = S>>(
    steps: usize,
    state: S,
    step: impl FnOnce(&Array<usize, 0>, S) -> S,
) -> S {
    let mut tracing = Tracing::new(&nodes_of(&state).first().expect(NO_STATE).device, Location::caller());
    tracing.stand_ins.hides_lines = true;
    let next = step(&tracing.number(), tracing.stand_ins(&state));
    tracing.finish(Count::plain(steps), state, &next, None).0
}

/// [`evolve`], until `step` also returns true or `max_steps` have run. Returns the last state, and how many steps did.
///
/// Each step is judged on the device, and the host looks only now and then. No step after the last leaves any trace.
///
/// ```
/// # use foldwork::prelude::*;
/// let (x, steps) = evolve_until(100, foldwork::device::best()?.full([], 8.0f32), |_step, x| {
///     let half = x / 2.0;
///     (half.clone(), half.le(1.0))
/// });
/// assert_eq!((x.get()?, steps.get()?), (1.0, 3));
/// # Ok::<(), foldwork::Error>(())
/// ```
///
/// # Panics
/// If `state` is a list of no arrays.
#[track_caller]
pub fn evolve_until<S: Arrays<Owned = S>>(
    max_steps: usize,
    state: S,
    step: impl FnOnce(&Array<usize, 0>, S) -> (S, Array<bool, 0>),
) -> (S, Array<usize, 0>) {
    let step = |number: &_, state| {
        let (next, is_done) = step(number, state);
        (next, Some(is_done))
    };
    let (state, taken) = traced(Count::plain(max_steps), state, step, Location::caller());
    (state, Array::new(taken.expect(NO_STATE), []))
}

/// [`evolve`], which also stacks a `record` of the state after each `every` steps along a new first axis.
///
/// `step` is traced a second time if `every` does not divide `steps`.
///
/// ```
/// # use foldwork::prelude::*;
/// let x = foldwork::device::best()?.array(&[1i64, 2])?;
/// let (x, sums) = evolve_recording(7, 3, x, |_step, x| x * 2, |x| x.sum());
/// assert_eq!((x.to_vec()?, sums.to_vec()?), (vec![128, 256], vec![24, 192]));
/// # Ok::<(), foldwork::Error>(())
/// ```
///
/// # Panics
/// If `state` is a list of no arrays.
#[track_caller]
pub fn evolve_recording<S: Arrays<Owned = S>, T: Element, const R: usize, const N: usize>(
    steps: usize,
    every: usize,
    state: S,
    mut step: impl FnMut(&Array<usize, 0>, S) -> S,
    record: impl FnOnce(&S) -> Array<T, R>,
) -> (S, Array<T, N>)
where
    [usize; R]: OneLessAxis<N>,
{
    let (caller, frames) = (Location::caller(), steps / every.max(1));
    let mut tracing = Tracing::new(&nodes_of(&state).first().expect(NO_STATE).device, caller);
    let (frame, given) = (tracing.number(), tracing.stand_ins(&state));
    let next = match every {
        0 | 1 => step(&frame, given),
        _ => {
            let step = |number: &Array<usize, 0>, state| (step(&number.map(|k| frame.val() * every + k), state), None);
            traced(Count::plain(every), given, step, caller).0
        }
    };
    let record = record(&next);
    let stacked = |count| std::array::from_fn(|axis| if axis == 0 { count } else { record.shape()[axis - 1] });
    let mut records: Array<T, N> = record.device().full(stacked(frames), T::zeroed_element());
    if every == 0 {
        records = records.refused(records.shape(), Error::invalid_argument("a loop cannot record after every 0 steps"));
    }
    let filled = tracing.stand_ins(&records).with_slice_from(0, || frame.val(), &record.reshape(stacked(1)));
    let count = Count { steps: frames, first: 0, stride: every, total: steps };
    let ((state, records), _) = tracing.finish(count, (state, records), &(next, filled), None);

    let first = frames * every;
    if first == steps || every == 0 {
        return (state, records);
    }
    let rest = |number: &Array<usize, 0>, state| (step(&number.map(|k| val(first) + k), state), None);
    (traced(Count { steps: steps - first, first, stride: 1, total: steps }, state, rest, caller).0, records)
}

/// [`eval`](crate::eval), which tells `progress` how many steps of how many each loop has done: several times a second,
/// and when the loop ends.
///
/// If `progress` breaks before that, the read fails with [`ErrorKind::Cancelled`], and every array stays as it was.
///
/// ```
/// # use foldwork::prelude::*;
/// # use std::ops::ControlFlow;
/// let x = evolve(1000, foldwork::device::best()?.full(3, 0), |_step, x| x + 1);
/// let x = foldwork::eval_with_progress(x, |done, steps| {
///     println!("{done} of {steps}");
///     ControlFlow::Continue(())
/// })?;
/// assert_eq!(x.to_vec()?, [1000; 3]);
///
/// let endless = evolve(1 << 40, x, |_step, x| 1 - x);
/// let error = foldwork::eval_with_progress(endless, |_, _| ControlFlow::Break(())).unwrap_err();
/// assert_eq!(error.kind(), foldwork::ErrorKind::Cancelled);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn eval_with_progress<A: Arrays>(
    arrays: A,
    progress: impl FnMut(usize, usize) -> ControlFlow<()>,
) -> Result<A::Owned> {
    fn run(nodes: &[Arc<Node>], progress: &dyn Fn(usize, usize) -> ControlFlow<()>) -> Result<()> {
        let Some(first) = nodes.first() else { return Ok(()) };
        nodes.iter().try_for_each(|node| first.device.require_same(&node.device))?;
        runtime::run_with(&Vec::from_iter(nodes), Faults::Check, None, Some(progress))?;
        first.device.wait()
    }
    let progress = RefCell::new(progress);
    blame(Location::caller(), || run(&nodes_of(&arrays), &|done, steps| progress.borrow_mut()(done, steps)))?;
    Ok(arrays.roots(&mut Vec::new()))
}

pub(super) const NO_STATE: &str = "the state of a loop has no array";

/// The last state of a loop, and the node of its count if it may stop.
fn traced<S: Arrays<Owned = S>>(
    count: Count,
    state: S,
    step: impl FnOnce(&Array<usize, 0>, S) -> (S, Option<Array<bool, 0>>),
    caller: Caller,
) -> (S, Option<Arc<Node>>) {
    let Some(first) = nodes_of(&state).into_iter().next() else { return (state, None) };
    let mut tracing = Tracing::new(&first.device, caller);
    let (next, is_done) = step(&tracing.number(), tracing.stand_ins(&state));
    tracing.finish(count, state, &next, is_done.as_ref().map(Array::node))
}

/// The next state of a loop, and whether it ends there if it may.
pub(crate) type Stepped = (Vec<Arc<Node>>, Option<Arc<Node>>);

impl Origin<'_> {
    /// [`evolve_until`] without types, but for its count.
    pub fn evolve(
        self,
        steps: usize,
        state: &[Arc<Node>],
        step: impl FnOnce(&Arc<Node>, &[Arc<Node>]) -> Stepped,
    ) -> Vec<Arc<Node>> {
        let mut tracing = Tracing::new(self.device, self.caller);
        let stand_ins = Vec::from_iter(state.iter().map(|array| tracing.stand_ins.add(array)));
        let (next, is_done) = step(&tracing.stand_ins.number, &stand_ins);
        let shapes = Vec::from_iter(state.iter().map(|array| array.shape.clone()));
        let mut last =
            tracing.results(Count::plain(steps), (state.to_vec(), shapes.clone()), (next, shapes), is_done.as_ref());
        last.truncate(state.len());
        last
    }
}

/// A loop whose step is being traced.
struct Tracing {
    stand_ins: StandIns,
    caller: Caller,
}

/// Each array's node and shape.
pub(crate) fn parts(arrays: &impl Arrays) -> (Vec<Arc<Node>>, Vec<Axes>) {
    let mut parts = (Vec::new(), Vec::new());
    arrays.replaced(&mut |Root(node), shape| {
        parts.extend([(node.clone(), shape.into())]);
        Root(node)
    });
    parts
}

impl Tracing {
    fn new(device: &crate::Device, caller: Caller) -> Self {
        Self { stand_ins: StandIns::new(device, caller), caller }
    }

    fn number(&self) -> Array<usize, 0> {
        Array::new(self.stand_ins.number.clone(), [])
    }

    /// Adds `arrays` to the state, and returns what the step gets for them.
    fn stand_ins<S: Arrays<Owned = S>>(&mut self, arrays: &S) -> S {
        arrays.replaced(&mut |Root(node), _| Root(self.stand_ins.add(&node)))
    }

    fn finish<S: Arrays<Owned = S>>(
        self,
        count: Count,
        state: S,
        next: &S,
        is_done: Option<&Arc<Node>>,
    ) -> (S, Option<Arc<Node>>) {
        let mut results = self.results(count, parts(&state), parts(next), is_done).into_iter();
        (state.replaced(&mut |_, _| Root(results.next().expect("a result for each array"))), results.next())
    }

    /// The arrays of the last state, and then the count if the loop may stop.
    fn results(
        self,
        count: Count,
        (state, shapes): (Vec<Arc<Node>>, Vec<Axes>),
        (next, next_shapes): (Vec<Arc<Node>>, Vec<Axes>),
        is_done: Option<&Arc<Node>>,
    ) -> Vec<Arc<Node>> {
        let origin = Origin { device: &state[0].device, caller: self.caller };
        let recipe = self.stand_ins.into_loop(&state, &next, is_done, count).and_then(|recipe| {
            let cause =
                format!("a step must keep the shapes of its state, but it turns {shapes:?} into {next_shapes:?}");
            if shapes == next_shapes { Ok(recipe) } else { Err(Error::new(ErrorKind::ShapeMismatch, cause)) }
        });
        let counter = is_done.map(|_| (Axes::new(), Types::from(&[Ty::U64][..])));
        let arrays = shapes.iter().cloned().zip(state.iter().map(|node| node.types.clone())).chain(counter);
        let types: Types = arrays.clone().flat_map(|(_, types)| types).collect();
        let all = match recipe {
            Ok(_) if count.steps == 0 => {
                let zero = || {
                    origin.node(&[], &[Ty::U64], super::origin::map_recipe(&[], &mut |_, _| vec![lit(0usize).handle()]))
                };
                return state.iter().cloned().chain(is_done.map(|_| zero())).collect();
            }
            Ok(recipe) => origin.node(&shapes[0], &types, recipe),
            Err(error) => Arc::new(Node::new(origin.device, &shapes[0], types, origin.caller, Err(error))),
        };
        let mut end = 0;
        let columns = |(shape, types): (Axes, Types)| {
            end += types.len();
            origin.columns(&shape, &[&all], end - types.len()..end)
        };
        arrays.map(columns).collect()
    }
}
