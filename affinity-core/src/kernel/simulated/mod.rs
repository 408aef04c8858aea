//! Kernels and launchers on the simulator: their host bodies, and a kernel's own code through `affinity_ptx`.
//!
//! What is exported here does nothing on a GPU, and has a twin in `not_simulated.rs`. Nothing is compiled
//! until a launch needs it, so a program with host bodies needs no NVRTC.

mod arguments;
mod code;
mod difference;
mod interpreted;
mod kernel;
mod launcher;
mod rig;

pub use arguments::HostArgs;
pub(super) use code::{Module, compile};
pub(super) use kernel::{Kernel, Switch};
pub(super) use launcher::Launcher;
pub use launcher::Returned;
pub(crate) use rig::Rig;
