//! The macros that a source tests but does not settle, such as `__CUDA_ARCH__`, and the choice of values
//! for them that reaches each different outcome of its `#if`s.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::system;
use crate::expression::{Step, evaluate};
use crate::token::{Place, Spellings, Sym};

/// How many combinations of values are tried for the macros of one condition.
const COMBINATIONS: usize = 256;
/// How many configurations are proposed in all.
const TRIES: usize = 8192;
/// How many may wait that only combine branches which have been taken.
const WAITING: usize = 256;

/// The values of such macros. One that is not listed is undefined, or has the compiler's likeliest.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Configuration(Vec<(Sym, Option<i128>)>);

impl Configuration {
    pub fn holds(&self, condition: &[Step], spellings: &Spellings) -> Option<bool> {
        let value = |name| {
            for &(listed, value) in &self.0 {
                if listed == name {
                    return value;
                }
            }
            likeliest(name, spellings)
        };
        evaluate(condition, &value).map(|outcome| outcome.value != 0)
    }

    fn with(&self, name: Sym, value: Option<i128>, spellings: &Spellings) -> Self {
        let mut values: Vec<_> = self.0.iter().copied().filter(|old| old.0 != name).collect();
        if value != likeliest(name, spellings) {
            values.insert(values.partition_point(|old| old.0 < name), (name, value));
        }
        Self(values)
    }
}

fn likeliest(name: Sym, spellings: &Spellings) -> Option<i128> {
    system::compiler_values(spellings.text(name)).map(|values| values[0])
}

/// A condition on such macros that a reading met, how it came out, and the `#if`s that have it.
pub struct Outcome {
    pub condition: Vec<Step>,
    pub holds: bool,
    pub places: Vec<Place>,
}

/// Finds the configurations that would read differently from all that have been read: first those
/// that take a branch which none has taken, and then the other combinations of branches.
#[derive(Default)]
pub struct Search {
    read: Vec<Vec<Outcome>>,
    taken: BTreeSet<(Place, bool)>,
    /// Each with the reading that it was derived from.
    branches: VecDeque<(Configuration, usize)>,
    combinations: VecDeque<Configuration>,
    tries: usize,
    /// Whether a branch that some configuration takes may be left unread.
    pub is_cut_short: bool,
}

impl Search {
    /// Notes a reading, and proposes other values for the macros of each of its conditions.
    pub fn note(&mut self, from: &Configuration, outcomes: Vec<Outcome>, spellings: &Spellings) {
        let mut groups: BTreeMap<BTreeSet<Sym>, BTreeSet<i128>> = BTreeMap::new();
        for Outcome { condition, holds, places } in &outcomes {
            let (mut names, mut numbers) = (BTreeSet::new(), Vec::new());
            for step in condition {
                match *step {
                    Step::Macro(name) | Step::Defined(name) => drop(names.insert(name)),
                    Step::Value(number) => numbers.push(number.value),
                    _ => {}
                }
            }
            groups.entry(names).or_default().extend(numbers);
            self.taken.extend(places.iter().map(|&at| (at, *holds)));
        }
        self.read.push(outcomes);
        for (names, numbers) in groups {
            let is_open = |one: &Outcome| {
                let is_among = |step: &Step| matches!(step, Step::Macro(name) | Step::Defined(name) if names.contains(name));
                self.has_untaken_branch(one) && one.condition.iter().any(is_among)
            };
            let matters = self.read[self.read.len() - 1].iter().any(is_open);
            if !matters && self.combinations.len() >= WAITING {
                continue;
            }
            let mut combinations = vec![from.clone()];
            for name in names {
                let values = candidates(spellings.text(name), &numbers);
                self.is_cut_short |= matters && combinations.len() * values.len() > COMBINATIONS;
                let vary =
                    |value| combinations.iter().map(move |one| one.with(name, value, spellings));
                combinations = values.into_iter().flat_map(vary).take(COMBINATIONS).collect();
            }
            self.tries += combinations.len();
            if self.tries > TRIES {
                self.is_cut_short |= matters;
            } else if matters {
                self.branches
                    .extend(combinations.into_iter().map(|one| (one, self.read.len() - 1)));
            } else {
                self.combinations.extend(combinations);
            }
        }
    }

    fn has_untaken_branch(&self, outcome: &Outcome) -> bool {
        outcome.places.iter().any(|&at| !self.taken.contains(&(at, !outcome.holds)))
    }

    fn is_new(&self, next: &Configuration, spellings: &Spellings) -> bool {
        let differs = |one: &Outcome| next.holds(&one.condition, spellings) != Some(one.holds);
        self.read.iter().all(|read| read.iter().any(differs))
    }

    /// A configuration that may take a branch for the first time.
    pub fn next_branch(&mut self, spellings: &Spellings) -> Option<Configuration> {
        loop {
            let (next, from) = self.branches.pop_front()?;
            let is_first = |one: &Outcome| {
                self.has_untaken_branch(one)
                    && next.holds(&one.condition, spellings) == Some(!one.holds)
            };
            if !self.read[from].iter().any(is_first) {
                self.combinations.push_back(next);
            } else if self.is_new(&next, spellings) {
                return Some(next);
            }
        }
    }

    /// Any other that reads differently.
    pub fn next_combination(&mut self, spellings: &Spellings) -> Option<Configuration> {
        loop {
            let next = self.combinations.pop_front()?;
            if self.is_new(&next, spellings) {
                return Some(next);
            }
        }
    }
}

/// The values worth trying for a macro that is compared with these numbers.
fn candidates(name: &str, numbers: &BTreeSet<i128>) -> Vec<Option<i128>> {
    let Some(usual) = system::compiler_values(name) else {
        let near = numbers.iter().flat_map(|&number| [number, number + 1]);
        let values: BTreeSet<_> = near.chain([1]).collect();
        return std::iter::once(None).chain(values.into_iter().map(Some)).collect();
    };
    // A number in the condition is a further value if it is no older than the oldest known.
    let oldest = usual.iter().min().copied().unwrap_or_default();
    let range = oldest..=2 * usual.iter().max().copied().unwrap_or_default();
    let further = numbers.range(range).filter(|number| usual.len() > 1 && !usual.contains(number));
    usual.iter().chain(further).copied().map(Some).collect()
}
