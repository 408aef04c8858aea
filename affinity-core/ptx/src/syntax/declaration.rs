//! Declarations of variables, parameters and registers.

use super::lex::{Lexer, Number, Token};
use crate::error::{Error, Result};
use crate::types::{Format, Space, Type};

/// The largest variable.
const MAX_BYTES: u64 = 1 << 31;

/// One element of an initialiser.
#[derive(Clone)]
pub(crate) enum Initial {
    Number(u64),
    /// The address of a variable or a function, and an offset. With `byte`, only that byte of it.
    Address {
        name: String,
        offset: u64,
        byte: Option<u32>,
    },
}

#[derive(Clone)]
pub(crate) struct Declaration {
    pub(crate) name: String,
    pub(crate) line: u32,
    /// `None` for a register.
    pub(crate) space: Option<Space>,
    pub(crate) ty: Type,
    /// More than 1 for `.v2` and `.v4`.
    pub(crate) vector: usize,
    pub(crate) align: usize,
    pub(crate) bytes: usize,
    /// The 8 of `%r<8>`.
    pub(crate) count: Option<u64>,
    pub(crate) is_extern: bool,
    /// Each value, with the index of its element.
    pub(crate) initial: Vec<(usize, Initial)>,
}

/// The bits of a literal where a value of this type is wanted.
pub(crate) fn literal(number: Number, ty: Type) -> Option<u64> {
    match (number, ty) {
        (Number::Integer(_), Type::Float(Format::F32 | Format::F64)) => None,
        (Number::Integer(value), Type::Predicate) => Some((value != 0).into()),
        (Number::Single(bits), Type::Float(Format::F64)) => {
            Some(f64::from(f32::from_bits(bits)).to_bits())
        }
        (Number::Double(bits), Type::Float(Format::F32)) => {
            Some((f64::from_bits(bits) as f32).to_bits().into())
        }
        (Number::Single(bits), Type::Float(Format::F32) | Type::Bits(32)) => Some(bits.into()),
        (Number::Integer(bits), _)
        | (Number::Double(bits), Type::Float(Format::F64) | Type::Bits(64)) => Some(bits),
        _ => None,
    }
}

impl Declaration {
    pub(crate) fn starts_with(directive: &str) -> bool {
        directive == "reg" || Space::named(directive).is_some()
    }

    pub(crate) fn malformed(&self, why: impl std::fmt::Display) -> Error {
        Error::malformed(self.line, why)
    }

    /// Reads the likes of `.shared .align 4 .b8 a[16], b[4];`.
    pub(crate) fn statement(lexer: &mut Lexer<'_>) -> Result<Vec<Self>> {
        let head = Self::head(lexer)?;
        lexer.list(';', |lexer| head.clone().named(lexer))
    }

    pub(crate) fn parameter(lexer: &mut Lexer<'_>) -> Result<Self> {
        let parameter = Self::head(lexer)?.named(lexer)?;
        match parameter.space {
            None | Some(Space::Parameter) => Ok(parameter),
            _ => Err(lexer.malformed("a parameter must be `.param` or `.reg`")),
        }
    }

    fn head(lexer: &mut Lexer<'_>) -> Result<Self> {
        let space = match lexer.token {
            Token::Directive(word) if Self::starts_with(word) => Space::named(word),
            _ => return Err(lexer.expected("a declaration")),
        };
        let line = lexer.at.line;
        lexer.next()?;
        let (mut ty, mut vector, mut align, mut is_pointer) = (None, 1, 1, false);
        while let Token::Directive(word) = lexer.token {
            lexer.next()?;
            match word {
                "align" => match lexer.integer()? {
                    // That of what it points to.
                    _ if is_pointer => {}
                    bytes if bytes.is_power_of_two() && bytes <= 1 << 16 => align = bytes as usize,
                    _ => {
                        return Err(
                            lexer.malformed("an alignment must be a power of two, up to 65536")
                        );
                    }
                },
                "v2" => vector = 2,
                "v4" => vector = 4,
                "ptr" => is_pointer = true,
                "attribute" => {
                    lexer.sign('(')?;
                    lexer.list(')', Lexer::next)?;
                }
                _ if is_pointer && Space::named(word).is_some() => {}
                _ => {
                    let unknown =
                        || Error::unsupported(line, format_args!("the type `.{word:.80}`"));
                    ty = Some(Type::named(word).ok_or_else(unknown)?);
                }
            }
        }
        let ty = ty.ok_or_else(|| lexer.expected("a type"))?;
        let bytes = ty.bytes() * vector;
        Ok(Self {
            name: String::new(),
            line,
            space,
            ty,
            vector,
            align: align.max(bytes),
            bytes,
            count: None,
            is_extern: false,
            initial: Vec::new(),
        })
    }

    fn named(mut self, lexer: &mut Lexer<'_>) -> Result<Self> {
        lexer.name()?.clone_into(&mut self.name);
        if lexer.eat_sign('<')? {
            self.count = Some(lexer.integer()?);
            lexer.sign('>')?;
        }
        let (mut lengths, mut is_open) = (Vec::new(), false);
        while lexer.eat_sign('[')? {
            is_open |= lexer.token == Token::Sign(']');
            lengths.push(if lexer.token == Token::Sign(']') { 1 } else { lexer.integer()? });
            lexer.sign(']')?;
        }
        lengths.extend((self.vector > 1).then_some(self.vector as u64));
        let too_large = || Error::unsupported(self.line, "a variable of more than 2 GiB");
        // How many elements a `{ .. }` stands for at each depth, from the deepest.
        let mut spans = vec![1];
        for length in lengths.iter().rev() {
            let span = length.checked_mul(spans[spans.len() - 1]).filter(|&span| span <= MAX_BYTES);
            spans.push(span.ok_or_else(too_large)?);
        }
        let mut elements = spans[spans.len() - 1];
        if lexer.eat_sign('=')? {
            self.initial = initialiser(lexer, self.ty, &spans)?;
        }
        let given = self.initial.iter().map(|(index, _)| *index as u64 + 1).max().unwrap_or(0);
        if is_open {
            elements = given.next_multiple_of(elements.max(1));
        } else if given > elements {
            return Err(lexer.malformed(format_args!("`{}` has too many values", self.name)));
        }
        let bytes = Some(elements * self.ty.bytes() as u64).filter(|&bytes| bytes <= MAX_BYTES);
        self.bytes = bytes.ok_or_else(too_large)? as usize;
        Ok(self)
    }
}

fn initialiser(lexer: &mut Lexer<'_>, ty: Type, spans: &[u64]) -> Result<Vec<(usize, Initial)>> {
    let (mut values, mut starts, mut index) = (Vec::new(), Vec::new(), 0);
    loop {
        while lexer.eat_sign('{')? {
            starts.push(index);
        }
        if starts.len() >= spans.len() || index > MAX_BYTES {
            return Err(lexer.malformed("the initialiser does not have its variable's shape"));
        }
        values.push((index as usize, value(lexer, ty)?));
        index += 1;
        while let Some(&start) = starts.last()
            && lexer.eat_sign('}')?
        {
            index = index.max(start + spans[spans.len() - starts.len()]);
            starts.pop();
        }
        if starts.is_empty() {
            return Ok(values);
        }
        lexer.sign(',')?;
    }
}

fn value(lexer: &mut Lexer<'_>, ty: Type) -> Result<Initial> {
    if let Token::Word(_) = lexer.token {
        return address(lexer, None);
    }
    match lexer.number()? {
        Number::Integer(mask) if lexer.eat_sign('(')? => {
            let address = address(lexer, Some(mask.trailing_zeros() / 8 % 8))?;
            lexer.sign(')').map(|()| address)
        }
        number => literal(number, ty)
            .map(Initial::Number)
            .ok_or_else(|| lexer.malformed("a value does not have its variable's type")),
    }
}

fn address(lexer: &mut Lexer<'_>, byte: Option<u32>) -> Result<Initial> {
    let mut name = lexer.name()?;
    if name == "generic" && lexer.eat_sign('(')? {
        name = lexer.name()?;
        lexer.sign(')')?;
    }
    Ok(Initial::Address { name: name.to_owned(), offset: lexer.offset()?, byte })
}
