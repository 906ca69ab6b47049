//! The VerticalPodAutoscaler, and the policy that it states.

use std::time::Duration;

use serde_json::Value;
use windlass_core::Time;
use windlass_core::object::{Key, Name};
use windlass_core::sizing::{ContainerPolicy, EvictionRequirement, Mode, Pair, Policy, Resource};

use super::{RECOMMENDER, Status, pair};
use crate::Quantity;
use crate::crd::scaler::Scaler;
use crate::wire::{Amounts, Meta, Named};

/// In seconds.
const PEAK_INTERVALS: std::ops::RangeInclusive<u64> = 60..=30 * 86_400;

wire! {
    pub struct VerticalPodAutoscaler {
        pub metadata: Meta,
        pub spec: Spec,
        pub status: Status,
    }

    pub struct Spec {
        pub target_ref: Target,
        pub recommenders: Vec<Named>,
        pub update_policy: UpdatePolicy,
        pub resource_policy: ResourcePolicy,
        pub startup_boost: Value,
    }

    pub struct Target {
        pub kind: Name,
        pub name: Name,
    }

    pub struct UpdatePolicy {
        pub update_mode: Value,
        pub min_replicas: Option<u32>,
        pub eviction_requirements: Vec<Requirement>,
        #[serde(rename = "evictAfterOOMSeconds")]
        pub evict_after_oom_seconds: Option<u64>,
    }

    pub struct Requirement {
        pub resources: Vec<Name>,
        pub change_requirement: Name,
    }

    pub struct ResourcePolicy {
        pub container_policies: Vec<ContainerRules>,
    }

    pub struct ContainerRules {
        pub container_name: Name,
        pub mode: Value,
        pub min_allowed: Amounts,
        pub max_allowed: Amounts,
        pub controlled_resources: Option<Vec<Name>>,
        pub controlled_values: Name,
        pub oom_bump_up_ratio: Option<Quantity>,
        pub oom_min_bump_up: Option<Quantity>,
        pub memory_aggregation_interval_seconds: Option<u64>,
        pub startup_boost: Value,
    }
}

#[derive(Clone, Debug)]
pub struct Vpa {
    pub key: Key,
    pub uid: Name,
    pub created: Option<Time>,
    /// Kind and name, such as `Deployment/web`.
    pub workload: Name,
    /// It names our recommender.
    pub is_ours: bool,
    /// Or what is wrong with the spec.
    pub policy: Result<Policy, String>,
    pub has_deprecated_mode: bool,
    pub has_startup_boost: bool,
    pub status: Status,
}

impl VerticalPodAutoscaler {
    pub fn translate(self) -> Vpa {
        let Self { metadata, spec, status } = self;
        let boosts = spec.resource_policy.container_policies.iter().map(|it| &it.startup_boost);
        Vpa {
            key: metadata.key(),
            created: metadata.created(),
            uid: metadata.uid,
            workload: format!("{}/{}", spec.target_ref.kind, spec.target_ref.name).into(),
            is_ours: spec.recommenders.iter().any(|it| *it.name == *RECOMMENDER),
            policy: spec.policy(),
            has_deprecated_mode: spec.update_policy.update_mode == "Auto",
            has_startup_boost: boosts.chain([&spec.startup_boost]).any(|it| !it.is_null()),
            status,
        }
    }
}

impl Vpa {
    /// As [`crate::workload::Workload::as_target`] names it.
    pub fn target(&self) -> Key {
        Key::new(self.key.namespace.clone(), self.workload.clone())
    }

    /// Of several for one workload, the one that ranks lowest is served.
    pub fn rank(&self) -> impl Ord + '_ {
        (self.created, &self.key)
    }

    /// Pins in `policy` each resource on whose utilization a scaler sets the workload's replicas.
    /// Returns those scalers.
    pub fn yield_to<'a>(
        &self,
        scalers: impl IntoIterator<Item = &'a Scaler>,
        policy: &mut Policy,
    ) -> Vec<&'a Key> {
        let mut found = Vec::new();
        for scaler in scalers.into_iter().filter(|it| it.key.namespace == self.key.namespace) {
            if self.workload.split_once('/') != Some((&scaler.target.kind, &scaler.target.name)) {
                continue;
            }
            for (metric, origin) in scaler.spec.metrics.iter().zip(&scaler.origins) {
                if let windlass_core::replicas::Target::Utilization(_) = metric.target
                    && let Some(resource) = Resource::named(&metric.name)
                {
                    policy.pin(resource, origin.container.as_deref().map(Name::from).as_ref());
                    found.push(&scaler.key);
                }
            }
        }
        found.dedup();
        found
    }
}

impl Spec {
    fn policy(&self) -> Result<Policy, String> {
        let (update, default) = (&self.update_policy, Policy::default());
        if self.target_ref.kind.is_empty() || self.target_ref.name.is_empty() {
            return Err("targetRef needs a kind and a name".into());
        }
        if self.recommenders.len() > 1 {
            return Err("recommenders may name only one".into());
        }
        let mode = match word(&update.update_mode) {
            "" | "Recreate" | "Auto" => Mode::Recreate,
            "Off" => Mode::Off,
            "Initial" => Mode::Initial,
            "InPlaceOrRecreate" => Mode::InPlaceOrRecreate,
            "InPlace" => Mode::InPlace,
            _ => {
                return Err(
                    "updateMode is Off, Initial, Recreate, InPlaceOrRecreate or InPlace".into()
                );
            }
        };
        let containers = self.resource_policy.container_policies.iter().map(|rules| {
            let name = &rules.container_name;
            let policy = rules.policy().map_err(|cause| format!("container {name:?}: {cause}"));
            Ok((name.clone(), policy?))
        });
        let containers = containers.collect::<Result<Vec<_>, String>>()?;
        let wildcard = containers.iter().find(|(name, _)| &**name == "*");
        let requirements = update.eviction_requirements.iter().map(Requirement::translate);
        Ok(Policy {
            mode,
            min_replicas: update.min_replicas.unwrap_or(default.min_replicas),
            eviction_requirements: requirements.collect::<Result<_, _>>()?,
            quick_kill: update
                .evict_after_oom_seconds
                .map_or(default.quick_kill, Duration::from_secs),
            other_containers: wildcard.map_or_default(|(_, policy)| policy.clone()),
            containers,
        })
    }
}

/// YAML reads a bare `Off` as false.
fn word(value: &Value) -> &str {
    match value {
        Value::Null => "",
        Value::Bool(false) => "Off",
        other => other.as_str().unwrap_or("?"),
    }
}

fn listed(names: &[Name]) -> Result<Pair<bool>, String> {
    match names.iter().find(|name| Resource::named(name).is_none()) {
        Some(other) => Err(format!("only cpu and memory can be sized, not {other:?}")),
        None => Ok(Pair::from_fn(|it| names.iter().any(|name| **name == *it.name()))),
    }
}

impl Requirement {
    fn translate(&self) -> Result<EvictionRequirement, String> {
        let grows = match &*self.change_requirement {
            "TargetHigherThanRequests" => true,
            "TargetLowerThanRequests" => false,
            _ => {
                return Err(
                    "changeRequirement is TargetHigherThanRequests or TargetLowerThanRequests"
                        .into(),
                );
            }
        };
        Ok(EvictionRequirement { resources: listed(&self.resources)?, grows })
    }
}

impl ContainerRules {
    fn policy(&self) -> Result<ContainerPolicy, String> {
        let default = ContainerPolicy::default();
        let controlled = match (word(&self.mode), &self.controlled_resources) {
            ("Off", _) => Pair::default(),
            ("" | "Auto", Some(names)) => listed(names)?,
            ("" | "Auto", None) => default.controlled,
            _ => return Err("mode is Auto or Off".into()),
        };
        let scales_limits = match &*self.controlled_values {
            "" | "RequestsAndLimits" => true,
            "RequestsOnly" => false,
            _ => return Err("controlledValues is RequestsAndLimits or RequestsOnly".into()),
        };
        // A maximum of zero is none, as upstream has it.
        let max = pair(&self.max_allowed);
        let max = Pair::from_fn(|it| max[it].filter(|max| *max > 0).unwrap_or(default.max[it]));
        let min = super::figures(&self.min_allowed);
        let bump_ratio =
            self.oom_bump_up_ratio.map_or(default.bump_ratio, |it| it.milli() as f64 / 1000.0);
        let interval = self.memory_aggregation_interval_seconds;
        if min.cpu > max.cpu || min.memory > max.memory {
            return Err("minAllowed is above maxAllowed".into());
        } else if bump_ratio < 1.0 {
            return Err("oomBumpUpRatio is below 1".into());
        } else if interval.is_some_and(|seconds| !PEAK_INTERVALS.contains(&seconds)) {
            return Err("memoryAggregationIntervalSeconds is from a minute to 30 days".into());
        }
        Ok(ContainerPolicy {
            controlled,
            min,
            max,
            scales_limits,
            bump_ratio,
            least_bump: self.oom_min_bump_up.map_or(default.least_bump, Quantity::units),
            peak_interval: interval.map_or(default.peak_interval, Duration::from_secs),
        })
    }
}
