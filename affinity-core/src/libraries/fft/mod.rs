//! <span class="stab portability">feature <code>cufft</code></span>
//! cuFFT: Fourier transforms. Start at [`Plan`] or [`RealPlan`].
//!
//! A complex number is a `[T; 2]` of its real and imaginary parts. No transform is scaled: a forward
//! and an inverse one multiply a signal by its number of points.
//!
//! ```
//! # use affinity_core::Device;
//! use affinity_core::fft::{RealPlan, Shape};
//!
//! # affinity_core::configure("sim:1")?;
//! Device::<0>::open()?.run(|gpu| {
//!     let mut plan = RealPlan::new(gpu, Shape::line(4))?;
//!     let (x, mut spectrum) = (gpu.upload(&[1.0f32, 0.0, 0.0, 0.0])?, gpu.scratch(3)?);
//!     plan.forward(gpu, &x, &mut spectrum)?;
//!     assert_eq!(gpu.download(&spectrum)?, [[1.0, 0.0]; 3]);
//!     Ok::<(), affinity_core::Error>(())
//! })?;
//! # Ok::<(), affinity_core::Error>(())
//! ```

mod api;
#[cfg(feature = "sim")]
mod host;
mod plan;
mod shape;

use super::aligned;
use super::element::by_precision;
use super::handle::tracked::Tracked;
use super::host::stand_in;
use super::library::is_aligned;
use super::shape::{exactly, on_device, volume};
use crate::{Active, Device, DeviceSlice, Error, Float, Pod, Raw, Result};
use api::{Api, Kind, Plans};
pub use plan::{Plan, RealPlan};
pub use shape::Shape;
use shape::Step;

/// A plan of either sort, without its device and element type.
struct Untyped {
    plans: Tracked<Plans>,
    shape: Shape,
}

impl Untyped {
    fn new<const N: usize, S, T: Float>(
        gpu: &Device<N, S>,
        call: &str,
        shape: Shape,
        kinds: &[Kind],
    ) -> Result<Self> {
        let Shape { rows, columns, batch } = shape;
        if volume(call, "the number of points", &[batch, rows, columns])? == 0 {
            return Err(Error::invalid(format!(
                "`{call}` was given {batch} signals of {rows} by {columns} points; \
                 make each number at least 1"
            )));
        }
        let plans = Tracked::create_between_captures(gpu.queue(), "making an FFT plan", |gpu| {
            Plans::of(gpu, shape, kinds, T::IS_DOUBLE)
        })?;
        Ok(Self { plans, shape })
    }

    fn lend<'a, const N: usize, S, R>(
        &mut self,
        gpu: &'a Device<N, S>,
        body: impl FnOnce(&mut Plans, &Raw<'a, N>) -> Result<R>,
    ) -> Result<R> {
        gpu.check_slot("plan", self.plans.slot().index)?;
        super::object::check_lendable::<Api>(gpu.queue().slot)?;
        self.plans.forget_calls();
        self.plans.lend(gpu, body)
    }

    /// The plan was made for `T` and for this step, and `I` and `O` are the step's `T` or `[T; 2]`.
    fn run<const N: usize, S: Active, T: Float, I: Pod, O: Pod>(
        &mut self,
        gpu: &Device<N, S>,
        step: Step,
        input: &DeviceSlice<N, I>,
        output: &mut DeviceSlice<N, O>,
    ) -> Result<()> {
        gpu.check_slot("plan", self.plans.slot().index)?;
        on_device(gpu, [input.slot(), output.slot()])?;
        let (shape, points) = (self.shape, self.shape.points());
        let (call, reads, writes) = match step {
            Step::Forward => ("forward", points, points),
            Step::Inverse => ("inverse", points, points),
            Step::FromReal => ("forward", points, shape.half_spectrum()),
            Step::ToReal => ("inverse", shape.half_spectrum(), points),
        };
        exactly(call, "input", input.len(), reads)?;
        exactly(call, "output", output.len(), writes)?;

        let complex = by_precision!(T, Api, cufftExecC2C, cufftExecZ2Z);
        let from_real = by_precision!(T, Api, cufftExecR2C, cufftExecD2Z);
        let to_real = by_precision!(T, Api, cufftExecC2R, cufftExecZ2D);
        let (name, which) = match step {
            Step::Forward | Step::Inverse => (complex.0, 0),
            Step::FromReal => (from_real.0, 0),
            Step::ToReal => (to_real.0, 1),
        };
        // A transform to real data overwrites its input.
        let needs_copy = step == Step::ToReal || !is_aligned(input.address());
        let mut copy = needs_copy.then(|| gpu.duplicate(input)).transpose()?;
        aligned::update(gpu, output, |output| {
            let (from, to) = (copy.as_deref().unwrap_or(input).address(), output.address());
            let source = copy.as_mut().map_or(input.read_by(gpu), |copy| copy.written_by(gpu))?;
            self.plans.submit_repeatable(
                gpu.queue(),
                (name, step as u8),
                [source, output.written_by(gpu)?],
                |plans, uses| {
                    // SAFETY: the buffers are aligned, and have the plan's sizes and element types.
                    let native = |api: &Api, raw| unsafe {
                        match step {
                            Step::Forward => complex.1(api)(api::plan(raw), from, to, -1),
                            Step::Inverse => complex.1(api)(api::plan(raw), from, to, 1),
                            Step::FromReal => from_real.1(api)(api::plan(raw), from, to),
                            Step::ToReal => to_real.1(api)(api::plan(raw), from, to),
                        }
                    };
                    plans.0[which].object.run(
                        name,
                        uses,
                        native,
                        stand_in!(host::transform::<T>, shape, step),
                    )
                },
            )
        })
    }
}
