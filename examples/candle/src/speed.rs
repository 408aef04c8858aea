//! The host time of the ported calls, against what they replace.

use std::time::Instant;

use affinity_core::ANY;
use candle_core::cuda::cudarc::driver::{DevicePtr, DevicePtrMut};
use candle_core::{DType, Device, Error, Result};

use crate::check::tensor;
use crate::op::Op;
use crate::{cache, rms_norm, rms_norm_cudarc};

const CALLS: u32 = 200;
const ROUNDS: usize = 201;

/// Prints the median times and the median ratio, over rounds in which the two take turns to go first.
fn report(
    device: &Device,
    what: &str,
    mut calls: [&mut dyn FnMut() -> Result<()>; 2],
) -> Result<()> {
    let mut rounds = Vec::new();
    for round in 0..ROUNDS {
        let mut times = [0.0; 2];
        for side in [round % 2, 1 - round % 2] {
            let start = Instant::now();
            (0..CALLS).try_for_each(|_| calls[side]())?;
            times[side] = 1e6 * start.elapsed().as_secs_f64() / f64::from(CALLS);
            device.synchronize()?;
        }
        rounds.push([times[0], times[1], times[1] / times[0]]);
    }
    let [before, after, ratio] = [0, 1, 2].map(|column| {
        rounds.select_nth_unstable_by(ROUNDS / 2, |a, b| a[column].total_cmp(&b[column])).1[column]
    });
    println!("  {what}: {before:.2} us, ported {after:.2} us, ratio {ratio:.3}");
    Ok(())
}

pub fn rms_norm(device: &Device) -> Result<()> {
    let (x, w) = (tensor(device, DType::BF16, 1, 512, 3)?, tensor(device, DType::BF16, 1, 512, 1)?);
    report(
        device,
        "RMS norm",
        [
            &mut || x.apply_op2_no_bwd(&w, &Op(rms_norm_cudarc::RmsNorm(1e-5))).map(drop),
            &mut || x.apply_op2_no_bwd(&w, &Op(rms_norm::RmsNorm(1e-5))).map(drop),
        ],
    )
}

/// The bare call has its addresses at hand, and orders nothing. An engine's call asks cudarc for them, which
/// records events if it tracks them between streams.
#[affinity_core::on_device(affinity_core::Device::<ANY>::from_cudarc(&device.as_cuda_device()?.cuda_stream())? as gpu, map_err = Error::wrap)]
pub fn launcher(device: &Device) -> Result<()> {
    let dev = device.as_cuda_device()?;
    let (theirs, mut their_y) = (dev.alloc_zeros::<f32>(256)?, dev.alloc_zeros::<f32>(256)?);
    let (x, mut y) = (dev.alloc_zeros::<f32>(256)?, dev.alloc_zeros::<f32>(256)?);
    let (x, mut y) = (gpu.borrow_cudarc(&x)?, gpu.borrow_cudarc_mut(&mut y)?);
    let (put, from, to) = gpu.with_raw(|raw| {
        Ok((cache::put_function::<f32, ANY>(raw)?, raw.read(&x)?, raw.write(&mut y)?))
    })?;
    let stream = dev.cuda_stream();
    let bare = |from, to| {
        // SAFETY: all four buffers have 256 elements, and all their uses are on this stream.
        let status = unsafe { put(from, to, std::ptr::null(), 256, stream.cu_stream() as i64) };
        if status == 0 { Ok(()) } else { Err(Error::msg("the launch failed")) }
    };
    let mut through_cudarc = || {
        let ((from, _read), (to, _written)) =
            (theirs.device_ptr(&stream), their_y.device_ptr_mut(&stream));
        bare(from as _, to as _)
    };
    let mut ours = || cache::put(gpu, &x, &mut y, None).map_err(Error::wrap);
    report(device, "launcher, bare", [&mut || bare(from, to), &mut ours])?;
    report(device, "launcher, with cudarc's `device_ptr`", [&mut through_cudarc, &mut ours])
}
