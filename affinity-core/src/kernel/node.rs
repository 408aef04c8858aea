//! What a graph may assume of a kernel, from its declaration and its code.

use std::ffi::CString;

use super::build::Build;
use super::signature::Param;
use crate::nodes::kernel::{Early, Reach};
use crate::ptx::outline::Excerpt;

pub(super) struct Declared {
    pub(super) name: &'static str,
    pub(super) params: &'static [Param],
    /// It is a `safe fn`, which stays within its buffers whatever they hold.
    pub(super) is_safe: bool,
    pub(super) has_variables: bool,
}

impl Declared {
    /// What it must be ordered with, and its copy that starts early if one would do the same.
    pub(super) fn in_graphs(&self, build: &Build) -> (Reach, Option<Early>) {
        let Some((symbol, excerpt)) = build.excerpt(self.name, self.params) else {
            return (
                if self.is_safe { reach_of_image(&build.image) } else { Reach::Anything },
                None,
            );
        };
        let Excerpt { effects, has_variables, has_constants, waiting } = excerpt;
        let reach = if effects.follows_pointers && !self.is_safe {
            Reach::Anything
        } else if has_variables || effects.blocks_may_wait || effects.prints {
            Reach::Serial
        } else {
            Reach::Declared
        };
        // The copy's module has variables of its own, and the driver assembles it.
        let differs = has_variables
            || has_constants && self.has_variables
            || effects.has_textures
            || effects.leaves_rounding_open && !build.is_as_driver_assembles;
        let source = waiting.filter(|_| !differs).zip(CString::new(symbol).ok());
        (
            reach,
            source.map(|(ptx, symbol)| Early {
                ptx,
                symbol,
                is_weakened: effects.has_non_coherent_loads,
            }),
        )
    }
}

/// Machine code may have variables that no declaration shows. A cubin then has a section for them, and a fatbin is compressed.
fn reach_of_image(image: &[u8]) -> Reach {
    let is_fatbin = image.starts_with(&[0x50, 0xed, 0x55, 0xba]);
    let has_variables =
        image.starts_with(b"\x7fELF") && image.windows(10).any(|name| name == b".nv.global");
    if is_fatbin || has_variables { Reach::Serial } else { Reach::Declared }
}
