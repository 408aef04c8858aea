//! Looks a kernel or a variable up in every reading of a source.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::declarations::head::{has, position};
use super::declarations::table::{Entity, Kernel, Table, What};
use super::declarations::types::{
    self, Form, Layout, Leaf, Meaning, Misfit, Resolver, Segment, Site, Type,
};
use super::lex::lex;
use super::token::{Place, Token, items, split_value, sym};
use super::{Unit, limits};

impl From<&Leaf> for Parameter {
    fn from(leaf: &Leaf) -> Self {
        let layout = Layout::sized(leaf.pointee_bytes);
        Self { name: leaf.name, ty: leaf.ty.clone(), layout, tokens: leaf.tokens.clone() }
    }
}

/// One way that a kernel is declared.
pub struct Signature {
    /// Its name as the load finds it in nvcc's output, if that can be worked out.
    pub name: Option<String>,
    /// `None` if not even their number is known.
    pub params: Option<Vec<Parameter>>,
    /// What a launcher returns.
    pub output: Option<Parameter>,
    is_defined: bool,
}

pub struct Parameter {
    pub name: Option<Token>,
    pub ty: Type,
    /// That of its type, or of what it points to. An array stands for its innermost elements.
    pub layout: Layout,
    tokens: Vec<Token>,
}

pub struct Variable {
    pub name: String,
    pub declaration: Parameter,
    pub is_constant: bool,
    pub is_initialised: bool,
}

pub enum Miss {
    /// Something that the reader cannot see may declare it.
    Undecided,
    Absent,
    /// It is not a name, with or without template arguments.
    Malformed,
    /// It is a function, but not of the sort that is listed.
    NoKernel,
    /// Its template has these parameters, or it is no template.
    Arguments(Place, Option<String>),
}

impl Unit {
    /// Calls `visit` with each entity that `name` can mean, in each reading.
    fn each(
        &mut self,
        name: &str,
        mut visit: impl FnMut(&Resolver<'_>, usize, Option<&[Token]>),
    ) -> Result<(), Miss> {
        let name = name.trim_start_matches('&').replace(['\0', '\n'], " ");
        let written =
            lex(&name, 0, &mut self.source.spellings).map_err(|_| Miss::Malformed)?.tokens;
        // A cast, or a comparison among the arguments.
        let is_obscure = name.contains('<') && name.trim_end().ends_with('>');
        let (path, arguments) =
            written.split_at(position(&written, sym::LESS).unwrap_or(written.len()));
        let arguments: Rc<[Token]> = arguments.into();
        for (table, macros) in self.tables.iter().zip(&mut self.macros) {
            let expanded = macros.expand(&mut self.source, &arguments).ok_or(Miss::Undecided)?;
            let tokens = [path, &expanded].concat();
            let Some((is_rooted, segments, [])) = types::path(&tokens) else {
                return Err(if is_obscure { Miss::Undecided } else { Miss::Malformed });
            };
            let (last, arguments) = segments[segments.len() - 1];
            let resolver = Resolver::new(table, &self.source.spellings);
            for entity in follow(&resolver, is_rooted, &segments, &Site::after_all(), 0) {
                visit(&resolver, entity, arguments);
            }
            // `extern "C"` takes a kernel out of its namespace.
            for &entity in table.c_kernels(last).iter().filter(|_| segments.len() == 1) {
                visit(&resolver, entity, arguments);
            }
        }
        Ok(())
    }

    fn absence(&self, name: &str) -> Miss {
        let is_foreign = ["_Z", "cub::", "thrust::"].iter().any(|start| name.starts_with(start));
        // There may be kernels and variables that no table lists.
        let is_partial = self.is_cut_short || self.tables.iter().any(|table| table.is_partial);
        if is_partial || is_foreign { Miss::Undecided } else { Miss::Absent }
    }

    /// The declarations of the kernel that C++ calls `name`, the likeliest first. There is at least one.
    pub fn kernel(&mut self, name: &str) -> Result<Vec<Signature>, Miss> {
        let (mut found, mut seen, mut miss) = (Vec::new(), BTreeSet::new(), None);
        self.each(name, |resolver, entity, arguments| {
            match &resolver.table.entities[entity].what {
                What::Kernel(kernel)
                    if seen.insert((resolver.table.fingerprint, kernel.fingerprint)) =>
                {
                    match signature(resolver, entity, kernel, arguments) {
                        Ok(signature) => found.push(signature),
                        Err(why) => miss = Some(why),
                    }
                }
                What::Function if miss.is_none() => miss = Some(Miss::NoKernel),
                _ => {}
            }
        })?;
        // A prototype adds nothing to its definition, and may lack the names.
        let count = |signature: &Signature| signature.params.as_ref().map(Vec::len);
        let defined: Vec<_> = found.iter().filter(|one| one.is_defined).map(count).collect();
        found.retain(|one| one.is_defined || !defined.contains(&count(one)));
        match (self.absence(name), miss) {
            _ if !found.is_empty() => Ok(found),
            (Miss::Absent, Some(miss)) => Err(miss),
            (_, Some(miss @ Miss::Arguments(..))) if !self.is_cut_short => Err(miss),
            (absence, _) => Err(absence),
        }
    }

    /// Likewise, those of a `__constant__` or `__device__` variable.
    pub fn variable(&mut self, name: &str) -> Result<Vec<Variable>, Miss> {
        let (mut found, mut is_template) = (Vec::new(), false);
        self.each(name, |resolver, entity, arguments| {
            is_template |= arguments.is_some();
            if let (What::Variable(variable), None) =
                (&resolver.table.entities[entity].what, arguments)
            {
                let site = resolver.site_of(entity, &Site::after_all());
                found.push(Variable {
                    name: resolver.table.qualified_name(entity, resolver.spellings),
                    declaration: parameter(resolver, &variable.declaration, &site),
                    is_constant: variable.is_constant,
                    is_initialised: variable.is_initialised,
                });
            }
        })?;
        match found[..] {
            _ if is_template => Err(Miss::Undecided),
            [] => Err(self.absence(name)),
            _ => Ok(found),
        }
    }

    /// The names of all kernels, or of all variables, as C++ has them. A template's ends in `<..>`.
    pub fn names(&self, of_kernels: bool) -> BTreeSet<String> {
        let listed = |table: &Table| {
            let name = |(index, Entity { what, template, .. }): (usize, &Entity)| {
                let name = || table.qualified_name(index, &self.source.spellings);
                match what {
                    What::Kernel(_) if of_kernels && template.is_some() => Some(name() + "<..>"),
                    What::Kernel(_) if of_kernels => Some(name()),
                    What::Variable(_) if !of_kernels => Some(name()),
                    _ => None,
                }
            };
            table.entities.iter().enumerate().filter_map(name).collect::<Vec<_>>()
        };
        self.tables.iter().flat_map(listed).collect()
    }

    /// The parameter as the source has it once macros are expanded, and its file and line.
    pub fn quote(&self, parameter: &Parameter) -> String {
        let at = parameter.name.or(parameter.tokens.first().copied()).map(|token| token.at);
        let text = self.source.spellings.join(&parameter.tokens);
        format!("`{text}` ({})", self.show(at.unwrap_or_default()))
    }

    pub fn is_stream(&self, parameter: &Parameter) -> bool {
        let is_type = |token: &Token| {
            matches!(self.source.spellings.text(token.sym), "cudaStream_t" | "CUstream")
        };
        parameter.tokens.iter().any(is_type) && !has(&parameter.tokens, sym::STAR)
    }

    pub fn outer_name(&self, leaf: &Leaf) -> Option<&str> {
        leaf.outer.map(|name| self.source.spellings.text(name.sym))
    }

    pub fn name_of(&self, parameter: &Parameter) -> Option<&str> {
        parameter.name.map(|name| self.source.spellings.text(name.sym))
    }
}

/// The entities that a path names, through any `using`.
fn follow(
    resolver: &Resolver<'_>,
    is_rooted: bool,
    segments: &[Segment<'_>],
    site: &Site,
    depth: usize,
) -> Vec<usize> {
    let found = resolver.entities(is_rooted, segments, site).map_or(&[][..], |found| found.0);
    let through = |&entity: &usize| match &resolver.table.entities[entity].what {
        What::Import(tokens) if depth < 4 => {
            types::path(tokens).map_or_else(Vec::new, |(is_rooted, segments, _)| {
                follow(resolver, is_rooted, &segments, &resolver.site_of(entity, site), depth + 1)
            })
        }
        _ => vec![entity],
    };
    found.iter().take(limits::DEPTH >> (2 * depth).min(7)).flat_map(through).collect()
}

fn parameter(resolver: &Resolver<'_>, tokens: &[Token], site: &Site) -> Parameter {
    let tokens = split_value(tokens).0;
    let (ty, name) = resolver.declaration(tokens, site);
    let mut inner = &ty;
    if let Form::Pointer(element) = &ty.form {
        inner = element;
    }
    // A large class must not use up what the other parameters may visit.
    let layout = Resolver::new(resolver.table, resolver.spellings).layout(inner.innermost(), site);
    Parameter { name, ty, layout, tokens: tokens.to_vec() }
}

fn signature(
    resolver: &Resolver<'_>,
    entity: usize,
    kernel: &Kernel,
    arguments: Option<&[Token]>,
) -> Result<Signature, Miss> {
    let Resolver { table, spellings, .. } = resolver;
    let Entity { name, template, .. } = &table.entities[entity];
    let Kernel { at, is_c, is_defined, .. } = *kernel;
    let name = if is_c {
        spellings.text(*name).to_owned()
    } else {
        table.qualified_name(entity, spellings)
    };
    let obscure = Signature { name: None, params: None, output: None, is_defined };
    let misfit = || Miss::Arguments(at, template.as_ref().map(|params| spellings.join(params)));
    let (mut site, mut pack) = (resolver.site_of(entity, &Site::after_all()), None);
    let name = match (template, arguments) {
        _ if kernel.is_obscure => return Ok(obscure),
        (None, None) => Some(name),
        (Some(params), Some(arguments)) => {
            pack = types::pack(params);
            match resolver.bind(params, arguments, &Site::after_all(), &site) {
                Ok(bound) => {
                    site.bindings = bound.into();
                    // What is not understood, such as a function, is left as it was written.
                    let written = items(arguments);
                    let each = site.bindings.iter().enumerate().map(|(index, (_, meaning))| {
                        meaning.spelling().or_else(|| Some(spellings.join(written.get(index)?)))
                    });
                    let each: Option<Vec<_>> = each.collect();
                    each.map(|each| format!("{name}<{}>", each.join(", ")))
                }
                Err(Misfit::Obscure) => return Ok(obscure),
                Err(Misfit::Count) => return Err(misfit()),
            }
        }
        _ => return Err(misfit()),
    };
    let each = match &kernel.params[..] {
        [Token { sym: sym::VOID, .. }] => Vec::new(),
        params => items(params),
    };
    // A word or a call that means nothing here may be a macro for any number of parameters, and a
    // comparison in a default value may hide the commas after it.
    let is_obscure = |whole: &[Token], param: &Parameter| {
        let is_bound = |word: &Token| {
            site.bindings
                .iter()
                .any(|(name, meaning)| *name == word.sym && matches!(meaning, Meaning::Type(_)))
        };
        let may_be_macro = match &param.tokens[..] {
            [word] => !is_bound(word),
            tokens => {
                param.name.is_none()
                    && tokens.iter().any(|token| matches!(token.sym, sym::OPEN | sym::ELLIPSIS))
            }
        };
        matches!(param.ty.form, Form::Unknown) && may_be_macro
            || whole[param.tokens.len()..].iter().any(|token| token.sym == sym::LESS)
    };
    let mut params = Vec::new();
    for whole in each {
        if let Some(pack) = pack.filter(|&pack| has(whole, pack) && has(whole, sym::ELLIPSIS)) {
            let pattern: Vec<_> =
                whole.iter().copied().filter(|token| token.sym != sym::ELLIPSIS).collect();
            params.extend(site.bindings.iter().filter(|one| one.0 == pack).map(|one| {
                let mut own = site.clone();
                own.bindings = [&site.bindings[..], std::slice::from_ref(one)].concat().into();
                Some(Parameter { name: None, ..parameter(resolver, &pattern, &own) })
            }));
        } else {
            params.push(
                Some(parameter(resolver, whole, &site)).filter(|param| !is_obscure(whole, param)),
            );
        }
    }
    let is_type = |token: &&Token| {
        !matches!(token.sym, sym::EXTERN | sym::C_LINKAGE | sym::HOST | sym::DEVICE)
    };
    let output: Vec<_> = kernel.output.iter().filter(is_type).copied().collect();
    let output = (!output.is_empty()).then(|| parameter(resolver, &output, &site));
    Ok(Signature { name, params: params.into_iter().collect(), output, ..obscure })
}
