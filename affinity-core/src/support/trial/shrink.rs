//! Making a call that faults as small as it can be, while it still meets the conditions and faults.

use super::call::Call;
use super::inputs::ABSENT;
use super::random::Random;
use super::search;
use super::subject::Subject;
use crate::kernel::Outcome;

/// The work that it may take, in calls of the largest size.
const EFFORT: u64 = 40;
/// Repairs are random, so it ends only after this many passes in a row that gain nothing.
const IDLE_PASSES: usize = 3;

struct Shrinker<'a> {
    subject: &'a Subject,
    call: Call,
    fault: String,
    /// The subject's work at which it gives up.
    end: u64,
}

/// The smallest call that it finds, and that call's fault.
pub(super) fn shrunk(
    subject: &Subject,
    call: Call,
    fault: String,
    random: &mut Random,
) -> (Call, String) {
    let end = subject.work() + EFFORT * subject.limits.instructions;
    let (mut shrinker, mut idle) = (Shrinker { subject, call, fault, end }, 0);
    while idle < IDLE_PASSES && !shrinker.is_spent() {
        let before = shrinker.call.clone();
        for knob in 0..before.numbers.len() {
            shrinker.lower(knob, random);
        }
        for input in 0..before.contents.len() {
            shrinker.clear(input);
            shrinker.lower_contents(input);
        }
        idle = if shrinker.call == before { idle + 1 } else { 0 };
    }
    (shrinker.call, shrinker.fault)
}

/// Numbers between zero and this one, the smallest first.
fn smaller(number: i128) -> Vec<i128> {
    let parts = (1..128 - number.abs().leading_zeros()).map(|shift| number.abs() >> shift);
    let parts = parts.flat_map(|part| {
        [part, number.abs() - part, part.checked_ilog2().map_or(0, |log| 2 << log)]
    });
    let mut all: Vec<_> = (0..4).chain(parts).filter(|&part| part < number.abs()).collect();
    all.sort_unstable();
    all.dedup();
    all.into_iter().map(|part| part * number.signum()).collect()
}

impl Shrinker<'_> {
    fn is_spent(&self) -> bool {
        self.subject.work() > self.end
    }

    /// Takes a call in place of its own, if that faults too.
    fn accepts(&mut self, call: Call) -> bool {
        if self.is_spent() || call == self.call {
            return false;
        }
        let Outcome::Fault(fault) = self.subject.run(&call) else { return false };
        (self.call, self.fault) = (call, fault);
        true
    }

    fn size(&self, numbers: &[i128]) -> i128 {
        let each = numbers.iter().enumerate().map(|(knob, &number)| {
            match self.subject.inputs.knobs[knob].word {
                None => number - ABSENT,
                Some(word) if word.is_float() => (number != 0).into(),
                Some(_) => number.abs(),
            }
        });
        each.sum()
    }

    fn lower(&mut self, knob: usize, random: &mut Random) {
        let (subject, old) = (self.subject, self.call.numbers[knob]);
        let (inputs, range) = (&subject.inputs, subject.inputs.range(knob, subject.limits.bytes));
        let absent =
            (inputs.knobs[knob].word.is_none() && range.contains(&ABSENT)).then_some(ABSENT);
        let lower = if inputs.is_float(knob) { vec![0] } else { smaller(old) };
        for new in absent.into_iter().chain(lower).filter(|&new| new != old && range.contains(&new))
        {
            // First this knob alone, then with those that are equal to it.
            let mut alone = self.call.numbers.clone();
            inputs.set(&mut alone, knob, new);
            let mut tries = vec![alone; 2];
            for other in (0..inputs.knobs.len()).filter(|&other| self.call.numbers[other] == old) {
                if inputs.range(other, subject.limits.bytes).contains(&new) {
                    inputs.set(&mut tries[1], other, new);
                }
            }
            tries.dedup();
            for numbers in tries {
                if self.is_spent() {
                    return;
                }
                let Ok(numbers) = search::repaired(subject, numbers, Some(knob), random) else {
                    continue;
                };
                if self.size(&numbers) < self.size(&self.call.numbers) {
                    let [start, end] =
                        [true, false].map(|keeps| self.call.resized(inputs, &numbers, keeps));
                    let differs = start != end;
                    if self.accepts(start) || differs && self.accepts(end) {
                        return;
                    }
                }
            }
        }
    }

    /// Puts zeros in as much of an input as it can.
    fn clear(&mut self, input: usize) {
        let own = &self.subject.inputs.all[input];
        let mut parts = vec![(0, own.len(&self.call.numbers))];
        while let Some((start, end)) = parts.pop().filter(|_| !self.is_spent()) {
            let mut call = self.call.clone();
            call.contents[input][start * own.bytes..end * own.bytes].fill(0);
            if call != self.call && !self.accepts(call) && end - start > 1 {
                parts.extend([(start, start.midpoint(end)), (start.midpoint(end), end)]);
            }
        }
    }

    fn lower_contents(&mut self, input: usize) {
        let own = &self.subject.inputs.all[input];
        for at in (0..own.len(&self.call.numbers)).map(|element| element * own.bytes) {
            for word in &own.words {
                let old = word.read(&self.call.contents[input][at..]);
                if old == 0 || self.is_spent() {
                    continue;
                }
                let lower = if word.is_float() { vec![0] } else { smaller(old) };
                lower.into_iter().any(|new| {
                    let mut call = self.call.clone();
                    word.write(&mut call.contents[input][at..], new);
                    self.accepts(call)
                });
            }
        }
    }
}
