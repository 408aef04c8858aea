//! cuDNN's functions, and its pooled handle.

use std::ffi::{c_int, c_void};

use cudarc::driver::sys::CUstream;

use crate::base::dylib::function_table;
use crate::libraries::descriptor::{Descriptor, checked, descriptor};
use crate::libraries::handle::Pool;
use crate::libraries::library::{Status, library};
use crate::libraries::object::Object;
use crate::libraries::setup::LibraryHandle;
use crate::{Float, Result};

pub(super) const TENSOR_NCHW: c_int = 0;

/// cuDNN's own file only forwards to these, and aborts the process at a call if one is missing.
const PARTS: [&str; 3] = if cfg!(windows) {
    ["cudnn_graph64_9.dll", "cudnn_ops64_9.dll", "cudnn_cnn64_9.dll"]
} else {
    ["libcudnn_graph.so.9", "libcudnn_ops.so.9", "libcudnn_cnn.so.9"]
};

type Scalar = *const c_void;

/// A `cudnnConvolutionFwdAlgoPerf_t`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(super) struct Candidate {
    pub(super) algorithm: c_int,
    pub(super) status: Status,
    time: f32,
    memory: usize,
    rest: [c_int; 5],
}

function_table! {
    pub(super) struct Api {
        fn cudnnCreate(*mut usize) -> Status;
        fn cudnnDestroy(usize) -> Status;
        fn cudnnSetStream(usize, CUstream) -> Status;
        fn cudnnCreateTensorDescriptor(*mut usize) -> Status;
        fn cudnnSetTensor4dDescriptor(usize, c_int, c_int, c_int, c_int, c_int, c_int) -> Status;
        fn cudnnDestroyTensorDescriptor(usize) -> Status;
        fn cudnnCreateFilterDescriptor(*mut usize) -> Status;
        fn cudnnSetFilter4dDescriptor(usize, c_int, c_int, c_int, c_int, c_int, c_int) -> Status;
        fn cudnnDestroyFilterDescriptor(usize) -> Status;
        fn cudnnCreateConvolutionDescriptor(*mut usize) -> Status;
        fn cudnnSetConvolution2dDescriptor(
            usize, c_int, c_int, c_int, c_int, c_int, c_int, c_int, c_int,
        ) -> Status;
        fn cudnnSetConvolutionMathType(usize, c_int) -> Status;
        fn cudnnDestroyConvolutionDescriptor(usize) -> Status;
        fn cudnnGetConvolutionForwardAlgorithm_v7(
            usize, usize, usize, usize, usize, c_int, *mut c_int, *mut Candidate,
        ) -> Status;
        fn cudnnGetConvolutionForwardWorkspaceSize(
            usize, usize, usize, usize, usize, c_int, *mut usize,
        ) -> Status;
        fn cudnnConvolutionForward(
            usize, Scalar, usize, u64, usize, u64, usize, c_int, u64, usize, Scalar, usize, u64,
        ) -> Status;
        fn cudnnSoftmaxForward(
            usize, c_int, c_int, Scalar, usize, u64, Scalar, usize, u64,
        ) -> Status;
    }
}

library! {
    title: "cuDNN", stem: "cudnn", in_cudarc: false, parts: PARTS,
    create: "cudnnCreate" = cudnnCreate,
    destroy: "cudnnDestroy" = cudnnDestroy,
    set_stream: "cudnnSetStream" = cudnnSetStream,
    statuses: &[
        (1001, "NOT_INITIALIZED"),
        (1002, "SUBLIBRARY_VERSION_MISMATCH"),
        (1008, "SUBLIBRARY_LOADING_FAILED"),
        (2000, "BAD_PARAM"),
        (2003, "BAD_PARAM_MISALIGNED_POINTER"),
        (2007, "BAD_PARAM_STREAM_MISMATCH"),
        (3000, "NOT_SUPPORTED"),
        (3002, "NOT_SUPPORTED_SHAPE"),
        (3007, "NOT_SUPPORTED_ARCH_MISMATCH"),
        (3008, "NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING"),
        (4000, "INTERNAL_ERROR"),
        (4004, "DEVICE_ALLOCATION_FAILED"),
        (5000, "EXECUTION_FAILED"),
        (5003, "EXECUTION_FAILED_CUDART"),
    ],
}

/// `CUDNN_DATA_DOUBLE` or `CUDNN_DATA_FLOAT`.
pub(super) fn data_type<T: Float>() -> c_int {
    T::IS_DOUBLE.into()
}

impl Api {
    /// Describes a dense tensor.
    #[rustfmt::skip]
    pub(super) fn tensor<T: Float>(
        &self,
        object: &Object<Self>,
        [images, channels, height, width]: [c_int; 4],
    ) -> Result<Descriptor> {
        let ty = data_type::<T>();
        // SAFETY: the functions are those of a tensor's descriptor.
        unsafe {
            let tensor =
                descriptor!(object, self.cudnnCreateTensorDescriptor(), cudnnDestroyTensorDescriptor)?;
            checked!(object, self.cudnnSetTensor4dDescriptor(
                tensor.raw, TENSOR_NCHW, ty, images, channels, height, width,
            ))?;
            Ok(tensor)
        }
    }
}

pub(super) static POOL: Pool<LibraryHandle<Api>> = Pool::new();
