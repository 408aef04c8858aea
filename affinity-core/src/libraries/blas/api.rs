//! cuBLAS's functions, and its pooled handle.

use std::ffi::{c_int, c_void};

use cudarc::driver::sys::CUstream;

use super::MathMode;
use crate::Result;
use crate::base::dylib::function_table;
use crate::context::slot::Slot;
use crate::libraries::gemm::handles::{STATUSES, workspace_size};
use crate::libraries::handle::Pool;
use crate::libraries::library::{Status, library};
use crate::libraries::object::Object;
use crate::libraries::setup::{LibraryHandle, Setup};

type Scalar = *const c_void;

function_table! {
    pub(super) struct Api {
        fn cublasCreate_v2(*mut usize) -> Status;
        fn cublasDestroy_v2(usize) -> Status;
        fn cublasSetStream_v2(usize, CUstream) -> Status;
        fn cublasSetWorkspace_v2(usize, u64, usize) -> Status;
        fn cublasSetPointerMode_v2(usize, c_int) -> Status;
        fn cublasSetAtomicsMode(usize, c_int) -> Status;
        fn cublasSetMathMode(usize, c_int) -> Status;
        fn cublasSetSmCountTarget(usize, c_int) -> Status;
        fn cublasSaxpy_v2(usize, c_int, Scalar, u64, c_int, u64, c_int) -> Status;
        fn cublasDaxpy_v2(usize, c_int, Scalar, u64, c_int, u64, c_int) -> Status;
        fn cublasSscal_v2(usize, c_int, Scalar, u64, c_int) -> Status;
        fn cublasDscal_v2(usize, c_int, Scalar, u64, c_int) -> Status;
        fn cublasSdot_v2(usize, c_int, u64, c_int, u64, c_int, *mut c_void) -> Status;
        fn cublasDdot_v2(usize, c_int, u64, c_int, u64, c_int, *mut c_void) -> Status;
        fn cublasSgemv_v2(
            usize, c_int, c_int, c_int, Scalar, u64, c_int, u64, c_int, Scalar, u64, c_int,
        ) -> Status;
        fn cublasDgemv_v2(
            usize, c_int, c_int, c_int, Scalar, u64, c_int, u64, c_int, Scalar, u64, c_int,
        ) -> Status;
        fn cublasSgemm_v2(
            usize, c_int, c_int, c_int, c_int, c_int,
            Scalar, u64, c_int, u64, c_int, Scalar, u64, c_int,
        ) -> Status;
        fn cublasDgemm_v2(
            usize, c_int, c_int, c_int, c_int, c_int,
            Scalar, u64, c_int, u64, c_int, Scalar, u64, c_int,
        ) -> Status;
        fn cublasGemmEx(
            usize, c_int, c_int, c_int, c_int, c_int,
            Scalar, u64, c_int, c_int, u64, c_int, c_int, Scalar, u64, c_int, c_int,
            c_int, c_int,
        ) -> Status;
        fn cublasGemmStridedBatchedEx(
            usize, c_int, c_int, c_int, c_int, c_int,
            Scalar, u64, c_int, c_int, i64, u64, c_int, c_int, i64, Scalar, u64, c_int, c_int, i64,
            c_int, c_int, c_int,
        ) -> Status;
    }
}

library! {
    title: "cuBLAS", stem: "cublas", in_cudarc: true,
    create: "cublasCreate" = cublasCreate_v2,
    destroy: "cublasDestroy" = cublasDestroy_v2,
    set_stream: "cublasSetStream" = cublasSetStream_v2,
    statuses: STATUSES,
}

pub(super) static POOL: Pool<LibraryHandle<Api>> = Pool::new();

impl LibraryHandle<Api> {
    /// The handle, with this math mode.
    #[inline]
    pub(super) fn in_mode(&mut self, mode: MathMode) -> Result<&Object<Api>> {
        if self.state.is_unknown || self.state.mode != mode {
            self.set_mode(mode)?;
        }
        Ok(&self.object)
    }

    #[cold]
    fn set_mode(&mut self, mode: MathMode) -> Result<()> {
        let value = match mode {
            MathMode::Default => 0,
            MathMode::Pedantic => 2,
            MathMode::Tf32 => 3,
        };
        // SAFETY: the value is a `cublasMath_t`.
        let set = |api: &Api, raw| unsafe { (api.cublasSetMathMode)(raw, value) };
        self.object
            .call("cublasSetMathMode", set)
            .map(|()| self.state = Math { mode, is_unknown: false })
    }
}

#[derive(Default)]
pub(super) struct Math {
    mode: MathMode,
    is_unknown: bool,
}

impl Setup for Api {
    type State = Math;

    /// Without a workspace of ours, cuBLAS would allocate inside a capture.
    fn workspace_size(slot: &Slot) -> usize {
        workspace_size(slot)
    }

    /// Setting the stream has put cuBLAS's own workspace back.
    fn after_new_stream(object: &Object<Self>) -> Result<()> {
        let (address, bytes) = object.workspace();
        // SAFETY: the workspace lives as long as the handle.
        let set = |api: &Api, raw| unsafe { (api.cublasSetWorkspace_v2)(raw, address, bytes) };
        object.call("cublasSetWorkspace", set)
    }

    fn reset(object: &Object<Self>, math: &mut Math) -> Result<()> {
        math.is_unknown = true;
        // SAFETY: zero is each setting's default: host pointers, no atomics, all multiprocessors.
        unsafe {
            object
                .call("cublasSetPointerMode", |api, raw| (api.cublasSetPointerMode_v2)(raw, 0))?;
            object.call("cublasSetAtomicsMode", |api, raw| (api.cublasSetAtomicsMode)(raw, 0))?;
            object.call("cublasSetSmCountTarget", |api, raw| (api.cublasSetSmCountTarget)(raw, 0))
        }
    }
}
