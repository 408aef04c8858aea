//! The values that `gpu.blas()` and its siblings give.

/// Implements `Clone`, `Copy` and `Debug` for a library's value, which has its token in `gpu`.
macro_rules! library_value {
    ($name:ident $(, $setting:ident)*) => {
        impl<const N: usize, S> Clone for $name<'_, N, S> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<const N: usize, S> Copy for $name<'_, N, S> {}

        impl<const N: usize, S> std::fmt::Debug for $name<'_, N, S> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name))
                    .field("device", &self.gpu.slot())
                    $(.field(stringify!($setting), &self.$setting))*
                    .finish()
            }
        }
    };
}
pub(super) use library_value;
