//! The map skeleton.

use super::{Pass, Skeleton, Stop};
use crate::tasks::{for_each, task_len};

pub struct Map;

impl Skeleton for Map {
    fn run(&self, pass: &Pass) -> Result<(), Stop> {
        let (step, machine) = (task_len(pass.len, pass.elements.work), || pass.machine(&pass.elements.tape));
        Ok(for_each(pass.len, step, machine, |machine, range| {
            pass.compute(machine, range.start, range.len(), [].into_iter())
        })?)
    }
}
