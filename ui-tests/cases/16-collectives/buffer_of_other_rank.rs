//! Another rank's buffer
//!
//! Each rank contributes a buffer on its own device.
//!
//! Error: this buffer is on device 1, but the call runs on device 0

use affinity_core::{Device, DeviceVec, Result};
use affinity_core::nccl::{Communicator, Reduction};

type Shards = (DeviceVec<0>, DeviceVec<1>);

fn sum(gpu: &Device<0>, rank: &Communicator<0>, shards: &mut Shards) -> Result<()> {
    gpu.nccl(rank)?.all_reduce_in_place(&mut shards.1, Reduction::Sum) // <- here
}

fn main() {}

// Fix: pass this rank's shard.
//
// -    gpu.nccl(rank)?.all_reduce_in_place(&mut shards.1, Reduction::Sum)
// +    gpu.nccl(rank)?.all_reduce_in_place(&mut shards.0, Reduction::Sum)
