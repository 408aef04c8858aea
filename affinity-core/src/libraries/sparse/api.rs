//! cuSPARSE's functions, and its pooled handle.

use std::ffi::{c_int, c_void};

use cudarc::driver::sys::CUstream;

use crate::base::dylib::function_table;
use crate::libraries::handle::{Handle, Pool};
use crate::libraries::library::{Library, Status, load_from};
use crate::libraries::object::Object;
use crate::{ANY, Bound, Device, Result};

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

impl Library for Api {
    const TITLE: &'static str = "cuSPARSE";
    const CREATE: &'static str = "cusparseCreate";
    const DESTROY: &'static str = "cusparseDestroy";
    const STATUSES: &'static [(Status, &'static str)] = &[
        (1, "NOT_INITIALIZED"),
        (2, "ALLOC_FAILED"),
        (3, "INVALID_VALUE"),
        (4, "ARCH_MISMATCH"),
        (5, "MAPPING_ERROR"),
        (6, "EXECUTION_FAILED"),
        (7, "INTERNAL_ERROR"),
        (10, "NOT_SUPPORTED"),
        (11, "INSUFFICIENT_RESOURCES"),
    ];

    load_from!(Api, "cusparse");

    unsafe fn destroy(&self, handle: usize) -> Status {
        // SAFETY: the caller gives up a live handle.
        unsafe { (self.cusparseDestroy)(handle) }
    }
}

pub(super) static POOL: Pool<SparseHandle> = Pool::new();

pub(super) struct SparseHandle(pub(super) Object<Api>);

impl Handle for SparseHandle {
    fn create(gpu: &Device<ANY, Bound>) -> Result<Self> {
        // SAFETY: it writes one handle.
        let create = |api: &Api, raw: &mut usize| unsafe { (api.cusparseCreate)(raw) };
        Object::create(gpu.queue(), create).map(Self)
    }

    unsafe fn set_stream(&mut self, stream: CUstream) -> Result<()> {
        // SAFETY: the stream is live.
        let set = |api: &Api, raw| unsafe { (api.cusparseSetStream)(raw, stream) };
        self.0.set_stream("cusparseSetStream", stream, set)
    }

    fn reset(&mut self) -> Result<()> {
        // SAFETY: zero is host pointer mode.
        let set = |api: &Api, raw| unsafe { (api.cusparseSetPointerMode)(raw, 0) };
        self.0.call("cusparseSetPointerMode", set)
    }
}

#[test]
fn the_library_is_whole_or_absent() {
    crate::libraries::library::assert_whole_or_absent::<Api>();
}
