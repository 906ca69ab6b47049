//! Pods by the values of the labels that selectors ask about, so that a new selector need not look
//! at every pod.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Nodes, Occupant, OccupantId, Occupants};
use crate::object::{Name, Operator, Requirement};

/// Each costs a little for every pod that comes or goes. Further keys are not indexed.
const MOST_KEYS: usize = 16;

type ByValue = FxHashMap<Name, FxHashSet<OccupantId>>;

#[derive(Default)]
pub struct Labelled(Vec<(Name, ByValue)>);

impl Labelled {
    pub fn count(&mut self, id: OccupantId, pod: &Occupant, arriving: bool) {
        self.0.iter_mut().for_each(|index| count(index, id, pod, arriving));
    }

    /// Includes all pods that meet the rules, each once.
    pub fn candidates<'a>(
        &mut self,
        rules: impl Iterator<Item = &'a Requirement>,
        nodes: &Nodes,
        all: &Occupants,
    ) -> Vec<OccupantId> {
        let pods = || nodes.occupants().filter(|id| !all[*id].is_hold());
        let lists = rules.filter_map(|rule| match &rule.operator {
            Operator::In(values) => Some((&rule.key, values)),
            _ => None,
        });
        let lists: Vec<_> = lists.collect();
        for (key, _) in &lists {
            if self.0.len() < MOST_KEYS && self.by_value(key).is_none() {
                let mut index = (Name::clone(key), ByValue::default());
                pods().for_each(|id| count(&mut index, id, &all[id], true));
                self.0.push(index);
            }
        }
        let sets = lists.iter().filter_map(|(key, values)| {
            let by_value = self.by_value(key)?;
            Some(values.iter().filter_map(|value| by_value.get(value)))
        });
        match sets.min_by_key(|sets| sets.clone().map(FxHashSet::len).sum::<usize>()) {
            Some(fewest) => BTreeSet::from_iter(fewest.flatten().copied()).into_iter().collect(),
            None => pods().collect(),
        }
    }

    fn by_value(&self, key: &Name) -> Option<&ByValue> {
        self.0.iter().find(|(known, _)| known == key).map(|(_, by_value)| by_value)
    }
}

fn count((key, by_value): &mut (Name, ByValue), id: OccupantId, pod: &Occupant, arriving: bool) {
    let Some(value) = pod.member.identity.labels.get(key) else { return };
    if arriving {
        by_value.entry(value.clone()).or_default().insert(id);
    } else if by_value.get_mut(value).is_some_and(|pods| pods.remove(&id) && pods.is_empty()) {
        by_value.remove(value);
    }
}
