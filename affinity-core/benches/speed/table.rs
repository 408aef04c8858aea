//! Runs the contenders of one comparison in turn, and prints a row of the table.

use std::io::{Stdout, Write, stdout};
use std::time::Instant;

/// One sample: the seconds that one operation took.
pub type Sample<'a> = &'a mut dyn FnMut() -> f64;

/// The most that our time may be, as a multiple of another's.
#[derive(Clone, Copy)]
pub enum Target {
    Raw(f64),
    Cudarc(f64),
    Both(f64, f64),
    /// The row is only reported.
    None,
}

pub const HEADER: &str = "| what | raw | cudarc | affinity | to raw | to cudarc | target |\n|---|--:|--:|--:|--:|--:|---|";

pub struct Table(Stdout);

/// The seconds per call of `count` calls.
pub fn per_call(count: u32, mut call: impl FnMut()) -> f64 {
    let start = Instant::now();
    for _ in 0..count {
        call();
    }
    start.elapsed().as_secs_f64() / f64::from(count)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn time(seconds: f64) -> String {
    match seconds {
        ..1e-6 => format!("{:.1} ns", seconds * 1e9),
        ..1e-3 => format!("{:.2} us", seconds * 1e6),
        _ => format!("{:.2} ms", seconds * 1e3),
    }
}

impl Table {
    pub fn new() -> Self {
        Self(stdout())
    }

    /// A row of bytes: ours, against the least that the work needs.
    pub fn memory(&mut self, what: &str, target: Option<f64>, least: usize, ours: usize) {
        let ratio = ours as f64 / least as f64;
        let verdict =
            |target| format!("{target} raw{}", if ratio <= target { "" } else { " MISSED" });
        let (least, ours, target) =
            (least >> 20, ours >> 20, target.map(verdict).unwrap_or_default());
        writeln!(self.0, "| {what} | {least} MiB |  | {ours} MiB | {ratio:.3} |  | {target} |")
            .unwrap();
    }

    /// A row for a check that has passed.
    pub fn fact(&mut self, what: &str) {
        writeln!(self.0, "| {what} |  |  |  |  |  |  |").unwrap();
    }

    /// A row for the median of a time that has a limit of its own.
    pub fn limit(&mut self, what: &str, most: f64, sample: impl FnMut() -> f64) {
        let ours = median(std::iter::repeat_with(sample).take(31).collect());
        let verdict = if ours <= most { "" } else { " MISSED" };
        writeln!(self.0, "| {what} |  |  | {} |  |  | {}{verdict} |", time(ours), time(most))
            .unwrap();
    }

    /// Takes `rounds` samples of each contender, after one to warm up, changing who goes first.
    /// Times are medians, and a ratio is the median of the rounds' ratios.
    pub fn row(
        &mut self,
        what: &str,
        target: Target,
        rounds: usize,
        raw: Option<Sample<'_>>,
        cudarc: Option<Sample<'_>>,
        ours: Sample<'_>,
    ) {
        let mut contenders = [
            raw.map(|raw| raw as Sample<'_>),
            cudarc.map(|cudarc| cudarc as Sample<'_>),
            Some(ours),
        ];
        let mut samples = [const { Vec::new() }; 3];
        for round in 0..=rounds {
            // All six orders come up, so that nobody always follows the same rival.
            let step = 1 + round / 3 % 2;
            for who in (0..3).map(|turn| (round + turn * step) % 3) {
                let sample = contenders[who].as_mut().map(|sample| sample());
                samples[who].extend(sample.filter(|_| round > 0));
            }
        }
        let ran = |who: usize| !samples[who].is_empty();
        let ratio = |who| {
            ran(who).then(|| {
                median(
                    samples[2]
                        .iter()
                        .zip(&samples[who])
                        .map(|(ours, other)| ours / other)
                        .collect(),
                )
            })
        };
        let limits = match target {
            Target::Raw(raw) => [Some(raw), None],
            Target::Cudarc(cudarc) => [None, Some(cudarc)],
            Target::Both(raw, cudarc) => [Some(raw), Some(cudarc)],
            Target::None => [None; 2],
        };
        let verdict = |(who, rival)| {
            let limit: f64 = *limits.get::<usize>(who)?.as_ref()?;
            let met = ratio(who).is_some_and(|ratio| ratio <= limit);
            Some(format!("{limit} {rival}{}", if met { "" } else { " MISSED" }))
        };
        let verdicts: Vec<_> =
            ["raw", "cudarc"].into_iter().enumerate().filter_map(verdict).collect();
        let times = [0, 1, 2]
            .map(|who| if ran(who) { time(median(samples[who].clone())) } else { String::new() });
        let ratios =
            [0, 1].map(|who| ratio(who).map(|ratio| format!("{ratio:.3}")).unwrap_or_default());
        let (times, ratios, verdicts) =
            (times.join(" | "), ratios.join(" | "), verdicts.join(", "));
        writeln!(self.0, "| {what} | {times} | {ratios} | {verdicts} |").unwrap();
    }
}
