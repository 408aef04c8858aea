//! Queueing one copy between two devices.

use crate::driver::shape::{Part, Shape};
use crate::queue::{Queue, peer_writes};
use crate::track::graph::escape::Call;
use crate::track::resource::Release;
use crate::{ANY, DeviceSlice, Result};

/// Queues a copy to `queue`'s device from another. The two are connected, or being tested.
pub(super) fn copy_across<T>(
    queue: &Queue,
    source: &DeviceSlice<ANY, T>,
    target: &mut DeviceSlice<ANY, T>,
) -> Result<()> {
    // SAFETY: both callers pass equal lengths.
    unsafe { copy_rows_across(queue, source, target, Shape::contiguous(source.bytes())) }
}

/// [`copy_across`] for any shape.
///
/// # Safety
/// The rows lie in both buffers.
pub(super) unsafe fn copy_rows_across<T>(
    queue: &Queue,
    source: &DeviceSlice<ANY, T>,
    target: &mut DeviceSlice<ANY, T>,
    shape: Shape,
) -> Result<()> {
    let (here, resource) = (queue.slot, source.region().resource());
    if let Release::Temporary(place) = &resource.release {
        place.open_to(here)?;
    }
    let max_pitch = here.properties.max_pitch.min(resource.slot.properties.max_pitch);
    queue.submit(
        Call::Uncapturable("fetch"),
        &[source.region().usage::<T>(false), target.region().usage::<T>(true)],
        || {
            peer_writes::note(here, resource.slot, resource.writes())?;
            shape.within_pitch(max_pitch, |Part { to, from, shape }| {
                let to = (target.address() + to as u64, here.context);
                let from = (source.address() + from as u64, resource.slot.context);
                // SAFETY: the caller vouches for the rows, and the pitches are within the limit. Both
                // contexts are live, and `submit` binds and orders.
                unsafe {
                    if shape.is_contiguous() {
                        here.driver.copy_peer(to, from, shape.bytes(), queue.stream)
                    } else {
                        here.driver.copy_peer_pitched(to, from, shape, queue.stream)
                    }
                }
            })
        },
    )
}
