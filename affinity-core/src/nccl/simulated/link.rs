//! A simulated communicator. As with NCCL, the first call among some ranks holds the host until all have
//! made theirs.

use std::ffi::c_void;
use std::sync::Arc;

use super::exchange::Exchange;
use crate::Result;
use crate::driver::RawStream;
use crate::driver::host::Host;
use crate::nccl::call::{Call, Side};
use crate::nccl::link::{Joined, Link, Stopped, Stopper};
use crate::nccl::matcher::Matcher;

#[derive(Clone)]
struct Handle {
    host: &'static dyn Host,
    object: usize,
    matcher: Arc<Matcher>,
    exchange: Arc<Exchange>,
    rank: usize,
    /// Those of the last launch.
    sides: Vec<Side>,
}

pub(super) fn join(host: &'static dyn Host, matcher: &Arc<Matcher>, rank: usize) -> Result<Joined> {
    let (object, exchange) = (host.create_object("ncclCommInitRankConfig")?, Exchange::of(matcher));
    let handle =
        Handle { host, object, matcher: matcher.clone(), exchange, rank, sides: Vec::new() };
    Ok((Box::new(handle.clone()), Box::new(handle)))
}

impl Link for Handle {
    fn is_ready(&self) -> Result<bool> {
        let is_connected = |&side: &Side| self.exchange.is_connected(side);
        Ok(self.matcher.has_everyone() && self.sides.iter().all(is_connected))
    }

    fn raw(&self) -> *mut c_void {
        std::ptr::without_provenance_mut(self.object)
    }

    unsafe fn queue(&mut self, calls: &[Call], stream: RawStream) -> Result<bool> {
        let (exchange, rank) = (self.exchange.clone(), self.rank);
        let calls: Vec<Call> = calls.iter().copied().filter(|call| !call.is_empty()).collect();
        let buffers = calls.iter().flat_map(|call| [call.source, call.target]).flatten();
        let shared: Vec<_> = buffers.filter(|_| self.matcher.world_size > 1).collect();
        self.sides = calls.iter().map(|call| Side::of(rank, call)).collect();
        self.sides.iter().for_each(|&side| exchange.connect(side));
        let (name, next_launch) = (calls[0].symbol(), move || exchange.launch(rank, &calls));
        self.host.enqueue_collective(name, stream, &shared, Arc::new(next_launch)).map(|()| false)
    }

    fn free(self: Box<Self>, stopped: Option<Stopped>) -> Result<()> {
        self.exchange.abort(self.rank);
        let name = if stopped.is_some() { "ncclCommAbort" } else { "ncclCommDestroy" };
        self.host.destroy_object(name, self.object)
    }
}

impl Stopper for Handle {
    fn must_be_alone(&self) -> bool {
        false
    }

    unsafe fn stop(&self) -> Stopped {
        self.exchange.abort(self.rank);
        Stopped::default()
    }
}
