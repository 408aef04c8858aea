//! Turning a library's status into an error.

use super::library::{Library, Status};
use crate::context::slot::Slot;
use crate::queue::Queue;
use crate::{Error, ErrorKind, Result};

#[inline]
pub(crate) fn check<L: Library>(slot: &Slot, call: &str, status: Status) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(failure(slot, L::TITLE, L::STATUSES, call, status)) }
}

#[cold]
fn failure(
    slot: &Slot,
    title: &str,
    names: &[(Status, &str)],
    call: &str,
    status: Status,
) -> Error {
    // A library has no status for a faulted device, but the driver has.
    drop(Queue::service_of(slot).record().and_then(|event| event.is_done()));
    if let Err(lost) = slot.check() {
        return lost;
    }
    let name = names.iter().find(|(code, _)| *code == status).map_or("unknown", |(_, name)| name);
    let (index, what) = (slot.index, format!("{call} returned status {status}, {name}"));
    if name.contains("ALLOC") {
        let message = format!(
            "{title} has no memory on device {index} ({what}); drop some buffers, then call `trim_pool`"
        );
        return Error::new(ErrorKind::OutOfMemory, message);
    }
    let message = format!(
        "{title} refused a call on device {index}: {what}; see that function in its manual"
    );
    Error::new(ErrorKind::Library, message)
}
