//! Walks the preprocessed source, and fills a table with what it declares outside functions.

use std::rc::Rc;

use super::builtin;
use super::head::{
    Head, declarations, declared_name, has, is_attribute, position, qualifier, without_attributes,
};
use super::table::{Constant, GLOBAL, Kernel, ScopeId, Table, Variable, What, fingerprint};
use crate::limits;
use crate::preprocess::Preprocessor;
use crate::token::{Fault, Kind, Place, Token, angled, find, items, split_value, sym, sym_at};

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
}

pub fn scan(
    input: &mut Preprocessor<'_>,
    is_thorough: bool,
    lists_launchers: bool,
) -> Result<Table, Fault> {
    let (table, origin) = (Table::new(), Place::default());
    let mut scanner =
        Scanner { input, table, is_thorough, lists_launchers, open: Vec::new(), origin };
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
        while let Some(token) = self.next()? {
            if tokens.is_empty() {
                self.origin = self.input.origin(&token);
            }
            match token.sym {
                sym::END_BRACE if self.open.len() < level => break,
                sym::SEMICOLON if self.open.len() == level => {}
                sym::BRACE if self.open.len() == level + 1 => {}
                sym::COLON
                    if matches!(
                        sym_at(&tokens, 0),
                        sym::PUBLIC | sym::PROTECTED | sym::PRIVATE
                    ) =>
                {
                    tokens.clear();
                    continue;
                }
                word => {
                    has_attribute |= word == sym::BRACKET || is_attribute(word);
                    tokens.push(token);
                    continue;
                }
            }
            let mut head = std::mem::take(&mut tokens);
            if std::mem::take(&mut has_attribute) {
                let is_packed = has(&head, sym::PACKED) || has(&head, sym::LONG_PACKED);
                head = without_attributes(&head);
                if is_packed && has(&head, sym::ENUM) && !has(&head, sym::COLON) {
                    // It gets a base that means nothing.
                    head.extend([sym::COLON, sym::QUESTION].map(|sym| Token { sym, ..token }));
                }
            }
            if token.sym == sym::SEMICOLON {
                self.statement(&head, context);
            } else if let Some(start) = self.braces(&head, token, context)? {
                // Many values in a row must not make the declaration be read again and again.
                self.input.tokens += start.len();
                tokens = start;
            }
        }
        Ok(())
    }

    /// Reads a `{ .. }`. If the declaration goes on after it, gives the tokens that stand for its start.
    fn braces(
        &mut self,
        tokens: &[Token],
        brace: Token,
        context: Context,
    ) -> Result<Option<Vec<Token>>, Fault> {
        let (head, inner) = (Head::new(tokens), Context { depth: context.depth + 1, ..context });
        if has(tokens, sym::GLOBAL) {
            self.kernel(tokens, true, context);
        } else if let Some(clause) = head.open_constraint() {
            return self.body(false).map(|_| Some(tokens[..tokens.len() - clause].to_vec()));
        } else if let Some(keyword) = position(tokens, sym::NAMESPACE) {
            let is_inline = keyword > 0 && tokens[keyword - 1].sym == sym::INLINE;
            return self.namespace(&tokens[keyword + 1..], is_inline, inner).map(|()| None);
        } else if let [.., Token { sym: sym::EXTERN, .. }, Token { kind: Kind::Quoted, sym, .. }] =
            tokens
        {
            return self.block(Context { is_c: *sym == sym::C_LINKAGE, ..inner }).map(|()| None);
        } else if head.has_value() {
            return self.body(false).map(|_| Some(tokens.to_vec()));
        } else if let Some(key) = head.class_key() {
            return self.class(&head, key, brace, inner).map(Some);
        } else if !has(tokens, sym::OPEN) {
            let equals = Token { sym: sym::EQUALS, ..brace };
            let is_variable =
                has(tokens, sym::DEVICE) || has(tokens, sym::CONSTANT) || has(tokens, sym::MANAGED);
            return self.body(false).map(|_| is_variable.then(|| [tokens, &[equals]].concat()));
        } else {
            return self.function(&head, context).map(|()| None);
        }
        self.body(false).map(|_| None)
    }

    /// Passes over a function's body, and says whether it launches a kernel or calls the runtime, if `asked`.
    fn body(&mut self, asked: bool) -> Result<bool, Fault> {
        let (level, mut is_host, mut last) = (self.open.len(), false, [sym::NONE; 2]);
        self.input.is_in_function = true;
        if self.is_thorough || asked || self.input.has_unbalanced_macro {
            while self.open.len() >= level {
                let Some(Token { sym, .. }) = self.next()? else { break };
                if asked {
                    let name = || self.input.source.spellings.text(last[1]).strip_prefix("cuda");
                    is_host |= sym == sym::LESS && last == [sym::LESS; 2]
                        || sym == sym::OPEN
                            && name()
                                .is_some_and(|call| RUNTIME.iter().any(|c| call.starts_with(c)));
                    last = [last[1], sym];
                }
            }
        } else if self.input.skip_braces()? {
            self.open.pop();
        }
        self.input.is_in_function = false;
        Ok(is_host)
    }

    fn function(&mut self, head: &Head<'_>, context: Context) -> Result<(), Fault> {
        if self.launcher(head, true, context) {
            return self.body(false).map(drop);
        }
        let is_free = !self.table.scopes[context.scope].is_class;
        // Most are the device's, and only the first reading lists those.
        let matters = self.is_thorough
            || self.table.host_function.is_none() && !has(head.tokens, sym::DEVICE);
        let function = (is_free && matters).then(|| head.function()).flatten();
        let Some(function) = function else { return self.body(false).map(drop) };
        self.table.add(context.scope, function.name.sym, None, What::Function);
        let is_unmarked = !has(function.before, sym::DEVICE) && self.table.host_function.is_none();
        let origin = self.origin;
        // NVRTC takes an unmarked function for the device's, and passes over a template that is not used.
        let calls_host = self.body(is_unmarked && head.template.is_none())?;
        if calls_host
            || is_unmarked && (has(function.before, sym::HOST) || function.name.sym == sym::MAIN)
        {
            self.table.host_function = Some((function.name.sym, origin));
        }
        Ok(())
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

    /// Reads the members of a class or an enum, and gives its declaration with a name in place of them.
    fn class(
        &mut self,
        head: &Head<'_>,
        key: usize,
        brace: Token,
        mut context: Context,
    ) -> Result<Vec<Token>, Fault> {
        let (before, after) = (&head.tokens[..key], &head.tokens[key + 1..]);
        let colon = find(after, sym::COLON);
        let (title, base) = after.split_at(colon.unwrap_or(after.len()));
        let arguments = position(title, sym::LESS);
        let is_name = |token: &&Token| {
            token.is_word() && !matches!(token.sym, sym::CLASS | sym::STRUCT | sym::FINAL)
        };
        let place =
            title[..arguments.unwrap_or(title.len())].iter().rposition(|token| is_name(&token));
        let named = place.map(|at| title[at]);
        // As in `template <> struct ops::Sum<half>`.
        let home = self.table.namespace_at(context.scope, qualifier(&title[..place.unwrap_or(0)]));
        context.scope = home.unwrap_or(context.scope);
        let name = named.unwrap_or_else(|| {
            let sym = self
                .input
                .source
                .spellings
                .number(&format!("(unnamed {})", self.table.scopes.len()));
            Token { sym, kind: Kind::Word, ..brace }
        });
        let members = self.table.add_scope(context.scope, named.map(|name| name.sym));
        self.table.fingerprint = fingerprint(self.table.fingerprint, head.tokens);
        if head.tokens[key].sym == sym::ENUM {
            let base = base.get(1..).unwrap_or_default().to_vec();
            self.table.add(context.scope, name.sym, None, What::Enum { members, base });
            if matches!(sym_at(title, 0), sym::CLASS | sym::STRUCT) {
                self.enumerators(&[members])?;
            } else {
                self.enumerators(&[members, context.scope])?;
            }
        } else {
            let scope = &mut self.table.scopes[members];
            (scope.is_class, scope.has_base, scope.may_hold_pointer) =
                (true, colon.is_some(), colon.is_some());
            scope.is_union = head.tokens[key].sym == sym::UNION;
            let specialization =
                arguments.map(|at| angled(&title[at..]).map_or(title, |found| found.0).to_vec());
            self.table.add(
                context.scope,
                name.sym,
                head.template,
                What::Class { members, specialization },
            );
            self.block(Context { scope: members, ..context })?;
        }
        Ok([before, &[name]].concat())
    }

    fn enumerators(&mut self, scopes: &[ScopeId]) -> Result<(), Fault> {
        let (level, mut tokens) = (self.open.len(), Vec::new());
        while let Some(token) = self.next()?.filter(|_| self.open.len() >= level) {
            tokens.push(token);
        }
        self.table.fingerprint = fingerprint(self.table.fingerprint, &tokens);
        let mut constant = Constant { declaration: Vec::new(), value: Rc::from([]), offset: -1 };
        for item in items(&tokens) {
            let (name, given) = split_value(item);
            match given {
                Some(given) => (constant.value, constant.offset) = (given.into(), 0),
                None => constant.offset += 1,
            }
            for &scope in scopes {
                self.table.add(scope, sym_at(name, 0), None, What::Constant(constant.clone()));
            }
        }
        Ok(())
    }

    /// Reads a declaration that ends in `;`.
    fn statement(&mut self, tokens: &[Token], context: Context) {
        if has(tokens, sym::GLOBAL) {
            return self.kernel(tokens, false, context);
        }
        let (head, scope) = (Head::new(tokens), context.scope);
        if self.launcher(&head, false, context) {
            return;
        }
        if let Some(at) =
            position(head.tokens, sym::USING).or_else(|| position(head.tokens, sym::NAMESPACE))
        {
            self.using(&head, at, scope);
        } else if has(head.tokens, sym::TYPEDEF) {
            for declaration in declarations(head.tokens) {
                if let Some(name) = declared_name(&declaration) {
                    self.table.add(scope, name.sym, None, What::Alias(declaration));
                }
            }
        } else if !self.data(&head, scope) {
            return;
        }
        self.table.fingerprint = fingerprint(self.table.fingerprint, tokens);
    }

    fn using(&mut self, head: &Head<'_>, keyword: usize, scope: ScopeId) {
        let is_namespace = head.tokens[keyword].sym == sym::NAMESPACE;
        match split_value(&head.tokens[keyword + 1..]) {
            ([name], Some(path)) if is_namespace => {
                self.table.add(scope, name.sym, None, What::Import(path.to_vec()));
            }
            ([name], Some(ty)) => {
                self.table.add(scope, name.sym, head.template, What::Alias(ty.to_vec()));
            }
            ([Token { sym: sym::NAMESPACE, .. }, path @ ..], None) => {
                let used = self.table.namespace_at(scope, path);
                let all = &mut self.table.scopes[scope].used;
                all.extend(used.filter(|used| !all.contains(used)));
            }
            (path @ [.., name], None) => {
                self.table.add(scope, name.sym, None, What::Import(path.to_vec()));
            }
            _ => {}
        }
    }

    /// Notes a constant, a device variable or a class's field. `false` if it is none of those.
    fn data(&mut self, head: &Head<'_>, scope: ScopeId) -> bool {
        let declarator = split_value(head.tokens).0;
        let open =
            find(declarator, sym::OPEN).filter(|&at| sym_at(declarator, at + 1) != sym::STAR);
        if open.is_some() || has(declarator, sym::OPERATOR) {
            // `__device__ int n(4);` and `__device__ decltype(a) n;` look like functions.
            let is_value = |first: &Token| {
                let known = self.table.visible(scope, first.sym, usize::MAX).and_then(<[_]>::first);
                first.kind == Kind::Number
                    || known.is_some_and(|&one| {
                        matches!(self.table.entities[one].what, What::Constant(_))
                    })
            };
            let may_be_variable = open
                .is_some_and(|at| declarator.get(at + 1).is_some_and(is_value))
                || has(declarator, sym::DECLTYPE) && declarator.last().is_some_and(Token::is_word);
            self.table.is_partial |=
                has(declarator, sym::CONSTANT) || may_be_variable && has(declarator, sym::DEVICE);
            return false;
        }
        let is_constant = has(declarator, sym::CONSTANT);
        let on_device =
            is_constant || has(declarator, sym::DEVICE) || has(declarator, sym::MANAGED);
        let is_fixed = has(declarator, sym::CONST) || has(declarator, sym::CONSTEXPR);
        let owner = &mut self.table.scopes[scope];
        if owner.is_class && !has(declarator, sym::STATIC) {
            // Any field that is not plainly a number may be a pointer under another name.
            let is_number = declarator.iter().any(|token| {
                builtin::is_keyword(token.sym)
                    || builtin::named(self.input.source.spellings.text(token.sym)).is_some()
            });
            owner.may_hold_pointer |= !is_number || has(head.tokens, sym::STAR);
            owner.fields += usize::from(
                declarator.len() > 1
                    && !declarator
                        .iter()
                        .any(|t| matches!(t.sym, sym::STRUCT | sym::CLASS | sym::ENUM))
                    && (owner.fields == 0 || !owner.is_union),
            );
            return true;
        }
        for declaration in declarations(head.tokens).iter().filter(|_| on_device || is_fixed) {
            let (declarator, value) = split_value(declaration);
            let Some(name) = declared_name(declarator) else { continue };
            let what = if on_device {
                let declaration = declarator.to_vec();
                What::Variable(Variable {
                    declaration,
                    is_constant,
                    is_initialised: value.is_some(),
                })
            } else {
                // Without a value in this form, it gets one that cannot be evaluated.
                let value = value.filter(|value| !value.is_empty());
                let value = value.map_or([Token { sym: sym::QUESTION, ..name }].into(), Into::into);
                What::Constant(Constant { declaration: declarator.to_vec(), value, offset: 0 })
            };
            self.table.add(scope, name.sym, head.template, what);
        }
        on_device || is_fixed
    }
}

/// What follows `cuda` in the names of runtime calls that show a function to be the host's.
const RUNTIME: [&str; 10] = [
    "Malloc",
    "Free",
    "Memcpy",
    "Memset",
    "Launch",
    "Stream",
    "Device",
    "SetDevice",
    "GetDevice",
    "Func",
];
