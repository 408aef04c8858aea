//! Generates the test of a `safe fn`.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;

use super::launcher::Launcher;
use super::{Shared, nvrtc};
use crate::drawn;
use crate::kernels::declared::{Instance, Kernel, Param, Role, Variable, struct_on};
use crate::kernels::literal::shown;
use crate::syntax::{cfgs, is_cfg_or_lint, local, relaxed};

/// What all the tests of a block have in common.
pub struct Tests {
    needs_nvrtc: bool,
    is_ignored: bool,
}

impl Tests {
    pub fn new(needs_nvrtc: bool) -> Self {
        Self { needs_nvrtc, is_ignored: needs_nvrtc && !nvrtc::is_installed() }
    }

    pub fn of(&self, shared: &Shared<'_>, kernel: &Kernel) -> TokenStream {
        let Shared { krate, module, attrs: block, .. } = shared;
        let (launcher, trial) =
            (Launcher::new(shared, kernel), local("__affinity_trial", Span::call_site()));
        let params = kernel.params.iter().map(|param| parameter(shared, &launcher, param, &trial));
        let lengths = kernel.params.iter().filter_map(|param| length(param, &trial));
        let variables = shared.variables.iter().map(|Variable { attrs, name, ty, .. }| {
            let (cfgs, label, field) =
                (cfgs(attrs), name.unraw().to_string(), drawn::field(krate, ty));
            quote!(#cfgs #trial.variable::<#ty>(#label, #field);)
        });
        let (prepared, grid, args) = launcher.preparation(&quote!(#trial.holds();));
        let body = quote! {
            #(#params)* #(#lengths)* #(#variables)*
            #trial.start()?;
            #prepared
            #trial.launch(&#grid, &#args);
            ::core::result::Result::Ok(())
        };

        let (table, [races, barriers, unwritten, _]) = (launcher.table(), kernel.unchecked);
        let (label, names) = (kernel.name.unraw(), kernel.type_params());
        let instances = kernel.instances.iter().map(|Instance { types, symbol }| {
            let title = match &types[..] {
                [] => label.to_string(),
                _ => format!("{label}::<{}>", shown(&quote!(#(#types),*))),
            };
            quote! {{
                #(type #names = #types;)*
                #krate::__private::test_safe_fn(#title, (&#module, #symbol, const { #table }), [#races, #barriers, #unwritten], |#trial| { #body });
            }}
        });

        let name = format_ident!("{label}_is_safe", span = Span::call_site());
        let lints = kernel.attrs.iter().filter(|attr| is_cfg_or_lint(attr));
        let lints = lints.filter(|attr| !attr.path().is_ident("cfg_attr")).map(relaxed);
        let ignore = self.is_ignored.then(|| quote!(#[ignore = "needs NVRTC"]));
        // Naming them has Cargo build the test again when they change.
        let watched = nvrtc::VARIABLES.iter().filter(|_| self.needs_nvrtc);
        quote! {
            #[cfg(test)]
            #block #(#lints)*
            #[::core::prelude::v1::test]
            #ignore
            // A conversion that one instance needs may do nothing in another.
            #[allow(dead_code, non_snake_case, clippy::useless_conversion, clippy::unnecessary_cast)]
            fn #name() {
                #(let _ = ::core::option_env!(#watched);)*
                #(#instances)*
            }
        }
    }
}

/// The statement that takes an argument from the trial.
fn parameter(
    shared: &Shared<'_>,
    launcher: &Launcher<'_>,
    param: &Param,
    trial: &Ident,
) -> TokenStream {
    let Param { attrs, name, data, .. } = param;
    let (krate, label) = (shared.krate, name.unraw().to_string());
    let label = quote!(#label);
    let value = match param.role {
        Role::Length(_) | Role::Stream => return TokenStream::new(),
        Role::Scalar => drawn::value(krate, trial, &label, data),
        Role::Struct => {
            drawn::of_struct(krate, trial, &label, &struct_on(&param.declared, "'_", &quote!(0)))
        }
        Role::Buffer { write, optional } => {
            drawn::buffer(krate, trial, &label, (&quote!(0), data), write, optional)
        }
    };
    let (attrs, name) = (attrs.iter().map(relaxed), launcher.variable(name));
    quote!(#(#attrs)* let #name = #value;)
}

/// The statement that tells the trial of a `#[len]`.
fn length(param: &Param, trial: &Ident) -> Option<TokenStream> {
    let Role::Length(buffers) = &param.role else { return None };
    let (cfgs, label) = (cfgs(&param.attrs), param.name.unraw().to_string());
    let buffers = buffers.iter().map(|buffer| buffer.unraw().to_string());
    Some(quote!(#cfgs #trial.length(#label, &[#(#buffers),*]);))
}
