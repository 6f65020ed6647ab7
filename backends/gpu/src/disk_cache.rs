//! Compiled kernels on disk, shared between processes.
//!
//! An entry is named after the SHA-256 of its toolchain and its source. It holds a checksum of that key and of the
//! image, and then the image. It is renamed into place when it is whole, so no lock is needed. Any failure costs only a
//! compile.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

/// It ends the name of each entry, and of each file that is to become one. No other file is ever removed.
const SUFFIX: &str = ".foldwork-kernel";
const DEFAULT_MEGABYTES: u64 = 256;

pub type Key = [u8; 32];

#[derive(Clone, Debug)]
pub struct DiskCache {
    pub folder: PathBuf,
    pub max_bytes: u64,
}

fn digest(first: &[u8], second: &[u8]) -> Key {
    Sha256::new().chain_update(first.len().to_le_bytes()).chain_update(first).chain_update(second).finalize().into()
}

/// Whether only this user can have written the file. An entry is code that the process will run.
#[cfg(unix)]
fn is_private(metadata: &fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0
}

#[cfg(not(unix))]
fn is_private(_: &fs::Metadata) -> bool {
    true
}

impl DiskCache {
    /// The cache that `FOLDWORK_CACHE_DIR` and `FOLDWORK_CACHE_MB` ask for, unless it is turned off or has no folder.
    pub fn from_environment() -> Option<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let megabytes = variable("FOLDWORK_CACHE_MB").map_or(DEFAULT_MEGABYTES, |value| {
            value.to_str().and_then(|text| text.trim().parse().ok()).unwrap_or_else(|| {
                eprintln!(
                    "foldwork: FOLDWORK_CACHE_MB is {value:?}, which is no whole number, so the disk cache is off"
                );
                0
            })
        });
        let folder =
            variable("FOLDWORK_CACHE_DIR").map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("foldwork")))?;
        // The process may change its working folder later.
        let folder = std::path::absolute(folder).ok()?;
        (megabytes > 0).then(|| Self { folder, max_bytes: megabytes.saturating_mul(1 << 20) })
    }

    pub fn key(toolchain: &str, source: &str) -> Key {
        digest(toolchain.as_bytes(), source.as_bytes())
    }

    fn path(&self, key: &Key) -> PathBuf {
        self.folder.join(key.iter().map(|byte| format!("{byte:02x}")).collect::<String>() + SUFFIX)
    }

    /// The image under `key`, if there is a sound one.
    pub fn get(&self, key: &Key) -> Option<Vec<u8>> {
        let path = self.path(key);
        self.read(&path, key).inspect_err(|error| complain("read", &path, error)).ok()?
    }

    fn read(&self, path: &Path, key: &Key) -> io::Result<Option<Vec<u8>>> {
        let damaged = |cause| Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        // Opening a pipe would wait for ever.
        match fs::metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Ok(metadata) if !metadata.is_file() => return damaged("it is not a file"),
            metadata => _ = metadata?,
        }
        let (file, mut bytes) = (File::open(path)?, Vec::new());
        if !is_private(&file.metadata()?) {
            return damaged("another user could have written it");
        }
        (&file).take(self.max_bytes).read_to_end(&mut bytes)?;
        match bytes.split_first_chunk() {
            Some((checksum, image)) if *checksum == digest(key, image) => {
                // This keeps it from eviction. In a folder that is read-only there is none.
                let _ = file.set_modified(SystemTime::now());
                Ok(Some(image.to_vec()))
            }
            _ => damaged("its checksum is wrong"),
        }
    }

    pub fn put(&self, key: &Key, image: &[u8]) {
        let path = self.path(key);
        if (size_of::<Key>() + image.len()) as u64 <= self.max_bytes {
            self.write(&path, key, image)
                .and_then(|()| self.evict())
                .unwrap_or_else(|error| complain("write", &path, &error));
        }
    }

    /// Whether it is worth getting an image to put here.
    pub fn is_writable(&self) -> bool {
        self.new_file().inspect_err(|error| complain("write", &self.folder, error)).is_ok()
    }

    fn new_file(&self) -> io::Result<tempfile::NamedTempFile> {
        let mut folder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        folder.recursive(true).create(&self.folder)?;
        // Only its owner may read or write such a file.
        tempfile::Builder::new().suffix(SUFFIX).tempfile_in(&self.folder)
    }

    fn write(&self, path: &Path, key: &Key, image: &[u8]) -> io::Result<()> {
        let mut file = self.new_file()?;
        file.write_all(&digest(key, image))?;
        file.write_all(image)?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    }

    /// Removes the entries that were used longest ago, until the rest fit. Other processes may be doing so too.
    fn evict(&self) -> io::Result<()> {
        let entry = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok().filter(|_| entry.file_name().to_string_lossy().ends_with(SUFFIX))?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        };
        let mut entries: Vec<_> = fs::read_dir(&self.folder)?.flatten().filter_map(entry).collect();
        entries.sort_unstable();
        let mut kept = 0u64;
        for (_, bytes, path) in entries.into_iter().rev() {
            kept = kept.saturating_add(bytes);
            if kept > self.max_bytes {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

fn complain(action: &str, path: &Path, error: &io::Error) {
    tracing::warn!(target: "foldwork", path = %path.display(), %error, "cannot {action} an entry of the disk cache");
}
