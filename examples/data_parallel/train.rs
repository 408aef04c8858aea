//! Linear regression by gradient descent, on one shard of the samples or on all of them.

use std::ops::Range;

use affinity_core::blas::Gemv;
use affinity_core::nccl::{Communicator, Reduction};
use affinity_core::{Device, Grid, Result, kernels, on_device};

pub const SAMPLES: usize = 1024;
const FEATURES: usize = 16;
const STEPS: usize = 60;
const RATE: f32 = 1.5;

#[kernels(file = "examples/kernels/descend.cu", tests)]
unsafe extern "C" {
    #[grid(Grid::for_len(weights.len()))]
    safe fn descend(
        rate: f32,
        gradient: &[f32],
        weights: &mut [f32],
        #[len(gradient, weights)] n: u32,
    ) {
        (0..n as usize).for_each(|i| weights[i] -= rate * gradient[i]);
    }
}

/// A number from -1 to 1 that depends on `seed` alone, so that every rank can make its own shard.
fn scatter(seed: usize) -> f32 {
    let mixed =
        (0..3).fold(seed as u64 + 1, |x, _| (x ^ (x >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    f32::from(mixed.to_be_bytes()[0]) / 127.5 - 1.0
}

/// The weights that the samples are made from.
pub fn truth() -> Vec<f32> {
    (0..FEATURES).map(|feature| 2.0 * scatter(usize::MAX / 2 + feature)).collect()
}

/// Features, row by row, and targets. Their noise gives each shard a best fit of its own.
fn samples(rows: Range<usize>) -> (Vec<f32>, Vec<f32>) {
    let features: Vec<f32> = (rows.start * FEATURES..rows.end * FEATURES).map(scatter).collect();
    let truth = truth();
    let target = |(row, x): (usize, &[f32])| {
        let exact: f32 = x.iter().zip(&truth).map(|(x, weight)| x * weight).sum();
        exact + 0.1 * scatter(SAMPLES * FEATURES + row)
    };
    let targets = rows.zip(features.chunks(FEATURES)).map(target).collect();
    (features, targets)
}

/// Fits the weights to this rank's shard together with the other ranks, or alone to all samples.
#[on_device]
#[expect(clippy::cast_precision_loss, reason = "the number of samples is small")]
pub fn train<const N: usize>(gpu: &Device<N>, world: Option<&Communicator<N>>) -> Result<Vec<f32>> {
    let (rank, ranks) = world.map_or((0, 1), |world| (world.rank(), world.world_size()));
    let (features, targets) = samples(SAMPLES * rank / ranks..SAMPLES * (rank + 1) / ranks);
    let (features, targets) = (gpu.upload(&features)?, gpu.upload(&targets)?);
    let (mut weights, mut gradient) = (gpu.zeros(FEATURES)?, gpu.zeros(FEATURES)?);
    let mut errors = gpu.zeros(targets.len())?;

    let predict = Gemv::new(targets.len(), FEATURES).beta(-1.0);
    let correlate = Gemv::new(FEATURES, targets.len()).transpose_a().alpha(1.0 / SAMPLES as f64);
    let blas = gpu.blas()?;
    for _ in 0..STEPS {
        gpu.copy(&targets, &mut errors)?;
        blas.gemv(predict, &features, &weights, &mut errors)?;
        blas.gemv(correlate, &features, &errors, &mut gradient)?;
        if let Some(world) = world {
            gpu.nccl(world)?.overlapped().all_reduce_in_place(&mut gradient, Reduction::Sum)?;
        }
        // The kernel waits for the all-reduce on the device. The host runs ahead.
        descend(gpu, RATE, &gradient, &mut weights)?;
    }
    gpu.download(&weights)
}
