//! `printf`, `assert` and `free`.

use super::access::Request;
use super::fault::Outcome;
use super::machine::number;
use super::origins::Origin;
use super::warp::{Path, Running};
use crate::code::{Builtin, Strength};
use crate::types::{Space, Type, WARP};

/// What a launch prints beyond this is dropped, as a GPU's buffer drops it.
const MAX_OUTPUT: usize = 8 << 20;
const MAX_WIDTH: usize = 4096;

/// The parts of a `%-8.3lf`.
struct Conversion<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
}

impl Conversion<'_> {
    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        match () {
            () if is_negative => "-",
            () if self.has('+') => "+",
            () if self.has(' ') => " ",
            () => "",
        }
    }

    fn padded(&self, prefix: &str, body: &str, allows_zeros: bool) -> String {
        let missing = self.width.saturating_sub(prefix.len() + body.len());
        match () {
            () if self.has('-') => format!("{prefix}{body}{:missing$}", ""),
            () if self.has('0') && allows_zeros => format!("{prefix}{:0>missing$}{body}", ""),
            () => format!("{:missing$}{prefix}{body}", ""),
        }
    }

    fn integer(&self, letter: char, value: i128) -> String {
        let (magnitude, least) = (value.unsigned_abs(), self.precision.unwrap_or(1));
        let marked = |mark| if self.has('#') && value != 0 { mark } else { "" };
        let (prefix, digits) = match letter {
            'd' if least == 0 && value == 0 => (self.sign(false), String::new()),
            'x' | 'u' if least == 0 && value == 0 => ("", String::new()),
            'x' => (marked("0x"), format!("{magnitude:0least$x}")),
            'o' => ("", format!("{:0>least$}", format!("{}{magnitude:o}", marked("0")))),
            'p' => ("0x", format!("{magnitude:x}")),
            'u' => ("", format!("{magnitude:0least$}")),
            _ => (self.sign(value < 0), format!("{magnitude:0least$}")),
        };
        self.padded(prefix, &digits, self.precision.is_none())
    }

    fn float(&self, letter: char, value: f64) -> String {
        let (magnitude, precision) = (value.abs(), self.precision.unwrap_or(6));
        let scientific = |precision: usize| {
            let text = format!("{magnitude:.precision$e}");
            let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
            (digits.to_owned(), exponent.parse::<isize>().unwrap_or(0))
        };
        let (mut digits, exponent) = match (letter, scientific(precision.max(1) - 1)) {
            _ if !value.is_finite() => (magnitude.to_string().to_lowercase(), None),
            ('f', _) => (format!("{magnitude:.precision$}"), None),
            ('e', _) => (scientific(precision).0, Some(scientific(precision).1)),
            (_, (_, exponent)) if (-4..precision.max(1) as isize).contains(&exponent) => (
                format!("{magnitude:.*}", (precision.max(1) as isize - 1 - exponent) as usize),
                None,
            ),
            (_, (digits, exponent)) => (digits, Some(exponent)),
        };
        if letter == 'g' && digits.contains('.') && !self.has('#') {
            digits.truncate(digits.trim_end_matches('0').trim_end_matches('.').len());
        }
        if self.has('#') && value.is_finite() && !digits.contains('.') {
            digits.push('.');
        }
        let exponent = exponent.map_or(String::new(), |exponent| format!("e{exponent:+03}"));
        self.padded(self.sign(value.is_sign_negative()), &(digits + &exponent), value.is_finite())
    }
}

/// Takes the characters that pass a test from the start of a text.
fn take<'a>(text: &mut &'a str, is_wanted: impl Fn(char) -> bool) -> &'a str {
    let (taken, rest) = text.split_at(text.len() - text.trim_start_matches(is_wanted).len());
    *text = rest;
    taken
}

impl Running<'_, '_> {
    fn read_number(&mut self, address: u64, bytes: usize, path: Path) -> Outcome<u64> {
        // It takes as long as an instruction, so an endless loop that prints is stopped as soon.
        self.block.budget = self.block.budget.saturating_sub(1);
        let (origin, strength, mut value) = (Origin::FOREIGN, Strength::Plain, 0);
        let request = Request {
            path,
            space: Space::Generic,
            origin,
            bytes,
            writes: false,
            reads: true,
            strength,
        };
        self.visit(&request, &[address; WARP], &mut |mut group, _| {
            value = number(group.bytes(path.mask.trailing_zeros() as usize));
            group.note_reads()
        })?;
        Ok(value)
    }

    fn read_text(&mut self, address: u64, most: usize, path: Path) -> Outcome<String> {
        let mut bytes = Vec::new();
        while bytes.len() < most
            && let byte @ 1.. =
                self.read_number(address.wrapping_add(bytes.len() as u64), 1, path)?
        {
            bytes.push(byte as u8);
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub(super) fn builtin(
        &mut self,
        builtin: Builtin,
        arguments: &[u64],
        pc: u32,
        lane: usize,
    ) -> Outcome<u64> {
        let path = Path { pc, mask: 1 << lane };
        match builtin {
            Builtin::Printf => {
                let format = self.read_text(arguments[0], MAX_OUTPUT, path)?;
                self.print(&format, arguments[1], path)
            }
            Builtin::Free if arguments[0] == 0 => Ok(0),
            Builtin::Free => Err(self.fault(pc, lane, "calls `free`, which the interpreter lacks")),
            Builtin::AssertFail => {
                let text = self.read_text(arguments[0], MAX_OUTPUT, path)?;
                let (file, number) =
                    (self.read_text(arguments[1], MAX_WIDTH, path)?, arguments[2] as u32);
                Err(self.fault(
                    pc,
                    lane,
                    format!("fails the assertion `{text}` of {file}:{number}"),
                ))
            }
        }
    }

    /// Gives the number of arguments, as CUDA's `printf` does.
    fn print(&mut self, mut format: &str, mut address: u64, path: Path) -> Outcome<u64> {
        let (mut text, mut count) = (String::new(), 0);
        let mut argument = |this: &mut Self, bytes: u64| {
            let at = address.wrapping_add(bytes - 1) & !(bytes - 1);
            (address, count) = (at.wrapping_add(bytes), count + 1);
            this.read_number(at, bytes as usize, path)
        };
        while let Some((before, mut rest)) = format.split_once('%') {
            text.push_str(before);
            let flags = take(&mut rest, |c| "-+ #0".contains(c));
            let mut size = |this: &mut Self, rest: &mut &str| match take(rest, |c| {
                c.is_ascii_digit() || c == '*'
            }) {
                "*" => argument(this, 4).map(|size| size as i32),
                digits => Ok(digits.parse().unwrap_or(0)),
            };
            let width = size(self, &mut rest)?;
            let precision = (take(&mut rest, |c| c == '.') == ".")
                .then(|| size(self, &mut rest))
                .transpose()?;
            // A negative width aligns to the left, and a negative precision is none.
            let flags = &format!("{flags}{}", if width < 0 { "-" } else { "" });
            let width = (width.unsigned_abs() as usize).min(MAX_WIDTH);
            let precision = precision
                .and_then(|digits| usize::try_from(digits).ok())
                .map(|digits| digits.min(MAX_WIDTH));
            let bits = match take(&mut rest, |c| "hlzjt".contains(c)) {
                "" => 32,
                "h" => 16,
                "hh" => 8,
                _ => 64,
            };
            let (conversion, mut chars) = (Conversion { flags, width, precision }, rest.chars());
            let (written, bytes) = (chars.next().unwrap_or('%'), if bits == 64 { 8 } else { 4 });
            let piece = match written.to_ascii_lowercase() {
                '%' => "%".to_owned(),
                'd' | 'i' => {
                    conversion.integer('d', Type::Signed(bits).integer(argument(self, bytes)?))
                }
                letter @ ('u' | 'x' | 'o') => {
                    conversion.integer(letter, Type::Unsigned(bits).integer(argument(self, bytes)?))
                }
                'p' => conversion.integer('p', argument(self, 8)?.into()),
                letter @ ('f' | 'e' | 'g') => {
                    conversion.float(letter, f64::from_bits(argument(self, 8)?))
                }
                'c' => {
                    conversion.padded("", &char::from(argument(self, 4)? as u8).to_string(), false)
                }
                's' => match argument(self, 8)? {
                    0 => conversion.padded("", "(null)", false),
                    start => conversion.padded(
                        "",
                        &self.read_text(start, precision.unwrap_or(MAX_OUTPUT), path)?,
                        false,
                    ),
                },
                _ => {
                    let what =
                        format!("has `%{written}` in a `printf`, which the interpreter lacks");
                    return Err(self.fault(path.pc, path.mask.trailing_zeros() as usize, what));
                }
            };
            text.push_str(&if written.is_uppercase() { piece.to_uppercase() } else { piece });
            format = chars.as_str();
        }
        if self.machine.output.len() < MAX_OUTPUT {
            self.machine.output.extend([&*text, format]);
        }
        Ok(count)
    }
}
