//! Compiling CUDA source with NVRTC, which needs no driver and no GPU.

mod api;
mod cache;
pub(crate) mod compiler;
pub(crate) mod elements;
mod folder;
mod log;
pub(crate) mod program;
mod stamp;
mod std_headers;
mod toolkit;
