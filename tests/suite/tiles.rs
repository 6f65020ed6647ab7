//! What a GPU reads across the rows or in tiles: folds of columns, transposes, and products of every shape.

use foldwork::prelude::*;
use foldwork::{ErrorKind, Result};

use crate::support::{
    assert_fails_here, assert_same, awkward, cuda_sources, each_quick_device, emulated, flat, hash, indices, ordinary,
    prefixes, traced_hash, tree_fold,
};

#[test]
fn a_fold_of_any_axis_keeps_the_grouping() {
    each_quick_device(|dev| {
        for shape in [[1, 32, 4], [1, 33, 5], [3, 129, 8], [2, 300, 3], [1, 1000, 70], [1, 8200, 2], [2, 9001, 4]] {
            let items = ordinary::<u64>(1, shape.iter().product());
            let line = |[i, _, k]: [usize; 3]| (0..shape[1]).map(|j| items[flat([i, j, k], shape)]).collect::<Vec<_>>();
            let lines: Vec<_> = indices([shape[0], 1, shape[2]]).map(line).collect();
            let wanted: Vec<u64> = lines.iter().map(|line| tree_fold(line, 1, hash)).collect();
            let a = dev.array(&items)?.reshape(shape);
            assert_same(&a.fold_axis(1, 1, traced_hash).to_vec()?, &wanted);
            assert_same(&a.permute([0, 2, 1]).fold_axis(2, 1, traced_hash).to_vec()?, &wanted);

            // Narrow elements go in vectors, and a map that is wanted too is stored on the way.
            let narrow = a.map(|x| x.cast::<u16>().cast::<f32>() * 0.1).eval()?.map(|x| x * x);
            let (sums, squares) = eval((narrow.fold_axis(1, 0.5, add), narrow))?;
            let square = |&x: &u64| (f32::from(x as u16) * 0.1) * (f32::from(x as u16) * 0.1);
            let sum = |line: &Vec<u64>| tree_fold(&line.iter().map(square).collect::<Vec<_>>(), 0.5, |a, b| a + b);
            assert_same(&sums.to_vec()?, &lines.iter().map(sum).collect::<Vec<_>>());
            assert_same(&squares.to_vec()?, &items.iter().map(square).collect::<Vec<_>>());
        }
        Ok(())
    });
}

#[test]
fn a_scan_of_rows_keeps_the_grouping() {
    each_quick_device(|dev| {
        for shape @ [_, width] in [[300, 8], [70, 33], [9, 256], [3, 1000], [2, 2048], [3, 4097], [7, 22_528]] {
            let items = ordinary::<u64>(1, shape.iter().product());
            let a = dev.array(&items)?.reshape(shape);
            let sums: Vec<Vec<u64>> = items.chunks(width).map(|row| prefixes(row, 1, hash)).collect();
            let part = |first: usize| Vec::from_iter(sums.iter().flat_map(|row| &row[first..][..width]).copied());
            assert_same(&a.scan_axis(1, 1, traced_hash).to_vec()?, &part(1));
            assert_same(&a.exclusive_scan_axis(1, 1, traced_hash).to_vec()?, &part(0));

            // This operator faults on a zero, and meets none unless it sees more than the row.
            let odd = a.map(|x| x.cast::<u32>() | 1).eval()?;
            let careful = assume_associative(|x: Val<u32>, y: Val<u32>| x * y * (y / y));
            let products = |row: &[u64]| {
                prefixes(&Vec::from_iter(row.iter().map(|&x| x as u32 | 1)), 3, u32::wrapping_mul).split_off(1)
            };
            let wanted = Vec::from_iter(items.chunks(width).flat_map(products).map(|x| !x));
            assert_same(&odd.scan_axis(1, 3, careful).map(|x| !x).to_vec()?, &wanted);
        }
        Ok(())
    });
    assert!(emulated().full([9, 1000], 1).scan_axis(1, 0, add).explain().unwrap().starts_with("1 kernel"));
}

#[test]
fn several_axes_fold_in_row_major_order() {
    each_quick_device(|dev| {
        let (shape, items) = ([5, 3, 9, 4], ordinary::<u64>(2, 540));
        let a = dev.array(&items)?.reshape(shape);
        for (axes, kept) in [([0, 1], [2, 3]), ([2, 0], [1, 3]), ([1, 3], [0, 2]), ([2, 3], [0, 1])] {
            let fold = |place: [usize; 2]| {
                let members = indices(shape).filter(|index| kept.map(|axis| index[axis]) == place);
                tree_fold(&members.map(|index| items[flat(index, shape)]).collect::<Vec<_>>(), 1, hash)
            };
            let found: Array<u64, 2> = a.fold_axes(axes, 1, traced_hash);
            assert_eq!(found.shape(), kept.map(|axis| shape[axis]));
            assert_same(&found.to_vec()?, &indices(found.shape()).map(fold).collect::<Vec<_>>());
        }
        assert_fails_here(a.fold_axes::<2, 2, _>([1, 1], 0, add).to_vec(), ErrorKind::InvalidArgument, "[1, 1]");
        assert_fails_here(a.fold_axes::<1, 2, _>([1], 0, add).to_vec(), ErrorKind::InvalidArgument, "leave 2 axes");
        Ok(())
    });
}

#[test]
fn a_permutation_fuses_with_its_neighbours() {
    each_quick_device(|dev| {
        for shape in [[1, 64, 128], [1, 65, 67], [1, 700, 3], [1, 17, 300], [3, 33, 40], [40, 5, 20]] {
            let items = ordinary::<(u8, u32)>(3, shape.iter().product());
            let a = dev.array(&items)?.reshape(shape);
            for order in [[0, 2, 1], [2, 1, 0], [2, 0, 1]] {
                let turned = order.map(|axis| shape[axis]);
                let found = zip(a.permute(order).reverse(1), a.reshape(turned)).map(|((x, y), (_, z))| (y - z, x));
                let element = |index @ [i, j, k]: [usize; 3]| {
                    let source = [0, 1, 2]
                        .map(|axis| [i, turned[1] - 1 - j, k][order.iter().position(|&own| own == axis).unwrap()]);
                    let (x, y) = items[flat(source, shape)];
                    (y.wrapping_sub(items[flat(index, turned)].1), x)
                };
                assert_same(&found.to_vec()?, &indices(turned).map(element).collect::<Vec<_>>());
            }
        }
        Ok(())
    });
}

#[test]
fn products_of_every_shape_read_views_where_they_lie() {
    let shapes = [
        [70, 8, 8, 8],
        [9, 3, 9, 5],
        [1, 200, 70, 1],
        [1, 2, 100, 130],
        [2, 90, 33, 8],
        [1, 40, 150, 36],
        [3, 2, 16500, 3],
        [1, 17, 16388, 16],
    ];
    each_quick_device(|dev| {
        for [batch, m, k, n] in shapes {
            let (left, right) = ([batch, m, k], [batch, k, n]);
            let [a, b] = [left, right].map(|shape| ordinary::<f32>(shape[1] as u64, shape.iter().product()));
            let cell = |[matrix, i, j]: [usize; 3]| {
                let term =
                    |sum, along| a[flat([matrix, i, along], left)].mul_add(b[flat([matrix, along, j], right)], sum);
                let block = if k > 1 << 14 { 1 << 11 } else { k };
                let totals: Vec<f32> =
                    (0..k).step_by(block).map(|start| (start..k.min(start + block)).fold(0.0, term)).collect();
                tree_fold(&totals, 0.0, |x, y| x + y)
            };
            let wanted: Vec<f32> = indices([batch, m, n]).map(cell).collect();
            let (a, b) = (dev.array(&a)?.reshape(left), dev.array(&b)?.reshape(right));
            assert_same(&a.matmul(&b).to_vec()?, &wanted);
            if m * k * n < 1 << 20 {
                let (a, b) = eval((a.permute([0, 2, 1]), b.permute([0, 2, 1])))?;
                assert_same(&a.permute([0, 2, 1]).matmul(b.permute([0, 2, 1])).to_vec()?, &wanted);
            }
        }
        Ok(())
    });
}

#[test]
fn a_gram_matrix_copies_nothing() -> Result<()> {
    let x = emulated().full([1 << 16, 16], 1f32).eval()?;
    let centred = || &x - (x.fold_axis(0, 0.0, add) / 65536.0).broadcast(x.shape());
    let gram = centred().transpose().matmul(centred()) * 0.5;
    let plan = gram.explain()?;
    let written = plan.lines().next().unwrap().split(' ').nth_back(1).unwrap();
    assert!(written.parse::<usize>().unwrap() < x.len() / 8, "{plan}");
    Ok(())
}

#[test]
fn tensor_cores_keep_the_order_of_an_exact_product() {
    for [batch, m, k, n] in [[1, 370, 37, 356], [36, 64, 48, 64], [1, 1540, 44, 1412]] {
        let (left, right) = ([batch, m, k], [batch, k, n]);
        let (mut a, b) = (ordinary::<f64>(1, batch * m * k), ordinary::<f64>(2, batch * k * n));
        a[..4 * k].copy_from_slice(&awkward(3, 4 * k));
        let cell = |[matrix, i, j]: [usize; 3]| {
            (0..k).fold(0.0, |sum, t| a[(matrix * m + i) * k + t].mul_add(b[(matrix * k + t) * n + j], sum))
        };
        let wanted: Vec<f64> = indices([batch, m, n]).map(cell).collect();
        each_quick_device(|dev| {
            // The last has enough results for the largest tiles, which would take an emulator long.
            if dev.name() == "emulator" && m > 1000 {
                return Ok(());
            }
            let (a, b) = (dev.array(&a)?.reshape(left), dev.array(&b)?.reshape(right));
            assert_same(&a.matmul(&b).to_vec()?, &wanted);
            if batch == 1 {
                let (a, b) = eval((a.permute([0, 2, 1]), b.permute([0, 2, 1])))?;
                assert_same(&a.permute([0, 2, 1]).matmul(b.permute([0, 2, 1])).to_vec()?, &wanted);
            }
            Ok(())
        });
    }
}

#[test]
fn an_exact_product_of_f64_uses_tensor_cores() {
    let uses_them = |step: fn(Val<f64>, Val<f64>, Val<f64>) -> Val<f64>| {
        let sources = cuda_sources(|dev| dev.full([370, 1], 1.0).contract(dev.full([1, 356], 1.0), 0.0, step).eval());
        sources.contains("mma.sync")
    };
    assert_eq!([uses_them(|sum, a, b| a.mul_add(b, sum)), uses_them(|sum, a, b| a * b + sum)], [true, false]);
}
