//! Functions that pass through data. They are fitted on the host and evaluated inside closures, where
//! [`derivative`](foldwork::derivative) sees through them.

mod scattered;
mod spline;
mod table;

use foldwork::{Float, Val, select};
pub use scattered::Scattered;
pub use table::Table;

/// `x`, or the end that it has passed. An end itself belongs to the function, and so has all of its slope, which `clamp`
/// would share with the constant beyond.
#[track_caller]
fn held<T: Float>(x: Val<T>, [start, end]: [T; 2]) -> Val<T> {
    select(x.lt(start), start, select::<Val<T>>(x.gt(end), end, x))
}
