//! Long inputs for each rank, and their sums, which are quick to make without optimisation.

/// It divides no chunk of NCCL's, so that a misplaced piece shows.
const PERIOD: usize = 1009;

fn repeated(len: usize, value: impl Fn(usize) -> usize) -> Vec<u32> {
    let period: Vec<_> = (0..PERIOD).map(|index| value(index) as u32).collect();
    let mut all = period.repeat(len.div_ceil(PERIOD));
    all.truncate(len);
    all
}

fn element(rank: usize, round: usize, index: usize) -> usize {
    (rank + 1) * (index + 1) + 7 * round
}

pub fn term(rank: usize, round: usize, len: usize) -> Vec<u32> {
    repeated(len, |index| element(rank, round, index))
}

pub fn sum_of_terms(ranks: usize, round: usize, len: usize) -> Vec<u32> {
    repeated(len, |index| (0..ranks).map(|rank| element(rank, round, index)).sum())
}

/// `assert_eq!` that prints only the first difference.
#[track_caller]
pub fn assert_same(found: &[u32], expected: &[u32]) {
    let first = || found.iter().zip(expected).enumerate().find(|(_, (a, b))| a != b);
    assert!(
        found == expected,
        "{} elements for {}, of which {:?} differs",
        found.len(),
        expected.len(),
        first()
    );
}
