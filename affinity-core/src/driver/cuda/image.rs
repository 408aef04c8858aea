//! Loading PTX, cubins and fatbins.

use std::ffi::c_void;

use cudarc::driver::sys::CUjit_option;

use super::entry::{Api, answer, call};
use super::query;
use crate::driver::RawModule;
use crate::{ErrorKind, Result};

/// # Safety
/// `image` is PTX, or a well-formed cubin or fatbin: the driver is not told its length.
pub(super) unsafe fn load(api: &Api, image: &[u8]) -> Result<RawModule> {
    // `include_bytes!` aligns nothing, and PTX needs a NUL after it.
    let mut aligned = vec![0_u64; image.len() / 8 + 1];
    bytemuck::cast_slice_mut(&mut aligned)[..image.len()].copy_from_slice(image);

    let mut log = vec![0_u8; 16 << 10];
    let mut options =
        [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values: [*mut c_void; 2] =
        [log.as_mut_ptr().cast(), std::ptr::without_provenance_mut(log.len())];
    // SAFETY: the caller vouches for the image, and the log is as long as the driver is told.
    unsafe { answer!(api.cuModuleLoadDataEx(aligned.as_ptr().cast(), 2, options.as_mut_ptr(), values.as_mut_ptr())) }
    .map_err(|error| {
        let fix = match error.driver_code() {
            Some(200 | 218 | 300) => "the PTX or image is not valid; build it again, with a toolkit no newer than the driver",
            Some(209) => "the image has no code for this GPU; build it for this architecture, or with PTX",
            Some(222) => "the PTX is newer than the driver; update the driver, or build with an older toolkit",
            _ => return error,
        };
        error.reworded(ErrorKind::Compile, |why| format!("{fix} ({why})\n{}", query::text(&log)).trim_end().to_owned())
    })
}
