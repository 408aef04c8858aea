//! Generates the function that launches one kernel, or calls one host launcher.

use proc_macro2::{Delimiter, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;

use super::{Shared, host, instances, linked, requires};
use crate::kernels::declared::{Kernel, Param, Role, struct_on};
use crate::kernels::kind::Kind;
use crate::syntax::{
    CratePath, any_token, cfgs, group, is_marked_unused, is_punct, local, mention, namesake,
    relaxed,
};

/// The most parameters that `clippy::too_many_arguments` accepts by default.
const CLIPPY_MAX_PARAMS: usize = 7;

pub struct Launcher<'a> {
    shared: &'a Shared<'a>,
    krate: &'a CratePath,
    kernel: &'a Kernel,
    /// The generic parameters for the device's slot and the token's state.
    slot: Ident,
    state: Ident,
    gpu: Ident,
    grid: Ident,
}

impl<'a> Launcher<'a> {
    pub fn new(shared: &'a Shared<'a>, kernel: &'a Kernel) -> Self {
        Self {
            shared,
            krate: shared.krate,
            kernel,
            slot: generic(kernel, "N", "__AFFINITY_N"),
            state: generic(kernel, "S", "__AffinityS"),
            gpu: parameter(shared, kernel, "gpu"),
            grid: parameter(shared, kernel, "grid"),
        }
    }

    pub fn generate(&self) -> TokenStream {
        let Self { shared, krate, kernel, slot, state, gpu, grid } = self;
        let Kernel { attrs, vis, safe, fn_token, name, end, .. } = kernel;
        let mut inputs = vec![quote!(#gpu: &#krate::Device<#slot, #state>)];
        inputs.extend(
            (kernel.grid.is_none() && kernel.kind == Kind::Kernel)
                .then(|| quote!(#grid: #krate::Grid)),
        );
        inputs.extend(kernel.params.iter().filter_map(|param| self.input(param)));
        let many = (inputs.len() > CLIPPY_MAX_PARAMS)
            .then(|| quote!(#[allow(clippy::too_many_arguments)]));
        // Without a bound, clippy does not know that a scalar is `Copy`.
        let by_value =
            kernel.takes_any_type.then(|| quote!(#[allow(clippy::needless_pass_by_value)]));
        let docs = self.docs();
        let active = bound(krate, name.span(), &quote_spanned!(name.span()=> Active));
        let (types, clause) = instances::generics(krate, kernel);
        let (instances, raw) =
            (instances::items(shared, kernel, |symbol| self.record(symbol)), self.raw());

        let max_blocks = self.max_blocks();

        // An item that starts and ends with the user's spans counts as theirs, so it is reported
        // when it is unused or undocumented.
        let unsafety = (!safe).then(|| quote_spanned!(fn_token.span=> unsafe));
        let output = match &kernel.output {
            Some(output) if !kernel.is_status => quote_spanned!(name.span()=> <#output>),
            _ => quote_spanned!(name.span()=> <()>),
        };
        let (body, shared) = (group(Delimiter::Brace, *end, self.body()), &shared.attrs);
        // It may be declared only to be launched by hand.
        let by_hand = kernel.raw.is_some().then(|| quote!(#[allow(dead_code)]));
        quote! {
            #shared #(#attrs)* #docs #many #by_value #by_hand
            #vis #unsafety #fn_token #name<#types const #slot: ::core::primitive::usize, #state: #active>(
                #(#inputs),*
            ) -> #krate::Result #output #clause
            #body

            #instances
            #raw
            #max_blocks
        }
    }

    /// The function that `#[max_blocks(..)]` asks for.
    fn max_blocks(&self) -> Option<TokenStream> {
        let Self { shared, krate, kernel, slot, state, gpu, grid } = self;
        let Kernel { attrs, vis, fn_token, end, .. } = kernel;
        let name = kernel.max_blocks.as_ref()?;
        let doc = format!(
            "How many blocks of {} the GPU holds at once, with the threads, the shared memory and the clusters of `grid`. \
             A cooperative launch can have no more.\n\n# Errors\n\nIf the kernel cannot be loaded, or cannot have such blocks.",
            kernel.title()
        );
        let (types, clause) = instances::generics(krate, kernel);
        let (record, shared, cfgs) = (self.own_record(), &shared.attrs, cfgs(attrs));
        // The user vouches for the code with `unsafe extern`.
        let body = quote! {
            let __affinity_kernel = #record;
            unsafe { #krate::__private::max_blocks(#gpu.idle(), __affinity_kernel, &#grid) }
        };
        let body = group(Delimiter::Brace, *end, body);
        Some(quote! {
            #shared #cfgs #[doc = #doc]
            #vis #fn_token #name<#types const #slot: ::core::primitive::usize, #state: #krate::Active>(
                #gpu: &#krate::Device<#slot, #state>,
                #grid: #krate::Grid,
            ) -> #krate::Result<::core::primitive::usize> #clause
            #body
        })
    }

    /// The function that `#[raw(..)]` asks for.
    fn raw(&self) -> Option<TokenStream> {
        let Self { shared, krate, kernel, slot, .. } = self;
        let Kernel { attrs, vis, fn_token, end, .. } = kernel;
        let (name, raw) = (kernel.raw.as_ref()?, parameter(shared, kernel, "raw"));
        let title = kernel.title();
        let (doc, output, find) = match kernel.kind {
            Kind::Kernel => (
                format!(
                    "The `CUfunction` of {title} on the device of `raw`, to launch on its stream before `with_raw` \
                     returns.\n\n# Errors\n\nIf the kernel cannot be loaded, or differs from its declaration."
                ),
                quote!(#krate::cudarc::driver::sys::CUfunction),
                quote!(#krate::__private::raw_function(#raw, __affinity_kernel)),
            ),
            Kind::Launcher => (
                format!(
                    "The C function of {title}, to call with the stream of `raw` before `with_raw` returns.\n\n\
                     # Errors\n\nIf it is not linked."
                ),
                linked::pointer_type(shared, kernel),
                quote!({ let _ = #raw; __affinity_kernel.function() }),
            ),
        };
        let safety =
            "\n# Safety\n\nNothing else may use the block's variables until `with_raw` returns.";
        let has_variables = !shared.variables.is_empty();
        let safety = has_variables.then(|| quote!(#[doc = #safety]));
        let unsafety = has_variables.then(|| quote_spanned!(fn_token.span=> unsafe));
        let (types, clause) = instances::generics(krate, kernel);
        let (record, shared, cfgs) = (self.own_record(), &shared.attrs, cfgs(attrs));
        // The user vouches for the code with `unsafe extern`, and the caller for the variables.
        let body = quote! {
            let __affinity_kernel = #record;
            unsafe { #find }
        };
        let body = group(Delimiter::Brace, *end, body);
        Some(quote! {
            #shared #cfgs #[doc = #doc] #safety
            #vis #unsafety #fn_token #name<#types const #slot: ::core::primitive::usize>(
                #raw: &#krate::Raw<'_, #slot>,
            ) -> #krate::Result<#output> #clause
            #body
        })
    }

    /// An expression for the `&'static Kernel` of one instance.
    fn record(&self, symbol: &syn::Expr) -> TokenStream {
        // Where callers' types have no bounds, each instance's are checked here.
        let checks =
            self.kernel.params.iter().filter(|param| self.is_unbounded(param)).map(|param| {
                let (cfgs, data) = (cfgs(&param.attrs), &param.data);
                let arg = if param.is_buffer() {
                    self.shared.checked(data, "KernelData", "read_arg")
                } else {
                    self.shared.checked(data, "KernelValue", "scalar_arg")
                };
                quote!(#cfgs let _ = #arg::<0>;)
            });
        let record = match self.kernel.kind {
            Kind::Kernel => self.kernel_record(symbol),
            Kind::Launcher => linked::record(self.shared, self.kernel, symbol),
        };
        quote!(#(#checks)* #record)
    }

    /// Whether its type depends on a type parameter that may be anything.
    fn is_unbounded(&self, param: &Param) -> bool {
        self.kernel.takes_any_type
            && !matches!(param.role, Role::Struct)
            && self.kernel.is_generic(&param.data)
    }

    /// An expression for the `&[Param]`.
    pub fn table(&self) -> TokenStream {
        let krate = self.krate;
        let table = self.kernel.params.iter().map(|param| {
            let (cfgs, label) = (cfgs(&param.attrs), param.name.unraw().to_string());
            let data = if let Role::Struct = param.role {
                self.shared.raw_struct(&param.data)
            } else {
                param.data.to_token_stream()
            };
            let entry = if param.is_buffer() { quote!(buffer) } else { quote!(scalar) };
            let waiver = param.waived.ty.then(|| quote!(.of_any_type()));
            quote!(#cfgs #krate::__private::Param::#entry::<#data>(#label) #waiver)
        });
        quote!(&[#(#table),*])
    }

    fn kernel_record(&self, symbol: &syn::Expr) -> TokenStream {
        let (krate, module, table) = (self.krate, self.shared.module, self.table());
        let host = host::body(self.shared, self.kernel);
        let checks = self.kernel.unchecked;
        let waiver = checks.contains(&true).then(|| quote!(.waiving([#(#checks),*])));
        let safe = self.kernel.safe.then(|| quote!(.safe()));
        quote! {{
            static __AFFINITY_KERNEL: #krate::__private::Kernel =
                #krate::__private::Kernel::new(&#module, #symbol, #table, #host) #waiver #safe;
            &__AFFINITY_KERNEL
        }}
    }

    /// The same, for the instance that the enclosing function stands for.
    fn own_record(&self) -> TokenStream {
        match &self.kernel.instances[..] {
            [only] if only.types.is_empty() => self.record(&only.symbol),
            _ => instances::record(self.krate, self.kernel),
        }
    }

    /// The sections that every launcher's documentation needs. An undocumented kernel gets none,
    /// so that `missing_docs` still sees it.
    fn docs(&self) -> TokenStream {
        let docs = self.kernel.attrs.iter().filter(|attr| attr.path().is_ident("doc"));
        let written = quote!(#(#docs)*).to_string();
        if written.is_empty() {
            return match self.kernel.vis {
                syn::Visibility::Public(_) => {
                    quote!(#[allow(clippy::missing_errors_doc, clippy::missing_safety_doc)])
                }
                _ => TokenStream::new(),
            };
        }
        let (errors, safety) = match self.kernel.kind {
            Kind::Kernel => (
                " If the kernel cannot be loaded or launched, or the arguments do not fit it.",
                " With this grid and these arguments, the kernel must stay within its buffers, write",
            ),
            Kind::Launcher => (
                " If the launcher cannot be called or fails, or the arguments do not fit it.",
                " With these arguments, its kernels must stay within their buffers, write",
            ),
        };
        let errors = ["", " # Errors", "", errors];
        let safety =
            ["", " # Safety", "", safety, " only to the mutable ones, and be free of data races."];
        let errors = errors.iter().filter(|_| !written.contains("# Errors"));
        let safety = safety.iter().filter(|_| !self.kernel.safe && !written.contains("# Safety"));
        quote!(#(#[doc = #errors])* #(#[doc = #safety])*)
    }

    /// The parameter as callers see it, unless it is filled in for them.
    fn input(&self, param: &Param) -> Option<TokenStream> {
        let Self { krate, slot, .. } = self;
        let (name, data, span) = (self.variable(&param.name), &param.data, param.name.span());
        let ty = match param.role {
            Role::Length(_) | Role::Stream => return None,
            Role::Scalar => data.to_token_stream(),
            Role::Struct => struct_on(&param.declared, "'_", &quote!(#slot)).to_token_stream(),
            // `None` alone would not tell which `impl Buffer` it is.
            Role::Buffer { write, optional: true } => {
                let mutability = write.then(|| quote!(mut));
                quote!(::core::option::Option<&#mutability #krate::DeviceSlice<#slot, #data>>)
            }
            Role::Buffer { write: false, .. } => {
                let buffer = bound(krate, span, &quote_spanned!(span=> Buffer<#slot, #data>));
                quote!(&(impl #buffer + ?::core::marker::Sized))
            }
            Role::Buffer { write: true, .. } => {
                let buffer = bound(krate, span, &quote_spanned!(span=> BufferMut<#slot, #data>));
                quote!(&mut (impl #buffer + ?::core::marker::Sized))
            }
        };
        let attrs = param.attrs.iter().map(relaxed);
        Some(quote!(#(#attrs)* #name: #ty))
    }

    /// The statements that check the parameters, with `then` after each condition. They end in two variables: the
    /// grid, and the arguments.
    pub fn preparation(&self, then: &TokenStream) -> (TokenStream, &Ident, Ident) {
        let Self { shared, krate, grid, .. } = self;
        let private = quote!(#krate::__private);
        let kernel = self.kernel.title();
        let (mut slices, mut lengths, mut structs, mut args) = (vec![], vec![], vec![], vec![]);
        for param in &self.kernel.params {
            let (cfgs, name, data) = (cfgs(&param.attrs), self.variable(&param.name), &param.data);
            let arg = match &param.role {
                Role::Stream => continue,
                Role::Struct => {
                    structs.push(quote!(#cfgs let mut #name = #name; #cfgs let #name = #private::Packed::new(&mut #name);));
                    quote!(#name.arg())
                }
                Role::Buffer { write, optional } => {
                    let (slice, method) = match write {
                        false => (quote!(Buffer::as_device_slice), "read"),
                        true => (quote!(BufferMut::as_device_slice_mut), "write"),
                    };
                    let arg = if self.is_unbounded(param) {
                        let method = Ident::new(method, Span::call_site());
                        quote!(#private::Arg::#method)
                    } else {
                        shared.checked(data, "KernelData", &format!("{method}_arg"))
                    };
                    if *optional {
                        quote!(#private::Arg::optional(#name.map(#arg)))
                    } else {
                        slices.push(quote!(#cfgs let #name = #krate::#slice(#name);));
                        quote!(#arg(#name))
                    }
                }
                // It is one of the instances' types, as the record has been found.
                Role::Scalar if self.is_unbounded(param) => {
                    quote!(unsafe { #private::Arg::of_plain_data(&#name) })
                }
                Role::Scalar | Role::Length(_) => {
                    let arg = shared.checked(data, "KernelValue", "scalar_arg");
                    quote!(#arg(&#name))
                }
            };
            if let Role::Length(buffers) = &param.role {
                let (of, label) =
                    (shared.checked(data, "Length", "of"), param.name.unraw().to_string());
                let each = buffers.iter().map(|buffer| self.length_of(buffer));
                lengths.push(quote!(#cfgs let #name = #of(#kernel, #label, &[#(#each),*])?;));
            }
            args.push(quote!(#cfgs #arg));
        }
        let conditions = requires::checks(krate, self.kernel, then);
        let own_grid = self.kernel.grid.as_ref().map(|expr| {
            let value = requires::grid(krate, self.kernel, expr);
            quote!(let #grid: #krate::Grid = #value;)
        });
        let (all, large) =
            (local("__affinity_args", Span::call_site()), self.refusal_of_large_buffers());
        let statements = quote! {
            #(#slices)*
            #(#lengths)*
            #conditions
            #own_grid
            #(#structs)*
            #large
            let #all = [#(#args),*];
        };
        (statements, grid, all)
    }

    fn body(&self) -> TokenStream {
        let Self { shared, krate, gpu, .. } = self;
        let private = quote!(#krate::__private);
        let (prepared, grid, all) = self.preparation(&TokenStream::new());
        let (record, own_record) =
            (local("__affinity_kernel", Span::call_site()), self.own_record());
        let has_structs = self.kernel.params.iter().any(|param| matches!(param.role, Role::Struct));
        let has_other_uses = !shared.variables.is_empty() || has_structs;
        let call = match self.kernel.kind {
            Kind::Kernel => {
                quote!(#private::launch(#gpu.idle(), #record, #grid, #all, #private::HasOtherUses::<#has_other_uses>))
            }
            Kind::Launcher => linked::call(shared, self.kernel, [gpu, &record, &all]),
        };
        // The launch is as safe as the user declared: they vouch for the block with `unsafe extern`,
        // and for each call with `safe fn` or with an `unsafe` block of their own.
        quote! {
            let #record = #own_record;
            #prepared
            unsafe { #call }
        }
    }

    /// A `safe fn` may have 32-bit indices, unless it says otherwise or is told a buffer's length in 64 bits.
    fn refusal_of_large_buffers(&self) -> Option<TokenStream> {
        let (Self { krate, kernel, .. }, title) = (self, self.kernel.title());
        let each = kernel.params.iter().filter_map(|param| {
            let (name, label) = (self.variable(&param.name), param.name.unraw().to_string());
            let length = match param.role {
                Role::Buffer { .. } => requires::length(krate, param, &name),
                Role::Struct => quote!(#name.longest()),
                _ => return None,
            };
            let covers = |other: &&Param| matches!(&other.role, Role::Length(buffers) if buffers.contains(&param.name));
            let widths = kernel.params.iter().filter(covers).map(|Param { attrs, data, .. }| {
                let cfgs = cfgs(attrs);
                quote!(#cfgs ::core::mem::size_of::<#data>())
            });
            let cfgs = cfgs(&param.attrs);
            Some(quote!(#cfgs #krate::__private::refuse_large(#title, #label, #length, &[#(#widths),*])?;))
        });
        (kernel.safe && !kernel.is_large).then(|| each.collect())
    }

    /// The name and the length of a buffer named in `#[len(..)]`.
    fn length_of(&self, buffer: &Ident) -> TokenStream {
        let each = self.kernel.params.iter().filter(|param| param.name == *buffer).map(|param| {
            let (cfgs, label) = (cfgs(&param.attrs), buffer.unraw().to_string());
            let length = requires::length(self.krate, param, &self.variable(&param.name));
            quote!(#cfgs (#label, #length))
        });
        quote!(#(#each),*)
    }

    /// The launcher's variable for a parameter. It is the user's own, for `#[grid]` and `#[requires]` to see, except
    /// where using it would trip a lint on their name.
    pub fn variable(&self, name: &Ident) -> Ident {
        let Kernel { grid, requires, .. } = self.kernel;
        if is_marked_unused(name) && mention(quote!(#grid #(#requires)*), name).is_none() {
            namesake(name)
        } else {
            name.clone()
        }
    }
}

/// `krate::name`, placed at `span` so that an error about the bound points at the user's code.
fn bound(krate: &CratePath, span: Span, name: &TokenStream) -> TokenStream {
    let krate = krate.at(span);
    quote_spanned!(span=> #krate::#name)
}

/// A name for a generated parameter. It cannot be that of a `static`.
fn parameter(shared: &Shared<'_>, kernel: &Kernel, name: &str) -> Ident {
    let is_taken = shared.variables.iter().any(|variable| variable.name == name);
    local(
        &if is_taken { format!("__affinity_{name}") } else { name.to_owned() },
        kernel.name.span(),
    )
}

/// A name for a generic parameter: `short`, unless the declaration may mean something else by it.
/// Generic parameters are not hygienic, and kernels often have a `const N` nearby.
fn generic(kernel: &Kernel, short: &str, long: &str) -> Ident {
    let Kernel { params, generics, grid, requires, body, instances, .. } = kernel;
    let (symbols, clause) =
        (instances.iter().map(|instance| &instance.symbol), &generics.where_clause);
    let params = params.iter().map(|Param { name, data, .. }| quote!(#name #data));
    let taken = any_token(
        quote!(#(#params)* #generics #clause #grid #(#requires)* #body #(#symbols)*),
        &|token| match token {
            TokenTree::Ident(ident) => ident == short,
            // A macro could mention anything.
            other => is_punct(other, '!'),
        },
    );
    format_ident!("{}", if taken { long } else { short })
}
