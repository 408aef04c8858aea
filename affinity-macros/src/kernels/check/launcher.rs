//! Compares what only a host launcher has: its stream, and what it returns.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::Error;

use super::types::{self, Finding};
use super::verdict::{self, Wording, plain};
use crate::kernels::declared::{Kernel, Param, Role, Waived};
use crate::syntax::{CratePath, replace};
use affinity_cuda::{Form, Parameter, Scalar, Unit};

/// What is wrong with a parameter, if it is a stream on either side.
pub fn stream(unit: &Unit, declared: &Param, theirs: &Parameter) -> Option<Finding> {
    let name = &declared.name;
    let fits = matches!(
        theirs.ty.form,
        Form::Unknown | Form::Pointer(_) | Form::Number(Scalar::Integer { bytes: 8, .. }, 1)
    );
    match declared.role {
        Role::Stream if fits => Some(Finding::Nothing),
        Role::Stream => Some(Finding::Wrong(format!(
            "which cannot hold a stream, but `{name}` is marked `#[stream]`; move the mark to the stream"
        ))),
        _ if unit.is_stream(theirs) && !declared.waived.ty => Some(Finding::Wrong(format!(
            "a stream, but `{name}` is not marked as one; write `#[stream] {name}: usize`, and callers pass none"
        ))),
        _ => None,
    }
}

/// The statements that report a wrong return type of one instance.
pub fn output(
    unit: &Unit,
    krate: &CratePath,
    kernel: &Kernel,
    (index, name): (usize, &str),
    theirs: &Parameter,
) -> TokenStream {
    let returns = format!("launcher `{name}` returns {}", unit.quote(theirs));
    let error = |error: Error| {
        let error = error.into_compile_error();
        quote!(#error;)
    };
    match (&kernel.output, &theirs.ty.form) {
        (None, Form::Number(..)) => error(Error::new(
            kernel.close_paren,
            format!(
                "{returns}, but is declared to return nothing; add `-> {}`, and `#[status]` if only zero is success",
                types::rust_parameter(theirs)
            ),
        )),
        (Some(ty), Form::Void) => {
            error(Error::new_spanned(ty, format!("{returns}; remove this return type")))
        }
        (Some(ty), Form::Number(..)) => {
            let waived = Waived { sign: kernel.is_status, ..Waived::default() };
            let Some(rule) = types::rule(&theirs.ty, waived, false, false) else {
                return TokenStream::new();
            };
            let ty = replace(ty.to_token_stream(), &|word| {
                Some(kernel.type_argument(index, word)?.to_token_stream())
            });
            let wording = Wording {
                message: format!("{}, but is declared to return `{{Self}}`", plain(&returns)),
                label: plain(&rule.advice),
                notes: vec!["a value of another type would be read from the wrong register, or only in part".into()],
            };
            verdict::fits(krate, &ty, &[rule])
                .map(|fits| verdict::bound(&ty, &fits, &wording))
                .unwrap_or_default()
        }
        _ => TokenStream::new(),
    }
}
