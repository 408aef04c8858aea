//! The simulator's stand-in for cuRAND.

use super::Distribution;
use crate::Float;
use crate::driver::host::HostMemory;

/// Fills a buffer with a seed's numbers from position `first` on.
pub(super) fn draw<T: Float>(
    memory: &mut HostMemory<'_>,
    distribution: Distribution,
    seed: u64,
    first: u64,
) {
    for (x, position) in memory.slice_mut::<T>().iter_mut().zip(first..) {
        *x = T::narrow(number(distribution, seed, position));
    }
}

/// The number at a position: a hash of it, and Box and Muller's transform.
fn number(distribution: Distribution, seed: u64, position: u64) -> f64 {
    let mix = |mut z: u64| {
        z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ z >> 31
    };
    let bits = mix(mix(seed).wrapping_add((position + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)));
    let [first, second] = bytemuck::cast::<u64, [u32; 2]>(bits)
        .map(|half| (f64::from(half) + 1.0) / (f64::from(u32::MAX) + 1.0));
    match distribution {
        Distribution::Uniform => first,
        Distribution::Normal { mean, deviation } => {
            let angle = std::f64::consts::TAU * second;
            mean + deviation * (-2.0 * first.ln()).sqrt() * angle.cos()
        }
    }
}
