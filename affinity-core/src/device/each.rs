//! Running one function on every device at once.

use std::{panic, thread};

use crate::base::sync::{Mutex, lock};
use crate::base::threads::not_started;
use crate::{ANY, Bound, Device, Error, Result};

/// Runs `work` on every device of the map in parallel, each on a thread of its own, and gives the
/// results in slot order.
///
/// ```
/// # affinity_core::configure("sim:3")?;
/// let shards = affinity_core::on_each_device(|gpu| gpu.zeros::<f32>(gpu.slot()))?;
/// for (slot, shard) in shards.iter().enumerate() {
///     assert_eq!((shard.device().slot(), shard.len()), (slot, slot));
/// }
/// # Ok::<(), affinity_core::Error>(())
/// ```
///
/// # Errors
/// It returns once every device has ended. If several have failed, it gives the error that came
/// first, since a later one may only be a timeout in waiting for that device. If a device cannot be
/// opened, nothing runs.
///
/// # Panics
/// A panic in `work` goes on in the caller, once every device has ended.
pub fn on_each_device<R: Send, E: From<Error> + Send>(
    work: impl Fn(&Device<ANY, Bound>) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let devices = Device::all()?;
    let first_error = Mutex::new(None);
    let fail = |error: E| _ = lock(&first_error).get_or_insert(error);
    let run = |device: &Device<ANY>| device.try_run(&work).map_err(fail).ok();
    let outcomes: Vec<_> = thread::scope(|scope| {
        let spawn = |device: &'static Device<ANY>| {
            let name = format!("device {}", device.slot());
            let builder = thread::Builder::new().name(name.clone());
            let thread = builder.spawn_scoped(scope, move || run(device));
            thread.map_err(|error| fail(not_started(&name, &error).into())).ok()
        };
        let threads: Vec<_> = devices.into_iter().map_while(spawn).collect();
        threads.into_iter().map(thread::ScopedJoinHandle::join).collect()
    });
    let resume = |outcome: thread::Result<_>| outcome.unwrap_or_else(|it| panic::resume_unwind(it));
    let results = outcomes.into_iter().filter_map(resume).collect();
    lock(&first_error).take().map_or(Ok(results), Err)
}
