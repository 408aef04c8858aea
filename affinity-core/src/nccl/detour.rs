//! Keeps mapped memory out of captured collectives.
//!
//! NCCL registers the buffers of a captured call with its peers. It cannot register mapped memory, and then
//! hangs or delivers nothing. A slot with a rank maps no more, but a buffer from an earlier capture may be
//! mapped still. The graph copies such a buffer to and from a temporary, which NCCL is given in its place.

use super::call::Call;
use crate::alloc;
use crate::driver::Access;
use crate::queue::Queue;
use crate::track::graph::escape;
use crate::track::usage::Use;
use crate::{ANY, Device, DeviceVec, Result};

/// A group's calls, with temporaries for their mapped buffers.
pub(super) struct Detour<'a> {
    queue: &'a Queue,
    pub(super) calls: Vec<Call>,
    /// Each is for the range beside it.
    temporaries: Vec<(Access, DeviceVec<ANY, u8>)>,
}

impl<'a> Detour<'a> {
    /// Captures the copies that go before the calls, if any of the `uses` is mapped. Those have been
    /// ordered on `queue`, which is being captured.
    pub(super) fn begin(
        queue: &'a Queue,
        calls: &[Call],
        uses: &[Use<'_>],
    ) -> Result<Option<Self>> {
        let is_mapped = |one: &&Use<'_>| one.resource().is_some_and(alloc::is_mapped);
        let mut detour = Self { queue, calls: calls.to_vec(), temporaries: Vec::new() };
        for range in uses.iter().filter(is_mapped).map(Use::access) {
            let mut temporary = Device::<ANY>::from_queue(queue).allocate(range.bytes)?;
            let address = temporary.address();
            let redirect = |access: &mut Option<Access>| {
                let same = access
                    .as_mut()
                    .filter(|it| (it.address, it.bytes) == (range.address, range.bytes));
                same.map(|access| access.address = address).is_some()
            };
            let mut is_read = false;
            for call in &mut detour.calls {
                is_read |= redirect(&mut call.source);
                redirect(&mut call.target);
            }
            // Without a copy, the graph still learns that the temporary is written before it is read.
            copy(queue, &mut temporary, is_read.then_some((address, range.address)))?;
            detour.temporaries.push((range, temporary));
        }
        Ok((!detour.temporaries.is_empty()).then_some(detour))
    }

    /// Captures the copies that go after the calls.
    pub(super) fn end(&mut self) -> Result<()> {
        let mut written = self.temporaries.iter_mut().filter(|(range, _)| range.write);
        written.try_for_each(|(range, temporary)| {
            let ends = (range.address, temporary.address());
            copy(self.queue, temporary, Some(ends))
        })
    }
}

/// Captures a use of a temporary, and a copy with these target and source addresses. One of them is the
/// temporary's, and the other that of the range that it is for.
fn copy(queue: &Queue, temporary: &mut DeviceVec<ANY, u8>, ends: Option<(u64, u64)>) -> Result<()> {
    let bytes = temporary.len();
    let uses = [temporary.written_by(Device::<ANY>::from_queue(queue))?];
    queue.submit(escape::Call::Unwatched, &uses, || {
        // SAFETY: both ranges are `bytes` long, and apart. The launch has borrowed and ordered the
        // buffer's range, to write if it is the target. `submit` orders the temporary, and binds.
        ends.map_or(Ok(()), |(to, from)| unsafe { queue.copy(to, from, bytes) })
    })
}
