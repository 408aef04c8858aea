//! Values that have a part on each rank.

use std::sync::Arc;

use smallvec::SmallVec;

use super::split::Layout;
use crate::ANY;
use crate::base::debug::debug_as;

/// Stands for each rank's own device in the type of a mesh value, as in `Sharded<DeviceVec<EACH>>`.
///
/// A struct can have it as its default, `struct Mlp<const N: usize = EACH>`, and is then a `Sharded<Mlp>`.
/// The compiler prints it as `usize::MAX`.
pub const EACH: usize = ANY;

/// Where a mesh's ranks of this process are. Its address stands for the mesh.
pub(super) struct Place {
    pub(super) name: String,
    pub(super) slots: Vec<usize>,
    pub(super) first_rank: usize,
    pub(super) world_size: usize,
}

impl Place {
    /// Whether both have the same ranks on the same devices.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        (&self.slots, self.first_rank, self.world_size)
            == (&other.slots, other.first_rank, other.world_size)
    }
}

/// The parts of the ranks that are in this process.
#[expect(clippy::struct_field_names, reason = "the others describe them")]
pub(super) struct Parts<V> {
    pub(super) mesh: Arc<Place>,
    pub(super) parts: SmallVec<[V; 1]>,
    /// How they were split off a matrix, if they were.
    pub(super) layout: Option<Arc<Layout>>,
}

/// One rank's term of a sum over all ranks. A function that returns one gives [`each!`](super::each!) a [`Partial`] value, and no other does.
///
/// Add a bias or a residual after the reduction, as the sum would have it once for each rank.
#[derive(Debug)]
#[must_use = "a term means nothing until it is added to the other ranks'"]
pub struct Term<V>(pub V);

macro_rules! values {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        pub struct $name<V>(pub(super) Parts<V>);

        debug_as!([V] $name<V>, |it| { on: it.0.mesh.name });
    )*};
}

values! {
    /// A value of which each rank has a different piece, such as some columns of a matrix or some heads' caches.
    Sharded,
    /// A value of which each rank has a copy. Only what is computed from such values alone is one.
    Replicated,
    /// A sum of which each rank has one term. It can only be reduced, with
    /// [`all_reduce`](super::Mesh::all_reduce) or [`reduce_scatter`](super::Mesh::reduce_scatter).
    #[must_use = "a partial value means nothing until it is reduced"]
    Partial,
}

impl<V> Replicated<V> {
    /// Lets the copies differ from now on, as each rank's own cache does.
    pub fn into_sharded(self) -> Sharded<V> {
        Sharded(self.0)
    }
}
