//! Functions of lists that are traced once and called many times.

use std::marker::PhantomData;

use rustc_hash::FxHashSet;

use super::{Flat, List, check_lengths, rebuilt};
use crate::ir::{Region, Stmt};
use crate::trace::{self, Handle, Lambda};
use crate::val;

/// Below this many operations, a call costs a GPU more than another copy costs its compiler.
const LEAST_TO_SHARE: usize = 1024;

/// The operations that depend on the arguments. All copies have the others in common. A call costs little beside a loop, so one doubles it.
fn cost_of_a_copy(body: &Region) -> usize {
    let (mut varying, mut count, mut has_loop) = (FxHashSet::from_iter(body.args.iter().copied()), 0, false);
    body.walk(&mut |stmt| {
        if stmt.regions().next().is_some() || stmt.operands().iter().any(|id| varying.contains(id)) {
            varying
                .extend(stmt.results().into_iter().chain(stmt.regions().flat_map(|inner| inner.args.iter().copied())));
            count += 1;
        }
        has_loop |= matches!(stmt, Stmt::Loop { .. });
    });
    count << u32::from(has_loop)
}

/// Inside a closure, a function of a [`List`] that is traced once, as by [`trace_once`](crate::extend::trace_once). If it is long, a GPU also
/// compiles it once for all its calls.
///
/// ```
/// # use foldwork::{extend::Subroutine, prelude::*};
/// let eighths = foldwork::device::cpu().array(&[2.0])?.map(|x| {
///     let squared = Subroutine::new(&vec![x], |xs| xs.into_iter().map(|x| x * x).collect::<Vec<_>>());
///     (0..3).fold(vec![x], |xs, _| squared.call(&xs))[0]
/// });
/// assert_eq!(eighths.to_vec()?, [256.0]);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[derive(Clone)]
pub struct Subroutine<X, Y> {
    body: Lambda,
    /// Those of its argument and of its result.
    lengths: [Vec<usize>; 2],
    /// If its calls share their code, a condition that holds. A compiler does not know that.
    always: Option<Handle>,
    marker: PhantomData<fn(X) -> Y>,
}

impl<X: List, Y: List> Subroutine<X, Y> {
    /// Traces `f`, for arguments that have the lengths of `like`.
    #[track_caller]
    pub fn new(like: &X, f: impl Fn(X) -> Y) -> Self {
        let (like, mut lengths, mut has_scratch) = (Flat::of(like), Vec::new(), false);
        let body = Lambda::new(&trace::types(&like.handles), &mut |args| {
            let y = Flat::of(&f(rebuilt(&like.lengths, args)));
            (lengths, has_scratch) = (y.lengths, like.has_scratch || y.has_scratch);
            y.handles
        });
        let always = (!has_scratch && cost_of_a_copy(body.region()) >= LEAST_TO_SHARE).then(|| val(true).handle());
        Self { body, lengths: [like.lengths, lengths], always, marker: PhantomData }
    }

    #[track_caller]
    fn arguments(&self, x: &X) -> Vec<Handle> {
        let x = Flat::of(x);
        check_lengths("the arguments of a subroutine", &self.lengths[0], &x.lengths);
        x.handles
    }

    /// Its result for `x`.
    #[track_caller]
    pub fn call(&self, x: &X) -> Y {
        let Some(always) = self.always else { return self.inlined(x) };
        // A GPU shares the code of equal branches. One more keeps this from being simplified for arguments that are known or alike.
        let mut args = self.arguments(x);
        let unknown = FxHashSet::from_iter(args.iter().filter(|arg| arg.host_value().is_none()).map(|arg| arg.id()));
        if unknown.len() < args.len() {
            args = trace::branch(always, || args.clone(), || trace::zeros(&trace::types(&args)));
        }
        let results = trace::branch(always, || self.body.call(&args), || trace::zeros(&self.body.result_types()));
        rebuilt(&self.lengths[1], &results)
    }

    /// The same, by a copy of its code, as [`sparse_jacobian`](crate::extend::sparse_jacobian) needs.
    #[doc(hidden)]
    #[track_caller]
    pub fn inlined(&self, x: &X) -> Y {
        rebuilt(&self.lengths[1], &self.body.call(&self.arguments(x)))
    }
}

impl<X, Y> std::fmt::Debug for Subroutine<X, Y> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Subroutine of {} operations", self.body.region().size())
    }
}
