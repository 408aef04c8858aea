//! Integer constant expressions: the conditions of `#if`, template arguments and array lengths.

use super::limits;
use super::token::{Kind, Spellings, Sym, Token, sym, sym_at};

/// As much of an integer type as arithmetic depends on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Width {
    pub bits: u32,
    pub is_signed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Integer {
    pub value: i128,
    width: Width,
}

impl Integer {
    /// An `int`, or a `long` if that is needed.
    pub fn plain(value: i128) -> Self {
        let bits = if i32::try_from(value).is_ok() { 32 } else { 64 };
        Self { value, width: Width { bits, is_signed: true } }
    }

    /// `value` converted to a type, and then promoted.
    pub fn of(value: i128, width: Width) -> Self {
        let unused = 128 - width.bits;
        let value = if width.is_signed {
            value << unused >> unused
        } else {
            (value.cast_unsigned() << unused >> unused).cast_signed()
        };
        if width.bits < 32 { Self::plain(value) } else { Self { value, width } }
    }

    /// The type in which it is combined with `other`.
    fn common(self, other: Self) -> Width {
        std::cmp::max_by_key(self.width, other.width, |width| (width.bits, !width.is_signed))
    }
}

/// One step of an expression, in postfix order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Value(Integer),
    /// The value of a macro that the source does not settle.
    Macro(Sym),
    /// Whether such a macro is defined.
    Defined(Sym),
    Unary(u8),
    Binary([u8; 2]),
    Choice,
}

impl Step {
    pub fn truth(holds: bool) -> Self {
        Self::Value(Integer::plain(holds.into()))
    }
}

/// Reads the name at the start of the tokens, and says how many of them it took.
pub type Names<'a> = dyn FnMut(&[Token]) -> Option<(Step, usize)> + 'a;

struct Parser<'a, 'b> {
    rest: &'a [Token],
    spellings: &'a Spellings,
    names: &'a mut Names<'b>,
    int_bits: u32,
    steps: Vec<Step>,
}

/// `int_bits` is 32, except in an `#if`, which computes with 64.
pub fn parse(
    tokens: &[Token],
    spellings: &Spellings,
    int_bits: u32,
    names: &mut Names<'_>,
) -> Option<Vec<Step>> {
    let mut parser = Parser { rest: tokens, spellings, names, int_bits, steps: Vec::new() };
    parser.choice(0)?;
    parser.rest.is_empty().then_some(parser.steps)
}

fn precedence(operator: [u8; 2]) -> Option<u8> {
    Some(match &operator {
        b"||" => 1,
        b"&&" => 2,
        b"| " => 3,
        b"^ " => 4,
        b"& " => 5,
        b"==" | b"!=" => 6,
        b"< " | b"> " | b"<=" | b">=" => 7,
        b"<<" | b">>" => 8,
        b"+ " | b"- " => 9,
        b"* " | b"/ " | b"% " => 10,
        _ => return None,
    })
}

impl Parser<'_, '_> {
    fn eat(&mut self, wanted: Sym) -> Option<()> {
        (sym_at(self.rest, 0) == wanted).then(|| self.rest = &self.rest[1..])
    }

    fn choice(&mut self, depth: usize) -> Option<()> {
        self.binary(0, depth)?;
        if self.eat(sym::QUESTION).is_some() {
            self.choice(depth + 1)?;
            self.eat(sym::COLON)?;
            self.choice(depth + 1)?;
            self.steps.push(Step::Choice);
        }
        Some(())
    }

    /// The next operator, its precedence, and how many tokens it is.
    fn operator(&self) -> Option<([u8; 2], u8, usize)> {
        let mark =
            |token: &Token| u8::try_from(token.sym).ok().filter(|_| token.kind == Kind::Mark);
        let first = self.rest.first()?;
        let second = self.rest.get(1).filter(|next| !next.spaced).and_then(mark);
        let (operator, len) = match (self.spellings.text(first.sym), second) {
            ("and", _) => (*b"&&", 1),
            ("or", _) => (*b"||", 1),
            (_, Some(second)) if precedence([mark(first)?, second]).is_some() => {
                ([mark(first)?, second], 2)
            }
            _ => ([mark(first)?, b' '], 1),
        };
        Some((operator, precedence(operator)?, len))
    }

    fn binary(&mut self, above: u8, depth: usize) -> Option<()> {
        self.operand(depth)?;
        while let Some((operator, level, len)) = self.operator().filter(|found| found.1 > above) {
            self.rest = &self.rest[len..];
            self.binary(level, depth + 1)?;
            self.steps.push(Step::Binary(operator));
        }
        Some(())
    }

    fn operand(&mut self, depth: usize) -> Option<()> {
        let (token, after) = self.rest.split_first().filter(|_| depth < limits::DEPTH)?;
        let whole = std::mem::replace(&mut self.rest, after);
        let step = match self.spellings.text(token.sym) {
            "(" => return self.choice(depth + 1).and_then(|()| self.eat(sym::CLOSE)),
            "not" => self.operand(depth + 1).map(|()| Step::Unary(b'!'))?,
            mark @ ("!" | "~" | "-" | "+") => {
                self.operand(depth + 1).map(|()| Step::Unary(mark.as_bytes()[0]))?
            }
            "true" => Step::truth(true),
            "false" => Step::truth(false),
            text if matches!(token.kind, Kind::Number | Kind::Quoted) => {
                Step::Value(literal(text, self.int_bits)?)
            }
            _ => {
                let (step, len) = (self.names)(whole)?;
                self.rest = whole.get(len..)?;
                step
            }
        };
        self.steps.push(step);
        Some(())
    }
}

fn literal(text: &str, int_bits: u32) -> Option<Integer> {
    if let [b'\'', code, b'\''] = *text.as_bytes() {
        return Some(Integer::plain(code.into()));
    }
    let digits = text.trim_end_matches(['u', 'U', 'l', 'L', 'z', 'Z']);
    let (suffix, digits) = (&text[digits.len()..], digits.replace('\'', ""));
    let (digits, radix) = match digits.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (digits, 16),
        Some(("0b" | "0B", digits)) => (digits, 2),
        _ => (&*digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    let value = u64::from_str_radix(digits, radix).ok()?;
    let is_unsigned = suffix.contains(['u', 'U']);
    let may_be_unsigned = is_unsigned || radix != 10;
    let is_long =
        suffix.len() > usize::from(is_unsigned) || value >> (31 + u8::from(may_be_unsigned)) > 0;
    let bits = if is_long { 64 } else { int_bits };
    Some(Integer::of(
        value.into(),
        Width { bits, is_signed: !is_unsigned && value >> (bits - 1) == 0 },
    ))
}

/// `None` after a division by zero or an overflow that matters. `macros` gives `None` for one that is
/// not defined.
pub fn evaluate(steps: &[Step], macros: &dyn Fn(Sym) -> Option<i128>) -> Option<Integer> {
    let mut stack: Vec<Option<Integer>> = Vec::with_capacity(8);
    for step in steps {
        let value = match *step {
            Step::Value(value) => Some(value),
            Step::Macro(name) => Some(Integer::plain(macros(name).unwrap_or(0))),
            Step::Defined(name) => Some(Integer::plain(macros(name).is_some().into())),
            Step::Unary(operator) => stack.pop()?.map(|Integer { value, width }| match operator {
                b'!' => Integer::plain((value == 0).into()),
                b'~' => Integer::of(!value, width),
                b'-' => Integer::of(-value, width),
                _ => Integer { value, width },
            }),
            Step::Binary(operator) => {
                let (right, left) = (stack.pop()?, stack.pop()?);
                left.and_then(|left| apply(operator, left, right))
            }
            Step::Choice => {
                let (otherwise, then, condition) = (stack.pop()?, stack.pop()?, stack.pop()?);
                condition.and_then(|condition| if condition.value == 0 { otherwise } else { then })
            }
        };
        stack.push(value);
    }
    stack.pop()?
}

fn apply(operator: [u8; 2], left: Integer, right: Option<Integer>) -> Option<Integer> {
    let truth = |holds: bool| Some(Integer::plain(holds.into()));
    let shift = || u32::try_from(right?.value).ok().filter(|&bits| bits < 64);
    let width = match operator {
        [b'&', b'&'] => return truth(left.value != 0 && right?.value != 0),
        [b'|', b'|'] => return truth(left.value != 0 || right?.value != 0),
        [b'<', b'<'] => {
            let shifted = left.value << shift()?;
            // In an `#if`, a truth value is wider than an `int`.
            let bits = if shift()? < left.width.bits { left.width.bits } else { 64 };
            return Some(Integer::of(shifted, Width { bits, ..left.width }));
        }
        [b'>', b'>'] => return Some(Integer { value: left.value >> shift()?, ..left }),
        _ => left.common(right?),
    };
    let (a, b) = (Integer::of(left.value, width).value, Integer::of(right?.value, width).value);
    let value = match operator {
        [b'=', _] => return truth(a == b),
        [b'!', _] => return truth(a != b),
        [b'<', b' '] => return truth(a < b),
        [b'>', b' '] => return truth(a > b),
        [b'<', _] => return truth(a <= b),
        [b'>', _] => return truth(a >= b),
        [b'|', _] => a | b,
        [b'^', _] => a ^ b,
        [b'&', _] => a & b,
        [b'+', _] => a + b,
        [b'-', _] => a - b,
        [b'*', _] => a.wrapping_mul(b),
        [b'/', _] => a.checked_div(b)?,
        _ => a.checked_rem(b)?,
    };
    Some(Integer::of(value, width))
}
