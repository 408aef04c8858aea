//! Where a kernel's results differ from its host body's.

use half::{bf16, f16};

/// The numbers in a buffer whose type has this name, if they are floats, and how far a kernel's may be
/// from its host body's, as a part of the largest. They sum in other orders, and only the kernel fuses.
fn floats(data: &str, bytes: &[u8]) -> Option<(Vec<f64>, f64)> {
    fn read<const N: usize>(bytes: &[u8], one: impl Fn([u8; N]) -> f64) -> Vec<f64> {
        bytes.as_chunks().0.iter().copied().map(one).collect()
    }
    Some(match data.trim_start_matches('[').split(';').next()? {
        "f16" => (read(bytes, |bytes| f16::from_le_bytes(bytes).into()), 4e-3),
        "bf16" => (read(bytes, |bytes| bf16::from_le_bytes(bytes).into()), 3e-2),
        "f32" => (read(bytes, |bytes| f32::from_le_bytes(bytes).into()), 1e-5),
        "f64" => (read(bytes, f64::from_le_bytes), 1e-12),
        _ => return None,
    })
}

/// Whether a type of this name is a number or an array of numbers.
pub(super) fn is_numbers(data: &str) -> bool {
    let bits = data
        .trim_start_matches('[')
        .strip_prefix(['i', 'u'])
        .and_then(|rest| rest.split(';').next());
    floats(data, &[]).is_some() || matches!(bits, Some("8" | "16" | "32" | "64" | "size"))
}

fn shown(data: &str, bytes: &[u8]) -> String {
    let unsigned = bytes.iter().rev().fold(0_u128, |number, &byte| number << 8 | u128::from(byte));
    match (floats(data, bytes), data) {
        (Some((one, _)), "f64") => one[0].to_string(),
        #[expect(clippy::cast_possible_truncation, reason = "it came from no more bits")]
        (Some((narrow, _)), _) => {
            narrow.iter().map(|&one| (one as f32).to_string()).collect::<Vec<_>>().join(", ")
        }
        (_, "u8" | "u16" | "u32" | "u64" | "usize") => unsigned.to_string(),
        (_, "i8" | "i16" | "i32" | "i64" | "isize") => {
            let spare = 128 - 8 * bytes.len();
            ((unsigned << spare).cast_signed() >> spare).to_string()
        }
        _ => format!("the bytes {bytes:02x?}"),
    }
}

/// What follows "differs from its host body", for a buffer with this name, type and size of an element.
pub(super) fn describe(
    (name, data, size): (&str, &str, usize),
    kernel: &[u8],
    body: &[u8],
) -> Option<String> {
    if kernel == body {
        return None;
    }
    let count = kernel.len() / size;
    let element = |bytes, index: usize| &<[u8]>::split_at(bytes, index * size).1[..size];
    let differing: Vec<_> = match floats(data, kernel).zip(floats(data, body)) {
        None => {
            (0..count).filter(|&index| element(kernel, index) != element(body, index)).collect()
        }
        Some(((ours, _), (theirs, tolerance))) => {
            // A mask's stand-in for infinity says nothing of the other numbers.
            let sentinel = if data.contains("f16") && !data.contains("bf16") { 6e4 } else { 1e30 };
            let largest = theirs
                .iter()
                .filter(|value| value.abs() < sentinel)
                .fold(0.0, |most, value| value.abs().max(most));
            let is_close = |at: usize| {
                let (a, b) = (ours[at], theirs[at]);
                a.to_bits() == b.to_bits()
                    || a.is_nan() && b.is_nan()
                    || b.is_finite() && (a - b).abs() <= tolerance * largest.max(b.abs())
            };
            let each = ours.len() / count;
            (0..count).filter(|index| !(index * each..(index + 1) * each).all(is_close)).collect()
        }
    };
    let &first = differing.first()?;
    Some(format!(
        "in {} of the {count} elements of `{name}`. The first is element {first}, where the kernel gives {} and the host body {}",
        differing.len(),
        shown(data, element(kernel, first)),
        shown(data, element(body, first))
    ))
}

#[cfg(test)]
mod tests {
    use bytemuck::cast_slice;

    use super::describe;

    #[test]
    fn floats_may_differ_by_rounding_and_integers_not_at_all() {
        let floats = |kernel: [f32; 3]| {
            describe(("y", "f32", 4), cast_slice(&kernel), cast_slice(&[100.0, 0.0, f32::NAN]))
        };
        assert_eq!(floats([100.0001, 0.0001, -f32::NAN]), None);
        assert!(floats([100.0, 0.5, 1.0]).unwrap().contains(
            "2 of the 3 elements of `y`. The first is element 1, where the kernel gives 0.5"
        ));
        assert!(
            floats([f32::NAN, 0.0, f32::NAN]).unwrap().contains("gives NaN and the host body 100")
        );
        let masked = |x: f32| [x, f32::MIN];
        assert!(
            describe(("y", "f32", 4), cast_slice(&masked(5.0)), cast_slice(&masked(1.0))).is_some()
        );
        let integers =
            describe(("y", "i16", 2), cast_slice(&[9000_i16, -2]), cast_slice(&[9000_i16, -1]));
        assert!(
            integers
                .unwrap()
                .ends_with("element 1, where the kernel gives -2 and the host body -1")
        );
    }
}
