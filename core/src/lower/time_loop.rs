//! What only a loop's step has: its number and its stop.

use super::builder::{Builder, Operand};
use super::simple::{Turn, Word};
use crate::Val;
use crate::ir::{Binary, Ty};
use crate::trace::{self, Fault};

pub(super) fn number(builder: &Builder, clock: &Operand) -> Operand {
    let ahead = || builder.words(&[Ty::U64], &[Word::Turn(Turn::Ahead)])[0];
    builder.map(1, &[clock], |_, clock| vec![clock[0].binary(Binary::Add, ahead())])
}

/// `is_done`, with a fault if it holds while the loop is armed.
pub(super) fn stop(builder: &Builder, is_done: &Operand) -> Operand {
    builder.map(1, &[is_done], |_, is_done| {
        let is_armed = builder.words(&[Ty::Bool], &[Word::Turn(Turn::IsArmed)])[0];
        let goes_on = !Val::<bool>::from_handle(is_done[0].binary(Binary::And, is_armed));
        vec![trace::check(goes_on.handle(), is_done[0], Fault::Stop)]
    })
}
