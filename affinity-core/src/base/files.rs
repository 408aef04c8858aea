//! Files that are one user's own.

use std::fs::{DirBuilder, Metadata};
use std::hash::{BuildHasher, RandomState};

/// One that no other thread or process picks.
pub(crate) fn unique_name() -> String {
    format!("{:016x}", RandomState::new().hash_one(std::process::id()))
}

/// Makes folders that other users cannot enter.
pub(crate) fn private_folders() -> DirBuilder {
    #[allow(unused_mut, reason = "only Unix has modes")]
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder
}

/// Whether a file is this user's, or the administrator's.
#[cfg(unix)]
pub(crate) fn is_trusted(file: &Metadata) -> bool {
    // SAFETY: the call has no arguments, and cannot fail.
    [0, unsafe { libc::geteuid() }].contains(&std::os::unix::fs::MetadataExt::uid(file))
}

#[cfg(not(unix))]
pub(crate) fn is_trusted(_: &Metadata) -> bool {
    true
}
