//! What goes into the compiler, and what comes out.

use std::path::Path;
use std::sync::Arc;

/// CUDA source, and what goes with it to the compiler.
pub(crate) struct Program<'a> {
    /// A file's name and its text.
    pub(crate) main: (&'a str, &'a str),
    /// Under the names that they are included by.
    pub(crate) headers: &'a [(&'a str, &'a str)],
    pub(crate) options: &'a [&'a str],
    /// The template kernels to instantiate, as C++ names them.
    pub(crate) instances: &'a [&'a str],
}

impl Program<'_> {
    pub(super) fn texts(&self) -> impl Iterator<Item = &str> {
        self.headers.iter().chain([&self.main]).map(|file| file.1)
    }

    /// The folders that its options name for headers.
    pub(super) fn folders(&self) -> impl Iterator<Item = &Path> {
        let names = ["-I", "--include-path"];
        self.options.iter().enumerate().filter_map(move |(at, option)| {
            let joined = names
                .iter()
                .find_map(|name| option.strip_prefix(name))?
                .trim_start_matches([' ', '=']);
            Some(Path::new(if joined.is_empty() { *self.options.get(at + 1)? } else { joined }))
        })
    }

    /// Whether it gives an option, in its short or its long form.
    pub(crate) fn has_option(&self, names: [&str; 2]) -> bool {
        self.options.iter().any(|option| names.iter().any(|name| option.starts_with(name)))
    }
}

/// What the compiler makes of CUDA source.
#[derive(PartialEq)]
pub(crate) struct Compiled {
    pub(crate) image: Arc<[u8]>,
    /// The same code as PTX, or nothing.
    pub(crate) ptx: Arc<str>,
    /// Whether the image is what the driver would make of the PTX.
    pub(crate) is_as_driver_assembles: bool,
    /// For the program's instances, the symbol, or the compiler's reason why there is none.
    pub(crate) instances: Vec<(String, Result<String, String>)>,
}

impl Compiled {
    /// NVRTC's output. The cubin is empty if its target was no real GPU.
    pub(super) fn new(
        cubin: &[u8],
        ptx: String,
        is_as_driver_assembles: bool,
        instances: Vec<(String, Result<String, String>)>,
    ) -> Self {
        let ptx: Arc<str> = ptx.into();
        let image = if cubin.is_empty() { ptx.clone().into() } else { cubin.into() };
        Self { image, ptx, is_as_driver_assembles, instances }
    }

    pub(super) fn cubin(&self) -> &[u8] {
        if self.image.as_ptr() == self.ptx.as_ptr() { &[] } else { &self.image }
    }

    /// Code that the driver is given as PTX.
    pub(crate) fn of_ptx(ptx: Arc<str>) -> Self {
        Self { image: ptx.clone().into(), ptx, is_as_driver_assembles: true, instances: Vec::new() }
    }

    /// Code of which no PTX is known.
    pub(crate) fn of_image(image: Arc<[u8]>) -> Self {
        Self { image, ptx: "".into(), is_as_driver_assembles: false, instances: Vec::new() }
    }
}
