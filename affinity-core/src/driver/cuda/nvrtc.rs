//! Compiling CUDA source with NVRTC.

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::PathBuf;
use std::ptr::{null, null_mut};

use cudarc::nvrtc::sys::nvrtcProgram;
use once_cell::sync::OnceCell;

use super::query::text;
use super::std_headers;
use crate::base::dylib::{Dylib, function_table};
use crate::base::{linked, toolkits, versions};
use crate::driver::{Compiled, Program};
use crate::{Error, ErrorKind, Result};

function_table! {
    struct Nvrtc {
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
struct Unit(&'static Nvrtc, nvrtcProgram);

impl Unit {
    fn new(nvrtc: &'static Nvrtc, main: (&str, &str), headers: &[(&str, &str)]) -> Result<Self> {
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
    fn compile(&self, options: &CStrings, instances: &[&str]) -> Result<Result<(), String>> {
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
    fn symbol(&self, instance: &str) -> Result<String> {
        let (instance, mut symbol) = (c_string(instance)?, null());
        // SAFETY: the program is live, and NVRTC stores a string that lives as long.
        unsafe {
            check((self.0.nvrtcGetLoweredName)(self.1, instance.as_ptr(), &raw mut symbol))?;
            Ok(CStr::from_ptr(symbol).to_string_lossy().into_owned())
        }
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

#[derive(Clone, Copy, PartialEq)]
enum Product {
    ForDriver,
    /// PTX with the lines of its source.
    #[cfg_attr(not(feature = "sim"), expect(dead_code))]
    ForInterpreter,
}

/// Machine code where NVRTC knows the GPU, which also suits a driver older than NVRTC. For a newer
/// GPU, PTX for the driver to finish.
fn target(nvrtc: &Nvrtc, (major, minor): (u32, u32), product: Product) -> Result<String> {
    let mut count: c_int = 0;
    // SAFETY: the call writes one `int`.
    check(unsafe { (nvrtc.nvrtcGetNumSupportedArchs)(&raw mut count) })?;
    let mut known = vec![0; count.unsigned_abs() as usize];
    // SAFETY: the buffer has the length that NVRTC just gave.
    check(unsafe { (nvrtc.nvrtcGetSupportedArchs)(known.as_mut_ptr()) })?;
    let gpu = major * 10 + minor;
    match known.into_iter().filter(|&known| known <= gpu).max() {
        Some(best) if best == gpu && product == Product::ForDriver => {
            Ok(format!("--gpu-architecture=sm_{gpu}"))
        }
        Some(best) => Ok(format!("--gpu-architecture=compute_{best}")),
        None => Err(Error::new(
            ErrorKind::Compile,
            format!(
                "this NVRTC no longer compiles for compute capability {major}.{minor}; install an older one"
            ),
        )),
    }
}

/// A copy of NVRTC, and the options that name the headers which go with it.
struct Compiler {
    functions: Nvrtc,
    includes: Vec<String>,
}

impl Compiler {
    fn load(library: &Dylib) -> Result<Self> {
        let functions = Nvrtc::load(library)?;
        let file = linked::file_of(functions.nvrtcCreateProgram as *const _);
        let own_toolkit =
            file.and_then(|file| Some(file.canonicalize().ok()?.parent()?.parent()?.to_owned()));
        let includes = toolkit_headers(versions::cuda_of_loaded("nvrtc", library), own_toolkit);
        Ok(Self { functions, includes })
    }
}

/// The toolkit's headers, such as `cuda_fp16.h`, which NVRTC does not look for by itself. If the chosen toolkit
/// is for another major version of CUDA than NVRTC, one that matches takes its place.
fn toolkit_headers(cuda: Option<u32>, own_toolkit: Option<PathBuf>) -> Vec<String> {
    let include = |root: PathBuf| root.join("include");
    let chosen = toolkits::chosen().map(include).find(|dir| dir.is_dir());
    let version = chosen.as_deref().and_then(toolkits::version_of_headers);
    let matching = version.zip(cuda).filter(|(version, cuda)| version != cuda).and_then(|_| {
        let mut all = own_toolkit.into_iter().chain(toolkits::all()).map(include);
        all.find(|dir| toolkits::version_of_headers(dir) == cuda)
    });
    let folders = matching
        .or(chosen)
        .into_iter()
        .flat_map(|dir| [dir.join("cccl"), dir])
        .filter(|dir| dir.is_dir());
    folders.map(|dir| format!("-I{}", dir.display())).collect()
}

fn options(
    compiler: &Compiler,
    program: &Program<'_>,
    capability: (u32, u32),
    product: Product,
) -> Result<Vec<String>> {
    let mut all: Vec<String> = program.options.iter().map(|&option| option.to_owned()).collect();
    let has = |names: [&str; 2]| {
        program.options.iter().any(|option| names.iter().any(|name| option.starts_with(name)))
    };
    if !has(["-arch", "--gpu-architecture"]) {
        all.push(target(&compiler.functions, capability, product)?);
    }
    if product != Product::ForDriver && !has(["-lineinfo", "--generate-line-info"]) {
        all.push("-lineinfo".to_owned());
    }
    if program.like_nvcc {
        all.push(format!("--pre-include={}", std_headers::IMPLICIT));
        // The log is read only after a failure, where warnings would bury the errors.
        all.push("-w".to_owned());
        // nvcc lets a kernel call a `constexpr` function that is not marked `__device__`.
        if !has(["-default-device", "--device-as-default-execution-space"]) {
            all.push("-default-device".to_owned());
        }
    }
    all.extend_from_slice(&compiler.includes);
    Ok(all)
}

/// The log's complaints about an instance's name, if it has any. NVRTC quotes the name, respaced.
fn complaints(log: &str, instance: &str) -> Option<String> {
    let squeezed = |text: &str| text.replace(char::is_whitespace, "");
    let quoted = format!("expressionwas:\"{}\"", squeezed(instance));
    let verdict = log.lines().find(|line| squeezed(line).ends_with(&quoted))?;
    let place = &verdict[..verdict.find(": ")? + 2];
    let reasons =
        log.lines().filter(|line| line != &verdict).filter_map(|line| line.strip_prefix(place));
    Some(reasons.collect::<Vec<_>>().join("\n"))
}

fn does_not_compile(log: &str) -> Error {
    let needs_nvcc =
        ["host function", "__host__ function", "kernel launch", "cannot open source file"];
    let hint = if needs_nvcc.iter().any(|sign| log.contains(sign)) {
        "\nNVRTC takes no host code, and of the system's headers only those that kernels use; it finds the toolkit's \
         through CUDA_HOME. To load a file that needs more, build it with `nvcc -ptx`, and pass the result as \
         `#[kernels(file = \"..\", ptx = include_str!(\"..\"))]`"
    } else {
        ""
    };
    let message = format!("the CUDA source does not compile; NVRTC says:\n{log}{hint}");
    Error::new(ErrorKind::Compile, message)
}

pub(super) fn compile(program: &Program<'_>, capability: (u32, u32)) -> Result<Compiled> {
    // One for the GPUs that the newest CUDA serves, and one for those that it has dropped.
    static COMPILERS: [OnceCell<Compiler>; 2] = [const { OnceCell::new() }; 2];
    let load = || Compiler::load(&Dylib::open_for("NVRTC", "nvrtc", Some(capability))?);
    let is_dropped = versions::last_cuda_for(capability).is_some();
    let compiler = COMPILERS[usize::from(is_dropped)].get_or_try_init(load)?;
    compile_with(compiler, program, capability, Product::ForDriver)
}

/// No driver has to suit this NVRTC, so it may also come from a toolkit that is not on the loader's path.
#[cfg(feature = "sim")]
pub(crate) fn compile_for_interpreter(
    program: &Program<'_>,
    capability: (u32, u32),
) -> Result<Compiled> {
    static COMPILER: OnceCell<Compiler> = OnceCell::new();
    let open = || {
        let mut folders = toolkits::chosen().flat_map(|root| toolkits::library_folders(&root));
        Dylib::open_for("NVRTC", "nvrtc", None).or_else(|absent| {
            folders.find_map(|folder| Dylib::open_in("NVRTC", "nvrtc", &folder)).ok_or(absent)
        })
    };
    let compiler = COMPILER.get_or_try_init(|| Compiler::load(&open()?))?;
    compile_with(compiler, program, capability, Product::ForInterpreter)
}

fn compile_with(
    compiler: &'static Compiler,
    program: &Program<'_>,
    capability: (u32, u32),
    product: Product,
) -> Result<Compiled> {
    let nvrtc = &compiler.functions;
    let options =
        CStrings::new(options(compiler, program, capability, product)?.iter().map(String::as_str))?;
    let headers = [program.headers, &std_headers::for_program(program)].concat();

    // An instance that this GPU lacks fails the whole program, so the others are tried without it.
    let (mut wanted, mut instances) = (program.instances.to_vec(), Vec::new());
    let unit = loop {
        let unit = Unit::new(nvrtc, program.main, &headers)?;
        let Err(log) = unit.compile(&options, &wanted)? else { break unit };
        let before = wanted.len();
        wanted.retain(|&name| {
            complaints(&log, name).map(|why| instances.push((name.to_owned(), Err(why)))).is_none()
        });
        if wanted.len() == before {
            return Err(does_not_compile(&log));
        }
    };
    for name in wanted {
        instances.push((name.to_owned(), Ok(unit.symbol(name)?)));
    }
    let cubin = unit.output(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)?;
    let ptx = unit.output(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)?;
    let image = if cubin.is_empty() { &ptx } else { &cubin };
    Ok(Compiled { image: image[..].into(), ptx: text(&ptx), instances })
}

/// These need NVRTC and the toolkit's headers, but no GPU.
#[cfg(test)]
mod tests {
    use super::*;

    fn build(source: &str, instances: &[&str], like_nvcc: bool) -> Result<Compiled> {
        let main = ("test.cu", source);
        compile(&Program { main, headers: &[], options: &[], instances, like_nvcc }, (8, 0))
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn each_standard_header_compiles_alone_and_with_the_toolkits() {
        let names = std_headers::names().map(|name| format!("#include <{name}>\n"));
        let names: Vec<_> = names.collect();
        for include in &names {
            build(include, &[], false).unwrap_or_else(|error| panic!("{include}{error}"));
        }
        let toolkit = "#include <cuda_runtime.h>\n#include <cuda_bf16.h>\n\
                       #include <cuda/std/cstdint>\n#include <cuda/std/limits>\n#include <cooperative_groups.h>\n\
                       #include <cub/block/block_reduce.cuh>\n";
        let uses = include_str!("std_headers/uses.cu");
        for source in [[&names.concat(), toolkit, uses], [toolkit, &names.concat(), uses]] {
            for (first, like_nvcc) in [("", false), ("#include <cuda.h>\n", true)] {
                let built = build(&(first.to_owned() + &source.concat()), &[], like_nvcc);
                assert!(built.unwrap().ptx.contains(".entry uses"));
            }
        }
    }

    #[test]
    #[ignore = "needs the toolkit"]
    fn the_headers_are_those_of_nvrtcs_version() {
        let old = std::env::temp_dir().join(format!("affinity-headers-{}", std::process::id()));
        std::fs::create_dir_all(old.join("include")).unwrap();
        std::fs::write(old.join("include/cuda_runtime_api.h"), "#define CUDART_VERSION  9020\n")
            .unwrap();
        let own = [format!("-I{}", old.join("include").display())];
        assert_eq!(toolkit_headers(Some(9), Some(old.clone())), own);
        assert_eq!(toolkit_headers(Some(8), Some(old.clone())), toolkit_headers(None, None));
        std::fs::remove_dir_all(old).unwrap();
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn a_missing_instance_spares_the_others() {
        let source = "template <class T> __global__ void k(T* y) { *y = T(INT_MAX); }";
        let built = build(source, &["k<Absent>", "k<uint>"], true).unwrap();
        let [(absent, Err(why)), (present, Ok(symbol))] = &built.instances[..] else { panic!() };
        assert_eq!([absent, present, symbol], ["k<Absent>", "k<uint>", "_Z1kIjEvPT_"]);
        assert!(why.contains("\"Absent\" is undefined"), "{why}");
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn host_code_is_sent_to_nvcc() {
        for like_nvcc in [false, true] {
            let source = "__global__ void k() {} void start() { k<<<1, 1>>>(); }";
            let error = build(source, &[], like_nvcc).err().unwrap().to_string();
            assert!(error.contains("no host code") && error.contains("ptx = "), "{error}");
        }
    }
}
