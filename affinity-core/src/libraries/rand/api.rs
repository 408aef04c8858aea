//! cuRAND's functions, and one of its generators.

use std::ffi::c_int;

use cudarc::driver::sys::CUstream;

use crate::base::dylib::function_table;
use crate::libraries::handle::Handle;
use crate::libraries::library::{Status, library};
use crate::libraries::setup::{LibraryHandle, Setup};
use crate::{ANY, Bound, Device, Result};

/// It is quick to seed, and unlike MT19937 shares nothing between generators.
const PHILOX4_32_10: c_int = 161;

function_table! {
    pub(super) struct Api {
        fn curandCreateGenerator(*mut usize, c_int) -> Status;
        fn curandDestroyGenerator(usize) -> Status;
        fn curandSetStream(usize, CUstream) -> Status;
        fn curandSetPseudoRandomGeneratorSeed(usize, u64) -> Status;
        fn curandGenerateSeeds(usize) -> Status;
        fn curandGenerateUniform(usize, u64, usize) -> Status;
        fn curandGenerateUniformDouble(usize, u64, usize) -> Status;
        fn curandGenerateNormal(usize, u64, usize, f32, f32) -> Status;
        fn curandGenerateNormalDouble(usize, u64, usize, f64, f64) -> Status;
    }
}

library! {
    title: "cuRAND", stem: "curand", in_cudarc: true,
    create: "curandCreateGenerator" = curandCreateGenerator(PHILOX4_32_10),
    destroy: "curandDestroyGenerator" = curandDestroyGenerator,
    set_stream: "curandSetStream" = curandSetStream,
    statuses: &[
        (100, "VERSION_MISMATCH"),
        (101, "NOT_INITIALIZED"),
        (102, "ALLOCATION_FAILED"),
        (103, "TYPE_ERROR"),
        (104, "OUT_OF_RANGE"),
        (105, "LENGTH_NOT_MULTIPLE"),
        (201, "LAUNCH_FAILURE"),
        (202, "PREEXISTING_FAILURE"),
        (203, "INITIALIZATION_FAILED"),
        (204, "ARCH_MISMATCH"),
        (999, "INTERNAL_ERROR"),
    ],
}

/// A reset does nothing, as a generator's seed and offset are its owner's to change.
impl Setup for Api {
    /// The seed, and how many numbers have been drawn.
    type State = (u64, u64);
}

pub(super) fn seeded(gpu: &Device<ANY, Bound>, seed: u64) -> Result<LibraryHandle<Api>> {
    let mut generator = LibraryHandle { state: (seed, 0), ..LibraryHandle::create(gpu)? };
    // SAFETY: the token's stream is live, its context is current, and the calls touch only the generator's own memory.
    unsafe {
        generator.set_stream(gpu.queue().stream.0 as _)?;
        let set = |api: &Api, raw| (api.curandSetPseudoRandomGeneratorSeed)(raw, seed);
        generator.object.call("curandSetPseudoRandomGeneratorSeed", set)?;
        // The first draw would do this, at a time when another thread may be capturing.
        generator.object.call("curandGenerateSeeds", |api, raw| (api.curandGenerateSeeds)(raw))?;
    }
    Ok(generator)
}
