//! The tour of every GPU skeleton, also for the tools that check races and memory.

#[path = "../../examples/checks/mod.rs"]
mod checks;

use std::sync::Arc;

use checks::tour::{TOUR, Visit};
use foldwork::prelude::*;
use foldwork::{Result, device};
use foldwork_gpu::{Dialect, Emulator, Target};

use crate::support::{
    child, cramped, devices, each_way, emulated_and_built, faulty, imitation, is_child, on, ordinary, printed,
};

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

fn tour(dev: &Device, visits: &[(&str, Visit)], len: usize) -> Result<()> {
    let items = ordinary::<u64>(1, len);
    for (name, visit) in visits {
        let [found, wanted] = [dev, &device::cpu()].map(|dev| visit(&dev.array(&items)?).to_vec());
        assert!(found? == wanted?, "{name} differs");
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
    let watched = Target { watchdog: Some(foldwork_gpu::USUAL_WATCHDOG), ..cuda };
    on(&emulated(watched, 4), |dev| tour(dev, TOUR, 9001));
    // With one warp in a group, these have over 32² tiles, and so look back through three levels and across launches.
    let narrow = Target { max_threads: 32, max_groups: 700, ..cuda };
    on(&emulated(narrow, 3), |dev| tour(dev, &[TOUR[7], TOUR[10]], 600_001));
}

#[test]
fn the_check_of_devices_fails_only_one_that_breaks_its_promise() {
    let passes = |dev: Device| checks::report(&[device::cpu(), dev]).unwrap();
    assert!(passes(imitation(|description| description.has_f64 = false)));
    assert!(passes(faulty("so bits may differ")));
    assert!(!passes(faulty("with the same bits")));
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
