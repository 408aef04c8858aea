//! Generates the function. Nothing here can fail, and nothing it emits is `unsafe`.

use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Expr, ReturnType, Signature, Type};

use super::args::Source;
use super::map_err::Conversion;
use super::parse::Function;
use super::validate::{Flavor, Plan, TokenName};
use super::{escaping, params};
use crate::syntax::{bare_type, group, is_marked_unused, local};

pub fn function(plan: &Plan, mut function: Function) -> TokenStream {
    let writer = Writer::new(plan, &function.sig);
    let statements = match &plan.flavor {
        Flavor::Sync => writer.scope(&writer.converted(&function.body), &function.sig.output),
        Flavor::AsyncFn => {
            let (outside, inside) = writer.output_hint(&function.sig.output);
            let params = params::move_into_future(&mut function.sig);
            let task = writer.task(&quote!(#inside #params), &writer.converted(&function.body));
            quote!(#outside #task)
        }
        Flavor::Returned(future) => {
            let task = writer.task(&TokenStream::new(), &writer.converted(&future.block));
            future.with(quote!(async move { #task }))
        }
    };
    function.with_body(&statements)
}

struct Writer<'a> {
    plan: &'a Plan,
    private: TokenStream,
    /// The local that the token borrows from. It has the token's own name, so that rustc says "`gpu`
    /// does not live long enough" of one that escapes; the token then shadows it for good.
    guard: Ident,
    /// The function, as spans and profilers show it.
    name: String,
    /// Where errors about the return type point.
    output: Span,
}

impl<'a> Writer<'a> {
    fn new(plan: &'a Plan, sig: &Signature) -> Self {
        let krate = &plan.krate;
        Self {
            plan,
            private: quote!(#krate::__private),
            guard: match &plan.token {
                Some(token) if !is_marked_unused(&token.name) => token.name.clone(),
                _ => local("__affinity_scope", Span::call_site()),
            },
            name: sig.ident.unraw().to_string(),
            output: match &sig.output {
                ReturnType::Type(_, ty) => ty.span(),
                ReturnType::Default => sig.ident.span(),
            },
        }
    }

    fn conversion(&self) -> Option<Conversion<'_>> {
        self.plan.map_err.as_ref().map(|function| Conversion { krate: &self.plan.krate, function })
    }

    fn converted(&self, body: &Group) -> Group {
        self.conversion().map_or_else(|| body.clone(), |mut conversion| conversion.body(body))
    }

    /// A synchronous body. A match arm is no closure, so `#[track_caller]` and `return` keep their
    /// meaning; and it drops its temporaries, which a tail expression in edition 2021 does not.
    fn scope(&self, body: &Group, output: &ReturnType) -> TokenStream {
        let Self { plan, private, guard, name, .. } = self;
        let (setup, device) = self.device();
        let returns_result = !plan.handles.is_empty()
            || plan.map_err.is_some()
            || matches!(plan.device, Source::Slot(_));
        let enter = if returns_result {
            self.or_return(&quote!(#private::Scope::try_enter(#device, #name)))
        } else {
            quote!(#private::Scope::enter(#device, #name))
        };
        let token = self.token();
        let handles = plan.handles.iter().map(|name| {
            let handle = self.or_return(&match &plan.token {
                Some(token) if token.name == *guard => quote!(#guard.#name()),
                _ => quote!(#guard.token().#name()),
            });
            quote!(let #name = #handle;)
        });
        let binder = local("__affinity_binder", Span::call_site());
        let bound = match output {
            ReturnType::Type(..) => escaping::bind(body, &binder),
            ReturnType::Default => None,
        };
        let binder =
            bound.is_some().then(|| quote!(let #binder = #private::Binder::new(&#guard, #name);));
        let body = bound.as_ref().unwrap_or(body);
        quote! {
            #setup
            let #guard = #enter;
            #binder
            #token
            #(#handles)*
            match () { () => #body }
        }
    }

    /// An asynchronous body. The device is evaluated inside the future, after the parameters have
    /// moved there, so the token may borrow from one of them.
    fn task(&self, prologue: &TokenStream, body: &Group) -> TokenStream {
        let Self { private, guard, name, .. } = self;
        let task = local("__affinity_task", Span::call_site());
        let (setup, device) = self.device();
        let token = self.token();
        quote! {
            let #task = &#private::TaskScope::new();
            #task.run(async move {
                #prologue
                #setup
                let #guard = #task.enter(#device, #name).await;
                #token
                match () { () => #body }
            })
            .await
        }
    }

    /// Statements for outside and inside the `async` block that give it the function's return
    /// type, so that coercions and `?` work. The type is never spelled, as it may be `impl Trait`.
    fn output_hint(&self, output: &ReturnType) -> (TokenStream, TokenStream) {
        if matches!(output, ReturnType::Type(_, ty) if matches!(bare_type(ty), Type::Never(_))) {
            return Default::default();
        }
        let private = &self.private;
        let hint = local("__affinity_output", Span::call_site());
        let value = local("__affinity_value", self.output);
        let tie = quote! {
            if let ::core::option::Option::Some(#value) = #hint.none() { return #value; }
        };
        (quote!(let #hint = #private::Output::new(); #tie), tie)
    }

    /// Statements to run first, and an expression of type `&Device<N>`.
    fn device(&self) -> (TokenStream, TokenStream) {
        let Self { plan, private, .. } = self;
        let resolve = |span, argument| {
            let call = group(Delimiter::Parenthesis, Span::call_site().located_at(span), argument);
            quote!(#private::AsDevice::as_device #call)
        };
        let (setup, device) = match &plan.device {
            Source::Param(name) => {
                (TokenStream::new(), resolve(name.span(), quote_spanned!(name.span()=> &#name)))
            }
            Source::Expr(expr) => {
                // `let` keeps a temporary, such as `self.stream.clone()`, alive for the whole body.
                let held = local("__affinity_device", expr.span());
                let (span, mut expr) = (expr.span(), Expr::clone(expr));
                let name = local("__affinity_stream", span);
                let mut stream = lent_stream(&mut expr).map(|argument| {
                    std::mem::replace(argument, Expr::Verbatim(name.to_token_stream()))
                });
                if let Some(mut conversion) = self.conversion() {
                    stream
                        .iter_mut()
                        .chain([&mut expr])
                        .for_each(|expr| conversion.visit_expr_mut(expr));
                }
                let stream = stream.map(|stream| quote!(let #name = #stream;));
                (quote!(#stream let #held = &(#expr);), resolve(span, held.into_token_stream()))
            }
            Source::Slot(slot) => {
                let krate = &plan.krate;
                let opened = local("__affinity_device", slot.span());
                let open = self.or_return(&quote!(#krate::Device::<#slot>::open()));
                (quote!(let #opened = #open;), opened.into_token_stream())
            }
        };
        let import = self.conversion().map(|conversion| conversion.import());
        (quote!(#import #setup), device)
    }

    fn token(&self) -> Option<TokenStream> {
        let guard = &self.guard;
        let TokenName { mutability, name } = self.plan.token.as_ref()?;
        // A parameter that chose the device has been used, even if the body ignores it.
        let used = match &self.plan.device {
            Source::Param(param) if !is_marked_unused(param) => Some(quote!(let _ = #name;)),
            _ => None,
        };
        Some(quote!(let #mutability #name = #guard.token(); #used))
    }

    /// `result?`, with our own words if the function does not return a `Result`. Each use has the
    /// same span, so rustc reports that once.
    fn or_return(&self, result: &TokenStream) -> TokenStream {
        let value = local("__affinity_value", Span::call_site());
        let span = Span::call_site().located_at(self.output);
        let krate = self.plan.krate.at(span);
        if let Some(function) = &self.plan.map_err {
            return quote_spanned!(span=> ::core::result::Result::map_err(#result, #function)?);
        }
        let fail = quote_spanned!(span=> #krate::__private::ReturnsResult::from_error(#value));
        quote! {
            match #result {
                ::core::result::Result::Ok(#value) => #value,
                ::core::result::Result::Err(#value) => return #fail,
            }
        }
    }
}

/// The `&stream` in `Device::from_cudarc(&stream)?`. The token borrows it, so it must outlast the body even
/// if it is a temporary. No other temporary may: it could be a lock's guard.
fn lent_stream(expr: &mut Expr) -> Option<&mut Expr> {
    match expr {
        Expr::Group(inner) => lent_stream(&mut inner.expr),
        Expr::Paren(inner) => lent_stream(&mut inner.expr),
        Expr::Try(inner) => lent_stream(&mut inner.expr),
        Expr::MethodCall(call)
            if ["unwrap", "expect", "map_err"].iter().any(|name| call.method == name) =>
        {
            lent_stream(&mut call.receiver)
        }
        Expr::Call(call) => {
            let Expr::Path(function) = &*call.func else { return None };
            let mut names = function.path.segments.iter().rev().map(|segment| &segment.ident);
            // Other crates have a `Device` too, so ours may be imported under a longer name.
            let is_lent =
                names.next()? == "from_cudarc" && names.next()?.to_string().ends_with("Device");
            call.args
                .first_mut()
                .filter(|argument| is_lent && matches!(argument, Expr::Reference(_)))
        }
        _ => None,
    }
}
