//! The size of a type, and where a class's fields lie, as the Itanium ABI has them.

use super::{Form, Resolver, Site, Type};
use crate::declarations::builtin::Scalar;
use crate::declarations::table::{Alignments, Field, Members};
use crate::token::Token;

/// The depth of the structs whose pointers are followed.
const OUTERMOST: usize = 8;
/// An array of structs with more fields than this in all is one leaf.
const MOST_IN_ARRAY: usize = 64;

#[derive(Clone, Default)]
pub struct Layout {
    /// `None` if a field is not understood. Those before it are still among the leaves.
    pub bytes: Option<usize>,
    pub alignment: usize,
    /// A class's fields, with those of a base or of a nested struct in place of it.
    pub leaves: Vec<Leaf>,
    /// Where a derived class's fields may start, if that is known.
    data_end: Option<usize>,
    /// It may have a constructor, or be more than plain data in another way. So then may a class that holds it.
    is_more_than_data: bool,
}

#[derive(Clone)]
pub struct Leaf {
    pub offset: usize,
    pub bytes: usize,
    pub ty: Type,
    pub pointee_bytes: Option<usize>,
    pub name: Option<Token>,
    /// The name of the outermost field that it lies in.
    pub outer: Option<Token>,
    pub tokens: Vec<Token>,
}

impl Layout {
    pub fn sized(bytes: Option<usize>) -> Self {
        Self { bytes, ..Self::default() }
    }

    fn of(bytes: usize, alignment: usize) -> Self {
        Self { bytes: Some(bytes), alignment, ..Self::default() }
    }
}

impl Resolver<'_> {
    pub fn layout(&self, ty: &Type, site: &Site) -> Layout {
        match &ty.form {
            Form::Number(scalar, lanes) => {
                let bytes = lanes * scalar.bytes();
                let is_builtin = matches!(
                    scalar,
                    Scalar::Bool | Scalar::Integer { .. } | Scalar::Float | Scalar::Double
                );
                let is_more_than_data = !is_builtin || ty.name() == Some("dim3");
                Layout {
                    is_more_than_data,
                    ..Layout::of(bytes, if *lanes == 3 { scalar.bytes() } else { bytes.min(16) })
                }
            }
            Form::Pointer(_) => Layout::of(8, 8),
            Form::Array(element, Some(length)) => {
                let one = self.layout(element, site);
                let stride = one.bytes.filter(|_| {
                    length.saturating_mul(one.leaves.len()) <= MOST_IN_ARRAY
                        && !one.leaves.is_empty()
                });
                let moved = |by: usize| {
                    one.leaves
                        .iter()
                        .map(move |leaf| Leaf { offset: by + leaf.offset, ..leaf.clone() })
                };
                let leaves = stride
                    .into_iter()
                    .flat_map(|stride| (0..*length).flat_map(move |index| moved(index * stride)))
                    .collect();
                Layout {
                    bytes: one.bytes.and_then(|bytes| bytes.checked_mul(*length)),
                    leaves,
                    data_end: None,
                    ..one
                }
            }
            Form::Class { members, bindings } if !self.table.has_aligned_alias => {
                let site = Site {
                    scope: *members,
                    bindings: bindings.clone(),
                    depth: site.depth + 1,
                    before: usize::MAX,
                };
                let mut layout = Layout { alignment: 1, ..Layout::default() };
                layout.bytes = self.lay_out(&self.table.scopes[*members].data, &site, &mut layout);
                layout
            }
            _ => Layout::default(),
        }
    }

    /// Fills in all of `layout` but its size, which it gives.
    fn lay_out(&self, class: &Members, site: &Site, layout: &mut Layout) -> Option<usize> {
        (!class.is_obscure && self.may_visit(&[], site)).then_some(())?;
        // The two places where the next field may start. They differ after a base with padding at its end.
        let mut ends = [0; 2];
        layout.is_more_than_data = class.is_more_than_data;
        if let Some(Field { declaration, before, .. }) = &class.base {
            let scope = self.table.scopes[site.scope].parent?;
            let base =
                self.declaration(declaration, &Site { scope, before: *before, ..site.clone() }).0;
            let inherited = self.layout(&base, site);
            (layout.alignment, layout.leaves) = (inherited.alignment, inherited.leaves);
            let last = layout.leaves.last().map_or(0, |leaf| leaf.offset + leaf.bytes);
            let bytes = inherited.bytes?;
            ends = inherited.data_end.map_or([last, bytes], |end| [end; 2]);
        }
        for Field { declaration, alignments, before } in &class.fields {
            let site = &Site { before: *before, ..site.clone() };
            let (ty, name) = self.declaration(declaration, site);
            let own = self.layout(&ty, site);
            let (bytes, alignment) = (own.bytes?, self.alignment(own.alignment, alignments, site)?);
            // An empty member cannot share its place with an empty base of its type.
            (class.base.is_none()
                || ends[1] > 0
                || !matches!(ty.innermost().form, Form::Class { .. }))
            .then_some(())?;
            layout.is_more_than_data |= own.is_more_than_data;
            let offset = if class.is_union { 0 } else { agreed(ends, alignment)? };
            ends = [offset.checked_add(bytes)?.max(ends[0]); 2];
            layout.alignment = layout.alignment.max(alignment);
            match ty.form {
                _ if class.is_union => {}
                _ if !own.leaves.is_empty() || own.data_end == Some(0) => {
                    let moved = |leaf: Leaf| Leaf {
                        offset: offset + leaf.offset,
                        outer: name.or(leaf.outer),
                        ..leaf
                    };
                    layout.leaves.extend(own.leaves.into_iter().map(moved));
                }
                _ => {
                    let pointee_bytes = match &ty.innermost().form {
                        // Only one level down, as a struct may point to itself.
                        Form::Pointer(pointee) if site.depth <= OUTERMOST => {
                            self.layout(
                                pointee.innermost(),
                                &Site { depth: OUTERMOST, ..site.clone() },
                            )
                            .bytes
                        }
                        _ => None,
                    };
                    layout.leaves.push(Leaf {
                        offset,
                        bytes,
                        ty,
                        pointee_bytes,
                        name,
                        outer: name,
                        tokens: declaration.clone(),
                    });
                }
            }
        }
        layout.alignment = self.alignment(layout.alignment, &class.alignments, site)?;
        let bytes = agreed(ends.map(|end| end.max(1)), layout.alignment)?;
        layout.data_end = match () {
            () if ends[1] == 0 => Some(0),
            () if class.base.is_some() => (ends[0] == ends[1]).then_some(ends[0]),
            () => (!layout.is_more_than_data).then_some(bytes),
        };
        Some(bytes)
    }

    fn alignment(&self, natural: usize, asked: &Alignments, site: &Site) -> Option<usize> {
        asked.iter().try_fold(natural, |most, tokens| {
            let alignment = match self.value(tokens, site) {
                Some(number) => number.value.try_into().ok()?,
                None => {
                    Some(self.layout(&self.declaration(tokens, site).0, site))
                        .filter(|of| of.bytes.is_some())?
                        .alignment
                }
            };
            Some(most.max(alignment))
        })
    }
}

fn agreed(ends: [usize; 2], alignment: usize) -> Option<usize> {
    let [first, second] = ends.map(|end| end.checked_next_multiple_of(alignment));
    first.filter(|_| first == second)
}
