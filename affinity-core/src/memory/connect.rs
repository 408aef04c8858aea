//! Choosing the route between two devices before their first copy.

use super::test_copy;
use crate::base::lock_order::WHOLE_CALL;
use crate::base::slot_table::SlotTable;
use crate::base::sync::{Mutex, MutexGuard, lock};
use crate::context::peer_access::{self, Memory, SWITCH};
use crate::context::slot::Slot;
use crate::{Error, ErrorKind, Result};

/// The slots that this one has been connected to, each with whether the user had asked for all
/// peer access by then.
fn peers(slot: &Slot) -> MutexGuard<'static, Vec<(usize, bool)>> {
    static PEERS: SlotTable<Mutex<Vec<(usize, bool)>>> = SlotTable::new();
    lock(PEERS.get_or_init(slot.index, Mutex::default))
}

/// Once for each pair, turns on peer access where the hardware has it, and tests the route.
pub(super) fn connect(a: &'static Slot, b: &'static Slot) -> Result<()> {
    static CONNECTING: Mutex<(), WHOLE_CALL> = Mutex::ranked(());
    let all = peer_access::was_asked_for_all();
    let is_connected = || peers(a).contains(&(b.index, all));
    a.check()?;
    if is_connected() {
        return Ok(());
    }
    let _connecting = lock(&CONNECTING);
    if !is_connected() {
        peer_access::enable(a, b)?;
        settle(a, b, Memory::Own)?;
        if peer_access::is_on_for_all()? && a.gpu != b.gpu {
            for memory in [Memory::Plain, Memory::DefaultPool] {
                peer_access::open(a, b, memory)?;
                settle(a, b, memory)?;
            }
        }
        peers(a).push((b.index, all));
        peers(b).push((a.index, all));
    }
    Ok(())
}

/// Keeps the access to this memory if copies arrive, and otherwise goes back to copying through the
/// host. Some drivers and mainboards report peer access, and then lose the copies without an error.
fn settle(a: &'static Slot, b: &'static Slot, memory: Memory) -> Result<()> {
    let test = || Ok(test_copy::arrives(a, b, memory)? && test_copy::arrives(b, a, memory)?);
    let is_refusal = |error: &Error| error.kind() == ErrorKind::Driver;
    let outcome = match test() {
        // A failure that does not repeat says nothing about the route.
        Err(error) if !is_refusal(&error) || matches!(test(), Ok(true)) => return Err(error),
        outcome => outcome,
    };
    let arrived = match outcome {
        Ok(true) => true,
        _ if peer_access::take_back(a, b, memory)? => test()?,
        failed => failed?,
    };
    if arrived {
        peer_access::keep(a, b, memory);
        return Ok(());
    }
    let message = format!(
        "a test copy between devices {} and {} did not arrive, so this system's peer access is broken; \
         restart with {SWITCH}=off, and let no other code enable it, to copy through the host",
        a.index, b.index,
    );
    Err(Error::new(ErrorKind::Driver, message))
}
