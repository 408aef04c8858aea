//! A result that is summed, though its function does not say that it is a term
//!
//! Only the function knows whether each rank has computed a term of a sum, or something that is whole already.
//!
//! Error: cannot be a `Partial

use affinity_core::mesh::*;
use affinity_core::{Device, DeviceSlice, DeviceVec, Result, on_device};

#[on_device]
fn output<const N: usize>(gpu: &Device<N>, x: &DeviceSlice<N>) -> Result<DeviceVec<N>> {
    gpu.duplicate(x)
}

fn total(mesh: &Mesh, x: &Sharded<DeviceVec<EACH>>) -> Result<Replicated<DeviceVec<EACH>>> {
    mesh.all_reduce(each!(mesh, output(gpu, x))?) // <- here
}

fn main() {}

// Fix: if it is a term, say so in the signature.
//
// -fn output<const N: usize>(gpu: &Device<N>, x: &DeviceSlice<N>) -> Result<DeviceVec<N>> {
// -    gpu.duplicate(x)
// +fn output<const N: usize>(gpu: &Device<N>, x: &DeviceSlice<N>) -> Result<Term<DeviceVec<N>>> {
// +    gpu.duplicate(x).map(Term)
