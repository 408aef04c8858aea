//! cuSPARSE's functions, and its pooled handle.

use std::ffi::{c_int, c_void};

use cudarc::driver::sys::CUstream;

use crate::Result;
use crate::base::dylib::function_table;
use crate::libraries::handle::Pool;
use crate::libraries::library::{Status, library};
use crate::libraries::object::Object;
use crate::libraries::setup::{LibraryHandle, Setup};

type Scalar = *const c_void;

function_table! {
    pub(super) struct Api {
        fn cusparseCreate(*mut usize) -> Status;
        fn cusparseDestroy(usize) -> Status;
        fn cusparseSetStream(usize, CUstream) -> Status;
        fn cusparseSetPointerMode(usize, c_int) -> Status;
        fn cusparseCreateCoo(*mut usize, i64, i64, i64, u64, u64, u64, c_int, c_int, c_int) -> Status;
        fn cusparseDestroySpMat(usize) -> Status;
        fn cusparseCreateDnVec(*mut usize, i64, u64, c_int) -> Status;
        fn cusparseDestroyDnVec(usize) -> Status;
        fn cusparseSpMV_bufferSize(
            usize, c_int, Scalar, usize, usize, Scalar, usize, c_int, c_int, *mut usize,
        ) -> Status;
        fn cusparseSpMV(
            usize, c_int, Scalar, usize, usize, Scalar, usize, c_int, c_int, u64,
        ) -> Status;
    }
}

library! {
    title: "cuSPARSE", stem: "cusparse", in_cudarc: true,
    create: "cusparseCreate" = cusparseCreate,
    destroy: "cusparseDestroy" = cusparseDestroy,
    set_stream: "cusparseSetStream" = cusparseSetStream,
    statuses: &[
        (1, "NOT_INITIALIZED"),
        (2, "ALLOC_FAILED"),
        (3, "INVALID_VALUE"),
        (4, "ARCH_MISMATCH"),
        (5, "MAPPING_ERROR"),
        (6, "EXECUTION_FAILED"),
        (7, "INTERNAL_ERROR"),
        (10, "NOT_SUPPORTED"),
        (11, "INSUFFICIENT_RESOURCES"),
    ],
}

pub(super) static POOL: Pool<LibraryHandle<Api>> = Pool::new();

impl Setup for Api {
    type State = ();

    fn reset(object: &Object<Self>, (): &mut ()) -> Result<()> {
        // SAFETY: zero is host pointer mode.
        let set = |api: &Api, raw| unsafe { (api.cusparseSetPointerMode)(raw, 0) };
        object.call("cusparseSetPointerMode", set)
    }
}
