//! Kernel IR: the scalar IR with thread ids, shared arrays, loads, stores and barriers as its effects.

use std::cell::RefCell;

use foldwork_core::internal::ir::{Function, Ty};
use foldwork_core::internal::trace::{self, Handle};
use foldwork_core::{Integer, Scalar, Val, lit};

/// A buffer that a launch binds. The number is a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Global {
    Input(u32),
    Output(u32),
    /// The totals that the previous stage of a fold wrote.
    Items(u32),
    /// The totals of this stage's full tiles.
    Totals(u32),
    /// For each set bit of a fold's length, the total of the aligned block of that size.
    Blocks(u32),
    Faults,
}

impl Global {
    pub fn is_written(self) -> bool {
        !matches!(self, Self::Input(_) | Self::Items(_))
    }
}

/// A number that a launch binds, as a `u64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Word {
    Param(u32),
    /// The length of the pass.
    Len,
    /// The number of items in this stage.
    Count,
    /// Each item of this stage stands for 2 to this power of the pass's elements.
    Level,
    /// The number of the launch's first group. A grid may be too large for one launch.
    FirstGroup,
    /// The code of fault site 0.
    FirstCode,
    /// The bits of a baked `f64`. An instruction has no room for them, and an argument is quicker to fetch than a
    /// literal is to build.
    Literal(u64),
}

/// An array that threads load from and store to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Column {
    pub space: Space,
    pub ty: Ty,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Space {
    Global(Global),
    /// A position in [`Entry::shared`].
    Shared(usize),
}

/// The widest access, in bytes and in lanes.
pub const VECTOR_BYTES: usize = 16;
pub const VECTOR_LANES: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// Gives the thread's `u32` position in its group.
    ThreadId,
    /// Gives the group's `u32` position in its launch.
    GroupId,
    Word(Word),
    /// Takes an index and gives 1, 2 or 4 consecutive values. The index is a multiple of their number.
    Load(Column),
    /// Takes an index and 1, 2 or 4 consecutive values. The index is a multiple of their number.
    Store(Column),
    /// Waits for the whole group, and makes its earlier stores visible to it.
    Barrier,
}

/// A function that the host launches.
pub struct Entry {
    pub name: &'static str,
    pub threads: u32,
    /// The number of items that one group handles.
    pub tile: u32,
    /// Whether it has a fault cell.
    pub guarded: bool,
    /// The type and length of each shared array.
    pub shared: Vec<(Ty, u32)>,
    pub effects: Vec<Effect>,
    pub function: Function,
}

/// What a skeleton sees of its group while it is traced.
#[derive(Default)]
pub struct Group {
    shared: RefCell<Vec<(Ty, u32)>>,
    effects: RefCell<Vec<Effect>>,
}

impl Entry {
    pub fn trace(name: &'static str, threads: u32, tile: u32, guarded: bool, body: impl Fn(&Group)) -> Self {
        let group = Group::default();
        let function = trace::function(&[], |_| {
            body(&group);
            Vec::new()
        });
        Self { name, threads, tile, guarded, shared: group.shared.take(), effects: group.effects.take(), function }
    }
}

impl Group {
    fn effect(&self, effect: Effect, args: &[Handle], results: &[Ty]) -> Vec<Handle> {
        let mut effects = self.effects.borrow_mut();
        effects.push(effect);
        trace::effect(effects.len() as u32 - 1, args, results)
    }

    fn value<T: Scalar>(&self, effect: Effect) -> Val<T> {
        Val::from_handle(self.effect(effect, &[], &[T::TY])[0])
    }

    pub fn thread_id(&self) -> Val<u32> {
        self.value(Effect::ThreadId)
    }

    pub fn id(&self) -> Val<u64> {
        self.word(Word::FirstGroup) + self.value::<u32>(Effect::GroupId).cast::<u64>()
    }

    pub fn word(&self, word: Word) -> Val<u64> {
        self.value(Effect::Word(word))
    }

    pub fn barrier(&self) {
        self.effect(Effect::Barrier, &[], &[]);
    }

    /// Declares a shared array for each of `types`.
    pub fn shared(&self, types: &[Ty], len: u32) -> Vec<Column> {
        let mut shared = self.shared.borrow_mut();
        let declare = |&ty: &Ty| {
            shared.push((ty, len));
            Column { space: Space::Shared(shared.len() - 1), ty }
        };
        types.iter().map(declare).collect()
    }

    /// The `count` rows of `columns` from `index` on. `count` is a power of two that divides `index`.
    pub fn load<I: Integer>(&self, columns: &[Column], index: Val<I>, count: u32) -> Vec<Vec<Handle>> {
        let mut rows = vec![Vec::new(); count as usize];
        for &column in columns {
            for (offset, rows) in vectors(&mut rows, column.ty) {
                let values = self.effect(Effect::Load(column), &[shifted(index, offset)], &vec![column.ty; rows.len()]);
                rows.iter_mut().zip(values).for_each(|(row, value)| row.push(value));
            }
        }
        rows
    }

    /// The inverse of [`Self::load`]. Rows may have further values, which are left out.
    pub fn store<I: Integer>(&self, columns: &[Column], index: Val<I>, rows: &[Vec<Handle>]) {
        for (k, &column) in columns.iter().enumerate() {
            let mut values: Vec<Handle> = rows.iter().map(|row| row[k]).collect();
            for (offset, values) in vectors(&mut values, column.ty) {
                self.effect(Effect::Store(column), &[&[shifted(index, offset)], &*values].concat(), &[]);
            }
        }
    }
}

/// Splits consecutive items into the widest accesses, each with its offset.
fn vectors<T>(items: &mut [T], ty: Ty) -> impl Iterator<Item = (usize, &mut [T])> {
    let lanes = (VECTOR_BYTES / ty.size()).min(VECTOR_LANES as usize);
    (0..).step_by(lanes).zip(items.chunks_mut(lanes))
}

fn shifted<I: Integer>(index: Val<I>, offset: usize) -> Handle {
    (index + lit(I::from_word(offset as u64))).handle()
}

/// A global column for each of `types`.
pub fn globals(buffer: impl Fn(u32) -> Global, types: &[Ty]) -> Vec<Column> {
    (0..).zip(types).map(|(k, &ty)| Column { space: Space::Global(buffer(k)), ty }).collect()
}
