//! Parses what is between the parentheses of `#[on_device(..)]`.

use proc_macro2::{Ident, Literal, Span};
use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, ExprLit, ExprUnary, Lit, Result, Token, Type, UnOp, parenthesized, token};

use crate::syntax::{CratePath, bare_type};

syn::custom_keyword!(handles);
syn::custom_keyword!(map_err);

const FORMS: &str = "expected a device: a parameter (`dst`), an expression \
                     (`self.device as gpu`) or a slot number (`1 as gpu`)";
const SLOT: &str = "a slot is a whole number from 0 up, as in `#[on_device(1)]`";

#[derive(Default)]
pub struct Args {
    pub device: Option<Source>,
    /// The name after `as`.
    pub token: Option<Ident>,
    pub handles: Option<Handles>,
    pub map_err: Option<Expr>,
    pub krate: CratePath,
}

/// Where the device comes from.
pub enum Source {
    Slot(Literal),
    Expr(Box<Expr>),
    /// A parameter. Only validation, which sees the signature, gives this.
    Param(Ident),
}

pub struct Handles {
    pub keyword: Span,
    pub names: Vec<Ident>,
}

impl Parse for Args {
    fn parse(input: ParseStream) -> Result<Self> {
        let mut args = Self::default();
        while !input.is_empty() {
            if CratePath::is_next(input) {
                args.krate.parse(input)?;
            } else if input.peek(handles) && !input.peek2(Token![.]) && !input.peek2(Token![::]) {
                args.parse_handles(input)?;
            } else if input.peek(map_err) && input.peek2(Token![=]) {
                args.parse_map_err(input)?;
            } else {
                args.parse_device(input)?;
            }
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        Ok(args)
    }
}

impl Args {
    fn parse_handles(&mut self, input: ParseStream) -> Result<()> {
        let keyword = input.parse::<handles>()?.span;
        if self.handles.is_some() {
            return Err(Error::new(keyword, "`handles` is given twice; make it one list"));
        }
        let usage = || Error::new(keyword, "list the handles, as in `handles(blas, solver)`");
        if !input.peek(token::Paren) {
            return Err(usage());
        }
        let list;
        parenthesized!(list in input);
        let names: Vec<_> = list.parse_terminated(Ident::parse, Token![,])?.into_iter().collect();
        if names.is_empty() {
            return Err(usage());
        }
        self.handles = Some(Handles { keyword, names });
        Ok(())
    }

    fn parse_map_err(&mut self, input: ParseStream) -> Result<()> {
        let (keyword, _) = (input.parse::<map_err>()?.span, input.parse::<Token![=]>()?);
        let usage = "give a function that makes the function's error of ours, as in `map_err = MyError::wrap`";
        let function = input.parse().map_err(|_| Error::new(keyword, usage))?;
        match self.map_err.replace(function) {
            Some(_) => Err(Error::new(keyword, "`map_err` is given twice; remove one")),
            None => Ok(()),
        }
    }

    fn parse_device(&mut self, input: ParseStream) -> Result<()> {
        let start = input.span();
        let expr: Expr = input.parse().map_err(|_| Error::new(start, FORMS))?;
        if let Expr::Assign(setting) = &expr {
            return Err(Error::new_spanned(&setting.left, format!("unknown setting; {FORMS}")));
        }
        if self.device.is_some() {
            return Err(Error::new_spanned(
                expr,
                "a function runs on one device; for a second, call `other.run(|gpu| ..)` in the body",
            ));
        }
        let expr = match expr {
            Expr::Cast(cast) => {
                self.token = Some(token_name(&cast.ty)?);
                *cast.expr
            }
            other => other,
        };
        self.device = Some(source(expr)?);
        Ok(())
    }
}

fn token_name(ty: &Type) -> Result<Ident> {
    if let Type::Path(path) = bare_type(ty)
        && let Some(name) = path.path.get_ident()
        && !["self", "Self", "super", "crate"].iter().any(|word| name == word)
    {
        return Ok(name.clone());
    }
    Err(Error::new_spanned(ty, "expected a name for the device token, as in `as gpu`"))
}

fn source(expr: Expr) -> Result<Source> {
    match expr {
        Expr::Group(inner) => source(*inner.expr),
        Expr::Lit(ExprLit { lit: Lit::Int(number), .. })
            if matches!(number.suffix(), "" | "usize") =>
        {
            let slot = number.base10_parse().map_err(|_| Error::new(number.span(), SLOT))?;
            let mut slot = Literal::usize_unsuffixed(slot);
            slot.set_span(number.span());
            Ok(Source::Slot(slot))
        }
        Expr::Lit(_) | Expr::Unary(ExprUnary { op: UnOp::Neg(_), .. }) => {
            Err(Error::new_spanned(expr, SLOT))
        }
        other => Ok(Source::Expr(Box::new(other))),
    }
}
