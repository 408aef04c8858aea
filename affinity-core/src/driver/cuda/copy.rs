//! Choosing the driver's call for a copy, and describing one that has gaps.

use std::ptr::null_mut;

use cudarc::driver::sys::{CUDA_MEMCPY2D, CUDA_MEMCPY3D_PEER, CUmemorytype};

use super::entry::{Api, call};
use crate::Result;
use crate::driver::shape::Shape;
use crate::driver::{Context, Place, RawStream};

/// # Safety
/// The seam's contract.
#[inline]
pub(super) unsafe fn queue(
    api: &Api,
    to: Place,
    from: Place,
    shape: Shape,
    stream: RawStream,
) -> Result<()> {
    use Place::{Device, Host, Peer};
    let bytes = shape.bytes();
    // SAFETY: the caller vouches for both sides, and the driver copies a description.
    unsafe {
        match (to, from, shape.is_contiguous()) {
            (Device(to), Host(from), true) => {
                call!(api.cuMemcpyHtoDAsync_v2(to, from.cast(), bytes, stream))
            }
            (Host(to), Device(from), true) => {
                call!(api.cuMemcpyDtoHAsync_v2(to.cast(), from, bytes, stream))
            }
            (Device(to), Device(from), true) => {
                call!(api.cuMemcpyDtoDAsync_v2(to, from, bytes, stream))
            }
            (Peer(to, here), Peer(from, there), true) => {
                call!(api.cuMemcpyPeerAsync(to, here, from, there, bytes, stream))
            }
            (Peer(to, here), Peer(from, there), false) => {
                call!(api.cuMemcpy3DPeerAsync(&peer((to, here), (from, there), shape), stream))
            }
            _ => call!(api.cuMemcpy2DAsync_v2(&local(to, from, shape), stream)),
        }
    }
}

fn fields(place: Place) -> (CUmemorytype, *mut u8, u64) {
    match place {
        Place::Host(host) => (CUmemorytype::CU_MEMORYTYPE_HOST, host, 0),
        Place::Device(device) | Place::Peer(device, _) => {
            (CUmemorytype::CU_MEMORYTYPE_DEVICE, null_mut(), device)
        }
    }
}

fn local(to: Place, from: Place, shape: Shape) -> CUDA_MEMCPY2D {
    let (to, from) = (fields(to), fields(from));
    CUDA_MEMCPY2D {
        srcXInBytes: 0,
        srcY: 0,
        srcMemoryType: from.0,
        srcHost: from.1.cast(),
        srcDevice: from.2,
        srcArray: null_mut(),
        srcPitch: shape.from_pitch,
        dstXInBytes: 0,
        dstY: 0,
        dstMemoryType: to.0,
        dstHost: to.1.cast(),
        dstDevice: to.2,
        dstArray: null_mut(),
        dstPitch: shape.to_pitch,
        WidthInBytes: shape.width,
        Height: shape.height,
    }
}

/// Only the 3D copy names both contexts, which memory from a pool needs without peer access.
fn peer(to: (u64, Context), from: (u64, Context), shape: Shape) -> CUDA_MEMCPY3D_PEER {
    CUDA_MEMCPY3D_PEER {
        srcXInBytes: 0,
        srcY: 0,
        srcZ: 0,
        srcLOD: 0,
        srcMemoryType: CUmemorytype::CU_MEMORYTYPE_DEVICE,
        srcHost: null_mut(),
        srcDevice: from.0,
        srcArray: null_mut(),
        srcContext: from.1.0 as _,
        srcPitch: shape.from_pitch,
        srcHeight: shape.height,
        dstXInBytes: 0,
        dstY: 0,
        dstZ: 0,
        dstLOD: 0,
        dstMemoryType: CUmemorytype::CU_MEMORYTYPE_DEVICE,
        dstHost: null_mut(),
        dstDevice: to.0,
        dstArray: null_mut(),
        dstContext: to.1.0 as _,
        dstPitch: shape.to_pitch,
        dstHeight: shape.height,
        WidthInBytes: shape.width,
        Height: shape.height,
        Depth: 1,
    }
}
