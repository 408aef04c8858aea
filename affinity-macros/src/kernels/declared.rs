//! What a block declares, once it is known to make sense.

use proc_macro2::{Group, Ident, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{
    Attribute, Expr, GenericArgument, Generics, Lifetime, PathArguments, Token, Type, Visibility,
};

use super::kind::Kind;
use crate::syntax::{bare_type, mention};

pub enum Item {
    Kernel(Kernel),
    Variable(Variable),
}

/// A kernel, or a host launcher.
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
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
    /// The name of the function that tells how many of its blocks the GPU holds at once.
    pub max_blocks: Option<Ident>,
    /// Whether its indices hold for 2^31 elements and more.
    pub is_large: bool,
    /// Whether the load must compare the elements behind some pointer, as the source does not settle their size.
    pub has_open_elements: bool,
    /// Whether `#[unchecked(..)]` waives the simulator's checks of races, of barriers, of unwritten memory and of the host body.
    pub unchecked: [bool; 4],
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
    /// The type of the scalar, or of the buffer's elements. That of a struct with buffers is the one for device 0.
    pub data: Type,
    pub role: Role,
    pub waived: Waived,
    /// Its own `#[unchecked(..)]`, as it was written.
    pub waiver: Option<Attribute>,
}

pub enum Role {
    Scalar,
    /// A scalar that is filled in with the length of these buffers.
    Length(Vec<Ident>),
    /// A launcher's scalar that is filled in with the token's stream.
    Stream,
    /// A struct that holds buffers, as in `Params<'_, N>`.
    Struct,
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

impl Waived {
    pub fn and(self, other: Self) -> Self {
        Self {
            constness: self.constness || other.constness,
            sign: self.sign || other.sign,
            name: self.name || other.name,
            ty: self.ty || other.ty,
        }
    }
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

/// A struct that holds buffers, with this lifetime and on this device.
pub fn struct_on(ty: &Type, lifetime: &str, device: &TokenStream) -> Type {
    let mut ty = bare_type(ty).clone();
    if let Type::Path(path) = &mut ty
        && let Some(PathArguments::AngleBracketed(list)) =
            path.path.segments.last_mut().map(|last| &mut last.arguments)
    {
        for argument in &mut list.args {
            match argument {
                GenericArgument::Lifetime(own) => *own = Lifetime::new(lifetime, own.span()),
                GenericArgument::Type(Type::Path(name)) if name.path.is_ident("N") => {
                    *argument = GenericArgument::Const(Expr::Verbatim(device.clone()));
                }
                _ => {}
            }
        }
    }
    ty
}
