//! Reading which kernels and variables PTX has, and the kernels' parameters.
//!
//! The driver tells that a kernel has no further parameter only by failing, which compute-sanitizer
//! reports as an error in the user's program. Where there is PTX, that question is not needed.

use std::collections::BTreeMap;

use super::text::{without_comments, words};

/// What a PTX module declares. It is empty for code that has no PTX.
#[derive(Default)]
pub(crate) struct Listing {
    entries: BTreeMap<String, Entry>,
    pub(crate) variables: Vec<Declaration>,
}

/// A kernel.
pub(crate) struct Entry {
    pub(crate) params: Vec<Declaration>,
}

/// A parameter or a variable.
pub(crate) struct Declaration {
    pub(crate) name: String,
    pub(crate) bytes: Option<usize>,
    /// `None` for untyped bits, and for arrays, which is how structs and 16-bit floats travel.
    pub(crate) number: Option<Number>,
    pub(crate) is_initialised: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Number {
    Float,
    Integer,
}

impl Declaration {
    /// Reads the likes of `.param .align 8 .b8 name[16]`.
    fn read(text: &str) -> Option<Self> {
        let (declared, value) = text.split_once('=').unwrap_or((text, ""));
        let (head, lengths) = declared.split_once('[').unwrap_or((declared, ""));
        let (directives, name) = head.trim_end().rsplit_once(char::is_whitespace)?;
        let directives = directives.split('.').map(str::trim);
        let (letter, bits) = directives.clone().find_map(|directive| {
            let (letter, bits) = directive.split_at_checked(1)?;
            Some((letter, bits.parse::<usize>().ok().filter(|_| "bfsu".contains(letter))?))
        })?;
        let lanes = directives.clone().filter_map(|directive| directive.strip_prefix('v'));
        let mut factors = words(lengths).chain(lanes.filter(|lanes| lanes.len() == 1));
        let bytes = factors.try_fold(bits / 8, |bytes, n| bytes.checked_mul(n.parse().ok()?));
        let number = match letter {
            _ if !lengths.is_empty() => None,
            "f" => Some(Number::Float),
            "s" | "u" => Some(Number::Integer),
            _ => None,
        };
        let is_initialised = !value.is_empty();
        Some(Self { name: name.to_owned(), bytes, number, is_initialised })
    }

    /// A parameter of a type that says nothing here, such as a texture's.
    fn opaque() -> Self {
        let name = String::new();
        Self { name, bytes: None, number: None, is_initialised: false }
    }
}

impl Listing {
    pub(crate) fn read(ptx: &str) -> Self {
        let code = without_comments(ptx);
        let entry = |text: &str| {
            let (head, _) = text.split_once('{').unwrap_or((text, ""));
            let (name, params) = head.split_once('(').unwrap_or((head, ")"));
            let params = params.split_once(')')?.0.split(',').filter(|one| one.contains(".param"));
            let params =
                params.map(|one| Declaration::read(one).unwrap_or_else(Declaration::opaque));
            let entry = Entry { params: params.collect() };
            Some((words(name).next()?.to_owned(), entry))
        };
        // A variable's line starts with its state space, or with its linkage and then that.
        let is_variable =
            |line: &&str| words(line).take(2).any(|w| w == ".const" || w == ".global");
        let variables = code.lines().filter(is_variable).filter_map(|line| line.split(';').next());
        Self {
            entries: code.split(".entry").skip(1).filter_map(entry).collect(),
            variables: variables.filter_map(Declaration::read).collect(),
        }
    }

    pub(crate) fn kernels(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    pub(crate) fn entry(&self, symbol: &str) -> Option<&Entry> {
        self.entries.get(symbol)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(all: &[Declaration]) -> Vec<(&str, Option<usize>, Option<Number>)> {
        all.iter().map(|one| (&*one.name, one.bytes, one.number)).collect()
    }

    #[test]
    fn comments_and_device_functions_do_not_count() {
        let listing = Listing::read(
            "// .entry fake(.param .u32 a)
            .visible .const .align 4 .b8 table[4][4] = {1, 2};
            .global .f32 scale;
            .func (.param .u32 r) helper(.param .u32 a) { div.u32 r, a, 4/2; }
            .visible .entry two( // (the first)
                .param .u64 .ptr .global .align 4 x, /* .param .u8 gone, */
                .param .align 8 .b8 y[16]
            ) { ld.param.u64 %rd1, [x]; }
            .entry none() { ret; }
            .entry bare { ret; }",
        );
        assert_eq!(listing.kernels().collect::<Vec<_>>(), ["bare", "none", "two"]);
        assert_eq!(
            summary(&listing.entry("two").unwrap().params),
            [("x", Some(8), Some(Number::Integer)), ("y", Some(16), None)]
        );
        assert_eq!(
            summary(&listing.variables),
            [("table", Some(16), None), ("scale", Some(4), Some(Number::Float))]
        );
        assert!(listing.variables[0].is_initialised);
        assert!(!listing.variables[1].is_initialised);
    }
}
