//! Marches through a tile of three dimensions, a plane at a time.
//!
//! A tile that fits on the chip whole would be mostly border. So each step is a *stage* of a pipeline, which *lags* some planes
//! behind the one before it, and keeps only the few planes that its windows reach.

use foldwork_core::internal::trace::{self, branch};
use foldwork_core::internal::{Kernel, Steps};
use foldwork_core::{Val, lit, select};

use super::patch::{Exchange, Patch, U32};
use crate::kernel::Workgroup;
use crate::skeleton::source::Source;
use crate::skeleton::{Item, div_rem, fold_through, results, split};

/// A step, as one on a plane.
pub struct Stage {
    /// The columns that were made for earlier planes come after the fields here.
    pub flat: Steps,
    /// For each of those, the column that becomes it in the next plane.
    pub earlier: Vec<u32>,
    /// The column of each field in the plane of the next ones.
    unchanged: Vec<u32>,
    /// How many planes each sweep lags behind the fields, and how many the next fields do.
    lags: Vec<u32>,
    pub lag: u32,
}

impl Stage {
    pub fn of(steps: &Steps) -> Self {
        let fields = steps.next.len() as u32;
        let (mut own_lags, mut lags) = (vec![0; fields as usize], Vec::new());
        for sweep in &steps.sweeps {
            let lag = sweep.cells.iter().map(|&(column, [z, ..])| own_lags[column as usize] + z).fold(0, i32::max);
            own_lags.extend(sweep.inside.body.results.iter().map(|_| lag));
            lags.push(lag);
        }
        let lag = steps.next.iter().map(|&column| own_lags[column as usize]).fold(0, i32::max);

        // Each pair is a column, and the lag of the plane in which it is wanted.
        let read = steps.sweeps.iter().zip(&lags);
        let read = read.flat_map(|(sweep, lag)| sweep.cells.iter().map(move |&(column, [z, ..])| (column, lag - z)));
        let wanted = read.chain(steps.next.iter().copied().chain(0..fields).map(|column| (column, lag)));
        let kept = wanted.flat_map(|(column, lag)| (own_lags[column as usize] + 1..=lag).map(move |lag| (column, lag)));
        let kept = Vec::from_iter(std::collections::BTreeSet::from_iter(kept));
        let number = |column: u32, lag: i32| match kept.binary_search(&(column, lag)) {
            Ok(position) => fields + position as u32,
            Err(_) if column < fields => column,
            Err(_) => column + kept.len() as u32,
        };

        let mut flat = steps.clone();
        flat.tile.patch[0] = 1;
        flat.columns
            .splice(fields as usize..fields as usize, kept.iter().map(|&(column, _)| steps.columns[column as usize]));
        flat.next.iter_mut().for_each(|column| *column = number(*column, lag));
        for (sweep, lag) in flat.sweeps.iter_mut().zip(&lags) {
            sweep.cells.iter_mut().for_each(|(column, [z, ..])| *column = number(*column, lag - std::mem::take(z)));
        }
        Self {
            flat,
            earlier: kept.iter().map(|&(column, lag)| number(column, lag - 1)).collect(),
            unchanged: (0..fields).map(|field| number(field, lag)).collect(),
            lags: lags.into_iter().map(|lag| lag as u32).collect(),
            lag: lag as u32,
        }
    }
}

/// Takes a tile through the steps up to the `last`. The stages after that pass their fields on.
pub fn march(group: &Workgroup, kernel: &Kernel, steps: &Steps, last: Val<u64>) {
    let (stage, stages) = (Stage::of(steps), steps.tile.stages);
    let (exchanges, source) = (Exchange::all(&stage.flat, stage.flat.tile), Source::of(kernel));
    let patch = Patch::new(group, &stage.flat, &exchanges);
    let ([first, planes], owned) = (patch.planes(), patch.owned_planes.clone());
    let wrapped = |z: U32| select(z.ge(planes), z - planes, z);
    let backwards = Vec::from_iter(
        (0..=stages * stage.lag.max(1) + steps.reach[0][1]).map(|lag| planes - div_rem(lit(lag), planes).1),
    );

    let fields = patch.load(&source);
    let cells = stage.flat.tile.patch.iter().product::<u32>() as usize;
    let blank = stage.earlier.iter().map(|&column| stage.flat.columns[column as usize]);
    let blank =
        Vec::from_iter(blank.map(|(ty, is_uniform)| vec![trace::constant(ty, 0); if is_uniform { 1 } else { cells }]));
    let start = [vec![vec![first.handle()]], fields.clone(), vec![blank.clone(); stages as usize].concat()].concat();
    let advance = |count: Val<u64>, all: Item| {
        let mut state = split(&all, &start).into_iter();
        let (z, mut take) = (U32::from_handle(all[0]), |count: usize| Vec::from_iter(state.by_ref().take(count)));
        let lagging = |lag: u32, counts: Val<bool>| {
            let is_owned = (count.cast::<u32>() - lit(lag) - owned.start).lt(owned.end - owned.start);
            patch.in_plane(wrapped(z + backwards[lag as usize]), is_owned & counts)
        };
        // The next plane is on its way while this one is worked on.
        let following = wrapped(z + lit(1));
        let mut next =
            [vec![following.handle()], patch.in_plane(following, lit(false)).load(&source).concat()].concat();
        let mut current = take(1 + fields.len()).split_off(1);
        for number in 0..stages {
            let is_due = if number == 0 { lit(true) } else { last.ge(lit(u64::from(number))) };
            let mut columns = [current, take(blank.len())].concat();
            for (sweep, &lag) in stage.lags.iter().enumerate() {
                let plane = lagging(number * stage.lag + lag, is_due);
                plane.sweep(sweep, &mut columns, plane.is_inside());
            }
            next.extend(stage.earlier.iter().flat_map(|&column| &columns[column as usize]));
            let cells = |which: &[u32]| which.iter().flat_map(|&column| columns[column as usize].clone()).collect();
            current = split(&branch(is_due.handle(), || cells(&stage.flat.next), || cells(&stage.unchanged)), &fields);
        }
        lagging(stages * stage.lag, lit(true)).store(&results(kernel), &current);
        next
    };
    fold_through((owned.end + lit(stages * stage.lag) - lit(1)).cast(), start.concat(), |_| lit(true), advance);
}
