//! Misuse that cannot fail to compile panics with a remedy, and leaves the tracer usable.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use foldwork::prelude::*;

#[track_caller]
fn assert_panics<R>(words: &str, misuse: impl FnOnce(Array<usize>) -> R) {
    let a = foldwork::device::cpu().range(3);
    let payload = catch_unwind(AssertUnwindSafe(|| drop(misuse(a.clone())))).expect_err("it should panic");
    let message = payload.downcast_ref::<String>().expect("a message");
    assert!(message.contains(words), "`{words}` is missing from: {message}");
    assert_eq!(a.map(|x| x + 1).to_vec().unwrap(), [1, 2, 3]);
}

#[test]
fn a_val_needs_a_closure() {
    assert_panics("only inside a closure", |_| val(1.0));
    assert_panics("only inside a closure", |a| a.at(0));
}

#[test]
fn a_val_cannot_escape_its_scope() {
    let kept = Cell::new(None);
    let keep = |x: Val<usize>| {
        kept.set(Some(x));
        x
    };
    let escaped = || kept.get().unwrap();
    assert_panics("escaped", |a| (a.map(keep), a.map(|x| x + escaped())));
    assert_panics("escaped", |a| a.map(|x| cond::<Val<usize>, _, _>(x.gt(0), || keep(x + 1), || x) + escaped()));
    assert_panics("escaped", |a| a.map(|_| a.seq().map(keep).sum() + escaped()));
}

#[test]
fn an_array_closure_cannot_capture_an_outer_val() {
    assert_panics("seq()", |a| a.map(|x| a.map(|y| x * y).sum().val()));
}

#[test]
fn a_panicking_closure_leaves_no_trace() {
    let message = String::from("the user's own");
    assert_panics(&message, |a| a.map(|_| a.seq().map(|_| -> Val<usize> { panic!("{message}") }).sum()));
    assert_panics("only inside a closure", |_| lit(1));
}

#[test]
fn a_closure_may_run_another_pipeline() {
    let a = foldwork::device::cpu().range(3);
    assert_eq!(a.map(|x| x + a.map(|y| y * y).sum().get().unwrap()).to_vec().unwrap(), [5, 6, 7]);
}
