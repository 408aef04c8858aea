//! Uploads to a GPU with pageable memory access, which may read the source after the call.
//!
//! It is given a copy of the source, so that the caller need not wait for the stream.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::host_copy::HostCopy;
use super::policy::LARGE;
use crate::Result;
use crate::alloc::host;
use crate::queue::{Queue, reactor};

/// The most host memory that the process's copies hold. Past it, an upload waits for its stream.
const LIMIT: usize = 64 << 20;
/// From here on it is quicker to wait for an idle stream than to copy the source.
const WORTH_ASKING: usize = 256 << 10;

static HELD: AtomicUsize = AtomicUsize::new(0);

/// Bytes that count towards [`LIMIT`].
struct Counted(usize);

impl Counted {
    fn new(bytes: usize) -> Option<Self> {
        let counted = Self(bytes);
        (HELD.fetch_add(bytes, Ordering::Relaxed) + bytes <= LIMIT).then_some(counted)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        HELD.fetch_sub(self.0, Ordering::Relaxed);
    }
}

/// Queues an upload from a copy of its source. False if it is better to wait for the stream, and
/// then nothing was queued.
///
/// # Safety
/// The host range is valid during the call, and the device's is bound and ordered on `queue`.
pub(super) unsafe fn upload_a_copy(queue: &Queue, upload: HostCopy) -> Result<bool> {
    let bytes = upload.bytes();
    if bytes >= LARGE || (bytes >= WORTH_ASKING && queue.is_idle()?) {
        return Ok(false);
    }
    let Some(counted) = Counted::new(bytes) else { return Ok(false) };
    let Ok(mut source) = host::with_capacity::<u8>(bytes) else { return Ok(false) };
    let (upload, (to, from, shape)) = upload.through(source.as_mut_ptr());
    // SAFETY: the caller vouches for both sides. `source` has room for the rows, and is kept until
    // the event or the drain.
    let queued = unsafe {
        shape.copy_on_host(to, from);
        upload.queue_on(queue)
    };
    let event = queued.and_then(|()| queue.record()).inspect_err(|_| queue.drain())?;
    drop(reactor::after(event, move || drop((source, counted))));
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_stay_within_the_limit() {
        let most = Counted::new(LIMIT - 1).unwrap();
        assert!(Counted::new(2).is_none());
        assert!(Counted::new(1).is_some());
        drop(most);
        assert!(Counted::new(LIMIT).is_some());
    }
}
