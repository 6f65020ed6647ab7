//! `.npz` archives. NumPy 2.4 wrote the two in `tests/data`, with `savez` and `savez_compressed` of
//! `(array([1, 2], '>u4'), grid=asfortranarray(arange(6.).reshape(2, 3)), count=int16(-7), mask=array([True, False]))`.

use std::fs;

use foldwork::ErrorKind::*;
use foldwork::interop::npz::Writer;
use foldwork::interop::{npy, npz};
use foldwork::prelude::*;
use foldwork::{Result, device};

use crate::support::{assert_fails, assert_fails_here, assert_same, awkward, imitation};

const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data/savez.npz");
const DEFLATED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data/savez_compressed.npz");
const GRID: [f64; 6] = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0];

fn read_grid(bytes: &[u8]) -> Result<Vec<f64>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    npz::read::<f64, 2>(&device::cpu(), &file, "grid")?.to_vec()
}

#[test]
fn numpys_archives_are_read() -> Result<()> {
    let dev = device::cpu();
    for path in [STORED, DEFLATED] {
        assert_eq!(npz::names(path)?, ["grid", "count", "mask", "arr_0"]);
        let grid = npz::read::<f64, 2>(&dev, path, "grid")?;
        assert_eq!((grid.shape(), grid.to_vec()?), ([2, 3], GRID.to_vec()));
        assert_eq!(npz::read::<i16, 0>(&dev, path, "count")?.get()?, -7);
        assert_eq!(npz::read::<bool, 1>(&dev, path, "mask.npy")?.to_vec()?, [true, false]);
        assert_eq!(npz::read::<u32, 1>(&dev, path, "arr_0")?.to_vec()?, [1, 2]);
    }
    Ok(())
}

#[test]
fn arrays_of_several_types_and_ranks_come_back_as_they_went() -> Result<()> {
    let dev = device::cpu();
    let folder = tempfile::tempdir().unwrap();
    let items = awkward::<Complex<f32>>(1, 24);
    let waves = dev.array(&items)?.reshape([2, 3, 4]);
    let writer = Writer::new().array("ψ/t=0", &waves).array("ones", &dev.full(10_000, 1u8));
    let writer = writer.array("none", &dev.full([0, 5], 0.0));
    let [stored, deflated] = ["a.npz", "b.npz"].map(|name| folder.path().join(name));
    writer.write(&stored)?;
    writer.compressed().write(&deflated)?;
    for path in [&stored, &deflated] {
        assert_eq!(npz::names(path)?, ["ψ/t=0", "ones", "none"]);
        assert_same(&npz::read::<Complex<f32>, 3>(&dev, path, "ψ/t=0")?.to_vec()?, &items);
        assert_eq!(npz::read::<u8, 1>(&dev, path, "ones")?.to_vec()?, [1; 10_000]);
        assert_eq!(npz::read::<f64, 2>(&dev, path, "none")?.shape(), [0, 5]);
    }
    assert!(deflated.metadata().unwrap().len() < stored.metadata().unwrap().len() / 4);
    Writer::new().write(&stored)?;
    assert!(npz::names(&stored)?.is_empty());
    Ok(())
}

#[test]
fn a_mistake_names_its_cause_and_the_callers_line() -> Result<()> {
    let dev = device::cpu();
    assert_fails_here(npz::read::<f64, 2>(&dev, STORED, "x"), InvalidArgument, r#"only the arrays ["grid""#);
    assert_fails_here(npz::read::<f32, 2>(&dev, STORED, "grid"), InvalidArgument, "it holds '<f8'");
    assert_fails_here(npy::read::<f64, 2>(&dev, STORED), InvalidArgument, "`npz::read`");
    assert_fails_here(npz::names("no such.npz"), InvalidArgument, "no such.npz");
    let single = imitation(|description| description.has_f64 = false);
    assert_fails_here(npz::read::<f64, 2>(&single, STORED, "grid"), Unsupported, "no f64");
    assert_fails(read_grid(b"\x93NUMPY\x01\x00"), InvalidArgument, "`npy::read`");
    assert_fails(read_grid(b"1, 2, 3"), InvalidArgument, "not an .npz archive");
    Ok(())
}

#[test]
fn a_damaged_archive_is_never_misread() {
    for path in [STORED, DEFLATED] {
        let sound = fs::read(path).unwrap();
        assert_fails(read_grid(&sound[..sound.len() - 30]), InvalidArgument, "cut short");
        for position in 0..sound.len() {
            let mut bytes = sound.clone();
            bytes[position] ^= 0x10;
            assert!(read_grid(&bytes).ok().is_none_or(|grid| grid == GRID), "byte {position} of {path}");
        }
    }
}

#[test]
fn a_member_may_unpack_neither_past_the_limit_nor_past_its_stated_size() {
    let stating = |size: u32| {
        let mut bytes = fs::read(DEFLATED).unwrap();
        // The first entry of the central directory has the unpacked size 24 bytes in.
        let entry = bytes.windows(4).position(|mark| mark == b"PK\x01\x02").unwrap();
        bytes[entry + 24..][..4].copy_from_slice(&size.to_le_bytes());
        read_grid(&bytes)
    };
    assert_fails(stating(1 << 30), InvalidArgument, "unpacks to 1073741824 bytes, past the limit of 268435456");
    assert_fails(stating(140), InvalidArgument, "size");
}

#[test]
fn a_write_that_fails_leaves_the_old_archive() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.npz");
    let a = device::cpu().array(&[1, 0])?;
    Writer::new().array("old", &a).write(&path)?;
    let started = || Writer::new().array("a", &a);
    assert_fails_here(started().array("b", &(1 / &a)).write(&path), DivisionByZero, "zero");
    assert_fails_here(started().array("a", &a).write(&path), InvalidArgument, r#"two are named "a""#);
    assert_fails_here(started().array("a\0b", &a).write(&path), InvalidArgument, "NUL");
    assert_fails_here(started().write(folder.path().join("no/b.npz")), InvalidArgument, "no/b.npz");
    assert_eq!(npz::names(&path)?, ["old"]);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    Ok(())
}
