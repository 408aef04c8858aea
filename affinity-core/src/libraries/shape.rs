//! Checks of sizes, made before a library sees them.

use std::ffi::c_int;

use crate::{Device, Error, ErrorKind, Result};

/// Checks that the buffers with these slots are on the token's device.
#[inline]
pub(crate) fn on_device<const N: usize, S>(
    gpu: &Device<N, S>,
    slots: impl IntoIterator<Item = usize>,
) -> Result<()> {
    slots.into_iter().try_for_each(|slot| gpu.check_slot("buffer", slot))
}

/// A size as the 32-bit integer that the libraries take.
#[inline]
pub(crate) fn int(call: &str, what: &str, value: usize) -> Result<c_int> {
    c_int::try_from(value).map_err(|_| too_large(call, what, value as u128))
}

/// The product of some sizes, which must fit in 32 bits as each of them must.
#[cfg(any(feature = "cudnn", feature = "cufft", feature = "cusolver"))]
pub(crate) fn volume(call: &str, what: &str, sizes: &[usize]) -> Result<usize> {
    sizes.iter().try_for_each(|&size| int(call, what, size).map(drop))?;
    let product = sizes.iter().fold(1_u128, |product, &size| product.saturating_mul(size as u128));
    c_int::try_from(product).and_then(usize::try_from).map_err(|_| too_large(call, what, product))
}

/// Checks a size against a library's own limit, which is below that of [`int`].
#[cfg(feature = "cudnn")]
pub(crate) fn at_most(call: &str, what: &str, value: usize, limit: usize) -> Result<()> {
    if value <= limit {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "`{call}` cannot take this shape: {what} is {value}, and the library's 32-bit indices \
         overflow above {limit}; work in smaller pieces"
    )))
}

/// The way back from [`int`].
#[cfg(any(feature = "cublas", feature = "cublaslt", feature = "cudnn", feature = "cusolver"))]
#[inline]
pub(crate) fn count(value: c_int) -> usize {
    value.unsigned_abs() as usize
}

#[cold]
fn too_large(call: &str, what: &str, value: u128) -> Error {
    Error::invalid(format!(
        "`{call}` takes 32-bit sizes, but {what} is {value}, which is over {}; work in smaller pieces",
        c_int::MAX
    ))
}

/// Checks that a buffer has just the elements that the shape gives it.
#[inline]
pub(crate) fn exactly(call: &str, buffer: &str, have: usize, need: usize) -> Result<()> {
    if have == need { Ok(()) } else { Err(mismatch(call, buffer, have, "", need as u128)) }
}

/// Checks that a buffer reaches as far as the shape does.
#[cfg(any(feature = "cublas", feature = "cublaslt"))]
#[inline]
pub(crate) fn at_least(call: &str, buffer: &str, have: usize, need: u128) -> Result<()> {
    if have as u128 >= need { Ok(()) } else { Err(mismatch(call, buffer, have, "at least ", need)) }
}

#[cold]
fn mismatch(call: &str, buffer: &str, have: usize, bound: &str, need: u128) -> Error {
    let message = format!(
        "`{call}` needs {bound}{need} elements in `{buffer}`, but it has {have}; \
         check the shape, or pass a buffer or a slice of that length"
    );
    Error::new(ErrorKind::LengthMismatch, message)
}
