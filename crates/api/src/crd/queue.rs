//! The Queue kind. Comments on its fields are what `kubectl explain` shows.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use windlass_core::Time;
use windlass_core::object::{self as model, Allowance, CPU, Key, Measure, Name, is_gpu};

use super::{Column, Condition};
use crate::translate::terms::quoted;
use crate::wire::{Meta, or_default};
use crate::{Quantity, parse_duration, time_of};

pub const READY: &str = "Ready";

pub(super) const COLUMNS: &[Column] = &[
    ("Parent", "string", ".spec.parent"),
    ("State", "string", ".spec.state"),
    ("Ready", "string", r#".status.conditions[?(@.type=="Ready")].status"#),
    ("GPU-Quota", "string", r".spec.resources.nvidia\.com/gpu.quota"),
    ("GPU-Limit", "string", r".spec.resources.nvidia\.com/gpu.limit"),
    ("GPU-Used", "string", r#".status.usage[?(@.resource=="nvidia.com/gpu")].used"#),
    ("GPU-Waiting", "string", r#".status.usage[?(@.resource=="nvidia.com/gpu")].waiting"#),
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Queue {
    api_version: String,
    kind: String,
    pub metadata: Meta,
    #[serde(deserialize_with = "or_default")]
    pub spec: QueueSpec,
    #[serde(deserialize_with = "or_default")]
    pub status: QueueStatus,
}

/// A share of the cluster. Queues form a tree, and work enters its leaves.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct QueueSpec {
    /// The queue whose share this one subdivides.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub parent: Option<String>,
    /// The namespaces whose pods may use it. Unset admits all that its ancestors admit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_namespaces: Option<Vec<String>>,
    /// Other names for it, each within one namespace, written as namespace/name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(inner(pattern("^[^/]+/[^/]+$")))]
    pub aliases: Option<Vec<String>>,
    /// By resource name. A resource that is not listed has no quota and no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<BTreeMap<String, ResourceShare>>,
    /// Its part of what quotas leave over, among siblings of one priority. The default is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1_000_000))]
    pub weight: Option<f64>,
    /// Siblings of a higher priority get what quotas leave over first. The default is 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
    /// Which of other queues' pods its work may displace to get its share. The default is Any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reclaim: Option<Reclaim>,
    /// Which of its own pods its work may displace. The default is LowerPriority.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preempt: Option<Preempt>,
    /// Shields its pods for this long after they start, as in 10m. Unset takes the parent's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^([0-9]+|([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+)$"))]
    pub min_runtime: Option<String>,
    /// Hold starts nothing new, here or below. Drain also evicts what runs. The default is Open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResourceShare {
    /// Never lent, even while idle. The default is 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reserved: Option<Quantity>,
    /// Lent while idle, and reclaimed on demand. The default is what is reserved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quota: Option<Quantity>,
    /// The most that it may use, with what it borrows. Unset is no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<Quantity>,
    /// For a GPU resource, further amounts for single models.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub models: Option<BTreeMap<String, Share>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Share {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reserved: Option<Quantity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quota: Option<Quantity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<Quantity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum Reclaim {
    Never,
    LowerPriority,
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum Preempt {
    Never,
    LowerPriority,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum State {
    Open,
    Hold,
    Drain,
}

#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueueStatus {
    /// Ready is False, with the cause, while the queue can start nothing because of a mistake.
    pub conditions: Option<Vec<Condition>>,
    /// Of this queue and all below it.
    pub usage: Option<Vec<Usage>>,
    /// When usage was measured.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub as_of: Option<Timestamp>,
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub resource: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    pub used: Quantity,
    pub waiting: Quantity,
    pub fair_share: Quantity,
    /// The average of used, in which the past fades by half each day.
    pub past: Quantity,
}

fn is_in_thousandths(resource: &str) -> bool {
    resource == CPU || is_gpu(resource)
}

fn to_model(resource: &str, amount: Quantity) -> i64 {
    if is_in_thousandths(resource) { amount.milli() } else { amount.units() }
}

fn from_model(resource: &str, amount: i64) -> Quantity {
    let scale = if is_in_thousandths(resource) { 1 } else { 1000 };
    Quantity::from_milli(u128::try_from(amount).unwrap_or(0) * scale)
}

fn measure(resource: &str, model: Option<&str>) -> Measure {
    Measure { resource: resource.into(), model: model.map(Name::from) }
}

impl Queue {
    pub(crate) fn new(metadata: Meta, spec: QueueSpec, status: QueueStatus) -> Self {
        Self { metadata, spec, status, ..Self::default() }
    }

    pub fn translate(&self) -> model::Queue {
        let broken = |problem: String| model::QueueTerms {
            // It keeps its place, so that what it runs still counts against its ancestors.
            parent: self.spec.parent(),
            problem: Some(problem.into()),
            ..model::QueueTerms::default()
        };
        model::Queue {
            name: self.metadata.name.clone(),
            uid: self.metadata.uid.clone(),
            terms: self.spec.terms().unwrap_or_else(broken),
            status: self.status.translate(),
        }
    }
}

impl QueueSpec {
    fn parent(&self) -> Option<Name> {
        self.parent.as_deref().filter(|parent| !parent.is_empty()).map(Name::from)
    }

    pub(crate) fn terms(&self) -> Result<model::QueueTerms, String> {
        let weight = self.weight.unwrap_or(1.0);
        if !(0.0..=1e6).contains(&weight) {
            return Err(format!("weight is {weight}; use a number from 0 to 1000000"));
        }
        let min_runtime = self.min_runtime.as_deref().map(parse_duration).transpose();
        let aliases = self.aliases.iter().flatten().map(|alias| match alias.split_once('/') {
            Some((namespace, name)) => Ok(Key::new(namespace, name)),
            None => Err(format!("alias {} is not written as namespace/name", quoted(alias))),
        });
        Ok(model::QueueTerms {
            parent: self.parent(),
            allowed_namespaces: (self.allowed_namespaces.as_ref())
                .map(|names| names.iter().map(|name| name.as_str().into()).collect()),
            aliases: aliases.collect::<Result<_, _>>()?,
            allowances: self.allowances()?,
            weight,
            priority: self.priority.unwrap_or(0),
            reclaim: match self.reclaim {
                Some(Reclaim::Never) => model::Reclaim::Never,
                Some(Reclaim::LowerPriority) => model::Reclaim::LowerPriority,
                Some(Reclaim::Any) | None => model::Reclaim::Any,
            },
            preempt: self.preempt != Some(Preempt::Never),
            min_runtime: min_runtime.map_err(|cause| format!("minRuntime: {cause}"))?,
            state: match self.state {
                Some(State::Open) | None => model::QueueState::Open,
                Some(State::Hold) => model::QueueState::Hold,
                Some(State::Drain) => model::QueueState::Drain,
            },
            problem: None,
        })
    }

    fn allowances(&self) -> Result<Vec<Allowance>, String> {
        let mut allowances = Vec::new();
        for (resource, share) in self.resources.iter().flatten() {
            let ResourceShare { reserved, quota, limit, ref models } = *share;
            allowances.push(Share { reserved, quota, limit }.allowance(resource, None)?);
            for (model, share) in models.iter().flatten() {
                if !is_gpu(resource) {
                    return Err(format!("{} is no GPU, so it has no models", quoted(resource)));
                }
                allowances.push(share.allowance(resource, Some(model))?);
            }
        }
        Ok(allowances)
    }
}

impl Share {
    fn allowance(&self, resource: &str, model: Option<&str>) -> Result<Allowance, String> {
        let reserved = self.reserved.unwrap_or_default();
        let quota = self.quota.unwrap_or(reserved);
        let name = quoted(model.unwrap_or(resource));
        if reserved > quota {
            return Err(format!("{name} has {reserved} reserved, above its quota of {quota}"));
        }
        if let Some(limit) = self.limit.filter(|limit| quota > *limit) {
            return Err(format!("{name} has a quota of {quota}, above its limit of {limit}"));
        }
        Ok(Allowance {
            measure: measure(resource, model),
            reserved: to_model(resource, reserved),
            quota: to_model(resource, quota),
            limit: self.limit.map(|limit| to_model(resource, limit)),
        })
    }
}

impl QueueStatus {
    /// `stored` is the status that this one replaces.
    pub fn new(status: &model::QueueStatus, stored: &Self, now: String) -> Self {
        let (parts, message) = match &status.problem {
            None => ((READY, true, "Valid"), ""),
            Some(problem) => ((READY, false, "Invalid"), &**problem),
        };
        let condition = Condition::following(stored.ready(), parts, message, || now);
        let usage = status.usage.iter().map(|usage| {
            let Measure { resource, model } = &usage.measure;
            Usage {
                resource: resource.to_string(),
                model: model.as_deref().map(String::from),
                used: from_model(resource, usage.used),
                waiting: from_model(resource, usage.waiting),
                fair_share: from_model(resource, usage.fair_share),
                past: from_model(resource, usage.past),
            }
        });
        Self {
            conditions: Some(vec![condition]),
            usage: Some(usage.collect()),
            as_of: Timestamp::from_millisecond(status.as_of.0).ok(),
        }
    }

    fn ready(&self) -> Option<&Condition> {
        Condition::find(&self.conditions, READY)
    }

    fn translate(&self) -> model::QueueStatus {
        let usage = self.usage.iter().flatten().map(|usage| model::Usage {
            measure: measure(&usage.resource, usage.model.as_deref()),
            used: to_model(&usage.resource, usage.used),
            waiting: to_model(&usage.resource, usage.waiting),
            fair_share: to_model(&usage.resource, usage.fair_share),
            past: to_model(&usage.resource, usage.past),
        });
        model::QueueStatus {
            problem: (self.ready().filter(|ready| !ready.holds()))
                .map(|ready| ready.message.as_str().into()),
            usage: usage.collect(),
            as_of: self.as_of.map_or(Time::default(), time_of),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_status_reads_back_as_it_was_written(
            amounts in prop::array::uniform4(prop_oneof![0..5000i64, 0..i64::MAX]),
            shift in 0..50u32,
            resource in prop::sample::select(vec!["cpu", "memory", "nvidia.com/gpu"]),
            is_broken: bool,
        ) {
            let [used, waiting, fair_share, past] = amounts.map(|amount| amount >> shift << shift);
            let measure = measure(resource, is_broken.then_some("H100"));
            let status = model::QueueStatus {
                problem: is_broken.then(|| "its parent is missing".into()),
                usage: vec![model::Usage { measure, used, waiting, fair_share, past }],
                as_of: Time(1_800_000_000_123),
            };
            let written = QueueStatus::new(&status, &QueueStatus::default(), "now".into());
            let text = serde_json::to_string(&written).unwrap();
            prop_assert_eq!(serde_json::from_str::<QueueStatus>(&text).unwrap().translate(), status);
        }
    }
}
