//! A copy of agentsan for wrapped servers to start, when the original is in a cache.

use std::fs;
use std::path::{Path, PathBuf};

use crate::file::{Error, failed, write_atomically};

#[derive(Clone, Debug)]
pub struct ProgramCopy {
    pub(crate) path: PathBuf,
}

impl ProgramCopy {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Proxies that are running keep the file that they started from.
    pub fn renew(&self, original: &Path) -> Result<(), Error> {
        let program = fs::read(original).map_err(failed("read", original))?;
        if !fs::read(&self.path).is_ok_and(|copy| copy == program) {
            write_atomically(&self.path, &program)?;
        }
        #[cfg(unix)]
        fs::set_permissions(&self.path, std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .map_err(failed("write", &self.path))?;
        Ok(())
    }
}
