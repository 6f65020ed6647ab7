//! The one grouping of folds and scans, as plain sequential Rust.

/// What [`Array::fold`](crate::Array::fold) gives.
pub fn fold<T: Copy>(mut items: &[T], init: T, op: impl Fn(T, T) -> T) -> T {
    fn perfect<T: Copy>(items: &[T], op: &impl Fn(T, T) -> T) -> T {
        let (left, right) = items.split_at(items.len() / 2);
        if left.is_empty() { right[0] } else { op(perfect(left, op), perfect(right, op)) }
    }
    let mut total = init;
    while let Some(power) = items.len().checked_ilog2() {
        let (block, rest) = items.split_at(1 << power);
        (total, items) = (op(total, perfect(block, &op)), rest);
    }
    total
}

/// The [`fold`] of the first 0, 1, ... and all of `items`. A scan lacks the first of these, and an exclusive scan the
/// last.
pub fn prefixes<T: Copy>(items: &[T], init: T, op: impl Fn(T, T) -> T) -> Vec<T> {
    // The aligned blocks so far: the length and the total of each, and the fold up to its end.
    let (mut blocks, mut sums) = (Vec::<(usize, T, T)>::new(), vec![init]);
    for &item in items {
        let (mut len, mut total) = (1, item);
        while let Some((_, left, _)) = blocks.pop_if(|block| block.0 == len) {
            (len, total) = (2 * len, op(left, total));
        }
        sums.push(op(blocks.last().map_or(init, |block| block.2), total));
        blocks.push((len, total, sums[sums.len() - 1]));
    }
    sums
}
