//! Tests of the reader as a whole.

mod bad_input;
mod declarations;
mod layouts;
mod pruning;
mod random;

use std::path::Path;

use super::{Form, Input, Main, Miss, Origin, Scalar, Type, Unit};

fn read_in(root: &Path, main: Main) -> Result<Unit, String> {
    let (folders, preamble) = (Vec::new(), String::new());
    Unit::read(Input {
        root,
        main,
        folders,
        preamble,
        has_unknown_options: false,
        lists_launchers: false,
    })
}

fn read(source: &str) -> Result<Unit, String> {
    let origin = Origin { file: "k.cu".into(), line: 1, has_own_lines: true };
    read_in(Path::new("."), Main::Literal(source.into(), origin))
}

/// A type in a short form, such as `*const f32`. What is left to the load is `?`.
fn show(ty: &Type) -> String {
    match &ty.form {
        Form::Unknown => "?".into(),
        Form::Void => "void".into(),
        Form::Class { .. } => "struct".into(),
        Form::Pointer(to) => format!("*{}{}", if to.is_const { "const " } else { "" }, show(to)),
        Form::Array(element, length) => format!("[{}; {}]", show(element), length.unwrap_or(0)),
        Form::Number(scalar, lanes) => {
            let number = match *scalar {
                Scalar::Integer { bytes, is_signed } => {
                    let sign = is_signed.map_or('n', |signed| if signed { 'i' } else { 'u' });
                    format!("{sign}{}", 8 * bytes)
                }
                Scalar::Float
                | Scalar::Double
                | Scalar::Half
                | Scalar::E4M3
                | Scalar::E5M2
                | Scalar::Narrow => {
                    format!("f{}", 8 * scalar.bytes())
                }
                Scalar::BFloat16 => "bf16".into(),
                Scalar::Bool => "bool".into(),
            };
            if *lanes == 1 { number } else { format!("{number}x{lanes}") }
        }
    }
}

/// The parameters of each way that a kernel is declared, or why there is none.
fn signatures(unit: &mut Unit, name: &str) -> String {
    let list = |params: Vec<super::Parameter>| {
        params.iter().map(|param| show(&param.ty)).collect::<Vec<_>>().join(", ")
    };
    match unit.kernel(name) {
        Ok(found) => {
            let each = found.into_iter().map(|one| one.params.map_or("undecided".into(), list));
            each.collect::<Vec<_>>().join(" | ")
        }
        Err(Miss::Undecided) => "undecided".into(),
        Err(Miss::Absent) => "absent".into(),
        Err(_) => "refused".into(),
    }
}
