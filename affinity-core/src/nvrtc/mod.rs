//! Compiling CUDA source with NVRTC, which needs no driver and no GPU.

mod api;
pub(crate) mod compiler;
mod log;
pub(crate) mod program;
mod std_headers;
mod toolkit;
