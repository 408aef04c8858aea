//! A PTX interpreter that checks what a GPU lets pass: bounds, alignment, races, barriers and unwritten memory.
//!
//! It runs kernels for the simulator of `affinity-core`, which is what programs depend on. It is a
//! crate of its own so that a dev build can optimise it:
//!
//! ```toml
//! [profile.dev.package.affinity-ptx]
//! opt-level = 2
//! ```
//!
//! ```
//! use std::cell::Cell;
//! use affinity_ptx::{Argument, Launch, Module};
//!
//! let module = Module::parse(
//!     ".version 8.0 .target sm_80 .address_size 64
//!      .entry count(.param .u64 y) {
//!          .reg .u64 %y, %i;
//!          ld.param.u64 %y, [y];
//!          cvt.u64.u32 %i, %tid.x;
//!          add.u64 %y, %y, %i;
//!          st.global.u8 [%y], %i;
//!      }",
//! )?;
//! let (kernel, y) = (module.kernel("count")?, vec![Cell::new(9); 4]);
//! let arguments = [Argument::buffer_mut("y", 0x1000, &y, 1)];
//!
//! kernel.run(&Launch::new("count", [1; 3], [4, 1, 1], &arguments), &mut String::new())?;
//! assert_eq!(y, [0, 1, 2, 3].map(Cell::new));
//!
//! let fault = kernel.run(&Launch::new("count", [1; 3], [5, 1, 1], &arguments), &mut String::new());
//! assert!(fault.unwrap_err().to_string().contains("element 4 of `y`, which has 4"));
//! # Ok::<(), affinity_ptx::Error>(())
//! ```

#![forbid(unsafe_code)]
#![expect(
    clippy::cast_possible_truncation,
    clippy::cast_possible_wrap,
    clippy::cast_sign_loss,
    reason = "a register is 64 bits, of which each instruction takes those of its type"
)]

mod arithmetic;
mod code;
mod decode;
mod error;
mod launch;
mod module;
mod run;
mod syntax;
mod types;
mod unwritten;

pub use error::{Check, Error, Result};
pub use launch::{Argument, Checks, Launch, Memory};
pub use module::{Kernel, Module};
pub use unwritten::{Parts, Unwritten};
