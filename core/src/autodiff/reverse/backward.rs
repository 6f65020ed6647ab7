//! The way back through each statement.

use super::slope::{Slopes, get, set};
use super::{Reverse, Sink, Slope, ty, untaken};
use crate::autodiff::change::Change;
use crate::autodiff::partials::{Point, steep_operand};
use crate::ir::{Binary, Expr, Id, Region, Stmt, Ty, outer_values};
use crate::trace::{self, Handle};
use crate::{Float, Val, lit, select};

impl Reverse<'_> {
    /// Takes the `seeds` of a region's results back through its statements, which have been swept.
    pub(super) fn back_through(&self, region: &Region, seeds: Vec<Option<Slope>>, slopes: &mut Slopes) {
        self.back_from(region, &region.results, seeds, slopes);
    }

    /// The same, where the results become the values `targets`.
    pub(super) fn back_from(&self, region: &Region, targets: &[Id], seeds: Vec<Option<Slope>>, slopes: &mut Slopes) {
        for ((&target, &result), seed) in targets.iter().zip(&region.results).zip(seeds) {
            seed.into_iter().for_each(|seed| self.hand_back(slopes, target, result, seed));
        }
        for stmt in region.stmts.iter().rev().filter(|stmt| self.concerns(stmt)) {
            match stmt {
                Stmt::Let { id, expr, fast } => trace::with_fast(*fast, || self.operation(*id, *expr, slopes)),
                Stmt::If { cond, then, otherwise, results } => self.branch(*cond, [then, otherwise], results, slopes),
                Stmt::Loop { init, body, results } if self.only_sums(body) => self.sums(init, body, results, slopes),
                Stmt::Loop { init, body, results } => self.rounds(init, body, results, slopes),
                Stmt::Custom { .. } => self.custom(stmt, slopes),
                Stmt::While(_) | Stmt::Effect { .. } => {}
            }
        }
    }

    pub(super) fn take_all(&self, slopes: &mut Slopes, ids: &[Id]) -> Vec<Option<Slope>> {
        ids.iter().map(|&id| self.take(slopes, id)).collect()
    }

    /// The active values that `regions` take from outside.
    pub(super) fn active_around(&self, regions: &[&Region]) -> Vec<Id> {
        outer_values(regions).into_iter().filter(|id| self.is_active(id)).collect()
    }

    fn branch(&self, cond: Id, arms: [&Region; 2], results: &[Id], slopes: &mut Slopes) {
        let (seeds, outer) = (self.take_all(slopes, results), self.active_around(&arms));
        let before = self.pack(slopes, &outer);
        let [then, otherwise] = arms.map(|arm| {
            let (seeds, outer, before) = (seeds.clone(), &outer, &before);
            move || {
                let mut slopes = Slopes::default();
                self.unpack(&mut slopes, outer, before);
                self.sweep(&arm.stmts, false);
                self.back_from(arm, results, seeds, &mut slopes);
                self.pack(&mut slopes, outer)
            }
        });
        self.unpack(slopes, &outer, &trace::branch(self.value(cond), then, otherwise));
    }

    /// The slope of a sum is that of each term. So the rounds may go forwards again, and nothing need be kept.
    fn sums(&self, init: &[Id], body: &Region, results: &[Id], slopes: &mut Slopes) {
        let (seeds, outer) = (self.take_all(slopes, results), self.active_around(&[body]));
        let start = [self.values(init), self.pack(slopes, &outer)].concat();
        let round = |state: Vec<Handle>| {
            let mut slopes = Slopes::default();
            self.bind(&body.args, &state);
            self.unpack(&mut slopes, &outer, &state[init.len()..]);
            self.sweep(&body.stmts, true);
            self.back_through(body, seeds.clone(), &mut slopes);
            [self.values(&body.results), self.pack(&mut slopes, &outer)].concat()
        };
        let run = |is_guarded: bool| {
            self.is_guarded.set(is_guarded);
            trace::repeat(&start, round).split_off(init.len())
        };
        let last = match self.hopeful_slots(body) {
            Some(slots) => {
                let slots = slots.into_iter().map(|slot| outer.len() + slot);
                self.hoping(&Vec::from_iter((0..outer.len()).chain(slots)), run)
            }
            None => run(true),
        };
        self.unpack(slopes, &outer, &last);
        for ((&start, &result), seed) in init.iter().zip(results).zip(seeds) {
            seed.into_iter().for_each(|seed| self.give(slopes, start, seed));
            slopes.sums.extend(seed.map(|seed| (result, seed)));
        }
    }

    fn operation(&self, id: Id, expr: Expr, slopes: &mut Slopes) {
        if let (Expr::Write { column, index, value }, Some((_, written))) = (expr, self.outside.written) {
            return self.give(slopes, value, self.loaded(written(column, self.value(index))));
        }
        let Some(slope) = self.take(slopes, id) else { return };
        let changed = |value: Handle| Slope { value, ..slope };
        match expr {
            Expr::Select(cond, a, b) => {
                let cond = Val::<bool>::from_handle(self.value(cond));
                for (side, is_taken) in [(a, cond), (b, !cond)].into_iter().filter(|(side, _)| self.is_active(side)) {
                    let own = match self.len_of(id) {
                        Some(_) => changed(is_taken.handle().select_one(slope.value, self.none(id))),
                        None => slope.only_if(is_taken),
                    };
                    self.hand_back(slopes, id, side, own);
                }
            }
            // The slope keeps the check, which nothing else may want.
            Expr::Check { ok: other, value, .. } | Expr::After(value, other) => {
                let kept = trace::emit_on(expr, |id| if id == other { self.value(id) } else { slope.value });
                self.give(slopes, value, changed(kept));
            }
            Expr::Cast(_, value) => self.give(slopes, value, changed(slope.value.cast(ty(value)))),
            Expr::Fill { value, .. } => self.hand_back(slopes, id, value, slope),
            Expr::Get { array, index } => self.give_cell(slopes, array, self.value(index), slope),
            Expr::Set { len, array, index, value } => {
                let index = self.value(index);
                self.give(slopes, value, self.loaded(get(slope.value, index)));
                self.hand_back(slopes, id, array, changed(set(len, slope.value, index, untaken(ty(id)))));
            }
            Expr::Read { index, .. } => self.sink(id, self.value(index), self.stored(slope), &mut slopes.slots),
            _ if ty(id) == Ty::F32 => self.chain::<f32>(id, expr, slope, slopes),
            _ => self.chain::<f64>(id, expr, slope, slopes),
        }
    }

    fn sink(&self, read: Id, index: Handle, slope: Handle, slots: &mut [Handle]) {
        match self.outside.sinks[&read] {
            Sink::Total(slot) => {
                let checked = trace::emit([slope, index], |[slope, index]| Expr::After(slope, index));
                slots[slot] = if slots[slot].literal() == untaken(slope.ty()).literal() {
                    checked
                } else {
                    slots[slot].binary(Binary::Add, checked)
                };
            }
            Sink::Once(slot) => [slots[slot], slots[slot + 1]] = [index, slope],
            Sink::List(slot) => {
                self.outside.list.into_iter().for_each(|list| list(slots[slot], read, index, slope));
                slots[slot] = slots[slot].binary(Binary::Add, lit(1usize).handle());
            }
            Sink::Elsewhere => {}
        }
    }

    /// The chain rule.
    fn chain<T: Float>(&self, id: Id, expr: Expr, slope: Slope, slopes: &mut Slopes) {
        let (point, operands) = Point::<T>::of(id, expr, |id| self.value(id));
        let (zero, own) = (lit(T::of(0.0)), Val::<T>::from_handle(slope.value));
        let is_guarded = self.is_guarded.get();
        let shared = point.common(Change(own, is_guarded));
        for (k, &operand) in operands.iter().enumerate().filter(|(_, operand)| self.is_active(operand)) {
            let mut term = point.partial(k, shared);
            // In forward mode, a partial of zero makes a tangent that no later slope changes.
            if is_guarded && self.steep.contains(&id) && point.takes(k).is_none() {
                let is_flat = point.partial(k, Change::new(lit(T::of(1.0)))).0.eq(zero);
                term = if is_flat.as_lit() == Some(false) { term } else { term.unless_flat(is_flat) };
            }
            if is_guarded && steep_operand(expr) == Some(operand) {
                let is_lost = slope.is_taken & own.eq(zero) & point.is_vertical();
                term = Change::new(select(is_lost, lit(T::of(f64::NAN)), term.0));
            }
            let is_taken = point.takes(k).map_or(slope.is_taken, |takes| slope.is_taken & takes);
            self.give(slopes, operand, Slope { value: term.0.handle(), is_taken });
        }
    }
}
