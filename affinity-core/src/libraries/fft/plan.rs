//! The two public plans.

use std::ffi::c_int;
use std::marker::PhantomData;

use super::Untyped;
use super::api::{self, Kind};
use super::shape::{Shape, Step};
use crate::base::debug::debug_as;
use crate::device::tagged::tagged;
use crate::{ANY, Active, Buffer, BufferMut, Device, Float, NotCapturing, Raw, Result};

/// Transforms of one shape between complex signals and their spectra, on device `N`.
///
/// It owns a work area, so it is used through `&mut`. It may go to any thread and any stream of its
/// device, and its uses are ordered. Dropping it waits for them. To keep one per device, use a
/// [`PerDevice<Mutex<Plan<ANY>>>`](crate::PerDevice).
///
/// A graph keeps the plans that it uses alive. Making a plan waits while one of our captures runs on its device, and is an
/// error after two seconds. Captures of other libraries are not waited for, and making or dropping a plan may break them.
/// A plan that such a graph has outlived is destroyed by the next [`release_idle`](crate::handle::release_idle), or when
/// another plan is made.
#[repr(transparent)]
pub struct Plan<const N: usize, T = f32>(Untyped, PhantomData<T>);

/// A [`Plan`] between real signals and the first `columns / 2 + 1` columns of their spectra. The
/// other columns follow by symmetry.
///
/// `inverse` works on a copy of its input, which cuFFT would overwrite.
#[repr(transparent)]
pub struct RealPlan<const N: usize, T = f32>(Untyped, PhantomData<T>);

macro_rules! plan {
    ($plan:ident, $signal:ty, $kinds:expr, $forward:ident, $inverse:ident) => {
        impl<const N: usize, T: Float> $plan<N, T> {
            /// Makes a plan on `gpu`'s device, which is slow. The first one loads the library.
            pub fn new<S>(gpu: &Device<N, S>, shape: Shape) -> Result<Self>
            where
                S: Active + NotCapturing,
            {
                let call = concat!(stringify!($plan), "::new");
                Untyped::new::<N, S, T>(gpu, call, shape, &$kinds).map(|plan| Self(plan, PhantomData))
            }

            /// Queues the transform of signals into their spectra.
            pub fn forward<S>(
                &mut self,
                gpu: &Device<N, S>,
                input: &(impl Buffer<N, $signal> + ?Sized),
                output: &mut (impl BufferMut<N, [T; 2]> + ?Sized),
            ) -> Result<()>
            where
                S: Active,
            {
                let (input, output) = (input.as_device_slice(), output.as_device_slice_mut());
                self.0.run::<N, S, T, _, _>(gpu, Step::$forward, input, output)
            }

            /// Queues the transform of spectra into their signals. `input` stays as it is.
            pub fn inverse<S>(
                &mut self,
                gpu: &Device<N, S>,
                input: &(impl Buffer<N, [T; 2]> + ?Sized),
                output: &mut (impl BufferMut<N, $signal> + ?Sized),
            ) -> Result<()>
            where
                S: Active,
            {
                let (input, output) = (input.as_device_slice(), output.as_device_slice_mut());
                self.0.run::<N, S, T, _, _>(gpu, Step::$inverse, input, output)
            }

            /// The own token of the plan's device.
            pub fn device(&self) -> &'static Device<N> {
                Device::of_slot(self.0.plans.slot())
            }
        }

        debug_as!([const N: usize, T] $plan<N, T>, |it| {
            device: it.0.plans.slot().index, shape: it.0.shape
        });

        // SAFETY: it is a transparent wrapper of `Untyped`, whatever its `N`.
        tagged!(unsafe [T: Float] $plan<ANY, T>, $plan<N, T>, "plan", |it| it.0.plans.slot().index);
    };
}

plan!(Plan, [T; 2], [Kind::Complex], Forward, Inverse);
plan!(RealPlan, T, [Kind::FromReal, Kind::ToReal], FromReal, ToReal);

impl<const N: usize, T: Float> Plan<N, T> {
    /// Lends `body` the `cufftHandle`, set to `gpu`'s stream, as [`Device::with_raw`] lends pointers.
    ///
    /// Its stream and work area are put back afterwards. Do not keep or destroy it. On the simulator
    /// it is a stand-in that cuFFT must not be given.
    pub fn with_raw<'a, S, R>(
        &mut self,
        gpu: &'a Device<N, S>,
        body: impl FnOnce(c_int, &Raw<'a, N>) -> Result<R>,
    ) -> Result<R>
    where
        S: Active,
    {
        self.0.lend(gpu, |plans, raw| body(api::plan(plans.0[0].object.raw), raw))
    }
}

impl<const N: usize, T: Float> RealPlan<N, T> {
    /// [`Plan::with_raw`], with the handles of the forward and the inverse transform.
    pub fn with_raw<'a, S, R>(
        &mut self,
        gpu: &'a Device<N, S>,
        body: impl FnOnce([c_int; 2], &Raw<'a, N>) -> Result<R>,
    ) -> Result<R>
    where
        S: Active,
    {
        self.0.lend(gpu, |plans, raw| body([0, 1].map(|i| api::plan(plans.0[i].object.raw)), raw))
    }
}
