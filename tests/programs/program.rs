//! A whole pipeline, what it must give, and running it.

use std::cell::Cell;
use std::fmt;

use foldwork::__derive::Ty;
use foldwork::prelude::*;
use foldwork::{ErrorKind, Result};

use crate::choices::Choices;
use crate::closure::Host;
use crate::step::{Arrays, Handling, Step, Stored};
use crate::table::{Kind, Row, Table};

#[derive(Clone)]
pub struct Program {
    pub steps: Vec<Step>,
    /// Each step's result.
    tables: Vec<Table>,
    /// The steps that no other uses, and those that are held.
    pub outputs: Vec<usize>,
    /// Whether they are computed in one plan.
    together: bool,
    pub verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// Nothing faults, so the outputs have certain bits.
    Values,
    /// An output depends on a fault, so a read must fail.
    Fault,
    /// The only faults may be in unused work, so anything but a crash will do.
    Unknown,
}

impl Program {
    /// If it `loops`, the last step is a loop wherever that can be.
    pub fn new(lists: &[Vec<u16>], loops: bool) -> Self {
        let mut flags = Choices(&lists[0]);
        let (together, is_risky) = (flags.one_in(2), flags.one_in(8));
        let (mut steps, mut tables, faults) = (Vec::<Step>::new(), Vec::new(), Cell::new(0));
        for list in [flags.0].into_iter().chain(lists[1..].iter().map(Vec::as_slice)) {
            let is_loop = loops && steps.len() + 1 == lists.len();
            let step = is_loop.then(|| Step::looping(&mut Choices(list), &tables, is_risky)).flatten();
            let step = step.unwrap_or_else(|| Step::generate(&mut Choices(list), &tables, is_risky));
            let rows = step.on_host(&Host { arrays: &tables, junk: false, faults: &faults });
            tables.push(Table { kind: step.kind, rows });
            steps.push(step);
        }
        let mut program = Self { steps, tables, outputs: Vec::new(), together, verdict: Verdict::Values };
        let is_output = |&k: &usize| program.last_use(k).is_none() || program.steps[k].handling == Handling::Held;
        program.outputs = (0..program.steps.len()).rev().filter(is_output).collect();
        if faults.get() > 0 {
            program.verdict = if program.depends_on_a_fault() { Verdict::Fault } else { Verdict::Unknown };
        }
        program
    }

    /// One whose first source has floats, and is not long. If it has one more step, that is a loop.
    pub fn of_floats(lists: &[Vec<u16>]) -> Self {
        let variant = |turn: u16| {
            let first = lists[0]
                .iter()
                .chain(&[0; 8])
                .zip(1..)
                .map(|(&choice, k): (_, u16)| choice.wrapping_add(turn.wrapping_mul(k.wrapping_mul(40_503))));
            [vec![first.collect()], lists[1..].to_vec()].concat()
        };
        let has_floats = |lists: &Vec<Vec<u16>>| {
            let Table { kind, rows } = &Self::new(&lists[..1], false).tables[0];
            kind.types().iter().any(|ty| ty.is_float()) && rows.len() < 5000
        };
        Self::new(&(0..u16::MAX).map(variant).find(has_floats).expect("half the kinds have floats"), lists.len() == 2)
    }

    /// Whether no float of any step is so great or so small that the order of a derivative's factors could matter.
    pub fn is_tame(&self) -> bool {
        let is_tame = |(&word, ty): (&u64, &Ty)| {
            let size =
                if *ty == Ty::F32 { f32::from_bits(word as u32).abs().into() } else { f64::from_bits(word).abs() };
            !ty.is_float() || size == 0.0 || (1e-15..1e15).contains(&size)
        };
        self.tables.iter().all(|table| {
            let types = table.kind.types();
            table.rows.iter().all(|row| row.iter().zip(&types).all(is_tame))
        })
    }

    fn last_use(&self, array: usize) -> Option<usize> {
        self.steps.iter().rposition(|step| !step.is_source() && step.operand == array || step.others().contains(&array))
    }

    /// Whether an output changes when the faults give other values.
    fn depends_on_a_fault(&self) -> bool {
        let (mut tables, faults) = (Vec::new(), Cell::new(0));
        for (step, before) in self.steps.iter().zip(&self.tables) {
            let rows = step.on_host(&Host { arrays: &tables, junk: true, faults: &faults });
            if rows.len() != before.rows.len() {
                return false;
            }
            tables.push(Table { kind: step.kind, rows });
        }
        self.outputs.iter().any(|&k| self.tables[k].difference(&tables[k].rows).is_some())
    }

    /// The outputs. Unless it `fuses`, each step is finished before the next is made.
    fn run(&self, dev: &Device, fuses: bool) -> Result<Vec<Vec<Row>>> {
        let mut arrays = Arrays(Vec::new());
        for (k, step) in self.steps.iter().enumerate() {
            let is_spent = |array: usize| !self.outputs.contains(&array) && self.last_use(array) == Some(k);
            let operand = match step.operand {
                _ if step.is_source() => None,
                operand if is_spent(operand) && !step.others().contains(&operand) => arrays.0[operand].take(),
                operand => arrays.0[operand].clone(),
            };
            let array = step.on_device(dev, operand, &arrays)?;
            (0..k).filter(|&array| is_spent(array)).for_each(|array| arrays.0[array] = None);
            match step.handling {
                _ if !fuses => array.eval()?,
                Handling::Stored => array.store()?,
                Handling::Peeked => array.peek()?,
                Handling::Lazy | Handling::Held => {}
            }
            arrays.0.push(Some(array));
        }
        let outputs: Vec<&Stored> = self.outputs.iter().flat_map(|&k| &arrays.0[k]).collect();
        if self.together {
            fn of<'a, T: Element>(outputs: &[&'a Stored], kind: usize) -> Vec<&'a Array<T>> {
                outputs.iter().filter(|array| array.0 == Kind(kind)).map(|array| array.typed()).collect()
            }
            let scalars =
                (of::<u32>(&outputs, 0), of::<f32>(&outputs, 1), of::<f64>(&outputs, 2), of::<i8>(&outputs, 3));
            let others = (
                of::<u64>(&outputs, 4),
                of::<bool>(&outputs, 5),
                of::<(i16, f32)>(&outputs, 6),
                of::<(f64, u8, i32)>(&outputs, 7),
            );
            drop(eval((scalars, others))?);
        }
        outputs.into_iter().map(Stored::rows).collect()
    }

    /// Runs the program, and says what is wrong with its outcome.
    pub fn check(&self, dev: &Device, fuses: bool) -> Result<(), String> {
        let how = format!("{} on {dev}", if fuses { "fused" } else { "unfused" });
        let is_fault = |kind| matches!(kind, ErrorKind::DivisionByZero | ErrorKind::IndexOutOfBounds);
        match (self.run(dev, fuses), self.verdict) {
            (Err(error), Verdict::Fault | Verdict::Unknown) if is_fault(error.kind()) => Ok(()),
            (Err(error), _) => Err(format!("{how}, it fails: {error:?}")),
            (Ok(_), Verdict::Fault) => Err(format!("{how}, its fault is not reported")),
            (Ok(_), Verdict::Unknown) => Ok(()),
            (Ok(found), Verdict::Values) => self.outputs.iter().zip(found).try_for_each(|(&k, rows)| {
                let Some(position) = self.tables[k].difference(&rows) else { return Ok(()) };
                let [got, want] = [&rows, &self.tables[k].rows]
                    .map(|rows| rows.get(position).map(|&row| self.tables[k].kind.show(row)));
                Err(format!("{how}, a{k}[{position}] is {got:?}, not {want:?}"))
            }),
        }
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (k, (step, table)) in self.steps.iter().zip(&self.tables).enumerate() {
            let operand = if step.is_source() { String::new() } else { format!("a{}.", step.operand) };
            let (kind, len) = (step.kind, table.rows.len());
            write!(f, "\n  let a{k}: [{kind:?}; {len}] = {operand}{:?}; // {:?}", step.operation, step.handling)?;
        }
        write!(f, "\n  read {:?} {}", self.outputs, if self.together { "together" } else { "one by one" })
    }
}
