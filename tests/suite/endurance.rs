//! Many calls from many threads, some of which fail or panic.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use foldwork::ErrorKind::*;
use foldwork::prelude::*;
use foldwork::{DeviceKind, Result};

use crate::support::{assert_fails, child, devices, is_child, printed};

const THREADS: u32 = 8;
const ROUNDS: u32 = 10;

/// One call of a kind that `k` picks. Only the thread that asks for an error or a panic may get it.
fn call(shared: &Array<u32>, k: u32) -> Result<()> {
    let (dev, n) = (shared.device(), 1 + k % 97);
    let own = || dev.array(&(0..n).collect::<Vec<_>>());
    match k % 11 {
        0 => assert_eq!((own()? + k).fold(0, max).get()?, n - 1 + k),
        1 => assert_eq!(own()?.scan(k, add).to_vec()?[n as usize - 1], k + n * (n - 1) / 2),
        2 => assert_eq!(own()?.map(|i| shared.at(i.cast::<usize>())).fold(0, add).get()?, n * (n - 1)),
        3 => _ = assert_fails((k / own()?).to_vec(), DivisionByZero, "zero"),
        4 => assert_eq!((k / (own()? + 1)).store()?.to_vec()?[0], k),
        5 => {
            // This leaves the panic hook out, which would print.
            let panics = |_| shared.seq().fold(0u32, |_, _| -> Val<u32> { resume_unwind(Box::new(k)) });
            let payload = catch_unwind(AssertUnwindSafe(|| own().map(|own| drop(own.map(panics))))).unwrap_err();
            assert_eq!(payload.downcast_ref(), Some(&k));
        }
        6 => assert_eq!(own()?.filter(|x| (x % 2).eq(0)).len() as u32, n.div_ceil(2)),
        7 => assert_eq!(own()?.sliding_map(Boundary::Periodic, |[l, _, r]| l + r).to_vec()?[0], n - 1 + 1 % n),
        8 => drop(shared.map(|x| shared.at(x.cast::<usize>())).store()?),
        9 => assert_eq!(own()?.with_slice(..1, dev.full(1, k)).to_vec()?[0], k),
        _ if k.is_multiple_of(64) => {
            assert!(dev.array(&vec![k; 50_000 + n as usize])?.to_vec()?.into_iter().all(|x| x == k))
        }
        _ => _ = assert_fails(zip(own()?, shared).to_vec(), ShapeMismatch, &format!("[{n}]")),
    }
    Ok(())
}

fn resident_bytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    1024 * line.trim_end_matches("kB").trim().parse::<u64>().unwrap()
}

#[test]
#[cfg(target_os = "linux")]
fn a_hundred_thousand_calls_from_eight_threads_keep_memory_flat() {
    // Other tests would show in the host's memory.
    if !is_child() {
        let mut test = child("endurance::a_hundred_thousand_calls_from_eight_threads_keep_memory_flat");
        let report = printed(test.env("FOLDWORK_TEST_CHILD", "1").output().unwrap());
        println!("{report}");
        return assert!(report.contains("1 passed"));
    }
    for (_, dev) in devices().into_iter().enumerate().filter(|(k, dev)| *k == 0 || dev.kind() != DeviceKind::Cpu) {
        let calls = if dev.kind() == DeviceKind::OpenCl && !dev.is_gpu() { 10_000 } else { 100_000 };
        let shared = dev.range(100).map(|i| 2 * i.cast::<u32>()).eval().unwrap();
        (0..11 * 64).for_each(|k| call(&shared, k).unwrap());
        let round = |round: u32| {
            let share = calls / ROUNDS / THREADS;
            let work =
                |thread: u32| (0..share).for_each(|k| call(&shared, (round * THREADS + thread) * share + k).unwrap());
            std::thread::scope(|scope| (0..THREADS).for_each(|thread| drop(scope.spawn(move || work(thread)))));
            assert_eq!(dev.stats().bytes_in_use, 400);
            [resident_bytes(), dev.stats().bytes_idle]
        };
        let marks: Vec<[u64; 2]> = (0..ROUNDS).map(round).collect();
        let ([host, pooled], [last_host, last_pooled]) = (marks[2], marks[ROUNDS as usize - 1]);
        println!("{dev}, {calls} calls: {host} to {last_host} bytes resident, and {pooled} to {last_pooled} pooled");
        // A thread that is late to need a pinned buffer adds one. Without those, 64 bytes lost in each call would show.
        let slack = if dev.kind() == DeviceKind::Cpu { 4 << 20 } else { 36 << 20 };
        assert!(last_host < host + slack && last_pooled < pooled + (2 << 20), "{marks:?}");
    }
}
