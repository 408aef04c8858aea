//! Refuses the parts of a condition or a grid in which an overflow would go unnoticed.

use syn::visit_mut::{self, VisitMut};
use syn::{Expr, ExprPath, Macro};

use crate::kernels::arithmetic::{Check, Matches, check_of, is_primitive_number, method_of_number};
use crate::syntax::{Faults, ends_in};

/// `attribute` is the name of the one that holds `expr`.
pub fn check(attribute: &'static str, expr: &mut Expr, faults: &mut Faults) {
    Unchecked { attribute, faults }.visit_expr_mut(expr);
}

struct Unchecked<'a> {
    attribute: &'static str,
    faults: &'a mut Faults,
}

impl Unchecked<'_> {
    fn refuse(&mut self, guilty: impl quote::ToTokens, what: &str, fix: &str) {
        let attribute = self.attribute;
        self.faults.at(guilty, format!("`#[{attribute}]` cannot check {what} for overflow; {fix}"));
    }
}

/// Whether it names a method that can overflow through its type or its trait, as `Mul::mul` does.
fn is_method(ExprPath { qself, path, .. }: &ExprPath) -> bool {
    let mut names = path.segments.iter().rev().map(|segment| &segment.ident);
    let is_type = |name: &syn::Ident| {
        is_primitive_number(name) || name.to_string().starts_with(char::is_uppercase)
    };
    names.next().and_then(check_of).is_some()
        && (qself.is_some() || names.next().is_some_and(is_type))
}

impl VisitMut for Unchecked<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Const(_) => return,
            Expr::Repeat(array) => return self.visit_expr_mut(&mut array.expr),
            Expr::Call(call) if method_of_number(&call.func).is_some() => {
                return call.args.iter_mut().for_each(|argument| self.visit_expr_mut(argument));
            }
            Expr::Path(path) if is_method(path) => {
                let fix =
                    "write it as an operator or a method call, as in `|a, b| a * b` or `n.pow(2)`";
                self.refuse(path, "a method that is named by its path", fix);
            }
            Expr::MethodCall(call)
                if matches!(check_of(&call.method), Some((Check::Refused, _))) =>
            {
                self.refuse(&call.method, "this method", "write its operator, as in `total *= n`");
            }
            Expr::Loop(endless) => {
                self.refuse(endless.loop_token, "a `loop`", "use `while` or `for`");
            }
            _ => {}
        }
        visit_mut::visit_expr_mut(self, expr);
    }

    fn visit_macro_mut(&mut self, call: &mut Macro) {
        if let Some(Matches { value, guard, .. }) = &mut Matches::of(call) {
            std::iter::once(value).chain(guard).for_each(|part| self.visit_expr_mut(part));
        } else if !ends_in(&call.path, "cfg") {
            let fix = "write out what it stands for, or put it in a `const { .. }` block if it uses no parameter";
            self.refuse(&call.path, "the inside of this macro", fix);
        }
    }

    fn visit_type_mut(&mut self, _: &mut syn::Type) {}

    fn visit_pat_mut(&mut self, _: &mut syn::Pat) {}

    fn visit_generic_argument_mut(&mut self, _: &mut syn::GenericArgument) {}

    fn visit_item_mut(&mut self, _: &mut syn::Item) {}
}
