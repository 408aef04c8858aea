//! What takes this folder's place in a build without the simulator.

use crate::Result;
use crate::device::tagged::Listed;
use crate::mesh::spread::Spread;
use crate::nccl::UniqueId;
use crate::queue::Queue;

pub(super) enum Watch {}
pub(super) enum Trace {}

impl Trace {
    pub(super) fn difference(&self, _: &Self) -> Option<String> {
        match *self {}
    }
}

impl Watch {
    pub(super) fn new(_: &Queue, _: Option<&UniqueId>, _: usize) -> Option<Self> {
        None
    }

    pub(super) fn start_trace(&mut self) -> std::sync::Arc<Trace> {
        match *self {}
    }

    pub(super) fn wants(&self, _: Spread) -> bool {
        match *self {}
    }

    pub(super) fn note<'a>(
        &self,
        _: &'static str,
        _: Spread,
        _: impl Iterator<Item = (usize, &'a Queue, Vec<Listed>)>,
    ) -> Result<()> {
        match *self {}
    }

    pub(super) fn note_on_host<T>(&self, _: &'static str, _: &[T]) -> Result<()> {
        match *self {}
    }
}
