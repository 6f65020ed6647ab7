//! An ensemble whose members are shared out among several devices.

use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;
use std::panic::Location;

use foldwork::{Components, Device, Element, Float, Group, Result, eval};

use super::statistics::{Moments, counted_saves, quantiles_of};
use super::{Ensemble, Run, Solution, Summary, Times, check_levels};
use crate::blamed;

/// Some members' states at the save times, and their ends.
type Solved<T, Y> = (Vec<Y>, Vec<Solution<T, Y>>);

impl<T: Float, Y: Element<Val: Components<T>>, P: Element> Ensemble<'_, T, Y, P> {
    /// [`run`](Self::run), with each batch shared out among the devices of `group`. The results have the same bits.
    ///
    /// The model is traced for each device, and can read no arrays unless all the devices are one.
    #[track_caller]
    pub fn run_on(mut self, group: &Group, levels: &[f64]) -> Result<Run<T, Y>> {
        let [count, _] = self.sizes(levels)?;
        let (states, ends) = self.solve_members(group, 0..count)?;
        let (fastest, _) = group
            .devices()
            .iter()
            .zip(group.weights())
            .max_by(|a, b| a.1.total_cmp(b.1))
            .expect("a group has a device");
        self.summarise(fastest, states, ends, levels)
    }

    /// The numbers of members and of times, if all is well.
    #[doc(hidden)]
    #[track_caller]
    pub fn sizes(&self, levels: &[f64]) -> Result<[usize; 2]> {
        check_levels(levels)?;
        Ok([self.count()?, self.times.len()])
    }

    /// A hash of all but the model, which is the same in each process of one program.
    #[doc(hidden)]
    pub fn digest(&self, levels: &[f64]) -> u64 {
        fn take<E: Element>(hasher: &mut DefaultHasher, items: &[E]) {
            items.iter().for_each(|item| item.each_word(&mut |word| hasher.write_u64(word)));
        }
        let mut hasher = DefaultHasher::new();
        hasher.write(format!("{:?}", (&self.solver, self.times, levels)).as_bytes());
        take(&mut hasher, self.initial_states);
        take(&mut hasher, self.parameters);
        hasher.finish()
    }

    /// Solves `members`, or those before a cancellation.
    #[doc(hidden)]
    #[track_caller]
    pub fn solve_members(&mut self, group: &Group, members: Range<usize>) -> Result<Solved<T, Y>> {
        let (devices, mut times, mut size) = (group.devices(), Vec::new(), usize::MAX);
        for device in devices {
            times.push(Times::new(device, self.times)?);
            size = size.min(self.batch_len(device));
        }
        let (mut states, mut ends) = (Vec::new(), Vec::new());
        let caller = Location::caller();
        for start in members.clone().step_by(size) {
            let mut parts = Vec::new();
            for (k, share) in group.shares(size.min(members.end - start)).into_iter().enumerate() {
                parts.push(self.solve(&devices[k], &times[k], start + share.start..start + share.end)?);
            }
            let read = |k: usize| eval(&parts[k]).and_then(|(states, ends)| Ok((states.to_vec()?, ends.to_vec()?)));
            for mut solved in group.each(read).map_err(|error| blamed(error, caller))? {
                states.append(&mut solved.0);
                ends.append(&mut solved.1);
            }
            if (self.progress)(ends.len(), members.len()).is_break() {
                break;
            }
        }
        Ok((states, ends))
    }

    /// The run whose first members have these results.
    #[doc(hidden)]
    #[track_caller]
    pub fn summarise(
        &self,
        dev: &Device,
        states: Vec<Y>,
        ends: Vec<Solution<T, Y>>,
        levels: &[f64],
    ) -> Result<Run<T, Y>> {
        let (saves, size) = (self.times.len(), self.batch_len(dev));
        let mut moments = Moments::new(dev, saves);
        let mut counts = Vec::new();
        for (states, ends) in states.chunks(size.saturating_mul(saves)).zip(ends.chunks(size)) {
            let counted = counted_saves(self.times, &dev.array(ends)?)?;
            moments.add(&dev.array(states)?.reshape([ends.len(), saves]), &counted)?;
            counts.append(&mut counted.to_vec()?);
        }
        let summary = Summary::of(moments, ends.len(), self.count()?)?;
        let quantiles = quantiles_of(dev, (&states, None), &counts, saves, levels)?;
        Ok(Run { states, ends, summary, quantiles })
    }
}
