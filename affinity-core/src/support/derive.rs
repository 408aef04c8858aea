//! What `#[derive(DeviceValue)]` calls. The functions that are passed are never called: they make the compiler
//! compare a field's type for `ANY` with its type for `N`.

use crate::Result;
use crate::device::tagged::Tagged;

/// Checks a field whose type names the struct's device.
#[inline]
pub fn tagged_field<const N: usize, V: Tagged, On>(
    field: &V,
    _: fn(&On) -> *const V::On<N>,
    slot: usize,
) -> Result<()> {
    field.check::<N>(slot)
}

/// Compiles only if a field has one type on every device.
#[inline]
pub fn plain_field<V, On>(_: *const V, _: fn(&On) -> *const V) {}
