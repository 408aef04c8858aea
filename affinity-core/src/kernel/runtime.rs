//! The copy of the CUDA runtime that a host launcher calls. A `<<<..>>>` launch reports its failure only there.

use std::ffi::{CStr, c_char, c_void};
use std::mem::transmute;

use crate::base::linked::{function_beside, weak_function};

type LastError = unsafe extern "C" fn() -> u32;
type ErrorString = unsafe extern "C" fn(u32) -> *const c_char;

pub(super) struct Runtime {
    last_error: LastError,
    error_string: Option<ErrorString>,
}

impl Runtime {
    /// `None` if the launcher has no runtime, or one that cannot be reached.
    ///
    /// # Safety
    /// The file that holds the launcher stays loaded for as long as the result is used.
    pub(super) unsafe fn of(launcher: unsafe extern "C" fn()) -> Option<Self> {
        // SAFETY: the caller keeps the file loaded.
        let find = |name, ours| unsafe { function_beside(launcher as *const c_void, name, ours) };
        let last_error = find("cudaGetLastError", weak_function!("cudaGetLastError"));
        let error_string = find("cudaGetErrorString", weak_function!("cudaGetErrorString"));
        // SAFETY: each is null, or the function with this signature in cuda_runtime_api.h.
        unsafe {
            Some(Self {
                last_error: transmute::<*const c_void, Option<LastError>>(last_error)?,
                error_string: transmute::<*const c_void, Option<ErrorString>>(error_string),
            })
        }
    }

    /// This thread's last `cudaError_t`, which is then reset to zero.
    #[inline]
    pub(super) fn take_error(&self) -> u32 {
        // SAFETY: it takes no argument, and `of` was promised that it stays loaded.
        unsafe { (self.last_error)() }
    }

    pub(super) fn describe(&self, code: u32) -> String {
        // SAFETY: it stays loaded, takes any number, and gives a static string.
        let text = self.error_string.map(|describe| unsafe { describe(code) });
        match text.filter(|text| !text.is_null()) {
            Some(text) => {
                // SAFETY: as above.
                format!("error {code} ({})", unsafe { CStr::from_ptr(text) }.to_string_lossy())
            }
            None => format!("error {code}"),
        }
    }
}

/// These need `cc`.
#[cfg(all(test, target_os = "linux", not(miri)))]
mod tests {
    use std::process::Command;

    use super::*;

    const RUNTIME: &str = r#"
        static __thread int last;
        int cudaLaunchKernel(void) { return last = 9; }
        int cudaGetLastError(void) { int code = last; last = 0; return code; }
        const char* cudaGetErrorString(int code) { return "no such grid"; }"#;
    const LAUNCHER: &str = r#"
        int cudaLaunchKernel(void);
        __attribute__((visibility("default"))) void launch(void) { cudaLaunchKernel(); }"#;

    #[test]
    fn a_shared_library_is_asked_through_its_own_runtime() {
        let folder = std::env::temp_dir().join(format!("affinity-runtime-{}", std::process::id()));
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join("runtime.c"), RUNTIME).unwrap();
        std::fs::write(folder.join("launcher.c"), LAUNCHER).unwrap();
        let build = |file: &str, arguments: &str| {
            let mut cc = Command::new("cc");
            cc.args(["-shared", "-fPIC", "-o", file]).args(arguments.split(' '));
            assert!(cc.current_dir(&folder).status().unwrap().success());
        };
        let load = |file: &str, arguments: &str| {
            build(file, arguments);
            // SAFETY: it has no initialiser, is never unloaded, and `launch` has this signature.
            unsafe {
                let library =
                    Box::leak(Box::new(libloading::Library::new(folder.join(file)).unwrap()));
                *library.get::<unsafe extern "C" fn()>("launch").unwrap()
            }
        };
        // SAFETY: the libraries stay loaded, and `launch` only sets a variable.
        let failure = |launch: unsafe extern "C" fn()| unsafe {
            launch();
            Runtime::of(launch).map(|runtime| runtime.describe(runtime.take_error()))
        };
        build("libruntime.so", "runtime.c");
        let shared = load("shared.so", "launcher.c -L. -lruntime -Wl,-rpath,$ORIGIN");
        let private = load("private.so", "launcher.c runtime.c -fvisibility=hidden");
        let stripped = load("stripped.so", "launcher.c runtime.c -fvisibility=hidden -s");
        assert_eq!(
            [shared, private].map(|one| failure(one).unwrap()),
            ["error 9 (no such grid)"; 2]
        );
        assert_eq!(failure(stripped), None);

        std::fs::remove_file(folder.join("private.so")).unwrap();
        build("private.so", "runtime.c launcher.c -fvisibility=hidden");
        assert_eq!(failure(private), None, "the file is no longer the one that was loaded");
        std::fs::remove_dir_all(folder).unwrap();
    }
}
