//! A launch's arguments.

use bytemuck::NoUninit;

use crate::memory::region::Region;
use crate::track::resource::Resource;
use crate::track::usage::Use;
use crate::{Device, DeviceSlice, Error, ErrorKind, Result};

/// One argument of a launch on device `N`.
pub struct Arg<'a, const N: usize> {
    /// The bytes that the kernel gets.
    pub(super) value: &'a [u8],
    holds: Holds<'a, N>,
}

enum Holds<'a, const N: usize> {
    Nothing,
    Buffer(BufferArg<'a>),
    /// A struct's, none of which has fields itself.
    Fields(&'a [Arg<'a, N>]),
}

struct BufferArg<'a> {
    region: &'a Region,
    bytes: usize,
    write: bool,
    /// Where its address lies in its struct.
    offset: u32,
}

impl<'a, const N: usize> Arg<'a, N> {
    /// A value passed by copy.
    #[inline]
    pub fn scalar<T: NoUninit>(value: &'a T) -> Self {
        Self { value: bytemuck::bytes_of(value), holds: Holds::Nothing }
    }

    /// [`Arg::scalar`] for a type with no bound.
    ///
    /// # Safety
    /// `T` is `NoUninit`.
    #[inline]
    pub unsafe fn of_plain_data<T>(value: &'a T) -> Self {
        // SAFETY: all its bytes are initialised, and none changes during the borrow.
        let value =
            unsafe { std::slice::from_raw_parts(std::ptr::from_ref(value).cast(), size_of::<T>()) };
        Self { value, holds: Holds::Nothing }
    }

    /// A buffer, or a null pointer.
    #[inline]
    pub fn optional(buffer: Option<Self>) -> Self {
        /// Stands for the address of an empty buffer, which may be null.
        static DANGLING: u64 = 256;
        let arg = buffer.unwrap_or(Self::scalar(&0_u64));
        let is_empty = arg.as_buffer().is_some_and(|buffer| buffer.region.address == 0);
        let value = if is_empty { bytemuck::bytes_of(&DANGLING) } else { arg.value };
        Self { value, ..arg }
    }

    /// A buffer that the kernel only reads.
    #[inline]
    pub fn read<T>(buffer: &'a DeviceSlice<N, T>) -> Self {
        Self::buffer(buffer, false)
    }

    /// A buffer that the kernel may write.
    #[inline]
    pub fn write<T>(buffer: &'a mut DeviceSlice<N, T>) -> Self {
        Self::buffer(buffer, true)
    }

    #[inline]
    fn buffer<T>(buffer: &'a DeviceSlice<N, T>, write: bool) -> Self {
        let region = buffer.region();
        Self {
            value: bytemuck::bytes_of(&region.address),
            holds: Holds::Buffer(BufferArg { region, bytes: buffer.bytes(), write, offset: 0 }),
        }
    }

    #[inline]
    pub(super) fn of_fields(value: &'a [u8], fields: &'a [Self]) -> Self {
        Self { value, holds: Holds::Fields(fields) }
    }

    #[inline]
    pub(super) fn in_struct(mut self, offset: usize) -> Self {
        if let Holds::Buffer(buffer) = &mut self.holds {
            buffer.offset = u32::try_from(offset).unwrap_or(u32::MAX);
        }
        self
    }

    #[allow(dead_code, reason = "only the simulator asks")]
    pub(super) fn offset(&self) -> usize {
        self.as_buffer().map_or(0, |buffer| buffer.offset as usize)
    }

    #[inline]
    fn as_buffer(&self) -> Option<&BufferArg<'a>> {
        if let Holds::Buffer(buffer) = &self.holds { Some(buffer) } else { None }
    }

    /// A struct's fields. Any other argument has none.
    #[inline]
    pub(super) fn fields(&self) -> &'a [Self] {
        if let Holds::Fields(fields) = self.holds { fields } else { &[] }
    }

    /// The buffers among some arguments and their fields.
    #[inline]
    pub(super) fn buffers(args: &[Self]) -> impl Iterator<Item = &Self> + Clone {
        args.iter()
            .flat_map(|arg| std::iter::once(arg).chain(arg.fields()))
            .filter(|arg| arg.as_buffer().is_some())
    }

    #[inline]
    pub(super) fn check(&self, gpu: &Device<N>) -> Result<()> {
        self.as_buffer()
            .map_or(Ok(()), |buffer| gpu.check_slot("buffer", buffer.region.resource().slot.index))
    }

    /// Its length, if it is a buffer.
    pub(super) fn elements(&self) -> Option<usize> {
        self.as_buffer().map(|buffer| buffer.region.len)
    }

    #[inline]
    pub(super) fn resource(&self) -> Option<&'a Resource> {
        self.as_buffer().map(|buffer| &**buffer.region.resource())
    }

    #[inline]
    pub(super) fn usage(&self) -> Use<'a> {
        match self.as_buffer() {
            Some(&BufferArg { region, bytes, write, .. }) => {
                Use::new(region.resource(), region.address..region.address + bytes as u64, write)
            }
            None => Use::nothing(),
        }
    }
}

/// The value of a `#[len(..)]` parameter: the one length of its named buffers, if that fits.
#[inline]
pub fn common_len<I: TryFrom<usize>>(
    kernel: &'static str,
    param: &'static str,
    lens: &[(&'static str, Option<usize>)],
) -> Result<I> {
    let mut lens = lens.iter().filter_map(|&(name, len)| Some((name, len?)));
    let first = lens.next().unwrap_or_default();
    if let Some(other) = lens.find(|other| other.1 != first.1) {
        return Err(unequal(kernel, first, other));
    }
    I::try_from(first.1).map_err(|_| too_long(kernel, first, param, std::any::type_name::<I>()))
}

/// Refuses a buffer that a 32-bit index cannot cover, unless one of the `#[len]`s that name it has 8 bytes.
#[inline]
pub fn refuse_large(
    kernel: &'static str,
    param: &'static str,
    len: Option<usize>,
    lengths: &[usize],
) -> Result<()> {
    match len {
        Some(len) if len >> 31 != 0 && lengths.iter().all(|&bytes| bytes < 8) => {
            Err(too_large(kernel, param, len))
        }
        _ => Ok(()),
    }
}

#[cold]
fn too_large(kernel: &str, param: &str, len: usize) -> Error {
    Error::invalid(format!(
        "`{param}` has {len} elements, and from 2^31 on a 32-bit index in {kernel} would wrap; launch on parts of the \
         buffer, or if all its indices have 64 bits, mark the declaration `#[large]`"
    ))
}

#[cold]
fn unequal(kernel: &str, (first, len): (&str, usize), (other, other_len): (&str, usize)) -> Error {
    let message = format!(
        "{kernel} needs equal lengths, but `{first}` has {len} elements and `{other}` has {other_len}; \
         pass a part of the longer one"
    );
    Error::new(ErrorKind::LengthMismatch, message)
}

#[cold]
fn too_long(kernel: &str, (buffer, len): (&str, usize), param: &str, integer: &str) -> Error {
    Error::invalid(format!(
        "`{buffer}` has {len} elements, which does not fit `{param}: {integer}` of {kernel}; \
         widen that parameter, or launch on parts of the buffer"
    ))
}
