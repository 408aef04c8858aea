//! Writing and reading a block's `__constant__` and `__device__` variables from the host.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::marker::PhantomData;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use bytemuck::Pod;

use super::claims::{Audience, Claims, Replaced, Stamp};
use super::globals::{Found, Global, Globals};
use super::module::Module;
use super::write_lock::Writing;
use crate::track::graph::escape::Call;
use crate::{Active, Device, DeviceVec, Error, NotCapturing, Result};

/// A `__constant__` or `__device__` variable, which a `static` in [`#[kernels]`](crate::kernels)
/// declares. Each device has its own copy, and so does each block that loads the same code.
///
/// Writes and reads are ordered with the block's launches on every stream, and with replays of them.
///
/// All of a device's streams share its copy. So a launch, a replay or a read is an error if its own stream has
/// written the variable, and another write has replaced that value. Threads and `#[on_device]` tasks that share a
/// stream are kept apart in the same way. A stream that has never written the variable sees the latest value
/// that `write` or `publish` gave it.
///
/// - A launch counts as using every variable of its block. Writing the same bytes again to a `__constant__` variable of a
///   checked block replaces nothing.
/// - Any kernel may write a `__device__` variable, so the launches of a block that declares one never overlap. That also
///   holds for a `__constant__` variable in a block that is not checked.
/// - The replays of another library's graph are not checked.
/// - On the simulator an initialiser needs PTX or NVRTC. Without those, the variable starts as `0xff` bytes.
///
/// | the value is | write it with |
/// |---|---|
/// | set once, or only ever by one stream | [`write`](Self::write) |
/// | different for each request | [`write_then`](Self::write_then) |
/// | an update for all streams | [`publish`](Self::publish) |
///
/// ```
/// use affinity_core::{Device, Grid, kernels};
///
/// #[kernels(source = r#"
///     __constant__ unsigned roots[4];
///     __global__ void gather(unsigned* y) { y[threadIdx.x] = roots[y[threadIdx.x] % 4]; }"#)]
/// unsafe extern "C" {
///     static roots: [u32; 4];
///
///     #[requires(y.len() <= 1024)]
///     #[grid(Grid::new(1, y.len()))]
///     safe fn gather(y: &mut [u32]) {
///         y.iter_mut().for_each(|y| *y = roots[*y as usize % 4]);
///     }
/// }
///
/// # affinity_core::configure("sim:1")?;
/// Device::<0>::open()?.run(|gpu| {
///     roots.write(gpu, &[10, 20, 30, 40])?;
///     let mut y = gpu.upload(&[3, 0])?;
///     gather(gpu, &mut y)?;
///     assert_eq!(gpu.download(&y)?, [40, 10]);
///     Ok::<(), affinity_core::Error>(())
/// })?;
/// # Ok::<(), affinity_core::Error>(())
/// ```
pub struct Variable<T> {
    module: &'static Module,
    label: &'static str,
    value: PhantomData<fn() -> T>,
}

impl<T> Variable<T> {
    /// # Safety
    /// The module's image is well formed. Its variable `label` has `T`'s size, and its kernels are
    /// as safe as declared whatever that holds.
    #[doc(hidden)]
    pub const unsafe fn new(module: &'static Module, label: &'static str) -> Self {
        Self { module, label, value: PhantomData }
    }
}

impl<T: Pod> Variable<T> {
    /// The block's variables, and this one as a buffer that may be used only during a turn of theirs.
    fn on<const N: usize>(
        &self,
        gpu: &Device<N>,
    ) -> Result<(&'static Globals, &'static Found, DeviceVec<N, u8>)> {
        let slot = gpu.queue().slot;
        // SAFETY: `new` was promised a well-formed image, and `with` binds.
        let globals = slot.with(|| unsafe { self.module.globals(slot) })?;
        let (found, memory) = globals.get(self.label)?;
        Ok((globals, found, DeviceVec::new(memory.clone(), found.declared.bytes)))
    }

    fn queue_write<const N: usize, S>(
        &self,
        gpu: &Device<N, S>,
        value: &T,
        audience: Audience,
    ) -> Result<Written>
    where
        S: Active + NotCapturing,
    {
        let (globals, Found { declared, claims, .. }, mut variable) = self.on(gpu.idle())?;
        if declared.is_fixed {
            return Err(Error::invalid(format!(
                "variable `{}` is `const`, so its kernels may have been compiled with its first value; \
                 remove `const` from it in the CUDA source",
                declared.name
            )));
        }
        let bytes = bytemuck::bytes_of(value);
        // An upload may wait for the stream, which must not hold up other threads' launches.
        let (value, stamp) = (gpu.upload(bytes)?, stamp(declared, bytes));
        let writing = globals.keep_writers_out(self.label)?;
        let _turn = globals.turn(true);
        let (queue, from, to) = (gpu.queue(), value.address(), variable.address());
        let uses = [value.read_by(gpu)?, variable.written_by(gpu)?];
        // A replay takes no turn, so the claims change while the submission keeps replays out.
        let replaced = queue.submit(Call::HostCopy("writing a variable"), &uses, || {
            // SAFETY: both have the size of a `T` and are apart, and `submit` binds and orders.
            unsafe { queue.copy(to, from, bytes.len()) }?;
            Ok(claims.write(queue, stamp, audience))
        })?;
        Ok(Written { claims, replaced, _writing: writing })
    }

    /// Sets the variable on the token's device. Earlier launches see the old value, later ones the new.
    ///
    /// Whoever else has written another value to it can no longer launch the block's kernels, until they write it again.
    pub fn write<const N: usize, S>(&self, gpu: &Device<N, S>, value: &T) -> Result<()>
    where
        S: Active + NotCapturing,
    {
        self.queue_write(gpu, value, Audience::Stream).map(drop)
    }

    /// Sets the variable and calls `launches` as one step, so that what that queues or replays sees `value`.
    ///
    /// Meanwhile other threads wait to write any of the block's variables on this device, so leave downloads
    /// until afterwards. Once a closure has run for 30 seconds, they get an error instead. For several
    /// variables, nest the calls. A graph does not hold the value, so put the call around each replay.
    ///
    /// The value stays afterwards. If the variable had an initialiser or a value from [`write`](Self::write), a launch that
    /// would get this one instead is an error, until [`publish`](Self::publish) sets it again.
    ///
    /// ```
    /// # use affinity_core::{Device, Grid, kernels};
    /// # #[kernels(source = "__constant__ float scale; __global__ void get(float* y) { *y = scale; }")]
    /// # unsafe extern "C" {
    /// #     static scale: f32;
    /// #     #[requires(y.len() == 1)]
    /// #     #[grid(Grid::new(1, 1))]
    /// #     safe fn get(y: &mut [f32]) { y[0] = *scale }
    /// # }
    /// # affinity_core::configure("sim:1")?;
    /// Device::<0>::open()?.new_stream()?.run(|gpu| {
    ///     let mut y = gpu.zeros(1)?;
    ///     scale.write_then(gpu, &0.5, || get(gpu, &mut y))?;
    ///     assert_eq!(gpu.download(&y)?, [0.5]);
    ///     Ok::<(), affinity_core::Error>(())
    /// })?;
    /// # Ok::<(), affinity_core::Error>(())
    /// ```
    pub fn write_then<const N: usize, S, R>(
        &self,
        gpu: &Device<N, S>,
        value: &T,
        launches: impl FnOnce() -> Result<R>,
    ) -> Result<R>
    where
        S: Active + NotCapturing,
    {
        let _step = Step(self.queue_write(gpu, value, Audience::Step)?);
        launches()
    }

    /// Sets the variable for every stream of the token's device, also for those that have written it themselves.
    ///
    /// ```
    /// # use affinity_core::{Device, Grid, kernels};
    /// # #[kernels(source = "__constant__ float scale; __global__ void get(float* y) { *y = scale; }")]
    /// # unsafe extern "C" {
    /// #     static scale: f32;
    /// #     #[requires(y.len() == 1)]
    /// #     #[grid(Grid::new(1, 1))]
    /// #     safe fn get(y: &mut [f32]) { y[0] = *scale }
    /// # }
    /// # affinity_core::configure("sim:1")?;
    /// let device = Device::<0>::open()?;
    /// device.run(|gpu| scale.write(gpu, &1.0))?;
    /// device.new_stream()?.run(|gpu| scale.publish(gpu, &2.0))?;
    /// assert_eq!(device.run(|gpu| scale.read(gpu))?, 2.0);
    /// # Ok::<(), affinity_core::Error>(())
    /// ```
    pub fn publish<const N: usize, S>(&self, gpu: &Device<N, S>, value: &T) -> Result<()>
    where
        S: Active + NotCapturing,
    {
        self.queue_write(gpu, value, Audience::All).map(drop)
    }

    /// The variable's value on the token's device. It waits for the launches that may write it.
    pub fn read<const N: usize, S>(&self, gpu: &Device<N, S>) -> Result<T>
    where
        S: Active + NotCapturing,
    {
        gpu.queue().refuse_capture("reading a variable")?;
        let (globals, found, variable) = self.on(gpu.idle())?;
        let mut value = gpu.scratch(variable.len())?;
        let turn = globals.turn(false);
        found.check_claim(gpu.queue(), None)?;
        gpu.copy_for(Call::HostCopy("reading a variable"), &variable, &mut value)?;
        drop(turn);
        Ok(bytemuck::pod_read_unaligned(&gpu.download(&value)?))
    }
}

/// A `__constant__` variable that is given the same bytes again has lost nothing. Any other may hold what
/// a kernel has written, so each of its writes differs from the rest.
fn stamp(declared: &Global, bytes: &[u8]) -> Stamp {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    static WRITES: AtomicU64 = AtomicU64::new(0);
    if declared.is_constant {
        HASHER.hash_one(bytes)
    } else {
        WRITES.fetch_add(1, Ordering::Relaxed)
    }
}

/// A write that has been queued. No other thread can write the block's variables until this drops.
struct Written {
    claims: &'static Claims,
    replaced: Replaced,
    _writing: Writing<'static>,
}

/// A write whose claims end with this, on a panic too.
struct Step(Written);

impl Drop for Step {
    fn drop(&mut self) {
        self.0.claims.withdraw(&mut self.0.replaced);
    }
}

impl<T> fmt::Debug for Variable<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Variable").field(&self.label).finish()
    }
}
