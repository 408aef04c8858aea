//! What stands in for NCCL on the simulator.

mod exchange;
mod link;
mod reduce;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use super::id::{SIMULATED, UniqueId};
use super::link::{Backend, Joined};
use super::markers::Words;
use super::matcher::Matcher;
use crate::context::slot::Slot;
use crate::driver::Driver;
use crate::driver::host::{Host, HostWork};
use crate::queue::Queue;
use crate::{Error, Result};

struct Simulator(&'static dyn Host);

/// The back end that takes NCCL's place, if this driver is the simulator.
pub(super) fn stand_in(driver: &dyn Driver) -> Option<&'static dyn Backend> {
    static SIMULATOR: OnceLock<Simulator> = OnceLock::new();
    let host = driver.host()?;
    Some(SIMULATOR.get_or_init(|| Simulator(host)))
}

/// How each id of this process begins.
fn prefix() -> Vec<u8> {
    [SIMULATED, &std::process::id().to_le_bytes()].concat()
}

impl Backend for Simulator {
    fn new_id(&self) -> Result<UniqueId> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let mut bytes = prefix();
        bytes.extend(COUNT.fetch_add(1, Ordering::Relaxed).to_le_bytes());
        bytes.resize(UniqueId::BYTES, 0);
        UniqueId::from_bytes(&bytes)
    }

    fn check_id(&self, id: &UniqueId) -> Result<()> {
        if id.0.starts_with(&prefix()) {
            return Ok(());
        }
        Err(Error::invalid(
            "this id was not made in this process, and simulated devices reach no other; \
             run the ranks as threads, or on GPUs",
        ))
    }

    fn check_lending(&self) -> Result<()> {
        Ok(())
    }

    fn together(&self, _: &Slot, calls: &mut dyn FnMut() -> Result<bool>) -> Result<bool> {
        calls()
    }

    fn join(&self, _: &UniqueId, matcher: &Arc<Matcher>, rank: usize) -> Result<Joined> {
        link::join(self.0, matcher, rank)
    }

    unsafe fn mark(
        &self,
        queue: &Queue,
        words: Arc<Words>,
        address: u64,
        value: u32,
    ) -> Result<()> {
        // Pinned memory has the same address on a simulated device as on the host.
        let offset = address - words.get().as_ptr() as u64;
        let word = usize::try_from(offset).unwrap_or(usize::MAX) / size_of::<u32>();
        let store = HostWork::new("cuMemsetAsync", [], move |_| {
            words.get()[word].store(value, Ordering::Release);
        });
        self.0.enqueue(queue.stream, store)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nccl::link::release;
    use crate::{Device, configure, sim};

    #[test]
    fn a_link_is_aborted_on_a_device_that_was_given_up() {
        configure("sim:3").unwrap();
        let (slot, id) = (Device::<2>::open().unwrap().queue().slot, UniqueId::new().unwrap());
        let matcher = Matcher::enrol(&id, 1, 0, slot).unwrap();
        let (link, stopper) =
            slot.with(|| stand_in(slot.driver).unwrap().join(&id, &matcher, 0)).unwrap();
        slot.health.lose(Error::invalid("given up"));
        // SAFETY: the link is new.
        let abort = unsafe { stopper.stop() };
        let (released, calls) = sim::record_calls(|| release(link, slot, Some(abort)));
        assert!(released.is_ok() && calls.contains(&"ncclCommAbort"), "{calls:?}");
    }
}
