//! The skeleton for elements with a costly loop whose length depends on their data, as in an ensemble of adaptive solves.
//!
//! A warp runs until its slowest lane has ended. Here a lane that has ended takes the next element from a counter instead: the
//! threads are *persistent*. The others wait while it stores one element and starts another, so lanes do that together: they
//! vote after each *stint* of a few rounds, and take elements one stint after the first has ended. Lanes that end at nearly the
//! same time thus stay in step. No element's own work changes. It needs CUDA's votes.

use std::collections::HashSet;

use foldwork_core::internal::Kernel;
use foldwork_core::internal::ir::{Binary, Expr, Function, Id, Region, Stmt, Ty};
use foldwork_core::internal::trace::{self, Handle, branch, proceed_while, when, zeros};
use foldwork_core::{Val, lit};

use super::pieces::{Values, advance, cost, defined, run};
use super::source::Source;
use super::{Item, Skeleton};
use crate::kernel::{Entry, WARP, Workgroup, temporary};
use crate::{Dialect, Target};

const THREADS: u32 = 64;
/// More than any GPU keeps going at once.
const MAX_GROUPS: u64 = 1 << 13;
/// In a cheaper round, the votes would be a large part.
const MIN_ROUND_WORK: u64 = 160;
/// What it costs to take an element, beside the element's own work outside the loop.
const TAKING_WORK: u64 = 64;
/// A stint has this many rounds for each that it costs to take an element, which may be this many.
const STINT: u32 = 4;
const MAX_ROUNDS_TO_TAKE: u64 = 8;

/// Adds the values of `stmts` that may differ between elements to `varying`. Returns whether an exit among them may.
fn spread(stmts: &[Stmt], varying: &mut HashSet<Id>) -> bool {
    let mut exits_unevenly = false;
    let pass_on = |varying: &mut HashSet<Id>, from: &[Id], to: &[Id], all: bool| {
        let found =
            Vec::from_iter(from.iter().zip(to).filter(|(from, _)| all || varying.contains(from)).map(|(_, &to)| to));
        varying.extend(found);
    };
    for stmt in stmts {
        match stmt {
            Stmt::Let { id, expr, .. } => {
                let varies = expr.operands().iter().any(|operand| varying.contains(operand));
                varying.extend(varies.then_some(id));
            }
            Stmt::If { cond, then, otherwise, results } => {
                for arm in [then, otherwise] {
                    spread(&arm.stmts, varying);
                    pass_on(varying, &arm.results, results, varying.contains(cond));
                }
            }
            Stmt::Loop { init, body, results } => {
                pass_on(varying, init, &body.args, false);
                let is_uneven = loop {
                    let (before, is_uneven) = (varying.len(), spread(&body.stmts, varying));
                    pass_on(varying, &body.results, &body.args, false);
                    if varying.len() == before {
                        break is_uneven;
                    }
                };
                pass_on(varying, &body.args, results, is_uneven);
            }
            Stmt::While(cond) => exits_unevenly |= varying.contains(cond),
            Stmt::Effect { .. } | Stmt::Custom { .. } => unreachable!("a feed has neither"),
        }
    }
    exits_unevenly
}

/// `values`, and the first of `ids` as `handles`.
fn with(values: &Values, ids: &[Id], handles: &[Handle]) -> Values {
    values.clone().into_iter().chain(ids.iter().copied().zip(handles.iter().copied())).collect()
}

/// A feed, cut up around its uneven loop.
struct Uneven<'a> {
    function: &'a Function,
    /// What comes before the loop: the part that all elements share, and the rest.
    common: Vec<Stmt>,
    before: Vec<Stmt>,
    init: &'a [Id],
    body: &'a Region,
    results: &'a [Id],
    after: &'a [Stmt],
    stint: u32,
}

impl<'a> Uneven<'a> {
    fn of(function: &'a Function) -> Option<Self> {
        let stmts = &function.body.stmts;
        let loops = stmts.iter().enumerate().filter(|(_, stmt)| matches!(stmt, Stmt::Loop { .. }));
        let (position, Stmt::Loop { init, body, results }) =
            loops.max_by_key(|(_, stmt)| cost(std::slice::from_ref(stmt)).work)?
        else {
            return None;
        };
        let (after, round_work) = (&stmts[position + 1..], cost(&body.stmts).work);
        let taking_work = cost(&stmts[..position]).work.saturating_add(cost(after).work).saturating_add(TAKING_WORK);
        let mut has_scratch = false;
        function.body.each_expr(|_, expr| has_scratch |= matches!(expr, Expr::Fill { .. } | Expr::Set { .. }));
        if round_work < MIN_ROUND_WORK || taking_work / round_work >= MAX_ROUNDS_TO_TAKE || has_scratch {
            return None;
        }
        let mut varying = HashSet::from_iter(function.body.args.iter().copied());
        spread(&stmts[..=position], &mut varying);
        if !spread(&body.stmts, &mut varying) {
            return None;
        }

        let mut shared = HashSet::new();
        let (common, before) = stmts[..position].iter().cloned().partition(|stmt| match *stmt {
            Stmt::Let { expr: Expr::Read { .. } | Expr::Check { .. } | Expr::Write { .. }, .. } => false,
            Stmt::Let { id, expr, .. } => {
                expr.operands().iter().all(|operand| shared.contains(operand)) && shared.insert(id)
            }
            _ => false,
        });
        let stint = STINT * taking_work.div_ceil(round_work) as u32;
        Some(Self { function, common, before, init, body, results, after, stint })
    }

    /// The values that an element keeps while its loop runs.
    fn kept(&self) -> Vec<Id> {
        [self.function.body.args.clone(), defined(&self.before)].concat()
    }

    /// Runs a stint from `state`. Returns whether the loop may go on, and its state.
    fn stint(&self, group: &Workgroup, values: &Values, state: &[Handle]) -> Item {
        let Region { args, stmts, results } = self.body;
        let mut last = trace::repeat(&[&[lit(0u32).handle()], state].concat(), |all| {
            let done = Val::<u32>::from_handle(all[0]);
            proceed_while(done.lt(lit(self.stint)).handle());
            [vec![(done + lit(1)).handle()], run(self.function, &with(values, args, &all[1..]), stmts, results)]
                .concat()
        });
        last[0] = (Val::<u32>::from_handle(last[0]).eq(lit(self.stint)) & group.is_alive()).handle();
        last
    }

    /// Runs stints until the warp should take new elements, if it `has_more`. A `lane` is what a stint returns.
    fn stints(&self, group: &Workgroup, values: &Values, lane: Item, has_more: Val<bool>) -> Item {
        let mut last = trace::repeat(&[vec![lit(true).handle()], lane].concat(), |all| {
            let (is_patient, lane) = (Val::<bool>::from_handle(all[0]), &all[1..]);
            let running = group.vote(Val::from_handle(lane[0]));
            proceed_while((running.ne(lit(0)) & is_patient).handle());
            let is_patient = running.eq(lit(u32::MAX)) | !has_more;
            [vec![is_patient.handle()], branch(lane[0], || self.stint(group, values, &lane[1..]), || lane.to_vec())]
                .concat()
        });
        last.split_off(1)
    }
}

/// A new number for each lane that `wants` one, and the number after the last of those.
fn tickets(group: &Workgroup, wants: Val<bool>) -> (Val<u64>, Val<u64>) {
    let (lanes, lane) = (group.vote(wants), group.thread_id() % lit(WARP));
    let count = |lanes: Val<u32>| lanes.count_ones().cast::<u64>();
    let draw = || vec![group.atomic(temporary(0, &[Ty::U64])[0], Binary::Add, lit(0u32), count(lanes).handle())];
    let drawn = Val::<u64>::from_handle(branch(lane.eq(lit(0)).handle(), draw, || zeros(&[Ty::U64]))[0]);
    let [low, high] = [drawn, drawn >> lit(32u64)].map(|half| group.shuffle(half.cast(), lit(0)).cast::<u64>());
    let first = low | high << lit(32u64);
    (first + count(lanes & ((lit(1u32) << lane) - lit(1))), first + count(lanes))
}

pub fn skeleton(kernel: &Kernel, target: &Target) -> Option<Skeleton> {
    let (function, source) = (&kernel.feed.function, Source::of(kernel));
    // Persistent threads do all the work in one launch, which a watchdog may not allow.
    let is_possible = target.dialect == Dialect::Cuda && target.max_threads >= THREADS && target.watchdog.is_none();
    let uneven = is_possible.then(|| Uneven::of(function))??;
    let kept = uneven.kept();
    let entry = Entry::trace("map_with_refills", THREADS, |group| {
        let ([len], mut common) = (group.words(), Values::new());
        advance(function, &mut common, &uneven.common);
        // A thread's state: whether it has an element, its index and what it keeps, and then its lane.
        let types = |ids: &[Id]| Vec::from_iter(ids.iter().map(|&id| function.ty(id)));
        let types = [vec![Ty::Bool, Ty::U64], types(&kept), vec![Ty::Bool], types(uneven.init)].concat();
        let first_of_lane = 2 + kept.len();
        trace::repeat(&zeros(&types), |old| {
            let [has_element, is_running] = [old[0], old[first_of_lane]].map(Val::<bool>::from_handle);
            when(has_element & !is_running, || {
                let values = with(&with(&common, &kept, &old[2..]), uneven.results, &old[first_of_lane + 1..]);
                let results = run(function, &values, uneven.after, &function.body.results);
                group.store_row(&source.stores, Val::<u64>::from_handle(old[1]), &results);
            });
            let (at, end) = tickets(group, !is_running);
            let take = || {
                let mut values = with(&common, &kept, &source.arguments(at, source.load(group, at, 1).remove(0)));
                advance(function, &mut values, &uneven.before);
                let [own, state] = [&kept, uneven.init].map(|ids| Item::from_iter(ids.iter().map(|id| values[id])));
                [vec![lit(true).handle(), at.handle()], own, vec![lit(true).handle()], state].concat()
            };
            let mut new =
                branch((!is_running & at.lt(len)).handle(), take, || [&[is_running.handle()], &old[1..]].concat());
            proceed_while(group.vote(Val::from_handle(new[0])).ne(lit(0)).handle());
            let lane = new.split_off(first_of_lane);
            let lane = uneven.stints(group, &with(&common, &kept, &new[2..]), lane, end.lt(len));
            [new, lane].concat()
        });
    });
    Some(Skeleton::new(vec![entry], move |host| {
        let counter = host.table(&[Ty::U64], 1)?;
        host.launch().clear(&counter[0], 2)?;
        host.start(0, host.len().div_ceil(THREADS.into()).min(MAX_GROUPS), &[host.len()], &[&counter])
    }))
}
