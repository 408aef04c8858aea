//! What a block declares, once it is known to make sense.

use proc_macro2::{Group, Ident, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{Attribute, Expr, Generics, Token, Type, Visibility};

use super::kind::Kind;
use crate::syntax::mention;

pub enum Item {
    Kernel(Kernel),
    Variable(Variable),
}

/// A kernel, or a host launcher.
pub struct Kernel {
    pub kind: Kind,
    pub attrs: Vec<Attribute>,
    pub vis: Visibility,
    pub safe: bool,
    pub fn_token: Token![fn],
    pub name: Ident,
    /// Type parameters only.
    pub generics: Generics,
    /// One, unless it is generic.
    pub instances: Vec<Instance>,
    /// Whether other types compile too, and are an error when they run.
    pub takes_any_type: bool,
    pub grid: Option<Expr>,
    pub requires: Vec<Expr>,
    /// The name of the function that gives its `CUfunction`, or a launcher's address.
    pub raw: Option<Ident>,
    /// Whether `#[unchecked(..)]` waives the simulator's check of races, and that of barriers.
    pub unchecked: [bool; 2],
    pub params: Vec<Param>,
    pub close_paren: Span,
    /// What a launcher returns, and whether only zero is success.
    pub output: Option<Box<Type>>,
    pub is_status: bool,
    pub body: Option<Group>,
    pub end: Span,
}

/// One compiled kernel.
pub struct Instance {
    /// What stands for each type parameter.
    pub types: Vec<Type>,
    /// An expression for the name in the compiled code.
    pub symbol: Expr,
}

pub struct Param {
    pub attrs: Vec<Attribute>,
    pub mutability: Option<Token![mut]>,
    pub name: Ident,
    /// The type as declared.
    pub declared: Type,
    /// The type of the scalar, or of the buffer's elements.
    pub data: Type,
    pub role: Role,
    pub waived: Waived,
}

pub enum Role {
    Scalar,
    /// A scalar that is filled in with the length of these buffers.
    Length(Vec<Ident>),
    /// A launcher's scalar that is filled in with the token's stream.
    Stream,
    Buffer {
        write: bool,
        optional: bool,
    },
}

/// The checks that `#[unchecked(..)]` names.
#[derive(Clone, Copy, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a word in the attribute")]
pub struct Waived {
    pub constness: bool,
    pub sign: bool,
    pub name: bool,
    pub ty: bool,
}

/// A `__constant__` or `__device__` variable.
pub struct Variable {
    pub attrs: Vec<Attribute>,
    pub vis: Visibility,
    pub keyword: Token![static],
    pub name: Ident,
    pub symbol: Expr,
    pub ty: Type,
    pub waived: Waived,
    pub end: Span,
    pub facts: Facts,
}

/// What the CUDA source says of a variable, if there is any source.
#[derive(Clone, Copy, Default)]
pub struct Facts {
    pub is_constant: bool,
    pub is_fixed: bool,
    pub is_initialised: bool,
}

impl Item {
    pub fn attrs(&self) -> &[Attribute] {
        match self {
            Self::Kernel(kernel) => &kernel.attrs,
            Self::Variable(variable) => &variable.attrs,
        }
    }
}

impl Kernel {
    /// What a message calls it.
    pub fn title(&self) -> String {
        format!("{} `{}`", self.kind, self.name.unraw())
    }

    /// Whether a type mentions one of its type parameters.
    pub fn is_generic(&self, ty: &Type) -> bool {
        self.type_params().iter().any(|name| mention(ty.to_token_stream(), name).is_some())
    }

    /// The bounds of its type parameters, as the predicates of a `where` clause.
    pub fn bounds(&self) -> TokenStream {
        let bounded = self.generics.type_params().filter(|param| !param.bounds.is_empty());
        let given = self.generics.where_clause.iter().flat_map(|clause| &clause.predicates);
        quote!(#(#bounded,)* #(#given),*)
    }

    /// What an instance gives for `word`, if that is a type parameter.
    pub fn type_argument(&self, instance: usize, word: &Ident) -> Option<&Type> {
        let position = self.generics.type_params().position(|param| param.ident == *word)?;
        Some(&self.instances[instance].types[position])
    }

    pub fn type_params(&self) -> Vec<&Ident> {
        self.generics.type_params().map(|param| &param.ident).collect()
    }
}

impl Param {
    pub fn is_buffer(&self) -> bool {
        matches!(self.role, Role::Buffer { .. })
    }
}
