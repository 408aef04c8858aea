//! Which toolkit's headers go with a copy of NVRTC.

use std::path::{Path, PathBuf};

use crate::base::toolkits;

/// The toolkit's headers, such as `cuda_fp16.h`, which NVRTC does not look for by itself.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Headers {
    pub(super) folders: Vec<PathBuf>,
    pub(super) version: Option<(u32, u32)>,
}

impl Headers {
    /// Those of NVRTC's own version, or else the newest that are older, or else the chosen toolkit's. NVRTC cannot compile
    /// all that a later version's hold. `library` is its file.
    pub(super) fn for_nvrtc(version: (u32, u32), library: Option<&Path>) -> Self {
        let own =
            library.and_then(|file| Some(file.canonicalize().ok()?.parent()?.parent()?.to_owned()));
        // The wheels of CUDA 12 have a folder for each part.
        let wheels = own.as_deref().and_then(Path::parent).map(|parent| {
            Self::in_roots(["cuda_runtime", "cuda_cccl", "cuda_nvcc"].map(|part| parent.join(part)))
        });
        let roots = toolkits::chosen().chain(own).chain(toolkits::all());
        let mut all: Vec<_> = roots.map(|root| Self::in_roots([root])).chain(wheels).collect();
        all.retain(|headers| !headers.folders.is_empty());
        all.sort_by_key(|headers| {
            std::cmp::Reverse(headers.version.filter(|&own| own <= version && own.0 == version.0))
        });
        all.into_iter().next().unwrap_or_default()
    }

    fn in_roots(roots: impl IntoIterator<Item = PathBuf>) -> Self {
        let each =
            roots.into_iter().flat_map(|root| [root.join("include/cccl"), root.join("include")]);
        let folders: Vec<_> = each.filter(|folder| folder.is_dir()).collect();
        Self {
            version: folders.iter().find_map(|folder| toolkits::version_of_headers(folder)),
            folders,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_headers_are_those_of_nvrtcs_version() {
        let wheels = std::env::temp_dir()
            .canonicalize()
            .unwrap()
            .join(format!("affinity-headers-{}", std::process::id()));
        let folders = ["cuda_runtime", "cuda_cccl"].map(|part| wheels.join(part).join("include"));
        let library = wheels.join("cuda_nvrtc/lib");
        folders.iter().chain([&library]).try_for_each(std::fs::create_dir_all).unwrap();
        std::fs::write(folders[0].join("cuda_runtime_api.h"), "#define CUDART_VERSION  9020\n")
            .unwrap();
        let library = library.join("libnvrtc.so");
        std::fs::write(&library, "").unwrap();
        let own = Headers { folders: folders.into(), version: Some((9, 2)) };
        assert!(
            [(9, 2), (9, 3)]
                .iter()
                .all(|&version| Headers::for_nvrtc(version, Some(&library)) == own)
        );
        let other = Headers::for_nvrtc((9, 1), None);
        assert!(other.folders.is_empty() || Headers::for_nvrtc((9, 1), Some(&library)) == other);
        std::fs::remove_dir_all(wheels).unwrap();
    }
}
