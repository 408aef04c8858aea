//! Reads the declarations that end in `;`.

use super::{Context, Scanner};
use crate::declarations::head::{Head, declarations, declared_name, has, position};
use crate::declarations::table::{Constant, ScopeId, Variable, What, fingerprint};
use crate::token::{Kind, Token, find, split_value, sym, sym_at};

impl Scanner<'_, '_> {
    pub(super) fn statement(&mut self, tokens: &[Token], context: Context) {
        if has(tokens, sym::GLOBAL) {
            return self.kernel(tokens, false, context);
        }
        let (head, scope) = (Head::new(tokens), context.scope);
        if self.launcher(&head, false, context) {
            return;
        }
        if self.alignments.as_ref().is_none_or(|all| !all.is_empty()) {
            let is_forward = matches!(
                head.tokens,
                [Token { sym: sym::STRUCT | sym::CLASS | sym::UNION, .. }, _]
            );
            self.table.has_aligned_alias |=
                is_forward || has(head.tokens, sym::TYPEDEF) || has(head.tokens, sym::USING);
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
            if self.table.scopes[scope].is_class {
                self.method(declarator, scope);
            }
            return false;
        }
        let is_constant = has(declarator, sym::CONSTANT);
        let on_device =
            is_constant || has(declarator, sym::DEVICE) || has(declarator, sym::MANAGED);
        let is_fixed = has(declarator, sym::CONST) || has(declarator, sym::CONSTEXPR);
        if self.table.scopes[scope].is_class && !has(declarator, sym::STATIC) {
            if head.template.is_none() {
                self.fields(head.tokens, scope);
            }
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
