//! The disk cache of kernels, and the bounds on what a device keeps in memory.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use foldwork::prelude::*;
use foldwork::{DeviceKind, device};
use foldwork_gpu::DiskCache;

use crate::support::{child, each_device, imitation, on, printed};

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).map_or(Vec::new(), |entries| entries.map(|entry| entry.unwrap().path()).collect())
}

/// Starts a process that runs two kernels, of which one has `factor` in its source.
fn start(dev: &Device, folder: &Path, factor: u32, variables: &[(&str, &str)]) -> Child {
    let mut command = child("caches::a_second_process_compiles_nothing");
    command
        .env("FOLDWORK_TEST_CHILD", factor.to_string())
        .env("FOLDWORK_DEVICE", dev.name())
        .env("FOLDWORK_CACHE_DIR", folder);
    command.env_remove("FOLDWORK_CACHE_MB").envs(variables.iter().copied());
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// How many kernels the process compiled, if its results were right.
#[track_caller]
fn compiles(process: Child) -> u32 {
    let report = printed(process.wait_with_output().unwrap());
    (0..=2)
        .find(|k| report.contains(&format!("compiled {k} and loaded {}", 2 - k)))
        .unwrap_or_else(|| panic!("{report}"))
}

/// One device of each driver. A child may see only the first of OpenCL's.
fn with_compilers() -> impl Iterator<Item = Device> {
    device::all().into_iter().filter(|dev| dev.name().ends_with(":0"))
}

#[test]
fn a_second_process_compiles_nothing() {
    if let Ok(factor) = std::env::var("FOLDWORK_TEST_CHILD") {
        let (dev, factor) = (device::best().unwrap(), factor.parse::<u32>().unwrap());
        let scaled = dev.array(&[1, 2]).unwrap().map(|x| x * lit(factor));
        assert_eq!(scaled.to_vec().unwrap(), [factor, 2 * factor]);
        assert_eq!(scaled.map(|x| !x).to_vec().unwrap(), [!factor, !(2 * factor)]);
        return println!("compiled {} and loaded {}", dev.stats().compiles, dev.stats().cache_loads);
    }
    for dev in with_compilers() {
        let home = tempfile::tempdir().unwrap();
        let folder = home.path().join("made/on/demand");
        let run = |factor| compiles(start(&dev, &folder, factor, &[]));
        assert_eq!([run(3), run(3)], [2, 0], "{dev}");
        // Another source is another entry.
        assert_eq!([run(5), run(5), entries(&folder).len() as u32], [1, 0, 3]);

        let writable = fs::metadata(&folder).unwrap().permissions();
        let mut read_only = writable.clone();
        read_only.set_readonly(true);
        fs::set_permissions(&folder, read_only).unwrap();
        assert_eq!([run(3), run(7)], [0, 1]);
        fs::set_permissions(&folder, writable).unwrap();

        for entry in entries(&folder) {
            let bytes = fs::read(&entry).unwrap();
            fs::write(&entry, &bytes[..bytes.len() / 2]).unwrap();
        }
        assert_eq!([run(3), run(3)], [2, 0]);
        assert_eq!(compiles(start(&dev, &folder, 3, &[("FOLDWORK_CACHE_MB", "0")])), 2);
        assert_eq!(compiles(start(&dev, &folder, 3, &[("FOLDWORK_CACHE_MB", "lots")])), 2);

        // Nothing can be made below a file, even by root.
        fs::write(home.path().join("file"), "").unwrap();
        assert_eq!(compiles(start(&dev, &home.path().join("file/cache"), 3, &[])), 2);
        if cfg!(target_os = "linux") {
            assert_eq!(compiles(start(&dev, Path::new("/proc"), 3, &[])), 2);
            assert_eq!(
                compiles(start(&dev, Path::new(""), 3, &[("XDG_CACHE_HOME", home.path().to_str().unwrap())])),
                2
            );
            assert_eq!(entries(&home.path().join("foldwork")).len(), 2);
        }
    }
}

#[test]
fn eight_cold_processes_share_a_cache() {
    for dev in with_compilers() {
        let folder = tempfile::tempdir().unwrap();
        let processes: Vec<Child> = (0..8).map(|_| start(&dev, folder.path(), 3, &[])).collect();
        assert!(processes.into_iter().map(compiles).sum::<u32>() >= 2);
        assert_eq!((entries(folder.path()).len(), compiles(start(&dev, folder.path(), 3, &[]))), (2, 0));
    }
}

#[test]
fn an_entry_that_is_not_exactly_right_is_passed_over() {
    let folder = tempfile::tempdir().unwrap();
    let cache = DiskCache { folder: folder.path().join("cache"), max_bytes: 1000 };
    let [key, other_toolchain, shifted] =
        [("ab", "c"), ("ax", "c"), ("a", "bc")].map(|(tools, source)| DiskCache::key(tools, source));
    cache.put(&key, b"image");
    assert_eq!([key, other_toolchain, shifted].map(|key| cache.get(&key)), [Some(b"image".to_vec()), None, None]);

    let entry = entries(&cache.folder).remove(0);
    let bytes = fs::read(&entry).unwrap();
    for position in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[position] ^= 1;
        for damaged in [&flipped, &bytes[..position], &[&bytes, &bytes[..=position]].concat()] {
            fs::write(&entry, damaged).unwrap();
            assert_eq!(cache.get(&key), None);
        }
    }
    // A sound entry under another's name is no use either.
    cache.put(&shifted, b"other");
    fs::rename(entries(&cache.folder).into_iter().find(|path| *path != entry).unwrap(), &entry).unwrap();
    assert_eq!(cache.get(&key), None);

    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        cache.put(&key, b"image");
        assert_eq!(
            [&cache.folder, &entry].map(|path| path.metadata().unwrap().permissions().mode() & 0o777),
            [0o700, 0o600]
        );
        fs::set_permissions(&entry, fs::Permissions::from_mode(0o666)).unwrap();
        assert_eq!(cache.get(&key), None);
    }
}

#[test]
fn the_disk_cache_keeps_to_its_size_and_removes_only_its_own() {
    let folder = tempfile::tempdir().unwrap();
    let (cache, thesis) =
        (DiskCache { folder: folder.path().into(), max_bytes: 3500 }, folder.path().join("thesis.tex"));
    fs::write(&thesis, [0; 9000]).unwrap();
    let key = |k: u32| DiskCache::key("", &k.to_string());
    for k in 0..8 {
        cache.put(&key(k), &[0; 1000]);
        // Each entry ages by an hour, so the order does not depend on the clock's resolution.
        for entry in entries(folder.path()).iter().map(|path| fs::File::open(path).unwrap()) {
            entry
                .set_modified(entry.metadata().unwrap().modified().unwrap() - std::time::Duration::from_secs(3600))
                .unwrap();
        }
        assert!(cache.get(&key(0)).is_some());
    }
    cache.put(&key(8), &[0; 4000]);
    assert_eq!((0..9).filter(|&k| cache.get(&key(k)).is_some()).collect::<Vec<_>>(), [0, 6, 7]);
    assert!(thesis.exists());
}

#[test]
fn the_kernels_in_memory_are_bounded() {
    on(&imitation(|_| ()), |dev| {
        let run = |k: usize| dev.range(1).map(|i| i + lit(k)).to_vec().map(|found| assert_eq!(found, [k]));
        (1..2200).try_for_each(run)?;
        run(2199)?;
        assert_eq!(dev.stats().compiles, 2199);
        run(1).map(|()| assert_eq!(dev.stats().compiles, 2200))
    });
}

#[test]
fn the_pool_is_bounded_and_gives_way() {
    on(&imitation(|description| description.memory = 1 << 20), |dev| {
        for kilobytes in 1..200 {
            drop(dev.full(kilobytes << 10, 0u8).eval()?);
            assert!((1..=1 << 18).contains(&dev.stats().bytes_idle));
        }
        let _nearly_all = dev.full(1000 << 10, 0u8).eval()?;
        assert_eq!(dev.stats().bytes_idle, 0);
        Ok(())
    });
    each_device(|dev| {
        drop(dev.range(1000).eval()?);
        assert!(dev.stats().bytes_idle >= 8000);
        dev.release_memory();
        assert_eq!(dev.stats().bytes_idle, 0);
        Ok(())
    });
}

#[test]
#[ignore = "it fills a GPU, which other tests would notice"]
fn a_full_gpu_is_an_error_after_the_pool_has_given_way() {
    if std::env::var_os("FOLDWORK_TEST_FILL").is_none() {
        return println!("skipped: set FOLDWORK_TEST_FILL, and run this test alone");
    }
    for dev in crate::support::devices_of(DeviceKind::Cuda) {
        let (kept, part) = (dev.array(&[1i64, 2, 3]).unwrap(), dev.memory() / 40);
        drop(dev.full(8 * part, 1u8).eval().unwrap());
        let mut held = Vec::new();
        let error = (0..41).find_map(|_| dev.full(part, 1u8).eval().map(|array| held.push(array)).err()).unwrap();
        assert!(error.kind() == foldwork::ErrorKind::OutOfMemory && held.len() > 34, "{error} after {}", held.len());
        drop(held);
        assert_eq!(kept.sum().get().unwrap(), 6);
        dev.release_memory();
    }
}

/// CUDA stands for another process, of which OpenCL's driver finds out only when a buffer is first used.
#[test]
#[ignore = "it fills a GPU, which other tests would notice"]
fn a_full_gpu_that_opencl_shares_makes_its_pool_give_way() {
    let gpu = |kind| {
        crate::support::devices_of(kind)
            .find(Device::is_gpu)
            .filter(|_| std::env::var_os("FOLDWORK_TEST_FILL").is_some())
    };
    let (Some(other), Some(dev)) = (gpu(DeviceKind::Cuda), gpu(DeviceKind::OpenCl)) else {
        return println!("skipped: set FOLDWORK_TEST_FILL, and run this test alone on an NVIDIA GPU");
    };
    let filled = |dev: &Device, fortieths: usize| dev.full(fortieths * (other.memory() / 40), 1u8).eval();
    drop(filled(&dev, 6).unwrap());
    let held = Vec::from_iter((0..30).map(|_| filled(&other, 1).unwrap()));
    let kept = filled(&dev, 5).unwrap();
    crate::support::assert_fails(filled(&dev, 7), foldwork::ErrorKind::OutOfMemory, "out of memory");
    assert_eq!((kept.get_at(9).unwrap(), dev.range(3).sum().get().unwrap()), (1, 3));
    drop(held);
    other.release_memory();
}
