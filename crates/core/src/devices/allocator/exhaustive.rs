//! The complete search. It settles one family of devices at a time, so all that matters about
//! the earlier families is what is still needed. Remembering the needs that failed folds together
//! every ordering of identical devices and GPUs.

use rustc_hash::FxHashMap;

use super::search::{Candidate, Search, Spent, Want};

/// Giving one candidate to one want.
struct Offer<'a> {
    want: usize,
    candidate: &'a Candidate,
    family: (usize, usize),
}

struct Walk<'a> {
    wants: &'a [Want],
    offers: Vec<Offer<'a>>,
    /// An identical, earlier want, which must be met first.
    twins: Vec<Option<usize>>,
    /// For each state at the start of a family, the earliest offer from which it has failed.
    failures: FxHashMap<State, usize>,
}

/// The needs, and the used values of distinct attributes.
type State = (Vec<usize>, Vec<(usize, u32)>);

impl Search<'_> {
    /// Leaves its picks in place unless it fails.
    pub fn pick_exhaustively(&mut self, wants: &[Want]) -> Result<bool, Spent> {
        let mut offers = Vec::new();
        for (index, want) in wants.iter().enumerate() {
            offers.extend(want.candidates.iter().map(|candidate| Offer {
                want: index,
                candidate,
                family: self.view.family(candidate.device),
            }));
        }
        self.spend(offers.len())?;
        offers.sort_by_key(|offer| (offer.family, offer.candidate.device, offer.want));
        let twin = |index| (0..index).rfind(|other| are_twins(wants, *other, index));
        let twins = (0..wants.len()).map(twin).collect();
        self.walk(&mut Walk { wants, offers, twins, failures: FxHashMap::default() }, 0)
    }

    /// Tries each offer from `start` on as the next one taken.
    fn walk(&mut self, walk: &mut Walk, start: usize) -> Result<bool, Spent> {
        if self.needs.iter().all(|need| *need == 0) {
            return Ok(true);
        }
        let wants = walk.wants;
        let mut entered = None;
        for position in start..walk.offers.len() {
            self.spend(1)?;
            let Offer { want, candidate, family } = walk.offers[position];
            if position == 0 || walk.offers[position - 1].family != family {
                let (state, _) = entered.get_or_insert_with(|| (self.state(), position));
                let view = self.view;
                if walk.failures.get(state).is_some_and(|failed| *failed <= position)
                    || !self.is_plausible(wants, |device| view.family(device) >= family)?
                {
                    break;
                }
            }
            if self.needs[want] > 0
                && walk.twins[want].is_none_or(|twin| self.needs[twin] == 0)
                && self.can_pick(wants, want, candidate)
            {
                self.pick(wants, want, candidate);
                if self.walk(walk, position + 1)? {
                    return Ok(true);
                }
                self.undo(wants);
            }
        }
        if let Some((state, position)) = entered {
            let failed = walk.failures.entry(state).or_insert(position);
            *failed = position.min(*failed);
        }
        Ok(false)
    }

    fn state(&self) -> State {
        let mut values = self.used_values.clone();
        values.sort_unstable();
        (self.needs.clone(), values)
    }
}

/// Whether any solution can be rearranged so that `a` has all its devices before `b` has one.
fn are_twins(wants: &[Want], a: usize, b: usize) -> bool {
    let (a, b) = (&wants[a], &wants[b]);
    (a.admin, &a.rules, &a.candidates) == (b.admin, &b.rules, &b.candidates)
        && (a.claim == b.claim || wants.iter().all(|want| !want.admin))
        && (a.count.max(b.count) == 1 || a.candidates.iter().all(|each| each.take.is_none()))
}
