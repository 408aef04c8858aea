//! <span class="stab portability">feature <code>curand</code></span>
//! cuRAND: random numbers. Start at [`Generator`].
//!
//! A seed and a sequence of calls give the same numbers on any thread or stream. The simulator's numbers differ from a GPU's.

mod api;
#[cfg(feature = "sim")]
mod host;

use cudarc::curand::sys::curandGenerator_t;

use super::element::Number;
use super::handle::tracked::Tracked;
use super::host::stand_in;
use super::library::is_aligned;
use super::setup::LibraryHandle;
use crate::base::debug::debug_as;
use crate::device::tagged::tagged;
use crate::{ANY, Active, BufferMut, Device, DeviceSlice, Float, NotCapturing, Raw, Result};
use api::Api;

const DRAWING: &str = "drawing random numbers, which each replay would repeat,";

/// A seeded Philox generator on device `N`.
///
/// The same seed and the same calls give the same numbers, on any thread and any stream. The
/// simulator's numbers are not those of a GPU. Dropping a generator waits for its work.
///
/// ```
/// # use affinity_core::{Device, rand::Generator};
/// # affinity_core::configure("sim:1")?;
/// Device::<0>::open()?.run(|gpu| {
///     let (mut generator, mut x) = (Generator::new(gpu, 42)?, gpu.scratch::<f32>(5)?);
///     generator.uniform(gpu, &mut x)?;
///     assert!(gpu.download(&x)?.iter().all(|&x| 0.0 < x && x <= 1.0));
///     Ok::<(), affinity_core::Error>(())
/// })?;
/// # Ok::<(), affinity_core::Error>(())
/// ```
#[repr(transparent)]
pub struct Generator<const N: usize>(Tracked<LibraryHandle<Api>>);

#[derive(Clone, Copy)]
enum Distribution {
    Uniform,
    Normal { mean: f64, deviation: f64 },
}

impl<const N: usize> Generator<N> {
    /// Makes a generator on `gpu`'s device. The first one loads the library.
    pub fn new<S>(gpu: &Device<N, S>, seed: u64) -> Result<Self>
    where
        S: Active + NotCapturing,
    {
        let what = "making a random generator";
        Tracked::create_between_captures(gpu.queue(), what, |gpu| api::seeded(gpu, seed)).map(Self)
    }

    /// Queues filling `target` with uniform numbers above 0 and up to 1.
    pub fn uniform<S, T: Float>(
        &mut self,
        gpu: &Device<N, S>,
        target: &mut (impl BufferMut<N, T> + ?Sized),
    ) -> Result<()>
    where
        S: Active + NotCapturing,
    {
        self.fill(gpu, Distribution::Uniform, target.as_device_slice_mut())
    }

    /// Queues filling `target`, of any length, with normal numbers of this mean and standard
    /// deviation.
    pub fn normal<S, T: Float>(
        &mut self,
        gpu: &Device<N, S>,
        mean: T,
        deviation: T,
        target: &mut (impl BufferMut<N, T> + ?Sized),
    ) -> Result<()>
    where
        S: Active + NotCapturing,
    {
        let normal = Distribution::Normal { mean: mean.widen(), deviation: deviation.widen() };
        self.fill(gpu, normal, target.as_device_slice_mut())
    }

    fn fill<S: Active, T: Float>(
        &mut self,
        gpu: &Device<N, S>,
        distribution: Distribution,
        target: &mut DeviceSlice<N, T>,
    ) -> Result<()> {
        gpu.check_slot("generator", self.0.slot().index)?;
        gpu.check_slot("buffer", target.slot())?;
        gpu.queue().refuse_capture(DRAWING)?;
        // cuRAND writes normal numbers in pairs, and Philox makes four at a time.
        let (len, drawn) = (target.len(), target.len().next_multiple_of(4));
        if len == 0 {
            Ok(())
        } else if len == drawn && is_aligned(target.address()) {
            self.draw(gpu, distribution, target)
        } else {
            let mut whole = gpu.scratch(drawn)?;
            self.draw(gpu, distribution, &mut whole)?;
            gpu.copy(&whole.slice(..len), target)
        }
    }

    fn draw<S, T: Float>(
        &mut self,
        gpu: &Device<N, S>,
        distribution: Distribution,
        target: &mut DeviceSlice<N, T>,
    ) -> Result<()> {
        let (to, len, double) = (target.address(), target.len(), T::IS_DOUBLE);
        let name = match (distribution, double) {
            (Distribution::Uniform, false) => "curandGenerateUniform",
            (Distribution::Uniform, true) => "curandGenerateUniformDouble",
            (Distribution::Normal { .. }, false) => "curandGenerateNormal",
            (Distribution::Normal { .. }, true) => "curandGenerateNormalDouble",
        };
        // SAFETY: the buffer is aligned, and has `len` elements of the function's type.
        let native = |api: &Api, raw| unsafe {
            match distribution {
                Distribution::Uniform if double => (api.curandGenerateUniformDouble)(raw, to, len),
                Distribution::Uniform => (api.curandGenerateUniform)(raw, to, len),
                Distribution::Normal { mean, deviation } if double => {
                    (api.curandGenerateNormalDouble)(raw, to, len, mean, deviation)
                }
                Distribution::Normal { mean, deviation } => {
                    let (mean, deviation) = (f32::narrow(mean), f32::narrow(deviation));
                    (api.curandGenerateNormal)(raw, to, len, mean, deviation)
                }
            }
        };
        self.0.submit(gpu.queue(), name, [target.written_by(gpu)?], |handle, uses| {
            let (seed, first) = handle.state;
            handle.object.run(
                name,
                uses,
                native,
                stand_in!(host::draw::<T>, distribution, seed, first),
            )?;
            handle.state.1 += len as u64;
            Ok(())
        })
    }

    /// Lends `body` the generator, set to `gpu`'s stream, for the rest of cuRAND, as
    /// [`Device::with_raw`] lends pointers.
    ///
    /// Its stream is put back afterwards, and a new seed or offset stays. Do not keep or destroy it.
    /// On the simulator it is a stand-in that cuRAND must not be given.
    pub fn with_raw<'a, S, R>(
        &mut self,
        gpu: &'a Device<N, S>,
        body: impl FnOnce(curandGenerator_t, &Raw<'a, N>) -> Result<R>,
    ) -> Result<R>
    where
        S: Active + NotCapturing,
    {
        gpu.check_slot("generator", self.0.slot().index)?;
        gpu.queue().refuse_capture(DRAWING)?;
        super::object::check_lendable::<Api>(gpu.queue().slot)?;
        self.0.lend(gpu, |handle, raw| body(handle.object.raw as _, raw))
    }

    /// The own token of the generator's device.
    pub fn device(&self) -> &'static Device<N> {
        Device::of_slot(self.0.slot())
    }
}

debug_as!([const N: usize] Generator<N>, |it| { device: it.0.slot().index });

// SAFETY: `Generator` is a transparent wrapper of one type, whatever its `N`.
tagged!(unsafe [] Generator<ANY>, Generator<N>, "generator", |it| it.0.slot().index);
