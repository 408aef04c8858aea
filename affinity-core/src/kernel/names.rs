//! Matching the names that C++ gives kernels and variables with the symbols in compiled code.

use cpp_demangle::DemangleOptions;

use super::cpp_types;

/// How many names an error lists.
const LISTED: usize = 24;

/// A kernel or a variable in compiled code.
pub(super) struct Symbol {
    pub(super) mangled: String,
    /// As C++ names it.
    shown: String,
    key: String,
}

impl Symbol {
    pub(super) fn new(mangled: String) -> Self {
        let name = demangle(&mangled, DemangleOptions::new().no_params().no_return_type());
        let mut shown = name.as_deref().unwrap_or(&mangled).replace("(anonymous namespace)::", "");
        // The compiler puts what is `static` into a namespace of its own.
        while let Some(start) = shown.find("_INTERNAL_")
            && let Some(len) = shown[start..].find("::")
        {
            shown.replace_range(start..start + len + 2, "");
        }
        Self { key: key(&shown), shown, mangled }
    }

    /// The name with its parameters' types.
    pub(super) fn signature(&self) -> String {
        demangle(&self.mangled, DemangleOptions::new().no_return_type())
            .unwrap_or_else(|| self.mangled.clone())
    }
}

fn demangle(symbol: &str, options: DemangleOptions) -> Option<String> {
    // Without the prefix, a kernel called `f` would pass for the type `float`.
    let symbol = Some(symbol).filter(|symbol| symbol.starts_with("_Z"))?;
    cpp_demangle::Symbol::new(symbol).ok()?.demangle_with_options(&options).ok()
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

pub(super) fn is_plain(name: &str) -> bool {
    name.chars().all(is_word)
}

/// One spelling for the many that C++ allows: `k<const uint32_t, 4u, true>` and
/// `k<unsigned int const, (unsigned)4, 1>` have the same key.
fn key(name: &str) -> String {
    let (mut key, mut words) = (String::new(), Vec::new());
    let mut rest = name.trim_start_matches(['&', ':', ' ']);
    loop {
        rest = rest.trim_start();
        let (word, after) = rest.split_at(rest.find(|c| !is_word(c)).unwrap_or(rest.len()));
        if let Some(("std", alias)) = after.strip_prefix("::").map(|alias| (word, alias)) {
            rest = alias;
        } else if !word.is_empty() {
            let number = word.starts_with(|c: char| c.is_ascii_digit());
            let word = if number { word.trim_end_matches(['u', 'U', 'l', 'L']) } else { word };
            words.extend(
                match word {
                    "true" => "1",
                    "false" => "0",
                    _ => cpp_types::resolve(word),
                }
                .split(' '),
            );
            rest = after;
        } else if let Some(after) = after_cast(rest).or_else(|| after_parameters(rest, &words)) {
            rest = after;
        } else if words.is_empty() && key.ends_with(['<', ',']) && rest.starts_with('&') {
            rest = &rest[1..];
        } else {
            key.push_str(&type_words(std::mem::take(&mut words)));
            let mut marks = rest.chars();
            let Some(mark) = marks.next() else { return key };
            key.push(mark);
            rest = marks.as_str();
        }
    }
}

/// What follows the cast in `(Mode)1`.
fn after_cast(text: &str) -> Option<&str> {
    let (_, number) = text.strip_prefix('(')?.split_once(')')?;
    number.starts_with(|c: char| c.is_ascii_digit() || c == '-').then_some(number)
}

/// What follows the parameters in `op(float)`, a function among a template's arguments.
fn after_parameters<'a>(text: &'a str, words: &[&str]) -> Option<&'a str> {
    text.strip_prefix('(').filter(|_| words.len() == 1)?.split_once(')').map(|split| split.1)
}

/// Adjacent words in a fixed order, without those that C++ lets one leave out.
fn type_words(mut words: Vec<&str>) -> String {
    let has = |any: &[&str]| words.iter().any(|word| any.contains(word));
    let (sized, is_char) = (has(&["short", "long", "unsigned"]), has(&["char"]));
    words.retain(|&word| !(word == "int" && sized || word == "signed" && !is_char));
    words.sort_unstable();
    words.join(" ")
}

/// The symbols that `name` can mean.
pub(super) fn matching<'a>(symbols: &'a [Symbol], name: &str) -> Vec<&'a Symbol> {
    let key = key(name);
    symbols.iter().filter(|symbol| symbol.key == key || symbol.mangled == name).collect()
}

/// The symbol of a variable that is not `static`, for code that does not list its variables.
pub(super) fn mangle_variable(name: &str) -> String {
    let name = name.trim_start_matches(':');
    if !name.contains("::") {
        return name.to_owned();
    }
    let parts = name.split("::").map(|part| format!("{}{part}", part.len()));
    format!("_ZN{}E", parts.collect::<Vec<_>>().concat())
}

/// A sentence that lists the symbols, those that begin like `wanted` first.
pub(super) fn list(what: &str, symbols: &[Symbol], wanted: &str) -> String {
    let shared = |name: &str| name.bytes().zip(wanted.bytes()).take_while(|(a, b)| a == b).count();
    let mut names: Vec<_> = symbols.iter().map(|symbol| &symbol.shown).collect();
    names.sort_by_key(|name| (std::cmp::Reverse(shared(name)), *name));
    names.dedup();
    let listed: Vec<_> = names.iter().take(LISTED).map(|name| format!("`{name}`")).collect();
    match names.len().saturating_sub(LISTED) {
        _ if names.is_empty() => format!("The module lists no {what}"),
        0 => format!("The module has {}", listed.join(", ")),
        more => format!("The module has {} and {more} more", listed.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symbol_answers_to_each_spelling_of_its_name() {
        for (symbol, right, wrong) in [
            ("f", "f", "float"),
            ("_Z4bumpPf", "::bump", "ops::bump"),
            ("_ZN3ops4normI6__halfLi4EEEvPT_", "ops :: norm<half,4>", "ops::norm<half, 40>"),
            ("_Z1kIjLb1EEvPT_", "k<std::uint32_t, true>", "k<int32_t, true>"),
            ("_Z1kIaLin2EEvPT_", "k<int8_t, -2>", "k<char, -2>"),
            ("_Z1kIyEvPT_", "k<long long unsigned int>", "k<unsigned long>"),
            ("_Z1kIPKjL1K1ELm3EEvv", "k<const unsigned*, (K)1, 3ul>", "k<unsigned* const, 1, 3>"),
            ("_Z1kIXadL_Z2opfEEfEvPT0_", "k<op, float>", "k<op, int>"),
            ("_Z1kIXadL_ZN17_INTERNAL_f0_4_cu2opEfEEfEvPT0_", "k<&op, float>", "k<abs, float>"),
            ("_ZN41_GLOBAL__N__38cebf3f_4_s_cu_ed6b1a92_77614anonEPi", "anon", "anon<int>"),
            ("_ZN39_INTERNAL_38cebf3f_4_s_cu_ed6b1a92_77613ops2sdE", "ops::sd", "sd"),
        ] {
            let symbols = [Symbol::new(symbol.to_owned())];
            assert_eq!(matching(&symbols, right).len(), 1, "{right}: {}", symbols[0].key);
            assert_eq!(matching(&symbols, symbol).len(), 1, "{symbol}");
            assert!(matching(&symbols, wrong).is_empty(), "{wrong}");
        }
        assert_eq!(mangle_variable("ops::roots"), "_ZN3ops5rootsE");
    }
}
