//! What goes into the compiler, and what comes out.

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
    /// Whether it gives an option, in its short or its long form.
    pub(crate) fn has_option(&self, names: [&str; 2]) -> bool {
        self.options.iter().any(|option| names.iter().any(|name| option.starts_with(name)))
    }
}

/// What the compiler makes of CUDA source.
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
    /// Code that the driver is given as PTX.
    pub(crate) fn of_ptx(ptx: Arc<str>) -> Self {
        Self { image: ptx.clone().into(), ptx, is_as_driver_assembles: true, instances: Vec::new() }
    }

    /// Code of which no PTX is known.
    pub(crate) fn of_image(image: Arc<[u8]>) -> Self {
        Self { image, ptx: "".into(), is_as_driver_assembles: false, instances: Vec::new() }
    }
}
