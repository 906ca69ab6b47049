//! Finds future room for work that waits. A *promise* is a hold on nodes that are on their way, on
//! room that is about to be free, and on whatever else the work needs beside them.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::market::Want;
use crate::engine::holds::{Hold, Holder, Promise, Purpose};
use crate::engine::remedies::Remedy;
use crate::engine::review::Bid;
use crate::engine::tenancy::Ends;
use crate::engine::timers::Timer;
use crate::engine::victims::Means;
use crate::engine::{Engine, Unit};
use crate::model::{Member, NodeId, NodeState, Occupant, OccupantId, Presence, Stance};
use crate::object::Name;
use crate::placement::{Applicant, Placement, Request};
use crate::preemption::Price;
use crate::queues::QueueId;
use crate::{Preparation, Wait};

/// A promise is made anew this long after it should have been kept.
const LEEWAY: Duration = Duration::from_secs(120);

impl Engine {
    pub(crate) fn break_promises_on(&mut self, node: &str) {
        if self.cluster.nodes.is_occupied(node) {
            self.fleet.broken_ground.insert(node.into());
        }
    }

    /// In one pass, however many nodes have come or gone.
    pub(super) fn find_broken_promises(&mut self) {
        let (ground, cluster) = (std::mem::take(&mut self.fleet.broken_ground), &self.cluster);
        if !ground.is_empty() {
            let is_there =
                |id: &_| ground.contains(&cluster.nodes[cluster.occupants[*id].node].name);
            let broken = self
                .holds
                .promised()
                .filter(|it| self.holds.occupants_of(*it).iter().any(is_there));
            self.fleet.broken_promises.extend(broken);
        }
    }

    /// Work of a higher priority may have taken room that was promised.
    pub(crate) fn break_promises_under(&mut self, placements: &[Placement]) {
        for one in placements {
            let node = self.cluster.occupants[one.occupant].node;
            self.break_promises_on(&self.cluster.nodes[node].name.clone());
        }
    }

    pub(super) fn renew_promises(&mut self) {
        self.find_broken_promises();
        let broken = std::mem::take(&mut self.fleet.broken_promises);
        for unit in self.holds.promised().filter(|it| !broken.contains(it)).collect::<Vec<_>>() {
            self.haunt(unit);
        }
        if !broken.is_empty() {
            self.counting_on_endings(|engine| {
                for unit in broken {
                    if !engine.provide_for(unit, 0) && engine.holds.promise_of(unit).is_some() {
                        engine.drop_hold(Holder::Unit(unit));
                        engine.touched.insert(unit);
                    }
                }
            });
        }
    }

    /// A hold is nobody's neighbour, but the next purchase must keep clear of the pods promised.
    fn haunt(&mut self, unit: Unit) {
        for held in self.room_of(&Holder::Unit(unit)) {
            if held.member.company.is_some() {
                let demand =
                    self.cluster.catalog.demand_like(&held.member.demand, Vec::new(), None);
                let member = Member { demand, claims: None, ..held.member.stand_in() };
                self.add_ghost(Occupant::new(held.node, member, Presence::Live));
            }
        }
    }

    /// Runs `decide` without the pods that will be gone before any new node could be ready.
    pub(super) fn counting_on_endings(&mut self, decide: impl FnOnce(&mut Self)) {
        let (fleet, now) = (&self.fleet, self.now);
        let horizon = fleet.groups.values().map(|group| group.startup()).min().unwrap_or_default();
        let ending = self.tenancies.iter().filter(|tenancy| match tenancy.ends {
            _ if !fleet.manner.looks_ahead => false,
            _ if tenancy.entry.is_none() => {
                !tenancy.stuck && !fleet.lingering.contains(&tenancy.pod)
            }
            Ends::By(end) => now < end + LEEWAY / 2 && end <= now + horizon,
            _ => false,
        });
        self.without_pods(ending.map(|tenancy| tenancy.pod).collect(), decide);
    }

    /// Returns whether the unit now has a promise.
    pub(super) fn provide_for(&mut self, unit: Unit, followers: usize) -> bool {
        let is_foreign = matches!(unit, Unit::Pod(id) if self.is_foreigner(id));
        let bid = match unit {
            _ if self.operations.contains_key(&unit) => None,
            Unit::Pod(id) if is_foreign => self.foreign_bid(id),
            _ => self.review(unit),
        };
        let is_renewal = self.holds.promise_of(unit).is_some();
        let Some(mut bid) = bid.filter(|bid| is_renewal || self.could_supply(&bid.request)) else {
            return false;
        };
        self.show_future();
        self.favour_held_nodes(unit, &mut bid.request);
        let holders = self.own_holders(unit, &bid);
        let room =
            self.lifting(&holders, |engine, lifted| engine.procure_for(&bid, lifted, followers));
        let Some(room) = room else { return false };
        let room: Vec<Occupant> = room.into_iter().map(|(_, occupant)| occupant).collect();
        let needs_nodes = room.iter().any(|seat| self.cluster.nodes[seat.node].is_future());
        let awaits = if needs_nodes { Preparation::Nodes } else { Preparation::Room };
        let promise = Promise { awaits, applicants: bid.request.applicants.len() };
        let mut hold =
            Hold::new(Purpose::Promise(promise), bid.ticket.queue, bid.ticket.priority.0);
        hold.is_free = is_foreign;
        self.set_hold(Holder::Unit(unit), hold, room);
        self.haunt(unit);
        let startup =
            self.fleet.groups.values().map(|it| it.startup()).max().filter(|_| needs_nodes);
        let expiry = self.now + startup.unwrap_or_default() + LEEWAY;
        self.timers.set(Timer::HoldEnds(Holder::Unit(unit)), expiry);
        if !is_foreign {
            self.announce_wait(unit, &bid, &Arc::new(Wait::Preparing(awaits)));
            self.backlog.remove(unit);
            self.touched.insert(unit);
        }
        true
    }

    /// For all of its members if that can be, and else for fewer, down to its minimum.
    fn procure_for(
        &mut self,
        bid: &Bid,
        lifted: &[OccupantId],
        followers: usize,
    ) -> Option<Vec<(usize, Occupant)>> {
        let keeps_apart = |one: &Applicant| {
            let terms = one.member.company.iter().flat_map(|company| &company.terms);
            terms.clone().any(|term| term.stance == Stance::Forbid)
        };
        let is_lone = matches!(&bid.request.applicants[..], [one] if !keeps_apart(one));
        let is_elastic = |node: &NodeState| node.is_elastic();
        let want = Want {
            lifted,
            account: (bid.ticket.queue != QueueId::ROOT)
                .then_some((bid.ticket.queue, bid.shielded)),
            followers: if is_lone { followers } else { 0 },
            allows: self.needs_own_nodes(bid).then_some(&is_elastic),
            gang: bid.gang.map(|_| &bid.ticket.key),
            ..Want::new(&bid.request)
        };
        let (least, mut request) = (bid.request.minimum().len(), bid.request.clone());
        let mut extras = request.applicants.len().saturating_sub(least);
        while extras > 0 {
            request.at_least = least + extras;
            if let Some(room) = self.procure(&Want { request: &request, ..want }) {
                return Some(room);
            }
            extras /= 2;
        }
        self.procure(&want)
    }

    /// Keeps a promise where it was, so that it does not crowd out the others.
    pub(crate) fn favour_held_nodes(&self, unit: Unit, request: &mut Request) {
        let mut held: FxHashMap<i64, Vec<NodeId>> = FxHashMap::default();
        for seat in self.room_of(&Holder::Unit(unit)).iter().rev() {
            let arrived = self.fleet.arrived.get(&self.cluster.nodes[seat.node].name);
            let node = arrived.and_then(|name| self.cluster.nodes.find(name)).unwrap_or(seat.node);
            held.entry(seat.member.demand.compute.gpus).or_default().push(node);
        }
        for one in &mut request.applicants {
            let node = held.get_mut(&one.member.demand.compute.gpus).and_then(Vec::pop);
            one.favourite =
                node.filter(|node| self.cluster.nodes[*node].spec.is_some()).or(one.favourite);
        }
    }

    /// The promise should have been kept by now.
    pub(crate) fn outlive_promise(&mut self, unit: Unit, promise: Promise) {
        let room = self.room_of(&Holder::Unit(unit));
        let occupants = room.iter().flat_map(|seat| &self.cluster.nodes[seat.node].occupants);
        let leaving =
            occupants.filter_map(|id| self.tenancies.get(*id)).filter(|it| it.entry.is_none());
        let known = self.fleet.lingering.len();
        self.fleet.lingering.extend(leaving.map(|tenancy| tenancy.pod));
        // Its scheduler knows of a constraint that we do not.
        if let Unit::Pod(id) = unit
            && self.is_foreigner(id)
            && promise.awaits == Preparation::Room
            && self.fleet.lingering.len() == known
        {
            let demand = self.pods[id].member.demand.id();
            if !self.fleet.market.is_snubbed(demand, &Name::default(), self.now) {
                self.fleet.market.snub(demand, Name::default(), self.now);
            }
        }
        self.fleet.break_promise(unit);
    }

    /// Victims would need new nodes in their turn, so what buying adds is only the time for which
    /// the nodes are paid and not used.
    pub(crate) fn is_cheaper_to_buy(
        &mut self,
        bid: &Bid,
        lifted: &[OccupantId],
        remedy: &Remedy,
    ) -> bool {
        if !matches!(remedy.means, Means::Displace { lower_priority: true, .. })
            || !self.could_supply(&bid.request)
        {
            return false;
        }
        let account = Some((bid.ticket.queue, bid.shielded));
        let basket = self.quote(&Want { lifted, account, ..Want::new(&bid.request) });
        self.hide_future();
        let Some(basket) = basket else { return false };
        let (mut overhead, mut gpus) = (0.0, 0.0);
        for group in basket.nodes.iter().map(|(group, _)| &self.fleet.groups[group]) {
            let unused = group.startup() + self.idle_delay(group);
            overhead += group.marginal_price() * unused.as_secs_f64();
            gpus += group.blueprint.as_ref().map_or(0.0, |blueprint| blueprint.size());
        }
        let stated = self.fleet.policies.values().find_map(|policy| policy.lost_gpu_hour_price);
        let lost: f64 = remedy
            .vacating
            .sacrifices
            .iter()
            .map(|it| it.quote.price.loss as f64 / Price::GPU_SECOND)
            .sum();
        // A machine that is on its way and unclaimed costs nothing more.
        basket.nodes.is_empty() || overhead < lost * stated.unwrap_or(basket.price / gpus)
    }
}
