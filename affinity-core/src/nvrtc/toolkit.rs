//! Which toolkit's headers go with a copy of NVRTC.

use std::path::PathBuf;

use crate::base::toolkits;

/// The toolkit's headers, such as `cuda_fp16.h`, which NVRTC does not look for by itself. If the chosen toolkit
/// is for another major version of CUDA than NVRTC, one that matches takes its place.
pub(super) fn toolkit_headers(cuda: Option<u32>, own_toolkit: Option<PathBuf>) -> Vec<String> {
    let include = |root: PathBuf| root.join("include");
    let chosen = toolkits::chosen().map(include).find(|dir| dir.is_dir());
    let version = chosen.as_deref().and_then(toolkits::version_of_headers);
    let matching = version.zip(cuda).filter(|(version, cuda)| version != cuda).and_then(|_| {
        let mut all = own_toolkit.into_iter().chain(toolkits::all()).map(include);
        all.find(|dir| toolkits::version_of_headers(dir) == cuda)
    });
    let folders = matching
        .or(chosen)
        .into_iter()
        .flat_map(|dir| [dir.join("cccl"), dir])
        .filter(|dir| dir.is_dir());
    folders.map(|dir| format!("-I{}", dir.display())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs the toolkit"]
    fn the_headers_are_those_of_nvrtcs_version() {
        let old = std::env::temp_dir().join(format!("affinity-headers-{}", std::process::id()));
        std::fs::create_dir_all(old.join("include")).unwrap();
        std::fs::write(old.join("include/cuda_runtime_api.h"), "#define CUDART_VERSION  9020\n")
            .unwrap();
        let own = [format!("-I{}", old.join("include").display())];
        assert_eq!(toolkit_headers(Some(9), Some(old.clone())), own);
        assert_eq!(toolkit_headers(Some(8), Some(old.clone())), toolkit_headers(None, None));
        std::fs::remove_dir_all(old).unwrap();
    }
}
