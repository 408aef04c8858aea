//! The folders where CUDA toolkits are installed.

use std::path::{Path, PathBuf};

/// The toolkits that the user or the system has chosen. They need not exist.
pub(crate) fn chosen() -> impl Iterator<Item = PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(std::env::var_os);
    named.map(PathBuf::from).chain(["/usr/local/cuda".into()])
}

/// Those, then the versions that NVIDIA's installers have put beside them, as in `cuda-12.8`, the newest first.
pub(crate) fn all() -> impl Iterator<Item = PathBuf> {
    let version = |root: &Path| {
        let (major, minor) = root.file_name()?.to_str()?.strip_prefix("cuda-")?.split_once('.')?;
        Some((major.parse::<u32>().ok()?, minor.parse::<u32>().ok()?))
    };
    let beside = chosen().filter_map(|root| root.parent()?.read_dir().ok()).flatten().flatten();
    let mut beside: Vec<_> =
        beside.map(|entry| entry.path()).filter(|root| version(root).is_some()).collect();
    beside.sort_by_key(|root| std::cmp::Reverse(version(root)));
    beside.dedup();
    chosen().chain(beside)
}

/// The folders that may hold a toolkit's shared libraries.
pub(crate) fn library_folders(root: &Path) -> [PathBuf; 2] {
    ["lib", "lib64"].map(|folder| root.join(folder))
}

/// The version of CUDA that a folder of headers belongs to.
pub(crate) fn version_of_headers(include: &Path) -> Option<(u32, u32)> {
    let header = std::fs::read_to_string(include.join("cuda_runtime_api.h")).ok()?;
    let (_, rest) = header.split_once("#define CUDART_VERSION")?;
    let number = rest.split_whitespace().next()?.parse::<u32>().ok()?;
    Some((number / 1000, number % 1000 / 10))
}
