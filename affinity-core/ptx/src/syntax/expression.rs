//! Constant expressions of integers.

use super::lex::{Lexer, Number, Token};
use crate::error::Result;

const MAX_DEPTH: usize = 64;

fn precedence(operator: char) -> Option<u8> {
    ["|", "^", "&", "<>", "+-", "*/"]
        .iter()
        .zip(1..)
        .find(|(signs, _)| signs.contains(operator))
        .map(|found| found.1)
}

/// A number, or an expression that gives one.
pub(crate) fn constant(lexer: &mut Lexer<'_>) -> Result<Number> {
    above(lexer, 0, 0)
}

/// The `+4` or `-2*8` after a name, or 0.
pub(crate) fn offset(lexer: &mut Lexer<'_>) -> Result<u64> {
    let has_one = lexer.eat_sign('+')? || lexer.token == Token::Sign('-');
    if has_one { constant(lexer).and_then(|number| integer(lexer, number)) } else { Ok(0) }
}

pub(crate) fn integer(lexer: &Lexer<'_>, number: Number) -> Result<u64> {
    match number {
        Number::Integer(value) => Ok(value),
        _ => Err(lexer.malformed("expected an integer, found a float")),
    }
}

fn above(lexer: &mut Lexer<'_>, level: u8, depth: usize) -> Result<Number> {
    let mut left = operand(lexer, depth)?;
    while let Token::Sign(operator) = lexer.token
        && let Some(own) = precedence(operator).filter(|&own| own > level)
    {
        lexer.next()?;
        if "<>".contains(operator) {
            lexer.sign(operator)?;
        }
        let right = above(lexer, own, depth + 1)?;
        let (a, b) = (integer(lexer, left)? as i64, integer(lexer, right)? as i64);
        left = Number::Integer(match operator {
            '|' => a | b,
            '^' => a ^ b,
            '&' => a & b,
            '<' => a.wrapping_shl(b as u32),
            '>' => a.wrapping_shr(b as u32),
            '+' => a.wrapping_add(b),
            '-' => a.wrapping_sub(b),
            '*' => a.wrapping_mul(b),
            _ => {
                a.checked_div(b).ok_or_else(|| lexer.malformed("a constant is divided by zero"))?
            }
        } as u64);
    }
    Ok(left)
}

fn operand(lexer: &mut Lexer<'_>, depth: usize) -> Result<Number> {
    let Token::Sign(sign @ ('(' | '-' | '+' | '~')) = lexer.token else { return lexer.number() };
    if depth >= MAX_DEPTH {
        return Err(
            lexer.malformed(format_args!("an expression is nested deeper than {MAX_DEPTH}"))
        );
    }
    lexer.next()?;
    let inner = if sign == '(' { above(lexer, 0, depth + 1) } else { operand(lexer, depth + 1) }?;
    match sign {
        '(' => lexer.sign(')').map(|()| inner),
        '-' => Ok(inner.negated()),
        '~' => integer(lexer, inner).map(|value| Number::Integer(!value)),
        _ => Ok(inner),
    }
}
