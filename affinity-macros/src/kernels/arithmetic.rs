//! What can overflow in a condition or a grid, beside the operators.

use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::parse::ParseStream;
use syn::{Expr, ExprPath, Macro, Pat, Result, Token};

use crate::syntax::ends_in;

/// How a method that can wrap or panic is checked.
#[derive(Clone, Copy)]
pub enum Check {
    /// By this method of `Condition`, with the function of `Arithmetic` that has the method's name.
    Operation(&'static str),
    /// By a method of `Condition` with the same name.
    Total,
    /// It panics if its receiver is less than this, or a logarithm's base is less than 2.
    AtLeast(u8),
    /// It is `as` between integers of one width.
    Sign,
    /// It cannot be. Its operator can.
    Refused,
}

/// How a method is checked, and how many arguments follow its receiver.
pub fn check_of(method: &Ident) -> Option<(Check, usize)> {
    Some(match &*method.to_string() {
        "abs" | "neg" | "next_power_of_two" => (Check::Operation("unary"), 0),
        "add" | "sub" | "mul" | "div" | "rem" | "div_ceil" | "div_euclid" | "rem_euclid"
        | "next_multiple_of" => (Check::Operation("apply"), 1),
        "pow" | "shl" | "shr" => (Check::Operation("shift"), 1),
        "sum" | "product" => (Check::Total, 0),
        "isqrt" => (Check::AtLeast(0), 0),
        "ilog2" | "ilog10" => (Check::AtLeast(1), 0),
        "ilog" => (Check::AtLeast(1), 1),
        "cast_signed" | "cast_unsigned" => (Check::Sign, 0),
        "add_assign" | "sub_assign" | "mul_assign" | "div_assign" | "rem_assign" | "shl_assign"
        | "shr_assign" => (Check::Refused, 1),
        _ => return None,
    })
}

pub fn is_primitive_number(name: &Ident) -> bool {
    let name = name.to_string();
    let bits = name.strip_prefix(['i', 'u', 'f']);
    bits.is_some_and(|bits| ["8", "16", "32", "64", "128", "size"].contains(&bits))
}

/// The type and the method in the likes of `u32::pow`, if that method is checked.
pub fn method_of_number(function: &Expr) -> Option<(&Ident, &Ident)> {
    let Expr::Path(ExprPath { qself: None, path, .. }) = function else { return None };
    let [number, method] =
        path.segments.iter().map(|segment| &segment.ident).collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let is_checked = !matches!(check_of(method)?.0, Check::Total | Check::Refused);
    (is_checked && is_primitive_number(number)).then_some((number, method))
}

/// The arguments of `matches!`.
pub struct Matches {
    pub value: Expr,
    pattern: Pat,
    pub guard: Option<Expr>,
}

impl Matches {
    pub fn of(call: &Macro) -> Option<Self> {
        call.parse_body_with(Self::parse).ok().filter(|_| ends_in(&call.path, "matches"))
    }

    fn parse(input: ParseStream) -> Result<Self> {
        let (value, _): (Expr, Token![,]) = (input.parse()?, input.parse()?);
        let pattern = Pat::parse_multi_with_leading_vert(input)?;
        let guard = input.parse::<Option<Token![if]>>()?.map(|_| input.parse()).transpose()?;
        input.parse::<Option<Token![,]>>()?;
        Ok(Self { value, pattern, guard })
    }

    pub fn into_tokens(self) -> TokenStream {
        let Self { value, pattern, guard } = self;
        let guard = guard.map(|guard| quote!(if #guard));
        quote!(#value, #pattern #guard)
    }
}
