//! Evaluating a `#[requires]` condition or a `#[grid]`, whose arithmetic must neither wrap nor panic.

use std::cell::Cell;
use std::fmt::Debug;

use crate::Error;

/// A number in a condition. Each method gives `None` where the true result does not fit.
#[diagnostic::on_unimplemented(
    message = "`#[requires]` and `#[grid]` cannot check arithmetic on `{Self}` for overflow",
    label = "not a primitive number",
    note = "convert it to one, or call a function that does this part and checks it"
)]
#[expect(missing_docs, reason = "they are the operators and methods of the same names")]
pub trait Arithmetic: Copy {
    const ZERO: Self;
    const ONE: Self;
    fn add(self, other: Self) -> Option<Self>;
    fn sub(self, other: Self) -> Option<Self>;
    fn mul(self, other: Self) -> Option<Self>;
    fn div(self, other: Self) -> Option<Self>;
    fn rem(self, other: Self) -> Option<Self>;
    fn div_euclid(self, other: Self) -> Option<Self>;
    fn rem_euclid(self, other: Self) -> Option<Self>;
    fn abs(self) -> Option<Self>;
    fn neg(self) -> Option<Self> {
        Self::ZERO.sub(self)
    }
    fn shl(self, _bits: u32) -> Option<Self> {
        None
    }
    fn shr(self, _bits: u32) -> Option<Self> {
        None
    }
    fn pow(self, _exponent: u32) -> Option<Self> {
        None
    }
    fn div_ceil(self, _other: Self) -> Option<Self> {
        None
    }
    fn next_multiple_of(self, other: Self) -> Option<Self> {
        self.div_ceil(other)?.mul(other)
    }
    fn next_power_of_two(self) -> Option<Self> {
        None
    }
}

/// A number, or a reference to one.
#[diagnostic::on_unimplemented(
    message = "`#[requires]` and `#[grid]` cannot check arithmetic on `{Self}` for overflow",
    label = "not a primitive number, or not of the other operand's type",
    note = "convert it, or call a function that does this part and checks it"
)]
pub trait Operand<T> {
    /// The number.
    fn number(self) -> T;
}

#[diagnostic::do_not_recommend]
impl<T: Arithmetic> Operand<T> for T {
    #[inline]
    fn number(self) -> T {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<T: Arithmetic> Operand<T> for &T {
    #[inline]
    fn number(self) -> T {
        *self
    }
}

/// Either side of an `as`.
#[diagnostic::on_unimplemented(
    message = "`#[requires]` and `#[grid]` cannot check a cast of `{Self}` for lost bits",
    label = "not a primitive",
    note = "call a function that does this part and checks it"
)]
pub trait Cast: Copy {
    /// A cast to a float rounds, and never wraps.
    const IS_FLOAT: bool = false;
    /// Whether its whole part is negative, and the magnitude of that. `None` if no integer can hold it.
    fn exact(self) -> Option<(bool, u128)>;
}

#[diagnostic::do_not_recommend]
impl Cast for bool {
    fn exact(self) -> Option<(bool, u128)> {
        Some((false, self.into()))
    }
}

#[diagnostic::do_not_recommend]
impl Cast for char {
    fn exact(self) -> Option<(bool, u128)> {
        Some((false, self.into()))
    }
}

/// What is named on the left of an `as`. `primitive` is the inherent method where that applies, and else [`NotPrimitive`]'s.
pub struct CastSource<T>(pub T);

impl<T: Cast> CastSource<T> {
    /// The value itself.
    #[inline]
    pub fn primitive(self, _: fn(T) -> i128) -> T {
        self.0
    }
}

/// An enum on the left of an `as`.
pub trait NotPrimitive<T> {
    /// Its discriminant.
    fn primitive(self, discriminant: fn(T) -> i128) -> i128;
}

impl<T> NotPrimitive<T> for CastSource<T> {
    #[inline]
    fn primitive(self, discriminant: fn(T) -> i128) -> i128 {
        discriminant(self.0)
    }
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Arithmetic for $integer {
            const ZERO: Self = 0;
            const ONE: Self = 1;
            integers!(add: checked_add, sub: checked_sub, mul: checked_mul, div: checked_div, rem: checked_rem);
            integers!(div_euclid: checked_div_euclid, rem_euclid: checked_rem_euclid);

            fn abs(self) -> Option<Self> {
                if self > 0 { Some(self) } else { Arithmetic::neg(self) }
            }

            #[inline]
            fn shl(self, bits: u32) -> Option<Self> {
                self.checked_shl(bits).filter(|shifted| shifted >> bits == self)
            }

            #[inline]
            fn shr(self, bits: u32) -> Option<Self> {
                self.checked_shr(bits)
            }

            fn pow(self, exponent: u32) -> Option<Self> {
                self.checked_pow(exponent)
            }

            #[inline]
            fn div_ceil(self, other: Self) -> Option<Self> {
                let rest = self.checked_rem(other)?;
                Some(self / other + Self::from(rest != 0 && (rest > 0) == (other > 0)))
            }

            fn next_power_of_two(self) -> Option<Self> {
                u128::try_from(self).ok()?.checked_next_power_of_two()?.try_into().ok()
            }
        }

        #[diagnostic::do_not_recommend]
        impl Cast for $integer {
            #[inline]
            fn exact(self) -> Option<(bool, u128)> {
                let negative = || i128::try_from(self).ok().map(|value| (true, value.unsigned_abs()));
                u128::try_from(self).ok().map(|value| (false, value)).or_else(negative)
            }
        }
    )*};
    ($($name:ident: $checked:ident),*) => {$(
        #[inline]
        fn $name(self, other: Self) -> Option<Self> {
            self.$checked(other)
        }
    )*};
}
integers!(i8 u8 i16 u16 i32 u32 i64 u64 i128 u128 isize usize);

macro_rules! floats {
    ($($float:ty)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Arithmetic for $float {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            floats!(add: +, sub: -, mul: *, div: /, rem: %);

            fn div_euclid(self, other: Self) -> Option<Self> {
                Some(Self::div_euclid(self, other))
            }

            fn rem_euclid(self, other: Self) -> Option<Self> {
                Some(Self::rem_euclid(self, other))
            }

            fn abs(self) -> Option<Self> {
                Some(Self::abs(self))
            }
        }

        #[diagnostic::do_not_recommend]
        impl Cast for $float {
            const IS_FLOAT: bool = true;

            #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the fraction is meant to go")]
            fn exact(self) -> Option<(bool, u128)> {
                let magnitude = Self::abs(self) as u128;
                (!self.is_nan() && magnitude < u128::MAX).then_some((self <= -1.0, magnitude))
            }
        }
    )*};
    ($($name:ident: $operator:tt),*) => {$(
        #[inline]
        fn $name(self, other: Self) -> Option<Self> {
            Some(self $operator other)
        }
    )*};
}
floats!(f32 f64);

/// One evaluation of a condition or a grid.
#[derive(Default)]
pub struct Condition {
    overflowed: Cell<bool>,
}

impl Condition {
    /// `left` and `right` under an operator. After an overflow, the value no longer matters.
    #[inline]
    pub fn apply<T: Arithmetic>(
        &self,
        left: impl Operand<T>,
        right: impl Operand<T>,
        operator: fn(T, T) -> Option<T>,
    ) -> T {
        self.unary(left, |left| operator(left, right.number()))
    }

    /// Likewise, for a shift or a power.
    #[inline]
    pub fn shift<T: Arithmetic>(
        &self,
        left: impl Operand<T>,
        bits: impl TryInto<u32>,
        operator: fn(T, u32) -> Option<T>,
    ) -> T {
        self.unary(left, |left| operator(left, bits.try_into().ok()?))
    }

    /// Likewise, for one operand.
    #[inline]
    pub fn unary<T: Arithmetic>(
        &self,
        value: impl Operand<T>,
        operator: impl FnOnce(T) -> Option<T>,
    ) -> T {
        self.or_overflow(operator(value.number()), T::ONE)
    }

    /// Likewise, for `as`.
    #[inline]
    pub fn cast<T: Cast, U: Cast>(&self, value: T, cast: fn(T) -> U) -> U {
        let result = cast(value);
        let is_kept = U::IS_FLOAT || value.exact() == result.exact();
        self.or_overflow(is_kept.then_some(result), result)
    }

    /// Likewise, for an operand of a method that panics if that is less than `least`.
    #[inline]
    pub fn at_least<T: Arithmetic + PartialOrd>(&self, value: impl Operand<T>, least: T) -> T {
        self.or_overflow(Some(value.number()).filter(|value| *value >= least), least)
    }

    /// Likewise, for `Iterator::sum`.
    pub fn sum<T: Arithmetic>(&self, terms: impl Iterator<Item: Operand<T>>) -> T {
        terms.fold(T::ZERO, |sum, term| self.apply(sum, term, T::add))
    }

    /// Likewise, for `Iterator::product`.
    pub fn product<T: Arithmetic>(&self, factors: impl Iterator<Item: Operand<T>>) -> T {
        factors.fold(T::ONE, |product, factor| self.apply(product, factor, T::mul))
    }

    #[inline]
    fn or_overflow<T>(&self, result: Option<T>, otherwise: T) -> T {
        self.overflowed.set(self.overflowed.get() || result.is_none());
        result.unwrap_or(otherwise)
    }

    /// Whether a condition that came out as `value` holds.
    #[inline]
    pub fn holds(&self, value: bool) -> bool {
        value && !self.overflowed.get()
    }

    /// The error for a condition that does not hold, with the values of its sides and its parameters.
    #[cold]
    pub fn unmet(
        &self,
        kernel: &str,
        text: &str,
        sides: &[(&str, Option<String>)],
        params: &[(&str, Option<String>)],
    ) -> Error {
        let why = self.facts(sides, params);
        Error::invalid(format!(
            "{kernel} requires `{text}`, but {why}; pass arguments that meet the condition"
        ))
    }

    /// The error for a grid whose arithmetic has overflowed.
    #[cold]
    pub fn no_grid(&self, kernel: &str, text: &str, params: &[(&str, Option<String>)]) -> Error {
        let why = self.facts(&[], params);
        Error::invalid(format!(
            "{kernel} has the grid `{text}`, but {why}; pass arguments for which it can be computed, or compute it in a wider type"
        ))
    }

    fn facts(&self, sides: &[(&str, Option<String>)], params: &[(&str, Option<String>)]) -> String {
        let (sides, mut why) = if self.overflowed.get() {
            (&[][..], vec!["its arithmetic overflows or divides by zero".to_owned()])
        } else {
            (sides, Vec::new())
        };
        for (name, value) in sides.iter().chain(params) {
            let fact = value.as_ref().map(|value| format!("`{name}` is {value}"));
            why.extend(fact.filter(|fact| !why.contains(fact)));
        }
        match why.split_last() {
            None => "that is false".to_owned(),
            Some((only, [])) => only.clone(),
            Some((last, others)) => format!("{} and {last}", others.join(", ")),
        }
    }
}

/// `Shown(&value).text()` is the inherent method where that applies, and else [`NotShown`]'s.
pub struct Shown<'a, T: ?Sized>(pub &'a T);

impl<T: Debug + ?Sized> Shown<'_, T> {
    /// The value, for a message.
    pub fn text(&self) -> Option<String> {
        Some(format!("{:?}", self.0))
    }
}

/// A value that a message cannot show.
pub trait NotShown {
    /// Nothing.
    fn text(&self) -> Option<String> {
        None
    }
}

impl<T: ?Sized> NotShown for Shown<'_, T> {}
