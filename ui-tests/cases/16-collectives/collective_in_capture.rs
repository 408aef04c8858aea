//! An overlapped collective in a capture
//!
//! A graph records only what goes to its token's stream, and an overlapped call goes to the
//! communicator's.
//!
//! Error: this call cannot be captured into a graph

use affinity_core::{Device, DeviceSlice, Result, on_device};
use affinity_core::nccl::Communicator;

#[on_device]
fn step(gpu: &Device<0>, rank: &Communicator<0>, x: &mut DeviceSlice<0>) -> Result<()> {
    let mut graph = gpu.capture(|gpu| {
        gpu.zero(x)?;
        gpu.nccl(rank)?.overlapped().broadcast(x, 0) // <- here
    })?;
    gpu.replay(&mut graph)
}

fn main() {}

// Fix: make the call on the token's stream.
//
// -        gpu.nccl(rank)?.overlapped().broadcast(x, 0)
// +        gpu.nccl(rank)?.broadcast(x, 0)
