//! `Debug` for types that show a summary in place of their fields.

/// Implements `Debug` for a type, whose generics come first, with these names and values.
macro_rules! debug_as {
    ([$($generics:tt)*] $name:ident $(<$($arguments:tt),+>)?, |$it:pat_param| { $($field:ident: $value:expr),* $(,)? }) => {
        impl<$($generics)*> std::fmt::Debug for $name $(<$($arguments),+>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let $it = self;
                f.debug_struct(stringify!($name))$(.field(stringify!($field), &$value))*.finish_non_exhaustive()
            }
        }
    };
}
pub(crate) use debug_as;
