//! The types that arrays hold, and their traced twins.
//!
//! An element is a fixed list of scalars, its *columns*. Scalars get each trait through one blanket impl over
//! [`Scalar`], never type by type: only so does a bare literal such as `0.0` infer its type.

use smallvec::SmallVec;

use crate::ir::Ty;
use crate::trace::{self, Body, Handle, Lambda};
use crate::{Scalar, Val};

/// A type that an [`Array`](crate::Array) can hold: a scalar, a complex number, a tuple, a fixed array, or a type
/// with [`#[derive(Element)]`](derive@crate::Element). They nest freely.
///
/// Compound elements are stored as one column for each scalar, so zipping and field access copy nothing.
///
/// ```
/// # use foldwork::prelude::*;
/// #[derive(Clone, Copy, Debug, PartialEq, Element)]
/// struct Ball {
///     height: f32,
///     speed: f32,
/// }
///
/// let balls = foldwork::device::best()?.array(&[Ball { height: 1.0, speed: 4.0 }])?;
/// // A closure takes and gives the twin, `BallVal`.
/// let later = balls.map(|ball| BallVal { height: ball.height + 0.5 * ball.speed, ..ball });
/// assert_eq!(later.to_vec()?, [Ball { height: 3.0, speed: 4.0 }]);
/// # Ok::<(), foldwork::Error>(())
/// ```
///
/// Implement it only by deriving it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an element of an array",
    note = "elements are numbers, `bool`, `Complex`, tuples, fixed arrays and types with `#[derive(Element)]`"
)]
pub trait Element: Copy + Send + Sync + 'static + IntoVal<Self::Val> {
    /// What a closure sees in its place.
    type Val: Traced<Host = Self>;

    // The trait is in the prelude, so these names must be unlike those of any trait that a user may have in scope.
    #[doc(hidden)]
    fn each_type(f: &mut dyn FnMut(Ty));

    #[doc(hidden)]
    fn each_word(&self, f: &mut impl FnMut(u64));

    #[doc(hidden)]
    fn from_words(next: &mut impl FnMut() -> u64) -> Self;

    #[doc(hidden)]
    #[track_caller]
    fn baked_element(self) -> Self::Val {
        assemble(&constants(Self::each_type, &words_of(self)))
    }

    #[doc(hidden)]
    fn zeroed_element() -> Self {
        Self::from_words(&mut || 0)
    }

    /// `len` zeros, if there is memory for them.
    #[doc(hidden)]
    fn zeroed_elements(len: usize) -> Option<Vec<Self>> {
        let mut items = Vec::new();
        items.try_reserve_exact(len).ok()?;
        items.resize(len, Self::zeroed_element());
        Some(items)
    }

    /// Fills the bytes of each column with those of `items`.
    #[doc(hidden)]
    fn split_columns(items: &[Self], columns: &mut [&mut [u8]]) {
        let types = types_of::<Self>();
        for (row, item) in items.iter().enumerate() {
            let mut cells = columns.iter_mut().zip(&types);
            item.each_word(&mut |word| {
                let (column, ty) = cells.next().expect("a column for each word");
                ty.store(word, column, row);
            });
        }
    }

    /// The inverse of `split_columns`.
    #[doc(hidden)]
    fn join_columns(columns: &[&[u8]], items: &mut [Self]) {
        let types = types_of::<Self>();
        for (row, item) in items.iter_mut().enumerate() {
            let mut cells = columns.iter().zip(&types);
            *item = Self::from_words(&mut || cells.next().map_or(0, |(column, ty)| ty.load(column, row)));
        }
    }

    /// The bytes of `items`, if they lie as one column does.
    #[doc(hidden)]
    fn into_column(items: Vec<Self>) -> Result<Box<dyn HostBytes>, Vec<Self>> {
        Err(items)
    }
}

/// The traced twin of an [`Element`]: a [`Val`], or tuples, arrays and derived structs of them.
///
/// ```
/// # use foldwork::{Traced, prelude::*};
/// fn ordered<V: Traced>(a: V, b: V, key: impl Fn(V) -> Val<i32>) -> [V; 2] {
///     select(key(a).le(key(b)), [a, b], [b, a])
/// }
/// let pairs = foldwork::device::cpu().full([], [(7, 0.5), (2, 1.5)]);
/// assert_eq!(pairs.map(|[a, b]| ordered(a, b, |(rank, _)| rank)).get()?, [(2, 1.5), (7, 0.5)]);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a traced value",
    note = "traced values are `Val`s, and tuples, fixed arrays and derived structs of them",
    note = "inside a closure, `val(x)` lifts a host value"
)]
pub trait Traced: Copy + std::fmt::Debug + 'static + IntoVal<Self> {
    /// The element that it stands for.
    type Host: Element<Val = Self>;

    #[doc(hidden)]
    fn each_handle(self, f: &mut dyn FnMut(Handle));

    #[doc(hidden)]
    fn from_handles(next: &mut dyn FnMut() -> Handle) -> Self;

    #[doc(hidden)]
    #[track_caller]
    fn selected_by(condition: Handle, a: Self, b: Self) -> Self {
        assemble(&condition.select(flatten(a), &flatten(b)))
    }
}

/// Anything that can stand where the traced value `V` is wanted: `V`, its host element, or a mix of the two.
///
/// ```
/// # use foldwork::{IntoVal, prelude::*};
/// fn area(sides: impl IntoVal<(Val<f64>, Val<f64>)>) -> Val<f64> {
///     let (width, height) = sides.into_val();
///     width * height
/// }
/// assert_eq!(foldwork::device::cpu().full([], 3.0).map(|x| area((x, x)) + area((x, 2.0))).get()?, 15.0);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot stand for the traced value `{V}`",
    note = "numbers never convert on their own: use `cast` on a `Val`, or `as` on a host number",
    note = "if you wrote no `f64` or `i32`, a literal fell back to it: name a type, as in `2.0f32` or `uniform::<f32>()`",
    note = "only numbers, tuples, fixed arrays and `#[derive(Element)]` types are traced; a `Vec` or an `Option` is not",
    note = "read an `Array` with `val()` or `at(i)`, build a struct as its twin `NameVal` or `ComplexVal`, and give a `Vec` to `solve_list` or `foldwork::list`"
)]
pub trait IntoVal<V> {
    /// The traced value. Host numbers become kernel parameters.
    #[track_caller]
    fn into_val(self) -> V;
}

/// A traced value whose scalars all have the type `T`, such as the state of an ODE.
///
/// ```
/// # use foldwork::Components;
/// fn doubled<V: Components<f64>>(state: V) -> V {
///     V::from_components(&Vec::from_iter(state.components().into_iter().map(|x| 2.0 * x)))
/// }
/// assert_eq!(foldwork::device::cpu().full([], (1.0, [2.0, 3.0])).map(doubled).get()?, (2.0, [4.0, 6.0]));
/// # Ok::<(), foldwork::Error>(())
/// ```
#[diagnostic::on_unimplemented(message = "`{Self}` is not made of `{T}` values alone")]
pub trait Components<T: Scalar>: Traced {
    /// The scalars, in the order of their declaration.
    fn components(self) -> Vec<Val<T>> {
        vals(&flatten(self))
    }

    /// The inverse of [`components`](Self::components).
    ///
    /// # Panics
    /// If the number of components is wrong.
    #[track_caller]
    fn from_components(components: &[Val<T>]) -> Self {
        check_width(components.len(), Self::Host::each_type, std::any::type_name::<Self::Host>());
        assemble(&handles(components))
    }
}

#[track_caller]
fn check_width(width: usize, each_type: EachType, name: &str) {
    let wanted = listed(each_type).len();
    assert_eq!(width, wanted, "`{name}` has {wanted} components");
}

fn vals<T: Scalar>(handles: &[Handle]) -> Vec<Val<T>> {
    handles.iter().copied().map(Val::from_handle).collect()
}

fn handles<T: Scalar>(vals: &[Val<T>]) -> Vec<Handle> {
    vals.iter().map(|val| val.handle()).collect()
}

/// The types of an element's columns.
pub(crate) type Types = SmallVec<[Ty; 16]>;

/// The columns of one element, inside a closure.
pub(crate) type Item = Vec<Handle>;

/// An element type, as a value: its [`Element::each_type`].
pub(crate) type EachType = fn(&mut dyn FnMut(Ty));

pub(crate) fn listed(each_type: EachType) -> Types {
    let mut types = Types::new();
    each_type(&mut |ty| types.push(ty));
    types
}

#[track_caller]
fn constants(each_type: EachType, words: &[u64]) -> Vec<Handle> {
    let mut handles = Vec::with_capacity(words.len());
    for (&ty, &word) in listed(each_type).iter().zip(words) {
        handles.push(trace::constant(ty, word));
    }
    handles
}

// These are compiled for every element type of a user's program, so each leaves its work to untyped code.

pub(crate) fn types_of<T: Element>() -> Types {
    listed(T::each_type)
}

pub(crate) fn words_of<T: Element>(element: T) -> Vec<u64> {
    let mut words = Vec::new();
    element.each_word(&mut pushing_to(&mut words));
    words
}

pub(crate) fn flatten<V: Traced>(value: V) -> Vec<Handle> {
    let mut handles = Vec::with_capacity(size_of::<V>() / size_of::<Handle>());
    value.each_handle(&mut pushing_to(&mut handles));
    handles
}

pub(crate) fn assemble<V: Traced>(handles: &[Handle]) -> V {
    V::from_handles(&mut taking_from(handles))
}

pub(crate) fn pushing_to<X>(list: &mut Vec<X>) -> impl FnMut(X) {
    |item| list.push(item)
}

pub(crate) fn taking_from(handles: &[Handle]) -> impl FnMut() -> Handle {
    let mut handles = handles.iter();
    move || *handles.next().expect("a handle for each column")
}

/// `f` as untyped code.
pub(crate) fn untyped<A: Traced, V: Traced, R: IntoVal<V>>(f: impl Fn(A) -> R) -> impl Fn(&[Handle]) -> Vec<Handle> {
    move |args| flatten(f(assemble(args)).into_val())
}

/// Traces `f` as a function that can be called many times.
#[track_caller]
pub(crate) fn lambda<A: Traced, V: Traced, R: IntoVal<V>>(f: impl Fn(A) -> R) -> Lambda {
    lambda_of(A::Host::each_type, &mut untyped(f))
}

#[track_caller]
fn lambda_of(each_type: EachType, body: &mut Body) -> Lambda {
    Lambda::new(&listed(each_type), body)
}

impl<T: Scalar> Element for T {
    type Val = Val<T>;

    fn each_type(f: &mut dyn FnMut(Ty)) {
        f(T::TY);
    }

    fn each_word(&self, f: &mut impl FnMut(u64)) {
        f(self.to_word());
    }

    fn from_words(next: &mut impl FnMut() -> u64) -> Self {
        T::from_word(next())
    }

    fn baked_element(self) -> Val<T> {
        Val::from_handle(trace::constant(T::TY, self.to_word()))
    }

    fn zeroed_elements(len: usize) -> Option<Vec<Self>> {
        bytemuck::try_zeroed_vec(len).ok()
    }

    fn split_columns(items: &[Self], columns: &mut [&mut [u8]]) {
        columns[0].copy_from_slice(bytemuck::cast_slice(items));
    }

    fn join_columns(columns: &[&[u8]], items: &mut [Self]) {
        T::load(columns[0], items);
    }

    fn into_column(items: Vec<Self>) -> Result<Box<dyn HostBytes>, Vec<Self>> {
        Ok(Box::new(items))
    }
}

impl<T: Scalar> Traced for Val<T> {
    type Host = T;

    fn each_handle(self, f: &mut dyn FnMut(Handle)) {
        f(self.handle());
    }

    fn from_handles(next: &mut dyn FnMut() -> Handle) -> Self {
        Self::from_handle(next())
    }

    fn selected_by(condition: Handle, a: Self, b: Self) -> Self {
        Self::from_handle(condition.select_one(a.handle(), b.handle()))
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

/// `std::array::from_fn` for items that are `Copy`, in a small part of its code.
fn array_of<X: Copy, const N: usize>(mut next: impl FnMut() -> X) -> [X; N] {
    if N == 0 {
        return <[X; N]>::try_from(&[][..]).expect("it is empty");
    }
    let mut items = [next(); N];
    for item in &mut items[1..] {
        *item = next();
    }
    items
}

impl<T: Element, const N: usize> Element for [T; N] {
    type Val = [T::Val; N];

    fn each_type(f: &mut dyn FnMut(Ty)) {
        for _ in 0..N {
            T::each_type(f);
        }
    }

    fn each_word(&self, f: &mut impl FnMut(u64)) {
        for item in self {
            item.each_word(f);
        }
    }

    fn from_words(next: &mut impl FnMut() -> u64) -> Self {
        array_of(|| T::from_words(next))
    }
}

impl<V: Traced, const N: usize> Traced for [V; N] {
    type Host = [V::Host; N];

    fn each_handle(self, f: &mut dyn FnMut(Handle)) {
        for item in &self {
            item.each_handle(f);
        }
    }

    fn from_handles(next: &mut dyn FnMut() -> Handle) -> Self {
        array_of(|| V::from_handles(next))
    }
}

impl<V, A: IntoVal<V>, const N: usize> IntoVal<[V; N]> for [A; N] {
    fn into_val(self) -> [V; N] {
        // A misuse is met here first, where the panic can name the caller's line.
        trace::check_running();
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

                fn each_type(f: &mut dyn FnMut(Ty)) {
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

                fn each_handle(self, f: &mut dyn FnMut(Handle)) {
                    $(self.$k.each_handle(f);)*
                }

                fn from_handles(next: &mut dyn FnMut() -> Handle) -> Self {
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

/// A `Vec` of scalars, without its type.
pub trait HostBytes: Send + Sync {
    /// Their bytes.
    fn bytes(&self) -> &[u8];
}

impl<T: Scalar> HostBytes for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}
