//! Where a block's code comes from, and what is made of it before a device loads it.

use std::sync::Arc;

use once_cell::sync::OnceCell;

use crate::nvrtc::elements;
use crate::nvrtc::program::{Compiled, Program};
use crate::{Error, ErrorKind, Result};

/// Evaluates the expression in a block's attribute.
type Expression<T> = fn() -> Result<Arc<T>, Box<dyn std::error::Error>>;

/// A file's name and its text.
type File = (&'static str, &'static str);

/// Where a block's code comes from.
pub struct Source {
    pub(super) form: Form,
    /// NVRTC's.
    options: &'static [&'static str],
    /// The kernels for which the compiler is asked what their pointers point to.
    probed: &'static [&'static str],
}

pub(super) enum Form {
    Files(File, &'static [File]),
    Unchecked(Lazy<str>),
    Ptx(Lazy<str>),
    Image(Lazy<[u8]>),
}

/// An expression, and its value once it has given one.
pub(super) struct Lazy<T: ?Sized>(Expression<T>, OnceCell<Arc<T>>);

impl<T: ?Sized> Lazy<T> {
    fn get(&self) -> Result<Arc<T>> {
        self.1.get_or_try_init(self.0).cloned().map_err(|why| {
            Error::new(ErrorKind::Compile, format!("the expression for its code failed: {why}"))
        })
    }
}

impl Source {
    const fn new(form: Form, options: &'static [&'static str]) -> Self {
        Self { form, options, probed: &[] }
    }

    /// The same, with the elements of these kernels' buffers compared at the load.
    #[must_use]
    pub const fn probing(mut self, kernels: &'static [&'static str]) -> Self {
        self.probed = kernels;
        self
    }

    /// CUDA C++ that the macro has read, with the local headers that it includes.
    pub const fn files(
        main: File,
        headers: &'static [File],
        options: &'static [&'static str],
    ) -> Self {
        Self::new(Form::Files(main, headers), options)
    }

    /// CUDA C++ that the macro has not seen.
    pub const fn unchecked(code: Expression<str>, options: &'static [&'static str]) -> Self {
        Self::new(Form::Unchecked(Lazy(code, OnceCell::new())), options)
    }

    /// PTX, for the driver.
    pub const fn ptx(code: Expression<str>) -> Self {
        Self::new(Form::Ptx(Lazy(code, OnceCell::new())), &[])
    }

    /// A cubin or a fatbin.
    pub const fn image(code: Expression<[u8]>) -> Self {
        Self::new(Form::Image(Lazy(code, OnceCell::new())), &[])
    }

    /// The value of a `source` or `ptx` expression.
    pub fn text(text: &str) -> Arc<str> {
        text.trim_start_matches('\u{feff}').into()
    }

    /// The value of an `image` expression.
    pub fn bytes(bytes: &(impl AsRef<[u8]> + ?Sized)) -> Arc<[u8]> {
        bytes.as_ref().into()
    }

    /// The code. If it is compiled here, it has those of `kernels` that are instances of templates.
    pub(super) fn build(
        &self,
        kernels: &[&str],
        compiler: impl Fn(&Program<'_>) -> Result<Compiled>,
    ) -> Result<Compiled> {
        // Any other kernel is compiled whether or not something names it.
        let instances = kernels.iter().copied().filter(|name| name.contains('<'));
        let probes: Vec<_> = self
            .probed
            .iter()
            .filter(|name| !name.starts_with("_Z"))
            .map(|name| elements::probe(name))
            .collect();
        let instances: &Vec<_> = &instances.chain(probes.iter().map(String::as_str)).collect();
        let compile =
            |main, headers| compiler(&Program { main, headers, options: self.options, instances });
        match &self.form {
            Form::Files(main, headers) => compile(*main, headers),
            Form::Unchecked(code) => compile(("kernels.cu", &code.get()?), &[]),
            Form::Ptx(code) => code.get().map(Compiled::of_ptx),
            Form::Image(code) => {
                let image = code.get()?;
                check_image(&image).map(|()| Compiled::of_image(image))
            }
        }
    }
}

/// Refuses the wrong file, or one that was cut short: the driver is not told an image's length.
fn check_image(image: &[u8]) -> Result<()> {
    let number = |at: usize, width: usize| {
        let bytes = image.get(at..at + width)?;
        Some(bytes.iter().rev().fold(0_u128, |value, &byte| value << 8 | u128::from(byte)))
    };
    // An ELF header gives the offset, entry size and entry count of two tables.
    let table_end =
        |offset, size, count| Some(number(offset, 8)? + number(size, 2)? * number(count, 2)?);
    let needed = match image {
        [0x7f, b'E', b'L', b'F', ..] => {
            table_end(32, 54, 56).zip(table_end(40, 58, 60)).map(|(a, b)| a.max(b))
        }
        [0x50, 0xed, 0x55, 0xba, ..] => {
            number(6, 2).zip(number(8, 8)).map(|(header, rest)| header + rest)
        }
        _ => {
            let message = "the image is neither a cubin nor a fatbin; build one with `nvcc -cubin` or `nvcc -fatbin`, \
                           or pass PTX text as `ptx = ..`";
            return Err(Error::new(ErrorKind::Compile, message));
        }
    };
    match needed {
        Some(needed) if needed <= image.len() as u128 => Ok(()),
        _ => Err(Error::new(
            ErrorKind::Compile,
            format!("the image is cut short at {} bytes; build it again", image.len()),
        )),
    }
}
