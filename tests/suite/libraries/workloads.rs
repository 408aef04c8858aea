//! One small job for each library, whose result depends on a number and is checked.

use affinity_core::blas::Gemm;
use affinity_core::blas_lt::Epilogue;
use affinity_core::dnn::Conv2d;
use affinity_core::fft::{Plan, Shape};
use affinity_core::rand::Generator;
use affinity_core::sparse::Csr;
use affinity_core::{ANY, Bound, Device, Result};

use super::assert_close;

pub type Workload = fn(&Device<ANY, Bound>, f32) -> Result<()>;

pub const POOLED: [Workload; 5] = [blas, blas_lt, solver, sparse, dnn];
pub const OWNED: [Workload; 2] = [fft, random];

pub fn blas(gpu: &Device<ANY, Bound>, v: f32) -> Result<()> {
    let (blas, a, mut c) = (gpu.blas()?, gpu.upload(&[v, 1.0, 0.0, 2.0])?, gpu.scratch(4)?);
    blas.gemm(Gemm::new(2, 2, 2), &a, &a, &mut c)?;
    blas.axpy(-1.0, &a, &mut c)?;
    assert_eq!(blas.dot(&c, &a)?, (v * v - v) * v + (v + 1.0) + 4.0);
    Ok(())
}

pub fn blas_lt(gpu: &Device<ANY, Bound>, v: f32) -> Result<()> {
    let (a, bias) = (gpu.upload(&[v, 1.0, 0.0, 2.0])?, gpu.upload(&[10.0, 20.0])?);
    let mut c = gpu.scratch(4)?;
    gpu.blas_lt()?.matmul(Gemm::new(2, 2, 2), &a, &a, &mut c, Epilogue::new().bias(&bias))?;
    assert_eq!(gpu.download(&c)?, [v * v + 10.0, v + 22.0, 10.0, 24.0]);
    Ok(())
}

pub fn solver(gpu: &Device<ANY, Bound>, v: f32) -> Result<()> {
    let (a, mut b) = (gpu.upload(&[4.0, 2.0, 2.0, 5.0])?, gpu.upload(&[20.0 * v, 18.0 * v])?);
    gpu.solver()?.cholesky_solve(2, &a, &mut b)?;
    gpu.solver()?.lu_solve(2, &a, &mut b)?;
    assert_close(&gpu.download(&b)?, &[v.into(), 0.0], 1e-3);
    Ok(())
}

pub fn sparse(gpu: &Device<ANY, Bound>, v: f32) -> Result<()> {
    let a = Csr::new(gpu, 2, &[0, 1, 3], &[1, 0, 1], &[v, 1.0, 2.0])?;
    let (x, mut y) = (gpu.upload(&[3.0, v])?, gpu.scratch(2)?);
    gpu.sparse()?.spmv(1.0, &a, &x, 0.0, &mut y)?;
    assert_eq!(gpu.download(&y)?, [v * v, 3.0 + 2.0 * v]);
    Ok(())
}

pub fn dnn(gpu: &Device<ANY, Bound>, v: f32) -> Result<()> {
    let (x, filter) = (gpu.upload(&[v, 1.0, 2.0])?, gpu.upload(&[1.0, v])?);
    let mut y = gpu.scratch(2)?;
    gpu.dnn()?.conv2d(Conv2d::new([1, 1, 1, 3], [1, 1, 1, 2]), &x, &filter, &mut y)?;
    assert_close(&gpu.download(&y)?, &[2.0 * v, 1.0 + 2.0 * v].map(f64::from), 1e-2);
    Ok(())
}

pub fn fft(gpu: &Device<ANY, Bound>, v: f32) -> Result<()> {
    transform(gpu, &mut Plan::new(gpu, Shape::line(2))?, v)
}

pub fn transform(gpu: &Device<ANY, Bound>, plan: &mut Plan<ANY>, v: f32) -> Result<()> {
    let (x, mut y) = (gpu.upload(&[[v, 0.0], [1.0, 2.0]])?, gpu.scratch(2)?);
    plan.forward(gpu, &x, &mut y)?;
    let expected = [v + 1.0, 2.0, v - 1.0, -2.0].map(f64::from);
    assert_close(gpu.download(&y)?.as_flattened(), &expected, 1e-4);
    Ok(())
}

pub fn random(gpu: &Device<ANY, Bound>, v: f32) -> Result<()> {
    let mut x = gpu.scratch(3)?;
    Generator::new(gpu, 1)?.normal(gpu, v, 0.01, &mut x)?;
    assert_close(&gpu.download(&x)?, &[v.into(); 3], 0.1);
    Ok(())
}
