//! A sorted list of times on a device.

use foldwork::{Array, Device, Error, Float, Result, Seq, Val, ensure, val};

use crate::floats::constant;

/// Times at which to save a state or to stop a step, in the order in which a solve meets them.
#[derive(Clone, Debug)]
pub struct Times<T> {
    pub(super) array: Array<T>,
    /// 1 if they rise, -1 if they fall, and 0 if they do neither.
    direction: T,
}

impl<T: Float> Times<T> {
    /// Copies `times` to the device. They must be finite, and rise, or fall if time runs backwards. One may repeat.
    #[track_caller]
    pub fn new(dev: &Device, times: &[T]) -> Result<Self> {
        if let Some(position) = times.iter().position(|time| !time.is_finite()) {
            return Err(Error::invalid_argument(format!(
                "time {position} is {:?}, but times must be finite",
                times[position]
            )));
        }
        let direction = T::of(f64::from(times.last() > times.first()) - f64::from(times.last() < times.first()));
        let is_out_of_order = |&[a, b]: &[T; 2]| if direction < T::of(0.0) { b > a } else { b < a };
        if let Some(k) = times.array_windows().position(is_out_of_order) {
            let (a, b) = (times[k], times[k + 1]);
            return Err(Error::invalid_argument(format!(
                "times must be sorted, but time {k} is {a:?} and the next is {b:?}"
            )));
        }
        Ok(Self { array: dev.array(times)?, direction })
    }

    /// Inside a closure, the times from position `first` on, with their positions, for a solve whose time has this `sign`.
    pub(super) fn onward(&self, first: Val<usize>, sign: Val<T>) -> Seq<(Val<usize>, Val<T>)> {
        let cause = "these times run the other way from the solve; list them in the order in which it meets them";
        let len = ensure((sign * self.direction).ge(constant::<T>(0.0)), val(self.array.len()), cause);
        Seq::range(first, len).map(|k| (k, self.array.at(k)))
    }

    /// 1 or -1, as time runs from `t0` to `t1`. An empty span runs the way of these times.
    pub(super) fn sign(&self, t0: Val<T>, t1: Val<T>) -> Val<T> {
        let span: Val<T> = foldwork::select((t1 - t0).abs().gt(constant::<T>(0.0)), t1 - t0, self.direction);
        span.signum()
    }
}
