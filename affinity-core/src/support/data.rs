//! The types that `#[kernels]` accepts, as traits that word the error for any other.

use bytemuck::{CheckedBitPattern, NoUninit};

use crate::kernel::{Arg, HostArgs, common_len};
use crate::{DeviceSlice, Pod, Result};

/// A value that a kernel is passed by copy. It never comes back, so it need not be `Pod`.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot take `{Self}`, because it is not plain data",
    label = "not `Pod`",
    note = "use a number, a `bool`, an array of numbers, or a `#[repr(C)]` struct that derives `bytemuck::Pod`",
    note = "pass an enum as its integer"
)]
pub trait KernelValue: Sized {
    /// `Arg::scalar`.
    fn scalar_arg<const N: usize>(value: &Self) -> Arg<'_, N>;
    /// `HostArgs::scalar`.
    fn host_scalar(args: &mut HostArgs<'_>) -> Self;
    /// The value that has these bytes, if any has.
    fn from_bytes(bytes: &[u8]) -> Option<Self>;
}

#[diagnostic::do_not_recommend]
impl<T: NoUninit + CheckedBitPattern> KernelValue for T {
    #[inline]
    fn scalar_arg<const N: usize>(value: &T) -> Arg<'_, N> {
        Arg::scalar(value)
    }

    fn host_scalar(args: &mut HostArgs<'_>) -> T {
        args.scalar()
    }

    fn from_bytes(bytes: &[u8]) -> Option<T> {
        bytemuck::checked::try_pod_read_unaligned(bytes).ok()
    }
}

/// An element of a kernel's buffer, or the value of a variable.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot take `{Self}`, because it is not plain data",
    label = "not `Pod`",
    note = "use a number, an array of numbers, or a `#[repr(C)]` struct that derives `bytemuck::Pod`",
    note = "in device memory, keep a `bool` as a `u8`, and an enum as its integer"
)]
pub trait KernelData: Sized {
    /// Its size.
    const BYTES: usize = size_of::<Self>();
    /// `Arg::read`.
    fn read_arg<const N: usize>(buffer: &DeviceSlice<N, Self>) -> Arg<'_, N>;
    /// `Arg::write`.
    fn write_arg<const N: usize>(buffer: &mut DeviceSlice<N, Self>) -> Arg<'_, N>;
    /// `HostArgs::slice`.
    fn host_slice<'a>(args: &mut HostArgs<'a>) -> &'a [Self];
    /// `HostArgs::slice_mut`.
    fn host_slice_mut<'a>(args: &mut HostArgs<'a>) -> &'a mut [Self];
}

#[diagnostic::do_not_recommend]
impl<T: Pod> KernelData for T {
    #[inline]
    fn read_arg<const N: usize>(buffer: &DeviceSlice<N, T>) -> Arg<'_, N> {
        Arg::read(buffer)
    }

    #[inline]
    fn write_arg<const N: usize>(buffer: &mut DeviceSlice<N, T>) -> Arg<'_, N> {
        Arg::write(buffer)
    }

    fn host_slice<'a>(args: &mut HostArgs<'a>) -> &'a [T] {
        args.slice()
    }

    fn host_slice_mut<'a>(args: &mut HostArgs<'a>) -> &'a mut [T] {
        args.slice_mut()
    }
}

/// The type of a `#[len(..)]` parameter.
#[diagnostic::on_unimplemented(
    message = "a `#[len]` parameter must be an integer, not `{Self}`",
    label = "cannot hold a length",
    note = "use the integer type that the kernel declares, such as `u32` for `unsigned`"
)]
pub trait Length: Sized {
    /// The length that all of `buffers` have, apart from those that are `None`.
    ///
    /// # Errors
    ///
    /// If their lengths differ, or do not fit in `Self`.
    fn of(
        kernel: &'static str,
        param: &'static str,
        buffers: &[(&'static str, Option<usize>)],
    ) -> Result<Self>;
}

#[diagnostic::do_not_recommend]
impl<I: TryFrom<usize>> Length for I {
    #[inline]
    fn of(
        kernel: &'static str,
        param: &'static str,
        buffers: &[(&'static str, Option<usize>)],
    ) -> Result<Self> {
        common_len(kernel, param, buffers)
    }
}
