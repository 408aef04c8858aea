//! What a declaration takes, and the numbers in that which its conditions can see.

use std::ops::{Range, RangeInclusive};

use super::word::Word;
use crate::__private::fields::Field;

/// The length that stands for `None`.
pub(super) const ABSENT: i128 = -1;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Value,
    Buffer { write: bool, optional: bool },
    Variable,
}

/// A parameter, a field of a struct with buffers, or a variable.
pub(super) struct Input {
    /// As in `p.x`.
    pub(super) name: String,
    pub(super) role: Role,
    /// The size of the value or of an element, and its words.
    pub(super) bytes: usize,
    pub(super) words: Vec<Word>,
    pub(super) knobs: Range<usize>,
}

/// A number that the search can change: a buffer's length, or a word of a value.
pub(super) struct Knob {
    pub(super) input: usize,
    /// A length has none.
    pub(super) word: Option<Word>,
    /// What a condition may call it.
    pub(super) names: Vec<String>,
    /// Lengths that a `#[len]` makes equal have the same.
    pub(super) tie: usize,
}

#[derive(Default)]
pub(super) struct Inputs {
    pub(super) all: Vec<Input>,
    pub(super) knobs: Vec<Knob>,
}

impl Inputs {
    pub(super) fn add(&mut self, name: &str, role: Role, bytes: usize, field: &Field) {
        let (input, first, words) = (self.all.len(), self.knobs.len(), Word::all(field));
        let knobs = match role {
            Role::Value => words.iter().copied().map(Some).collect(),
            Role::Buffer { .. } => vec![None],
            Role::Variable => Vec::new(),
        };
        for word in knobs {
            let field = word.map(|word| word.name).filter(|name| !name.is_empty());
            let names = field.or(name.rsplit('.').next()).map(str::to_owned).into_iter().collect();
            self.knobs.push(Knob { input, word, names, tie: self.knobs.len() });
        }
        let knobs = first..self.knobs.len();
        self.all.push(Input { name: name.to_owned(), role, bytes, words, knobs });
    }

    /// Notes that `param` is the length of these buffers.
    pub(super) fn tie(&mut self, param: &str, buffers: &[&str]) {
        let named = self.all.iter().filter(|input| buffers.contains(&&*input.name));
        let ties: Vec<_> = named.map(|input| self.knobs[input.knobs.start].tie).collect();
        for knob in self.knobs.iter_mut().filter(|knob| ties.contains(&knob.tie)) {
            knob.tie = ties[0];
            knob.names.push(param.to_owned());
        }
    }

    /// What a knob can be, if no buffer has more than `most_bytes`.
    pub(super) fn range(&self, knob: usize, most_bytes: usize) -> RangeInclusive<i128> {
        let Knob { input, word, .. } = self.knobs[knob];
        let Input { role, bytes, .. } = self.all[input];
        let least = if let Role::Buffer { optional: true, .. } = role { ABSENT } else { 0 };
        word.map_or(least..=(most_bytes / bytes.max(1)) as i128, Word::range)
    }

    /// Sets a knob, and those that are tied to it.
    pub(super) fn set(&self, numbers: &mut [i128], knob: usize, number: i128) {
        numbers[knob] = number;
        for (other, own) in self.knobs.iter().zip(numbers) {
            if other.tie == self.knobs[knob].tie && *own != ABSENT && number != ABSENT {
                *own = number;
            }
        }
    }

    pub(super) fn is_float(&self, knob: usize) -> bool {
        self.knobs[knob].word.is_some_and(Word::is_float)
    }

    /// The lengths and the integers among `numbers`.
    pub(super) fn integers(&self, numbers: &[i128]) -> Vec<i128> {
        (0..numbers.len()).filter(|&knob| !self.is_float(knob)).map(|knob| numbers[knob]).collect()
    }
}

impl Input {
    /// How many elements it has in memory.
    pub(super) fn len(&self, numbers: &[i128]) -> usize {
        match self.role {
            Role::Value => 0,
            Role::Buffer { .. } => numbers[self.knobs.start].max(0) as usize,
            Role::Variable => 1,
        }
    }

    pub(super) fn is_absent(&self, numbers: &[i128]) -> bool {
        matches!(self.role, Role::Buffer { .. }) && numbers[self.knobs.start] == ABSENT
    }

    /// The bytes of one that is a value.
    pub(super) fn value(&self, numbers: &[i128]) -> Vec<u8> {
        let mut value = vec![0; self.bytes];
        for (word, &number) in self.words.iter().zip(&numbers[self.knobs.clone()]) {
            word.write(&mut value, number);
        }
        value
    }
}
