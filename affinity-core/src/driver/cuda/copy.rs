//! Choosing the driver's call for a copy, and describing one that has gaps.

use std::ptr::null_mut;

use cudarc::driver::sys::{CUDA_MEMCPY2D, CUDA_MEMCPY3D, CUDA_MEMCPY3D_PEER, CUmemorytype};

use super::entry::{Api, call};
use crate::Result;
use crate::driver::shape::Shape;
use crate::driver::{Context, DeviceCopy, Place, RawStream};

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

/// One of the driver's descriptions of a copy: the fields that all have, then those given.
macro_rules! describe {
    ($type:ident, $to:expr, $from:expr, $shape:expr, $($field:ident: $value:expr),*) => {{
        let (to, from) = (fields($to), fields($from));
        $type {
            srcXInBytes: 0, srcY: 0, srcArray: null_mut(), srcPitch: $shape.from_pitch,
            srcMemoryType: from.0, srcHost: from.1.cast(), srcDevice: from.2,
            dstXInBytes: 0, dstY: 0, dstArray: null_mut(), dstPitch: $shape.to_pitch,
            dstMemoryType: to.0, dstHost: to.1.cast(), dstDevice: to.2,
            WidthInBytes: $shape.width, Height: $shape.height,
            $($field: $value),*
        }
    }};
    (in_3d $type:ident, $to:expr, $from:expr, $shape:expr, $($rest:tt)*) => {
        describe!($type, $to, $from, $shape,
            srcZ: 0, srcLOD: 0, srcHeight: $shape.height,
            dstZ: 0, dstLOD: 0, dstHeight: $shape.height,
            Depth: 1, $($rest)*)
    };
}

fn local(to: Place, from: Place, shape: Shape) -> CUDA_MEMCPY2D {
    describe!(CUDA_MEMCPY2D, to, from, shape,)
}

/// Only the 3D copy names both contexts, which memory from a pool needs without peer access.
fn peer(to: (u64, Context), from: (u64, Context), shape: Shape) -> CUDA_MEMCPY3D_PEER {
    describe!(in_3d CUDA_MEMCPY3D_PEER, Place::Device(to.0), Place::Device(from.0), shape,
        srcContext: from.1.0 as _, dstContext: to.1.0 as _)
}

/// A copy as a graph's node takes it.
pub(super) fn node(copy: DeviceCopy) -> CUDA_MEMCPY3D {
    let shape = Shape { width: copy.bytes, height: 1, to_pitch: 0, from_pitch: 0 };
    describe!(in_3d CUDA_MEMCPY3D, Place::Device(copy.to), Place::Device(copy.from), shape,
        reserved0: null_mut(), reserved1: null_mut())
}
