//! The statements of a function's body.

use super::declaration::Declaration;
use super::expression::{self, constant};
use super::lex::{Lexer, Number, Token};
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) enum Operand<'a> {
    /// A register, a variable, a function or a label, and an offset.
    Name(&'a str, u64),
    Not(&'a str),
    Number(Number),
    /// `[name + offset]` or `[offset]`.
    Address(Option<&'a str>, u64),
    /// `{a, b}`, or a call's `(a, b)`.
    List(Vec<Operand<'a>>),
    /// `d|p`.
    Both(&'a str, &'a str),
}

/// A file's number, a line and a column.
pub(crate) type Location = [u64; 3];

pub(crate) enum Statement<'a> {
    Open,
    Close,
    Declarations(Vec<Declaration>),
    Label(&'a str),
    /// The labels that `brx.idx` chooses among, under a name.
    Targets(&'a str, Vec<String>),
    /// `.loc`, and where that was inlined.
    Location(Location, Option<Location>),
    /// An opcode with its modifiers, and its guard. Its operands are still to be read.
    Instruction(&'a str, Option<Operand<'a>>),
    /// It has no bearing on a run.
    Other,
}

impl<'a> Statement<'a> {
    pub(crate) fn read(lexer: &mut Lexer<'a>) -> Result<Self> {
        let line = lexer.at.line;
        match lexer.token {
            Token::Directive(word) if Declaration::starts_with(word) => {
                return Declaration::statement(lexer).map(Self::Declarations);
            }
            Token::Directive(_) | Token::Word(_) | Token::Sign('{' | '}' | '@' | ';') => {}
            _ => return Err(lexer.expected("an instruction")),
        }
        Ok(match lexer.next()? {
            Token::Sign('{') => Self::Open,
            Token::Sign('}') => Self::Close,
            Token::Sign('@') => {
                let guard = simple_operand(lexer)?;
                Self::Instruction(lexer.name()?, Some(guard))
            }
            Token::Directive("loc") => location(lexer)?,
            Token::Directive("pragma") => lexer.skip_statement().map(|()| Self::Other)?,
            Token::Directive(word) => {
                return Err(Error::unsupported(line, format_args!("the directive `.{word:.80}`")));
            }
            Token::Word(name) if lexer.eat_sign(':')? => match lexer.token {
                Token::Directive("callprototype" | "calltargets") => {
                    lexer.skip_statement().map(|()| Self::Other)?
                }
                Token::Directive("branchtargets") => {
                    lexer.next()?;
                    Self::Targets(name, lexer.list(';', |lexer| lexer.name().map(str::to_owned))?)
                }
                _ => Self::Label(name),
            },
            Token::Word(opcode) => Self::Instruction(opcode, None),
            _ => Self::Other,
        })
    }
}

fn location<'a>(lexer: &mut Lexer<'a>) -> Result<Statement<'a>> {
    let three = |lexer: &mut Lexer<'_>| Ok([lexer.integer()?, lexer.integer()?, lexer.integer()?]);
    let (at, mut inlined) = (three(lexer)?, None);
    while lexer.eat_sign(',')? {
        if lexer.name()? == "inlined_at" {
            inlined = Some(three(lexer)?);
        } else {
            lexer.next()?;
            lexer.offset()?;
        }
    }
    Ok(Statement::Location(at, inlined))
}

/// An instruction's operands, up to and including its `;`.
pub(crate) fn operands<'a>(lexer: &mut Lexer<'a>, is_call: bool) -> Result<Vec<Operand<'a>>> {
    lexer.list(';', |lexer| {
        if lexer.eat_sign('{')? {
            lexer.list('}', simple_operand).map(Operand::List)
        } else if is_call && lexer.eat_sign('(')? {
            lexer.list(')', simple_operand).map(Operand::List)
        } else if lexer.eat_sign('[')? {
            let address = match lexer.token {
                Token::Word(_) => Operand::Address(Some(lexer.name()?), expression::offset(lexer)?),
                _ => Operand::Address(
                    None,
                    constant(lexer).and_then(|number| expression::integer(lexer, number))?,
                ),
            };
            lexer.sign(']').map(|()| address)
        } else {
            simple_operand(lexer)
        }
    })
}

fn simple_operand<'a>(lexer: &mut Lexer<'a>) -> Result<Operand<'a>> {
    match lexer.token {
        Token::Word("WARP_SZ") | Token::Number(_) | Token::Sign('-' | '+' | '~' | '(') => {
            constant(lexer).map(Operand::Number)
        }
        Token::Sign('!') => lexer.next().and_then(|_| lexer.name()).map(Operand::Not),
        Token::Word(name) => {
            lexer.next()?;
            if lexer.eat_sign('|')? {
                Ok(Operand::Both(name, lexer.name()?))
            } else {
                Ok(Operand::Name(name, expression::offset(lexer)?))
            }
        }
        _ => Err(lexer.expected("an operand")),
    }
}
