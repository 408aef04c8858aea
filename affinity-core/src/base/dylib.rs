//! Finding NVIDIA's shared libraries at run time, with an error where cudarc would panic.

use std::cell::Cell;
use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::Path;

use super::{linked, toolkits, versions};
use crate::{Error, ErrorKind, Result};

/// A shared library that stays loaded for good.
pub(crate) struct Dylib {
    title: &'static str,
    library: &'static libloading::Library,
}

/// Why a file was not used.
enum Unusable {
    Absent,
    /// The loader's words.
    Broken(String),
    /// It is for this major version of CUDA, and the driver for that one.
    TooNew(u32, u32),
    /// It is for this major version of CUDA, and a GPU of this compute capability needs that one.
    LacksGpu(u32, (u32, u32), u32),
}

impl Dylib {
    /// Loads the library whose file is named after `stem`, such as `cublas`. `title` is its name
    /// in messages.
    ///
    /// The order is cudarc's, so that its `sys` functions come from the same file: the one that it is
    /// linked to, the name without a version, the major version that cudarc was built for, then a fixed
    /// list. Ours is longer, and leaves out what is too new for the driver or the GPUs.
    #[cfg(any(test, feature = "_library", feature = "nccl", feature = "nvtx"))]
    pub(crate) fn open(title: &'static str, stem: &str) -> Result<Self> {
        let gpus = versions::gpus();
        let oldest = gpus.iter().copied().min();
        let has_newer = gpus.iter().any(|&gpu| versions::last_cuda_for(gpu).is_none());
        if !has_newer || oldest.and_then(versions::last_cuda_for).is_none() {
            return Self::open_for(title, stem, oldest);
        }
        // An old GPU may be there only for the display, so it neither bars the only copy nor overrides the linker.
        let preferred =
            linked::shared_copy(stem).is_none().then(|| Self::open_for(title, stem, oldest).ok());
        preferred.flatten().map_or_else(|| Self::open_for(title, stem, None), Ok)
    }

    /// [`Dylib::open`], for a copy that has to serve only GPUs of this compute capability.
    pub(crate) fn open_for(
        title: &'static str,
        stem: &str,
        gpu: Option<(u32, u32)>,
    ) -> Result<Self> {
        let built_for = cudarc::driver::sys::CUDA_VERSION / 1000;
        let plain = format!("{DLL_PREFIX}{stem}{DLL_SUFFIX}");
        let unversioned = linked::shared_copy(stem).into_iter().chain([plain.clone()]);
        let mut files: Vec<_> = unversioned.map(|file| (file, None)).collect();
        let others = [12, 11, 10, 9, 1, 13, 2].into_iter().filter(|&other| other != built_for);
        for version in std::iter::once(built_for).chain(others) {
            let cuda = versions::cuda_of(stem, version, 0);
            if cfg!(windows) {
                files.push((format!("{stem}64_{version}.dll"), cuda));
                files.push((format!("{stem}64_{version}0_0.dll"), cuda));
            } else {
                files.push((format!("{plain}.{version}"), cuda));
            }
        }
        // These are loaded only when all else has failed, to tell the user that they are there.
        files.sort_by_key(|&(_, cuda)| check_version(cuda, gpu).is_err());
        let has_passed_over = Cell::new(false);
        let attempt = |(file, by_name): (String, Option<u32>)| {
            let library = Self::open_file(title, &file).and_then(|library| {
                let cuda = by_name.max(versions::cuda_of_loaded(stem, &library));
                check_version(cuda, gpu).inspect_err(|_| has_passed_over.set(true))?;
                Ok(library)
            });
            (file, library)
        };
        // The loader often knows only the newest of the toolkits that are installed.
        let roots =
            std::iter::once(()).filter(|()| has_passed_over.get()).flat_map(|()| toolkits::all());
        let folders = roots.flat_map(|root| toolkits::library_folders(&root));
        let others =
            folders.filter_map(|folder| Self::files_in(title, stem, &folder).into_iter().next());
        first_usable(title, files.into_iter().chain(others.map(|file| (file, None))).map(attempt))
    }

    /// A folder's files of a library. NVRTC asks the loader for its builtins by name, so those are loaded here.
    pub(crate) fn files_in(title: &'static str, stem: &str, folder: &Path) -> Vec<String> {
        let named = |part: &str| {
            let start = format!("{DLL_PREFIX}{stem}{part}{DLL_SUFFIX}");
            let files = folder.read_dir().into_iter().flatten().flatten();
            let files = files.filter(|file| file.file_name().to_string_lossy().starts_with(&start));
            let mut files: Vec<_> = files.map(|file| file.path().display().to_string()).collect();
            files.sort();
            files
        };
        drop(Self::open_first(title, named("-builtins")));
        named("")
    }

    /// Loads the first of these files that the system can.
    pub(crate) fn open_first(
        title: &'static str,
        files: impl IntoIterator<Item = String>,
    ) -> Result<Self> {
        first_usable(
            title,
            files.into_iter().map(|file| (file.clone(), Self::open_file(title, &file))),
        )
    }

    fn open_file(title: &'static str, file: &str) -> Result<Self, Unusable> {
        if cfg!(miri) {
            return Err(Unusable::Absent);
        }
        // SAFETY: NVIDIA's libraries are made to be loaded at run time, and this one is never unloaded.
        match unsafe { libloading::Library::new(file) } {
            Ok(library) => Ok(Self { title, library: Box::leak(Box::new(library)) }),
            Err(error) => {
                let words = std::error::Error::source(&error).unwrap_or(&error).to_string();
                Err(if says_absent(&words, file) {
                    Unusable::Absent
                } else {
                    Unusable::Broken(words)
                })
            }
        }
    }

    /// Loads files that the library would load later, from the folder that has `function` or else from
    /// wherever the system finds them.
    #[cfg(any(test, feature = "cudnn"))]
    pub(crate) fn open_parts<const K: usize>(
        &self,
        function: &str,
        files: [&str; K],
    ) -> Result<()> {
        // SAFETY: it is not called.
        let loaded = linked::file_of(unsafe { self.function::<extern "C" fn()>(function) }? as _);
        files.into_iter().try_for_each(|file| {
            let beside = loaded
                .as_ref()
                .and_then(|loaded| Some(loaded.with_file_name(file).to_str()?.to_owned()));
            Self::open_first(self.title, beside.into_iter().chain([file.to_owned()])).map(drop)
        })
    }

    /// Looks a function up.
    ///
    /// # Safety
    /// `F` is the function pointer type that the library's header gives `name`.
    pub(crate) unsafe fn function<F: Copy>(&self, name: &str) -> Result<F> {
        // SAFETY: the caller vouches for the type, and the library is never unloaded.
        match unsafe { self.library.get::<F>(name.as_bytes()) } {
            Ok(function) => Ok(*function),
            Err(_) => Err(Error::new(
                ErrorKind::MissingLibrary,
                format!(
                    "{0} is too old: it has no `{name}`; install {0} for CUDA 12 or newer",
                    self.title
                ),
            )),
        }
    }
}

/// Refuses a library for this major version of CUDA, if the driver or the GPU needs an older one.
fn check_version(cuda: Option<u32>, gpu: Option<(u32, u32)>) -> Result<(), Unusable> {
    match (cuda, gpu.zip(gpu.and_then(versions::last_cuda_for)), versions::driver()) {
        (Some(cuda), Some((gpu, last)), _) if cuda > last => {
            Err(Unusable::LacksGpu(cuda, gpu, last))
        }
        (Some(cuda), _, Some(driver)) if cuda > driver => Err(Unusable::TooNew(cuda, driver)),
        _ => Ok(()),
    }
}

/// Whether the loader says that `file` itself is missing, and not something that it needs. Windows
/// has one code for both.
fn says_absent(words: &str, file: &str) -> bool {
    let about_file = words.trim_start_matches("Error loading shared library ").strip_prefix(file);
    about_file
        .is_some_and(|rest| rest.starts_with(": ") && rest.ends_with("No such file or directory"))
        || (cfg!(windows) && words.contains("os error 126"))
}

/// The first of these attempts that succeeds, or an error with what was wrong with each file.
fn first_usable(
    title: &str,
    attempts: impl Iterator<Item = (String, Result<Dylib, Unusable>)>,
) -> Result<Dylib> {
    let path = if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" };
    let (mut reasons, mut fix, mut first) = (Vec::new(), None, None);
    for (file, attempt) in attempts {
        match attempt {
            Ok(library) => return Ok(library),
            Err(Unusable::Absent) => {}
            Err(Unusable::Broken(words)) => {
                reasons.push(format!("`{file}` is there, but the loader says `{words}`"));
                fix = Some(format!("install what it needs, or add the folder of that to {path}"));
            }
            Err(Unusable::TooNew(cuda, driver)) => {
                reasons.push(format!(
                    "`{file}` is for CUDA {cuda}, but the driver is for CUDA {driver}"
                ));
                fix.get_or_insert_with(|| {
                    format!("update the driver, or add the folder of {title} for CUDA {driver} to {path}")
                });
            }
            Err(Unusable::LacksGpu(cuda, (major, minor), last)) => {
                reasons.push(format!(
                    "`{file}` is for CUDA {cuda}, which has no code for this GPU (compute capability {major}.{minor})"
                ));
                fix.get_or_insert_with(|| {
                    format!("install {title} for CUDA {last}, or add its folder to {path}")
                });
            }
        }
        first.get_or_insert(file);
    }
    let why = match fix {
        Some(fix) => format!("{}; {fix}", reasons.join("; ")),
        None => format!(
            "`{}` was not found, with or without a version; install {title}, or add its folder to {path}",
            first.unwrap_or_default(),
        ),
    };
    Err(Error::new(ErrorKind::MissingLibrary, format!("{title} could not be loaded: {why}")))
}

/// Declares a table of C functions, with a `load(&Dylib)` that finds them all or fails.
macro_rules! function_table {
    ($(#[$meta:meta])* $vis:vis struct $table:ident {
        $(fn $name:ident($($arg:ty),* $(,)?) -> $ret:ty;)*
    }) => {
        $(#[$meta])*
        #[allow(non_snake_case, clippy::struct_field_names, reason = "the names are NVIDIA's")]
        $vis struct $table {
            $($vis $name: unsafe extern "C" fn($($arg),*) -> $ret,)*
        }

        impl $table {
            $vis fn load(library: &$crate::base::dylib::Dylib) -> $crate::Result<Self> {
                // SAFETY: each signature in a table is the one in the library's header.
                unsafe { Ok(Self { $($name: library.function(stringify!($name))?,)* }) }
            }
        }
    };
}
pub(crate) use function_table;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_library_is_named() {
        let error = Dylib::open("cuNothing", "cunothing").err().unwrap();
        assert_eq!(error.kind(), ErrorKind::MissingLibrary);
        assert!(error.to_string().contains("install cuNothing"), "{error}");
    }

    #[test]
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    fn a_missing_part_is_named() {
        let library = Dylib::open_first("libm", ["libm.so.6".to_owned()]).unwrap();
        library.open_parts("cbrt", ["libc.so.6"]).unwrap();
        let error = library.open_parts("cbrt", ["libc.so.6", "libpart.so.9"]).unwrap_err();
        assert!(error.to_string().contains("/libpart.so.9` was not found"), "{error}");
    }

    #[test]
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    fn a_missing_function_is_named() {
        let library = Dylib::open_first("libm", ["libm.so.6".to_owned()]).unwrap();
        // SAFETY: nothing is called.
        let error = unsafe { library.function::<extern "C" fn()>("cuNothing") }.unwrap_err();
        assert!(error.to_string().contains("it has no `cuNothing`"), "{error}");
    }
}
