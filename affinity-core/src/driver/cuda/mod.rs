//! The CUDA back end.
//!
//! Every `unsafe` block here is one or two driver calls. Their handles and ranges are valid by
//! [the seam's contract](super), and their other pointers are to locals of the right type.
#![allow(clippy::undocumented_unsafe_blocks, reason = "one reason covers all: see above")]

mod entry;
mod image;
mod insert;
mod pitched;
mod query;
mod user_object;

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use cudarc::driver::sys;

use super::shape::Shape;
use super::{
    Allocation, CaptureMode, Context, Driver, FunctionInfo, Launch, Pattern, Place, Properties,
    RawEvent, RawFunction, RawGraph, RawModule, RawPool, RawStream, code,
};
use crate::{Error, ErrorKind, Result};
pub(crate) use entry::Cuda;
use entry::{answer, call, check, handle};

const NOT_FOUND: u32 = 500;
const NOT_READY: u32 = 600;
const NOT_SUPPORTED: u32 = 801;

/// `None` if the call failed with this code.
fn unless<T>(code: u32, outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.driver_code() == Some(code) => Ok(None),
        other => other.map(Some),
    }
}

/// A GPU as a `CUmemLocation`, whose fields differ between cudarc's version features.
fn location(device: sys::CUdevice) -> sys::CUmemLocation {
    const TYPE_DEVICE: i32 = 1;
    // SAFETY: in every version it is a 32-bit type followed by a 32-bit ordinal.
    unsafe { std::mem::transmute::<[i32; 2], sys::CUmemLocation>([TYPE_DEVICE, device]) }
}

fn mapped_on(device: sys::CUdevice) -> sys::CUmemAllocationProp {
    // SAFETY: zero is a valid value of each field, and its default.
    let mut properties: sys::CUmemAllocationProp = unsafe { std::mem::zeroed() };
    properties.type_ = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = location(device);
    properties
}

impl Driver for Cuda {
    fn properties(&self, gpu: usize) -> Result<Properties> {
        query::properties(&self.api, self.gpus[gpu])
    }

    fn can_access_peer(&self, gpu: usize, peer: usize) -> Result<bool> {
        answer(0, |can| unsafe {
            call!(self.api.cuDeviceCanAccessPeer(can, self.gpus[gpu], self.gpus[peer]))
        })
        .map(|can| can != 0)
    }

    fn retain_primary(&self, gpu: usize) -> Result<Context> {
        handle(|context| unsafe {
            call!(self.api.cuDevicePrimaryCtxRetain(context, self.gpus[gpu]))
        })
        .map(Context)
    }

    unsafe fn release_primary(&self, gpu: usize) -> Result<()> {
        unsafe { call!(self.api.cuDevicePrimaryCtxRelease_v2(self.gpus[gpu])) }
    }

    fn create_context(&self, gpu: usize) -> Result<Context> {
        handle(|context| unsafe {
            check("cuCtxCreate", (self.api.cuCtxCreate_v2)(context, 0, self.gpus[gpu]))?;
            check("cuCtxPopCurrent", (self.api.cuCtxPopCurrent_v2)(context))
        })
        .map(Context)
    }

    unsafe fn destroy_context(&self, context: Context) -> Result<()> {
        unsafe { call!(self.api.cuCtxDestroy_v2(context.0 as _)) }
    }

    fn current(&self) -> Result<Context> {
        let mut context = null_mut();
        check("cuCtxGetCurrent", unsafe { (self.api.cuCtxGetCurrent)(&raw mut context) })?;
        Ok(Context(context as usize))
    }

    unsafe fn set_current(&self, context: Context) -> Result<()> {
        if context != Context::NONE {
            return check("cuCtxSetCurrent", unsafe { (self.api.cuCtxSetCurrent)(context.0 as _) });
        }
        // Setting NULL does the same, but more slowly.
        let mut popped = null_mut();
        match unsafe { (self.api.cuCtxPopCurrent_v2)(&raw mut popped) } {
            super::code::INVALID_CONTEXT => Ok(()),
            code => check("cuCtxPopCurrent", code),
        }
    }

    unsafe fn push_current(&self, context: Context) -> Result<()> {
        check("cuCtxPushCurrent", unsafe { (self.api.cuCtxPushCurrent_v2)(context.0 as _) })
    }

    fn current_id(&self) -> Result<u64, u32> {
        let mut id = 0;
        match unsafe { (self.api.cuCtxGetId)(null_mut(), &raw mut id) } {
            0 => Ok(id),
            code => Err(code),
        }
    }

    fn current_gpu(&self) -> Result<(usize, bool)> {
        let device = answer(0, |device| unsafe { call!(self.api.cuCtxGetDevice(device)) })?;
        let gpu = self.gpus.iter().position(|&known| known == device);
        let gpu = gpu.ok_or_else(|| Error::invalid("the current context is on no visible GPU"))?;
        let mut flags = 0;
        let active = answer(0, |active| unsafe {
            call!(self.api.cuDevicePrimaryCtxGetState(device, &raw mut flags, active))
        })?;
        if active == 0 {
            // Retaining it to compare would create it.
            return Ok((gpu, false));
        }
        let primary = self.retain_primary(gpu)?;
        unsafe { self.release_primary(gpu) }?;
        Ok((gpu, primary == self.current()?))
    }

    unsafe fn stream_context(&self, stream: RawStream) -> Result<Context> {
        handle(|context| unsafe { call!(self.api.cuStreamGetCtx(stream.0 as _, context)) })
            .map(Context)
    }

    fn locate(&self, address: u64) -> Result<Option<Allocation>> {
        query::locate(&self.api, address)
    }

    fn exchange_capture_mode(&self, mode: CaptureMode) -> Result<CaptureMode> {
        answer(mode.0, |mode| unsafe { call!(self.api.cuThreadExchangeStreamCaptureMode(mode)) })
            .map(CaptureMode)
    }

    fn error(&self, call: &str, code: u32) -> Error {
        entry::error(call, code)
    }

    fn synchronize_context(&self) -> Result<()> {
        unsafe { call!(self.api.cuCtxSynchronize()) }
    }

    fn memory_info(&self) -> Result<(usize, usize)> {
        let mut total = 0;
        let free =
            answer(0, |free| unsafe { call!(self.api.cuMemGetInfo_v2(free, &raw mut total)) })?;
        Ok((free, total))
    }

    fn priority_levels(&self) -> Result<u32> {
        answer(0, |greatest| unsafe {
            call!(self.api.cuCtxGetStreamPriorityRange(null_mut(), greatest))
        })
        .map(i32::unsigned_abs)
    }

    fn create_stream(&self, blocking: bool, priority: u32) -> Result<RawStream> {
        // To the driver, lower numbers are more urgent.
        let priority = 0_i32.saturating_sub_unsigned(priority);
        handle(|stream| unsafe {
            call!(self.api.cuStreamCreateWithPriority(stream, u32::from(!blocking), priority))
        })
        .map(RawStream)
    }

    fn create_event(&self, timing: bool) -> Result<RawEvent> {
        let flags = if timing { 0 } else { sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32 };
        handle(|event| unsafe { call!(self.api.cuEventCreate(event, flags)) }).map(RawEvent)
    }

    fn allocate(&self, bytes: usize) -> Result<u64> {
        answer(0, |address| unsafe { call!(self.api.cuMemAlloc_v2(address, bytes)) })
    }

    unsafe fn set_peer_access(&self, peer: Context, enabled: bool) -> Result<()> {
        if enabled {
            unsafe { call!(self.api.cuCtxEnablePeerAccess(peer.0 as _, 0)) }
        } else {
            unsafe { call!(self.api.cuCtxDisablePeerAccess(peer.0 as _)) }
        }
    }

    fn can_read(&self, gpu: usize, address: u64) -> Result<bool> {
        match query::access(&self.api, address)? {
            (RawPool(0), is_readable) => Ok(is_readable),
            (pool, _) => unsafe { self.has_pool_access(pool, gpu) },
        }
    }

    unsafe fn destroy_stream(&self, stream: RawStream) -> Result<()> {
        unsafe { call!(self.api.cuStreamDestroy_v2(stream.0 as _)) }
    }

    unsafe fn synchronize_stream(&self, stream: RawStream) -> Result<()> {
        unsafe { call!(self.api.cuStreamSynchronize(stream.0 as _)) }
    }

    unsafe fn query_stream(&self, stream: RawStream) -> Result<bool> {
        match unsafe { (self.api.cuStreamQuery)(stream.0 as _) } {
            NOT_READY => Ok(false),
            code => check("cuStreamQuery", code).map(|()| true),
        }
    }

    unsafe fn wait_event(&self, stream: RawStream, event: RawEvent) -> Result<()> {
        unsafe { call!(self.api.cuStreamWaitEvent(stream.0 as _, event.0 as _, 0)) }
    }

    unsafe fn record_event(&self, event: RawEvent, stream: RawStream) -> Result<()> {
        unsafe { call!(self.api.cuEventRecord(event.0 as _, stream.0 as _)) }
    }

    unsafe fn query_event(&self, event: RawEvent) -> Result<bool> {
        match unsafe { (self.api.cuEventQuery)(event.0 as _) } {
            NOT_READY => Ok(false),
            code => check("cuEventQuery", code).map(|()| true),
        }
    }

    unsafe fn synchronize_event(&self, event: RawEvent) -> Result<()> {
        unsafe { call!(self.api.cuEventSynchronize(event.0 as _)) }
    }

    unsafe fn elapsed_ms(&self, start: RawEvent, end: RawEvent) -> Result<f32> {
        answer(0.0, |ms| {
            check("cuEventElapsedTime", unsafe {
                (self.api.cuEventElapsedTime)(ms, start.0 as _, end.0 as _)
            })
        })
    }

    unsafe fn destroy_event(&self, event: RawEvent) -> Result<()> {
        unsafe { call!(self.api.cuEventDestroy_v2(event.0 as _)) }
    }

    fn create_pool(&self, gpu: usize) -> Result<RawPool> {
        // SAFETY: zero is a valid value of each field, and the default of those added since 12.0.
        let mut properties: sys::CUmemPoolProps = unsafe { std::mem::zeroed() };
        properties.allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
        properties.location = location(self.gpus[gpu]);
        handle(|pool| unsafe { call!(self.api.cuMemPoolCreate(pool, &raw const properties)) })
            .map(RawPool)
    }

    unsafe fn destroy_pool(&self, pool: RawPool) -> Result<()> {
        unsafe { call!(self.api.cuMemPoolDestroy(pool.0 as _)) }
    }

    unsafe fn set_pool_threshold(&self, pool: RawPool, bytes: usize) -> Result<()> {
        let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        let mut bytes = bytes as u64;
        unsafe {
            call!(self.api.cuMemPoolSetAttribute(pool.0 as _, threshold, (&raw mut bytes).cast()))
        }
    }

    unsafe fn pool_spare(&self, pool: RawPool) -> Result<usize> {
        let read = |which| {
            answer(0_u64, |bytes| unsafe {
                call!(self.api.cuMemPoolGetAttribute(pool.0 as _, which, bytes.cast()))
            })
        };
        let reserved = read(sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)?;
        let used = read(sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_USED_MEM_CURRENT)?;
        Ok(usize::try_from(reserved.saturating_sub(used)).unwrap_or(usize::MAX))
    }

    unsafe fn trim_pool(&self, pool: RawPool) -> Result<()> {
        unsafe { call!(self.api.cuMemPoolTrimTo(pool.0 as _, 0)) }
    }

    fn default_pool(&self, gpu: usize) -> Result<RawPool> {
        handle(|pool| unsafe { call!(self.api.cuDeviceGetDefaultMemPool(pool, self.gpus[gpu])) })
            .map(RawPool)
    }

    unsafe fn has_pool_access(&self, pool: RawPool, gpu: usize) -> Result<bool> {
        let mut location = location(self.gpus[gpu]);
        answer(0, |flags| unsafe {
            call!(self.api.cuMemPoolGetAccess(flags, pool.0 as _, &raw mut location))
        })
        .map(|flags| flags != 0)
    }

    unsafe fn set_pool_access(&self, pool: RawPool, gpu: usize, enabled: bool) -> Result<()> {
        let flags = if enabled {
            sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE
        } else {
            sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_NONE
        };
        let access = sys::CUmemAccessDesc { location: location(self.gpus[gpu]), flags };
        unsafe { call!(self.api.cuMemPoolSetAccess(pool.0 as _, &raw const access, 1)) }
    }

    unsafe fn allocate_async(&self, pool: RawPool, bytes: usize, stream: RawStream) -> Result<u64> {
        answer(0, |address| unsafe {
            call!(self.api.cuMemAllocFromPoolAsync(address, bytes, pool.0 as _, stream.0 as _))
        })
    }

    unsafe fn free_async(&self, address: u64, stream: RawStream) -> Result<()> {
        unsafe { call!(self.api.cuMemFreeAsync(address, stream.0 as _)) }
    }

    unsafe fn free(&self, address: u64) -> Result<()> {
        unsafe { call!(self.api.cuMemFree_v2(address)) }
    }

    fn mapping_granularity(&self, gpu: usize) -> Result<Option<usize>> {
        let properties = mapped_on(self.gpus[gpu]);
        let minimum = answer(0, |bytes| unsafe {
            call!(self.api.cuMemGetAllocationGranularity(bytes, &raw const properties, 0))
        });
        unless(NOT_SUPPORTED, minimum)
    }

    fn reserve_addresses(&self, bytes: usize) -> Result<Option<u64>> {
        let start = answer(0, |start| unsafe {
            call!(self.api.cuMemAddressReserve(start, bytes, 0, 0, 0))
        });
        Ok(unless(NOT_SUPPORTED, unless(code::OUT_OF_MEMORY, start))?.flatten())
    }

    unsafe fn free_addresses(&self, start: u64, bytes: usize) -> Result<()> {
        unsafe { call!(self.api.cuMemAddressFree(start, bytes)) }
    }

    unsafe fn map_memory(&self, address: u64, bytes: usize, gpu: usize) -> Result<()> {
        let properties = mapped_on(self.gpus[gpu]);
        unsafe {
            let memory = answer(0, |memory| {
                call!(self.api.cuMemCreate(memory, bytes, &raw const properties, 0))
            })?;
            let mapped = call!(self.api.cuMemMap(address, bytes, 0, memory, 0));
            // A mapping holds the memory from here on.
            let released = call!(self.api.cuMemRelease(memory));
            mapped?;
            released
                .and_then(|()| self.set_mapping_access(address, bytes, gpu))
                .inspect_err(|_| drop(self.unmap_memory(address, bytes)))
        }
    }

    unsafe fn set_mapping_access(&self, address: u64, bytes: usize, gpu: usize) -> Result<()> {
        let flags = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        let access = sys::CUmemAccessDesc { location: location(self.gpus[gpu]), flags };
        unsafe { call!(self.api.cuMemSetAccess(address, bytes, &raw const access, 1)) }
    }

    unsafe fn unmap_memory(&self, address: u64, bytes: usize) -> Result<()> {
        unsafe { call!(self.api.cuMemUnmap(address, bytes)) }
    }

    unsafe fn register_host(&self, host: *mut u8, bytes: usize) -> Result<()> {
        unsafe {
            call!(self.api.cuMemHostRegister_v2(
                host.cast(),
                bytes,
                sys::CU_MEMHOSTREGISTER_PORTABLE | sys::CU_MEMHOSTREGISTER_DEVICEMAP
            ))
        }
    }

    unsafe fn unregister_host(&self, host: *mut u8) -> Result<()> {
        unsafe { call!(self.api.cuMemHostUnregister(host.cast())) }
    }

    fn device_address(&self, pinned: *mut u8) -> Result<u64> {
        let mut address = 0;
        // SAFETY: the driver only looks the pointer up, and writes one address.
        unsafe {
            call!(self.api.cuMemHostGetDevicePointer_v2(&raw mut address, pinned.cast(), 0))
        }?;
        Ok(address)
    }

    fn is_pageable(&self, host: *const u8) -> Result<bool> {
        let mut which = sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
        answer(0_u32, |kind| {
            let mut kind = kind.cast::<c_void>();
            unsafe {
                call!(self.api.cuPointerGetAttributes(
                    1,
                    &raw mut which,
                    &raw mut kind,
                    host as u64
                ))
            }
        })
        .map(|kind| kind == 0)
    }

    unsafe fn memset(
        &self,
        to: u64,
        value: Pattern,
        count: usize,
        stream: RawStream,
    ) -> Result<()> {
        match value {
            Pattern::U8(value) => unsafe {
                call!(self.api.cuMemsetD8Async(to, value, count, stream.0 as _))
            },
            Pattern::U16(value) => unsafe {
                call!(self.api.cuMemsetD16Async(to, value, count, stream.0 as _))
            },
            Pattern::U32(value) => unsafe {
                call!(self.api.cuMemsetD32Async(to, value, count, stream.0 as _))
            },
        }
    }

    unsafe fn copy_in(
        &self,
        to: u64,
        from: *const u8,
        bytes: usize,
        stream: RawStream,
    ) -> Result<()> {
        unsafe { call!(self.api.cuMemcpyHtoDAsync_v2(to, from.cast(), bytes, stream.0 as _)) }
    }

    unsafe fn copy_out(
        &self,
        to: *mut u8,
        from: u64,
        bytes: usize,
        stream: RawStream,
    ) -> Result<()> {
        unsafe { call!(self.api.cuMemcpyDtoHAsync_v2(to.cast(), from, bytes, stream.0 as _)) }
    }

    unsafe fn copy(&self, to: u64, from: u64, bytes: usize, stream: RawStream) -> Result<()> {
        unsafe { call!(self.api.cuMemcpyDtoDAsync_v2(to, from, bytes, stream.0 as _)) }
    }

    unsafe fn copy_peer(
        &self,
        to: (u64, Context),
        from: (u64, Context),
        bytes: usize,
        stream: RawStream,
    ) -> Result<()> {
        let ((to, Context(to_context)), (from, Context(from_context))) = (to, from);
        unsafe {
            call!(self.api.cuMemcpyPeerAsync(
                to,
                to_context as _,
                from,
                from_context as _,
                bytes,
                stream.0 as _
            ))
        }
    }

    unsafe fn copy_pitched(
        &self,
        to: Place,
        from: Place,
        shape: Shape,
        stream: RawStream,
    ) -> Result<()> {
        let copy = pitched::local(to, from, shape);
        unsafe { call!(self.api.cuMemcpy2DAsync_v2(&raw const copy, stream.0 as _)) }
    }

    unsafe fn copy_peer_pitched(
        &self,
        to: (u64, Context),
        from: (u64, Context),
        shape: Shape,
        stream: RawStream,
    ) -> Result<()> {
        let copy = pitched::peer(to, from, shape);
        unsafe { call!(self.api.cuMemcpy3DPeerAsync(&raw const copy, stream.0 as _)) }
    }

    unsafe fn load_module(&self, image: &[u8]) -> Result<RawModule> {
        unsafe { image::load(&self.api, image) }
    }

    unsafe fn find_function(&self, module: RawModule, name: &CStr) -> Result<Option<RawFunction>> {
        let found = handle(|function| unsafe {
            call!(self.api.cuModuleGetFunction(function, module.0 as _, name.as_ptr()))
        });
        unless(NOT_FOUND, found.map(RawFunction))
    }

    unsafe fn function_names(&self, module: RawModule) -> Result<Vec<String>> {
        unsafe { query::function_names(self, module.0 as _) }
    }

    unsafe fn find_variable(
        &self,
        module: RawModule,
        symbol: &CStr,
    ) -> Result<Option<(u64, usize)>> {
        let mut bytes = 0;
        let found = answer(0, |address| unsafe {
            call!(self.api.cuModuleGetGlobal_v2(
                address,
                &raw mut bytes,
                module.0 as _,
                symbol.as_ptr()
            ))
        });
        unless(NOT_FOUND, found.map(|address| (address, bytes)))
    }

    unsafe fn function_info(
        &self,
        function: RawFunction,
        parameters: usize,
    ) -> Result<FunctionInfo> {
        unsafe { query::function_info(self, function.0 as _, parameters) }
    }

    unsafe fn allow_shared(&self, function: RawFunction, bytes: u32) -> Result<()> {
        let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        unsafe { call!(self.api.cuFuncSetAttribute(function.0 as _, limit, bytes.cast_signed())) }
    }

    unsafe fn launch(&self, launch: &mut Launch<'_>, stream: RawStream) -> Result<()> {
        let ([bx, by, bz], [tx, ty, tz]) = (launch.blocks, launch.threads);
        let (function, parameters) = (launch.function.0 as _, launch.parameters.as_mut_ptr());
        unsafe {
            call!(self.api.cuLaunchKernel(
                function,
                bx,
                by,
                bz,
                tx,
                ty,
                tz,
                launch.shared,
                stream.0 as _,
                parameters,
                null_mut()
            ))
        }
    }

    unsafe fn begin_capture(&self, stream: RawStream) -> Result<()> {
        unsafe { call!(self.api.cuStreamBeginCapture_v2(stream.0 as _, CaptureMode::RELAXED.0)) }
    }

    unsafe fn end_capture(&self, stream: RawStream) -> Result<RawGraph> {
        let graph =
            handle(|graph| unsafe { call!(self.api.cuStreamEndCapture(stream.0 as _, graph)) })?;
        let ready = handle(|ready| {
            check("cuGraphInstantiate", unsafe {
                (self.api.cuGraphInstantiateWithFlags)(ready, graph as _, 0)
            })
        });
        // The instantiated graph does not need its template, and is good whatever becomes of it.
        unsafe { (self.api.cuGraphDestroy)(graph as _) };
        ready.map(RawGraph)
    }

    unsafe fn is_capturing(&self, stream: RawStream) -> Result<bool> {
        let none = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE as u32;
        answer(none, |status| unsafe { call!(self.api.cuStreamIsCapturing(stream.0 as _, status)) })
            .map(|status| status != none)
    }

    unsafe fn capture_id(&self, stream: RawStream) -> Result<Option<u64>> {
        Ok(unsafe { self.capture(stream) }?.map(|(id, _)| id))
    }

    unsafe fn capture_position(&self, stream: RawStream) -> Result<super::CapturePosition> {
        unsafe { self.last_nodes(stream) }.map(|(_, position)| position)
    }

    unsafe fn insert_copy(
        &self,
        position: &super::CapturePosition,
        copy: super::DeviceCopy,
        stream: RawStream,
    ) -> Result<()> {
        unsafe { self.insert(position, copy, stream) }
    }

    unsafe fn give_to_capture(&self, stream: RawStream, value: Box<dyn Send + Sync>) -> Result<()> {
        let ended = || {
            Error::new(
                ErrorKind::Capture,
                "this stream's capture ended during a call on it; end it after the call",
            )
        };
        unsafe { self.give_to_graph(self.capture(stream)?.ok_or_else(ended)?.1, value) }
    }

    unsafe fn launch_graph(&self, graph: RawGraph, stream: RawStream) -> Result<()> {
        unsafe { call!(self.api.cuGraphLaunch(graph.0 as _, stream.0 as _)) }
    }

    unsafe fn destroy_graph(&self, graph: RawGraph) -> Result<()> {
        unsafe { call!(self.api.cuGraphExecDestroy(graph.0 as _)) }
    }
}
