//! The state that the stages of the search share: what is wanted, and what is picked so far.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::Choice;
use super::candidates::View;
use crate::devices::tally::{Take, Tally};
use crate::object::MAX_CLAIM_DEVICES;

/// An attribute's values, numbered and sorted.
pub(super) type Values = SmallVec<u32, 2>;

/// The step budget ran out.
pub(super) struct Spent;

/// A request for `count` different devices.
#[derive(Clone, Debug, Default)]
pub(super) struct Want {
    pub claim: usize,
    pub count: usize,
    pub admin: bool,
    /// The constraints that cover it, as positions in [`View::rules`].
    pub rules: SmallVec<usize, 1>,
    /// Sorted by device.
    pub candidates: Vec<Candidate>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Candidate {
    pub device: usize,
    pub take: Take,
    /// For each of the want's rules.
    pub values: SmallVec<Values, 1>,
}

#[derive(Clone, Debug)]
pub(super) struct Pick {
    pub want: usize,
    pub candidate: Candidate,
}

impl Want {
    pub fn position_of(&self, rule: usize) -> Option<usize> {
        self.rules.iter().position(|own| *own == rule)
    }

    pub fn drop_rules(&mut self) {
        self.rules.clear();
        self.candidates.iter_mut().for_each(|candidate| candidate.values.clear());
    }

    /// Becomes a want that can be met whenever it or `other` can.
    pub fn loosen(&mut self, other: &Self) {
        self.count = self.count.min(other.count);
        self.candidates.extend_from_slice(&other.candidates);
        self.drop_rules();
        self.candidates.sort_by_key(|candidate| candidate.device);
        self.candidates.dedup_by(|dropped, kept| {
            let same = dropped.device == kept.device;
            if same && let (Some(dropped), Some(kept)) = (&dropped.take, &mut kept.take) {
                kept.iter_mut().zip(dropped).for_each(|(kept, other)| *kept = *other.min(kept));
            }
            same
        });
    }
}

pub(super) fn oversized_claim(wants: &[Want]) -> Option<usize> {
    let mut claims = wants.chunk_by(|a, b| a.claim == b.claim);
    let size = |wants: &[Want]| wants.iter().map(|want| want.count).sum::<usize>();
    claims.find(|wants| size(wants) > MAX_CLAIM_DEVICES).map(|wants| wants[0].claim)
}

pub(super) struct Search<'a> {
    pub view: &'a View<'a>,
    pub choice: Choice,
    steps: &'a mut u64,
    /// Each pool's ledger plus the picks.
    tallies: SmallVec<Cow<'a, Tally>, 2>,
    pub picks: Vec<Pick>,
    /// How many devices each want still needs.
    pub needs: Vec<usize>,
    /// The values that picks have used up, as (distinct rule, value).
    pub used_values: Vec<(usize, u32)>,
}

impl<'a> Search<'a> {
    pub fn new(view: &'a View<'a>, choice: Choice, steps: &'a mut u64) -> Self {
        let tallies = view.pools.iter().map(|pool| Cow::Borrowed(&pool.tally)).collect();
        let (picks, needs, used_values) = Default::default();
        Self { view, choice, steps, tallies, picks, needs, used_values }
    }

    /// A step is one look at one candidate, more or less.
    pub fn spend(&mut self, steps: usize) -> Result<(), Spent> {
        let left = self.steps.checked_sub(steps as u64);
        *self.steps = left.unwrap_or(0);
        left.map(drop).ok_or(Spent)
    }

    /// Leaves nothing picked.
    pub fn solve(&mut self, wants: &[Want]) -> Result<Option<Vec<Pick>>, Spent> {
        if oversized_claim(wants).is_some() {
            return Ok(None);
        }
        self.needs = wants.iter().map(|want| want.count).collect();
        self.choose_groups(wants)
    }

    /// Solves wants whose candidates already agree on every matched attribute.
    pub fn assign(&mut self, wants: &[Want]) -> Result<Option<Vec<Pick>>, Spent> {
        let found = self.pick_greedily(wants).and_then(|found| {
            if found {
                return Ok(true);
            }
            self.undo_all(wants);
            self.pick_exhaustively(wants)
        });
        let picks = matches!(found, Ok(true)).then(|| self.picks.clone());
        self.undo_all(wants);
        found.map(|_| picks)
    }

    pub fn tally(&self, device: usize) -> &Tally {
        &self.tallies[self.view.devices[device].0]
    }

    pub fn can_pick(&self, wants: &[Want], index: usize, candidate: &Candidate) -> bool {
        let (want, device) = (&wants[index], candidate.device);
        let unit = self.view.devices[device].1;
        if !want.admin && !self.tally(device).admits(self.view.pool(device), unit, &candidate.take)
        {
            return false;
        }
        // The tally does not see admin access, which must not repeat a device within a claim.
        let repeats = |pick: &Pick| {
            pick.candidate.device == device
                && (pick.want == index
                    || (candidate.take.is_none() && wants[pick.want].claim == want.claim))
        };
        !self.picks.iter().any(repeats)
            && !self.distinct_values(want, candidate).any(|used| self.used_values.contains(&used))
    }

    pub fn pick(&mut self, wants: &[Want], want: usize, candidate: &Candidate) {
        self.count(&wants[want], candidate, 1);
        self.needs[want] -= 1;
        self.used_values.extend(self.distinct_values(&wants[want], candidate));
        self.picks.push(Pick { want, candidate: candidate.clone() });
    }

    pub fn undo(&mut self, wants: &[Want]) {
        let Some(Pick { want, candidate }) = self.picks.pop() else { return };
        self.count(&wants[want], &candidate, -1);
        self.needs[want] += 1;
        let values = self.distinct_values(&wants[want], &candidate).count();
        self.used_values.truncate(self.used_values.len() - values);
    }

    fn undo_all(&mut self, wants: &[Want]) {
        while !self.picks.is_empty() {
            self.undo(wants);
        }
    }

    pub fn count(&mut self, want: &Want, candidate: &Candidate, sign: i32) {
        if !want.admin {
            let (pool, unit) = self.view.devices[candidate.device];
            let tally = self.tallies[pool].to_mut();
            tally.count(self.view.unit(candidate.device), unit, &candidate.take, sign);
        }
    }

    fn distinct_values<'b>(
        &self,
        want: &'b Want,
        candidate: &'b Candidate,
    ) -> impl Iterator<Item = (usize, u32)> + use<'a, 'b> {
        let view = self.view;
        let rules = want.rules.iter().zip(&candidate.values);
        let distinct = rules.filter(move |(rule, _)| view.rules[**rule].1.distinct);
        distinct.flat_map(|(rule, values)| values.iter().map(|value| (*rule, *value)))
    }
}
