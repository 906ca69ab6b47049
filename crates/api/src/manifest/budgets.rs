//! The status that the disruption controller would give a PodDisruptionBudget.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use windlass_core::object::{DisruptionBudget, Pod};

use crate::translate::budget::BudgetSpec;

/// Takes the pods that exist for those expected, and the bound ones for healthy.
pub(super) fn allowed(budget: &DisruptionBudget, spec: &BudgetSpec, pods: &[&Pod]) -> u32 {
    let covered = pods.iter().filter(|pod| {
        pod.key.namespace == budget.key.namespace
            && !pod.phase.is_terminal()
            && budget.selector.matches(&pod.labels)
    });
    let expected = covered.clone().count() as u64;
    let healthy = covered.filter(|pod| pod.node.is_some() && !pod.terminating).count() as u64;
    let count = |amount: &IntOrString| match amount {
        IntOrString::Int(count) => u64::try_from(*count).ok(),
        IntOrString::String(text) => {
            let percent: u8 = text.strip_suffix('%')?.parse().ok()?;
            Some((expected * u64::from(percent)).div_ceil(100))
        }
    };
    let desired = match (&spec.max_unavailable, &spec.min_available) {
        (Some(most), _) => count(most).map(|most| expected.saturating_sub(most)),
        (None, Some(least)) => count(least),
        (None, None) => None,
    };
    desired.map_or(0, |desired| healthy.saturating_sub(desired) as u32)
}
