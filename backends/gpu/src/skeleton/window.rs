//! The map skeleton for windows.
//!
//! In a *box* well inside the grid, a thread takes a run of cells in each of a strip of rows, and loads each cell
//! that their windows share only once. The first groups take the *frame* around the box, a cell to a thread, in the
//! general way.

use std::collections::BTreeMap;

use foldwork_core::internal::trace::{Handle, either, when};
use foldwork_core::internal::{Index, Interior, Kernel};
use foldwork_core::{Val, lit, select};

use super::source::Source;
use super::tiling::{THREADS, floor_power, threads};
use super::{Item, Skeleton, bytes_of, call, div_rem, wide};
use crate::Target;
use crate::kernel::{Entry, VECTOR_BYTES, VECTOR_LANES, Workgroup};

/// A thread's cells are limited by the code that they unroll to, and by the bytes that it holds for them.
const UNROLLED_SIZE: u64 = 1024;
const THREAD_BYTES: u64 = 128;
const MAX_STRIP: u32 = 8;

type Axes = [Val<u64>; 3];

/// The cells that one thread takes in the box.
#[derive(Clone, Copy)]
struct Patch {
    run: u32,
    strip: u32,
}

impl Patch {
    fn of(interior: &Interior, source: &Source) -> Self {
        let mut inputs: Vec<_> = source.streams.iter().map(|(column, _)| column).collect();
        inputs.dedup();
        let types: Vec<_> = inputs.into_iter().map(|column| column.ty).collect();
        let widest = types.iter().chain(source.stores.iter().map(|column| &column.ty)).map(|ty| ty.size()).max();
        let cost = source.cost();
        let cells = floor_power(
            (UNROLLED_SIZE / cost.work.max(cost.size).max(1)).min(THREAD_BYTES / bytes_of(&types).max(1) as u64),
        );
        let run = if interior.aligned {
            ((VECTOR_BYTES / widest.unwrap_or(1)) as u32).min(VECTOR_LANES).min(cells)
        } else {
            1
        };
        // A strip much taller than the window saves few loads, and costs registers.
        let height = (4 * (interior.margin[1] + interior.trim[1])).next_power_of_two();
        Self { run, strip: (cells / run).min(height.min(MAX_STRIP)) }
    }

    /// The first corner of the box and its lengths, in whole patches.
    fn fit(self, shape: [u64; 3], margin: [u32; 3]) -> [[u64; 3]; 2] {
        let first = [margin[0], margin[1], margin[2].next_multiple_of(self.run)].map(u64::from);
        let step = [1, self.strip, self.run].map(u64::from);
        let lengths = [0, 1, 2].map(|k| shape[k].saturating_sub(first[k] + u64::from(margin[k])) / step[k] * step[k]);
        if lengths.contains(&0) { [[0; 3]; 2] } else { [first, lengths] }
    }
}

fn unravel(flat: Val<u64>, [_, rows, width]: Axes) -> Axes {
    let (line, x) = div_rem(flat, width);
    let (z, y) = div_rem(line, rows);
    [z, y, x]
}

fn ravel([z, y, x]: Axes, [_, rows, width]: Axes) -> Val<u64> {
    (z * rows + y) * width + x
}

/// The cell of the frame that has this `number`. The frame is three slabs: in the `k`-th, the axes before `k` are
/// within the box, and axis `k` is not.
fn frame_cell(number: Val<u64>, shape: Axes, first: Axes, lengths: Axes) -> Axes {
    let slab = |k: usize| -> Axes {
        std::array::from_fn(|a| if a < k { lengths[a] } else { shape[a] - if a == k { lengths[a] } else { lit(0) } })
    };
    let (mut rest, mut own, mut axis) = (number, slab(0), lit(0u32));
    for k in 1..3 {
        let size = own[0] * own[1] * own[2];
        (rest, own, axis) = select(rest.ge(size), (rest - size, slab(k), lit(k as u32)), (rest, own, axis));
    }
    let cell = unravel(rest, own);
    std::array::from_fn(|a| {
        let beyond = axis.eq(lit(a as u32)) & cell[a].ge(first[a]);
        cell[a] + select::<Val<u64>>(axis.gt(lit(a as u32)), first[a], select::<Val<u64>>(beyond, lengths[a], lit(0)))
    })
}

/// Computes and stores the patch whose first cell is `corner`.
fn patch_cells(group: &Workgroup, interior: &Interior, source: &Source, patch: Patch, corner: Axes, shape: Axes) {
    let trim = interior.trim.map(wide);
    let source_shape: Axes = std::array::from_fn(|k| shape[k] + trim[k] + trim[k]);
    let (own, centre) = (ravel(corner, shape), ravel(std::array::from_fn(|k| corner[k] + trim[k]), source_shape));
    let moved = |index: Index, row: u32, column: u32| match index {
        Index::Neighbour([z, y, x]) => (true, [z, y + row as i32, x + column as i32]),
        _ => (false, [0, row as i32, column as i32]),
    };
    let place = |(is_neighbour, offset): (bool, [i32; 3])| {
        let offset = offset.map(|cells| lit(cells as u64));
        if is_neighbour { centre + ravel(offset, source_shape) } else { own + ravel(offset, shape) }
    };

    // The cells that are wanted of each input, by the aligned run that holds them.
    let mut wanted = BTreeMap::<_, Vec<i32>>::new();
    let key = |stream: usize, row: u32, column: u32| {
        let (input, at) = interior.feed.streams[stream];
        let (is_neighbour, [z, y, x]) = moved(at, row, column);
        ((y, z, input, is_neighbour, x.div_euclid(patch.run as i32) * patch.run as i32), x)
    };
    for (stream, cell) in
        (0..source.streams.len()).flat_map(|stream| (0..patch.strip * patch.run).map(move |cell| (stream, cell)))
    {
        let (run, x) = key(stream, cell / patch.run, cell % patch.run);
        wanted.entry(run).or_default().push(x);
    }
    let mut loaded = BTreeMap::<_, Handle>::new();
    for (run @ (y, z, input, is_neighbour, start), xs) in wanted {
        let stream = interior.feed.streams.iter().position(|&(known, _)| known == input).expect("it is a stream");
        let (start, count) = if xs.iter().all(|&x| x == xs[0]) { (xs[0], 1) } else { (start, patch.run) };
        let cells = group.load(&[source.streams[stream].0], place((is_neighbour, [z, y, start])), count);
        loaded.extend((start..).zip(cells).map(|(x, cell)| ((run, x), cell[0])));
    }

    for row in 0..patch.strip {
        let cell = |column: u32| {
            let indices = interior.feed.indices.iter().map(|&index| place(moved(index, row, column)).handle());
            let streams = (0..source.streams.len()).map(|stream| loaded[&key(stream, row, column)]);
            call(&interior.feed.function, &indices.chain(streams).collect::<Item>())
        };
        group.store(&source.stores, place(moved(Index::Own, row, 0)), &(0..patch.run).map(cell).collect::<Vec<_>>());
    }
}

pub fn skeleton(kernel: &Kernel, interior: &Interior, target: &Target) -> Skeleton {
    let (general, quick) = (Source::of(kernel), Source::with_feed(kernel, &interior.feed));
    let (patch, margin, threads) = (Patch::of(interior, &quick), interior.margin, threads(THREADS, target));
    let entry = Entry::trace("map_windows", threads, |group| {
        let words: [Val<u64>; 11] = group.words();
        let [shape, first, lengths]: [Axes; 3] =
            std::array::from_fn(|k| std::array::from_fn(|axis| words[3 * k + axis]));
        let ([.., frame_cells, frame_threads], number) =
            (words, group.id() * wide(threads) + group.thread_id().cast::<u64>());
        let in_frame = || {
            let cell = || ravel(frame_cell(number, shape, first, lengths), shape);
            when(number.lt(frame_cells), || drop(general.one(group, cell())));
        };
        // Threads are numbered along whole rows, so that a warp starts where a line of the cache does.
        let in_box = || {
            let [z, strip, run] = unravel(
                number - frame_threads,
                [lengths[0], lengths[1] / wide(patch.strip), shape[2] / wide(patch.run)],
            );
            let corner = [first[0] + z, first[1] + strip * wide(patch.strip), run * wide(patch.run)];
            when(z.lt(lengths[0]) & (corner[2] - first[2]).lt(lengths[2]), || {
                patch_cells(group, interior, &quick, patch, corner, shape)
            });
        };
        either(number.lt(frame_threads), in_frame, in_box);
    });
    Skeleton::new(vec![entry], move |host| {
        let ([planes, rows, width], threads) = (host.extent().grid().map(|len| len as u64), u64::from(threads));
        let [first, lengths] = patch.fit([planes, rows, width], margin);
        let frame_cells = host.len() - lengths.iter().product::<u64>();
        let frame_threads = frame_cells.next_multiple_of(threads);
        let patches = lengths[0] * (lengths[1] / u64::from(patch.strip)) * (width / u64::from(patch.run));
        let words = [[planes, rows, width], first, lengths, [frame_cells, frame_threads, 0]];
        host.start(0, (frame_threads + patches).div_ceil(threads), words.as_flattened(), &[])
    })
}
