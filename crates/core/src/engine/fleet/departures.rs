//! Empties a node: close and taint it, look again, find or buy room for its pods, evict them once
//! that room exists, and only then let its machine go.

use std::time::Duration;

use super::market::Want;
use crate::engine::pods::Seat;
use crate::engine::{Engine, PodId, Unit};
use crate::model::{Member, NodeId, NodeState, Occupant, OccupantId};
use crate::nodes::GroupState;
use crate::object::{Departure, Key, Name};
use crate::placement::{Applicant, Confinement, Request};
use crate::{Eviction, Time};

/// After the taint is seen, for bindings that another scheduler had already sent.
const SETTLING: Duration = Duration::from_secs(3);
const TAINT_LIMIT: Duration = Duration::from_secs(120);
/// Beyond the time that a replacement may take to boot.
const DRAIN_LIMIT: Duration = Duration::from_secs(900);
/// A node that no group lists keeps our taint this long, since its machine may be going.
const ORPHANHOOD: Duration = Duration::from_secs(300);
pub const AFTER_CALLING_OFF: Duration = Duration::from_secs(120);
/// As Cluster Autoscaler: a system pod without a budget pins its node while it is this young.
const SYSTEM_POD_RESPITE: Duration = Duration::from_secs(3600);

pub struct Leaving {
    pub why: Departure,
    pub since: Time,
    /// When its machine ends whatever we do. Such a departure is never called off.
    pub deadline: Option<Time>,
    pub tainted_since: Option<Time>,
    /// What may still be spent per hour on room for its pods.
    pub budget: f64,
    /// It does not count against its group's disruption budget yet.
    pub awaits_turn: bool,
    /// It was chosen while in use.
    pub had_pods: bool,
    /// Its machine may go.
    pub is_released: bool,
}

impl Leaving {
    pub fn new(why: Departure, since: Time) -> Self {
        let budget = if why == Departure::Unneeded { 0.0 } else { f64::MAX };
        Self {
            why,
            since,
            deadline: None,
            tainted_since: None,
            budget,
            awaits_turn: false,
            had_pods: false,
            is_released: false,
        }
    }
}

/// What is on a node beside its own daemons.
#[derive(Default)]
pub struct Cargo {
    pub pods: Vec<PodId>,
    /// Some pod is still stopping.
    pub is_emptying: bool,
    /// A hold, or a pod that is expected.
    pub is_claimed: bool,
}

impl Engine {
    pub(super) fn is_daemon(&self, id: OccupantId) -> bool {
        self.tenancies.get(id).is_some_and(|it| self.pods[it.pod].standing.part_of_node)
    }

    pub(super) fn cargo(&self, node: NodeId) -> Cargo {
        let mut cargo = Cargo::default();
        for id in self.cluster.nodes[node].occupants.iter().filter(|id| !self.is_daemon(**id)) {
            match self.tenancies.get(*id) {
                None => cargo.is_claimed = true,
                Some(tenancy) if tenancy.entry.is_none() => cargo.is_emptying = true,
                Some(tenancy) => cargo.pods.push(tenancy.pod),
            }
        }
        cargo.pods.sort();
        cargo
    }

    /// Whether evicting it to save money loses no work, or only what its owner has offered.
    pub(super) fn may_be_drained(&self, id: PodId) -> bool {
        let pod = &self.pods[id];
        let (standing, mooring) = (&pod.standing, &pod.mooring);
        let has_opted_in = mooring.safe_to_evict || standing.movable;
        let is_young_system_pod = &*pod.reference.key.namespace == "kube-system"
            && self.now < pod.created + SYSTEM_POD_RESPITE
            && self.budgets.covering(&pod.member.identity).next().is_none();
        let mut claims = pod.member.mounts.iter().flat_map(|mounts| mounts.claims());
        let is_replaceable = standing.service
            && !mooring.local_data
            && !claims.any(|(claim, _)| self.cluster.storage.is_local(&claim))
            && !self.standing(id).not_preemptible
            && !is_young_system_pod;
        matches!(pod.seat, Seat::Bound(_))
            && !pod.protected
            && pod.problem.is_none()
            && self.unit_of(id) == Unit::Pod(id)
            && (has_opted_in || is_replaceable)
    }

    pub(super) fn budgets_allow(&self, id: PodId) -> bool {
        self.budgets.covering(&self.pods[id].member.identity).all(|budget| budget.allowed > 0)
            && !self.evictions.is_spared(id, self.now)
    }

    /// The pod that its controller would make in its place.
    pub(crate) fn successor_of(&mut self, id: PodId) -> Member {
        let mounts = self.pods[id].member.mounts.clone().filter(|it| it.owner.is_none());
        Member { mounts, ..self.device_stand_in(id) }
    }

    /// Finds room for the successors of all of these pods, and keeps it for the rest of the round.
    pub(super) fn rehome(
        &mut self,
        pods: &[PodId],
        confinement: Option<Confinement>,
        budget: f64,
        allows: Option<&dyn Fn(&NodeState) -> bool>,
    ) -> Option<Vec<(PodId, Occupant)>> {
        let applicants = pods.iter().map(|pod| {
            let (member, tenure) = (self.successor_of(*pod), self.tenure_of(*pod, None));
            Applicant::from(self.with_tenure(member, tenure))
        });
        let request = Request::flat(applicants.collect(), pods.len(), confinement);
        let lifted: Vec<_> =
            pods.iter().filter_map(|pod| self.pods[*pod].seat.occupant()).collect();
        let gang = match pods.first().map(|pod| self.unit_of(*pod)) {
            Some(Unit::Gang(gang)) => Some(self.gangs[gang].key.clone()),
            Some(Unit::Pod(_)) => None,
            None => return Some(Vec::new()),
        };
        let want =
            Want { lifted: &lifted, budget, allows, gang: gang.as_ref(), ..Want::new(&request) };
        let homes = self.procure(&want)?;
        homes.iter().for_each(|(_, home)| self.add_ghost(home.clone()));
        Some(homes.into_iter().map(|(applicant, home)| (pods[applicant], home)).collect())
    }

    /// Evicts each pod whose new home exists, as far as budgets allow.
    pub(super) fn move_out(&mut self, node: &Name, homes: Vec<(PodId, Occupant)>, cause: Eviction) {
        for (pod, home) in homes {
            if self.cluster.nodes[home.node].is_future() || !self.may_be_drained(pod) {
                continue;
            }
            if !self.budgets_allow(pod) || !self.may_disrupt(1) {
                self.fleet.look_by(self.now + super::SCAN_INTERVAL);
                continue;
            }
            if self.pods[pod].ours {
                self.hold_for_heir(pod, home);
            }
            self.doom(pod, Key::global(node.clone()), cause);
        }
    }

    pub(super) fn depart(&mut self, node: &Name, leaving: Leaving) {
        self.fleet.departures.insert(node.clone(), leaving);
        self.muster_node(node);
        self.recount_departure(node);
        self.fleet.look_by(self.now + TAINT_LIMIT);
    }

    pub(super) fn call_off(&mut self, node: &Name, pause: Duration) {
        self.fleet.departures.remove(node);
        if let Some(asset) = self.fleet.roll.assets.get_mut(node) {
            (asset.next_look, asset.looked_in) = (self.now + pause, 0);
            (asset.empty_since, asset.underused_since) = (None, None);
        }
        self.muster_node(node);
        self.recount_departure(node);
        self.fleet.look_by(self.now + pause);
    }

    pub(super) fn attend_voluntary_departures(&mut self) {
        let voluntary = self.fleet.departures.iter().filter(|(_, it)| it.deadline.is_none());
        for name in voluntary.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            if !self.is_past_recall(&name) && self.advance_departure(&name).is_none() {
                self.call_off(&name, AFTER_CALLING_OFF);
            }
        }
    }

    /// Its machine is going, or may be.
    pub(super) fn is_past_recall(&mut self, name: &Name) -> bool {
        let (fleet, now) = (&self.fleet, self.now);
        let asset = fleet.roll.assets.get(name).filter(|asset| asset.instance.is_some());
        let is_going = asset.map(|_| self.is_being_deleted(name));
        let nodes = &self.cluster.nodes;
        let is_unready =
            nodes.find(name).and_then(|id| nodes[id].spec.as_ref()).is_none_or(|it| it.unready);
        let Some(leaving) = self.fleet.departures.get_mut(name) else { return true };
        if is_going == Some(true) {
            leaving.since = now;
        }
        let until = leaving.since + ORPHANHOOD;
        if is_going.is_none() && now < until {
            self.fleet.look_by(until);
        }
        is_going.unwrap_or(is_unready || now < until)
    }

    /// Whether there is work that lacks room, while the group cannot grow.
    fn could_not_replace_in_need(&self, group: &GroupState) -> bool {
        let fleet = &self.fleet;
        self.headroom(group, &self.allowance()).is_err()
            && (fleet.wishes.lacks_room
                || !fleet.foreigners.is_empty()
                || self.backlog.has_shoppers())
    }

    /// `None` calls it off.
    fn advance_departure(&mut self, name: &Name) -> Option<()> {
        let (node, now) = (self.cluster.nodes.find(name)?, self.now);
        let asset = self.fleet.roll.assets.get(name).filter(|asset| asset.instance.is_some())?;
        let (group, leaving) = (&self.fleet.groups[&asset.group], &self.fleet.departures[name]);
        let (spec, cargo) = (self.cluster.nodes[node].spec.as_ref()?, self.cargo(node));
        let limit = match leaving.tainted_since {
            Some(_) => leaving.since + group.boot_limit() + DRAIN_LIMIT,
            None => leaving.since + TAINT_LIMIT,
        };
        let may_go_on = now < limit
            && !self.is_frozen(group)
            && !spec.machine.protected
            && cargo.pods.iter().all(|pod| self.may_be_drained(*pod));
        let (settled, budget) = (leaving.tainted_since.map(|it| it + SETTLING), leaving.budget);
        // The pods of a dead node never finish stopping.
        let is_empty = cargo.pods.is_empty() && (!cargo.is_emptying || spec.unready);
        let has_turn = !leaving.awaits_turn || self.disruption_room(group).0;
        // As an empty node it gets the idle delay, in which waiting work can take it.
        let is_wanted_back = is_empty && leaving.had_pods && self.could_not_replace_in_need(group);
        (may_go_on && !is_wanted_back).then_some(())?;
        let homes = self.rehome(&cargo.pods, None, budget, None)?;
        let is_settled = settled.is_some_and(|settled| now >= settled);
        self.fleet.look_by(settled.filter(|_| !is_settled).unwrap_or(limit));
        // Half a move saves nothing.
        if is_settled
            && has_turn
            && homes.iter().all(|(_, home)| !self.cluster.nodes[home.node].is_future())
        {
            self.fleet.departures.get_mut(name)?.awaits_turn = false;
            self.recount_departure(name);
            self.move_out(name, homes, Eviction::Consolidation);
        }
        self.fleet.departures.get_mut(name)?.is_released = is_settled && is_empty;
        Some(())
    }
}
