//! A traced closure: a function shared by every trace of the same structure, and this trace's bindings.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;

use super::{Body, Captures, Handle, Kept, inline, record, within};
use crate::cache::Cache;
use crate::ir::{Cost, Expr, Function, Stmt, Ty, keep};

/// A simplified function and what the planner wants to know of it.
pub(crate) struct Routine {
    /// Equal only for equal functions, so that plans can be looked up by it.
    id: u64,
    pub function: Function,
    pub cost: Cost,
    /// For each captured array, the number of distinct indices at which it is read.
    pub reads: Vec<u64>,
    pub uses_f64: bool,
    /// Whether it was traced with derivative rules, which `function` no longer has.
    pub has_rules: bool,
    /// The parameters with which the function, as an operator, last passed the law check.
    pub lawful_with: Mutex<Option<Vec<u64>>>,
}

impl PartialEq for Routine {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Routine {}

impl Hash for Routine {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

/// A function with a hash that is at hand already.
#[derive(Clone, PartialEq, Eq)]
struct Fingerprinted(u64, Function);

impl Hash for Fingerprinted {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.0, self.1.types.len(), &self.1.body.results, self.1.types.first()).hash(state);
    }
}

impl Routine {
    /// The routine that every equal function has.
    pub fn of(function: Function) -> Arc<Self> {
        Self::interned(&Fingerprinted(FxBuildHasher.hash_one(&function), function))
    }

    fn interned(key: &Fingerprinted) -> Arc<Self> {
        static ROUTINES: LazyLock<Cache<Fingerprinted, Arc<Routine>>> = LazyLock::new(|| Cache::new(2048));
        ROUTINES.get(key).unwrap_or_else(|| ROUTINES.insert(key.clone(), Arc::new(Self::new(&key.1))))
    }

    fn new(traced: &Function) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let function = traced.simplified();
        let mut places = Vec::new();
        function.body.each_expr(|_, expr| {
            if let Expr::Read { array, index, .. } = expr {
                places.push((array as usize, index));
            }
        });
        places.sort_unstable();
        places.dedup();
        let mut reads = vec![0; places.last().map_or(0, |&(array, _)| array + 1)];
        places.into_iter().for_each(|(array, _)| reads[array] += 1);
        let mut has_rules = false;
        traced.body.walk(&mut |stmt| has_rules |= matches!(stmt, Stmt::Custom { .. }));
        Self {
            has_rules,
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            cost: function.cost(),
            uses_f64: function.types.contains(&Ty::F64),
            function,
            reads,
            lawful_with: Mutex::new(None),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Closure {
    pub routine: Arc<Routine>,
    pub captures: Captures,
}

impl Closure {
    #[track_caller]
    pub fn trace(arg_types: &[Ty], body: &mut Body) -> Self {
        Self::interned(record(arg_types, true, body))
    }

    /// [`trace`](Self::trace) for Foldwork's own code, which may call a user's largest closure several times.
    pub fn trace_unlimited(arg_types: &[Ty], body: &mut Body) -> Self {
        Self::interned(record(arg_types, false, body))
    }

    fn interned((traced, fingerprint, captures): (Function, u64, Captures)) -> Self {
        let key = Fingerprinted(fingerprint, traced);
        let routine = Routine::interned(&key);
        key.1.recycle();
        Self { routine, captures }
    }

    /// `f` of its function, which has its derivative rules if those are at hand.
    pub fn inspect<R>(&self, f: impl Fn(&Function) -> R) -> R {
        self.captures.kept.as_ref().and_then(|kept| kept.inspect(&f)).unwrap_or_else(|| f(&self.routine.function))
    }

    /// Adds the closure's bindings to the running trace, and returns a way to apply it there.
    pub fn import(&self) -> impl Fn(&[Handle]) -> Vec<Handle> + use<> {
        self.import_knowing(Vec::new())
    }

    /// The same, where the only element of some of the arrays that it has captured is `known`.
    pub fn import_knowing(&self, known: Vec<Option<Vec<Handle>>>) -> impl Fn(&[Handle]) -> Vec<Handle> + use<> {
        let (first_param, first_site, arrays) = within([], |trace| {
            let arrays: Vec<u32> = self.captures.arrays.iter().map(|array| trace.capture(array.clone())).collect();
            let (own, host) = (&self.captures, &mut trace.captures);
            let firsts = (host.params.len() as u32, host.sites.len() as u32);
            host.params.extend(&own.params);
            host.sites.extend(&own.sites);
            host.error = host.error.take().or_else(|| own.error.clone());
            (firsts.0, firsts.1, arrays)
        });
        let rebound = move |expr| match expr {
            Expr::Param(ty, position) => Expr::Param(ty, first_param + position),
            Expr::Check { ok, value, site } => Expr::Check { ok, value, site: first_site + site },
            Expr::Read { ty, array, column, index } => match known.get(array as usize) {
                Some(Some(element)) => Expr::After(element[column as usize].id, index),
                _ => Expr::Read { ty, array: arrays[array as usize], column, index },
            },
            _ => expr,
        };
        let (routine, with_rules) = (self.routine.clone(), self.captures.kept.as_ref().and_then(Kept::imported));
        move |args| {
            let function = with_rules.as_ref().unwrap_or(&routine.function);
            inline(function, args, &mut |builder, expr, fast| keep(builder, rebound(expr), fast))
        }
    }
}
