//! Where a block's code comes from, and what is made of it before a device loads it.

use std::sync::Arc;

use once_cell::sync::OnceCell;

use crate::driver::{Compiled, Program};
use crate::{Error, ErrorKind, Result};

/// Evaluates the expression in a block's attribute.
type Expression = fn() -> Result<Arc<[u8]>, Box<dyn std::error::Error>>;

/// A file's name and its text.
type File = (&'static str, &'static str);

/// Where a block's code comes from.
pub struct Source {
    form: Form,
    /// NVRTC's.
    options: &'static [&'static str],
    value: OnceCell<Arc<[u8]>>,
}

enum Form {
    Files(File, &'static [File]),
    Cuda(Expression),
    Ptx(Expression),
    Image(Expression),
}

impl Source {
    const fn new(form: Form, options: &'static [&'static str]) -> Self {
        Self { form, options, value: OnceCell::new() }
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
    pub const fn unchecked(code: Expression, options: &'static [&'static str]) -> Self {
        Self::new(Form::Cuda(code), options)
    }

    /// PTX, for the driver.
    pub const fn ptx(code: Expression) -> Self {
        Self::new(Form::Ptx(code), &[])
    }

    /// A cubin or a fatbin.
    pub const fn image(code: Expression) -> Self {
        Self::new(Form::Image(code), &[])
    }

    /// The value of a `cuda` or `ptx` expression.
    pub fn text(text: &str) -> Arc<[u8]> {
        text.trim_start_matches('\u{feff}').as_bytes().into()
    }

    /// The value of an `image` expression.
    pub fn bytes(bytes: &(impl AsRef<[u8]> + ?Sized)) -> Arc<[u8]> {
        bytes.as_ref().into()
    }

    #[cfg(feature = "sim")]
    pub(super) fn is_image(&self) -> bool {
        matches!(self.form, Form::Image(_))
    }

    fn evaluate(&self, expression: Expression) -> Result<&Arc<[u8]>> {
        self.value.get_or_try_init(expression).map_err(|why| {
            Error::new(ErrorKind::Compile, format!("the expression for its code failed: {why}"))
        })
    }

    /// The code, with these template instances in it if it is compiled here.
    pub(super) fn build(
        &self,
        compiler: impl Fn(&Program<'_>) -> Result<Compiled>,
        instances: &[&str],
    ) -> Result<Compiled> {
        let compile = |main, headers, like_nvcc| {
            compiler(&Program { main, headers, options: self.options, instances, like_nvcc })
        };
        let prebuilt = |image: &Arc<[u8]>, ptx: String| Compiled {
            image: image.clone(),
            ptx,
            instances: Vec::new(),
        };
        match self.form {
            Form::Files(main, headers) => compile(main, headers, true),
            Form::Cuda(code) => {
                compile(("kernels.cu", &String::from_utf8_lossy(self.evaluate(code)?)), &[], true)
            }
            Form::Ptx(code) => {
                self.evaluate(code).map(|ptx| prebuilt(ptx, String::from_utf8_lossy(ptx).into()))
            }
            Form::Image(code) => {
                let image = self.evaluate(code)?;
                check_image(image).map(|()| prebuilt(image, String::new()))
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
