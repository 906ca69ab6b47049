//! Chooses the nodes to let go: empty ones, those whose pods fit elsewhere or on something cheaper,
//! and those that are near their age limit.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::departures::{AFTER_CALLING_OFF, Cargo, Leaving};
use crate::Time;
use crate::engine::{Engine, PodId};
use crate::model::{NodeId, NodeState};
use crate::nodes::GroupState;
use crate::object::{CapacityType, Departure, Name, Warning};

/// Keeping an empty node costs as much as booting its successor once it has idled that long.
const IDLE_DELAY: (Duration, Duration) = (Duration::from_secs(60), Duration::from_secs(600));
const IDLE_THRESHOLD: f64 = 0.9;
/// For a node that is at least half used, since many pods must move, and for a large group's last
/// empty nodes, which cost it next to nothing.
const LONG_DELAY: Duration = Duration::from_secs(2 * 3600);
const NODES_PER_LONG_KEPT: u32 = 100;
/// A silent node may come back.
const UNREADY_DELAY: Duration = Duration::from_secs(1200);
/// Pods are not moved off a node again and again.
const SHORTEST_STAY: Duration = Duration::from_secs(600);
/// A replacement must cost less than this part of what it replaces.
const WORTHWHILE: f64 = 0.85;
const DISRUPTION_PERCENT: u32 = 10;
/// About as many nodes as can be emptied one after another while their replacements boot.
const WAITING_PER_MOVING: usize = 8;
const MOST_TRIES_PER_ROUND: usize = 16;
/// For the pods of an old node to move, once its replacement is ready.
const HANDOVER: Duration = Duration::from_secs(300);

/// An open node that its group could let go.
struct Candidate {
    name: Name,
    node: NodeId,
    group: Name,
    cargo: Cargo,
    /// The part of it that is in use.
    share: f64,
    price: f64,
}

impl Engine {
    pub(super) fn idle_delay(&self, group: &GroupState) -> Duration {
        self.stated_delay(group).unwrap_or(group.startup().clamp(IDLE_DELAY.0, IDLE_DELAY.1))
    }

    fn stated_delay(&self, group: &GroupState) -> Option<Duration> {
        group.terms().idle_delay.or(self.fleet.manner.idle_delay)
    }

    /// How long a node with this share in use stays, in a group with so many `vacant` ones.
    fn patience(&self, group: &GroupState, share: Option<f64>, vacant: u32) -> Duration {
        let is_among_last =
            vacant + u32::from(share.is_some()) <= group.size() / NODES_PER_LONG_KEPT;
        let learned = match share {
            _ if is_among_last => Some(LONG_DELAY),
            Some(share) => (share >= 0.5).then_some(LONG_DELAY),
            None => group.appetite.patience(vacant, group.startup(), self.now),
        };
        self.stated_delay(group).or(learned).unwrap_or(self.idle_delay(group))
    }

    /// Returns how many of each group's nodes are vacant.
    fn note_appetites(&mut self) -> BTreeMap<Name, u32> {
        let mut vacancies = BTreeMap::new();
        for name in self.fleet.groups.keys().cloned().collect::<Vec<_>>() {
            let group = &self.fleet.groups[&name];
            let (staying, vacant) = (self.staying(group), self.vacant(group));
            if let Some(group) = self.fleet.groups.get_mut(&name) {
                group.appetite.note(staying.saturating_sub(vacant), self.now);
            }
            vacancies.insert(name, vacant);
        }
        vacancies
    }

    fn idle_threshold(&self, group: &GroupState) -> f64 {
        group.terms().idle_threshold.or(self.fleet.manner.idle_threshold).unwrap_or(IDLE_THRESHOLD)
    }

    fn departures_of<'a>(
        &'a self,
        group: &'a GroupState,
    ) -> impl Iterator<Item = (&'a Name, &'a Leaving)> {
        self.fleet.departures.iter().filter(move |(node, _)| {
            let asset = self.fleet.roll.assets.get(*node);
            let instance = asset
                .filter(|it| it.group == group.object.name)
                .and_then(|it| it.instance.as_ref());
            instance.is_some_and(|instance| group.state_of(instance).is_some())
        })
    }

    /// Its size once the nodes that are leaving have gone.
    pub(super) fn staying(&self, group: &GroupState) -> u32 {
        group.size().saturating_sub(self.departures_of(group).count() as u32)
    }

    /// Its nodes, ready or on their way, that nothing uses or is waiting for.
    pub(super) fn vacant(&self, group: &GroupState) -> u32 {
        let nodes = &self.cluster.nodes;
        let assets = self
            .fleet
            .roll
            .assets
            .iter()
            .filter(|it| it.1.group == group.object.name && !it.1.is_dud);
        let ready = assets.filter_map(|(name, _)| nodes.find(name)).filter(|id| {
            let is_usable = |spec: &crate::object::Node| {
                spec.is_sound(&self.cluster.devices.inventory) && !spec.cordoned
            };
            !nodes[*id].is_closed()
                && nodes[*id].spec.as_ref().is_some_and(is_usable)
                && nodes[*id].occupants.iter().all(|occupant| self.is_daemon(*occupant))
        });
        (ready.count() + group.berths.iter().filter(|it| !nodes.is_occupied(&it.name)).count())
            as u32
    }

    /// How many of the group's nodes may have their pods moved at once.
    fn disruption_budget(&self, group: &GroupState) -> usize {
        let stated =
            self.fleet.policies.values().filter_map(|policy| policy.disruption_percent).min();
        (group.size() as usize * stated.unwrap_or(DISRUPTION_PERCENT) as usize).div_ceil(100)
    }

    /// A node that only waits for a cheaper replacement to boot disturbs nobody yet. Returns
    /// whether pods may be moved off one more node, and whether one more may wait.
    pub(super) fn disruption_room(&self, group: &GroupState) -> (bool, bool) {
        let occupied = self.departures_of(group).filter(|(name, leaving)| {
            let cargo = self.cluster.nodes.find(name).map(|node| self.cargo(node));
            leaving.deadline.is_none()
                && cargo.is_some_and(|it| it.is_emptying || !it.pods.is_empty())
        });
        let (waiting, moving): (Vec<_>, Vec<_>) =
            occupied.partition(|(_, leaving)| leaving.awaits_turn);
        let budget = self.disruption_budget(group);
        (moving.len() < budget, waiting.len() < budget * WAITING_PER_MOVING)
    }

    pub(super) fn choose_departures(&mut self) {
        let mut candidates = self.candidates();
        if self.fleet.manner.looks_ahead {
            self.retire_old_nodes(&candidates);
        }
        let mut vacancies = self.note_appetites();
        let pause = self.fleet.manner.pause_after_buying;
        if self.fleet.last_order.is_some_and(|last| !self.is_due(last + pause)) {
            return;
        }
        candidates.sort_by(|a, b| a.share.total_cmp(&b.share).then(b.price.total_cmp(&a.price)));
        let (mut empty, used): (Vec<_>, Vec<_>) =
            candidates.iter().partition(|it| it.cargo.pods.is_empty());
        let empty_since = |it: &Candidate| self.fleet.roll.assets[&it.name].empty_since;
        empty.sort_by(|a, b| b.price.total_cmp(&a.price).then(empty_since(a).cmp(&empty_since(b))));
        for candidate in &empty {
            self.release_if_idle(candidate, vacancies.entry(candidate.group.clone()).or_default());
        }
        let vacant: BTreeMap<&Name, f64> = empty.iter().map(|it| (&it.name, it.price)).collect();
        let mut tries = 0;
        for candidate in used {
            tries += usize::from(self.consolidate(candidate, &vacant, vacancies[&candidate.group]));
            if tries == MOST_TRIES_PER_ROUND {
                return self.fleet.look_by(self.now + Duration::from_secs(1));
            }
        }
    }

    /// If not, a round is set for then.
    fn is_due(&mut self, time: Time) -> bool {
        if self.now < time {
            self.fleet.look_by(time);
        }
        self.now >= time
    }

    /// Also keeps each node's clocks.
    fn candidates(&mut self) -> Vec<Candidate> {
        let (mut candidates, now) = (Vec::new(), self.now);
        for (name, asset) in &self.fleet.roll.assets {
            let (group, nodes) = (&self.fleet.groups[&asset.group], &self.cluster.nodes);
            let Some(node) = nodes.find(name).filter(|node| !nodes[*node].is_closed()) else {
                continue;
            };
            if asset.instance.is_some()
                && nodes[node].spec.as_ref().is_some_and(|it| !it.machine.protected)
            {
                let (name, cargo, price) = (name.clone(), self.cargo(node), group.marginal_price());
                let share = self.share_of(&nodes[node], &cargo.pods);
                candidates.push(Candidate {
                    name,
                    node,
                    group: asset.group.clone(),
                    cargo,
                    share,
                    price,
                });
            }
        }
        for Candidate { name, group, cargo, share, .. } in &candidates {
            let is_underused = *share < self.idle_threshold(&self.fleet.groups[group]);
            let Some(asset) = self.fleet.roll.assets.get_mut(name) else { continue };
            let since = |holds: bool, old: Option<Time>| holds.then(|| old.unwrap_or(now));
            asset.empty_since =
                since(cargo.pods.is_empty() && !cargo.is_claimed, asset.empty_since);
            asset.underused_since = since(is_underused && !cargo.is_claimed, asset.underused_since);
            asset.bought_for.take_if(|_| !cargo.pods.is_empty());
        }
        candidates.retain(|candidate| {
            let group = &self.fleet.groups[&candidate.group];
            group.is_operable() && !self.is_frozen(group) && !group.terms().grows_only
        });
        candidates
    }

    /// Of its GPUs if it has any, and else of its CPU or its memory, whichever is more.
    fn share_of(&self, node: &NodeState, pods: &[PodId]) -> f64 {
        let sum = |of: &dyn Fn(PodId) -> f64| pods.iter().map(|pod| of(*pod)).sum::<f64>();
        let (all, request) = (node.allocatable, |pod: PodId| self.pods[pod].member.demand.compute);
        if node.has_gpus() {
            let gpus = (all.gpus as f64).max(node.gpu_room.len() as f64);
            return sum(&|pod| self.tenancy_of(pod).map_or(0.0, |tenancy| tenancy.gpus)) / gpus;
        }
        let cpu = sum(&|pod| request(pod).cpu as f64) / all.cpu.max(1) as f64;
        cpu.max(sum(&|pod| request(pod).memory as f64) / all.memory.max(1) as f64)
    }

    fn release_if_idle(
        &mut self,
        Candidate { name, node, group, cargo, .. }: &Candidate,
        vacant: &mut u32,
    ) {
        let (asset, group) = (&self.fleet.roll.assets[name], &self.fleet.groups[group]);
        let state = &self.cluster.nodes[*node];
        let Some(since) = asset.empty_since.filter(|_| !state.is_closed()) else { return };
        let is_unready = state.spec.as_ref().is_some_and(|spec| spec.unready);
        let delay = match (asset.is_dud, is_unready) {
            (true, _) => Duration::ZERO,
            (_, true) => UNREADY_DELAY,
            _ if cargo.is_emptying => return,
            _ => self.patience(group, None, *vacant),
        };
        let (terms, due) = (group.terms(), (since + delay).max(asset.next_look));
        let is_surplus = || {
            self.staying(group) > terms.min_nodes
                && (terms.spare_nodes == 0 || *vacant > terms.spare_nodes)
        };
        let is_broken = asset.is_dud || is_unready;
        if (is_broken || is_surplus()) && self.is_due(due) {
            *vacant = vacant.saturating_sub(u32::from(!is_broken));
            self.depart(name, Leaving::new(Departure::Unneeded, self.now));
        }
    }

    fn can_be_emptied(&self, Candidate { node, group, cargo, .. }: &Candidate) -> bool {
        // Another node's pods may have been sent here since.
        !self.cluster.nodes[*node].is_closed()
            && cargo.pods.iter().all(|pod| self.may_be_drained(*pod) && self.budgets_allow(*pod))
            && !self.cargo(*node).is_claimed
            && self.disruption_room(&self.fleet.groups[group]) == (true, true)
    }

    /// Returns whether `fit` was asked. `vacant` has the price of each empty node.
    fn consolidate(
        &mut self,
        candidate: &Candidate,
        vacant: &BTreeMap<&Name, f64>,
        vacancies: u32,
    ) -> bool {
        let Candidate { name, node, price, cargo, share, .. } = candidate;
        let (asset, group) = (&self.fleet.roll.assets[name], &self.fleet.groups[&candidate.group]);
        let budget = if self.fleet.manner.looks_ahead { price * WORTHWHILE } else { 0.0 };
        let has_cheaper = self.fleet.groups.values().any(|other| other.marginal_price() < budget);
        let is_unchanged = asset.looked_in == self.fleet.epoch;
        let idled =
            asset.underused_since.map(|it| it + self.patience(group, Some(*share), vacancies));
        let by_use = idled.filter(|it| !is_unchanged || asset.next_look < *it + AFTER_CALLING_OFF);
        if (by_use.is_none() && (is_unchanged || !has_cheaper))
            || self.idle_threshold(group) == 0.0
            || group.capacity() == Some(CapacityType::Reserved)
            || self.cluster.nodes[*node].spec.as_ref().is_none_or(|spec| spec.unready)
            || self.staying(group) <= group.terms().min_nodes
            || !self.can_be_emptied(candidate)
        {
            return false;
        }
        let delay = self.idle_delay(group);
        let arrivals = cargo.pods.iter().filter_map(|pod| Some(self.tenancy_of(*pod)?.since));
        let stayed = arrivals.min().unwrap_or_default() + SHORTEST_STAY.min(delay * 2);
        let by_price = asset.underused_since.map_or(stayed, |since| since + delay);
        let (by_price, next_look) =
            ((has_cheaper && !is_unchanged).then_some(by_price), asset.next_look);
        let is_underused = by_use.is_some_and(|due| self.is_due(due.max(next_look)));
        if !is_underused && !by_price.is_some_and(|due| self.is_due(due.max(next_look))) {
            return false;
        }
        // A well-used node goes only for nodes that cost less, and no node for an empty one like it.
        let mut dear: BTreeSet<Name> = (self.fleet.roll.assets.iter())
            .filter(|(other, asset)| match vacant.get(other) {
                Some(price) => *price >= budget,
                None => !is_underused && self.fleet.groups[&asset.group].marginal_price() >= budget,
            })
            .map(|(other, _)| other.clone())
            .collect();
        let groups = self.fleet.groups.values().filter(|other| other.marginal_price() >= budget);
        dear.extend(groups.flat_map(|other| &other.berths).map(|berth| berth.name.clone()));
        let allows = |other: &NodeState| other.name != *name && !dear.contains(&other.name);
        let homes = self.rehome(&cargo.pods, None, budget, Some(&allows));
        if let Some(asset) = self.fleet.roll.assets.get_mut(name) {
            (asset.next_look, asset.looked_in) = (self.now + AFTER_CALLING_OFF, self.fleet.epoch);
        }
        if let Some(homes) = homes {
            let needs_nodes =
                homes.iter().any(|(_, home)| self.cluster.nodes[home.node].is_future());
            let why = if needs_nodes { Departure::Replaced } else { Departure::Unneeded };
            self.depart(
                name,
                Leaving { budget: 0.0, awaits_turn: needs_nodes, ..Leaving::new(why, self.now) },
            );
        }
        true
    }

    /// Works back from the last end, so that each node's turn comes in time within the budget.
    /// What cannot move stays until shortly before the end, and is warned then.
    fn retire_old_nodes(&mut self, candidates: &[Candidate]) {
        let mut by_group: BTreeMap<&Name, Vec<(Time, &Candidate)>> = BTreeMap::new();
        for candidate in candidates {
            let Some(spec) = &self.cluster.nodes[candidate.node].spec else { continue };
            let is_at_risk = spec.machine.warning == Some(Warning::Risk);
            let ends = spec.outlook.ends.map(|ends| (ends, candidate));
            by_group.entry(&candidate.group).or_default().extend(ends);
            if is_at_risk {
                self.replace_early(candidate, self.now);
            }
        }
        for (group, mut mortal) in by_group {
            let group = &self.fleet.groups[group];
            let turn = (group.startup() + HANDOVER).as_millis() as i64;
            let mut lanes = vec![i64::MAX; self.disruption_budget(group).max(1)];
            let life = group.terms().lifetime.or(CapacityType::Preemptible.lifetime());
            let longest_lead = life.unwrap_or_default().as_millis() as i64 / 2;
            mortal.sort_by_key(|(ends, _)| std::cmp::Reverse(*ends));
            for (index, (ends, candidate)) in mortal.into_iter().enumerate() {
                let last_call = ends.0 - turn.min(longest_lead / 2);
                let lane = index % lanes.len();
                lanes[lane] = (lanes[lane].min(last_call) - turn).max(ends.0 - longest_lead);
                if self.is_due(Time(last_call)) {
                    let leaving = Leaving {
                        deadline: Some(ends),
                        ..Leaving::new(Departure::Expiring, self.now)
                    };
                    self.depart(&candidate.name, leaving);
                    self.fleet.look_by(self.now);
                } else {
                    self.replace_early(candidate, Time(lanes[lane]));
                }
            }
        }
    }

    fn replace_early(&mut self, candidate: &Candidate, due: Time) {
        let due = due.max(self.fleet.roll.assets[&candidate.name].next_look);
        if !self.is_due(due) || !self.can_be_emptied(candidate) {
            return;
        }
        let is_sound = |node: &NodeState| {
            let spec = node.spec.as_ref();
            node.name != candidate.name && spec.is_some_and(|it| it.machine.warning.is_none())
        };
        match self.rehome(&candidate.cargo.pods, None, f64::MAX, Some(&is_sound)) {
            Some(_) => self.depart(&candidate.name, Leaving::new(Departure::Expiring, self.now)),
            None => self.call_off(&candidate.name, AFTER_CALLING_OFF),
        }
    }
}
