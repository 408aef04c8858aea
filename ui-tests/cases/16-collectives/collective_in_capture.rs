//! A capture of a call on the communicator's own stream
//!
//! A graph records only what goes to its token's stream.
//!
//! Error: this call cannot be captured into a graph

use affinity_core::{Device, DeviceSlice, Result, on_device};
use affinity_core::nccl::Communicator;

#[on_device]
fn step(gpu: &Device<0>, rank: &mut Communicator<0>, x: &mut DeviceSlice<0>) -> Result<()> {
    let mut graph = gpu.capture(|gpu| {
        gpu.zero(x)?;
        rank.broadcast(gpu, x, 0) // <- here
    })?;
    gpu.replay(&mut graph)
}

fn main() {}

// Fix: make the call on the token's stream.
//
// -        rank.broadcast(gpu, x, 0)
// +        gpu.nccl(rank)?.broadcast(x, 0)
