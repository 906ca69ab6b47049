//! PodDisruptionBudgets, less the evictions that their status does not show yet.

use std::cell::{Ref, RefCell};
use std::ops::Index;

use rustc_hash::FxHashMap;
use slab::Slab;
use smallvec::SmallVec;

use crate::model::Identity;
use crate::object::{DisruptionBudget, Key, SelectorIndex};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BudgetId(usize);

#[derive(Default)]
pub struct Budgets {
    all: Slab<DisruptionBudget>,
    ids: FxHashMap<Key, BudgetId>,
    index: SelectorIndex<BudgetId>,
    /// Grows when a budget comes, goes or changes its selector.
    edition: u64,
}

/// The budgets over a pod as of an edition, since choosing victims asks about every pod.
#[derive(Default)]
pub struct Cover(RefCell<(u64, SmallVec<BudgetId, 1>)>);

impl Index<BudgetId> for Budgets {
    type Output = DisruptionBudget;

    fn index(&self, id: BudgetId) -> &DisruptionBudget {
        &self.all[id.0]
    }
}

impl Budgets {
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.ids.keys()
    }

    pub fn set(&mut self, key: &Key, budget: Option<DisruptionBudget>) {
        if let Some((id, new)) = self.ids.get(key).zip(budget.as_ref())
            && self[*id].selector == new.selector
        {
            return self.all[id.0].allowed = new.allowed;
        }
        self.edition += 1;
        if let Some(id) = self.ids.remove(key) {
            self.index.remove(&id, &key.namespace, &self.all.remove(id.0).selector.0);
        }
        if let Some(new) = budget {
            let id = BudgetId(self.all.insert(new));
            self.index.insert(&id, &key.namespace, &self.all[id.0].selector.0);
            self.ids.insert(key.clone(), id);
        }
    }

    fn ids_over(&self, pod: &Identity) -> impl Iterator<Item = BudgetId> {
        let candidates = self.index.candidates(&pod.namespace, &pod.labels).copied();
        candidates.filter(|id| self[*id].selector.matches(&pod.labels))
    }

    pub fn covering<'a>(&'a self, pod: &Identity) -> impl Iterator<Item = &'a DisruptionBudget> {
        self.ids_over(pod).map(|id| &self[id])
    }

    pub fn recall<'a>(&self, pod: &Identity, cover: &'a Cover) -> Ref<'a, [BudgetId]> {
        if cover.0.borrow().0 != self.edition {
            cover.0.replace((self.edition, self.ids_over(pod).collect()));
        }
        Ref::map(cover.0.borrow(), |(_, ids)| &ids[..])
    }

    pub fn spend(&mut self, pod: &Identity) {
        for BudgetId(id) in self.ids_over(pod).collect::<Vec<_>>() {
            self.all[id].allowed = self.all[id].allowed.saturating_sub(1);
        }
    }
}
