//! Matrices from the crate `sprs`, and from Matrix Market files through it.

use std::io::Cursor;
use std::path::Path;

use foldwork::{Error, Result};
use sprs::io::{IoError, read_matrix_market_from_bufread as read};
use sprs::num_kinds::Pattern;
use sprs::{CsMatViewI, SpIndex, TriMat};

use super::Csr;

type Triplets = Vec<(usize, usize, f64)>;

fn triplets<N>(matrix: TriMat<N>, value: impl Fn(&N) -> f64) -> Triplets {
    matrix.triplet_iter().map(|(entry, (row, column))| (row, column, value(entry))).collect()
}

/// The shape and the entries that `text` gives, or what is wrong with it.
///
/// `sprs` hangs on a file that ends early, panics on an entry outside the shape and passes over spare entries. So the
/// shape and the count are checked here, and it gets the lines that matter, under a shape that holds any entry.
fn parse(text: &str) -> Result<([usize; 2], Triplets), String> {
    let mut lines =
        (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim)).filter(|line| !line.1.is_empty());
    let header = lines.next().unwrap_or_default().1.to_lowercase();
    let header: Vec<&str> = header.split_whitespace().collect();
    let ["%%matrixmarket", "matrix", "coordinate", field @ ("real" | "integer" | "pattern"), symmetry] = header[..]
    else {
        return Err("it must start with `%%MatrixMarket matrix coordinate`, then `real`, `integer` or `pattern`, and a symmetry".into());
    };
    if !["general", "symmetric", "skew-symmetric"].contains(&symmetry) {
        return Err(format!("its symmetry is `{symmetry}`, not `general`, `symmetric` or `skew-symmetric`"));
    }
    let lines: Vec<(usize, &str)> = lines.filter(|line| !line.1.starts_with('%')).collect();
    let (&(number, sizes), entries) = lines.split_first().ok_or("it ends before the line that gives its size")?;
    let Ok(&[rows, columns, count]) =
        sizes.split_whitespace().map(str::parse).collect::<Result<Vec<usize>, _>>().as_deref()
    else {
        return Err(format!("line {number} is `{sizes}`, not the numbers of rows, columns and entries"));
    };
    if (symmetry != "general" && rows != columns) || (field, symmetry) == ("pattern", "skew-symmetric") {
        return Err(format!("a {field} matrix of {rows} rows and {columns} columns cannot be {symmetry}"));
    } else if count != entries.len() {
        return Err(format!("line {number} promises {count} entries, but there are {}", entries.len()));
    }

    let mut tidy = format!("{}\n{1} {1} {count}\n", header.join(" ").replace("integer", "real"), usize::MAX);
    let start = tidy.len();
    tidy.extend(entries.iter().flat_map(|entry| [entry.1, "\n"]));
    let mut cursor = Cursor::new(&tidy);
    let parsed: Result<Triplets, IoError> = match field {
        "pattern" => read(&mut cursor).map(|matrix| triplets(matrix, |_: &Pattern| 1.0)),
        _ => read(&mut cursor).map(|matrix| triplets(matrix, |&value: &f64| value)),
    };
    let triplets = parsed.map_err(|error| {
        let done = tidy.get(start..cursor.position() as usize).unwrap_or_default().lines().count();
        entries[..done].last().map_or(error.to_string(), |(number, line)| {
            format!("line {number} is `{line}`, which is no entry of a {symmetry} {field} matrix, counting from 1")
        })
    })?;
    if let Some((row, column, _)) = triplets.iter().find(|entry| entry.0 >= rows || entry.1 >= columns) {
        return Err(format!(
            "row {}, column {} lies outside its {rows} rows and {columns} columns",
            row + 1,
            column + 1
        ));
    }
    if let Some((row, column, value)) = triplets.iter().find(|entry| !entry.2.is_finite()) {
        return Err(format!("row {}, column {} is {value}, but it must be finite", row + 1, column + 1));
    }
    // Each entry off the diagonal is followed by its mirror image.
    let mut sides = triplets.iter().filter(|entry| entry.0 != entry.1).step_by(2).map(|entry| entry.0 < entry.1);
    if symmetry != "general" && sides.next().is_some_and(|first| sides.any(|side| side != first)) {
        return Err(format!("it is {symmetry}, but has entries in both halves; keep one half, or call it `general`"));
    }
    Ok(([rows, columns], triplets))
}

impl Csr {
    /// A matrix of `sprs`, in compressed rows or columns. It needs the feature `sprs`.
    #[track_caller]
    pub fn from_sprs<V: Into<f64> + Copy, I: SpIndex, P: SpIndex>(matrix: CsMatViewI<V, I, P>) -> Result<Self> {
        let triplets = matrix.iter().map(|(&value, (row, column))| (row.index(), column.index(), value));
        Self::from_triplets([matrix.rows(), matrix.cols()], triplets)
    }

    /// Reads a Matrix Market file of real or integer coordinates, or of a pattern, whose entries are then 1. A symmetric
    /// file gets its other half. It needs the feature `sprs`.
    #[track_caller]
    pub fn read_matrix_market(path: impl AsRef<Path>) -> Result<Self> {
        let bytes = std::fs::read(&path).map_err(|error| error.to_string());
        match bytes.and_then(|bytes| parse(&String::from_utf8_lossy(&bytes))) {
            Ok((shape, triplets)) => Self::from_triplets(shape, triplets),
            Err(cause) => {
                Err(Error::invalid_argument(format!("cannot read the matrix in {}: {cause}", path.as_ref().display())))
            }
        }
    }
}
