//! Comparing the calls of ranks in different processes, over sockets of our own.
//!
//! Some ranks may be plain NCCL programs, so NCCL cannot carry the comparison. Our ranks [meet](meeting)
//! before they join, and each keeps a [line](line) to a [hub](hub) in the process of the first to come.
//!
//! A rank *announces* a call that it makes for the first time, or captures, before NCCL hears of it. A
//! thread of each peer compares the call with that peer's [ledger](ledger). If the peer has not come so
//! far, the ledger keeps the call, and compares it when the peer makes its own. So the rank waits for its
//! peers' threads to answer, and never for their programs to make a call.
//!
//! A repeated call is only noted. A few times a second the latest is sent as a *sample*, with a digest of
//! all calls before it.

mod claim;
mod door;
mod hub;
mod ledger;
mod line;
mod meeting;
#[cfg(all(test, not(miri)))]
mod tests;
mod wire;

pub(super) use line::Line;
pub(super) use meeting::invite;
