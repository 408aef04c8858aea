//! Reading the properties of GPUs, kernels and addresses.

use std::ffi::CStr;

use cudarc::driver::sys::{
    CUdevice, CUdevice_attribute as Of, CUfunction_attribute, CUpointer_attribute, CUuuid,
};

use super::entry::{Api, Cuda, answer, call, check};
use crate::Result;
use crate::driver::{
    Allocation, Context, FunctionInfo, Properties, RawFunction, RawModule, RawPool,
};

const INVALID_VALUE: u32 = 1;

/// The text before the first NUL.
pub(super) fn text(buffer: &[u8]) -> String {
    let text = CStr::from_bytes_until_nul(buffer).map_or(buffer, CStr::to_bytes);
    String::from_utf8_lossy(text).trim_end().to_owned()
}

pub(super) fn properties(api: &Api, device: CUdevice) -> Result<Properties> {
    let number = |which| api.attribute(device, which);
    let size = |which| number(which).map(|value| value as usize);
    let (mut name, mut pci_address, mut uuid) =
        ([0_u8; 256], [0_u8; 32], CUuuid { bytes: [0; 16] });
    // SAFETY: each call is told the size of the buffer that it fills.
    unsafe {
        call!(api.cuDeviceGetName(name.as_mut_ptr().cast(), 256, device))?;
        call!(api.cuDeviceGetPCIBusId(pci_address.as_mut_ptr().cast(), 32, device))?;
        call!(api.cuDeviceGetUuid_v2(&raw mut uuid, device))?;
    }
    Ok(Properties {
        name: text(&name),
        uuid: bytemuck::cast(uuid.bytes),
        pci_address: text(&pci_address),
        capability: api.capability(device)?,
        multiprocessors: size(Of::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        has_pools: number(Of::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0,
        reads_pageable: number(Of::CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS)? != 0,
        max_blocks: [
            size(Of::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
            size(Of::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y)?,
            size(Of::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)?,
        ],
        max_threads: [
            size(Of::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
            size(Of::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y)?,
            size(Of::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)?,
        ],
        max_shared: size(Of::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
        max_pitch: size(Of::CU_DEVICE_ATTRIBUTE_MAX_PITCH)?,
    })
}

/// # Safety
/// `function` is loaded in the current context.
pub(super) unsafe fn function_info(
    cuda: &Cuda,
    function: RawFunction,
    most: usize,
) -> Result<FunctionInfo> {
    let size = |which| {
        // SAFETY: the function is live, and the call writes one `int`.
        unsafe { answer!(cuda.cuFuncGetAttribute(which, function)) }
            .map(|value| value.unsigned_abs() as usize)
    };
    let parameters = cuda.parameter_info.map(|parameter_info| {
        let mut sizes = Vec::new();
        while sizes.len() < most {
            let (mut offset, mut size) = (0, 0);
            // SAFETY: the function is live, and the call writes two `size_t`s.
            match unsafe { parameter_info(function, sizes.len(), &raw mut offset, &raw mut size) } {
                INVALID_VALUE => break,
                code => check("cuFuncGetParamInfo", code)?,
            }
            sizes.push(size);
        }
        Ok(sizes)
    });
    Ok(FunctionInfo {
        max_threads: size(CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        static_shared: size(CUfunction_attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?,
        dynamic_shared: size(
            CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
        )?,
        parameters: parameters.transpose()?,
    })
}

/// # Safety
/// `module` is loaded in the current context.
pub(super) unsafe fn function_names(cuda: &Cuda, module: RawModule) -> Result<Vec<String>> {
    let Some(driver) = &cuda.enumeration else { return Ok(Vec::new()) };
    // SAFETY: the module is live, and the call writes one `unsigned`.
    let count = unsafe { answer!(driver.cuModuleGetFunctionCount(module)) }?;
    let mut functions = vec![RawFunction(0); count as usize];
    if count > 0 {
        // SAFETY: there is room for `count` handles.
        unsafe { call!(driver.cuModuleEnumerateFunctions(functions.as_mut_ptr(), count, module)) }?;
    }
    // SAFETY: the function is live, and the driver stores a string that lives as long as its module.
    let name = |function| unsafe {
        Ok(CStr::from_ptr(answer!(driver.cuFuncGetName(function))?).to_string_lossy().into_owned())
    };
    functions.into_iter().map(name).collect()
}

/// What the driver knows of an address. CUDA's hosts are little-endian, so a smaller answer is its word's value.
pub(super) fn attributes<const K: usize>(
    api: &Api,
    address: u64,
    mut which: [CUpointer_attribute; K],
) -> Result<[usize; K]> {
    let (mut words, count) = ([0_usize; K], K.try_into().expect("there are few attributes"));
    let mut answers = words.each_mut().map(|word| std::ptr::from_mut(word).cast());
    // SAFETY: none of the attributes that we ask for is larger than a word, and the address is only looked up.
    unsafe {
        call!(api.cuPointerGetAttributes(count, which.as_mut_ptr(), answers.as_mut_ptr(), address))
    }?;
    Ok(words)
}

pub(super) fn locate(api: &Api, address: u64) -> Result<Option<Allocation>> {
    const DEVICE_MEMORY: usize = 2;
    let which = [
        CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        CUpointer_attribute::CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CUpointer_attribute::CU_POINTER_ATTRIBUTE_CONTEXT,
        CUpointer_attribute::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CUpointer_attribute::CU_POINTER_ATTRIBUTE_RANGE_SIZE,
    ];
    let [kind, managed, gpu, context, start, size] = attributes(api, address, which)?;
    let end = (size > 0).then(|| (start + size) as u64);
    Ok(if managed != 0 {
        Some(Allocation { gpu: None, context: Context::NONE, end })
    } else {
        // A negative ordinal stands for no GPU.
        let gpu = i32::try_from(gpu).is_ok().then_some(gpu);
        (kind == DEVICE_MEMORY).then_some(Allocation { gpu, context: Context(context), end })
    })
}

/// The pool of the memory at `address`, or null, and whether the current context can read that memory.
pub(super) fn access(api: &Api, address: u64) -> Result<(RawPool, bool)> {
    let which = [
        CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
        CUpointer_attribute::CU_POINTER_ATTRIBUTE_ACCESS_FLAGS,
    ];
    attributes(api, address, which).map(|[pool, flags]| (RawPool(pool), flags != 0))
}
