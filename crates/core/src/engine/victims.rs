//! Who may be removed for a bid, and at what price.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::books::Books;
use super::budgets::{BudgetId, Budgets};
use super::pods::Pods;
use super::review::Bid;
use super::tenancy::{Ends, Stake, Tenancies, Tenancy};
use super::{GangId, PodId};
use crate::Time;
use crate::model::{Cluster, OccupantId};
use crate::placement::Placement;
use crate::preemption::{Candidates, Price, Quote, Sacrifice};
use crate::queues::{Amounts, Claim, Entry};

/// What starting again costs, beside the work that is lost.
const RESTART: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Means {
    /// Gangs that could not be repaired.
    Release,
    Displace {
        other_queues: bool,
        lower_priority: bool,
    },
    /// Pods that have opted in, and gangs whose members all have.
    Move,
    /// Anything that will end by itself. Nothing is evicted.
    Wait,
}

pub struct Victims<'a> {
    pub means: Means,
    pub bid: &'a Bid,
    pub now: Time,
    pub pods: &'a Pods,
    pub tenancies: &'a Tenancies,
    pub budgets: &'a Budgets,
    pub books: &'a mut Books,
    pub excluded: &'a FxHashSet<PodId>,
    pub tally: Taken,
}

/// What the plan has taken so far.
#[derive(Default)]
pub struct Taken {
    occupants: FxHashSet<OccupantId>,
    per_gang: FxHashMap<GangId, u32>,
    per_budget: FxHashMap<BudgetId, u32>,
    /// The first time at which a minimum runtime that was in the way ends.
    pub shielded_until: Option<Time>,
}

impl<'a> Victims<'a> {
    /// The stake of a pod that cannot go without the rest of it.
    fn bundle(&self, tenancy: &'a Tenancy) -> Option<&'a Stake> {
        let stake = tenancy.stake.as_deref().filter(|_| tenancy.entry.is_some())?;
        match self.means {
            Means::Wait => None,
            Means::Move => Some(stake),
            _ => Some(stake).filter(|stake| stake.together),
        }
    }

    fn members(&self, stake: &Stake) -> impl Iterator<Item = (OccupantId, &'a Tenancy)> {
        let (pods, tenancies) = (self.pods, self.tenancies);
        let seats = stake.members.iter().filter_map(move |pod| pods.get(*pod)?.seat.occupant());
        seats.filter_map(move |id| Some((id, tenancies.get(id).filter(|t| t.entry.is_some())?)))
    }

    /// `charge` is that of everything that goes with it.
    fn may_go(&mut self, tenancy: &Tenancy, charge: &Amounts) -> bool {
        let (bid, tree, stake) = (self.bid, &self.books.tree, tenancy.stake.as_deref());
        let is_own = stake.is_some_and(|stake| Some(stake.gang) == bid.gang);
        if !tenancy.evictable || is_own || self.excluded.contains(&tenancy.pod) {
            return false;
        }
        let is_open = match self.means {
            Means::Release => return stake.is_some_and(|stake| stake.releasable),
            Means::Move => tenancy.movable && stake.is_none_or(|stake| stake.is_whole_gang),
            Means::Displace { lower_priority, .. } if tenancy.queue == bid.ticket.queue => {
                lower_priority && tenancy.priority < bid.ticket.priority.0
            }
            Means::Displace { other_queues, .. } => {
                let victim = Claim { queue: tenancy.queue, priority: tenancy.priority, charge };
                other_queues && tree.may_reclaim(&bid.claim(), &victim)
            }
            Means::Wait => false,
        };
        if !is_open || (tenancy.entry == Some(Entry::Shielded) && tree.shields(tenancy.queue)) {
            return false;
        }
        let until =
            stake.map_or(tenancy.since, |stake| stake.since) + tree[tenancy.queue].min_runtime;
        let is_young = until > self.now && !tree[tenancy.queue].min_runtime.is_zero();
        if is_young {
            let first = self.tally.shielded_until.get_or_insert(until);
            *first = until.min(*first);
        }
        !is_young
    }

    fn price(&self, tenancy: &Tenancy) -> Quote {
        let loss = |worth: f64, since| {
            (worth * (self.now.since(since) + RESTART).as_secs_f64() * Price::GPU_SECOND) as u64
        };
        let own = loss(tenancy.worth, tenancy.since);
        let (is_fatal, loss, pods) = match tenancy.stake.as_deref() {
            None => (true, own, 1),
            Some(stake) => {
                let taken = self.tally.per_gang.get(&stake.gang).copied().unwrap_or(0);
                let whole = (true, loss(stake.worth, stake.since), stake.members.len() as u32);
                match self.bundle(tenancy) {
                    _ if stake.releasable => (false, own / 100, whole.2),
                    Some(_) => whole,
                    None if taken < stake.surplus => (false, own, 1),
                    None if taken == stake.surplus => whole,
                    // The job is lost already.
                    None => (false, 0, 1),
                }
            }
        };
        let budgets_broken = self.budgets_broken(std::iter::once(tenancy));
        Quote {
            price: Price { budgets_broken, rank: tenancy.priority.into(), is_fatal, loss },
            pods,
        }
    }

    fn budgets_broken<'t>(&self, pods: impl Iterator<Item = &'t Tenancy>) -> u32 {
        let mut hits = SmallVec::<BudgetId, 4>::new();
        pods.for_each(|pod| hits.extend(&*self.budgets.recall(&pod.identity, &pod.cover)));
        hits.sort_unstable();
        let broken = hits.chunk_by(|a, b| a == b).map(|hits| {
            let spent = self.tally.per_budget.get(&hits[0]).copied().unwrap_or(0);
            (hits.len() as u32).saturating_sub(self.budgets[hits[0]].allowed.saturating_sub(spent))
        });
        broken.sum()
    }

    /// Only preemption may break a budget.
    fn is_affordable(&self, price: Price) -> bool {
        price.budgets_broken == 0 || matches!(self.means, Means::Displace { .. })
    }

    fn count(&mut self, sacrifice: &Sacrifice, taking: bool) {
        let step = |count: &mut u32| *count = if taking { *count + 1 } else { *count - 1 };
        for id in &sacrifice.occupants {
            match taking {
                true => self.tally.occupants.insert(*id),
                false => self.tally.occupants.remove(id),
            };
            let Some(tenancy) = self.tenancies.get(*id) else { continue };
            let Some(entry) = tenancy.entry else { continue };
            let sign = if taking { -1 } else { 1 };
            self.books.tree.post(tenancy.queue, entry, &tenancy.charge, sign, self.now);
            if let Some(stake) = &tenancy.stake {
                step(self.tally.per_gang.entry(stake.gang).or_default());
            }
            for budget in &*self.budgets.recall(&tenancy.identity, &tenancy.cover) {
                step(self.tally.per_budget.entry(*budget).or_default());
            }
        }
    }
}

impl Candidates for Victims<'_> {
    fn quote(&mut self, occupant: OccupantId) -> Option<Quote> {
        let tenancy = self.tenancies.get(occupant).filter(|tenancy| !tenancy.stuck)?;
        if self.tally.occupants.contains(&occupant) {
            return None;
        }
        if tenancy.entry.is_none() {
            return Some(Quote { price: Price::NOTHING, pods: 1 });
        }
        if self.means == Means::Wait {
            let is_own =
                tenancy.stake.as_ref().is_some_and(|stake| Some(stake.gang) == self.bid.gang);
            let rank = match tenancy.ends {
                Ends::By(time) if time >= self.now => time.0,
                Ends::By(_) | Ends::Someday => i64::MAX,
                Ends::Never => return None,
            };
            let price = Price { rank, loss: (tenancy.worth * 1000.0) as u64, ..Price::NOTHING };
            return (!is_own).then_some(Quote { price, pods: 1 });
        }
        let quote = self.may_go(tenancy, &tenancy.charge).then(|| self.price(tenancy));
        quote.filter(|quote| self.is_affordable(quote.price))
    }

    fn take(&mut self, occupant: OccupantId) -> Option<Sacrifice> {
        let mut sacrifice =
            Sacrifice { quote: self.quote(occupant)?, occupants: [occupant].into() };
        if let Some(stake) = self.bundle(self.tenancies.get(occupant)?) {
            let members: SmallVec<_, 8> = self.members(stake).collect();
            let charge: Amounts = members.iter().map(|(_, member)| &member.charge).sum();
            let price = &mut sacrifice.quote.price;
            price.budgets_broken = self.budgets_broken(members.iter().map(|(_, member)| *member));
            if !self.is_affordable(*price) || !members.iter().all(|(_, m)| self.may_go(m, &charge))
            {
                return None;
            }
            sacrifice.occupants = members.iter().map(|(id, _)| *id).collect();
        }
        self.retake(&sacrifice);
        Some(sacrifice)
    }

    fn retake(&mut self, sacrifice: &Sacrifice) {
        self.count(sacrifice, true);
    }

    fn give_back(&mut self, sacrifice: &Sacrifice) {
        self.count(sacrifice, false);
    }

    fn cheapened_by(&self, sacrifice: &Sacrifice) -> Vec<OccupantId> {
        let stake = self.tenancies.get(sacrifice.occupants[0]).and_then(|one| one.stake.as_deref());
        match stake.filter(|_| sacrifice.occupants.len() == 1 && sacrifice.quote.pods > 1) {
            Some(broken) => self.members(broken).map(|(id, _)| id).collect(),
            None => sacrifice.occupants.to_vec(),
        }
    }

    fn excess(&self) -> f64 {
        let excesses = self.bid.excesses(&self.books.tree, &self.bid.charge);
        excesses.iter().map(|one| (one.needed - one.left) as f64 / one.needed as f64).sum()
    }

    fn admits(&self, cluster: &Cluster, placements: &[Placement]) -> bool {
        self.bid
            .excesses(&self.books.tree, &self.books.charge_of_all(cluster, placements))
            .is_empty()
    }
}
