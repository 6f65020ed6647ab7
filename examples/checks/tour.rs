//! A short tour of every GPU skeleton. Each gets full tiles and a ragged one.

use foldwork::list::Scratch;
use foldwork::prelude::*;

pub type Visit = fn(&Array<u64>) -> Array<u64>;

/// An operator whose result shows any change of order or grouping.
fn hash(a: Val<u64>, b: Val<u64>) -> Val<u64> {
    assume_associative(|a: Val<u64>, b: Val<u64>| (a ^ (a >> 7)) * 31 + b * 0x9e37_79b9)(a, b)
}

fn flat<const R: usize>(a: Array<u64, R>) -> Array<u64> {
    a.reshape(a.len())
}

fn grid<const R: usize>(a: &Array<u64>, shape: [usize; R]) -> Array<u64, R> {
    a.slice(..shape.iter().product::<usize>()).store().unwrap().reshape(shape)
}

fn bins(a: &Array<u64>, count: usize) -> Array<u64> {
    a.map(|x| (x % count as u64).cast::<usize>()).bincount(count).map(Val::cast::<u64>)
}

/// Each element less the fold of its row.
fn less_rows(a: Array<u64, 2>) -> Array<u64> {
    flat(&a - a.fold_axis(1, 1, hash).reshape([a.shape()[0], 1]).broadcast(a.shape()))
}

/// Each takes at least 9,001 elements.
pub const TOUR: &[(&str, Visit)] = &[
    ("a map", |a| a.map(|x| x * 3)),
    ("an indexed read", |a| {
        a.map(|x| x.cast::<u8>()).store().unwrap().map(|x| a.at(x.cast::<usize>()) / (x | 1).cast::<u64>())
    }),
    ("a fold", |a| flat(a.fold(1, hash))),
    ("a fold of short rows", |a| grid(a, [301, 7]).fold_axis(1, 1, hash)),
    ("a fold of rows", |a| grid(a, [9, 300]).fold_axis(1, 1, hash)),
    ("a fold of long rows", |a| grid(a, [2, 4400]).fold_axis(1, 1, hash)),
    ("a fold of columns", |a| grid(a, [40, 70]).fold_axis(0, 1, hash)),
    ("a scan", |a| a.scan(1, hash)),
    ("an exclusive scan", |a| a.map(|x| x.cast::<u32>()).exclusive_scan(1, add).map(Val::cast::<u64>)),
    ("a fold of segments", |a| a.fold_segments(a.device().array(&[0, 3, 3, 900, 2500]).unwrap(), 1, hash)),
    ("a filter", |a| a.filter(|x| (x % 3).ne(0))),
    ("a tally of few bins", |a| bins(a, 50)),
    ("a tally of many bins", |a| bins(a, 9001)),
    ("a radix sort", |a| a.sort_by_key(|x| x.cast::<u8>())),
    ("a merge sort", |a| grid(a, [100]).sort_by(|x, y| x.lt(y))),
    ("a window in one axis", |a| a.sliding_map(Boundary::Periodic, |[l, c, r]| l * 3 + c - r)),
    ("a window in two axes", |a| {
        flat(
            grid(a, [37, 68])
                .sliding_map(Boundary::Mirror, |[[nw, n, _], [w, _, e], [_, s, _]]| nw + n * 3 + w - e - s),
        )
    }),
    ("a window in three axes", |a| {
        flat(grid(a, [5, 9, 13]).sliding_map(Boundary::Valid, |[[[x, _, _]], _, [[_, _, y]]]| x - y))
    }),
    ("a ragged product", |a| flat(grid(a, [33, 21]).matmul(grid(a, [21, 70])))),
    ("an aligned product", |a| flat(grid(a, [36, 20]).matmul(grid(a, [20, 68])))),
    ("a spread into long rows", |a| {
        a.chunks::<1>().map(|[x]| [x, x + 1, x + 2, x + 3, x + 4, x + 5, x + 6, x + 7]).flatten()
    }),
    ("a handover", |a| {
        let spread =
            grid(a, [40 * 3 * 11]).chunks::<5>().map(|[v, w, x, y, z]| [v + w, w + x, x + y, y + z, z]).flatten();
        flat(spread.reshape([88, 15]).chunks_axis::<8>(0).map(|parts| parts.map(|x| x - parts[7])).flatten_axis(0))
    }),
    ("a shared loop", |a| {
        let shared = grid(a, [530]);
        grid(a, [260]).map(|x| shared.seq().fold(x, |sum, y| sum * 3 + y))
    }),
    ("a spread into short rows", |a| a.chunks::<1>().map(|[x]| [x, x + 1, x + 2]).flatten()),
    ("views of bytes", |a| {
        let bytes = grid(a, [67, 131]).map(Val::cast::<u8>).store().unwrap();
        let (inner, first_column) = (bytes.slice((1.., 2..)), bytes.slice((1.., ..1)).broadcast([66, 129]));
        flat(zip3(&inner, inner.reverse(1), first_column).map(|(x, y, z)| (x * 3 + y - z).cast::<u64>()))
    }),
    ("a fold of a view", |a| grid(a, [70, 64]).slice((.., 4..)).reverse(1).fold_axis(1, 1, hash)),
    ("scratch arrays", |a| {
        let marked =
            |x: Val<u64>, len: usize| Scratch::<Val<u64>>::filled(len, x).with((x % 7).cast(), 1).at((x % 5).cast());
        grid(a, [200]).map(|x| marked(x, 9)).store().unwrap().map(|x| marked(x, 150))
    }),
    ("a tally with common bins", |a| bins(&a.map(|x| (x % 5000) >> (x >> 60)), 5000)),
    ("a chain of short rows", |a| less_rows(grid(a, [300, 3]))),
    ("a chain of rows", |a| less_rows(grid(a, [21, 44]))),
    ("a chain of long rows", |a| less_rows(grid(a, [3, 777]))),
    ("a fold of narrow columns", |a| grid(a, [300, 28]).fold_axis(0, 1, hash)),
    ("a fold of a transpose", |a| grid(a, [70, 90]).transpose().fold_axis(1, 1, hash)),
    ("a transpose", |a| flat(grid(a, [70, 90]).transpose() - grid(a, [90, 70]))),
    ("a batch of small products", |a| flat(grid(a, [50, 4, 8]).matmul(grid(a, [50, 8, 3])))),
    ("a product of transposes", |a| flat(grid(a, [70, 40]).transpose().matmul(grid(a, [20, 70]).transpose()))),
    ("a sort of rows", |a| flat(grid(a, [9, 100]).map(Val::cast::<u16>).sort_axis(1).map(Val::cast::<u64>))),
    ("a large window", |a| {
        let weighted = |sum: Val<u64>, (weight, &cell): (u64, &Val<u64>)| sum * 3 + cell * weight;
        flat(
            grid(a, [13, 22])
                .sliding_map_slice(Boundary::Mirror, [9, 9], |_, cells| (2..).zip(cells).fold(lit(0), weighted)),
        )
    }),
    ("a relay", |a| {
        let mixed = |parts: [Val<u64>; 4]| parts.map(|x| x * 3 + parts[0] - parts[3]);
        let pass = |a: Array<u64>, stride| {
            flat(a.reshape([a.len() / stride, stride]).chunks_axis(0).map(mixed).flatten_axis(0))
        };
        [1, 4, 16].into_iter().fold(grid(a, [64 * 7]), pass)
    }),
    ("streams", |a| {
        let rows = grid(a, [70, 21]);
        let running = |row| {
            let rows = rows.clone();
            Seq::range(0, 21).scan(1u64, move |sum: Val<u64>, k: Val<usize>| sum * 3 + rows.at([row, 20 - k]))
        };
        flat(a.device().range(70).collect_streams(23, running).items)
    }),
    ("an uneven loop", |a| {
        let costly = |x: Val<u64>| (0..60).fold(x, |x, k| (x ^ (x >> lit(k % 7 + 1))) * lit(2 * k + 3));
        grid(a, [300]).map(|x| unfold(x, |x: Val<u64>| maybe((x % 9).ne(0), || (x, costly(x)))).fold(x, hash))
    }),
    ("a sum of segments", |a| a.fold_segments(a.device().array(&[0, 3, 3, 900, 935, 2500]).unwrap(), 1, add)),
    ("a scan of rows", |a| flat(grid(a, [90, 27]).scan_axis(1, 1, hash))),
    ("a scan of long rows", |a| flat(grid(a, [2, 4400]).exclusive_scan_axis(1, 1, hash))),
    ("fused steps", |a| {
        let edges = [Boundary::Mirror, Boundary::Periodic];
        flat(evolve(5, grid(a, [70, 100]), |_, u| {
            u.sliding_map(edges, |[[n, _, _], [_, c, e], [_, s, _]]| n * 3 + c + (e ^ s))
        }))
    }),
    ("steps on the chip", |a| {
        let step = |number: &Array<usize, 0>, u: Array<u64>| {
            let total = u.fold(1, hash);
            (zip(u.reverse(0), &u).map(|(x, y)| x * 3 + y + total.val()), number.eq(4))
        };
        evolve_until(9, grid(a, [100]), step).0
    }),
    ("marching steps", |a| {
        let step = |u: Array<u64, 3>| {
            u.sliding_map(Boundary::Clamp, |[[[b, _, _]], [[w, c, _]], [[_, t, _]]]| b * 3 + w + (c ^ t))
        };
        flat(evolve(4, grid(a, [20, 5, 12]), |_, u| step(u)))
    }),
];
