//! Which Rust types can stand for a C++ type.

use quote::ToTokens;

use crate::kernels::declared::{Param, Role, Waived};
use crate::kernels::validate::THROUGH_RAW;
use affinity_cuda::{Form, Layout, Parameter, Scalar, Type};

/// A set of Rust types: those made of one of these numbers, and any other plain data of a fitting size.
#[derive(PartialEq)]
pub struct Rule {
    /// None, if only the size counts.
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
        Scalar::E4M3 => return vec!["F8E4M3", "u8"],
        Scalar::E5M2 => return vec!["F8E5M2", "u8"],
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
pub fn rust_value(ty: &Type, in_memory: bool) -> String {
    let number = |scalar| numbers(scalar, false)[usize::from(in_memory && scalar == Scalar::Bool)];
    match &ty.form {
        Form::Number(scalar, 1) => number(*scalar).to_owned(),
        Form::Number(scalar, lanes) => format!("[{}; {lanes}]", number(*scalar)),
        Form::Pointer(_) => "u64".to_owned(),
        Form::Array(element, Some(length)) => format!("[{}; {length}]", rust_value(element, true)),
        Form::Array(element, None) => format!("[{}; ..]", rust_value(element, true)),
        Form::Void => "u8".to_owned(),
        Form::Unknown | Form::Class { .. } => ty.name().unwrap_or("..").to_owned(),
    }
}

/// What to write for the elements behind a pointer.
pub fn rust_element(ty: &Type, layout: &Layout) -> String {
    let (None, Some(bytes)) = (flatten(ty), layout.bytes) else { return rust_value(ty, true) };
    let scalars: Vec<_> =
        layout.leaves.iter().map(|leaf| flatten(&leaf.ty).map(|found| found.0)).collect();
    let only =
        scalars.first().copied().flatten().filter(|&first| {
            first != Scalar::Bool && scalars.iter().all(|&one| one == Some(first))
        });
    match only.map_or(("u8", bytes), |scalar| (numbers(scalar, false)[0], bytes / scalar.bytes())) {
        (number, 1) => number.to_owned(),
        (number, count) => format!("[{number}; {count}]"),
    }
}

/// What a parameter points to. An array there is a pointer.
pub fn pointee(ty: &Type) -> Option<(&Type, bool)> {
    match &ty.form {
        Form::Pointer(target) => Some((target, target.is_const)),
        Form::Array(element, _) => Some((element, ty.is_const || element.is_const)),
        _ => None,
    }
}

/// What to write for a parameter.
pub fn rust_parameter(Parameter { ty, layout, .. }: &Parameter) -> String {
    match pointee(ty) {
        Some((element, true)) => format!("&[{}]", rust_element(element, layout)),
        Some((element, false)) => format!("&mut [{}]", rust_element(element, layout)),
        None => rust_value(ty, false),
    }
}

/// The rule for the elements behind a pointer. Structs are compared by size.
pub fn element_rule(element: &Type, layout: &Layout, waived: Waived) -> Option<Rule> {
    let (None, Some(bytes), false) = (flatten(element), layout.bytes, waived.ty) else {
        return rule(element, waived, true, true);
    };
    let advice = format!(
        "its elements have {bytes} bytes; write a `#[repr(C)]` type of that size, or `{}`",
        rust_element(element, layout)
    );
    Some(Rule {
        numbers: Vec::new(),
        bytes,
        is_element: matches!(element.form, Form::Array(..)),
        is_single: false,
        advice,
    })
}

/// Whether only the compiler knows the size of what a buffer's pointer points to.
pub fn has_open_elements(declared: &Param, Parameter { ty, layout, .. }: &Parameter) -> bool {
    let is_open = |element: &Type| {
        !matches!(element.form, Form::Void) && flatten(element).is_none() && layout.bytes.is_none()
    };
    declared.is_buffer()
        && !declared.waived.ty
        && pointee(ty).map_or(matches!(ty.form, Form::Unknown), |found| is_open(found.0))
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
    let mut numbers = numbers(scalar, waived.sign);
    // A vector of fp8 may be held as one integer.
    numbers.extend(match ty.form {
        Form::Number(Scalar::E4M3 | Scalar::E5M2, 2) => Some("u16"),
        Form::Number(Scalar::E4M3 | Scalar::E5M2, 4) => Some("u32"),
        _ => None,
    });
    Some(Rule {
        numbers,
        bytes: bytes.unwrap_or(scalar.bytes()),
        is_element: bytes.is_none(),
        is_single: bytes.is_none_or(|bytes| bytes == scalar.bytes()),
        advice,
    })
}

/// Whether the declared parameter is the right sort of thing, and then what its type must be.
pub fn compare(declared: &Param, theirs: &Parameter) -> Finding {
    let Parameter { ty, layout, .. } = theirs;
    let (name, waived, right) = (&declared.name, declared.waived, || rust_parameter(theirs));
    let judge = |rule: Option<Rule>| rule.map_or(Finding::Nothing, Finding::Judge);
    let may_be_one_pointer = match &layout.leaves[..] {
        [] => layout.bytes.is_none_or(|bytes| bytes == 8),
        [only] => layout.bytes == Some(8) && matches!(only.ty.form, Form::Pointer(_)),
        _ => false,
    };
    match (declared.is_buffer(), pointee(ty), &ty.form) {
        _ if waived.ty => Finding::Nothing,
        (true, Some((element, _)), _) => judge(element_rule(element, layout, waived)),
        (false, None, Form::Number(..)) if matches!(declared.role, Role::Struct) => Finding::Wrong(
            format!("a number, but `{name}` is declared as a struct; write `{}`", right()),
        ),
        (false, None, _) => judge(rule(ty, waived, false, false)),
        (false, Some(_), _) => Finding::Wrong(format!(
            "a pointer, but `{name}` is declared as a value; write `{}`",
            right()
        )),
        (true, None, Form::Number(..)) => Finding::Wrong(format!(
            "a value, but `{name}` is declared as a buffer; write `{}`",
            right()
        )),
        (true, None, Form::Class { .. }) if !may_be_one_pointer => Finding::Wrong(format!(
            "a struct, but `{name}` is declared as a buffer; write a `#[repr(C)]` struct that derives `KernelStruct`"
        )),
        (true, None, _) => Finding::Nothing,
    }
}

/// Whether [`compare`] fails without rustc's help, if the name of a number means what it usually does.
pub fn is_plainly_wrong(declared: &Param, theirs: &Parameter) -> bool {
    const NUMBERS: [(&str, usize); 4] = [
        ("i8 u8 F8E4M3 F8E5M2", 1),
        ("i16 u16 f16 bf16", 2),
        ("i32 u32 f32", 4),
        ("i64 u64 isize usize f64", 8),
    ];
    let spelt = declared.data.to_token_stream().to_string();
    let size = NUMBERS
        .iter()
        .find(|(names, _)| names.split(' ').any(|name| name == spelt))
        .map(|found| found.1);
    match (compare(declared, theirs), size) {
        (Finding::Wrong(_), _) => true,
        (Finding::Judge(rule), Some(bytes)) if rule.numbers.is_empty() => {
            !bytes.is_multiple_of(rule.bytes) || !rule.is_element && rule.bytes != bytes
        }
        (Finding::Judge(rule), Some(bytes)) => {
            !rule.numbers.contains(&&*spelt) || !rule.is_element && rule.bytes != bytes
        }
        _ => false,
    }
}

/// Whether a buffer that is declared as only read goes to a pointer that is surely not const.
pub fn may_be_written(declared: &Param, ty: &Type) -> bool {
    matches!(declared.role, Role::Buffer { write: false, .. })
        && !declared.waived.constness
        && is_surely_mutable(ty)
}

/// Whether it is a pointer to something that is known not to be const.
pub fn is_surely_mutable(ty: &Type) -> bool {
    fn is_known(ty: &Type) -> bool {
        match &ty.form {
            Form::Array(element, _) => is_known(element),
            form => !matches!(form, Form::Unknown),
        }
    }
    pointee(ty).is_some_and(|(element, is_const)| !is_const && is_known(element))
}
