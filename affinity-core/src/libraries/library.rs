//! What each library's function table provides, and loading it.

use std::ffi::c_int;

use cudarc::driver::sys::CUstream;

use crate::Result;

/// Every library's status, with zero for success.
pub(crate) type Status = c_int;

/// Whether every library takes this device address. Some fault on one that is less aligned than a vector load.
#[inline]
pub(crate) fn is_aligned(address: u64) -> bool {
    address.is_multiple_of(16)
}

/// A library's function table.
pub(crate) trait Library: Sized + Send + Sync + 'static {
    const TITLE: &'static str;
    const CREATE: &'static str;
    const DESTROY: &'static str;
    /// `None` if the library is given a stream at each call.
    const SET_STREAM: Option<&'static str> = None;
    /// The statuses' names. Those that mean no memory have `ALLOC` in them.
    const STATUSES: &'static [(Status, &'static str)];

    /// The table, loaded on first use.
    fn get() -> Result<&'static Self>;

    /// Whether cudarc's functions of this library are a static copy, and so not the one that we load.
    fn is_static_in_cudarc() -> bool;

    /// Makes a handle under the current context.
    fn create(&self) -> (Status, usize);

    /// # Safety
    /// The handle is live, its context is current, and it is not used again.
    unsafe fn destroy(&self, handle: usize) -> Status;

    /// # Safety
    /// The handle and the stream are live, and their context is current.
    unsafe fn set_stream(&self, _handle: usize, _stream: CUstream) -> Status {
        0
    }
}

/// Implements [`Library`] for the `Api` in scope. Each function comes with its name in the library's manual.
///
/// `in_cudarc` says whether the library's feature turns on cudarc's, and `parts` lists files that it loads later.
macro_rules! library {
    (
        title: $title:literal, stem: $stem:literal, in_cudarc: $in_cudarc:literal, $(parts: $parts:expr,)?
        create: $create_name:literal = $create:ident $(($kind:expr))?,
        destroy: $destroy_name:literal = $destroy:ident,
        $(set_stream: $set_name:literal = $set:ident,)?
        statuses: $statuses:expr,
    ) => {
        #[allow(clippy::cast_possible_truncation, clippy::cast_possible_wrap, reason = "cuFFT's handle has 32 bits")]
        #[allow(clippy::cast_sign_loss, reason = "it is cast back before each use")]
        impl $crate::libraries::library::Library for Api {
            const TITLE: &'static str = $title;
            const CREATE: &'static str = $create_name;
            const DESTROY: &'static str = $destroy_name;
            const STATUSES: &'static [(Status, &'static str)] = $statuses;

            #[inline]
            fn get() -> $crate::Result<&'static Self> {
                static TABLE: once_cell::sync::OnceCell<Api> = once_cell::sync::OnceCell::new();
                TABLE.get_or_try_init(|| {
                    let library = $crate::base::dylib::Dylib::open($title, $stem)?;
                    $(library.open_parts($create_name, $parts)?;)?
                    Self::load(&library)
                })
            }

            fn is_static_in_cudarc() -> bool {
                static IS_STATIC: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
                $in_cudarc && *IS_STATIC.get_or_init(|| $crate::base::linked::is_static($stem))
            }

            fn create(&self) -> (Status, usize) {
                let mut handle = 0;
                // SAFETY: it writes one handle, whose type is inferred from the table.
                let status = unsafe { (self.$create)(&raw mut handle $(, $kind)?) };
                (status, handle as usize)
            }

            unsafe fn destroy(&self, handle: usize) -> Status {
                // SAFETY: the caller gives up a live handle.
                unsafe { (self.$destroy)(handle as _) }
            }

            $(
                const SET_STREAM: Option<&'static str> = Some($set_name);

                unsafe fn set_stream(&self, handle: usize, stream: CUstream) -> Status {
                    // SAFETY: the caller vouches for both.
                    unsafe { (self.$set)(handle as _, stream) }
                }
            )?
        }

        #[test]
        fn the_library_is_whole_or_absent() {
            if let Err(error) = <Api as $crate::libraries::library::Library>::get() {
                assert_eq!(error.kind(), $crate::ErrorKind::MissingLibrary);
                assert!(error.to_string().starts_with(concat!($title, " could not be loaded")), "{error}");
            }
        }
    };
}
pub(crate) use library;
