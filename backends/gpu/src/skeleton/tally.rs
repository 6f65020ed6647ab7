//! The tally skeleton: atomics, on a group's own bins in shared memory where those fit (privatisation).
//!
//! Where they do not, a group samples its items, and keeps bins of its own for the keys that it sees first. So a key that is
//! common enough to hold up the atomics in global memory seldom reaches them.
//!
//! OpenCL 1.2 has only 32-bit atomics, and so has shared memory in effect. There a 64-bit sum is two words, and whoever makes the low one wrap adds the carry
//! to the high one.

use foldwork_core::internal::Kernel;
use foldwork_core::internal::ir::{Binary, Expr, Ty};
use foldwork_core::internal::trace::{self, Handle, branch, either, when};
use foldwork_core::{Integer, Val, lit};

use super::source::{Source, Tile};
use super::tiling::{Tiling, floor_power};
use super::{Item, Skeleton, bytes_of, div_rem, for_each, results, share, wide};
use crate::kernel::{Column, Entry, WARP, Workgroup};
use crate::watchdog::is_sampled;
use crate::{Dialect, Target};

/// The bytes that each thread loads at once.
const THREAD_BYTES: u64 = 96;
/// More shared memory than this would leave a multiprocessor too few groups.
const SHARED_BYTES: usize = 16 << 10;
/// Each group adds its bins to the result, so there should be no more than a large GPU runs at once.
const GROUPS: u64 = 1024;
/// A group takes fewer items than this, so that it can count in 32 bits.
const GROUP_ITEMS: u64 = 1 << 31;
/// Items without a bin go to spare ones in shared memory, which costs less than a branch. A warp's threads share none.
const SPARE_BINS: u32 = 32;

/// A group keeps at most this many common keys. It samples up to twice as many items, in runs of a warp, and at most this
/// fraction of its own.
const COMMON_KEYS: u64 = 2048;
const ITEMS_PER_SAMPLE: u64 = 16;
/// Fewer items reach the bins of an extreme, so there the samples and the shared memory soon cost more than they save.
const COMMON_EXTREMES: u64 = 256;
/// With this many items to a bin, few improve on an extreme.
const ITEMS_TO_LOOK: u64 = 4;

/// Adds `value` to the number whose words are at these places.
fn add_wide<I: Integer>(group: &Workgroup, [low, high]: [(Column, Val<I>); 2], value: Val<u64>) {
    let before = Val::<u32>::from_handle(group.atomic(low.0, Binary::Add, low.1, value.cast::<u32>().handle()));
    let carried = (value >> lit(32)).cast::<u32>() + (before + value.cast::<u32>()).lt(before).cast::<u32>();
    when(carried.ne(lit(0)), || _ = group.atomic(high.0, Binary::Add, high.1, carried.handle()));
}

fn to_u64(value: Handle) -> Val<u64> {
    Val::from_handle(value.cast(Ty::U64))
}

fn identity(op: Binary, ty: Ty) -> Handle {
    trace::constant(ty, op.identity(ty).expect("a tally's operation has an identity"))
}

/// The operation, if there is one, and most values leave a bin as it is.
fn extreme(ops: &[Binary]) -> Option<Binary> {
    if let &[op @ (Binary::Min | Binary::Max | Binary::And | Binary::Or)] = ops { Some(op) } else { None }
}

struct Tally<'a> {
    kernel: &'a Kernel,
    ops: &'a [Binary],
    source: Source<'a>,
    tiling: Tiling,
    dialect: Dialect,
}

/// A group's own bins: for each column of a value, its words.
struct OwnBins<'a> {
    group: &'a Workgroup,
    ops: &'a [Binary],
    words: Vec<Vec<Column>>,
}

impl OwnBins<'_> {
    fn clear(&self, bin: Val<u32>) {
        self.words
            .iter()
            .zip(self.ops)
            .for_each(|(words, &op)| self.group.store_row(words, bin, &[identity(op, words[0].ty); 2]));
    }

    fn combine(&self, bin: Val<u32>, values: &[Handle]) {
        for ((words, &op), &value) in self.words.iter().zip(self.ops).zip(values) {
            match words[..] {
                [low, high] => add_wide(self.group, [low, high].map(|column| (column, bin)), to_u64(value)),
                _ => _ = self.group.atomic(words[0], op, bin, value.cast(words[0].ty)),
            }
        }
    }

    fn values(&self, bin: Val<u32>) -> Item {
        let value = |words: &Vec<Column>| match self.group.load_row(words, bin)[..] {
            [low, high] => (to_u64(low) | to_u64(high) << lit(32)).handle(),
            ref one => one[0],
        };
        self.words.iter().map(value).collect()
    }
}

impl Tally<'_> {
    fn own_bins<'a>(&'a self, group: &'a Workgroup, count: u32) -> OwnBins<'a> {
        let (function, mut ones) = (&self.kernel.feed.function, Vec::new());
        function.body.each_expr(|id, expr| ones.extend(matches!(expr, Expr::Const(_, 1)).then_some(id)));
        // A count has no carry.
        let words = |&id| match function.ty(id) {
            ty if ty.size() == 8 => group.shared(&vec![Ty::U32; if ones.contains(&id) { 1 } else { 2 }], count),
            ty => group.shared(&[ty], count),
        };
        OwnBins { group, ops: self.ops, words: function.body.results[1..].iter().map(words).collect() }
    }

    /// Combines `values` into one bin of the result.
    fn combine(&self, group: &Workgroup, bin: Val<u64>, values: &[Handle]) {
        for ((column, &op), &value) in results(self.kernel).into_iter().zip(self.ops).zip(values) {
            match column.ty.size() {
                8 if self.dialect == Dialect::Cuda => _ = group.atomic(column, op, bin, to_u64(value).handle()),
                8 => add_wide(group, [0, 1].map(|half| (column, bin + bin + wide(half))), to_u64(value)),
                _ => _ = group.atomic(column, op, bin, value),
            }
        }
    }

    /// False if `values` are known to leave their bin as it is. A look costs less than an atomic, and on CUDA it may meet one: an
    /// extreme only ever improves, so an old value errs on the safe side.
    fn may_change(&self, group: &Workgroup, bin: Val<u64>, values: &[Handle]) -> Val<bool> {
        let (Some(op), Dialect::Cuda) = (extreme(self.ops), self.dialect) else { return lit(true) };
        let look = || {
            let old = group.load_row(&results(self.kernel), bin)[0];
            vec![to_u64(old.binary(op, values[0])).ne(to_u64(old)).handle()]
        };
        let [len, bins] = group.words();
        Val::from_handle(branch((len / lit(ITEMS_TO_LOOK)).ge(bins).handle(), look, || vec![lit(true).handle()])[0])
    }

    /// Calls `f` with the bin and the value of each item, in the tiles that lie `step` apart from `start` up to `end`.
    fn each_item(
        &self,
        group: &Workgroup,
        tiling: Tiling,
        [start, end, step]: [Val<u64>; 3],
        f: impl Fn(Handle, &[Handle]),
    ) {
        for_each(start, end, step, |start| {
            self.source.each(group, &Tile::between(group, tiling, start, end), |item| f(item[0], &item[1..]));
        });
    }

    fn shared_entry(&self, capacity: u32) -> Entry {
        let Tiling { threads, .. } = self.tiling;
        Entry::trace("tally_shared", threads, |group| {
            let ([len, bins, groups], size) = (group.words(), wide(self.tiling.tile()));
            let (bins, spare) = (bins.cast::<u32>(), SPARE_BINS.min(capacity));
            let own = self.own_bins(group, capacity + spare);
            for_each(group.thread_id(), bins + lit(spare), lit(threads), |bin| own.clear(bin));
            group.barrier();
            let last = bins + group.thread_id() % lit(spare);
            self.each_item(group, self.tiling, [group.id() * size, len, groups * size], |bin, values| {
                match self.source.item[0].size() {
                    8 => own.combine(to_u64(bin).min(last.cast::<u64>()).cast(), values),
                    _ => own.combine(Val::<u32>::from_handle(bin.cast(Ty::U32)).min(last), values),
                }
            });
            group.barrier();
            for_each(group.thread_id(), bins, lit(threads), |bin| self.combine(group, bin.cast(), &own.values(bin)));
        })
    }

    /// A group takes a stretch of the items, and has `slots` bins of its own.
    fn global_entry(&self, slots: u32) -> Entry {
        let Tiling { threads, .. } = self.tiling;
        Entry::trace("tally_global", threads, |group| {
            let [len, bins, stretch] = group.words();
            let (start, end) = (group.id() * stretch, (group.id() * stretch + stretch).min(len));
            // Each slot's key plus one, or zero. Fibonacci hashing spreads the keys over them.
            let (own, keys) = (self.own_bins(group, slots), group.shared(&[Ty::U32], slots)[0]);
            let slot = |bin: Val<u64>| (((bin.cast::<u32>() * lit(0x9e37_79b9)) >> lit(16)) * lit(slots)) >> lit(16);
            share(group.thread_id(), threads, slots, |slot| {
                own.clear(slot);
                group.set(keys, slot, lit(0u32));
            });
            group.barrier();
            let runs = ((end - start) / wide(WARP) / lit(ITEMS_PER_SAMPLE)).min(wide((2 * slots).div_ceil(WARP)));
            let gap = div_rem(end - start, runs.max(lit(1))).0;
            for_each(group.thread_id(), runs.cast::<u32>() * lit(WARP), lit(threads), |sample| {
                let [run, within] = [sample / lit(WARP), sample % lit(WARP)].map(Val::cast::<u64>);
                let bin = to_u64(self.source.one(group, start + run * gap + within)[0]);
                when(bin.lt(bins.min(wide(u32::MAX))), || group.claim(keys, slot(bin), bin.cast::<u32>() + lit(1)));
            });
            group.barrier();
            // Neighbouring items often have neighbouring bins, which a warp reaches together.
            let tiling = self.tiling.unaligned();
            self.each_item(group, tiling, [start, end, wide(tiling.tile())], |bin, values| {
                let bin = to_u64(bin);
                let is_kept = group.get::<u32>(keys, slot(bin)).cast::<u64>().eq(bin + lit(1));
                let combine = || when(self.may_change(group, bin, values), || self.combine(group, bin, values));
                when(bin.lt(bins), || either(is_kept, || own.combine(slot(bin), values), combine));
            });
            group.barrier();
            share(group.thread_id(), threads, slots, |slot| {
                let key = group.get::<u32>(keys, slot);
                when(key.ne(lit(0)), || self.combine(group, (key - lit(1)).cast(), &own.values(slot)));
            });
        })
    }
}

pub fn skeleton(kernel: &Kernel, ops: &[Binary], target: &Target) -> Skeleton {
    let (source, outputs) = (Source::of(kernel), results(kernel));
    let tiling = Tiling::new(&source, 4 * ops.len() as u64, THREAD_BYTES, target);
    let capacity = (SHARED_BYTES.min(target.shared_bytes / 2) / bytes_of(&source.item[1..]).max(1)) as u32;
    let clear = Entry::trace("clear_bins", tiling.threads, |group| {
        let bin = group.id() * wide(tiling.threads) + group.thread_id().cast::<u64>();
        let identities: Item = ops.iter().zip(&outputs).map(|(&op, column)| identity(op, column.ty)).collect();
        when(bin.lt(group.words::<2>()[1]), || group.store_row(&outputs, bin, &identities));
    });
    let keys = if extreme(ops).is_some() { COMMON_EXTREMES } else { COMMON_KEYS };
    let tally = Tally { kernel, ops, source, tiling, dialect: target.dialect };
    let entries =
        vec![clear, tally.global_entry(floor_power(keys.min(capacity.into()))), tally.shared_entry(capacity.max(1))];
    let most_groups = if is_sampled(kernel, target) { u64::MAX } else { GROUPS };
    Skeleton::new(entries, move |host| {
        let (len, bins) = (host.len(), host.extent().room() as u64);
        let groups = tiling.cover(len).min(most_groups).max(len.div_ceil(GROUP_ITEMS));
        host.start(0, bins.div_ceil(tiling.threads.into()), &[len, bins], &[])?;
        if bins <= capacity.into() {
            return host.start(2, groups, &[len, bins, groups], &[]);
        }
        let stretch = tiling.cover(len).div_ceil(groups.max(1)).max(1) * u64::from(tiling.tile());
        host.start(1, len.div_ceil(stretch), &[len, bins, stretch], &[])
    })
}
