//! Functions that pass through data. They are fitted on the host and evaluated inside closures, where
//! [`derivative`](foldwork::derivative) sees through them.

mod scattered;
mod table;

pub use scattered::Scattered;
pub use table::Table;
