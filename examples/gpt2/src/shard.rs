//! What one rank does. These are ordinary functions of one device, which know nothing of the mesh.

use affinity_core::blas::Gemm;
use affinity_core::mesh::{EACH, Term};
use affinity_core::{Device, DeviceSlice, DeviceValue, DeviceVec, Result, on_device};
use half::f16;

use crate::kernels;

pub type Tensor<const N: usize = EACH> = DeviceVec<N, f16>;

#[derive(DeviceValue)]
pub struct Embedding<const N: usize = EACH> {
    pub words: Tensor<N>,
    pub positions: Tensor<N>,
    pub width: usize,
}

#[derive(DeviceValue)]
pub struct Norm<const N: usize = EACH> {
    pub weight: Tensor<N>,
    pub bias: Tensor<N>,
    pub epsilon: f32,
}

/// Some columns of the product into attention or the MLP, and the rows of the product out of it that go with them.
#[derive(DeviceValue)]
pub struct Projections<const N: usize = EACH> {
    pub up: Tensor<N>,
    pub up_bias: Tensor<N>,
    pub down: Tensor<N>,
}

#[on_device]
pub fn embed<const N: usize>(
    gpu: &Device<N>,
    embedding: &Embedding<N>,
    input: &DeviceSlice<N, u32>,
) -> Result<DeviceVec<N>> {
    let mut x = gpu.scratch(embedding.width)?;
    kernels::embed(gpu, input, &embedding.words, &embedding.positions, &mut x)?;
    Ok(x)
}

#[on_device]
fn normalise<const N: usize>(
    gpu: &Device<N>,
    norm: &Norm<N>,
    x: &DeviceSlice<N>,
) -> Result<Tensor<N>> {
    let mut y = gpu.scratch(x.len())?;
    kernels::layer_norm(gpu, x, &norm.weight, &norm.bias, &mut y, norm.epsilon)?;
    Ok(y)
}

#[on_device(handles(blas))]
fn times<const N: usize>(
    gpu: &Device<N>,
    row: &Tensor<N>,
    matrix: &Tensor<N>,
) -> Result<Tensor<N>> {
    let mut y = gpu.scratch(matrix.len() / row.len())?;
    blas.gemm(Gemm::new(1, y.len(), row.len()), row, matrix, &mut y)?;
    Ok(y)
}

/// This rank's heads' term of the attention's output.
#[on_device]
pub fn attention<const N: usize>(
    gpu: &Device<N>,
    norm: &Norm<N>,
    heads: &Projections<N>,
    cache: &mut Tensor<N>,
    input: &DeviceSlice<N, u32>,
    x: &DeviceSlice<N>,
) -> Result<Term<Tensor<N>>> {
    let qkv = times(gpu, &normalise(gpu, norm, x)?, &heads.up)?;
    let mut mixed = gpu.scratch(qkv.len() / 3)?;
    kernels::attend(gpu, input, &qkv, &heads.up_bias, cache, &mut mixed)?;
    times(gpu, &mixed, &heads.down).map(Term)
}

/// This rank's units' term of the MLP's output.
#[on_device]
pub fn mlp<const N: usize>(
    gpu: &Device<N>,
    norm: &Norm<N>,
    units: &Projections<N>,
    x: &DeviceSlice<N>,
) -> Result<Term<Tensor<N>>> {
    let mut hidden = times(gpu, &normalise(gpu, norm, x)?, &units.up)?;
    kernels::bias_gelu(gpu, &mut hidden, &units.up_bias)?;
    times(gpu, &hidden, &units.down).map(Term)
}

/// Scores each word, and picks the likeliest.
#[on_device(handles(blas))]
pub fn predict<const N: usize>(
    gpu: &Device<N>,
    norm: &Norm<N>,
    embedding: &Embedding<N>,
    x: &DeviceSlice<N>,
    logits: &mut DeviceSlice<N>,
    token: &mut DeviceSlice<N, u32>,
) -> Result<()> {
    let shape = Gemm::new(1, logits.len(), x.len()).transpose_b();
    blas.gemm(shape, &normalise(gpu, norm, x)?, &embedding.words, logits)?;
    kernels::argmax(gpu, logits, token)
}
