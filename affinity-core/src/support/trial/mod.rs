//! The tests that `#[kernels(.., tests)]` generates. Each tries a `safe fn` on the interpreter, with calls that meet its conditions.
#![expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "an `i128` holds any length or word, within the range that its knob gives"
)]

mod call;
mod draw;
mod fill;
mod inputs;
mod random;
mod run;
mod search;
mod show;
mod shrink;
mod subject;
mod word;

pub use draw::{Drawn, Trial};
pub use run::test_safe_fn;
