//! Runs other engines' unchanged CUDA files on a GPU, and compares the results with the host's.

mod ggml;
mod sppark;

use affinity_core::{Bound, Device, Grid, Result, kernels};
use half::{bf16, f16};

type Gpu = Device<0, Bound>;

#[kernels(file = "target/candle-kernels/src/affine.cu")]
unsafe extern "C" {
    /// With no `info` the elements are contiguous, and with no `inp` it works in place.
    #[instances(f32 = "affine_f32", f16 = "affine_f16", bf16 = "affine_bf16")]
    #[requires(info.is_none() && numel < 1 << 31)]
    #[grid(Grid::for_len(numel))]
    safe fn affine<T>(
        #[len(inp, out)] numel: usize,
        num_dims: usize,
        info: Option<&[usize]>,
        inp: Option<&[T]>,
        out: &mut [T],
        mul: T,
        add: T,
    );
}

#[kernels(file = "target/candle-kernels/src/reduce.cu")]
unsafe extern "C" {
    #[instances(f32 = "rmsnorm_f32", f16 = "rmsnorm_f16", bf16 = "rmsnorm_bf16")]
    #[requires(n_cols > 0 && src.len() == dst.len() && src.len() < 1 << 30)]
    #[requires(alpha.is_none_or(|alpha| alpha.len() == n_cols as usize))]
    #[requires(block_size == 32 || block_size == 1024)]
    #[grid(Grid::new(src.len() / n_cols as usize, block_size as usize))]
    safe fn rms_norm<T>(
        src: &[T],
        dst: &mut [T],
        alpha: Option<&[T]>,
        n_cols: i32,
        block_size: i32,
        eps: f32,
    );
}

#[kernels(file = "target/candle-kernels/src/sort.cu")]
unsafe extern "C" {
    #[requires(0 < ncols && ncols <= ncols_pad && ncols_pad.count_ones() == 1)]
    #[requires(x.len() == dst.len() && x.len() < 1 << 31)]
    #[grid(Grid::new(x.len() / ncols as usize, 256).shared_memory(4 * ncols_pad as usize))]
    safe fn asort_asc_f32(x: &[f32], dst: &mut [u32], ncols: i32, ncols_pad: i32);
}

#[kernels(
    file = "target/mistralrs-quant/kernels/rotary/rotary.cu",
    ptx = include_str!("target/rotary.ptx")
)]
unsafe extern "C" {
    #[instances(
        f32 = "vllm::rotary_embedding_kernel<float, true>",
        f16 = "vllm::rotary_embedding_kernel<half, true>"
    )]
    fn rotate<T>(
        query: &mut [T],
        key: &mut [T],
        cos_cache: &[T],
        sin_cache: &[T],
        rot_dim: i32,
        query_stride: i64,
        key_stride: i64,
        num_heads: i32,
        num_kv_heads: i32,
        head_size: i32,
    );
}

/// A float type: how to round to it, and the error that it may have in a result near 1.
struct Float<T>(fn(f32) -> T, f32);

impl<T: Copy + Into<f32>> Float<T> {
    /// Values from -1 to 1, in this type and as the floats that those are.
    fn samples(&self, len: usize, seed: usize) -> (Vec<T>, Vec<f32>) {
        let values: Vec<_> = (0..len).map(|i| self.0(((i * 7 + seed) as f32).sin())).collect();
        let exact = values.iter().map(|&value| value.into()).collect();
        (values, exact)
    }

    fn compare(&self, what: &str, found: &[T], expected: &[f32]) {
        assert_eq!(found.len(), expected.len());
        for (index, (&found, expected)) in found.iter().zip(expected).enumerate() {
            let found: f32 = found.into();
            assert!((found - expected).abs() <= self.1, "{what}[{index}]: {found}, not {expected}");
        }
        println!("{what} in {} agrees with the host", std::any::type_name::<T>());
    }
}

fn check_affine<T: AffineInstance + Into<f32>>(gpu: &Gpu, float: &Float<T>) -> Result<()> {
    let (x, exact) = float.samples(10_000, 0);
    let (x, mut y) = (gpu.upload(&x)?, gpu.zeros(x.len())?);
    affine(gpu, 1, None, Some(&x), &mut y, float.0(0.5), float.0(0.25))?;
    affine(gpu, 1, None, None, &mut y, float.0(2.0), float.0(-1.0))?;
    let expected: Vec<_> = exact.iter().map(|x| x - 0.5).collect();
    float.compare("affine", &gpu.download(&y)?, &expected);
    Ok(())
}

fn check_rms_norm<T: RmsNormInstance + Into<f32>>(gpu: &Gpu, float: &Float<T>) -> Result<()> {
    const WIDTH: usize = 4096;
    let ((x, exact), (alpha, scales)) = (float.samples(5 * WIDTH, 1), float.samples(WIDTH, 2));
    let (x, alpha, mut y) = (gpu.upload(&x)?, gpu.upload(&alpha)?, gpu.zeros(x.len())?);
    rms_norm(gpu, &x, &mut y, Some(&alpha), WIDTH as i32, 1024, 1e-5)?;
    let normalise = |row: &[f32]| {
        let rms = (row.iter().map(|x| x * x).sum::<f32>() / WIDTH as f32 + 1e-5).sqrt();
        row.iter().zip(&scales).map(|(x, scale)| x / rms * scale).collect::<Vec<_>>()
    };
    let expected: Vec<_> = exact.chunks(WIDTH).flat_map(normalise).collect();
    float.compare("rms_norm", &gpu.download(&y)?, &expected);
    Ok(())
}

fn check_sort(gpu: &Gpu, float: &Float<f32>) -> Result<()> {
    let (x, mut expected) = float.samples(3 * 1000, 3);
    let mut order = gpu.zeros(x.len())?;
    asort_asc_f32(gpu, &gpu.upload(&x)?, &mut order, 1000, 1024)?;
    let order = gpu.download(&order)?.into_iter().enumerate();
    let sorted: Vec<_> = order.map(|(i, column)| x[i / 1000 * 1000 + column as usize]).collect();
    expected.chunks_mut(1000).for_each(|row| row.sort_by(f32::total_cmp));
    Float(float.0, 0.0).compare("sort", &sorted, &expected);
    Ok(())
}

fn check_rotary<T: RotateInstance + Into<f32>>(gpu: &Gpu, float: &Float<T>) -> Result<()> {
    // Three tokens, with two heads of 64 each.
    let [(query, q), (key, k)] = [4, 5].map(|seed| float.samples(3 * 128, seed));
    let [(cos, c), (sin, s)] = [6, 7].map(|seed| float.samples(3 * 32, seed));
    let (mut query, mut key) = (gpu.upload(&query)?, gpu.upload(&key)?);
    let (cos, sin, grid) = (gpu.upload(&cos)?, gpu.upload(&sin)?, Grid::new(3, 64));
    // SAFETY: a block has one token, whose heads and angles all lie in the buffers.
    unsafe { rotate(gpu, grid, &mut query, &mut key, &cos, &sin, 32, 128, 128, 2, 2, 64) }?;
    for (what, found, x) in [("rotary query", query, q), ("rotary key", key, k)] {
        let rotated = |i: usize| {
            let (angle, sign) = (i / 128 * 32 + i % 32, if i % 64 < 32 { -1.0 } else { 1.0 });
            x[i] * c[angle] + sign * x[i ^ 32] * s[angle]
        };
        float.compare(what, &gpu.download(&found)?, &(0..x.len()).map(rotated).collect::<Vec<_>>());
    }
    Ok(())
}

fn main() -> Result<()> {
    let single = Float(std::convert::identity::<f32>, 1e-5);
    let (half, brain) = (Float(f16::from_f32, 3e-3), Float(bf16::from_f32, 2e-2));
    Device::<0>::open()?.run(|gpu| {
        check_affine(gpu, &single)?;
        check_affine(gpu, &half)?;
        check_affine(gpu, &brain)?;
        check_rms_norm(gpu, &single)?;
        check_rms_norm(gpu, &half)?;
        check_rms_norm(gpu, &brain)?;
        check_sort(gpu, &single)?;
        ggml::check_norm(gpu, &single)?;
        sppark::check_ntt(gpu)?;
        check_rotary(gpu, &single)?;
        check_rotary(gpu, &half)
    })
}
