//! Arrays of `ndarray`, in any memory order.

use foldwork::interop::ndarray::{download, upload};
use ndarray::{Array, ShapeBuilder, arr0, s};

use crate::support::each_device;

#[test]
fn each_index_keeps_its_element() {
    let cell = |(i, j, k): (usize, usize, usize)| (i as u8, (10 * j + k) as f32);
    let (by_rows, by_columns) = (Array::from_shape_fn((4, 5, 6), cell), Array::from_shape_fn((4, 5, 6).f(), cell));
    let row = by_rows.slice(s![1, 2, ..]);
    let views = [
        by_rows.view(),
        by_columns.view(),
        by_rows.view().permuted_axes([1, 0, 2]),
        by_rows.slice(s![..;-1, 1..;2, ..;-2]),
        by_columns.slice(s![.., 0..0, ..]),
        row.broadcast((2, 3, 6)).unwrap(),
    ];
    each_device(|dev| {
        for view in &views {
            let a = upload(dev, view)?;
            assert_eq!((&a.shape()[..], a.to_vec()?), (view.shape(), view.iter().copied().collect()));
            assert_eq!(download(&a)?, view);
        }
        assert_eq!(download(&upload(dev, &arr0(7))?)?, arr0(7));
        Ok(())
    });
}
