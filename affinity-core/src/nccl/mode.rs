//! Where and when the calls of an [`Nccl`](super::Nccl) start.

use std::cell::{RefCell, RefMut};

use smallvec::SmallVec;

use super::call::Call;
use super::rank::Calling;
use crate::base::debug::debug_as;
use crate::queue::Queue;
use crate::track::usage::Use;

/// Each call starts at once, on the token's stream.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct OnStream;

/// Each call starts at once, on the communicator's own stream. See [`Nccl::overlapped`](super::Nccl::overlapped).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Overlapped;

/// The calls start when their [`group`](super::group()) ends, and borrow their buffers for `'a`.
pub struct Member<'g, 'a>(pub(super) RefCell<&'g mut List<'a>>);

/// The calls that a group has been given for one rank.
pub(super) struct List<'a> {
    pub(super) rank: Calling<'a>,
    pub(super) queue: &'a Queue,
    pub(super) calls: SmallVec<[Call; 1]>,
    pub(super) uses: SmallVec<[Use<'a>; 2]>,
}

/// [`OnStream`], [`Overlapped`] or [`Member`], with calls that borrow their buffers for `'b`.
#[expect(private_bounds, reason = "it is sealed")]
pub trait Mode<'b>: Start<'b> {}

impl Mode<'_> for OnStream {}
impl Mode<'_> for Overlapped {}
impl<'a> Mode<'a> for Member<'_, 'a> {}

pub(super) trait Start<'b> {
    const IS_OVERLAPPED: bool = false;

    /// The list that keeps the calls for later, if they do not start at once.
    fn list(&self) -> Option<RefMut<'_, List<'b>>> {
        None
    }
}

impl Start<'_> for OnStream {}

impl Start<'_> for Overlapped {
    const IS_OVERLAPPED: bool = true;
}

impl<'a> Start<'a> for Member<'_, 'a> {
    fn list(&self) -> Option<RefMut<'_, List<'a>>> {
        Some(RefMut::map(self.0.borrow_mut(), |list| &mut **list))
    }
}

debug_as!([] Member<'_, '_>, |it| { calls: it.0.borrow().calls.len() });
