//! Runs the examples in the macros' documentation.

#[doc = include_str!("../../affinity-macros/docs/on_device.md")]
mod on_device {}

#[doc = include_str!("../../affinity-macros/docs/kernels.md")]
mod kernels {}

#[doc = include_str!("../../affinity-macros/docs/launchers.md")]
mod launchers {}

#[doc = include_str!("../../affinity-macros/docs/device_value.md")]
mod device_value {}
