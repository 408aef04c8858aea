//! Compares a `static` with its `__constant__` or `__device__` variable.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::Error;

use super::names::{self, Sought};
use super::types;
use super::verdict::{self, Wording, plain};
use crate::kernels::declared::{Facts, Variable};
use crate::kernels::literal;
use crate::syntax::CratePath;
use affinity_cuda::Unit;

/// Gives the statements that report a mismatch, and notes in `declared` what the source says.
pub fn check(unit: &mut Unit, declared: &mut Variable, krate: &CratePath) -> TokenStream {
    let name = match literal::string(&declared.symbol, "in a checked block, a name") {
        Ok(name) => name,
        Err(error) => return error.into_compile_error(),
    };
    let found = match unit.variable(&name) {
        Ok(found) => found,
        Err(miss) => {
            let error = names::error(unit, &declared.symbol, &name, miss, Sought::Variable);
            return error.map(Error::into_compile_error).unwrap_or_default();
        }
    };
    declared.symbol = literal::at(&found[0].name, &declared.symbol);
    declared.facts = Facts {
        is_constant: found.iter().all(|one| one.is_constant || one.declaration.ty.is_const),
        is_fixed: found.iter().all(|one| one.declaration.ty.is_const),
        is_initialised: found.iter().any(|one| one.is_initialised),
    };
    let rules =
        found.iter().map(|one| types::rule(&one.declaration.ty, declared.waived, true, false));
    let ty = declared.ty.to_token_stream();
    let Some(rules) = rules.collect::<Option<Vec<_>>>() else {
        return TokenStream::new();
    };
    let Some(holds) = verdict::fits(krate, &ty, &rules) else { return TokenStream::new() };
    let quote = plain(&unit.quote(&found[0].declaration));
    let wording = Wording {
        message: format!(
            "the variable is {quote}, but `{}` is declared as `{{Self}}`",
            declared.name
        ),
        label: plain(&rules[0].advice),
        notes: vec![verdict::waiver(&rules[0])],
    };
    verdict::bound(&ty, &holds, &wording)
}
