//! The steps of a narrow tape. Each does its work and calls the next, which an optimised build makes a jump.

use bytemuck::Pod;

use crate::indexed::{cells_at, put};
use crate::lanes::{Op, VectorLoop};
use crate::memory::Column;

/// Runs a step and some that follow it, on a file of registers and the columns that are bound. It returns the step to go on with.
///
/// # Safety
/// The processor must have the step's instruction set. The file must hold its registers, aligned, and the columns must include
/// its own. A step that returns must follow.
pub type Run = unsafe fn(*const Step, *mut u8, *const Column) -> *const Step;

#[derive(Clone, Copy)]
pub struct Step {
    pub run: Run,
    /// The offsets of its registers in the file. The destination, if there is one, comes first.
    pub at: [u32; 4],
    /// The number of a column or of a site, or how many steps a jump goes.
    pub number: i32,
}

/// A step that stops the tape returns its own address with this bit set.
pub const STOPPED: usize = 1;

/// Declares steps, whose bodies see the `step`, the addresses of its `registers` and the `columns`. One that does not return
/// goes on with the next.
macro_rules! steps {
    ($($(#[$doc:meta])* fn $name:ident[$($generics:tt)*]($step:ident, $registers:pat, $columns:pat) $body:block)*) => {$(
        $(#[$doc])*
        ///
        /// # Safety
        /// See [`Run`].
        #[inline(always)]
        pub unsafe fn $name<$($generics)*>(
            $step: *const Step,
            file: *mut u8,
            columns: *const Column,
        ) -> *const Step {
            // SAFETY: the caller vouches for the registers, the columns and the next step.
            unsafe {
                let [a, b, c, d] = (*$step).at;
                let $registers = [file.add(a as usize), file.add(b as usize), file.add(c as usize), file.add(d as usize)];
                let $columns = columns;
                $body
                ((*$step.add(1)).run)($step.add(1), file, columns)
            }
        }
    )*};
}

/// # Safety
/// The register must hold `W` lanes of `T`.
#[inline(always)]
unsafe fn lanes<T, const W: usize>(register: *mut u8) -> [T; W] {
    // SAFETY: the contract is the same.
    unsafe { register.cast::<[T; W]>().read() }
}

/// The work of the step for the operation `O`, whose vector loop is `wide`.
///
/// # Safety
/// See [`Run`].
#[inline(always)]
pub unsafe fn apply<O: Op, const W: usize>(step: *const Step, file: *mut u8, wide: VectorLoop) {
    // SAFETY: the caller vouches for the step and its registers.
    unsafe {
        let register = |k: usize| file.add((*step).at[k] as usize);
        register(0).cast::<[O::Out; W]>().write(O::few(
            lanes(register(1)),
            lanes(register(2)),
            lanes(register(3)),
            wide,
        ));
    }
}

steps! {
    /// An index outside the column gives any value.
    fn gather[T: Pod, const W: usize](step, [to, index, ..], columns) {
        to.cast::<[T; W]>().write(cells_at(*columns.add((*step).number as usize), &lanes(index)));
    }

    /// The lanes outside the mask take a default.
    fn guarded_gather[T: Pod, const W: usize](step, [to, index, mask, default], columns) {
        let (column, mut values) = (*columns.add((*step).number as usize), lanes::<T, W>(default));
        for ((value, index), is_read) in values.iter_mut().zip(lanes::<usize, W>(index)).zip(lanes::<u8, W>(mask)) {
            *value = if is_read != 0 { column.padded(index) } else { *value };
        }
        to.cast::<[T; W]>().write(values);
    }

    /// Writes the lanes of the mask.
    fn scatter[T: Pod, const W: usize](step, [value, index, mask, _], columns) {
        put::<T, W>(*columns.add((*step).number as usize), &lanes(value), &lanes(index), &lanes(mask));
    }

    /// Jumps if the mask is empty.
    fn jump_if_none[const W: usize](step, [mask, ..], _) {
        if lanes::<u8, W>(mask) == [0; W] {
            return step.offset((*step).number as isize);
        }
    }

    /// Stops unless the mask is empty.
    fn fault_if_any[const W: usize](step, [mask, ..], _) {
        if lanes::<u8, W>(mask) != [0; W] {
            return step.map_addr(|address| address | STOPPED);
        }
    }
}

/// # Safety
/// See [`Run`].
pub unsafe fn jump(step: *const Step, _: *mut u8, _: *const Column) -> *const Step {
    // SAFETY: the caller vouches for the step.
    step.wrapping_offset(unsafe { (*step).number } as isize)
}

pub fn end(step: *const Step, _: *mut u8, _: *const Column) -> *const Step {
    step.map_addr(|address| address | STOPPED)
}
