//! Means, variances and quantiles over the members of an ensemble.

use foldwork::{
    Array, Components, Device, Element, Float, Result, Val, add, assume_associative, cond, eval, lit, select, val, zip,
};

use crate::floats::{not_numbers, width};
use crate::ode::{Solution, Status};

/// A count; and for each component one of its values, the distance from that to its mean, and its mean squared distance
/// from the mean. Under a large offset, the mean itself would have too few digits. With a count of zero, the rest means
/// nothing.
type Moment<Y> = (usize, [Y; 3]);

/// The moments of two samples together, by the formula of Chan, Golub and LeVeque. An empty sample changes no bit.
fn merge<T: Float, Y: Components<T>>(a: (Val<usize>, [Y; 3]), b: (Val<usize>, [Y; 3])) -> (Val<usize>, [Y; 3]) {
    let [own_share, share] = [a.0, b.0].map(|count| count.cast::<T>() / (a.0 + b.0).cast::<T>());
    let [pivots, means, variances] = a.1.map(Components::components);
    let [other_pivots, other_means, other_variances] = b.1.map(Components::components);
    let component = |c: usize| {
        let gap = (other_pivots[c] - pivots[c]) + (other_means[c] - means[c]);
        let within = variances[c].mul_add(own_share, other_variances[c] * share);
        (gap.mul_add(share, means[c]), (gap * own_share).mul_add(gap * share, within))
    };
    let (means, variances): (Vec<_>, Vec<_>) = (0..means.len()).map(component).unzip();
    let both = (a.0 + b.0, [a.1[0], Y::from_components(&means), Y::from_components(&variances)]);
    select(b.0.eq(lit(0)), a, select::<(Val<usize>, [Y; 3])>(a.0.eq(lit(0)), b, both))
}

/// The moments at each save time, over batches whose size is one power of two.
///
/// The members are combined as one perfect binary tree, padded with empty samples. So where the batches end changes no bit.
pub(super) struct Moments<Y> {
    empty: Array<Moment<Y>>,
    /// The subtrees that are complete, largest first: how many batches each has, and its moments.
    blocks: Vec<(usize, Array<Moment<Y>>)>,
}

impl<Y: Element> Moments<Y> {
    #[track_caller]
    pub fn new(dev: &Device, saves: usize) -> Self {
        Self { empty: dev.full(saves, not_numbers()), blocks: Vec::new() }
    }

    /// Takes in as much of each row of `states` as is `counted`. Only the last batch may be shorter than the others.
    #[track_caller]
    pub fn add<T: Float>(&mut self, states: &Array<Y, 2>, counted: &Array<usize>) -> Result<()>
    where
        Y::Val: Components<T>,
    {
        let [members, saves] = states.shape();
        let singles = states.device().indices([members.next_power_of_two(), saves]).map(|[member, save]| {
            let single = || {
                let y = states.at([member, save]);
                let zero = Y::Val::from_components(&vec![lit(T::of(0.0)); y.components().len()]);
                (save.lt(counted.at(member)).cast::<usize>(), [y, zero, zero])
            };
            cond::<<Moment<Y> as Element>::Val, _, _>(member.lt(members), single, || lit(not_numbers::<Moment<Y>>()))
        });
        let (mut batches, mut total) = (1, singles.fold_axis(0, not_numbers::<Moment<Y>>(), assume_associative(merge)));
        while let Some((_, earlier)) = self.blocks.pop_if(|block| block.0 == batches) {
            (batches, total) = (2 * batches, zip(earlier, total).map(|(a, b)| merge(a, b)).store()?);
        }
        self.blocks.push((batches, total.store()?));
        Ok(())
    }

    /// The first count, the means and the variances.
    #[track_caller]
    pub fn finish<T: Float>(self) -> Result<(usize, Vec<Y>, Vec<Y>)>
    where
        Y::Val: Components<T>,
    {
        let mut total = self.empty;
        for (_, block) in self.blocks.into_iter().rev() {
            total = zip(block, total).map(|(a, b)| merge(a, b));
        }
        let all = total.map(|(count, [pivot, mean, variance])| {
            select::<<(usize, Y, Y) as Element>::Val>(
                count.eq(lit(0)),
                lit(not_numbers::<(usize, Y, Y)>()),
                (count, add(pivot, mean), variance),
            )
        });
        let all: Vec<(usize, Y, Y)> = all.to_vec()?;
        let (mean, variance) = all.iter().map(|&(_, mean, variance)| (mean, variance)).unzip();
        Ok((all.first().map_or(0, |first| first.0), mean, variance))
    }
}

/// For each of the `ends` of some members, how many of its states at `times` count.
#[track_caller]
pub(super) fn counted_saves<T: Float, Y: Element>(times: &[T], ends: &Array<Solution<T, Y>>) -> Result<Array<usize>> {
    let (all, sign) = (ends.device().array(times)?, T::of(if times.last() < times.first() { -1.0 } else { 1.0 }));
    Ok(ends.map(|end| {
        let reached = || all.seq().take_while(|time| (time * sign).le(end.t * sign)).count();
        cond::<Val<usize>, _, _>(end.status.is(lit(Status::Stopped)), reached, || {
            end.status.is_ok().cast::<usize>() * times.len()
        })
    }))
}

/// [`Run::quantiles`](super::Run::quantiles) of as many `states` of each member as are `counted`. They may also be on the device.
#[track_caller]
pub(super) fn quantiles_of<T: Float, Y: Element<Val: Components<T>>>(
    dev: &Device,
    (states, on_device): (&[Y], Option<Array<Y, 2>>),
    counted: &[usize],
    saves: usize,
    levels: &[f64],
) -> Result<Vec<Vec<Y>>> {
    let mut by_level = vec![Vec::new(); levels.len()];
    let mut members = Vec::from_iter(0..counted.len());
    let mut numbers = None::<Array<usize>>;
    for save in (0..saves).filter(|_| !levels.is_empty()) {
        members.retain(|&member| save < counted[member]);
        let sample = match &on_device {
            Some(states) => {
                let own = match numbers.filter(|known| known.len() == members.len()) {
                    Some(known) => known,
                    None => dev.array(&members)?,
                };
                numbers = Some(own.clone());
                own.map(|member| states.at([member, val(save)])).store()?
            }
            None => dev.array(&members.iter().map(|member| states[member * saves + save]).collect::<Vec<Y>>())?,
        };
        by_level.iter_mut().zip(quantiles(&sample, levels)?).for_each(|(all, one)| all.push(one));
    }
    Ok(by_level)
}

/// For each of `levels`, the quantile of each component of `sample`.
#[track_caller]
fn quantiles<T: Float, Y: Element<Val: Components<T>>>(sample: &Array<Y>, levels: &[f64]) -> Result<Vec<Y>> {
    let Some(last) = sample.len().checked_sub(1) else { return Ok(vec![not_numbers(); levels.len()]) };
    let mut sorted = Vec::new();
    for c in 0..width::<Y::Val>() {
        sorted.push(sample.map(|y| y.components()[c]).sort());
    }
    let sorted = eval(sorted)?;
    let place = |&level: &f64| ((level * last as f64) as usize, T::of((level * last as f64).fract()));
    let places = sample.device().array(&levels.iter().map(place).collect::<Vec<_>>())?;
    let between = |(below, fraction): (Val<usize>, Val<T>)| {
        let component = |sorted: &Array<T>| {
            (sorted.at((below + 1).min(last)) - sorted.at(below)).mul_add(fraction, sorted.at(below))
        };
        Y::Val::from_components(&sorted.iter().map(component).collect::<Vec<_>>())
    };
    places.map::<Y::Val, _>(between).to_vec()
}
