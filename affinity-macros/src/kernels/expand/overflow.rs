//! Replaces each operator, cast and method that can overflow with a call that notices overflow. Otherwise a product
//! that wraps in a release build would let a `safe fn` launch on a buffer that is too short, or with too few blocks.

use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{BinOp, Expr, ExprBinary, ExprCast, ExprLit, ExprMethodCall, ExprUnary, Lit, UnOp};

use crate::kernels::arithmetic::{Check, Matches, check_of, method_of_number};
use crate::syntax::{CratePath, local};

/// `expr`, with its arithmetic done through `state`, which is a `&Condition`.
pub fn checked(krate: &CratePath, state: &Ident, expr: &Expr) -> Expr {
    let mut expr = expr.clone();
    Overflow { krate, state }.visit_expr_mut(&mut expr);
    expr
}

pub fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Group(inner) => bare(&inner.expr),
        Expr::Paren(inner) => bare(&inner.expr),
        other => other,
    }
}

struct Overflow<'a> {
    krate: &'a CratePath,
    state: &'a Ident,
}

impl Overflow<'_> {
    /// A call of one of `Condition`'s methods.
    fn call(&self, at: Span, method: &str, operands: &[&Expr], operator: &str) -> TokenStream {
        let span = Span::call_site().located_at(at);
        let (krate, state) = (self.krate.at(span), self.state);
        let [method, operator] = [method, operator].map(|name| Ident::new(name, span));
        let operands = operands.iter().map(|operand| bare(operand));
        quote_spanned!(span=> #state.#method(#(#operands,)* #krate::Arithmetic::#operator))
    }

    fn binary(&self, ExprBinary { left, op, right, .. }: &ExprBinary) -> Option<TokenStream> {
        let (method, operator) = match op {
            BinOp::Add(_) | BinOp::AddAssign(_) => ("apply", "add"),
            BinOp::Sub(_) | BinOp::SubAssign(_) => ("apply", "sub"),
            BinOp::Mul(_) | BinOp::MulAssign(_) => ("apply", "mul"),
            BinOp::Div(_) | BinOp::DivAssign(_) => ("apply", "div"),
            BinOp::Rem(_) | BinOp::RemAssign(_) => ("apply", "rem"),
            BinOp::Shl(_) | BinOp::ShlAssign(_) => ("shift", "shl"),
            BinOp::Shr(_) | BinOp::ShrAssign(_) => ("shift", "shr"),
            _ => return None,
        };
        if !quote!(#op).to_string().ends_with('=') {
            return Some(self.call(op.span(), method, &[left, right], operator));
        }
        // As in Rust, the right side is evaluated first, and the place once.
        let [value, place] =
            ["__affinity_value", "__affinity_place"].map(|name| local(name, op.span()));
        let [old, operand] = [quote!(*#place), quote!(#value)].map(Expr::Verbatim);
        let new = self.call(op.span(), method, &[&old, &operand], operator);
        Some(quote!({ let (#value, #place) = (#right, &mut #left); *#place = #new; }))
    }

    fn cast(&self, ExprCast { expr, as_token, ty, .. }: &ExprCast) -> Option<TokenStream> {
        let (Self { krate, state }, value) = (self, local("__affinity_value", as_token.span));
        let cast = |source| quote!(#state.cast(#source, |#value| #value as #ty));
        match bare(expr) {
            // It takes its type from the cast, and rustc refuses one that does not fit.
            Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) if number.suffix().is_empty() => None,
            // It may be an enum.
            path @ Expr::Path(_) => Some(cast(quote! {
                #krate::__private::CastSource(#path).primitive(|#value| #value as ::core::primitive::i128)
            })),
            other => Some(cast(quote!(#other))),
        }
    }

    /// `operands` start with the receiver.
    fn method(
        &self,
        method: &Ident,
        types: Option<&syn::AngleBracketedGenericArguments>,
        operands: &[&Expr],
    ) -> Option<TokenStream> {
        let (state, (receiver, arguments)) = (self.state, operands.split_first()?);
        let (check, _) = check_of(method).filter(|&(_, count)| count == arguments.len())?;
        let receiver = bare(receiver);
        Some(match check {
            Check::Operation(kind) => self.call(method.span(), kind, operands, &method.to_string()),
            Check::Total => quote!(#state.#method #types(#receiver)),
            Check::AtLeast(least) => {
                let least = Literal::u8_unsuffixed(least);
                quote!(#state.at_least(#receiver, #least).#method(#(#state.at_least(#arguments, 2))*))
            }
            Check::Sign => {
                let value = local("__affinity_value", method.span());
                quote!(#state.cast(#state.unary(#receiver, ::core::option::Option::Some), |#value| #value.#method()))
            }
            Check::Refused => return None,
        })
    }

    fn replacement(&self, expr: &Expr) -> Option<TokenStream> {
        match expr {
            Expr::Binary(binary) => self.binary(binary),
            // The lowest number of a type can be written only as a negated literal.
            Expr::Unary(ExprUnary { op: op @ UnOp::Neg(_), expr, .. })
                if !matches!(bare(expr), Expr::Lit(_)) =>
            {
                Some(self.call(op.span(), "unary", &[expr], "neg"))
            }
            Expr::Cast(cast) => self.cast(cast),
            Expr::MethodCall(ExprMethodCall { receiver, method, turbofish, args, .. }) => {
                let operands: Vec<_> = std::iter::once(&**receiver).chain(args).collect();
                self.method(method, turbofish.as_ref(), &operands)
            }
            Expr::Call(call) => {
                let ((number, method), mut args) =
                    (method_of_number(&call.func)?, call.args.iter());
                let receiver = args.next()?;
                let receiver =
                    Expr::Verbatim(quote!(::core::convert::identity::<#number>(#receiver)));
                self.method(
                    method,
                    None,
                    &std::iter::once(&receiver).chain(args).collect::<Vec<_>>(),
                )
            }
            _ => None,
        }
    }
}

impl VisitMut for Overflow<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        // A `const` block and an array's length are evaluated at compile time, where an overflow is an error.
        match expr {
            Expr::Const(_) | Expr::Path(_) => return,
            Expr::Repeat(array) => return self.visit_expr_mut(&mut array.expr),
            _ => visit_mut::visit_expr_mut(self, expr),
        }
        if let Expr::While(repeated) = expr {
            // The values that stand in after an overflow may never end it.
            let state = self.state;
            let stop = Expr::Verbatim(quote!(if !#state.holds(true) { break; }));
            repeated.body.stmts.insert(0, syn::Stmt::Expr(stop, None));
        } else if let Some(replacement) = self.replacement(expr) {
            *expr = Expr::Verbatim(replacement);
        }
    }

    fn visit_macro_mut(&mut self, call: &mut syn::Macro) {
        if let Some(mut matches) = Matches::of(call) {
            let Matches { value, guard, .. } = &mut matches;
            std::iter::once(value).chain(guard).for_each(|part| self.visit_expr_mut(part));
            call.tokens = matches.into_tokens();
        }
    }

    fn visit_type_mut(&mut self, _: &mut syn::Type) {}

    fn visit_pat_mut(&mut self, _: &mut syn::Pat) {}

    fn visit_generic_argument_mut(&mut self, _: &mut syn::GenericArgument) {}

    fn visit_item_mut(&mut self, _: &mut syn::Item) {}
}
