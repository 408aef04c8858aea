//! Batches of number-theoretic transforms on every device, from a thread pool that other jobs share.
//!
//! Each batch is one launch through `graphed`, in which the columns' transforms run side by side.
//! Its twiddle table is per-device state. The pool's threads go from one device to another, and
//! each job still finds its own device and its own table.

mod common;

use affinity_core::{
    ANY, Device, DeviceSlice, DeviceVec, GraphCache, Grid, PerDevice, Result, current_device,
    kernels, on_device,
};
use rayon::prelude::*;

/// The prime 119 * 2^23 + 1, whose group 3 generates.
const PRIME: u64 = 998_244_353;
const LEN: usize = 1 << 8;
const COLUMNS: usize = 4;
const BATCHES: usize = 5;

#[kernels(file = "examples/kernels/ntt.cu", tests)]
unsafe extern "C" {
    #[requires(n.is_power_of_two() && span.is_power_of_two() && span < n)]
    #[grid(Grid::for_len(x.len() / 2))]
    safe fn pass(
        x: &[u64],
        y: &mut [u64],
        twiddles: &[u64],
        span: u32,
        #[len(x, y, twiddles)] n: u32,
    ) {
        let (span, half) = (span as usize, n as usize / 2);
        for i in 0..half {
            let k = i % span;
            let (a, b) = (x[i], x[i + half] * twiddles[k * (half / span)] % PRIME);
            y[2 * i - k] = (a + b) % PRIME;
            y[2 * i - k + span] = (a + PRIME - b) % PRIME;
        }
    }
}

/// The powers of a primitive `LEN`th root of unity.
fn powers() -> Vec<u64> {
    let root = (0..(PRIME - 1) / LEN as u64).fold(1, |power, _| power * 3 % PRIME);
    std::iter::successors(Some(1), |power| Some(power * root % PRIME)).take(LEN).collect()
}

static TWIDDLES: PerDevice<DeviceVec<ANY, u64>> = PerDevice::new();

#[on_device]
fn transform<const N: usize>(
    gpu: &Device<N>,
    input: &DeviceSlice<N, u64>,
    output: &mut DeviceSlice<N, u64>,
) -> Result<()> {
    let twiddles = TWIDDLES.get_or_try_init(gpu, |gpu| gpu.upload(&powers()))?;
    let (mut x, mut y) = (gpu.duplicate(input)?, gpu.scratch(LEN)?);
    for span in (0..LEN.ilog2()).map(|level| 1 << level) {
        pass(gpu, &x, &mut y, twiddles, span)?;
        std::mem::swap(&mut x, &mut y);
    }
    gpu.copy(&x, output)
}

/// Transforms each column of each batch.
#[on_device]
fn transform_batches<const N: usize>(gpu: &Device<N>, input: &[u64]) -> Result<Vec<u64>> {
    let (input, mut output, mut cache) =
        (gpu.upload(input)?, gpu.scratch(input.len())?, GraphCache::new());
    for batch in 0..BATCHES {
        gpu.graphed(&mut cache, |gpu| {
            (batch * COLUMNS..(batch + 1) * COLUMNS).try_for_each(|column| {
                let part = column * LEN..(column + 1) * LEN;
                transform(gpu, &input.slice(part.clone()), &mut output.slice_mut(part))
            })
        })?;
    }
    assert!(cache.stats().patched > 0, "later batches reuse a graph: {cache:?}");
    gpu.download(&output)
}

/// One value of the transform, by its definition.
fn on_the_host(column: &[u64], k: usize, powers: &[u64]) -> u64 {
    column.iter().enumerate().map(|(j, x)| x * powers[j * k % LEN] % PRIME).sum::<u64>() % PRIME
}

fn main() -> Result<()> {
    common::choose_devices(2)?;
    let (devices, powers) = (Device::all()?, powers());
    let jobs = 8 * devices.len();

    (0..jobs).into_par_iter().try_for_each(|job| {
        let input: Vec<u64> =
            (0..BATCHES * COLUMNS * LEN).map(|i| (i * i * 7919 + job) as u64 % PRIME).collect();
        let output = if job % 2 == 0 {
            // Every other job is fixed to device 0.
            let stream = Device::<0>::open()?.new_stream()?;
            transform_batches(&stream, &input)?
        } else {
            let stream = devices[job / 2 % devices.len()].new_stream()?;
            transform_batches(&stream, &input)?
        };
        for (column, values) in input.chunks(LEN).zip(output.chunks(LEN)) {
            assert!((0..LEN).all(|k| values[k] == on_the_host(column, k, &powers)));
        }
        assert_eq!(current_device(), None, "the pool's thread is as it was");
        Result::<()>::Ok(())
    })?;

    println!("{} transforms of {LEN} points agree with the host", jobs * BATCHES * COLUMNS);
    Ok(())
}
