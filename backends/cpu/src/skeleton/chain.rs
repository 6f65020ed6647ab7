//! The skeleton for folds and maps of the same rows. A task takes a few rows through every stage, so only the first reads them
//! from memory.

use foldwork_core::internal::ir::Ty;
use foldwork_core::internal::{self as kernel, Extent};

use super::fold::Fold;
use super::map::Map;
use super::{Feed, Pass, Skeleton, Stop};
use crate::lanes::InstructionSet;
use crate::machine::Bindings;
use crate::memory::{Column, Table};
use crate::tasks::{even_task_len, stretches, try_each};

/// The rows in hand take about this many bytes in all their columns.
const BYTES: usize = 256 << 10;

struct Stage {
    feed: Feed,
    skeleton: Box<dyn Skeleton>,
    earlier: Vec<usize>,
    /// The type of each column that it makes, and the output that keeps it, if any.
    made: Vec<(Ty, Option<u32>)>,
}

pub struct Chain {
    stages: Vec<Stage>,
    /// What an element takes in the cache.
    bytes: usize,
}

impl Chain {
    pub fn new(chain: &kernel::Chain, set: InstructionSet) -> Self {
        let stage = |stage: &kernel::Stage| {
            let mut types = stage.feed.function.result_types();
            types.truncate(stage.stores);
            types.extend(stage.fold.iter().flat_map(|(_, finish)| finish.result_types()));
            Stage {
                feed: Feed::new(&stage.feed, stage.stores, set),
                skeleton: match &stage.fold {
                    Some((operator, finish)) => Box::new(Fold::new(operator, finish, set)),
                    None => Box::new(Map),
                },
                earlier: stage.earlier.iter().map(|&column| column as usize).collect(),
                made: types.into_iter().zip(stage.outputs.iter().copied()).collect(),
            }
        };
        let stages = Vec::from_iter(chain.stages.iter().map(stage));
        Self { bytes: stages.iter().map(|stage| stage.feed.bytes).max().unwrap_or(0).max(4), stages }
    }
}

impl Skeleton for Chain {
    fn run(&self, pass: &Pass) -> Result<(), Stop> {
        let [rows, width, _] = pass.extent.rows();
        let (mut inputs, mut tables, mut bindings) = (pass.bindings.inputs.clone(), Vec::new(), Vec::new());
        for stage in &self.stages {
            let column = |(k, &(ty, output)): (usize, &(Ty, Option<u32>))| -> Result<Column, Stop> {
                let Some(output) = output else {
                    tables.push(Table::pooled(
                        pass.device,
                        &[ty],
                        if k < stage.feed.stores { pass.len } else { rows },
                    )?);
                    return Ok(tables[tables.len() - 1][0]);
                };
                Ok(pass.bindings.outputs[output as usize])
            };
            let outputs = stage.made.iter().enumerate().map(column).collect::<Result<Vec<_>, _>>()?;
            bindings.push(Bindings { params: pass.bindings.params, inputs: inputs.clone(), outputs: outputs.clone() });
            inputs.extend(outputs);
        }
        let share = even_task_len(pass.len, pass.work);
        let batch = ((BYTES / self.bytes).min(share) / width).max(1);
        try_each(
            rows,
            (share / width).next_multiple_of(batch).max(batch),
            || (),
            |(), range| {
                stretches(range, batch).try_for_each(|rows| {
                    self.stages.iter().zip(&bindings).zip(0..).try_for_each(
                        |((Stage { feed, skeleton, earlier, .. }, bindings), k)| {
                            let (len, extent) =
                                (rows.len() * width, Extent::Rows { count: rows.len(), width, stride: 1 });
                            let (origin, ahead) = ([rows.start * width, rows.start], (k > 0).then_some(len));
                            // It has no work to share.
                            skeleton.run(&Pass {
                                len,
                                extent,
                                origin,
                                ahead,
                                bindings,
                                feed,
                                earlier,
                                work: 0,
                                ..*pass
                            })
                        },
                    )
                })
            },
        )
    }
}
