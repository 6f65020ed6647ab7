//! The planner: a pure function from a graph and a target's abilities to a list of kernels.
//!
//! The graph is lowered first. [`storage`] decides which of its simple nodes get buffers, [`schedule`] groups those into
//! passes, and [`handover`] makes one of some in a row. Each pass is then cut out as a [`fusion`], which has no lengths, and
//! [`fuse`] turns that into a kernel. So a new length takes a new plan, but seldom a new kernel. Last, [`chain`] joins the
//! kernels that work on the same rows.

#[allow(missing_docs, reason = "the back ends' interface is not for users")]
mod chain;
mod fuse;
mod fusion;
mod handover;
mod inline;
#[allow(missing_docs, reason = "the back ends' interface is not for users")]
mod kernel;
#[allow(missing_docs, reason = "the back ends' interface is not for users")]
mod resident;
mod schedule;
mod slots;
#[allow(missing_docs, reason = "the back ends' interface is not for users")]
mod steps;
mod storage;
#[allow(missing_docs, reason = "the back ends' interface is not for users")]
mod strides;
mod time_loop;

use std::sync::Arc;

pub use chain::{Chain, RowLength, Stage};
use fusion::Cut;
pub use kernel::{
    Contraction, Extent, Feed, Form, Index, Interior, Kernel, Leg, Operator, Results, Rows, Sizes, Slide, Teams,
};
pub use resident::{Phase, Resident};
use schedule::Pass;
use slots::Columns;
pub use steps::{Cover, Steps, Sweep, TileShape, Unfused};
pub(crate) use storage::is_affordable;
pub use strides::{Crossing, HostView, Step, Strided, Strides};
pub use time_loop::DEPTH_ON_CHIP;
pub(crate) use time_loop::{LoopPlan, StepPlan};

use crate::graph::Graph;
pub use crate::graph::{ALIGNMENT, Parts};
use crate::ir::Ty;
use crate::lower::{Blame, Cells, Kind, Node, Simple, Target, Word, lower};
pub use crate::lower::{Blocks, PLACE, padded_shape, sortable_row};

/// All that the planner may ask of a device.
pub(crate) trait Abilities {
    fn target(&self) -> Target;

    /// Whether it runs a [handover](Form::Handover) among `teams`, of parts whose columns have these types.
    fn hands_over(&self, teams: Teams, types: &[Ty]) -> bool;

    /// The same for a [relay](Form::Relay).
    fn relays(&self, legs: &[Leg], types: &[Ty]) -> bool;

    /// Whether it runs `kernel`, which is a [chain](Form::Chain), with each row on the chip.
    fn keeps_rows(&self, kernel: &Kernel) -> bool;

    /// Whether it runs `kernel`, which is [resident](Form::Resident), and that beats a launch for each phase.
    fn keeps_state(&self, kernel: &Kernel) -> bool;

    /// The tile for `steps` over a grid of this `shape`, and how many it takes at once, if that beats `unfused` ones.
    fn tiles(&self, steps: &Steps, shape: [usize; 3], unfused: Unfused) -> Option<(TileShape, usize)>;
}

/// A column of data while a plan runs. The columns of the stored nodes come first, in the graph's order.
pub(crate) type Slot = u32;

/// Where it names nodes, they are those of the user's graph.
pub(crate) struct Plan {
    pub slots: usize,
    pub tasks: Vec<Task>,
    /// The nodes that keep their results, in order, and the columns of each.
    pub results: Vec<(usize, Vec<Slot>)>,
    /// For each node, whether its own work has a check.
    pub can_fault: Vec<bool>,
    pub has_loops: bool,
}

/// One run of a kernel.
#[derive(Clone)]
pub(crate) struct Task {
    pub kernel: Arc<Kernel>,
    /// The number of indices.
    pub len: usize,
    pub extent: Extent,
    /// The node that gives the kernel its form, and is blamed if it cannot run.
    pub lead: usize,
    /// The nodes that it does work for, in order.
    pub nodes: Vec<usize>,
    pub params: Vec<Word>,
    pub sites: Vec<Blame>,
    pub inputs: Vec<Slot>,
    /// What the outputs start as, if the kernel writes only some of their cells.
    pub base: Vec<Slot>,
    /// Each with its size in bytes.
    pub outputs: Vec<(Slot, usize)>,
    /// The slots that nothing needs afterwards.
    pub release: Vec<Slot>,
}

impl Plan {
    pub fn new(graph: &Graph, device: &dyn Abilities) -> Self {
        debug_assert_eq!(graph.verify(), Ok(()), "{graph}");
        Self::of_simple(&lower(graph, device.target()), graph.nodes.len(), graph.may_have_faulted, device)
    }

    /// The plan of a lowered graph that has this many nodes of the user's.
    fn of_simple(simple: &Simple, origins: usize, mut may_have_faulted: bool, device: &dyn Abilities) -> Self {
        let nodes = &simple.nodes[..];
        let mut storage = storage::Storage::decide(nodes, device.target());
        let mut passes = schedule::schedule(nodes, &storage);
        if storage.store_shared_work(passes.iter().map(Pass::nodes)) {
            passes = schedule::schedule(nodes, &storage);
        }
        handover::join(nodes, &storage, device, &mut passes);

        let mut columns = Columns::new(nodes.len());
        for (number, node) in nodes.iter().enumerate().filter(|(_, node)| node.is_stored()) {
            columns.assign_fresh(number, node.types.len());
        }
        let mut tasks = Vec::new();
        for pass in &passes {
            let task = Task::of(nodes, pass, &mut columns, may_have_faulted);
            may_have_faulted |= task.as_ref().is_some_and(|task| !task.sites.is_empty());
            tasks.extend(task);
        }

        let kept = |(number, &result): (usize, &usize)| {
            let usage = nodes[result].usage;
            let is_wanted = !nodes[result].is_stored() && (usage.is_root || usage.is_held);
            Some((number, columns.of(result).filter(|_| is_wanted)?.to_vec()))
        };
        let results = simple.results.iter().enumerate().filter_map(kept).collect();
        let mut can_fault = vec![false; origins];
        nodes.iter().for_each(|node| can_fault[node.origin] |= node.cost().has_checks);
        let has_loops = nodes.iter().any(|node| node.cost().has_loops || node.kind == Kind::Loop);
        let mut plan = Self { slots: columns.count(), tasks, results, can_fault, has_loops };
        plan.join_chains(device);
        let mut is_kept = vec![false; plan.slots];
        plan.results.iter().flat_map(|(_, slots)| slots).for_each(|&slot| is_kept[slot as usize] = true);
        plan.release_after_last_use(is_kept);
        plan
    }

    /// `needed` has the slots that are wanted after the last task.
    fn release_after_last_use(&mut self, mut needed: Vec<bool>) {
        for task in self.tasks.iter_mut().rev() {
            let used = task.inputs.iter().chain(&task.base).copied().chain(task.outputs.iter().map(|&(slot, _)| slot));
            task.release = used.filter(|&slot| !std::mem::replace(&mut needed[slot as usize], true)).collect();
        }
    }
}

impl Task {
    /// A loop makes its own outputs.
    fn of_loop(nodes: &[Node], node: usize, columns: &mut Columns) -> Self {
        let Node { inputs, types, len, origin, .. } = &nodes[node];
        let (params, feed, form) = (Vec::new(), Feed::default(), Form::Loop);
        let stored = |&input: &usize| columns.of(input).expect("a loop's inputs are stored");
        Self {
            kernel: Arc::new(Kernel { params, inputs: Vec::new(), feed, stores: 0, form, guarded: false }),
            len: *len,
            extent: Extent::None,
            lead: *origin,
            nodes: vec![*origin],
            params: Vec::new(),
            sites: Vec::new(),
            inputs: inputs.iter().flat_map(stored).copied().collect(),
            base: Vec::new(),
            outputs: columns.assign_fresh(node, types.len()).into_iter().map(|slot| (slot, 0)).collect(),
            release: Vec::new(),
        }
    }

    /// The task that runs `pass`, or `None` if all its columns exist already. Either way its nodes get their slots.
    fn of(nodes: &[Node], pass: &Pass, columns: &mut Columns, may_have_faulted: bool) -> Option<Self> {
        if nodes[pass.lead()].kind == Kind::Loop {
            return Some(Self::of_loop(nodes, pass.lead(), columns));
        }
        let (fusion, cut) = Cut::out(nodes, pass, columns, may_have_faulted);
        let fused = fuse::fused(fusion);
        // The slots of the fusion's stored terms are followed by new ones.
        let mut slots = cut.slots.clone();
        slots.extend(fused.outputs.iter().map(|_| columns.fresh()));
        let in_plan = |own: &[Slot]| -> Vec<Slot> { own.iter().map(|&slot| slots[slot as usize]).collect() };
        fused.columns.iter().for_each(|(term, own)| columns.set(cut.nodes[*term], in_plan(own)));

        let kernel = fused.kernel.clone()?;
        let lead = &nodes[pass.lead()];
        let cells = |position: usize| match &lead.kind {
            _ if position < kernel.stores => pass.len,
            Kind::Write(Cells::Uneven(lens)) | Kind::Steps { lens, .. } => lens[position],
            Kind::Filter if position + 1 == fused.outputs.len() => 1,
            _ => lead.len,
        };
        let bytes =
            fused.output_types.iter().enumerate().map(|(position, ty)| ty.size().saturating_mul(cells(position)));
        let is_computed = |&&node: &&usize| !nodes[node].is_stored() && !cut.is_read_from_a_slot(node);
        let mut origins: Vec<usize> = cut.nodes.iter().filter(is_computed).map(|&node| nodes[node].origin).collect();
        origins.sort_unstable();
        origins.dedup();
        Some(Self {
            len: pass.len,
            extent: pass.extent(nodes),
            lead: lead.origin,
            nodes: origins,
            params: fused.params.iter().map(|&place| cut.param(nodes, place)).collect(),
            sites: fused.sites.iter().map(|&place| cut.site(nodes, place)).collect(),
            inputs: in_plan(&fused.inputs),
            base: lead.base().map_or(Vec::new(), |base| columns.of(base).expect("a base is stored").to_vec()),
            outputs: in_plan(&fused.outputs).into_iter().zip(bytes).collect(),
            release: Vec::new(),
            kernel,
        })
    }
}
