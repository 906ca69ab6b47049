//! Chooses the nodes to let go: empty ones, and those whose pods fit elsewhere or on something cheaper.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::departures::{AFTER_CALLING_OFF, Cargo, Leaving};
use crate::Time;
use crate::engine::{Engine, PodId};
use crate::model::{NodeId, NodeState};
use crate::nodes::GroupState;
use crate::object::{CapacityType, Departure, Name};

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
const MOST_TRIES_PER_ROUND: usize = 16;

/// An open node that its group could let go.
pub struct Candidate {
    pub name: Name,
    pub node: NodeId,
    pub group: Name,
    pub cargo: Cargo,
    /// The part of it that is in use.
    share: f64,
    price: f64,
}

/// Where a candidate's pods might go.
struct Alternatives<'a> {
    empty: Vec<&'a Candidate>,
    vacancies: BTreeMap<Name, u32>,
    /// Of any group.
    least_price: f64,
    /// By position, for the nodes of groups: the price, and whether it is empty.
    rents: OnceCell<Vec<Option<(f64, bool)>>>,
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
            None => group.status.appetite.patience(vacant, group.startup(), self.now),
        };
        self.stated_delay(group).or(learned).unwrap_or(self.idle_delay(group))
    }

    fn note_appetites(&mut self, vacancies: &BTreeMap<Name, u32>) {
        for (name, group) in &mut self.fleet.groups {
            let in_use = self.fleet.turnover.staying(group).saturating_sub(vacancies[name]);
            let before = group.in_use.replace(in_use).unwrap_or(in_use);
            group.status.appetite.note(in_use.saturating_sub(before), self.now);
        }
    }

    fn idle_threshold(&self, group: &GroupState) -> f64 {
        group.terms().idle_threshold.or(self.fleet.manner.idle_threshold).unwrap_or(IDLE_THRESHOLD)
    }

    pub(super) fn choose_departures(&mut self) {
        let mut candidates = self.candidates();
        if self.fleet.manner.looks_ahead {
            self.retire_old_nodes(&candidates);
        }
        let mut vacancies = self.vacancies();
        self.note_appetites(&vacancies);
        let pause = self.fleet.manner.pause_after_buying;
        if self.fleet.last_order.is_some_and(|last| !self.is_due(last + pause)) {
            return;
        }
        candidates.sort_by(|a, b| a.share.total_cmp(&b.share).then(b.price.total_cmp(&a.price)));
        let (mut empty, used): (Vec<_>, Vec<_>) =
            candidates.iter().partition(|it| it.cargo.pods.is_empty());
        empty.sort_by_cached_key(|it| self.fleet.roll.assets[&it.name].empty_since);
        empty.sort_by(|a, b| b.price.total_cmp(&a.price));
        for candidate in &empty {
            self.release_if_idle(candidate, vacancies.entry(candidate.group.clone()).or_default());
        }
        let least_price =
            self.fleet.groups.values().map(GroupState::marginal_price).fold(f64::MAX, f64::min);
        let alternatives = Alternatives { empty, vacancies, least_price, rents: OnceCell::new() };
        let mut tries = 0;
        for candidate in used {
            tries += usize::from(self.consolidate(candidate, &alternatives));
            if tries == MOST_TRIES_PER_ROUND {
                return self.fleet.look_by(self.now + Duration::from_secs(1));
            }
        }
    }

    /// Also keeps each node's clocks.
    fn candidates(&mut self) -> Vec<Candidate> {
        let (mut candidates, now) = (Vec::new(), self.now);
        let mut assets = std::mem::take(&mut self.fleet.roll.assets);
        for (name, asset) in assets.iter_mut().filter(|(_, asset)| asset.instance.is_some()) {
            let (group, state) =
                (&self.fleet.groups[&asset.group], &self.cluster.nodes[asset.node]);
            if state.is_closed() || state.spec.as_ref().is_none_or(|it| it.machine.protected) {
                continue;
            }
            let cargo = self.cargo(asset.node);
            let share = self.share_of(state, &cargo.pods);
            let since = |holds: bool, old: Option<Time>| {
                (holds && !cargo.is_claimed).then(|| old.unwrap_or(now))
            };
            asset.empty_since = since(cargo.pods.is_empty(), asset.empty_since);
            asset.underused_since =
                since(share < self.idle_threshold(group), asset.underused_since);
            if !cargo.pods.is_empty() {
                self.fleet.roll.unused.remove(name);
            }
            if group.is_operable() && !self.is_frozen(group) && !group.terms().grows_only {
                let (name, node, price) = (name.clone(), asset.node, group.marginal_price());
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
        self.fleet.roll.assets = assets;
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
            self.fleet.turnover.staying(group) > terms.min_nodes
                && (terms.spare_nodes == 0 || *vacant > terms.spare_nodes)
        };
        let is_broken = asset.is_dud || is_unready;
        if (is_broken || is_surplus()) && self.is_due(due) {
            *vacant = vacant.saturating_sub(u32::from(!is_broken));
            self.depart(name, Leaving::new(Departure::Unneeded, self.now));
        }
    }

    pub(super) fn can_be_emptied(&self, Candidate { node, group, cargo, .. }: &Candidate) -> bool {
        self.disruption_room(&self.fleet.groups[group]) == (true, true)
            && !self.cluster.nodes[*node].is_closed()
            && cargo.pods.iter().all(|pod| self.may_be_drained(*pod) && self.budgets_allow(*pod))
            // Another node's pods may have been sent here since.
            && !self.cargo(*node).is_claimed
    }

    /// Returns whether `fit` was asked.
    fn consolidate(&mut self, candidate: &Candidate, others: &Alternatives) -> bool {
        let Candidate { name, node, price, cargo, share, .. } = candidate;
        let (asset, group) = (&self.fleet.roll.assets[name], &self.fleet.groups[&candidate.group]);
        let budget = if self.fleet.manner.looks_ahead { price * WORTHWHILE } else { 0.0 };
        let has_cheaper = others.least_price < budget;
        let vacancies = others.vacancies[&candidate.group];
        let is_unchanged = asset.looked_in == self.fleet.epoch;
        let idled =
            asset.underused_since.map(|it| it + self.patience(group, Some(*share), vacancies));
        let by_use = idled.filter(|it| !is_unchanged || asset.next_look < *it + AFTER_CALLING_OFF);
        if (by_use.is_none() && (is_unchanged || !has_cheaper))
            || self.idle_threshold(group) == 0.0
            || group.capacity() == Some(CapacityType::Reserved)
            || self.cluster.nodes[*node].spec.as_ref().is_none_or(|spec| spec.unready)
            || self.fleet.turnover.staying(group) <= group.terms().min_nodes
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
        let rents = others.rents.get_or_init(|| self.rents(&others.empty));
        let dear = self.fleet.groups.values().filter(|other| other.marginal_price() >= budget);
        let dear: FxHashSet<Name> =
            dear.flat_map(|other| &other.berths).map(|it| it.name.clone()).collect();
        let own = self.cluster.nodes[*node].position;
        // A well-used node goes only for nodes that cost less, and no node for an empty one like it.
        let allows = |other: &NodeState| match rents.get(other.position) {
            Some(Some((price, is_empty))) => {
                other.position != own && (*price < budget || (is_underused && !is_empty))
            }
            _ => !dear.contains(&other.name),
        };
        let homes = self.rehome(&cargo.pods, None, budget, Some(&allows));
        if let Some(asset) = self.fleet.roll.assets.get_mut(name) {
            (asset.next_look, asset.looked_in) = (self.now + AFTER_CALLING_OFF, self.fleet.epoch);
        }
        if let Some(homes) = homes {
            let needs_nodes =
                homes.iter().any(|(_, home)| self.cluster.nodes[home.node].is_future());
            let why = if needs_nodes { Departure::Replaced } else { Departure::Unneeded };
            let leaving = Leaving::new(why, self.now);
            self.depart(
                name,
                Leaving { budget: 0.0, awaits_turn: needs_nodes, had_pods: true, ..leaving },
            );
        }
        true
    }

    fn rents(&mut self, empty: &[&Candidate]) -> Vec<Option<(f64, bool)>> {
        let nodes = &mut self.cluster.nodes;
        nodes.settle();
        let empty: FxHashSet<NodeId> = empty.iter().map(|candidate| candidate.node).collect();
        let mut rents = vec![None; nodes.existing];
        for asset in self.fleet.roll.assets.values() {
            let price = self.fleet.groups[&asset.group].marginal_price();
            rents[nodes[asset.node].position] = Some((price, empty.contains(&asset.node)));
        }
        rents
    }
}
