//! A user's application, which `scripts/compat.sh` gives a manifest and builds outside the workspace.

use std::error::Error;

use affinity_core::{ANY, Device, DeviceSlice, Grid, kernels, on_device};
use cudarc::driver::{CudaContext, CudaSlice};

#[kernels(source = r#"
    extern "C" __global__ void scale(float a, float* y, unsigned n) {
        size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
        if (i < n) y[i] *= a;
    }"#)]
unsafe extern "C" {
    #[grid(Grid::for_len(y.len()))]
    safe fn scale(a: f32, y: &mut [f32], #[len(y)] n: u32) {
        y[..n as usize].iter_mut().for_each(|y| *y *= a);
    }
}

#[on_device]
fn double<const N: usize>(gpu: &Device<N>, y: &mut DeviceSlice<N>) -> affinity_core::Result<()> {
    scale(gpu, 2.0, y)
}

fn on_the_simulator() -> Result<Vec<f32>, Box<dyn Error>> {
    affinity_core::configure("sim:2")?;
    let device = Device::<1>::open()?;
    let mut y = device.run(|gpu| gpu.upload(&[1.0, 2.0]))?;
    double(device, &mut y)?;
    Ok(device.run(|gpu| gpu.download(&y))?)
}

/// This compiles only if the application's cudarc is the library's too.
fn through_cudarc() -> Result<Vec<f32>, Box<dyn Error>> {
    let stream = CudaContext::new(0)?.default_stream();
    let mut y: CudaSlice<f32> = stream.clone_htod(&[1.0, 2.0])?;
    let device = Device::<ANY>::from_cudarc(&stream)?;
    double(device, &mut *device.borrow_cudarc_mut(&mut y)?)?;
    Ok(stream.clone_dtoh(&device.take_cudarc(y)?.into_cudarc(&stream)?)?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let on_gpu = std::env::args().any(|argument| argument == "--gpu");
    assert_eq!(if on_gpu { through_cudarc()? } else { on_the_simulator()? }, [2.0, 4.0]);
    println!("the kernel ran");
    Ok(())
}
