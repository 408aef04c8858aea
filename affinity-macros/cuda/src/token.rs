//! Tokens, and the table of their spellings.
//!
//! Cargo builds a procedural macro unoptimised, so what runs once per token here and in the lexer
//! and the preprocessor is plain loops over numbers.

use crate::limits::DEPTH;

/// A spelling's number. That of a single ASCII character is its code.
pub type Sym = u32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Word,
    /// A word that named a macro inside that macro's own expansion, and so is never expanded.
    Painted,
    Number,
    /// A string or a character.
    Quoted,
    Mark,
}

/// A line of one of the block's files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub file: usize,
    pub line: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub sym: Sym,
    pub kind: Kind,
    /// Whether white space comes before it.
    pub spaced: bool,
    pub at: Place,
    /// Its number among the tokens of that file.
    pub index: u32,
}

impl Token {
    pub fn is_word(&self) -> bool {
        matches!(self.kind, Kind::Word | Kind::Painted)
    }
}

/// Why a source cannot be read.
#[derive(Debug)]
pub struct Fault {
    pub at: Place,
    pub why: String,
    /// It went past a limit, so no other configuration is worth trying.
    pub is_final: bool,
}

impl Fault {
    pub fn at(at: Place, why: impl Into<String>) -> Self {
        Self { at, why: why.into(), is_final: false }
    }

    pub fn limit(at: Place, why: impl Into<String>) -> Self {
        Self { is_final: true, ..Self::at(at, why) }
    }

    pub fn too_deep(at: Place, what: &str) -> Self {
        Self::limit(at, format!("{what} are nested deeper than the limit of {DEPTH}"))
    }
}

macro_rules! spellings {
    ($($mark:ident $code:literal)*; $($name:ident $text:literal)*) => {
        /// The spellings that the reader reacts to.
        pub mod sym {
            #[expect(non_camel_case_types, clippy::upper_case_acronyms, reason = "it only numbers the constants")]
            enum Order { $($name),* }
            $(pub const $mark: super::Sym = $code as super::Sym;)*
            $(pub const $name: super::Sym = 128 + Order::$name as super::Sym;)*
        }
        const KNOWN: &[&str] = &[$($text),*];
    };
}

spellings! {
    NONE b'\0' OPEN b'(' CLOSE b')' BRACE b'{' END_BRACE b'}' BRACKET b'[' END_BRACKET b']'
    LESS b'<' GREATER b'>' COMMA b',' SEMICOLON b';' COLON b':' EQUALS b'=' STAR b'*'
    AMPERSAND b'&' HASH b'#' MINUS b'-' BAR b'|' QUESTION b'?' TILDE b'~';

    SCOPE "::" PASTE "##" ELLIPSIS "..." VA_ARGS "__VA_ARGS__" VA_OPT "__VA_OPT__"
    DEFINED "defined" LINE "__LINE__" COUNTER "__COUNTER__"
    NAMESPACE "namespace" INLINE "inline" EXTERN "extern" C_LINKAGE "\"C\""
    TEMPLATE "template" TYPENAME "typename" TYPEDEF "typedef" USING "using" OPERATOR "operator"
    STRUCT "struct" CLASS "class" UNION "union" ENUM "enum" FINAL "final"
    PUBLIC "public" PROTECTED "protected" PRIVATE "private"
    CONST "const" CONSTEXPR "constexpr" VOLATILE "volatile" STATIC "static" REGISTER "register"
    RESTRICT "__restrict__" SHORT_RESTRICT "__restrict" GRID_CONSTANT "__grid_constant__"
    GLOBAL "__global__" DEVICE "__device__" HOST "__host__" CONSTANT "__constant__" MANAGED "__managed__"
    ATTRIBUTE "__attribute__" LAUNCH_BOUNDS "__launch_bounds__" CLUSTER_DIMS "__cluster_dims__"
    MAX_REGISTERS "__maxnreg__" BLOCK_SIZE "__block_size__" ALIGN "__align__" ALIGNAS "alignas"
    DECLSPEC "__declspec" PRAGMA "_Pragma" NOEXCEPT "noexcept" DECLTYPE "decltype" REQUIRES "requires"
    VOID "void" BOOL "bool" CHAR "char" SHORT "short" INT "int" LONG "long" INT128 "__int128"
    SIGNED "signed" UNSIGNED "unsigned" FLOAT "float" DOUBLE "double" MAIN "main"
    AUTO "auto" SIZEOF "sizeof" PACKED "packed" LONG_PACKED "__packed__"
    ALIGNED "aligned" LONG_ALIGNED "__aligned__" VIRTUAL "virtual" OVERRIDE "override" FRIEND "friend"
    MUTABLE "mutable" SHARED "__shared__" STATIC_ASSERT "static_assert" CONSTEVAL "consteval" CONCEPT "concept"
    NO_UNIQUE_ADDRESS "no_unique_address" VECTOR_SIZE "vector_size" LONG_VECTOR_SIZE "__vector_size__" THRUST "thrust" CUB "cub"
}

/// Every spelling met so far. The standard hash map would take most of the lexer's time.
pub struct Spellings {
    texts: Vec<Box<str>>,
    /// Open addressing: each slot is a hash and a number, or has the number 0.
    slots: Vec<(usize, Sym)>,
}

impl Spellings {
    pub fn new() -> Self {
        let texts = (0..128_u8).map(|code| char::from(code).to_string().into()).collect();
        let mut all = Self { texts, slots: vec![(0, 0); 1 << 12] };
        for text in KNOWN {
            all.number(text);
        }
        all
    }

    pub fn number(&mut self, text: &str) -> Sym {
        let bytes = text.as_bytes();
        if let [code] = *bytes {
            return Sym::from(code);
        }
        let (mut hash, mut index, len) = (0_usize, 0, bytes.len());
        while index < len {
            hash = (hash * 1_009 + bytes[index] as usize) % 2_097_143;
            index += 1;
        }
        let slots = &mut *self.slots;
        let mask = slots.len() - 1;
        let mut slot = (hash * 61) & mask;
        while slots[slot].1 != 0 {
            let (other, sym) = slots[slot];
            if other == hash && *self.texts[sym as usize] == *text {
                return sym;
            }
            slot = (slot + 1) & mask;
        }
        let sym = Sym::try_from(self.texts.len()).expect("the limits allow fewer spellings");
        slots[slot] = (hash, sym);
        self.texts.push(text.into());
        if 2 * self.texts.len() > mask {
            self.grow();
        }
        sym
    }

    fn grow(&mut self) {
        let mut slots = vec![(0, 0); 4 * self.slots.len()];
        for &(hash, sym) in self.slots.iter().filter(|slot| slot.1 != 0) {
            let mut slot = (hash * 61) % slots.len();
            while slots[slot].1 != 0 {
                slot = (slot + 1) % slots.len();
            }
            slots[slot] = (hash, sym);
        }
        self.slots = slots;
    }

    pub fn len(&self) -> usize {
        self.texts.len()
    }

    pub fn text(&self, sym: Sym) -> &str {
        &self.texts[sym as usize]
    }

    /// The tokens as they were written, with single spaces.
    pub fn join(&self, tokens: &[Token]) -> String {
        let mut text = String::new();
        for (index, token) in tokens.iter().enumerate() {
            if index > 0 && (token.spaced || token.is_word() && tokens[index - 1].is_word()) {
                text.push(' ');
            }
            text.push_str(self.text(token.sym));
        }
        text
    }
}

/// The index of the bracket that closes the one at `open`.
pub fn closing(tokens: &[Token], open: usize) -> Option<usize> {
    let (mut depth, mut index, len) = (0_usize, open, tokens.len());
    while index < len {
        match tokens[index].sym {
            sym::OPEN | sym::BRACKET | sym::BRACE => depth += 1,
            sym::CLOSE | sym::END_BRACKET | sym::END_BRACE if depth <= 1 => return Some(index),
            sym::CLOSE | sym::END_BRACKET | sym::END_BRACE => depth -= 1,
            _ => {}
        }
        index += 1;
    }
    None
}

/// The spelling at `index`, or [`sym::NONE`] past the end.
pub fn sym_at(tokens: &[Token], index: usize) -> Sym {
    if index < tokens.len() { tokens[index].sym } else { sym::NONE }
}

/// The index of the first `wanted` outside all brackets, angle brackets included.
pub fn find(tokens: &[Token], wanted: Sym) -> Option<usize> {
    let (mut angles, mut index) = (0_usize, 0);
    while index < tokens.len() {
        match tokens[index].sym {
            found if found == wanted && angles == 0 => return Some(index),
            sym::OPEN | sym::BRACKET | sym::BRACE => index = closing(tokens, index)?,
            sym::LESS if opens_arguments(tokens, index) => angles += 1,
            sym::GREATER if index == 0 || tokens[index - 1].sym != sym::MINUS => {
                angles = angles.saturating_sub(1);
            }
            _ => {}
        }
        index += 1;
    }
    None
}

/// Whether the `<` at `index` follows a name, and is no part of `<<` or `<=`.
fn opens_arguments(tokens: &[Token], index: usize) -> bool {
    index > 0
        && tokens[index - 1].is_word()
        && !matches!(sym_at(tokens, index + 1), sym::LESS | sym::EQUALS)
}

/// What lies between the `<` at the start and its `>`, and what follows that.
pub fn angled(tokens: &[Token]) -> Option<(&[Token], &[Token])> {
    let inside = tokens.get(1..).filter(|_| tokens[0].sym == sym::LESS)?;
    let end = find(inside, sym::GREATER)?;
    Some((&inside[..end], &inside[end + 1..]))
}

/// The items of a list with commas.
pub fn items(mut tokens: &[Token]) -> Vec<&[Token]> {
    let mut items = Vec::new();
    while !tokens.is_empty() {
        let end = find(tokens, sym::COMMA).unwrap_or(tokens.len());
        items.push(&tokens[..end]);
        tokens = tokens.get(end + 1..).unwrap_or_default();
    }
    items
}

/// Splits `declaration = value` at its `=`.
pub fn split_value(tokens: &[Token]) -> (&[Token], Option<&[Token]>) {
    find(tokens, sym::EQUALS).map_or((tokens, None), |at| (&tokens[..at], Some(&tokens[at + 1..])))
}
