//! Which Rust types can stand for a C++ type.

use quote::ToTokens;

use crate::kernels::declared::{Param, Role, Waived};
use crate::kernels::validate::THROUGH_RAW;
use affinity_cuda::{Form, Scalar, Type};

/// A set of Rust types: those made of one of these numbers, and any other plain data of a fitting size.
#[derive(PartialEq)]
pub struct Rule {
    pub numbers: Vec<&'static str>,
    pub bytes: usize,
    /// Whether the size may be any multiple of `bytes`, as an element's may.
    pub is_element: bool,
    /// Whether one number alone has that size.
    pub is_single: bool,
    /// What to write.
    pub advice: String,
}

pub enum Finding {
    /// Nothing is wrong, or nothing can be known.
    Nothing,
    /// The declaration is wrong in this way, whatever its types are.
    Wrong(String),
    /// rustc must judge the type.
    Judge(Rule),
}

/// The Rust numbers that match, the one to suggest first.
fn numbers(scalar: Scalar, any_sign: bool) -> Vec<&'static str> {
    let (signed, unsigned): (&[_], &[_]) = match scalar {
        Scalar::Bool => return vec!["bool", "u8"],
        Scalar::Narrow => return vec!["u8"],
        Scalar::Half => return vec!["f16"],
        Scalar::BFloat16 => return vec!["bf16"],
        Scalar::Float => return vec!["f32"],
        Scalar::Double => return vec!["f64"],
        Scalar::Integer { bytes: 1, .. } => (&["i8"], &["u8"]),
        Scalar::Integer { bytes: 2, .. } => (&["i16"], &["u16"]),
        Scalar::Integer { bytes: 4, .. } => (&["i32"], &["u32"]),
        Scalar::Integer { bytes: 8, .. } => (&["i64", "isize"], &["u64", "usize"]),
        Scalar::Integer { .. } => (&["i128"], &["u128"]),
    };
    match scalar {
        Scalar::Integer { is_signed: Some(true), .. } if !any_sign => signed.to_vec(),
        Scalar::Integer { is_signed: Some(false), .. } if !any_sign => unsigned.to_vec(),
        Scalar::Integer { is_signed: Some(false), .. } => [unsigned, signed].concat(),
        _ => [signed, unsigned].concat(),
    }
}

const ADDRESS: Scalar = Scalar::Integer { bytes: 8, is_signed: Some(false) };

/// The number that a type is made of, and how many of it, if that is known.
fn flatten(ty: &Type) -> Option<(Scalar, Option<usize>)> {
    match &ty.form {
        Form::Number(scalar, lanes) => Some((*scalar, Some(*lanes))),
        Form::Pointer(_) => Some((ADDRESS, Some(1))),
        Form::Array(element, length) => {
            let (scalar, count) = flatten(element)?;
            Some((scalar, count.zip(*length).and_then(|(count, length)| count.checked_mul(length))))
        }
        Form::Unknown | Form::Void | Form::Class { .. } => None,
    }
}

/// What to write for a value. In memory, a `bool` is a `u8`.
fn rust_value(ty: &Type, in_memory: bool) -> String {
    let number = |scalar| numbers(scalar, false)[usize::from(in_memory && scalar == Scalar::Bool)];
    match &ty.form {
        Form::Number(scalar, 1) => number(*scalar).to_owned(),
        Form::Number(scalar, lanes) => format!("[{}; {lanes}]", number(*scalar)),
        Form::Pointer(_) => "u64".to_owned(),
        Form::Array(element, Some(length)) => format!("[{}; {length}]", rust_value(element, true)),
        Form::Array(element, None) => format!("[{}; ..]", rust_value(element, true)),
        Form::Void => "u8".to_owned(),
        Form::Unknown | Form::Class { .. } => "..".to_owned(),
    }
}

/// What a parameter points to. An array there is a pointer.
fn pointee(ty: &Type) -> Option<(&Type, bool)> {
    match &ty.form {
        Form::Pointer(target) => Some((target, target.is_const)),
        Form::Array(element, _) => Some((element, ty.is_const || element.is_const)),
        _ => None,
    }
}

/// What to write for a parameter.
pub fn rust_parameter(ty: &Type) -> String {
    match pointee(ty) {
        Some((element, true)) => format!("&[{}]", rust_value(element, true)),
        Some((element, false)) => format!("&mut [{}]", rust_value(element, true)),
        None => rust_value(ty, false),
    }
}

/// The rule for a value, or for a buffer's elements. `None` if any type may be right.
pub fn rule(ty: &Type, waived: Waived, in_memory: bool, is_element: bool) -> Option<Rule> {
    let (scalar, count) = flatten(ty).filter(|_| !waived.ty)?;
    let bytes = count.and_then(|count| count.checked_mul(scalar.bytes())).filter(|_| !is_element);
    let advice = match ty.form {
        Form::Pointer(_) if is_element => {
            format!("for a table of pointers write `u64`, {THROUGH_RAW}")
        }
        _ => format!("write `{}`", rust_value(ty, in_memory)),
    };
    Some(Rule {
        numbers: numbers(scalar, waived.sign),
        bytes: bytes.unwrap_or(scalar.bytes()),
        is_element: bytes.is_none(),
        is_single: bytes.is_none_or(|bytes| bytes == scalar.bytes()),
        advice,
    })
}

/// Whether the declared parameter is the right sort of thing, and then what its type must be.
pub fn compare(declared: &Param, ty: &Type) -> Finding {
    let (name, waived, right) = (&declared.name, declared.waived, || rust_parameter(ty));
    let judge = |rule: Option<Rule>| rule.map_or(Finding::Nothing, Finding::Judge);
    match (declared.is_buffer(), pointee(ty), &ty.form) {
        _ if waived.ty => Finding::Nothing,
        (true, Some((element, _)), _) => judge(rule(element, waived, true, true)),
        (false, None, _) => judge(rule(ty, waived, false, false)),
        (false, Some(_), _) => Finding::Wrong(format!(
            "a pointer, but `{name}` is declared as a value; write `{}`",
            right()
        )),
        (true, None, Form::Number(..)) => Finding::Wrong(format!(
            "a value, but `{name}` is declared as a buffer; write `{}`",
            right()
        )),
        (true, None, Form::Class { may_hold_pointer: false, .. }) => Finding::Wrong(format!(
            "a struct, but `{name}` is declared as a buffer; write a `#[repr(C)]` struct that derives `Pod`"
        )),
        (true, None, Form::Class { fields: 2.., .. }) => Finding::Wrong(format!(
            "a struct, but `{name}` is declared as a buffer; write a `#[repr(C)]` struct that derives `Pod`. \
             For a pointer in it write `u64`, {THROUGH_RAW}"
        )),
        (true, None, _) => Finding::Nothing,
    }
}

/// Whether [`compare`] fails without rustc's help, as the declaration names a primitive.
pub fn is_plainly_wrong(declared: &Param, ty: &Type) -> bool {
    const PRIMITIVES: &str = "i8 u8 i16 u16 i32 u32 i64 u64 isize usize f32 f64";
    let spelt = declared.data.to_token_stream().to_string();
    match compare(declared, ty) {
        Finding::Nothing => false,
        Finding::Wrong(_) => true,
        Finding::Judge(rule) => {
            PRIMITIVES.split(' ').any(|name| name == spelt) && !rule.numbers.contains(&&*spelt)
        }
    }
}

/// Whether a buffer that is declared as only read goes to a pointer that is surely not const.
pub fn may_be_written(declared: &Param, ty: &Type) -> bool {
    fn is_known(ty: &Type) -> bool {
        match &ty.form {
            Form::Array(element, _) => is_known(element),
            form => !matches!(form, Form::Unknown),
        }
    }
    matches!(declared.role, Role::Buffer { write: false, .. })
        && !declared.waived.constness
        && pointee(ty).is_some_and(|(element, is_const)| !is_const && is_known(element))
}
