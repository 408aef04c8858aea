//! Values that have a part on each rank.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::ANY;
use crate::base::debug::debug_as;

/// Stands for each rank's own device in the type of a mesh value, as in `Sharded<DeviceVec<EACH>>`.
///
/// A struct can have it as its default, `struct Mlp<const N: usize = EACH>`, and is then a `Sharded<Mlp>`.
/// The compiler prints it as `usize::MAX`.
pub const EACH: usize = ANY;

/// The parts of the ranks that are in this process.
pub(super) struct Parts<V> {
    /// The mesh's name, whose address stands for the mesh.
    pub(super) mesh: Arc<str>,
    pub(super) parts: SmallVec<[V; 1]>,
}

macro_rules! values {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        pub struct $name<V>(pub(super) Parts<V>);

        debug_as!([V] $name<V>, |it| { on: it.0.mesh });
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
