//! Which declarations the kernels need.

use std::collections::BTreeMap;

use super::text::Edits;
use crate::declarations::outline::{Outline, Piece, Sort};
use crate::preprocess::Source;
use crate::preprocess::extent::{Extent, Extents};
use crate::preprocess::lines::Line;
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
    /// Where kept text first names `thrust::`, and `cub::Device..`.
    pub thrust: Option<Place>,
    device_wide: Option<Place>,
}

impl<'a> Reach<'a> {
    /// `named` are the tokens of the kernels' names.
    pub fn find(
        source: &'a Source,
        outline: &'a Outline,
        named: &[Token],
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
            thrust: None,
            device_wide: None,
        };
        let may_be_host = |piece: &Piece| {
            !piece.is_member
                && piece.sort != Sort::Instantiation
                && piece.sort <= Sort::HostFunction
        };
        if is_for_nvcc || pieces.iter().any(may_be_host) {
            reach.follow(named, keeps_all_kernels, is_cut_short);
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

    fn follow(&mut self, named: &[Token], keeps_all_kernels: bool, is_cut_short: bool) {
        let (source, pieces) = (self.source, self.pieces);
        for (_, line) in
            source.files.all.iter().flat_map(|file| &file.lines).flat_map(|lines| &lines.lines)
        {
            if let Line::Define(definition) = line {
                self.macros.entry(definition.name).or_default().push(&definition.body);
            }
        }
        self.name_all(named);
        self.drain();
        let is_declared = self.is_named.clone();
        let mut is_type = vec![false; is_declared.len()];
        for piece in
            pieces.iter().filter(|piece| piece.sort == Sort::Named && !piece.is_found_by_type)
        {
            piece.names.iter().for_each(|&name| is_type[name as usize] = true);
        }
        let kernels =
            pieces.iter().filter(|piece| piece.sort == Sort::Kernel).flat_map(|piece| &piece.names);
        let kernels: Vec<_> = kernels.filter(|&&name| is_declared[name as usize]).collect();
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
                    self.keep(index)
                }
                Sort::Instantiation | Sort::Assertion => {}
                Sort::HostVariable | Sort::HostDefinition if self.is_for_nvcc => {}
                // A launcher that is named like its kernel would make the name ambiguous.
                Sort::HostFunction
                    if self.is_for_nvcc
                        && !piece.is_found_by_type
                        && kernels.contains(&&names[0]) => {}
                Sort::Needed => self.keep(index),
                _ => self.keep_if_named(index, &names),
            }
        }
        if is_cut_short {
            self.name_unread_text();
        }
        self.drain();
        self.keep_assertions();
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
        if self.fates[index] != Fate::Dropped {
            return;
        }
        let piece = &self.pieces[index];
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

    /// An assertion stays unless it names something that does not.
    fn keep_assertions(&mut self) {
        let mut is_gone = vec![false; self.is_named.len()];
        for (piece, _) in self.pieces.iter().zip(&self.fates).filter(|(piece, fate)| {
            **fate != Fate::Kept && !piece.is_found_by_type && !piece.is_member
        }) {
            piece.names.iter().for_each(|&name| is_gone[name as usize] = true);
        }
        for (index, piece) in
            self.pieces.iter().enumerate().filter(|(_, piece)| piece.sort == Sort::Assertion)
        {
            let written = piece
                .whole
                .map_or(&[][..], |whole| self.tokens(whole))
                .iter()
                .map(|token| &token.sym);
            if !written.chain(&piece.produced[0]).any(|&name| is_gone[name as usize]) {
                self.fates[index] = Fate::Kept;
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
                    cuts.extend(piece.whole.map(|whole| (whole, piece.is_member, false)))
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
