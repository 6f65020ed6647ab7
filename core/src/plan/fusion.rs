//! One pass, cut out of its graph as plain data without lengths. It is all that a kernel depends on.
//!
//! This is where views collapse. From the pass's own index, each view on the way to a buffer is composed with those
//! before it, also across maps, and the skeleton is asked for the one position that results.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::handover::Handover;
use super::schedule::Pass;
use super::slots::Columns;
use super::{ALIGNMENT, Index, Leg, Rows, Sizes, Slot, Strides, Teams};
use crate::graph::{Grid, NodeIds, Parts, View};
use crate::lower::{Blame, Cells, Kind, Node, Wiring, Word};
use crate::scalar::Types;
use crate::trace::Routine;

/// Its numbers name terms, and slots of its own.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Fusion {
    pub terms: Vec<Term>,
    /// The slots that the terms read.
    pub slots: usize,
    /// As in a [`Pass`].
    pub maps: NodeIds,
    pub heads: NodeIds,
    pub kept: NodeIds,
    pub has_finishers: bool,
    pub outline: Outline,
    /// One for each feed.
    pub routes: SmallVec<[Routes; 1]>,
    pub may_have_faulted: bool,
}

/// A node, as one pass sees it.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Term {
    pub types: Types,
    pub body: Body,
    pub inputs: NodeIds,
    /// As for a node. One that is never read is `usize::MAX`.
    pub reads: NodeIds,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) enum Body {
    Stored(SmallVec<[Slot; 4]>),
    Columns(Range<usize>),
    /// The strides serve where no route does.
    View(Strides),
    /// A closure with this many parameters. That of a window has a radius.
    Closure {
        routine: Arc<Routine>,
        params: usize,
        radius: Option<[u32; 3]>,
    },
    /// A head without a closure.
    Bare,
}

/// The form of a kernel, without its functions.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Outline {
    Map,
    /// The skeleton gives the cells of `windows`, where they cross no edge.
    Window {
        windows: NodeIds,
        margin: [u32; 3],
        trim: [u32; 3],
        aligned: bool,
    },
    Fold(Option<Rows>),
    Scan {
        inclusive: bool,
        rows: Option<Rows>,
    },
    Filter,
    Write,
    Spread {
        count: usize,
    },
    Handover {
        teams: Teams,
        /// The producer and the chunks.
        ends: [usize; 2],
    },
    Relay {
        legs: Vec<Leg>,
        ends: Vec<[usize; 2]>,
    },
    List,
    Tally,
    Distribute(u32),
    SortRows,
    Slide {
        radius: [u32; 3],
    },
    Contract(Sizes),
    Steps(Arc<Wiring>),
}

/// The views whose positions the skeleton gives to one feed.
#[derive(Default, PartialEq, Eq, Hash)]
pub(super) struct Routes {
    pub strides: Strides,
    /// A view's term and an index at which it is wanted, and the index at which it then reads.
    pub steps: Vec<((usize, Index), Index)>,
}

/// The owner of some bindings, and a position among them. The owners are the terms, and then the routes.
pub(super) type Place = (usize, u32);

/// What ties a [`Fusion`] to its plan.
#[derive(Default)]
pub(super) struct Cut {
    /// The node of each term.
    pub nodes: Vec<usize>,
    /// The plan's slot for each of the fusion's.
    pub slots: Vec<Slot>,
    /// The term of each node, and whether it is read from slots.
    terms: FxHashMap<usize, (usize, bool)>,
    /// The parameters of the owners that have strides.
    strides: Vec<(usize, Vec<Word>)>,
}

/// Whether each row of a grid whose windows have this `radius` starts aligned.
fn is_aligned(Grid { shape, trim, .. }: Grid, radius: [u32; 3]) -> bool {
    let one_row = shape[..2] == [1, 1] && radius[..2] == [0, 0];
    trim[2] == 0 && (one_row || shape[2].is_multiple_of(ALIGNMENT))
}

impl Cut {
    pub fn out(nodes: &[Node], pass: &Pass, columns: &Columns, may_have_faulted: bool) -> (Fusion, Self) {
        let mut cut = Self::default();
        let mut terms = Vec::new();
        let mut slots = FxHashMap::default();
        pass.nodes().for_each(|node| _ = cut.number(node, columns));
        while let Some(&node) = cut.nodes.get(terms.len()) {
            terms.push(cut.term(&nodes[node], terms.len(), columns.of(node), columns, &mut slots));
        }
        let local = |nodes: &[usize]| nodes.iter().map(|node| cut.terms[node].0).collect();
        let (maps, heads, kept) = (local(&pass.maps), local(&pass.heads), local(&pass.kept));
        let outline = cut.outline(nodes, pass);

        let head_inputs = |side: usize| pass.heads.iter().map(move |&head| nodes[head].inputs[side]);
        let routes = match outline {
            // The window skeleton moves along several axes, and has no strides.
            Outline::Window { .. } => smallvec::smallvec![Routes::default()],
            Outline::Handover { .. } | Outline::Relay { .. } => {
                smallvec::smallvec![cut.routes(
                    nodes,
                    pass,
                    0,
                    nodes[pass.handovers[0].producer].inputs.iter().copied()
                )]
            }
            Outline::Contract(_) | Outline::Slide { .. } => (0..nodes[pass.heads[0]].inputs.len())
                .map(|side| cut.routes(nodes, pass, side, head_inputs(side)))
                .collect(),
            _ => smallvec::smallvec![cut.routes(nodes, pass, 0, pass.maps.iter().copied().chain(head_inputs(0)))],
        };
        let has_finishers = !pass.finishers.is_empty();
        (Fusion { terms, slots: slots.len(), maps, heads, kept, has_finishers, outline, routes, may_have_faulted }, cut)
    }

    /// The term of `node`, which is made later if it is new.
    fn number(&mut self, node: usize, columns: &Columns) -> usize {
        let new = || {
            self.nodes.push(node);
            (self.nodes.len() - 1, columns.of(node).is_some())
        };
        self.terms.entry(node).or_insert_with(new).0
    }

    /// The term of this `number`, for a `node` that may have `stored` columns. `slots` has the fusion's for the plan's.
    fn term(
        &mut self,
        node: &Node,
        number: usize,
        stored: Option<&[Slot]>,
        columns: &Columns,
        slots: &mut FxHashMap<Slot, Slot>,
    ) -> Term {
        let types = node.types.clone();
        if let Some(stored) = stored {
            let own = |&slot: &Slot| {
                *slots.entry(slot).or_insert_with(|| {
                    self.slots.push(slot);
                    self.slots.len() as Slot - 1
                })
            };
            return Term {
                types,
                body: Body::Stored(stored.iter().map(own).collect()),
                inputs: NodeIds::new(),
                reads: NodeIds::new(),
            };
        }
        let body = match (&node.kind, &node.closure) {
            (_, Some(closure)) => Body::Closure {
                routine: closure.routine.clone(),
                params: closure.params.len(),
                radius: node.grid().map(|grid| grid.radius),
            },
            (Kind::Columns(range), _) => Body::Columns(range.clone()),
            (Kind::View(view), _) => {
                let (strides, words) = Strides::of(std::slice::from_ref(view));
                self.strides.push((number, words));
                Body::View(strides)
            }
            _ => Body::Bare,
        };
        let inputs = node.inputs.iter().map(|&input| self.number(input, columns)).collect();
        let reads =
            node.reads.iter().map(|read| if read.count > 0 { self.number(read.source, columns) } else { usize::MAX });
        Term { types, body, inputs, reads: reads.collect() }
    }

    pub fn is_read_from_a_slot(&self, node: usize) -> bool {
        self.terms[&node].1
    }

    fn outline(&self, nodes: &[Node], pass: &Pass) -> Outline {
        let Some(&head) = pass.heads.first() else {
            return pass
                .window
                .and_then(|window| nodes[window].grid())
                .map_or(Outline::Map, |grid| self.windows(nodes, pass, grid));
        };
        let ends = |handover: &Handover| [handover.producer, handover.chunks].map(|node| self.terms[&node].0);
        match &pass.handovers[..] {
            [] => {}
            [only] => return Outline::Handover { teams: only.teams(), ends: ends(only) },
            all => {
                let legs = all.iter().map(|handover| handover.leg).collect();
                return Outline::Relay { legs, ends: all.iter().map(ends).collect() };
            }
        }
        match nodes[head].kind {
            Kind::Fold { width, stride } => Outline::Fold(width.map(|width| Rows::of(width, stride))),
            Kind::Scan { inclusive, width } => Outline::Scan { inclusive, rows: width.map(|width| Rows::of(width, 1)) },
            Kind::Filter => Outline::Filter,
            Kind::Write(Cells::Parts(Parts { count: count @ 1.., stride: 1 })) => Outline::Spread { count },
            Kind::Write(_) => Outline::Write,
            Kind::List => Outline::List,
            Kind::Tally => Outline::Tally,
            Kind::Distribute(bits) => Outline::Distribute(bits),
            Kind::SortRows { .. } => Outline::SortRows,
            Kind::Slide(Grid { radius, .. }) => Outline::Slide { radius },
            Kind::Contract(product, blocks) => Outline::Contract(Sizes::of(product, blocks)),
            Kind::Steps { ref wiring, .. } => Outline::Steps(wiring.clone()),
            Kind::Loop => unreachable!("a loop is not fused"),
            Kind::Stored | Kind::Map | Kind::Move(_) | Kind::Columns(_) | Kind::View(_) | Kind::Window(_) => {
                unreachable!("a map is no head")
            }
        }
    }

    /// The outline of a pass over `grid`. It serves all the windows on that grid that the maps compute at their own index.
    fn windows(&self, nodes: &[Node], pass: &Pass, grid: Grid) -> Outline {
        let (mut windows, mut margin) = (NodeIds::new(), [0; 3]);
        let (mut unseen, mut is_seen) = (pass.maps.clone(), vec![false; self.nodes.len()]);
        while let Some(node) = unseen.pop() {
            let (term, is_stored) = self.terms[&node];
            if is_stored || std::mem::replace(&mut is_seen[term], true) {
                continue;
            }
            unseen.extend(&nodes[node].inputs);
            if let Some(own) = nodes[node].grid().filter(|own| (own.shape, own.trim) == (grid.shape, grid.trim)) {
                windows.push(term);
                margin = std::array::from_fn(|axis| margin[axis].max(own.radius[axis] - own.trim[axis]));
            }
        }
        Outline::Window {
            windows,
            margin,
            trim: grid.trim,
            aligned: is_aligned(grid, margin) && is_aligned(grid, grid.radius),
        }
    }

    /// The routes of the feed of this `number`, which computes `roots`.
    fn routes(&mut self, nodes: &[Node], pass: &Pass, number: usize, roots: impl Iterator<Item = usize>) -> Routes {
        if self.strides.is_empty() {
            return Routes::default();
        }
        let (mut views, mut steps) = (Vec::<View>::new(), Vec::new());
        let mut unseen: Vec<(usize, Index)> = roots.map(|root| (root, Index::Own)).collect();
        let mut seen = rustc_hash::FxHashSet::default();
        while let Some((id, at)) = unseen.pop() {
            let (node, (term, is_stored)) = (&nodes[id], self.terms[&id]);
            if is_stored || !seen.insert((id, at)) {
                continue;
            }
            unseen.extend(node.inputs.iter().rev().map(|&input| (input, at)));
            let Kind::View(own) = &node.kind else { continue };
            let view = match at {
                Index::Strided(outer) => views[outer as usize].through(own),
                _ => Some(own.clone()),
            };
            // A reshape between two views may have no strided form. The second then works from the first's position.
            let Some(view) = view else { continue };
            let source = node.reads.first().map(|read| read.source);
            let to = if view.is_whole(source.map_or(node.len, |source| nodes[source].len)) {
                Index::Own
            } else {
                let known = views.iter().position(|known| *known == view).unwrap_or(views.len());
                views.extend((known == views.len()).then_some(view));
                Index::Strided(known as u32)
            };
            steps.push(((term, at), to));
            unseen.extend(source.map(|source| (source, to)));
        }
        let (mut strides, words) = Strides::of(&views);
        if let Kind::Fold { width: Some(width), stride: stride @ 2.. } = nodes[pass.lead()].kind {
            strides.note_lines(&views, width, stride);
        }
        self.strides.push((self.nodes.len() + number, words));
        Routes { strides, steps }
    }

    pub fn param(&self, nodes: &[Node], (owner, position): Place) -> Word {
        match self.strides.binary_search_by_key(&owner, |&(owner, _)| owner) {
            Ok(found) => self.strides[found].1[position as usize],
            Err(_) => nodes[self.nodes[owner]].closure.as_ref().expect("it has parameters").params[position as usize],
        }
    }

    pub fn site(&self, nodes: &[Node], (owner, position): Place) -> Blame {
        nodes[self.nodes[owner]].closure.as_ref().expect("it has sites").sites[position as usize]
    }
}
