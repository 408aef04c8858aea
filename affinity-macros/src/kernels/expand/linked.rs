//! Generates what is particular to a host launcher: its symbol, and the call through that.

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;
use syn::Expr;

use super::{Shared, host};
use crate::kernels::declared::{Kernel, Param, Role};
use crate::syntax::{cfgs, local};

/// The type of a pointer to the C function.
pub fn pointer_type(shared: &Shared<'_>, kernel: &Kernel) -> TokenStream {
    let params = kernel.params.iter().map(|Param { attrs, data, role, .. }| {
        let cfgs = cfgs(attrs);
        match role {
            Role::Buffer { write: true, .. } => quote!(#cfgs *mut #data),
            Role::Buffer { .. } => quote!(#cfgs *const #data),
            Role::Struct => {
                let raw = shared.raw_struct(data);
                quote!(#cfgs #raw)
            }
            _ => quote!(#cfgs #data),
        }
    });
    let output = kernel.output.iter();
    quote!(unsafe extern "C" fn(#(#params),*) #(-> #output)*)
}

/// An expression for the `&'static Launcher` of one instance.
pub fn record(shared: &Shared<'_>, kernel: &Kernel, symbol: &Expr) -> TokenStream {
    let (krate, host) = (shared.krate, host::body(shared, kernel));
    let streams = kernel.params.iter().filter(|param| matches!(param.role, Role::Stream));
    let streams = streams.map(|param| cfgs(&param.attrs));
    let takes_stream = quote!(!<[()]>::is_empty(&[#(#streams ()),*]));
    // Only its address is taken. A generic caller could not name the instance's own signature.
    let function = if shared.is_linked {
        quote! {{
            #[allow(clashing_extern_declarations)]
            unsafe extern "C" {
                #[link_name = #symbol]
                fn __affinity_symbol();
            }
            ::core::option::Option::Some(__affinity_symbol)
        }}
    } else {
        quote!(::core::option::Option::None)
    };
    let is_safe = kernel.safe;
    quote! {{
        static __AFFINITY_LAUNCHER: #krate::__private::Launcher =
            #krate::__private::Launcher::new(#symbol, #function, [#takes_stream, #is_safe], #host);
        &__AFFINITY_LAUNCHER
    }}
}

/// The call, which goes in an `unsafe` block. `args` has all the parameters but the stream.
pub fn call(shared: &Shared<'_>, kernel: &Kernel, [gpu, record, args]: [&Ident; 3]) -> TokenStream {
    let (krate, pointer, native) =
        (shared.krate, pointer_type(shared, kernel), local("__affinity_call", Span::call_site()));
    let values = kernel.params.iter().map(|Param { attrs, data, role, .. }| {
        let cfgs = cfgs(attrs);
        if let Role::Stream = role {
            let convert = shared.checked(data, "StreamHandle", "from_handle");
            quote!(#cfgs #convert(#native.stream()))
        } else {
            quote!(#cfgs #native.next_argument())
        }
    });
    let call = quote!(|#native| #native.function::<#pointer>()(#(#values),*));
    match &kernel.output {
        Some(status) if kernel.is_status => {
            let check = shared.checked(status, "Status", "call");
            quote!(#check(#gpu.idle(), #record, #args, #call))
        }
        _ => {
            quote!(#krate::__private::call_launcher(#gpu.idle(), #record, #args, ::core::option::Option::None, #call))
        }
    }
}
