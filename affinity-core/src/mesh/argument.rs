//! What `each!` can pass to every rank, and what that lets the call write and return.

use std::iter::{Repeat, repeat};
use std::marker::PhantomData;
use std::slice;

use bytemuck::Pod;

use super::spread;
use super::value::Parts;
use super::watched::Watched;
use super::{Mesh, Partial, Replicated, Sharded, Term};
use crate::device::value::Plain;
use crate::{DeviceValue, Result};

/// No rank gets a mesh value.
#[derive(Clone, Copy, Default)]
pub struct OnlyHostData;
/// All ranks get the same, of which some is a replicated value.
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

impl<Other: Default> And<Other> for OnlyHostData {
    type Both = Other;
}

impl And<OnlyHostData> for SameOnAllRanks {
    type Both = Self;
}

impl And<Self> for SameOnAllRanks {
    type Both = Self;
}

impl And<DiffersByRank> for SameOnAllRanks {
    type Both = DiffersByRank;
}

impl<Other> And<Other> for DiffersByRank {
    type Both = Self;
}

/// An argument's parts, one for each rank of this process; whether they differ; and what the call does with them.
pub struct Given<Parts, Spread, Access>(
    pub(super) Result<Parts>,
    pub(super) Watched,
    PhantomData<(Spread, Access)>,
);

impl<Parts, Spread, Access: Default> Given<Parts, Spread, Access> {
    #[inline]
    fn new(parts: Result<Parts>) -> Self {
        Self(parts, Watched::default(), PhantomData)
    }

    /// For the compiler to judge.
    #[inline]
    #[expect(clippy::unused_self, reason = "its type is all that is asked of it")]
    pub fn access(&self) -> Access {
        Access::default()
    }
}

/// Something that has a part for each rank. With associated types, a mistake would be two errors.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be given to every rank",
    label = "this is not a mesh value, nor host data",
    note = "a buffer is on one rank's device only: make it with `mesh.replicate`, `mesh.split_rows` or `each!`",
    note = "host data can be a number, `&[T]`, `&str`, or `&` a struct with `#[derive(DeviceValue)]` and no device",
    note = "if this says `!` or `()`, name the kind of the `each!` that made it: `let y: Sharded<_> = ..`"
)]
pub trait MeshArgument<Parts, Spread, Access> {
    /// Refuses another mesh's value.
    fn given(self, mesh: &Mesh) -> Given<Parts, Spread, Access>;
}

/// The call may write it whatever its other arguments.
#[derive(Default)]
pub struct Unrestricted;
/// The call writes a copy on every rank.
#[derive(Default)]
pub struct WritesCopies;

/// An access that a call with such arguments may have.
#[diagnostic::on_unimplemented(
    message = "a replicated value cannot be written by a call that has a sharded argument",
    label = "each rank could write something else into its copy",
    note = "return a `Term` or a piece, make that whole with `mesh.all_reduce` or `mesh.all_gather`, and write it in another call",
    note = "a field of a sharded struct counts as sharded, so keep a `Replicated` bias beside that struct"
)]
pub trait AllowedWith<Spread>: Sized {
    /// Where the compiler judges an argument among the others.
    #[inline]
    fn allow(self, _: Spread) {}
}
#[diagnostic::do_not_recommend]
impl<Spread> AllowedWith<Spread> for Unrestricted {}
#[diagnostic::do_not_recommend]
impl AllowedWith<SameOnAllRanks> for WritesCopies {}
// With only one impl, the compiler would report mismatched types.
#[diagnostic::do_not_recommend]
impl AllowedWith<OnlyHostData> for WritesCopies {}

/// Anything but a partial value. It is a trait of its own, so that this mistake has its own words.
#[diagnostic::on_unimplemented(
    message = "a partial value cannot be used before it is reduced",
    label = "each rank has only one term of this sum",
    note = "add the terms up first: `let sum = mesh.all_reduce(partial)?;`"
)]
pub trait Reduced: Sized {
    /// Where the compiler judges an argument by itself.
    #[inline]
    fn allow(self) {}
}

/// Each rank has one term of a sum.
#[derive(Default)]
pub struct NotReduced;
#[diagnostic::do_not_recommend]
impl Reduced for Unrestricted {}
#[diagnostic::do_not_recommend]
impl Reduced for WritesCopies {}
#[diagnostic::do_not_recommend]
impl<Spread> AllowedWith<Spread> for NotReduced {}

macro_rules! mesh_values {
    ($($name:ident: $spread:ty, $reads:ty, $writes:ty $(, $bound:ident)?;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<'a, V> MeshArgument<slice::Iter<'a, V>, $spread, $reads> for &'a $name<V> {
            #[inline]
            fn given(self, mesh: &Mesh) -> Given<slice::Iter<'a, V>, $spread, $reads> {
                Given::new(mesh.check("value", &self.0).map(|()| self.0.parts.iter()))
            }
        }

        #[diagnostic::do_not_recommend]
        impl<'a, V $(: $bound)?> MeshArgument<slice::IterMut<'a, V>, $spread, $writes> for &'a mut $name<V> {
            #[inline]
            fn given(self, mesh: &Mesh) -> Given<slice::IterMut<'a, V>, $spread, $writes> {
                let written = [$(Watched::of(mesh, spread::Spread::Copies, &self.0, <V as $bound>::inspect),)?];
                let parts = mesh.check("value", &self.0).map(|()| self.0.parts.iter_mut());
                Given(parts, written.into_iter().next().unwrap_or_default(), PhantomData)
            }
        }

        #[diagnostic::do_not_recommend]
        impl<V> MeshArgument<smallvec::IntoIter<[V; 1]>, $spread, $reads> for $name<V> {
            #[inline]
            fn given(self, mesh: &Mesh) -> Given<smallvec::IntoIter<[V; 1]>, $spread, $reads> {
                Given::new(mesh.check("value", &self.0).map(|()| self.0.parts.into_iter()))
            }
        }
    )*};
}
mesh_values! {
    Sharded: DiffersByRank, Unrestricted, Unrestricted;
    Replicated: SameOnAllRanks, Unrestricted, WritesCopies, DeviceValue;
    Partial: OnlyHostData, NotReduced, NotReduced;
}

macro_rules! host_data {
    ($([$($generics:tt)*] $($type:ty),*;)*) => {$(host_data!(@each [$($generics)*] $($type),*);)*};
    (@each $generics:tt $($type:ty),*) => {$(host_data!(@one $generics $type);)*};
    (@one [$($generics:tt)*] $type:ty) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> MeshArgument<Repeat<Self>, OnlyHostData, Unrestricted> for $type {
            #[inline]
            fn given(self, _: &Mesh) -> Given<Repeat<Self>, OnlyHostData, Unrestricted> {
                Given::new(Ok(repeat(self)))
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
impl<A: MeshArgument<P, Spread, Access>, P, Spread, Access: Default>
    MeshArgument<OptionalParts<P>, Spread, Access> for Option<A>
{
    #[inline]
    fn given(self, mesh: &Mesh) -> Given<OptionalParts<P>, Spread, Access> {
        let (parts, written) =
            self.map(|argument| argument.given(mesh)).map(|given| (given.0, given.1)).unzip();
        Given(parts.transpose().map(OptionalParts), written.unwrap_or_default(), PhantomData)
    }
}

/// The ranks' results, before they have a kind, and their call.
pub struct Results<V>(pub(super) Parts<V>, pub(super) &'static str);

/// A result of each rank's call, which can be put together as `Whole`.
#[diagnostic::on_unimplemented(
    message = "this call's result, `{Self}` on each rank, cannot be a `{Whole}`",
    label = "the ranks' results do not make that",
    note = "name the result's kind, as in `let y: Sharded<_> = ..`; a struct of your own needs `#[derive(DeviceValue)]`",
    note = "with a sharded argument it is `Sharded`, and `mesh.all_gather` joins it",
    note = "from replicated arguments alone it is `Replicated`; if its copies are to differ later, call `into_sharded` on that",
    note = "it is `Partial` only if the function returns `Term(value)`, and has an argument that is sharded"
)]
pub trait RankResult<Whole, Spread>: Sized {
    /// Refuses a result that is on another rank's device.
    fn whole(results: Results<Self>, mesh: &Mesh, _: Spread) -> Result<Whole>;
}

#[diagnostic::do_not_recommend]
impl<Spread> RankResult<(), Spread> for () {
    #[inline]
    fn whole(_: Results<()>, _: &Mesh, _: Spread) -> Result<()> {
        Ok(())
    }
}

impl<V: DeviceValue> Results<V> {
    #[inline]
    fn checked(self, mesh: &Mesh, spread: spread::Spread) -> Result<Parts<V>> {
        self.0
            .parts
            .iter()
            .zip(mesh.devices())
            .try_for_each(|(part, gpu)| part.on(gpu).map(drop))?;
        Watched::of(mesh, spread, &self.0, V::inspect).note(mesh, self.1, spread)?;
        Ok(self.0)
    }
}

impl<V> Results<Term<V>> {
    #[inline]
    fn unwrapped(self) -> Results<V> {
        let Parts { mesh, parts, layout } = self.0;
        Results(
            Parts { mesh, parts: parts.into_iter().map(|term| term.0).collect(), layout },
            self.1,
        )
    }
}

/// With only one impl for a call, the compiler would report mismatched types, and name no fix.
pub enum NoKind {}

#[diagnostic::do_not_recommend]
impl<V: DeviceValue, Spread> RankResult<NoKind, Spread> for V {
    fn whole(_: Results<V>, _: &Mesh, _: Spread) -> Result<NoKind> {
        unreachable!("nobody can name this kind")
    }
}

macro_rules! results {
    ($($result:ty => $name:ident as $kind:ident, $spread:ty $(, $unwrap:ident)?;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<V: DeviceValue> RankResult<$name<V>, $spread> for $result {
            #[inline]
            fn whole(results: Results<Self>, mesh: &Mesh, _: $spread) -> Result<$name<V>> {
                results$(.$unwrap())?.checked(mesh, spread::Spread::$kind).map($name)
            }
        }
    )*};
}
results! {
    V => Sharded as Pieces, DiffersByRank;
    V => Sharded as Pieces, OnlyHostData;
    Term<V> => Partial as Terms, DiffersByRank, unwrapped;
    Term<V> => Partial as Terms, OnlyHostData, unwrapped;
    V => Replicated as Copies, SameOnAllRanks;
    V => Replicated as Copies, OnlyHostData;
}
