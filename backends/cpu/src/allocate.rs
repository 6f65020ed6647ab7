//! Linear-scan register allocation, and the choice of a block size whose registers stay in the cache.

use std::collections::HashMap;

use crate::lanes::{CACHE_LINE, CHUNK, InstructionSet, MAX_LANES, Place};
use crate::lower::{Code, Reg, Spread};
use crate::tape::{Inst, Tape};

/// A block halves while its registers take more than these bytes, down to so many lanes. Shorter ones would lose more to
/// dispatch than they gain by staying in the first-level cache, or in the second.
const CACHES: [(usize, usize); 2] = [(36 << 10, 256), (384 << 10, 64)];

/// The first and last instruction at which a register is live. Instructions count from 1.
type Span = (usize, usize);

fn spans(code: &Code) -> Vec<Option<Span>> {
    let mut spans: Vec<Option<Span>> = vec![None; code.registers.len()];
    for (inst, at) in code.body.iter().zip(1..) {
        inst.map(|reg| spans[reg].get_or_insert((at, at)).1 = at);
    }
    let end = code.body.len() + 1;
    code.results.iter().for_each(|&reg| spans[reg].get_or_insert((end, end)).1 = end);
    for &reg in code.args.iter().chain([&code.mask]) {
        spans[reg] = spans[reg].map(|(_, last)| (0, last));
    }
    // For each instruction, the innermost loop around it, as its top and its jump. For a jump, it is the next one out.
    let (mut around, mut open) = (vec![None; end + 1], Vec::<Span>::new());
    for (inst, at) in code.body.iter().zip(1..end).rev() {
        while open.pop_if(|(top, _)| *top >= at).is_some() {}
        around[at] = open.last().copied();
        if let Inst::Jump(top) = *inst {
            open.push((top, at));
        }
    }
    // What a loop takes from outside is needed again in its next round.
    for (first, last) in spans.iter_mut().flatten() {
        while let Some((_, jump)) = around[*last].filter(|(top, _)| *first <= *top) {
            *last = jump;
        }
    }
    for (reg, _) in code.registers.iter().enumerate().filter(|(_, (_, spread))| *spread == Spread::Fixed) {
        spans[reg] = Some((0, end));
    }
    spans
}

/// Registers of one class are interchangeable: the size of a lane, and whether the lanes differ.
type Class = (usize, bool);

pub fn allocate(code: &Code, set: InstructionSet) -> Tape {
    let spans = spans(code);
    let class = |reg: Reg| (code.registers[reg].0.size(), code.registers[reg].1 == Spread::Varying);
    // At one instruction, registers end before others start: a vector loop may write over its own source.
    let mut events: Vec<(usize, u8, Reg)> = Vec::new();
    for (reg, span) in spans.iter().enumerate() {
        events.extend(
            span.iter().flat_map(|&(first, last)| [(first, 1, reg), (last, if last == first { 2 } else { 0 }, reg)]),
        );
    }
    events.sort_unstable();

    let (mut homes, mut classes) = (vec![0; spans.len()], Vec::<Class>::new());
    let mut free: HashMap<Class, Vec<usize>> = HashMap::new();
    for (at, event, reg) in events {
        let free = free.entry(class(reg)).or_default();
        if event == 1 {
            homes[reg] = free.pop().unwrap_or_else(|| {
                classes.push(class(reg));
                classes.len() - 1
            });
        } else if at <= code.body.len() {
            free.push(homes[reg]);
        }
    }

    let size = |&(lane, varying): &Class, lanes: usize| {
        (lane * if varying { lanes } else { CHUNK }).next_multiple_of(CACHE_LINE)
    };
    let bytes = |lanes: usize| classes.iter().map(|class| size(class, lanes)).sum::<usize>();
    // A loop dispatches its instructions again in every round, so it gains the most from long blocks.
    let has_loops = code.body.iter().any(|inst| matches!(inst, Inst::Jump(_)));
    let mut lanes = if has_loops { MAX_LANES } else { MAX_LANES / 2 };
    for (room, fewest) in CACHES {
        while lanes > fewest && bytes(lanes) > room {
            lanes /= 2;
        }
    }
    let mut end = 0;
    let home = |class: &Class| {
        end += size(class, lanes);
        (end - size(class, lanes), class.0)
    };
    let (mut slots, mut homes): (_, Vec<_>) = (homes, classes.iter().map(home).collect());
    for &reg in code.args.iter().chain(&code.results).filter(|&&reg| spans[reg].is_some()) {
        homes.push(homes[slots[reg]]);
        slots[reg] = homes.len() - 1;
    }
    let place = |reg: Reg| {
        let (lane, varying) = class(reg);
        Place { slot: slots[reg] as u32, stride: if varying { (lane * CHUNK) as u32 } else { 0 } }
    };
    let if_used = |reg: Reg| spans[reg].map(|_| place(reg));
    let placed = |insts: &[Inst<Reg>]| insts.iter().map(|inst| inst.map(place)).collect();
    Tape {
        set,
        setup: placed(&code.setup),
        body: placed(&code.body),
        homes,
        args: code.args.iter().copied().map(if_used).collect(),
        results: code.results.iter().copied().map(place).collect(),
        mask: if_used(code.mask),
        lanes,
        bytes: end,
        scratch: None,
        few: None,
        spare: None.into(),
    }
}
