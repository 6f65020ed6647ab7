//! One thread, which runs until it needs others.

use foldwork_core::internal::ir::{Expr, Id, Primitive, Ty, evaluate_among};

use super::code::{Code, Instruction, When};
use super::memory::Bytes;
use crate::kernel::{Column, Effect, Global, Order, Space, Word};

/// What a kernel has done wrong.
pub type Flaw = String;

/// What all the threads of a launch see.
pub struct Grid<'a> {
    pub code: &'a Code,
    pub buffer: &'a dyn Fn(Global) -> &'a Bytes,
    pub word: &'a dyn Fn(Word) -> u64,
}

/// Why a thread has stopped. Those that wait hold the position of their instruction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pause {
    /// It can go on at once.
    Ready,
    /// It has looked for another group's word, and can go on at once.
    Polled,
    Barrier(usize),
    WarpBarrier(usize),
    /// It waits to exchange values with its warp.
    Exchange(usize),
    Done,
}

pub struct Thread {
    pub pause: Pause,
    /// Its group's position in the launch, and its own in the group.
    place: [u32; 2],
    next: usize,
    has_faulted: bool,
    pub words: Vec<u64>,
}

fn array<'a, 'g: 'a>(grid: &Grid<'g>, shared: &'a [Bytes], column: Column) -> &'a Bytes {
    match column.space {
        Space::Global(global) => (grid.buffer)(global),
        Space::Shared(position) => &shared[position],
    }
}

impl Thread {
    pub fn new(grid: &Grid, place: [u32; 2]) -> Result<Self, Flaw> {
        let has_faulted = grid.code.heeds_faults && (grid.buffer)(Global::Faults).load(Ty::U32, 0)? != 0;
        let words = vec![0; grid.code.entry.function.types.len()];
        Ok(Self { pause: Pause::Ready, place, next: 0, has_faulted, words })
    }

    fn word(&self, id: Id) -> u64 {
        self.words[id.index()]
    }

    /// Runs until the next pause. `shared` holds the group's arrays.
    pub fn run(&mut self, grid: &Grid, shared: &[Bytes]) -> Result<(), Flaw> {
        while let Some(instruction) = grid.code.instructions.get(self.next) {
            self.next += 1;
            match *instruction {
                Instruction::Let(id, expr) => self.words[id.index()] = self.value(grid, shared, expr)?,
                Instruction::Assign { ref targets, ref sources } => {
                    let words: Vec<u64> = sources.iter().map(|&id| self.word(id)).collect();
                    targets.iter().zip(words).for_each(|(id, word)| self.words[id.index()] = word);
                }
                Instruction::Jump { to, when: When::Always } => self.next = to,
                Instruction::Jump { to, when: When::Unless(cond) } if self.word(cond) == 0 => self.next = to,
                Instruction::Jump { to, when: When::Faulted } if self.has_faulted => self.next = to,
                Instruction::Jump { .. } => {}
                Instruction::Effect { effect, ref args, ref results } => {
                    if let Some(pause) = self.effect(grid, shared, effect, args, results)? {
                        self.pause = pause;
                        return Ok(());
                    }
                }
            }
        }
        self.pause = Pause::Done;
        Ok(())
    }

    fn value(&mut self, grid: &Grid, shared: &[Bytes], expr: Expr) -> Result<u64, Flaw> {
        let function = &grid.code.entry.function;
        match expr {
            Expr::Param(_, position) => Ok((grid.word)(Word::Param(position))),
            Expr::Read { ty, array, index, .. } => (grid.buffer)(Global::Input(array)).load(ty, self.word(index)),
            Expr::Write { column, index, value } => {
                let (index, word) = (self.word(index), self.word(value));
                (grid.buffer)(Global::Output(column)).store(function.ty(value), index, word).map(|()| word)
            }
            Expr::Load { ty, buffer, index } => {
                array(grid, shared, grid.code.entry.scratch[buffer as usize]).load(ty, self.word(index))
            }
            Expr::Store { buffer, index, value } => {
                let (column, word) = (grid.code.entry.scratch[buffer as usize], self.word(value));
                array(grid, shared, column).store(column.ty, self.word(index), word).map(|()| word)
            }
            Expr::Check { ok, value, site } => {
                if self.word(ok) == 0 {
                    self.has_faulted = true;
                    let cell = (grid.buffer)(Global::Faults);
                    if cell.load(Ty::U32, 0)? == 0 {
                        cell.store(Ty::U32, 0, (grid.word)(Word::FirstCode) + u64::from(site))?;
                    }
                }
                Ok(self.word(value))
            }
            _ => Ok(evaluate_among(expr, &function.types, &self.words)),
        }
    }

    fn effect(
        &mut self,
        grid: &Grid,
        shared: &[Bytes],
        effect: Effect,
        args: &[Id],
        results: &[Id],
    ) -> Result<Option<Pause>, Flaw> {
        let array = |column| array(grid, shared, column);
        let first = args.first().map_or(0, |&id| self.word(id));
        let cells = |lanes: usize| match first.is_multiple_of(lanes as u64) {
            true => Ok(first..),
            false => Err(format!("an access to {lanes} cells starts at cell {first}")),
        };
        match effect {
            Effect::GroupId => self.words[results[0].index()] = self.place[0].into(),
            Effect::GroupNumber(order) => {
                let position = (grid.word)(Word::FirstGroup).wrapping_add(self.place[0].into());
                self.words[results[0].index()] = match order {
                    Order::Straight => position ^ (grid.word)(Word::Direction),
                    Order::Scattered => position * (grid.word)(Word::GroupStep) % (grid.word)(Word::Groups),
                };
            }
            Effect::ThreadId => self.words[results[0].index()] = self.place[1].into(),
            Effect::Word(word) => self.words[results[0].index()] = (grid.word)(word),
            Effect::Load(column) | Effect::Poll(column) => {
                for (id, cell) in results.iter().zip(cells(results.len())?) {
                    self.words[id.index()] = array(column).load(column.ty, cell)?;
                }
            }
            Effect::LoadWord(column) => self.words[results[0].index()] = array(column).load(Ty::U32, first)?,
            Effect::Store(column) | Effect::Publish(column) => {
                for (&id, cell) in args[1..].iter().zip(cells(args.len() - 1)?) {
                    array(column).store(column.ty, cell, self.word(id))?;
                }
            }
            Effect::Atomic(column, op) => {
                let ty = grid.code.entry.function.ty(args[1]);
                let (old, value) = (array(column).load(ty, first)?, self.word(args[1]));
                let new = match ty {
                    Ty::I32 => i32::apply_binary(op, old as i32, value as i32).to_word(),
                    Ty::U64 => u64::apply_binary(op, old, value),
                    _ => u32::apply_binary(op, old as u32, value as u32).to_word(),
                };
                array(column).store(ty, first, new)?;
                self.words[results[0].index()] = old;
            }
            Effect::Claim(column) if array(column).load(Ty::U32, first)? == 0 => {
                array(column).store(Ty::U32, first, self.word(args[1]))?
            }
            Effect::IsAlive => self.words[results[0].index()] = (!self.has_faulted).into(),
            Effect::Claim(_) | Effect::Barrier | Effect::WarpBarrier => {}
            Effect::Shuffle | Effect::Vote | Effect::MultiplyTiles => {}
        }
        let position = self.next - 1;
        Ok(match effect {
            Effect::Barrier => Some(Pause::Barrier(position)),
            Effect::WarpBarrier => Some(Pause::WarpBarrier(position)),
            Effect::Shuffle | Effect::Vote | Effect::MultiplyTiles => Some(Pause::Exchange(position)),
            Effect::Poll(_) => Some(Pause::Polled),
            // Others may come between two of these.
            Effect::Publish(_) | Effect::Claim(_) | Effect::Atomic(..) => Some(Pause::Ready),
            _ => None,
        })
    }
}
