//! cuFFT's functions, and the plans behind one of ours.

use std::ffi::c_int;

use cudarc::driver::sys::CUstream;

use super::shape::Shape;
use crate::base::dylib::function_table;
use crate::libraries::handle::Handle;
use crate::libraries::library::{Status, library};
use crate::libraries::object::Object;
use crate::libraries::setup::{LibraryHandle, Setup};
use crate::libraries::shape::int;
use crate::{ANY, Bound, Device, Result};

function_table! {
    pub(super) struct Api {
        fn cufftCreate(*mut c_int) -> Status;
        fn cufftDestroy(c_int) -> Status;
        fn cufftSetAutoAllocation(c_int, c_int) -> Status;
        fn cufftMakePlanMany(
            c_int, c_int, *mut c_int, *mut c_int, c_int, c_int, *mut c_int, c_int, c_int,
            c_int, c_int, *mut usize,
        ) -> Status;
        fn cufftSetWorkArea(c_int, u64) -> Status;
        fn cufftSetStream(c_int, CUstream) -> Status;
        fn cufftExecC2C(c_int, u64, u64, c_int) -> Status;
        fn cufftExecZ2Z(c_int, u64, u64, c_int) -> Status;
        fn cufftExecR2C(c_int, u64, u64) -> Status;
        fn cufftExecD2Z(c_int, u64, u64) -> Status;
        fn cufftExecC2R(c_int, u64, u64) -> Status;
        fn cufftExecZ2D(c_int, u64, u64) -> Status;
    }
}

/// A `cufftHandle`, from the number that an [`Object`] keeps.
#[expect(clippy::cast_possible_truncation, reason = "it was widened from 32 bits")]
pub(super) fn plan(raw: usize) -> c_int {
    (raw as u32).cast_signed()
}

library! {
    title: "cuFFT", stem: "cufft", in_cudarc: false,
    create: "cufftCreate" = cufftCreate,
    destroy: "cufftDestroy" = cufftDestroy,
    set_stream: "cufftSetStream" = cufftSetStream,
    statuses: &[
        (1, "INVALID_PLAN"),
        (2, "ALLOC_FAILED"),
        (4, "INVALID_VALUE"),
        (5, "INTERNAL_ERROR"),
        (6, "EXEC_FAILED"),
        (7, "SETUP_FAILED"),
        (8, "INVALID_SIZE"),
        (13, "NO_WORKSPACE"),
        (16, "NOT_SUPPORTED"),
        (17, "MISSING_DEPENDENCY"),
        (18, "NVRTC_FAILURE"),
        (19, "NVJITLINK_FAILURE"),
    ],
}

/// A `cufftType` in single precision.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Complex = 0x29,
    FromReal = 0x2a,
    ToReal = 0x2c,
}

/// What turns a [`Kind`] into its twin in double precision.
const DOUBLE: c_int = 0x40;

/// One cuFFT plan for complex data, or one for each direction for real data.
pub(super) struct Plans(pub(super) Vec<LibraryHandle<Api>>);

impl Plans {
    /// The shape has been checked.
    pub(super) fn of(
        gpu: &Device<ANY, Bound>,
        shape: Shape,
        kinds: &[Kind],
        double: bool,
    ) -> Result<Self> {
        let mut plans = Self::create(gpu)?;
        for &kind in kinds {
            plans.0.push(make(gpu, shape, kind as c_int + if double { DOUBLE } else { 0 })?);
        }
        plans.reset().map(|()| plans)
    }
}

#[rustfmt::skip]
fn make(gpu: &Device<ANY, Bound>, shape: Shape, ty: c_int) -> Result<LibraryHandle<Api>> {
    let size = |size| int("Plan::new", "a size", size);
    let (mut sizes, batch) = ([size(shape.rows)?, size(shape.columns)?], size(shape.batch)?);
    let (rank, sizes) = if shape.rows == 1 { (1, &mut sizes[1..]) } else { (2, &mut sizes[..]) };
    let mut handle = LibraryHandle::<Api>::create(gpu)?;
    let object = &mut handle.object;
    let (mut bytes, dense) = (0, std::ptr::null_mut());
    // SAFETY: there are `rank` sizes, no embedding means dense data, and one size is written.
    unsafe {
        object.call("cufftSetAutoAllocation", |api, raw| {
            (api.cufftSetAutoAllocation)(plan(raw), 0)
        })?;
        object.call("cufftMakePlanMany", |api, raw| {
            let (sizes, bytes) = (sizes.as_mut_ptr(), &raw mut bytes);
            (api.cufftMakePlanMany)(plan(raw), rank, sizes, dense, 1, 0, dense, 1, 0, ty, batch, bytes)
        })?;
    }
    object.reserve(gpu.queue(), bytes.max(1)).map(|()| handle)
}

impl Setup for Api {
    type State = ();

    fn reset(object: &Object<Self>, (): &mut ()) -> Result<()> {
        // SAFETY: the area is as large as the plan asked, and lives as long as it does.
        let set =
            |api: &Api, raw| unsafe { (api.cufftSetWorkArea)(plan(raw), object.workspace().0) };
        object.call("cufftSetWorkArea", set)
    }
}

impl Handle for Plans {
    fn create(_: &Device<ANY, Bound>) -> Result<Self> {
        Ok(Self(Vec::new()))
    }

    unsafe fn set_stream(&mut self, stream: CUstream) -> Result<()> {
        // SAFETY: the caller's duties are the same.
        self.0.iter_mut().try_for_each(|plan| unsafe { plan.set_stream(stream) })
    }

    fn reset(&mut self) -> Result<()> {
        self.0.iter_mut().try_for_each(Handle::reset)
    }
}
