//! An instruction as it is written. Each modifier must be taken, so none is ever ignored.

use crate::arithmetic::Spread;
use crate::arithmetic::exact::Rounding;
use crate::error::{Error, Result};
use crate::syntax::statement::Operand;
use crate::types::{Space, Type};

pub(super) struct Written<'a> {
    opcode: &'a str,
    line: u32,
    pub(super) name: &'a str,
    modifiers: Vec<&'a str>,
    pub(super) operands: Vec<Operand<'a>>,
}

impl<'a> Written<'a> {
    pub(super) fn new(opcode: &'a str, line: u32) -> Self {
        let mut parts = opcode.split('.');
        let name = parts.next().unwrap_or_default();
        Self { opcode, line, name, modifiers: parts.collect(), operands: Vec::new() }
    }

    pub(super) fn unsupported(&self) -> Error {
        let tensor = ["mma", "wmma", "wgmma", "ldmatrix", "stmatrix", "movmatrix", "tcgen05"];
        let sort = if tensor.contains(&self.name) { "tensor-core " } else { "" };
        Error::unsupported(self.line, format_args!("the {sort}instruction `{:.120}`", self.opcode))
    }

    pub(super) fn malformed(&self, why: impl std::fmt::Display) -> Error {
        Error::malformed(self.line, format_args!("`{:.120}` {why}", self.opcode))
    }

    /// Takes the first modifier that `read` knows.
    pub(super) fn take<T>(&mut self, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        let mut each = self.modifiers.iter().enumerate();
        let (index, found) = each.find_map(|(index, word)| Some((index, read(word)?)))?;
        self.modifiers.remove(index);
        Some(found)
    }

    pub(super) fn flag(&mut self, name: &str) -> bool {
        self.take(|word| (word == name).then_some(())).is_some()
    }

    pub(super) fn choose<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        self.take(|word| choices.iter().find(|choice| choice.0 == word).map(|choice| choice.1))
    }

    /// [`choose`](Self::choose), where there is no default.
    pub(super) fn require<T: Copy>(&mut self, choices: &[(&str, T)]) -> Result<T> {
        self.choose(choices).ok_or_else(|| self.unsupported())
    }

    /// Takes modifiers that make no difference to a result.
    pub(super) fn ignore(&mut self, names: &[&str]) {
        self.modifiers.retain(|word| !names.contains(word));
    }

    /// Takes the likes of `.L1::evict_last`, and tells whether one of them adds an operand.
    pub(super) fn ignore_cache_hints(&mut self) -> bool {
        let has_policy = self.flag("L2::cache_hint");
        self.modifiers.retain(|word| !word.starts_with("L1::") && !word.starts_with("L2::"));
        has_policy
    }

    pub(super) fn ty(&mut self) -> Result<Type> {
        self.take(Type::named).ok_or_else(|| self.unsupported())
    }

    pub(super) fn has_float_type(&self) -> bool {
        self.modifiers.iter().any(|word| Type::named(word).and_then(Type::format).is_some())
    }

    /// That of what it computes. No modifier has been taken yet.
    pub(super) fn spread(&self) -> Spread {
        let types: Vec<_> = self.modifiers.iter().filter_map(|word| Type::named(word)).collect();
        let (is_float, has) = (self.has_float_type(), |word| self.modifiers.contains(&word));
        let is_pair = |ty: &Type| matches!(ty, Type::Pair(_)) && ty.bits() == 32;
        match (self.name, &types[..]) {
            ("cvt", [pair @ Type::Pair(_), Type::Float(_)]) => {
                Spread::Packed(pair.bits() as u8 / 2)
            }
            ("cvt", [_, source, ..]) if is_float || has("sat") => {
                Spread::Whole(source.bits() as u8)
            }
            (
                "mov" | "selp" | "cvt" | "cvta" | "and" | "or" | "xor" | "not" | "lop3" | "shl"
                | "shr" | "shf" | "prmt" | "bfe" | "bfi" | "brev" | "szext" | "ld" | "st" | "atom"
                | "red" | "wmma" | "ldmatrix" | "stmatrix" | "movmatrix",
                _,
            ) => Spread::Bits,
            ("add" | "sub" | "mul" | "mad" | "neg" | "dp4a" | "dp2a", [_, ..])
                if !is_float && !["hi", "cc", "sat"].into_iter().any(has) =>
            {
                Spread::Upward
            }
            ("setp" | "set", _) if !is_float => Spread::Comparison,
            (name, [_, ..]) if name != "setp" && types.iter().all(is_pair) => Spread::Halves,
            _ => Spread::Whole(64),
        }
    }

    pub(super) fn space(&mut self) -> Space {
        self.take(Space::named).unwrap_or(Space::Generic)
    }

    /// `.rn` and its kin, or with the suffix `i`, `.rni` and its kin.
    pub(super) fn rounding(&mut self, suffix: &str) -> Option<Rounding> {
        self.take(|word| match word.strip_suffix(suffix)? {
            "rn" => Some(Rounding::Nearest),
            "rz" => Some(Rounding::Zero),
            "rm" => Some(Rounding::Down),
            "rp" => Some(Rounding::Up),
            _ => None,
        })
    }

    /// Checks that every modifier has been taken.
    pub(super) fn finish(&self) -> Result<()> {
        if self.modifiers.is_empty() { Ok(()) } else { Err(self.unsupported()) }
    }

    /// The operands, once the modifiers have been taken.
    pub(super) fn counted(&self, count: usize) -> Result<&[Operand<'a>]> {
        self.finish()?;
        match self.operands.len() {
            found if found == count => Ok(&self.operands),
            found => Err(self.malformed(format_args!("takes {count} operands, not {found}"))),
        }
    }
}
