//! Which declarations the kernels need.

use std::collections::BTreeMap;

use super::text::Edits;
use crate::declarations::outline::{Outline, Piece, Sort};
use crate::preprocess::extent::{Extent, Extents};
use crate::preprocess::lines::Line;
use crate::preprocess::{Source, system};
use crate::token::{Kind, Place, Sym, Token, sym, sym_at};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Fate {
    Dropped,
    /// It loses its body. Without the rest, traits and overloads would change.
    Declared,
    Kept,
}

/// The members that the toolkit's templates look for.
const SOUGHT: [&str; 9] =
    ["begin", "end", "rbegin", "rend", "size", "empty", "data", "swap", "get"];

/// What kernels use of Thrust's headers that NVRTC can read.
const OF_DEVICE_THRUST: &str = "complex pair tuple make_pair make_tuple get plus minus multiplies maximum minimum less greater";

pub struct Reach<'a> {
    source: &'a Source,
    pieces: &'a [Piece],
    is_for_nvcc: bool,
    fates: Vec<Fate>,
    /// By spelling: whether kept text has it, the pieces that wait for that, and the bodies of the macros so named.
    is_named: Vec<bool>,
    waiting: BTreeMap<Sym, Vec<usize>>,
    macros: BTreeMap<Sym, Vec<&'a [Token]>>,
    new_names: Vec<Sym>,
    /// By spelling: whether the source declares a type or a constant of that name.
    is_own: Vec<bool>,
    /// Where kept text first names `thrust::`, and `cub::Device..`.
    pub thrust: Option<Place>,
    device_wide: Option<Place>,
}

impl<'a> Reach<'a> {
    /// `declared` are the tokens of the kernels' names.
    pub fn find(
        source: &'a Source,
        outline: &'a Outline,
        declared: &[Token],
        [keeps_all_kernels, is_cut_short]: [bool; 2],
    ) -> Self {
        let pieces = &*outline.pieces;
        let is_for_nvcc = outline.has_host_code || source.has_host_header;
        let mut reach = Self {
            source,
            pieces,
            is_for_nvcc,
            fates: vec![Fate::Dropped; pieces.len()],
            is_named: vec![false; source.spellings.len()],
            waiting: BTreeMap::new(),
            macros: BTreeMap::new(),
            new_names: Vec::new(),
            is_own: vec![false; source.spellings.len()],
            thrust: None,
            device_wide: None,
        };
        let may_be_host = |piece: &Piece| {
            !piece.is_member
                && piece.sort != Sort::Instantiation
                && piece.sort <= Sort::HostFunction
        };
        if is_for_nvcc || pieces.iter().any(may_be_host) {
            reach.follow(declared, keeps_all_kernels, is_cut_short);
        }
        if !is_for_nvcc
            && pieces
                .iter()
                .zip(&reach.fates)
                .all(|(piece, &fate)| !may_be_host(piece) || fate == Fate::Kept)
        {
            reach.fates.fill(Fate::Kept);
        }
        reach
    }

    fn follow(&mut self, declared: &[Token], keeps_all_kernels: bool, is_cut_short: bool) {
        let (source, pieces) = (self.source, self.pieces);
        for (_, line) in
            source.files.all.iter().flat_map(|file| &file.lines).flat_map(|lines| &lines.lines)
        {
            if let Line::Define(definition) = line {
                self.macros.entry(definition.name).or_default().push(&definition.body);
            }
        }
        for piece in pieces.iter().filter(|piece| {
            matches!(piece.sort, Sort::Named | Sort::Class) && !piece.is_found_by_type
        }) {
            piece.names.iter().for_each(|&name| self.is_own[name as usize] = true);
        }
        self.name_all(declared);
        self.drain();
        let is_declared = self.is_named.clone();
        let mut is_type = vec![false; is_declared.len()];
        for piece in pieces.iter().filter(|piece| piece.sort == Sort::Class) {
            is_type[piece.names[0] as usize] = true;
        }
        let kernels =
            pieces.iter().filter(|piece| piece.sort == Sort::Kernel).flat_map(|piece| &piece.names);
        let mut is_declared_kernel = vec![false; is_declared.len()];
        kernels.for_each(|&name| is_declared_kernel[name as usize] = is_declared[name as usize]);
        for (index, piece) in pieces.iter().enumerate().filter(|(_, piece)| !piece.is_member) {
            let names: Vec<_> = match &piece.names[..] {
                [own, ..] if piece.is_found_by_type && is_type[*own as usize] => vec![*own],
                names => names
                    .iter()
                    .copied()
                    .filter(|&name| !piece.is_found_by_type || is_type[name as usize])
                    .collect(),
            };
            match piece.sort {
                _ if piece.whole.is_none() => self.keep(index),
                Sort::Kernel | Sort::Instantiation
                    if keeps_all_kernels && self.has(piece, sym::GLOBAL) =>
                {
                    self.keep(index);
                }
                Sort::Instantiation | Sort::Assertion => {}
                Sort::HostVariable | Sort::HostDefinition if self.is_for_nvcc => {}
                Sort::HostFunction if self.is_for_nvcc && !piece.is_found_by_type => {}
                Sort::Needed => self.keep(index),
                _ => self.keep_if_named(index, &names),
            }
        }
        if is_cut_short {
            self.name_unread_text();
        }
        self.drain();
        self.keep_what_needs_nothing_more(&is_declared_kernel);
    }

    fn tokens(&self, Extent { file, start, end }: Extent) -> &'a [Token] {
        self.source.files.all[file].lines.as_ref().map_or(&[], |lines| &lines.tokens[start..end])
    }

    fn has(&self, piece: &Piece, word: Sym) -> bool {
        piece.produced[0].contains(&word)
            || piece
                .whole
                .is_some_and(|whole| self.tokens(whole).iter().any(|token| token.sym == word))
    }

    fn keep_if_named(&mut self, index: usize, names: &[Sym]) {
        if names.is_empty() || names.iter().any(|&name| self.is_named[name as usize]) {
            return self.keep(index);
        }
        for &name in names {
            self.waiting.entry(name).or_default().push(index);
        }
    }

    fn keep(&mut self, index: usize) {
        let piece = &self.pieces[index];
        let may_go = matches!(piece.sort, Sort::HostFunction | Sort::Named)
            && !piece.names.is_empty()
            && piece.members.is_empty();
        if self.fates[index] != Fate::Dropped || may_go && self.is_hosts_alone(piece) {
            return;
        }
        let body = piece.body.filter(|_| self.is_for_nvcc && piece.sort == Sort::HostFunction);
        self.fates[index] = if body.is_some() { Fate::Declared } else { Fate::Kept };
        for &name in piece.produced[..2 - usize::from(body.is_some())].iter().flatten() {
            self.name(name);
        }
        if let Some(whole) = piece.whole {
            let members = piece.members.iter().filter_map(|&member| self.pieces[member].whole);
            let mut holes: Vec<_> = members
                .chain(body)
                .filter(|hole| {
                    hole.file == whole.file && whole.start <= hole.start && hole.end <= whole.end
                })
                .collect();
            holes.sort_unstable();
            let mut start = whole.start;
            for hole in holes {
                self.name_all(self.tokens(Extent { start, end: hole.start.max(start), ..whole }));
                start = start.max(hole.end);
            }
            self.name_all(self.tokens(Extent { start, ..whole }));
        }
        for &member in &piece.members {
            let Piece { names, whole, .. } = &self.pieces[member];
            let is_sought = |&name: &Sym| SOUGHT.contains(&self.source.spellings.text(name));
            let is_needed = !self.is_for_nvcc || whole.is_none() || names.iter().any(is_sought);
            self.keep_if_named(member, if is_needed { &[] } else { names });
        }
    }

    fn name(&mut self, name: Sym) {
        if !std::mem::replace(&mut self.is_named[name as usize], true) {
            self.new_names.push(name);
        }
    }

    fn name_all(&mut self, tokens: &[Token]) {
        let (mut index, len) = (0, tokens.len());
        while index < len {
            let Token { sym, kind, at, .. } = tokens[index];
            index += 1;
            if let Kind::Word = kind {
                if !self.is_named[sym as usize] {
                    self.name(sym);
                }
                let member = || self.source.spellings.text(sym_at(tokens, index + 1));
                if sym == sym::THRUST
                    && sym_at(tokens, index) == sym::SCOPE
                    && !OF_DEVICE_THRUST.split(' ').any(|name| name == member())
                {
                    self.thrust = self.thrust.or(Some(at));
                } else if sym == sym::CUB && member().starts_with("Device") {
                    self.device_wide = self.device_wide.or(Some(at));
                }
            }
        }
    }

    fn drain(&mut self) {
        while let Some(name) = self.new_names.pop() {
            for body in self.macros.remove(&name).unwrap_or_default() {
                self.name_all(body);
            }
            for index in self.waiting.remove(&name).unwrap_or_default() {
                self.keep(index);
            }
        }
    }

    /// Text that no reading has reached stays, so what it names must too.
    fn name_unread_text(&mut self) {
        let read = Extents::new(self.pieces.iter().filter_map(|piece| piece.whole).collect());
        for lines in self.source.files.all.iter().flat_map(|file| &file.lines) {
            for (_, line) in &lines.lines {
                if let Line::Text(range, is_read) = line
                    && !is_read.get()
                    && !read.overlap(Extent::of(&lines.tokens[range.start]))
                {
                    self.name_all(&lines.tokens[range.clone()]);
                }
            }
        }
    }

    /// Its tokens up to its body.
    fn head(&self, piece: &Piece) -> &'a [Token] {
        let Some(whole) = piece.whole else { return &[] };
        let body = piece.body.filter(|body| {
            body.file == whole.file && (whole.start..whole.end).contains(&body.start)
        });
        self.tokens(Extent { end: body.map_or(whole.end, |body| body.start), ..whole })
    }

    /// Whether a function, a constant or an alias has a type that no device code can use. A kernel's variable of the same
    /// name must not keep it.
    fn is_hosts_alone(&self, piece: &Piece) -> bool {
        let is_type = |pair: &[Token]| {
            pair[0].is_word()
                && (pair[1].is_word()
                    || matches!(
                        pair[1].sym,
                        sym::LESS
                            | sym::AMPERSAND
                            | sym::STAR
                            | sym::SCOPE
                            | sym::COMMA
                            | sym::CLOSE
                    ))
                && system::is_host_type(self.source.spellings.text(pair[0].sym))
                && !self.is_own[pair[0].sym as usize]
        };
        self.is_for_nvcc
            && !self.head(piece).iter().any(|token| token.sym == sym::CONSTEXPR)
            && self.head(piece).windows(2).any(is_type)
    }

    /// An assertion, and the declaration of a host function that is named, stay unless they name a type or a constant that
    /// does not. A launcher that is named like its kernel would make the name ambiguous.
    fn keep_what_needs_nothing_more(&mut self, is_declared_kernel: &[bool]) {
        let (mut is_gone, mut is_there) =
            (vec![false; self.is_named.len()], vec![false; self.is_named.len()]);
        for (piece, &fate) in self
            .pieces
            .iter()
            .zip(&self.fates)
            .filter(|(piece, _)| !piece.is_found_by_type && !piece.is_member)
        {
            let list = if fate == Fate::Kept { &mut is_there } else { &mut is_gone };
            piece.names.iter().for_each(|&name| list[name as usize] = true);
        }
        for (index, piece) in self
            .pieces
            .iter()
            .enumerate()
            .filter(|(_, piece)| !piece.is_member && !piece.is_found_by_type)
        {
            let is_function =
                self.is_for_nvcc && piece.sort == Sort::HostFunction && piece.whole.is_some();
            let is_wanted = match piece.names[..] {
                [name, ..] if is_function => {
                    self.is_named[name as usize] && !is_declared_kernel[name as usize]
                }
                _ => piece.sort == Sort::Assertion,
            };
            let is_missing = |name: &Sym| {
                is_gone[*name as usize]
                    && !is_there[*name as usize]
                    && (!is_function || self.is_own[*name as usize])
            };
            if is_wanted
                && !self
                    .head(piece)
                    .iter()
                    .map(|token| &token.sym)
                    .chain(&piece.produced[0])
                    .any(is_missing)
                && !self.is_hosts_alone(piece)
            {
                self.fates[index] = if piece.body.is_some() { Fate::Declared } else { Fate::Kept };
            }
        }
    }

    pub fn refuse_what_needs_nvcc(&self) -> Result<(), (Place, &'static str)> {
        let kept = self.pieces.iter().zip(&self.fates).filter(|(_, fate)| **fate == Fate::Kept);
        let launch = kept
            .filter(|(piece, _)| piece.sort > Sort::HostFunction)
            .find_map(|(piece, _)| piece.launch);
        let found = launch
            .map(|at| (at, "a launch from device code"))
            .or(self.device_wide.map(|at| (at, "one of CUB's device-wide algorithms")));
        found.map_or(Ok(()), Err)
    }

    /// Removes what is not needed, unless something needed shares its text.
    pub fn cut(&self, edits: &mut Edits<'_>) {
        let mut cuts = Vec::new();
        let mut kept = [Vec::new(), Vec::new()];
        for (piece, &fate) in self.pieces.iter().zip(&self.fates) {
            match fate {
                Fate::Dropped => {
                    cuts.extend(piece.whole.map(|whole| (whole, piece.is_member, false)));
                }
                Fate::Declared => cuts.extend(piece.body.map(|body| (body, piece.is_member, true))),
                Fate::Kept => kept[usize::from(piece.is_member)]
                    .extend(piece.whole.into_iter().chain(piece.body)),
            }
            let head = piece
                .whole
                .filter(|_| fate == Fate::Declared)
                .map(|whole| Extent { end: whole.start + 1, ..whole });
            kept[usize::from(piece.is_member)]
                .extend(head.filter(|head| Some(head.start) != piece.body.map(|body| body.start)));
        }
        let kept = kept.map(Extents::new);
        for (extent, is_member, is_body) in cuts {
            if !kept[usize::from(is_member)].overlap(extent) {
                edits.remove(extent, is_body);
            }
        }
    }
}
