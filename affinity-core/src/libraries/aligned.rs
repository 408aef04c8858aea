//! Views may start at any element, but some libraries fault on an address that is less aligned than
//! a vector load. Such a view goes through a copy.

use std::ops::Deref;

use bytemuck::Pod;

use super::library::is_aligned;
use crate::{Active, Device, DeviceSlice, DeviceVec, Result};

/// A buffer to read, or its copy if it needs one.
pub(crate) struct Input<'a, const N: usize, T> {
    buffer: &'a DeviceSlice<N, T>,
    copy: Option<DeviceVec<N, T>>,
}

impl<const N: usize, T> Deref for Input<'_, N, T> {
    type Target = DeviceSlice<N, T>;

    fn deref(&self) -> &Self::Target {
        self.copy.as_deref().unwrap_or(self.buffer)
    }
}

pub(crate) fn input<'a, const N: usize, S: Active, T: Pod>(
    gpu: &Device<N, S>,
    buffer: &'a DeviceSlice<N, T>,
) -> Result<Input<'a, N, T>> {
    let copy = (!is_aligned(buffer.address())).then(|| gpu.duplicate(buffer)).transpose()?;
    Ok(Input { buffer, copy })
}

/// Lets `update` read and write `buffer`, or a copy that then replaces its contents.
#[cfg(any(
    feature = "cublaslt",
    feature = "cudnn",
    feature = "cufft",
    feature = "cusolver",
    feature = "cusparse"
))]
pub(crate) fn update<const N: usize, S: Active, T: Pod>(
    gpu: &Device<N, S>,
    buffer: &mut DeviceSlice<N, T>,
    update: impl FnOnce(&mut DeviceSlice<N, T>) -> Result<()>,
) -> Result<()> {
    match input(gpu, buffer)?.copy {
        None => update(buffer),
        Some(mut copy) => update(&mut copy).and_then(|()| gpu.copy(&copy, buffer)),
    }
}
