//! Finding NVIDIA's libraries, and what becomes of their failures.

use std::ffi::c_int;

use foldwork::ErrorKind::{DeviceUnavailable, Driver};
use foldwork::device::{self, Filter};
use foldwork::prelude::*;

use super::{build, function_of};
use crate::support::{assert_fails, child, is_child, printed};

/// Each version has a file, so that none of the machine's own is found.
const USUAL: &[&str] = &[
    "libcuda.so.1",
    "libnvrtc.so.13",
    "libnvrtc.so.12",
    "libnvrtc.so",
    "libcublas.so.13",
    "libcublas.so.12",
    "libcublas.so",
];

/// Runs `test` in a child that finds the mock in these `files`, and returns what it printed.
fn mocked(test: &str, files: &[&str], variables: &[(&str, &str)]) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    let [library, stubs] = ["mock", "stubs"].map(|name| folder.path().join(name));
    std::fs::create_dir(&stubs).unwrap();
    build(include_str!("cuda.c"), &library, &["-ldl"])?;
    files.iter().for_each(|file| _ = std::fs::copy(&library, folder.path().join(file)).unwrap());
    let mut command = child(&format!("drivers::cuda::{test}"));
    command.env("LD_LIBRARY_PATH", std::env::join_paths([&stubs, folder.path()]).unwrap());
    command.envs([("FOLDWORK_TEST_CHILD", "1"), ("FOLDWORK_CACHE_MB", "0"), ("FOLDWORK_WATCHDOG_MS", "")]);
    command.envs(["OCL_ICD_VENDORS", "OCL_ICD_FILENAMES"].map(|name| (name, "/nonexistent/")));
    let report = printed(command.envs(variables.iter().copied()).output().unwrap());
    assert!(report.contains("1 passed"), "with {files:?} and {variables:?}:\n{report}");
    Some(report)
}

enum Count {
    Contexts,
    Retains,
    MostGroups,
    Groups,
    Products,
    Current,
    EarlyStarts,
}

fn count_in(library: &str, which: Count) -> c_int {
    // SAFETY: that is its type in `cuda.c`.
    unsafe { function_of::<extern "C" fn(c_int) -> c_int>(library, c"mock_count")(which as c_int) }
}

fn count(which: Count) -> c_int {
    count_in("libcuda.so.1", which)
}

#[test]
fn the_libraries_that_suit_are_found_or_else_the_remedy_is_named() {
    if is_child() {
        return match device::named("cuda") {
            Ok(dev) => println!("{}", dev.driver()),
            Err(error) => {
                assert_eq!((error.kind(), device::best().unwrap()), (DeviceUnavailable, device::cpu()));
                println!("{error}");
            }
        };
    }
    let [hidden, stub] =
        [&["stubs/libcuda.so"][..], &["stubs/libcuda.so", "stubs/libcuda.so.1"]].map(|own| [USUAL, own].concat());
    let cases: [(&[&str], &[_], &str); 13] = [
        (USUAL, &[], "NVRTC 13.1 for sm_90"),
        (&hidden, &[], "NVRTC 13.1 for sm_90"),
        (&stub, &[], "foldwork: CUDA is passed over: the libcuda.so.1 that was found is the toolkit's stub"),
        (USUAL, &[("MOCK_DRIVER", "12")], "NVRTC 12.1 for sm_90"),
        (USUAL, &[("MOCK_CARD", "61")], "NVRTC 12.1 for sm_61"),
        (USUAL, &[("MOCK_ANCIENT", "13")], "NVRTC 12.1 for sm_90"),
        (
            USUAL,
            &[("MOCK_CARD", "61"), ("MOCK_ANCIENT", "12")],
            "no longer supports sm_61; install the toolkit of CUDA 12",
        ),
        (USUAL, &[("MOCK_DRIVER", "12"), ("MOCK_ANCIENT", "12")], "`nvidia-cuda-nvrtc-cu12`"),
        (USUAL, &[("MOCK_DRIVER", "11")], "the driver is of CUDA 11; update it"),
        (USUAL, &[("MOCK_CARD", "35")], "use it through OpenCL"),
        (USUAL, &[("MOCK_START", "3")], "forked"),
        (USUAL, &[("MOCK_START", "802")], "fabricmanager"),
        (USUAL, &[("MOCK_START", "100")], "none of that kind was found"),
    ];
    for (files, variables, words) in cases {
        let test = "the_libraries_that_suit_are_found_or_else_the_remedy_is_named";
        let Some(report) = mocked(test, files, variables) else { return };
        assert!(report.contains(words), "with {variables:?}:\n{report}");
    }
}

#[test]
fn a_device_that_is_lost_says_so_and_is_chosen_no_more() {
    if !is_child() {
        for code in ["702", "700"] {
            mocked("a_device_that_is_lost_says_so_and_is_chosen_no_more", USUAL, &[("MOCK_CRASH", code)]);
        }
        return;
    }
    let dev = device::best().unwrap();
    let error = assert_fails(dev.range(9).map(|i| i * i).to_vec(), Driver, "restart the process");
    assert_eq!(error.to_string().contains("watchdog"), std::env::var("MOCK_CRASH").unwrap() == "702", "{error}");
    assert_fails(dev.array(&[0u8; 9999]), Driver, "restart the process");
    assert_fails(device::named("cuda"), DeviceUnavailable, "restart the process");
    assert_eq!([device::best().unwrap(), Filter::new().best().unwrap()], [device::cpu(), device::cpu()]);
    assert_eq!(device::all(), [device::cpu()]);
}

#[test]
fn only_a_gpu_that_is_used_keeps_a_context() {
    if !is_child() {
        mocked("only_a_gpu_that_is_used_keeps_a_context", USUAL, &[("MOCK_GPUS", "4"), ("MOCK_BUSY", "1")]);
        return;
    }
    assert_eq!(Filter::new().memory(2 << 30).best().unwrap().name(), "cuda:2");
    assert_eq!([count(Count::Contexts), count(Count::Retains)], [1, 1]);
    let all = device::all();
    assert_eq!(Vec::from_iter(all.iter().map(Device::name)), ["cpu", "cuda:0", "cuda:2", "cuda:3"]);
    assert_eq!([count(Count::Contexts), count(Count::Current)], [1, 3]);
    assert_fails(device::named("cuda:1"), DeviceUnavailable, "Another process has the GPU to itself");
    assert_eq!(all[3].array(&[1u8, 2]).unwrap().to_vec().unwrap(), [1, 2]);
    assert_eq!(count(Count::Contexts), 2);
}

#[test]
fn a_cublas_that_does_not_start_is_passed_over() {
    if !is_child() {
        for version in ["14", "13", "11"] {
            mocked("a_cublas_that_does_not_start_is_passed_over", USUAL, &[("MOCK_NO_BLAS", version)]);
        }
        return;
    }
    let a = device::named("cuda").unwrap().array(&[1f64; 64 * 64]).unwrap().reshape([64, 64]);
    fast_math(|| a.matmul(&a)).to_vec().unwrap();
    let by_library = ["libcublas.so.13", "libcublas.so.12"].map(|library| count_in(library, Count::Products));
    let wanted = match &std::env::var("MOCK_NO_BLAS").unwrap()[..] {
        "14" => ([1, 0], false),
        "13" => ([0, 1], false),
        _ => ([0, 0], true),
    };
    assert_eq!((by_library, count(Count::Groups) > 0), wanted);
}

#[test]
fn the_driver_or_the_environment_says_whether_there_is_a_watchdog() {
    if is_child() {
        let dev = device::named("cuda").unwrap();
        dev.range(1 << 16).map(|end| Seq::range(0, end).fold(0usize, |sum, k| sum ^ k)).to_vec().unwrap();
        return println!("cut: {}", count(Count::MostGroups) < count(Count::Groups));
    }
    for (has_one, limit, is_cut) in
        [("0", "", false), ("1", "", true), ("1", "0", false), ("0", "500", true), ("1", "soon", true)]
    {
        let variables = [("MOCK_WATCHDOG", has_one), ("FOLDWORK_WATCHDOG_MS", limit)];
        let Some(report) = mocked("the_driver_or_the_environment_says_whether_there_is_a_watchdog", USUAL, &variables)
        else {
            return;
        };
        assert!(report.contains(&format!("cut: {is_cut}")), "with {variables:?}:\n{report}");
        assert_eq!(report.contains("no whole number"), limit == "soon");
    }
}

#[test]
fn a_kernel_starts_early_only_if_its_code_waits() {
    if is_child() {
        device::named("cuda").unwrap().range(10).to_vec().unwrap();
        return println!("early: {}", count(Count::EarlyStarts));
    }
    for (card, early) in [("75", 0), ("90", 1)] {
        let Some(report) = mocked("a_kernel_starts_early_only_if_its_code_waits", USUAL, &[("MOCK_CARD", card)]) else {
            return;
        };
        assert!(report.contains(&format!("early: {early}")), "on sm_{card}:\n{report}");
    }
}
