//! What a user asks of a scaler, validated and defaulted. Metric values are in thousandths.

use std::time::Duration;

use crate::object::{CPU, Name};

/// How often the HPA decides, which its default rate limits are measured in.
pub const SYNC_PERIOD: Duration = Duration::from_secs(15);

pub(super) const TOLERANCE: f64 = 0.1;
pub(super) const DOWN_WINDOW: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub min_replicas: u32,
    /// At least `min_replicas`.
    pub max_replicas: u32,
    /// May be empty only with `inference`.
    pub metrics: Vec<Metric>,
    /// Absent and empty differ, as they do for the HPA.
    pub behavior: Option<Behavior>,
    pub mode: Mode,
    pub inference: Option<Inference>,
    /// The share of demand that may exceed the ready replicas' targets, which headroom is sized
    /// for. Above 0 and below 1.
    pub shortfall: f64,
}

impl Default for Spec {
    fn default() -> Self {
        Self {
            min_replicas: 1,
            max_replicas: 1,
            metrics: Vec::new(),
            behavior: None,
            mode: Mode::default(),
            inference: None,
            shortfall: 0.01,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Predictive,
    /// The HPA's algorithm.
    Reactive,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inference {
    /// For the time to the first token, or in the queue.
    pub latency_target: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metric {
    pub kind: MetricKind,
    /// Of the resource or the metric.
    pub name: Name,
    pub target: Target,
}

impl Metric {
    /// Pods burn CPU while they start, so their early samples are left out.
    pub(super) fn is_cpu(&self) -> bool {
        matches!(self.kind, MetricKind::Resource | MetricKind::ContainerResource)
            && &*self.name == CPU
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MetricKind {
    Resource,
    ContainerResource,
    Pods,
    Object,
    External,
}

impl MetricKind {
    /// Whether its reading is [`super::Reading::PerPod`].
    pub fn is_per_pod(self) -> bool {
        !matches!(self, Self::Object | Self::External)
    }
}

/// Always positive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// Percent of the request; for resources only.
    Utilization(u32),
    AverageValue(i64),
    /// For Object and External metrics only.
    Value(i64),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Behavior {
    pub up: Rules,
    pub down: Rules,
}

/// What the API server fills in for `behavior: {}`.
impl Default for Behavior {
    fn default() -> Self {
        let policy = |change| Policy { change, period: SYNC_PERIOD };
        let rules = |window, policies| Rules {
            window,
            select: Select::Max,
            policies,
            tolerance: TOLERANCE,
        };
        Self {
            up: rules(Duration::ZERO, vec![policy(Change::Pods(4)), policy(Change::Percent(100))]),
            down: rules(DOWN_WINDOW, vec![policy(Change::Percent(100))]),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    /// `stabilizationWindowSeconds`.
    pub window: Duration,
    pub select: Select,
    pub policies: Vec<Policy>,
    pub tolerance: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Select {
    Max,
    Min,
    Disabled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    pub change: Change,
    pub period: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Pods(u32),
    Percent(u32),
}
