//! The status that the disruption controller would give a PodDisruptionBudget.

use windlass_core::object::{DisruptionBudget, Pod};

use crate::translate::budget::BudgetSpec;

/// Takes the pods that exist for those expected, and the bound ones for healthy.
pub(super) fn allowed(budget: &DisruptionBudget, spec: &BudgetSpec, pods: &[&Pod]) -> u32 {
    let covered = pods.iter().filter(|pod| {
        pod.key.namespace == budget.key.namespace
            && !pod.phase.is_terminal()
            && budget.selector.matches(&pod.labels)
    });
    let expected = covered.clone().count() as u32;
    let healthy = covered.filter(|pod| pod.node.is_some() && !pod.terminating).count() as u32;
    spec.allowed(expected, healthy)
}
