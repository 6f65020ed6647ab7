//! Cuts long work into launches that a display's watchdog lets finish.
//!
//! Each launch is a *slice* of an entry's groups, and its time sets the size of the next. The first is short whatever the device: either
//! its operations are few, or it has so few threads that it takes the time of one element. A closure's loops may be long for some elements
//! only, as in a sweep. Such groups are taken in a scattered order, so that each slice is a fair sample of those to come.

use std::time::{Duration, Instant};

use foldwork_core::Result;
use foldwork_core::internal::{Extent, Form, Kernel, Launch};

use crate::Target;

/// The limit that Windows sets. No driver tells its own.
pub const USUAL_WATCHDOG: Duration = Duration::from_secs(2);
/// What to tell a user whose kernel it has stopped.
pub const WATCHDOG_REMEDY: &str = "The GPU's watchdog stops a kernel after about 2 s. Foldwork cuts long work into short launches, but \
    not the work of one element or a custom kernel; shorten that, or use the CPU or a GPU without a display. If the limit is lower, set \
    FOLDWORK_WATCHDOG_MS to it, or lower `batch_size` or `chunk_len`";

/// A slice should take this fraction of the limit. Where one element takes longer, it may take up to that one.
const AIM: u32 = 8;
const LATEST: u32 = 2;
/// A slice has at most this many times the groups of the last, so it holds few of a kind that no sample has met.
const GROWTH: u64 = 16;
/// A multiprocessor runs this many threads about as quickly as one.
const THREADS_AT_NO_COST: u64 = 128;
/// What a slow GPU does in a second, as in `f64` on a small card. Loading and storing an element counts as that many.
const SLOW_OPERATIONS: f64 = 2e10;
const ACCESS_OPERATIONS: u64 = 16;

/// Whether the groups of `kernel` go in a scattered order. Each must then take few elements, and wait for no other.
pub fn is_sampled(kernel: &Kernel, target: &Target) -> bool {
    target.watchdog.is_some() && kernel.functions().any(|function| function.cost().has_loops)
}

/// The step from the number of one of `groups` to that of the next, modulo their count. It meets each once, and the golden ratio spreads
/// every stretch of them evenly.
pub fn scattering_step(groups: u64) -> u64 {
    let gcd = |step| {
        std::iter::successors(Some((step, groups)), |&(a, b)| (b > 0).then(|| (b, a % b))).last().map(|(a, _)| a)
    };
    let ideal = ((groups as f64 * 0.618_033_988_75) as u64).min(u64::MAX / groups.max(1));
    (1..=ideal).rev().find(|&step| gcd(step) == Some(1)).unwrap_or(1)
}

/// What is known of a kernel's time on a device that has a watchdog.
pub struct Load {
    limit: Duration,
    units: u64,
    /// The operations for each element, or each term of a product, unless loops decide them.
    each: Option<u64>,
    /// Whether its last parameter is a number of steps.
    takes_steps: bool,
}

impl Load {
    pub fn of(kernel: &Kernel, target: &Target) -> Option<Self> {
        let limit = target.watchdog?;
        let cells = |radius: [u32; 3]| radius.map(|radius| 2 * u64::from(radius) + 1).iter().product::<u64>();
        let all = || kernel.functions().map(|function| function.cost().work).sum::<u64>() + ACCESS_OPERATIONS;
        let each = (!is_sampled(kernel, target)).then(|| match &kernel.form {
            Form::Contract(contraction) => contraction.step.function.cost().work.max(1),
            Form::Slide(slide) => all() + slide.step.cost().work * cells(slide.radius),
            _ => all(),
        });
        let takes_steps = matches!(kernel.form, Form::Steps(_));
        Some(Self { limit, units: target.units.into(), each, takes_steps })
    }

    /// The pace of `groups` groups of `threads` threads, unless they are sure to be quick.
    pub fn pace(&self, launch: &Launch, groups: u64, threads: u32) -> Option<Pace> {
        let least = self.units.max(1) * THREADS_AT_NO_COST.div_ceil(threads.into());
        let Some(each) = self.each else { return Some(Pace::new(self.limit, least, least)) };
        let count = match launch.extent {
            Extent::Product { batch, m, k, n, .. } => [batch, m, k, n].map(|len| len as f64).iter().product(),
            Extent::Grid(axes) => axes.map(|len| len as f64).iter().product(),
            _ => launch.len as f64,
        };
        let steps = launch.params.last().filter(|_| self.takes_steps).map_or(1.0, |&steps| steps as f64);
        let share = SLOW_OPERATIONS * (self.limit / AIM).as_secs_f64() / (each as f64 * count * steps);
        let safe = least.max((groups as f64 * share) as u64);
        (safe < groups).then(|| Pace::new(self.limit, least, safe))
    }
}

/// The slices of one entry's groups.
pub struct Pace {
    limit: Duration,
    /// No slice is quicker for having fewer groups than this.
    least: u64,
    /// The longest that a slice has taken for the sake of one element.
    latency: Duration,
    /// The groups of the last, and its time.
    last: (u64, Duration),
    /// The groups of the next.
    pub size: u64,
}

impl Pace {
    fn new(limit: Duration, least: u64, size: u64) -> Self {
        Self { limit, least, latency: Duration::ZERO, last: Default::default(), size }
    }

    /// Times the `launch` of a slice of `groups` groups, between two calls of `wait`.
    pub fn time(
        &mut self,
        groups: u64,
        wait: impl Fn() -> Result<()>,
        launch: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let started = wait().map(|()| Instant::now())?;
        launch().and_then(|()| wait())?;
        let took = started.elapsed();
        tracing::trace!(target: "foldwork", groups, ?took, "a slice of a long launch");
        self.note(groups, took);
        Ok(())
    }

    fn note(&mut self, groups: u64, took: Duration) {
        let (last_groups, last_took) = std::mem::replace(&mut self.last, (groups, took));
        let has_shrunk_in_vain = 5 * groups < 4 * last_groups && 10 * took > 9 * last_took;
        if groups <= self.least || has_shrunk_in_vain {
            self.latency = self.latency.max(took);
        }
        let aim = (self.latency * 3 / 2).clamp(self.limit / AIM, self.limit / LATEST);
        let fitting = (groups as f64 * aim.div_duration_f64(took)) as u64;
        self.size = fitting.min(groups.saturating_mul(GROWTH)).max(self.least);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds of each slice on a model GPU that runs 256 groups at once, where a group's number gives its own `seconds`.
    fn slices(groups: u64, seconds: impl Fn(u64) -> f64) -> Vec<f64> {
        let (mut pace, step, mut first, mut times) =
            (Pace::new(USUAL_WATCHDOG, 60, 60), scattering_step(groups), 0, Vec::new());
        let mut is_done = vec![false; groups as usize];
        while first < groups {
            let count = pace.size.min(groups - first);
            let numbers = (first..first + count).map(|position| position * step % groups);
            numbers.clone().for_each(|number| assert!(!std::mem::replace(&mut is_done[number as usize], true)));
            let own = numbers.map(&seconds);
            times.push(own.clone().fold(own.sum::<f64>() / 256.0, f64::max));
            pace.note(count, Duration::from_secs_f64(times[times.len() - 1]));
            first += count;
        }
        times
    }

    #[test]
    fn slices_are_short_and_waste_little_wherever_the_costly_groups_are() {
        for groups in [1, 61, 4096, 30_030, 200_003] {
            for costly in [
                0..groups,
                groups / 2..groups,
                groups - groups / 50..groups,
                groups / 3..groups / 3 + groups / 300,
                0..0,
            ] {
                for cost in [0.001, 0.1, 0.4] {
                    let seconds = |number| if costly.contains(&number) { cost } else { 1e-6 };
                    let (times, case) = (slices(groups, seconds), format!("{costly:?} of {groups} take {cost}"));
                    assert!(times.iter().all(|&time| time < 1.0), "{case}: {times:?}");
                    let uncut = (0..groups).map(seconds).sum::<f64>() / 256.0;
                    assert!(times.iter().sum::<f64>() < 1.1 * uncut + 16.0 * cost, "{case}: {times:?}");
                }
            }
        }
    }

    #[test]
    fn a_scattered_number_cannot_overflow() {
        assert!(
            [0, 2, 1 << 32, 3 << 40].into_iter().all(|groups| scattering_step(groups).checked_mul(groups).is_some())
        );
    }
}
