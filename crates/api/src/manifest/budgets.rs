//! The status that the disruption controller would give a PodDisruptionBudget.

use rustc_hash::FxHashSet;
use windlass_core::object::{Key, Object, SelectorIndex};

use super::Manifests;

impl Manifests {
    /// Takes the pods that exist for those expected, and the bound ones for healthy.
    pub(super) fn settle_budgets(&mut self, unseen: &FxHashSet<Key>) {
        let (mut pods, mut budgets, mut index) = (Vec::new(), Vec::new(), SelectorIndex::default());
        for dated in &mut self.objects {
            match &mut dated.object {
                Object::Pod(pod) if !pod.phase.is_terminal() => pods.push(&**pod),
                Object::DisruptionBudget(budget) if unseen.contains(&budget.key) => {
                    index.insert(&budgets.len(), &budget.key.namespace, &budget.selector.0);
                    budgets.push((budget, 0, 0));
                }
                _ => {}
            }
        }
        for pod in pods {
            for candidate in index.candidates(&pod.key.namespace, &pod.labels) {
                let (budget, expected, healthy) = &mut budgets[*candidate];
                if budget.selector.matches(&pod.labels) {
                    *expected += 1;
                    *healthy += u32::from(pod.node.is_some() && !pod.terminating);
                }
            }
        }
        for (budget, expected, healthy) in budgets {
            budget.allowed = self.budgets[&budget.key].allowed(expected, healthy);
        }
    }
}
