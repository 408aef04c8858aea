//! The copies of NVIDIA's libraries that were linked into the program, by cudarc's `dynamic-linking`
//! or `static-linking`, or with its launchers. A handle must stay with the copy of the library that made it.
//!
//! A shared one is the copy that we open. A static one cannot be: naming its functions would make a
//! program with `dynamic-linking`, which a crate cannot tell apart, need every library at start-up.

use std::any::Any;
use std::ffi::c_void;
use std::path::{Path, PathBuf};

use super::versions;

/// What the name means in [`cudarc_links`] if cudarc has no such function.
fn is_culib_present() {}

/// Whether cudarc calls linked functions, rather than loading libraries at run time.
///
/// A crate cannot ask for another's features. But cudarc has `is_culib_present` only when it loads,
/// and then the import hides ours.
fn cudarc_links() -> bool {
    #[allow(unused_imports, clippy::wildcard_imports, reason = "the name may not be there")]
    use cudarc::driver::sys::*;
    is_culib_present.type_id() == self::is_culib_present.type_id()
}

/// The file that holds a function, where the system tells.
pub(crate) fn file_of(function: *const c_void) -> Option<PathBuf> {
    object_of(function).map(|(file, _)| file)
}

/// That file, and the address at which it is loaded.
fn object_of(function: *const c_void) -> Option<(PathBuf, *const c_void)> {
    #[cfg(all(target_os = "linux", not(miri)))]
    // SAFETY: the struct is all pointers, and the name is a C string that lives as the library does.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(function, &raw mut found) != 0 && !found.dli_fname.is_null() {
            let file = std::ffi::CStr::from_ptr(found.dli_fname).to_str().ok()?;
            return Some((file.into(), found.dli_fbase.cast_const()));
        }
    }
    let _ = function;
    None
}

/// The executable or shared library that this crate is part of.
fn own_file() -> Option<PathBuf> {
    file_of(own_file as *const c_void)
}

/// The function that the dynamic linker gives this program for a name, or null.
fn resolve(name: &str) -> *const c_void {
    #[cfg(all(target_os = "linux", not(miri)))]
    if let Ok(name) = std::ffi::CString::new(name) {
        // SAFETY: the name ends in NUL, and is only looked up.
        return unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    }
    let _ = name;
    std::ptr::null()
}

/// The shared library with this stem that cudarc is linked to.
pub(super) fn shared_copy(stem: &str) -> Option<String> {
    let function = versions::function_of(stem).filter(|_| cudarc_links())?;
    let file = file_of(resolve(function)).filter(|file| Some(file) != own_file().as_ref())?;
    file.into_os_string().into_string().ok()
}

/// The address that the linker gave a C function in this program, or null if nothing else brought it in.
///
/// The reference is weak, for which Rust has no stable syntax.
macro_rules! weak_function {
    ($name:literal) => {{
        #[inline(never)]
        fn address() -> *const std::ffi::c_void {
            #[allow(unused_mut, unused_assignments, reason = "it depends on the target")]
            let mut address = std::ptr::null();
            #[cfg(all(target_os = "linux", target_arch = "x86_64", not(miri)))]
            // SAFETY: it only reads the symbol's entry in the global offset table.
            unsafe {
                std::arch::asm!(
                    concat!(".weakref affinity_", $name, ", ", $name),
                    concat!("mov {0}, qword ptr [rip + affinity_", $name, "@GOTPCREL]"),
                    out(reg) address,
                    options(nostack, readonly, preserves_flags),
                );
            }
            #[cfg(all(target_os = "linux", target_arch = "aarch64", not(miri)))]
            // SAFETY: as above.
            unsafe {
                std::arch::asm!(
                    concat!(".weakref affinity_", $name, ", ", $name),
                    concat!("adrp {0}, :got:affinity_", $name),
                    concat!("ldr {0}, [{0}, :got_lo12:affinity_", $name, "]"),
                    out(reg) address,
                    options(nostack, readonly, preserves_flags),
                );
            }
            address
        }
        address()
    }};
}
pub(crate) use weak_function;

/// The function that `caller`'s code reaches by this name, or null. `ours` is the one that this crate's code reaches.
///
/// # Safety
/// The file that holds `caller` stays loaded.
pub(crate) unsafe fn function_beside(
    caller: *const c_void,
    name: &str,
    ours: *const c_void,
) -> *const c_void {
    let Some((file, base)) =
        object_of(caller).filter(|(file, _)| Some(file) != own_file().as_ref())
    else {
        return ours;
    };
    #[cfg(all(target_os = "linux", target_pointer_width = "64", not(miri)))]
    // SAFETY: the system has just told where the file is loaded, and the caller keeps it there.
    if let Some(private) = unsafe { super::elf::hidden_function(&file, base, name) } {
        return private;
    }
    let _ = base;
    imported_by(&file, name).unwrap_or_else(|| resolve(name))
}

/// A function that a loaded library exports, or that one of the libraries it needs does.
fn imported_by(file: &Path, name: &str) -> Option<*const c_void> {
    #[cfg(all(target_os = "linux", not(miri)))]
    // SAFETY: nothing new is loaded, so no initialiser runs, and the symbol is only looked up.
    unsafe {
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
        let library = libloading::os::unix::Library::open(Some(file), flags).ok()?;
        if let Ok(function) = library.get::<*const c_void>(name.as_bytes()) {
            return Some(*function);
        }
    }
    let _ = (file, name);
    None
}

/// Whether cudarc calls a static copy of the library with this stem, whose feature it has.
///
/// `static-linking` always links the whole CUDA runtime. Where that cannot be looked for, a linked
/// library that is not a shared one is taken to be static.
#[cfg(any(feature = "_library", feature = "nccl"))]
pub(crate) fn is_static(stem: &str) -> bool {
    // cudarc does not name this function of the runtime.
    let runtime = weak_function!("__cudaRegisterFatBinary");
    let has_runtime = || !cfg!(target_arch = "x86_64") || file_of(runtime) == own_file();
    cfg!(target_os = "linux") && cudarc_links() && has_runtime() && shared_copy(stem).is_none()
}
