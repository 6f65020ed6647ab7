//! Host memory, and the raw views through which several threads fill it at once.

use std::cell::UnsafeCell;
use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use bytemuck::Pod;
use foldwork_core::internal::ir::{Primitive, Ty};
use foldwork_core::internal::{Buffer, HostBytes, Memory, Span};
use foldwork_core::{Device, Error, ErrorKind, Result};

use crate::lanes::{CACHE_LINE, CHUNK};
use crate::streaming;

/// A vector loop reads whole chunks, so this much may be read past the end of any column but an input.
const PADDING: usize = 2 * CHUNK * size_of::<u64>();

/// A column of up to this size is probably in the cache.
const CACHED_BYTES: usize = 512 << 10;
/// How far ahead of its use a stream is fetched. The work between two blocks hides that much of the wait.
const PREFETCH_BYTES: usize = 4096;

/// Initialised bytes.
pub enum HostMemory {
    /// They start on a cache line and are followed by [`PADDING`].
    Own { cells: Box<[UnsafeCell<u64>]>, bytes: usize },
    /// A user's `Vec`, which is not empty. It is only ever an input.
    Adopted(Box<dyn HostBytes>),
}

// SAFETY: the bytes are reached only through columns, whose makers rule out races.
unsafe impl Sync for HostMemory {}

impl HostMemory {
    pub fn new(bytes: usize) -> Result<Self> {
        let cells = bytemuck::try_zeroed_slice_box(bytes.div_ceil(8) + (CACHE_LINE + PADDING) / 8);
        let cells = cells.map_err(|()| Error::new(ErrorKind::OutOfMemory, "the allocator refused"))?;
        #[cfg(target_os = "linux")]
        ask_for_huge_pages(&cells);
        Ok(Self::Own { cells, bytes })
    }

    pub fn of(memory: &Memory) -> &Self {
        memory.downcast_ref().expect("a CPU pipeline has only CPU buffers")
    }

    /// The whole memory as cells of `size` bytes.
    ///
    /// # Safety
    /// The column and its copies must not outlive the memory. While a thread writes a cell through one, no other
    /// thread may use that cell, unless all do so through [`Column::update`].
    pub unsafe fn column(&self, size: usize) -> Column {
        let (start, bytes) = match self {
            Self::Own { cells, bytes } => {
                let start = UnsafeCell::raw_get(cells.as_ptr()).cast::<u8>();
                (start.map_addr(|address| address.next_multiple_of(CACHE_LINE)), *bytes)
            }
            Self::Adopted(vec) => (vec.bytes().as_ptr().cast_mut(), vec.bytes().len()),
        };
        Column { start, size, len: bytes / size, is_streamed: false }
    }

    /// The bytes of `span`, which is checked to lie in its memory.
    pub fn span(span: &Span) -> *mut [u8] {
        // SAFETY: the column only gives an address.
        let start = unsafe { Self::of(span.memory).column(1) }.from(span.offset).cells(span.bytes);
        std::ptr::slice_from_raw_parts_mut(start, span.bytes)
    }
}

/// Huge pages are quicker to touch for the first time, and to stream through. A refusal does no harm.
#[cfg(target_os = "linux")]
fn ask_for_huge_pages<T>(cells: &[T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let (start, bytes) = (cells.as_ptr().cast::<u8>(), size_of_val(cells));
    if bytes >= 2 * HUGE_PAGE {
        let skipped = start.addr().next_multiple_of(HUGE_PAGE) - start.addr();
        // SAFETY: the range lies within the cells, and the advice changes none of them.
        unsafe {
            libc::madvise(
                start.add(skipped).cast_mut().cast(),
                (bytes - skipped) / HUGE_PAGE * HUGE_PAGE,
                libc::MADV_HUGEPAGE,
            )
        };
    }
}

/// A view of consecutive cells. Every access checks its bounds, and none makes a reference.
#[derive(Clone, Copy)]
pub struct Column {
    start: *mut u8,
    /// The size of a cell.
    pub size: usize,
    len: usize,
    /// Whether [`copy_from`](Self::copy_from) writes past the cache.
    is_streamed: bool,
}

// SAFETY: whoever makes a column rules out races on it.
unsafe impl Send for Column {}
// SAFETY: as above.
unsafe impl Sync for Column {}

impl Column {
    /// # Safety
    /// There must be `len` aligned cells of `size` bytes at `start`, under the rules of [`HostMemory::column`].
    pub unsafe fn from_raw(start: *mut u8, size: usize, len: usize) -> Self {
        Self { start, size, len, is_streamed: false }
    }

    /// The same cells, as an output that is far too large to stay in the cache.
    ///
    /// # Safety
    /// Only the tasks of [`for_each`](crate::tasks::for_each) may write it, each cell once, and nothing may read it until
    /// they are done. What is copied to it must not overlap it.
    pub unsafe fn streamed(self) -> Self {
        Self { is_streamed: streaming::IS_POSSIBLE, ..self }
    }

    #[inline]
    pub fn is_streamed(self) -> bool {
        self.is_streamed
    }

    /// How many cells precede the first in its line of the cache.
    #[inline]
    pub fn offset_in_line(self) -> usize {
        self.start.addr() % CACHE_LINE / self.size
    }

    /// The cells from `row` on.
    #[inline]
    pub fn from(self, row: usize) -> Self {
        assert!(row <= self.len);
        Self { start: self.start.wrapping_add(row * self.size), len: self.len - row, ..self }
    }

    /// The address of the first `count` cells.
    #[inline]
    pub fn cells(self, count: usize) -> *mut u8 {
        assert!(count <= self.len);
        self.start
    }

    #[inline]
    pub fn get<T: Pod>(self, row: usize) -> Option<T> {
        assert!(size_of::<T>() == self.size);
        // SAFETY: the cell is in bounds and aligned.
        (row < self.len).then(|| unsafe { self.start.cast::<T>().add(row).read() })
    }

    #[inline]
    pub fn set<T: Pod>(self, row: usize, value: T) {
        assert!(size_of::<T>() == self.size && row < self.len);
        // SAFETY: the cell is in bounds and aligned.
        unsafe { self.start.cast::<T>().add(row).write(value) }
    }

    /// The cell in this `row` or, if there is none, in the first. Even an empty column has its padding there.
    #[inline(always)]
    pub fn padded<T: Pod>(self, row: usize) -> T {
        assert!(size_of::<T>() == self.size);
        // SAFETY: the cell is in bounds or in the padding, and is aligned.
        unsafe { self.start.cast::<T>().add(if row < self.len { row } else { 0 }).read() }
    }

    /// The address of the `N` cells from `row` on, if there are that many.
    #[inline]
    pub fn stretch<T: Pod, const N: usize>(self, row: usize) -> Option<*mut [T; N]> {
        assert!(size_of::<T>() == self.size);
        (self.len.saturating_sub(row) >= N).then(|| self.start.cast::<T>().wrapping_add(row).cast())
    }

    #[inline(always)]
    pub fn get_many<T: Pod, const N: usize>(self, row: usize) -> [T; N] {
        // SAFETY: the cells are in bounds and aligned.
        unsafe { self.stretch(row).expect("in bounds").read() }
    }

    #[inline(always)]
    pub fn set_many<T: Pod, const N: usize>(self, row: usize, values: [T; N]) {
        // SAFETY: the cells are in bounds and aligned.
        unsafe { self.stretch(row).expect("in bounds").write(values) }
    }

    #[inline]
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether there are at least `count` cells.
    #[inline]
    pub fn has(self, count: usize) -> bool {
        count <= self.len
    }

    /// The first `count` cells.
    pub fn first(self, count: usize) -> Self {
        Self { start: self.cells(count), len: count, ..self }
    }

    /// Reads the first `count` cells, each when it is reached.
    #[inline]
    pub fn iter<T: Pod>(self, count: usize) -> impl ExactSizeIterator<Item = T> {
        assert!(size_of::<T>() == self.size);
        let cells = self.cells(count).cast::<T>();
        // SAFETY: the cells are in bounds and aligned.
        (0..count).map(move |row| unsafe { cells.add(row).read() })
    }

    /// The bits of one cell.
    #[inline]
    pub fn word(self, row: usize) -> u64 {
        with_width!(self.size, T => self.get::<T>(row).expect("in bounds").to_word())
    }

    /// Applies `f` to a cell of four or eight bytes, if it exists. With `is_shared`, other threads may do so too.
    #[inline(always)]
    pub fn update<T: Pod + Primitive>(self, row: usize, is_shared: bool, f: impl Fn(T) -> T) {
        if !is_shared {
            return self.get(row).into_iter().for_each(|old| self.set(row, f(old)));
        }
        assert!(size_of::<T>() == self.size && self.size >= 4);
        let (cell, f) = (self.start.wrapping_add(row.wrapping_mul(self.size)), |old| f(T::from_word(old)).to_word());
        // SAFETY: the cell is in bounds and aligned, and every thread that uses it meanwhile does so atomically.
        unsafe {
            match self.size {
                _ if row >= self.len => {}
                4 => _ = AtomicU32::from_ptr(cell.cast()).update(Relaxed, Relaxed, |old| f(old.into()) as u32),
                _ => _ = AtomicU64::from_ptr(cell.cast()).update(Relaxed, Relaxed, f),
            }
        }
    }

    /// Replaces each of the first `count` cells, which are `usize`s, by the sum of those before it. Returns their sum.
    pub fn accumulate(self, count: usize) -> usize {
        self.iter::<usize>(count).enumerate().fold(0, |sum, (row, cell)| {
            self.set(row, sum);
            sum + cell
        })
    }

    /// Sets the first `count` cells to the low bytes of `word`.
    #[inline]
    pub fn fill(self, count: usize, word: u64) {
        let cells = self.cells(count);
        // SAFETY: the cells are in bounds and aligned.
        with_width!(self.size, T => (0..count).for_each(|row| unsafe { cells.cast::<T>().add(row).write(word as T) }));
    }

    /// Copies the first `count` cells of `source`, which may overlap unless this column is [streamed](Self::streamed).
    #[inline]
    pub fn copy_from(self, source: Self, count: usize) {
        assert!(source.size == self.size);
        let (to, from, bytes) = (self.cells(count), source.cells(count), count * self.size);
        // SAFETY: both ranges are in bounds. Whoever made the column a streamed one vouches for the rest.
        unsafe { if self.is_streamed { streaming::copy(to, from, bytes) } else { to.copy_from(from, bytes) } }
    }

    /// [`copy_from`](Self::copy_from) a `source` that does not overlap, where the cells are often too few to be worth a call.
    #[inline(always)]
    pub fn copy_short<T: Pod>(self, source: Self, count: usize) {
        #[inline(always)]
        fn both_ends<T: Pod, const N: usize>(to: Column, from: Column, count: usize) {
            to.set_many(0, from.get_many::<T, N>(0));
            to.set_many(count - N, from.get_many::<T, N>(count - N));
        }
        match count {
            1..=2 => both_ends::<T, 1>(self, source, count),
            3..=4 => both_ends::<T, 2>(self, source, count),
            5..=8 => both_ends::<T, 4>(self, source, count),
            _ => self.copy_from(source, count),
        }
    }

    /// Copies `count` cells of `source` that lie `step` apart.
    pub fn copy_strided(self, source: Self, step: usize, count: usize) {
        with_width!(self.size, T => (0..count).for_each(|row| self.set(row, source.get::<T>(row * step).expect("in bounds"))));
    }

    /// Copies `count` cells of `source` that lie `step` apart, from its cell `first` on. The two must not overlap.
    #[inline(always)]
    pub fn copy_stepping<T: Pod>(self, source: Self, first: usize, step: isize, count: usize) {
        let Some(last) = count.checked_sub(1).map(|steps| first as i128 + steps as i128 * step as i128) else { return };
        assert!(size_of::<T>() == self.size && source.size == self.size);
        assert!(first < source.len && (0..source.len as i128).contains(&last));
        let (to, from) = (self.cells(count).cast::<T>(), source.start.cast::<T>().wrapping_add(first));
        // SAFETY: the first cell and the last are in bounds and aligned, and so are those between.
        let copy =
            |step: isize| (0..count).for_each(|k| unsafe { to.add(k).write(from.offset(k as isize * step).read()) });
        // A loop whose step is known is vectorised.
        match step {
            -1 => copy(-1),
            0 => copy(0),
            1 => copy(1),
            _ => copy(step),
        }
    }

    #[inline]
    pub fn fits_the_cache(self) -> bool {
        self.len * self.size <= CACHED_BYTES
    }

    /// How many cells ahead of its use a stream is fetched.
    #[inline]
    pub fn prefetch_distance(self) -> usize {
        PREFETCH_BYTES >> self.size.trailing_zeros()
    }

    /// Starts bringing the `count` cells from `row` on into the cache. They need not exist.
    #[inline]
    pub fn prefetch(self, row: usize, count: usize) {
        let offsets = row * self.size..(row + count).min(self.len) * self.size;
        offsets.step_by(CACHE_LINE).for_each(|offset| prefetch(self.start.wrapping_add(offset)));
    }

    /// The same for cells of a known type, whose count is a constant.
    #[inline(always)]
    pub fn prefetch_lines<T>(self, row: usize, count: usize) {
        for line in 0..(count * size_of::<T>()).div_ceil(CACHE_LINE) {
            prefetch(self.start.wrapping_add(row.wrapping_mul(size_of::<T>())).wrapping_add(line * CACHE_LINE));
        }
    }
}

/// Starts bringing a line into the second-level cache. It need not exist.
#[inline(always)]
fn prefetch(line: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch touches nothing.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(line.cast())
    };
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) line, options(nostack, readonly, preserves_flags))
    };
    let _ = line;
}

/// Evaluates `$body` with `$T` naming the unsigned integer of `$size` bytes.
macro_rules! with_width {
    ($size:expr, $T:ident => $body:expr) => {
        with_width!($size, $T => $body; 1 u8, 2 u16, 4 u32, _ u64)
    };
    ($size:expr, $T:ident => $body:expr; $($bytes:tt $rust:ty),*) => {
        match $size {
            $($bytes => {
                type $T = $rust;
                $body
            })*
        }
    };
}
pub(crate) use with_width;

/// Each of `columns` from `row` on.
#[inline]
pub fn from_row(columns: &[Column], row: usize) -> impl Iterator<Item = Column> + Clone {
    columns.iter().map(move |column| column.from(row))
}

/// Copies `count` rows.
pub fn copy_rows(to: impl IntoIterator<Item = Column>, from: impl IntoIterator<Item = Column>, count: usize) {
    to.into_iter().zip(from).for_each(|(to, from)| to.copy_from(from, count));
}

/// Scratch columns with arbitrary contents. Its users keep to the rules of [`HostMemory::column`].
pub struct Table {
    columns: Vec<Column>,
    _memory: (Option<HostMemory>, Vec<Buffer>),
}

impl Table {
    /// A small table for one thread.
    pub fn local(types: &[Ty], len: usize) -> Self {
        let bytes = |ty: &Ty| (ty.size() * len).next_multiple_of(CACHE_LINE);
        let memory = HostMemory::new(types.iter().map(bytes).sum()).expect("there is memory for a small table");
        // SAFETY: the table keeps the memory.
        let mut rest = unsafe { memory.column(1) };
        let carve = |ty: &Ty| {
            let column = Column { start: rest.start, size: ty.size(), len, is_streamed: false };
            rest = rest.from(bytes(ty));
            column
        };
        Self { columns: types.iter().map(carve).collect(), _memory: (Some(memory), Vec::new()) }
    }

    /// A table that grows with the input, and so comes from the device's pool.
    pub fn pooled(device: &Device, types: &[Ty], len: usize) -> Result<Self> {
        let buffers: Result<Vec<_>> = types.iter().map(|ty| device.allocate(ty.size().saturating_mul(len))).collect();
        let buffers = buffers?;
        // SAFETY: the table keeps the buffers.
        Ok(Self { columns: unsafe { columns(&buffers, types) }, _memory: (None, buffers) })
    }
}

impl Deref for Table {
    type Target = [Column];

    fn deref(&self) -> &[Column] {
        &self.columns
    }
}

/// # Safety
/// See [`HostMemory::column`].
pub unsafe fn columns(buffers: &[Buffer], types: &[Ty]) -> Vec<Column> {
    // SAFETY: the contract is the same.
    buffers.iter().zip(types).map(|(buffer, ty)| unsafe { HostMemory::of(buffer.memory()).column(ty.size()) }).collect()
}
