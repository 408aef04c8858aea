//! Loading and launching kernels. Apart from `Grid` and `Variable`, only the code that `#[kernels]`
//! and `#[launchers]` generate names what is here.

mod arguments;
mod build;
pub(crate) mod caller;
mod claims;
mod function;
mod globals;
mod grid;
#[cfg(feature = "sim")]
mod interpreted;
mod launch;
mod launcher;
mod module;
mod names;
mod ptx;
mod runtime;
mod signature;
mod source;
mod variable;
mod write_lock;

pub use arguments::{Arg, HostArgs, common_len};
pub use globals::Global;
pub use grid::{Dimensions, Grid};
pub use launch::{Kernel, launch, launch_with_variables, raw_function};
pub use launcher::{Launcher, NativeCall, call_launcher};
pub use module::Module;
pub use signature::Param;
pub use source::Source;
pub use variable::Variable;
