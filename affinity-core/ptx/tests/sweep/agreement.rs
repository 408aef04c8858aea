//! When the interpreter agrees with a GPU, and what of the GPU's results the fixture keeps.

use super::form::Form;
use super::inputs::{CASES, bits, layout};
use super::tensor::is_tensor;

pub fn is_approximate(form: &Form) -> bool {
    form.text.contains(".approx")
        || form.text.contains(".full")
        || is_tensor(&form.text) && form.result() == "f32"
}

/// The cases of an approximate form that the fixture keeps.
pub fn kept_cases() -> impl Iterator<Item = usize> {
    (0..CASES).filter(|case| *case < 32 || case % 7 == 0)
}

/// A form's line in the fixture: a hash of all results, or some results of an approximate form.
pub fn summary(form: &Form, results: &[u64]) -> String {
    if is_approximate(form) {
        return kept_cases()
            .map(|case| format!("{:x}", results[case]))
            .collect::<Vec<_>>()
            .join(" ");
    }
    let bytes = results.iter().flat_map(|result| result.to_le_bytes());
    format!(
        "{:016x}",
        bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte))
            .wrapping_mul(0x100_0000_01b3))
    )
}

/// A float, and its unit in the last place.
#[expect(clippy::cast_precision_loss, reason = "a fraction fits")]
fn decode(value: u64, (exponent, fraction): (u32, u32)) -> (f64, f64) {
    let (field, low) =
        ((value >> fraction) as i32 & ((1 << exponent) - 1), value & ((1 << fraction) - 1));
    let unit = f64::from(field.max(1) + 1 - (1 << (exponent - 1)) - fraction as i32).exp2();
    let magnitude = match field {
        0 => low as f64 * unit,
        _ if field + 1 < 1 << exponent => (low + (1 << fraction)) as f64 * unit,
        _ if low == 0 => f64::INFINITY,
        _ => f64::NAN,
    };
    (if value >> (exponent + fraction) & 1 == 1 { -magnitude } else { magnitude }, unit)
}

/// The error that the PTX manual allows an approximate form, for an operand and its result.
fn allowed(form: &Form, operand: f64, result: f64, unit: f64) -> f64 {
    let relative = |power: f64| result.abs() * power.exp2();
    match (form.text.split('.').next().unwrap(), form.result().trim_end_matches("x2")) {
        // The manual gives none for these. All terms are positive, so the result is the sum of their magnitudes.
        ("mma" | "wmma", _) if form.text.contains(".f16.f16") && !form.text.contains("f32") => {
            relative(-10.0)
        }
        ("mma" | "wmma", _) => relative(-21.0),
        ("sin" | "cos", _) if operand.abs() <= std::f64::consts::TAU => (-20.5_f64).exp2(),
        ("sin" | "cos", _) if operand.abs() <= 50.0 * std::f64::consts::TAU => (-14.7_f64).exp2(),
        ("sin" | "cos", _) => f64::INFINITY,
        ("lg2", _) => relative(-22.0).max((-22.0_f64).exp2()),
        ("tanh", "f32") => relative(-11.0),
        ("tanh", "f16") => (-10.987_f64).exp2(),
        ("tanh", _) => (-8.0_f64).exp2(),
        ("ex2", "f16") => relative(-9.9),
        ("ex2", "bf16") => relative(-7.0),
        // These compute only the upper half.
        (_, "f64") if form.text.contains(".ftz") => unit * 33_f64.exp2(),
        ("rcp", _) => unit,
        ("sqrt", _) => relative(-23.0),
        ("rsqrt", "f32") => relative(-22.9),
        _ => 2.0 * unit,
    }
}

/// Bit for bit, or for an approximate form within its error and the rounding of our own result.
pub fn agrees(form: &Form, operand: u64, ours: u64, theirs: u64) -> bool {
    let Some(layout) = layout(form.result()).filter(|_| is_approximate(form)) else {
        return ours == theirs;
    };
    let width = layout.0 + layout.1 + 1;
    (0..bits(form.result())).step_by(width as usize).all(|at| {
        let [(operand, _), (ours, unit), (theirs, _)] =
            [operand, ours, theirs].map(|value| decode(value >> at, layout));
        let error = allowed(form, operand, ours, unit) + unit / 2.0;
        error.is_infinite() && operand.is_finite() && ours.is_finite()
            || ours.is_nan() && theirs.is_nan()
            || ours.to_bits() == theirs.to_bits()
            || ours.is_finite() && (ours - theirs).abs() <= error
    })
}
