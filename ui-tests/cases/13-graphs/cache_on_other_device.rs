//! One graph cache for two devices
//!
//! A cache holds the graphs and the temporaries of one device.
//!
//! Error: mismatched types

use affinity_core::{Device, DeviceSlice, GraphCache, Result, on_device};

#[on_device]
fn step(gpu: &Device<1>, cache: &mut GraphCache<0>, x: &mut DeviceSlice<1>) -> Result<()> {
    gpu.graphed(cache, |gpu| gpu.zero(x)) // <- here
}

fn main() {}

// Fix: give each device a cache of its own.
//
// -fn step(gpu: &Device<1>, cache: &mut GraphCache<0>, x: &mut DeviceSlice<1>) -> Result<()> {
// +fn step(gpu: &Device<1>, cache: &mut GraphCache<1>, x: &mut DeviceSlice<1>) -> Result<()> {
