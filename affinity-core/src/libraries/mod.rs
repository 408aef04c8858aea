//! NVIDIA's math libraries, and the pool of their handles.
#![allow(clippy::many_single_char_names, reason = "they are the names that BLAS and LAPACK use")]

#[cfg(any(
    feature = "cublas",
    feature = "cublaslt",
    feature = "cudnn",
    feature = "cufft",
    feature = "cusolver",
    feature = "cusparse"
))]
mod aligned;
#[cfg(feature = "cublas")]
pub mod blas;
#[cfg(feature = "cublaslt")]
pub mod blas_lt;
#[cfg(any(feature = "cublaslt", feature = "cudnn", feature = "cusparse"))]
mod descriptor;
#[cfg(feature = "cudnn")]
pub mod dnn;
mod element;
#[cfg(feature = "cufft")]
pub mod fft;
#[cfg(any(feature = "cublas", feature = "cublaslt"))]
mod gemm;
pub mod handle;
#[cfg(feature = "_library")]
#[cfg_attr(not(feature = "sim"), path = "no_host.rs")]
mod host;
#[cfg(feature = "_library")]
mod library;
#[cfg(feature = "_library")]
mod object;
#[cfg(feature = "curand")]
pub mod rand;
#[cfg(feature = "_library")]
mod setup;
#[cfg(any(
    feature = "cublas",
    feature = "cublaslt",
    feature = "cudnn",
    feature = "cufft",
    feature = "cusolver",
    feature = "cusparse"
))]
mod shape;
#[cfg(feature = "cusolver")]
pub mod solver;
#[cfg(feature = "cusparse")]
pub mod sparse;
#[cfg(feature = "_library")]
mod status;
#[cfg(any(
    feature = "cublas",
    feature = "cublaslt",
    feature = "cudnn",
    feature = "cusolver",
    feature = "cusparse"
))]
mod value;

pub use element::Float;
