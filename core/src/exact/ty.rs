//! The scalar types.

use std::fmt;

/// The type of a value or a column. `usize` is `U64`; a `Bool` is stored as a byte holding 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Ty {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
}

/// Evaluates `$body` with `$T` naming the Rust type of a [`Ty`].
#[doc(hidden)]
#[macro_export]
macro_rules! with_type {
    ($ty:expr, $T:ident => $body:expr) => {
        $crate::with_type!($ty, $T => $body;
            Bool bool, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F32 f32, F64 f64)
    };
    ($ty:expr, $T:ident => $body:expr; $($name:ident $rust:ty),* $(; _ => $other:expr)?) => {
        match $ty {
            $($crate::internal::ir::Ty::$name => {
                type $T = $rust;
                $body
            })*
            $(_ => $other)?
        }
    };
}

impl Ty {
    /// The word in this `row` of a column's bytes.
    #[inline]
    pub fn load(self, column: &[u8], row: usize) -> u64 {
        match self.size() {
            1 => column[row].into(),
            2 => u16::from_le_bytes(column.as_chunks().0[row]).into(),
            4 => u32::from_le_bytes(column.as_chunks().0[row]).into(),
            _ => u64::from_le_bytes(column.as_chunks().0[row]),
        }
    }

    /// The inverse of [`load`](Self::load).
    #[inline]
    pub fn store(self, word: u64, column: &mut [u8], row: usize) {
        match self.size() {
            1 => column[row] = word as u8,
            2 => column.as_chunks_mut().0[row] = (word as u16).to_le_bytes(),
            4 => column.as_chunks_mut().0[row] = (word as u32).to_le_bytes(),
            _ => column.as_chunks_mut().0[row] = word.to_le_bytes(),
        }
    }

    /// The size in bytes.
    #[inline]
    pub const fn size(self) -> usize {
        with_type!(self, T => size_of::<T>())
    }

    /// The size in bits.
    #[inline]
    pub const fn bits(self) -> u32 {
        8 * self.size() as u32
    }

    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether this is a signed integer.
    #[inline]
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    #[inline]
    pub const fn is_integer(self) -> bool {
        !self.is_float() && !matches!(self, Self::Bool)
    }

    /// The unsigned integer of the same size.
    #[inline]
    pub const fn unsigned(self) -> Self {
        match self.size() {
            1 => Self::U8,
            2 => Self::U16,
            4 => Self::U32,
            _ => Self::U64,
        }
    }

    /// A word of this type as Rust would print the number.
    pub fn show(self, word: u64) -> String {
        with_type!(self, T => format!("{:?}", <T as super::Primitive>::from_word(word)))
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(with_type!(self, T => std::any::type_name::<T>()))
    }
}
