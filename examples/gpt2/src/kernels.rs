//! The declarations of `kernels/`, which the compiler checks against those files.

use affinity_core::{Grid, kernels};
use half::f16;

/// The size of a head, in every GPT-2.
pub const HEAD: usize = 64;

#[kernels(file = "kernels/layers.cu", tests)]
unsafe extern "C" {
    #[requires(input.len() == 2)]
    #[grid(Grid::for_len(x.len()))]
    pub safe fn embed(
        input: &[u32],
        words: &[f16],
        #[len(words)] words_len: u32,
        positions: &[f16],
        #[len(positions)] positions_len: u32,
        x: &mut [f32],
        #[len(x)] n: u32,
    );

    #[requires(x.len() < 1 << 31)]
    #[grid(Grid::new(1, 256))]
    pub safe fn layer_norm(
        x: &[f32],
        weight: &[f16],
        bias: &[f16],
        y: &mut [f16],
        #[len(x, weight, bias, y)] n: u32,
        epsilon: f32,
    );

    #[grid(Grid::for_len(y.len()))]
    pub safe fn bias_gelu(y: &mut [f16], bias: &[f16], #[len(y, bias)] n: u32);

    #[grid(Grid::for_len(x.len()))]
    pub safe fn add_residual(x: &mut [f32], y: &[f16], bias: &[f16], #[len(x, y, bias)] n: u32);

    #[requires(index.len() == 1)]
    #[grid(Grid::new(1, 1024))]
    pub safe fn argmax(x: &[f32], #[len(x)] n: u32, index: &mut [u32]);
}

#[kernels(file = "kernels/attention.cu", tests)]
unsafe extern "C" {
    #[requires(input.len() == 2 && qkv.len() == 3 * y.len() && bias.len() == qkv.len() && qkv.len() < 1 << 31)]
    #[grid(Grid::new(y.len() / HEAD, 512))]
    pub safe fn attend(
        input: &[u32],
        qkv: &[f16],
        bias: &[f16],
        cache: &mut [f16],
        #[len(cache)] cache_len: u32,
        y: &mut [f16],
        #[len(y)] n: u32,
    );
}
