//! NumPy's `.npz` archives of named arrays, as `savez` and `savez_compressed` write them, through the crate `zip`.
//!
//! ```
//! # use foldwork::{interop::npz, prelude::*};
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("run.npz");
//! let dev = foldwork::device::best()?;
//! let grid = dev.linspace(0f32, 5.0, 6).reshape([2, 3]);
//! npz::Writer::new().array("grid", &grid).array("steps", &dev.full([], 40u32)).write(&path)?;
//! assert_eq!(npz::names(&path)?, ["grid", "steps"]);
//! assert_eq!(npz::read::<u32, 0>(&dev, &path, "steps")?.get()?, 40);
//! # Ok::<(), foldwork::Error>(())
//! ```

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use zip_archive::write::SimpleFileOptions;
use zip_archive::{CompressionMethod, ZipArchive, ZipWriter};

use super::npy::Dtype;
use super::numpy::{Loaded, NPY_MAGIC, Replacement, ZIP_MAGIC, invalid, load, save};
use crate::{Array, Device, Error, Result};

/// The array `x` is the member `x.npy`.
const SUFFIX: &str = ".npy";
/// Any member may unpack to this many bytes, and one of a large archive to [`MAX_RATIO`] times the archive's size.
const FREE_BYTES: u64 = 256 << 20;
const MAX_RATIO: u64 = 100;

type Archive = ZipArchive<BufReader<File>>;

fn open(path: &Path) -> io::Result<Archive> {
    let mut file = BufReader::new(File::open(path)?);
    let start = file.fill_buf()?;
    if start.starts_with(NPY_MAGIC) {
        return Err(invalid("it is a .npy file of one array, not an .npz archive; read it with `npy::read`"));
    }
    let cause = if start.starts_with(ZIP_MAGIC) { "it is damaged or cut short" } else { "it is not an .npz archive" };
    ZipArchive::new(file).map_err(|error| invalid(format!("{cause} ({error})")))
}

fn array_names(archive: &Archive) -> io::Result<Vec<String>> {
    let members = archive.file_names().collect::<Result<Vec<_>, _>>()?;
    Ok(members.iter().filter_map(|member| member.strip_suffix(SUFFIX)).map(String::from).collect())
}

fn load_member<T: Dtype, const R: usize>(path: &Path, name: &str) -> io::Result<Loaded<T, R>> {
    let mut archive = open(path)?;
    // NumPy takes a member's own name too.
    let Some(index) = archive.index_for_name(&format!("{name}{SUFFIX}")).or_else(|| archive.index_for_name(name))
    else {
        return Err(invalid(format!("it has only the arrays {:?}", array_names(&archive)?)));
    };
    let member = archive.by_index(index)?;
    // `zip` fails as soon as a member outgrows the size that it states.
    let size = member.size();
    let limit = FREE_BYTES.max(MAX_RATIO.saturating_mul(path.metadata()?.len()));
    if size > limit {
        let remedy = "if you trust it, unzip it and use `npy::read`";
        return Err(invalid(format!("it unpacks to {size} bytes, past the limit of {limit}; {remedy}")));
    }
    let mut member = BufReader::new(member);
    let loaded = load(&mut member)?;
    // The checksum is compared only at the member's end.
    io::copy(&mut member, &mut io::sink()).map_err(|error| invalid(format!("it is damaged ({error})")))?;
    Ok(loaded)
}

/// The names of the arrays in the archive at `path`, in its order. See [`Writer`] for an example.
#[track_caller]
pub fn names(path: impl AsRef<Path>) -> Result<Vec<String>> {
    let path = path.as_ref();
    match open(path).and_then(|archive| array_names(&archive)) {
        Ok(names) => Ok(names),
        Err(cause) => Err(Error::invalid_argument(format!("cannot list the arrays in {}: {cause}", path.display()))),
    }
}

/// Reads the array of this `name` onto `device`, by the rules of [`npy::read`](super::npy::read).
///
/// So that a small file cannot fill memory, an array may unpack to 256 MiB, or to 100 times the archive's size if that is
/// more. See [`Writer`] for an example.
#[track_caller]
pub fn read<T: Dtype, const R: usize>(device: &Device, path: impl AsRef<Path>, name: &str) -> Result<Array<T, R>> {
    let path = path.as_ref();
    match load_member(path, name) {
        Ok(loaded) => loaded.upload(device),
        Err(cause) => {
            Err(Error::invalid_argument(format!("cannot read the array {name:?} in {}: {cause}", path.display())))
        }
    }
}

/// An array of any type and any number of axes.
trait Member: Send + Sync {
    /// Computes the array and writes it. The outer error is the computation's, and the inner one the file's.
    #[track_caller]
    fn save_to(&self, file: &mut dyn Write) -> Result<io::Result<()>>;
}

impl<T: Dtype, const R: usize> Member for Array<T, R> {
    fn save_to(&self, file: &mut dyn Write) -> Result<io::Result<()>> {
        Ok(save(file, &self.shape(), self.to_vec()?))
    }
}

/// The arrays of an archive that is yet to be written.
///
/// ```
/// # use foldwork::interop::npz;
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("ones.npz");
/// let dev = foldwork::device::best()?;
/// npz::Writer::new().compressed().array("ones", &dev.full([100, 100], 1f32)).write(&path)?;
/// assert!(path.metadata().unwrap().len() < 4000); // the numbers take 40,000 bytes
/// assert_eq!(npz::names(&path)?, ["ones"]);
/// assert_eq!(npz::read::<f32, 2>(&dev, &path, "ones")?.sum().get()?, 10_000.0);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct Writer {
    members: Vec<(String, Box<dyn Member>)>,
    is_compressed: bool,
}

impl std::fmt::Debug for Writer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let names: Vec<&String> = self.members.iter().map(|(name, _)| name).collect();
        f.debug_struct("Writer").field("names", &names).field("is_compressed", &self.is_compressed).finish()
    }
}

impl Writer {
    /// An archive without arrays, which will store them as they are, like NumPy's `savez`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds `array` under a `name` of its own.
    pub fn array<T: Dtype, const R: usize>(mut self, name: &str, array: &Array<T, R>) -> Self {
        self.members.push((name.into(), Box::new(array.clone())));
        self
    }

    /// Deflates the arrays, like NumPy's `savez_compressed`.
    pub fn compressed(self) -> Self {
        Self { is_compressed: true, ..self }
    }

    fn check_names(&self) -> io::Result<()> {
        let mut seen = HashSet::new();
        for (name, _) in &self.members {
            if !seen.insert(name) {
                return Err(invalid(format!("two are named {name:?}")));
            }
            if name.contains('\0') {
                return Err(invalid(format!("NumPy would cut the name {name:?} at its NUL")));
            }
        }
        Ok(())
    }

    /// Computes the arrays one after another, and writes them to `path`. A file that is there already is replaced only
    /// when the new one is whole.
    #[track_caller]
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let caller = std::panic::Location::caller();
        let failed = |cause: io::Error| {
            Error::invalid_argument(format!("cannot write arrays to {}: {cause}", path.display())).blaming(caller)
        };
        self.check_names().map_err(failed)?;
        let new = Replacement::begin(path).map_err(failed)?;
        let mut archive = ZipWriter::new(new.file());
        let method = if self.is_compressed { CompressionMethod::Deflated } else { CompressionMethod::Stored };
        // A member's header comes before its size is known, so each has room for one beyond 4 GiB, as NumPy's do.
        let options = SimpleFileOptions::default().compression_method(method).large_file(true);
        for (name, array) in &self.members {
            archive.start_file(format!("{name}{SUFFIX}"), options).map_err(|error| failed(error.into()))?;
            array.save_to(&mut archive)?.map_err(failed)?;
        }
        archive.finish().map_err(|error| failed(error.into()))?;
        new.commit().map_err(failed)
    }
}
