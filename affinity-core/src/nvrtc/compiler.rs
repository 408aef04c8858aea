//! Choosing a copy of NVRTC and its options, and compiling a program with it.

use once_cell::sync::OnceCell;

use super::api::{Nvrtc, Unit};
use super::log::{complaints, does_not_compile};
use super::program::{Compiled, Program};
use super::std_headers;
use super::toolkit::toolkit_headers;
use crate::base::dylib::Dylib;
use crate::base::{linked, versions};
use crate::{Error, ErrorKind, Result};

/// Turns CUDA source into code for GPUs of this compute capability.
pub(crate) fn compile(program: &Program<'_>, capability: (u32, u32)) -> Result<Compiled> {
    // One for the GPUs that the newest CUDA serves, and one for those that it has dropped.
    static COMPILERS: [OnceCell<Compiler>; 2] = [const { OnceCell::new() }; 2];
    let load = || Compiler::load(&Dylib::open_for("NVRTC", "nvrtc", Some(capability))?);
    let is_dropped = versions::last_cuda_for(capability).is_some();
    let compiler = COMPILERS[usize::from(is_dropped)].get_or_try_init(load)?;
    compiler.compile(program, capability, true)
}

/// A copy of NVRTC, and the options that name the headers which go with it.
pub(crate) struct Compiler {
    functions: Nvrtc,
    includes: Vec<String>,
}

impl Compiler {
    pub(crate) fn load(library: &Dylib) -> Result<Self> {
        let functions = Nvrtc::load(library)?;
        let file = linked::file_of(functions.nvrtcCreateProgram as *const _);
        let own_toolkit =
            file.and_then(|file| Some(file.canonicalize().ok()?.parent()?.parent()?.to_owned()));
        let includes = toolkit_headers(versions::cuda_of_loaded("nvrtc", library), own_toolkit);
        Ok(Self { functions, includes })
    }

    /// Machine code, if that is wanted and NVRTC knows the GPU: it also suits a driver older than NVRTC.
    /// Otherwise PTX.
    fn target(&self, (major, minor): (u32, u32), wants_machine_code: bool) -> Result<String> {
        let gpu = major * 10 + minor;
        match self.functions.architectures()?.into_iter().filter(|&known| known <= gpu).max() {
            Some(best) if best == gpu && wants_machine_code => {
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
        options.push(format!("--pre-include={}", std_headers::IMPLICIT));
        // The log is read only after a failure, where warnings would bury the errors.
        options.push("-w".to_owned());
        options.extend_from_slice(&self.includes);
        let headers = [program.headers, &std_headers::for_program(program)].concat();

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
            if wanted.len() == before {
                return Err(does_not_compile(&log));
            }
        };
        for name in wanted {
            instances.push((name.to_owned(), Ok(unit.symbol(name)?)));
        }
        let (cubin, Compiled { image, ptx, .. }) =
            (unit.cubin()?, Compiled::of_ptx(unit.ptx()?.into()));
        let steers_assembler = |option: &&str| {
            ["ptxas", "fmad", "maxrregcount", "-G", "debug"]
                .iter()
                .any(|word| option.contains(word))
        };
        let is_as_driver_assembles = cubin.is_empty()
            || versions::is_drivers(self.functions.version()?)
                && !program.options.iter().any(steers_assembler);
        let image = if cubin.is_empty() { image } else { cubin.into() };
        Ok(Compiled { image, ptx, is_as_driver_assembles, instances })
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
                       #include <cub/block/block_reduce.cuh>\n";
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
    fn a_missing_instance_spares_the_others() {
        let source = "template <class T> __global__ void k(T* y) { *y = T(INT_MAX); }";
        let built = build(source, &["k<Absent>", "k<uint>"]).unwrap();
        let [(absent, Err(why)), (present, Ok(symbol))] = &built.instances[..] else { panic!() };
        assert_eq!([absent, present, symbol], ["k<Absent>", "k<uint>", "_Z1kIjEvPT_"]);
        assert!(why.contains("\"Absent\" is undefined"), "{why}");
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn host_code_is_sent_to_nvcc() {
        let source = "__global__ void k() {} void start() { k<<<1, 1>>>(); }";
        let error = build(source, &[]).err().unwrap().to_string();
        assert!(error.contains("no host code") && error.contains("ptx = "), "{error}");
    }
}
