//! A kernel, an annotated function, and the same code on every device.

mod common;

use affinity_core::{Device, DeviceSlice, Grid, Result, current_device, kernels, on_device};

#[kernels(file = "examples/kernels/saxpy.cu", tests)]
unsafe extern "C" {
    /// The body is the whole launch in plain Rust. The simulator runs it.
    #[grid(Grid::for_len(y.len()))]
    safe fn saxpy(a: f32, x: &[f32], y: &mut [f32], #[len(x, y)] n: u32) {
        (0..n as usize).for_each(|i| y[i] += a * x[i]);
    }
}

/// Runs with device `N` current, and accepts only that device's buffers.
#[on_device]
fn triple<const N: usize>(gpu: &Device<N>, x: &DeviceSlice<N>) -> Result<Vec<f32>> {
    assert_eq!(current_device(), Some(gpu.slot()));
    let mut y = gpu.duplicate(x)?;
    saxpy(gpu, 2.0, x, &mut y)?;
    gpu.download(&y)
}

fn main() -> Result<()> {
    common::choose_devices(2)?;
    let input: Vec<f32> = (0..10_000_u16).map(f32::from).collect();
    let expected: Vec<f32> = input.iter().map(|x| 3.0 * x).collect();

    let first = Device::<0>::open()?;
    let x = first.run(|gpu| gpu.upload(&input))?;
    assert_eq!(triple(first, &x)?, expected);
    println!("device 0 agrees with the host");

    // `AFFINITY_DEVICES` may have asked for one slot only.
    if Device::all()?.len() > 1 {
        let second = Device::<1>::open()?;
        // `triple(second, &x)` does not compile: `x` is on device 0. Copy it across first.
        let x = second.run(|gpu| gpu.fetch(&x))?;
        assert_eq!(triple(second, &x)?, expected);
        println!("device 1 agrees with the host");
    }

    assert_eq!(current_device(), None, "nothing was current before, so nothing is now");
    Ok(())
}
