//! Keeps the derivative rules of closures whose arrays may be differentiated later.
//!
//! An array may go to any thread, and a rule may not. So the rules stay on the thread that traced them, and the array has a key.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use super::{Guard, Rule, within};
use crate::ir::{Function, Region, Stmt};

/// The key to a closure as it was traced, and to its rules.
#[derive(Clone)]
pub(crate) struct Kept(Arc<()>);

struct Entry {
    key: Weak<()>,
    function: Function,
    rules: Vec<Rule>,
}

thread_local! {
    static IS_KEEPING: Cell<bool> = const { Cell::new(false) };
    static ENTRIES: RefCell<FxHashMap<*const (), Entry>> = RefCell::default();
}

/// Runs `body`, and keeps the rules of the closures that it traces.
pub(crate) fn keeping_rules<R>(body: impl FnOnce() -> R) -> R {
    let before = IS_KEEPING.replace(true);
    let _restore = Guard(|| {
        IS_KEEPING.set(before);
        if !before {
            // A rule may own arrays, whose keys go with it.
            let unused = |entries: &mut FxHashMap<_, Entry>| {
                Vec::from_iter(entries.extract_if(|_, entry| entry.key.strong_count() == 0))
            };
            drop(ENTRIES.with_borrow_mut(unused));
        }
    });
    body()
}

fn renumber(region: &mut Region, first: u32) {
    for stmt in &mut region.stmts {
        match stmt {
            Stmt::If { then, otherwise, .. } => [then, otherwise].into_iter().for_each(|arm| renumber(arm, first)),
            Stmt::Loop { body, .. } => renumber(body, first),
            Stmt::Custom { rule, body, .. } => {
                *rule += first;
                renumber(body, first);
            }
            Stmt::Let { .. } | Stmt::While(_) | Stmt::Effect { .. } => {}
        }
    }
}

impl Kept {
    pub(super) fn of(function: &Function, rules: Vec<Rule>) -> Option<Self> {
        (!rules.is_empty() && IS_KEEPING.get()).then(|| {
            let key = Arc::new(());
            let entry = Entry { key: Arc::downgrade(&key), function: function.clone(), rules };
            ENTRIES.with_borrow_mut(|entries| entries.insert(Arc::as_ptr(&key), entry));
            Self(key)
        })
    }

    /// `f` of the closure as it was traced, if that is at hand.
    pub fn inspect<R>(&self, f: impl FnOnce(&Function) -> R) -> Option<R> {
        ENTRIES.with_borrow(|entries| entries.get(&Arc::as_ptr(&self.0)).map(|entry| f(&entry.function)))
    }

    /// Adds the rules to the running trace if they are at hand, and returns the function that names them there.
    pub(super) fn imported(&self) -> Option<Function> {
        let parts = |entry: &Entry| (entry.function.clone(), entry.rules.clone());
        let (mut function, rules) = ENTRIES.with_borrow(|entries| entries.get(&Arc::as_ptr(&self.0)).map(parts))?;
        within([], |trace| {
            renumber(&mut function.body, trace.rules.len() as u32);
            trace.rules.extend(rules);
        });
        Some(function)
    }
}
