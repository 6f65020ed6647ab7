//! The arguments of an entry: which buffers and words it uses, and how they reach it.
//!
//! Ordinarily each is an argument of its own. Where the device allows too few, the words go in a *table*, a buffer
//! of their own. If there are still too many, the last buffers are copied into one *arena*, and their offsets join
//! the table.

use foldwork_core::internal::ir::{Expr, Stmt, Ty};

use crate::kernel::{Effect, Entry, Global, Space, Word};

pub struct Signature {
    pub buffers: Vec<(Global, Ty)>,
    pub words: Vec<Word>,
    /// How many of the buffers are arguments. The table and the arena follow them.
    pub direct: usize,
    pub has_table: bool,
}

fn note<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

impl Signature {
    pub fn of(entry: &Entry, max_args: usize) -> Self {
        let (mut buffers, mut words) = (Vec::new(), Vec::new());
        if entry.guarded {
            buffers.push((Global::Faults, Ty::U32));
            words.push(Word::FirstCode);
        }
        entry.function.body.walk(&mut |stmt| match *stmt {
            Stmt::Let { expr: Expr::Param(_, position), .. } => note(&mut words, Word::Param(position)),
            Stmt::Let { expr: Expr::Read { ty, array, .. }, .. } => note(&mut buffers, (Global::Input(array), ty)),
            Stmt::Effect { op, .. } => match entry.effects[op as usize] {
                Effect::Word(word) => note(&mut words, word),
                Effect::Load(column) | Effect::Store(column) => {
                    if let Space::Global(global) = column.space {
                        note(&mut buffers, (global, column.ty));
                    }
                }
                Effect::ThreadId | Effect::GroupId | Effect::Barrier => {}
            },
            _ => {}
        });
        entry.function.body.each_expr(|_, expr| match expr {
            Expr::Const(Ty::F64, bits) if bits as u32 != 0 && buffers.len() + words.len() < max_args => {
                note(&mut words, Word::Literal(bits));
            }
            _ => {}
        });
        let has_table = buffers.len() + words.len() > max_args;
        let direct = if has_table && buffers.len() >= max_args { max_args - 2 } else { buffers.len() };
        Self { buffers, words, direct, has_table }
    }

    /// The buffers that live in the arena.
    pub fn packed(&self) -> &[(Global, Ty)] {
        &self.buffers[self.direct..]
    }
}
