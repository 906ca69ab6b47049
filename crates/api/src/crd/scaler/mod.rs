//! The WorkloadScaler kind. Comments on its fields are what `kubectl explain` shows.

mod behavior;
pub mod hpa;
mod metrics;
pub mod promql;
mod schedule;
mod sources;
mod status;
mod target;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use windlass_core::Time;
use windlass_core::object::Key;
use windlass_core::replicas as model;

pub use self::behavior::*;
pub use self::metrics::*;
pub use self::schedule::*;
pub use self::sources::*;
pub use self::status::*;
pub use self::target::*;
use super::Column;
use crate::parse_duration;
use crate::translate::terms::quoted;
use crate::wire::{Meta, is_object_name, or_default};

pub const KIND: &str = "WorkloadScaler";
pub const PLURAL: &str = "workloadscalers";

/// Of metrics, sources and schedules, each.
const LONGEST_LIST: usize = 32;

pub(super) const COLUMNS: &[Column] = &[
    ("Target", "string", ".spec.scaleTargetRef.name"),
    ("Min", "integer", ".spec.minReplicas"),
    ("Max", "integer", ".spec.maxReplicas"),
    ("Current", "integer", ".status.currentReplicas"),
    ("Desired", "integer", ".status.desiredReplicas"),
    ("Able", "string", r#".status.conditions[?(@.type=="AbleToScale")].reason"#),
    ("Active", "string", r#".status.conditions[?(@.type=="ScalingActive")].reason"#),
];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct WorkloadScaler {
    #[serde(default)]
    pub api_version: String,
    #[serde(default)]
    pub kind: String,
    pub metadata: Meta,
    pub spec: ScalerSpec,
    #[serde(default, deserialize_with = "or_default")]
    pub status: ScalerStatus,
}

/// The spec of an autoscaling/v2 HorizontalPodAutoscaler, and further fields.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.minReplicas) || self.minReplicas <= self.maxReplicas",
    "message": "minReplicas is above maxReplicas",
}]))]
pub struct ScalerSpec {
    /// The workload in this namespace whose scale is written.
    pub scale_target_ref: ObjectReference,
    /// The default is 1. Zero needs an Object or External metric to wake on.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>", range(min = 0))]
    pub min_replicas: Option<u32>,
    #[schemars(with = "i32", range(min = 1))]
    pub max_replicas: u32,
    /// The largest count that any of them asks for wins. Without metrics or inference, 80% CPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = LONGEST_LIST))]
    pub metrics: Option<Vec<MetricSpec>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub behavior: Option<Behavior>,
    /// Predictive, the default, looks ahead by the time that a replica takes to start. Reactive
    /// decides as a HorizontalPodAutoscaler does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// The share of demand that may exceed the ready replicas' targets. The default is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0.01, max = 50))]
    pub shortfall_percent: Option<f64>,
    /// Scales a model server on its running and queued requests, read from its pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inference: Option<Inference>,
    /// Where to read metrics, in place of the custom and external metrics APIs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = LONGEST_LIST))]
    pub sources: Option<Vec<Source>>,
    /// Higher minimums for known peaks.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = LONGEST_LIST))]
    pub schedules: Option<Vec<ScheduleSpec>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ObjectReference {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_version: Option<String>,
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum Mode {
    Predictive,
    Reactive,
}

/// A scaler that is valid, as the drivers use it.
#[derive(Clone, Debug, PartialEq)]
pub struct Scaler {
    pub key: Key,
    pub created: Option<Time>,
    /// It was written as a HorizontalPodAutoscaler.
    pub is_hpa: bool,
    pub target: ObjectReference,
    pub spec: model::Spec,
    /// One for each of the spec's metrics.
    pub origins: Vec<Origin>,
    pub inference: Option<Inference>,
    pub schedule: Schedule,
    pub status: ScalerStatus,
}

impl Scaler {
    /// As [`crate::workload::Workload::as_target`] names it.
    pub fn target(&self) -> Key {
        Key::new(self.key.namespace.clone(), format!("{}/{}", self.target.kind, self.target.name))
    }
}

impl ObjectReference {
    /// Empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version.as_deref().and_then(|it| it.split_once('/')).map_or("", |it| it.0)
    }

    fn check(&self, field: &str) -> Result<(), String> {
        let parts = self.api_version.iter().filter(|it| !it.is_empty());
        let mut parts = parts.flat_map(|it| it.splitn(2, '/')).chain([&*self.name]);
        match parts.find(|part| !is_object_name(part)) {
            Some(part) => Err(format!("{field}: {} is not a valid name", quoted(part))),
            None => Ok(()),
        }
    }
}

impl WorkloadScaler {
    pub fn translate(&self) -> Result<Scaler, String> {
        let it = &self.spec;
        it.scale_target_ref.check("scaleTargetRef")?;
        let default = model::Spec::default();
        let (min_replicas, max_replicas) = (it.min_replicas.unwrap_or(1), it.max_replicas);
        if !(min_replicas.max(1)..=i32::MAX as u32).contains(&max_replicas) {
            return Err("maxReplicas must be at least 1, and at least minReplicas".into());
        }
        let shortfall = it.shortfall_percent.map_or(default.shortfall, |percent| percent / 100.0);
        if !(0.0001..=0.5).contains(&shortfall) {
            return Err("shortfallPercent must be from 0.01 to 50".into());
        }
        let sources = each("sources", &it.sources, Source::checked)?;
        let mut metrics = each("metrics", &it.metrics, |metric| metric.translate(&sources))?;
        if metrics.is_empty() && it.inference.is_none() {
            metrics.push(default_metric());
        }
        let (metrics, origins): (Vec<_>, Vec<_>) = metrics.into_iter().unzip();
        check_all_used(&sources, &metrics)?;
        let can_wake = |(metric, origin): (&model::Metric, &Origin)| {
            !metric.kind.is_per_pod() && !matches!(origin.via, Via::Scrape(_))
        };
        if min_replicas == 0 && !metrics.iter().zip(&origins).any(can_wake) {
            return Err("minReplicas is 0, which needs an Object or External metric that can be \
                        read while there are no pods"
                .into());
        }
        let spec = model::Spec {
            min_replicas,
            max_replicas,
            metrics,
            behavior: it.behavior.as_ref().map(Behavior::translate).transpose()?,
            mode: match it.mode {
                Some(Mode::Reactive) => model::Mode::Reactive,
                Some(Mode::Predictive) | None => model::Mode::Predictive,
            },
            inference: it.inference.as_ref().map(Inference::translate).transpose()?,
            shortfall,
        };
        Ok(Scaler {
            key: self.metadata.key(),
            created: self.metadata.created(),
            is_hpa: self.kind == hpa::KIND,
            target: it.scale_target_ref.clone(),
            spec,
            origins,
            inference: it.inference.clone(),
            schedule: Schedule(each("schedules", &it.schedules, |it| it.translate(max_replicas))?),
            status: self.status.clone(),
        })
    }
}

impl Inference {
    fn translate(&self) -> Result<model::Inference, String> {
        check_path(&self.path).map_err(|cause| format!("inference: {cause}"))?;
        match parse_duration(&self.latency_target) {
            Ok(latency_target) if !latency_target.is_zero() => {
                Ok(model::Inference { latency_target })
            }
            Ok(_) => Err("inference.latencyTarget must be above zero".into()),
            Err(cause) => Err(format!("inference.latencyTarget: {cause}")),
        }
    }
}

/// Translates a list, and says where a mistake is.
fn each<'a, T, U>(
    field: &str,
    items: &'a Option<Vec<T>>,
    translate: impl Fn(&'a T) -> Result<U, String>,
) -> Result<Vec<U>, String> {
    let items = items.as_deref().unwrap_or_default();
    if items.len() > LONGEST_LIST {
        return Err(format!("{field} has more than {LONGEST_LIST} entries"));
    }
    let located = |(index, item)| translate(item).map_err(|it| format!("{field}[{index}]: {it}"));
    items.iter().enumerate().map(located).collect()
}
