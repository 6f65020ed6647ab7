//! A loop whose step is some random steps.

use foldwork::Result;
use foldwork::prelude::*;

use super::{Arrays, Handling, Operation, Step, Stored};
use crate::choices::Choices;
use crate::closure::{Closure, Generator, Host};
use crate::table::{Kind, Row, Table};

/// The host takes at most about this many elements through a step.
const MAX_WORK: usize = 60_000;

/// Its state is the operand, and that of the step before. In its step, the arrays from `first` on are the step's number, those
/// two, and the results of the `body`.
#[derive(Clone, Debug)]
pub struct Loop {
    first: usize,
    count: usize,
    body: Vec<Step>,
    next: usize,
    form: Form,
    /// Whether the result is the state of the step before the last.
    gives_older: bool,
}

#[derive(Clone, Debug)]
enum Form {
    Plain,
    /// It stops at the step of this number, or one sooner if the closure holds for an element of the next state.
    Until(usize, Option<Closure>),
    /// After this many steps, it records the state's first element. The records follow the result.
    Recording(usize),
}

impl Loop {
    pub fn is_associative(&self) -> bool {
        self.body.iter().all(Step::is_associative)
    }

    pub fn generate(choices: &mut Choices, arrays: &[Table], own: Kind, len: usize, is_risky: bool) -> Option<Self> {
        let count = choices.below((MAX_WORK / len.max(1)).min(100) + 1);
        let (first, is_local, shape) = (arrays.len(), len > 0 && !choices.one_in(3), choices.shape(len));
        let form = match choices.below(6) {
            3 => Form::Until(choices.below(count + 2), None),
            4 => {
                let closure =
                    Generator::new(choices, &[], MAX_WORK, false).closure(&own.types(), &Kind::BOOL.types(), None);
                Form::Until(choices.below(count + 2), Some(closure))
            }
            5 if len > 0 => Form::Recording(1 + choices.below(9)),
            _ => Form::Plain,
        };
        // Only the lengths of the arrays matter here.
        let blank = |kind, len| Table { kind, rows: vec![Row::default(); len] };
        let mut tables = [arrays, &[blank(Kind::U64, 1), blank(own, len), blank(own, len)]].concat();
        let (gives_older, mut body) = (choices.one_in(4), Vec::new());
        for _ in 0..1 + choices.below(4) {
            let mut step = match is_local {
                true => Step::local(choices, &tables, first + 1, shape, is_risky),
                false => Step::generate(choices, &tables, is_risky),
            };
            step.handling = Handling::Lazy;
            let rows = step.on_host(&Host { arrays: &tables, junk: false, faults: &Default::default() });
            let waits = matches!(
                step.operation,
                Operation::Filter(_)
                    | Operation::FoldRuns { .. }
                    | Operation::ScanByKey { .. }
                    | Operation::Contract { is_transposed: true, .. }
            );
            let is_costly = matches!(step.operation, Operation::Product { .. } | Operation::SlidingFold { .. });
            if !(waits || is_costly) && rows.len() * count <= 2 * MAX_WORK {
                tables.push(Table { kind: step.kind, rows });
                body.push(step);
            }
        }
        // The last step reads all that has been made.
        if !is_local && len > 0 {
            let types = [Kind::U64.types(), own.types()].concat();
            let map = Generator::new(choices, &tables, len * count, is_risky).closure(&types, &own.types(), None);
            let operand = tables.iter().rposition(|table| table.kind == own && table.rows.len() == len)?;
            body.push(Step { operand, operation: Operation::Enumerate(map), kind: own, handling: Handling::Lazy });
            tables.push(blank(own, len));
        }
        let next = tables.iter().rposition(|table| table.kind == own && table.rows.len() == len)?;
        Some(Self { first, count, body, next, form, gives_older })
    }

    /// The arrays from before the loop that its step uses.
    pub fn captured(&self) -> Vec<usize> {
        let used = self
            .body
            .iter()
            .flat_map(|step| step.others().into_iter().chain((!step.is_source()).then_some(step.operand)));
        used.filter(|&array| array < self.first).collect()
    }

    pub fn on_host(&self, operand: usize, host: &Host) -> Vec<Row> {
        let (mut older, mut state, mut records) =
            (host.arrays[operand].clone(), host.arrays[operand].clone(), Vec::new());
        let mut tables = host.arrays[..self.first].to_vec();
        for number in 0..self.count {
            tables.truncate(self.first);
            tables.extend([Table { kind: Kind::U64, rows: vec![[number as u64, 0, 0]] }, older, state.clone()]);
            for step in &self.body {
                let rows = step.on_host(&Host { arrays: &tables, ..*host });
                tables.push(Table { kind: step.kind, rows });
            }
            (older, state) = (state, tables[self.next].clone());
            let width = state.kind.types().len();
            let holds = |closure| state.rows.iter().any(|row| host.function(closure)(&row[..width])[0] == 1);
            match &self.form {
                Form::Until(last, closure) if number + usize::from(closure.as_ref().is_some_and(holds)) >= *last => {
                    break;
                }
                Form::Recording(every) if (number + 1).is_multiple_of(*every) => records.push(state.rows[0]),
                _ => {}
            }
        }
        [if self.gives_older { older.rows } else { state.rows }, records].concat()
    }

    pub fn on_device<T: Element>(&self, kind: Kind, start: Array<T>, outer: &Arrays) -> Array<T> {
        let step = |number: &Array<usize, 0>, (older, state): (Array<T>, Array<T>)| {
            let number = Stored::new(Kind::U64, number.reshape(1).map(Val::cast::<u64>));
            let given = [number, Stored::new(kind, older), Stored::new(kind, state.clone())].map(Some);
            let mut arrays = Arrays([&outer.0[..self.first], &given].concat());
            let mut made = |step: &Step| -> Result<()> {
                let operand = arrays.0[step.operand].clone().filter(|_| !step.is_source());
                step.on_device(state.device(), operand, &arrays).map(|array| arrays.0.push(Some(array)))
            };
            self.body.iter().try_for_each(&mut made).expect("nothing in a step is read");
            (state, arrays.0[self.next].as_ref().expect("it has been made").typed::<T>().clone())
        };
        let (start, result) = ((start.clone(), start), |(older, state)| if self.gives_older { older } else { state });
        match &self.form {
            Form::Plain => result(evolve(self.count, start, step)),
            Form::Until(last, closure) => {
                let judged = |number: &Array<usize, 0>, state| {
                    let next = step(number, state);
                    let holds =
                        closure.as_ref().map(|closure| next.1.map(|x| outer.call::<Val<bool>>(closure, x)).any());
                    let sooner = || holds.as_ref().map_or(lit(0), |holds| holds.val().cast::<usize>());
                    (next, number.map(|number| (number + sooner()).ge(*last)))
                };
                result(evolve_until(self.count, start, judged).0)
            }
            &Form::Recording(every) => {
                let (last, records): (_, Array<T, 2>) =
                    evolve_recording(self.count, every, start, step, |(_, u)| u.slice(..1));
                result(last).concatenate(0, records.reshape(records.len()))
            }
        }
    }
}
