//! The workloads in which an element's result depends on those before it.

use foldwork::Result;
use foldwork::prelude::*;
use rayon::prelude::*;

use super::{Run, checked, checked_on_host, uniform};

/// Rayon has no scan, so a user totals chunks in one pass and scans each from its prefix in another.
fn par_scan<T: Copy + Send + Sync>(items: &[T], sums: &mut [T], identity: T, op: impl Fn(T, T) -> T + Sync) {
    const CHUNK: usize = 1 << 16;
    let totals: Vec<T> = items.par_chunks(CHUNK).map(|chunk| chunk.iter().copied().fold(identity, &op)).collect();
    let prefixes: Vec<T> =
        totals.iter().scan(identity, |sum, &total| Some(std::mem::replace(sum, op(*sum, total)))).collect();
    (items.par_chunks(CHUNK), sums.par_chunks_mut(CHUNK), prefixes).into_par_iter().for_each(
        |(items, sums, mut sum)| {
            for (&item, slot) in items.iter().zip(sums) {
                sum = op(sum, item);
                *slot = sum;
            }
        },
    );
}

fn check_scan(sums: &[f32], xs: &[f32], tolerance: f64) {
    assert_eq!(sums.len(), xs.len());
    xs.iter().zip(sums).fold(0.0, |exact, (&x, &sum)| {
        let exact = exact + f64::from(x);
        assert!((f64::from(sum) - exact).abs() <= tolerance * exact, "scan gave {sum}, not {exact}");
        exact
    });
}

pub fn scan(dev: &Device, n: usize) -> Result<Run> {
    let xs = uniform::<f32>(n, 1);
    let a = dev.array(&xs)?;
    checked(move || a.scan(0.0, add).eval(), |sums| sums.to_vec().map(|sums| check_scan(&sums, &xs, 1e-6)))
}

pub fn scan_rayon(n: usize) -> Run {
    // Small terms are lost when they are added one by one to a large f32.
    let work = |xs: &Vec<f32>, sums: &mut Vec<f32>| par_scan(xs, sums, 0.0, |a, b| a + b);
    checked_on_host(uniform(n, 1), vec![0.0; n], work, |xs, sums| check_scan(sums, xs, 1e-2))
}

/// The maps x → ax + b, as pairs (a, b).
fn affine_maps(n: usize) -> Vec<(f32, f32)> {
    uniform(n, 1).into_par_iter().zip(uniform(n, 2)).collect()
}

fn compose<R: Real>((a, b): (R, R), (c, d): (R, R)) -> (R, R) {
    (a * c, b * c + d)
}

fn check_affine(composed: &[(f32, f32)], maps: &[(f32, f32)]) {
    assert_eq!(composed.len(), maps.len());
    maps.iter().zip(composed).fold((1.0, 0.0), |before, (&map, &(a, b))| {
        let exact = compose(before, map);
        assert!((a - exact.0).abs() + (b - exact.1).abs() < 1e-5, "scan_affine gave {:?}, not {exact:?}", (a, b));
        exact
    });
}

pub fn scan_affine(dev: &Device, n: usize) -> Result<Run> {
    let maps = affine_maps(n);
    let a = dev.array(&maps)?;
    checked(move || a.scan((1.0, 0.0), compose).eval(), |all| all.to_vec().map(|all| check_affine(&all, &maps)))
}

pub fn scan_affine_rayon(n: usize) -> Run {
    let work = |maps: &Vec<_>, all: &mut Vec<_>| par_scan(maps, all, (1.0, 0.0), compose::<f32>);
    checked_on_host(affine_maps(n), vec![(0.0, 0.0); n], work, |maps, all| check_affine(all, maps))
}

fn check_filter(kept: &[f32], xs: &[f32]) {
    assert!(kept.iter().eq(xs.iter().filter(|&&x| x < 0.5)), "filter is wrong");
}

pub fn filter(dev: &Device, n: usize) -> Result<Run> {
    let xs = uniform::<f32>(n, 1);
    let a = dev.array(&xs)?;
    checked(move || a.filter(|x| x.lt(0.5)).eval(), |kept| kept.to_vec().map(|kept| check_filter(&kept, &xs)))
}

pub fn filter_rayon(n: usize) -> Run {
    let work = |xs: &Vec<f32>, kept: &mut Vec<f32>| {
        kept.clear();
        kept.par_extend(xs.par_iter().copied().filter(|&x| x < 0.5));
    };
    checked_on_host(uniform(n, 1), Vec::new(), work, |xs, kept| check_filter(kept, xs))
}

fn keys(n: usize) -> Vec<u32> {
    uniform::<f64>(n, 6).into_par_iter().map(|x| (x * 2f64.powi(32)) as u32).collect()
}

fn check_sort(sorted: &[u32], keys: &[u32]) {
    let digest = |keys: &[u32]| keys.par_iter().map(|&key| super::mix(key.into())).reduce(|| 0, u64::wrapping_add);
    assert!(sorted.is_sorted() && sorted.len() == keys.len() && digest(sorted) == digest(keys), "sort is wrong");
}

pub fn sort(dev: &Device, n: usize) -> Result<Run> {
    let keys = keys(n);
    let a = dev.array(&keys)?;
    checked(move || a.sort().eval(), |sorted| sorted.to_vec().map(|sorted| check_sort(&sorted, &keys)))
}

pub fn sort_rayon(n: usize) -> Run {
    let work = |keys: &Vec<u32>, sorted: &mut Vec<u32>| {
        keys.par_iter().copied().collect_into_vec(sorted);
        sorted.par_sort_unstable();
    };
    checked_on_host(keys(n), Vec::new(), work, |keys, sorted| check_sort(sorted, keys))
}
