//! Jacobians whose code grows with the function and with their entries, and not with the product of the function and its inputs.
//!
//! The function becomes a [`graph`], whose inner vertices are eliminated. A *hub* is one that many inputs reach and that reaches many
//! outputs, as a mixture's density does. It would fill the matrix, so it stays, as a term of rank one.

mod graph;
mod weights;

use graph::Graph;
use rustc_hash::{FxHashMap, FxHashSet};
use weights::Weight;

use super::activity::{Flow, any_links, carriers};
use super::change::Change;
use super::differentiate;
use super::partials::{Point, steep_operand};
use crate::ir::{Binary, Expr, Id, Region, Stmt, Ty, Unary, keep, outer_values};
use crate::trace::{self, Handle};
use crate::{Float, Val, lit, select};

/// A hub would add more edges than this for each input, and than this in all.
const EDGES_PER_INPUT: usize = 8;
const LEAST_EDGES: usize = 256;
/// The Jacobian may take this many times the function's operations, and this many more.
const GROWTH: usize = 16;
const FREE_SIZE: usize = 4096;

enum Partial {
    /// That of the operation which defines a value, by this one of its operands.
    Of(Id, Expr, usize),
    Traced(Handle),
}

struct Linearised {
    /// What each value at the top level of the function has become in the running trace.
    values: FxHashMap<Id, Handle>,
    vertices: FxHashMap<Id, usize>,
    graph: Graph,
    /// Each with the value whose partial it is.
    partials: Vec<(Id, Partial)>,
}

/// The operands of `stmt` whose tangents may be dropped or may vanish there, even if they are not finite.
fn hidden_by(stmt: &Stmt) -> Vec<Id> {
    match *stmt {
        Stmt::Let { expr: Expr::Binary(Binary::Div | Binary::DivUnlessZero, _, divisor), .. } => vec![divisor],
        Stmt::Let {
            expr: expr @ (Expr::Select(..) | Expr::Math(..) | Expr::Binary(Binary::Min | Binary::Max, ..)),
            ..
        } => carriers(expr).to_vec(),
        Stmt::Let { .. } => Vec::new(),
        _ => alone(stmt).args,
    }
}

/// `stmt` as a function of all that it takes.
fn alone(stmt: &Stmt) -> Region {
    let region = Region { args: Vec::new(), stmts: vec![stmt.clone()], results: stmt.results().to_vec() };
    Region { args: outer_values(&[&region]), ..region }
}

impl Linearised {
    fn value(&self, id: Id) -> Handle {
        self.values.get(&id).copied().unwrap_or_else(|| Handle::in_scope(id))
    }

    fn weight(&mut self, id: Id, partial: Partial) -> Weight {
        self.partials.push((id, partial));
        self.graph.weights.partial(self.partials.len() - 1)
    }

    fn add_operation(&mut self, id: Id, expr: Expr) {
        let (own, mut operands) = (self.graph.vertex(), carriers(expr));
        if let Expr::Math(op, ..) = expr {
            operands.truncate(op.arity());
        }
        for (k, operand) in operands.into_iter().enumerate() {
            let Some(&from) = self.vertices.get(&operand) else { continue };
            let weight = match (expr, k) {
                (Expr::Unary(Unary::Neg, _), _) | (Expr::Binary(Binary::Sub, ..), 1) => -Weight::ONE,
                (Expr::Binary(Binary::Add | Binary::Sub, ..), _) | (Expr::MulAdd(..), 2) => Weight::ONE,
                (Expr::Cast(..) | Expr::Check { .. } | Expr::After(..), _) => Weight::ONE,
                _ => self.weight(id, Partial::Of(id, expr, k)),
            };
            self.graph.join(from, own, [weight, Weight::ONE]);
        }
        self.vertices.insert(id, own);
    }

    /// A branch, a loop or a function with a rule is differentiated by each of the `moving` among its arguments in turn.
    fn add_region(&mut self, region: &Region, moving: &[Id], active: &FxHashSet<Id>) {
        let args = Vec::from_iter(region.args.iter().map(|&id| self.value(id)));
        for &id in region.results.iter().filter(|id| active.contains(id)) {
            self.vertices.insert(id, self.graph.vertex());
        }
        for source in moving {
            let unit = |(id, arg): (&Id, &Handle)| lit(u8::from(id == source)).handle().cast(arg.ty());
            let (_, tangents) = differentiate(region, &args, &Vec::from_iter(region.args.iter().zip(&args).map(unit)));
            for (&id, tangent) in region.results.iter().zip(tangents) {
                if active.contains(&id) && tangent.literal() != Some(0) {
                    let weight = self.weight(id, Partial::Traced(tangent));
                    self.graph.join(self.vertices[source], self.vertices[&id], [weight, Weight::ONE]);
                }
            }
        }
    }

    fn traced<T: Float>(&self, partial: &Partial) -> Val<T> {
        fn of<S: Float>(linearised: &Linearised, id: Id, expr: Expr, k: usize) -> Handle {
            let (point, _) = Point::<S>::of(id, expr, |id| linearised.value(id));
            point.common(point.partial(k, Change(lit(S::of(1.0)), false))).0.handle()
        }
        let own = match *partial {
            Partial::Traced(handle) => handle,
            Partial::Of(_, Expr::Select(cond, ..), k) => {
                let is_first = Val::<bool>::from_handle(self.value(cond));
                if k == 0 { is_first } else { !is_first }.handle()
            }
            Partial::Of(id, expr, k) if self.value(id).ty() == Ty::F32 => of::<f32>(self, id, expr, k),
            Partial::Of(id, expr, k) => of::<f64>(self, id, expr, k),
        };
        Val::from_handle(own.cast(T::TY))
    }
}

/// The columns of the Jacobian of `region` at `args`, as [`sparse_jacobian`](crate::extend::sparse_jacobian) gives them.
pub(crate) fn columns<T: Float>(region: &Region, args: &[Handle]) -> Option<Vec<Column<T>>> {
    let flow = Flow::of(region, any_links);
    let back = flow.reversed();
    let active = &flow.reached(region.args.clone()) & &back.reached(region.results.clone());
    let defined = Vec::from_iter(region.args.iter().copied().chain(region.stmts.iter().flat_map(Stmt::results)));
    let scratch_arrays = region.scratch_arrays();
    if defined.iter().any(|id| active.contains(id) && scratch_arrays.contains_key(id)) {
        return None;
    }
    let values = trace::inline_region(&Region { results: defined.clone(), ..region.clone() }, args, &mut keep);
    let (values, mut graph) = (defined.into_iter().zip(values).collect(), Graph::default());
    let vertices = region.args.iter().map(|&arg| (arg, graph.vertex())).collect();
    let mut linearised = Linearised { values, vertices, graph, partials: Vec::new() };

    let mut budget = GROWTH * region.size() + FREE_SIZE;
    for stmt in region.stmts.iter().filter(|stmt| stmt.results().iter().any(|id| active.contains(id))) {
        if let Stmt::Let { id, expr, .. } = *stmt {
            linearised.add_operation(id, expr);
            continue;
        }
        let inner = alone(stmt);
        let moving = Vec::from_iter(inner.args.iter().copied().filter(|id| linearised.vertices.contains_key(id)));
        budget = budget.checked_sub(2 * moving.len() * inner.size())?;
        linearised.add_region(&inner, &moving, &active);
    }
    let Linearised { graph, vertices, .. } = &mut linearised;
    let first_output = graph.vertex() + 1;
    for result in &region.results {
        let own = graph.vertex();
        vertices.get(result).into_iter().for_each(|&from| graph.join(from, own, [Weight::ONE; 2]));
    }
    let hubs = graph.reduce(args.len()..first_output, LEAST_EDGES.max(EDGES_PER_INPUT * args.len()), budget)?;

    let hidden = back.reached(region.stmts.iter().flat_map(hidden_by).collect());
    let mut steep = Vec::new();
    region.each_expr(|id, expr| {
        steep.extend((matches!(expr, Expr::Math(..)) || steep_operand(expr).is_some()).then_some(id))
    });
    let hidden = &hidden & &Flow::of_values(region).reached(steep);
    let mut traced = linearised.graph.weights.tracer(|number| {
        let (id, partial) = &linearised.partials[number];
        let partial: Val<T> = linearised.traced(partial);
        if hidden.contains(id) { select(partial.is_finite(), partial, lit(T::of(0.0))) } else { partial }
    });
    let row = |vertex: usize| {
        hubs.binary_search(&vertex).map_or_else(|_| vertex - first_output, |hub| region.results.len() + hub)
    };
    let column =
        |vertex| linearised.graph.edges_from(vertex).iter().map(|(&to, &weight)| (row(to), traced(weight))).collect();
    Some((0..args.len()).chain(hubs.iter().copied()).map(column).collect())
}

/// The rows that may not be zero, with their entries.
pub(crate) type Column<T> = Vec<(usize, Val<T>)>;
