//! Solves a gang's nodes and devices together. The search gives each member its devices as it
//! places it, which nearly always works. If that fails, it runs again with the two early choices
//! that could be at fault left open: where a shared claim lands, and who gets which device.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::kinds::{Kind, Plan};
use super::ranking::{Rankings, Scope};
use super::search::Search;
use super::{Effort, Fit, Placement, Request};
use crate::model::{Cluster, NodeId, Occupant, Trial};
use crate::object::{Name, NodeSelector};
use crate::{Amounts, Constraint};

/// Allocator steps for hard nodes at the lowest effort: some milliseconds.
pub const SPARE_STEPS: u64 = 100_000;

pub struct Joint<'a, 'c> {
    pub rankings: &'a mut Rankings,
    pub trial: &'a mut Trial<'c>,
    pub request: &'a Request,
    pub plan: &'a Plan<'a>,
    pub effort: Effort,
}

impl Joint<'_, '_> {
    pub fn run(mut self) -> Fit {
        let first = self.search();
        let uses_devices = self.plan.kinds.iter().any(|kind| kind.demand.needs.is_some());
        if matches!(first, Fit::Placed(_)) || !uses_devices || self.request.applicants.len() < 2 {
            return first;
        }
        let (Fit::NoRoom(obstacle) | Fit::Undecided(obstacle)) = first else { return first };
        let mut undecided = false;
        for anchor in self.anchors() {
            self.plan.tactic.anchor.replace(anchor);
            match self.search_deferring() {
                Some(Fit::Placed(placements)) => return Fit::Placed(placements),
                Some(Fit::NoRoom(_)) => {}
                _ => undecided = true,
            }
        }
        if undecided { Fit::Undecided(obstacle) } else { Fit::NoRoom(obstacle) }
    }

    fn steps(&self) -> u64 {
        SPARE_STEPS * 10u64.pow(self.effort as u32)
    }

    fn search(&mut self) -> Fit {
        let tactic = &self.plan.tactic;
        tactic.spare_steps.set(self.steps());
        let fit = Search::new(self.rankings, self.trial, self.request, self.plan).run(self.effort);
        match (fit, tactic.gave_up.take()) {
            (Fit::NoRoom(obstacle), true) => Fit::Undecided(obstacle),
            (fit, _) => fit,
        }
    }

    /// `None` if nodes were found, but devices that several of them reach did not go round.
    fn search_deferring(&mut self) -> Option<Fit> {
        let (start, tactic) = (self.trial.savepoint(), &self.plan.tactic);
        tactic.defers.set(true);
        let fit = self.search();
        tactic.defers.set(false);
        let Fit::Placed(sketch) = fit else { return Some(fit) };
        let seats = sketch.iter().map(|Placement { applicant, occupant }| {
            let Occupant { node, presence, volumes, .. } = &self.trial.occupants[*occupant];
            let member = self.request.applicants[*applicant].member.clone();
            let occupant = Occupant::new(*node, member, *presence);
            (*applicant, Occupant { volumes: volumes.clone(), ..occupant })
        });
        let mut seats: std::collections::VecDeque<_> = seats.collect();
        self.trial.rewind(start);
        let (mut placements, steps) = (Vec::new(), self.steps());
        while let Some((applicant, mut occupant)) = seats.pop_front() {
            let node = occupant.node;
            let neighbours = seats.iter().filter(|(_, later)| later.node == node);
            let later =
                neighbours.flat_map(|(_, later)| later.member.demand.claims_on(self.trial, node));
            let later: Vec<_> = later.collect();
            let member = tactic.allot_beside(self.trial, &occupant.member, node, &later, steps);
            let fits =
                |member: &crate::model::Member| self.trial.nodes[node].copies(&member.demand) > 0;
            let Some(member) = member.filter(fits) else {
                self.trial.rewind(start);
                return None;
            };
            occupant.member = member;
            placements.push(Placement { applicant, occupant: self.trial.place(occupant) });
        }
        Some(Fit::Placed(placements))
    }

    /// Each set of nodes that the first unallocated shared claim could reach, if it has room for
    /// enough of the claim's users. Without such a claim there is nothing to fix.
    fn anchors(&mut self) -> Vec<Option<NodeSelector>> {
        let (plan, cluster): (_, &Cluster) = (self.plan, self.trial);
        let mut shared = plan.kinds.iter().flat_map(|kind| &kind.likeness.claims);
        let is_open = |key| cluster.devices.state(key).is_some_and(|s| s.allocation().is_none());
        let Some(key) = shared.find(|claim| is_open(&claim.key)).map(|claim| &claim.key) else {
            return vec![None];
        };
        let uses_it = |kind: &&Kind| kind.likeness.claims.iter().any(|claim| claim.key == *key);
        let users: Vec<&Kind> = plan.kinds.iter().filter(uses_it).collect();
        let count: usize = users.iter().map(|kind| kind.applicants.len()).sum();
        let spare = self.request.applicants.len().saturating_sub(plan.root.min);
        let needed = if plan.root.children.is_empty() { count.saturating_sub(spare) } else { 0 };
        if needed == 0 {
            return vec![None];
        }

        let (nodes, first) = (&cluster.nodes, users[0]);
        let mut seen = FxHashSet::default();
        let mut anchors = Vec::new();
        for node in self.rankings.of(&first.demand, cluster).with_room(nodes, None) {
            let claims = &first.likeness.claims;
            let outline = plan
                .tactic
                .outline(cluster, &first.demand, claims, node, &[], &mut { SPARE_STEPS });
            let mut allotted = outline.into_iter().flat_map(|outline| outline.allotted);
            let Some(found) = allotted.find(|each| each.claim.as_ref() == Some(key)) else {
                continue;
            };
            let reach = &found.allocation.nodes;
            if !seen.insert(reach.clone()) {
                continue;
            }
            let domain = domain(cluster, reach, node);
            let room = users.iter().map(|kind| {
                let ranking = self.rankings.of(&kind.demand, cluster);
                ranking.copies(nodes, Some(&domain)).min(kind.applicants.len() as u64)
            });
            if room.sum::<u64>() >= needed as u64 {
                anchors.push(Some(reach.clone()));
            }
        }
        anchors
    }
}

/// The nodes that an allocation made on `origin` reaches.
fn domain(cluster: &Cluster, reach: &NodeSelector, origin: NodeId) -> Vec<NodeId> {
    let nodes = &cluster.nodes;
    if *reach == NodeSelector::only(nodes[origin].name.clone()) {
        return vec![origin];
    }
    let reached =
        |node: &NodeId| nodes[*node].spec.as_ref().is_some_and(|spec| reach.matches(spec));
    nodes.by_name().iter().copied().filter(reached).collect()
}

impl Search<'_, '_> {
    /// An upper bound on how many applicants can be placed, if each kind had the devices to itself.
    pub fn most_by_devices(&mut self, kinds: Range<usize>, scope: Scope) -> usize {
        kinds.map(|kind| self.most_of_kind_by_devices(kind, scope)).sum()
    }

    fn most_of_kind_by_devices(&mut self, index: usize, scope: Scope) -> usize {
        let (kind, wanted) = (&self.plan.kinds[index], self.unplaced([index]));
        let Some(needs) = &kind.demand.needs else { return wanted };
        let cluster: &Cluster = self.trial;
        let (nodes, devices) = (&cluster.nodes, &cluster.devices);
        let ranking = self.rankings.of(&kind.demand, cluster);
        let mut usable = ranking.with_room(nodes, scope);
        let mut places = usize::MAX;
        for claim in &kind.likeness.claims {
            let Some(state) = devices.state(&claim.key) else { return 0 };
            if let Some(allocation) = state.allocation() {
                usable.retain(|n| {
                    nodes[*n].spec.as_ref().is_some_and(|n| allocation.nodes.matches(n))
                });
            }
            if claim.is_newcomer {
                let listed = state.stored.as_ref().map_or(0, |claim| claim.consumers.len());
                places = places.min(crate::object::MAX_CLAIM_CONSUMERS.saturating_sub(listed));
            }
        }
        let specs = usable.iter().filter_map(|node| nodes[*node].spec.as_ref());
        let totals = devices.inventory.totals(specs, &needs.claims);
        let wanted =
            totals.iter().map(|total| total.copies as usize).fold(wanted.min(places), usize::min);
        let mut most = 0;
        for node in usable {
            let Some(spec) = nodes[node].spec.as_ref().filter(|_| most < wanted) else { break };
            let (one, mut all) = (kind.demand.claims_on(cluster, node), Vec::new());
            for _ in 0..(ranking.copies_on(nodes, node) as usize).min(wanted - most) {
                all.extend_from_slice(&one);
                let mut steps = SPARE_STEPS / 10;
                match devices.inventory.allocate(spec, &all, devices.choice, &mut steps) {
                    Ok(_) | Err(crate::devices::Miss::Undecided) => most += 1,
                    Err(_) => break,
                }
            }
        }
        most
    }

    /// Counts the devices that a stuck kind's request could use, on the nodes that it may use.
    pub fn device_amounts(
        &self,
        constraint: &Constraint,
        stuck: &Kind,
        need: usize,
        scope: Scope,
    ) -> Option<Amounts> {
        let class: &Name = match constraint {
            Constraint::Devices(class) | Constraint::DeviceTaint(class) => class,
            _ => return None,
        };
        let nodes = scope.unwrap_or(self.trial.nodes.by_name()).iter();
        let specs = nodes.filter_map(|node| self.trial.nodes[*node].spec.as_ref());
        let usable = specs.filter(|spec| stuck.demand.rules.rejection(spec).is_none());
        let claims =
            self.trial.devices.unallocated_claims(&stuck.demand, &stuck.likeness.claims)?;
        let own = stuck.demand.needs.as_ref()?.claims.len();
        let totals = self.trial.devices.inventory.totals(usable, &claims);
        let total =
            totals.into_iter().filter(|total| total.class == *class).min_by_key(|t| t.copies)?;
        let alike = self.plan.kinds.iter().filter(|kind| kind.demand.needs == stuck.demand.needs);
        let pods = alike.map(|kind| kind.applicants.len()).sum::<usize>().min(need);
        Some(Amounts {
            needed: i64::from(total.wanted) * if total.claim < own { pods as i64 } else { 1 },
            free: total.free.into(),
            most_on_one_node: total.most_on_one_node.into(),
            held: 0,
        })
    }
}
