//! The buffers of a call that the simulator looks at after it.

use std::cell::RefCell;

use super::Mesh;
use super::spread::Spread;
use super::value::Parts;
use crate::Result;
use crate::device::tagged::{Inspection, Listed};

/// A list for each rank of this process, or no lists if the simulator does not look.
#[derive(Default)]
pub struct Watched(Vec<Vec<Listed>>);

impl Watched {
    #[inline]
    pub(super) fn of<V>(
        mesh: &Mesh,
        spread: Spread,
        value: &Parts<V>,
        inspect: fn(&V, Inspection<'_>) -> Result<()>,
    ) -> Self {
        if !mesh.shared.watch.as_ref().is_some_and(|watch| watch.wants(spread)) {
            return Self::default();
        }
        let list = |(part, &slot)| {
            let buffers = RefCell::default();
            // A part on another device has no business here, and its call refuses it.
            inspect(part, Inspection { slot, buffers: Some(&buffers) })
                .map(|()| buffers.take())
                .unwrap_or_default()
        };
        Self(value.parts.iter().zip(&mesh.shared.place.slots).map(list).collect())
    }

    #[inline]
    pub(super) fn add(&mut self, more: Self) {
        for (index, buffers) in more.0.into_iter().enumerate() {
            match self.0.get_mut(index) {
                Some(own) => own.extend(buffers),
                None => self.0.push(buffers),
            }
        }
    }

    #[inline]
    pub(super) fn note(self, mesh: &Mesh, call: &'static str, spread: Spread) -> Result<()> {
        let Some(watch) = mesh.shared.watch.as_ref().filter(|_| !self.0.is_empty()) else {
            return Ok(());
        };
        let ranks = mesh.ranks_here().zip(&mesh.queues).zip(self.0);
        watch.note(call, spread, ranks.map(|((rank, queue), buffers)| (rank, &**queue, buffers)))
    }
}
