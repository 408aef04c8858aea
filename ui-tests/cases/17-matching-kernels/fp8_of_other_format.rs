//! The other fp8 format
//!
//! Both have one byte, but the same bits are other numbers.
//!
//! Error: takes `const __nv_fp8_e5m2* cache`

use affinity_core::blas_lt::F8E4M3;
use affinity_core::kernels;

#[kernels(source = "__global__ void widen(const __nv_fp8_e5m2* cache, float* y) {}")]
unsafe extern "C" {
    fn widen(cache: &[F8E4M3], y: &mut [f32]); // <- here
}

fn main() {}

// Fix: use one format on both sides.
//
// -#[kernels(source = "__global__ void widen(const __nv_fp8_e5m2* cache, float* y) {}")]
// +#[kernels(source = "__global__ void widen(const __nv_fp8_e4m3* cache, float* y) {}")]
