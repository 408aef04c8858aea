//! NVIDIA's math libraries, and the pool of their handles.
#![allow(clippy::many_single_char_names, reason = "they are the names that BLAS and LAPACK use")]

mod aligned;
#[cfg(feature = "cublas")]
pub mod blas;
#[cfg(feature = "cublaslt")]
pub mod blas_lt;
mod descriptor;
#[cfg(feature = "cudnn")]
pub mod dnn;
mod element;
#[cfg(feature = "cufft")]
pub mod fft;
#[cfg(any(feature = "cublas", feature = "cublaslt"))]
mod gemm;
pub mod handle;
mod library;
mod object;
#[cfg(feature = "curand")]
pub mod rand;
mod shape;
#[cfg(feature = "cusolver")]
pub mod solver;
#[cfg(feature = "cusparse")]
pub mod sparse;
mod status;
pub(crate) mod value;

/// What the crate root exports.
pub(crate) mod exports {
    #[cfg(feature = "cublas")]
    pub use super::blas;
    #[cfg(feature = "cublaslt")]
    pub use super::blas_lt;
    #[cfg(feature = "cudnn")]
    pub use super::dnn;
    pub use super::element::Float;
    #[cfg(feature = "cufft")]
    pub use super::fft;
    pub use super::handle;
    #[cfg(feature = "curand")]
    pub use super::rand;
    #[cfg(feature = "cusolver")]
    pub use super::solver;
    #[cfg(feature = "cusparse")]
    pub use super::sparse;
}
