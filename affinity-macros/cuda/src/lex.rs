//! Turns text into tokens, and finds the directives among them.

use std::ops::Range;

use super::token::{Fault, Kind, Place, Spellings, Token, sym};

pub struct Lexed {
    pub tokens: Vec<Token>,
    pub directives: Vec<Span>,
    pub offsets: Offsets,
}

/// Where a file's tokens are in its text.
pub struct Offsets {
    /// In the spliced text.
    starts: Vec<usize>,
    joins: Joins,
}

impl Offsets {
    pub fn bytes(&self, token: &Token, spellings: &Spellings) -> Range<usize> {
        let start = self.starts[token.index as usize];
        let last = start + spellings.text(token.sym).len() - 1;
        self.joins.original_offset(start)..self.joins.original_offset(last) + 1
    }
}

/// A directive.
pub struct Span {
    /// From its `#` on.
    pub tokens: Range<usize>,
    /// The bytes of the original text from its third token on: the name, in an `#include`.
    pub operand: Range<usize>,
}

/// Text whose lines that end in a backslash are joined with the next.
struct Spliced {
    text: String,
    joins: Joins,
}

/// For each join, its offset in the spliced text, and how many bytes are gone up to there.
struct Joins(Vec<(usize, usize)>);

impl Spliced {
    fn new(original: &str) -> Self {
        let (mut text, mut joins, mut rest) = (String::new(), Vec::new(), original);
        while let Some((before, after)) = rest.split_once('\\') {
            text.push_str(before);
            if let Some(next_line) = after.trim_start_matches([' ', '\t']).strip_prefix('\n') {
                joins.push((text.len(), original.len() - next_line.len() - text.len()));
                rest = next_line;
            } else {
                text.push('\\');
                rest = after;
            }
        }
        text.push_str(rest);
        Self { text, joins: Joins(joins) }
    }
}

impl Joins {
    fn original_offset(&self, offset: usize) -> usize {
        let before = self.0.partition_point(|join| join.0 <= offset);
        offset + before.checked_sub(1).map_or(0, |last| self.0[last].1)
    }
}

/// `text` ends its lines with `\n` alone, and has no NUL.
pub fn lex(text: &str, file: usize, spellings: &mut Spellings) -> Result<Lexed, Fault> {
    let mut spliced = Spliced::new(text);
    let end = spliced.text.len();
    // Looking ahead needs no check of the length.
    spliced.text.push_str("\n\0\0");
    let (text, joins) = (&*spliced.text, &*spliced.joins.0);
    let bytes = text.as_bytes();

    let (mut tokens, mut directives) = (Vec::with_capacity(end / 4), Vec::new());
    let (mut starts, mut count) = (Vec::with_capacity(end / 4), 0);
    let (mut index, mut line, mut join, mut token_end) = (0, 1, 0, 0);
    let (mut spaced, mut starts_line) = (false, true);
    // The first token of the directive under way, and the offset of its third.
    let mut directive: Option<(usize, usize)> = None;
    while index <= end {
        let start = index;
        let kind = match bytes[start] {
            b' ' | b'\t' | b'\r' | 0x0b | 0x0c => {
                (index, spaced) = (index + 1, true);
                continue;
            }
            b'\n' => {
                if let Some((first, operand)) = directive {
                    let operand = spliced.joins.original_offset(operand)
                        ..spliced.joins.original_offset(token_end - 1) + 1;
                    directives.push(Span { tokens: first..tokens.len(), operand });
                }
                (index, line, spaced, starts_line, directive) =
                    (index + 1, line + 1, true, true, None);
                continue;
            }
            b'/' if bytes[start + 1] == b'/' => {
                while bytes[index] != b'\n' {
                    index += 1;
                }
                continue;
            }
            b'/' if bytes[start + 1] == b'*' => {
                let at =
                    Place { file, line: line + joins.partition_point(|j| j.0 <= start) - join };
                index += 2;
                while bytes[index] != b'*' || bytes[index + 1] != b'/' {
                    if index >= end {
                        return Err(Fault::at(at, "this comment is never closed; add `*/`"));
                    }
                    line += usize::from(bytes[index] == b'\n');
                    index += 1;
                }
                (index, spaced) = (index + 2, true);
                continue;
            }
            _ => token(text, &mut index),
        };
        while join < joins.len() && joins[join].0 <= start {
            (join, line) = (join + 1, line + 1);
        }
        let sym = match index - start {
            1 => bytes[start].into(),
            _ => spellings.number(&text[start..index]),
        };
        match &mut directive {
            None if starts_line && sym == sym::HASH => directive = Some((tokens.len(), start)),
            Some((first, operand)) if tokens.len() == *first + 2 => *operand = start,
            _ => {}
        }
        tokens.push(Token { sym, kind, spaced, at: Place { file, line }, index: count });
        starts.push(start);
        count += 1;
        if let Kind::Quoted = kind {
            line += text[start..index].matches('\n').count();
        }
        (spaced, starts_line, token_end) = (false, false, index);
    }
    Ok(Lexed { tokens, directives, offsets: Offsets { starts, joins: spliced.joins } })
}

/// Moves `index` past the token that starts there.
fn token(text: &str, index: &mut usize) -> Kind {
    let (bytes, start) = (text.as_bytes(), *index);
    let (end, kind) = match bytes[start] {
        b'0'..=b'9' => (number_end(bytes, start), Kind::Number),
        b'.' if bytes[start + 1].is_ascii_digit() => (number_end(bytes, start), Kind::Number),
        b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'$' | 0x80.. => {
            let mut end = start + 1;
            while let b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' | 0x80.. = bytes[end] {
                end += 1;
            }
            match bytes[end] {
                b'"' if matches!(&text[start..end], "R" | "LR" | "uR" | "UR" | "u8R") => {
                    (raw_string_end(text, end), Kind::Quoted)
                }
                _ => (end, Kind::Word),
            }
        }
        b'"' | b'\'' => (quoted_end(bytes, start), Kind::Quoted),
        mark @ (b':' | b'#') if bytes[start + 1] == mark => (start + 2, Kind::Mark),
        b'.' if bytes[start + 1] == b'.' && bytes[start + 2] == b'.' => (start + 3, Kind::Mark),
        _ => (start + 1, Kind::Mark),
    };
    *index = end;
    kind
}

fn number_end(bytes: &[u8], start: usize) -> usize {
    let mut end = start + 1;
    loop {
        match bytes[end] {
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'.' => {}
            b'+' | b'-' if matches!(bytes[end - 1], b'e' | b'E' | b'p' | b'P') => {}
            b'\'' if bytes[end + 1].is_ascii_alphanumeric() => {}
            _ => return end,
        }
        end += 1;
    }
}

/// A quote that is not closed, as in prose under `#if 0`, takes the rest of its line.
fn quoted_end(bytes: &[u8], start: usize) -> usize {
    let mut end = start + 1;
    loop {
        match bytes[end] {
            b'\n' => return end,
            b'\\' if bytes[end + 1] != b'\n' => end += 2,
            quote if quote == bytes[start] => return end + 1,
            _ => end += 1,
        }
    }
}

/// One that is not closed takes the rest of the text.
fn raw_string_end(text: &str, quote: usize) -> usize {
    let opening = text.as_bytes()[quote..].iter().take(18).position(|&byte| byte == b'(');
    let Some(opening) = opening else { return quoted_end(text.as_bytes(), quote) };
    let closer = format!("){}\"", &text[quote + 1..quote + opening]);
    text[quote..].find(&closer).map_or(text.len() - 3, |at| quote + at + closer.len())
}
