//! `graphed`, and the overlap that it shares with `capture`.

mod cache;
mod overlap;
mod same_as_eager;

use affinity_core::{Bound, Device, DeviceSlice, DeviceVec, GraphCache, Result};

use crate::common::{add, mix};
use crate::harness::Case;

pub fn cases() -> Vec<Case> {
    [cache::cases(), overlap::cases(), same_as_eager::cases()].into_iter().flatten().collect()
}

type Gpu = Device<0, Bound>;

/// `4 * x + amount`, through a temporary.
fn layer(gpu: &Gpu, x: &DeviceSlice<0, u32>, amount: u32) -> Result<DeviceVec<0, u32>> {
    let (mut shifted, mut y) = (gpu.duplicate(x)?, gpu.duplicate(x)?);
    add(gpu, amount, &mut shifted)?;
    mix(gpu, &shifted, &mut y).map(|()| y)
}

/// How many calls were direct, rebuilt, patched and replayed.
fn counts(cache: &GraphCache<0>) -> [u64; 4] {
    let stats = cache.stats();
    [stats.direct, stats.rebuilt, stats.patched, stats.replayed]
}
