//! NVRTC's functions, and a safe program on top of them.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::{null, null_mut};

use cudarc::nvrtc::sys::nvrtcProgram;

use crate::base::dylib::function_table;
use crate::{Error, ErrorKind, Result};

function_table! {
    pub(super) struct Nvrtc {
        fn nvrtcVersion(*mut u32, *mut u32) -> u32;
        fn nvrtcGetNumSupportedArchs(*mut c_int) -> u32;
        fn nvrtcGetSupportedArchs(*mut u32) -> u32;
        fn nvrtcCreateProgram(*mut nvrtcProgram, *const c_char, *const c_char, c_int, *const *const c_char, *const *const c_char) -> u32;
        fn nvrtcAddNameExpression(nvrtcProgram, *const c_char) -> u32;
        fn nvrtcGetLoweredName(nvrtcProgram, *const c_char, *mut *const c_char) -> u32;
        fn nvrtcCompileProgram(nvrtcProgram, c_int, *const *const c_char) -> u32;
        fn nvrtcGetProgramLogSize(nvrtcProgram, *mut usize) -> u32;
        fn nvrtcGetProgramLog(nvrtcProgram, *mut u8) -> u32;
        fn nvrtcGetCUBINSize(nvrtcProgram, *mut usize) -> u32;
        fn nvrtcGetCUBIN(nvrtcProgram, *mut u8) -> u32;
        fn nvrtcGetPTXSize(nvrtcProgram, *mut usize) -> u32;
        fn nvrtcGetPTX(nvrtcProgram, *mut u8) -> u32;
        fn nvrtcDestroyProgram(*mut nvrtcProgram) -> u32;
    }
}

impl Nvrtc {
    pub(super) fn version(&self) -> Result<(u32, u32)> {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: the call writes one `int` to each.
        check(unsafe { (self.nvrtcVersion)(&raw mut major, &raw mut minor) })
            .map(|()| (major, minor))
    }

    /// The compute capabilities that it compiles for, as in 90 for 9.0.
    pub(super) fn architectures(&self) -> Result<Vec<u32>> {
        let mut count: c_int = 0;
        // SAFETY: the call writes one `int`.
        check(unsafe { (self.nvrtcGetNumSupportedArchs)(&raw mut count) })?;
        let mut known = vec![0; count.unsigned_abs() as usize];
        // SAFETY: the buffer has the length that NVRTC just gave.
        check(unsafe { (self.nvrtcGetSupportedArchs)(known.as_mut_ptr()) }).map(|()| known)
    }
}

fn text(output: &[u8]) -> String {
    String::from_utf8_lossy(output).trim_end_matches(['\0', '\n']).to_owned()
}

fn check(status: u32) -> Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(Error::new(ErrorKind::Compile, format!("NVRTC failed with status {status}"))),
    }
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| {
        Error::new(ErrorKind::Compile, "the source or an option holds a NUL byte; remove it")
    })
}

/// A list of strings, as C takes it.
struct CStrings {
    pointers: Vec<*const c_char>,
    count: c_int,
    _strings: Vec<CString>,
}

impl CStrings {
    fn new<'a>(texts: impl Iterator<Item = &'a str>) -> Result<Self> {
        let strings = texts.map(c_string).collect::<Result<Vec<_>>>()?;
        let count = c_int::try_from(strings.len())
            .map_err(|_| Error::invalid("too many NVRTC options or headers"))?;
        let pointers = strings.iter().map(|string| string.as_ptr()).collect();
        Ok(Self { pointers, count, _strings: strings })
    }
}

/// An `nvrtcProgram`.
pub(super) struct Unit(&'static Nvrtc, nvrtcProgram);

impl Unit {
    pub(super) fn new(
        nvrtc: &'static Nvrtc,
        main: (&str, &str),
        headers: &[(&str, &str)],
    ) -> Result<Self> {
        let (name, source) = (c_string(main.0)?, c_string(main.1)?);
        let names = CStrings::new(headers.iter().map(|header| header.0))?;
        let texts = CStrings::new(headers.iter().map(|header| header.1))?;
        let mut raw = null_mut();
        // SAFETY: every string ends in NUL, and both lists hold `count`. NVRTC copies them.
        check(unsafe {
            (nvrtc.nvrtcCreateProgram)(
                &raw mut raw,
                source.as_ptr(),
                name.as_ptr(),
                names.count,
                texts.pointers.as_ptr(),
                names.pointers.as_ptr(),
            )
        })?;
        Ok(Self(nvrtc, raw))
    }

    /// Compiles it with these instances. The inner error is the compiler's log.
    pub(super) fn compile(
        &self,
        options: &[String],
        instances: &[&str],
    ) -> Result<Result<(), String>> {
        let options = CStrings::new(options.iter().map(String::as_str))?;
        for instance in instances {
            // SAFETY: the program is live, and NVRTC copies the string.
            check(unsafe {
                (self.0.nvrtcAddNameExpression)(self.1, c_string(instance)?.as_ptr())
            })?;
        }
        // SAFETY: the program is live, and the list holds `count` strings that end in NUL.
        match unsafe {
            (self.0.nvrtcCompileProgram)(self.1, options.count, options.pointers.as_ptr())
        } {
            0 => Ok(Ok(())),
            _ => Ok(Err(text(
                &self.output(self.0.nvrtcGetProgramLogSize, self.0.nvrtcGetProgramLog)?,
            ))),
        }
    }

    /// The symbol of an instance that was compiled.
    pub(super) fn symbol(&self, instance: &str) -> Result<String> {
        let (instance, mut symbol) = (c_string(instance)?, null());
        // SAFETY: the program is live, and NVRTC stores a string that lives as long.
        unsafe {
            check((self.0.nvrtcGetLoweredName)(self.1, instance.as_ptr(), &raw mut symbol))?;
            Ok(CStr::from_ptr(symbol).to_string_lossy().into_owned())
        }
    }

    pub(super) fn ptx(&self) -> Result<String> {
        Ok(text(&self.output(self.0.nvrtcGetPTXSize, self.0.nvrtcGetPTX)?) + "\n")
    }

    /// It is empty if the target was no real GPU.
    pub(super) fn cubin(&self) -> Result<Vec<u8>> {
        self.output(self.0.nvrtcGetCUBINSize, self.0.nvrtcGetCUBIN)
    }

    /// Reads one of the program's outputs through its pair of functions.
    fn output(
        &self,
        size_of: unsafe extern "C" fn(nvrtcProgram, *mut usize) -> u32,
        read: unsafe extern "C" fn(nvrtcProgram, *mut u8) -> u32,
    ) -> Result<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the program is live, and the call writes one `size_t`.
        check(unsafe { size_of(self.1, &raw mut size) })?;
        let mut output = vec![0; size];
        if size > 0 {
            // SAFETY: the buffer has the size that NVRTC just asked for.
            check(unsafe { read(self.1, output.as_mut_ptr()) })?;
        }
        Ok(output)
    }
}

impl Drop for Unit {
    fn drop(&mut self) {
        // SAFETY: the program is live, and is not used again.
        unsafe { (self.0.nvrtcDestroyProgram)(&raw mut self.1) };
    }
}
