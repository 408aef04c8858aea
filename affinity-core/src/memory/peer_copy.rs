//! Queueing one copy between two devices.

use crate::driver::Place;
use crate::driver::shape::{Part, Shape};
use crate::queue::{Queue, peer_writes};
use crate::track::graph::escape::Call;
use crate::track::resource::Release;
use crate::{ANY, DeviceSlice, Result};

/// Queues a copy to `queue`'s device from another. The two are connected, or being tested.
///
/// # Safety
/// The rows lie in both buffers.
pub(super) unsafe fn copy_across<T>(
    queue: &Queue,
    source: &DeviceSlice<ANY, T>,
    target: &mut DeviceSlice<ANY, T>,
    shape: Shape,
) -> Result<()> {
    let (here, resource) = (queue.slot, source.region().resource());
    if let Release::Temporary(place) = &resource.release {
        place.open_to(here)?;
    }
    let start = Place::Peer(target.address(), here.context);
    let origin = Place::Peer(source.address(), resource.slot.context);
    let uses = [source.region().usage::<T>(false), target.region().usage::<T>(true)];
    queue.submit(Call::Uncapturable("fetch"), &uses, || {
        peer_writes::note(here, resource.slot, resource.writes())?;
        // SAFETY: the caller vouches for the rows. Both contexts are live, and `submit` binds and orders.
        shape.within_pitch(resource.slot.properties.max_pitch, |Part { to, from, shape }| unsafe {
            queue.copy_rows(start.offset(to), origin.offset(from), shape)
        })
    })
}
