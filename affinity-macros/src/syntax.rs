//! Token helpers that the macros share.

use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::ParseStream;
use syn::{Attribute, Error, LitStr, Meta, Path, Result, Token, Type};

/// Independent faults, gathered so that one build reports them all.
#[derive(Default)]
pub struct Faults(Option<Error>);

impl Faults {
    pub fn add(&mut self, error: Error) {
        match &mut self.0 {
            Some(first) => first.combine(error),
            None => self.0 = Some(error),
        }
    }

    pub fn at(&mut self, guilty: impl ToTokens, message: impl std::fmt::Display) {
        self.add(Error::new_spanned(guilty, message));
    }

    /// The value of `result`, or `None` once its error is noted.
    pub fn take<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.add(error)).ok()
    }

    /// `result` if nothing went wrong, else every fault.
    pub fn finish<T>(self, result: Result<T>) -> Result<T> {
        let Some(mut all) = self.0 else { return result };
        all.extend(result.err());
        Err(all)
    }
}

/// Splits `error` into one `compile_error!` and the rest. As an expression, the first has
/// rustc's error type, and rustc reports nothing more about code that uses a value of that type.
pub fn poison(error: Error) -> (TokenStream, TokenStream) {
    let mut each = error.into_iter().map(Error::into_compile_error);
    (each.next().unwrap_or_default(), each.collect())
}

/// The `crate = path` argument.
#[derive(Default)]
pub struct CratePath(Option<Path>);

impl CratePath {
    pub fn is_next(input: ParseStream) -> bool {
        input.peek(Token![crate]) && input.peek2(Token![=])
    }

    pub fn parse(&mut self, input: ParseStream) -> Result<()> {
        let key: Token![crate] = input.parse()?;
        input.parse::<Token![=]>()?;
        if input.peek(LitStr) {
            return Err(input.error("write the path without quotes: `crate = my_affinity`"));
        }
        match self.0.replace(input.call(Path::parse_mod_style)?) {
            Some(_) => Err(Error::new(key.span, "`crate` is given twice; remove one")),
            None => Ok(()),
        }
    }

    /// The path, placed at `span` so that an error about it points at the user's code.
    pub fn at(&self, span: Span) -> TokenStream {
        let Some(path) = &self.0 else {
            return quote_spanned!(span=> ::affinity_core);
        };
        located(path.to_token_stream(), span)
    }
}

impl ToTokens for CratePath {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        match &self.0 {
            Some(path) => path.to_tokens(tokens),
            None => tokens.extend(quote!(::affinity_core)),
        }
    }
}

/// A local that user code cannot name, and that errors show at `location`.
pub fn local(name: &str, location: Span) -> Ident {
    Ident::new(name, Span::mixed_site().located_at(location))
}

/// A local with the spelling and place of `name` that is nevertheless a different variable.
pub fn namesake(name: &Ident) -> Ident {
    let mut twin = name.clone();
    twin.set_span(Span::mixed_site().located_at(name.span()));
    twin
}

/// Whether clippy would object to a use of `name`.
pub fn is_marked_unused(name: &Ident) -> bool {
    name.to_string().strip_prefix('_').is_some_and(|rest| !rest.starts_with('_'))
}

pub fn group(delimiter: Delimiter, span: Span, inside: TokenStream) -> Group {
    let mut group = Group::new(delimiter, inside);
    group.set_span(span);
    group
}

/// The top-level tokens of `stream`, without an invisible `macro_rules!` group around them all.
pub fn top_level(stream: TokenStream) -> Vec<TokenTree> {
    let tokens: Vec<_> = stream.into_iter().collect();
    match &tokens[..] {
        [TokenTree::Group(only)] if only.delimiter() == Delimiter::None => top_level(only.stream()),
        _ => tokens,
    }
}

/// `token` as a `{ .. }`, also when it is a `$block`.
pub fn as_block(token: &TokenTree) -> Option<Group> {
    let TokenTree::Group(group) = token else {
        return None;
    };
    match group.delimiter() {
        Delimiter::Brace => Some(group.clone()),
        Delimiter::None => match &top_level(group.stream())[..] {
            [only] => as_block(only),
            _ => None,
        },
        _ => None,
    }
}

pub fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == word)
}

pub fn is_punct(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}

/// Whether any token of `stream`, at any depth, passes `test`.
pub fn any_token(stream: TokenStream, test: &impl Fn(&TokenTree) -> bool) -> bool {
    stream.into_iter().any(|token| match &token {
        TokenTree::Group(group) => any_token(group.stream(), test),
        other => test(other),
    })
}

/// The first identifier in `stream`, at any depth, that is spelt like `name`.
pub fn mention(stream: TokenStream, name: &Ident) -> Option<Ident> {
    stream.into_iter().find_map(|token| match token {
        TokenTree::Group(group) => mention(group.stream(), name),
        TokenTree::Ident(ident) if ident == *name => Some(ident),
        _ => None,
    })
}

/// `stream` with other tokens in place of some identifiers.
pub fn replace(stream: TokenStream, with: &impl Fn(&Ident) -> Option<TokenStream>) -> TokenStream {
    let each = |token| match token {
        TokenTree::Group(old) => {
            group(old.delimiter(), old.span(), replace(old.stream(), with)).into_token_stream()
        }
        TokenTree::Ident(ident) => with(&ident).unwrap_or_else(|| ident.into_token_stream()),
        other => other.into(),
    };
    stream.into_iter().flat_map(each).collect()
}

/// `stream`, which errors then show at `span`.
pub fn located(stream: TokenStream, span: Span) -> TokenStream {
    let place = |mut token: TokenTree| {
        token.set_span(token.span().located_at(span));
        token
    };
    stream.into_iter().map(place).collect()
}

/// `ty` without parentheses and invisible groups.
pub fn bare_type(ty: &Type) -> &Type {
    match ty {
        Type::Group(inner) => bare_type(&inner.elem),
        Type::Paren(inner) => bare_type(&inner.elem),
        other => other,
    }
}

/// Whether `name` is the last name of `path`.
pub fn ends_in(path: &Path, name: &str) -> bool {
    path.segments.last().is_some_and(|last| last.ident == name)
}

/// The last name of a path type: `Device` for `affinity_core::Device<0>`.
pub fn type_name(ty: &Type) -> Option<&Ident> {
    match bare_type(ty) {
        Type::Path(ty) => ty.path.segments.last().map(|segment| &segment.ident),
        _ => None,
    }
}

/// Whether `attribute` is conditional compilation or sets a lint level. Those must follow a
/// parameter to whatever is generated for it.
pub fn is_cfg_or_lint(attribute: &Attribute) -> bool {
    ["cfg", "cfg_attr", "allow", "expect", "warn", "deny", "forbid"]
        .iter()
        .any(|name| attribute.path().is_ident(name))
}

/// The `#[cfg]`s among some attributes.
pub fn cfgs(attrs: &[Attribute]) -> TokenStream {
    let cfgs = attrs.iter().filter(|attr| attr.path().is_ident("cfg"));
    quote!(#(#cfgs)*)
}

/// A copy with `#[allow]` in place of `#[expect]`, as the lint may not fire on it.
pub fn relaxed(attribute: &Attribute) -> Attribute {
    let mut copy = attribute.clone();
    if let Meta::List(list) = &mut copy.meta
        && list.path.is_ident("expect")
    {
        list.path = Ident::new("allow", Span::call_site()).into();
    }
    copy
}

/// The `T` of an `Option<T>`.
pub fn optional(ty: &Type) -> Option<&Type> {
    let Type::Path(path) = bare_type(ty) else { return None };
    let last = path.path.segments.last().filter(|last| last.ident == "Option")?;
    let syn::PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
    let Some(syn::GenericArgument::Type(inner)) = arguments.args.first() else { return None };
    Some(inner)
}

/// Whether it is a name with a lifetime first among its arguments.
pub fn has_lifetime(ty: &Type) -> bool {
    let Type::Path(path) = bare_type(ty) else { return false };
    matches!(
        path.path.segments.last().map(|last| &last.arguments),
        Some(syn::PathArguments::AngleBracketed(list)) if matches!(list.args.first(), Some(syn::GenericArgument::Lifetime(_)))
    )
}
