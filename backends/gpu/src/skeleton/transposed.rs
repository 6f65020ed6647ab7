//! The write skeleton for elements that each give a row of consecutive cells.
//!
//! If each thread stored its own row, a warp would touch as many lines of the cache as it has threads. So the rows of a
//! group pass through shared memory, and neighbouring threads store neighbouring cells.

use std::collections::{BTreeMap, HashMap};

use foldwork_core::internal::ir::{Binary, Expr, Function, Id, Stmt};
use foldwork_core::internal::trace::when;
use foldwork_core::internal::{Feed, Kernel};
use foldwork_core::{Val, lit};

use super::source::{Source, Tile};
use super::tiling::{Tiling, threads};
use super::{Skeleton, div_rem, results, wide};
use crate::Target;
use crate::kernel::Entry;

const THREADS: u32 = 64;
/// Shorter rows share their lines well enough, and longer ones would take too much shared memory.
const ROW_LENGTHS: std::ops::RangeInclusive<u32> = 4..=64;

/// If all that `function` writes is a row for each of `columns`, at its own index: the length of a row, and the function
/// that returns the rows instead.
fn rows(function: &Function, columns: usize) -> Option<(u32, Function)> {
    let (mut definitions, mut writes) = (HashMap::new(), 0);
    function.body.each_expr(|id, expr| {
        writes += usize::from(matches!(expr, Expr::Write { .. }));
        definitions.insert(id, expr);
    });
    let literal = |id: Id| if let Some(&Expr::Const(_, word)) = definitions.get(&id) { Some(word) } else { None };
    let len = (writes / columns.max(1)) as u64;
    let is_row_start = |id: Id| {
        matches!(definitions.get(&id), Some(&Expr::Binary(Binary::Mul, own, factor))
            if own == function.body.args[0] && literal(factor) == Some(len))
    };
    let (mut pure, mut cells) = (function.clone(), BTreeMap::new());
    pure.body.stmts.retain(|stmt| {
        let &Stmt::Let { expr: Expr::Write { column, index, value }, .. } = stmt else { return true };
        let offset = match definitions.get(&index) {
            Some(&Expr::Binary(Binary::Add, start, offset)) if is_row_start(start) => literal(offset),
            _ => is_row_start(index).then_some(0),
        };
        cells.extend(offset.filter(|&offset| offset < len).map(|offset| ((column, offset), value)));
        false
    });
    pure.body.results = cells.into_values().collect();
    (pure.body.results.len() == writes).then_some((len as u32, pure))
}

pub fn skeleton(kernel: &Kernel, target: &Target) -> Option<Skeleton> {
    let (outputs, types) = (results(kernel), kernel.outputs().split_off(kernel.stores));
    let (len, function) = rows(&kernel.feed.function, outputs.len()).filter(|(len, _)| ROW_LENGTHS.contains(len))?;
    // With an odd distance between rows, the threads of a warp meet different banks.
    let (pitch, tiling) = (len | 1, Tiling { threads: threads(THREADS, target), run: 1, rounds: 1 });
    let feed = Feed { function, ..kernel.feed.clone() };
    let entry = Entry::trace("write_rows", tiling.threads, |group| {
        let ([count], shared) = (group.words(), group.shared_by_type(&types, tiling.threads * pitch));
        let tile = Tile::of(group, tiling, count);
        let cells = Source::with_feed(kernel, &feed).one(group, tile.own_or_last());
        for ((&output, shared), row) in outputs.iter().zip(shared.chunks(1)).zip(cells.chunks(len as usize)) {
            (0..).zip(row).for_each(|(k, &cell)| group.store_row(shared, tile.thread * lit(pitch) + lit(k), &[cell]));
            group.barrier();
            for round in 0..len {
                let position: Val<u32> = tile.thread + lit(round * tiling.threads);
                let (row, k) = div_rem(position, lit(len));
                let cell = group.load_row(shared, row * lit(pitch) + k);
                let place = tile.start.own * wide(len) + tile.thread.cast::<u64>() + wide(round * tiling.threads);
                when(row.lt(tile.filled), || group.store_row(&[output], place, &cell));
            }
            group.barrier();
        }
    });
    (entry.shared_bytes() <= target.shared_bytes)
        .then(|| Skeleton::new(vec![entry], move |host| host.start(0, tiling.cover(host.len()), &[host.len()], &[])))
}
