//! Finding lengths and values that meet the conditions: make some up, then change one at a time until all hold.

use super::inputs::ABSENT;
use super::random::Random;
use super::subject::{Subject, Unmet};

/// How many changes a call gets with no further condition holding.
const PATIENCE: usize = 100;

/// Numbers that lean on the edges, and on each other.
pub(super) fn fresh(subject: &Subject, random: &mut Random) -> Vec<i128> {
    let (inputs, most) = (&subject.inputs, random.pick(&[4, 8, 33, 65, 257, 257, 1025, 4097]));
    let (mut numbers, mut earlier) = (vec![0; inputs.knobs.len()], Vec::new());
    let mut order: Vec<_> = (0..numbers.len()).collect();
    order.sort_by_cached_key(|_| random.bits());
    for knob in order {
        let range = inputs.range(knob, subject.limits.bytes);
        let size = match random.below(6) {
            0 | 1 if !earlier.is_empty() => {
                let other = random.pick(&earlier);
                random.near(other)
            }
            2 if earlier.len() > 1 => random.pick(&earlier).saturating_mul(random.pick(&earlier)),
            _ => random.size(most),
        };
        let number = match inputs.knobs[knob].word {
            Some(word) if random.one_in(6) => word.extreme(random),
            Some(word) => word.of_integer(size),
            None if range.contains(&ABSENT) && random.one_in(3) => ABSENT,
            None if size >= 0 && range.contains(&size) => size,
            None => random.size(most).min(*range.end()),
        };
        inputs.set(&mut numbers, knob, number);
        earlier.extend((!inputs.is_float(knob)).then_some(size));
    }
    numbers
}

/// The numbers of an earlier call with one of them changed, and the knob of that. Few fresh calls may get past a
/// kernel's own checks, and those near one that did are likelier to.
pub(super) fn varied(
    subject: &Subject,
    earlier: &[i128],
    random: &mut Random,
) -> (Vec<i128>, Option<usize>) {
    let (mut numbers, knob) = (earlier.to_vec(), random.below(earlier.len()));
    let Some(&old) = earlier.get(knob) else { return (numbers, None) };
    let choices = [fresh(subject, random)[knob], old - 1, old + 1, old / 2, old * 2];
    let new = random.pick(&choices);
    if subject.inputs.range(knob, subject.limits.bytes).contains(&new) {
        subject.inputs.set(&mut numbers, knob, new);
    }
    (numbers, Some(knob))
}

/// What an unmet condition's message tells. It quotes the condition, and gives the value of each side and parameter.
struct Clues {
    knobs: Vec<usize>,
    numbers: Vec<i128>,
}

impl Clues {
    fn new(subject: &Subject, unmet: &Unmet) -> Self {
        let words = unmet.why.split(|c: char| !c.is_alphanumeric() && c != '_');
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        let each = subject.inputs.knobs.iter().enumerate();
        let named = each.filter(|(_, knob)| knob.names.iter().any(|name| words.contains(&&**name)));
        Self {
            knobs: named.map(|(index, _)| index).collect(),
            numbers: words.iter().filter_map(|word| integer(word)).collect(),
        }
    }
}

/// The value of a literal such as `1_024u32` or `0xff`.
fn integer(word: &str) -> Option<i128> {
    if !word.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let digits = word.split(['u', 'i']).next()?.replace('_', "");
    digits.strip_prefix("0x").map_or(digits.parse(), |hex| i128::from_str_radix(hex, 16)).ok()
}

/// Another value for a knob that is `old`.
fn proposal(old: i128, clues: &[i128], others: &[i128], random: &mut Random) -> Option<i128> {
    let mut known = || {
        let among = if clues.is_empty() || random.one_in(4) { others } else { clues };
        random.pick(among)
    };
    let (a, b, c) = (known(), known(), known());
    match random.below(16) {
        0..=4 => Some(a),
        5 => Some(random.near(a)),
        6 => a.checked_mul(b),
        7 => a.checked_mul(b)?.checked_mul(c),
        8 => old.checked_mul(a),
        9 => old.checked_sub(old.checked_rem(a)?)?.checked_add(a),
        10 => old.checked_sub(a),
        11 => old.checked_add(a)?.checked_sub(b),
        12 => a.checked_div(b),
        13 => old.unsigned_abs().checked_next_power_of_two()?.try_into().ok(),
        _ => {
            let most = random.pick(&[4, 33, 257]);
            Some(random.size(most))
        }
    }
}

/// The same numbers with one change, unless that has come to nothing.
fn changed(
    subject: &Subject,
    numbers: &[i128],
    clues: &Clues,
    random: &mut Random,
) -> Option<Vec<i128>> {
    let inputs = &subject.inputs;
    let is_any = clues.knobs.is_empty() || random.one_in(8);
    let knob = if is_any { random.below(numbers.len()) } else { random.pick(&clues.knobs) };
    let old = *numbers.get(knob)?;
    let new = proposal(old, &clues.numbers, &inputs.integers(numbers), random)?;
    let new = match inputs.knobs[knob].word {
        Some(word) if word.is_float() && random.one_in(2) => {
            word.of_float(random.pick(&[1e-5, 0.25, 0.5, 0.9, -0.5, -1.0]))
        }
        Some(word) if word.is_float() => word.of_integer(new),
        Some(_) if random.one_in(32) => new.checked_neg()?,
        None if random.one_in(32) => ABSENT,
        _ => new,
    };
    // Zeros meet most conditions, and try little.
    if new == old || new == 0 && !random.one_in(8) {
        return None;
    }
    // Equal numbers may be so because of an earlier condition.
    let (mut result, takes_equals) = (numbers.to_vec(), random.one_in(3));
    for other in
        (0..numbers.len()).filter(|&other| other == knob || takes_equals && numbers[other] == old)
    {
        inputs.range(other, subject.limits.bytes).contains(&new).then_some(())?;
        inputs.set(&mut result, other, new);
    }
    Some(result)
}

/// Changes numbers, except that of the `kept` knob, until they meet the conditions.
pub(super) fn repaired(
    subject: &Subject,
    mut numbers: Vec<i128>,
    kept: Option<usize>,
    random: &mut Random,
) -> Result<Vec<i128>, Unmet> {
    let Err(mut unmet) = subject.check(&numbers) else { return Ok(numbers) };
    let (mut clues, mut patience) = (Clues::new(subject, &unmet), PATIENCE);
    while patience > 0 {
        patience -= 1;
        let Some(new) = changed(subject, &numbers, &clues, random) else { continue };
        if kept.is_some_and(|knob| new[knob] != numbers[knob]) {
            continue;
        }
        let Err(next) = subject.check(&new) else { return Ok(new) };
        if next.held > unmet.held {
            patience = PATIENCE;
        } else if next.held < unmet.held || !random.one_in(4) {
            continue;
        }
        (clues, numbers, unmet) = (Clues::new(subject, &next), new, next);
    }
    Err(unmet)
}
