//! Notes each declaration in the outline.

use std::mem::take;

use super::{Context, Scanner};
use crate::declarations::outline::{Piece, Sort, classify, device_function, host_member};
use crate::preprocess::extent::Spot;
use crate::token::Token;

/// A declaration whose first token has been read.
#[derive(Default)]
pub(super) struct Begun {
    starts: Vec<Spot>,
    body: Vec<Spot>,
    pub(super) has_initializers: bool,
    /// Its tokens up to the first `{`, if it goes on after the `}`.
    first_part: Vec<Token>,
    /// The lengths that some lists had at its start.
    entities: usize,
    members: usize,
    produced: [usize; 2],
}

impl Begun {
    pub(super) fn go_on(&mut self, head: Vec<Token>) {
        self.body.clear();
        if self.first_part.is_empty() {
            self.first_part = head;
        }
    }
}

impl Scanner<'_, '_> {
    pub(super) fn begin(&mut self, first: &Token) -> Begun {
        self.input.home = self.origin.file;
        // The token itself may be the last of them.
        let is_listed = self.input.produced.last() == Some(&first.sym);
        Begun {
            starts: self.input.starts(first),
            entities: self.table.entities.len(),
            members: self.members.len(),
            produced: [self.input.produced.len() - usize::from(is_listed); 2],
            ..Begun::default()
        }
    }

    pub(super) fn begin_body(&mut self, begun: &mut Begun, first: &Token) {
        if begun.body.is_empty() {
            (begun.body, begun.produced[1]) = (self.input.starts(first), self.input.produced.len());
            self.launch = None;
        }
    }

    /// The declaration's last token has been read.
    pub(super) fn end(
        &mut self,
        begun: &mut Begun,
        last_part: &[Token],
        has_body: bool,
        context: Context,
    ) {
        let head = if begun.first_part.is_empty() {
            last_part
        } else {
            &[&begun.first_part, last_part].concat()
        };
        let scope = &self.table.scopes[context.scope];
        if self.lists_launchers || head.is_empty() {
            return;
        }
        if self.is_thorough || !has_body {
            self.outline.device_functions.extend(device_function(
                head,
                scope.name.filter(|_| scope.is_class),
                has_body,
            ));
        }
        let (sort, names, is_found_by_type) = if scope.is_class {
            let names = begun.first_part.is_empty().then(|| host_member(head, scope.name));
            let Some(names) = names.flatten() else { return };
            (Sort::HostFunction, names, false)
        } else {
            let added = self.table.entities[begun.entities..].iter();
            classify(
                head,
                added.filter(|entity| !self.table.scopes[entity.scope].is_class),
                &self.outline.device_functions,
            )
        };
        let produced = &mut self.input.produced;
        let in_body = if has_body {
            produced.split_off(begun.produced[1].min(produced.len()))
        } else {
            Vec::new()
        };
        let in_head = produced.split_off(begun.produced[0].min(produced.len()));
        let piece = Piece {
            sort,
            names,
            is_found_by_type,
            whole: self.input.extent(&begun.starts),
            body: if has_body { self.input.extent(&begun.body) } else { None },
            produced: [in_head, in_body],
            members: self.members.split_off(begun.members),
            is_member: scope.is_class,
            launch: take(&mut self.launch).filter(|_| has_body),
        };
        let index = self.outline.add(piece);
        self.members.extend(scope.is_class.then_some(index));
    }
}
