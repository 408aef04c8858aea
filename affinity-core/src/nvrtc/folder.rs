//! Headers in a temporary folder. An old libcu++ includes its own `"climits"` and the like, and would get ours if those were
//! given to NVRTC by name.

use std::fs;
use std::path::PathBuf;

use crate::base::files;
use crate::{Error, ErrorKind, Result};

/// The first toolkit that does not need it.
pub(super) const NEEDLESS_FROM: (u32, u32) = (12, 6);

/// It is removed with its owner.
pub(super) struct Folder(pub(super) PathBuf);

impl Folder {
    pub(super) fn with(headers: &[(&str, &str)]) -> Result<Self> {
        let path = std::env::temp_dir().join(format!("affinity-{}", files::unique_name()));
        let made = files::private_folders().create(&path).map(|()| Self(path.clone()));
        let filled = made.and_then(|folder| {
            headers
                .iter()
                .try_for_each(|(name, text)| fs::write(path.join(name), text))
                .map(|()| folder)
        });
        filled.map_err(|why| {
            let message = format!(
                "this toolkit's headers need a temporary folder, and `{}` cannot be written: {why}; set TMPDIR, or use CUDA 12.6 or newer",
                path.display()
            );
            Error::new(ErrorKind::Compile, message)
        })
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
