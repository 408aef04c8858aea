//! Whether a generated test is likely to find NVRTC. A test can be ignored only before it is built.

use std::env::{split_paths, var_os};
use std::path::PathBuf;

const TOOLKITS: [&str; 2] = ["CUDA_HOME", "CUDA_PATH"];
const LOADER_PATH: &str = if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" };

/// The environment variables that a user sets to bring NVRTC in.
pub const VARIABLES: [&str; 3] = [TOOLKITS[0], TOOLKITS[1], "LD_LIBRARY_PATH"];

/// It looks where the simulator and the system's loader do.
pub fn is_installed() -> bool {
    let roots = TOOLKITS.into_iter().filter_map(var_os).map(PathBuf::from);
    let roots = roots.chain(["/usr/local/cuda".into(), "/usr".into()]);
    let folders = roots.flat_map(|root| [root.join("lib"), root.join("lib64")]);
    let path = var_os(LOADER_PATH).unwrap_or_default();
    let folders = folders.chain(split_paths(&path));
    let mut files = folders.filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
    let is_nvrtc = |name: &str| name.starts_with("libnvrtc.so") || name.starts_with("nvrtc64_");
    files.any(|file| is_nvrtc(&file.file_name().to_string_lossy()))
        || std::fs::read("/etc/ld.so.cache")
            .is_ok_and(|cache| String::from_utf8_lossy(&cache).contains("libnvrtc.so"))
}
