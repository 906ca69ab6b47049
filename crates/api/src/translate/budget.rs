//! PodDisruptionBudgets.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use windlass_core::object::DisruptionBudget;

use super::{Problems, label_selector};
use crate::wire::Meta;

wire! {
    pub struct PodDisruptionBudget {
        pub metadata: Meta,
        pub spec: BudgetSpec,
        pub status: BudgetStatus,
    }

    pub struct BudgetSpec {
        pub selector: Option<LabelSelector>,
        pub min_available: Option<IntOrString>,
        pub max_unavailable: Option<IntOrString>,
    }

    pub struct BudgetStatus {
        pub observed_generation: i64,
        pub disruptions_allowed: u32,
    }
}

pub fn disruption_budget(budget: &PodDisruptionBudget) -> DisruptionBudget {
    let PodDisruptionBudget { metadata, spec, status } = budget;
    let is_current = status.observed_generation >= metadata.generation;
    DisruptionBudget {
        key: metadata.key(),
        selector: label_selector(spec.selector.as_ref(), &mut Problems::default()),
        allowed: if is_current { status.disruptions_allowed } else { 0 },
    }
}

impl BudgetSpec {
    /// The disruptions that the disruption controller would allow.
    pub fn allowed(&self, expected: u32, healthy: u32) -> u32 {
        let count = |amount: &IntOrString| match amount {
            IntOrString::Int(count) => u32::try_from(*count).ok(),
            IntOrString::String(text) => {
                let percent: u8 = text.strip_suffix('%')?.parse().ok()?;
                Some(expected.saturating_mul(percent.into()).div_ceil(100))
            }
        };
        let desired = match (&self.max_unavailable, &self.min_available) {
            (Some(most), _) => count(most).map(|most| expected.saturating_sub(most)),
            (None, Some(least)) => count(least),
            (None, None) => None,
        };
        desired.map_or(0, |desired| healthy.saturating_sub(desired))
    }
}
