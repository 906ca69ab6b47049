//! The disruption controller, and the Eviction API's check of its budgets.

use std::collections::{BTreeMap, BTreeSet};

use windlass_core::object::{DisruptionBudget, Key, Name, Object, Phase, SelectorIndex};

use super::World;
use super::pods::PodId;

#[derive(Default)]
pub struct Budgets {
    by_key: BTreeMap<Key, Budget>,
    index: SelectorIndex<Key>,
    /// Those whose pods have changed since their status was written.
    stale: BTreeSet<Key>,
}

struct Budget {
    object: DisruptionBudget,
    pods: BTreeSet<PodId>,
    /// Its expected and healthy pods, as last published.
    counts: Option<(u32, u32)>,
}

impl World<'_> {
    pub(super) fn add_budget(&mut self, object: DisruptionBudget) {
        let pods = self.pods.ids().filter(|id| self.is_covered(*id, &object)).collect();
        self.budgets.index.insert(&object.key, &object.key.namespace, &object.selector.0);
        self.budgets.stale.insert(object.key.clone());
        self.budgets.by_key.insert(object.key.clone(), Budget { object, pods, counts: None });
    }

    fn is_covered(&self, id: PodId, budget: &DisruptionBudget) -> bool {
        let pod = &self.pods[id].pod;
        pod.key.namespace == budget.key.namespace && budget.selector.matches(&pod.labels)
    }

    fn budgets_over(&self, id: PodId) -> Vec<Key> {
        let (pod, Budgets { index, by_key, .. }) = (&self.pods[id].pod, &self.budgets);
        let candidates = index.candidates(&pod.key.namespace, &pod.labels);
        candidates.filter(|key| self.is_covered(id, &by_key[key].object)).cloned().collect()
    }

    /// The pod has changed, or is about to be removed.
    pub(super) fn note_for_budgets(&mut self, id: PodId) {
        for key in self.budgets_over(id) {
            self.budgets.by_key.entry(key.clone()).and_modify(|it| _ = it.pods.insert(id));
            self.budgets.stale.insert(key);
        }
    }

    pub(super) fn review_budgets(&mut self) {
        while let Some(key) = self.budgets.stale.pop_first() {
            let Some(budget) = self.budgets.by_key.get_mut(&key) else { continue };
            budget.pods.retain(|id| self.pods.get(*id).is_some());
            let pods = budget.pods.iter().map(|id| &self.pods[*id]);
            let live = pods.clone().filter(|pod| pod.is_live());
            let owners: BTreeSet<_> = pods.filter_map(|pod| pod.controller).collect();
            let wanted: u32 = owners.into_iter().map(|id| self.controllers.wanted(id)).sum();
            let expected = wanted.max(live.clone().count() as u32);
            let healthy = live.filter(|pod| pod.pod.phase == Phase::Running).count() as u32;
            if budget.counts.replace((expected, healthy)) != Some((expected, healthy)) {
                if let Some(spec) = self.script.budgets.get(&key) {
                    budget.object.allowed = spec.allowed(expected, healthy);
                }
                let object = Object::DisruptionBudget(budget.object.clone());
                self.publish(object);
            }
        }
    }

    /// Why the Eviction API would refuse to evict this live pod.
    pub(super) fn objection_to_evicting(&mut self, id: PodId) -> Option<Name> {
        self.review_budgets();
        match &self.budgets_over(id)[..] {
            _ if self.pods[id].pod.phase == Phase::Pending => None,
            [] => None,
            [key] if self.budgets.by_key[key].object.allowed > 0 => None,
            [_] => Some("it would violate the pod's disruption budget".into()),
            _ => Some("the pod has more than one disruption budget".into()),
        }
    }
}
