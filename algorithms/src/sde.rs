//! Stochastic differential equations `dy = drift(t, y) dt + noise(t, y, dW)`, in Itô's sense, and the states of any path at given times.

use std::panic::Location;

use foldwork::extend::{Row, RowEndVal, ensure_for, trace_once};
use foldwork::{Array, Components, Element, Float, IntoVal, Seq, Traced, Val, ensure, lit, select};

use crate::floats::{constant, epsilon, not_numbers, width};
use crate::ode::Times;
use crate::random::Rng;

/// Inside a closure, the time and the state after each of `steps` equal steps of the Euler-Maruyama method, from `y0` at
/// the start of `span` to its end. The method has strong order 1/2 and weak order 1.
///
/// `noise` gets the increments of the Wiener processes, of which its type says how many there are, and must be linear in
/// them: it is `g(t, y) * dw`, and not the `g(t, y)` that some libraries take. A term that is not zero when the increments are is an error
/// at the read. So is a span that is not finite or runs backward, or that has no steps.
///
/// ```
/// # use foldwork::{prelude::*, sde::euler_maruyama};
/// let prices = foldwork::device::best()?.range(10_000).map(|i| {
///     let (drift, noise) = (|_t, s: Val<f32>| 0.1 * s, |_t, s, dw: Val<f32>| 0.2 * s * dw);
///     euler_maruyama(&mut Rng::new(7, i, 0), 1.0, [0.0, 1.0], 100, drift, noise).last().unwrap().1
/// });
/// assert!((prices.mean().get()? - 0.1f32.exp()).abs() < 0.01);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn euler_maruyama<T: Float, Y: Components<T>, W: Components<T>, A: IntoVal<Y>, B: IntoVal<Y>>(
    rng: &mut Rng,
    y0: impl IntoVal<Y>,
    span: impl IntoVal<[Val<T>; 2]>,
    steps: impl IntoVal<Val<usize>>,
    drift: impl Fn(Val<T>, Y) -> A,
    noise: impl Fn(Val<T>, Y, W) -> B,
) -> Seq<(Val<T>, Y)> {
    let ([t0, t1], steps) = (span.into_val(), steps.into_val());
    let is_sound = (t1 - t0).is_finite() & (t1 - t0).ge(constant::<T>(0.0)) & steps.gt(lit(0));
    let steps =
        ensure(is_sound, steps, "a stochastic path needs a finite span that runs forward, and at least one step");
    let dt = (t1 - t0) / steps.cast::<T>();
    let deviation = dt.sqrt();
    let increments = rng.repeat(|rng| {
        W::from_components(&(0..width::<W>()).map(|_| rng.normal::<T>() * deviation).collect::<Vec<_>>())
    });
    let (caller, calm) = (Location::caller(), W::from_components(&vec![constant(0.0); width::<W>()]));
    let noise = trace_once::<_, Y, _>(|(t, y, dw)| noise(t, y, dw));
    let step = |(t, y, lost): (Val<T>, Y, Y), (number, dw): (Val<usize>, W)| {
        let [slope, kick, rest] = [drift(t, y).into_val(), noise((t, y, dw)), noise((t, y, calm))].map(Y::components);
        let is_linear = rest.iter().fold(lit(true), |all, rest| all & !rest.abs().gt(constant::<T>(0.0)));
        let cause = "the noise term is not zero when its increment is; multiply it by the increment, as in `|t, y, dw| g(t, y) * dw`";
        let dt = ensure_for(caller, is_linear, dt, cause);
        let [y, lost] = [y, lost].map(Y::components);
        let (y, lost): (Vec<_>, Vec<_>) =
            (0..y.len()).map(|c| compensated_sum(y[c], slope[c].mul_add(dt, kick[c]), lost[c])).unzip();
        let done = number + lit(1);
        let t = select::<Val<T>>(done.eq(steps), t1, done.cast::<T>().mul_add(dt, t0));
        (t, Y::from_components(&y), Y::from_components(&lost))
    };
    let start = (t0, y0.into_val(), Y::from_components(&vec![constant(0.0); width::<Y>()]));
    let path = Seq::range(lit(0), steps).zip(increments.limit(usize::MAX)).scan::<(Val<T>, Y, Y), _>(start, step);
    path.map(|(t, y, _)| (t, y))
}

/// `y + change` with what rounding has `lost` of earlier changes, and what it loses now, by Kahan's method. Without that,
/// a state stands still once its steps are below half of its last place.
fn compensated_sum<T: Float>(y: Val<T>, change: Val<T>, lost: Val<T>) -> (Val<T>, Val<T>) {
    let change = change + lost;
    let sum = y + change;
    (sum, select(sum.is_finite(), change - (sum - y), constant::<T>(0.0)))
}

/// The state of a path at each of `times`, in a row for each of `elements`. For an element, `path` gives the time and the state at the start,
/// and a stream of the later ones, from [`euler_maruyama`] or any other source.
///
/// A state holds from its own time until the next, as that of a jump process does. A time that is within rounding of one of the path's
/// counts as that one. The stream is cut soon after the last of `times`, so it may be endless. A process that has come to rest should
/// give an infinite time. [Ragged](Times::ragged) times have a row for each element, and NaN fills up the shorter ones.
///
/// The read fails if the path's times fall, or do not cover those that are wanted.
///
/// ```
/// # use foldwork::{prelude::*, sde};
/// let dev = foldwork::device::best()?;
/// let walks = sde::save_at(&dev.range(10_000), &Times::new(&dev, &[0.0, 0.3, 1.0])?, |i| {
///     let (drift, noise) = (|_t, _: Val<f32>| 0.0, |_t, _, dw: Val<f32>| dw);
///     (val((0.0, 0.0)), sde::euler_maruyama(&mut Rng::new(7, i, 0), 0.0, [0.0, 1.0], 10, drift, noise))
/// });
/// assert!((walks.variance_axis(0).get_at(1)? - 0.3).abs() < 0.02);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn save_at<E: Element, T: Float, Y: Traced, const R: usize>(
    elements: &Array<E, R>,
    times: &Times<T>,
    path: impl Fn(E::Val) -> ((Val<T>, Y), Seq<(Val<T>, Y)>),
) -> Array<Y::Host, 2> {
    let caller = Location::caller();
    let fill = |(number, element): (Val<usize>, E::Val), row: &Row<Y>| {
        let (start @ (t0, _), later) = path(element);
        let times = times.ahead([t0, constant(f64::INFINITY)], Some(number), caller);
        let slack = |time: Val<T>| time.abs().max(t0.abs()) * constant::<T>(4.0 * epsilon::<T>());
        let wanted = |next: Val<usize>| times.next(next, constant(f64::INFINITY));
        // Saves a state at the times from the position `next` on, while they are due.
        let save = |y: Y, (next, end): (Val<usize>, RowEndVal), is_due: &dyn Fn(Val<T>) -> Val<bool>| {
            let due = times.onward(next).take_while(|(_, time)| is_due(time));
            due.fold((next, end), |(_, end): (Val<usize>, RowEndVal), (k, _)| (k + lit(1), row.push(end, y)))
        };
        let (first, last) = (wanted(times.first), times.last());
        let is_covered = t0.le(first + slack(first));
        let end = ensure_for(caller, is_covered, row.start(), "a time to save is before the start of the path");

        let steps = later.scan((start, start), |(_, before): ((Val<T>, Y), (Val<T>, Y)), (t, y)| {
            (before, (ensure_for(caller, t.ge(before.0), t, "the times of a path must be numbers that never fall"), y))
        });
        let steps = steps.take_while(|((t, _), _)| t.le(last + slack(last)));
        let (done, (t, y)) = steps.fold(((times.first, end), start), |(done, _): (_, (Val<T>, Y)), ((_, y), after)| {
            (save(y, done, &|time| (time + slack(time)).lt(after.0)), after)
        });
        let (next, end) = save(y, done, &|time| (time - slack(time)).le(t));
        (ensure_for(caller, wanted(next).is_infinite(), end, "a path has ended before the last time to save"), ())
    };
    elements.enumerate().collect_rows(times.most, not_numbers(), fill).0.items
}
