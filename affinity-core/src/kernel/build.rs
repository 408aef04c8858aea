//! A block's code for one compute capability, and finding a declared kernel's symbol in it.

use std::sync::Arc;

use once_cell::sync::OnceCell;

use super::names::{self, Symbol};
use super::signature::{self, Param};
use crate::nvrtc::elements;
use crate::nvrtc::program::Compiled;
use crate::ptx::listing::Listing;
use crate::ptx::outline::{Excerpt, Outline};
use crate::{Error, ErrorKind, Result};

pub(super) struct Build {
    pub(super) capability: (u32, u32),
    pub(super) image: Arc<[u8]>,
    pub(super) listing: Listing,
    ptx: Arc<str>,
    outline: OnceCell<Option<Outline>>,
    pub(super) is_as_driver_assembles: bool,
    instances: Vec<(String, Result<String, String>)>,
    symbols: OnceCell<Vec<Symbol>>,
}

fn error(name: &str, why: &str) -> Error {
    Error::new(ErrorKind::Kernel, format!("kernel `{name}` {why}"))
}

impl Build {
    pub(super) fn new(
        Compiled { image, ptx, is_as_driver_assembles, instances }: Compiled,
        capability: (u32, u32),
    ) -> Self {
        Self {
            capability,
            image,
            listing: Listing::read(&ptx),
            ptx,
            outline: OnceCell::new(),
            is_as_driver_assembles,
            instances,
            symbols: OnceCell::new(),
        }
    }

    /// The kernels in the PTX, or where there is none, those that the driver has `listed`.
    fn symbols(&self, listed: impl Fn() -> Result<Vec<String>>) -> Result<&Vec<Symbol>> {
        self.symbols.get_or_try_init(|| {
            let found = self.listing.kernels().filter(|symbol| !elements::is_probe(symbol));
            let found: Vec<_> = found.map(str::to_owned).collect();
            Ok(if found.is_empty() { listed()? } else { found }
                .into_iter()
                .map(Symbol::new)
                .collect())
        })
    }

    /// A kernel's symbol and its code, if there is PTX.
    pub(super) fn excerpt<'a>(
        &'a self,
        name: &'a str,
        params: &[Param],
    ) -> Option<(&'a str, Excerpt)> {
        let outline = self.outline.get_or_init(|| Outline::read(&self.ptx)).as_ref()?;
        let symbol = self.symbol(name, params, || Ok(Vec::new())).ok()?;
        let is_buffer: Vec<_> = params.iter().map(|param| param.is_buffer).collect();
        Some((symbol, outline.kernel(symbol, &is_buffer)?))
    }

    /// Whether the PTX shows a kernel to wait for its whole grid.
    pub(super) fn needs_cooperative(&self, name: &str, params: &[Param]) -> bool {
        self.ptx.contains("%envreg")
            && self.excerpt(name, params).is_some_and(|(_, excerpt)| excerpt.effects.syncs_grid)
    }

    /// Compares a kernel's buffers with the structs that it takes pointers to, if the compiler was asked about those.
    pub(super) fn check_elements(&self, name: &str, params: &[Param]) -> Result<()> {
        let probe = elements::probe(name);
        let Some((_, Ok(symbol))) = self.instances.iter().find(|(instance, _)| *instance == probe)
        else {
            return Ok(());
        };
        let why = params
            .iter()
            .zip(elements::sizes(symbol))
            .find_map(|(param, bytes)| param.other_element(bytes));
        why.map_or(Ok(()), |why| Err(error(name, &why)))
    }

    /// The error for a kernel that is not there.
    pub(super) fn missing(
        &self,
        name: &str,
        log: &str,
        listed: impl Fn() -> Result<Vec<String>>,
    ) -> Error {
        let (major, minor) = self.capability;
        match self.symbols(listed) {
            Ok(symbols) => error(
                name,
                &format!(
                    "is not in its module; name it as C++ does, as in `ops::norm<float, 4>`, or by its plain name \
                 if it is `extern \"C\"`, and check that it is compiled for compute capability {major}.{minor}. {}{log}",
                    names::list("kernels", symbols, name),
                ),
            ),
            Err(failure) => failure,
        }
    }

    /// The symbol to look for, given a kernel's C++ name or its symbol. `params` choose among overloads.
    pub(super) fn symbol<'a>(
        &'a self,
        name: &'a str,
        params: &[Param],
        listed: impl Fn() -> Result<Vec<String>>,
    ) -> Result<&'a str> {
        match self.instances.iter().find(|(instance, _)| instance == name) {
            Some((_, Ok(symbol))) => Ok(symbol),
            Some((_, Err(log))) => {
                Err(self.missing(name, &format!("\nNVRTC says:\n{log}"), listed))
            }
            None if self.listing.entry(name).is_some() => Ok(name),
            None => {
                match signature::overload(names::matching(self.symbols(&listed)?, name), params) {
                    Ok(Some(symbol)) => Ok(&symbol.mangled),
                    Ok(None)
                        if self.listing.kernels().next().is_none() || names::is_plain(name) =>
                    {
                        Ok(name)
                    }
                    Ok(None) => Err(self.missing(name, "", listed)),
                    Err(why) => Err(error(name, &why)),
                }
            }
        }
    }
}
