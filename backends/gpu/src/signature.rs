//! The arguments of an entry: which buffers and words it uses, and how they reach it.
//!
//! Ordinarily each is an argument of its own. Where the device allows too few, the words go in a *table*, a buffer
//! of their own. If there are still too many, the last buffers are copied into one *arena*, and their offsets join
//! the table.

use std::collections::HashMap;

use foldwork_core::internal::ir::{Expr, Stmt, Ty};

use crate::kernel::{Column, Effect, Entry, Global, Space, Word};

#[derive(Clone, Copy)]
pub struct Use {
    pub global: Global,
    pub ty: Ty,
    pub is_read: bool,
    pub is_written: bool,
}

#[derive(Default)]
pub struct Signature {
    pub buffers: Vec<Use>,
    pub words: Vec<Word>,
    /// How many of the buffers are arguments. The table and the arena follow them.
    pub direct: usize,
    pub has_table: bool,
    /// Whether the entry has a fault cell.
    pub guarded: bool,
    /// Where each is among the `words`.
    pub positions: HashMap<Word, usize>,
    known_buffers: HashMap<Global, usize>,
}

impl Signature {
    pub fn of(entry: &Entry, guarded: bool, max_args: usize, wants_table: bool) -> Self {
        let mut signature = Self { guarded, ..Self::default() };
        if guarded {
            signature.note_buffer(Global::Faults, Ty::U32, true, true);
            signature.note_word(Word::FirstCode);
        }
        entry.function.body.walk(&mut |stmt| match *stmt {
            Stmt::Let { expr: Expr::Param(_, position), .. } => signature.note_word(Word::Param(position)),
            Stmt::Let { expr: Expr::Read { ty, array, .. }, .. } => {
                signature.note_buffer(Global::Input(array), ty, true, false)
            }
            Stmt::Let { id, expr: Expr::Write { column, .. }, .. } => {
                signature.note_buffer(Global::Output(column), entry.function.ty(id), false, true);
            }
            Stmt::Let { expr: Expr::Load { buffer, .. } | Expr::Store { buffer, .. }, .. } => {
                signature.note_column(entry.scratch[buffer as usize], true, true);
            }
            Stmt::Effect { op, .. } => match entry.effects[op as usize] {
                Effect::Word(word) => signature.note_word(word),
                Effect::GroupNumber(order) => order.words().iter().for_each(|&word| signature.note_word(word)),
                Effect::Load(column) | Effect::LoadWord(column) | Effect::Poll(column) => {
                    signature.note_column(column, true, false)
                }
                Effect::Store(column) | Effect::Publish(column) => signature.note_column(column, false, true),
                Effect::Atomic(column, _) | Effect::Claim(column) => signature.note_column(column, true, true),
                Effect::ThreadId | Effect::GroupId | Effect::Barrier | Effect::WarpBarrier => {}
                Effect::Shuffle | Effect::Vote | Effect::MultiplyTiles | Effect::IsAlive => {}
            },
            _ => {}
        });
        entry.function.body.each_expr(|_, expr| match expr {
            Expr::Const(Ty::F64, bits) if bits as u32 != 0 && signature.len() < max_args && !wants_table => {
                signature.note_word(Word::Literal(bits))
            }
            _ => {}
        });
        let (buffers, has_table) = (signature.buffers.len(), wants_table || signature.len() > max_args);
        Self { direct: if has_table && buffers >= max_args { max_args - 2 } else { buffers }, has_table, ..signature }
    }

    fn len(&self) -> usize {
        self.buffers.len() + self.words.len()
    }

    fn note_word(&mut self, word: Word) {
        if *self.positions.entry(word).or_insert(self.words.len()) == self.words.len() {
            self.words.push(word);
        }
    }

    fn note_column(&mut self, column: Column, is_read: bool, is_written: bool) {
        if let Space::Global(global) = column.space {
            self.note_buffer(global, column.ty, is_read, is_written);
        }
    }

    fn note_buffer(&mut self, global: Global, ty: Ty, is_read: bool, is_written: bool) {
        let position = *self.known_buffers.entry(global).or_insert(self.buffers.len());
        match self.buffers.get_mut(position) {
            Some(known) => (known.is_read, known.is_written) = (known.is_read | is_read, known.is_written | is_written),
            None => self.buffers.push(Use { global, ty, is_read, is_written }),
        }
    }

    /// The buffers that live in the arena.
    pub fn packed(&self) -> &[Use] {
        &self.buffers[self.direct..]
    }
}
