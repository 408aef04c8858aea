//! Another rank's stream
//!
//! The token says which stream the collective goes to, and that must be on the rank's device.
//!
//! Error: mismatched types

use affinity_core::{Device, DeviceSlice, Result};
use affinity_core::nccl::Communicator;

fn share(gpu: &Device<0>, rank: &Communicator<1>, x: &mut DeviceSlice<0>) -> Result<()> {
    gpu.nccl(rank)?.broadcast(x, 0) // <- here
}

fn main() {}

// Fix: pass the rank that is on the token's device.
//
// -fn share(gpu: &Device<0>, rank: &Communicator<1>, x: &mut DeviceSlice<0>) -> Result<()> {
// +fn share(gpu: &Device<0>, rank: &Communicator<0>, x: &mut DeviceSlice<0>) -> Result<()> {
