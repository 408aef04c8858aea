//! A rank's recent calls, and the calls that peers have made ahead of it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use smallvec::SmallVec;

use super::claim::{Claim, Signature};
use crate::nccl::call::{Participants, Round};

/// How many calls among the same ranks are kept for a peer that is behind, and how many different ones
/// are remembered as made before.
pub(super) const KEPT: usize = 4096;
/// How many calls of peers that are ahead are kept.
pub(super) const EXPECTED: usize = 1 << 16;
/// How many repeated calls are entered into their lanes together.
const BATCH: usize = 64;

pub(super) struct Ledger {
    /// The last few different calls, and the places there of the calls that are in no lane yet. The
    /// driver's calls empty the processor's caches, so a repeated call touches nothing else.
    familiar: [Option<(Participants, Signature)>; 4],
    repeats: SmallVec<[u8; BATCH]>,
    rank: usize,
    raw_calls: u64,
    lanes: BTreeMap<Participants, Lane>,
    /// Each says whether all peers were told of the call.
    expected: BTreeMap<Round, (Claim, bool)>,
    /// The lanes with repeated calls since their last sample, the longest waiting first.
    unsampled: VecDeque<Participants>,
}

/// The rank's calls among some participants.
#[derive(Default)]
struct Lane {
    recent: VecDeque<Claim>,
    known: BTreeSet<Signature>,
    is_unsampled: bool,
}

/// Two calls that contradict each other.
pub(super) type Mismatch = Box<[Claim; 2]>;

impl Ledger {
    pub(super) fn new(rank: usize) -> Self {
        let (familiar, repeats, lanes, expected, unsampled) = Default::default();
        Self { familiar, repeats, rank, raw_calls: 0, lanes, expected, unsampled }
    }

    /// Notes the rank's next call if it is a recent one that no peer is waiting to compare, and says so.
    #[inline]
    pub(super) fn repeat(&mut self, participants: Participants, signature: Signature) -> bool {
        let call = Some((participants, signature));
        let place = (0..).zip(&self.familiar).find(|(_, familiar)| **familiar == call);
        let place = place.filter(|_| self.expected.is_empty() && self.repeats.len() < BATCH);
        place.map(|(place, _)| self.repeats.push(place)).is_some()
    }

    /// Enters the calls that [`repeat`](Self::repeat) has noted.
    fn settle(&mut self) {
        for place in std::mem::take(&mut self.repeats) {
            if let Some((participants, signature)) = self.familiar[usize::from(place)] {
                // The call is not new, and nothing was expected that it could contradict.
                drop(self.record(participants, signature));
            }
        }
    }

    /// Notes that the rank makes calls that we do not see.
    pub(super) fn enter_raw(&mut self) {
        self.settle();
        self.raw_calls += 1;
    }

    /// Notes the rank's next call, and gives it back if it must be announced.
    pub(super) fn enter(
        &mut self,
        participants: Participants,
        signature: Signature,
    ) -> Result<Option<Claim>, Mismatch> {
        self.settle();
        let call = Some((participants, signature));
        if !signature.is_captured() && !self.familiar.contains(&call) {
            self.familiar.rotate_right(1);
            self.familiar[0] = call;
        }
        self.record(participants, signature)
    }

    fn record(
        &mut self,
        participants: Participants,
        signature: Signature,
    ) -> Result<Option<Claim>, Mismatch> {
        let lane = self.lanes.entry(participants).or_default();
        let (made, earlier) =
            lane.recent.back().map_or((0, 0), |last| (last.round.number, last.digest));
        let (round, digest) = (Round { participants, number: made + 1 }, signature.digest(earlier));
        let claim = Claim { rank: self.rank, round, signature, digest, raw_calls: self.raw_calls };
        if lane.recent.len() == KEPT {
            lane.recent.pop_front();
        }
        lane.recent.push_back(claim);

        let is_announced = match self.expected.remove(&round) {
            Some((theirs, _)) if claim.contradicts(&theirs) => {
                return Err(Box::new([claim, theirs]));
            }
            Some((theirs, is_announced)) => is_announced && theirs.raw_calls == claim.raw_calls,
            None => false,
        };
        if !signature.is_captured() && !lane.known.insert(signature) {
            if !std::mem::replace(&mut lane.is_unsampled, true) {
                self.unsampled.push_back(participants);
            }
            return Ok(None);
        }
        if lane.known.len() > KEPT {
            lane.known.clear();
        }
        Ok((!is_announced).then_some(claim))
    }

    /// Compares a peer's call with the rank's own, now or when that is made.
    pub(super) fn compare(&mut self, theirs: Claim, is_announced: bool) -> Result<(), Mismatch> {
        self.settle();
        let recent = self.lanes.get(&theirs.round.participants).map(|lane| &lane.recent);
        let made = recent.and_then(VecDeque::back).map_or(0, |last| last.round.number);
        let other = if let Some(age) = made.checked_sub(theirs.round.number) {
            recent.and_then(|recent| recent.iter().nth_back(age.try_into().ok()?)).copied()
        } else if self.expected.len() < EXPECTED {
            let (first, was_announced) =
                self.expected.entry(theirs.round).or_insert((theirs, false));
            *was_announced |= is_announced && first.raw_calls == theirs.raw_calls;
            Some(*first)
        } else {
            None
        };
        other
            .filter(|other| other.contradicts(&theirs))
            .map_or(Ok(()), |other| Err(Box::new([other, theirs])))
    }

    /// The latest call of the lane that has waited longest for a sample.
    pub(super) fn sample(&mut self) -> Option<Claim> {
        self.settle();
        let lane = self.lanes.get_mut(&self.unsampled.pop_front()?)?;
        lane.is_unsampled = false;
        lane.recent.back().copied()
    }

    /// How many calls are kept, in all.
    #[cfg(all(test, not(miri)))]
    pub(super) fn len(&self) -> usize {
        let kept = self.lanes.values().map(|lane| lane.recent.len() + lane.known.len());
        kept.sum::<usize>() + self.expected.len()
    }
}
