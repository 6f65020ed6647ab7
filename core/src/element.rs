//! The types that arrays hold, and their traced twins.
//!
//! An element is a fixed list of scalars, its *columns*. Scalars get each trait through one blanket impl over
//! [`Scalar`], never type by type: only so does a bare literal such as `0.0` infer its type.

use smallvec::SmallVec;

use crate::ir::{Primitive, Ty};
use crate::trace::{self, Handle};
use crate::{Result, Scalar, Val, device};

/// A type that an [`Array`](crate::Array) can hold: a scalar, a complex number, a tuple, a fixed array, or a type
/// with [`#[derive(Element)]`](derive@crate::Element). They nest freely.
///
/// Compound elements are stored as one column for each scalar, so zipping and field access copy nothing.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an element of an array",
    note = "elements are numbers, `bool`, `Complex`, tuples, fixed arrays and types with `#[derive(Element)]`"
)]
pub trait Element: Copy + Send + Sync + 'static + IntoVal<Self::Val> {
    /// What a closure sees in its place.
    type Val: Traced<Host = Self>;

    #[doc(hidden)]
    fn each_type(f: &mut impl FnMut(Ty));

    #[doc(hidden)]
    fn each_word(&self, f: &mut impl FnMut(u64));

    #[doc(hidden)]
    fn from_words(next: &mut impl FnMut() -> u64) -> Self;

    /// Hands `store` the bytes of each column of `items`.
    #[doc(hidden)]
    fn split(items: &[Self], store: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut columns = Columns::zeroed::<Self>(items.len())?;
        for (row, item) in items.iter().enumerate() {
            let mut cells = columns.row(row);
            item.each_word(&mut |word| {
                let cell = cells.next().expect("a cell for each word");
                cell.copy_from_slice(&word.to_le_bytes()[..cell.len()]);
            });
        }
        columns.0.iter().try_for_each(|(_, bytes)| store(bytes))
    }

    /// Builds `len` items from the columns that `load` fills.
    #[doc(hidden)]
    fn join(len: usize, load: &mut dyn FnMut(&mut [u8]) -> Result<()>) -> Result<Vec<Self>> {
        let mut columns = Columns::zeroed::<Self>(len)?;
        columns.0.iter_mut().try_for_each(|(_, bytes)| load(bytes))?;
        let mut items = Vec::new();
        items.try_reserve_exact(len).map_err(|_| device::host_is_full(len.saturating_mul(size_of::<Self>())))?;
        items.extend((0..len).map(|row| {
            let mut cells = columns.row(row);
            Self::from_words(&mut || {
                let (cell, mut word) = (cells.next().expect("a cell for each word"), [0; 8]);
                word[..cell.len()].copy_from_slice(cell);
                u64::from_le_bytes(word)
            })
        }));
        Ok(items)
    }
}

/// Columns in host memory: the size of a cell, and the bytes.
struct Columns(Vec<(usize, Vec<u8>)>);

impl Columns {
    fn zeroed<T: Element>(len: usize) -> Result<Self> {
        let column = |ty: Ty| Ok((ty.size(), zeroed(len.saturating_mul(ty.size()))?));
        types_of::<T>().into_iter().map(column).collect::<Result<_>>().map(Self)
    }

    fn row(&mut self, row: usize) -> impl Iterator<Item = &mut [u8]> {
        self.0.iter_mut().map(move |(size, bytes)| &mut bytes[row * *size..][..*size])
    }
}

fn zeroed<T: bytemuck::Pod>(len: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| device::host_is_full(len.saturating_mul(size_of::<T>())))
}

/// The traced twin of an [`Element`]: a [`Val`], or tuples, arrays and derived structs of them.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a traced value",
    note = "traced values are `Val`s, and tuples, fixed arrays and derived structs of them"
)]
pub trait Traced: Copy + 'static + IntoVal<Self> {
    /// The element that it stands for.
    type Host: Element<Val = Self>;

    #[doc(hidden)]
    fn each_handle(self, f: &mut impl FnMut(Handle));

    #[doc(hidden)]
    fn from_handles(next: &mut impl FnMut() -> Handle) -> Self;
}

/// Anything that can stand where the traced value `V` is wanted: `V`, its host element, or a mix of the two.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot stand for the traced value `{V}`",
    note = "numbers never convert on their own: use `cast` on a `Val`, or `as` on a host number"
)]
pub trait IntoVal<V> {
    /// The traced value. Host numbers become kernel parameters.
    #[track_caller]
    fn into_val(self) -> V;
}

/// A traced value whose scalars all have the type `T`, such as the state of an ODE.
#[diagnostic::on_unimplemented(message = "`{Self}` is not made of `{T}` values alone")]
pub trait Components<T: Scalar>: Traced {
    /// The scalars, in the order of their declaration.
    fn components(self) -> Vec<Val<T>> {
        flatten(self).into_iter().map(Val::from_handle).collect()
    }

    /// The inverse of [`components`](Self::components).
    ///
    /// # Panics
    /// If the number of components is wrong.
    #[track_caller]
    fn from_components(components: &[Val<T>]) -> Self {
        let wanted = types_of::<Self::Host>().len();
        assert_eq!(components.len(), wanted, "`{}` has {wanted} components", std::any::type_name::<Self::Host>());
        assemble(&components.iter().map(|component| component.handle()).collect::<Vec<_>>())
    }
}

/// The types of an element's columns.
pub(crate) type Types = SmallVec<[Ty; 16]>;

pub(crate) fn types_of<T: Element>() -> Types {
    let mut types = Types::new();
    T::each_type(&mut |ty| types.push(ty));
    types
}

pub(crate) fn words_of<T: Element>(element: T) -> Vec<u64> {
    let mut words = Vec::new();
    element.each_word(&mut |word| words.push(word));
    words
}

pub(crate) fn flatten<V: Traced>(value: V) -> Vec<Handle> {
    let mut handles = Vec::new();
    value.each_handle(&mut |handle| handles.push(handle));
    handles
}

pub(crate) fn assemble<V: Traced>(handles: &[Handle]) -> V {
    let mut handles = handles.iter();
    V::from_handles(&mut || *handles.next().expect("a handle for each column"))
}

impl<T: Scalar> Element for T {
    type Val = Val<T>;

    fn each_type(f: &mut impl FnMut(Ty)) {
        f(T::TY);
    }

    fn each_word(&self, f: &mut impl FnMut(u64)) {
        f(self.to_word());
    }

    fn from_words(next: &mut impl FnMut() -> u64) -> Self {
        T::from_word(next())
    }

    fn split(items: &[Self], store: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        store(bytemuck::cast_slice(items))
    }

    fn join(len: usize, load: &mut dyn FnMut(&mut [u8]) -> Result<()>) -> Result<Vec<Self>> {
        let mut column = zeroed::<<T as Primitive>::Stored>(len)?;
        load(bytemuck::cast_slice_mut(&mut column))?;
        Ok(T::from_stored(column))
    }
}

impl<T: Scalar> Traced for Val<T> {
    type Host = T;

    fn each_handle(self, f: &mut impl FnMut(Handle)) {
        f(self.handle());
    }

    fn from_handles(next: &mut impl FnMut() -> Handle) -> Self {
        Self::from_handle(next())
    }
}

impl<T: Scalar> IntoVal<Val<T>> for T {
    fn into_val(self) -> Val<T> {
        Val::from_handle(trace::param(T::TY, self.to_word()))
    }
}

impl<T: Scalar> IntoVal<Val<T>> for Val<T> {
    fn into_val(self) -> Self {
        self
    }
}

impl<T: Scalar> Components<T> for Val<T> {}

impl<T: Element, const N: usize> Element for [T; N] {
    type Val = [T::Val; N];

    fn each_type(f: &mut impl FnMut(Ty)) {
        (0..N).for_each(|_| T::each_type(f));
    }

    fn each_word(&self, f: &mut impl FnMut(u64)) {
        self.iter().for_each(|item| item.each_word(f));
    }

    fn from_words(next: &mut impl FnMut() -> u64) -> Self {
        std::array::from_fn(|_| T::from_words(next))
    }
}

impl<V: Traced, const N: usize> Traced for [V; N] {
    type Host = [V::Host; N];

    fn each_handle(self, f: &mut impl FnMut(Handle)) {
        self.into_iter().for_each(|item| item.each_handle(f));
    }

    fn from_handles(next: &mut impl FnMut() -> Handle) -> Self {
        std::array::from_fn(|_| V::from_handles(next))
    }
}

impl<V, A: IntoVal<V>, const N: usize> IntoVal<[V; N]> for [A; N] {
    fn into_val(self) -> [V; N] {
        // A misuse is met here first, where the panic can name the caller's line.
        trace::within([], |_| ());
        self.map(A::into_val)
    }
}

impl<T: Scalar, V: Components<T>, const N: usize> Components<T> for [V; N] {}

macro_rules! tuples {
    ($(($($A:ident $V:ident $k:tt),*))*) => {$(
        #[allow(unused_variables, clippy::unused_unit, reason = "the empty tuple has no parts")]
        const _: () = {
            impl<$($A: Element),*> Element for ($($A,)*) {
                type Val = ($($A::Val,)*);

                fn each_type(f: &mut impl FnMut(Ty)) {
                    $($A::each_type(f);)*
                }

                fn each_word(&self, f: &mut impl FnMut(u64)) {
                    $(self.$k.each_word(f);)*
                }

                fn from_words(next: &mut impl FnMut() -> u64) -> Self {
                    ($($A::from_words(next),)*)
                }
            }

            impl<$($V: Traced),*> Traced for ($($V,)*) {
                type Host = ($($V::Host,)*);

                fn each_handle(self, f: &mut impl FnMut(Handle)) {
                    $(self.$k.each_handle(f);)*
                }

                fn from_handles(next: &mut impl FnMut() -> Handle) -> Self {
                    ($($V::from_handles(next),)*)
                }
            }

            impl<$($V, $A: IntoVal<$V>),*> IntoVal<($($V,)*)> for ($($A,)*) {
                fn into_val(self) -> ($($V,)*) {
                    ($(self.$k.into_val(),)*)
                }
            }

            impl<T: Scalar, $($V: Components<T>),*> Components<T> for ($($V,)*) {}
        };
    )*};
}

tuples! {
    ()
    (A0 V0 0)
    (A0 V0 0, A1 V1 1)
    (A0 V0 0, A1 V1 1, A2 V2 2)
    (A0 V0 0, A1 V1 1, A2 V2 2, A3 V3 3)
    (A0 V0 0, A1 V1 1, A2 V2 2, A3 V3 3, A4 V4 4)
    (A0 V0 0, A1 V1 1, A2 V2 2, A3 V3 3, A4 V4 4, A5 V5 5)
    (A0 V0 0, A1 V1 1, A2 V2 2, A3 V3 3, A4 V4 4, A5 V5 5, A6 V6 6)
    (A0 V0 0, A1 V1 1, A2 V2 2, A3 V3 3, A4 V4 4, A5 V5 5, A6 V6 6, A7 V7 7)
    (A0 V0 0, A1 V1 1, A2 V2 2, A3 V3 3, A4 V4 4, A5 V5 5, A6 V6 6, A7 V7 7, A8 V8 8)
    (A0 V0 0, A1 V1 1, A2 V2 2, A3 V3 3, A4 V4 4, A5 V5 5, A6 V6 6, A7 V7 7, A8 V8 8, A9 V9 9)
    (A0 V0 0, A1 V1 1, A2 V2 2, A3 V3 3, A4 V4 4, A5 V5 5, A6 V6 6, A7 V7 7, A8 V8 8, A9 V9 9, A10 V10 10)
    (A0 V0 0, A1 V1 1, A2 V2 2, A3 V3 3, A4 V4 4, A5 V5 5, A6 V6 6, A7 V7 7, A8 V8 8, A9 V9 9, A10 V10 10, A11 V11 11)
}
