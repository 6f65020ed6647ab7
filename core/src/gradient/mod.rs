//! Derivatives of whole pipelines.
//!
//! The user's function runs on *variables*, and a [`Tape`] notes the nodes that it makes of them. Each operation has a rule for
//! either mode, which makes more nodes. So a derivative is a lazy pipeline like any other: it fuses, has the same bits on every
//! device, and may be differentiated again.

mod backward;
mod build;
mod closure;
mod contraction;
mod fold;
mod forward;
mod moves;
mod reads;
mod rows;
mod rules;
mod template;
mod terms;
mod time_loop;
mod window;

use std::panic::Location;
use std::sync::Arc;

use backward::Backward;
use build::{floats, pointer};
pub use rules::{custom_pullback, custom_root};

use crate::array::{Arrays, Origin, Root, nodes_of, parts};
use crate::error::Caller;
use crate::graph::Op;
use crate::runtime::{Derivative, Made, Node, Recipe, Tape};
use crate::trace::keeping_rules;
use crate::{Array, Error, ErrorKind, Float, Result};

/// The number `f(x)`, and its derivative by each number of `x`, which is an array or a tuple of them.
///
/// `f` runs once, now. Both results are lazy, unless it filters or stores; [`eval`](crate::eval) them together to share their work.
/// It may use any operation, but cannot read to the host a float that depends on `x`. Integers of `x` get the slope zero.
///
/// **Cost.** A few times that of `f`, however many numbers `x` has. An [`evolve`](crate::evolve) keeps only some of its states,
/// and runs again from those. A `for` loop keeps all that it stores.
///
/// ```
/// # use foldwork::prelude::*;
/// let dev = foldwork::device::best()?;
/// let (weights, bias, data) = (dev.array(&[1.0, 2.0])?, dev.full([], 0.5), dev.array(&[3.0, 4.0])?);
/// let loss = |(w, b): &(Array<f64>, Array<f64, 0>)| (w * &data + b).powi(2).sum();
/// let (loss, (by_weights, by_bias)) = eval(value_and_grad(loss, &(weights, bias)))?;
/// assert_eq!((loss.get()?, by_weights.to_vec()?, by_bias.get()?), (84.5, vec![21.0, 68.0], 24.0));
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn value_and_grad<X: Arrays<Owned = X>, T: Float>(f: impl FnOnce(&X) -> Array<T, 0>, x: &X) -> (Array<T, 0>, X) {
    let ((value, ()), slopes) = value_and_grad_aux(|x| (f(x), ()), x);
    (value, slopes)
}

/// [`value_and_grad`] for a function that also returns something else, which is not differentiated.
///
/// ```
/// # use foldwork::{prelude::*, value_and_grad_aux};
/// let loss = |x: &Array<f64>| {
///     let errors = x - 1.0;
///     (errors.powi(2).sum(), errors)
/// };
/// let ((loss, errors), slopes) = value_and_grad_aux(loss, &foldwork::device::best()?.array(&[2.0, 4.0])?);
/// assert_eq!((loss.get()?, errors.to_vec()?, slopes.to_vec()?), (10.0, vec![1.0, 3.0], vec![2.0, 6.0]));
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn value_and_grad_aux<X: Arrays<Owned = X>, T: Float, A>(
    f: impl FnOnce(&X) -> (Array<T, 0>, A),
    x: &X,
) -> ((Array<T, 0>, A), X) {
    let (both, recorded) = Recorded::of(x, f, |(value, _)| nodes_of(value), Location::caller());
    let one = both.0.device().full([], T::of(1.0));
    (both, rebuilt(x, recorded.pull(&nodes_of(&one))))
}

/// `f(x)`, and a function that multiplies the transpose of its Jacobian by a vector. This is JAX's `vjp`.
///
/// The vector has the shapes of `f(x)`, and the product those of `x`. All else is as for [`value_and_grad`].
///
/// ```
/// # use foldwork::{prelude::*, pullback};
/// let dev = foldwork::device::best()?;
/// let (sums, back) = pullback(|x: &Array<f64>| x.scan(0.0, add), &dev.array(&[1.0, 2.0, 3.0])?);
/// assert_eq!((sums.to_vec()?, back(&dev.full(3, 1.0)).to_vec()?), (vec![1.0, 3.0, 6.0], vec![3.0, 2.0, 1.0]));
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn pullback<X: Arrays<Owned = X>, Y: Arrays<Owned = Y>, F: FnOnce(&X) -> Y>(
    f: F,
    x: &X,
) -> (Y, impl Fn(&Y) -> X + use<X, Y, F>) {
    let (y, recorded) = Recorded::of(x, f, nodes_of, Location::caller());
    let (x, like) = (x.roots(&mut Vec::new()), y.roots(&mut Vec::new()));
    let back = move |vector: &Y| {
        let slopes = same_shapes("a vector must have the shapes of the result", &like, vector);
        rebuilt(
            &x,
            slopes.map_or_else(|error| recorded.refused(&recorded.variables, &error), |vector| recorded.pull(&vector)),
        )
    };
    (y, back)
}

/// `f(x)`, and its derivative in a `direction` that has the shapes of `x`: the product of its Jacobian with that. This is JAX's `jvp`.
///
/// Where `f` gives a gradient, that is a product with the Hessian.
///
/// ```
/// # use foldwork::{prelude::*, pushforward};
/// let dev = foldwork::device::best()?;
/// let slope = |x: &Array<f64>| value_and_grad(|x: &Array<f64>| x.powi(3).sum(), x).1;
/// let (slopes, bent) = pushforward(slope, &dev.array(&[1.0, 2.0])?, &dev.array(&[1.0, -1.0])?);
/// assert_eq!((slopes.to_vec()?, bent.to_vec()?), (vec![3.0, 12.0], vec![6.0, -12.0]));
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn pushforward<X: Arrays<Owned = X>, Y: Arrays<Owned = Y>>(
    f: impl FnOnce(&X) -> Y,
    x: &X,
    direction: &X,
) -> (Y, Y) {
    let (y, recorded) = Recorded::of(x, f, nodes_of, Location::caller());
    let tangents = match same_shapes("a direction must have the shapes of its point", x, direction) {
        Ok(direction) => recorded.push(&direction),
        Err(error) => recorded.refused(&recorded.results, &error),
    };
    let tangents = rebuilt(&y, tangents);
    (y, tangents)
}

/// Arrays like those of `like`, with these `nodes`.
fn rebuilt<A: Arrays<Owned = A>>(like: &A, nodes: Vec<Arc<Node>>) -> A {
    let mut nodes = nodes.into_iter();
    like.replaced(&mut |_, _| Root(nodes.next().expect("a node for each array")))
}

/// The nodes of `given`, or else the `law` that it breaks.
fn same_shapes<A: Arrays>(law: &str, like: &A, given: &A) -> Result<Vec<Arc<Node>>> {
    let ((_, wanted), (nodes, shapes)) = (parts(like), parts(given));
    nodes.iter().try_for_each(|node| node.state.as_ref().map(drop).map_err(Error::clone))?;
    let cause = || format!("{law}, which are {wanted:?}, but has {shapes:?}");
    if shapes == wanted { Ok(nodes) } else { Err(Error::new(ErrorKind::ShapeMismatch, cause())) }
}

fn refused(like: &Node, error: &Error, caller: Caller) -> Arc<Node> {
    Arc::new(Node::new(&like.device, &like.shape, like.types.clone(), caller, Err(error.clone())))
}

type Untyped<'a> = dyn FnMut(&[Arc<Node>]) -> Vec<Arc<Node>> + 'a;

/// What a function has made of its variables.
struct Recorded {
    variables: Vec<Arc<Node>>,
    results: Vec<Arc<Node>>,
    /// The nodes between those, producers first.
    steps: Vec<Made>,
    caller: Caller,
}

impl Recorded {
    fn of<X: Arrays<Owned = X>, Y>(
        x: &X,
        f: impl FnOnce(&X) -> Y,
        results: impl FnOnce(&Y) -> Vec<Arc<Node>>,
        caller: Caller,
    ) -> (Y, Self) {
        let mut y = None;
        let mut once = Some((f, results));
        let mut untyped = |variables: &[Arc<Node>]| {
            let (f, results) = once.take().expect("it is called once");
            results(y.insert(f(&rebuilt(x, variables.to_vec()))))
        };
        let recorded = Self::of_nodes(&nodes_of(x), &mut untyped, caller);
        (y.expect("it has been called"), recorded)
    }

    fn of_nodes(x: &[Arc<Node>], f: &mut Untyped, caller: Caller) -> Self {
        let tape = Tape::new();
        let variable = |x: &Arc<Node>| {
            let recipe = Recipe::new(Op::Columns(0..x.types.len()), &[x]);
            tape.variable(Node::lazy(&x.device, &x.shape, x.types.clone(), caller, recipe, Ok(())))
        };
        let variables = Vec::from_iter(x.iter().map(variable));
        let results = keeping_rules(|| f(&variables));
        let steps = Node::producers_by(&Vec::from_iter(&results), |node| tape.recipe_of(node));
        Self { variables, results, steps, caller }
    }

    fn refused(&self, like: &[Arc<Node>], error: &Error) -> Vec<Arc<Node>> {
        like.iter().map(|node| refused(node, error, self.caller)).collect()
    }

    /// What `derive` gives for arrays `like` these, unless it or anything before it has a mistake.
    fn derived(&self, like: &[Arc<Node>], derive: impl FnOnce() -> Result<Vec<Arc<Node>>>) -> Vec<Arc<Node>> {
        let check = |node: &Arc<Node>| node.state.as_ref().map(drop).map_err(Error::clone);
        let derived =
            self.variables.iter().chain(&self.results).try_for_each(check).and_then(|()| keeping_rules(derive));
        derived.unwrap_or_else(|error| self.refused(like, &error))
    }

    fn origin<'a>(&self, node: &'a Node) -> Origin<'a> {
        Origin { device: &node.device, caller: self.caller }
    }

    /// The slopes of the variables, from a `vector` of those of the results.
    fn pull(&self, vector: &[Arc<Node>]) -> Vec<Arc<Node>> {
        self.derived(&self.variables, || {
            let mut backward = Backward::default();
            self.variables.iter().for_each(|variable| backward.mark(variable, floats(&variable.types), false));
            backward.mark_all(&self.steps)?;
            for (result, vector) in self.results.iter().zip(vector) {
                backward.give(result, self.origin(result).given(vector));
            }
            backward.run(&self.steps)?;
            let shown = |variable: &Arc<Node>| self.origin(variable).shown(variable, backward.total(variable).as_ref());
            Ok(self.variables.iter().map(shown).collect())
        })
    }

    /// The tangents of the results, from those of the variables.
    fn push(&self, direction: &[Arc<Node>]) -> Vec<Arc<Node>> {
        self.derived(&self.results, || {
            let mut forward = forward::Forward::default();
            for (variable, tangent) in self.variables.iter().zip(direction) {
                forward.set(variable, self.origin(variable).picked(tangent, &floats(&variable.types)));
            }
            forward.run(&self.steps)?;
            let shown = |result: &Arc<Node>| self.origin(result).shown(result, forward.slopes(result).as_ref());
            Ok(self.results.iter().map(shown).collect())
        })
    }
}

/// An error, if the rules of one of the closures of `node` cannot be had.
fn check_rules(node: &Node, recipe: &Recipe) -> Result<()> {
    let is_lost = |k: usize| recipe.closure(k).captures.kept.and_then(|kept| kept.inspect(|_| ())).is_none();
    if (0..recipe.closures.len()).any(|k| recipe.closures[k].routine.has_rules && is_lost(k)) {
        let cause = "this closure uses a function with a derivative rule of its own, and was traced on another thread, where the rule \
                     stays. Build or prepare the pipeline on the thread that takes the derivative";
        return Err(Error::invalid_argument(cause).at(node.caller));
    }
    Ok(())
}

/// The nodes between `operands` and the `results` that have just been made of them, producers first. It ends at those that are held.
fn between(operands: &[Arc<Node>], results: &[&Arc<Node>]) -> Vec<Made> {
    let operands = rustc_hash::FxHashSet::from_iter(operands.iter().map(pointer));
    Node::producers_by(results, |node| {
        let is_free = |recipe: &Arc<Recipe>| !matches!(recipe.derivative, Derivative::Held);
        node.recipe().filter(|recipe| is_free(recipe) && !operands.contains(&std::ptr::from_ref(node)))
    })
}
