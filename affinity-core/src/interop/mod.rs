//! Using this crate inside a program that already uses cudarc, C++ kernels or another framework.
//!
//! Nothing is copied, no scope waits for the device, and the thread's context stays as it was.
//!
//! | from | to | with |
//! |---|---|---|
//! | `Arc<CudaStream>` | a token for that stream | [`Device::from_cudarc`], or [`Stream::from_cudarc`] to keep |
//! | `Arc<CudaContext>` | a token for its default stream | [`Device::from_cudarc_context`] |
//! | `CudaSlice` or a view | a [`DeviceSlice`] | [`Device::borrow_cudarc`], [`Device::borrow_cudarc_mut`] |
//! | `CudaSlice` | a [`DeviceVec`] | [`Device::take_cudarc`] |
//! | a [`DeviceVec`] | `CudaSlice` | [`DeviceVec::into_cudarc`] |
//! | `CUcontext` and `CUstream` | a token | [`Stream::from_raw`] |
//! | a pointer and a length | a [`DeviceSlice`] | [`Device::borrow_raw`], [`Device::borrow_raw_mut`] |
//! | a token and buffers | `CUstream` and pointers | [`Device::with_raw`] |
//!
//! ```no_run
//! use affinity_core::cudarc::driver::CudaSlice;
//! use affinity_core::{ANY, Device, Result, on_device};
//!
//! /// Its callers see only cudarc's types.
//! #[on_device(Device::<ANY>::from_cudarc(x.stream())? as gpu)]
//! fn assign(x: &CudaSlice<f32>, y: &mut CudaSlice<f32>) -> Result<()> {
//!     gpu.copy(&gpu.borrow_cudarc(x)?, &mut gpu.borrow_cudarc_mut(y)?)
//! }
//! ```
//!
//! # Slots
//! A foreign context gets the slot that already has it: a mapped GPU's primary context, which cudarc
//! and the runtime API use, is that GPU's first slot. Any other context gets a new slot after the
//! map's, which [`Device::all`] does not list. Slots are never used again, and a process has 128, of which the map may take 64.
//! A foreign context's flags and event tracking are never changed, and its pool only by
//! [`enable_all_peer_access`](crate::enable_all_peer_access).
//!
//! Such a context of cudarc's is released soon after cudarc's last handle to it and our last buffer, stream,
//! event and graph in it have been dropped. A `&'static` token, as `root()`, `device()` and
//! [`Device::from_cudarc_context`] give, keeps it for good.
//!
//! # Elements
//! Elements that are not [`Pod`](crate::Pod) can be borrowed, sliced, copied within the device, and given to `with_raw` or to a
//! kernel whose `#[instances]` ends in `..`.
//!
//! # Ordering and its cost
//! Our uses of a borrowed buffer come after cudarc's earlier uses, and cudarc's later uses and its free come after ours. How far
//! that reaches depends on cudarc's event tracking:
//!
//! - **Off:** it covers cudarc's work on the buffer's own stream, `x.stream()`. Its work on other streams is yours to order.
//! - **On:** a write or a free waits for all our reads, on any number of streams. But cudarc keeps one read event for each slice,
//!   and a read that cudarc itself queues replaces it. So if cudarc's own read overlaps with a read on another stream, a later
//!   write may wait only for the read that was queued last.
//!
//! | the work runs on | cudarc's event tracking | event calls |
//! |---|---|---|
//! | the buffer's own stream | off, or the context has only its default stream | none |
//! | any cudarc stream, through that stream's token | on | those that cudarc's own launch makes, and at most two waits |
//! | another cudarc stream | off | a record and a wait at the first use, and again after each use |
//! | one of our streams | either | as in the row above |
//!
//! The first of the two waits keeps the slice's event whole. It follows a write through a `CudaViewMut`, as another view may have
//! recorded the event since the borrow began, and a read whose stream is not the last reader's. The second is for a slice of the
//! default stream, which waits for each use on another stream, as cudarc stops tracking once its last created stream is dropped.
//!
//! In the last two rows the buffer's own stream waits for each use, so streams that share the buffer take turns. A `UnifiedSlice`
//! has one event whether tracking is on or off. We record it after each use, so that the host sees our writes.
//!
//! # The per-thread stream
//! Its token sends work to the calling thread's stream, after all that this crate has queued on the
//! others'. So it may move between threads. A borrow on it may not: a use on another thread is an error.
//!
//! A thread that has used it waits for its stream as it ends, since driver 580 may otherwise never let that thread end.
//!
//! # Graphs
//! While a stream's owner captures a graph, kernels, copies, library calls and allocations go into it.
//! That graph keeps our buffers alive, and has handles of its own. Its owner keeps borrowed memory alive.
//! What cannot be captured, such as a download, is an error that leaves the capture intact. So are
//! `take_cudarc` and borrowing a `UnifiedSlice`.
//!
//! | the owner's graph uses | then |
//! |---|---|
//! | a `DeviceVec`, or a plan | it lives as long as the graph. The capturing thread first waits for its earlier uses |
//! | a pooled handle | that handle and its workspace serve this graph alone, so each graph costs a handle's memory |
//! | an allocation | it is made once. If it is dropped in the capture, later allocations reuse its memory |
//! | `into_cudarc` | the slice is an allocation of the graph's, as cudarc's own are, with a copy into it |
//!
//! The driver tells us when the graph and its launches have ended, and all of this is freed or reused a moment later.
//!
//! # Which copy of a library is opened
//! The driver and NVIDIA's shared libraries are opened at run time in each of cudarc's link modes. A raw handle must go to the
//! copy of the library that made it.
//!
//! | cudarc's mode | the copy that we open | a library's `with_raw` |
//! |---|---|---|
//! | `dynamic-loading`, or none | the first in cudarc's order of file names | lends the handle |
//! | `dynamic-linking` | on Linux, the copy that the program is linked to | lends the handle |
//! | `static-linking` | a shared copy, beside cudarc's static one | on Linux, a `Configuration` error for cuBLAS, cuBLASLt, cuRAND, cuSOLVER and cuSPARSE |
//!
//! To call a static copy, make a handle with it and keep that in a [`Pool`](crate::handle::Pool). Give the handles of cuDNN and
//! cuFFT only to their shared libraries.
//!
//! A copy for a newer major version of CUDA than the driver's is passed over, and so is a copy for CUDA 13 on a GPU before
//! compute capability 7.5, such as a V100. We then also look in `CUDA_HOME`, `CUDA_PATH`, `/usr/local/cuda`, and folders such as
//! `cuda-12.8` beside them. If there is no other copy, the error names the copy that was passed over.
//!
//! - NVRTC is chosen for each GPU, with the headers of its own major version.
//! - Each other library has one copy for all GPUs. If old and new GPUs are visible, that is the linked copy, or else CUDA 12's.
//! - cuDNN and NCCL are not checked.
//! - cudarc passes over no copy, so before you give it our handles, take such copies off the library path.

mod borrowed;
mod buffers;
mod contexts;
mod last_readers;
mod streams;
mod lending;
mod ownership;
mod pointers;

pub use borrowed::{Borrowed, BorrowedMut};
pub use buffers::{CudarcBuffer, CudarcBufferMut};

#[cfg(doc)]
use crate::{Device, DeviceSlice, DeviceVec, Stream};
