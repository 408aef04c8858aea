//! A kernel of ggml's, from a file that has its launchers and includes cuBLAS.

use affinity_core::{Grid, Result, kernels};

use crate::{Float, Gpu};

#[kernels(
    file = "target/llama-cpp-sys-2/llama.cpp/ggml/src/ggml-cuda/norm.cu",
    include = ["target/llama-cpp-sys-2/llama.cpp/ggml/include", "target/llama-cpp-sys-2/llama.cpp/ggml/src"]
)]
unsafe extern "C" {
    #[link_name = "norm_f32<1024>"]
    #[requires(ncols > 0 && x.len() == dst.len() && stride_row == ncols.into())]
    #[grid(Grid::new(x.len() / ncols as usize, 1024).shared_memory(32 * 8))]
    safe fn norm(
        x: &[f32],
        dst: &mut [f32],
        ncols: i32,
        stride_row: i64,
        stride_channel: i64,
        stride_sample: i64,
        eps: f32,
    );
}

pub fn check_norm(gpu: &Gpu, float: &Float<f32>) -> Result<()> {
    const WIDTH: usize = 4096;
    let x = float.samples(5 * WIDTH, 8).0;
    let mut y = gpu.zeros(x.len())?;
    norm(gpu, &gpu.upload(&x)?, &mut y, WIDTH as i32, WIDTH as i64, 0, 0, 1e-5)?;
    let normalise = |row: &[f32]| {
        let mean = row.iter().sum::<f32>() / WIDTH as f32;
        let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f32>() / WIDTH as f32;
        row.iter().map(|x| (x - mean) / (variance + 1e-5).sqrt()).collect::<Vec<_>>()
    };
    float.compare(
        "ggml's norm",
        &gpu.download(&y)?,
        &x.chunks(WIDTH).flat_map(normalise).collect::<Vec<_>>(),
    );
    Ok(())
}
