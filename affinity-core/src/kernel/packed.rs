//! A struct whose fields are buffers, as the C struct that a kernel gets.

use smallvec::{SmallVec, smallvec};

use super::arguments::Arg;
use super::simulated::HostArgs;

/// A struct that derives `KernelStruct`, and has buffers of device `N`.
///
/// # Safety
/// `Raw` has its fields, with an address for each buffer. `pack` puts each of them at its offset in `Raw`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a struct of buffers",
    label = "add `#[derive(KernelStruct)]` to this type",
    note = "its buffers are `&'a DeviceSlice<N, T>` and `&'a mut DeviceSlice<N, T>`"
)]
pub unsafe trait HoldsBuffers<'a, const N: usize> {
    /// The C struct.
    type Raw;
    /// What a host body gets: the same fields, with slices.
    type Host;
    /// Puts its fields into a struct in which it lies at `offset`.
    fn pack<'p>(&'p mut self, offset: usize, packed: &mut Packed<'p, N>);
    /// Takes its fields.
    fn host(args: &mut HostArgs<'a>) -> Self::Host;
}

/// The bytes of a C struct, with zeros for padding, and the arguments that they were made of.
pub struct Packed<'a, const N: usize> {
    bytes: SmallVec<[u8; 512]>,
    fields: SmallVec<[Arg<'a, N>; 16]>,
}

impl<'a, const N: usize> Packed<'a, N> {
    /// It borrows the buffers for as long as it lives.
    #[inline]
    pub fn new<'b, T: HoldsBuffers<'b, N>>(value: &'a mut T) -> Self {
        let mut packed = Self { bytes: smallvec![0; size_of::<T::Raw>()], fields: SmallVec::new() };
        value.pack(0, &mut packed);
        packed
    }

    /// Adds a field.
    #[inline]
    pub fn put(&mut self, offset: usize, field: Arg<'a, N>) {
        self.bytes[offset..][..field.value.len()].copy_from_slice(field.value);
        self.fields.push(field.in_struct(offset));
    }

    /// The length of its longest buffer.
    #[inline]
    pub fn longest(&self) -> Option<usize> {
        self.fields.iter().filter_map(Arg::elements).max()
    }

    /// The struct as an argument.
    #[inline]
    pub fn arg(&self) -> Arg<'_, N> {
        Arg::of_fields(&self.bytes, &self.fields)
    }
}

/// A host body's next argument, which is such a struct.
pub fn host_struct<'a, T: HoldsBuffers<'a, 0>>(args: &mut HostArgs<'a>) -> T::Host {
    args.enter_struct();
    T::host(args)
}
