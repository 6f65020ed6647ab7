//! Runs a tape, one block of lanes at a time.

use crate::compaction::Compaction;
use crate::lanes::{CHUNK, Place};
use crate::memory::{Column, HostMemory, Table};
use crate::narrow::{Cells, FewMachine};
use crate::tape::{Inst, Tape};

/// A tape keeps a room of up to this size for its next machine, since making one can cost a small launch as much as its work.
const SPARE_BYTES: usize = 256 << 10;

/// What a launch binds.
pub struct Bindings<'a> {
    pub params: &'a [u64],
    pub inputs: Vec<Column>,
    pub outputs: Vec<Column>,
}

/// The site of a check that failed.
pub struct Fault(pub u32);

/// The lanes of an argument.
#[derive(Clone, Copy)]
pub enum Arg {
    /// Consecutive cells that are in the cache.
    Lanes(Column),
    /// Consecutive cells, after which those so many further on will be needed, and are not in the cache.
    Stream(Column, usize),
    /// The first or, with 1, the second cell of each pair.
    Alternate(Column, usize),
    /// Consecutive numbers from this one.
    Counting(usize),
    /// The only kind that a uniform argument may be.
    Same(u64),
}

/// The memory of a machine.
#[derive(Default)]
pub struct Room {
    homes: Vec<Column>,
    /// Where each slot is now.
    slots: Vec<*mut u8>,
    args: Vec<(Place, Arg)>,
    results: Vec<Column>,
    /// A column for each scratch array.
    scratch: Vec<Table>,
    _file: Option<HostMemory>,
}

// SAFETY: between two machines, the slots point into the room's own file.
unsafe impl Send for Room {}

impl Room {
    fn new(tape: &Tape) -> Self {
        let file = HostMemory::new(tape.bytes).expect("there is memory for the registers");
        // SAFETY: the room keeps the file, and is used by one thread at a time.
        let homes: Vec<_> =
            tape.homes.iter().map(|&(offset, size)| unsafe { file.column(size) }.from(offset / size)).collect();
        let slots = homes.iter().map(|home| home.cells(CHUNK)).collect();
        let scratch = tape.scratch.iter().flat_map(|(scratch, _)| {
            scratch.arrays.iter().map(|&(ty, len)| Table::local(&[ty], len as usize * scratch.lanes))
        });
        Self { homes, slots, scratch: scratch.collect(), _file: Some(file), ..Self::default() }
    }
}

/// One thread's registers for one tape.
pub struct Machine<'a> {
    tape: &'a Tape,
    bindings: &'a Bindings<'a>,
    room: Room,
    few: Option<Box<FewMachine<'a>>>,
}

impl Drop for Machine<'_> {
    fn drop(&mut self) {
        let (tape, Room { homes, slots, scratch, .. }) = (self.tape, &mut self.room);
        if let Some(mut spare) = tape.spare.try_lock().ok().filter(|_| tape.bytes <= SPARE_BYTES && scratch.is_empty())
        {
            slots.iter_mut().zip(homes).for_each(|(slot, home)| *slot = home.cells(CHUNK));
            spare.get_or_insert_with(|| std::mem::take(&mut self.room));
        }
    }
}

impl<'a> Machine<'a> {
    pub fn new(tape: &'a Tape, bindings: &'a Bindings<'a>) -> Self {
        let room = tape.spare.try_lock().ok().and_then(|mut spare| spare.take()).unwrap_or_else(|| Room::new(tape));
        let machine = Self { tape, bindings, room, few: None };
        let faulted = machine.execute(&tape.setup, 1).is_err();
        debug_assert!(!faulted, "the setup has no checks");
        machine
    }

    /// Applies the function to `count` lanes of `args`, and writes each result to its column. A result's column may
    /// overlap only an `Alternate` argument, and must not start after it.
    #[inline]
    pub fn run(
        &mut self,
        count: usize,
        args: impl IntoIterator<Item = Arg>,
        results: impl IntoIterator<Item = Column>,
    ) -> Result<(), Fault> {
        self.room.args.clear();
        self.room.results.clear();
        let mut places = self.tape.args.iter();
        args.into_iter()
            .for_each(|arg| self.room.args.extend(places.next().expect("no spare argument").map(|at| (at, arg))));
        results.into_iter().for_each(|column| self.room.results.push(column));
        assert!(places.len() == 0 && self.room.results.len() == self.tape.results.len());
        // The blocks of a long or streamed result end where its lines do, so that those are written whole.
        let aligned = self.room.results.first().filter(|column| column.is_streamed() || count > 8 * self.tape.lanes);
        let (lanes, early) = (self.tape.lanes, aligned.map_or(0, |column| column.offset_in_line() % self.tape.lanes));
        let mut ends = (lanes - early..count).step_by(lanes).chain((count > 0).then_some(count));
        ends.try_fold(0, |start, end| self.block(start, end - start).map(|()| end)).map(drop)
    }

    fn block(&mut self, start: usize, count: usize) -> Result<(), Fault> {
        let chunks = count.div_ceil(CHUNK);
        for &(place, arg) in &self.room.args {
            let home = self.room.homes[place.slot as usize];
            let mut lanes = home;
            match arg {
                Arg::Lanes(column) => lanes = column.from(start),
                Arg::Stream(column, ahead) => {
                    lanes = column.from(start);
                    lanes.prefetch(ahead, count);
                }
                Arg::Alternate(column, side) => self.tape.set.take_alternate(home, column.from(2 * start), side, count),
                Arg::Counting(first) => self.tape.set.count_from(home, first + start, count),
                Arg::Same(word) => home.fill(if place.stride == 0 { CHUNK } else { count }, word),
            }
            // The last chunk is read whole, and nothing need follow an input.
            if place.stride != 0 && !lanes.has(chunks * CHUNK) {
                home.copy_from(lanes, count);
                lanes = home;
            }
            assert!(lanes.size == home.size);
            self.room.slots[place.slot as usize] = lanes.cells(if place.stride == 0 { CHUNK } else { count });
        }
        // Only whole chunks can be written in place.
        let in_place = |column: &Column| count == chunks * CHUNK && !column.is_streamed();
        for (place, column) in self.tape.results.iter().zip(&self.room.results) {
            let home = self.room.homes[place.slot as usize];
            assert!(column.size == home.size);
            if !column.is_streamed() && !column.fits_the_cache() {
                column.prefetch(start + column.prefetch_distance(), count);
            }
            self.room.slots[place.slot as usize] =
                if in_place(column) { column.from(start) } else { home }.cells(count);
        }
        if let Some((_, Some(lane))) = self.tape.scratch {
            self.tape.set.count_from(self.room.homes[lane.slot as usize], 0, count);
        }
        if let Some(mask) = self.tape.mask {
            let mask = self.room.homes[mask.slot as usize];
            mask.fill(count, 1);
            mask.from(count).fill(chunks * CHUNK - count, 0);
        }
        match &self.tape.few {
            Some(few) if few.suits(count) => {
                // SAFETY: each slot is its home, or a column of the same type whose length was just checked.
                let lanes = |place: &Place| unsafe {
                    Column::from_raw(
                        self.room.slots[place.slot as usize],
                        self.room.homes[place.slot as usize].size,
                        count,
                    )
                };
                let args = Vec::from_iter(self.tape.args.iter().map(|arg| arg.as_ref().map(lanes)));
                let results = Vec::from_iter(self.tape.results.iter().map(lanes));
                let machine = self.few.get_or_insert_with(|| Box::new(FewMachine::new(few, self.bindings)));
                machine.run(Cells { args: &args, results: &results }, count)?
            }
            _ => self.execute(&self.tape.body, chunks)?,
        }
        for (place, column) in self.tape.results.iter().zip(&self.room.results).filter(|(_, column)| !in_place(column))
        {
            column.from(start).copy_from(self.room.homes[place.slot as usize], count);
        }
        Ok(())
    }

    fn execute(&self, code: &[Inst<Place>], all_chunks: usize) -> Result<(), Fault> {
        // SAFETY: as for a vector loop. Only a loop's own registers are traded, and those are never inputs.
        let lanes = |place: &Place| unsafe {
            Column::from_raw(self.room.slots[place.slot as usize], place.stride as usize / CHUNK, all_chunks * CHUNK)
        };
        let (mut chunks, mut compaction) = (all_chunks, Compaction::default());
        let home = |place: &Place| self.room.homes[place.slot as usize];
        let register = |place: &Place| (self.room.slots[place.slot as usize], place.stride);
        let (slots, mut next) = (self.room.slots.as_ptr(), 0);
        while let Some(inst) = code.get(next) {
            next += 1;
            let chunks_of = move |place: &Place| if place.stride == 0 { 1 } else { chunks };
            // Most are these, and a table of jumps would be a second indirect branch for each.
            if let Inst::Vector(operation, places) = inst {
                // SAFETY: the loop came from an instruction set that was detected. Each slot is its home, or a column
                // of the same type whose length `block` has checked.
                unsafe { (operation.wide)(slots, places, chunks_of(&places[0])) };
                continue;
            }
            match std::hint::black_box(inst) {
                Inst::Vector(..) => unreachable!("it has just run"),
                Inst::Const(to, word) => home(to).fill(CHUNK, *word),
                Inst::Param(to, position) => home(to).fill(CHUNK, self.bindings.params[*position as usize]),
                Inst::Gather { to, input, index, guard } => {
                    let column = self.bindings.inputs[*input as usize];
                    // SAFETY: as for a vector loop.
                    unsafe {
                        self.tape.set.gather(
                            column,
                            [to, index].map(register),
                            guard.as_ref().map(|guard| guard.each_ref().map(register)),
                            chunks_of(to),
                        )
                    }
                }
                Inst::Scatter { output, index, value, mask } => {
                    let column = self.bindings.outputs[*output as usize];
                    // SAFETY: as for a vector loop. No register lies in an output that is scattered to.
                    unsafe { self.tape.set.scatter::<false>(column, [value, index, mask].map(register), chunks) }
                }
                // SAFETY: as for a vector loop.
                Inst::Load { to, buffer, index } => unsafe {
                    self.tape.set.gather(
                        self.room.scratch[*buffer as usize][0],
                        [to, index].map(register),
                        None,
                        chunks,
                    )
                },
                // SAFETY: as for a vector loop. A scratch buffer is the machine's own, and no register lies in one.
                Inst::Store { buffer, index, value, mask } => unsafe {
                    self.tape.set.scatter::<true>(
                        self.room.scratch[*buffer as usize][0],
                        [value, index, mask].map(register),
                        chunks,
                    )
                },
                Inst::Jump(target) => next = *target,
                Inst::JumpIfNone { mask, target } if !self.any(*mask, chunks_of(mask)) => next = *target,
                Inst::FaultIfAny { mask, site } if self.any(*mask, chunks_of(mask)) => return Err(Fault(*site)),
                Inst::JumpIfNone { .. } | Inst::FaultIfAny { .. } => {}
                Inst::Enter(rounds_to_wait) => compaction.enter(chunks, *rounds_to_wait),
                Inst::Compact { mask, trades } => {
                    // SAFETY: as for a vector loop. Nothing writes the mask while the plan is made.
                    let mask = unsafe { std::slice::from_raw_parts(lanes(mask).cells(chunks * CHUNK), chunks * CHUNK) };
                    match compaction.plan(mask) {
                        Some(fewer) => chunks = fewer,
                        None => next += trades,
                    }
                }
                Inst::Trade(place) => compaction.trade(lanes(place)),
                Inst::Restore(place) => compaction.restore(lanes(place)),
                Inst::Leave => chunks = compaction.leave(),
            }
        }
        Ok(())
    }

    /// The address of one chunk of a register whose lanes are `T`s.
    fn chunk<T>(&self, place: Place, chunk: usize) -> *mut [T; CHUNK] {
        self.room.slots[place.slot as usize].wrapping_add(chunk * place.stride as usize).cast()
    }

    fn any(&self, mask: Place, chunks: usize) -> bool {
        // SAFETY: as for a vector loop.
        (0..chunks).any(|chunk| unsafe { self.chunk::<u8>(mask, chunk).read() } != [0; CHUNK])
    }
}
