//! The contraction skeleton. A task takes a block of results, and walks along the shared axis a slab at a time.
//!
//! In general the lanes run along a row of results, with the left item the same in all. The simplest steps have a
//! loop that keeps several rows in registers.

use foldwork_core::internal::ir::{Function, Ty, keep};
use foldwork_core::internal::{Contraction, trace};

use super::{Feed, Pass, Skeleton, Stop, small_products};
use crate::lanes::InstructionSet;
use crate::machine::{Arg, Fault, Machine};
use crate::memory::{Column, Table, copy_rows, from_row};
use crate::product::{self, Product};
use crate::tape::Tape;
use crate::tasks::{for_each, is_worth_sharing, stretches};

const BLOCK_ROWS: usize = 16 * product::ROWS;
const BLOCK_COLUMNS: usize = 256;
/// Rows lie this far apart. The odd part keeps them from falling in the same sets of the cache.
const PITCH: usize = BLOCK_COLUMNS + 16;
/// A slab of right items stays in the first-level cache, unless the product's loop needs only a strip of it there.
const SLAB_BYTES: usize = 32 << 10;
const PRODUCT_SLAB: usize = BLOCK_COLUMNS;
/// How many small steps one run of a tape takes.
const UNROLLED: usize = 8;
const SMALL_STEP: u64 = 16;

pub struct Contract {
    right: Feed,
    init: Vec<u32>,
    sum: Vec<Ty>,
    /// Tapes that take so many steps, most first.
    steps: Vec<(usize, Tape)>,
    product: Option<Product>,
    finish: Tape,
}

/// The tape of `count` steps. Its arguments are the sum, and then a left and a right item for each.
fn unrolled(step: &Function, [sum, left]: [usize; 2], count: usize, set: InstructionSet) -> Tape {
    let types = step.arg_types();
    let (args, pair) = ([&types[..sum], &types[sum..].repeat(count)].concat(), types.len() - sum);
    let function = trace::function(&args, |args| {
        let take = |total: Vec<_>, k: usize| {
            trace::inline(step, &[&total, &args[sum + k * pair..][..pair]].concat(), &mut keep)
        };
        (0..count).fold(args[..sum].to_vec(), take)
    });
    Tape::new(&function, &(sum..args.len()).filter(|k| (k - sum) % pair < left).collect::<Vec<_>>(), set)
}

impl Contract {
    pub fn new(contraction: &Contraction, set: InstructionSet) -> Self {
        let (step, right) = (&contraction.step.function, Feed::new(&contraction.right, 0, set));
        let sum = step.result_types();
        let widths = [sum.len(), step.body.args.len() - sum.len() - right.item.len()];
        let counts = if step.cost().size <= SMALL_STEP { &[UNROLLED, 1][..] } else { &[1] };
        Self {
            steps: counts.iter().map(|&count| (count, unrolled(step, widths, count, set))).collect(),
            product: Product::find(step, set).filter(|_| widths == [1, 1]),
            init: contraction.step.init.clone(),
            finish: Tape::new(&contraction.finish, &[], set),
            right,
            sum,
        }
    }
}

/// Takes one row of `sums` through the `depth` steps of a slab.
fn advance(
    steps: &mut [(usize, Machine)],
    [sums, left, right]: [&[Column]; 3],
    [from, to]: &mut [Table; 2],
    [row, depth, width]: [usize; 3],
) -> Result<(), Fault> {
    copy_rows(from_row(from, 0), from_row(sums, row * PITCH), width);
    let mut done = 0;
    for (count, machine) in steps {
        while done + *count <= depth {
            let items = (done..done + *count).flat_map(|k| {
                let same = left.iter().map(move |column| Arg::Same(column.word(row * PITCH + k)));
                same.chain(from_row(right, k * PITCH).map(Arg::Lanes))
            });
            machine.run(width, from_row(from, 0).map(Arg::Lanes).chain(items), from_row(to, 0))?;
            std::mem::swap(from, to);
            done += *count;
        }
    }
    copy_rows(from_row(sums, row * PITCH), from_row(from, 0), width);
    Ok(())
}

impl Skeleton for Contract {
    fn run(&self, pass: &Pass) -> Result<(), Stop> {
        let ([batch, m, k, n], blocks) = pass.extent.product();
        if let Some(product) = self.product.filter(|_| Contraction::is_small([m, k, n]) && blocks.len >= k) {
            return small_products::run(pass, &self.right, product, self.init[0], &self.finish);
        }
        let row_bytes = self.right.item.iter().map(|ty| ty.size() * PITCH).sum::<usize>().max(PITCH);
        let slab = if self.product.is_some() {
            PRODUCT_SLAB
        } else {
            (SLAB_BYTES / row_bytes).max(1).next_multiple_of(UNROLLED)
        };
        let (down, across) = (m.div_ceil(BLOCK_ROWS), n.div_ceil(BLOCK_COLUMNS));
        let state = || {
            let steps: Vec<_> = self.steps.iter().map(|(count, tape)| (*count, pass.machine(tape))).collect();
            let rows = BLOCK_ROWS.min(m.next_multiple_of(product::ROWS));
            let table = |(types, rows): (&Vec<Ty>, usize)| Table::local(types, rows * PITCH);
            let tables = [(&self.sum, rows), (&pass.feed.item, rows), (&self.right.item, slab.min(k))].map(table);
            (
                [pass.feed.start_in_bands(pass, batch * m * k), self.right.start_in_bands(pass, batch * k * n)],
                steps,
                pass.machine(&self.finish),
                tables,
                [(&self.sum, 1); 2].map(table),
            )
        };
        let (count, work) = (
            blocks.count * batch * down * across,
            ((batch * m * n) as u64).saturating_mul(k as u64).saturating_mul(pass.work),
        );
        Ok(for_each(
            count,
            if is_worth_sharing(work) { 1 } else { count },
            state,
            |(feeders, steps, finish, [sums, left, right], spare), tasks| {
                { tasks }.try_for_each(|task| {
                    let (result, top, first) =
                        (task / across / down, task / across % down * BLOCK_ROWS, task % across * BLOCK_COLUMNS);
                    let (height, width) = (BLOCK_ROWS.min(m - top), BLOCK_COLUMNS.min(n - first));
                    let (matrix, start) = (result % batch, blocks.start + result / batch * blocks.len);
                    pass.fill(sums, height * PITCH, &self.init);
                    for along in stretches(start..k.min(start + blocks.len), slab) {
                        let depth = along.len();
                        (0..height).try_for_each(|i| {
                            feeders[0].run((matrix * m + top + i) * k + along.start, depth, from_row(left, i * PITCH))
                        })?;
                        (0..depth).try_for_each(|i| {
                            feeders[1].run(
                                (matrix * k + along.start + i) * n + first,
                                width,
                                from_row(right, i * PITCH),
                            )
                        })?;
                        match self.product {
                            Some(product) => product.add([sums[0], left[0], right[0]], PITCH, [height, depth, width]),
                            None => (0..height)
                                .try_for_each(|row| advance(steps, [sums, left, right], spare, [row, depth, width]))?,
                        }
                    }
                    (0..height).try_for_each(|i| {
                        pass.finish(finish, (result * m + top + i) * n + first, width, from_row(sums, i * PITCH))
                    })
                })
            },
        )?)
    }
}
