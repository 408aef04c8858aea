//! Recognises a plain `fn` that returns an `async` block, which is what `#[async_trait]` makes of
//! an `async fn`. Such a block runs after the function has returned, so it is what must be bound.

use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};
use quote::quote;
use syn::{Error, Result};

use crate::syntax::{as_block, group, is_punct, is_word, mention, top_level};

/// A body that is `async move { .. }` or `Box::pin(async move { .. })` and nothing else.
pub struct ReturnedFuture {
    /// The path to `Box::pin`, and the span of its parentheses.
    boxing: Option<(TokenStream, Span)>,
    pub block: Group,
}

impl ReturnedFuture {
    pub fn find(body: &Group) -> Option<Self> {
        Self::trailing(body).filter(|(_, whole, _)| *whole).map(|(.., found)| found)
    }

    /// Refuses a block that ends a synchronous body and uses its token, which rustc would only call
    /// a borrow that does not live long enough.
    pub fn check_token(body: &Group, token: &Ident) -> Result<()> {
        match Self::trailing(body) {
            Some((keyword, false, found)) if mention(found.block.stream(), token).is_some() => {
                Err(Error::new(
                    keyword,
                    "this `async` block would run after the function has left the device; \
                     make the function an `async fn`, or make the block its whole body",
                ))
            }
            _ => Ok(()),
        }
    }

    /// The block that ends `body`, with its `async` keyword and whether it is the whole body.
    fn trailing(body: &Group) -> Option<(Span, bool, Self)> {
        let tokens = top_level(body.stream());
        Some(if let Some((start, block)) = trailing_async(&tokens) {
            (tokens[start].span(), start == 0, Self { boxing: None, block })
        } else if let [path @ .., TokenTree::Group(call)] = &tokens[..]
            && let [prefix @ .., ty, _, _, method] = path
            && is_word(ty, "Box")
            && is_word(method, "pin")
            && let inside = top_level(call.stream())
            && let Some((0, block)) = trailing_async(&inside)
        {
            let whole = prefix.iter().all(|token| {
                is_punct(token, ':') || ["std", "alloc", "boxed"].iter().any(|w| is_word(token, w))
            });
            let boxing = Some((path.iter().cloned().collect(), call.span()));
            (inside[0].span(), whole, Self { boxing, block })
        } else if let [before @ .., dot, method, TokenTree::Group(_)] = &tokens[..]
            && is_punct(dot, '.')
            && (is_word(method, "boxed") || is_word(method, "boxed_local"))
            && let Some((start, block)) = trailing_async(before)
        {
            (tokens[start].span(), false, Self { boxing: None, block })
        } else {
            return None;
        })
    }

    /// The body, with `future` in place of the `async` block.
    pub fn with(&self, future: TokenStream) -> TokenStream {
        let Some((path, parentheses)) = &self.boxing else {
            return future;
        };
        let arguments = group(Delimiter::Parenthesis, *parentheses, future);
        quote!(#path #arguments)
    }
}

/// The start and the braces of the `async` block that ends `tokens`, unless it is a closure's body.
fn trailing_async(tokens: &[TokenTree]) -> Option<(usize, Group)> {
    let tokens = match tokens {
        [rest @ .., comma] if is_punct(comma, ',') => rest,
        all => all,
    };
    let (last, head) = tokens.split_last()?;
    let before = match head {
        [before @ .., a, m] if is_word(a, "async") && is_word(m, "move") => before,
        [before @ .., a] if is_word(a, "async") => before,
        _ => return None,
    };
    if before.last().is_some_and(|token| is_punct(token, '|')) {
        return None;
    }
    Some((before.len(), as_block(last)?))
}
