//! Which buffers each register may point into.
//!
//! An address alone would not do: one that runs off a buffer may land in the next. The analysis ignores
//! the order of instructions, which loses little, as compilers assign most registers once.

use crate::code::{Code, Constant, Flow};

/// Compilers' code needs a few.
const MAX_PASSES: usize = 64;

/// It may be a number.
const NUMBER: u8 = 1;
/// It may be a number, or a pointer to anywhere.
const FOREIGN: u8 = 2;
/// It is made of pointers in some other way than by adding an offset, as the distance between two views is.
const WILD: u8 = 4;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Origin {
    /// A bit for each of the first 64 views.
    pub(super) views: u64,
    /// The views that it may have been loaded from.
    pub(super) tables: u64,
    flags: u8,
}

impl Origin {
    pub(super) const FOREIGN: Self = Self { views: 0, tables: 0, flags: FOREIGN };
    const NUMBER: Self = Self { views: 0, tables: 0, flags: NUMBER };

    pub(super) fn view(index: usize) -> Self {
        if index < 64 { Self { views: 1 << index, ..Self::default() } } else { Self::FOREIGN }
    }

    /// Whether it can be valid only inside one of its views.
    pub(super) fn is_confined(self) -> bool {
        self.views != 0 && self.flags & (FOREIGN | WILD) == 0
    }

    fn or(self, other: Self) -> Self {
        Self {
            views: self.views | other.views,
            tables: self.tables | other.tables,
            flags: self.flags | other.flags,
        }
    }

    fn mixed(self) -> Self {
        Self { flags: self.flags | if self.views == 0 { NUMBER } else { WILD }, ..self }
    }

    /// The distance between two pointers into one view is a number.
    fn minus(self, other: Self) -> Self {
        if self == other && self.views.is_power_of_two() && self.flags == 0 {
            Self::NUMBER
        } else {
            self.plus(other.mixed())
        }
    }

    /// What is added to a pointer is an offset, whatever else it might have been.
    fn plus(self, other: Self) -> Self {
        let (both, is_pointer) = (self.or(other), |one: Self| one.views != 0 && one.flags == 0);
        if self == Self::default() || other == Self::default() {
            Self::default()
        } else if is_pointer(self) || is_pointer(other) {
            Self { flags: both.flags & WILD, ..both }
        } else {
            both
        }
    }
}

/// Each register's origin, given those of the kernel's arguments and the variables' addresses.
pub(super) fn analyse(code: &Code, of: impl Fn(Constant) -> Origin) -> Vec<Origin> {
    let mut origins = vec![Origin::default(); code.registers as usize];
    for &(register, constant) in &code.constants {
        origins[register as usize] =
            if let Constant::Number(_) = constant { Origin::NUMBER } else { of(constant) };
    }
    for _ in 0..MAX_PASSES {
        let mut has_changed = false;
        for &(to, flow) in &code.flows {
            let new = origins[to as usize].or(match flow {
                Flow::Copy(from) => origins[from as usize],
                Flow::Sum(a, b) => origins[a as usize].plus(origins[b as usize]),
                Flow::Difference(a, b) => origins[a as usize].minus(origins[b as usize]),
                Flow::Mix(from) => origins[from as usize].mixed(),
                Flow::Load(from) => {
                    Origin { tables: origins[from as usize].views, ..Origin::FOREIGN }
                }
                Flow::Unknown => Origin::FOREIGN,
            });
            has_changed |= std::mem::replace(&mut origins[to as usize], new) != new;
        }
        if !has_changed {
            return origins;
        }
    }
    vec![Origin::FOREIGN; origins.len()]
}
