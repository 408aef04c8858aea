//! Choosing a copy of NVRTC and its options, and compiling a program with it.

use once_cell::sync::OnceCell;

use super::api::{Nvrtc, Unit};
use super::cache::{self, Cache};
use super::folder::{self, Folder};
use super::log::{complaints, does_not_compile, redeclares_int64};
use super::program::{Compiled, Program};
use super::toolkit::Headers;
use super::{stamp, std_headers};
use crate::base::dylib::Dylib;
use crate::base::{linked, versions};
use crate::{Error, ErrorKind, Result};

/// For a source that was written for NVRTC alone, and declares `int64_t` itself.
const LONG_LONG: &str = "-DAFFINITY_LONG_LONG";

/// Turns CUDA source into code for GPUs of this compute capability.
pub(crate) fn compile(program: &Program<'_>, capability: (u32, u32)) -> Result<Compiled> {
    // One for the GPUs that the newest CUDA serves, and one for those that it has dropped.
    static COMPILERS: [OnceCell<Compiler>; 2] = [const { OnceCell::new() }; 2];
    let load = || Compiler::load(&Dylib::open_for("NVRTC", "nvrtc", Some(capability))?);
    let is_dropped = versions::last_cuda_for(capability).is_some();
    let compiler = COMPILERS[usize::from(is_dropped)].get_or_try_init(load)?;
    compiler.compile(program, capability, true)
}

/// A copy of NVRTC, and the headers that go with it.
pub(crate) struct Compiler {
    functions: Nvrtc,
    headers: Headers,
    /// Tells both from other copies, if their files can be found.
    stamp: Option<u64>,
}

impl Compiler {
    pub(crate) fn load(library: &Dylib) -> Result<Self> {
        let functions = Nvrtc::load(library)?;
        let file = linked::file_of(functions.nvrtcCreateProgram as *const _);
        let headers = Headers::for_nvrtc(functions.version()?, file.as_deref());
        // One folder may lie in another.
        let outermost = headers.folders.iter().filter(|folder| !folder.ends_with("cccl"));
        let stamp = file
            .as_ref()
            .and_then(|file| stamp::of_files(outermost.chain([file]).map(|path| &**path)));
        Ok(Self { functions, headers, stamp })
    }

    /// Machine code, if that is wanted and NVRTC knows the GPU: it also suits a driver older than NVRTC.
    /// Otherwise PTX.
    fn target(&self, (major, minor): (u32, u32), wants_machine_code: bool) -> Result<String> {
        let gpu = major * 10 + minor;
        match self.functions.architectures()?.into_iter().filter(|&known| known <= gpu).max() {
            Some(best) if best == gpu && wants_machine_code => {
                // From Hopper on, a GPU has instructions that later ones lack.
                Ok(format!("--gpu-architecture=sm_{gpu}{}", if major >= 9 { "a" } else { "" }))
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

    pub(crate) fn compile(
        &'static self,
        program: &Program<'_>,
        capability: (u32, u32),
        wants_machine_code: bool,
    ) -> Result<Compiled> {
        let mut options: Vec<_> = program.options.iter().map(|&option| option.to_owned()).collect();
        if !program.has_option(["-arch", "--gpu-architecture"]) {
            options.push(self.target(capability, wants_machine_code)?);
        }
        // nvcc lets a kernel call a `constexpr` function that is not marked `__device__`.
        if !program.has_option(["-default-device", "--device-as-default-execution-space"]) {
            options.push("-default-device".to_owned());
        }
        if cfg!(target_os = "linux") && !program.has_option(["-device-int128", "--device-int128"]) {
            options.push("--device-int128".to_owned());
        }
        options.extend(std_headers::options(program));
        // The log is read only after a failure, where warnings would bury the errors.
        options.push("-w".to_owned());
        options.extend(self.headers.folders.iter().map(|folder| format!("-I{}", folder.display())));
        let ours = std_headers::for_program(program);

        let entry =
            Cache::chosen().and_then(|cache| Some((cache, self.key(program, &options, &ours)?)));
        let compile = || {
            self.run(program, options, ours)
                .inspect(|new| entry.iter().for_each(|(cache, key)| cache.put(key, new)))
        };
        let mut compiled =
            entry.as_ref().and_then(|(cache, key)| cache.get(key)).map_or_else(compile, Ok)?;
        compiled.is_as_driver_assembles &=
            compiled.cubin().is_empty() || versions::is_drivers(self.functions.version()?);
        Ok(compiled)
    }

    /// All that affects the output.
    fn key(
        &self,
        program: &Program<'_>,
        options: &[String],
        ours: &[(&str, &str)],
    ) -> Option<Vec<u8>> {
        let stamps = (env!("CARGO_PKG_VERSION"), self.stamp?, stamp::of_includes(program)?);
        let counts = format!("{stamps:?} {} {}", options.len(), program.instances.len());
        let files = [program.main].into_iter().chain(program.headers.iter().chain(ours).copied());
        let words = options.iter().map(String::as_str).chain(program.instances.iter().copied());
        Some(cache::join(
            [&*counts]
                .into_iter()
                .chain(words)
                .chain(files.flat_map(<[_; 2]>::from))
                .map(str::as_bytes),
        ))
    }

    fn run(
        &'static self,
        program: &Program<'_>,
        mut options: Vec<String>,
        mut ours: Vec<(&str, &str)>,
    ) -> Result<Compiled> {
        let is_old = self.headers.version.is_some_and(|version| version < folder::NEEDLESS_FROM);
        let of_cpp: Vec<_> =
            ours.extract_if(.., |(name, _)| is_old && !name.contains('.')).collect();
        let folder = is_old.then(|| Folder::with(&of_cpp)).transpose()?;
        options.extend(folder.iter().map(|folder| format!("-I{}", folder.0.display())));
        let headers = [program.headers, &ours].concat();

        // An instance that this GPU lacks fails the whole program, so the others are tried without it.
        let (mut wanted, mut instances) = (program.instances.to_vec(), Vec::new());
        let unit = loop {
            let unit = Unit::new(&self.functions, program.main, &headers)?;
            let Err(log) = unit.compile(&options, &wanted)? else { break unit };
            let before = wanted.len();
            wanted.retain(|&name| {
                complaints(&log, name)
                    .map(|why| instances.push((name.to_owned(), Err(why))))
                    .is_none()
            });
            if redeclares_int64(&log) && options.iter().all(|option| option != LONG_LONG) {
                options.push(LONG_LONG.to_owned());
            } else if wanted.len() == before {
                return Err(does_not_compile(&log));
            }
        };
        for name in wanted {
            instances.push((name.to_owned(), Ok(unit.symbol(name)?)));
        }
        let steers_assembler = |option: &&str| {
            ["ptxas", "fmad", "maxrregcount", "-G", "debug"]
                .iter()
                .any(|word| option.contains(word))
        };
        let cubin = unit.cubin()?;
        Ok(Compiled::new(
            &cubin,
            unit.ptx()?,
            cubin.is_empty() || !program.options.iter().any(steers_assembler),
            instances,
        ))
    }
}

/// These need NVRTC and the toolkit's headers, but no GPU.
#[cfg(test)]
mod tests {
    use super::*;

    fn build(source: &str, instances: &[&str]) -> Result<Compiled> {
        let main = ("test.cu", source);
        compile(&Program { main, headers: &[], options: &[], instances }, (8, 0))
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn each_standard_header_compiles_alone_and_with_the_toolkits() {
        let names = std_headers::names().map(|name| format!("#include <{name}>\n"));
        let names: Vec<_> = names.collect();
        for include in &names {
            build(include, &[]).unwrap_or_else(|error| panic!("{include}{error}"));
        }
        let toolkit = "#include <cuda_runtime.h>\n#include <cuda_bf16.h>\n\
                       #include <cuda/std/cstdint>\n#include <cuda/std/limits>\n#include <cooperative_groups.h>\n\
                       #include <cuda/atomic>\n#include <cuda_pipeline.h>\n#include <cuda_awbarrier.h>\n#include <mma.h>\n\
                       #if __CUDACC_VER_MAJOR__ > 12\n#include <cub/cub.cuh>\n#endif\n";
        let uses = include_str!("std_headers/uses.cu");
        for source in [[&names.concat(), toolkit, uses], [toolkit, &names.concat(), uses]] {
            for first in ["", "#include <cuda.h>\n"] {
                let built = build(&(first.to_owned() + &source.concat()), &[]);
                assert!(built.unwrap().ptx.contains(".entry uses"));
            }
        }
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn a_probe_tells_the_size_of_structs_behind_pointers() {
        let source = "struct A { int a[3]; }; struct Unknown; __global__ void k(const A*, A* __restrict__, int*, float4*, void*, Unknown*, A, A(*)[2], void(*)()) {}";
        let built = build(source, &[&crate::nvrtc::elements::probe("k")]).unwrap();
        let sizes: Vec<_> =
            crate::nvrtc::elements::sizes(built.instances[0].1.as_ref().unwrap()).collect();
        assert_eq!(sizes, [12, 12, 0, 0, 0, 0, 0, 0, 0]);
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn a_missing_instance_spares_the_others() {
        let source = "template <class T> __global__ void k(T* y) { *y = T(INT_MAX); }";
        let built = build(source, &["k<Absent>", "k<uint>"]).unwrap();
        let [(absent, Err(why)), (present, Ok(symbol))] = &built.instances[..] else { panic!() };
        assert_eq!([absent, present, symbol], ["k<Absent>", "k<uint>", "_Z1kIjEvPT_"]);
        assert!(why.contains("\"Absent\" is undefined"), "{why}");
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn a_source_may_declare_its_own_integers_and_name_a_kernel_pow() {
        let source = "typedef unsigned long long uint64_t; namespace ops { __global__ void pow(uint64_t*) {} }";
        assert!(build(source, &[]).unwrap().ptx.contains("_ZN3ops3powEPy"));
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn host_code_is_named_as_the_cause() {
        let source = "#include <iostream>\n__global__ void k() {} void start() { k<<<1, 1>>>(); }";
        let error = build(source, &[]).err().unwrap().to_string();
        assert!(error.contains("no host code") && error.contains("ptx = "), "{error}");
    }
}
