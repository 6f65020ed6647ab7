//! Kernel IR: the scalar IR with thread ids, shared arrays, loads, stores, barriers and atomics as its effects.

use std::cell::RefCell;
use std::collections::BTreeMap;

use foldwork_core::internal::ALIGNMENT;
use foldwork_core::internal::ir::{Binary, Function, Region, Stmt, Ty};
use foldwork_core::internal::trace::{self, Handle};
use foldwork_core::{Integer, Scalar, Val, lit};

/// A buffer that a launch binds. The last number is a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Global {
    Input(u32),
    Output(u32),
    /// One of the tables that the skeleton passes, by position.
    Temporary(u32, u32),
    /// A position in [`Entry::interleaved`].
    Scratch(u32),
    Faults,
}

/// A number that a launch binds, as a `u64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Word {
    Param(u32),
    /// One of the numbers that the skeleton passes, by position.
    Given(u32),
    /// The number of the launch's first group. A grid may be too large for one launch.
    FirstGroup,
    /// All its bits are set if the groups take their numbers backwards. The first group is then less their count.
    Direction,
    /// The count of all the groups, and the step between their numbers in a scattered order.
    Groups,
    GroupStep,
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
pub const VECTOR_LANES: u32 = ALIGNMENT as u32;
/// The threads of a warp.
pub const WARP: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// Gives the thread's `u32` position in its group.
    ThreadId,
    /// Gives the group's `u32` position in its launch.
    GroupId,
    /// Gives the group's `u64` number among those of all the launches that an entry is started in.
    GroupNumber(Order),
    Word(Word),
    /// Takes an index and gives 1, 2 or 4 consecutive values. The index is a multiple of their number.
    Load(Column),
    /// Takes an index, which counts 32-bit words whatever the column's type, and gives that `u32`.
    LoadWord(Column),
    /// Takes an index and 1, 2 or 4 consecutive values. The index is a multiple of their number.
    Store(Column),
    /// Takes an index, which counts 32-bit words whatever the column's type, and an `i32` or a `u32`. Combines that
    /// into the word, and gives what was there before. On CUDA it may add a `u64`, and the index then counts those.
    Atomic(Column, Binary),
    /// Takes an index and a `u32`, which it stores atomically if the cell is zero.
    Claim(Column),
    /// Waits for the whole group, and makes its earlier stores visible to it.
    Barrier,
    /// The same for the thread's warp, at least, and shared memory. The whole group must come here.
    WarpBarrier,
    /// CUDA only. Takes a `u32` and a lane, and gives that lane's `u32`.
    Shuffle,
    /// CUDA only. Takes a `bool`, and gives a `u32` with a bit for each lane whose own holds.
    Vote,
    /// Needs tensor cores. The warp adds the product of a 16 by 4 and a 4 by 8 tile of `f64` to a third, as `mul_add` does in
    /// rising order. Lane `4g + t` gives the cells `[g, t]` and `[g + 8, t]` of the first, `[t, g]` of the second, and `[g, 2t]`,
    /// `[g, 2t + 1]` and those 8 rows below of the third, which it takes back.
    MultiplyTiles,
    /// Gives whether the thread may go on with a loop of the user's: neither it nor an earlier kernel has faulted.
    IsAlive,
    /// CUDA only. A load of one value that sees what other groups [`Publish`](Self::Publish).
    Poll(Column),
    /// CUDA only. A store of one value.
    Publish(Column),
}

/// How groups take their numbers from their positions, which count on from the first group.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    /// The position, exclusive-or the direction.
    Straight,
    /// The position times the step, modulo the count.
    Scattered,
}

impl Order {
    /// The first group, and the other words that it takes.
    pub fn words(self) -> &'static [Word] {
        match self {
            Self::Straight => &[Word::FirstGroup, Word::Direction],
            Self::Scattered => &[Word::FirstGroup, Word::GroupStep, Word::Groups],
        }
    }
}

/// A function that the host launches.
pub struct Entry {
    pub name: &'static str,
    pub threads: u32,
    /// How many groups a multiprocessor should have registers for, if that matters: the occupancy to aim at.
    pub resident: Option<u32>,
    /// The type and length of each shared array.
    pub shared: Vec<(Ty, u32)>,
    /// The scratch arrays that lie in global memory.
    pub interleaved: Vec<(Ty, u32)>,
    /// Where each buffer of the function's `Load`s and `Store`s lies.
    pub scratch: Vec<Column>,
    pub effects: Vec<Effect>,
    pub function: Function,
}

/// What a skeleton sees of its group while it is traced.
#[derive(Default)]
pub struct Workgroup {
    shared: RefCell<Vec<(Ty, u32)>>,
    effects: RefCell<Vec<Effect>>,
}

impl Entry {
    pub fn trace(name: &'static str, threads: u32, body: impl Fn(&Workgroup)) -> Self {
        let group = Workgroup::default();
        let function = trace::function(&[], |_| {
            body(&group);
            Vec::new()
        });
        let (shared, effects) = (group.shared.take(), group.effects.take());
        let (interleaved, scratch) = Default::default();
        Self { name, threads, resident: None, shared, interleaved, scratch, effects, function }
    }

    /// Whether it runs a loop of the user's, which must not start on what a fault has left.
    pub fn has_user_loop(&self) -> bool {
        let mut found = self.effects.contains(&Effect::IsAlive);
        self.function.body.walk(&mut |stmt| found |= matches!(stmt, Stmt::Loop { body, .. } if !has_effects(body)));
        found
    }

    /// Whether its groups may take their numbers backwards.
    pub fn can_turn(&self) -> bool {
        let has_order = |effect: &Effect| matches!(effect, Effect::Poll(_) | Effect::GroupNumber(Order::Scattered));
        !self.has_user_loop() && !self.effects.iter().any(has_order)
    }

    /// Has its groups take their numbers in a scattered order.
    pub fn scatter_groups(&mut self) {
        let numbers = self.effects.iter_mut().filter(|effect| matches!(effect, Effect::GroupNumber(_)));
        numbers.for_each(|effect| *effect = Effect::GroupNumber(Order::Scattered));
    }

    pub fn shared_bytes(&self) -> usize {
        self.shared.iter().map(|&(ty, len)| (ty.size() * len as usize).next_multiple_of(VECTOR_BYTES)).sum()
    }
}

impl Workgroup {
    fn effect(&self, effect: Effect, args: &[Handle], results: &[Ty]) -> Vec<Handle> {
        let mut effects = self.effects.borrow_mut();
        effects.push(effect);
        trace::effect(effects.len() as u32 - 1, args, results)
    }

    fn value<T: Scalar>(&self, effect: Effect, args: &[Handle]) -> Val<T> {
        Val::from_handle(self.effect(effect, args, &[T::TY])[0])
    }

    pub fn thread_id(&self) -> Val<u32> {
        self.value(Effect::ThreadId, &[])
    }

    pub fn id(&self) -> Val<u64> {
        self.value(Effect::GroupNumber(Order::Straight), &[])
    }

    /// The first numbers that the skeleton passes.
    pub fn words<const N: usize>(&self) -> [Val<u64>; N] {
        std::array::from_fn(|k| self.value(Effect::Word(Word::Given(k as u32)), &[]))
    }

    pub fn barrier(&self) {
        self.effect(Effect::Barrier, &[], &[]);
    }

    pub fn warp_barrier(&self) {
        self.effect(Effect::WarpBarrier, &[], &[]);
    }

    pub fn shuffle(&self, value: Val<u32>, lane: Val<u32>) -> Val<u32> {
        self.value(Effect::Shuffle, &[value.handle(), lane.handle()])
    }

    pub fn vote(&self, holds: Val<bool>) -> Val<u32> {
        self.value(Effect::Vote, &[holds.handle()])
    }

    pub fn multiply_tiles(&self, left: [Handle; 2], right: Handle, sums: [Handle; 4]) -> Vec<Handle> {
        self.effect(Effect::MultiplyTiles, &[&left[..], &[right], &sums].concat(), &[Ty::F64; 4])
    }

    pub fn is_alive(&self) -> Val<bool> {
        self.value(Effect::IsAlive, &[])
    }

    pub fn poll(&self, column: Column, index: Val<u64>) -> Val<u64> {
        self.value(Effect::Poll(column), &[index.handle()])
    }

    pub fn publish(&self, column: Column, index: Val<u64>, value: Val<u64>) {
        self.effect(Effect::Publish(column), &[index.handle(), value.handle()], &[]);
    }

    pub fn atomic<I: Integer>(&self, column: Column, op: Binary, word: Val<I>, value: Handle) -> Handle {
        self.effect(Effect::Atomic(column, op), &[word.handle(), value], &[value.ty()])[0]
    }

    pub fn claim(&self, column: Column, index: Val<u32>, value: Val<u32>) {
        self.effect(Effect::Claim(column), &[index.handle(), value.handle()], &[]);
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

    /// A shared array for each of `types`, where columns of one type have the same. So they must take turns.
    pub fn shared_by_type(&self, types: &[Ty], len: u32) -> Vec<Column> {
        let mut arrays = BTreeMap::new();
        types.iter().map(|&ty| *arrays.entry(ty).or_insert_with(|| self.shared(&[ty], len)[0])).collect()
    }

    /// The `count` rows of `columns` from `index` on. `count` is a power of two, and `index` is a multiple of it or of
    /// the widest access.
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

    /// The 32-bit word of this number, whatever the column's type.
    pub fn load_word(&self, column: Column, number: Val<u64>) -> Val<u32> {
        self.value(Effect::LoadWord(column), &[number.handle()])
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

    pub fn load_row<I: Integer>(&self, columns: &[Column], index: Val<I>) -> Vec<Handle> {
        self.load(columns, index, 1).remove(0)
    }

    pub fn store_row<I: Integer>(&self, columns: &[Column], index: Val<I>, row: &[Handle]) {
        self.store(columns, index, &[row.to_vec()]);
    }

    pub fn get<T: Scalar>(&self, column: Column, index: Val<impl Integer>) -> Val<T> {
        Val::from_handle(self.load_row(&[column], index)[0])
    }

    pub fn set<T: Scalar>(&self, column: Column, index: Val<impl Integer>, value: Val<T>) {
        self.store_row(&[column], index, &[value.handle()]);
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

/// The columns of the skeleton's table at `position`.
pub fn temporary(position: u32, types: &[Ty]) -> Vec<Column> {
    globals(|column| Global::Temporary(position, column), types)
}

/// A loop with effects is a skeleton's, and must run whatever has faulted: it may hold barriers. Any other loop ends
/// when its thread faults.
pub fn has_effects(region: &Region) -> bool {
    let mut found = false;
    region.walk(&mut |stmt| found |= matches!(stmt, Stmt::Effect { .. }));
    found
}
