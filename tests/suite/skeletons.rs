//! A short tour of every GPU skeleton, for the tools that check races and memory. Each gets full tiles and a ragged
//! one.

use std::sync::Arc;

use foldwork::list::Scratch;
use foldwork::prelude::*;
use foldwork::{Result, device};
use foldwork_gpu::{Dialect, Emulator, Target};

use crate::support::{
    child, cramped, devices, each_way, emulated_and_built, is_child, on, ordinary, printed, traced_hash,
};

type Visit = fn(&Array<u64>) -> Array<u64>;

fn flat<const R: usize>(a: Array<u64, R>) -> Array<u64> {
    a.reshape(a.len())
}

fn grid<const R: usize>(a: &Array<u64>, shape: [usize; R]) -> Array<u64, R> {
    a.slice(..shape.iter().product::<usize>()).store().unwrap().reshape(shape)
}

fn bins(a: &Array<u64>, count: usize) -> Array<u64> {
    a.map(|x| (x % count as u64).cast::<usize>()).bincount(count).map(Val::cast::<u64>)
}

/// Each element less the fold of its row.
fn less_rows(a: Array<u64, 2>) -> Array<u64> {
    flat(&a - a.fold_axis(1, 1, traced_hash).reshape([a.shape()[0], 1]).broadcast(a.shape()))
}

const TOUR: &[Visit] = &[
    |a| a.map(|x| x * 3),
    |a| a.map(|x| x.cast::<u8>()).store().unwrap().map(|x| a.at(x.cast::<usize>()) / (x | 1).cast::<u64>()),
    |a| flat(a.fold(1, traced_hash)),
    |a| grid(a, [301, 7]).fold_axis(1, 1, traced_hash),
    |a| grid(a, [9, 300]).fold_axis(1, 1, traced_hash),
    |a| grid(a, [2, 4400]).fold_axis(1, 1, traced_hash),
    |a| grid(a, [40, 70]).fold_axis(0, 1, traced_hash),
    |a| a.scan(1, traced_hash),
    |a| a.map(|x| x.cast::<u32>()).exclusive_scan(1, add).map(Val::cast::<u64>),
    |a| a.fold_segments(a.device().array(&[0, 3, 3, 900, 2500]).unwrap(), 1, traced_hash),
    |a| a.filter(|x| (x % 3).ne(0)),
    |a| bins(a, 50),
    |a| bins(a, 9001),
    |a| a.sort_by_key(|x| x.cast::<u8>()),
    |a| grid(a, [100]).sort_by(|x, y| x.lt(y)),
    |a| a.sliding_map(Boundary::Periodic, |[l, c, r]| l * 3 + c - r),
    |a| {
        flat(
            grid(a, [37, 68])
                .sliding_map(Boundary::Mirror, |[[nw, n, _], [w, _, e], [_, s, _]]| nw + n * 3 + w - e - s),
        )
    },
    |a| flat(grid(a, [5, 9, 13]).sliding_map(Boundary::Valid, |[[[x, _, _]], _, [[_, _, y]]]| x - y)),
    |a| flat(grid(a, [33, 21]).matmul(grid(a, [21, 70]))),
    |a| flat(grid(a, [36, 20]).matmul(grid(a, [20, 68]))),
    |a| a.chunks::<1>().map(|[x]| [x, x + 1, x + 2, x + 3, x + 4, x + 5, x + 6, x + 7]).flatten(),
    |a| {
        let spread =
            grid(a, [40 * 3 * 11]).chunks::<5>().map(|[v, w, x, y, z]| [v + w, w + x, x + y, y + z, z]).flatten();
        flat(spread.reshape([88, 15]).chunks_axis::<8>(0).map(|parts| parts.map(|x| x - parts[7])).flatten_axis(0))
    },
    |a| {
        let shared = grid(a, [530]);
        grid(a, [260]).map(|x| shared.seq().fold(x, |sum, y| sum * 3 + y))
    },
    |a| a.chunks::<1>().map(|[x]| [x, x + 1, x + 2]).flatten(),
    |a| {
        let bytes = grid(a, [67, 131]).map(Val::cast::<u8>).store().unwrap();
        let (inner, first_column) = (bytes.slice((1.., 2..)), bytes.slice((1.., ..1)).broadcast([66, 129]));
        flat(zip3(&inner, inner.reverse(1), first_column).map(|(x, y, z)| (x * 3 + y - z).cast::<u64>()))
    },
    |a| grid(a, [70, 64]).slice((.., 4..)).reverse(1).fold_axis(1, 1, traced_hash),
    |a| {
        let marked =
            |x: Val<u64>, len: usize| Scratch::<Val<u64>>::filled(len, x).with((x % 7).cast(), 1).at((x % 5).cast());
        grid(a, [200]).map(|x| marked(x, 9)).store().unwrap().map(|x| marked(x, 150))
    },
    |a| bins(&a.map(|x| (x % 5000) >> (x >> 60)), 5000),
    |a| less_rows(grid(a, [300, 3])),
    |a| less_rows(grid(a, [21, 44])),
    |a| less_rows(grid(a, [3, 777])),
    |a| grid(a, [300, 28]).fold_axis(0, 1, traced_hash),
    |a| grid(a, [70, 90]).transpose().fold_axis(1, 1, traced_hash),
    |a| flat(grid(a, [70, 90]).transpose() - grid(a, [90, 70])),
    |a| flat(grid(a, [50, 4, 8]).matmul(grid(a, [50, 8, 3]))),
    |a| flat(grid(a, [70, 40]).transpose().matmul(grid(a, [20, 70]).transpose())),
    |a| flat(grid(a, [9, 100]).map(Val::cast::<u16>).sort_axis(1).map(Val::cast::<u64>)),
    |a| {
        let weighted = |sum: Val<u64>, (weight, &cell): (u64, &Val<u64>)| sum * 3 + cell * weight;
        flat(
            grid(a, [13, 22])
                .sliding_map_slice(Boundary::Mirror, [9, 9], |_, cells| (2..).zip(cells).fold(lit(0), weighted)),
        )
    },
    |a| {
        let mixed = |parts: [Val<u64>; 4]| parts.map(|x| x * 3 + parts[0] - parts[3]);
        let pass = |a: Array<u64>, stride| {
            flat(a.reshape([a.len() / stride, stride]).chunks_axis(0).map(mixed).flatten_axis(0))
        };
        [1, 4, 16].into_iter().fold(grid(a, [64 * 7]), pass)
    },
    |a| {
        let rows = grid(a, [70, 21]);
        let running = |row| {
            let rows = rows.clone();
            Seq::range(0, 21).scan(1u64, move |sum: Val<u64>, k: Val<usize>| sum * 3 + rows.at([row, 20 - k]))
        };
        flat(a.device().range(70).collect_streams(23, running).items)
    },
    |a| {
        let costly = |x: Val<u64>| (0..60).fold(x, |x, k| (x ^ (x >> lit(k % 7 + 1))) * lit(2 * k + 3));
        grid(a, [300]).map(|x| unfold(x, |x: Val<u64>| maybe((x % 9).ne(0), || (x, costly(x)))).fold(x, traced_hash))
    },
    |a| a.fold_segments(a.device().array(&[0, 3, 3, 900, 935, 2500]).unwrap(), 1, add),
    |a| flat(grid(a, [90, 27]).scan_axis(1, 1, traced_hash)),
    |a| flat(grid(a, [2, 4400]).exclusive_scan_axis(1, 1, traced_hash)),
    |a| {
        let edges = [Boundary::Mirror, Boundary::Periodic];
        flat(evolve(5, grid(a, [70, 100]), |_, u| {
            u.sliding_map(edges, |[[n, _, _], [_, c, e], [_, s, _]]| n * 3 + c + (e ^ s))
        }))
    },
    |a| {
        let step = |number: &Array<usize, 0>, u: Array<u64>| {
            let total = u.fold(1, traced_hash);
            (zip(u.reverse(0), &u).map(|(x, y)| x * 3 + y + total.val()), number.eq(4))
        };
        evolve_until(9, grid(a, [100]), step).0
    },
    |a| {
        let step = |u: Array<u64, 3>| {
            u.sliding_map(Boundary::Clamp, |[[[b, _, _]], [[w, c, _]], [[_, t, _]]]| b * 3 + w + (c ^ t))
        };
        flat(evolve(4, grid(a, [20, 5, 12]), |_, u| step(u)))
    },
];

/// The entries that OpenCL has. CUDA's scan and filter have one each.
const ENTRIES: [&str; 29] = [
    "march",
    "take_steps",
    "stay_on_chip",
    "scan_rows",
    "relay",
    "keep_rows",
    "map_tiles",
    "slide_windows",
    "sort_rows",
    "map_elements",
    "map_windows",
    "map_shared_loops",
    "write_rows",
    "hand_over",
    "fold_elements",
    "fold_totals",
    "scan_elements",
    "scan_totals",
    "total_elements",
    "total_totals",
    "count_kept",
    "filter_elements",
    "clear_bins",
    "tally_shared",
    "tally_global",
    "count_digits",
    "scan_counts",
    "distribute",
    "contract",
];

fn tour(dev: &Device, visits: &[Visit], len: usize) -> Result<()> {
    let items = ordinary::<u64>(1, len);
    for (number, visit) in visits.iter().enumerate() {
        let [found, wanted] = [dev, &device::cpu()].map(|dev| visit(&dev.array(&items)?).to_vec());
        assert!(found? == wanted?, "visit {number} differs");
    }
    Ok(())
}

#[test]
fn every_skeleton_gives_the_bits_of_the_cpu() {
    // Without a GPU, the other tests and Oclgrind see to this.
    for dev in devices().iter().filter(|dev| dev.is_gpu()) {
        on(dev, |dev| [9001, 600_001].into_iter().try_for_each(|len| tour(dev, TOUR, len)));
    }
}

/// This is where a machine without a GPU runs the look back, the shuffles and the wide product that only CUDA takes.
#[test]
fn every_skeleton_gives_the_bits_of_the_cpu_on_an_emulated_gpu() {
    let emulated = |target, seed| Device::new(Arc::new(Emulator::new(target, seed)));
    let cuda = foldwork_cuda::TARGET;
    on(&emulated_and_built(1), |dev| tour(dev, TOUR, 9001));
    on(&emulated(Target { dialect: Dialect::OpenCl, ..cuda }, 2), |dev| tour(dev, TOUR, 9001));
    // With one warp in a group, these have over 32² tiles, and so look back through three levels and across launches.
    let narrow = Target { max_threads: 32, max_groups: 700, ..cuda };
    on(&emulated(narrow, 3), |dev| tour(dev, &[TOUR[7], TOUR[10]], 600_001));
}

#[test]
#[cfg(target_os = "linux")]
fn every_skeleton_is_clean_under_oclgrind() {
    const OCLGRIND: &str = "/usr/lib/oclgrind/liboclgrind-rt-icd.so";
    if is_child() {
        let dev = device::named("opencl").unwrap();
        assert!(dev.to_string().contains("Oclgrind"));
        on(&dev, |dev| tour(dev, TOUR, 9001));
        each_way(&dev).iter().for_each(|dev| on(dev, |dev| tour(dev, &TOUR[TOUR.len() - 1..], 9001)));
        // Small groups reach the later stages of folds and scans.
        return on(&cramped().unwrap(), |dev| tour(dev, &[TOUR[2], TOUR[7]], 9001));
    }
    if !std::path::Path::new(OCLGRIND).exists() {
        assert!(
            !std::env::var("FOLDWORK_TEST_REQUIRE").unwrap_or_default().contains("oclgrind"),
            "{OCLGRIND} is missing"
        );
        return println!("skipped: there is no {OCLGRIND}");
    }
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("log");
    std::fs::write(folder.path().join("oclgrind.icd"), OCLGRIND).unwrap();
    let mut test = child("skeletons::every_skeleton_is_clean_under_oclgrind");
    test.env("OCL_ICD_VENDORS", folder.path()).env("OCLGRIND_LOG", &log).env("FOLDWORK_CACHE_MB", "0");
    test.envs(
        ["FOLDWORK_TEST_CHILD", "FOLDWORK_SHOW_KERNELS", "OCLGRIND_DATA_RACES", "OCLGRIND_CHECK_API"]
            .map(|name| (name, "1")),
    );
    // Its queues are not safe for the threads that share a large copy.
    test.env("RAYON_NUM_THREADS", "1");
    // Its optimiser makes instructions that its simulator lacks.
    let report = printed(test.env("OCLGRIND_BUILD_OPTIONS", "-cl-opt-disable").output().unwrap());
    // It reports success whatever it finds.
    assert_eq!(std::fs::read_to_string(log).unwrap().chars().take(5000).collect::<String>(), "");
    assert!(report.contains("1 passed"), "{}", &report[report.len().saturating_sub(3000)..]);
    assert_eq!(ENTRIES.iter().find(|entry| !report.contains(&format!(" {entry}("))), None);
}
