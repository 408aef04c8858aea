//! cuSOLVER's functions, and its pooled handle.

use std::ffi::c_int;
use std::sync::OnceLock;

use cudarc::driver::sys::CUstream;

use crate::Result;
use crate::base::dylib::{Dylib, function_table};
use crate::libraries::handle::Pool;
use crate::libraries::library::{Library, Status, library};
use crate::libraries::object::Object;
use crate::libraries::setup::{LibraryHandle, Setup};

function_table! {
    pub(super) struct Api {
        fn cusolverDnCreate(*mut usize) -> Status;
        fn cusolverDnDestroy(usize) -> Status;
        fn cusolverDnSetStream(usize, CUstream) -> Status;
        fn cusolverDnSpotrf_bufferSize(usize, c_int, c_int, u64, c_int, *mut c_int) -> Status;
        fn cusolverDnDpotrf_bufferSize(usize, c_int, c_int, u64, c_int, *mut c_int) -> Status;
        fn cusolverDnSpotrf(usize, c_int, c_int, u64, c_int, u64, c_int, u64) -> Status;
        fn cusolverDnDpotrf(usize, c_int, c_int, u64, c_int, u64, c_int, u64) -> Status;
        fn cusolverDnSpotrs(usize, c_int, c_int, c_int, u64, c_int, u64, c_int, u64) -> Status;
        fn cusolverDnDpotrs(usize, c_int, c_int, c_int, u64, c_int, u64, c_int, u64) -> Status;
        fn cusolverDnSgetrf_bufferSize(usize, c_int, c_int, u64, c_int, *mut c_int) -> Status;
        fn cusolverDnDgetrf_bufferSize(usize, c_int, c_int, u64, c_int, *mut c_int) -> Status;
        fn cusolverDnSgetrf(usize, c_int, c_int, u64, c_int, u64, u64, u64) -> Status;
        fn cusolverDnDgetrf(usize, c_int, c_int, u64, c_int, u64, u64, u64) -> Status;
        fn cusolverDnSgetrs(usize, c_int, c_int, c_int, u64, c_int, u64, u64, c_int, u64) -> Status;
        fn cusolverDnDgetrs(usize, c_int, c_int, c_int, u64, c_int, u64, u64, c_int, u64) -> Status;
    }
}

library! {
    title: "cuSOLVER", stem: "cusolver", in_cudarc: true,
    create: "cusolverDnCreate" = cusolverDnCreate,
    destroy: "cusolverDnDestroy" = cusolverDnDestroy,
    set_stream: "cusolverDnSetStream" = cusolverDnSetStream,
    statuses: &[
        (1, "NOT_INITIALIZED"),
        (2, "ALLOC_FAILED"),
        (3, "INVALID_VALUE"),
        (4, "ARCH_MISMATCH"),
        (5, "MAPPING_ERROR"),
        (6, "EXECUTION_FAILED"),
        (7, "INTERNAL_ERROR"),
        (9, "NOT_SUPPORTED"),
    ],
}

type SetMode = unsafe extern "C" fn(usize, c_int) -> Status;

/// The setters that only newer versions have. Each mode's default is 1.
const MODES: [&str; 2] = ["cusolverDnSetDeterministicMode", "cusolverDnSetMathMode"];

fn mode_setters() -> &'static [Option<SetMode>; 2] {
    static SETTERS: OnceLock<[Option<SetMode>; 2]> = OnceLock::new();
    SETTERS.get_or_init(|| {
        let library = Dylib::open(Api::TITLE, "cusolver").ok();
        // SAFETY: each takes a handle and an enum.
        MODES.map(|name| unsafe { library.as_ref()?.function(name) }.ok())
    })
}

pub(super) static POOL: Pool<LibraryHandle<Api>> = Pool::new();

impl Setup for Api {
    type State = ();

    fn reset(object: &Object<Self>, (): &mut ()) -> Result<()> {
        MODES.iter().enumerate().try_for_each(|(index, name)| {
            // SAFETY: 1 is a value of each mode.
            object
                .call(name, |_, raw| mode_setters()[index].map_or(0, |set| unsafe { set(raw, 1) }))
        })
    }
}
