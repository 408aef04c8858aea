//! Has rustc compare a struct that is passed by value with the C struct, field by field.

use proc_macro2::TokenStream;
use quote::quote;

use super::verdict::{self, Wording, plain};
use super::{declaration, types};
use crate::kernels::declared::{Param, Role};
use crate::syntax::CratePath;
use affinity_cuda::{Form, Leaf, Parameter, Unit};

/// The statements that report the first difference. `ty` is the declared type, and `takes` begins each message.
pub fn check(
    unit: &Unit,
    krate: &CratePath,
    takes: &str,
    (declared, ty): (&Param, &TokenStream),
    theirs: &Parameter,
) -> TokenStream {
    let (layout, private, waived) = (&theirs.layout, quote!(#krate::__private), declared.waived);
    if !matches!(theirs.ty.form, Form::Class { .. }) || declared.is_buffer() || waived.ty {
        return TokenStream::new();
    }
    let fields: Vec<_> = layout.leaves.iter().map(Parameter::from).collect();
    let wanted = layout.leaves.iter().zip(&fields).map(|(leaf, field)| {
        let (offset, bytes) = (leaf.offset, leaf.bytes);
        let names = [unit.name_of(field), unit.outer_name(leaf)].map(|name| name.filter(|_| !waived.name).unwrap_or_default());
        let constant = |rule: Option<types::Rule>| {
            rule.map_or_else(|| quote!(#private::Rule::ANY), |rule| verdict::constant(krate, &rule))
        };
        let own = constant(types::rule(&field.ty, waived, true, true));
        let pointee = if let Form::Pointer(element) = &field.ty.innermost().form {
            let rule = constant(types::element_rule(element, &field.layout, waived));
            let is_written = !waived.constness && types::is_surely_mutable(field.ty.innermost());
            quote!(::core::option::Option::Some((#rule, #is_written)))
        } else {
            quote!(::core::option::Option::None)
        };
        quote!(#private::CField { names: [#(#names),*], offset: #offset, bytes: #bytes, rule: #own, pointee: #pointee })
    });
    let right = plain(&right_struct(unit, theirs, &fields));
    let wording = |message: String, label: String| {
        Wording {
        message: plain(&format!("{takes}, {message}")).replace("`Self`", "`{Self}`"),
        label: plain(&label),
        notes: vec![right.clone(), "if it differs on purpose, mark the parameter `#[unchecked(const)]`, `sign`, `name` or `type`".into()],
    }
    };
    let underived = wording(
        "which is compared field by field, but the fields of `Self` are not known".into(),
        "add `#[derive(KernelStruct)]` to this type".into(),
    );
    let mut statements =
        verdict::bound(ty, &quote!(!IS_OPAQUE || MISFIT >= WANTED.len()), &underived);
    for (index, (leaf, field)) in layout.leaves.iter().zip(&fields).enumerate() {
        let message = format!(
            "which has {} at byte {}, but `Self` has something else there",
            unit.quote(field),
            leaf.offset
        );
        let wording = wording(message, format!("it needs `{}` there", rust_field(unit, leaf)));
        statements.extend(verdict::bound(ty, &quote!(IS_OPAQUE || MISFIT != #index), &wording));
    }
    let size = if let Role::Struct = declared.role {
        quote!(<#ty as #private::HoldsBuffers<'static, 0>>::Raw)
    } else {
        quote!(#ty)
    };
    if let Some(bytes) = layout.bytes {
        let wording = wording(
            format!("which has {bytes} bytes, but `Self` has another size"),
            "give it the same fields and the same padding".into(),
        );
        statements.extend(verdict::bound(
            ty,
            &quote!(MISFIT < WANTED.len() || ::core::mem::size_of::<#size>() == #bytes),
            &wording,
        ));
    }
    let [number, boolean] = [quote!(::core::primitive::usize), quote!(::core::primitive::bool)];
    quote! {{
        use #private::{OtherFields as _, OtherShape as _};
        const WANTED: &[#private::CField] = &[#(#wanted),*];
        const WHOLE: #private::Field = #private::Field::value::<#size>("", 0, #private::Shape::<#ty>::NUMBER, #private::Shape::<#ty>::FIELDS);
        const IS_OPAQUE: #boolean = WHOLE.is_opaque();
        const MISFIT: #number = WHOLE.first_misfit(WANTED);
        #statements
    }}
}

fn rust_field(unit: &Unit, leaf: &Leaf) -> String {
    let field = &Parameter::from(leaf);
    let ty = match &field.ty.form {
        Form::Pointer(element) => {
            let mutability = if element.is_const { "" } else { "mut " };
            format!(
                "&'a {mutability}DeviceSlice<N, {}>",
                types::rust_element(element, &field.layout)
            )
        }
        _ if matches!(field.ty.innermost().form, Form::Class { .. }) => {
            format!("[u8; {}]", leaf.bytes)
        }
        _ => types::rust_value(&field.ty, true),
    };
    let name = match (unit.name_of(field), unit.outer_name(leaf)) {
        (Some(own), Some(outer)) if own == outer => declaration::rust_name(own),
        (own, outer) => {
            format!("{}_{}{}", outer.unwrap_or_default(), own.unwrap_or("field"), leaf.offset)
        }
    };
    format!("{name}: {ty}")
}

/// The Rust struct that fits, with nested structs written out in it.
fn right_struct(unit: &Unit, theirs: &Parameter, fields: &[Parameter]) -> String {
    let (layout, name) = (&theirs.layout, theirs.ty.name().unwrap_or("Params"));
    let (mut lines, mut end) = (Vec::new(), 0);
    let has_buffers = fields.iter().any(|field| matches!(field.ty.form, Form::Pointer(_)));
    let places = layout
        .leaves
        .iter()
        .map(|leaf| (leaf.offset, leaf.bytes))
        .chain(layout.bytes.map(|bytes| (bytes, 0)));
    for (index, (offset, bytes)) in places.enumerate() {
        lines.extend((offset > end).then(|| format!("_padding{index}: [u8; {}],", offset - end)));
        lines.extend(layout.leaves.get(index).map(|leaf| rust_field(unit, leaf) + ","));
        end = offset + bytes;
    }
    lines.extend(layout.bytes.is_none().then(|| "// The rest is not compared.".to_owned()));
    let (derives, generics) = if has_buffers {
        ("", "<'a, const N: usize>")
    } else {
        ("Clone, Copy, Pod, Zeroable, ", "")
    };
    format!(
        "the whole struct is:\n    #[derive({derives}KernelStruct)]\n    #[repr(C)]\n    struct {name}{generics} {{\n        {}\n    }}",
        lines.join("\n        ")
    )
}
