//! PodDisruptionBudgets, less the evictions that their status does not show yet.

use std::cell::Cell;

use rustc_hash::FxHashMap;

use crate::model::Identity;
use crate::object::{DisruptionBudget, Key, SelectorIndex};

#[derive(Default)]
pub struct Budgets {
    all: FxHashMap<Key, DisruptionBudget>,
    index: SelectorIndex<Key>,
    /// Grows when a budget comes or changes its selector.
    edition: u64,
}

/// Remembers that no budget covers a pod, as is true of most. Choosing victims asks about them all.
#[derive(Default)]
pub struct Uncovered(Cell<u64>);

impl Budgets {
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.all.keys()
    }

    pub fn set(&mut self, key: &Key, budget: Option<DisruptionBudget>) {
        let old = self.all.remove(key);
        if let Some(old) = &old {
            self.index.remove(key, &key.namespace, &old.selector.0);
        }
        if let Some(new) = budget {
            self.edition += u64::from(old.is_none_or(|old| old.selector != new.selector));
            self.index.insert(key, &key.namespace, &new.selector.0);
            self.all.insert(key.clone(), new);
        }
    }

    pub fn covering<'a>(&'a self, pod: &Identity) -> impl Iterator<Item = &'a DisruptionBudget> {
        let budgets = self.index.candidates(&pod.namespace, &pod.labels).map(|key| &self.all[key]);
        budgets.filter(|budget| budget.selector.matches(&pod.labels))
    }

    pub fn covers(&self, pod: &Identity, memo: &Uncovered) -> bool {
        let covers = memo.0.get() != self.edition && self.covering(pod).next().is_some();
        if !covers {
            memo.0.set(self.edition);
        }
        covers
    }

    pub fn spend(&mut self, pod: &Identity) {
        let keys: Vec<Key> = self.covering(pod).map(|budget| budget.key.clone()).collect();
        for key in keys {
            self.all
                .entry(key)
                .and_modify(|budget| budget.allowed = budget.allowed.saturating_sub(1));
        }
    }
}
