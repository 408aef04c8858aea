//! The expressions with which a generated test takes a parameter, or a struct's field, from its `Trial`.

use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};
use syn::Type;
use syn::spanned::Spanned;

use crate::syntax::CratePath;

/// The `&Field` that tells which numbers a type is made of.
pub fn field(krate: &CratePath, ty: &Type) -> TokenStream {
    let private = quote!(#krate::__private);
    quote! {&{
        use #private::{OtherFields as _, OtherShape as _};
        #private::Field::value::<#ty>("", 0, #private::Shape::<#ty>::NUMBER, #private::Shape::<#ty>::FIELDS)
    }}
}

pub fn value(krate: &CratePath, trial: &Ident, name: &TokenStream, ty: &Type) -> TokenStream {
    let field = field(krate, ty);
    quote!(#trial.value::<#ty>(#name, #field))
}

pub fn buffer(
    krate: &CratePath,
    trial: &Ident,
    name: &TokenStream,
    (device, element): (&TokenStream, &Type),
    write: bool,
    optional: bool,
) -> TokenStream {
    let (field, method) = (field(krate, element), if write { quote!(write) } else { quote!(read) });
    let buffer = quote!(#trial.#method::<#device, #element>(#name, #field, #optional));
    if optional {
        return buffer;
    }
    quote!(match #buffer {
        ::core::option::Option::Some(__affinity_buffer) => __affinity_buffer,
        ::core::option::Option::None => ::core::unreachable!(),
    })
}

/// A struct with buffers.
pub fn of_struct(krate: &CratePath, trial: &Ident, name: &TokenStream, ty: &Type) -> TokenStream {
    let krate = krate.at(ty.span());
    quote_spanned!(ty.span()=> <#ty as #krate::__private::Drawn>::drawn(#trial, #name))
}
