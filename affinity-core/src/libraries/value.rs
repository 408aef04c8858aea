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

        $crate::base::debug::debug_as!([const N: usize, S] $name<'_, N, S>, |it| {
            device: it.gpu.slot() $(, $setting: it.$setting)*
        });
    };
}
pub(super) use library_value;
