//! What takes this folder's place in a build without the simulator.

use super::link::Backend;
use crate::driver::Driver;

pub(super) fn stand_in(_: &dyn Driver) -> Option<&'static dyn Backend> {
    None
}
