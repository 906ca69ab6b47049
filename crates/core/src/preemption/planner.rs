//! Chooses victims node by node, checks the choice with `fit`, and spares all that it can.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use super::offers::{offer, shared};
use super::{Candidates, Price, Sacrifice, lift};
use crate::model::{NodeId, Occupant, OccupantId, Trial};
use crate::placement::{Applicant, Fit, Latitude, Placer, Request};

pub struct Vacating {
    pub sacrifices: Vec<Sacrifice>,
    /// Where the request's minimum goes once they have gone, by applicant.
    pub room: Vec<(usize, Occupant)>,
}

pub struct Planner<'a, 'c, C> {
    pub placer: &'a mut Placer,
    pub trial: &'a mut Trial<'c>,
    pub request: &'a Request,
    pub candidates: &'a mut C,
    /// Without this it works as upstream does: remove everyone, place, and put back who fits.
    pub least_loss: bool,
}

impl<C: Candidates> Planner<'_, '_, C> {
    /// Leaves the trial and the candidates as it found them.
    pub fn plan(mut self) -> Option<Vacating> {
        let needed = self.request.minimum();
        let domains = Placer::domains_that_could_hold(self.trial, self.request, &needed);
        let mut verdict = if domains.is_empty() { Verdict::Impossible } else { Verdict::Unsure };
        if self.least_loss && !domains.is_empty() {
            verdict = self.choose_in_best(&domains, &needed);
        }
        let chosen = match verdict {
            Verdict::Impossible => return None,
            Verdict::Chosen(sacrifices) => self.confirm(sacrifices),
            Verdict::Unsure => None,
        };
        chosen.or_else(|| {
            let everyone = self.take_everyone(&domains.concat());
            self.give_back(&everyone);
            self.confirm(everyone)
        })
    }

    fn choose_in_best(&mut self, domains: &[Vec<NodeId>], needed: &[&Applicant]) -> Verdict {
        let mut best: Option<(Price, Vec<Sacrifice>)> = None;
        for domain in domains {
            let (start, mut taken) = (self.trial.savepoint(), Vec::new());
            let ceiling = best.as_ref().map(|(price, _)| *price);
            let price = self.choose(domain, needed, ceiling, &mut taken);
            self.trial.rewind(start);
            self.give_back(&taken);
            best = price.map(|price| (price, taken)).or(best);
        }
        let alike = needed.windows(2).all(|pair| pair[0].member.demand == pair[1].member.demand);
        let is_simple = alike && needed.iter().all(|one| one.member.company.is_none());
        match best {
            Some((_, sacrifices)) => Verdict::Chosen(sacrifices),
            None if is_simple && !self.trial.neighbours.has_terms() => Verdict::Impossible,
            None => Verdict::Unsure,
        }
    }

    /// Seats the applicants one by one, making room wherever that is cheapest. Gives up once the
    /// price reaches the ceiling.
    fn choose(
        &mut self,
        domain: &[NodeId],
        needed: &[&Applicant],
        ceiling: Option<Price>,
        taken: &mut Vec<Sacrifice>,
    ) -> Option<Price> {
        self.take_until_admitted(taken)?;
        let scope = Some(domain).filter(|domain| domain.len() < self.trial.nodes.by_name().len());
        let (mut queue, mut queued_for) = (BinaryHeap::new(), None);
        let (mut price, mut priced) = (Price::NOTHING, 0);
        for (index, applicant) in needed.iter().enumerate() {
            let followers = needed.len() - index - 1;
            if !self.placer.fit_one(self.trial, applicant, scope) {
                let demand = &applicant.member.demand;
                if queued_for.replace(demand) != Some(demand) {
                    queue.clear();
                    self.enqueue(&mut queue, domain.iter().copied(), applicant, followers);
                }
                let before = taken.len();
                let node = self.make_room(&mut queue, applicant, followers, taken)?;
                let cheaper =
                    taken[before..].iter().flat_map(|one| self.candidates.cheapened_by(one));
                let changed: BTreeSet<_> =
                    cheaper.map(|id| self.trial.occupants[id].node).collect();
                let in_domain = changed.into_iter().filter(|n| scope.is_none_or(|s| s.contains(n)));
                self.enqueue(&mut queue, in_domain.chain([node]), applicant, followers);
            }
            price = taken[priced..].iter().fold(price, |sum, one| sum.and(one.quote.price));
            priced = taken.len();
            if ceiling.is_some_and(|ceiling| price >= ceiling) {
                return None;
            }
        }
        Some(price)
    }

    fn enqueue(
        &mut self,
        queue: &mut Queue,
        nodes: impl Iterator<Item = NodeId>,
        applicant: &Applicant,
        followers: usize,
    ) {
        let demand = &applicant.member.demand;
        queue.extend(nodes.filter_map(|node| {
            let state = &self.trial.nodes[node];
            state.spec.as_ref().filter(|spec| demand.rules.rejection(spec).is_none())?;
            let offer = offer(self.trial, self.candidates, node, demand, followers)?;
            Some(Reverse((offer.price, state.position, node, false)))
        }));
    }

    /// Tries nodes in order of their estimates. One that turns out dearer goes back in the queue.
    fn make_room(
        &mut self,
        queue: &mut Queue,
        applicant: &Applicant,
        followers: usize,
        taken: &mut Vec<Sacrifice>,
    ) -> Option<NodeId> {
        loop {
            let Reverse((estimate, position, node, was_tried)) = queue.pop()?;
            let demand = &applicant.member.demand;
            let Some(offer) = offer(self.trial, self.candidates, node, demand, followers) else {
                continue;
            };
            let next = queue.peek().map(|Reverse((price, ..))| *price);
            if offer.price > estimate && next.is_some_and(|next| next < offer.price) {
                queue.push(Reverse((offer.price, position, node, false)));
                continue;
            }
            let (start, before) = (self.trial.savepoint(), taken.len());
            let others = self.cheapest_first(&[node]);
            let fits = offer.picked.iter().chain(&others).any(|occupant| {
                let Some(sacrifice) = self.candidates.take(*occupant) else { return false };
                lift(self.trial, &sacrifice);
                taken.push(sacrifice);
                self.placer.fit_one(self.trial, applicant, Some(&[node]))
            });
            let price = (taken[before..].iter())
                .fold(Price::NOTHING, |sum, one| sum.and(shared(one.quote, followers)));
            let as_estimated = was_tried || taken.len() - before <= offer.picked.len();
            if fits && (as_estimated || next.is_none_or(|next| price <= next)) {
                return Some(node);
            }
            self.trial.rewind(start);
            self.give_back(&taken.split_off(before));
            queue.extend(fits.then_some(Reverse((price, position, node, true))));
        }
    }

    /// Takes the cheapest candidates that bring the request within its queue's limits.
    fn take_until_admitted(&mut self, taken: &mut Vec<Sacrifice>) -> Option<()> {
        let mut excess = self.candidates.excess();
        if excess == 0.0 {
            return Some(());
        }
        for occupant in self.cheapest_first(self.trial.nodes.by_name().to_vec().as_slice()) {
            let Some(sacrifice) = self.candidates.take(occupant) else { continue };
            let left = self.candidates.excess();
            if left >= excess {
                self.candidates.give_back(&sacrifice);
                continue;
            }
            lift(self.trial, &sacrifice);
            taken.push(sacrifice);
            excess = left;
            if excess == 0.0 {
                return Some(());
            }
        }
        None
    }

    fn cheapest_first(&mut self, nodes: &[NodeId]) -> Vec<OccupantId> {
        let occupants = nodes.iter().flat_map(|node| &self.trial.nodes[*node].occupants);
        let mut quoted: Vec<_> =
            occupants.filter_map(|id| Some((self.candidates.quote(*id)?.price, *id))).collect();
        quoted.sort_unstable();
        quoted.into_iter().map(|(_, id)| id).collect()
    }

    /// Also those elsewhere, who may be in the way through a rule or a limit.
    fn take_everyone(&mut self, first: &[NodeId]) -> Vec<Sacrifice> {
        let all = self.trial.nodes.by_name().to_vec();
        let mut order = self.cheapest_first(first);
        if first.len() < all.len() {
            order.extend(self.cheapest_first(&all));
        }
        order.into_iter().filter_map(|occupant| self.candidates.take(occupant)).collect()
    }

    fn give_back(&mut self, sacrifices: &[Sacrifice]) {
        sacrifices.iter().rev().for_each(|sacrifice| self.candidates.give_back(sacrifice));
    }

    /// Fits the request without these pods, and spares the dearest that it can do without.
    fn confirm(&mut self, mut sacrifices: Vec<Sacrifice>) -> Option<Vacating> {
        let start = self.trial.savepoint();
        for sacrifice in &sacrifices {
            self.candidates.retake(sacrifice);
            lift(self.trial, sacrifice);
        }
        let mut room = self.room();
        if let Some(room) = &mut room {
            let used: BTreeSet<NodeId> = room.iter().map(|(_, occupant)| occupant.node).collect();
            let (mut nearby, mut afar): (Vec<_>, Vec<_>) = sacrifices.drain(..).partition(|one| {
                one.occupants.iter().any(|id| used.contains(&self.trial.occupants[*id].node))
            });
            nearby.sort_by_key(|one| Reverse(one.quote.price));
            afar.sort_by_key(|one| Reverse(one.quote.price));
            self.spare(&afar, room, &mut sacrifices);
            nearby.chunks(1).for_each(|one| self.spare(one, room, &mut sacrifices));
        }
        self.trial.rewind(start);
        self.give_back(&sacrifices);
        Some(Vacating { room: room?, sacrifices })
    }

    /// Puts them all back if the request still fits, and else tries each half.
    fn spare(
        &mut self,
        some: &[Sacrifice],
        room: &mut Vec<(usize, Occupant)>,
        kept: &mut Vec<Sacrifice>,
    ) {
        if some.is_empty() {
            return;
        }
        let start = self.trial.savepoint();
        self.give_back(some);
        some.iter().flat_map(|one| &one.occupants).for_each(|id| self.trial.restore(*id));
        if let Some(still) = self.room() {
            *room = still;
            return;
        }
        self.trial.rewind(start);
        some.iter().for_each(|sacrifice| self.candidates.retake(sacrifice));
        if let [needed] = some {
            return kept.push(needed.clone());
        }
        let (dearer, cheaper) = some.split_at(some.len() / 2);
        self.spare(dearer, room, kept);
        self.spare(cheaper, room, kept);
    }

    fn room(&mut self) -> Option<Vec<(usize, Occupant)>> {
        if self.candidates.excess() > 0.0 {
            return None;
        }
        let start = self.trial.savepoint();
        let Fit::Placed(placements) =
            self.placer.fit(self.trial, self.request, Latitude::default())
        else {
            return None;
        };
        let room = self.candidates.admits(self.trial, &placements).then(|| {
            let placed = placements.iter();
            placed.map(|one| (one.applicant, self.trial.occupants[one.occupant].clone())).collect()
        });
        self.trial.rewind(start);
        room
    }
}

enum Verdict {
    Chosen(Vec<Sacrifice>),
    Impossible,
    /// Seating members one by one failed, but placing them together might not.
    Unsure,
}

/// Nodes by price and name, and whether the price comes from trying.
type Queue = BinaryHeap<Reverse<(Price, usize, NodeId, bool)>>;
