//! CUDA on several GPUs, where using the wrong one is a compile error.
//!
//! A [`Device<N>`](Device) token and a [`DeviceSlice<N>`](DeviceSlice) carry their device in their
//! types. [`#[on_device]`](on_device) makes a function's device current on entry and restores the
//! caller's on exit, and [`#[kernels]`](kernels) turns CUDA kernels into typed functions,
//! which it checks against their source.
//!
//! ```
//! use affinity_core::{Device, DeviceSlice, Grid, Result, kernels, on_device};
//!
//! #[kernels(source = r#"
//!     extern "C" __global__ void scale(float a, float* y, unsigned n) {
//!         size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
//!         if (i < n) y[i] *= a;
//!     }"#)]
//! unsafe extern "C" {
//!     /// The body is the same launch in plain Rust, which the simulator runs.
//!     #[grid(Grid::for_len(y.len()))]
//!     safe fn scale(a: f32, y: &mut [f32], #[len(y)] n: u32) {
//!         y[..n as usize].iter_mut().for_each(|y| *y *= a);
//!     }
//! }
//!
//! #[on_device]
//! fn double<const N: usize>(gpu: &Device<N>, y: &mut DeviceSlice<N>) -> Result<Vec<f32>> {
//!     scale(gpu, 2.0, y)?;
//!     gpu.download(y)
//! }
//!
//! affinity_core::configure_default("sim:2")?;
//! let device = Device::<0>::open()?;
//! let mut y = device.run(|gpu| gpu.upload(&[1.0, 2.0]))?;
//! assert_eq!(double(device, &mut y)?, [2.0, 4.0]);
//! # Ok::<(), affinity_core::Error>(())
//! ```
//!
//! | to | start at |
//! |---|---|
//! | choose GPUs | [`configure`], [`Device::open`], [`Device::pick`], [`ANY`] |
//! | move data | [`Device::upload`], [`Device::download`], [`Device::fetch`], [`PinnedVec`] |
//! | overlap work | [`Stream`], [`Event`], [`Graph`], [`Device::synchronize_async`] |
//! | keep state per device | [`PerDevice`], [`on_each_device`] |
//! | call cuBLAS and its siblings | `Device::blas` and the like, each with its feature; the [`handle`] pool |
//! | run collectives | the `nccl` module |
//! | split a model over GPUs | the `mesh` module |
//! | call other CUDA code | [`#[launchers]`](launchers), [`Device::with_raw`], [`interop`] |
//! | test without a GPU | the `sim` module |
//!
//! Every fallible call returns this crate's [`Error`]. Unless its kind is
//! [`DeviceLost`](ErrorKind::DeviceLost) or [`Process`](ErrorKind::Process), the device is as usable
//! afterwards as before. After an aborted collective, though, waits for results fail until its
//! communicator is dropped.

mod alloc;
mod base;
mod context;
mod device;
mod driver;
mod graph;
mod health;
pub mod interop;
mod kernel;
mod libraries;
mod memory;
#[cfg(feature = "nccl")]
pub mod mesh;
#[cfg(feature = "nccl")]
pub mod nccl;
mod nvrtc;
mod queue;
mod raw;
mod registry;
#[cfg(feature = "sim")]
pub mod sim;
mod staging;
mod stream;
mod track;

#[doc(hidden)]
#[path = "support/mod.rs"]
pub mod __private;
// Compile errors mention these, and rustc would otherwise print them with the module above.
#[cfg(feature = "nccl")]
#[doc(hidden)]
pub use __private::{
    AllowedWith, DiffersByRank, MeshArgument, NotReduced, OnlyHostData, RankResult, Reduced,
    SameOnAllRanks, Unrestricted, WritesCopies,
};
#[doc(hidden)]
pub use __private::{
    Arithmetic, AsDevice, DeviceField, KernelData, KernelValue, Length, ReturnsResult, Scope,
    Status, StreamHandle, Tagged,
};

pub use affinity_macros::{DeviceValue, kernels, launchers, on_device};
pub use bytemuck::{self, Pod};
pub use {cudarc, half};

pub use alloc::buffers::MemoryUse;
pub use base::by_slot::ANY;
pub use base::error::{Error, ErrorKind, Result};
pub use context::peer_access::enable_all_peer_access;
pub use device::on_each_device;
pub use device::per_device::PerDevice;
pub use device::state::{
    Active, AnyThread, Bound, Capturing, Idle, NotCapturing, Synchronous, Task,
};
pub use device::token::Device;
pub use device::value::{DeviceValue, Locked, Untagged};
pub use graph::Graph;
pub use kernel::{Dimensions, Grid, Variable};
pub use libraries::*;
pub use memory::buffer::{Buffer, BufferMut, SameDevice};
pub use memory::peer::Route;
pub use memory::pinned::PinnedVec;
pub use memory::pitched::Pitched;
pub use memory::slice::DeviceSlice;
pub use memory::transfer::{PinnedSource, Transfer};
pub use memory::vec::DeviceVec;
pub use memory::view::{View, ViewMut};
pub use raw::Raw;
pub use registry::current_device;
pub use registry::map::{configure, configure_default, gpu_count};
pub use staging::chunks::set_staging_limit;
pub use staging::threads::set_copy_threads;
pub use stream::Stream;
pub use stream::event::Event;
pub use stream::waiting::Waiting;
