//! A block's PTX, and its variables on each device.

use once_cell::sync::OnceCell;

use crate::base::by_slot::BySlot;
use crate::base::dylib::Dylib;
use crate::base::toolkits;
use crate::context::slot::Slot;
use crate::driver::RawModule;
use crate::driver::sim::kernels::{create_stand_in, create_variables, skip_compiling};
use crate::kernel::build::Build;
use crate::kernel::globals::{Global, Globals};
use crate::kernel::signature::{self, Param};
use crate::kernel::source::{Form, Source};
use crate::nvrtc::compiler::Compiler;
use crate::nvrtc::program::{Compiled, Program};
use crate::ptx::listing::Listing;
use crate::{Error, ErrorKind, Result};

/// What the simulator loads in place of compiled code, or `None` on a GPU.
pub(in crate::kernel) fn compile(slot: &Slot, program: &Program<'_>) -> Option<Result<Compiled>> {
    slot.driver.host().map(|_| skip_compiling(program))
}

/// Makes PTX with the lines of its source. No driver has to suit this NVRTC, so it may also come from a
/// toolkit that is not on the loader's path.
fn compile_to_ptx(program: &Program<'_>, capability: (u32, u32)) -> Result<Compiled> {
    static COMPILER: OnceCell<Compiler> = OnceCell::new();
    let open = || {
        let folders = toolkits::chosen().flat_map(|root| toolkits::library_folders(&root));
        let files = folders.flat_map(|folder| Dylib::files_in("NVRTC", "nvrtc", &folder));
        Dylib::open_for("NVRTC", "nvrtc", None)
            .or_else(|absent| Dylib::open_first("NVRTC", files).or(Err(absent)))
    };
    let mut options = program.options.to_vec();
    options.extend(
        (!program.has_option(["-lineinfo", "--generate-line-info"])).then_some("-lineinfo"),
    );
    let compiler = COMPILER.get_or_try_init(|| Compiler::load(&open()?))?;
    compiler.compile(&Program { options: &options, ..*program }, capability, false)
}

pub(in crate::kernel) struct Module {
    /// The C++ names of the declared kernels.
    kernels: &'static [&'static str],
    /// Its code, once that has been asked for. A failure is kept too: its variables then stay stand-ins.
    code: OnceCell<Result<Code>>,
}

pub(super) struct Code {
    pub(super) build: Build,
    pub(super) ptx: affinity_ptx::Module,
    /// The address of each variable.
    variables: BySlot<Vec<u64>>,
}

pub(super) fn bad_ptx(error: &affinity_ptx::Error) -> Error {
    Error::new(ErrorKind::Compile, error.to_string())
}

impl Module {
    pub(in crate::kernel) const fn new(kernels: &'static [&'static str]) -> Self {
        Self { kernels, code: OnceCell::new() }
    }

    /// The error follows "the simulator cannot run it: ".
    pub(super) fn code(&self, source: &Source, slot: &Slot) -> Result<&Code> {
        self.code_for(source, slot.properties.capability)
    }

    pub(super) fn code_for(&self, source: &Source, capability: (u32, u32)) -> Result<&Code> {
        let code = self.code.get_or_init(|| Code::new(source, self.kernels, capability));
        code.as_ref().map_err(Error::duplicate)
    }

    /// The declared variables, or `None` on a GPU. Kernels and host bodies share them, and they have their
    /// first values if there is PTX.
    pub(in crate::kernel) fn globals(
        &self,
        source: &Source,
        slot: &'static Slot,
        module: RawModule,
        listing: &Listing,
        declared: &'static [Global],
    ) -> Option<Result<Globals>> {
        slot.driver.host().filter(|_| !declared.is_empty())?;
        let Ok(code) = self.code(source, slot) else {
            let stand_in = |symbol: &str, &Global { name, bytes, is_initialised, .. }: &Global| {
                let address = create_stand_in(module, [name, symbol], bytes, !is_initialised)?;
                Ok(address.map(|address| (address, bytes)))
            };
            return Some(Globals::find(slot, stand_in, listing, declared));
        };
        let locate = |symbol: &str, _: &Global| {
            let mut all = code.ptx.variables().zip(code.variables(slot)?);
            Ok(all
                .find(|((name, _), _)| *name == symbol)
                .map(|((_, bytes), &address)| (address, bytes)))
        };
        Some(Globals::find(slot, locate, &code.build.listing, declared))
    }
}

impl Code {
    fn new(source: &Source, kernels: &[&str], capability: (u32, u32)) -> Result<Self> {
        if let Form::Image(_) = source.form {
            let why = "it interprets PTX, not a cubin or a fatbin. Load the kernel with `ptx = ..` or `file = ..`";
            return Err(Error::new(ErrorKind::Kernel, why));
        }
        let nvrtc = |program: &Program<'_>| compile_to_ptx(program, capability);
        let compiled = source.build(kernels, nvrtc).map_err(|error| match error.kind() {
            ErrorKind::MissingLibrary => error.reworded(ErrorKind::Kernel, |why| {
                format!(
                    "its CUDA source needs NVRTC, though no GPU and no driver ({why}). Run \
                     `pip install --target cuda 'cuda-toolkit[nvrtc,cudart,cccl,crt]==13.0.*'` and set CUDA_HOME \
                     to the full path of `cuda/nvidia/cu13`, or load the kernel with `ptx = ..`"
                )
            }),
            _ => error,
        })?;
        let ptx = affinity_ptx::Module::parse(&compiled.ptx).map_err(|error| bad_ptx(&error))?;
        Ok(Self { ptx, build: Build::new(compiled, capability), variables: BySlot::new() })
    }

    /// Decodes a kernel, and compares it with its declaration. `refused` words the error for what the interpreter cannot run.
    pub(super) fn kernel(
        &self,
        name: &'static str,
        params: &'static [Param],
        refused: impl FnOnce(Error) -> Error,
    ) -> Result<affinity_ptx::Kernel> {
        let unlisted = || Ok(Vec::new());
        let symbol = self.build.symbol(name, params, unlisted)?;
        if !self.ptx.kernels().any(|kernel| kernel == symbol) {
            return Err(self.build.missing(name, "", unlisted));
        }
        let kernel = self.ptx.kernel(symbol).map_err(|error| refused(bad_ptx(&error)))?;
        let sizes: Vec<_> = kernel.parameters().collect();
        signature::check(name, params, self.build.listing.entry(symbol), Some(&sizes))?;
        self.build.check_elements(name, params)?;
        Ok(kernel)
    }

    /// The address of each variable on a slot.
    pub(super) fn variables(&self, slot: &Slot) -> Result<&Vec<u64>> {
        self.variables.get_or_try_init(slot.index, || {
            if self.ptx.variables().len() == 0 {
                return Ok(Vec::new());
            }
            slot.with(|| {
                create_variables(
                    self.ptx.variables().map(|(_, bytes)| bytes),
                    |index, addresses| {
                        self.ptx.initial_value(index, addresses).map_err(|error| bad_ptx(&error))
                    },
                )
            })
        })
    }
}
