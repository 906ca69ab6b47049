//! PodDisruptionBudgets, less the evictions that their status does not show yet.

use std::collections::BTreeMap;

use crate::model::Identity;
use crate::object::{DisruptionBudget, Key, Name};

#[derive(Default)]
pub struct Budgets(BTreeMap<Key, DisruptionBudget>);

impl Budgets {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.0.keys()
    }

    pub fn set(&mut self, key: &Key, budget: Option<DisruptionBudget>) {
        match budget {
            Some(budget) => self.0.insert(key.clone(), budget),
            None => self.0.remove(key),
        };
    }

    pub fn covering<'a>(&'a self, pod: &Identity) -> impl Iterator<Item = &'a DisruptionBudget> {
        let from = self.0.range(Key::new(pod.namespace.clone(), Name::default())..);
        let in_namespace = from.take_while(|(key, _)| key.namespace == pod.namespace);
        in_namespace.map(|(_, budget)| budget).filter(|budget| budget.selector.matches(&pod.labels))
    }

    pub fn spend(&mut self, pod: &Identity) {
        let keys: Vec<Key> = self.covering(pod).map(|budget| budget.key.clone()).collect();
        for key in keys {
            self.0
                .entry(key)
                .and_modify(|budget| budget.allowed = budget.allowed.saturating_sub(1));
        }
    }
}
