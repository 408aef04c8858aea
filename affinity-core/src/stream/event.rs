//! Events for users: explicit ordering, and timing.

use std::time::Duration;

use crate::base::debug::debug_as;
use crate::device::tagged::tagged;
use crate::queue::Queue;
use crate::queue::event::OwnedEvent;
use crate::{ANY, Active, Device, Error, NotCapturing, Result};

/// A point in the work of one of device `N`'s streams.
///
/// Buffers need no events: they are ordered for you. Use one to time work, or to order it for
/// reasons that we cannot see.
///
/// ```
/// # use affinity_core::Device;
/// # affinity_core::configure("sim:1")?;
/// Device::<0>::open()?.run(|gpu| {
///     let (mut start, mut end) = (gpu.new_event()?, gpu.new_event()?);
///     gpu.record(&mut start)?;
///     let _x = gpu.zeros::<f32>(1 << 20)?;
///     gpu.record(&mut end)?;
///     println!("{:?}", end.elapsed_since(&start)?);
///     Ok::<(), affinity_core::Error>(())
/// })?;
/// # Ok::<(), affinity_core::Error>(())
/// ```
#[repr(C)]
pub struct Event<const N: usize> {
    event: OwnedEvent,
    recorded: bool,
}

impl<const N: usize> Event<N> {
    /// The token of the event's device.
    pub fn device(&self) -> &'static Device<N> {
        Device::of_slot(self.event.slot)
    }

    /// Whether the work before the last [`record`](Device::record) has finished. With none, it has.
    pub fn is_done(&self) -> Result<bool> {
        self.event.is_done()
    }

    /// Blocks until [`is_done`](Self::is_done).
    pub fn synchronize(&self) -> Result<()> {
        self.event.synchronize()?;
        self.event.slot.check_results()
    }

    /// The GPU's time from `start` to this event, to about half a microsecond. It blocks until both
    /// are done, and is zero if `start` came later.
    pub fn elapsed_since(&self, start: &Self) -> Result<Duration> {
        let slot = self.event.slot;
        Device::<N>::from_queue(Queue::root_of(self.event.slot))
            .check_slot("event", start.event.slot.index)?;
        if !(start.recorded && self.recorded) {
            return Err(Error::invalid(
                "an event has no time until it is recorded; call `gpu.record` on both first",
            ));
        }
        start.synchronize()?;
        self.synchronize()?;
        // SAFETY: both events are live and of this slot, whose context `with` binds.
        let ms =
            slot.with(|| unsafe { slot.driver.elapsed_ms(start.event.raw(), self.event.raw()) })?;
        Ok(Duration::try_from_secs_f64(f64::from(ms) / 1e3).unwrap_or_default())
    }
}

// SAFETY: `Event` has C's layout, and no field's type depends on `N`.
tagged!(unsafe [] Event<ANY>, Event<N>, "event", |it| it.event.slot.index);

debug_as!([const N: usize] Event<N>, |it| { device: it.event.slot.index, recorded: it.recorded });

/// # Events
impl<const N: usize, S> Device<N, S> {
    /// Makes an event that has not been recorded yet.
    pub fn new_event(&self) -> Result<Event<N>> {
        OwnedEvent::new(self.queue().slot, true).map(|event| Event { event, recorded: false })
    }

    /// Points `event` at the end of the work queued on this stream so far.
    pub fn record(&self, event: &mut Event<N>) -> Result<()>
    where
        S: Active + NotCapturing,
    {
        self.check_slot("event", event.event.slot.index)?;
        self.queue().refuse_capture("an event")?;
        self.queue().try_flush("an event")?;
        event.event.record(self.queue())?;
        event.recorded = true;
        self.queue().tell_other_threads()
    }

    /// Makes this stream's later work wait for `event`, which may be any device's. It does not block.
    pub fn wait<const M: usize>(&self, event: &Event<M>) -> Result<()>
    where
        S: Active + NotCapturing,
    {
        self.queue().refuse_capture("a wait for an event")?;
        event.event.wait_on(self.queue())
    }
}
