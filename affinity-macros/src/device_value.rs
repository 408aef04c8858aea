//! `#[derive(DeviceValue)]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Fields, GenericParam, Generics, Ident, Result, parse_quote};

use crate::syntax::{CratePath, mention, replace};

pub fn derive(input: TokenStream) -> TokenStream {
    syn::parse2(input).and_then(|input| generate(&input)).unwrap_or_else(Error::into_compile_error)
}

/// The parameter that is the struct's device: its only constant, or the one called `N`.
fn device_parameter(generics: &Generics) -> Result<Option<&Ident>> {
    if let Some(lifetime) = generics.lifetimes().next() {
        let message = "a `DeviceValue` owns what it holds, so it cannot have a lifetime; hold a `DeviceVec` in place of a view";
        return Err(Error::new_spanned(lifetime, message));
    }
    let constants: Vec<_> = generics.const_params().map(|constant| &constant.ident).collect();
    match (constants.iter().find(|name| **name == "N"), &constants[..]) {
        (Some(name), _) | (None, [name]) => Ok(Some(name)),
        (None, []) => Ok(None),
        (None, _) => Err(Error::new_spanned(generics, "call the parameter that is the device `N`")),
    }
}

fn generate(input: &DeriveInput) -> Result<TokenStream> {
    let mut root = CratePath::default();
    for attribute in
        input.attrs.iter().filter(|attribute| attribute.path().is_ident("device_value"))
    {
        attribute.parse_args_with(|input: syn::parse::ParseStream| root.parse(input))?;
    }
    let mut generics = input.generics.clone();
    generics.type_params_mut().for_each(|parameter| parameter.bounds.push(parse_quote!('static)));
    match (device_parameter(&input.generics)?, &input.data) {
        (None, _) => Ok(without_device(&root, &input.ident, &generics)),
        (Some(device), Data::Struct(data)) => {
            Ok(with_device(&root, &input.ident, generics, device, &data.fields))
        }
        (Some(_), _) => Err(Error::new_spanned(
            &input.ident,
            "only a struct can derive `DeviceValue` with a device; use a struct whose fields are `Option`s",
        )),
    }
}

fn without_device(root: &CratePath, name: &Ident, generics: &Generics) -> TokenStream {
    let (parameters, arguments, bounds) = generics.split_for_impl();
    quote! {
        #[automatically_derived]
        impl #parameters #root::__private::Plain for #name #arguments #bounds {}

        #[automatically_derived]
        impl #parameters #root::DeviceValue for #name #arguments #bounds {
            type Owned<const __N: usize> = Self;
            type Ref<'a, const __N: usize> = &'a Self;

            fn into_any<const __N: usize>(value: Self) -> Self {
                value
            }

            fn on<'a, const __N: usize>(&'a self, _: &#root::Device<__N>) -> #root::Result<&'a Self> {
                #root::Result::Ok(self)
            }
        }
    }
}

fn with_device(
    root: &CratePath,
    name: &Ident,
    mut generics: Generics,
    device: &Ident,
    fields: &Fields,
) -> TokenStream {
    let arguments = generics.split_for_impl().1.into_token_stream();
    let on = quote!(#name #arguments);
    let any = replace(on.clone(), &|word| (word == device).then(|| quote!({ #root::ANY })));
    let is_other = |parameter: &GenericParam| !matches!(parameter, GenericParam::Const(it) if it.ident == *device);
    generics.params = generics.params.into_iter().filter(is_other).collect();
    let (parameters, _, bounds) = generics.split_for_impl();

    let members: Vec<_> = fields.members().collect();
    let checks = fields.iter().zip(&members).map(|(field, member)| {
        let (span, root) = (field.ty.span(), root.at(field.ty.span()));
        let (this, slot) = (quote!(self), quote!(slot));
        let typed = quote!(|on: &#on| &raw const on.#member);
        if mention(field.ty.to_token_stream(), device).is_some() {
            // Tokens with the field's own span make the error point there.
            let device = Ident::new(&device.to_string(), device.span().located_at(span));
            quote_spanned! {span=>
                let (__affinity_field, __affinity_typed) = (&#this.#member, (#typed) as fn(&#on) -> *const _);
                #root::__private::DeviceField::<#device, _>::check_field(__affinity_field, __affinity_typed, #slot)?;
            }
        } else {
            quote_spanned!(span=> #root::__private::plain_field(&raw const #this.#member, #typed);)
        }
    });
    // `check` compiles only if each field has one place and one layout for `ANY` and for the device.
    quote! {
        #[automatically_derived]
        #[diagnostic::do_not_recommend]
        unsafe impl #parameters #root::__private::Tagged for #any #bounds {
            type On<const #device: usize> = #on;

            fn check<const #device: usize>(&self, slot: #root::__private::Inspection<'_>) -> #root::Result<()> {
                const {
                    ::core::assert!(
                        ::core::mem::size_of::<Self>() == ::core::mem::size_of::<#on>()
                            && ::core::mem::align_of::<Self>() == ::core::mem::align_of::<#on>()
                            #(&& ::core::mem::offset_of!(Self, #members) == ::core::mem::offset_of!(#on, #members))*,
                        "this struct is laid out differently for each device; add `#[repr(C)]`",
                    );
                }
                let _ = slot;
                #(#checks)*
                #root::Result::Ok(())
            }
        }

        #[automatically_derived]
        impl #parameters #root::DeviceValue for #any #bounds {
            type Owned<const #device: usize> = #on;
            type Ref<'a, const #device: usize> = &'a #on;

            fn into_any<const #device: usize>(value: #on) -> Self {
                #root::__private::erase::<Self, #device>(value)
            }

            fn on<'a, const #device: usize>(&'a self, gpu: &#root::Device<#device>) -> #root::Result<&'a #on> {
                #root::__private::retag(::core::slice::from_ref(self), gpu).map(|one| &one[0])
            }

            fn inspect(&self, slot: #root::__private::Inspection<'_>) -> #root::Result<()> {
                #root::__private::Tagged::check::<{ #root::ANY }>(self, slot)
            }
        }
    }
}
