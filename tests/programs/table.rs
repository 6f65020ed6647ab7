//! Arrays on the host, without their Rust types.

use foldwork::__derive::Ty;
use foldwork::Element;
use foldwork_core::internal::ir::Primitive;
use foldwork_core::with_type;

use crate::choices::Choices;
use crate::support::{awkward, ordinary};

/// The columns of one element. Those that it lacks are zero.
pub type Row = [u64; 3];

/// The type of an element.
#[derive(Clone, Copy, PartialEq)]
pub struct Kind(pub usize);

/// Evaluates `$body` with `$T` naming the element of this kind.
macro_rules! with_element {
    ($kind:expr, $T:ident => $body:expr) => {
        with_element!($kind, $T => $body; 0 u32, 1 f32, 2 f64, 3 i8, 4 u64, 5 bool, 6 (i16, f32), _ (f64, u8, i32))
    };
    ($kind:expr, $T:ident => $body:expr; $($number:tt $Rust:ty),*) => {
        match $kind.0 {
            $($number => {
                type $T = $Rust;
                $body
            })*
        }
    };
}
pub(crate) use with_element;

impl Kind {
    pub const COUNT: usize = 8;
    pub const U64: Self = Self(4);
    pub const BOOL: Self = Self(5);

    pub fn types(self) -> Vec<Ty> {
        let mut types = Vec::new();
        with_element!(self, T => T::each_type(&mut |ty| types.push(ty)));
        types
    }

    /// Ordinary or awkward elements.
    pub fn rows(self, seed: u64, len: usize, is_awkward: bool) -> Vec<Row> {
        with_element!(self, T => if is_awkward { awkward::<T> } else { ordinary::<T> }(seed, len).iter().map(row).collect())
    }

    pub fn any_row(self, choices: &mut Choices) -> Row {
        let mut row = Row::default();
        row.iter_mut().zip(self.types()).for_each(|(word, ty)| *word = number(ty, choices));
        row
    }

    pub fn show(self, row: Row) -> String {
        with_element!(self, T => format!("{:?}", element::<T>(row)))
    }
}

impl std::fmt::Debug for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(with_element!(self, T => std::any::type_name::<T>()))
    }
}

#[derive(Clone)]
pub struct Table {
    pub kind: Kind,
    pub rows: Vec<Row>,
}

impl Table {
    /// The first position at which `rows` has other bits, if there is one.
    pub fn difference(&self, rows: &[Row]) -> Option<usize> {
        let types = self.kind.types();
        let differ = |(a, b): (&Row, &Row)| {
            a != b && types.iter().zip(a).zip(b).any(|((&ty, &a), &b)| canonical(ty, a) != canonical(ty, b))
        };
        self.rows
            .iter()
            .zip(rows)
            .position(differ)
            .or((self.rows.len() != rows.len()).then_some(self.rows.len().min(rows.len())))
    }
}

pub fn row<T: Element>(element: &T) -> Row {
    let (mut row, mut column) = (Row::default(), 0);
    element.each_word(&mut |word| (row[column], column) = (word, column + 1));
    row
}

pub fn element<T: Element>(row: Row) -> T {
    let mut words = row.into_iter();
    T::from_words(&mut || words.next().unwrap())
}

/// `word`, with all NaNs as one value.
pub fn canonical(ty: Ty, word: u64) -> u64 {
    let is_nan = ty == Ty::F32 && f32::from_word(word).is_nan() || ty == Ty::F64 && f64::from_word(word).is_nan();
    if is_nan { u64::MAX } else { word }
}

pub fn number(ty: Ty, choices: &mut Choices) -> u64 {
    let (is_awkward, seed) = (choices.one_in(2), choices.below(1 << 16) as u64);
    with_type!(ty, T => if is_awkward { awkward::<T> } else { ordinary::<T> }(seed, 1)[0].to_word())
}
