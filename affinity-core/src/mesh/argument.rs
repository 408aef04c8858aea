//! What `each!` can pass to every rank, and what that lets the call write and return.

use std::iter::{Repeat, repeat};
use std::slice;

use bytemuck::Pod;

use super::value::Parts;
use super::{Mesh, Partial, Replicated, Sharded};
use crate::device::value::Plain;
use crate::{DeviceValue, Result};

/// All ranks get the same.
#[derive(Clone, Copy, Default)]
pub struct SameOnAllRanks;
/// Ranks get different data.
#[derive(Clone, Copy, Default)]
pub struct DiffersByRank;

/// What a call's arguments are like, once one more is added.
pub trait And<Other> {
    /// Whether any of them differs.
    type Both: Default;
}

impl<Other: Default> And<Other> for SameOnAllRanks {
    type Both = Other;
}

impl<Other> And<Other> for DiffersByRank {
    type Both = Self;
}

/// Something that has a part for each rank.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be given to every rank",
    label = "this is not a mesh value, nor host data",
    note = "a buffer is on one rank's device only: make it with `mesh.replicate`, `mesh.split_rows` or `each!`",
    note = "host data can be a number, `&[T]`, `&str`, or `&` a struct with `#[derive(DeviceValue)]` and no device"
)]
pub trait MeshArgument {
    /// Whether it is the same on all ranks.
    type Spread;
    /// Whether it is a copy that the call may write.
    type Access;
    /// One part for each rank of this process.
    type Parts: Iterator;

    /// Refuses another mesh's value.
    fn parts(self, mesh: &Mesh) -> Result<Self::Parts>;
}

/// The call may write it whatever its other arguments.
pub struct Unrestricted;
/// The call writes a copy on every rank.
pub struct WritesCopies;

/// An access that a call with such arguments may have.
#[diagnostic::on_unimplemented(
    message = "a replicated value cannot be written by a call that has a sharded argument",
    label = "each rank could write something else into its copy",
    note = "return a `Partial` or `Sharded` value, make that whole with `mesh.all_reduce` or `mesh.all_gather`, and write it in another call"
)]
pub trait AllowedWith<Spread> {}
#[diagnostic::do_not_recommend]
impl<Spread> AllowedWith<Spread> for Unrestricted {}
#[diagnostic::do_not_recommend]
impl AllowedWith<SameOnAllRanks> for WritesCopies {}

/// Anything but a partial value. It is a trait of its own, so that this mistake has its own words.
#[diagnostic::on_unimplemented(
    message = "a partial value cannot be used before it is reduced",
    label = "each rank has only one term of this sum",
    note = "add the terms up first: `let sum = mesh.all_reduce(partial)?;`"
)]
pub trait Reduced {}

/// Each rank has one term of a sum.
pub struct NotReduced;
#[diagnostic::do_not_recommend]
impl Reduced for Unrestricted {}
#[diagnostic::do_not_recommend]
impl Reduced for WritesCopies {}
#[diagnostic::do_not_recommend]
impl<Spread> AllowedWith<Spread> for NotReduced {}

macro_rules! mesh_values {
    ($($name:ident: $spread:ty, $reads:ty, $writes:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<'a, V> MeshArgument for &'a $name<V> {
            type Spread = $spread;
            type Access = $reads;
            type Parts = slice::Iter<'a, V>;

            #[inline]
            fn parts(self, mesh: &Mesh) -> Result<Self::Parts> {
                mesh.check("value", &self.0).map(|()| self.0.parts.iter())
            }
        }

        #[diagnostic::do_not_recommend]
        impl<'a, V> MeshArgument for &'a mut $name<V> {
            type Spread = $spread;
            type Access = $writes;
            type Parts = slice::IterMut<'a, V>;

            #[inline]
            fn parts(self, mesh: &Mesh) -> Result<Self::Parts> {
                mesh.check("value", &self.0).map(|()| self.0.parts.iter_mut())
            }
        }

        #[diagnostic::do_not_recommend]
        impl<V> MeshArgument for $name<V> {
            type Spread = $spread;
            type Access = $reads;
            type Parts = smallvec::IntoIter<[V; 1]>;

            #[inline]
            fn parts(self, mesh: &Mesh) -> Result<Self::Parts> {
                mesh.check("value", &self.0).map(|()| self.0.parts.into_iter())
            }
        }
    )*};
}
mesh_values! {
    Sharded: DiffersByRank, Unrestricted, Unrestricted;
    Replicated: SameOnAllRanks, Unrestricted, WritesCopies;
    Partial: SameOnAllRanks, NotReduced, NotReduced;
}

macro_rules! host_data {
    ($([$($generics:tt)*] $($type:ty),*;)*) => {$(host_data!(@each [$($generics)*] $($type),*);)*};
    (@each $generics:tt $($type:ty),*) => {$(host_data!(@one $generics $type);)*};
    (@one [$($generics:tt)*] $type:ty) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> MeshArgument for $type {
            type Spread = SameOnAllRanks;
            type Access = Unrestricted;
            type Parts = Repeat<Self>;

            #[inline]
            fn parts(self, _: &Mesh) -> Result<Repeat<Self>> {
                Ok(repeat(self))
            }
        }
    };
}
host_data! {
    [] u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32, f64, bool, half::f16, half::bf16, &str, &String;
    [T: Pod] &[T], &Vec<T>;
    [T: Pod, const K: usize] &[T; K];
    [T: Plain] &T;
}

/// The parts of an optional argument.
pub struct OptionalParts<I>(Option<I>);

impl<I: Iterator> Iterator for OptionalParts<I> {
    type Item = Option<I::Item>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        Some(self.0.as_mut().and_then(I::next))
    }
}

#[diagnostic::do_not_recommend]
impl<A: MeshArgument> MeshArgument for Option<A> {
    type Spread = A::Spread;
    type Access = A::Access;
    type Parts = OptionalParts<A::Parts>;

    #[inline]
    fn parts(self, mesh: &Mesh) -> Result<Self::Parts> {
        self.map(|argument| argument.parts(mesh)).transpose().map(OptionalParts)
    }
}

/// The ranks' results, before they have a kind.
pub struct Results<V>(pub(super) Parts<V>);

/// A result of each rank's call, which can be put together as `Whole`.
#[diagnostic::on_unimplemented(
    message = "this call's result, `{Self}` on each rank, cannot be a `{Whole}`",
    label = "the ranks' results do not make that",
    note = "a result is `Sharded`, `Partial` or `Replicated`, but never `Replicated` if an argument is sharded: sum it with `mesh.all_reduce`, or join it with `mesh.all_gather`",
    note = "each rank returns `()`, a buffer, a number, a tuple, or a struct with `#[derive(DeviceValue)]`"
)]
pub trait RankResult<Whole, Spread>: Sized {
    /// Refuses a result that is on another rank's device.
    fn whole(results: Results<Self>, mesh: &Mesh) -> Result<Whole>;
}

#[diagnostic::do_not_recommend]
impl<Spread> RankResult<(), Spread> for () {
    #[inline]
    fn whole(_: Results<()>, _: &Mesh) -> Result<()> {
        Ok(())
    }
}

macro_rules! results {
    ($([$($generics:tt)*] $name:ident, $spread:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<V: DeviceValue, $($generics)*> RankResult<$name<V>, $spread> for V {
            #[inline]
            fn whole(Results(results): Results<V>, mesh: &Mesh) -> Result<$name<V>> {
                results.parts.iter().zip(mesh.devices()).try_for_each(|(part, gpu)| part.on(gpu).map(drop))?;
                Ok($name(results))
            }
        }
    )*};
}
results! {
    [Spread] Sharded, Spread;
    [Spread] Partial, Spread;
    [] Replicated, SameOnAllRanks;
}
