//! Rules of the user's own, for arrays.

use std::panic::Location;
use std::sync::Arc;

use super::{Recorded, pullback, pushforward, rebuilt, refused, same_shapes};
use crate::array::{Arrays, Origin, Root, nodes_of};
use crate::runtime::{Derivative, Node};
use crate::{Array, Element, Float};

/// `f(x)`, with `rule` for its derivatives: `rule(x, y, vector)` gives what the function of a [`pullback`] would, where `y` is `f(x)`.
///
/// No derivative by `x` looks into `f`, which may therefore read on the host and launch custom kernels. Forward mode and higher
/// derivatives differentiate `rule`, which must be linear in its vector.
///
/// ```
/// # use foldwork::{extend::custom_pullback, prelude::*};
/// /// Rounds, but lets the slope pass straight through.
/// fn quantise(x: &Array<f64>) -> Array<f64> {
///     custom_pullback(|x: &Array<f64>| x.round(), |_, _, vector| vector.clone(), x)
/// }
/// let x = foldwork::device::best()?.array(&[2.7])?;
/// assert_eq!(value_and_grad(|x: &Array<f64>| quantise(x).powi(2).sum(), &x).1.to_vec()?, [6.0]);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn custom_pullback<X: Arrays<Owned = X> + Send + Sync + 'static, T: Element, const R: usize>(
    f: impl FnOnce(&X) -> Array<T, R>,
    rule: impl Fn(&X, &Array<T, R>, &Array<T, R>) -> X + Send + Sync + 'static,
    x: &X,
) -> Array<T, R> {
    let caller = Location::caller();
    let origin = |node: &Arc<Node>| Origin { device: &node.device, caller }.stopped(node);
    let y = f(&x.replaced(&mut |Root(node), _| Root(origin(&node))));
    // It has the shapes, and keeps no data alive.
    let hollow = |node: &Node| Node::stand_in(&node.device, &node.shape, node.types.clone(), caller, "it has no data");
    let (like, shape) = (x.replaced(&mut |Root(node), _| Root(hollow(&node))), y.shape());
    let untyped = move |x: &[Arc<Node>], y: &Arc<Node>, vector: Arc<Node>| {
        let slopes = rule(&rebuilt(&like, x.to_vec()), &Array::new(y.clone(), shape), &Array::new(vector, shape));
        same_shapes("a rule must give slopes with the shapes of its argument", &like, &slopes)
            .unwrap_or_else(|error| x.iter().map(|array| refused(array, &error, caller)).collect())
    };
    let origin = Origin { device: y.device(), caller };
    Array::new(origin.ruled(y.node(), &nodes_of(x), Derivative::Custom(Arc::new(untyped))), shape)
}

/// `root`, with the derivatives that the implicit function theorem gives a zero of `residual`, however it was found. They are by the
/// arrays that `residual` captures, which is [prepared](Array::prepare). This is JAX's `custom_root`.
///
/// `solve` is given the products with the Jacobian at the root and with its transpose, and a vector. It must give what the
/// transpose takes to that vector. Forward mode and higher derivatives differentiate it.
///
/// ```
/// # use foldwork::{extend::custom_root, prelude::*};
/// fn cube_root(a: &Array<f64>) -> Array<f64> {
///     let root = evolve(40, a.clone(), |_, x| (2.0 * &x + a / x.powi(2)) / 3.0);
///     // The Jacobian is diagonal.
///     custom_root(|x| x.powi(3) - a, &root, |[_, transposed], v| v / transposed(&v.device().full(v.len(), 1.0)))
/// }
/// let a = foldwork::device::best()?.array(&[8.0])?;
/// assert_eq!(value_and_grad(|a: &Array<f64>| cube_root(a).sum(), &a).1.to_vec()?, [1.0 / 12.0]);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn custom_root<T: Float, const R: usize>(
    residual: impl FnOnce(&Array<T, R>) -> Array<T, R>,
    root: &Array<T, R>,
    solve: impl Fn([&dyn Fn(&Array<T, R>) -> Array<T, R>; 2], &Array<T, R>) -> Array<T, R> + Send + Sync + 'static,
) -> Array<T, R> {
    let (caller, shape, residual) = (Location::caller(), root.shape(), root.prepare(residual));
    let (origin, captured) = (Origin { device: root.device(), caller }, residual.captured());
    if let Err(error) = same_shapes("a residual must have the shape of its root", root, &residual.apply(root)) {
        return Array::new(refused(root.node(), &error, caller), shape);
    }
    let rule = move |captured: &[Arc<Node>], root: &Arc<Node>, vector: Arc<Node>| {
        let (root, f) = (Array::new(root.clone(), shape), |x: &Array<T, R>| residual.apply_capturing(x, captured));
        let (plain, transposed) = (|v: &Array<T, R>| pushforward(f, &root, v).1, pullback(f, &root).1);
        let weights = -solve([&plain, &transposed], &Array::new(vector, shape));
        let mut by_captured = |captured: &[Arc<Node>]| nodes_of(&residual.apply_capturing(&root, captured));
        Recorded::of_nodes(captured, &mut by_captured, caller).pull(&nodes_of(&weights))
    };
    Array::new(origin.ruled(&origin.stopped(root.node()), &captured, Derivative::Custom(Arc::new(rule))), shape)
}
