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
//! map's, which [`Device::all`] does not list.
//!
//! Such a context of cudarc's is released soon after cudarc's last handle to it and our last buffer, stream,
//! event and graph in it have been dropped. A `&'static` token, as `root()`, `device()` and
//! [`Device::from_cudarc_context`] give, keeps it for good, and so does a use of its per-thread stream.
//!
//! # The per-thread stream
//! Its token sends work to the calling thread's stream, after all that this crate has queued on the
//! others'. So it may move between threads. A borrow on it may not: a use on another thread is an error.
//!
//! # Graphs
//! While a stream's owner captures a graph, kernels, copies, library calls and allocations go into it.
//! That graph keeps our buffers alive, and has handles of its own. Its owner keeps borrowed memory alive.
//! What cannot be captured, such as a download, is an error that leaves the capture intact.

mod borrowed;
mod buffers;
mod contexts;
mod last_readers;
mod lending;
mod ownership;
mod pointers;
mod streams;

pub use borrowed::{Borrowed, BorrowedMut};
pub use buffers::{CudarcBuffer, CudarcBufferMut};

#[cfg(doc)]
use crate::{Device, DeviceSlice, DeviceVec, Stream};
