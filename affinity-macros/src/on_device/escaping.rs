//! Finds the `async` blocks that are part of what a synchronous body returns, and binds them.
//!
//! It follows only syntax that cannot run a block on another device. A block that is given to a
//! function stays as it is, since that function may choose where it runs.

use std::collections::BTreeSet;

use proc_macro2::{Delimiter, Group, Ident, Span};
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, ExprMethodCall, Item, Lifetime, Macro, PatIdent, Stmt, Token};

use crate::syntax::{ends_in, group, mention};

/// Types whose functions only hold their arguments.
const HOLDERS: [&str; 6] = ["Box", "Pin", "Rc", "Arc", "Vec", "Mutex"];
/// Methods with arguments whose result holds their receiver. Those with none all count.
const ADAPTERS: [&str; 10] = [
    "map",
    "map_ok",
    "map_err",
    "then",
    "and_then",
    "or_else",
    "inspect",
    "instrument",
    "ok_or",
    "expect",
];
/// Methods whose result holds their argument.
const CHOICES: [&str; 3] = ["then_some", "or", "unwrap_or"];
/// Methods that put their argument in their receiver.
const INSERTIONS: [&str; 4] = ["push", "push_back", "push_front", "insert"];

/// `body` with each such block given to `binder`. `None` if it has none, or is not valid Rust, which
/// rustc then reports.
pub fn bind(body: &Group, binder: &Ident) -> Option<Group> {
    mention(body.stream(), &Ident::new("async", Span::call_site()))?;
    let mut statements = Block::parse_within.parse2(body.stream()).ok()?;
    let mut search = Search { binder, found: false, returned: BTreeSet::new(), exits: Vec::new() };
    search.statements(&mut statements, true);
    search.found.then(|| group(Delimiter::Brace, body.span(), quote!(#(#statements)*)))
}

/// Reads a body from its end, so that it knows whether a variable is returned before it comes to the
/// variable's value. `escapes` says that an expression is part of the function's result.
struct Search<'a> {
    binder: &'a Ident,
    found: bool,
    /// The variables that later code returns.
    returned: BTreeSet<Ident>,
    /// The loops and labelled blocks around this point, innermost last.
    exits: Vec<Exit>,
}

struct Exit {
    label: Option<Lifetime>,
    escapes: bool,
}

impl Search<'_> {
    fn statements(&mut self, statements: &mut [Stmt], escapes: bool) {
        let declared: Vec<_> = statements.iter_mut().flat_map(variables).collect();
        let shadowed: Vec<_> =
            declared.iter().filter_map(|name| self.returned.take(name)).collect();
        for statement in statements.iter_mut().rev() {
            let names = variables(statement);
            match statement {
                Stmt::Local(local) => {
                    let escapes =
                        names.iter().filter(|name| self.returned.remove(name)).count() > 0;
                    if let Some(init) = &mut local.init {
                        init.diverge.iter_mut().for_each(|(_, other)| self.expr(other, false));
                        self.expr(&mut init.expr, escapes);
                    }
                }
                // With `#[cfg]`, the value of a block need not be written last.
                Stmt::Expr(expr, semicolon) => self.expr(expr, escapes && semicolon.is_none()),
                Stmt::Item(_) | Stmt::Macro(_) => {}
            }
        }
        self.returned.extend(shadowed);
    }

    fn expr(&mut self, expr: &mut Expr, escapes: bool) {
        match expr {
            Expr::Async(block) if escapes => {
                let (binder, attrs) = (self.binder, std::mem::take(&mut block.attrs));
                let (inner, outer): (Vec<_>, Vec<_>) = attrs
                    .into_iter()
                    .partition(|attr| matches!(attr.style, syn::AttrStyle::Inner(_)));
                block.attrs = inner;
                *expr = Expr::Verbatim(quote!(#(#outer)* #binder.bind(#block)));
                self.found = true;
            }
            // A `return` in these does not leave the function.
            Expr::Async(_) | Expr::Closure(_) | Expr::Const(_) => {}
            Expr::Return(exit) => self.each(exit.expr.as_deref_mut(), true),
            Expr::Break(exit) => {
                let is_target = |target: &&Exit| exit.label.is_none() || target.label == exit.label;
                let escapes = self.exits.iter().rfind(is_target).is_some_and(|exit| exit.escapes);
                self.each(exit.expr.as_deref_mut(), escapes);
            }
            Expr::Path(path) if escapes => self.returned.extend(path.path.get_ident().cloned()),
            Expr::Assign(assign) => {
                let escapes = self.is_returned(&assign.left);
                self.expr(&mut assign.right, escapes);
            }
            Expr::Block(syn::ExprBlock { label: label @ Some(_), block, .. })
            | Expr::Loop(syn::ExprLoop { label, body: block, .. }) => {
                self.exits.push(Exit { label: label.clone().map(|label| label.name), escapes });
                self.statements(&mut block.stmts, escapes);
                self.exits.pop();
            }
            Expr::Block(syn::ExprBlock { block, .. })
            | Expr::Unsafe(syn::ExprUnsafe { block, .. }) => {
                self.statements(&mut block.stmts, escapes);
            }
            Expr::If(choice) => {
                self.each(choice.else_branch.as_mut().map(|(_, other)| &mut **other), escapes);
                self.statements(&mut choice.then_branch.stmts, escapes);
                self.expr(&mut choice.cond, false);
            }
            Expr::Match(choice) => {
                for arm in &mut choice.arms {
                    self.expr(&mut arm.body, escapes);
                    self.each(arm.guard.as_mut().map(|(_, guard)| &mut **guard), false);
                }
                self.expr(&mut choice.expr, false);
            }
            Expr::Cast(syn::ExprCast { expr, .. })
            | Expr::Group(syn::ExprGroup { expr, .. })
            | Expr::Paren(syn::ExprParen { expr, .. })
            | Expr::Try(syn::ExprTry { expr, .. }) => self.expr(expr, escapes),
            Expr::Array(syn::ExprArray { elems, .. })
            | Expr::Tuple(syn::ExprTuple { elems, .. }) => self.each(elems, escapes),
            Expr::Struct(value) => {
                self.each(value.fields.iter_mut().map(|field| &mut field.expr), escapes);
            }
            Expr::Call(call) if is_constructor(&call.func) => self.each(&mut call.args, escapes),
            Expr::MethodCall(call) => self.method(call, escapes),
            Expr::Macro(call) if escapes => self.vec(&mut call.mac),
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }

    fn each<'e>(&mut self, exprs: impl IntoIterator<Item = &'e mut Expr>, escapes: bool) {
        exprs.into_iter().for_each(|expr| self.expr(expr, escapes));
    }

    fn method(&mut self, call: &mut ExprMethodCall, escapes: bool) {
        let is_one_of = |names: &[&str]| names.iter().any(|name| call.method == name);
        let is_choice = is_one_of(&CHOICES);
        let holds_receiver = call.args.is_empty() || is_choice || is_one_of(&ADAPTERS);
        let is_stored = is_one_of(&INSERTIONS) && self.is_returned(&call.receiver);
        self.each(&mut call.args, is_stored || (escapes && is_choice));
        self.expr(&mut call.receiver, escapes && holds_receiver);
    }

    fn vec(&mut self, call: &mut Macro) {
        if ends_in(&call.path, "vec")
            && let Ok(mut elements) =
                call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)
        {
            self.each(&mut elements, true);
            call.tokens = elements.into_token_stream();
        }
    }

    /// Whether `place` is a variable that later code returns, or a part of one.
    fn is_returned(&self, place: &Expr) -> bool {
        match place {
            Expr::Path(path) => {
                path.path.get_ident().is_some_and(|name| self.returned.contains(name))
            }
            Expr::Field(field) => self.is_returned(&field.base),
            Expr::Index(index) => self.is_returned(&index.expr),
            _ => false,
        }
    }
}

/// The parts of any other expression, which may hold a `return`.
impl VisitMut for Search<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        self.expr(expr, false);
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        self.statements(&mut block.stmts, false);
    }

    fn visit_item_mut(&mut self, _: &mut Item) {}
}

/// A tuple struct, a variant, or a function of one of the [`HOLDERS`].
fn is_constructor(function: &Expr) -> bool {
    let Expr::Path(path) = function else { return false };
    let mut names = path.path.segments.iter().rev().map(|segment| segment.ident.to_string());
    names.next().is_some_and(|name| name.starts_with(char::is_uppercase))
        || names.next().is_some_and(|ty| HOLDERS.contains(&ty.as_str()))
}

/// The variables that a statement declares.
fn variables(statement: &mut Stmt) -> Vec<Ident> {
    struct Names(Vec<Ident>);
    impl VisitMut for Names {
        fn visit_pat_ident_mut(&mut self, pat: &mut PatIdent) {
            self.0.push(pat.ident.clone());
        }
    }
    let mut names = Names(Vec::new());
    if let Stmt::Local(local) = statement {
        names.visit_pat_mut(&mut local.pat);
    }
    names.0
}
