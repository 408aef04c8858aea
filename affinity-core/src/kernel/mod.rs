//! Loading and launching kernels. Apart from `Grid` and `Variable`, only the code that `#[kernels]`
//! and `#[launchers]` generate names what is here.

mod arguments;
mod build;
pub(crate) mod caller;
mod claims;
mod cpp_types;
mod function;
mod globals;
mod grid;
mod launch;
mod launcher;
mod module;
mod names;
mod node;
mod outcome;
mod packed;
mod runtime;
mod signature;
#[cfg_attr(not(feature = "sim"), path = "not_simulated.rs")]
mod simulated;
mod source;
mod variable;
mod write_lock;

pub use arguments::{Arg, common_len, refuse_large};
pub use globals::Global;
pub use grid::{Dimensions, Grid};
pub use launch::{HasOtherUses, Kernel, launch, max_blocks, raw_function};
pub use launcher::{Launcher, NativeCall, call_launcher};
pub use module::Module;
pub(crate) use outcome::{Contents, Outcome};
pub use packed::{HoldsBuffers, Packed, host_struct};
pub use signature::Param;
pub(crate) use simulated::Rig;
pub use simulated::{HostArgs, Returned};
pub use source::Source;
pub use variable::Variable;
