//! The CPU's own skeletons, at the sizes where they take over and with any number of threads.

use foldwork::fft::fft;
use foldwork::list::{self, Scratch};
use foldwork::prelude::*;
use foldwork::{ErrorKind, Result};

use crate::support::{assert_fails, assert_same, flat, indices, on, ordinary, passes, tree_fold};

/// Runs `test` in each instruction set, each with another number of threads.
fn each_cpu(test: impl Fn(&Device) -> Result<()> + Sync) {
    let devices = Vec::from_iter(foldwork_cpu::Cpu::variants().map(|cpu| Device::new(std::sync::Arc::new(cpu))));
    for (threads, dev) in [1, 2, 7].into_iter().zip(devices.iter().cycle()) {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| on(dev, &test));
    }
}

#[test]
fn any_number_of_lanes_has_the_bits_of_a_full_block() {
    each_cpu(|dev| {
        let table = dev.array(&ordinary::<f32>(1, 50))?;
        let run = |count: usize| {
            fast_math(|| {
                dev.range(count).map(|i| {
                    let start = (lit(1f32), Scratch::<Val<f32>>::filled(9, 0.5f32));
                    let (x, cells) =
                        list::fold(&Seq::range(0, (i * 37) % 23 + 1), &start, |(x, cells), k: Val<usize>| {
                            let x = (table.at_or(i + 3 * k, 2.0) + cells.at((i + k) % 9)).sin() / (x * x + 1.0).sqrt();
                            (x, cells.with(k % 9, x))
                        });
                    x + cells.at(i % 9)
                })
            })
            .to_vec()
        };
        let full = run(1024)?;
        for count in (1..=34).chain([513, 520, 529]) {
            assert_same(&run(count)?, &full[..count]);
        }
        Ok(())
    });
}

#[test]
fn only_a_lane_that_counts_can_fault() {
    each_cpu(|dev| {
        let table = dev.range(10).eval()?;
        let sums = |count| {
            dev.range(count).map(|i| Seq::range(0, i + 7).fold(0, |sum: Val<usize>, k: Val<usize>| sum + table.at(k)))
        };
        assert_eq!(sums(4).to_vec()?, [21, 28, 36, 45]);
        for sums in [sums(5), sums(5).slice(4..), sums(12)] {
            assert_fails(sums.to_vec(), ErrorKind::IndexOutOfBounds, "10");
        }
        Ok(())
    });
}

#[test]
fn lines_side_by_side_keep_the_grouping() {
    // The sum shows the grouping, and the last item the order.
    fn op<R: Real>((sum, _): (R, R), (term, last): (R, R)) -> (R, R) {
        (sum + term, last)
    }
    for shape @ [groups, len, inner] in [[1, 5001, 3], [3, 1111, 17], [2, 77, 600], [1, 33, 1025], [1, 70_001, 2]] {
        let items = ordinary::<(f32, f32)>(3, groups * len * inner);
        let line = |[group, j]: [usize; 2]| Vec::from_iter((0..len).map(|k| items[flat([group, k, j], shape)]));
        let want = Vec::from_iter(indices([groups, inner]).map(|at| tree_fold(&line(at), (1.0, 0.0), op)));
        each_cpu(|dev| {
            let stored = dev.array(&items)?.reshape(shape);
            for a in [stored.clone(), stored.reverse(1).eval()?.reverse(1)] {
                let folded: Array<(f32, f32), 2> = a.fold_axis(1, (1.0, 0.0), op);
                assert_eq!(passes(dev, || folded.eval())?, 1);
                assert_same(&folded.to_vec()?, &want);
            }
            Ok(())
        });
    }
}

#[test]
fn permutations_go_in_bands() {
    for shape in [[1, 300, 261], [3, 130, 37], [5, 33, 515], [129, 2, 70], [1, 40, 3001]] {
        for order in [[0, 2, 1], [2, 1, 0], [2, 0, 1], [1, 2, 0]] {
            let source =
                |at: [usize; 3]| flat([0, 1, 2].map(|axis| at[order.iter().position(|&k| k == axis).unwrap()]), shape);
            let want =
                Vec::from_iter(indices(order.map(|axis| shape[axis])).zip(0..).map(|(at, k)| (source(at) as u32, k)));
            each_cpu(|dev| {
                let numbers = dev.range(shape.iter().product()).cast::<u32>().eval()?;
                let permuted = numbers.reshape(shape).permute(order);
                assert_eq!(zip(&permuted, numbers.reshape(permuted.shape())).to_vec()?, want, "{shape:?} {order:?}");
                Ok(())
            });
        }
    }
}

#[test]
fn small_products_sum_in_order() {
    for [batch, m, k, n] in
        [[900, 3, 3, 3], [70, 8, 8, 8], [1, 5003, 7, 1], [3, 700, 5, 13], [11, 2, 40, 100], [9, 1, 1, 9]]
    {
        let (a, b) = (ordinary::<f32>(4, batch * m * k), ordinary::<f32>(5, batch * k * n));
        let cell = |[z, i, j]: [usize; 3]| {
            (0..k).fold(0.0, |sum, q| a[(z * m + i) * k + q].mul_add(b[(z * k + q) * n + j], sum))
        };
        let want = Vec::from_iter(indices([batch, m, n]).map(cell));
        each_cpu(|dev| {
            let (a, b) = (dev.array(&a)?.reshape([batch, m, k]), dev.array(&b)?.reshape([batch, k, n]));
            let turned = |x: &Array<f32, 3>| x.permute([0, 2, 1]).eval().map(|x| x.permute([0, 2, 1]));
            assert_same(&a.matmul(&b).to_vec()?, &want);
            assert_same(&turned(&a)?.matmul(turned(&b)?).to_vec()?, &want);
            Ok(())
        });
    }
}

#[test]
fn narrow_windows_see_their_own_cells() {
    for shape @ [rows, width] in [[700, 5], [300, 64], [3, 129], [150, 131]] {
        let cells = ordinary::<u32>(6, rows * width);
        let at = |y: usize, x: usize| cells[y % rows * width + x % width];
        let mixed = |[y, x]: [usize; 2]| at(y, x + 1).wrapping_mul(3) ^ at(y + 1, x).wrapping_add(at(y + 2, x + 2));
        let periodic = Vec::from_iter(indices(shape).map(|[y, x]| mixed([y + rows - 1, x + width - 1])));
        let valid = Vec::from_iter(indices([rows - 2, width - 2]).map(mixed));
        each_cpu(|dev| {
            let (grid, one) = (dev.array(&cells)?.reshape(shape), dev.array(&[3u32; 2])?);
            for (boundary, want) in [(Boundary::Periodic, &periodic), (Boundary::Valid, &valid)] {
                assert_eq!(
                    &grid.sliding_map(boundary, |[[_, n, _], [w, _, _], [_, _, se]]| (n * 3) ^ (w + se)).to_vec()?,
                    want
                );
                // A closure that can fault never sees cells from across the end of a row.
                let checked = grid.sliding_map(boundary, |[[_, n, _], [w, c, _], [_, _, se]]| {
                    (n * one.at((c & 1).cast::<usize>())) ^ (w + se)
                });
                assert_eq!(&checked.to_vec()?, want);
            }
            Ok(())
        });
    }
}

#[test]
fn rows_and_short_transforms_take_one_pass() {
    for shape @ [rows, width] in [[301, 1000], [2000, 96], [7, 4096]] {
        let cells = ordinary::<f32>(7, rows * width);
        let centred = |row: &[f32]| {
            let top = tree_fold(row, f32::MIN, f32::max);
            let total = tree_fold(&Vec::from_iter(row.iter().map(|x| x - top)), 0.0, |a, b| a + b);
            Vec::from_iter(row.iter().map(|x| (x - top) / total))
        };
        let want = Vec::from_iter(cells.chunks(width).flat_map(centred));
        let signal = |dev: &Device| dev.array(&cells).map(|x| x.reshape(shape).map(|x| ComplexVal::new(x, 1.0 - x)));
        // This device runs each pass alone.
        let spectra = fft(&signal(&crate::support::imitation(|_| {})).unwrap(), 1..).to_vec().unwrap();
        each_cpu(|dev| {
            let (x, each) = (dev.array(&cells)?.reshape(shape), |a: Array<f32>| a.reshape([rows, 1]).broadcast(shape));
            let below = || &x - each(x.fold_axis(1, f32::MIN, max));
            let (scaled, found) = (below() / each(below().fold_axis(1, 0.0, add)), fft(&signal(dev)?.eval()?, 1..));
            assert_eq!([passes(dev, || scaled.eval())?, passes(dev, || found.eval())?], [1, 1]);
            assert_same(&scaled.to_vec()?, &want);
            assert_same(&found.to_vec()?, &spectra);
            Ok(())
        });
    }
}

#[test]
fn sums_that_share_an_instruction_keep_their_bits_and_the_signs_of_their_zeros() {
    fn butterfly<R: Real>([a, b, c]: [R; 3]) -> [R; 7] {
        [b - a, a + b, -c + a, a - -c, b + -b, c - c, a.mul_add(b, -(c * a))]
    }
    let numbers = [0.0, -0.0, 1.0, -1.0, 0.1, f64::INFINITY, f64::MIN_POSITIVE / 4.0];
    let triples = Vec::from_iter(indices([numbers.len(); 3]).map(|picks| picks.map(|k| numbers[k])));
    let want = Vec::from_iter(triples.iter().copied().map(butterfly));
    each_cpu(|dev| {
        // A few lanes with a loop take a narrow tape.
        for len in [1, 8, triples.len()] {
            let x = dev.array(&triples[triples.len() - len..])?;
            let looped = x.map(|x| Seq::range(0, val(1usize)).fold([0.0; 7], |_, _| butterfly(x)));
            assert_same(&x.map(butterfly::<Val<f64>>).to_vec()?, &want[want.len() - len..]);
            assert_same(&looped.to_vec()?, &want[want.len() - len..]);
        }
        Ok(())
    });
}
