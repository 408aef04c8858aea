//! Which CUDA a copy of a library is for, and whether the driver and the GPUs can run it.
//!
//! A driver runs libraries for its own major version of CUDA, and for older ones. Whatever the driver, those for
//! CUDA 13 have no code for GPUs before compute capability 7.5.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use super::dylib::Dylib;

/// As `cuDriverGetVersion` gives it, or 0 until the driver is loaded.
static DRIVER: AtomicU32 = AtomicU32::new(0);

pub(crate) fn set_driver(version: u32) {
    DRIVER.store(version, Ordering::Relaxed);
}

/// The compute capability of each GPU that the driver shows.
static GPUS: OnceLock<Vec<(u32, u32)>> = OnceLock::new();

pub(crate) fn set_gpus(capabilities: Vec<(u32, u32)>) {
    GPUS.get_or_init(|| capabilities);
}

#[cfg(any(test, feature = "_library", feature = "nccl", feature = "nvtx"))]
pub(super) fn gpus() -> &'static [(u32, u32)] {
    GPUS.get().map_or(&[], Vec::as_slice)
}

/// The last major version of CUDA for GPUs of this compute capability, if a later one has dropped them.
pub(crate) fn last_cuda_for(capability: (u32, u32)) -> Option<u32> {
    ((5, 0)..(7, 5)).contains(&capability).then_some(12)
}

/// The driver's major version of CUDA, if it is loaded.
pub(super) fn driver() -> Option<u32> {
    Some(DRIVER.load(Ordering::Relaxed) / 1000).filter(|&major| major > 0)
}

/// Whether the driver is loaded, and is for just this version of CUDA.
pub(crate) fn is_drivers((major, minor): (u32, u32)) -> bool {
    DRIVER.load(Ordering::Relaxed) == 1000 * major + 10 * minor
}

/// The major version of CUDA that a library's own version goes with, where that is known. It is the
/// lowest possible one if `minor` is 0.
pub(super) fn cuda_of(stem: &str, major: u32, minor: u32) -> Option<u32> {
    match stem {
        "nvrtc" | "cublas" | "cublasLt" => Some(major),
        "cufft" | "cusolver" => Some(major.saturating_add(1)),
        // These kept their major version, and so their file name, in CUDA 13.
        "cusparse" => ((major, minor) >= (12, 6)).then_some(13),
        "curand" => ((major, minor) >= (10, 4)).then_some(13),
        _ => None,
    }
}

/// The function that tells a library's version.
pub(super) fn function_of(stem: &str) -> Option<&'static str> {
    Some(match stem {
        "nvrtc" => "nvrtcVersion",
        "cublas" => "cublasGetProperty",
        "cublasLt" => "cublasLtGetProperty",
        "cudnn" => "cudnnGetProperty",
        "cufft" => "cufftGetProperty",
        "curand" => "curandGetProperty",
        "cusolver" => "cusolverGetProperty",
        "cusparse" => "cusparseGetProperty",
        "nccl" => "ncclGetVersion",
        _ => return None,
    })
}

/// [`cuda_of`] the version that a loaded library gives for itself.
pub(crate) fn cuda_of_loaded(stem: &str, library: &Dylib) -> Option<u32> {
    type Version = unsafe extern "C" fn(*mut u32, *mut u32) -> c_int;
    type Property = unsafe extern "C" fn(c_int, *mut u32) -> c_int;
    let (name, mut major, mut minor) = (function_of(stem)?, 0, 0);
    // SAFETY: these are the signatures in the headers, and each call writes one `int` to each pointer.
    let told = unsafe {
        match stem {
            // Their versions say nothing of CUDA's.
            "cudnn" | "nccl" => false,
            "nvrtc" => library.function::<Version>(name).ok()?(&raw mut major, &raw mut minor) == 0,
            _ => {
                let property = library.function::<Property>(name).ok()?;
                property(0, &raw mut major) == 0 && property(1, &raw mut minor) == 0
            }
        }
    };
    cuda_of(stem, major, minor).filter(|_| told)
}
