//! Descriptors, which tell a library about an operand or an operation.

use super::library::Status;

/// A description of an operand or an operation, which lives on the host for one call.
#[derive(Default)]
pub(crate) struct Descriptor {
    pub(crate) raw: usize,
    destroy: Option<unsafe extern "C" fn(usize) -> Status>,
}

impl Descriptor {
    /// # Safety
    /// `raw` is a live descriptor that nothing else has, and `destroy` destroys it.
    pub(crate) unsafe fn new(raw: usize, destroy: unsafe extern "C" fn(usize) -> Status) -> Self {
        Self { raw, destroy: Some(destroy) }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if let Some(destroy) = self.destroy {
            // SAFETY: `new` was promised that this function destroys it, and nothing else has it.
            unsafe { destroy(self.raw) };
        }
    }
}

/// Makes a [`Descriptor`] with a function whose first parameter receives it. It goes in an `unsafe`
/// block.
macro_rules! descriptor {
    ($object:expr, $api:ident.$create:ident($($argument:expr),* $(,)?), $destroy:ident) => {{
        let mut raw = 0;
        let made = $object.check(stringify!($create), ($api.$create)(&raw mut raw, $($argument),*));
        made.map(|()| $crate::libraries::descriptor::Descriptor::new(raw, $api.$destroy))
    }};
}
pub(crate) use descriptor;

/// Calls a function of a table, and checks its status. It goes in an `unsafe` block.
macro_rules! checked {
    ($object:expr, $api:ident.$function:ident($($argument:expr),* $(,)?)) => {
        $object.check(stringify!($function), ($api.$function)($($argument),*))
    };
}
pub(crate) use checked;
