//! `#[derive(KernelStruct)]`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{
    Attribute, Data, DeriveInput, Error, GenericArgument, Ident, Member, PathArguments, Result,
    Type,
};

use crate::drawn;
use crate::syntax::{CratePath, Faults, any_token, bare_type, has_lifetime, is_word, optional};

struct Field<'a> {
    member: Member,
    written: &'a syn::Field,
    role: Role<'a>,
}

enum Role<'a> {
    Value,
    /// A struct that holds buffers too.
    Struct,
    Buffer {
        element: &'a Type,
        write: bool,
        optional: bool,
    },
}

pub fn derive(item: TokenStream) -> TokenStream {
    syn::parse2(item).and_then(|input| expand(&input)).unwrap_or_else(Error::into_compile_error)
}

fn expand(input: &DeriveInput) -> Result<TokenStream> {
    let Data::Struct(data) = &input.data else {
        return Err(Error::new(
            input.ident.span(),
            "only a struct can derive `KernelStruct`; pass an enum as its integer",
        ));
    };
    let (mut faults, mut krate) = (Faults::default(), CratePath::default());
    for attr in input.attrs.iter().filter(|attr| attr.path().is_ident("kernel_struct")) {
        faults.take(attr.parse_args_with(|input: syn::parse::ParseStream| krate.parse(input)));
    }
    let reprs: Vec<_> = input.attrs.iter().filter(|attr| attr.path().is_ident("repr")).collect();
    let has = |word: &str| {
        reprs.iter().any(|attr| any_token(attr.to_token_stream(), &|token| is_word(token, word)))
    };
    if !has("C") && !has("transparent") {
        faults.at(
            &input.ident,
            "add `#[repr(C)]`, or Rust may put the fields in another order than CUDA does",
        );
    }
    let each = data.fields.members().zip(&data.fields);
    let fields: Vec<_> = each
        .filter_map(|(member, written)| {
            Some(Field { member, written, role: faults.take(role(&written.ty))? })
        })
        .collect();
    let has_buffers = fields.iter().any(|field| !matches!(field.role, Role::Value));
    let device = input.generics.const_params().find(|param| param.ident == "N");
    if has_buffers && (device.is_none() || input.generics.lifetimes().count() != 1) {
        faults.at(&input.ident, format!("a struct with buffers has one lifetime and the device `N`, as in `{}<'a, const N: usize>`", input.ident));
    }
    faults.finish(Ok(()))?;
    Ok(if has_buffers {
        with_buffers(input, &krate, &fields, &reprs)
    } else {
        description(input, &krate, &fields, &quote!(Self))
    })
}

fn role(ty: &Type) -> Result<Role<'_>> {
    const BUFFERS: &str = "write `&'a DeviceSlice<N, T>` for a buffer that is read, and `&'a mut DeviceSlice<N, T>` for one that is written";
    let inner = optional(ty);
    match bare_type(inner.unwrap_or(ty)) {
        Type::Reference(reference) => {
            let element =
                element(&reference.elem).ok_or_else(|| Error::new_spanned(ty, BUFFERS))?;
            Ok(Role::Buffer {
                element,
                write: reference.mutability.is_some(),
                optional: inner.is_some(),
            })
        }
        Type::Ptr(_) => Err(Error::new_spanned(
            ty,
            format!("a raw pointer does not say which device it is on; {BUFFERS}"),
        )),
        _ if has_lifetime(ty) => Ok(Role::Struct),
        _ => Ok(Role::Value),
    }
}

/// The `T` of `DeviceSlice<N, T>`.
fn element(ty: &Type) -> Option<&Type> {
    let Type::Path(path) = bare_type(ty) else { return None };
    let last = path.path.segments.last().filter(|last| last.ident == "DeviceSlice")?;
    let PathArguments::AngleBracketed(given) = &last.arguments else { return None };
    let Some(GenericArgument::Type(element)) = given.args.iter().nth(1) else { return None };
    Some(element)
}

/// The table of fields, which lie as they do in `layout`.
fn description(
    input: &DeriveInput,
    krate: &CratePath,
    fields: &[Field<'_>],
    layout: &TokenStream,
) -> TokenStream {
    let (private, name) = (quote!(#krate::__private), &input.ident);
    let each = fields.iter().map(|Field { member, written, role }| {
        let label = match member {
            Member::Named(name) => name.unraw().to_string(),
            Member::Unnamed(_) => String::new(),
        };
        let (ty, place) = (&written.ty, quote!(#label, ::core::mem::offset_of!(#layout, #member)));
        match role {
            Role::Value => quote!(#private::Field::value::<#ty>(#place, #private::Shape::<#ty>::NUMBER, #private::Shape::<#ty>::FIELDS)),
            Role::Struct => quote!(#private::Field::value::<<#ty as #private::HoldsBuffers<'_, N>>::Raw>(#place, #private::Number::Other, <#ty as #private::Fields>::FIELDS)),
            Role::Buffer { element, write, .. } => quote!(#private::Field::buffer::<#element>(#place, #private::Shape::<#element>::NUMBER, #write)),
        }
    });
    let (generics, arguments, clause) = input.generics.split_for_impl();
    quote! {
        #[automatically_derived]
        impl #generics #private::Fields for #name #arguments #clause {
            const FIELDS: &'static [#private::Field] = {
                use #private::{OtherFields as _, OtherShape as _};
                &[#(#each),*]
            };
        }
    }
}

/// The parameters of the generated `pack` and `host`.
fn locals() -> [Ident; 3] {
    ["at", "packed", "args"].map(|name| Ident::new(name, Span::mixed_site()))
}

/// A field's type in the C struct and in a host body, the statement that packs it, and its value in a host body.
fn parts(
    krate: &CratePath,
    Field { member, written, role }: &Field<'_>,
    lifetime: Option<&syn::Lifetime>,
    layout: &TokenStream,
) -> (TokenStream, TokenStream, TokenStream, TokenStream) {
    let [at, packed, args] = locals();
    let (ty, span) = (&written.ty, written.ty.span());
    let private = {
        let krate = krate.at(span);
        quote_spanned!(span=> #krate::__private)
    };
    let offset = quote!(#at + ::core::mem::offset_of!(#layout, #member));
    let put = |arg: TokenStream| quote!(#packed.put(#offset, #arg););
    match role {
        Role::Value => {
            let value = quote_spanned!(span=> <#ty as #private::KernelValue>);
            (
                quote!(#ty),
                quote!(#ty),
                put(quote!(#value::scalar_arg(&self.#member))),
                quote!(#value::host_scalar(#args)),
            )
        }
        Role::Struct => {
            let inner = quote_spanned!(span=> <#ty as #private::HoldsBuffers<#lifetime, N>>);
            (
                quote!(#inner::Raw),
                quote!(#inner::Host),
                quote!(#inner::pack(&mut self.#member, #offset, #packed);),
                quote!(#inner::host(#args)),
            )
        }
        Role::Buffer { element, write, optional } => {
            let data = quote_spanned!(span=> <#element as #private::KernelData>);
            let (mutability, arg, view, slice) = if *write {
                (
                    quote!(mut),
                    quote!(#data::write_arg),
                    quote!(as_deref_mut),
                    quote!(#data::host_slice_mut(#args)),
                )
            } else {
                (
                    quote!(),
                    quote!(#data::read_arg),
                    quote!(as_deref),
                    quote!(#data::host_slice(#args)),
                )
            };
            let (address, elements) =
                (quote!(::core::primitive::u64), quote!(&#lifetime #mutability [#element]));
            if *optional {
                let arg = quote!(#private::Arg::<N>::optional(self.#member.#view().map(#arg)));
                (
                    address,
                    quote!(::core::option::Option<#elements>),
                    put(arg),
                    quote!(#args.is_some().then(|| #slice)),
                )
            } else {
                (address, elements, put(quote!(#arg(self.#member))), slice)
            }
        }
    }
}

/// How a generated test makes one up. A struct in it may come from a crate that is not being tested.
fn for_tests(input: &DeriveInput, krate: &CratePath, fields: &[Field<'_>]) -> TokenStream {
    let [trial, name] =
        ["__affinity_trial", "__affinity_name"].map(|name| Ident::new(name, Span::mixed_site()));
    let (private, mut generics) = (quote!(#krate::__private), input.generics.clone());
    let lifetime = input.generics.lifetimes().next().map(|param| &param.lifetime);
    let mut takes = Vec::new();
    for Field { member, written: syn::Field { ty, .. }, role } in fields {
        let label = match member {
            Member::Named(field) => format!(".{}", field.unraw()),
            Member::Unnamed(field) => format!(".{}", field.index),
        };
        let label = quote!(&[#name, #label].concat());
        let value = match *role {
            Role::Value => drawn::value(krate, &trial, &label, ty),
            Role::Struct => {
                generics
                    .make_where_clause()
                    .predicates
                    .push(syn::parse_quote!(#ty: #private::Drawn<#lifetime>));
                drawn::of_struct(krate, &trial, &label, ty)
            }
            Role::Buffer { element, write, optional } => {
                drawn::buffer(krate, &trial, &label, (&quote!(N), element), write, optional)
            }
        };
        takes.push(quote!(#member: #value));
    }
    let (own, (generics, arguments, clause)) = (&input.ident, generics.split_for_impl());
    quote! {
        #[cfg(test)]
        #[automatically_derived]
        impl #generics #private::Drawn<#lifetime> for #own #arguments #clause {
            fn drawn(#trial: &mut #private::Trial<#lifetime>, #name: &::core::primitive::str) -> Self {
                Self { #(#takes),* }
            }
        }
    }
}

fn with_buffers(
    input: &DeriveInput,
    krate: &CratePath,
    fields: &[Field<'_>],
    reprs: &[&Attribute],
) -> TokenStream {
    let (private, DeriveInput { vis, ident: name, .. }) = (quote!(#krate::__private), input);
    let mut input = input.clone();
    let plain: Vec<_> = input.generics.type_params().map(|param| param.ident.clone()).collect();
    input.generics.make_where_clause().predicates.extend(
        plain.iter().map(|ty| -> syn::WherePredicate { syn::parse_quote!(#ty: #krate::Pod) }),
    );
    let (generics, arguments, clause) = input.generics.split_for_impl();
    let lifetime = &input.generics.lifetimes().next().map(|param| &param.lifetime);
    let [at, packed, args] = locals();
    let layout = quote!(__AffinityRaw #arguments);
    let (mut raw, mut host, mut packs, mut takes) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for field in fields {
        let (raw_type, host_type, pack, take) = parts(krate, field, *lifetime, &layout);
        let Field { member, written, .. } = field;
        let (vis, label) = (&written.vis, written.ident.as_ref().map(|name| quote!(#name:)));
        raw.push(quote!(#label #raw_type));
        host.push(quote!(#vis #label #host_type));
        packs.push(pack);
        takes.push(quote!(#member: #take));
    }
    let marker = quote!(::core::marker::PhantomData<#name #arguments>);
    let (raw, host, last) = match fields[0].member {
        Member::Named(_) => (
            quote!(#clause { #(#raw,)* __marker: #marker }),
            quote!(#clause { #(#host,)* __marker: #marker }),
            quote!(__marker),
        ),
        Member::Unnamed(_) => (
            quote!((#(#raw,)* #marker) #clause;),
            quote!((#(#host,)* #marker) #clause;),
            syn::Index::from(fields.len()).into_token_stream(),
        ),
    };
    let description = description(&input, krate, fields, &layout);
    let for_tests = for_tests(&input, krate, fields);
    quote! {
        #[allow(dead_code, missing_docs, missing_debug_implementations, clippy::used_underscore_binding)]
        const _: () = {
            #(#reprs)*
            #vis struct __AffinityRaw #generics #raw
            #vis struct __AffinityHost #generics #host
            #description
            #for_tests

            #[automatically_derived]
            unsafe impl #generics #private::HoldsBuffers<#lifetime, N> for #name #arguments #clause {
                type Raw = #layout;
                type Host = __AffinityHost #arguments;

                #[inline]
                fn pack<'__packed>(&'__packed mut self, #at: ::core::primitive::usize, #packed: &mut #private::Packed<'__packed, N>) {
                    #(#packs)*
                }

                fn host(#args: &mut #private::HostArgs<#lifetime>) -> Self::Host {
                    __AffinityHost { #(#takes,)* #last: ::core::marker::PhantomData }
                }
            }
        };
    }
}
