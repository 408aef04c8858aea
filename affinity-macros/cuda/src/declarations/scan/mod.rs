//! Walks the preprocessed source, and fills a table with what it declares outside functions.

mod class;
mod piece;
mod statement;

use super::head::{Head, alignments, has, is_attribute, position, qualifier, without_attributes};
use super::outline::Outline;
use super::table::{Alignments, GLOBAL, Kernel, ScopeId, Table, What, fingerprint};
use crate::limits;
use crate::preprocess::Preprocessor;
use crate::token::{Fault, Kind, Place, Token, sym, sym_at};
use piece::Begun;

/// Where a declaration stands.
#[derive(Clone, Copy)]
struct Context {
    scope: ScopeId,
    is_c: bool,
    depth: usize,
}

struct Scanner<'a, 'b> {
    input: &'a mut Preprocessor<'b>,
    table: Table,
    /// Whether function bodies are expanded and checked too.
    is_thorough: bool,
    lists_launchers: bool,
    /// The brackets that are open.
    open: Vec<Token>,
    /// The line that the declaration being read comes from.
    origin: Place,
    /// What its attributes ask for.
    alignments: Option<Alignments>,
    /// The class whose `}` has just been read.
    last_class: Option<ScopeId>,
    outline: &'a mut Outline,
    /// The host functions of the classes being read.
    members: Vec<usize>,
    /// Where the last body has `<<<`.
    launch: Option<Place>,
}

/// What a `{ .. }` was.
enum Braces {
    /// A namespace's, or an `extern "C"`'s.
    Block,
    Body,
    /// The declaration goes on, and these tokens stand for its start.
    Part(Vec<Token>),
}

pub fn scan(
    input: &mut Preprocessor<'_>,
    outline: &mut Outline,
    is_thorough: bool,
    lists_launchers: bool,
) -> Result<Table, Fault> {
    let mut scanner = Scanner {
        input,
        table: Table::new(),
        is_thorough,
        lists_launchers,
        open: Vec::new(),
        origin: Place::default(),
        alignments: None,
        last_class: None,
        outline,
        members: Vec::new(),
        launch: None,
    };
    scanner.block(Context { scope: GLOBAL, is_c: false, depth: 0 })?;
    scanner.table.is_partial |= scanner.input.has_unseen_header;
    Ok(scanner.table)
}

impl Scanner<'_, '_> {
    /// The next token, once its brackets are seen to pair up.
    fn next(&mut self) -> Result<Option<Token>, Fault> {
        let token = match self.input.next() {
            Ok(Some(token)) => token,
            Ok(None) => return self.open.last().map_or(Ok(None), |open| Err(self.unclosed(open))),
            Err(fault) => return Err(fault),
        };
        let opener = match token.sym {
            sym::OPEN | sym::BRACKET | sym::BRACE => {
                self.open.push(token);
                return Ok(Some(token));
            }
            sym::CLOSE => sym::OPEN,
            sym::END_BRACKET => sym::BRACKET,
            sym::END_BRACE => sym::BRACE,
            _ => return Ok(Some(token)),
        };
        match self.open.pop() {
            Some(open) if open.sym == opener => Ok(Some(token)),
            open => Err(self.stray(&token, open)),
        }
    }

    fn unclosed(&self, open: &Token) -> Fault {
        let bracket = self.input.source.spellings.text(open.sym);
        Fault::at(open.at, format!("this `{bracket}` is never closed; balance the brackets"))
    }

    fn stray(&self, closer: &Token, open: Option<Token>) -> Fault {
        let source = &self.input.source;
        let problem = open.map_or_else(
            || "closes nothing".to_owned(),
            |open| {
                let (bracket, at) = (source.spellings.text(open.sym), source.files.show(open.at));
                format!("comes while the `{bracket}` at {at} is still open")
            },
        );
        let bracket = source.spellings.text(closer.sym);
        Fault::at(closer.at, format!("this `{bracket}` {problem}; balance the brackets"))
    }

    /// Reads declarations up to the `}` of the block, or the end of the source.
    fn block(&mut self, context: Context) -> Result<(), Fault> {
        let (level, mut tokens, mut has_attribute) = (self.open.len(), Vec::new(), false);
        if let (limits::DEPTH, Some(brace)) = (context.depth, self.open.last()) {
            return Err(Fault::too_deep(brace.at, "namespaces and classes"));
        }
        let mut begun = Begun::default();
        while let Some(token) = self.next()? {
            if tokens.is_empty() && token.sym == sym::PRAGMA {
                // It is no part of the declaration that follows.
                while let Some(word) = self.next()?.filter(|_| self.open.len() > level) {
                    self.input.has_packing |=
                        self.input.source.spellings.text(word.sym).contains("pack");
                }
                continue;
            } else if tokens.is_empty() {
                self.origin = self.input.origin(&token);
                begun = self.begin(&token);
            }
            match token.sym {
                sym::END_BRACE if self.open.len() < level => break,
                sym::SEMICOLON if self.open.len() == level => {}
                // As in `A() : x{1} {}`.
                sym::BRACE
                    if begun.has_initializers
                        && self.open.len() == level + 1
                        && tokens.last().is_some_and(is_name_end) =>
                {
                    self.body(false)?;
                    tokens.extend([sym::OPEN, sym::CLOSE].map(|sym| Token {
                        sym,
                        kind: Kind::Mark,
                        ..token
                    }));
                    continue;
                }
                sym::BRACE if self.open.len() == level + 1 => {}
                sym::COLON
                    if matches!(
                        sym_at(&tokens, 0),
                        sym::PUBLIC | sym::PROTECTED | sym::PRIVATE
                    ) =>
                {
                    self.table.scopes[context.scope].data.is_more_than_data |=
                        tokens[0].sym != sym::PUBLIC;
                    tokens.clear();
                    continue;
                }
                word => {
                    if word == sym::COLON
                        && self.open.len() == level
                        && is_before_initializers(&tokens)
                    {
                        self.begin_body(&mut begun, &token);
                        begun.has_initializers = true;
                    }
                    has_attribute |= word == sym::BRACKET || is_attribute(word);
                    tokens.push(token);
                    continue;
                }
            }
            let head = self.plain_head(
                std::mem::take(&mut tokens),
                std::mem::take(&mut has_attribute),
                token,
            );
            if token.sym == sym::SEMICOLON {
                self.statement(&head, context);
                self.end(&mut begun, &head, false, context);
                continue;
            }
            self.begin_body(&mut begun, &token);
            match self.braces(&head, token, context)? {
                Braces::Block => {}
                Braces::Body => self.end(&mut begun, &head, true, context),
                Braces::Part(start) => {
                    // Many values in a row must not make the declaration be read again and again.
                    self.input.tokens += start.len();
                    tokens = start;
                    begun.go_on(head);
                }
            }
        }
        Ok(())
    }

    /// Takes the attributes out of the tokens before `end`, and notes what they do to a layout.
    fn plain_head(&mut self, mut head: Vec<Token>, has_attribute: bool, end: Token) -> Vec<Token> {
        self.alignments = if has_attribute { alignments(&head) } else { Some(Vec::new()) };
        if let Some(class) = self.last_class.take() {
            // An attribute belongs to the class if it comes right after the `}`, and else to a name.
            let name = self.table.scopes[class].name;
            let after = head.iter().position(|token| is_attribute(token.sym)).filter(|&at| at > 0);
            if after.is_some_and(|at| {
                Some(head[at - 1].sym) == name
                    || self.input.source.spellings.text(head[at - 1].sym).starts_with("(un")
            }) {
                self.align(class);
            }
        }
        if has_attribute {
            // Before `struct`, it belongs to the variable.
            let is_key = |token: &Token| matches!(token.sym, sym::STRUCT | sym::CLASS | sym::UNION);
            if head
                .iter()
                .position(is_key)
                .is_some_and(|key| alignments(&head[..key]).is_none_or(|all| !all.is_empty()))
            {
                self.table.has_aligned_alias = true;
            }
            let is_packed = has(&head, sym::PACKED) || has(&head, sym::LONG_PACKED);
            head = without_attributes(&head);
            if is_packed && has(&head, sym::ENUM) && !has(&head, sym::COLON) {
                // It gets a base that means nothing.
                head.extend([sym::COLON, sym::QUESTION].map(|sym| Token { sym, ..end }));
            }
        }
        head
    }

    fn braces(
        &mut self,
        tokens: &[Token],
        brace: Token,
        context: Context,
    ) -> Result<Braces, Fault> {
        let (head, inner) = (Head::new(tokens), Context { depth: context.depth + 1, ..context });
        if has(tokens, sym::GLOBAL) {
            self.kernel(tokens, true, context);
        } else if let Some(clause) = head.open_constraint() {
            return self
                .body(false)
                .map(|()| Braces::Part(tokens[..tokens.len() - clause].to_vec()));
        } else if let Some(keyword) = position(tokens, sym::NAMESPACE) {
            let is_inline = keyword > 0 && tokens[keyword - 1].sym == sym::INLINE;
            return self
                .namespace(&tokens[keyword + 1..], is_inline, inner)
                .map(|()| Braces::Block);
        } else if let [.., Token { sym: sym::EXTERN, .. }, Token { kind: Kind::Quoted, sym, .. }] =
            tokens
        {
            return self
                .block(Context { is_c: *sym == sym::C_LINKAGE, ..inner })
                .map(|()| Braces::Block);
        } else if head.has_value() {
            return self.body(false).map(|()| Braces::Part(tokens.to_vec()));
        } else if let Some(key) = head.class_key() {
            return self.class(&head, key, brace, inner).map(Braces::Part);
        } else if !has(tokens, sym::OPEN) {
            let equals = Token { sym: sym::EQUALS, ..brace };
            let is_variable = self.table.scopes[context.scope].is_class
                || has(tokens, sym::DEVICE)
                || has(tokens, sym::CONSTANT)
                || has(tokens, sym::MANAGED);
            self.body(false)?;
            return Ok(if is_variable {
                Braces::Part([tokens, &[equals]].concat())
            } else {
                Braces::Body
            });
        } else {
            return self.function(&head, context).map(|()| Braces::Body);
        }
        self.body(false).map(|()| Braces::Body)
    }

    /// Passes over a function's body. If it `is_unmarked`, a launch or a call of the runtime shows it to be the host's.
    fn body(&mut self, is_unmarked: bool) -> Result<(), Fault> {
        let (level, mut last, mut before) = (self.open.len(), sym::NONE, sym::NONE);
        self.input.is_in_function = true;
        if self.is_thorough || is_unmarked || self.input.has_unbalanced_macro {
            while self.open.len() >= level {
                let Some(token) = self.next()? else { break };
                match token.sym {
                    sym::LESS if last == sym::LESS && before == sym::LESS => {
                        self.launch = Some(self.input.origin(&token));
                        self.outline.has_host_code |= is_unmarked;
                    }
                    sym::DEVICE
                        if last == sym::END_BRACKET
                            || last == sym::HOST && before == sym::END_BRACKET =>
                    {
                        self.outline
                            .lambda_marks
                            .extend(self.input.extent(&self.input.starts(&token)));
                    }
                    sym::OPEN if is_unmarked => {
                        let call = self.input.source.spellings.text(last).strip_prefix("cuda");
                        self.outline.has_host_code |= call.is_some_and(|call| {
                            RUNTIME.split(' ').any(|start| call.starts_with(start))
                        });
                    }
                    _ => {}
                }
                before = last;
                // `operator<<<T>` is no launch.
                last = if last == sym::OPERATOR { sym::NONE } else { token.sym };
            }
        } else if self.input.skip_braces()? {
            self.open.pop();
        }
        self.input.is_in_function = false;
        Ok(())
    }

    fn function(&mut self, head: &Head<'_>, context: Context) -> Result<(), Fault> {
        if self.launcher(head, true, context) {
            return self.body(false);
        }
        let is_member = self.table.scopes[context.scope].is_class;
        if is_member {
            self.method(head.tokens, context.scope);
        }
        // Most are the device's, and only the first reading lists those.
        let is_unmarked = !self.outline.has_host_code && !has(head.tokens, sym::DEVICE);
        if let Some(function) = (self.is_thorough || is_unmarked).then(|| head.function()).flatten()
        {
            if !is_member {
                self.table.add(context.scope, function.name.sym, None, What::Function);
            }
            self.outline.has_host_code |= is_unmarked
                && (has(function.before, sym::HOST)
                    || !is_member && function.name.sym == sym::MAIN);
        }
        self.body(is_unmarked)
    }

    /// Lists a function that another language can link to, if those are sought and this is one.
    fn launcher(&mut self, head: &Head<'_>, is_defined: bool, context: Context) -> bool {
        let is_c = self.lists_launchers && (context.is_c || has(head.tokens, sym::C_LINKAGE));
        let is_linked = |before: &[Token]| {
            let is_other =
                |token: &Token| matches!(token.sym, sym::STATIC | sym::TYPEDEF | sym::EQUALS);
            !before.is_empty()
                && !before.iter().any(is_other)
                && (has(before, sym::HOST) || !has(before, sym::DEVICE))
        };
        let is_launcher =
            is_c && head.function().is_some_and(|function| is_linked(function.before));
        if is_launcher {
            self.list(head.tokens, is_defined, context);
        }
        is_launcher
    }

    fn kernel(&mut self, tokens: &[Token], is_defined: bool, context: Context) {
        if !self.lists_launchers {
            self.list(tokens, is_defined, context);
        } else if let Some(function) = Head::new(tokens).function() {
            self.table.add(context.scope, function.name.sym, None, What::Function);
        }
    }

    fn list(&mut self, tokens: &[Token], is_defined: bool, context: Context) {
        let head = Head::new(tokens);
        let is_instance = match head.template {
            Some(params) => params.is_empty(),
            None => position(tokens, sym::TEMPLATE)
                .is_some_and(|at| sym_at(tokens, at + 1) != sym::LESS),
        };
        if is_instance || self.table.scopes[context.scope].is_class {
            return;
        }
        // In `void (k)(..)`, the name is not where it is looked for.
        let Some(function) = head.function().filter(|found| found.name.sym != sym::VOID) else {
            self.table.is_partial = true;
            return;
        };
        let count = |mark| function.before.iter().filter(|token| token.sym == mark).count();
        let Some(scope) = self.table.namespace_at(context.scope, qualifier(function.before)) else {
            return;
        };
        let kernel = Kernel {
            at: self.origin,
            params: function.params.to_vec(),
            output: if self.lists_launchers { function.before.to_vec() } else { Vec::new() },
            is_c: context.is_c || has(function.before, sym::C_LINKAGE),
            is_defined,
            is_obscure: has(function.params, sym::AUTO)
                || has(tokens, sym::TEMPLATE)
                    && (head.template.is_none()
                        || count(sym::LESS) < count(sym::GREATER) && count(sym::OPEN) == 0),
            fingerprint: fingerprint(is_defined.into(), tokens),
        };
        self.table.add(scope, function.name.sym, head.template, What::Kernel(kernel));
    }

    /// `path` is empty for an anonymous namespace, whose names count as the enclosing one's.
    fn namespace(
        &mut self,
        path: &[Token],
        mut is_inline: bool,
        mut context: Context,
    ) -> Result<(), Fault> {
        for name in path.iter().filter(|token| token.is_word()).take(limits::DEPTH) {
            if name.sym == sym::INLINE {
                is_inline = true;
                continue;
            }
            let (table, outer) = (&mut self.table, context.scope);
            let known = table
                .own(outer, name.sym, usize::MAX)
                .first()
                .and_then(|&one| table.namespace(one));
            context.scope = known.unwrap_or_else(|| {
                let scope = table.add_scope(outer, Some(name.sym));
                table.add(outer, name.sym, None, What::Namespace(scope));
                table.scopes[outer].used.extend(is_inline.then_some(scope));
                scope
            });
            is_inline = false;
        }
        self.table.fingerprint = fingerprint(self.table.fingerprint, path);
        self.block(context)
    }
}

/// Whether a `:` after these tokens begins a constructor's initializers.
fn is_before_initializers(tokens: &[Token]) -> bool {
    let head = Head::new(tokens);
    matches!(sym_at(tokens, tokens.len().wrapping_sub(1)), sym::CLOSE | sym::NOEXCEPT)
        && !head.has_value()
        && !matches!(
            sym_at(head.tokens, 0),
            sym::STRUCT | sym::CLASS | sym::UNION | sym::ENUM | sym::TYPEDEF
        )
}

fn is_name_end(token: &Token) -> bool {
    token.is_word() || token.sym == sym::GREATER
}

/// What follows `cuda` in the names of runtime calls that show a function to be the host's.
const RUNTIME: &str = "Malloc Free Memcpy Memset Launch Stream Device SetDevice GetDevice Func Event GetLastError Peek Occupancy";
