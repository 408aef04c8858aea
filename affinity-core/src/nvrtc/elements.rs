//! Asking the compiler for the size of the structs that a kernel's parameters point to, as `std_headers/elements.h` allows.

const SYMBOL: &str = "_ZN8affinity8elementsI";

/// The instance whose symbol tells that.
pub(crate) fn probe(kernel: &str) -> String {
    format!("affinity::elements<decltype(affinity::of(&{}))>", kernel.trim_start_matches('&'))
}

pub(crate) fn is_probe(symbol: &str) -> bool {
    symbol.starts_with(SYMBOL)
}

/// For each parameter, from such a symbol. It is 0 for one that points to no struct.
pub(crate) fn sizes(symbol: &str) -> impl Iterator<Item = usize> {
    symbol
        .split("Ly")
        .skip(1)
        .map(|rest| rest.split('E').next().and_then(|digits| digits.parse().ok()).unwrap_or(0))
}
