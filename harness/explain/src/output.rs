//! Files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

/// A file that is written under a temporary name, and takes its own in [`Output::commit`].
///
/// The first error is kept for `commit`, so that a packet path need not handle one.
#[derive(Debug)]
pub(crate) struct Output {
    file: BufWriter<File>,
    path: PathBuf,
    /// `None` for a pipe or a device, which cannot be replaced.
    temporary: Option<PathBuf>,
    error: Option<io::Error>,
    written: u64,
}

impl Output {
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        // Through a symbolic link, it is the target that must be replaced.
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let special = fs::metadata(&target).is_ok_and(|meta| !meta.is_file());
        let temporary = (!special).then(|| temporary_name(&target));
        let file = match &temporary {
            Some(temporary) => File::create_new(temporary),
            None => File::create(&target),
        };
        let file = BufWriter::with_capacity(1 << 16, file.map_err(|e| cannot_write(path, &e))?);
        Ok(Self { file, path: target, temporary, error: None, written: 0 })
    }

    /// Writes one whole record.
    pub(crate) fn append(&mut self, record: &[u8]) {
        if self.error.is_none() {
            self.error = self.file.write_all(record).err();
            self.written += record.len() as u64;
        }
    }

    pub(crate) fn len(&self) -> u64 {
        self.written
    }

    pub(crate) fn commit(mut self) -> io::Result<()> {
        self.try_commit().map_err(|error| cannot_write(&self.path, &error))
    }

    fn try_commit(&mut self) -> io::Result<()> {
        self.error.take().map_or(Ok(()), Err)?;
        self.file.flush()?;
        if let Some(temporary) = &self.temporary {
            fs::rename(temporary, &self.path)?;
        }
        self.temporary = None;
        Ok(())
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let Some(temporary) = &self.temporary {
            // Nobody is left to tell if this fails.
            let _ = fs::remove_file(temporary);
        }
    }
}

fn temporary_name(path: &Path) -> PathBuf {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
    let mut name = path.as_os_str().to_owned();
    name.push(format!(".{}-{serial}.part", std::process::id()));
    name.into()
}

pub(crate) fn cannot_write(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}
