//! A buffer that is used before its group ends
//!
//! A group's calls start when its closure returns, so it borrows their buffers until then.
//!
//! Error: cannot borrow `*x` as immutable because it is also borrowed as mutable

use affinity_core::{Bound, Device, DeviceSlice, Result};
use affinity_core::nccl::{self, Communicator};

fn take(gpu: &Device<0, Bound>, rank: &Communicator<0>, x: &mut DeviceSlice<0>) -> Result<Vec<f32>> {
    nccl::group(|group| {
        group.member(gpu.nccl(rank)?)?.receive(x, 1)?;
        gpu.download(&*x) // <- here
    })
}

fn main() {}

// Fix: use the buffer after the group.
//
// -        gpu.download(&*x)
// -    })
// +        Ok(())
// +    })?;
// +    gpu.download(&*x)
