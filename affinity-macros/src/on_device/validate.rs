//! Checks the arguments against the function, and decides what to generate.

use proc_macro2::{Ident, Span};
use syn::{Error, Expr, Pat, Result, Signature, Token, parse_quote};

use super::args::{Args, Handles, Source};
use super::params;
use super::parse::Function;
use super::returned::ReturnedFuture;
use crate::syntax::{CratePath, Faults, ends_in, is_marked_unused, local, namesake};

const HANDLES: [&str; 5] = ["blas", "blas_lt", "solver", "sparse", "dnn"];

pub struct Plan {
    pub krate: CratePath,
    pub device: Source,
    pub token: Option<TokenName>,
    pub handles: Vec<Ident>,
    pub map_err: Option<Expr>,
    pub flavor: Flavor,
}

/// What the body calls the active token.
pub struct TokenName {
    pub mutability: Option<Token![mut]>,
    pub name: Ident,
}

pub enum Flavor {
    Sync,
    AsyncFn,
    Returned(ReturnedFuture),
}

pub fn plan(args: Result<Args>, function: &mut Function) -> Result<Plan> {
    let mut faults = Faults::default();
    function.attrs.retain(|attr| {
        let again = ends_in(attr.path(), "on_device");
        if again {
            faults.at(
                attr,
                "a function takes one `#[on_device]`; for a second device, call \
                 `other.run(|gpu| ..)` in the body",
            );
        }
        !again
    });
    if let Some(constness) = function.sig.constness {
        faults.at(constness, "a `const fn` cannot enter a device; remove `const`");
    }
    let flavor = if function.sig.asyncness.is_some() {
        Flavor::AsyncFn
    } else {
        ReturnedFuture::find(&function.body).map_or(Flavor::Sync, Flavor::Returned)
    };
    let plan = args.and_then(|args| {
        if let Some(handles) = &args.handles {
            check_handles(handles, &flavor, &mut faults);
        }
        let handles = args.handles.map_or_else(Vec::new, |handles| handles.names);
        let (device, token) = device(args.device, args.token, &mut function.sig)?;
        if let Some(token) = token.as_ref().filter(|token| handles.contains(&token.name)) {
            faults.at(&token.name, "a handle has this name too; give the device token another");
        }
        if let (Flavor::Sync, Some(token)) = (&flavor, &token) {
            faults.take(ReturnedFuture::check_token(&function.body, &token.name));
        }
        Ok(Plan { krate: args.krate, device, token, handles, map_err: args.map_err, flavor })
    });
    faults.finish(plan)
}

fn check_handles(handles: &Handles, flavor: &Flavor, faults: &mut Faults) {
    if !matches!(flavor, Flavor::Sync) {
        faults.add(Error::new(
            handles.keyword,
            "library handles are only available in a synchronous device scope; \
             between awaits, call `gpu.run(|gpu| ..)` and get the handle there",
        ));
    }
    for (index, name) in handles.names.iter().enumerate() {
        if !HANDLES.iter().any(|known| name == known) {
            let known = HANDLES.join("`, `");
            faults.at(name, format!("there is no handle `{name}`; the handles are `{known}`"));
        } else if handles.names[..index].contains(name) {
            faults.at(name, format!("`{name}` is listed twice; remove one"));
        }
    }
}

fn device(
    source: Option<Source>,
    alias: Option<Ident>,
    sig: &mut Signature,
) -> Result<(Source, Option<TokenName>)> {
    let Some(source) = source else {
        return only_device(sig);
    };
    if alias.is_none()
        && let Source::Expr(expr) = &source
        && let Expr::Path(path) = &**expr
        && let Some(name) = path.path.get_ident()
        && name != "self"
    {
        if params::declares(sig, name) {
            return Ok(shadow(name, sig));
        }
        if !name.to_string().starts_with(char::is_uppercase) {
            let message = format!("`{}` has no parameter `{name}`", sig.ident);
            return Err(Error::new(
                name.span(),
                match params::devices(sig).find_map(params::plain) {
                    Some(other) => format!("{message}; did you mean `{}`?", other.ident),
                    None => format!("{message}; add `{name}: &Device<N>`"),
                },
            ));
        }
    }
    Ok((source, alias.map(|name| TokenName { mutability: None, name })))
}

/// The device of a bare `#[on_device]`.
fn only_device(sig: &mut Signature) -> Result<(Source, Option<TokenName>)> {
    let devices: Vec<_> = params::devices(sig).collect();
    let Some(first) = devices.first() else {
        let example = if sig.receiver().is_some() { "self.device as gpu" } else { "name" };
        return Err(Error::new(
            sig.ident.span(),
            format!(
                "`{}` has no `&Device<N>` parameter; add one, or say where the device is: \
                 `#[on_device({example})]`",
                sig.ident
            ),
        ));
    };
    let name = params::plain(first).map(|pat| pat.ident.clone());
    // One name may be declared several times, under different `#[cfg]`s.
    if let Some(second) = devices[1..]
        .iter()
        .find(|other| name.is_none() || params::plain(other).map(|pat| &pat.ident) != name.as_ref())
    {
        let example = name.map_or_else(|| "name".into(), |name| name.to_string());
        return Err(Error::new_spanned(
            second,
            format!(
                "`{}` has more than one device; name the one it runs on: `#[on_device({example})]`",
                sig.ident
            ),
        ));
    }
    if let Some(name) = name {
        return Ok(shadow(&name, sig));
    }
    if !matches!(*first.pat, Pat::Wild(_)) {
        return Err(Error::new_spanned(&first.pat, "give the device a plain name, such as `gpu`"));
    }
    let name = local("__device", Span::call_site());
    for param in params::typed_mut(sig).filter(|param| params::is_device(&param.ty)) {
        *param.pat = parse_quote!(#name);
    }
    Ok((Source::Param(name), None))
}

/// Makes the token take over the parameter `name`, and its `mut`.
fn shadow(name: &Ident, sig: &mut Signature) -> (Source, Option<TokenName>) {
    let mut token = TokenName { mutability: None, name: name.clone() };
    let mut origin = name.clone();
    for param in params::typed_mut(sig) {
        if let Pat::Ident(pat) = &mut *param.pat
            && pat.ident == *name
            && pat.by_ref.is_none()
        {
            // The parameter's own ident has the hygiene that the body sees.
            token = TokenName { mutability: pat.mutability.take(), name: pat.ident.clone() };
            if is_marked_unused(name) {
                pat.ident = namesake(&pat.ident);
            }
            origin = pat.ident.clone();
        }
    }
    (Source::Param(origin), Some(token))
}
