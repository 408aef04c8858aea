//! Generates what stands for a `__constant__` or `__device__` variable.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;

use super::Shared;
use crate::kernels::declared::{Facts, Variable};
use crate::syntax::cfgs;

/// Its entry in the block's module.
pub fn entry(shared: &Shared<'_>, variable: &Variable) -> TokenStream {
    let Variable { attrs, name, symbol, ty, facts, .. } = variable;
    let Facts { is_constant, is_fixed, is_initialised } = facts;
    let (krate, cfgs, label) = (shared.krate, cfgs(attrs), name.unraw().to_string());
    let bytes = shared.checked(ty, "KernelData", "BYTES");
    quote! {
        #cfgs #krate::__private::Global {
            label: #label,
            name: #symbol,
            bytes: #bytes,
            is_constant: #is_constant,
            is_fixed: #is_fixed,
            is_initialised: #is_initialised,
        }
    }
}

/// The `static` that users write and read it through. They vouch for it with `unsafe extern`.
pub fn item(shared: &Shared<'_>, variable: &Variable) -> TokenStream {
    let Shared { krate, module, attrs: block, .. } = shared;
    let Variable { attrs, vis, keyword, name, ty, end, .. } = variable;
    let (label, semicolon) = (name.unraw().to_string(), quote_spanned!(*end=> ;));
    // It may be declared only for the host bodies, or to order the launches that write it.
    quote! {
        #block #(#attrs)*
        #[allow(non_upper_case_globals, dead_code)]
        #vis #keyword #name: #krate::Variable<#ty> =
            unsafe { #krate::Variable::new(&#module, #label) } #semicolon
    }
}
