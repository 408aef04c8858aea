//! The tokens that carry a slot in their type, their scopes, and state per device.

mod each;
mod held;
pub(crate) mod observe;
pub(crate) mod per_device;
pub(crate) mod token;
pub(crate) mod scope;
pub(crate) mod state;
pub(crate) mod tagged;
pub(crate) mod value;

pub use each::on_each_device;
