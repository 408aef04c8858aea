//! One instance's test, from its first call to its verdict.

use super::call::Call;
use super::random::Random;
use super::subject::{Body, Limits, Subject};
use super::{fill, search, show, shrink};
use crate::kernel::{Module, Outcome, Param, Rig};

/// With fewer calls that ran to their end, the test has shown too little.
const FEWEST: usize = 20;

struct Round {
    limits: Limits,
    /// It ends at the first of these.
    attempts: usize,
    ended: usize,
    work: u64,
}

/// The second is for conditions that allow only large calls, and runs if the first has found too few.
const ROUNDS: [Round; 2] = [
    Round {
        limits: Limits { instructions: 1 << 19, bytes: 1 << 20 },
        attempts: 2000,
        ended: 1000,
        work: 12 << 20,
    },
    Round {
        limits: Limits { instructions: 1 << 23, bytes: 1 << 26 },
        attempts: 200,
        ended: FEWEST,
        work: 256 << 20,
    },
];

#[derive(Default)]
struct Tally {
    /// The numbers of each call that ran to its end.
    ended: Vec<Vec<i128>>,
    skipped: usize,
    last_skipped: Option<String>,
    /// The last of the conditions that could not be met, and how many come before it.
    unmet: Option<(usize, String)>,
}

/// Tries one instance of a `safe fn`, which messages call `title`. `waived` are the checks of races, of barriers and of unwritten memory.
///
/// # Panics
///
/// If a call faults, if a condition panics, if too few can be made, or if the kernel cannot be interpreted.
#[track_caller]
pub fn test_safe_fn(
    title: &str,
    (module, name, params): (&'static Module, &'static str, &'static [Param]),
    waived: [bool; 3],
    body: Body,
) {
    let mut subject = match Rig::new(module, name, params, waived) {
        Ok(rig) => Subject::new(rig, body),
        Err(why) => panic!("`safe fn {title}` cannot be tested: {why}"),
    };
    let (mut random, mut tally) = (Random::default(), Tally::default());
    for round in &ROUNDS {
        subject.limits = round.limits;
        if let Some((call, fault)) = first_fault(&subject, round, &mut tally, &mut random) {
            let (call, fault) = shrink::shrunk(&subject, call, fault, &mut random);
            panic!(
                "`safe fn {title}` faults in a call that meets its conditions:\n\n    {}\n\n{fault}\n\n\
                 Mend the kernel, or rule such calls out with `#[requires(..)]`",
                show::call(title, &subject.inputs, &call)
            );
        } else if tally.ended.len() >= FEWEST {
            return println!(
                "`{title}`: {} calls ran, and {} were skipped",
                tally.ended.len(),
                tally.skipped
            );
        }
    }
    let Tally { ended, skipped, last_skipped, unmet } = tally;
    let ended = ended.len();
    let skipped =
        last_skipped.map(|why| format!("\n{skipped} were skipped, the last because {why}"));
    let unmet = unmet.map(|(_, why)| format!("\nThe search could not get past this: {why}"));
    panic!(
        "`safe fn {title}` has too few valid calls to be tested: {ended} ran, and {FEWEST} are needed.{}{}\n\
         If the conditions are right, declare this kernel in a block without `tests`",
        skipped.unwrap_or_default(),
        unmet.unwrap_or_default(),
    );
}

fn first_fault(
    subject: &Subject,
    round: &Round,
    tally: &mut Tally,
    random: &mut Random,
) -> Option<(Call, String)> {
    let end = subject.work() + round.work;
    for _ in 0..round.attempts {
        if tally.ended.len() >= round.ended || subject.work() > end {
            break;
        }
        let (numbers, kept) = match tally.ended.get(random.below(tally.ended.len())) {
            Some(earlier) if random.one_in(2) => search::varied(subject, earlier, random),
            _ => (search::fresh(subject, random), None),
        };
        let call = match search::repaired(subject, numbers, kept, random) {
            Ok(numbers) => fill::call(&subject.inputs, numbers, random),
            Err(unmet) => {
                tally.unmet = tally
                    .unmet
                    .take()
                    .filter(|last| last.0 >= unmet.held)
                    .or(Some((unmet.held, unmet.why)));
                continue;
            }
        };
        match subject.run(&call) {
            Outcome::Ended => tally.ended.push(call.numbers),
            Outcome::Skipped(why) => {
                (tally.skipped, tally.last_skipped) = (tally.skipped + 1, Some(why));
            }
            Outcome::Fault(fault) => return Some((call, fault)),
        }
    }
    None
}
