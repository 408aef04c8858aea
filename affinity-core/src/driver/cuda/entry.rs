//! The driver's entry points, each found before it is first called.
//!
//! They are declared here with integer results. cudarc's return its `CUresult` enum, for which a code
//! from a newer driver would be undefined behaviour. Its enums serve only as arguments.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

use cudarc::driver::sys::{
    CUDA_MEMCPY2D, CUDA_MEMCPY3D, CUDA_MEMCPY3D_PEER, CUcontext, CUdevice, CUdevice_attribute,
    CUevent, CUfunction, CUfunction_attribute, CUgraph, CUgraphExec, CUgraphNode, CUhostFn,
    CUjit_option, CUmemAccessDesc, CUmemAllocationProp, CUmemLocation, CUmemPool_attribute,
    CUmemPoolProps, CUmemoryPool, CUmodule, CUpointer_attribute, CUstream, CUuserObject, CUuuid,
};
use once_cell::sync::OnceCell;

use crate::base::dylib::{Dylib, function_table};
use crate::base::versions;
use crate::{Error, ErrorKind, Result};

function_table! {
    /// What every CUDA 12 driver exports.
    pub(super) struct Api {
        fn cuInit(c_uint) -> u32;
        fn cuDriverGetVersion(*mut c_int) -> u32;
        fn cuDeviceGetCount(*mut c_int) -> u32;
        fn cuDeviceGet(*mut CUdevice, c_int) -> u32;
        fn cuDeviceGetName(*mut c_char, c_int, CUdevice) -> u32;
        fn cuDeviceGetUuid_v2(*mut CUuuid, CUdevice) -> u32;
        fn cuDeviceGetPCIBusId(*mut c_char, c_int, CUdevice) -> u32;
        fn cuDeviceGetAttribute(*mut c_int, CUdevice_attribute, CUdevice) -> u32;
        fn cuDeviceCanAccessPeer(*mut c_int, CUdevice, CUdevice) -> u32;
        fn cuDevicePrimaryCtxRetain(*mut CUcontext, CUdevice) -> u32;
        fn cuDevicePrimaryCtxRelease_v2(CUdevice) -> u32;
        fn cuDevicePrimaryCtxGetState(CUdevice, *mut c_uint, *mut c_int) -> u32;
        fn cuCtxGetDevice(*mut CUdevice) -> u32;
        fn cuCtxGetCurrent(*mut CUcontext) -> u32;
        fn cuCtxSetCurrent(CUcontext) -> u32;
        fn cuCtxPushCurrent_v2(CUcontext) -> u32;
        fn cuCtxPopCurrent_v2(*mut CUcontext) -> u32;
        fn cuCtxGetId(CUcontext, *mut u64) -> u32;
        fn cuCtxCreate_v2(*mut CUcontext, c_uint, CUdevice) -> u32;
        fn cuCtxDestroy_v2(CUcontext) -> u32;
        fn cuCtxSynchronize() -> u32;
        fn cuCtxEnablePeerAccess(CUcontext, c_uint) -> u32;
        fn cuCtxDisablePeerAccess(CUcontext) -> u32;
        fn cuCtxGetStreamPriorityRange(*mut c_int, *mut c_int) -> u32;
        fn cuStreamCreateWithPriority(*mut CUstream, c_uint, c_int) -> u32;
        fn cuStreamDestroy_v2(CUstream) -> u32;
        fn cuStreamSynchronize(CUstream) -> u32;
        fn cuStreamQuery(CUstream) -> u32;
        fn cuStreamWaitEvent(CUstream, CUevent, c_uint) -> u32;
        fn cuEventCreate(*mut CUevent, c_uint) -> u32;
        fn cuEventRecord(CUevent, CUstream) -> u32;
        fn cuEventQuery(CUevent) -> u32;
        fn cuEventSynchronize(CUevent) -> u32;
        fn cuEventElapsedTime(*mut f32, CUevent, CUevent) -> u32;
        fn cuEventDestroy_v2(CUevent) -> u32;
        fn cuMemGetInfo_v2(*mut usize, *mut usize) -> u32;
        fn cuMemAlloc_v2(*mut u64, usize) -> u32;
        fn cuMemFree_v2(u64) -> u32;
        fn cuMemAllocFromPoolAsync(*mut u64, usize, CUmemoryPool, CUstream) -> u32;
        fn cuMemFreeAsync(u64, CUstream) -> u32;
        fn cuMemGetAllocationGranularity(*mut usize, *const CUmemAllocationProp, u32) -> u32;
        fn cuMemAddressReserve(*mut u64, usize, usize, u64, u64) -> u32;
        fn cuMemAddressFree(u64, usize) -> u32;
        fn cuMemCreate(*mut u64, usize, *const CUmemAllocationProp, u64) -> u32;
        fn cuMemRelease(u64) -> u32;
        fn cuMemMap(u64, usize, usize, u64, u64) -> u32;
        fn cuMemUnmap(u64, usize) -> u32;
        fn cuMemSetAccess(u64, usize, *const CUmemAccessDesc, usize) -> u32;
        fn cuMemPoolCreate(*mut CUmemoryPool, *const CUmemPoolProps) -> u32;
        fn cuMemPoolDestroy(CUmemoryPool) -> u32;
        fn cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, *mut c_void) -> u32;
        fn cuMemPoolGetAttribute(CUmemoryPool, CUmemPool_attribute, *mut c_void) -> u32;
        fn cuMemPoolTrimTo(CUmemoryPool, usize) -> u32;
        fn cuDeviceGetDefaultMemPool(*mut CUmemoryPool, CUdevice) -> u32;
        fn cuMemPoolGetAccess(*mut u32, CUmemoryPool, *mut CUmemLocation) -> u32;
        fn cuMemPoolSetAccess(CUmemoryPool, *const CUmemAccessDesc, usize) -> u32;
        fn cuMemHostRegister_v2(*mut c_void, usize, c_uint) -> u32;
        fn cuMemHostGetDevicePointer_v2(*mut u64, *mut c_void, c_uint) -> u32;
        fn cuMemHostUnregister(*mut c_void) -> u32;
        fn cuPointerGetAttributes(c_uint, *mut CUpointer_attribute, *mut *mut c_void, u64) -> u32;
        fn cuMemsetD8Async(u64, u8, usize, CUstream) -> u32;
        fn cuMemsetD16Async(u64, u16, usize, CUstream) -> u32;
        fn cuMemsetD32Async(u64, c_uint, usize, CUstream) -> u32;
        fn cuMemcpyHtoDAsync_v2(u64, *const c_void, usize, CUstream) -> u32;
        fn cuMemcpyDtoHAsync_v2(*mut c_void, u64, usize, CUstream) -> u32;
        fn cuMemcpyDtoDAsync_v2(u64, u64, usize, CUstream) -> u32;
        fn cuMemcpyPeerAsync(u64, CUcontext, u64, CUcontext, usize, CUstream) -> u32;
        fn cuMemcpy2DAsync_v2(*const CUDA_MEMCPY2D, CUstream) -> u32;
        fn cuMemcpy3DPeerAsync(*const CUDA_MEMCPY3D_PEER, CUstream) -> u32;
        fn cuModuleLoadDataEx(
            *mut CUmodule, *const c_void, c_uint, *mut CUjit_option, *mut *mut c_void,
        ) -> u32;
        fn cuModuleGetFunction(*mut CUfunction, CUmodule, *const c_char) -> u32;
        fn cuModuleGetGlobal_v2(*mut u64, *mut usize, CUmodule, *const c_char) -> u32;
        fn cuFuncGetAttribute(*mut c_int, CUfunction_attribute, CUfunction) -> u32;
        fn cuFuncSetAttribute(CUfunction, CUfunction_attribute, c_int) -> u32;
        fn cuLaunchKernel(
            CUfunction, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, CUstream,
            *mut *mut c_void, *mut *mut c_void,
        ) -> u32;
        fn cuThreadExchangeStreamCaptureMode(*mut u32) -> u32;
        fn cuStreamBeginCapture_v2(CUstream, u32) -> u32;
        fn cuStreamEndCapture(CUstream, *mut CUgraph) -> u32;
        fn cuStreamGetCtx(CUstream, *mut CUcontext) -> u32;
        fn cuStreamIsCapturing(CUstream, *mut u32) -> u32;
        fn cuStreamGetCaptureInfo_v2(
            CUstream, *mut u32, *mut u64, *mut CUgraph, *mut *const CUgraphNode, *mut usize,
        ) -> u32;
        fn cuUserObjectCreate(*mut CUuserObject, *mut c_void, CUhostFn, c_uint, c_uint) -> u32;
        fn cuUserObjectRelease(CUuserObject, c_uint) -> u32;
        fn cuGraphRetainUserObject(CUgraph, CUuserObject, c_uint, c_uint) -> u32;
        fn cuGraphInstantiateWithFlags(*mut CUgraphExec, CUgraph, u64) -> u32;
        fn cuGraphAddMemcpyNode(
            *mut CUgraphNode, CUgraph, *const CUgraphNode, usize, *const CUDA_MEMCPY3D, CUcontext,
        ) -> u32;
        fn cuGraphAddDependencies(CUgraph, *const CUgraphNode, *const CUgraphNode, usize) -> u32;
        fn cuGraphNodeGetDependentNodes(CUgraphNode, *mut CUgraphNode, *mut usize) -> u32;
        fn cuGraphDestroy(CUgraph) -> u32;
        fn cuGraphLaunch(CUgraphExec, CUstream) -> u32;
        fn cuGraphExecDestroy(CUgraphExec) -> u32;
    }
}

function_table! {
    /// What lists a module's kernels, from CUDA 12.4 on.
    pub(super) struct Enumeration {
        fn cuModuleGetFunctionCount(*mut c_uint, CUmodule) -> u32;
        fn cuModuleEnumerateFunctions(*mut CUfunction, c_uint, CUmodule) -> u32;
        fn cuFuncGetName(*mut *const c_char, CUfunction) -> u32;
    }
}

function_table! {
    /// What knows that a graph's edges can carry data, from CUDA 12.3 on.
    pub(super) struct EdgeData {
        fn cuGraphNodeGetDependentNodes_v2(
            CUgraphNode, *mut CUgraphNode, *mut c_void, *mut usize,
        ) -> u32;
    }
}

type ParameterInfo = unsafe extern "C" fn(CUfunction, usize, *mut usize, *mut usize) -> u32;

type Describe = unsafe extern "C" fn(u32, *mut *const c_char) -> u32;

/// `cuGetErrorName` and `cuGetErrorString`.
static ERROR_TEXTS: OnceLock<(Describe, Describe)> = OnceLock::new();

/// The loaded and initialised driver.
pub(crate) struct Cuda {
    pub(super) api: Api,
    /// `cuFuncGetParamInfo`, which came with CUDA 12.4.
    pub(super) parameter_info: Option<ParameterInfo>,
    pub(super) enumeration: Option<Enumeration>,
    pub(super) edge_data: Option<EdgeData>,
    /// The visible GPUs, in the driver's order.
    pub(super) gpus: Vec<CUdevice>,
}

/// Calls an entry point, and turns its `CUresult` into a `Result`.
macro_rules! call {
    ($api:ident.$name:ident($($arg:expr),* $(,)?)) => {
        $crate::driver::cuda::entry::check(stringify!($name), ($api.$name)($($arg),*))
    };
    ($cuda:ident.api.$name:ident($($arg:expr),* $(,)?)) => {
        $crate::driver::cuda::entry::check(stringify!($name), ($cuda.api.$name)($($arg),*))
    };
}
pub(super) use call;

/// Runs a call that stores its answer through a pointer.
#[inline]
pub(super) fn answer<T>(mut value: T, call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    call(&raw mut value)?;
    Ok(value)
}

/// Runs a call that stores a new handle through a pointer.
#[inline]
pub(super) fn handle<T>(call: impl FnOnce(*mut *mut T) -> Result<()>) -> Result<usize> {
    answer(std::ptr::null_mut(), call).map(|handle| handle as usize)
}

const ASK_FOR_SIM: &str = "to run without a GPU, ask for the simulator with AFFINITY_DEVICES=sim:2";

impl Cuda {
    /// Loads and initialises the driver, which creates no context.
    pub(crate) fn get() -> Result<&'static Self> {
        static CUDA: OnceCell<Cuda> = OnceCell::new();
        CUDA.get_or_try_init(|| {
            Self::load()
                .map_err(|e| e.reworded(ErrorKind::NoDriver, |why| format!("{why}; {ASK_FOR_SIM}")))
        })
    }

    pub(crate) fn gpu_count(&self) -> usize {
        self.gpus.len()
    }

    fn load() -> Result<Self> {
        // The names that cudarc tries, in its order.
        let files: &[&str] =
            if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so", "libcuda.so.1"] };
        let files = files.iter().map(|&file| file.to_owned());
        let library = Dylib::open_first("the NVIDIA driver", files)?;
        let api = Api::load(&library)?;
        // SAFETY: `ParameterInfo` is the signature in cuda.h.
        let parameter_info = unsafe { library.function("cuFuncGetParamInfo") }.ok();

        // SAFETY: `Describe` is the signature of both in cuda.h.
        let texts =
            unsafe { (library.function("cuGetErrorName")?, library.function("cuGetErrorString")?) };
        ERROR_TEXTS.get_or_init(|| texts);

        let mut count: c_int = 0;
        // SAFETY: these only write to the locals that they are given.
        let gpus: Vec<CUdevice> = unsafe {
            call!(api.cuInit(0)).map_err(|error| {
                let hint = match error.driver_code() {
                    Some(100) => "the NVIDIA driver shows no GPU, so check CUDA_VISIBLE_DEVICES",
                    _ => "the NVIDIA driver did not start",
                };
                error.reworded(ErrorKind::NoDriver, |why| format!("{hint} ({why})"))
            })?;
            call!(api.cuDeviceGetCount(&raw mut count))?;
            let device = |ordinal| {
                let mut device = 0;
                call!(api.cuDeviceGet(&raw mut device, ordinal)).map(|()| device)
            };
            (0..count).map(device).collect::<Result<_>>()?
        };
        // SAFETY: the call writes one `int`.
        let version = answer(0, |version| unsafe { call!(api.cuDriverGetVersion(version)) })?;
        versions::set_driver(version.unsigned_abs());
        let capability = |&gpu: &CUdevice| {
            let number = |which| {
                // SAFETY: the call writes one `int`.
                answer(0, |value| unsafe { call!(api.cuDeviceGetAttribute(value, which, gpu)) })
                    .ok()
                    .map(i32::unsigned_abs)
            };
            number(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
                .zip(number(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR))
        };
        versions::set_gpus(gpus.iter().filter_map(capability).collect());
        crate::base::process::install_handlers();
        Ok(Self {
            api,
            edge_data: EdgeData::load(&library).ok(),
            parameter_info,
            enumeration: Enumeration::load(&library).ok(),
            gpus,
        })
    }
}

#[inline]
pub(super) fn check(call: &'static str, code: u32) -> Result<()> {
    if code == 0 { Ok(()) } else { Err(error(call, code)) }
}

#[cold]
pub(super) fn error(call: &str, code: u32) -> Error {
    let text = |describe: Describe| {
        let mut text = std::ptr::null();
        // SAFETY: the driver stores a pointer to a static string, or null.
        unsafe {
            describe(code, &raw mut text);
            (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy())
        }
    };
    let texts = ERROR_TEXTS.get().and_then(|&(name, meaning)| text(name).zip(text(meaning)));
    let message = match texts {
        Some((name, meaning)) => format!("{call} failed with {name}: {meaning}"),
        None => format!("{call} failed with CUDA error {code}"),
    };
    Error::new(ErrorKind::Driver, message).with_code(code)
}
