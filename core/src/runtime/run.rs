//! Runs a graph's plan on its bindings, and lets the nodes keep their results.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::runner::{Programs, Runner};
use super::snapshot::Snapshot;
use super::time_loop::Progress;
use super::{Device, FaultCell, Node, Program, State, Stored};
use crate::plan::{Plan, Slot, Task};
use crate::{Result, trace};

/// Deferred checks pile up to this number before a run waits for them.
const MAX_UNCHECKED: usize = 64;
/// Larger graphs are seldom seen twice. Their kernels are cached all the same.
const MAX_CACHED_NODES: usize = 2048;

/// When a run's faults are looked at.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Faults {
    /// Before any node keeps a result, so that a failed read changes nothing.
    Check,
    /// At a later read of a root.
    Defer,
}

/// A plan, and from its first run on the program of each task.
pub(super) struct Executable {
    plan: Plan,
    programs: Programs,
}

impl Executable {
    fn of(snapshot: &Snapshot, device: &Device) -> Arc<Self> {
        let graph = &snapshot.graph;
        let new = || Arc::new(Self { plan: Plan::new(graph, device), programs: Programs::default() });
        if graph.nodes.len() > MAX_CACHED_NODES {
            return new();
        }
        device.plans().get(graph).unwrap_or_else(|| device.plans().insert(graph.clone(), new()))
    }
}

/// Starts whatever work `roots` need, which must share a device, and returns their columns.
pub(crate) fn run(roots: &[&Arc<Node>], faults: Faults) -> Result<SmallVec<[Stored; 1]>> {
    run_with(roots, faults, None, None)
}

/// [`run`], taking the buffers of a stored node that is never used again, so that they can be written in place. Its
/// loops report their `progress`.
pub(crate) fn run_with(
    roots: &[&Arc<Node>],
    faults: Faults,
    spent: Option<&Node>,
    progress: Option<&Progress>,
) -> Result<SmallVec<[Stored; 1]>> {
    // Skeletons are traced too, and must be exact.
    trace::while_waiting(|| {
        let (mut snapshot, device) = (Snapshot::new(roots)?, &roots[0].device);
        if faults == Faults::Check {
            snapshot.check_earlier_runs(device)?;
        }
        if let Some(stored) = snapshot.roots.iter().map(|&root| snapshot.entries[root].stored().cloned()).collect() {
            return Ok(stored);
        }
        let mut executable = Executable::of(&snapshot, device);
        if faults == Faults::Defer && !snapshot.roots_share_fate(&executable.plan) {
            drop(snapshot);
            // A failed check changes nothing, so each root can then meet its own fate.
            return run_with(roots, Faults::Check, spent, progress)
                .or_else(|_| roots.iter().map(|&root| Ok(run(&[root], Faults::Defer)?.remove(0))).collect());
        }
        // A loop may never end on garbage, and a kernel can look at only one cell to see whether it has any.
        let is_unguarded = executable.plan.has_loops && !FaultCell::are_a_chain(&snapshot.unchecked);
        if is_unguarded || snapshot.unchecked.len() >= MAX_UNCHECKED {
            snapshot.check_earlier_runs(device)?;
            executable = Executable::of(&snapshot, device);
        }
        run_plan(snapshot, &executable, device, faults, spent, progress)
    })
}

fn run_plan(
    mut snapshot: Snapshot,
    executable: &Executable,
    device: &Device,
    faults: Faults,
    spent: Option<&Node>,
    progress: Option<&Progress>,
) -> Result<SmallVec<[Stored; 1]>> {
    let plan = &executable.plan;
    let programs = executable.programs.of(&plan.tasks, &snapshot, device)?;
    let mut unchecked = snapshot.unchecked.clone();

    let mut slots = Vec::with_capacity(plan.slots);
    let stored = snapshot.entries.iter().filter_map(|entry| entry.stored());
    slots.extend(stored.flat_map(|stored| &stored.columns).cloned().map(Some));
    slots.resize(plan.slots, None);
    snapshot.drop_buffers();
    if let Some(Ok(state)) = spent.map(|node| &node.state)
        && let State::Stored(stored) = &mut *state.lock()
    {
        stored.columns.clear();
    }

    let mut runner = Runner::new(&snapshot, device, slots);
    match (launch_all(&mut runner, &plan.tasks, programs, unchecked.last(), progress)?, faults) {
        (Some(cell), Faults::Check) => cell.check(device)?,
        (cell, _) => unchecked.extend(cell.map(Arc::new)),
    }

    // A node that an unchecked fault elsewhere may have spoilt stays lazy. Where that makes a time loop repeat its earlier
    // steps, it is better to wait.
    let is_safe = |node: usize| {
        unchecked.is_empty() || snapshot.graph.nodes[node].usage.is_root || snapshot.shares_fate(plan, node)
    };
    let (mut kept, at_risk): (SmallVec<[_; 4]>, SmallVec<[_; 4]>) =
        plan.results.iter().partition(|(node, _)| is_safe(*node));
    if !at_risk.is_empty() && snapshot.repeats_work() && unchecked.iter().all(|cell| cell.check(device).is_ok()) {
        unchecked.clear();
        kept.extend(at_risk);
    }
    let stored = |slots: &[Slot]| Stored { columns: runner.buffers(slots), unchecked: unchecked.clone() };
    for (node, slots) in kept {
        if let Ok(state) = &snapshot.entries[*node].node.state {
            *state.lock() = State::Stored(stored(slots));
        }
    }
    snapshot.entries.iter().for_each(|entry| entry.node.computed.store(true, Relaxed));
    let result = |&root: &usize| match plan.results.binary_search_by_key(&root, |&(node, _)| node) {
        Ok(position) => stored(&plan.results[position].1),
        Err(_) => snapshot.entries[root].stored().expect("a root without a result was stored").clone(),
    };
    let results = snapshot.roots.iter().map(result).collect();
    drop(runner);
    snapshot.recycle();
    Ok(results)
}

/// Returns the run's fault cell, if any of its tasks can fault. It `follows` a run that has not been checked.
fn launch_all(
    runner: &mut Runner,
    tasks: &[Task],
    programs: &[Option<Arc<dyn Program>>],
    follows: Option<&Arc<FaultCell>>,
    progress: Option<&Progress>,
) -> Result<Option<FaultCell>> {
    let Runner { snapshot, device, .. } = *runner;
    let sites: Vec<_> = tasks.iter().flat_map(|task| &task.sites).map(|&site| snapshot.site(site)).collect();
    let own = if sites.is_empty() { None } else { Some(FaultCell::new(device, sites, follows)?) };
    let guard = own.as_ref().or(follows.map(Arc::as_ref)).map(|cell| (&cell.buffer, cell.first_code));
    runner.launch_all(tasks, programs, guard, progress).map(|()| own)
}
