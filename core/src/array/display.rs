//! Prints an array in rows, as NumPy does.

use std::any::Any;
use std::fmt::{self, Debug, Display, Formatter};

use super::Array;
use crate::runtime;
use crate::{Complex, Element, Result};

/// An array of more elements than this shows only so many positions at each end of each axis.
const MOST_IN_FULL: usize = 1000;
const AT_EACH_END: usize = 3;

/// For each axis, the positions that are shown. `None` stands for those left out.
type Shown = [Vec<Option<usize>>];

fn shown(len: usize, is_elided: bool) -> Vec<Option<usize>> {
    if !is_elided || len <= 2 * AT_EACH_END {
        return (0..len).map(Some).collect();
    }
    (0..AT_EACH_END).map(Some).chain([None]).chain((len - AT_EACH_END..len).map(Some)).collect()
}

fn text<T: Element + Debug>(element: &T, precision: Option<usize>) -> String {
    let any: &dyn Any = element;
    let complex = any.downcast_ref::<Complex<f32>>().map(|z| z as &dyn Display);
    match (complex.or(any.downcast_ref::<Complex<f64>>().map(|z| z as &dyn Display)), precision) {
        (Some(z), Some(digits)) => format!("{z:.digits$}"),
        (Some(z), None) => z.to_string(),
        (None, Some(digits)) => {
            // A precision would cut a `bool` short.
            let (rounded, whole) = (format!("{element:.digits$?}"), format!("{element:?}"));
            let is_bool = |part: &str| {
                ["true", "false"].iter().any(|word| part.trim_end_matches([')', ']', '}', ' ']).ends_with(word))
            };
            let parts = rounded
                .split(", ")
                .zip(whole.split(", "))
                .map(|(rounded, whole)| if is_bool(whole) { whole } else { rounded });
            Vec::from_iter(parts).join(", ")
        }
        (None, None) => format!("{element:?}"),
    }
}

/// Writes the part of an array that lies within `depth` brackets and has these `axes`. Its `cells` are padded to this `width`.
fn write(
    f: &mut Formatter,
    axes: &Shown,
    depth: usize,
    cells: &mut dyn Iterator<Item = String>,
    width: usize,
) -> fmt::Result {
    let Some((positions, inner)) = axes.split_first() else {
        return write!(f, "{:>width$}", cells.next().unwrap_or_default());
    };
    let gap = if inner.is_empty() { " ".into() } else { "\n".repeat(inner.len()) + &" ".repeat(depth + 1) };
    f.write_str("[")?;
    for (k, position) in positions.iter().enumerate() {
        if k > 0 {
            write!(f, ",{gap}")?;
        }
        position.map_or(Ok(()), |_| write(f, inner, depth + 1, cells, width))?;
        f.write_str(if position.is_none() { "..." } else { "" })?;
    }
    f.write_str("]")
}

impl<T: Element, const R: usize> Array<T, R> {
    /// The elements at the positions that are shown of these `axes`.
    fn cells(&self, axes: &Shown) -> Result<Vec<T>> {
        let mut places = vec![0];
        for (positions, len) in axes.iter().zip(self.shape()) {
            places =
                places.iter().flat_map(|outer| positions.iter().flatten().map(move |own| outer * len + own)).collect();
        }
        if places.len() == self.len() {
            return self.to_vec();
        }
        // A fault may lie among the elements that are left out.
        let whole = if runtime::can_fault(self.node())? { self.eval()? } else { self.clone() };
        whole.reshape(self.len()).gather(self.device().array(&places)?).to_vec()
    }
}

/// Computes the elements and prints them in rows, or prints the array's error. The precision applies to each float. Of more than
/// 1,000 elements it shows, and copies to the host, only the first and the last three along each axis; `{:#}` shows all.
///
/// ```
/// let x = foldwork::device::cpu().linspace(0.0, 15.0, 4).reshape([2, 2]);
/// assert_eq!(format!("{x:.1}"), "[[ 0.0,  5.0],\n [10.0, 15.0]]");
/// assert_eq!(x.device().range(5000).to_string(), "[   0,    1,    2, ..., 4997, 4998, 4999]");
/// ```
impl<T: Element + Debug, const R: usize> Display for Array<T, R> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return match self.to_vec() {
                Ok(_) if R == 1 => f.write_str("[]"),
                Ok(_) => write!(f, "[] of shape {:?}", self.shape()),
                Err(error) => write!(f, "error: {error}"),
            };
        }
        let axes = self.shape().map(|len| shown(len, self.len() > MOST_IN_FULL && !f.alternate()));
        match self.cells(&axes) {
            Ok(cells) => {
                let cells = Vec::from_iter(cells.iter().map(|cell| text(cell, f.precision())));
                let width = cells.iter().map(|cell| cell.chars().count()).chain(f.width()).max().unwrap_or(0);
                write(f, &axes, 0, &mut cells.into_iter(), width)
            }
            Err(error) => write!(f, "error: {error}"),
        }
    }
}
