//! Replaces nodes that are near their age limit or at risk, while they still run.

use std::collections::BTreeMap;
use std::time::Duration;

use super::departures::{AFTER_CALLING_OFF, Leaving};
use super::release::Candidate;
use crate::Time;
use crate::engine::Engine;
use crate::model::NodeState;
use crate::object::{CapacityType, Departure, Name, Warning};

/// For the pods of an old node to move, once its replacement is ready.
const HANDOVER: Duration = Duration::from_secs(300);

impl Engine {
    /// Works back from the last end, so that each node's turn comes in time within the budget.
    /// What cannot move stays until shortly before the end, and is warned then.
    pub(super) fn retire_old_nodes(&mut self, candidates: &[Candidate]) {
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
