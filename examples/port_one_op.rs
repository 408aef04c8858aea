//! A plain cudarc program with its own tensor type, in which one operation has been ported.
//!
//! `Tensor` and the callers of `add_scaled` are as they were, and nothing is copied. cudarc needs a
//! real GPU. The `interop` rows of the `speed` benchmark time the two forms.

use std::error::Error;
use std::sync::Arc;

use affinity_core::cudarc::driver::{
    CudaContext, CudaFunction, CudaSlice, CudaStream, LaunchConfig, PushKernelArg,
};
use affinity_core::cudarc::nvrtc::compile_ptx;
use affinity_core::{ANY, Device, Grid, kernels, on_device};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SOURCE: &str = include_str!("kernels/saxpy.cu");

/// The program's own type. It has no `N`.
struct Tensor {
    data: CudaSlice<f32>,
}

struct Engine {
    stream: Arc<CudaStream>,
    saxpy: CudaFunction,
}

#[kernels(file = "examples/kernels/saxpy.cu", tests)]
unsafe extern "C" {
    #[grid(Grid::for_len(y.len()))]
    safe fn saxpy(a: f32, x: &[f32], y: &mut [f32], #[len(x, y)] n: u32);
}

impl Engine {
    fn tensor(&self, values: &[f32]) -> Result<Tensor> {
        Ok(Tensor { data: self.stream.clone_htod(values)? })
    }

    /// The operation as it was.
    fn add_scaled_before(&self, a: f32, x: &Tensor, y: &mut Tensor) -> Result<()> {
        assert_eq!(x.data.len(), y.data.len());
        let n = u32::try_from(y.data.len())?;
        let mut launch = self.stream.launch_builder(&self.saxpy);
        launch.arg(&a).arg(&x.data).arg(&mut y.data).arg(&n);
        // SAFETY: these are the kernel's parameters, both tensors have `n` elements, and this
        // program has one device.
        unsafe { launch.launch(LaunchConfig::for_num_elems(n)) }?;
        Ok(())
    }

    /// The same operation, ported. A tensor of another device or length is now an `Err`.
    #[on_device(Device::<ANY>::from_cudarc(&self.stream)? as gpu)]
    fn add_scaled(&self, a: f32, x: &Tensor, y: &mut Tensor) -> Result<()> {
        Ok(saxpy(gpu, a, &gpu.borrow_cudarc(&x.data)?, &mut gpu.borrow_cudarc_mut(&mut y.data)?)?)
    }
}

fn main() -> Result<()> {
    if affinity_core::gpu_count().is_err() || affinity_core::sim::is_active() {
        println!("skipped: cudarc needs a real GPU");
        return Ok(());
    }
    let context = CudaContext::new(0)?;
    let saxpy = context.load_module(compile_ptx(SOURCE)?)?.load_function("saxpy")?;
    let engine = Engine { stream: context.new_stream()?, saxpy };

    let values: Vec<f32> = (0..10_000_u16).map(f32::from).collect();
    let x = engine.tensor(&values)?;
    let (mut before, mut after) = (engine.tensor(&values)?, engine.tensor(&values)?);
    for a in [1.0, 2.0, 4.0] {
        engine.add_scaled_before(a, &x, &mut before)?;
        engine.add_scaled(a, &x, &mut after)?;
    }
    let expected: Vec<f32> = values.iter().map(|value| 8.0 * value).collect();
    assert_eq!(engine.stream.clone_dtoh(&before.data)?, expected);
    assert_eq!(engine.stream.clone_dtoh(&after.data)?, expected);
    println!("the ported operation and the original agree");

    let short = engine.tensor(&values[..10])?;
    let refusal = engine.add_scaled(1.0, &short, &mut after).expect_err("the lengths differ");
    println!("a short tensor is refused: {refusal}");
    Ok(())
}
