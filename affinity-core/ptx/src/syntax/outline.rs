//! What a module declares. A function's body is read only when a kernel needs it.

use std::collections::HashMap;

use super::declaration::Declaration;
use super::lex::{Lexer, Position, Token};
use crate::error::{Error, Result};
use crate::types::Space;

#[derive(Default)]
pub(crate) struct Function {
    pub(crate) name: String,
    pub(crate) is_kernel: bool,
    pub(crate) results: Vec<Declaration>,
    pub(crate) parameters: Vec<Declaration>,
    /// From `.maxntid`.
    pub(crate) max_threads: Option<u64>,
    /// From `.reqntid`.
    pub(crate) required_threads: Option<[u64; 3]>,
    pub(crate) body: Option<Position>,
}

/// An index into one of an outline's lists.
#[derive(Clone, Copy)]
pub(crate) enum Item {
    Function(usize),
    Variable(usize),
    Shared(usize),
}

#[derive(Default)]
pub(crate) struct Outline {
    pub(crate) functions: Vec<Function>,
    /// Those in global and constant memory.
    pub(crate) variables: Vec<Declaration>,
    pub(crate) shared: Vec<Declaration>,
    pub(crate) names: HashMap<String, Item>,
    /// The source files that `.loc` refers to.
    pub(crate) files: HashMap<u64, String>,
}

impl Outline {
    pub(crate) fn read(text: &str) -> Result<Self> {
        let (mut outline, lexer) = (Self::default(), &mut Lexer::new(text, Position::START)?);
        if !lexer.eat(Token::Directive("version"))? {
            return Err(lexer.expected("`.version`, with which PTX starts"));
        }
        lexer.number()?;
        let mut is_extern = false;
        while lexer.token != Token::End {
            let Token::Directive(word) = lexer.token else {
                return Err(lexer.expected("a directive, such as `.entry`"));
            };
            if Declaration::starts_with(word) {
                for declaration in Declaration::statement(lexer)? {
                    outline.add_variable(Declaration { is_extern, ..declaration })?;
                }
            } else {
                outline.directive(word, lexer)?;
            }
            is_extern = word == "extern";
        }
        Ok(outline)
    }

    fn directive(&mut self, word: &str, lexer: &mut Lexer<'_>) -> Result<()> {
        let line = lexer.at.line;
        lexer.next()?;
        match word {
            "visible" | "weak" | "common" | "extern" => {}
            "target" => {
                lexer.name()?;
                while lexer.eat_sign(',')? {
                    lexer.name()?;
                }
            }
            "address_size" => {
                if lexer.integer()? != 64 {
                    return Err(Error::unsupported(line, "addresses of other than 64 bits"));
                }
            }
            "file" => {
                let (index, Token::Text(name)) = (lexer.integer()?, lexer.next()?) else {
                    return Err(Error::malformed(line, "`.file` needs a name in quotes"));
                };
                self.files.insert(index, name.to_owned());
                while lexer.eat_sign(',')? {
                    lexer.integer()?;
                }
            }
            "section" => lexer.next().and_then(|_| lexer.skip_braces())?,
            "pragma" => lexer.skip_statement()?,
            "entry" | "func" => self.add_function(function(lexer, word == "entry")?, line)?,
            _ => return Err(Error::unsupported(line, format_args!("the directive `.{word:.80}`"))),
        }
        Ok(())
    }

    fn add_variable(&mut self, variable: Declaration) -> Result<()> {
        let (item, list) = match variable.space {
            Some(Space::Global | Space::Constant) => {
                (Item::Variable(self.variables.len()), &mut self.variables)
            }
            Some(Space::Shared) => (Item::Shared(self.shared.len()), &mut self.shared),
            _ => return Err(variable.malformed("this belongs inside a function")),
        };
        match (self.names.insert(variable.name.clone(), item), item) {
            (None, _) => {}
            (Some(Item::Variable(old)), Item::Variable(_)) if list[old].is_extern => {}
            _ => return Err(twice(variable.line, &variable.name)),
        }
        list.push(variable);
        Ok(())
    }

    fn add_function(&mut self, function: Function, line: u32) -> Result<()> {
        match self.names.get(&function.name) {
            None => {
                self.names.insert(function.name.clone(), Item::Function(self.functions.len()));
                self.functions.push(function);
            }
            Some(&Item::Function(old)) if self.functions[old].body.is_none() => {
                self.functions[old] = function;
            }
            Some(Item::Function(_)) if function.body.is_none() => {}
            Some(_) => return Err(twice(line, &function.name)),
        }
        Ok(())
    }
}

fn twice(line: u32, name: &str) -> Error {
    Error::malformed(line, format_args!("`{name}` is defined twice"))
}

fn parameters(lexer: &mut Lexer<'_>) -> Result<Vec<Declaration>> {
    if lexer.eat_sign('(')? { lexer.list(')', Declaration::parameter) } else { Ok(Vec::new()) }
}

fn function(lexer: &mut Lexer<'_>, is_kernel: bool) -> Result<Function> {
    let (results, name) = (parameters(lexer)?, lexer.name()?.to_owned());
    let parameters = parameters(lexer)?;
    let mut function = Function { name, is_kernel, results, parameters, ..Function::default() };
    while let Token::Directive(word) = lexer.token {
        lexer.next()?;
        if word == "pragma" {
            lexer.skip_statement()?;
        }
        let mut sizes = [1; 3];
        for size in &mut sizes {
            if let Token::Number(_) = lexer.token {
                *size = lexer.integer()?;
                lexer.eat_sign(',')?;
            }
        }
        match word {
            "maxntid" => function.max_threads = sizes.into_iter().reduce(u64::saturating_mul),
            "reqntid" => function.required_threads = Some(sizes),
            // The others tune the compiler, or concern clusters, whose instructions are refused.
            _ => {}
        }
    }
    if !lexer.eat_sign(';')? {
        function.body = Some(lexer.at);
        lexer.skip_braces()?;
    }
    Ok(function)
}
