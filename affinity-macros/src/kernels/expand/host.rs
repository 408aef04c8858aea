//! Generates the function through which the simulator runs a host body.

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;

use super::Shared;
use crate::kernels::declared::{Kernel, Param, Role, Variable, struct_on};
use crate::kernels::kind::Kind;
use crate::syntax::{cfgs, is_marked_unused, local, mention};

/// An `Option<fn(&mut HostArgs)>`, which for a launcher returns a value. In a generic kernel's, each type parameter is an alias in scope.
pub fn body(shared: &Shared<'_>, kernel: &Kernel) -> TokenStream {
    let Kernel { params, generics, body: Some(body), .. } = kernel else {
        return quote!(::core::option::Option::None);
    };
    let (krate, args) = (shared.krate, local("__affinity_args", Span::call_site()));
    let params = params.iter().map(|param| parameter(shared, param, &args));
    let variables = shared.variables.iter().map(|one| variable(shared, one, body.stream(), &args));
    // With bounds, the body is checked once, against them. Without, once for each instance.
    let (types, bounds) = (kernel.type_params(), kernel.bounds());
    let (declared, given, clause) = if generics.where_clause.is_some() || !bounds.is_empty() {
        let clause = quote!(where #(#types: #krate::Pod,)* #bounds);
        (quote!(<#(#types),*>), quote!(::<#(#types),*>), clause)
    } else {
        Default::default()
    };
    let output = kernel.output.iter();
    let function = match kernel.kind {
        Kind::Kernel => quote!(__affinity_host #given),
        Kind::Launcher => {
            quote!(|#args| #krate::__private::Returned::new(__affinity_host #given(#args)))
        }
    };
    quote! {{
        fn __affinity_host #declared(#args: &mut #krate::__private::HostArgs<'_>) #(-> #output)* #clause {
            #(#params)*
            #(#variables)*
            match () { () => #body }
        }
        ::core::option::Option::Some(#function)
    }}
}

fn slice(shared: &Shared<'_>, data: &syn::Type, write: bool, args: &Ident) -> TokenStream {
    let take =
        shared.checked(data, "KernelData", if write { "host_slice_mut" } else { "host_slice" });
    quote!(#take(#args))
}

fn parameter(shared: &Shared<'_>, param: &Param, args: &Ident) -> TokenStream {
    let Param { attrs, mutability, name, declared, data, .. } = param;
    let mut declared = quote!(#declared);
    let value = match param.role {
        Role::Scalar | Role::Length(_) => {
            let take = shared.checked(data, "KernelValue", "host_scalar");
            quote!(#take(#args))
        }
        Role::Struct => {
            let krate = shared.krate;
            declared = quote!(_);
            let data = struct_on(&param.declared, "'_", &quote!(0));
            quote!(#krate::__private::host_struct::<#data>(#args))
        }
        Role::Stream => {
            let convert = shared.checked(data, "StreamHandle", "from_handle");
            quote!(#convert(0))
        }
        Role::Buffer { write, optional: false } => slice(shared, data, write, args),
        Role::Buffer { write, optional: true } => {
            let slice = slice(shared, data, write, args);
            quote!(#args.is_some().then(|| #slice))
        }
    };
    // The kernel dictates the parameters, so a host body may ignore one.
    let cfgs = cfgs(attrs);
    let used = (!is_marked_unused(name)).then(|| quote!(#cfgs let _ = &#name;));
    quote!(#(#attrs)* let #mutability #name: #declared = #value; #used)
}

/// In a body that mentions it, a variable's name means a reference to its value.
fn variable(
    shared: &Shared<'_>,
    variable: &Variable,
    body: TokenStream,
    args: &Ident,
) -> TokenStream {
    let (cfgs, write) = (cfgs(&variable.attrs), !variable.facts.is_constant);
    let (slice, mutability) =
        (slice(shared, &variable.ty, write, args), write.then(|| quote!(mut)));
    let Some(name) = mention(body, &variable.name) else { return quote!(#cfgs let _ = #slice;) };
    quote! {
        // A `let` cannot shadow a `static`, but it can shadow a function that does.
        #cfgs #[allow(dead_code, non_snake_case, clippy::items_after_statements)] fn #name() {}
        #cfgs #[allow(unused_variables, non_snake_case)] let #name = &#mutability #slice[0];
    }
}
